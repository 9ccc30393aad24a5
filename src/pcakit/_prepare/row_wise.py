"""What the ways to normalise rows share."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Floats
from pcakit._blocks import CellBlock, DenseBlock
from pcakit._operator import Reader
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import Recodes
from pcakit._prepare.step import Phase

#: A row's sum is never raised by more than one over this, however much of it is missing.
_MIN_OBSERVED_SHARE = 1e-3
#: Among values of about 1, a deviation up to this is only the rounding of their normalisation.
UNIT_NOISE = 1e-14


def _has_gaps(block: CellBlock) -> bool:
    return bool(np.isnan(block.extremes[0]))


def observed(block: CellBlock) -> Any:
    """The stored cells, with 0 for the gaps."""
    if not _has_gaps(block):
        return block.values
    return block.xp.where(block.xp.isnan(block.values), 0.0, block.values)


def count_empty(block: CellBlock, has_no_size: Array) -> int:
    """How many rows have no size to be normalised by, apart from those that are nothing but gaps."""
    if not has_no_size.any():
        return 0
    has_values = block.gaps_by_row() < block.count(COLUMNS)
    return int(np.count_nonzero(has_no_size & has_values))


@dataclass(frozen=True, eq=False)
class RowWise(Recodes):
    """Normalises each row by something that it works out from the whole row."""

    phase = Phase.NORMALISE
    options: ClassVar[tuple[str, ...]] = ("normalize",)
    is_reversible = False
    by_row = True

    @classmethod
    def asked(cls, normalize: Any = None) -> Self | None:
        return cls() if cls.is_named_by(normalize) else None

    @classmethod
    def is_named_by(cls, normalize: Any) -> bool:
        """Whether this value of the option `normalize` is the step's name."""
        return isinstance(normalize, str) and normalize == cls.name

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"normalises": True}

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        """Makes constant each variable that varies only by the rounding of the normalisation."""
        noise = 8 * moments.roundoff * np.abs(moments.spread.mean)
        return self, moments.with_squares(moments.spread.squares, noise)

    def without_logarithm(self) -> Recodes | None:
        return self

    def check(self, raw: CellBlock, reader: Reader) -> None:
        reader.refuse_negative(raw, "normalize")

    def dense_row_sums(self, rows: Floats) -> Floats:
        """The `row_sums` of an array of whole rows."""
        return self.row_sums(DenseBlock(rows, axis=ROWS, start=0, weights=None))


@dataclass(frozen=True, eq=False)
class OverSum(RowWise):
    """Divides each row by a function of a sum over it. Gaps would make that sum too small, so it can allow for them."""

    row_shape = (2,)

    #: Each column's share of a usual row's sum, if the step allows for gaps.
    usual_shares: Floats | None = field(default=None, kw_only=True)

    def allowing_for_gaps(self, n_columns: int, means: Floats | None = None) -> Self:
        """The step with sums that make up for a row's gaps. By default the columns count alike.

        A step that is not yet fitted is given the `means` of the stored cells.
        """
        return replace(self, usual_shares=np.full(n_columns, 1 / n_columns))

    def with_totals(self, totals: Floats) -> Self:
        """The step once it is told each column's total over the training rows."""
        return self

    def terms(self, raw: CellBlock) -> Any:
        """What each stored cell adds to its row's sum, with 0 for the gaps."""
        raise NotImplementedError

    def row_sums(self, raw: CellBlock) -> Floats:
        """Each row's sum over its observed cells, and the share of the whole that its gaps stand for."""
        sums = np.zeros((2, raw.count(ROWS)))
        sums[0] = raw.totals(self.terms(raw), ROWS)
        if self.usual_shares is not None and _has_gaps(raw):
            marks = raw.xp.astype(raw.xp.isnan(raw.values), raw.xp.float64)
            shares = raw.expand(self.usual_shares[raw.span(COLUMNS)], COLUMNS)
            sums[1] = raw.totals(marks * shares, ROWS)
        return sums

    @staticmethod
    def whole(sums: Floats) -> Floats:
        """Each row's sum as it would be without gaps, from its `row_sums`."""
        observed_sum, missing_share = sums
        return np.asarray(observed_sum / np.maximum(1 - missing_share, _MIN_OBSERVED_SHARE))
