"""The twins of the kernels for compressed lines."""

from typing import Any

import numpy as np

from pcakit._base import Array, Floats
from pcakit._kernels.twins.shared import line_of_entries, multiply_both_ways


def _check_lines(values: Array, places: Array, starts: Array, length: int) -> None:
    """Refuse bad indices, since SciPy's loops trust them and NumPy counts negative ones from the end."""
    if len(places) != len(values):
        raise ValueError("an array's size does not match the block")
    are_within = len(starts) > 0 and starts[0] >= 0 and starts[-1] <= len(values)
    if not are_within or (starts[1:] < starts[:-1]).any():
        raise ValueError("line starts must ascend within the entries")
    if len(places) and (places.min() < 0 or places.max() >= length):
        raise ValueError("a place is out of range")


def _compressed(values: Array, places: Array, starts: Array, length: int) -> Any:
    from scipy.sparse import csr_array

    return csr_array((values, places, starts), shape=(len(starts) - 1, length))


def sparse_multiply(
    values: Array,
    places: Array,
    starts: Array,
    length: int,
    single: bool,
    vectors: Floats | None,
    scores: Floats,
    scale: Floats,
    out: Floats | None,
) -> None:
    """`dense_multiply` with no shift, where line i holds entries starts[i] to starts[i + 1]."""
    _check_lines(values, places, starts, length)
    work = values if single else values.astype(float, copy=False)
    multiply_both_ways(_compressed(work, places, starts, length), vectors, scores, scale, out)


def sparse_gram(
    values: Array,
    places: Array,
    starts: Array,
    length: int,
    single: bool,
    scale: Floats,
    coefficients: Floats,
    gram: Floats,
    sums: Floats,
    squares: Floats,
) -> None:
    """`dense_gram` with no shift. No place may repeat within a line."""
    _check_lines(values, places, starts, length)
    scaled = _compressed(values * scale[line_of_entries(starts)], places, starts, length)
    sums += scaled.T @ coefficients
    squares += np.bincount(places, scaled.data**2, length)
    product = (scaled.T @ scaled).tocoo()
    gram[product.row, product.col] += product.data


def sparse_moments(values: Array, places: Array, starts: Array, length: int, by_line: bool, tallies: Floats) -> None:
    """Fill a zeroed row of `tallies` for each variable (each line if `by_line`, else each place).

    A row holds the first stored value, the count of them, and their sum and sum of squares about the first.
    """
    _check_lines(values, places, starts, length)
    variable = line_of_entries(starts) if by_line else places
    seen, first = np.unique(variable, return_index=True)
    tallies[seen, 0] = values[first]
    moved = values - tallies[variable, 0]
    tallies[:, 1] = np.bincount(variable, minlength=len(tallies))
    tallies[:, 2] = np.bincount(variable, moved, len(tallies))
    tallies[:, 3] = np.bincount(variable, moved * moved, len(tallies))


def sparse_take(
    values: Array,
    places: Array,
    starts: Array,
    length: int,
    renumbered: Array,
    to_values: Array,
    to_places: Array,
    to_starts: Array,
) -> None:
    """Copy the entries whose place has a new number of 0 or more. What follows them in the outputs is scratch."""
    _check_lines(values, places, starts, length)
    entries = np.flatnonzero(renumbered[places] >= 0)
    to_values[: len(entries)] = values[entries]
    to_places[: len(entries)] = renumbered[places[entries]]
    to_starts[:] = np.searchsorted(entries, starts)


def sparse_beyond(values: Array, places: Array, starts: Array, length: int, bounds: Floats, entries: Array) -> int:
    """List the entries below bounds[place, 0] or above bounds[place, 1], and return their count."""
    _check_lines(values, places, starts, length)
    outside = np.flatnonzero((values < bounds[places, 0]) | (values > bounds[places, 1]))
    entries[: len(outside)] = outside
    return len(outside)


def sparse_inspect(places: Array, starts: Array, length: int) -> tuple[int, bool]:
    """The first entry whose place is out of range, or −1; and whether any line names a place twice."""
    outside = np.flatnonzero((places < 0) | (places >= length))
    if len(outside):
        return int(outside[0]), False
    cells = np.sort(line_of_entries(starts) * length + places)
    return -1, bool((cells[1:] == cells[:-1]).any())
