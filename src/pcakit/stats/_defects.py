"""Rows that no distance can judge: those with nothing to normalise, and those that move a constant."""

import numpy as np

from pcakit._base import Array, Floats, Positions
from pcakit._model import Result

#: The relative change of a constant that may be no more than its rounding to float32.
_ROUNDING = 1e-6
#: If more of the training rows than this were alone in leaving a value, new rows will leave it in other columns.
_MOST_ALONE = 0.005
#: The non-zero values that the chosen variables of a real row must be expected to have, for none to mean an empty row.
_LEAST_EXPECTED = 20


def training_mean(model: Result) -> Floats:
    """Once prepared."""
    return np.zeros(len(model.mean)) if model.steps.is_centred else model.steps.fill_values / model.scale


def _watched_constants(model: Result) -> Positions:
    """In sparse counts, pixels and genotypes, a column is often constant only because its other values are rare.

    Such data also have columns in which just one row differs from the common value c. Their variance is n (mean − c)².
    """
    how, steps = model.training, model.steps
    constant = np.flatnonzero(how.deviation == 0)
    if not len(constant) or not model.n_samples or "alleles" in model.layout.traits:
        return constant[:0]
    means, varies = steps.fill_values, how.deviation > 0
    variances = how.deviation[varies] ** 2 * (how.weight - how.ddof) / (how.weight - 1 or 1)
    is_exact = not (how.weighted or how.n_gaps or steps.rank or steps.bounds)
    levels, counts = np.unique(means[constant], return_counts=True)

    def has_rare_values(level: float) -> bool:
        """Whether several columns are nearly always at this level, and so have a mean very near it."""
        is_near = (means[varies] - level) ** 2 < 5 * variances / how.n_observations
        is_near &= (means[varies] - level) ** 2 > 0.1 * variances / how.n_observations  # or it was centred there
        return bool(np.count_nonzero(is_near) > max(3, _MOST_ALONE * how.n_observations))

    def is_common_value(level: float, count: int) -> bool:
        if not is_exact:
            return count > max(3, len(means) / 10) or has_rare_values(level)
        is_alone = np.isclose(variances, how.weight * (means[varies] - level) ** 2, rtol=1e-4, atol=0)
        return bool(np.count_nonzero(is_alone) > _MOST_ALONE * how.weight)

    common = [level for level, count in zip(levels, counts, strict=True) if is_common_value(level, count)]
    return np.asarray(constant[~np.isin(means[constant], common)])


def _empty_row(model: Result) -> Floats | None:
    """What becomes of a row that cannot be normalised, if no real row is like it."""
    steps = model.steps
    if not steps.normalises or steps.centres_logarithms or steps.rank:
        return None
    squares = steps.fill_values**2
    expected = np.sum(squares / np.maximum(squares + model.training.deviation**2, 1e-300))
    return None if steps.keep is not None and expected < _LEAST_EXPECTED else -model.mean / model.scale


class Defects:
    """For rows that are prepared by `model`, which may be the bulk of `fitted`."""

    def __init__(self, model: Result, fitted: Result) -> None:
        self.constants = _watched_constants(fitted)
        self._levels = training_mean(model)[self.constants]
        self._tolerances = _ROUNDING * np.abs(model.steps.fill_values / model.scale)[self.constants]
        self._empty = _empty_row(model)
        #: Of the training rows.
        self.empty_share = model.training.n_empty / max(1, model.training.n_rows)

    def moved(self, z: Floats) -> Array:
        """For prepared rows, which may have gaps: whether each of `constants` has another value."""
        return np.asarray(np.abs(z[:, self.constants] - self._levels) > self._tolerances)

    def are_empty(self, z: Floats) -> Array:
        if self._empty is None:
            return np.zeros(len(z), bool)
        differs = np.abs(z - self._empty) > _ROUNDING * np.abs(self._empty)
        return np.asarray(~differs.any(axis=1) & ~np.isnan(z).all(axis=1))
