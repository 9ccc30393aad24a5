"""A cohort's calls lined up with a model's variants, and what the user should know about how well they fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, InputError, Positions, counted, listed, option
from pcakit._findings import Finding, note, warning
from pcakit._formats.genotypes.cohort import Cohort
from pcakit._formats.genotypes.matching import Match, match_variants
from pcakit._formats.genotypes.quality import Choice
from pcakit._formats.genotypes.reference_blocks import covering_rows
from pcakit._sources import Traits
from pcakit._sources.packed import Variants

#: The share of a model's variants that new samples must have.
_MIN_OVERLAP = 0.2
#: Up to so few samples are bound to have sites that are 0/0 in all, among this many times their number squared.
_FEW_SAMPLES = 4
_TELLING_SITES = 100
#: The share of variants whose REF may differ from the model's, as it does between versions of a genome.
_STRAY_SWAPS = 0.02


class Alignment(NamedTuple):
    """A cohort's calls for each of a model's variants."""

    variants: Variants  # with levels that count the model's allele
    #: The model's variants that the cohort lacks, which read as gaps.
    absent: Positions
    #: Each sample's share of missing calls, among the variants that it is scored on.
    missing_shares: Array
    #: How many variants count the other allele than the model does.
    n_swapped: int
    notes: list[Finding]
    cautions: list[Finding]


def align(cohort: Cohort, choice: Choice, traits: Traits, model_names: Sequence[str]) -> Alignment:
    """Lines up the chosen samples' calls with a model's variants, and stops if too few of those are there."""
    new_names = [cohort.names[variant] for variant in choice.sites.tolist()]
    match = match_variants(cohort.bim.take(choice.sites), new_names, traits, model_names)
    match = match._replace(variants=choice.sites[match.variants])
    if cohort.reference_blocks and "sites" in traits:
        match = _with_reference_blocks(match, cohort, choice, traits, model_names)

    n_samples = len(choice.samples)
    is_matched = match.directions != 0
    is_swapped = match.directions < 0
    variants = cohort.variants(match.variants, cohort.counts(choice.samples, match.variants))
    carries_alt = np.nansum(variants.levels * variants.counts, axis=1)[is_matched] > 0
    variants.levels[is_swapped] = 2 - variants.levels[is_swapped]
    variants.levels[~is_matched] = np.nan
    variants.counts[~is_matched] = [n_samples, 0, 0, 0]

    # The variants that no training sample had a call for had no part in the model, so they are never absent.
    is_unused = np.zeros(len(model_names), bool)
    is_unused[traits["uncalled"]] = True
    variants.levels[is_unused] = 0
    is_present = is_matched | is_unused
    is_scored = is_matched & ~is_unused

    overlap = f"{is_present.sum():,} of the model's {counted(len(model_names), 'variant')}"
    if is_present.mean() < _MIN_OVERLAP:
        raise InputError(
            f"Only {overlap} are in these data{match.doubts}. At least {_MIN_OVERLAP:.0%} are needed. The model's are "
            f"like {listed(model_names[:2])}, and these like {listed(new_names[:2])}. Give them the same ids or the "
            "same genome build, or refit on the shared variants with ",
            option("extract"),
            ".",
        )
    cautions = []
    if not is_present.all():
        cautions.append(warning("absent-variants", f"Scored from the {overlap} that are in these data{match.doubts}."))
        cautions += _cautions_on_only_variant_sites(carries_alt, n_samples)

    n_missing = cohort.missing_calls(choice.samples, match.variants[is_scored])
    return Alignment(
        variants=variants,
        absent=np.flatnonzero(~is_present),
        missing_shares=n_missing / max(1, is_scored.sum()),
        n_swapped=int(np.count_nonzero(is_scored & is_swapped)),
        notes=match.notes,
        cautions=cautions,
    )


def _with_reference_blocks(
    match: Match, cohort: Cohort, choice: Choice, traits: Traits, model_names: Sequence[str]
) -> Match:
    """The match, in which a variant without a record has the calls of the gVCF's block that holds its site."""
    chromosomes, positions = traits["sites"]
    rows = covering_rows(cohort.reference_blocks, chromosomes, positions)
    is_covered = (rows >= 0) & (match.directions == 0) & choice.allows(chromosomes, positions, model_names)
    if not is_covered.any():
        return match

    # A block does not spell out its bases, so REF must be the allele that the model does not count, or the other.
    n_same = np.count_nonzero(match.directions > 0)
    n_swapped = np.count_nonzero(match.directions < 0)
    if min(n_same, n_swapped) > _STRAY_SWAPS * (n_same + n_swapped):
        raise InputError(
            f"A gVCF's blocks stand for the reference allele, and the model does not know which that is: it counts "
            f"ALT at {n_same:,} of these sites and REF at {n_swapped:,}. Refit it to a VCF, or to files from "
            "plink2 --ref-from-fa, or call this sample's genotypes at the model's sites."
        )
    usual_direction = 1 if n_same >= n_swapped else -1
    finding = note("blocks", f"Read {counted(int(is_covered.sum()), 'variant')} from blocks of reference calls.")
    return match._replace(
        variants=np.where(is_covered, rows, match.variants),
        directions=np.where(is_covered, usual_direction, match.directions),
        notes=[*match.notes, finding],
    )


def _cautions_on_only_variant_sites(carries_alt: Array, n_samples: int) -> list[Finding]:
    """A warning if a few samples have an ALT allele at every matched site, so that their file must lack the others."""
    is_telling = n_samples <= _FEW_SAMPLES and len(carries_alt) >= _TELLING_SITES * n_samples**2
    if not (is_telling and carries_alt.all()):
        return []
    message = (
        "These data list only the sites where a sample has an ALT allele, which biases the scores outward. "
        "Call every site of the model, with the 0/0 genotypes."
    )
    return [warning("only-variant-sites", message)]
