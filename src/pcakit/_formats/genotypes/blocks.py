"""A gVCF's blocks: records whose call holds for every position of a span, in which no other allele was seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcakit._base import Positions
from pcakit._formats.genotypes.genome import human


class Blocks(NamedTuple):
    """Those of one chromosome in one file. They are many, so each is only three numbers."""

    chromosome: str
    starts: Positions
    ends: Positions  # inclusive
    rows: Positions  # of their calls


def covering(blocks: Sequence[Blocks], chromosomes: Sequence[str], places: Sequence[int]) -> Positions:
    """For each site, the row of the block that holds it, or −1."""
    found, positions = np.full(len(places), -1), np.array(places)
    sites_on: dict[str, list[int]] = {}
    for site, code in enumerate(chromosomes):
        sites_on.setdefault(human(code), []).append(site)
    for chromosome, starts, ends, rows in blocks:
        sites, order = np.array(sites_on.get(human(chromosome), []), np.intp), np.argsort(starts, kind="stable")
        n_before = np.searchsorted(starts[order], positions[sites], "right")
        nearest = order[n_before - 1]
        is_inside = (n_before > 0) & (positions[sites] <= ends[nearest])
        found[sites[is_inside]] = rows[nearest[is_inside]]
    return found
