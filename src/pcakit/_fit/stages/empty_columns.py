"""Where most columns of sparse data are empty, as in hashed text, the fit works on the others alone.

An empty column has a mean and a variance of 0, and no part in any component. So nothing need be read to put it back.
"""

from dataclasses import replace

from pcakit._job import Job, Outcome
from pcakit._job.goal import DEFAULT_COMPONENTS
from pcakit._operator import Reader
from pcakit._prepare import adjust


def without_empty_columns(job: Job, reader: Reader) -> tuple[Job, Reader]:
    """The job and its reader for just the columns in use, or as they are if that would save little."""
    options, source = job.options, job.source
    if not source.block_kind.skips_zeros or job.is_factor or not options.steps.skips_empty_columns:
        return job, reader
    # The first empty columns stay, as the axes of any null components and for the note that names them.
    n_spared = max(DEFAULT_COMPONENTS, int(options.n_components or 0))
    narrowed = source.without_empty_columns(n_spared, room=options.memory / 4)
    if narrowed is None:
        return job, reader

    narrow, in_use = narrowed
    if options.steps.given_divisors is not None:
        divisors = options.steps.given_divisors[in_use]
        options = replace(options, steps=adjust.with_given_divisors(options.steps, divisors))
    narrow_job = replace(job, columns=job.columns[in_use], source=narrow, options=options, whole=job, in_use=in_use)
    return narrow_job, Reader(narrow, reader.resources, lambda column: reader.name(int(in_use[column])))


def with_empty_columns(outcome: Outcome) -> Outcome:
    """The outcome with the job, the steps and the training record of all the columns. It keeps the narrow one too."""
    job, training = outcome.job, outcome.training
    if job.whole is None:
        return outcome
    steps = outcome.steps.with_empty_columns(job.whole.options.steps, job.in_use, len(job.whole.columns))
    training = replace(
        training,
        deviation=job.with_empty_columns(training.deviation),
        variance=job.with_empty_columns(training.variance),
    )
    return outcome._replace(job=job.whole, steps=steps, training=training, unit_matrix=None, narrow=outcome)
