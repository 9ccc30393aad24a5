"""`weight_kind`: weights are counts of repeated rows, as NumPy's `fweights`, or relative, as its `aweights`.

One formula serves both. A row with the count w is w observations of weight 1, so for counts Σw² is Σw. Then a
variance's divisor is Σw − ddof Σw² / Σw, and the n of a test is Kish's (Σw)² / Σw².
"""

from dataclasses import replace

import numpy as np

from pcakit._base import InputError, option_value
from pcakit._findings import Finding, advise, warning
from pcakit._job.job import Job
from pcakit._job.options import Options
from pcakit._operator import Survey
from pcakit._sources.row_values import each_run

#: The code of the finding that counts may be a survey's weights.
LARGE_COUNTS = "large-counts"
#: The sum and the mean from which whole numbers are as likely to be a survey's weights as counts.
_POPULATION, _MEAN_OF_SURVEY = 1e6, 10
#: By what share the weights must exceed what the divisor takes from them, so that it is more than rounding.
_MARGIN = 1e-5


def are_relative(found: Survey, options: Options) -> bool:
    return found.are_relative(options["weight_kind"])


def weight_squares(found: Survey, options: Options) -> float:
    """Σw² over the observations."""
    return found.weight_squares if are_relative(found, options) else found.weight


def n_observations(found: Survey, options: Options) -> float:
    return found.effective_rows if are_relative(found, options) else found.weight


def lost_weight(found: Survey, options: Options) -> float:
    """What the divisor of a variance takes from Σw. For relative weights that is ddof Σw² / Σw, whatever their unit."""
    if found.weight and are_relative(found, options):
        return options.ddof * (found.weight_squares / found.weight)
    return options.ddof


def as_relative(options: Options) -> Options:
    return replace(options, given={**options.given, "weight_kind": "relative"})


def keeping_kind(job: Job) -> Job:
    """For fits of some of the rows, whose weights may happen to be whole where the others are not."""
    if job.options.weights is None or job.options["weight_kind"] is not None:
        return job
    source = job.source.stored()
    assert source.stored_weights is not None
    has_fractions = any((run != np.rint(run)).any() for run in each_run(source.stored_weights))
    return replace(job, source=source, options=as_relative(job.options) if has_fractions else job.options)


def has_enough_weight(found: Survey, options: Options) -> bool:
    """Whether a variance has a divisor, and counts add up to more than one row."""
    least = options.ddof if are_relative(found, options) else max(options.ddof, 1)
    return found.weight > 0 and n_observations(found, options) > least * (1 + _MARGIN)


def check_enough_weight(found: Survey, options: Options) -> None:
    if has_enough_weight(found, options):
        return
    n, is_relative = n_observations(found, options), are_relative(found, options)
    if n > 1 + _MARGIN:
        rows = "rows" if options.weights is None else "rows that the weights amount to"
        raise InputError(
            option_value(ddof=options.ddof),
            f" is too large: a variance is divided by the number of {rows}, which is {n:g}, less that.",
            advise("Use", ddof=1),
        )
    if is_relative:
        raise InputError(
            f"One of the {found.n_counted:,} rows has nearly all the weight, so together they amount to one row, and "
            "PCA needs at least 2. Check the weights for a far value."
        )
    raise InputError(
        f"As counts the weights add up to {n:g}, and PCA needs more than one row.",
        advise("If they are shares, use", weight_kind="relative"),
    )


def on_weights(found: Survey, options: Options) -> list[Finding]:
    """Counts that are probably relative weights."""
    if options.weights is None or are_relative(found, options):
        return []
    total, mean = found.weight, found.weight / found.n_counted
    if options["weight_kind"] is None and total >= _POPULATION and mean >= _MEAN_OF_SURVEY:
        said = (
            f"The weights are whole numbers, so they were taken as counts: the {found.n_counted:,} rows stand for "
            f"n = {total:,.0f}, and with that n nearly every test is significant."
        )
        lead = f"If they are a survey's weights or sizes, which makes n = {found.effective_rows:,.0f}, use"
        return [warning(LARGE_COUNTS, said, advise(lead, weight_kind="relative"))]
    if mean < 0.9 and total < 10 * options.ddof:
        said = (
            f"As counts the weights add up to only {total:.4g}, so dividing by that less {options.ddof:g} makes every "
            f"variance {total / (total - options.ddof):.3g} times as large."
        )
        return [warning("small-counts", said, advise("If they are shares, use", weight_kind="relative"))]
    return []
