"""`fit`, from top to bottom: source, prepare, plan, solve, finish."""

import inspect
import logging
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from pcakit._base import InputError
from pcakit._base.errors import StrayCellError
from pcakit._base.memory import using_budget
from pcakit._base.silence import silenced
from pcakit._fit.finish import check_count, check_enough_rows, finish, make_goal, wanted_count
from pcakit._fit.first_pass import Planner, first_pass, from_sums
from pcakit._fit.iterative import fit_iteratively
from pcakit._fit.job import Job
from pcakit._fit.observed import with_observed_columns
from pcakit._fit.options import Options
from pcakit._fit.pairwise import solve_pairwise
from pcakit._fit.presets import READING, on_reading, taking_presets
from pcakit._fit.records import as_model, training_of
from pcakit._fit.robust import screened
from pcakit._fit.rounding import with_rounding
from pcakit._fit.solved import Solved
from pcakit._fit.training import for_training
from pcakit._formats import open_table
from pcakit._model import Model, Training
from pcakit._operator import PreparedMatrix, Reader, Survey, fits_float32
from pcakit._prepare import Fill, Moments, Pipeline
from pcakit._solvers import Solution, plan, solve
from pcakit._sources import ColumnFinder, Columns, Table, choose_variables, nearest
from pcakit._sources.vectors import check_aligned

_log = logging.getLogger("pcakit")
_MOST_REFITS, _ROUGH_TOL = 5, 0.1


