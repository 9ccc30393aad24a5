"""What the outlier limits and the drift test need of the training rows, for each number of components.

A fit measures a sample of its rows. Their squared scores would tell who was among them, so they never leave the
process: statistics and files see only a `RowSummary`, which holds means and pooled quantiles.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from pcakit._base import Floats, tuning
from pcakit._model.summaries.empirical import Empirical, Observed, has_few_levels, pooled_median
from pcakit._model.summaries.held_out import Eigenvalues, affordable_rows

#: Up to so many components, each count has its own summary. Beyond that, most are interpolated between two counts.
_ALL_UP_TO = 50
#: The largest ratio of two such counts.
_MAX_GROWTH = 1.08
#: The largest ratio of their variances, and of the variances that they leave out.
_MAX_FALL = 1.2


class NewRowMoments(NamedTuple):
    """The moments from which the limits for new rows follow in theory."""

    t2_mean: float
    t2_dof: float
    q_rise: float  # of the mean, from the training rows' own
    q_variance: float
    q_third: float  # cumulant

    @classmethod
    def of(cls, spectrum: Eigenvalues, squares: Floats, q: Floats, shares: Floats, parts: Floats) -> "NewRowMoments":
        """The moments of these rows once each is held out. `parts` say how their T² is shared among the components."""
        average = shares / shares.sum()
        new_t2, new_q = spectrum.held_out(squares, q, shares)
        parts = parts * (average @ new_t2 / parts.sum())
        # The training rows' own totals are known exactly, so the sample has only to give the change from them.
        sample_over_all = np.maximum(average @ squares / spectrum.usual_squares(), 1e-12)
        parts = parts / sample_over_all * spectrum.to_unbiased
        centred_q = new_q - average @ new_q
        return cls(
            t2_mean=float(parts.sum()),
            t2_dof=float(parts.sum() ** 2 / (parts @ parts)),
            q_rise=float(average @ (new_q - q)),
            q_variance=float(average @ centred_q**2),
            q_third=float(average @ centred_q**3),
        )


class Quantiles(NamedTuple):
    """The distributions of T² and Q, over the training rows and over new ones."""

    training: Observed
    new: Observed
    #: Whether rows repeat, so that a new one is the twin of a training row.
    repeats: bool


class RowSummary(NamedTuple):
    """The sampled rows under one number of components.

    Q is a share of the total variance. New rows are the sampled ones, each held out in turn.
    """

    median_q: float
    t2_variance: float
    #: New rows' mean over the training rows'.
    t2_gain: float
    q_gain: float
    #: New rows' variance over their squared mean.
    t2_unevenness: float
    q_unevenness: float
    moments: NewRowMoments | None  # of wide data, which say too little about their own spectrum
    quantiles: Quantiles | None  # if the sample is large enough


def _unevenness(sizes: Floats) -> Floats:
    """The variance over the squared mean, of each column."""
    return np.asarray(sizes.var(axis=0) / np.maximum(sizes.mean(axis=0) ** 2, 1e-300))


def _spread_over(n_rows: int, max_rows: int) -> slice:
    """Evenly spaced rows, at most `max_rows` of them."""
    return slice(None, None, math.ceil(n_rows / max_rows))


def _between(low: Any, high: Any, share: float) -> Any:
    """What lies `share` of the way from one summary to the next, field by field."""
    if low is None:
        return None
    # Levels cannot be mixed, so the nearer holds.
    nearer = low if share < 0.5 else high
    if isinstance(low, Empirical) and (low.has_few_levels or high.has_few_levels):
        return nearer
    if isinstance(low, Quantiles) and low.repeats != high.repeats:
        return nearer
    if isinstance(low, tuple):
        fields = [_between(of_low, of_high, share) for of_low, of_high in zip(low, high, strict=True)]
        return type(low)(*fields)
    return low + (high - low) * share


class RowSummaries(ABC):
    """The summaries of one sample of rows, for any number of components."""

    n_rows: int
    unevenness: Floats  # of each component's squared scores
    #: The numbers of components that have a summary of their own, as far as those leave some variance out.
    counts: Sequence[int]

    @abstractmethod
    def summary_at(self, index: int) -> RowSummary:
        """The summary for `counts[index]` components."""

    def summary(self, k: int) -> RowSummary | None:
        """The summary for k components, interpolated if need be. None if they leave no variance out."""
        index = bisect_left(self.counts, k)
        if k == 0 or index == len(self.counts):
            return None
        if self.counts[index] == k:
            return self.summary_at(index)
        below, above = self.counts[index - 1 : index + 1]
        share = (k - below) / (above - below)
        return cast(RowSummary, _between(self.summary_at(index - 1), self.summary_at(index), share))

    def stored(self, k: int) -> "StoredRows":
        """All the summaries that a model of up to k components needs."""
        counts = self.counts[: bisect_left(self.counts, k) + 1]
        return StoredRows(
            n_rows=self.n_rows,
            unevenness=self.unevenness[:k],
            counts=counts,
            summaries=[self.summary_at(index) for index in range(len(counts))],
        )


@dataclass(eq=False)
class StoredRows(RowSummaries):
    """Summaries without the rows behind them, as a file holds them."""

    n_rows: int
    unevenness: Floats
    counts: Sequence[int]
    summaries: Sequence[RowSummary]

    def summary_at(self, index: int) -> RowSummary:
        return self.summaries[index]


class _Sizes(NamedTuple):
    """Some rows' squared scores, Q, and shares of the weight."""

    squares: Floats
    q: Floats
    shares: Floats


