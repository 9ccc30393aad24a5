"""What the drift test needs to know of a batch of rows, from one pass in bounded memory."""

import operator
from typing import NamedTuple, TypeVar

import numpy as np

from pcakit._base import Array, Floats, InputError, Positions
from pcakit._model import Projection, Result
from pcakit._model.gaps.completion import Completion
from pcakit._model.summaries.dependence import groups_of_copies, row_keys, tie_by_chance
from pcakit._sources import Table
from pcakit.stats._defects import Defects, training_mean

#: The first so many rows show how the rows follow one another.
_SERIES_ROWS = 4000
#: The first so many rows are searched for copies.
_KEYED_ROWS = 1_000_000
#: Residuals of over twice this length are projected at random to this many coordinates.
_SKETCH_LENGTH = 64
#: The first so many variables and scores are searched for signs of the rows' order.
_LEADING = 16


class Summary(NamedTuple):
    """The means and spreads of some rows, which the drift test compares.

    With t a row's whitened scores, its *sizes* are each component's t², then T², then Q as a share of the total
    variance. All are taken about the rows' own mean.
    """

    n_rows: float
    mean: Floats  # of t
    residual: Floats  # the mean of what lies off the components
    sizes: Floats  # the mean of each size
    unevenness: Floats  # each size's variance over its squared mean
    n_free: float  # how many independent components T² amounts to
    doubt: Floats | float = 0.0  # the relative error of each size, beyond that of sampling
    residual_error: float = 0.0  # the squared error that gaps add to `residual`
    gains: Floats | float = 1.0  # for a model: `sizes`, which are of new rows, over those of the training rows


class Counts(NamedTuple):
    """How many rows there are, and how many have each defect."""

    n_rows: int
    n_blank: int  # rows with no value at all
    n_empty: int  # rows with nothing to normalise
    n_moved: Floats  # for each constant that is watched
    n_missing: Floats  # for each variable, among the rows that are not blank

    @property
    def n_with_values(self) -> int:
        return self.n_rows - self.n_blank


class Series(NamedTuple):
    """The first rows of a batch, in their order."""

    scores: Floats
    q: Floats
    residuals: Floats
    variables: Floats  # only the first few
    groups: Positions  # each row's group of copies

    @property
    def coordinates(self) -> Floats:
        """The columns in which to look for a dependence between neighbouring rows."""
        return np.hstack([self.variables, self.scores[:, :_LEADING], self.residuals])


class Batch(NamedTuple):
    counts: Counts
    summary: Summary | None  # None unless at least two rows have values
    series: Series


class _Sums(NamedTuple):
    """Sums over the rows that are not blank. `Summary` explains t and the sizes, which here are not yet centred."""

    t: Floats
    residuals: Floats
    sizes: Floats
    squared_sizes: Floats
    products: Floats  # tᵀt


class _Strip(NamedTuple):
    """What one strip of rows adds to a batch."""

    counts: Counts
    sums: _Sums
    series: Floats  # for the early rows, side by side: the scores, Q, the first variables and the residuals
    keys: Array  # equal for rows that are copies


_Totals = TypeVar("_Totals", Counts, _Sums)


def _added(left: _Totals, right: _Totals) -> _Totals:
    """The sum of two records, field by field."""
    return type(left)(*map(operator.add, left, right))


