"""One measurement of recall: a search by a model's scores, among some of the sampled rows."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from pcakit._base import Floats, InputError, Positions, blas, counted
from pcakit._findings import Finding, advise, note
from pcakit._model import Result, Scorer, Turned, transform, unturned
from pcakit._prepare import adjust
from pcakit._recall.sample import SlottedSample
from pcakit._recall.search import NeighbourSearch, long_runs
from pcakit._sources.row_values import ByRow, Collector, RowFile, collected, empty_rows, room_for, run_length, runs_of

#: A fit without centring is advised if it would gain more recall than this.
_WORTHWHILE_GAIN = 0.02


class Trial:
    """A search by a model's scores, among the `chosen` rows of a sample."""

    def __init__(self, scorer: Scorer, sample: SlottedSample, chosen: Positions, neighbours: int, metric: str) -> None:
        if len(chosen) <= neighbours + 1:
            raise InputError(
                f"{counted(len(chosen), 'row')} are too few to rank {neighbours} neighbours. Ask for fewer."
            )
        self.n_rows = len(chosen)
        self._result = unturned(scorer)
        self._rows, scores = _rows_and_scores(scorer, sample.slots, sample.slot_of_row[chosen])
        with self._blas_limit():
            self._search = NeighbourSearch(self._rows, neighbours, metric)
            #: The recall with each number of components.
            self.recalls: Floats = self._search.recalls(scores)
        #: The number of neighbours that all the queries together look for.
        self.n_sought = self._search.n_queries * neighbours

    def recall_without_centring(self, k: int) -> float:
        """About the recall of k components from a fit without centring.

        They would span the mean, and the first k − 1 components of this fit.
        """
        result = self._result
        spanned = np.vstack([result.mean / result.scale, result.components[: k - 1]])
        basis, _ = np.linalg.qr(spanned.T)
        with self._blas_limit():
            runs = (self._rows[run] / result.scale @ basis for run in long_runs(self._rows))
            return self._search.recall(collected(runs, room_for()))

    def _blas_limit(self) -> AbstractContextManager[object]:
        """Holds BLAS to one thread for rows in a file, whose many small products stall if a core is busy."""
        return blas.limited(1) if isinstance(self._rows, RowFile) else nullcontext()


def _rows_and_scores(scorer: Scorer, slots: ByRow, chosen_slots: Positions) -> tuple[ByRow, ByRow]:
    """The rows in the chosen slots, recoded and with means in their gaps; and their scores."""
    result = unturned(scorer)
    steps = result.steps
    filling = replace(result, steps=adjust.with_missing(steps, "mean"))
    filling_scorer = replace(scorer, result=filling) if isinstance(scorer, Turned) else filling

    rows = empty_rows((len(chosen_slots), len(result.mean)), float, room_for())
    scores = Collector(room_for())
    for run in runs_of(len(chosen_slots), run_length(32 * slots.shape[1], np.inf)):
        raw = slots[chosen_slots[run]]
        scores.add(transform(filling_scorer, raw))
        recoded = steps.recoded(raw)[:, steps.keep_or_all]
        np.copyto(recoded, steps.fill_values, where=np.isnan(recoded))
        rows[run] = recoded
    return rows, scores.whole()


def notes_on_centring(result: Result, trials: Sequence[Trial], recall: float) -> list[Finding]:
    """Advice to fit without centring, if that would clearly beat the recall that this fit reached by cosine."""
    k = result.n_components
    if not result.steps.is_centred or k <= 1:
        return []
    uncentred = np.mean([trial.recall_without_centring(k) for trial in trials])
    if uncentred <= recall + _WORTHWHILE_GAIN:
        return []
    message = (
        f"Centring changes cosines. With {k} components, recall would be about {uncentred:.2f}, not {recall:.2f}, "
        "without it."
    )
    return [note("centred-cosines", message, advise("For that, fit with", center=False))]
