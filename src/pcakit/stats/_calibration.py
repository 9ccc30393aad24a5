"""The distributions that the outlier test holds T² and Q to, and the caveats that go with them.

The textbook distributions assume Gaussian rows. Where the sampled training rows do not bear them out, the rows'
empirical distributions take their place.
"""

from typing import NamedTuple

import numpy as np

from pcakit._base import Floats, option
from pcakit._findings import Finding, note
from pcakit._model import Result, effective_rows
from pcakit._model.gaps.completion import gap_share
from pcakit._model.summaries.empirical import Empirical, Observed
from pcakit.stats._limits import Distribution, distributions, observed_statistics, training_t2_distribution

#: One limit serves both new rows and training rows if the former reach this share of the latter's mean T².
_MIN_NEW_SHARE = 0.9
#: Filling gaps with means gets a caveat if more than this share of the training cells were gaps.
_NOTED_GAP_SHARE = 0.02
#: A fit of so many rows would usually hold a sample of them.
_MANY_ROWS = 500


class Calibration(NamedTuple):
    """What T² and Q are expected to be for clean rows."""

    t2: Distribution | Empirical
    q: Distribution | Empirical  # as a share of the total variance
    n_tests: float  # how many independent tests the two amount to, from 1 to 2
    has_sample: bool  # whether real rows had a say
    far_share: float = 0.0  # the share of the sampled training rows that lay too far out to count
    is_overfitted: bool = False  # whether the training rows' T² is clearly higher than new rows'


def calibrate_by_training(judge: Result, *, training: bool) -> Calibration:
    """The calibration from what a fit kept of its training rows. It is for new rows, unless `training`."""
    t2_theory, q_theory = distributions(judge, training=training)
    # A component that is partly noise follows the training rows, which score higher on it than new rows will.
    is_overfitted = t2_theory.scale < _MIN_NEW_SHARE * judge.n_components * (1 - 2 / t2_theory.spare_dof)
    if training and is_overfitted:
        t2_theory = training_t2_distribution(judge)

    sample = observed_statistics(judge, training=training)
    if sample is None:
        return Calibration(t2=t2_theory, q=q_theory, n_tests=2.0, has_sample=False, is_overfitted=is_overfitted)
    t2_theory_holds = judge.steps.is_centred and sample.t2.bears_out(t2_theory.limit)
    q_theory_holds = sample.q.bears_out(q_theory.limit)
    t2 = t2_theory if t2_theory_holds else sample.t2
    q = q_theory if q_theory_holds else sample.q
    n_tests = 2.0 if t2_theory_holds and q_theory_holds else _count_tests(sample, t2, q)
    return Calibration(
        t2=t2, q=q, n_tests=n_tests, has_sample=True, far_share=sample.far_share, is_overfitted=is_overfitted
    )


def calibrate_by_reference(t2: Floats, q: Floats) -> Calibration:
    """The calibration from the statistics of clean rows that were not fitted. Q is a share of the total variance."""
    clean = Observed.of(t2, q, np.ones(len(t2)))
    return Calibration(t2=clean.t2, q=clean.q, n_tests=_count_tests(clean, clean.t2, clean.q), has_sample=True)


def _count_tests(sample: Observed, t2: Distribution | Empirical, q: Distribution | Empirical) -> float:
    """How many independent tests T² and Q amount to among the sampled rows, when held to these distributions."""
    # A theory that is kept flags a few more or fewer rows than its level says.
    level = sample.joint_level
    flagged_by_t2 = sample.t2.p_value(np.array(t2.limit(level)))
    flagged_by_q = sample.q.p_value(np.array(q.limit(level)))
    flagged = np.mean([flagged_by_t2, flagged_by_q])
    return float(np.clip(sample.n_tests * flagged / level, 1, 2))


def caveats(fitted: Result, has_sample: bool) -> list[Finding]:
    """A note on any ways of fitting that limits from the training rows cannot allow for."""
    steps = fitted.steps
    layout = fitted.layout
    causes = []
    has_many_fills = not steps.estimates_gaps and gap_share(fitted) > _NOTED_GAP_SHARE
    if has_many_fills and not (has_sample and steps.fills_with_zeros):
        causes.append(f"{gap_share(fitted):.0%} of the training cells were filled with means")
    if steps.n_selected is not None and effective_rows(fitted) < 10 * layout.n_candidates:
        causes.append("the most variable columns were chosen, some of them by chance")
    if steps.codes_categories and not has_sample:
        causes.append("categories are far from Gaussian")
    if not steps.is_centred and not has_sample:
        causes.append("the data were not centred")
    has_many_rows = (fitted.n_samples or 0) >= _MANY_ROWS
    if fitted.spectrum.rows is None and has_many_rows and "alleles" not in layout.traits:
        causes.append("the model holds no sample of its rows, so the limits assume Gaussian ones")
    if not causes:
        return []
    message = f"The share of clean rows flagged may be far from alpha, because {' and '.join(causes)}."
    remedy = " For new rows, clean ones that were not fitted can set the limits, as " + option("reference") + "."
    return [note("limits", message, remedy)]
