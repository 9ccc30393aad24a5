"""The preset's filters, which are those of human arrays, suited to smaller cohorts and to sequencing with gaps."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pcakit._base import Array
from pcakit._blocks.packed import GAP
from pcakit._formats.genotypes.cohort import Cohort
from pcakit._formats.genotypes.genome import Genome
from pcakit._formats.genotypes.quality import Choice

#: Gaps are the rule if the standard filters would take over this share of the variants, or of the samples.
_MOST_VARIANTS_LOST, _MOST_SAMPLES_LOST = 0.2, 0.05
#: The share of a sample's or a variant's calls that may then be missing, unless that leaves next to nothing.
_MOST_MISSING, _NEXT_TO_NOTHING = 0.5, 0.05
#: In a cohort of such a size, two copies of an allele may be all that marks a population. One copy marks none.
_SMALL_COHORT = range(10, 251)
#: n r² of two unlinked variants is χ² with one degree of freedom, and exceeds this once in 2,000.
_BEYOND_CHANCE, _LOOSEST_R2 = 12, 0.8
#: Variants further apart are correlated through ancestry, which pruning must leave.
_LINKED_WITHIN, _SPARSE_WINDOW = 10_000_000, "1000kb"


def suited(standard: Mapping[str, Any], cohort: Cohort, choice: Choice) -> dict[str, Any]:
    """`choice` is what the user's own filters leave."""
    filters, genome, n_samples = dict(standard), choice.genome, len(choice.samples)
    if not genome.is_human:
        del filters["autosomes"]
    filters |= _for_gaps(standard, cohort, choice)
    if n_samples in _SMALL_COHORT:
        filters["maf"] = math.floor(1000 / n_samples) / 1000  # which two copies reach, and one does not
    filters["prune"] = float(np.clip(round(_BEYOND_CHANCE / n_samples, 2), standard["prune"], _LOOSEST_R2))
    if _mean_spacing(genome, choice.variants) * standard["prune_window"] > _LINKED_WITHIN:
        filters["prune_window"] = _SPARSE_WINDOW
    return filters


def loose_mind(shares: Array) -> float:
    """From the samples' shares of missing calls: a limit that asks for about half of the median sample's calls."""
    return max(_MOST_MISSING, math.floor(5 * (1 + float(np.median(shares)))) / 10)


def are_gaps_common(shares: Array, limit: float) -> bool:
    """Whether many samples miss more than this share of their calls, and yet have not failed."""
    return bool(np.mean((shares > limit) & (shares <= loose_mind(shares))) > _MOST_SAMPLES_LOST)


def _for_gaps(standard: Mapping[str, Any], cohort: Cohort, choice: Choice) -> dict[str, float]:
    variants = choice.variants[~choice.genome.on_sex_chromosomes()[choice.variants]]
    variants = variants if len(variants) else choice.variants

    def of_variants(samples: Array) -> Array:
        return np.asarray(cohort.counts(samples, variants)[:, GAP] / len(samples))

    of_samples = cohort.missing_calls(choice.samples, variants) / len(variants)
    mind = loose_mind(of_samples)
    if not len(sound := choice.samples[of_samples <= mind]):
        return {}
    missing = of_variants(sound)
    loses_variants = np.mean(missing > standard["geno"]) > _MOST_VARIANTS_LOST
    loses_samples = are_gaps_common(of_samples, standard["mind"])
    if not (loses_variants or (loses_samples and not choice.genome.could_be_human)):
        return {}
    for geno in (standard["geno"], 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9):
        kept = np.mean(missing <= geno)
        if kept >= 1 - _MOST_VARIANTS_LOST or (geno >= _MOST_MISSING and kept > _NEXT_TO_NOTHING):
            break
    return {"mind": mind, "geno": geno}


def _mean_spacing(genome: Genome, variants: Array) -> float:
    ordered = genome.in_order(variants)
    steps = np.diff(genome.places[ordered])[np.diff(genome.chromosomes[ordered]) == 0]
    return float(steps.mean()) if len(steps) else 0.0
