"""Components of genotypes that one region of the genome holds, and that show linkage rather than ancestry."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Floats, some
from pcakit._findings import Finding, advise, note
from pcakit._formats.genotypes.genome import Genome, Region
from pcakit._job.job import Job
from pcakit._model import Result

#: A region owns a component from this share of it, if its variants weigh so many times the average.
_OWNED = 0.2
_HEAVY = 3
#: What their excess must add up to, in average weights; and how many of them must carry it. Noise reaches neither.
_BEYOND_CHANCE = 50
_MIN_VARIANTS = 4
#: Beyond so many regions, pruning is the better remedy, and a note names no more.
_FEW_REGIONS = 4


class Owner(NamedTuple):
    """A region that holds a large share of a component."""

    component: int
    region: Region
    share: float
    n_variants: int


def owning_regions(result: Result) -> list[Owner]:
    """The regions that hold a component. A model of anything but genotypes has none."""
    variants = result.layout.variants()
    if not variants:
        return []
    genome = Genome(variants["chromosome"], variants["position"])
    order = genome.in_order(np.flatnonzero(result.training.variance > 0))
    order = order[genome.places[order] > 0]
    d = len(order)
    if not d:
        return []
    chromosome_numbers = np.cumsum(np.diff(genome.chromosomes[order], prepend=-1) != 0)

    owners = []
    for component in np.flatnonzero(result.explained_variance).tolist():
        weights = np.square(result.components[component, order]) * d
        for first, last, weight in _heavy_runs(weights, chromosome_numbers):
            start, end = genome.places[order[[first, last]]].tolist()
            region = Region(genome.code(order[first]), start, end)
            owners.append(Owner(component=component, region=region, share=weight / d, n_variants=last - first + 1))
    return owners


class _Run(NamedTuple):
    first: int
    last: int
    weight: float


def _heavy_runs(weights: Floats, chromosome_numbers: Array) -> Iterator[_Run]:
    """The runs of variants whose weights, which average 1, add up furthest beyond `_HEAVY` each. Heaviest first."""
    d = len(weights)
    remaining = weights.copy()
    while True:
        excess = remaining - _HEAVY
        # A step down of the whole weight between chromosomes keeps a run within one.
        sums = np.cumsum(excess) - d * chromosome_numbers
        sums_before = sums - excess
        last = int((sums - np.minimum.accumulate(sums_before)).argmax())
        first = int(sums_before[: last + 1].argmin())
        run = remaining[first : last + 1]
        weight = run.sum()
        if weight < _OWNED * d or weight - _HEAVY * len(run) < _BEYOND_CHANCE:
            return
        if weight**2 >= _MIN_VARIANTS * (run @ run):
            yield _Run(first, last, float(weight))
        run[:] = 0


def merged(owners: Sequence[Owner]) -> list[str]:
    """The owners' regions as `exclude_regions` takes them, with those that overlap as one."""
    regions: list[Region] = []
    for region in sorted(owner.region for owner in owners):
        if regions and regions[-1].chromosome == region.chromosome and region.start <= regions[-1].end:
            regions[-1] = regions[-1]._replace(end=max(region.end, regions[-1].end))
        else:
            regions.append(region)
    return list(map(str, regions))


def on_regions(result: Result, job: Job) -> list[Finding]:
    """A note on the regions that hold a component, with advice to leave them out or to prune."""
    owners = owning_regions(result)
    if not owners:
        return []
    holdings = [f"{owner.region} holds {owner.share:.0%} of PC{owner.component + 1}" for owner in owners]
    message = (
        f"The region {some(holdings, _FEW_REGIONS)}. Such a component shows linkage, as in an inversion or the MHC, "
        "rather than ancestry."
    )
    regions = merged(owners)
    if len(regions) > _FEW_REGIONS and "prune" not in job.table.origin.left_out:
        return [note("region", message, advise("To thin the linked variants, use", prune=0.2))]
    already_excluded = job.table.origin.request.given.get("exclude_regions", ())
    lead = "To leave them out, use" if len(regions) > 1 else "To leave it out, use"
    return [note("region", message, advise(lead, exclude_regions=[*already_excluded, *regions]))]
