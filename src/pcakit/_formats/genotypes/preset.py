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
_MAX_VARIANTS_LOST = 0.2
_MAX_SAMPLES_LOST = 0.05
#: The share of a sample's or a variant's calls that may then be missing, unless that leaves next to nothing.
_MAX_MISSING = 0.5
_NEXT_TO_NOTHING = 0.05
#: The values of `geno` that are tried after the standard one.
_LOOSER_GENOS = 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9
#: In a cohort of such a size, two copies of an allele may be all that marks a population. One copy marks none.
_SMALL_COHORT = range(10, 251)
#: n r² of two unlinked variants is χ² with one degree of freedom, and exceeds this once in 2,000.
_BEYOND_CHANCE = 12
_LOOSEST_R2 = 0.8
#: Variants that are more base pairs apart are correlated through ancestry, which pruning must leave.
_LINKED_WITHIN = 10_000_000
#: The window where the standard one, which counts variants, would reach that far.
_SPARSE_WINDOW = "1000kb"


def suited_filters(standard: Mapping[str, Any], cohort: Cohort, choice: Choice) -> dict[str, Any]:
    """The standard filters, suited to `choice`, which is what the user's own filters leave."""
    filters = dict(standard)
    n_samples = len(choice.samples)
    if not choice.genome.is_human:
        del filters["autosomes"]
    filters |= _filters_for_gaps(standard, cohort, choice)
    if n_samples in _SMALL_COHORT:
        filters["maf"] = math.floor(1000 / n_samples) / 1000  # which two copies reach, and one does not
    r2_by_chance = round(_BEYOND_CHANCE / n_samples, 2)
    filters["prune"] = float(np.clip(r2_by_chance, standard["prune"], _LOOSEST_R2))
    if _mean_spacing(choice.genome, choice.variants) * standard["prune_window"] > _LINKED_WITHIN:
        filters["prune_window"] = _SPARSE_WINDOW
    return filters


def loose_mind(missing_shares: Array) -> float:
    """A limit on a sample's share of missing calls that asks for about half of the median sample's calls."""
    median = float(np.median(missing_shares))
    return max(_MAX_MISSING, math.floor(5 * (1 + median)) / 10)  # (1 + median) / 2, down to a tenth


def are_gaps_common(missing_shares: Array, limit: float) -> bool:
    """Whether many samples miss more than this share of their calls, and yet have not failed."""
    is_patchy = (missing_shares > limit) & (missing_shares <= loose_mind(missing_shares))
    return bool(np.mean(is_patchy) > _MAX_SAMPLES_LOST)


def _filters_for_gaps(standard: Mapping[str, Any], cohort: Cohort, choice: Choice) -> dict[str, float]:
    """Looser values of `mind` and `geno` if gaps are the rule, and otherwise none."""
    variants = choice.variants[~choice.genome.on_sex_chromosomes()[choice.variants]]
    if not len(variants):
        variants = choice.variants

    missing_by_sample = cohort.missing_calls(choice.samples, variants) / len(variants)
    mind = loose_mind(missing_by_sample)
    sound_samples = choice.samples[missing_by_sample <= mind]
    if not len(sound_samples):
        return {}

    missing_by_variant = cohort.counts(sound_samples, variants)[:, GAP] / len(sound_samples)
    loses_variants = np.mean(missing_by_variant > standard["geno"]) > _MAX_VARIANTS_LOST
    loses_samples = are_gaps_common(missing_by_sample, standard["mind"])
    if loses_variants or (loses_samples and not choice.genome.could_be_human):
        return {"mind": mind, "geno": _loose_geno(missing_by_variant, standard["geno"])}
    return {}


def _loose_geno(missing_shares: Array, standard_geno: float) -> float:
    """The strictest limit on a variant's share of missing calls that keeps enough of the variants."""
    for geno in (standard_geno, *_LOOSER_GENOS):
        kept_share = np.mean(missing_shares <= geno)
        if kept_share >= 1 - _MAX_VARIANTS_LOST or (geno >= _MAX_MISSING and kept_share > _NEXT_TO_NOTHING):
            return geno
    return _LOOSER_GENOS[-1]


def _mean_spacing(genome: Genome, variants: Array) -> float:
    """The mean distance in base pairs between neighbouring variants."""
    ordered = genome.in_order(variants)
    is_same_chromosome = np.diff(genome.chromosomes[ordered]) == 0
    distances = np.diff(genome.places[ordered])[is_same_chromosome]
    return float(distances.mean()) if len(distances) else 0.0