class Measured(NamedTuple):
    """Some training rows, and the spectrum of their fit."""

    squares: Floats  # each row's squared scores and then Q, as shares of the total variance
    shares: Floats  # of the weight
    spectrum: Eigenvalues


class SampledRows(RowSummaries):
    """A fresh fit's sample, which is measured and summarised only when asked, so that the fit itself pays nothing.

    `n_alike` tells how many rows count as one. A row is held out together with those.
    """

    def __init__(self, measure: Callable[[], Measured], is_wide: bool, n_alike: Callable[[], float]) -> None:
        self._measure = measure
        self.is_wide = is_wide
        self._n_alike = n_alike
        self._summaries: dict[int, RowSummary] = {}

    @cached_property
    def _measured(self) -> Measured:
        return self._measure()

    @property
    def squares(self) -> Floats:
        return self._measured.squares

    @cached_property
    def n_rows(self) -> int:  # type: ignore[override]
        return len(self._measured.shares)

    @cached_property
    def spectrum(self) -> Eigenvalues:
        """The fit's spectrum, with the number of independent rows that its rows amount to."""
        return self._measured.spectrum.of_alike_rows(self._n_alike())

    @cached_property
    def shares(self) -> Floats:
        """The share of the weight that is held out with each row: its own, and that of the rows like it."""
        return self._measured.shares * (self._measured.spectrum.n_rows / self.spectrum.n_rows)

    @cached_property
    def unevenness(self) -> Floats:  # type: ignore[override]
        return _unevenness(self.squares[:, :-1])

    @cached_property
    def counts(self) -> Sequence[int]:  # type: ignore[override]
        """Every count up to `_ALL_UP_TO`, and beyond it those between which the spectrum changes little."""
        max_count = self._max_components
        counts = list(range(1, min(max_count, _ALL_UP_TO) + 1))
        if max_count <= _ALL_UP_TO:
            return counts

        kept = self.spectrum.kept
        left_out = np.append(np.cumsum(kept[::-1])[::-1], 0) + self.spectrum.tail_variance.sum()
        for k in range(_ALL_UP_TO + 1, max_count):
            # Would the step from the last count to k + 1 be too long?
            last = counts[-1]
            fall = max(kept[last - 1] / kept[min(k + 1, max_count - 1)], left_out[last] / left_out[k + 1])
            if fall > _MAX_FALL or k + 1 > _MAX_GROWTH * last:
                counts.append(k)
        return [*counts, max_count]

    def summary_at(self, index: int) -> RowSummary:
        if index not in self._summaries:
            self._summaries[index] = self._summarised(self.counts[index])
        return self._summaries[index]

    @cached_property
    def _max_components(self) -> int:
        """The most components that all have variance, and leave some out."""
        rank = int(np.count_nonzero(self.spectrum.kept))
        return rank if len(self.spectrum.tail_values) else rank - 1

    @cached_property
    def _q_by_count(self) -> Floats:
        """A matrix whose line k holds the rows' Q with k components."""
        return np.cumsum(self.squares.T[::-1], axis=0)[::-1]

    def _summarised(self, k: int) -> RowSummary:
        spectrum = self.spectrum.leading(k)
        shares = self.shares
        t2 = self.squares[:, :k] @ (1 / spectrum.kept)
        q = self._q_by_count[k]
        new_t2, new_q = self._as_new(spectrum, t2, q)

        quantiles = None
        if self.n_rows > tuning.FEW_SAMPLED_ROWS * 3 / 2:
            training = Observed.of_usual(t2, q, shares)
            repeats = has_few_levels(t2) and has_few_levels(q)
            new = training if repeats else Observed.of_usual(new_t2, new_q, shares)
            quantiles = Quantiles(training=training, new=new, repeats=repeats)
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
        """The T² and Q of every row once it is held out. Some rows are held out exactly, and the others follow them.

        To first order, leaving a row out changes each statistic by a multiple of w T² Q, and T² by one of w T⁴ too.
        """
        k = len(spectrum.kept)
        exact = _spread_over(self.n_rows, affordable_rows(k))
        exact_t2, exact_q = spectrum.held_out(self.squares[exact, :k], q[exact], self.shares[exact])
        exact_t2 *= spectrum.to_unbiased
        mixed = self.shares * t2 * q
        squared = self.shares * t2**2

        # For T², the two multiples are fitted to the exact rows' relative changes.
        terms = np.column_stack([mixed / (mixed.max() or 1), squared / (squared.max() or 1)])
        to_relative = 1 / (t2[exact] + 1)
        multiples = np.linalg.lstsq(terms[exact] * to_relative[:, None], (exact_t2 - t2[exact]) * to_relative)[0]
        new_t2 = np.maximum(t2 + terms @ multiples, t2 / 50)
        new_t2[exact] = exact_t2

        new_q = q + mixed * (exact_q - q[exact]).sum() / (mixed[exact].sum() or 1)
        new_q[exact] = exact_q
        return new_t2, new_q

    def _rows_for_moments(self, k: int) -> _Sizes:
        """The rows that are held out exactly for the moments under k components."""
        rows = _spread_over(self.n_rows, max(affordable_rows(k), tuning.FEW_SAMPLED_ROWS))
        return _Sizes(squares=self.squares[rows, :k], q=self._q_by_count[k][rows], shares=self.shares[rows])

    @cached_property
    def _parts_of_t2(self) -> Floats:
        """How T² is shared among the components. It is worked out once, with all of them."""
        rows = self._rows_for_moments(self._max_components)
        return self.spectrum.leading(self._max_components).parts_of_t2(rows.squares, rows.q, rows.shares, self.counts)

    def _moments(self, k: int) -> NewRowMoments:
        """The moments of new rows under k components."""
        # The parts of T² came from other rows, so they carry over as gains on the mean squared scores.
        other_rows = self._rows_for_moments(self._max_components)
        gains = self._parts_of_t2[:k] / np.maximum(other_rows.shares @ other_rows.squares[:, :k], 1e-300)
        rows = self._rows_for_moments(k)
        parts = gains * np.maximum(rows.shares @ rows.squares, 1e-300)
        return NewRowMoments.of(self.spectrum.leading(k), rows.squares, rows.q, rows.shares, parts)
