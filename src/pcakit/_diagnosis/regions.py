"""Components of genotypes that one region of the genome holds, and that show linkage rather than ancestry."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcakit._base import some
from pcakit._findings import Finding, advise, note
from pcakit._formats.genotypes.genome import Genome, Region
from pcakit._job.job import Job
from pcakit._model import Result

#: A region owns a component from this share of it, if its variants weigh so many times the average.
_OWNED, _HEAVY = 0.2, 3
#: What their excess must add up to, in average weights; and how many of them must carry it. Noise reaches neither.
_BEYOND_CHANCE, _LEAST_VARIANTS = 50, 4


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
