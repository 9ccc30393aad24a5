"""Rows that no distance can judge: those with nothing to normalise, and those that move a constant."""

import numpy as np

from pcakit._base import Array, Floats, Positions
from pcakit._base.copying import copy_with
from pcakit._model import Result

#: A relative change up to this size may be no more than rounding to float32.
_ROUNDING = 1e-6
#: If more than this share of the training rows were alone in leaving a value, new rows will leave it in other columns.
_MAX_LONE_SHARE = 0.005
#: Zeros in all the chosen variables mean an empty row only if a real row is expected to have so many other values.
_MIN_EXPECTED_NONZEROS = 20


class Defects:
    """Finds the defects of rows that `judge` has prepared. The judge is the `fitted` result, or its bulk."""

    def __init__(self, judge: Result, fitted: Result) -> None:
        #: The variables that were constant in the training rows, and are expected to stay so.
        self.constants = _watched_constants(fitted)
        self._levels = training_mean(judge)[self.constants]
        self._tolerances = _ROUNDING * np.abs(judge.steps.fill_values / judge.scale)[self.constants]
        self._empty_row = _prepared_empty_row(judge)
        #: The share of the training rows that were empty.
        self.empty_share = judge.training.n_empty / max(1, judge.training.n_rows)

    def among(self, variables: Positions) -> "Defects":
        """The same for rows that have only these variables, which ascend. The others must be 0 in every row."""
        is_among = np.isin(self.constants, variables)
        return copy_with(
            self,
            constants=np.searchsorted(variables, self.constants[is_among]),
            _levels=self._levels[is_among],
            _tolerances=self._tolerances[is_among],
            _empty_row=None if self._empty_row is None else self._empty_row[variables],
        )

    def moved(self, z: Floats) -> Array:
        """For each prepared row, whether each of `constants` has another value there. A gap has none."""
        return np.asarray(np.abs(z[:, self.constants] - self._levels) > self._tolerances)

    def are_empty(self, z: Floats) -> Array:
        """Whether each prepared row had values, but nothing to normalise."""
        if self._empty_row is None:
            return np.zeros(len(z), bool)
        differs = np.abs(z - self._empty_row) > _ROUNDING * np.abs(self._empty_row)
        is_blank = np.isnan(z).all(axis=1)
        return np.asarray(~differs.any(axis=1) & ~is_blank)


def training_mean(result: Result) -> Floats:
    """The mean of the prepared training rows."""
    if result.steps.is_centred:
        return np.zeros(len(result.mean))
    return result.steps.fill_values / result.scale


def _watched_constants(result: Result) -> Positions:
    """The constant variables in which any other value would be a defect.

    In sparse counts, pixels and genotypes, a column is often constant only because its other values are rare. Such data
    also have columns in which just one row differs from the common value c. Their variance is n (mean − c)².
    """
    training = result.training
    steps = result.steps
    constants = np.flatnonzero(training.deviation == 0)
    if not len(constants) or not result.n_samples or "alleles" in result.layout.traits:
        return constants[:0]

    means = steps.fill_values
    varies = training.deviation > 0
    varying_means = means[varies]
    divisor = training.weight - 1 if training.weight != 1 else 1
    variances = training.deviation[varies] ** 2 * (training.weight - training.ddof) / divisor  # as with ddof=1
    has_plain_moments = not (training.weighted or training.n_gaps or steps.rank or steps.bounds)

    def has_rare_departures(level: float) -> bool:
        """Whether several columns are nearly always at this level, and so have a mean very near it."""
        n = training.n_observations
        squared_offsets = (varying_means - level) ** 2
        is_near = squared_offsets < 5 * variances / n
        is_near &= squared_offsets > 0.1 * variances / n  # a column that is nearer still was centred there
        return bool(np.count_nonzero(is_near) > max(3, _MAX_LONE_SHARE * n))

    def is_common_value(level: float, n_constants: int) -> bool:
        """Whether this level, which so many constant columns have, is merely the usual value of a cell."""
        if not has_plain_moments:
            return n_constants > max(3, len(means) / 10) or has_rare_departures(level)
        has_lone_row = np.isclose(variances, training.weight * (varying_means - level) ** 2, rtol=1e-4, atol=0)
        return bool(np.count_nonzero(has_lone_row) > _MAX_LONE_SHARE * training.weight)

    levels, counts = np.unique(means[constants], return_counts=True)
    common_values = [level for level, count in zip(levels, counts, strict=True) if is_common_value(level, count)]
    return np.asarray(constants[~np.isin(means[constants], common_values)])


def _prepared_empty_row(result: Result) -> Floats | None:
    """What the steps make of a row with nothing to normalise, or None if it cannot be told from a real row."""
    steps = result.steps
    if not steps.normalises or steps.centres_logarithms or steps.rank:
        return None
    if steps.keep is not None:
        squared_means = steps.fill_values**2
        mean_squares = squared_means + result.training.deviation**2
        expected_nonzeros = np.sum(squared_means / np.maximum(mean_squares, 1e-300))
        if expected_nonzeros < _MIN_EXPECTED_NONZEROS:
            return None
    return -result.mean / result.scale
