"""How a model finds its columns in a table."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pcakit._base import Array, Floats, InputError, Positions, counted, listed
from pcakit._base.record import record
from pcakit._findings import advise
from pcakit._formats.gap_codes import CANNOT_MARK_ZEROS, of_columns, of_whole_table
from pcakit._options.clashes import DASK
from pcakit._sources import ArrayTable, ColumnFinder, Table, Traits, default_name, nearest
from pcakit._sources.columns import closest
from pcakit._sources.levels import indicator_names
from pcakit._sources.typed_names import as_index
from pcakit._wrappers.indicators import IndicatorTable, uncoded
from pcakit._wrappers.recoded import can_be_recoded

if TYPE_CHECKING:
    import pandas as pd

    from pcakit._shapes.shape import Shape


@record
class Layout:
    """Which columns of a table the model reads."""

    width: int  # of the training table
    positions: Positions  # of the columns read, in the training table
    names: tuple[str, ...] | None  # of the columns read, if they had any
    labels: tuple[str, ...] = ()  # the columns that travelled along
    #: The steps' choice among the columns read. The others only count towards each row's total and gaps.
    keep: Positions | None = None
    weights: str | None = None  # the name of the column that held them
    reading: dict[str, Any] = field(default_factory=dict)  # how the training file was read
    traits: Traits = field(default_factory=lambda: Traits())  # what else is known of the training table
    #: The steps' categories by their column, whose indicators are the last columns read; and their rule for gaps.
    coding: tuple[Mapping[str, Sequence[str]], str | None] | None = None
    #: If the data had more dimensions than a table, or named ones: all of those but the rows'. `names` is then None.
    shape: "Shape | None" = None

    @property
    def n_candidates(self) -> int:
        """The number of columns that `top_variable` could choose among."""
        return self.width - len(self.labels) - ("id_column" in self.traits)

    @property
    def has_names(self) -> bool:
        """Whether the variables' names come from the data: from a header, or from coordinates."""
        return self.names is not None or (self.shape is not None and self.shape.kind != "array")

    def name(self, column: int) -> str:
        """The name of one of the columns read."""
        if self.shape is not None:
            return self.shape.cell_name(int(self.positions[column]))
        return default_name(int(self.positions[column])) if self.names is None else self.names[column]

    def variable_name(self, variable: int) -> str:
        return self.name(variable if self.keep is None else int(self.keep[variable]))

    def variable_index(self, title: str | None = None) -> "pd.Index[Any]":
        """The variables' names for pandas, in the types that the training frame gave them."""
        names = self.traits.get("typed_names") or list(map(self.name, range(len(self.positions))))
        return as_index(self._of_variables(names), title)

    def variable_positions(self) -> Positions:
        """Where the variables lay in the training table."""
        return self.positions if self.keep is None else self.positions[self.keep]

    def variants(self) -> dict[str, list[Any]]:
        """Where each variable lies in the genome, and its alleles. Empty unless they are known."""
        if "sites" not in self.traits:
            return {}
        chromosomes, positions = self.traits["sites"]
        alleles, other_alleles = self.traits["alleles"]
        return {
            "chromosome": self._of_variables(chromosomes),
            "position": self._of_variables(positions),
            "allele": self._of_variables(alleles),
            "other_allele": self._of_variables(other_alleles),
        }

    def _of_variables(self, by_column: list[Any]) -> list[Any]:
        """The variables' entries in a list that has one for each column read."""
        return by_column if self.keep is None else [by_column[column] for column in self.keep]

    def as_images(self, rows: Floats, shape: Sequence[int] | None = None) -> Floats:
        """Rows of variables in the shape of the training images, with 0 for any pixel that was left out."""
        shape = shape or self.traits["image_shape"]
        images = np.zeros((len(rows), math.prod(shape)))
        images[:, self.variable_positions()] = rows
        return images.reshape(-1, *shape)

    # Reading a table as the training table was read

    def adapted(self, table: Table, without_totals: bool = False) -> Table:
        """The table, read as the training data were. Positions in a table hold only after this.

        A frame keeps its totals, so that its scores line up with it, unless it is to be described `without_totals`.
        """
        table = uncoded(table)
        if "image_shape" in self.traits and table.origin.whole is not None and table.origin.whole.is_raster:
            table = replace(table.origin.request, cube=None, trained={"images": True}).open()  # a georeferenced tile
        if self.shape is not None or table.origin.whole is not None:
            from pcakit._model.lining_up import for_model

            table = for_model(table, self.shape, self.positions, of_whole_table(self.reading.get("na", ())))
        names = self._names_before_coding(table) if self.coding else self.names
        if table.origin.request is not None:
            table = table.origin.request.replayed(table, self._reading_for(table), names)
        elif self.reading and _can_replay(table):
            from pcakit._formats.request import replayed_in_memory

            table = replayed_in_memory(table, self._reading_for(table), names, without_totals)
        elif self.reading.keys() & {"proteins", "zeros_are_gaps"}:
            raise InputError("This model", CANNOT_MARK_ZEROS)

        id_name = self.traits.get("id_column")
        if id_name and table.origin.files and table.id_column is None:
            table = table.copied()
            table.id_column = ColumnFinder(table).positions.get(id_name)

        table = table.adapted_to(self.traits, names)
        if self.coding is None:
            return table
        levels, missing = self.coding
        return IndicatorTable(table, levels, missing)

    def _names_before_coding(self, table: Table) -> tuple[str, ...] | None:
        """The names of the columns read, with each categorical column in place of its indicators.

        It refuses a table without names whose width is not that of the training table before coding.
        """
        if not self.coding or not self.names:
            return self.names
        levels, _ = self.coding
        n_indicators = sum(map(len, levels.values()))
        width = self.width - n_indicators
        if table.names is None and table.n_columns != width:
            raise InputError(
                f"The data have {counted(table.n_columns, 'column')} without names, and the model needs the "
                f"{width:,} of the table that it was fitted to."
            )
        return *self.names[:-n_indicators], *levels

    def _reading_for(self, table: Table) -> dict[str, Any]:
        """How to read this table. If it has no names, the gap codes of single columns go to those in their places."""
        column_codes = of_columns(self.reading.get("na", ()))
        if table.names is not None or self.names is None or not column_codes:
            return self.reading
        positions = dict(zip(self.names, self.find_in(table).tolist(), strict=True))
        moved_codes = [f"{table.name(positions[name])}={code}" for name, code in column_codes if name in positions]
        return self.reading | {"na": (*of_whole_table(self.reading["na"]), *moved_codes)}

    # Finding columns in a table

    def labels_in(self, table: Table, read: Positions) -> Positions:
        """The columns that go beside the scores: text, and those numbers that were labels in training."""
        is_label = np.ones(table.n_columns, bool)
        training_labels = set(self.labels)
        numeric = table.numeric()
        if training_labels:
            is_label[numeric] = [table.name(column) in training_labels for column in numeric]
        else:
            is_label[numeric] = False
        is_label[read] = False
        return np.flatnonzero(is_label & (np.arange(table.n_columns) != table.id_column))

    def present_in(self, table: Table) -> Array:
        """Marks the columns read that the table has, by name."""
        names = self.names or ()
        positions = _positions_by_name(table, names)
        return np.array([name in positions for name in names])

    def find_in(self, table: Table) -> Positions:
        """The positions in `table` of the columns read: by name if both sides have names, else by place."""
        if self.shape is not None and table.origin.shape is not None:
            from pcakit._shapes.matching import matched_cells

            return matched_cells(self.shape, self.positions, table.origin.shape)
        if table.names is None:
            return self._find_by_place(table)
        n_read = len(self.positions)
        if self.names is not None and tuple(table.names[:n_read]) == self.names:
            return np.arange(n_read)

        names = [self.name(column) for column in range(n_read)]
        positions = _positions_by_name(table, names)
        absent = [name for name in names if name not in positions]
        if not absent:
            return np.array([positions[name] for name in names])
        shape = self.shape or table.origin.shape
        if shape is not None:
            from pcakit._shapes.coordinates import has_own_names

            if len(absent) == n_read and not has_own_names(shape):
                return self._find_by_place(table)
        if self.names is None and self.shape is None:
            return self._find_by_place(table)
        raise self._error_of_absent(table, absent, spare=sorted(set(positions) - set(names)))

    def _find_by_place(self, table: Table) -> Positions:
        n_read = len(self.positions)
        n_columns = table.n_columns if table.origin.shape is None else table.origin.shape.n_cells
        if n_columns == (self.width if self.shape is None else self.shape.n_cells):
            return self.positions
        if table.n_columns == self.n_candidates > n_read and self.traits.get("measures"):
            return self.positions  # the matrix of a table of cells, without the labels that were worked out from it

        id_columns = [] if table.id_column is None else [table.id_column]
        numeric = np.setdiff1d(table.numeric(), id_columns)
        if len(numeric) == n_read:
            return numeric
        message = f"The data have {counted(len(numeric), 'numeric column')}, and the model needs its {n_read:,}"
        if n_read != self.width:
            message += f", or all {self.width:,} of the table that it was fitted to"
        raise InputError(f"{message}.")

    def _error_of_absent(self, table: Table, absent: list[str], spare: list[str]) -> InputError:
        """The error for a table that lacks these of the columns read, and has the `spare` ones besides."""
        # A user knows a categorical column by its own name, and not by those of its indicators.
        indicators_by_column = indicator_names(self.coding[0] if self.coding else {})
        column_of = {name: column for column, names in indicators_by_column.items() for name in names}
        absent = list(dict.fromkeys(column_of.get(name, name) for name in absent))

        n_read, origin = len(self.positions), table.origin
        hint: str
        if len(absent) == n_read > 1 and origin.files and origin.field.is_free_form:
            hint = advise("If they are in rows, use", transpose=True)
        elif closest(absent[0], spare):
            hint = nearest(absent[0], spare)
        else:
            hint = origin.field.remedy_for_absent
        if len(absent) < n_read and self.shape is None:
            hint += advise("For scores by least squares on the other columns, transform with", partial=True)
        return InputError(f"The data lack {counted(len(absent), 'column')} of the model: {listed(absent)}. ", hint)


def _positions_by_name(table: Table, wanted: Sequence[str]) -> dict[str, int]:
    """The table's columns by their names, and by any other spellings of those among the wanted names."""
    positions = ColumnFinder(table).with_aliases(wanted)
    if positions.keys() >= set(wanted):
        return positions
    by_plain_name = {_plain(name): position for name, position in positions.items()}
    if len(by_plain_name) != len(positions):  # then some plain name could be either of two columns
        return positions
    respelt = {name: by_plain_name[_plain(name)] for name in wanted if _plain(name) in by_plain_name}
    return respelt | positions


def _plain(name: str) -> str:
    """A name without the decimal zeros of a whole number. A wavelength is the same as 1100 and as 1100.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", name)


def _can_replay(table: Table) -> bool:
    """Whether a table in memory can be read again as the training file was.

    A Dask collection cannot, but it is scored a partition at a time, and each of those can.
    """
    if not can_be_recoded(table) or table.origin.holder == DASK:
        return False
    return table.labelled or isinstance(table, ArrayTable)
