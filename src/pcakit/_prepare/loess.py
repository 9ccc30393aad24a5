"""Local quadratic regression on one variable, as in Cleveland and Grosse (Statistics and Computing 1, 1991).

The fit is exact at a few vertices, and cubic between them. R's `loess` does so too, and matching its choice of genes
needs the same vertices.
"""

import numpy as np

from pcakit._base import Floats

#: The share of a neighbourhood's points that may lie between two vertices.
_CELL_SHARE = 0.2
#: The first and the last vertex lie this share of the range beyond it.
_MARGIN = 0.005
#: The fewest points in a neighbourhood.
_MIN_POINTS = 6


def loess(x: Floats, y: Floats, span: float) -> Floats:
    """The smoothed y at each x. Each local fit weighs the nearest `span` of the points by the tricube."""
    n = len(x)
    if n < _MIN_POINTS or np.ptp(x) == 0:
        return np.full(n, y.mean() if n else 0.0)
    order = np.argsort(x, kind="stable")
    sorted_x, sorted_y = x[order], y[order]

    margin = _MARGIN * np.ptp(x)
    inner = _inner_vertices(sorted_x, 0, n - 1, max_points=max(2, int(n * span * _CELL_SHARE)))
    vertices = np.array([sorted_x[0] - margin, *inner, sorted_x[-1] + margin])
    n_near = min(n, max(int(n * span + 1e-5), _MIN_POINTS))
    heights, slopes = np.array([_local_fit(sorted_x, sorted_y, vertex, n_near) for vertex in vertices]).T
    return _interpolated(x, vertices, heights, slopes)


def _inner_vertices(x: Floats, first: int, last: int, max_points: int) -> list[float]:
    """The vertices that cut the ordered x[first : last + 1] into cells of at most so many points, ties allowing.

    Each cut comes after the change of value that is nearest the median.
    """
    if last - first < max_points:
        return []
    changes = first + np.flatnonzero(np.diff(x[first : last + 1]))
    if not len(changes):
        return []
    median = (first + last) // 2
    cut = int(changes[np.abs(changes - median - 0.25).argmin()])
    below = _inner_vertices(x, first, cut, max_points)
    above = _inner_vertices(x, cut + 1, last, max_points)
    return [*below, float(x[cut]), *above]


def _local_fit(x: Floats, y: Floats, vertex: float, n_near: int) -> tuple[float, float]:
    """The height and the slope at a vertex of the weighted quadratic through the nearest points."""
    distances = np.abs(x - vertex)
    radius = np.partition(distances, n_near - 1)[n_near - 1]
    if radius == distances.min():  # all the nearest are tied, and would have no weight
        radius = 1.001 * radius if radius else distances[distances > 0].min()
    is_near = distances < radius
    u = (x[is_near] - vertex) / radius
    root_weights = (1 - np.abs(u) ** 3) ** 1.5
    degree = min(2, len(np.unique(u)) - 1)
    powers = np.vander(u, degree + 1, increasing=True)
    coefficients = np.linalg.lstsq(powers * root_weights[:, None], y[is_near] * root_weights)[0]
    slope = coefficients[1] / radius if degree else 0.0
    return coefficients[0], slope


def _interpolated(x: Floats, vertices: Floats, heights: Floats, slopes: Floats) -> Floats:
    """The cubic Hermite spline with these heights and slopes at the vertices, at each x."""
    cell = np.clip(np.searchsorted(vertices, x) - 1, 0, len(vertices) - 2)
    width = np.diff(vertices)[cell]
    t = (x - vertices[cell]) / width
    from_left = (1 - t) ** 2 * ((1 + 2 * t) * heights[cell] + t * width * slopes[cell])
    from_right = t**2 * ((3 - 2 * t) * heights[cell + 1] - (1 - t) * width * slopes[cell + 1])
    return np.asarray(from_left + from_right)
