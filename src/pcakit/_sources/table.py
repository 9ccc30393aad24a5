"""`Table`: the user's data with its names, whatever holds them."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypedDict

import numpy as np

from pcakit._base import DEFAULT_MEMORY, ROWS, Array, Floats, Positions, listed
from pcakit._base.memory import current_budget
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


def default_name(position: int) -> str:
    return f"V{position + 1}"


def is_index_name(name: str) -> bool:
    """Arrow and Dask store a nameless pandas index under these."""
    return name.startswith(("__index_level_", "__null_dask_index__"))


def distinct(names: Sequence[str]) -> tuple[list[str], list[Finding]]:
    """The names with repeats numbered (a, a_2, …), and a note if there were any."""
    taken, result = set(names), []
    if len(taken) == len(names):
        return list(names), []
    counts: dict[str, int] = {}
    for name in names:
        fresh, count = name, counts.get(name, 1)
        while name in counts and fresh in taken:
            count += 1
            fresh = f"{name}_{count}"
        counts[name] = count
        taken.add(fresh)
        result.append(fresh)
    renamed = [fresh for fresh, name in zip(result, names, strict=True) if fresh != name]
    return result, [note("repeated-names", f"Repeated column names were numbered: {listed(renamed)}.")]


class Part(NamedTuple):
    """A run of a table's rows that fits in memory."""

    source: SliceableSource
    first_row: int
    row_names: Any  # a Polars series, a pandas index, or None
    labels: list["pl.Series"]

    def to_array(self) -> Array:
        dtype = np.float32 if counts_as_float32(self.source.dtype) else np.float64
        return self.source.load(ROWS, slice(0, self.source.n_rows)).toarray().astype(dtype, copy=False)


class Head(NamedTuple):
    """A table's first rows."""

    numbers: Floats
    row_names: Any
    labels: list[Any]  # series of Polars or of Narwhals
    is_whole: bool


class Traits(TypedDict, total=False):
    """What a model keeps of its data's format, so that new data are read the same way."""

    alleles: list[list[str]]  # the counted one of each variant, and the other one
    sites: tuple[list[str], list[int]]  # the chromosome of each variant, and its position
    renamed: dict[str, list[str]]  # the id and the site of each variant that is not named by its id
    uncalled: list[int]
    id_column: str
    layer: str
    samples: bool  # whether several files gave the label "sample"
    measures: list[str]  # the cells' labels that were worked out from their counts
    image_shape: list[int]  # height, width and, for colour, 3
    image_bits: int
    typed_names: list[Any]  # those of the columns read, where a frame's were not all text


