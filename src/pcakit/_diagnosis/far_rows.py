"""Whether a few far rows hold a component."""

import numpy as np

from pcakit._base import Floats
from pcakit._findings import Finding, advise, note
from pcakit._job.outcome import Outcome
from pcakit._model.sample import Sample

#: Robust deviations beyond which a row is far; and how many more, over the number of rows, for their uncertainty.
_FAR, _DOUBT = 4, 60
_LEAST_ROWS, _MOST_COMPONENTS, _MOST_SHARE, _LEAST_HELD = 20, 5, 0.2, 1 / 3


def _reach(n_rows: int) -> float:
    """In median absolute deviations."""
    return (_FAR + _DOUBT / n_rows) / 0.6745


def _are_all_near(ordered: Floats) -> bool:
    """A quick proof, from each line's five-number summary: its deviation is at least that of the nearer quartile."""
    n = ordered.shape[1]
    fives = ordered.take((0, n // 4, n // 2, n // 4 + n // 2, n - 1), 1).tolist()
    return all(max(mid - low, high - mid) <= _reach(n) * min(mid - q1, q3 - mid) for low, q1, mid, q3, high in fives)


def on_far_rows(outcome: Outcome, sample: Sample | None) -> list[Finding]:
    """Judged on the near rows of a sample, whose share is known well even where it misses the far ones."""
    job, steps, found, shares = outcome.job, outcome.steps, outcome.moments.found, outcome.answer.shares
    source, k = outcome.matrix.reader.source, np.count_nonzero(shares[:_MOST_COMPONENTS] > 0.01)
    is_plain = steps.is_centred and not (steps.codes_categories or steps.rank or source.block_kind.skips_zeros)
    if not (is_plain and k) or job.options.robust or found.n_rows < _LEAST_ROWS or outcome.training.weighted:
        return []
    if sample is None or not len(sample.q):
        return []
    if sample.sets_limits:
        scores = np.abs(sample.scores[:, :k].T)  # without their signs, so only a smaller cluster shows
        apart = scores.copy()
    else:
        scores = np.sort(sample.scores[:, :k].T, axis=1)
        if len(sample.q) == found.n_counted and _are_all_near(scores):
            return []
        apart = np.abs(scores - scores[:, len(sample.q) // 2, None])
    n_seen = scores.shape[1]
    is_near = apart <= _reach(n_seen) * np.sort(apart, axis=1)[:, n_seen // 2, None]
    if n_seen == found.n_counted and is_near.all():
        return []
    variances = shares[:k] * outcome.total_variance * outcome.moments.divisor / found.weight
    held, n_far = 1 - (scores * scores * is_near).sum(axis=1) / n_seen / variances, n_seen - is_near.sum(axis=1)
    for own in np.flatnonzero((held > _LEAST_HELD) & (n_far <= _MOST_SHARE * n_seen)):
        if n_seen == found.n_counted:
            if not n_far[own]:  # the scores of rows with gaps are smaller, and no row is far
                continue
            which = f"{n_far[own]:,} of the {found.n_counted:,} rows"
        else:
            which = f"About {n_far[own] / n_seen:.1%} of the rows" if n_far[own] > 1 else "Very few rows"
        said = f"{which} hold {held[own]:.0%} of PC{own + 1}, which has turned to them."
        return [note("far-rows", said, advise("If they are errors, fit the others with", robust=True))]
    return []
