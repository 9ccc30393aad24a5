"""A sex chromosome that goes by a number, such as 30 in cattle, known by the samples that have only one of it."""

import numpy as np

from pcakit._base import Floats, Positions
from pcakit._formats.genotypes.cohort import Cohort
from pcakit._formats.genotypes.contents import spread
from pcakit._formats.genotypes.genome import Genome

#: PLINK numbers X, Y, XY and MT after the autosomes. With more numbers than a karyotype has, they are scaffolds.
_N_CODES, _MOST_CHROMOSOMES = 4, 100
_MOST_VARIANTS, _MOST_SAMPLES = 300, 400
#: A sample is judged if it should have this many heterozygous calls on the chromosome.
_LEAST_EXPECTED = 10
#: Of its usual heterozygosity, what a sample with one copy stays under and one with two stays over.
_ONE_COPY, _TWO_COPIES = 0.1, 0.5
#: The share of the samples that each sex must have.
_LEAST_SHARE = 0.15
#: For each sample with one copy, how many may be in between; and the chromosomes before it that must be unlike it.
_MOST_BETWEEN, _N_COMPARED = 0.3, 4


def _heterozygous_and_called(cohort: Cohort, samples: Positions, variants: Positions) -> tuple[Floats, Floats]:
    copies = cohort.copies(samples, spread(variants, _MOST_VARIANTS))
    return np.sum(copies == 1, axis=1, dtype=float), np.sum(~np.isnan(copies), axis=1, dtype=float)


def numbered_x(cohort: Cohort, genome: Genome) -> int | None:
    """Its number, if one of the last chromosomes has no heterozygous calls in some samples, and has them in others."""
    numbers = genome.numbers
    if not 1 < len(numbers) <= _MOST_CHROMOSOMES or genome.has_lettered_x:
        return None
    samples, candidates = spread(np.arange(cohort.n_samples), _MOST_SAMPLES), numbers[1:][-_N_CODES:]
    heterozygous, called = _heterozygous_and_called(
        cohort, samples, np.flatnonzero(genome.on_autosomes(candidates[0] - 1))
    )
    usual = heterozygous / np.maximum(called, 1)

    def shares_by_copies(number: int) -> tuple[float, float, float]:
        """Of the samples: those that seem to have one copy, those in between, and those with two."""
        heterozygous, called = _heterozygous_and_called(cohort, samples, np.flatnonzero(genome.on(str(number))))
        is_judged = usual * called >= _LEAST_EXPECTED
        ratios = heterozygous[is_judged] / (usual * called)[is_judged]
        one, between, two = np.bincount(np.digitize(ratios, [_ONE_COPY, _TWO_COPIES]), minlength=3) / len(samples)
        return one, between, two

    for number in candidates:
        one, between, two = shares_by_copies(number)
        if min(one, two) >= max(3 / len(samples), _LEAST_SHARE) and between <= _MOST_BETWEEN * one:
            # In a cross or a selfing species, autosomes are often wholly homozygous too.
            earlier = [other for other in numbers if other < number][-_N_COMPARED:]
            return number if max(shares_by_copies(other)[0] for other in earlier) < one / 4 else None
    return None
