"""Random draws among the observations, where row i stands for `repeats[i]` of them.

If the observations are few enough, they are drawn one by one, which gives exactly what the table with its rows repeated
gives. Otherwise each row's number is drawn at once from the same distribution, so the cost does not grow with the
counts.
"""

import numpy as np

from pcakit._base import Floats, Positions

#: Up to so many observations are drawn one by one, or up to the number of rows if that is more.
_MAX_ONE_BY_ONE = 100_000
#: Larger numbers of draws would not fit an integer. Their sampling error is below 1e-9.
_MAX_DRAWS = 1e18


def resampled(repeats: Floats, rng: np.random.Generator) -> Floats:
    """How often each row comes up in a resample, which draws the same number of observations with replacement."""
    rows = _row_of_each_observation(repeats)
    if rows is not None:
        drawn_rows = rows[rng.integers(len(rows), size=len(rows))]
        return np.bincount(drawn_rows, minlength=len(repeats)).astype(float)
    total = repeats.sum()
    n_draws = _whole_draws(total)
    takes_part = repeats > 0
    new_repeats = np.zeros(len(repeats))
    new_repeats[takes_part] = rng.multinomial(n_draws, repeats[takes_part] / total) * (total / n_draws)
    return new_repeats


def dealt(repeats: Floats, n_folds: int, rng: np.random.Generator) -> Floats:
    """How many of each row's observations each fold gets, in an array of shape (n_folds, n_rows)."""
    rows = _row_of_each_observation(repeats)
    if rows is not None:
        folds = rng.permutation(len(rows)) % n_folds
        return np.array([np.bincount(rows[folds == fold], minlength=len(repeats)) for fold in range(n_folds)], float)
    n_draws = _whole_draws(repeats)
    draws_by_fold = rng.multinomial(n_draws, np.full(n_folds, 1 / n_folds)).T
    return np.asarray(draws_by_fold / n_draws * repeats)


def _row_of_each_observation(repeats: Floats) -> Positions | None:
    """The row that each observation belongs to, or None if they are too many to list or are not whole."""
    if repeats.sum() > max(_MAX_ONE_BY_ONE, len(repeats)) or (repeats != np.rint(repeats)).any():
        return None
    return np.repeat(np.arange(len(repeats)), repeats.astype(np.intp))


def _whole_draws(repeats: Floats) -> Positions:
    """The nearest numbers of draws that a multinomial distribution can take."""
    return np.clip(np.rint(repeats), 1, _MAX_DRAWS).astype(np.int64)
