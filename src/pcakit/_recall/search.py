"""An exact search for nearest neighbours within a memory budget, and the share of them that other coordinates find."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pcakit._base import Array, Floats, Positions
from pcakit._sources.row_values import ByRow, empty_rows, room_for, run_length, runs_of

_MAX_QUERIES = 400


def _cached_runs(rows: ByRow) -> Iterator[slice]:
    """Runs of the rows that are short enough to stay in cache."""
    return runs_of(len(rows), run_length(32 * rows.shape[1]))


def long_runs(rows: ByRow) -> Iterator[slice]:
    """Runs of the rows that are as long as the budget allows, for a matrix product."""
    return runs_of(len(rows), run_length(2 * rows.dtype.itemsize * rows.shape[1], np.inf))


class NeighbourSearch:
    """Some of the rows, the queries, look for their nearest neighbours among all the others."""

    def __init__(self, rows: ByRow, neighbours: int, metric: str) -> None:
        self.n_queries = min(len(rows), _MAX_QUERIES)
        self._n_neighbours = neighbours
        self._is_cosine = metric == "cosine"
        self._queries = np.linspace(0, len(rows) - 1, self.n_queries).astype(np.intp)
        self._true_neighbours = np.empty((self.n_queries, neighbours), np.intp)
        points = self._as_points(rows)
        for group in self._query_groups(points):
            distances = self._distances(points, self._queries[group])
            self._true_neighbours[group] = np.argpartition(distances, neighbours - 1)[:, :neighbours]

    def recall(self, coordinates: ByRow) -> float:
        """The share of the true neighbours that are found when the rows have these coordinates."""
        points = self._as_points(coordinates)
        n_found = np.empty(self.n_queries)
        for group in self._query_groups(points):
            n_found[group] = self._count_found(self._distances(points, self._queries[group]), group)
        return float(n_found.mean() / self._n_neighbours)

    def recalls(self, coordinates: ByRow) -> Floats:
        """The share of the true neighbours that are found with the first coordinate, the first two, and so on."""
        points = self._as_points(coordinates)
        n_found = np.empty((points.shape[1], self.n_queries))
        for group in self._query_groups(points):
            for last, distances in enumerate(self._growing_distances(points, self._queries[group])):
                n_found[last, group] = self._count_found(distances, group)
        return np.asarray(n_found.mean(axis=1) / self._n_neighbours)

    def _query_groups(self, points: ByRow) -> Iterator[slice]:
        """The queries in groups, whose distances to all the points are most of the work and take two runs' share."""
        return runs_of(self.n_queries, run_length(8 * len(points) + 2 * points.shape[1], np.inf))

    def _as_points(self, rows: ByRow) -> ByRow:
        """The rows in float32, scaled to at most 1, and centred where that changes no distance."""
        mean: Any = 0
        if not self._is_cosine:
            mean = sum(rows[run].sum(axis=0) for run in _cached_runs(rows)) / len(rows)
        unit = max(np.abs(rows[run] - mean).max() for run in _cached_runs(rows))
        if unit == 0:
            unit = 1
        points = empty_rows(rows.shape, np.float32, room_for())
        for run in _cached_runs(rows):
            points[run] = (rows[run] - mean) / unit
        return points

    def _distances(self, points: ByRow, queries: Positions) -> Array:
        """For each query and each point, a number that rises with the distance between them."""
        products = np.empty((len(queries), len(points)), np.float32)
        squares = np.empty(len(points), np.float32)
        query_points = points[queries]
        for run in long_runs(points):
            searched = points[run]
            products[:, run] = query_points @ searched.T
            squares[run] = np.square(searched).sum(axis=1)
        return self._distances_from(products, squares, queries)

    def _growing_distances(self, points: ByRow, queries: Positions) -> Iterator[Array]:
        """What `_distances` would give with the first coordinate, the first two, and so on."""
        products = np.zeros((len(queries), len(points)), np.float32)
        squares = np.zeros(len(points), np.float32)
        for columns in runs_of(points.shape[1], run_length(8 * len(points))):
            coordinates = np.hstack([points[run][:, columns].T.copy() for run in _cached_runs(points)])
            for coordinate in coordinates:
                products += coordinate[queries, None] * coordinate
                squares += np.square(coordinate)
                yield self._distances_from(products, squares, queries)

    def _distances_from(self, products: Array, squares: Array, queries: Positions) -> Array:
        """Numbers that rank each query's distances, from its products with the points and their squared lengths."""
        distances: Array
        if self._is_cosine:
            inverse_lengths = np.maximum(squares, 1e-30) ** -0.5
            distances = products * -inverse_lengths
        else:
            distances = squares / 2 - products
        distances[np.arange(len(queries)), queries] = np.inf  # a query is not its own neighbour
        return distances

    def _count_found(self, distances: Array, group: slice) -> Floats:
        """How many true neighbours each query of a group finds. Rows that tie for the last places share them."""
        count = self._n_neighbours
        to_true = np.take_along_axis(distances, self._true_neighbours[group], 1)
        partitioned = np.partition(distances, count - 1)
        to_nearest = partitioned[:, :count]
        cutoff = partitioned[:, count - 1 : count]
        share_of_ties = (to_nearest == cutoff).sum(axis=1) / np.count_nonzero(partitioned == cutoff, axis=1)
        return np.asarray((to_true < cutoff).sum(axis=1) + share_of_ties * (to_true == cutoff).sum(axis=1))