@taking_presets
def fit(
    data: Any,
    n_components: int | float | None = None,
    *,
    scale: bool | Literal["pareto", "binomial"] | ArrayLike | None = None,
    center: bool = True,
    columns: Columns | None = None,
    exclude: Columns | None = None,
    weights: str | ArrayLike | None = None,
    ddof: float = 1,
    missing: Literal["mean", "drop", "iterative", "pairwise", "error"] | None = None,
    normalize: float | Literal["median", "ratios", "clr", "l2", "snv"] | None = None,
    log1p: bool = False,
    top_variable: int | None = None,
    rank_by: Literal["variance", "dispersion", "vst"] | None = None,
    batch: Columns | ArrayLike | None = None,
    clip: float | None = None,
    min_observed: float | None = None,
    regress_out: Columns | ArrayLike | None = None,
    protect: Columns | ArrayLike | None = None,
    hold_out: str | os.PathLike[str] | Iterable[Any] | None = None,
    categorical: Columns | bool | None = None,
    robust: bool = False,
    preset: Literal["single-cell", "bulk-rna", "genotypes"] | None = None,
    solver: Literal["auto", "covariance", "gram", "krylov", "svd"] = "auto",
    tol: float | None = None,
    max_passes: int | None = None,
    memory: str | float | None = None,
    threads: int | None = None,
    device: str | None = None,
    random_state: "int | np.random.Generator | np.random.RandomState | None" = 0,
    progress: bool = False,
) -> Model:
    """Find the directions of greatest variance in the rows of `data`.

    The data are never changed, and large ones are never copied or made dense. They are prepared in the
    order: code categories, normalise, log, select, fill, regress out, centre, scale, clip.

    Parameters
    ----------
    data : array, sparse matrix, frame, tensor, Dask collection, AnnData, batches, path or result of `scan`
        Rows are observations. Columns of text, categories and dates are labels, unless `categorical`.
    n_components : int or float, optional
        A count, or a share of the variance in (0, 1) to keep at least. The default is
        min(n_rows − 1, n_variables, 50).
    scale : bool, "pareto", "binomial" or vector, optional
        Divide each variable by its standard deviation (True), by the root of that ("pareto"), by
        √(2p(1 − p)) with p half its mean ("binomial"), or by your own numbers. The default is no scaling,
        or "binomial" for a file of genotypes.
    center : bool
        Subtract each variable's mean.
    columns, exclude : name, range or position, or several, optional
        The variables to use and to leave out: names, ranges such as "Jan:Dec", or 0-based positions.
    weights : vector or a column's name, optional
        A weight counts as that many rows.
    ddof : float
        Variances are divided by the number of rows, or the sum of the weights, less this.
    missing : "mean", "drop", "iterative", "pairwise" or "error", optional
        Fill missing values (NaN or null) with the column's mean, leave their rows out, estimate them from the rest
        of their rows, take each covariance from the rows that have both variables, or refuse them. The default fills
        them with the mean and warns.
    normalize : float, "median", "ratios", "clr", "l2" or "snv", optional
        Rescale each row of counts to this total, or to the median total; divide it by DESeq2's size factor; take
        ln(1 + x) less the row's mean of it; bring it to unit length; or standardise it, as for spectra.
    log1p : bool
        Replace x by ln(1 + x).
    top_variable : int, optional
        Keep only this many variables, those that vary most.
    rank_by : "variance", "dispersion" or "vst", optional
        How `top_variable` ranks: by the variance after any logarithm, which is the default; or for counts as scanpy's
        flavours "seurat" and "seurat_v3" do.
    batch : columns, or a label for each row, optional
        `top_variable` ranks within each batch. That does not remove the batches' effect, as `regress_out` does.
    clip : float, optional
        Limit the scaled values to ± this. They are then centred again.
    min_observed : float, optional
        Leave out the variables that are observed in less than this share of the rows, or in none.
    regress_out, protect : columns, or values with a row for each row, optional
        Covariates whose least-squares effect is removed from every variable; and those whose effect is fitted beside
        them but kept. Labels are categories, and "factor(name)" makes categories of numbers.
    hold_out : row names, or a file of them, optional
        These rows take no part in the fit. `transform` still scores them, and with `unbiased=True` as new rows.
    categorical : columns, or True for all the text ones but the row names, optional
        Analyse these as categories. With `scale=True` that is factor analysis of mixed data, and where there are no
        other variables it is multiple correspondence analysis.
    robust : bool
        Set aside the rows that lie far from a fit of the others. `Model.set_aside` lists them.
    preset : "single-cell", "bulk-rna" or "genotypes", optional
        The field's standard options, where you give no others. A note says what it stood for.
    solver : "auto", "covariance", "gram", "krylov" or "svd"
        "auto" picks by estimated cost. Any solver hands over to a safer one if it cannot reach `tol`.
    tol : float, optional
        The bound on residuals and on the variances' relative errors: by default 1e-4 for float32, float16
        and genotype data, and 1e-6 otherwise.
    max_passes : int, optional
        Stop iterating, and warn, rather than read the data more often than this. The default is 2000, for each
        round of missing="iterative". A solver's unavoidable passes, at most 4 or 5, are made regardless.
    memory : str or number of bytes, optional
        A budget for working memory, such as "500MB". The default is a quarter of the installed memory.
    threads : int, optional
        The default is every core that the process may use.
    device : "cuda", "cuda:N" or "cpu", optional
        Work on this device, a block at a time, through PyTorch or CuPy. The default is where the data live.
    random_state : int or NumPy generator
        Seeds the Krylov solver's start. It moves the result by less than `tol`.
    progress : bool
        Show a progress bar on standard error.

    Returns
    -------
    Model

    Raises
    ------
    InputError
        If the data or an option cannot be used.

    Warns
    -----
    DataWarning
        If missing values were filled without your asking.
    AccuracyWarning
        If `tol` was not reached.

    Examples
    --------
    >>> import pcakit
    >>> model = pcakit.fit([[2, 2], [-2, -2], [1, -1], [-1, 1]])
    >>> model.explained_variance_ratio
    array([0.8, 0.2])
    >>> model.components.round(3)
    array([[ 0.707,  0.707],
           [ 0.707, -0.707]])
    """
    options = Options.of(**{name: value for name, value in locals().items() if name != "data"})
    check_aligned(weights, data)
    return fit_table(open_table(data), options)


