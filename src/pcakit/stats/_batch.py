"""What the drift test needs of a batch of rows, from one pass in bounded memory."""

from typing import NamedTuple

import numpy as np

from pcakit._base import Floats, InputError, Positions
from pcakit._model import Projection, Result
from pcakit._model.dependence import groups_of_copies, row_keys, tie_by_chance
from pcakit._model.gaps import Completion
from pcakit._sources import Table
from pcakit.stats._defects import Defects, training_mean

#: The first so many rows show how they follow one another, and the first so many which are copies.
_SERIES_ROWS, _KEYED_ROWS = 4000, 1_000_000
#: Longer residuals are projected at random to this many coordinates.
_SKETCHED = 64
#: So many variables and scores are looked at for the rows' order.
_LEADING = 16


class Summary(NamedTuple):
    """Of whitened scores t, and of the sizes: each t², T² and Q, all about their own mean."""

    n_rows: float
    mean: Floats  # of t
    residual: Floats  # the mean of what lies off the components
    sizes: Floats
    unevenness: Floats  # each size's variance over its squared mean
    n_free: float  # how many independent components T² amounts to
    doubt: Floats | float = 0.0  # the relative error of each size, beyond that of sampling
    residual_error: float = 0.0  # the squared error that gaps add to `residual`
    gains: Floats | float = 1.0  # of a model: `sizes`, which are of new rows, over those of the fitted rows


class Counts(NamedTuple):
    """Of the rows that have each defect."""

    n_rows: int
    n_blank: int
    n_empty: int
    n_moved: Floats  # for each constant that is watched
    n_missing: Floats  # for each variable, among the rows that are not blank

    @property
    def n_with_values(self) -> int:
        return self.n_rows - self.n_blank


class Series(NamedTuple):
    """The first rows, in their order."""

    scores: Floats
    q: Floats
    residuals: Floats
    variables: Floats  # the first few
    groups: Positions  # of copies

    @property
    def coordinates(self) -> Floats:
        return np.hstack([self.variables, self.scores[:, :_LEADING], self.residuals])


class Batch(NamedTuple):
    counts: Counts
    summary: Summary | None  # if two rows have any values
    series: Series


def measured(model: Result, table: Table, defects: Defects, called: str, fills: bool) -> Batch:
    """With `fills`, gaps take the mean, as they did in the variances that the rows are to be compared with."""
    (k, d), complete, origin = model.components.shape, Completion(model), training_mean(model)
    deviations = np.sqrt(model.explained_variance)
    sketch = np.random.default_rng(0).standard_normal((d, _SKETCHED)) if d > 2 * _SKETCHED else None

    def of_strip(first: int, z: Floats) -> tuple[Floats, Floats, Floats]:
        if np.isinf(z).any():
            raise InputError(f"{called} has infinite values. Remove them, or make them missing.")
        gaps = np.isnan(z)
        is_blank = gaps.all(axis=1)
        counts = [[len(z), is_blank.sum(), defects.are_empty(z).sum()], defects.moved(z).sum(axis=0)]
        counts.append(gaps[~is_blank].sum(axis=0))
        z = z[~is_blank]
        shares = np.ones(len(z)) if fills else complete(z)
        z = np.where(np.isnan(z), origin, z) - origin
        scores = z @ model.components.T
        lost, t = z - scores @ model.components, scores / deviations
        q = np.vecdot(lost, lost) / shares
        sizes = np.column_stack([t**2, np.vecdot(t, t), q / model.total_variance])
        sums = [t.sum(axis=0), lost.sum(axis=0), sizes.sum(axis=0), (sizes**2).sum(axis=0), np.ravel(t.T @ t)]
        early = slice(max(0, _SERIES_ROWS - first))
        residuals = lost[early] if sketch is None else lost[early] @ sketch / np.sqrt(_SKETCHED)
        series = np.column_stack([scores[early], q[early], z[early, :_LEADING], residuals])
        return np.concatenate([*counts, *sums]), series, row_keys(scores, q)[: max(0, _KEYED_ROWS - first)]

    totals, *no_rows = of_strip(0, np.zeros((0, d)))
    series, keys = [no_rows[0]], [no_rows[1]]
    projection = Projection(model, model.layout.adapted(table, without_totals=True))
    for part in projection.parts():
        for sums, of_series, of_keys in projection.strips(part, of_strip) if part.source.n_rows else ():
            totals += sums
            series.append(of_series)
            keys.append(of_keys)
    of_rows, n_moved, n_missing, sums = np.split(totals, np.cumsum([3, len(defects.constants), d]))
    n_rows, n_blank, n_empty = map(int, of_rows)
    scores, q, variables, residuals = np.split(np.concatenate(series), np.cumsum([k, 1, min(d, _LEADING)]), axis=1)
    groups = groups_of_copies(np.concatenate(keys))
    if d <= _LEADING and tie_by_chance(variables):
        groups = np.arange(len(groups))
    return Batch(
        Counts(n_rows, n_blank, n_empty, n_moved, n_missing),
        _summary(model, sums, n_rows - n_blank) if n_rows - n_blank >= 2 else None,
        Series(scores, q[:, 0], residuals, variables, groups),
    )


def _summary(model: Result, sums: Floats, n: int) -> Summary:
    k, d = model.components.shape
    mean, residual, sizes, squares, products = np.split(sums / n, np.cumsum([k, d, k + 2, k + 2]))
    residual, covariance = residual / np.sqrt(model.total_variance), products.reshape(k, k) - np.outer(mean, mean)
    about_mean = np.maximum(sizes - np.r_[mean**2, mean @ mean, residual @ residual], 1e-12) * n / (n - 1)
    scaled = covariance / np.sqrt(np.outer(about_mean[:k], about_mean[:k]))
    n_free = k**2 / max(k, np.square(scaled).sum() - k**2 / n)
    return Summary(n, mean, residual, about_mean, squares / np.maximum(sizes, 1e-12) ** 2 - 1, n_free)
