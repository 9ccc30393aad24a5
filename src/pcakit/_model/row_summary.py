"""What the outlier limits and the drift test need of the training rows, for each number of components.

A fit measures a sample of its rows. Their squared scores would tell who was among them, so they never leave the
process: statistics and files see only a `RowSummary`, which holds means and pooled quantiles.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pcakit._base import Floats, tuning
from pcakit._model.empirical import Observed, has_few_levels, pooled_median
from pcakit._model.held_out import Eigenvalues, affordable_rows


class NewRows(NamedTuple):
    """The moments from which the limits for new rows follow in theory."""

    t2_mean: float
    t2_dof: float
    q_rise: float  # of the mean, from the training rows' own
    q_variance: float
    q_third: float  # cumulant

    @classmethod
    def of(cls, spectrum: Eigenvalues, squares: Floats, q: Floats, shares: Floats, parts: Floats) -> "NewRows":
        """`parts` are those of T² for the same rows, once they are held out."""
        average = shares / shares.sum()
        # The training rows' own totals are known exactly, so the sample has only to give the change from them.
        parts = parts / np.maximum(average @ squares / spectrum.usual_squares(), 1e-12) * spectrum.to_unbiased
        new_q = spectrum.held_out(squares, q, shares)[1]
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


@dataclass(frozen=True, eq=False)
class StoredRows:
    """The summaries for 1, 2, … components, as far as those leave some variance out."""

    n_rows: int
    unevenness: Floats  # of each component's squared scores
    summaries: tuple[RowSummary, ...]

    def summary(self, k: int) -> RowSummary | None:
        return self.summaries[k - 1] if 0 < k <= len(self.summaries) else None

    def stored(self, k: int) -> "StoredRows":
        return StoredRows(self.n_rows, self.unevenness[:k], self.summaries[:k])


@dataclass(frozen=True, eq=False)
class SampledRows:
    """A fresh fit's sample, which is summarised only when asked, so that the fit itself pays nothing."""

    squares: Floats  # for each row the squared scores and then Q, as shares of the total variance
    shares: Floats  # of the weight
    spectrum: Eigenvalues
    is_wide: bool
    _summaries: dict[int, RowSummary] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return len(self.shares)

    @property
    def unevenness(self) -> Floats:
        return _unevenness(self.squares[:, :-1])

    def summary(self, k: int) -> RowSummary | None:
        if not 0 < k <= self._most_components:
            return None
        if k not in self._summaries:
            self._summaries[k] = self._summarised(k)
        return self._summaries[k]

    def stored(self, k: int) -> StoredRows:
        summaries = filter(None, map(self.summary, range(1, k + 1)))
        return StoredRows(self.n_rows, self.unevenness[:k], tuple(summaries))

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
        return self.spectrum.leading(most).parts_of_t2(*self._rows_for_moments(most))

    def _moments(self, k: int) -> NewRows:
        """How T² is shared among the components is worked out once, with all of them."""
        spectrum, (squares, q, shares) = self.spectrum.leading(k), self._rows_for_moments(k)
        all_squares, _, all_shares = self._rows_for_moments(self._most_components)
        gains = self._parts_of_t2[:k] / np.maximum(all_shares @ all_squares[:, :k], 1e-300)
        parts = gains * (shares @ squares)
        parts *= shares @ spectrum.held_out(squares, q, shares)[0] / shares.sum() / parts.sum()
        return NewRows.of(spectrum, squares, q, shares, parts)
