"""A sex chromosome that goes by a number, such as 30 in cattle, known by the samples that have only one of it."""

from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Floats, Positions
from pcakit._formats.genotypes.cohort import Cohort
from pcakit._formats.genotypes.contents import spread
from pcakit._formats.genotypes.genome import Genome

#: PLINK numbers X, Y, XY and MT after the autosomes, so X is among the last four.
_N_CANDIDATES = 4
#: With more numbers than a karyotype has, they are scaffolds.
_MAX_CHROMOSOMES = 100
#: How many of a chromosome's variants, and of the samples, are looked at.
_MAX_VARIANTS = 300
_MAX_SAMPLES = 400
#: A sample is judged if it should have this many heterozygous calls on the chromosome.
_MIN_EXPECTED = 10
#: The share of its usual heterozygosity that a sample with one copy stays under, and that one with two stays over.
_ONE_COPY = 0.1
_TWO_COPIES = 0.5
#: The share of the samples that each sex must have, and their number.
_MIN_SHARE_OF_SEX = 0.15
_MIN_SAMPLES_OF_SEX = 3
#: For each sample with one copy, how many may be in between.
_MAX_BETWEEN = 0.3
#: How many of the chromosomes before X must be unlike it.
_N_COMPARED = 4


class _Shares(NamedTuple):
    """The shares of the samples by how many copies of a chromosome they seem to have."""

    one_copy: float
    between: float
    two_copies: float


def numbered_x(cohort: Cohort, genome: Genome) -> int | None:
    """The number of X, if one of the last chromosomes has heterozygous calls in some samples and none in others."""
    numbers = genome.numbers
    if not 1 < len(numbers) <= _MAX_CHROMOSOMES or genome.has_lettered_x:
        return None
    samples = spread(np.arange(cohort.n_samples), _MAX_SAMPLES)
    candidates = numbers[1:][-_N_CANDIDATES:]
    n_heterozygous, n_called = _heterozygous_and_called(cohort, samples, genome.on_autosomes(candidates[0] - 1))
    usual_heterozygosity = n_heterozygous / np.maximum(n_called, 1)

    def shares_on(number: int) -> _Shares:
        n_heterozygous, n_called = _heterozygous_and_called(cohort, samples, genome.on(str(number)))
        n_expected = usual_heterozygosity * n_called
        is_judged = n_expected >= _MIN_EXPECTED
        ratios = n_heterozygous[is_judged] / n_expected[is_judged]
        classes = np.digitize(ratios, [_ONE_COPY, _TWO_COPIES])
        return _Shares._make(np.bincount(classes, minlength=3) / len(samples))

    min_share = max(_MIN_SAMPLES_OF_SEX / len(samples), _MIN_SHARE_OF_SEX)
    for number in candidates:
        shares = shares_on(number)
        has_both_sexes = min(shares.one_copy, shares.two_copies) >= min_share
        if has_both_sexes and shares.between <= _MAX_BETWEEN * shares.one_copy:
            # In a cross or a selfing species, autosomes are often wholly homozygous too.
            earlier = [other for other in numbers if other < number][-_N_COMPARED:]
            stands_out = max(shares_on(other).one_copy for other in earlier) < shares.one_copy / 4
            return number if stands_out else None
    return None


def _heterozygous_and_called(cohort: Cohort, samples: Positions, is_chosen: Array) -> tuple[Floats, Floats]:
    """Each sample's numbers of heterozygous calls and of all calls, in some of the chosen variants."""
    copies = cohort.copies(samples, spread(np.flatnonzero(is_chosen), _MAX_VARIANTS))
    return np.sum(copies == 1, axis=1, dtype=float), np.sum(~np.isnan(copies), axis=1, dtype=float)
