"""Whether a batch has more blank rows, empty rows, moved constants or absent variables than the training rows had."""

import numpy as np
from scipy import special

from pcakit._model import Result
from pcakit.stats._batch import Counts
from pcakit.stats._defects import Defects
from pcakit.stats._moment_tests import Comparison

_N_KINDS_OF_DEFECT = 4
#: A model from a covariance matrix is taken to have had so many rows, all of them sound.
_ROWS_OF_A_MATRIX = 10**6
#: A variable is tested for absence once more than this share of the batch lacks it.
_ABSENT_SHARE = 0.75


def training_counts(result: Result, defects: Defects) -> Counts:
    """How many of a fit's training rows had each defect, or an upper bound where the fit did not count them."""
    training = result.training
    n_rows = training.n_rows if result.n_samples else _ROWS_OF_A_MATRIX
    n_blank = training.n_gaps // len(result.layout.positions)  # at most, since a blank row is all gaps
    if result.steps.skips_blank_rows:
        n_blank = min(n_blank, n_rows - (result.n_samples or 0))
    n_missing = training.gaps_by_variable
    if not len(n_missing):  # a model from an earlier release has only their total
        n_missing = np.full(len(result.mean), float(training.n_gaps))
    return Counts(
        n_rows=n_rows,
        n_blank=n_blank,
        n_empty=training.n_empty,
        n_moved=np.zeros(len(defects.constants)),
        n_missing=np.minimum(n_missing, n_rows),
    )


def compare_defects(result: Result, defects: Defects, new: Counts, old: Counts) -> list[Comparison]:
    """Test whether each defect that the new rows have is more common than it was among the old."""

    def compare(part: str, statistic: str, n_new: float, n_old: float, n_tests: int = 1) -> Comparison:
        # The arcsine of a share's root has the variance 1 / 4n.
        shares = [(n_new - 0.5) / new.n_rows, (n_old + 1) / (old.n_rows + 1)]
        new_angle, old_angle = np.arcsin(np.sqrt(shares))
        excess = 2 * (new_angle - old_angle) / np.sqrt(1 / new.n_rows + 1 / old.n_rows)
        p_value = min(1.0, _N_KINDS_OF_DEFECT * float(special.ndtr(-excess)) * n_tests)  # Bonferroni
        return Comparison(part=part, statistic=statistic, change=n_new / new.n_rows, p_value=p_value)

    comparisons = []
    if new.n_blank:
        comparisons.append(compare("rows", "blank", new.n_blank, old.n_blank))
    if new.n_empty:
        comparisons.append(compare("rows", "empty", new.n_empty, old.n_empty))
    for constant in np.flatnonzero(new.n_moved):
        name = result.feature_names[defects.constants[constant]]
        comparisons.append(compare(name, "moved", new.n_moved[constant], old.n_moved[constant]))
    if "alleles" not in result.layout.traits:  # genotypes are exempt, since the variants differ from chip to chip
        d = len(new.n_missing)
        for variable in np.flatnonzero(new.n_missing > _ABSENT_SHARE * new.n_with_values):
            name = result.feature_names[variable]
            comparisons.append(compare(name, "missing", new.n_missing[variable], old.n_missing[variable], n_tests=d))
    return comparisons
