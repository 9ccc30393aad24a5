"""`Table`: the user's data with its names, whatever holds them."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypedDict

import numpy as np

from pcakit._base import DEFAULT_MEMORY, ROWS, Array, Floats, Positions, listed
from pcakit._base.memory import current_budget
from pcakit._blocks import DenseBlock
from pcakit._findings import Finding, note
from pcakit._sources.base import (
    NO_COLUMNS,
    SliceableSource,
    Source,
    check_one_for_each_row,
    check_weights,
    counts_as_float32,
)
from pcakit._sources.origin import Origin

if TYPE_CHECKING:
    import polars as pl


#: A chunk is a 32nd of the memory and a cell takes 8 bytes, so this much for each cell asks for just one chunk.
_MEMORY_PER_HEAD_CELL = 270.0


def default_name(position: int) -> str:
    """The name of a column that has none: V1, V2 and so on."""
    return f"V{position + 1}"


def is_index_name(name: str) -> bool:
    """Whether this is a name under which Arrow or Dask stores a nameless pandas index."""
    return name.startswith(("__index_level_", "__null_dask_index__"))


def distinct(names: Sequence[str]) -> tuple[list[str], list[Finding]]:
    """The names with repeats numbered (a, a_2, …), and a note if there were any."""
    taken = set(names)
    if len(taken) == len(names):
        return list(names), []
    new_names = []
    last_numbers: dict[str, int] = {}
    for name in names:
        new_name = name
        number = last_numbers.get(name, 1)
        while name in last_numbers and new_name in taken:
            number += 1
            new_name = f"{name}_{number}"
        last_numbers[name] = number
        taken.add(new_name)
        new_names.append(new_name)
    renamed = [new_name for new_name, name in zip(new_names, names, strict=True) if new_name != name]
    return new_names, [note("repeated-names", f"Repeated column names were numbered: {listed(renamed)}.")]


class Part(NamedTuple):
    """A run of a table's rows that fits in memory."""

    source: SliceableSource
    first_row: int  # in the whole table
    row_names: Any  # a Polars series, a pandas index, or None
    labels: list["pl.Series"]

    def to_array(self) -> Array:
        """The part's numbers as a dense array of float32 or float64."""
        dtype = np.float32 if counts_as_float32(self.source.dtype) else np.float64
        block = self.source.load(ROWS, slice(0, self.source.n_rows))
        if type(block) is DenseBlock and block.shift is None:
            return np.array(block.values, dtype)
        return block.toarray().astype(dtype, copy=False)


class Head(NamedTuple):
    """A table's first rows."""

    numbers: Floats
    row_names: Any
    labels: list[Any]  # series of Polars or of Narwhals
    is_whole: bool  # whether the table has no more rows


class Traits(TypedDict, total=False):
    """What a model keeps of its data's format, so that new data are read the same way."""

    alleles: list[list[str]]  # the counted allele of each variant, and the other one
    sites: tuple[list[str], list[int]]  # the chromosome of each variant, and its position
    renamed: dict[str, list[str]]  # the id and the site of each variant that is not named by its id
    uncalled: list[int]
    id_column: str
    layer: str
    samples: bool  # whether several files gave the label "sample"
    measures: list[str]  # the cells' labels that were worked out from their counts
    image_shape: list[int]  # height, width and, for colour, 3
    image_bits: int
    typed_names: list[Any]  # the names of the columns read, where a frame's were not all text


