"""The steps in their order. Whatever prepares rows, undoes that or describes it asks here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, Self, TypeVar

import numpy as np

from pcakit._base import ROWS, Floats, InputError, Positions, flag
from pcakit._blocks import CellBlock, DenseBlock
from pcakit._findings import Finding
from pcakit._operator import LowRank, PreparedMatrix, Reader
from pcakit._prepare.categories import Categories
from pcakit._prepare.centre import Centre
from pcakit._prepare.clip import Clip
from pcakit._prepare.clr import CentredLog
from pcakit._prepare.fill import Fill
from pcakit._prepare.log import Log
from pcakit._prepare.low import Low
from pcakit._prepare.normalize import Normalize, OverSum
from pcakit._prepare.ratios import Ratios
from pcakit._prepare.regress_out import RegressOut
from pcakit._prepare.scale import Scale
from pcakit._prepare.select import Select
from pcakit._prepare.snv import NormalVariate
from pcakit._prepare.step import Moments, Preview, Step
from pcakit._prepare.unit_length import UnitLength
from pcakit._prepare.vst import Stabilised

Kind = TypeVar("Kind", bound=Step)

STEPS: tuple[type[Step], ...] = (
    Categories,
    Normalize,
    Ratios,
    Stabilised,
    CentredLog,
    UnitLength,
    NormalVariate,
    Log,
    Low,
    Select,
    Fill,
    RegressOut,
    Centre,
    Scale,
    Clip,
)


class Pipeline(tuple[Step, ...]):
    """At most one step of each kind. A whole pipeline always has `Fill`, `Centre` and `Scale`."""

    def __init__(self, _: Iterable[Step] = ()) -> None:
        by_kind: Any = {type(step): step for step in self}
        self._by_kind = by_kind
        self.categories: Categories | None = by_kind.get(Categories)
        self.fill: Fill = by_kind.get(Fill)
        self.centre: Centre = by_kind.get(Centre)
        self.scale: Scale = by_kind.get(Scale)
        #: The variables among the columns read, unless they all are.
        self.keep: Positions | None = self._by_kind[Select].keep if Select in self._by_kind else None

    @classmethod
    def asked(cls, **given: Any) -> Self:
        steps = (kind.asked(**{name: given[name] for name in kind.options if name in given}) for kind in STEPS)
        return cls(filter(None, steps))

    def get(self, kind: type[Kind]) -> Kind | None:
        return self._by_kind.get(kind)  # type: ignore[no-any-return]

    def each(self, change: Callable[[Step], Step]) -> Self:
        steps = tuple(map(change, self))
        return self if steps == self else type(self)(steps)

    def having(self, step: Step | None) -> Self:
        """In place of any other of its kind."""
        return type(self)(filter(None, map((self._by_kind | {type(step): step}).get, STEPS)))

    def with_choices_of(self, fitted: "Pipeline") -> Self:
        """For refits to much the same rows: with the variables, the transform and the low value that a fit settled."""
        steps = self
        for kind in (Stabilised, CentredLog, Low, Select):
            steps = steps.having(fitted.get(kind))
        return steps

    def changed(self, kind: type[Step], **fields: Any) -> Self:
        return self.each(lambda step: replace(step, **fields) if isinstance(step, kind) else step)

    @property
    def coding(self) -> tuple[dict[str, Sequence[str]], str | None] | None:
        """What a table needs to make the categories' columns."""
        return None if self.categories is None else (self.categories.by_name, self.fill.missing)

    @property
    def recoding(self) -> Self:
        return type(self)(step for step in self if step.recodes)

    @property
    def not_affine(self) -> str:
        """The options that make it so, if any."""
        return " or ".join(step.options[0] for step in self if not step.is_affine)

    @property
    def keep_or_all(self) -> Positions | slice:
        return slice(None) if self.keep is None else self.keep

    @property
    def fills_with_zeros(self) -> bool:
        """Whether a cell that is filled with the mean is 0 once prepared."""
        return self.fill.missing in ("mean", "pairwise") and self.centre.is_on and not (self.rank or self.get(Clip))

    @cached_property
    def rank(self) -> int:
        return sum(step.rank for step in self)

    @property
    def beside(self) -> Any:
        return next((step.beside for step in self if step.beside is not None), None)

    def n_variables(self, n_columns: int) -> int:
        return min(n_columns, select.count) if (select := self.get(Select)) else n_columns

    def on_cells(self, all_columns: bool = False) -> tuple[Step, ...]:
        """For a reader. The selection comes first and spares the others work, as they treat each cell alone."""
        acting = [step for step in self if step.acts and not isinstance(step, Select)]
        if acting and isinstance(acting[-1], Clip) and (term := self.term()):
            acting[-1] = replace(acting[-1], removed=term)
        if self.fill is not None and self.fill.acts and self.fill.missing is None and (term := self.term()):
            acting[acting.index(self.fill)] = replace(self.fill, added=term)
        return tuple(acting) if all_columns or self.keep is None else (self._by_kind[Select], *acting)

    @property
    def selects_early(self) -> bool:
        return Select in self._by_kind and self._by_kind[Select].is_early

    @property
    def needs_gap_parts(self) -> bool:
        """Whether a step sums over rows, and is still to be told to allow for their gaps, as by default it does."""
        return self.fill.missing is None and any(isinstance(step, OverSum) and step.parts is None for step in self)

    def allowing_for_gaps(self, n_columns: int, means: Floats | None = None) -> Self:
        """As `OverSum.allowing_for_gaps`."""
        return self.each(lambda step: step.allowing_for_gaps(n_columns, means) if isinstance(step, OverSum) else step)

    def previewed(self, reader: Reader) -> tuple[Self, list[Finding]]:
        """With what the steps must know before the first pass; and their notes."""
        dropping = (self.fill,) if self.fill.missing == "drop" else ()
        preview = Preview(reader.through(dropping), (), self.fill.missing == "error")
        asked, select = self, self.get(Select)
        # Such a choice surveys the stored cells anyway, and hides most of their gaps from the first pass.
        if self.needs_gap_parts and select and select.previews and select.count < reader.source.n_columns:
            raw = preview.raw.spread
            asked = self.allowing_for_gaps(len(raw.mean), raw.mean) if raw.gaps.any() else self
        for step in asked:
            preview.steps += (step.previewed(preview) if step.previews else step,)
        steps = type(self)(preview.steps)
        if steps.selects_early and (normalize := steps.get(Normalize)):  # which will not see the other columns again
            steps = steps.having(normalize.with_totals(preview.raw.spread.mean * preview.raw.spread.weight))
        return steps, preview.notes

    def _clipping(self, clip: Clip) -> Clip:
        return clip.about(self.centre.mean, self.scale.divisors, self.term())

    def learned(self, moments: Moments) -> tuple[Self, Moments]:
        """The steps fitted in turn. The moments' reader then goes through them all."""
        steps: list[Step | None] = []
        step: Step | None
        moments = moments._replace(reader=moments.reader.through(()))
        for asked in self:
            if isinstance(asked, Clip):
                step, moments = Pipeline(filter(None, steps))._clipping(asked).learn(moments)
                steps = [own.learn(moments)[0] if isinstance(own, Centre) else own for own in steps]
            else:
                step, moments = asked.learn(moments)
            steps.append(step)
            # A gap stays at the mean, which these steps move.
            moves_fills = moments.rank_of_observed is not None and isinstance(step, RegressOut | Clip)
            if moves_fills:
                steps = [replace(one, values=moments.spread.mean) if isinstance(one, Fill) else one for one in steps]
            if moves_fills or (step is not None and step.acts):
                so_far = Pipeline(filter(None, steps))
                reader = moments.reader.through(so_far.on_cells(), 0.1 if so_far.keep is None else 0.5)
                moments = moments._replace(reader=reader)
        return type(self)(filter(None, steps)), moments

    def term(self) -> LowRank | None:
        terms = [term for step in self if (term := step.term())]
        return reduce(LowRank.plus, terms) if terms else None

    def matrix(self, reader: Reader, deviation: Floats) -> PreparedMatrix:
        """The prepared rows of the reader's source."""
        reader = reader.through(self.on_cells())
        return PreparedMatrix(reader, self.centre.mean, deviation, 1 / self.scale.divisors, self.term())

    def recoded(self, rows: Floats) -> Floats:
        """Dense rows of all the columns read, through the steps that give cells other values."""
        block: CellBlock = DenseBlock(rows, ROWS, 0, None)
        for step in self.recoding:
            block = step.apply(block, step.row_sums(block) if step.by_row else None)
        return block.values

    def forward(self, rows: Floats) -> Floats:
        """Dense rows that have been through `on_cells`, through the other steps."""
        for step in self:
            rows = step.forward(rows)
        return rows

    def undo(self, rows: Floats, read: Floats | None = None) -> Floats:
        """As `Step.undo`."""
        for step in reversed(self):
            rows = step.undo(rows, read)
        return rows

    def undo_change(self, rows: Floats, change: Floats) -> Floats:
        for step in reversed(self):
            change, rows = step.undo_change(rows, change), step.undo(rows, None)
        return change

    def affine(self, directions: Floats, prepared: bool = False) -> tuple[Floats, Floats]:
        """W and b such that x W + b is the prepared x times `directions`ᵀ. If `prepared`, x is already recoded."""
        is_recoded = all(step.is_affine or step.recodes for step in self)
        if self.not_affine and not (flag("prepared", prepared) and is_recoded):
            remedy = f" Or prepare the rows yourself ({self.recoding.describe()}), and use as_affine(prepared=True)."
            raise InputError(
                f"With {self.not_affine} the scores are not of the form x W + b. Use transform.{remedy * is_recoded}"
            )
        matrix = np.ascontiguousarray((directions / self.scale.divisors).T)
        return matrix, -self.centre.mean @ matrix

    def describe(self) -> str:
        return ", ".join(filter(None, (step.describe() for step in self)))
