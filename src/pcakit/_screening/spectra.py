"""The responses that stand beside a spectrum, such as the fat and the protein that its bands are to predict."""

import re
from collections import Counter
from collections.abc import Container, Iterable
from itertools import compress

import numpy as np

from pcakit._base import Array, Positions
from pcakit._screening.glimpse import Glimpse
from pcakit._screening.numeric_columns import NumericColumns

_MIN_BANDS = 16
_MAX_RESPONSES = 6
_MIN_BANDS_PER_RESPONSE = 5
#: A spectrum is smooth if so many pairs of neighbouring bands, on at least so many rows, have this median correlation.
_N_PAIRS = 30
_MIN_ROWS = 5
_SMOOTH_CORRELATION = 0.9
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?")


def responses(columns: NumericColumns, labels: Container[int]) -> list[int]:
    """The few columns, other than `labels`, beside a smooth series of bands whose names are in order."""
    if columns.count <= _MIN_BANDS:
        return []
    is_band = _are_bands(columns.names)
    if is_band is None:
        return []
    bands = columns.positions[is_band]
    others = [column for column in columns.positions[~is_band].tolist() if column not in labels]
    if not 1 <= len(others) <= min(_MAX_RESPONSES, len(bands) / _MIN_BANDS_PER_RESPONSE):
        return []
    if any(bands[0] < column < bands[-1] for column in others):
        return []
    if _are_in_order(compress(columns.names, is_band)) and _is_smooth(columns.glimpse, bands):
        return others
    return []


def _are_bands(names: list[str]) -> Array | None:
    """Which names are those of bands, if many of them differ only in their numbers."""
    stems = _NUMBER.sub("0", "\n".join(names)).split("\n")
    band_stem, n_bands = Counter(stems).most_common(1)[0]
    if len(stems) != len(names) or "0" not in band_stem or n_bands < _MIN_BANDS:
        return None
    return np.array([stem == band_stem for stem in stems])


def _are_in_order(names: Iterable[str]) -> bool:
    """Whether just one of the numbers in these names varies, and it rises or falls throughout."""
    numbers = np.array([[float(text.replace(",", ".")) for text in _NUMBER.findall(name)] for name in names])
    steps = np.diff(numbers, axis=0)
    steps = steps[:, steps.any(axis=0)]
    return steps.shape[1] == 1 and bool((steps >= 0).all() or (steps <= 0).all())


def _is_smooth(glimpse: Glimpse, bands: Positions) -> bool:
    """Whether neighbouring bands are highly correlated."""
    firsts = np.unique(np.linspace(0, len(bands) - 2, _N_PAIRS).astype(int))
    pairs = glimpse.numbers(np.concatenate([bands[firsts], bands[firsts + 1]]))
    pairs = pairs[np.isfinite(pairs).all(axis=1)]
    if len(pairs) < _MIN_ROWS:
        return False
    left, right = np.hsplit(pairs - pairs.mean(axis=0), 2)
    norms = np.sqrt((left * left).sum(axis=0) * (right * right).sum(axis=0))
    correlations = (left * right).sum(axis=0)[norms > 0] / norms[norms > 0]
    return len(correlations) > 0 and bool(np.median(correlations) >= _SMOOTH_CORRELATION)