def fit_table(table: Table, options: Options) -> Model:
    return fit_whole(table, options)[0]


def fit_whole(table: Table, options: Options) -> tuple[Model, Job]:
    """And the job of the last fit. A preset's first fits only look for regions, and are quick and loose."""
    job = open_job(table, options)
    if options.preset not in READING or table.training_rows is not None:
        return fit_job(job)[0], job
    from pcakit._fit.ownership import Owner, merged, owning_regions

    def owners_in(job: Job) -> tuple[list[Owner], Model | None]:
        if not job.is_small:
            with silenced():
                rough, _ = fit_job(replace(job, options=replace(job.options, tol=_ROUGH_TOL)))
            if found := owning_regions(rough):
                return found, None
        return owning_regions(model := fit_job(job)[0]), model

    owners: list[Owner] = []
    for _ in range(_MOST_REFITS):
        found, model = owners_in(job)
        if not found:
            break
        owners, model = owners + found, None
        job = open_job(table, options, merged(owners))
    model = model or fit_job(job)[0]
    said = on_reading(options.preset, table.request.given, merged(owners))
    return replace(model, notes=(said, *model.notes)), job


def open_job(table: Table, options: Options, regions: Sequence[str] = ()) -> Job:
    """The source: the table's variables and weights, with whatever else the steps need of it."""
    with using_budget(options.memory):
        return _opened(*for_training(table, options, regions))


def _opened(table: Table, options: Options) -> Job:
    weights, steps = options.weights, options.steps
    side_columns = [column for step in steps for column in step.side_columns(table)]
    if isinstance(weights, str):
        table.check_weights_column(weights := ColumnFinder(table).one(weights, "weights"))
        side_columns.append(weights)
    if steps.categories:
        asked = options.columns, options.exclude, side_columns, steps.fill.missing
        categories, table, columns = steps.categories.coded(table, *asked)
        steps = steps.having(categories)
    else:
        columns = choose_variables(table, options.columns, options.exclude, side_columns)
    try:
        source = table.source(columns, weights, options.memory)
    except StrayCellError as error:
        if steps.categories:
            error.args = (error.args[0] + " If its values are categories, name it with the others in categorical=.",)
        raise
    if source.is_remote and options.device is not None and not options.device.is_host:
        raise InputError("device= cannot go with a Dask collection, whose workers fit it on their processors.")
    # Labels are matched by position, and the memory of those two solvers depends on the number of rows.
    if any(step.reads_labels or step.previews for step in steps) or (
        source.is_remote and options.solver in ("gram", "svd")
    ):
        source = source.stored()
    check_enough_rows(source.n_rows)
    if table.kind == "genotypes" and steps.fill.missing is None:
        steps = steps.changed(Fill, missing="mean")
    steps = steps.each(lambda step: step.for_fit(table, columns, source, options.memory))
    job = Job(
        table, columns, source, options if steps == options.steps else replace(options, steps=steps), source.dtype
    )
    job = job if options.min_observed is None else with_observed_columns(job, weights)
    return screened(job, fit_once) if options.robust else job


def fit_job(job: Job) -> tuple[Model, Pipeline]:
    """The model, and its steps as they act on the job's source."""
    with using_budget(job.options.memory):
        return fit_iteratively(job, fit_once) if job.options.steps.fill.missing == "iterative" else fit_once(job)


