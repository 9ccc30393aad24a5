"""What the outlier limits and the drift test need of the training rows, for each number of components.

A fit measures a sample of its rows. Their squared scores would tell who was among them, so they never leave the
process: statistics and files see only a `RowSummary`, which holds means and pooled quantiles.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from pcakit._base import Floats, tuning
from pcakit._model.empirical import Empirical, Observed, has_few_levels, pooled_median
from pcakit._model.held_out import Eigenvalues, affordable_rows

#: Up to so many components, each count has its own summary. Beyond, the others are interpolated between counts that
#: differ by at most the second factor, and whose variances, and the variance that they leave out, by the third.
_ALL_UP_TO, _MOST_GROWTH, _MOST_FALL = 50, 1.08, 1.2


class NewRows(NamedTuple):
    """The moments from which the limits for new rows follow in theory."""

    t2_mean: float
    t2_dof: float
    q_rise: float  # of the mean, from the training rows' own
    q_variance: float
    q_third: float  # cumulant

    @classmethod
    def of(cls, spectrum: Eigenvalues, squares: Floats, q: Floats, shares: Floats, parts: Floats) -> "NewRows":
        """`parts` say how the rows' T² is shared among the components, once they are held out."""
        average, (new_t2, new_q) = shares / shares.sum(), spectrum.held_out(squares, q, shares)
        parts = parts * (average @ new_t2 / parts.sum())
        # The training rows' own totals are known exactly, so the sample has only to give the change from them.
        parts = parts / np.maximum(average @ squares / spectrum.usual_squares(), 1e-12) * spectrum.to_unbiased
        off = new_q - average @ new_q
        return cls(
            t2_mean=float(parts.sum()),
            t2_dof=float(parts.sum() ** 2 / (parts @ parts)),
            q_rise=float(average @ (new_q - q)),
            q_variance=float(average @ off**2),
            q_third=float(average @ off**3),
        )


class Quantiles(NamedTuple):
    training: Observed
    new: Observed
    #: Whether rows repeat, so that a new one is the twin of a training row.
    repeats: bool


class RowSummary(NamedTuple):
    """Q is a share of the total variance. New rows are the sampled ones, each held out in turn."""

    median_q: float
    t2_variance: float
    #: New rows' mean over the training rows', and their variance over their squared mean.
    t2_gain: float
    q_gain: float
    t2_unevenness: float
    q_unevenness: float
    moments: NewRows | None  # of wide data, which say too little about their own spectrum
    quantiles: Quantiles | None  # if the sample is large enough


def _unevenness(sizes: Floats) -> Floats:
    return np.asarray(sizes.var(axis=0) / np.maximum(sizes.mean(axis=0) ** 2, 1e-300))