class Table(ABC):
    """Rows and columns as the user holds them. Only some columns may be numbers."""

    n_rows: int  # for a stream, a guess
    n_columns: int
    #: None where the columns have no names of their own.
    names: Sequence[str] | None = None
    #: The column that names the rows.
    id_column: int | None = None
    #: The rows' names where they are at hand and are no column: a Polars series or a pandas index.
    index: Any = None
    #: Whether scores come back as a frame.
    labelled: bool = False
    #: The columns of each list column, by the list column's name.
    groups: Mapping[str, range] = {}
    #: Labels that look like numbers.
    numbers_as_text: Sequence[int] = ()
    #: How the table was read, in a few words; and what its reader or wrapper has to say of that.
    description: str = ""
    notes: Sequence[Finding] = ()
    origin: Origin = Origin()
    #: What `Glimpse` has read of it.
    glimpsed: Any = None

    def __repr__(self) -> str:
        return f"<pcakit table: {', '.join(self.origin.files)} ({self.description})>"

    def name(self, position: int) -> str:
        return default_name(position) if self.names is None else self.names[position]

    def labels_beside(self, columns: Positions) -> tuple[str, ...]:
        """The names of the other columns, less the one that names the rows."""
        others = np.delete(np.arange(self.n_columns), columns).tolist() if len(columns) < self.n_columns else []
        return tuple(self.name(column) for column in others if column != self.id_column)

    def amend_origin(self, **changes: Any) -> None:
        """Records more about a table that is still being made. Any other table must be `copied` first."""
        self.origin = replace(self.origin, **changes)

    def findings(self) -> list[Finding]:
        """All that a user should know about how the data were taken in."""
        return [*self.origin.findings, *self.notes]

    def copied(self) -> Self:
        """To change in its place, since a table may be the user's own."""
        table = copy.copy(self)
        table.glimpsed = None
        vars(table)["_original"] = self  # whose temporary files last only as long as it does
        return table

    def reports(self, known: Sequence[str]) -> list[Finding]:
        """What `transform` warns of once it has read the table, where the model has these notes already."""
        return list(self.origin.cautions)

    def places(self, rows: Positions) -> list[str] | None:
        """Where a reader finds these rows, which ascend, such as "line 15". None unless it is text or a sheet."""
        return None

    def without_row(self, row: int, n_rows: int) -> str:
        """How to read the table without this row, as a sentence, if an option can."""
        return ""

    def expect_rereading(self) -> None:
        """A hint that the rows, with their labels, will be read again after the fit."""
        return

    def empty(self) -> Positions:
        """The columns that hold nothing."""
        return NO_COLUMNS

    def traits(self, columns: Positions) -> Traits:
        return {}

    def like(self, traits: Traits, names: Sequence[str] | None) -> "Table":
        """As a model with these traits, which reads these columns, needs it."""
        return self

    def numeric(self) -> Positions:
        return np.arange(self.n_columns)

    def check_numeric(self, columns: Positions) -> None:
        """Raise an error that says why, if it is already known that one of these does not hold real numbers."""
        return

    def check_weights_column(self, column: int) -> None:
        self.check_numeric(np.array([column]))

    def weights_in(self, column: int) -> Floats:
        return check_weights(np.concatenate([part.to_array()[:, 0] for part in self.parts(np.array([column]))]))

    def numbers_in(self, columns: Positions) -> dict[int, Floats]:
        """Those of these columns that hold numbers, labels included, from one pass."""
        numeric = np.intersect1d(columns, self.numeric())
        runs = [part.to_array().astype(float) for part in self.parts(numeric)] if len(numeric) else [np.zeros((0, 0))]
        return dict(zip(numeric.tolist(), np.concatenate(runs).T, strict=True))

    def numbers_at_hand(self, columns: Positions) -> Floats | None:
        """All the rows of these columns, if the table is so small that screening has read them."""
        return None if self.glimpsed is None else self.glimpsed.whole(columns)

    def _first_parts(self, columns: Positions, labels: Positions, memory: float) -> Iterator[Part]:
        """As `parts`, for a reader who will stop early."""
        return self.parts(columns, labels, memory)

    def head(self, columns: Positions, labels: Positions, n_rows: int) -> Head:
        """Up to this many rows, with `columns` as numbers and `labels` as they are."""
        numbers, names, series, n_seen = [], [], [], 0
        # A chunk is a 32nd of the memory, so this asks for one of about these rows.
        for part in self._first_parts(columns, labels, min(current_budget(), 270.0 * n_rows * self.n_columns)):
            rows, n_seen = slice(0, min(part.source.n_rows, n_rows - n_seen)), n_seen + part.source.n_rows
            numbers.append(part.source.load(ROWS, rows).toarray() if len(columns) else np.zeros((rows.stop, 0)))
            names.append(None if part.row_names is None else part.row_names[rows])
            series.append([label[rows] for label in part.labels])
            if n_seen > n_rows:
                break
        if len(numbers) == 1:
            return Head(numbers[0].astype(float), names[0], series[0], n_seen <= n_rows)
        row_names = names[0] if names[0] is None else _joined(names)
        return Head(
            np.vstack(numbers, dtype=float), row_names, list(map(_joined, zip(*series, strict=True))), n_seen <= n_rows
        )

    @abstractmethod
    def dtype(self, columns: Positions) -> np.dtype[Any]: ...

    @abstractmethod
    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        """These columns, weighted by a vector or by the column at a position."""

    @abstractmethod
    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        """At least one run of rows, with `columns` as numbers and `labels` as they are."""


def _joined(runs: Sequence[Any]) -> Any:
    """Of a pandas index, or of a Polars series."""
    if not hasattr(runs[0], "alias"):
        return runs[0].append(list(runs[1:]))
    import polars as pl

    return pl.concat(runs if len({run.dtype for run in runs}) == 1 else [run.cast(pl.String) for run in runs])


class MemoryTable(Table):
    """A table whose every row is at hand."""

    #: Whether `label` costs only as much as the rows that it is asked for.
    slices_labels = False

    @abstractmethod
    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource: ...

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        return self.select(columns, None).dtype

    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        if isinstance(weights, int):
            weights = self.weights_in(weights)
        check_one_for_each_row(weights, self.n_rows)
        return self.for_fit(columns, weights, memory)

    def weights_in(self, column: int, first_row: int = 0) -> Floats:
        return check_weights(self._column(column, slice(0, self.n_rows)), first_row)

    def for_fit(self, columns: Positions, weights: Floats | None, memory: float = DEFAULT_MEMORY) -> SliceableSource:
        """As `select`, for many passes."""
        return self.select(columns, weights)

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        yield Part(self.select(columns, None), 0, *self.annotations(labels, slice(0, self.n_rows)))

    def annotations(self, labels: Positions, rows: slice) -> tuple[Any, list["pl.Series"]]:
        """These rows' names and labels."""
        row_names = None if self.index is None else self.index[rows]
        if self.id_column is not None:
            row_names = self.label(self.id_column, rows)
        return row_names, [self.label(int(column), rows) for column in labels]

    def label(self, column: int, rows: slice) -> "pl.Series":
        import polars as pl

        return pl.Series(self.name(column), self._column(column, rows), nan_to_null=True)

    def _column(self, column: int, rows: slice) -> Floats:
        return self.select(np.array([column]), None).load(ROWS, rows).toarray()[:, 0]


class MatrixTable(MemoryTable):
    """A table around one matrix, dense or sparse."""

    @abstractmethod
    def transposed(self) -> "MatrixTable":
        """A table of the transposed matrix, without any names."""