class Table(ABC):
    """Rows and columns as the user holds them. Only some columns may be numbers.

    A subclass sets `n_rows` and `n_columns`, and defines `dtype`, `source` and `parts`. All else has a default. Most
    formats get those three from `MemoryTable` or `StreamTable`. Rows and columns are always given by position, from 0.
    """

    #: The number of rows. For a stream it is a guess.
    n_rows: int
    #: The number of columns, labels included.
    n_columns: int
    #: The columns' names, or None if they have none.
    names: Sequence[str] | None = None
    #: The column that names the rows, if any does.
    id_column: int | None = None
    #: The rows' names where they are at hand and are no column: a Polars series or a pandas index.
    index: Any = None
    #: Whether it counts as a frame, and not as a bare array: it is then screened, and its scores are a frame.
    labelled: bool = False
    #: The columns that each column of vectors was spread into, by its name.
    groups: Mapping[str, range] = {}
    #: The labels whose text looks like numbers.
    numbers_as_text: Sequence[int] = ()
    #: How the table was read, in a few words.
    description: str = ""
    #: What the table's reader or wrapper has to tell the user about reading it.
    notes: Sequence[Finding] = ()
    #: Where the table came from, and what its field of study settles.
    origin: Origin = Origin()
    #: What screening's `Glimpse` has read of the table, kept so that it is read only once.
    glimpsed: Any = None
    #: Whether it is a frame in memory that holds only variables, in NumPy's types for real numbers.
    is_plain: bool = False
    #: Whether its sources read a copy of the cells, which the user cannot change.
    is_snapshot: bool = False

    def __repr__(self) -> str:
        return f"<pcakit table: {', '.join(self.origin.files)} ({self.description})>"

    # Reading the cells

    @abstractmethod
    def dtype(self, columns: Positions) -> np.dtype[Any]:
        """The type in which the numbers of these columns are given together."""

    @abstractmethod
    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        """The numbers of these columns for a fit, weighted by a vector or by the column at a position."""

    @abstractmethod
    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        """Yields all the rows in order, in at least one part, with `columns` as numbers and `labels` as they are."""

    def head(self, columns: Positions, labels: Positions, n_rows: int) -> Head:
        """Reads up to `n_rows` first rows, with `columns` as numbers and `labels` as they are."""
        memory = memory_for_head(n_rows, self.n_columns)
        return head_of(self.parts(columns, labels, memory), len(columns), n_rows)

    def weights_in(self, column: int) -> Floats:
        """Reads a whole column as the rows' weights, and checks them."""
        runs = [part.to_array()[:, 0] for part in self.parts(np.array([column]))]
        return check_weights(np.concatenate(runs))

    def numbers_in(self, columns: Positions) -> dict[int, Floats]:
        """The values of each of these columns that holds numbers, even if it is a label, from one pass."""
        numeric = np.intersect1d(columns, self.numeric())
        if not len(numeric):
            return {}
        runs = [part.to_array().astype(float) for part in self.parts(numeric)]
        return dict(zip(numeric.tolist(), np.concatenate(runs).T, strict=True))

    def numbers_at_hand(self, columns: Positions) -> Floats | None:
        """All the rows of these columns, if the table is so small that screening has read them."""
        return None if self.glimpsed is None else self.glimpsed.whole(columns)

    def as_plain_array(self) -> Array | None:
        """All the cells, not to be written to, if the table `is_plain`."""
        return None

    def shape_of_rows(self) -> Any:
        """The table's `Shape`, if it has one and all the rows of that. Otherwise None."""
        origin = self.origin
        return origin.shape if origin.whole is not None and self.n_rows == origin.shape.n_rows else None

    def bare_array(self) -> Any:
        """The user's dense array, if the table is nothing more. A model may then read it along other dimensions."""
        return None

    def expect_rereading(self) -> None:
        """Hints that the rows, with their labels, will be read again after the fit."""
        return

    # What the columns are

    def name(self, position: int) -> str:
        """The name of the column at this position, or its default name if the table has none."""
        return default_name(position) if self.names is None else self.names[position]

    def numeric(self) -> Positions:
        """The columns that hold numbers, and so are the variables unless the user chooses others."""
        return np.arange(self.n_columns)

    def empty_columns(self) -> Positions:
        """The columns that are known to hold nothing."""
        return NO_COLUMNS

    def labels_beside(self, columns: Positions) -> tuple[str, ...]:
        """The names of all the columns but these, less the one that names the rows."""
        if len(columns) >= self.n_columns:
            return ()
        others = np.delete(np.arange(self.n_columns), columns).tolist()
        return tuple(self.name(column) for column in others if column != self.id_column)

    def check_numeric(self, columns: Positions) -> None:
        """Raises an error that says why, if one of these columns is already known not to hold real numbers."""
        return

    def check_weights_column(self, column: int) -> None:
        """Raises an error if this column cannot serve as the rows' weights."""
        self.check_numeric(np.array([column]))

    # Reading new data as a model's were read

    def traits(self, columns: Positions) -> Traits:
        """What a model that is fitted to these columns must remember of the format."""
        return {}

    def adapted_to(self, traits: Traits, names: Sequence[str] | None) -> "Table":
        """The table adapted to a model that has these traits and reads the columns with these names."""
        return self

    # What to tell the user

    def findings(self) -> list[Finding]:
        """All that a user should know about how the data were taken in."""
        return [*self.origin.findings, *self.notes]

    def transform_warnings(self, known: Sequence[str]) -> list[Finding]:
        """What `transform` warns of once it has read the table. `known` are the notes that the model has already."""
        return list(self.origin.cautions)

    def row_locations(self, rows: Positions) -> list[str] | None:
        """Where the user finds these rows, which ascend, such as "line 15". None unless it is text or a sheet."""
        return None

    def advice_to_drop_row(self, row: int, n_rows: int) -> str:
        """A sentence that advises how to read the table without this row. It is empty if no option can."""
        return ""

    # Changing a table

    def copied(self) -> Self:
        """A shallow copy that may be changed, which the table itself may not, since the user may hold it."""
        table = copy.copy(self)
        table.glimpsed = None
        vars(table)["_original"] = self  # whose temporary files last only as long as it does
        return table

    def snapshot(self) -> "Table":
        """The table as one that `is_snapshot`, if a plain copy of its numbers can do that. Otherwise itself."""
        return self

    def amend_origin(self, **changes: Any) -> None:
        """Records more about a table that is still being made. Any other table must be `copied` first."""
        self.origin = replace(self.origin, **changes)


