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
_POPULATION = 1e6
_MEAN_OF_SURVEY = 10
#: By what share the weights must exceed what the divisor takes from them, so that it is more than rounding.
_MARGIN = 1e-5


def are_relative(survey: Survey, options: Options) -> bool:
    """Whether only the weights' ratios matter, as the user has said or as their fractions show."""
    return survey.are_relative(options.given.get("weight_kind"))


def weight_squares(survey: Survey, options: Options) -> float:
    """Σw² over the observations."""
    return survey.weight_squares if are_relative(survey, options) else survey.weight


def n_observations(survey: Survey, options: Options) -> float:
    """The n of a test: the sum of counts, or Kish's effective number for relative weights."""
    return survey.effective_rows if are_relative(survey, options) else survey.weight


def lost_weight(survey: Survey, options: Options) -> float:
    """What the divisor of a variance takes from Σw. For relative weights that is ddof Σw² / Σw, whatever their unit."""
    if survey.weight and are_relative(survey, options):
        return options.ddof * (survey.weight_squares / survey.weight)
    return options.ddof


def as_relative(options: Options) -> Options:
    """The same options with weight_kind="relative"."""
    return replace(options, given={**options.given, "weight_kind": "relative"})


def with_settled_weight_kind(job: Job) -> Job:
    """The job with its weights declared relative if any has a fraction.

    A fit of some of the rows needs that, since their weights may happen to be whole where the others are not.
    """
    if job.options.weights is None or job.options["weight_kind"] is not None:
        return job
    source = job.source.stored()
    assert source.stored_weights is not None
    has_fractions = any((run != np.rint(run)).any() for run in each_run(source.stored_weights))
    options = as_relative(job.options) if has_fractions else job.options
    return replace(job, source=source, options=options)


def has_enough_weight(survey: Survey, options: Options) -> bool:
    """Whether a variance has a divisor, and counts add up to more than one row."""
    too_few = options.ddof if are_relative(survey, options) else max(options.ddof, 1)
    return survey.weight > 0 and n_observations(survey, options) > too_few * (1 + _MARGIN)


def check_enough_weight(survey: Survey, options: Options) -> None:
    if has_enough_weight(survey, options):
        return
    n = n_observations(survey, options)
    if n > 1 + _MARGIN:
        rows = "rows" if options.weights is None else "rows that the weights amount to"
        raise InputError(
            option_value(ddof=options.ddof),
            f" is too large: a variance is divided by the number of {rows}, which is {n:g}, less that.",
            advise("Use", ddof=1),
        )
    if are_relative(survey, options):
        raise InputError(
            f"One of the {survey.n_counted:,} rows has nearly all the weight, so together they amount to one row, and "
            "PCA needs at least 2. Check the weights for a far value."
        )
    raise InputError(
        f"As counts the weights add up to {n:g}, and PCA needs more than one row.",
        advise("If they are shares, use", weight_kind="relative"),
    )


def on_weights(survey: Survey, options: Options) -> list[Finding]:
    """Warns of counts that are probably relative weights."""
    if options.weights is None or are_relative(survey, options):
        return []
    total = survey.weight
    mean = total / survey.n_counted
    if options["weight_kind"] is None and total >= _POPULATION and mean >= _MEAN_OF_SURVEY:
        message = (
            f"The weights are whole numbers, so they were taken as counts: the {survey.n_counted:,} rows stand for "
            f"n = {total:,.0f}, and with that n nearly every test is significant."
        )
        lead = f"If they are a survey's weights or sizes, which makes n = {survey.effective_rows:,.0f}, use"
        return [warning(LARGE_COUNTS, message, advise(lead, weight_kind="relative"))]
    if mean < 0.9 and total < 10 * options.ddof:
        message = (
            f"As counts the weights add up to only {total:.4g}, so dividing by that less {options.ddof:g} makes every "
            f"variance {total / (total - options.ddof):.3g} times as large."
        )
        return [warning("small-counts", message, advise("If they are shares, use", weight_kind="relative"))]
    return []