def _spread_over(n_rows: int, count: int) -> slice:
    return slice(None, None, -(-n_rows // count))


def _between(low: Any, high: Any, share: float) -> Any:
    """Field by field, `share` of the way from one summary to the next. Levels cannot be mixed, so the nearer holds."""
    if low is None:
        return None
    if isinstance(low, Empirical) and (low.has_few_levels or high.has_few_levels):
        return low if share < 0.5 else high
    if isinstance(low, Quantiles) and low.repeats != high.repeats:
        return low if share < 0.5 else high
    if isinstance(low, tuple):
        return type(low)(*(_between(*pair, share) for pair in zip(low, high, strict=True)))
    return low + (high - low) * share


class RowSummaries(ABC):
    n_rows: int
    unevenness: Floats  # of each component's squared scores
    #: The numbers of components that have a summary of their own, as far as those leave some variance out.
    counts: Sequence[int]

    @abstractmethod
    def at(self, place: int) -> RowSummary:
        """For `counts[place]` components."""

    def summary(self, k: int) -> RowSummary | None:
        place = bisect_left(self.counts, k)
        if k == 0 or place == len(self.counts):
            return None
        if self.counts[place] == k:
            return self.at(place)
        fewer, more = self.counts[place - 1 : place + 1]
        return cast(RowSummary, _between(self.at(place - 1), self.at(place), (k - fewer) / (more - fewer)))

    def stored(self, k: int) -> "StoredRows":
        """All that a model of up to k components needs."""
        counts = self.counts[: bisect_left(self.counts, k) + 1]
        return StoredRows(self.n_rows, self.unevenness[:k], counts, [self.at(place) for place in range(len(counts))])


@dataclass(eq=False)
class StoredRows(RowSummaries):
    n_rows: int
    unevenness: Floats
    counts: Sequence[int]
    summaries: Sequence[RowSummary]

    def at(self, place: int) -> RowSummary:
        return self.summaries[place]


class SampledRows(RowSummaries):
    """A fresh fit's sample, which is summarised only when asked, so that the fit itself pays nothing.

    `squares` holds each row's squared scores and then Q, as shares of the total variance; and `shares` its weight's.
    `n_alike` tells how many rows count as one. A row is held out together with those.
    """

    def __init__(
        self, squares: Floats, shares: Floats, spectrum: Eigenvalues, is_wide: bool, n_alike: Callable[[], float]
    ) -> None:
        self.squares, self.is_wide, self.n_rows = squares, is_wide, len(shares)
        self._shares, self._spectrum, self._n_alike = shares, spectrum, n_alike
        self._summaries = dict[int, RowSummary]()

    @cached_property
    def spectrum(self) -> Eigenvalues:
        return self._spectrum.of_alike_rows(self._n_alike())

    @cached_property
    def shares(self) -> Floats:
        return self._shares * (self._spectrum.n_rows / self.spectrum.n_rows)

    @cached_property
    def unevenness(self) -> Floats:  # type: ignore[override]
        return _unevenness(self.squares[:, :-1])

    @cached_property
    def counts(self) -> Sequence[int]:  # type: ignore[override]
        """Every count up to `_ALL_UP_TO`. Beyond it, those between which the spectrum changes little."""
        kept, most = self.spectrum.kept, self._most_components
        left = np.append(np.cumsum(kept[::-1])[::-1], 0) + self.spectrum.tail_variance.sum()
        counts = list(range(1, min(most, _ALL_UP_TO) + 1))
        for k in range(_ALL_UP_TO + 1, most):
            # Would the step from the last count to k + 1 be too long?
            last = counts[-1]
            falls = max(kept[last - 1] / kept[min(k + 1, most - 1)], left[last] / left[k + 1])
            if falls > _MOST_FALL or k + 1 > _MOST_GROWTH * last:
                counts.append(k)
        return [*counts, most] if most > _ALL_UP_TO else counts

    def at(self, place: int) -> RowSummary:
        if place not in self._summaries:
            self._summaries[place] = self._summarised(self.counts[place])
        return self._summaries[place]

    @cached_property
    def _most_components(self) -> int:
        """That have variance, and leave some out."""
        return int(np.count_nonzero(self.spectrum.kept)) - (len(self.spectrum.tail_values) == 0)

    @cached_property
    def _q_by_count(self) -> Floats:
        """Row k is Q with k components."""
        return np.cumsum(self.squares.T[::-1], axis=0)[::-1]

    def _summarised(self, k: int) -> RowSummary:
        spectrum, shares, q = self.spectrum.leading(k), self.shares, self._q_by_count[k]
        t2 = self.squares[:, :k] @ (1 / spectrum.kept)
        new_t2, new_q = self._as_new(spectrum, t2, q)
        quantiles = None
        if self.n_rows > tuning.FEW_SAMPLED_ROWS * 3 / 2:
            training, repeats = Observed.of_usual(t2, q, shares), has_few_levels(t2) and has_few_levels(q)
            quantiles = Quantiles(training, training if repeats else Observed.of_usual(new_t2, new_q, shares), repeats)
        return RowSummary(
            median_q=pooled_median(q),
            t2_variance=float(np.cov(t2, aweights=shares)) if self.n_rows > 1 else 0.0,
            t2_gain=float(new_t2 @ shares / (t2 @ shares or 1)),
            q_gain=float(new_q @ shares / (q @ shares or 1)),
            t2_unevenness=float(_unevenness(new_t2)),
            q_unevenness=float(_unevenness(new_q)),
            moments=self._moments(k) if self.is_wide else None,
            quantiles=quantiles,
        )

    def _as_new(self, spectrum: Eigenvalues, t2: Floats, q: Floats) -> tuple[Floats, Floats]:
        """Some rows are held out exactly, and the others follow them.

        To first order, leaving a row out changes each statistic by a multiple of w T² Q, and T² by one of w T⁴ too.
        """
        k = len(spectrum.kept)
        rows = _spread_over(self.n_rows, affordable_rows(k))
        exact_t2, exact_q = spectrum.held_out(self.squares[rows, :k], q[rows], self.shares[rows])
        exact_t2 *= spectrum.to_unbiased
        mixed, squared = self.shares * t2 * q, self.shares * t2**2
        terms = np.column_stack([mixed / (mixed.max() or 1), squared / (squared.max() or 1)])
        relative = 1 / (t2[rows] + 1)
        change = terms @ np.linalg.lstsq(terms[rows] * relative[:, None], (exact_t2 - t2[rows]) * relative)[0]
        new_t2 = np.maximum(t2 + change, t2 / 50)
        new_q = q + mixed * (exact_q - q[rows]).sum() / (mixed[rows].sum() or 1)
        new_t2[rows], new_q[rows] = exact_t2, exact_q
        return new_t2, new_q

    def _rows_for_moments(self, k: int) -> tuple[Floats, Floats, Floats]:
        rows = _spread_over(self.n_rows, max(affordable_rows(k), tuning.FEW_SAMPLED_ROWS))
        return self.squares[rows, :k], self._q_by_count[k][rows], self.shares[rows]

    @cached_property
    def _parts_of_t2(self) -> Floats:
        most = self._most_components
        return self.spectrum.leading(most).parts_of_t2(*self._rows_for_moments(most), self.counts)

    def _moments(self, k: int) -> NewRows:
        """How T² is shared among the components is worked out once, with all of them."""
        spectrum, (squares, q, shares) = self.spectrum.leading(k), self._rows_for_moments(k)
        all_squares, _, all_shares = self._rows_for_moments(self._most_components)
        gains = self._parts_of_t2[:k] / np.maximum(all_shares @ all_squares[:, :k], 1e-300)
        return NewRows.of(spectrum, squares, q, shares, gains * np.maximum(shares @ squares, 1e-300))
