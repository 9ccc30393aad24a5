"""The steps in their order. Whatever prepares rows, undoes that or describes it asks here."""

from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from typing import Any, Self, TypeVar

import numpy as np

from pcakit._base import ROWS, Array, Floats, InputError, Positions, flag
from pcakit._blocks import CellBlock, DenseBlock
from pcakit._operator import LowRank, PreparedMatrix, Reader
from pcakit._prepare.facts import Facts
from pcakit._prepare.roles import Filters, OnCells, OnRows, Previews, ReadsLabels, Recodes, Selects, SubtractsTerm
from pcakit._prepare.step import Step
from pcakit._sources import Source, Table

Role = TypeVar("Role", bound=Step)


def place_of(step: Step | type[Step]) -> tuple[int, str]:
    """The key that sorts steps into their order."""
    return step.phase, step.name


class Pipeline(tuple[Step, ...], Facts):
    """At most one step of each class. It knows them only by their roles, and has their `Facts` as attributes."""

    def __init__(self, _: Iterable[Step] = ()) -> None:
        attributes = vars(self)  # `tuple.__new__` has already taken the steps
        for step in self:
            attributes.update(step.facts())

    def in_role(self, role: type[Role]) -> list[Role]:
        """The steps that have this role, or are of this class."""
        return [step for step in self if isinstance(step, role)]

    def each(self, role: type[Role], change: Callable[[Role], Step]) -> Self:
        """The pipeline with `change` made to every step in this role."""
        steps = tuple([change(step) if isinstance(step, role) else step for step in self])
        return self if steps == self else type(self)(steps)

    def having(self, *steps: Step) -> Self:
        """The pipeline with these steps, in place of any others of their classes."""
        by_class = {type(step): step for step in (*self, *steps)}
        return type(self)(sorted(by_class.values(), key=place_of))

    # What the steps need of a table

    @cached_property
    def reads_labels(self) -> bool:
        """Whether a step needs other values for each row, which are matched to the rows by position."""
        return any(step.reads_labels for step in self.in_role(ReadsLabels))

    def side_columns(self, table: Table) -> list[int]:
        """The columns that steps read for themselves, which are therefore no variables."""
        return [column for step in self.in_role(ReadsLabels) for column in step.side_columns(table)]

    def has_values_beside(self, table: Table) -> bool:
        """Whether a step was given values for each row, which must stay in line with the table's rows."""
        return any(step.has_values_beside(table) for step in self.in_role(ReadsLabels))

    @cached_property
    def previews(self) -> bool:
        """Whether a step is still to see the data before the first pass."""
        return any(step.previews for step in self.in_role(Previews))

    @property
    def reads_whole_rows(self) -> bool:
        """Whether a step needs every column of a row, even those that are not selected."""
        return self._recodes_by_column or any(step.by_row for step in self.in_role(OnCells))

    # The steps for other data. Each of these calls the method of the same name on every step that has it.

    def for_fit(self, table: Table, columns: Positions, source: Source, memory: float) -> Self:
        return self.each(Step, lambda step: step.for_fit(table, columns, source, memory))

    def for_columns(self, read: Array, variables: Array) -> Self:
        return self.each(Step, lambda step: step.for_columns(read, variables))

    def with_empty_columns(self, asked: "Pipeline", columns: Positions, width: int) -> Self:
        pairs = zip(self, asked, strict=True)
        return type(self)([step.with_empty_columns(unfitted, columns, width) for step, unfitted in pairs])

    def for_new_rows(self, table: Table, columns: Positions, beside: Any) -> Self:
        return self.each(SubtractsTerm, lambda step: step.for_new_rows(table, columns, beside))

    def for_rows(self, rows: slice) -> Self:
        return self.each(SubtractsTerm, lambda step: step.for_rows(rows))

    def as_saved(self) -> Self:
        return self.each(Step, lambda step: step.as_saved())

    # Preparing blocks

    def term(self) -> LowRank | None:
        """All that the steps subtract from the rows at hand, apart from the mean."""
        terms = [term for step in self if isinstance(step, SubtractsTerm) and (term := step.term())]
        return reduce(LowRank.plus, terms) if terms else None

    def leverage(self) -> Floats | float:
        """For each row at hand, the variance of the error in `term`, over that of what is left."""
        return sum(step.leverage() for step in self.in_role(SubtractsTerm))

    def on_cells(self, all_columns: bool = False) -> tuple[OnCells, ...]:
        """The steps that a reader applies to each block. With `all_columns` it leaves out any selection."""
        acting = [step for step in self if isinstance(step, OnCells) and step.acts]
        if not acting:
            return ()
        term = self.term()
        if term is not None:
            acting = [step.beside_term(term) for step in acting]
        selecting = [] if all_columns else [step for step in acting if isinstance(step, Selects)]
        if selecting and self._recodes_by_column:
            return tuple(acting)
        # The earlier steps treat every column alike, so a selection can come first and spare them work.
        others = [step for step in acting if not isinstance(step, Selects)]
        return (*selecting, *others)

    @property
    def _recodes_by_column(self) -> bool:
        return any(step.by_column for step in self.in_role(Recodes))

    def matrix(self, reader: Reader, deviation: Floats) -> PreparedMatrix:
        """The prepared rows of the reader's source."""
        reader = reader.through(self.on_cells())
        return PreparedMatrix(reader, mean=self.mean, deviation=deviation, factor=1 / self.divisors, term=self.term())

    # Preparing dense rows, and undoing that

    @property
    def recoding(self) -> Self:
        """The steps that give cells other values."""
        return type(self)(self.in_role(Recodes))

    def recoded(self, rows: Floats) -> Floats:
        """Dense rows of all the columns read, through the steps that give cells other values."""
        block: CellBlock = DenseBlock(rows, axis=ROWS, start=0, weights=None)
        for step in self.in_role(Recodes):
            sums = step.row_sums(block) if step.by_row else None
            block = step.apply(block, sums)
        return block.values

    def forward(self, rows: Floats) -> Floats:
        """Dense rows that have been through `on_cells`, through the other steps."""
        for step in self:
            if isinstance(step, OnRows):
                rows = step.forward(rows)
        return rows

    def undo(self, rows: Floats, read: Floats | None = None) -> Floats:
        """Prepared rows in the data's units, as far as the steps can be undone. It may overwrite `rows`."""
        for step in reversed(self):
            if not isinstance(step, Filters):
                rows = step.undo(rows, read)
            elif read is None:
                break
            else:
                rows = self._unfiltered(step, rows, read)
        return rows

    def _unfiltered(self, step: Filters, filtered: Floats, read: Floats) -> Floats:
        """The variables as they came to this step, with the gaps that suit `filtered`."""
        earlier = type(self)(self[: self.index(step)])
        of_all_columns = np.full(read.shape, np.nan)
        of_all_columns[:, self.keep_or_all] = filtered
        return step.completed(earlier.recoded(read), of_all_columns)[:, self.keep_or_all]

    def undo_change(self, rows: Floats, change: Floats) -> Floats:
        """The difference undo(rows) − undo(rows − change), without the cancellation."""
        for step in reversed(self):
            if isinstance(step, Filters):
                break
            change = step.undo_change(rows, change)
            rows = step.undo(rows, None)
        return change

    def affine(self, directions: Floats, prepared: bool = False) -> tuple[Floats, Floats]:
        """W and b such that x W + b is the prepared x times `directions`ᵀ. If `prepared`, x is already recoded."""
        only_recodes = all(step.is_affine or isinstance(step, Recodes) for step in self)
        is_recoded = bool(self.not_affine) and flag("prepared", prepared) and only_recodes
        obstacles = [] if is_recoded else self._not_linear()
        if obstacles:
            message = f"With {' or '.join(obstacles)} the scores are not of the form x W + b. Use transform."
            if only_recodes:
                message += f" Or prepare the rows yourself ({self.recoding.describe()}), and use "
                message += "as_affine(prepared=True)."
            raise InputError(message)
        matrix = np.ascontiguousarray((directions / self.divisors).T)
        offset = -self.mean @ matrix
        if not is_recoded:
            for step in reversed(self.in_role(Filters)):
                matrix = step.before(matrix)
        return matrix, offset

    def _not_linear(self) -> list[str]:
        """The options that keep the scores from being x W + b, where x holds just the variables."""
        options = [step.options[0] for step in self if not (step.is_affine or isinstance(step, Filters))]
        if self.in_role(Filters) and self.keep is not None:  # a filter needs the columns that were not selected
            options += [step.options[0] for step in self.in_role(Selects)]
        return options

    # What holds of all the steps

    @property
    def is_standard(self) -> bool:
        """Whether the data are only filled, centred and scaled."""
        return all(step.is_standard for step in self)

    @property
    def skips_empty_columns(self) -> bool:
        """Whether columns of zeros can be left out of the fit, and be put back afterwards."""
        return all(step.skips_empty_columns for step in self)

    @property
    def keeps_zeros(self) -> bool:
        """Whether a variable with a mean of 0 and no cells stays 0, both as rows are prepared and as that is undone."""
        return all(step.is_standard or step.keeps_zeros for step in self)

    @property
    def takes_any_row(self) -> bool:
        """Whether any finite row can be prepared as it stands, with nothing to check or to look up."""
        return all(step.takes_any_row for step in self)

    @property
    def is_affine(self) -> bool:
        """Whether a prepared row is (x − mean) / divisors."""
        return all(step.is_affine for step in self)

    @property
    def not_affine(self) -> str:
        """The options that keep the preparation from being an affine map. It is empty if it is one."""
        return " or ".join([step.options[0] for step in self if not step.is_affine])

    def recodes_like(self, other: "Pipeline") -> bool:
        """Whether the two pipelines recode every cell to the same value."""
        return self._recoding_constants() == other._recoding_constants()

    def _recoding_constants(self) -> list[tuple[str, list[Any]]]:
        return [(step.name, step.constants()) for step in self.in_role(Recodes)]

    def describe(self) -> str:
        descriptions = [step.describe() for step in self]
        return ", ".join(filter(None, descriptions))
