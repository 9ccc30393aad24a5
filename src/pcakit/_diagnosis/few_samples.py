"""Components of genotypes that a few samples hold, as close relatives do."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from pcakit._base import ROWS, Array, Floats, Positions, counted, listed, some
from pcakit._findings import Finding, advise, note
from pcakit._formats.genotypes.contents import spread
from pcakit._formats.genotypes.families import sample_ids
from pcakit._formats.genotypes.kinship import surplus_relatives
from pcakit._job.job import Job
from pcakit._job.outcome import Answer
from pcakit._operator import PreparedMatrix

#: Up to so many samples own a component if they hold half of it, and each holds so many times the average.
_MAX_SAMPLES = 30
_FAR = 8
#: Enough to tell relatives of the second degree from those of the third.
_KINSHIP_VARIANTS = 20_000


class _Owners(NamedTuple):
    """A few samples that hold most of a component."""

    component: int
    rows: Positions
    share: float


def on_samples(job: Job, answer: Answer, matrix: PreparedMatrix, single: bool) -> list[Finding]:
    """A note on the components that a few samples hold, which says whether those are relatives."""
    row_vectors = answer.row_vectors
    if row_vectors is None:
        if job.options.max_passes is not None or not answer.shares.any():
            return []
        row_vectors = matrix.carry(ROWS, answer.components[answer.shares > 0], single)
    groups = _owners(row_vectors[: np.count_nonzero(answer.shares)])
    if not groups:
        return []

    names = _sample_names(job)
    held = some([_description(group, names) for group in groups], 3)
    rows = np.unique(np.concatenate([group.rows for group in groups]))
    surplus = rows[surplus_relatives(_calls_of(job, rows))]
    if not len(surplus):
        causes = "No close relatives were found among them. A small population, cousins or poor samples can do that."
        return [note("few-samples", f"{held}. {causes}")]
    held_out = [*(job.options.hold_out or ()), *(names[row] for row in surplus)]
    advice = advise(f"To fit without {len(surplus):,} of those, and still score them, use", hold_out=held_out)
    return [note("few-samples", f"{held}. Some are close relatives or duplicates.", advice)]


def _owners(row_vectors: Floats) -> list[_Owners]:
    """The samples that own each component, for those that have any. A component has a row of `row_vectors`."""
    squares = np.square(row_vectors)
    squares /= squares.mean(axis=1, keepdims=True)
    groups = []
    for component, by_sample in enumerate(squares):
        rows = np.flatnonzero(by_sample > _FAR)
        share = by_sample[rows].sum() / len(by_sample)
        if share >= 0.5 and len(rows) <= _MAX_SAMPLES:
            groups.append(_Owners(component, rows, share))
    return groups


def _description(group: _Owners, sample_names: list[str]) -> str:
    names = listed([sample_names[row] for row in group.rows], 10)
    return f"{group.share:.0%} of PC{group.component + 1} lies in {counted(len(group.rows), 'sample')} ({names})"


def _calls_of(job: Job, rows: Positions) -> Array:
    """The calls of these samples, at enough variants to tell their kinship."""
    (part,) = job.table.parts(spread(job.columns, _KINSHIP_VARIANTS))
    return np.vstack([part.source.load(ROWS, slice(row, row + 1)).toarray() for row in rows.tolist()])


def _sample_names(job: Job) -> list[str]:
    """The samples' names as `hold_out` takes them: with the family's id first, where a sample's id is not unique."""
    families, ids = sample_ids(job.table)
    if not families:
        return list(ids)
    counts = Counter(ids)
    return [f"{family} {name}" if counts[name] > 1 else name for family, name in zip(families, ids, strict=True)]
