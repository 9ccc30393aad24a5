"""Components of genotypes that are not ancestry: those that one region of the genome holds, or a few samples."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcakit._base import ROWS, Array, Floats, Positions, counted, listed, some
from pcakit._findings import Finding, advise, note
from pcakit._fit.finish import Finished
from pcakit._fit.job import Job
from pcakit._formats.genotypes.contents import spread
from pcakit._formats.genotypes.families import sample_ids
from pcakit._formats.genotypes.genome import Genome, Region
from pcakit._formats.genotypes.kinship import surplus_relatives
from pcakit._model import Result
from pcakit._operator import PreparedMatrix

#: A region owns a component from this share of it, if its variants weigh so many times the average.
_OWNED, _HEAVY = 0.2, 3
#: What their excess must add up to, in average weights; and how many of them must carry it. Noise reaches neither.
_BEYOND_CHANCE, _LEAST_VARIANTS = 50, 4
#: Up to so many samples own a component if they hold half of it, and each holds so many times the average.
_MOST_SAMPLES, _FAR = 30, 8
#: Enough to tell relatives of the second degree from those of the third.
_KINSHIP_VARIANTS = 20_000


class Owner(NamedTuple):
    component: int
    region: Region
    share: float
    n_variants: int


def owning_regions(model: Result) -> list[Owner]:
    """Each is a run of variants whose squared entries add up furthest beyond `_HEAVY` times their average."""
    variants, found = model.layout.variants(), []
    if not variants:
        return []
    genome = Genome(variants["chromosome"], variants["position"])
    order = genome.in_order(np.flatnonzero(model.training.variance > 0))
    order = order[genome.places[order] > 0]
    d, barriers = len(order), np.cumsum(np.diff(genome.chromosomes[order], prepend=-1) != 0)
    for component in np.flatnonzero(model.explained_variance).tolist() if d else ():
        weights = np.square(model.components[component, order]) * d
        while True:
            # A step down of the whole weight between chromosomes keeps a run within one.
            sums = np.cumsum(weights - _HEAVY) - d * barriers
            before = sums - (weights - _HEAVY)
            last = int((sums - np.minimum.accumulate(before)).argmax())
            first = int(before[: last + 1].argmin())
            own = weights[first : last + 1]
            if own.sum() < _OWNED * d or own.sum() - _HEAVY * len(own) < _BEYOND_CHANCE:
                break
            if own.sum() ** 2 >= _LEAST_VARIANTS * (own @ own):
                region = Region(genome.code(order[first]), *genome.places[order[[first, last]]].tolist())
                found.append(Owner(component, region, float(own.sum() / d), len(own)))
            own[:] = 0
    return found


def merged(owners: Sequence[Owner]) -> list[str]:
    """Their regions as `exclude_regions` takes them, with those that overlap as one."""
    regions: list[Region] = []
    for own in sorted(owner.region for owner in owners):
        if regions and regions[-1].chromosome == own.chromosome and own.start <= regions[-1].end:
            own = regions[-1]._replace(end=max(own.end, regions.pop().end))
        regions.append(own)
    return list(map(str, regions))


def on_regions(model: Result, job: Job) -> list[Finding]:
    if not (owners := owning_regions(model)):
        return []
    found = some([f"{own.region} holds {own.share:.0%} of PC{own.component + 1}" for own in owners], 4)
    said = f"The region {found}. Such a component shows linkage, as in an inversion or the MHC, rather than ancestry."
    if len(regions := merged(owners)) > 4 and "prune" not in job.table.origin.left_out:
        return [note("region", said, advise("To thin the linked variants, use", prune=0.2))]
    given = job.table.origin.request.given.get("exclude_regions", ())
    return [
        note(
            "region",
            said,
            advise(f"To leave {'them' if regions[1:] else 'it'} out, use", exclude_regions=[*given, *regions]),
        )
    ]


def on_samples(job: Job, result: Finished, matrix: PreparedMatrix, single: bool) -> list[Finding]:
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
