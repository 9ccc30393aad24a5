"""How well the scores keep each row's nearest neighbours."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from pcakit._base import Array, Floats, InputError, advise, choice, counted, warn, whole_number
from pcakit._fit import Refitter
from pcakit._model import Model, Projection, Rotation, as_rows
from pcakit._prepare import Fill
from pcakit._sources import Table
from pcakit._sources.reservoir import Reservoir
from pcakit.stats._common import after_first_fit, unturned

_ROWS, _CELLS, _QUERIES = 5000, 2e7, 400
#: What a fit without centring must gain, to be advised.
_WORTHWHILE = 0.02


def _sample(model: Model, table: Table) -> Floats:
    """Of the columns that the model reads. Copies count once, since which of them is nearest means nothing."""
    if model._steps.categories:
        raise InputError("Recall is of distances between rows of numbers, so it cannot go with categorical=.")
    if model._steps.rank or "alleles" in model._layout.traits:
        raise InputError("recall is for plain vectors, and not for genotypes or after regress_out. Leave it out.")
    kept = Reservoir(int(np.clip(_CELLS / len(model._layout.positions), 200, _ROWS)))
    n_rows = 0
    for part in Projection(model, table).parts():
        n_rows += part.source.n_rows
        if part.source.n_rows:
            rows = part.source.sample(2 * kept.size).toarray()
            kept.add(rows, len(rows) / part.source.n_rows)
    if not n_rows:
        raise InputError("The data have no rows to search among. Give some.")
    rows = np.ascontiguousarray(kept.rows(), float)
    return rows[sorted({row.tobytes(): at for at, row in enumerate(rows)}.values())]


class _Search:
    """Some of the rows look for their neighbours among all the others."""

    def __init__(self, rows: Floats, neighbours: int, metric: str) -> None:
        self._count, self._is_cosine = neighbours, metric == "cosine"
        self._queries = np.linspace(0, len(rows) - 1, min(len(rows), _QUERIES)).astype(np.intp)
        self._truth = np.argpartition(next(self._distances(rows, len(rows.T))), neighbours - 1)[:, :neighbours]

    def _distances(self, points: Floats, step: int) -> Iterator[Array]:
        """In their order for each query, with `step` more coordinates at a time."""
        points = points if self._is_cosine else points - points.mean(axis=0)
        own = (points / (np.abs(points).max() or 1)).astype(np.float32)
        products, squares = np.zeros((len(self._queries), len(own)), np.float32), np.zeros(len(own), np.float32)
        for first in range(0, own.shape[1], step):
            more = np.ascontiguousarray(own[:, first : first + step])
            products += more[self._queries] * more.T if step == 1 else more[self._queries] @ more.T
            squares += np.square(more).sum(axis=1)
            distances = products * -(np.maximum(squares, 1e-30) ** -0.5) if self._is_cosine else squares / 2 - products
            distances[np.arange(len(self._queries)), self._queries] = np.inf
            yield distances

    def recalls(self, points: Floats, step: int) -> Floats:
        """Rows that tie for the last places share them."""
        found, count = [], self._count
        for distances in self._distances(points, step):
            of_truth = np.take_along_axis(distances, self._truth, 1)
            ordered = np.partition(distances, count - 1)
            nearest, last = ordered[:, :count], ordered[:, count - 1 : count]
            share = (nearest == last).sum(axis=1) / np.count_nonzero(ordered == last, axis=1)
            found.append(((of_truth < last).sum(axis=1) + share * (of_truth == last).sum(axis=1)).mean() / count)
        return np.array(found)


def _measure(given: Model | Rotation, table: Table, neighbours: int, metric: str) -> tuple[Floats, int, list[str]]:
    """The recall for each count, the rows searched, and any advice."""
    model = unturned(given)
    if len(raw := _sample(model, table)) <= neighbours + 1:
        raise InputError(f"{counted(len(raw), 'row')} are too few to rank {neighbours} neighbours. Ask for fewer.")
    quiet = replace(model, _steps=model._steps.changed(Fill, missing="mean"))
    scores = (replace(given, _model=quiet) if isinstance(given, Rotation) else quiet).transform(raw)
    rows = model._steps.recoded(raw)[:, model._steps.keep_or_all]
    rows = np.where(np.isnan(rows), model._steps.fill.values, rows)
    search, notes = _Search(rows, neighbours, metric), list[str]()
    found = search.recalls(scores, 1)
    if metric == "cosine" and model._steps.centre.is_on and (k := model.n_components) > 1:
        # Without centring, the components would span about the mean and all but the last of these.
        basis = np.linalg.qr(np.vstack([model.mean / model.scale, model.components[:-1]]).T)[0]
        if (better := search.recalls(rows / model.scale @ basis, k)[0]) > found[-1] + _WORTHWHILE:
            said = f"Centring changes cosines. With {k} components, recall would be about {better:.2f}"
            notes.append(advise(f"{said}, not {found[-1]:.2f}, after a fit with", center=False))
    return found, len(rows), notes


def recall(
    model: Model | Rotation, data: Any, *, neighbours: int = 10, metric: Literal["cosine", "euclidean"] = "cosine"
) -> pd.DataFrame:
    """For each number of components k, the share of a row's true nearest neighbours that its scores find.

    Up to 400 rows search a random sample of up to 5,000, whose size is `attrs["n_rows"]`. Among more rows the
    neighbours lie closer, and recall is somewhat lower. It warns if a fit with `center=False` would do better.
    """
    count, metric_name = whole_number("neighbours", neighbours, 1), choice("metric", metric, ("cosine", "euclidean"))
    found, n_rows, notes = _measure(model, as_rows(data)[0], count, metric_name)
    for note in notes:
        warn(note)
    table = pd.DataFrame({"recall": found}, pd.RangeIndex(1, len(found) + 1, name="k"))
    table.attrs["n_rows"] = n_rows
    return table


def fit_for_recall(fits: Refitter, wanted: float) -> Model:
    """With the fewest components that find this share of the 10 nearest neighbours by cosine."""
    count = 256
    while True:
        model = fits.fit(count)
        after_first_fit(fits)
        found, n_rows, notes = _measure(model, fits.table, 10, "cosine")
        if len(enough := np.flatnonzero(found >= wanted)):
            said = f"{counted(k := int(enough[0]) + 1, 'component')} find {found[k - 1]:.1%} of the 10 nearest"
            said += f" neighbours by cosine, in a sample of {n_rows:,} rows."
            return replace(model.truncate(k), notes=(said, *notes, *model.notes))
        if model.n_components < count or count >= len(model.mean):
            said = f"Even {counted(len(found), 'component')} find only {found.max():.1%} of the nearest neighbours."
            is_centred, is_scaled = model._steps.centre.is_on, model._steps.scale.rule != "none"
            remedy = {"center": False} | ({"scale": False} if is_scaled else {})
            raise InputError(advise(f"{said} Ask for less, or use", **remedy) if is_centred or is_scaled else said)
        count *= 4
