"""Components of genotypes that a few samples hold, as close relatives do."""

from collections import Counter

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
_MOST_SAMPLES, _FAR = 30, 8
#: Enough to tell relatives of the second degree from those of the third.
_KINSHIP_VARIANTS = 20_000


def on_samples(job: Job, result: Answer, matrix: PreparedMatrix, single: bool) -> list[Finding]:
    vectors: Floats | None = result.row_vectors
    if vectors is None and (job.options.max_passes is not None or not result.shares.any()):
        return []
    vectors = matrix.carry(ROWS, result.components[result.shares > 0], single) if vectors is None else vectors
    squares = np.square(vectors[: np.count_nonzero(result.shares)])
    squares /= squares.mean(axis=1, keepdims=True)
    owners = {at: np.flatnonzero(own > _FAR) for at, own in enumerate(squares)}
    shares = {at: squares[at, own].sum() / squares.shape[1] for at, own in owners.items()}
    if not (owned := [at for at, own in owners.items() if shares[at] >= 0.5 and len(own) <= _MOST_SAMPLES]):
        return []
    names = _sample_names(job)
    found = [
        f"{shares[at]:.0%} of PC{at + 1} lies in {counted(len(owners[at]), 'sample')} "
        f"({listed([names[row] for row in owners[at]], 10)})"
        for at in owned
    ]
    rows = np.unique(np.concatenate([owners[at] for at in owned]))
    if not len(surplus := rows[surplus_relatives(_calls_of(job, rows))]):
        causes = "No close relatives were found among them. A small population, cousins or poor samples can do that."
        return [note("few-samples", f"{some(found, 3)}. {causes}")]
    said = f"{some(found, 3)}. Some are close relatives or duplicates."
    held_out = [*(job.options.hold_out or ()), *(names[row] for row in surplus)]
    return [
        note(
            "few-samples",
            said,
            advise(f"To fit without {len(surplus):,} of those, and still score them, use", hold_out=held_out),
        )
    ]


def _calls_of(job: Job, rows: Positions) -> Array:
    (part,) = job.table.parts(spread(job.columns, _KINSHIP_VARIANTS))
    return np.vstack([part.source.load(ROWS, slice(row, row + 1)).toarray() for row in rows.tolist()])


def _sample_names(job: Job) -> list[str]:
    """As `hold_out` takes them: with the family's id first, where a sample's own is not enough."""
    families, names = sample_ids(job.table)
    seen = Counter(names)
    return [f"{families[at]} {name}" if families and seen[name] > 1 else name for at, name in enumerate(names)]