def memory_for_head(n_rows: int, n_columns: int) -> float:
    """The `memory` with which a table's first part has about this many rows."""
    return min(current_budget(), _MEMORY_PER_HEAD_CELL * n_rows * n_columns)


def head_of(parts: Iterator[Part], n_variables: int, n_rows: int) -> Head:
    """Gathers up to `n_rows` first rows from a table's parts, and reads no more parts than that takes."""
    number_runs = []
    name_runs = []
    label_runs = []
    n_seen = 0
    for part in parts:
        rows = slice(0, min(part.source.n_rows, n_rows - n_seen))
        n_seen += part.source.n_rows
        number_runs.append(part.source.load(ROWS, rows).toarray() if n_variables else np.zeros((rows.stop, 0)))
        name_runs.append(None if part.row_names is None else part.row_names[rows])
        label_runs.append([label[rows] for label in part.labels])
        if n_seen > n_rows:
            break
    is_whole = n_seen <= n_rows
    if len(number_runs) == 1:
        numbers = number_runs[0].astype(float)
        return Head(numbers=numbers, row_names=name_runs[0], labels=label_runs[0], is_whole=is_whole)
    row_names = None if name_runs[0] is None else _joined(name_runs)
    numbers = np.vstack(number_runs, dtype=float)
    labels = [_joined(runs) for runs in zip(*label_runs, strict=True)]
    return Head(numbers=numbers, row_names=row_names, labels=labels, is_whole=is_whole)


def _joined(runs: Sequence[Any]) -> Any:
    """Joins the runs of a pandas index or of a Polars series. Series that differ in type become text."""
    if not hasattr(runs[0], "alias"):  # pandas
        return runs[0].append(list(runs[1:]))
    import polars as pl

    if len({run.dtype for run in runs}) > 1:
        runs = [run.cast(pl.String) for run in runs]
    return pl.concat(runs)


class MemoryTable(Table):
    """A table whose every row is at hand. A subclass defines `select`, and `label` if any column is not numbers."""

    #: Whether `label` costs only as much as the rows that it is asked for.
    slices_labels = False

    @abstractmethod
    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource:
        """The numbers of these columns as a source, with these weights for its rows."""

    def for_fit(self, columns: Positions, weights: Floats | None, memory: float = DEFAULT_MEMORY) -> SliceableSource:
        """The numbers of these columns as a source for many passes, which may be worth a copy within `memory`."""
        return self.select(columns, weights)

    def label(self, column: int, rows: slice) -> "pl.Series":
        """These rows of one column as a named Polars series, with null for a gap."""
        import polars as pl

        return pl.Series(self.name(column), self._column(column, rows), nan_to_null=True)

    def annotations(self, labels: Positions, rows: slice) -> tuple[Any, list["pl.Series"]]:
        """The names of these rows, or None if they have none; and their values in each of the columns `labels`."""
        row_names = None if self.index is None else self.index[rows]
        if self.id_column is not None:
            row_names = self.label(self.id_column, rows)
        return row_names, [self.label(int(column), rows) for column in labels]

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        return self.select(columns, None).dtype

    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        row_weights = self.weights_in(weights) if isinstance(weights, int) else weights
        check_one_for_each_row(row_weights, self.n_rows)
        return self.for_fit(columns, row_weights, memory)

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        """Yields the whole table as one part."""
        source = self.select(columns, None)
        row_names, series = self.annotations(labels, slice(0, self.n_rows))
        yield Part(source=source, first_row=0, row_names=row_names, labels=series)

    def weights_in(self, column: int, first_row: int = 0) -> Floats:
        """Reads a whole column as the rows' weights, and checks them. An error counts the rows from `first_row`."""
        return check_weights(self._column(column, slice(0, self.n_rows)), first_row)

    def _column(self, column: int, rows: slice) -> Floats:
        """These rows of one column, as a vector of numbers."""
        source = self.select(np.array([column]), None)
        return source.load(ROWS, rows).toarray()[:, 0]


class MatrixTable(MemoryTable):
    """A table around one matrix, dense or sparse."""

    @abstractmethod
    def transposed(self) -> "MatrixTable":
        """A table of the transposed matrix, without any names."""
