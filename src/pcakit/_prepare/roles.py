"""The things that a step can do. A step subclasses each role that it has, and the pipeline goes by those alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from pcakit._base import Floats, Positions
from pcakit._blocks import CellBlock
from pcakit._findings import Finding
from pcakit._operator import LowRank, Reader, Survey, survey
from pcakit._prepare.moments import Moments
from pcakit._prepare.step import Phase, Step
from pcakit._sources import Columns, Table


class OnCells(Step):
    """Changes the stored cells of each block as it is read."""

    #: The shape of what `row_sums` gives for one row.
    row_shape: ClassVar[tuple[int, ...]] = ()
    #: Whether `row_sums` fails to add up over blocks of columns.
    needs_whole_rows: ClassVar[bool] = False

    @property
    def acts(self) -> bool:
        """Whether blocks must go through `check` and `apply`."""
        return True

    @property
    def margin(self) -> int:
        """How many columns to either side of a cell `apply` may read. A step that reads any leaves blocks dense."""
        return 0

    @property
    def by_cell(self) -> bool:
        """Whether `apply` needs the cells themselves. Otherwise it works on packed blocks too."""
        return True

    @property
    def by_row(self) -> bool:
        """Whether `apply` needs `row_sums`, and so every column of the source."""
        return False

    def check(self, raw: CellBlock, reader: Reader) -> None:
        """Has the reader refuse any cell that will not do. The block is as it is stored, before any step."""

    def row_sums(self, raw: CellBlock) -> Floats:
        """What `apply` must know of each whole row, with the rows along the last axis."""
        raise NotImplementedError

    def apply(self, block: CellBlock, sums: Any) -> CellBlock:
        """The block with its cells changed. `sums` are its `row_sums` if the step is `by_row`, and otherwise None."""
        return block

    def beside_term(self, term: LowRank) -> Self:
        """The step for rows from which another step subtracts this term."""
        return self


class Recodes(OnCells):
    """Gives cells other values before any moment is taken. A zero must stay zero, so that sparse data stay sparse.

    The first pass reads through it, so whatever it needs of the data it must learn in a preview, and not in `learn`.
    """

    phase = Phase.TRANSFORM
    is_affine = False
    #: Whether `apply` has a value for each column. It then gets every column, even if only some are selected.
    by_column: ClassVar[bool] = False

    def facts(self) -> dict[str, Any]:
        return {"ties_sum": False}  # if an earlier step gave every row one sum, other values undo that

    def constants(self) -> list[Any]:
        """The learnt values that decide what it does to a row. Two models recode alike if theirs are equal."""
        return [np.asarray(getattr(self, name)).tolist() for name in self.saved]

    def without_logarithm(self) -> "Recodes | None":
        """The part of the step that only rescales rows, if it has one."""
        return None


class Filters(Recodes):
    """Multiplies each row by a band matrix F, so that a cell depends on those within its `margin`.

    It need not keep zeros: sparse data are made dense a block at a time. It cannot be undone, and so neither can the
    steps before it.
    """

    phase = Phase.FILTER
    is_reversible = False
    by_column = True

    def before(self, matrix: Floats) -> Floats:
        """F times a matrix with a line for each column."""
        raise NotImplementedError

    def completed(self, rows: Floats, filtered: Floats) -> Floats:
        """The rows with their gaps filled so that, times F, they come close to `filtered` wherever that is known."""
        raise NotImplementedError


class OnRows(Step):
    """Acts on dense rows.

    A fit never forms those. Its operator subtracts the mean and any term, and divides by the divisors, so a new step
    cannot have this role alone.
    """

    def forward(self, rows: Floats) -> Floats:
        """The rows after this step. The argument is left as it was."""
        raise NotImplementedError


class SubtractsTerm(OnRows):
    """Subtracts a matrix of low rank that differs between rows. It is never formed, so sparse data stay sparse."""

    def term(self) -> LowRank | None:
        """The matrix that is subtracted from the rows at hand, if any."""
        raise NotImplementedError

    def leverage(self) -> Floats | float:
        """For each row at hand, the variance of the error in `term`, over that of what is left."""
        raise NotImplementedError

    def for_new_rows(self, table: Table, columns: Positions, beside: Any) -> Self:
        """The fitted step for this table's rows. Values that are given `beside` the table come before its columns."""
        raise NotImplementedError

    def for_rows(self, rows: slice) -> Self:
        """The step for this run of the rows at hand."""
        raise NotImplementedError


class ReadsLabels(Step):
    """Needs something for each row beside the variables: other columns, or values that the user gave."""

    @property
    def reads_labels(self) -> bool:
        """Whether the step, with the options that it was given, needs any such thing."""
        return True

    def side_columns(self, table: Table) -> list[int]:
        """The columns that it reads for itself, which are therefore no variables."""
        return []

    def has_values_beside(self, table: Table) -> bool:
        """Whether it was given values for each row, which are matched to the table by position."""
        return False


class Coded(NamedTuple):
    """A step with what it found in a table, the table with its columns added, and the variables in that."""

    step: Step
    table: Table
    variables: Positions


class AddsColumns(Step):
    """Wraps the table in one with more variables, before any block exists."""

    def coded(
        self, table: Table, columns: Columns | None, exclude: Columns | None, side: Sequence[int], missing: str | None
    ) -> Coded:
        """Adds the columns. `columns` and `exclude` are the user's options, and `side` is what other steps read."""
        raise NotImplementedError


class Selects(OnCells):
    """Keeps only some columns. A reader applies it first, which spares the other steps work."""


class Bounds(OnCells):
    """Limits the prepared values. It acts on the stored cells, so it needs the bounds in their units."""

    def about(self, mean: Floats, divisors: Floats, term: LowRank | None) -> Self:
        """The step after others that subtract this mean and term, and divide by these divisors."""
        raise NotImplementedError


class HoldsMeans(Step):
    """Has learnt the variables' means, which a later step may move."""

    def with_means_of(self, moments: Moments) -> Self:
        """The step with the means as they are now. It returns itself if it need not follow them."""
        raise NotImplementedError


@dataclass
class Preview:
    """The data as a step sees them before their moments are taken."""

    #: Reads the cells as they are stored, less any rows that are dropped.
    reader: Reader
    #: The steps before the one that is looking.
    steps: tuple[Step, ...]
    refuses_gaps: bool
    notes: list[Finding] = field(default_factory=list)

    @cached_property
    def raw(self) -> Survey:
        """The moments of the stored cells."""
        return survey(self.reader, self.refuses_gaps)

    @property
    def acting(self) -> list[OnCells]:
        """The earlier steps that change cells."""
        return [step for step in self.steps if isinstance(step, OnCells) and step.acts]

    def through(self, steps: Iterable[OnCells]) -> Reader:
        """A reader of the cells as these steps leave them."""
        return self.reader.through((*steps, *self.reader.steps))


class Previews(Step):
    """May have to see the data in passes of its own, before the first pass."""

    #: Whether refits to much the same rows keep what it settled, so that their components can be compared.
    holds_for_refits: ClassVar[bool] = True

    @property
    def previews(self) -> bool:
        """Whether the step has yet to see the data."""
        raise NotImplementedError

    def previewed(self, preview: Preview) -> Self:
        """The step with what it needed to see. It may add to the preview's notes."""
        raise NotImplementedError
