"""How well the scores keep each row's nearest neighbours.

It is apart from `stats`, whose libraries would add about 100 MB to a fit within a budget.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property

import numpy as np

from pcakit._base import ROWS, Array, Floats, InputError, Positions, blas, counted
from pcakit._base.memory import using_budget
from pcakit._blocks import Block
from pcakit._findings import Finding, advise, note
from pcakit._model import Projection, Result, Scorer, Turned, transform
from pcakit._options.clashes import RECALL, refuse_clashes
from pcakit._prepare import adjust
from pcakit._sources import SliceableSource, Table
from pcakit._sources.row_values import ByRow, Collector, RowFile, collected, empty_rows, room_for, run_length, runs_of

_ROWS, _CELLS, _QUERIES = 5000, 2e7, 400
#: What a fit without centring must gain, to be advised.
_WORTHWHILE = 0.02


def _strips(rows: ByRow) -> Iterator[slice]:
    """That stay in cache."""
    return runs_of(len(rows), run_length(32 * rows.shape[1]))


def _bands(rows: ByRow) -> Iterator[slice]:
    """As long as the budget allows, for a matrix product."""
    return runs_of(len(rows), run_length(2 * rows.dtype.itemsize * rows.shape[1], np.inf))


class SlottedSample:
    """As a `Reservoir`, with its rows in slots, which may be in a file. A new row takes the slot of one that goes."""

    def __init__(self, size: int, width: int) -> None:
        self.size, self._rng = size, np.random.default_rng(0)
        self.slots = empty_rows((size, width), float, room_for())
        #: The key, the slot and the position in the table of each row, in the order in which they came.
        self._keys, self.taken, self.positions = np.zeros(0), np.zeros(0, np.intp), np.zeros(0, np.intp)

    def add(self, rows: Floats, positions: Positions, share: float) -> None:
        keys = np.append(self._keys, self._rng.random(len(rows)) * share)
        stays = keys < (np.partition(keys, self.size)[self.size] if len(keys) > self.size else np.inf)
        old, new = self.taken[stays[: len(self.taken)]], stays[len(self.taken) :]
        free = np.setdiff1d(np.arange(self.size), old, assume_unique=True)[: np.count_nonzero(new)]
        self.slots[free] = rows if new.all() else rows[new]
        self._keys, self.taken = keys[stays], np.append(old, free)
        self.positions = np.append(self.positions, positions)[stays]

    @cached_property
    def last_copies(self) -> Positions:
        """Once all are added: for each row, the last of those that equal it."""
        hashes = [hash(self.slots[slot : slot + 1].tobytes()) for slot in self.taken.tolist()]
        last = {fingerprint: at for at, fingerprint in enumerate(hashes)}
        return np.array([last[fingerprint] for fingerprint in hashes], np.intp)

    @property
    def distinct(self) -> Positions:
        """Copies count once, since which of them is nearest means nothing."""
        return np.unique(self.last_copies)


def _spaced_rows(source: SliceableSource, most: int) -> Iterator[tuple[Block, Positions, float]]:
    """The source's `sample`, in blocks that the budget holds, each with its rows and the share that is sampled."""
    stride, length = -(-source.n_rows // most), run_length(16 * source.n_columns, np.inf)
    count = len(range(0, source.n_rows, stride))
    for run in runs_of(source.n_rows, (count if source.is_remote else length) * stride):
        block = source.load(ROWS, slice(run.start, run.stop, stride))
        yield block, np.arange(run.start, run.stop, stride), count / source.n_rows


def sample_rows(model: Result, table: Table) -> SlottedSample:
    """Of the columns that the model reads."""
    refuse_clashes({"categorical": model.steps.codes_categories, RECALL: True})
    if model.steps.rank or "alleles" in model.layout.traits:
        raise InputError("recall is for plain vectors, and not for genotypes or after regress_out. Leave it out.")
    width = len(model.layout.positions)
    sample = SlottedSample(int(np.clip(_CELLS / width, 200, _ROWS)), width)
    for part in Projection(model, table).parts():
        for block, positions, share in _spaced_rows(part.source, 2 * sample.size) if part.source.n_rows else ():
            for lines, rows in block.strips():
                sample.add(rows, part.first_row + positions[lines], share)
    if not len(sample.taken):
        raise InputError("The data have no rows to search among. Give some.")
    return sample


class _Search:
    """Some of the rows look for their neighbours among all the others."""

    def __init__(self, rows: ByRow, neighbours: int, metric: str) -> None:
        self._count, self._is_cosine = neighbours, metric == "cosine"
        self._queries = np.linspace(0, len(rows) - 1, min(len(rows), _QUERIES)).astype(np.intp)
        self._truth = np.empty((len(self._queries), neighbours), np.intp)
        points = self._narrowed(rows)
        for group in self._groups(points):
            distances = self._distances(points, self._queries[group])
            self._truth[group] = np.argpartition(distances, neighbours - 1)[:, :neighbours]

    def _groups(self, points: ByRow) -> Iterator[slice]:
        """Of the queries. Their distances to all the points are most of the work, and take two runs' share."""
        return runs_of(len(self._queries), run_length(8 * len(points) + 2 * points.shape[1], np.inf))

    def _narrowed(self, points: ByRow) -> ByRow:
        """As float32 of at most 1, and centred where that changes no distance."""
        mean = 0 if self._is_cosine else sum(points[rows].sum(axis=0) for rows in _strips(points)) / len(points)
        largest = max(np.abs(points[rows] - mean).max() for rows in _strips(points))
        narrow = empty_rows(points.shape, np.float32, room_for())
        for rows in _strips(points):
            narrow[rows] = (points[rows] - mean) / (largest or 1)
        return narrow

    def _in_order(self, products: Array, squares: Array, queries: Positions) -> Array:
        """For each query, numbers in the order of its distances."""
        distances: Array
        distances = products * -(np.maximum(squares, 1e-30) ** -0.5) if self._is_cosine else squares / 2 - products
        distances[np.arange(len(queries)), queries] = np.inf
        return distances

    def _distances(self, points: ByRow, queries: Positions) -> Array:
        products, squares = np.empty((len(queries), len(points)), np.float32), np.empty(len(points), np.float32)
        searching = points[queries]
        for rows in _bands(points):
            band = points[rows]
            products[:, rows], squares[rows] = searching @ band.T, np.square(band).sum(axis=1)
        return self._in_order(products, squares, queries)

    def _growing_distances(self, points: ByRow, queries: Positions) -> Iterator[Array]:
        """With one more coordinate at a time."""
        products, squares = np.zeros((len(queries), len(points)), np.float32), np.zeros(len(points), np.float32)
        for columns in runs_of(points.shape[1], run_length(8 * len(points))):
            for coordinate in np.hstack([points[rows][:, columns].T.copy() for rows in _strips(points)]):
                products += coordinate[queries, None] * coordinate
                squares += np.square(coordinate)
                yield self._in_order(products, squares, queries)

    def _found(self, distances: Array, group: slice) -> Floats:
        """How many true neighbours each query finds. Rows that tie for the last places share them."""
        count, of_truth = self._count, np.take_along_axis(distances, self._truth[group], 1)
        ordered = np.partition(distances, count - 1)
        nearest, last = ordered[:, :count], ordered[:, count - 1 : count]
        share = (nearest == last).sum(axis=1) / np.count_nonzero(ordered == last, axis=1)
        return np.asarray((of_truth < last).sum(axis=1) + share * (of_truth == last).sum(axis=1))

    def recall(self, coordinates: ByRow) -> float:
        points = self._narrowed(coordinates)
        found = [self._found(self._distances(points, self._queries[group]), group) for group in self._groups(points)]
        return float(np.concatenate(found).mean() / self._count)

    def recalls(self, coordinates: ByRow) -> Floats:
        """With the first coordinate, the first two, and so on."""
        points = self._narrowed(coordinates)
        found = np.empty((points.shape[1], len(self._queries)))
        for group in self._groups(points):
            for at, distances in enumerate(self._growing_distances(points, self._queries[group])):
                found[at, group] = self._found(distances, group)
        return np.asarray(found.mean(axis=1) / self._count)


def _prepared(given: Scorer, slots: ByRow, taken: Positions) -> tuple[ByRow, ByRow]:
    """The rows in these slots, recoded and filled; and their scores."""
    model = given.result if isinstance(given, Turned) else given
    quiet = replace(model, steps=adjust.with_missing(model.steps, "mean"))
    scoring = replace(given, result=quiet) if isinstance(given, Turned) else quiet
    rows, scores = empty_rows((len(taken), len(model.mean)), float, room_for()), Collector(room_for())
    for run in runs_of(len(taken), run_length(32 * slots.shape[1], np.inf)):
        scores.add(transform(scoring, raw := slots[taken[run]]))
        recoded = model.steps.recoded(raw)[:, model.steps.keep_or_all]
        np.copyto(recoded, model.steps.fill_values, where=np.isnan(recoded))
        rows[run] = recoded
    return rows, scores.whole()


class Trial:
    """A search by a model's scores, among the `chosen` rows of a sample."""

    def __init__(self, given: Scorer, sample: SlottedSample, chosen: Positions, neighbours: int, metric: str) -> None:
        if len(chosen) <= neighbours + 1:
            raise InputError(
                f"{counted(len(chosen), 'row')} are too few to rank {neighbours} neighbours. Ask for fewer."
            )
        self._model = given.result if isinstance(given, Turned) else given
        self._rows, scores = _prepared(given, sample.slots, sample.taken[chosen])
        self.n_rows, self.n_sought = len(chosen), min(len(chosen), _QUERIES) * neighbours
        with self._threads():
            self._search = _Search(self._rows, neighbours, metric)
            #: For each count of components.
            self.recalls = self._search.recalls(scores)

    def _threads(self) -> AbstractContextManager[object]:
        """Rows in a file make many small products, in which BLAS's threads stall if a core is busy."""
        return blas.limited(1) if isinstance(self._rows, RowFile) else nullcontext()

    def without_centring(self, k: int) -> float:
        """About the recall of k components: they would span the mean, and all but the last of these."""
        model, rows = self._model, self._rows
        basis = np.linalg.qr(np.vstack([model.mean / model.scale, model.components[: k - 1]]).T)[0]
        with self._threads():
            return self._search.recall(collected((rows[run] / model.scale @ basis for run in _bands(rows)), room_for()))


def on_centring(model: Result, trials: Sequence[Trial], found: float) -> list[Finding]:
    """For a search by cosine, in which the model found this share."""
    if not model.steps.is_centred or (k := model.n_components) <= 1:
        return []
    better = np.mean([trial.without_centring(k) for trial in trials])
    if better <= found + _WORTHWHILE:
        return []
    said = f"Centring changes cosines. With {k} components, recall would be about {better:.2f}"
    return [
        note("centred-cosines", f"{said}, not {found:.2f}, without it.", advise("For that, fit with", center=False))
    ]


def measure_recall(given: Scorer, table: Table, neighbours: int, metric: str) -> tuple[Floats, int, list[Finding]]:
    """The recall for each count, the rows searched, and any advice."""
    model = given.result if isinstance(given, Turned) else given
    with using_budget(model.training.memory):
        sample = sample_rows(model, table)
        trial = Trial(given, sample, sample.distinct, neighbours, metric)
        notes = on_centring(model, [trial], trial.recalls[-1]) if metric == "cosine" else []
    return trial.recalls, trial.n_rows, notes