class _StripMeasurer:
    """Measures strips of prepared rows against one fit."""

    def __init__(self, result: Result, defects: Defects, subject: str, fills_with_mean: bool) -> None:
        self._result = result
        self._defects = defects
        self._subject = subject
        self._fills_with_mean = fills_with_mean
        self._complete = Completion(result)
        self._origin = training_mean(result)
        self._deviations = np.sqrt(result.explained_variance)
        self._sketch = None
        d = len(result.mean)
        if d > 2 * _SKETCH_LENGTH:
            self._sketch = np.random.default_rng(0).standard_normal((d, _SKETCH_LENGTH))

    def __call__(self, first_row: int, z: Floats) -> _Strip:
        if np.isinf(z).any():
            raise InputError(f"{self._subject} has infinite values. Remove them, or make them missing.")
        gaps = np.isnan(z)
        is_blank = gaps.all(axis=1)
        counts = Counts(
            n_rows=len(z),
            n_blank=int(is_blank.sum()),
            n_empty=int(self._defects.are_empty(z).sum()),
            n_moved=self._defects.moved(z).sum(axis=0).astype(float),
            n_missing=gaps[~is_blank].sum(axis=0).astype(float),
        )

        z = z[~is_blank]
        q_shares = np.ones(len(z)) if self._fills_with_mean else self._complete(z)
        z = np.where(np.isnan(z), self._origin, z) - self._origin
        scores = z @ self._result.components.T
        residuals = z - scores @ self._result.components
        q = np.vecdot(residuals, residuals) / q_shares

        early = slice(max(0, _SERIES_ROWS - first_row))
        series = np.column_stack([scores[early], q[early], z[early, :_LEADING], self._sketched(residuals[early])])
        keys = row_keys(scores, q)[: max(0, _KEYED_ROWS - first_row)].copy()  # a view would keep them all
        return _Strip(counts=counts, sums=self._sums(scores, residuals, q), series=series, keys=keys)

    def _sums(self, scores: Floats, residuals: Floats, q: Floats) -> _Sums:
        t = scores / self._deviations
        sizes = np.column_stack([t**2, np.vecdot(t, t), q / self._result.total_variance])
        return _Sums(
            t=t.sum(axis=0),
            residuals=residuals.sum(axis=0),
            sizes=sizes.sum(axis=0),
            squared_sizes=(sizes**2).sum(axis=0),
            products=t.T @ t,
        )

    def _sketched(self, residuals: Floats) -> Floats:
        """The residuals, projected at random to fewer coordinates if they are long."""
        if self._sketch is None:
            return residuals
        return np.asarray(residuals @ self._sketch / np.sqrt(_SKETCH_LENGTH))


def measure_batch(result: Result, table: Table, defects: Defects, subject: str, *, fills_with_mean: bool) -> Batch:
    """Read a table once, and sum up its rows for the drift test. An error calls the table `subject`.

    With `fills_with_mean`, gaps take the mean, as they did in the variances that the rows are to be compared with.
    Otherwise they take their expected values.
    """
    measure = _StripMeasurer(result, defects, subject, fills_with_mean)
    no_rows = measure(0, np.zeros((0, len(result.mean))))
    counts = no_rows.counts
    sums = no_rows.sums
    series = [no_rows.series]
    keys = [no_rows.keys]

    projection = Projection(result, result.layout.adapted(table, without_totals=True))
    for part in projection.parts():
        if not part.source.n_rows:
            continue
        for strip in projection.strips(part, measure):
            counts = _added(counts, strip.counts)
            sums = _added(sums, strip.sums)
            series.append(strip.series)
            keys.append(strip.keys)

    summary = _summary(result, sums, counts.n_with_values) if counts.n_with_values >= 2 else None
    return Batch(counts, summary, _series(result, np.concatenate(series), np.concatenate(keys)))


def _series(result: Result, side_by_side: Floats, keys: Array) -> Series:
    """The first rows of a batch, from the `series` and `keys` of all its strips."""
    k, d = result.components.shape
    ends = np.cumsum([k, 1, min(d, _LEADING)])
    scores, q, variables, residuals = np.split(side_by_side, ends, axis=1)
    groups = groups_of_copies(keys)
    if d <= _LEADING and tie_by_chance(variables):
        groups = np.arange(len(groups))
    return Series(scores=scores, q=q[:, 0], residuals=residuals, variables=variables, groups=groups)


def _summary(result: Result, sums: _Sums, n: int) -> Summary:
    k = result.n_components
    mean = sums.t / n
    residual = sums.residuals / n / np.sqrt(result.total_variance)
    sizes = sums.sizes / n
    sizes_of_mean = np.r_[mean**2, mean @ mean, residual @ residual]
    centred_sizes = np.maximum(sizes - sizes_of_mean, 1e-12) * n / (n - 1)

    # For correlations r, T² amounts to k² / Σr² independent components. Sampling adds k² / n to that sum.
    covariance = sums.products / n - np.outer(mean, mean)
    correlations = covariance / np.sqrt(np.outer(centred_sizes[:k], centred_sizes[:k]))
    n_free = k**2 / max(k, np.square(correlations).sum() - k**2 / n)
    unevenness = sums.squared_sizes / n / np.maximum(sizes, 1e-12) ** 2 - 1
    return Summary(n_rows=n, mean=mean, residual=residual, sizes=centred_sizes, unevenness=unevenness, n_free=n_free)