def fit_once(job: Job, of_factor: Survey | None = None, planner: Planner = plan) -> tuple[Model, Pipeline]:
    """With the survey `of_factor`, the source is not the rows but any R whose RᵀR is their scatter matrix."""
    options, narrow = job.options, job.narrow
    with job.reading() as reader:
        # Prepare: one pass, from which each step learns in turn.
        single = job.suits_float32()
        job, reader = _previewed(job, reader, single)
        options = job.options
        found, first_plan = (of_factor, None) if of_factor else first_pass(job, reader, single, planner)
        check_enough_rows(found.n_rows, found, options.ddof, options.steps.fill.missing == "drop")
        columns = options.steps.keep if options.steps.selects_early else np.arange(job.source.n_columns)
        assert columns is not None
        steps, moments = options.steps.learned(
            Moments(found, found.spread, columns, options.ddof, job.roundoff, reader)
        )
        if steps.selects_early:
            moments = moments._replace(reader=moments.reader.held(single))
        (training, total), d = training_of(job, steps, moments), len(moments.columns)
        matrix = _operator(steps, moments, training, total, of_factor is not None)

        # Plan.
        count = wanted_count(options, found.n_counted, d, narrow, steps.rank)
        check_count(count, found.n_counted, d)
        rank = min(found.n_counted - steps.centre.is_on - steps.rank, int(np.count_nonzero(training.variance)))
        goal = make_goal(options, count._replace(most=min(count.most, rank)), narrow, job.is_small)
        single = single and fits_float32(steps.fill.values, matrix.deviation, matrix.factor, np.array([found.weight]))

        # Solve.
        first = None
        if rank <= 0:
            solution = Solution.of_nothing(d)
        elif steps.fill.missing == "pairwise" and training.n_gaps:
            solution, training, said = solve_pairwise(steps, moments, training, replace(goal, count=count))
            moments, total = moments._replace(notes=(*said, *moments.notes)), float(training.variance.sum())
        else:
            first = from_sums(found, steps, matrix, goal)
            chosen = (first and first_plan) or planner(
                job.problem(matrix.reader, d, goal.count, single), options.solver
            )
            if first is None and first_plan and not first_plan.rounded:
                chosen = with_rounding(chosen, job, matrix.reader, goal)
            if chosen.solver == "krylov" and not fits_float32(
                matrix.deviation, matrix.factor, np.array([found.weight])
            ):
                chosen = chosen._replace(rounded=False)
            _log.debug("Using the %s solver, as %s.", chosen.solver, chosen.reason)
            if chosen.solver != "covariance":
                job.source.expect_many_passes()
            solution = solve(matrix, goal, chosen, first)

        # Finish.
        result = finish(solution, goal, count, steps, training, job.roundoff, reader.resources.n_passes)
        how = matrix, single, of_factor is not None, (first or solution).matrix
        return as_model(Solved(job, steps, moments, training, total, result, *how)), steps


def _previewed(job: Job, reader: Reader, single: bool) -> tuple[Job, Reader]:
    """After any passes that steps need before the first. Chosen genes are then prepared once, and held."""
    if any(step.previews for step in job.options.steps):
        steps, notes = job.options.steps.previewed(reader)
        job = replace(job, options=replace(job.options, steps=steps), notes=(*job.notes, *notes))
    steps = job.options.steps
    return job, reader.through(steps.on_cells()).held(single) if steps.selects_early else reader


def _operator(steps: Pipeline, moments: Moments, training: Training, total: float, is_factor: bool) -> PreparedMatrix:
    # Scaled to a trace of 1, nothing in a solver can overflow.
    factor = 1 / (math.sqrt(total) or 1) / steps.scale.divisors / math.sqrt(moments.divisor)
    factor[training.variance == 0] = 0
    mean, spread = steps.centre.mean, moments.spread
    if is_factor or not steps.centre.is_on:
        return PreparedMatrix(moments.reader, 0 * mean, training.deviation, factor, steps.term())
    remainder = (spread.origin - mean) + spread.offset
    return PreparedMatrix(moments.reader, mean, training.deviation, factor, steps.term(), remainder)


def options_of_fit(data: Any, given: Mapping[str, Any]) -> Options:
    """For a function that passes its keywords on."""
    if unknown := set(given) - set(list(inspect.signature(fit).parameters)[2:]):
        hint = nearest(min(unknown), list(inspect.signature(fit).parameters)[1:])
        raise TypeError(f"{min(unknown)!r} is not an option of pcakit.fit that applies here. {hint}")
    check_aligned(given.get("weights"), data)
    return Options.of(**given)
