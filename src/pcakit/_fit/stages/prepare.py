"""The steps learn from the first pass, and the prepared matrix is set up without being formed."""

import math
from typing import NamedTuple

import numpy as np

from pcakit._base import Floats, InputError, Positions, tuning
from pcakit._base.arithmetic import has_any, sum_of
from pcakit._fit.stages.empty_columns import without_empty_columns
from pcakit._fit.stages.first_pass import FirstPass
from pcakit._fit.stages.likelihood import Likeliest, by_likelihood
from pcakit._fit.stages.surveying import surveyed
from pcakit._job import Job
from pcakit._job.goal import check_enough_rows
from pcakit._job.weighting import are_relative, check_enough_weight, lost_weight, weight_squares
from pcakit._model import Training
from pcakit._operator import PreparedMatrix, Reader
from pcakit._prepare import Moments, Pipeline, learning

_NO_GAPS = np.zeros(0)


class Prepared(NamedTuple):
    """A job whose steps have learnt from the data, and which is ready to be solved."""

    job: Job
    #: The fitted steps, and the moments of what they leave.
    steps: Pipeline
    moments: Moments
    training: Training
    total_variance: float
    #: The prepared rows, scaled so that the trace of AᵀA is 1.
    matrix: PreparedMatrix
    #: Whether the sizes and the tolerance suit arithmetic in float32.
    suits_float32: bool
    first: FirstPass
    blank_rows: Positions
    #: Where the gaps are not at random: the estimate that the steps have learnt from.
    likeliest: Likeliest | None = None

    @property
    def has_unfilled_gaps(self) -> bool:
        """Whether there are gaps, and the moments are those of the other cells."""
        return self.moments.rank_of_observed is not None


def prepare(asked: Job, unprepared: Reader) -> Prepared:
    """Makes the first pass, lets the steps learn from it, and sets up the prepared matrix."""
    asked, unprepared = without_empty_columns(asked, unprepared)
    single = asked.suits_float32()
    job, reader, first, blank_rows = surveyed(asked, unprepared, single)
    options, survey = job.options, first.survey
    check_enough_rows(survey.n_rows, survey, dropped=options.steps.missing == "drop")
    check_enough_weight(survey, options)

    columns = options.steps.keep if options.steps.selects_early else np.arange(job.source.n_columns)
    assert columns is not None
    unprepared_moments = Moments(
        survey=survey,
        spread=survey.spread,
        columns=columns,
        ddof=lost_weight(survey, options),
        roundoff=job.roundoff,
        reader=reader,
    )
    likeliest = _likeliest(job, unprepared_moments) if has_any(survey.spread.gaps) else None
    steps, moments = learning.learned(options.steps, likeliest.moments if likeliest else unprepared_moments)
    if steps.selects_early:
        moments = moments._replace(reader=moments.reader.held(single))

    training = _training(job, steps, moments)
    total_variance = sum_of(training.variance)
    if not total_variance < np.inf:
        raise InputError("The total variance overflows float64. Divide the data by a power of ten.")
    return Prepared(
        job=job,
        steps=steps,
        moments=moments,
        training=training,
        total_variance=total_variance,
        matrix=_matrix(job, steps, moments, training, total_variance),
        suits_float32=single,
        first=first,
        blank_rows=blank_rows,
        likeliest=likeliest,
    )


def _likeliest(job: Job, moments: Moments) -> Likeliest | None:
    """Under the default for gaps: the moments by maximum likelihood, if the gaps call for it and the steps allow it."""
    steps = job.options.steps
    has_other_moments = steps.removes_covariates or steps.bounds is not None or steps.n_selected is not None
    is_plain = steps.missing is None and not (has_other_moments or steps.codes_categories or job.is_factor)
    if not is_plain or len(moments.columns) > tuning.LIKELIEST_ORDER or job.options.max_passes is not None:
        return None
    return by_likelihood(moments, moments.reader.through(steps.on_cells()))


def _training(job: Job, steps: Pipeline, moments: Moments) -> Training:
    """The record of what the training rows were like."""
    survey, options, deviation = moments.survey, job.options, moments.deviation
    variance: Floats = (deviation / steps.divisors) ** 2
    if not steps.is_centred:
        variance += survey.weight / moments.divisor * (moments.spread.mean / steps.divisors) ** 2
    if steps.column_weights is not None:
        variance[steps.column_weights == 0] = 0
    training_rows = job.table.origin.training_rows
    n_gaps = int(sum_of(survey.spread.gaps))
    has_gaps = n_gaps > 0 and moments.spread.gaps.any()
    return Training(
        deviation=deviation,
        variance=variance,
        is_float32=job.is_float32,
        ddof=moments.ddof,
        weight=survey.weight,
        weight_squares=weight_squares(survey, options),
        n_rows=survey.n_rows,
        n_gaps=n_gaps,
        weighted=options.weights is not None,
        memory=options.memory,
        robust=bool(options.robust),
        set_aside=job.set_aside if training_rows is None else training_rows[job.set_aside],
        is_relative=are_relative(survey, options),
        gaps_by_variable=np.asarray(moments.spread.gaps, float) if has_gaps else _NO_GAPS,
        n_empty=survey.n_empty_rows,
    )


def _matrix(job: Job, steps: Pipeline, moments: Moments, training: Training, total_variance: float) -> PreparedMatrix:
    # Scaled to a trace of 1, nothing in a solver can overflow.
    factor = 1 / (math.sqrt(total_variance) or 1) / steps.divisors / math.sqrt(moments.divisor)
    factor[training.variance == 0] = 0
    remainder: Floats | float
    if job.is_factor or not steps.is_centred:
        mean = 0 * steps.mean
        remainder = 0.0
    else:
        mean = steps.mean
        remainder = moments.spread.mean_less(mean)
    return PreparedMatrix(
        reader=moments.reader,
        mean=mean,
        deviation=training.deviation,
        factor=factor,
        term=steps.term(),
        remainder=remainder,
    )
