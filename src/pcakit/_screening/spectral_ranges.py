"""Where a table's variables stop being neighbours on one axis, and whether they are evenly spaced along it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Floats, Positions

#: A minus sign counts only at the start, as in a chemical shift. Elsewhere it is a hyphen.
_NUMBER = re.compile(r"(?:^-)?\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?")
#: Names are those of bands if at least this share of them differ only in their numbers.
_BAND_SHARE = 1 / 3
#: A step of so many usual ones ends a range. Wavelengths that were rounded can take steps of 1 and 2 in turn.
_JUMP = 2.5
#: A smaller one is enough where columns of the table were left out.
_JUMP_OVER_COLUMNS = 1.5
#: The usual step is the median of those up to so many places away.
_NEARBY = 3
#: The spacing is averaged over so many steps, which evens out the rounding of names.
_AVERAGED_STEPS = 20


class Ranges(NamedTuple):
    """The variables as ranges of neighbours."""

    #: The variables at which a new range begins, ascending and without the first.
    breaks: Positions
    #: Each variable's place on its axis, as its name gives it, or NaN.
    wavelengths: Floats

    def spacings(self) -> tuple[float, float] | None:
        """The closest and the widest spacing in the range where those differ most. None if no names tell."""
        extremes = []
        for wavelengths in np.split(self.wavelengths, self.breaks):
            n_steps = min(_AVERAGED_STEPS, len(wavelengths) - 1)
            if not n_steps:
                continue
            spacing = np.abs(wavelengths[n_steps:] - wavelengths[:-n_steps]) / n_steps
            if spacing.min() > 0:
                extremes.append((float(spacing.min()), float(spacing.max())))
        return max(extremes, key=lambda pair: pair[1] / pair[0], default=None)


def ranges_of(columns: Positions, names: Sequence[str] | None, min_bands: int) -> Ranges:
    """The ranges among these columns of a table: by their names if those are of bands, and else by their positions."""
    ends_range = _skips_columns(columns)
    wavelengths = np.full(len(columns), np.nan)
    stems = [] if names is None else [_NUMBER.sub("0", name) for name in names]
    if names is not None and _has_bands(stems, min_bands):
        bounds = np.cumsum([0, *(len(list(alike)) for _, alike in groupby(stems))])
        ends_range[bounds[1:-1] - 1] = True
        for first, end in pairwise(bounds):
            numbers = _varying_number(names[first:end])
            if numbers is not None:
                wavelengths[first:end] = numbers
                ends_range[first : end - 1] = _jumps(numbers, ends_range[first : end - 1])
    return Ranges(breaks=np.flatnonzero(ends_range) + 1, wavelengths=wavelengths)


def _skips_columns(columns: Positions) -> Array:
    """Whether each step from a column to the next is unusual. Every other column, or all in reverse, is one range."""
    steps = np.diff(columns)
    distinct, counts = np.unique(steps, return_counts=True)
    return np.asarray(steps != distinct[counts.argmax()])


def _has_bands(stems: list[str], min_bands: int) -> bool:
    stem, count = Counter(stems).most_common(1)[0]
    return "0" in stem and count >= max(min_bands, _BAND_SHARE * len(stems))


def _varying_number(names: Sequence[str]) -> Floats | None:
    """The number in each of these names, which are alike but for their numbers. None unless just one varies."""
    numbers = np.array([[float(text.replace(",", ".")) for text in _NUMBER.findall(name)] for name in names])
    varying = numbers[:, (numbers != numbers[0]).any(axis=0)]
    return varying[:, 0] if varying.shape[1] == 1 else None


def _jumps(wavelengths: Floats, skips_columns: Array) -> Array:
    """Whether each step from a wavelength to the next turns back, or is far longer than those around it."""
    steps = np.diff(wavelengths)
    padded = np.pad(steps, _NEARBY, mode="reflect")
    usual = np.median(np.lib.stride_tricks.sliding_window_view(padded, 2 * _NEARBY + 1), axis=1)
    limit = np.where(skips_columns, _JUMP_OVER_COLUMNS, _JUMP)
    turns_back = steps * np.median(steps) < 0
    return np.asarray(turns_back | (np.abs(steps) > limit * np.abs(usual)))
