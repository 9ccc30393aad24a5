"""A gVCF's reference blocks: records whose call holds for a whole span, in which no other allele was seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcakit._base import Positions
from pcakit._formats.genotypes.genome import human_code


class ReferenceBlocks(NamedTuple):
    """The reference blocks of one chromosome in one file. They are many, so each is only three numbers."""

    chromosome: str
    starts: Positions
    ends: Positions  # inclusive
    rows: Positions  # of their calls


def covering_rows(
    all_blocks: Sequence[ReferenceBlocks], chromosomes: Sequence[str], positions: Sequence[int]
) -> Positions:
    """For each site, the row of the reference block that holds it, or −1."""
    rows = np.full(len(positions), -1)
    all_positions = np.array(positions)
    sites_by_chromosome: dict[str, list[int]] = {}
    for site, code in enumerate(chromosomes):
        sites_by_chromosome.setdefault(human_code(code), []).append(site)

    for blocks in all_blocks:
        sites = np.array(sites_by_chromosome.get(human_code(blocks.chromosome), []), np.intp)
        site_positions = all_positions[sites]
        order = np.argsort(blocks.starts, kind="stable")
        n_before = np.searchsorted(blocks.starts[order], site_positions, "right")
        nearest = order[n_before - 1]
        is_inside = (n_before > 0) & (site_positions <= blocks.ends[nearest])
        rows[sites[is_inside]] = blocks.rows[nearest[is_inside]]
    return rows
