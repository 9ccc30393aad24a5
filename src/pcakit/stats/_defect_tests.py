"""Whether a batch has more blank rows, empty rows, moved constants or absent variables than the training rows had."""

import numpy as np
from scipy import special

from pcakit._model import Result
from pcakit.stats._batch import Counts
from pcakit.stats._defects import Defects

#: A part, a statistic, its change and its p-value.
Test = tuple[str, str, float, float]

_KINDS_OF_DEFECT = 4
#: A model from a covariance matrix is taken as one of so many sound rows.
_ROWS_OF_A_MATRIX = 10**6
#: A variable is tested once this share of the batch lacks it.
_MOSTLY = 0.75


def counts_of_model(model: Result, defects: Defects) -> Counts:
    """The number of all the gaps bounds that of the blank rows, and in an earlier model that of each variable."""
    how, d = model.training, len(model.mean)
    n_rows = how.n_rows if model.n_samples else _ROWS_OF_A_MATRIX
    n_blank = how.n_gaps // len(model.layout.positions)
    if model.steps.skips_blank_rows:
        n_blank = min(n_blank, n_rows - (model.n_samples or 0))
    n_missing = how.gaps_by_variable if len(how.gaps_by_variable) else np.full(d, float(how.n_gaps))
    return Counts(n_rows, n_blank, how.n_empty, np.zeros(len(defects.constants)), np.minimum(n_missing, n_rows))


def tests_of_defects(model: Result, defects: Defects, new: Counts, old: Counts) -> list[Test]:
    """Whether each defect that the batch has is commoner than it was."""

    def test(part: str, statistic: str, count: float, n_before: float) -> Test:
        # The arcsine of a share's root has the variance 1 / 4n.
        angles = np.arcsin(np.sqrt([(count - 0.5) / new.n_rows, (n_before + 1) / (old.n_rows + 1)]))
        excess = 2 * (angles[0] - angles[1]) / np.sqrt(1 / new.n_rows + 1 / old.n_rows)
        return part, statistic, count / new.n_rows, min(1.0, _KINDS_OF_DEFECT * float(special.ndtr(-excess)))

    tests = []
    if new.n_blank:
        tests.append(test("rows", "blank", new.n_blank, old.n_blank))
    if new.n_empty:
        tests.append(test("rows", "empty", new.n_empty, old.n_empty))
    for at in np.flatnonzero(new.n_moved):
        tests.append(test(model.feature_names[defects.constants[at]], "moved", new.n_moved[at], old.n_moved[at]))
    if "alleles" not in model.layout.traits:  # whose variants differ from chip to chip
        for at in np.flatnonzero(new.n_missing > _MOSTLY * new.n_with_values):
            part, statistic, share, p_value = test(
                model.feature_names[at], "missing", new.n_missing[at], old.n_missing[at]
            )
            tests.append((part, statistic, share, min(1.0, p_value * len(new.n_missing))))
    return tests
