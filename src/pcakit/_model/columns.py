"""How a model finds its columns in a table."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from pcakit._base import Array, Floats, InputError, Positions, counted, listed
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


def _plain(name: str) -> str:
    return re.sub(r"^(\d+)[.,]0+$", r"\1", name)


@dataclass(frozen=True, eq=False)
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
    traits: Traits = field(default_factory=lambda: Traits())
    #: The steps' categories by their column, whose indicators are the last columns read; and their rule for gaps.
    coding: tuple[Mapping[str, Sequence[str]], str | None] | None = None

    @property
    def n_candidates(self) -> int:
        """The columns that `top_variable` could choose among."""
        return self.width - len(self.labels) - ("id_column" in self.traits)

    def name(self, column: int) -> str:
        return default_name(int(self.positions[column])) if self.names is None else self.names[column]

    def variable_name(self, variable: int) -> str:
        return self.name(variable if self.keep is None else int(self.keep[variable]))

    def variable_index(self, title: str | None = None) -> "pd.Index[Any]":
        """The variables' names for pandas, in the types that the training frame gave them."""
        names = self.traits.get("typed_names") or list(map(self.name, range(len(self.positions))))
        return as_index(names if self.keep is None else [names[column] for column in self.keep], title)

    def variable_positions(self) -> Positions:
        """In the training table."""
        return self.positions if self.keep is None else self.positions[self.keep]

    def variants(self) -> dict[str, list[Any]]:
        """Where each variable lies in the genome, and its alleles. Empty unless they are known."""
        if "sites" not in self.traits:
            return {}
        columns: list[list[Any]] = [*self.traits["sites"], *self.traits["alleles"]]
        columns = columns if self.keep is None else [[own[at] for at in self.keep] for own in columns]
        return dict(zip(("chromosome", "position", "allele", "other_allele"), columns, strict=True))

    def as_images(self, rows: Floats, shape: Sequence[int] | None = None) -> Floats:
        """Rows of variables in the shape of the training images, with 0 for any pixel that was left out."""
        shape = shape or self.traits["image_shape"]
        images = np.zeros((len(rows), math.prod(shape)))
        images[:, self.variable_positions()] = rows
        return images.reshape(-1, *shape)

    def adapted(self, table: Table, without_totals: bool = False) -> Table:
        """Read as the training data were. Positions in a table hold only after this.

        A frame keeps its totals, so that its scores line up with it, unless it is to be described `without_totals`.
        """
        table, names = uncoded(table), self.names
        if self.coding and names:
            names = (*names[: -(n_added := sum(map(len, self.coding[0].values())))], *self.coding[0])
            if table.names is None and table.n_columns != self.width - n_added:
                raise InputError(
                    f"The data have {counted(table.n_columns, 'column')} without names, and the model needs the "
                    f"{self.width - n_added:,} of the table that it was fitted to."
                )
        if table.origin.request is not None:
            table = table.origin.request.replayed(table, self._reading_for(table), names)
        elif self.reading and _can_replay(table):
            from pcakit._formats.request import replayed_in_memory

            table = replayed_in_memory(table, self._reading_for(table), names, without_totals)
        elif self.reading.keys() & {"proteins", "zeros_are_gaps"}:
            raise InputError("This model", CANNOT_MARK_ZEROS)
        if (name := self.traits.get("id_column")) and table.origin.files and table.id_column is None:
            table = table.copied()
            table.id_column = ColumnFinder(table).positions.get(name)
        if self.coding is None:
            return table.like(self.traits, names)
        return IndicatorTable(table.like(self.traits, names), *self.coding)

    def _reading_for(self, table: Table) -> dict[str, Any]:
        """A table without names has the codes of single columns by their places."""
        of_single = of_columns(self.reading.get("na", ()))
        if table.names is not None or self.names is None or not of_single:
            return self.reading
        places = dict(zip(self.names, self.find_in(table).tolist(), strict=True))
        moved = [f"{table.name(places[name])}={code}" for name, code in of_single if name in places]
        return self.reading | {"na": (*of_whole_table(self.reading["na"]), *moved)}

    def labels_in(self, table: Table, read: Positions) -> Positions:
        """The columns that go beside the scores: all but numbers that were not labels in training."""
        is_label = np.ones(table.n_columns, bool)
        trained = set(self.labels)
        numeric = table.numeric()
        is_label[numeric] = [table.name(column) in trained for column in numeric] if trained else False
        is_label[read] = False
        return np.flatnonzero(is_label & (np.arange(table.n_columns) != table.id_column))

    def _known(self, table: Table, names: Sequence[str]) -> dict[str, int]:
        known = ColumnFinder(table).knowing(names)
        if not known.keys() >= set(names):  # a wavelength is the same as 1100 and as 1100.0
            plain = {_plain(name): at for name, at in known.items()}
            known = {
                name: plain[_plain(name)] for name in names if _plain(name) in plain and len(plain) == len(known)
            } | known
        return known

    def present_in(self, table: Table) -> Array:
        """Whether it has each of the columns read, by name."""
        known = self._known(table, self.names or ())
        return np.array([name in known for name in self.names or ()])

    def find_in(self, table: Table) -> Positions:
        """The positions in `table` of the columns read: by name if both sides have names, else by place."""
        n_read = len(self.positions)
        if table.names is not None and self.names is not None and tuple(table.names[:n_read]) == self.names:
            return np.arange(n_read)
        if table.names is not None:
            names = [self.name(column) for column in range(n_read)]
            known = self._known(table, names)
            absent = [name for name in names if name not in known]
            if not absent:
                return np.array([known[name] for name in names])
            if self.names is not None:
                coded = indicator_names(self.coding[0] if self.coding else {})
                owners = {own: name for name, each in coded.items() for own in each}
                absent = list(dict.fromkeys(owners.get(name, name) for name in absent))
                spare = sorted(set(known) - set(names))
                hint = table.origin.field.remedy_for_absent
                if closest(absent[0], spare):
                    hint = nearest(absent[0], spare)
                if len(absent) < n_read:
                    hint += advise("For scores by least squares on the other columns, transform with", partial=True)
                hint = (
                    advise("If they are in rows, use", transpose=True)
                    if len(absent) == n_read > 1 and table.origin.files and table.origin.field.is_free_form
                    else hint
                )
                raise InputError(
                    f"The data lack {counted(len(absent), 'column')} of the model: {listed(absent)}. ", hint
                )
        if table.n_columns == self.width:
            return self.positions
        if table.n_columns == self.n_candidates > n_read and self.traits.get("measures"):
            return self.positions  # the matrix of a table of cells, without the labels that were worked out from it
        if len(numeric := np.setdiff1d(table.numeric(), [table.id_column] * (table.id_column is not None))) == n_read:
            return numeric
        also = "" if n_read == self.width else f", or all {self.width:,} of the table that it was fitted to"
        raise InputError(
            f"The data have {counted(len(numeric), 'numeric column')}, and the model needs its {n_read:,}{also}."
        )


def _can_replay(table: Table) -> bool:
    """A Dask collection is scored a partition at a time, and each of those is."""
    if not can_be_recoded(table) or table.origin.holder is DASK:
        return False
    return table.labelled or isinstance(table, ArrayTable)
