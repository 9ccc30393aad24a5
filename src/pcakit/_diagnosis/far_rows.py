"""Whether a few far rows hold a component."""

import numpy as np

from pcakit._base import Array, Floats
from pcakit._findings import Finding, advise, note
from pcakit._job.outcome import Outcome
from pcakit._model.sampling.sample import Sample

#: Robust deviations beyond which a row is far; and how many more, over the number of rows, for their uncertainty.
_FAR = 4
_DOUBT = 60
#: The median absolute deviation of a standard Gaussian.
_GAUSSIAN_MAD = 0.6745
_MIN_ROWS = 20
#: So many leading components are looked at, if each has more than this share of the variance.
JUDGED_COMPONENTS = 5
_MIN_VARIANCE_SHARE = 0.01
#: Far rows are reported if they are at most this share of the rows, and hold more than this share of a component.
_MAX_FAR_SHARE = 0.2
_MIN_HELD = 1 / 3


def on_far_rows(outcome: Outcome, sample: Sample | None) -> list[Finding]:
    """A note on the first component that has turned to a few far rows.

    It is judged on the near rows of a sample, whose share is known well even where the sample misses the far ones.
    """
    steps, survey = outcome.steps, outcome.moments.survey
    is_sparse = outcome.matrix.reader.source.block_kind.skips_zeros
    is_plain = steps.is_centred and not (steps.codes_categories or steps.rank or is_sparse)
    k = np.count_nonzero(outcome.answer.shares[:JUDGED_COMPONENTS] > _MIN_VARIANCE_SHARE)
    if not is_plain or not k or survey.n_rows < _MIN_ROWS:
        return []
    if outcome.job.options.robust or outcome.training.weighted or sample is None:
        return []
    n_sampled = len(sample.q)
    if not n_sampled:
        return []

    has_all_rows = n_sampled == survey.n_counted
    if sample.sets_limits:
        scores = np.abs(sample.scores[:, :k].T)  # without their signs, so only a smaller cluster shows
        apart = scores.copy()
    else:
        scores = np.sort(sample.scores[:, :k].T, axis=1)
        if has_all_rows and _are_all_near(scores):
            return []
        apart = np.abs(scores - scores[:, n_sampled // 2, None])
    median_deviation = np.sort(apart, axis=1)[:, n_sampled // 2, None]
    is_near = apart <= _reach(n_sampled) * median_deviation
    if has_all_rows and is_near.all():
        return []
    return _on_held_component(outcome, scores, is_near)


def _on_held_component(outcome: Outcome, scores: Floats, is_near: Array) -> list[Finding]:
    """A note on the first component whose near rows explain too little of it. Each has a line of `scores`."""
    survey = outcome.moments.survey
    k, n_sampled = scores.shape
    variances = outcome.answer.shares[:k] * outcome.total_variance * outcome.moments.divisor / survey.weight
    held_shares = 1 - (scores * scores * is_near).sum(axis=1) / n_sampled / variances
    far_counts = n_sampled - is_near.sum(axis=1)
    for component in np.flatnonzero((held_shares > _MIN_HELD) & (far_counts <= _MAX_FAR_SHARE * n_sampled)):
        n_far = far_counts[component]
        if n_sampled == survey.n_counted:
            if not n_far:  # the scores of rows with gaps are smaller, and no row is far
                continue
            rows = f"{n_far:,} of the {survey.n_counted:,} rows"
        elif n_far > 1:
            rows = f"About {n_far / n_sampled:.1%} of the rows"
        else:
            rows = "Very few rows"
        message = f"{rows} hold {held_shares[component]:.0%} of PC{component + 1}, which has turned to them."
        return [note("far-rows", message, advise("If they are errors, fit the others with", robust=True))]
    return []


def _reach(n_rows: int) -> float:
    """The median absolute deviations from the median beyond which one of so many rows is far."""
    return (_FAR + _DOUBT / n_rows) / _GAUSSIAN_MAD


def _are_all_near(ordered: Floats) -> bool:
    """A quick proof that no value of any sorted line is far, from its five-number summary.

    A line's median absolute deviation is at least the distance from its median to the nearer quartile.
    """
    n = ordered.shape[1]
    reach = _reach(n)
    summaries = ordered.take((0, n // 4, n // 2, n // 4 + n // 2, n - 1), axis=1).tolist()
    return all(
        max(median - low, high - median) <= reach * min(median - q1, q3 - median)
        for low, q1, median, q3, high in summaries
    )
