"""From the surveyed moments to the choice of columns, and each one's fill, centre and scale."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pcakit._blocks import Spread
from pcakit._errors import InputError
from pcakit._operator.survey import Survey
from pcakit._types import Array, Floats, Positions
from pcakit._wording import listed

Scale = bool | Literal["pareto", "binomial"] | Floats

#: A variance below this has lost digits to underflow.
_TINY = 1e-306


@dataclass(frozen=True)
class Standardisation:
    """z = (x − mean) / scale for each kept column."""

    keep: Positions | None
    fill: Floats  # the observed mean, which is also the centre unless centring is off
    mean: Floats
    mean_remainder: Floats  # what rounding took from `mean`
    scale: Floats
    deviation: Floats  # of x, about its own mean
    variance: Floats  # of z, about `mean`: the diagonal of S
    centred: bool
    divisor: float  # Σw − ddof


def standardise(
    found: Survey,
    *,
    center: bool,
    scale: Scale,
    ddof: float,
    top_variable: int | None,
    keep: Positions | None,
    cell_error: float,
    name: Callable[[int], str],
) -> Standardisation:
    """A column that varies by no more than the cleaning's own relative `cell_error` counts as constant."""
    divisor = _divisor(found, ddof)
    spread, columns = found.spread, np.arange(len(found.spread.weight))
    if keep is None and top_variable is not None and top_variable < len(columns):
        keep = _most_variable(
            spread.squares / np.where(spread.weight > ddof, spread.weight - ddof, np.inf), top_variable
        )
    if keep is not None:
        columns = keep
        spread = Spread(*(part[keep] for part in spread))
        scale = scale[keep] if isinstance(scale, np.ndarray) else scale

    def refuse(mask: Array, problem: str) -> None:
        if np.count_nonzero(mask):
            raise InputError(problem.format(listed([name(int(column)) for column in columns[mask]])))

    refuse(spread.weight == 0, "Every value is missing in {}. Leave such a column out with exclude.")
    fill = spread.origin + spread.offset
    own_variance = spread.squares / divisor  # filled cells sit at the mean and add nothing
    if cell_error:
        own_variance[np.sqrt(own_variance) <= cell_error * np.abs(fill)] = 0
    if scale is not False or own_variance.max() < _TINY:
        size = np.abs(spread.origin) + np.abs(spread.offset)
        refuse(
            (own_variance < _TINY) & ((own_variance > 0) | ((size > 0) & (size < 1e-140))),
            "The squares of {} underflow float64. Multiply by a power of ten; values down to 1e-150 are fine.",
        )
    deviation = np.sqrt(own_variance)
    divide_by = divisors(scale, fill, deviation)
    variance = (deviation / divide_by) ** 2
    if not center:
        variance += found.weight / divisor * (fill / divide_by) ** 2
    if not variance.sum() < np.inf:
        raise InputError("The total variance overflows float64. Divide the data by a power of ten.")
    mean = fill if center else np.zeros(len(fill))
    remainder = (spread.origin - fill) + spread.offset if center else mean
    return Standardisation(keep, fill, mean, remainder, divide_by, deviation, variance, center, divisor)


def _most_variable(variance: Floats, count: int) -> Positions:
    """Ties are common in counts, and rounding must not break them: they go to the earlier column."""
    cutoff = np.partition(variance, -count)[-count]
    tied = np.abs(variance - cutoff) <= 1e-10 * cutoff
    return np.sort(np.argsort(-np.where(tied, cutoff, variance), kind="stable")[:count])


def check_enough_rows(n_rows: int) -> None:
    if n_rows < 2:
        raise InputError(
            f"The data have {'only one row (1 sample)' if n_rows else 'no rows'}, and PCA needs at least 2 rows. "
            "Each row is one observation."
        )


def _divisor(found: Survey, ddof: float) -> float:
    check_enough_rows(found.n_rows)
    if found.n_counted < 2:
        raise InputError(
            f"PCA needs at least 2 rows, and {found.n_counted} of {found.n_rows:,} are left without those of "
            "weight zero and those dropped for gaps. Check the weights, or use missing='mean'."
        )
    if found.weight <= ddof * (1 + 1e-5):
        raise InputError(
            f"The rows' weights add up to {found.weight:g}, and the divisor is that less ddof={ddof:g}. "
            "A weight counts as that many rows: for weights that are shares, use ddof=0."
        )
    return found.weight - ddof


def divisors(scale: Scale, mean: Floats, deviation: Floats) -> Floats:
    if isinstance(scale, np.ndarray):
        return scale
    if not scale:
        return np.ones(len(mean))
    if scale == "pareto":
        divide_by = np.sqrt(deviation)
    elif scale == "binomial":
        divide_by = np.sqrt(mean * (1 - mean / 2))  # √(2p(1 − p)), with p = mean / 2
    else:
        divide_by = deviation
    return np.where(divide_by > 0, divide_by, 1.0)
