"""`fit`, and the stages that it goes through.

    fit                 checks the options, opens the data, and gives the findings as warnings
      fit_table
        open_job        chooses the rows and the variables
        fit_job         fits them once, or in rounds
          fit_once      prepare, plan, solve, finish

The stages are in `stages/`. The fits in `variants/` repeat the plain one, or solve another matrix in its place. They
are handed the functions that they repeat, so that they need not import this module. Each is imported when
a fit needs it, so that the first plain fit does not wait for them.

Within `BudgetAndAdvice`, the option `memory` holds for all code, and an error gives only advice that the options allow.
"""

import os
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from pcakit._findings import give
from pcakit._fit.stages.finish import finish, settle_components
from pcakit._fit.stages.observed import leave_out_unobserved
from pcakit._fit.stages.plan import Planned, plan
from pcakit._fit.stages.prepare import prepare
from pcakit._fit.stages.reading import mark_zeros_as_gaps, start_task
from pcakit._fit.stages.rows import choose_rows
from pcakit._fit.stages.signs import open_earlier_model
from pcakit._fit.stages.solve import Solved, solve_prepared, solve_without_variance
from pcakit._fit.stages.source import open_source
from pcakit._fit.stages.variables import choose_variables, code_categories, find_labels
from pcakit._formats import open_table
from pcakit._job import BudgetAndAdvice, Fitted, Job, Options, Task
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model
from pcakit._options.presets import taking_presets
from pcakit._sources import Columns, Table, comes_once
from pcakit._sources.given_values import check_index_of_weights


@naming_absent_libraries
@taking_presets  # here, since only a wrapper can tell an option that was given from one left at its default
def fit(
    data: Any,
    n_components: int | float | None = None,
    *,
    scale: bool | Literal["pareto", "binomial"] | ArrayLike | None = None,
    center: bool = True,
    dim: str | int | Sequence[str | int] | None = None,
    columns: Columns | None = None,
    exclude: Columns | None = None,
    as_is: bool = False,
    weights: str | ArrayLike | None = None,
    weight_kind: Literal["counts", "relative"] | None = None,
    column_weights: Literal["area", False] | ArrayLike | None = None,
    ddof: float = 1,
    missing: Literal["mean", "drop", "iterative", "pairwise", "low", "error"] | None = None,
    normalize: float | Literal["median", "ratios", "vst", "clr", "l2", "snv"] | None = None,
    pseudocount: float | None = None,
    log1p: bool = False,
    derivative: tuple[int, int] | None = None,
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
    preset: Literal["single-cell", "bulk-rna", "proteomics", "genotypes"] | None = None,
    signs_like: Model | str | os.PathLike[str] | None = None,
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
    order: code categories, normalise, log, differentiate, select, fill, regress out, centre, scale, clip, weight.

    Parameters
    ----------
    data : array, sparse matrix, frame, tensor, Dask or xarray object, AnnData, batches, path or result of `scan`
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
    dim : name or number of a dimension, or several, optional
        The dimensions that count the rows, in an array of any rank, a grid or a raster. The others are the variables,
        and results come back in the data's shape. By default a time coordinate counts the rows, or a raster's pixels.
    columns, exclude : name, range or position, or several, optional
        The variables to use and to leave out: names, ranges such as "Jan:Dec", or 0-based positions.
    as_is : bool
        Take the whole table as it stands. Otherwise, in a file or a frame, ids, dates and class codes are labels,
        totals are no observations, and a sign of a misreading, such as a far value of -999, stops the fit.
    weights : vector or a column's name, optional
        A weight for each row. With `dim` the weights may have the rows' shape.
    weight_kind : "counts" or "relative", optional
        A weight counts as that many rows, as NumPy's `fweights`; or only the weights' ratios matter, as with its
        `aweights`. By default whole numbers are counts, and others are relative.
    column_weights : vector, array, "area" or False, optional
        A weight on each variable's variance, after any scaling. It may be 0. The default is "area" for a grid with
        latitudes, which weights each cell by its area, and otherwise none.
    ddof : float
        Variances are divided by the number of rows less this.
    missing : "mean", "drop", "iterative", "pairwise", "low" or "error", optional
        By default the covariances are estimated from the observed values, a row's missing values (NaN or null) are
        estimated from the rest of it, a blank row is left out, and a warning says so. Or fill them with the column's
        mean, leave their rows out, estimate them by iterative PCA, take each covariance as R does, fill them with a
        low value as below detection, or refuse them.
    normalize : float, "median", "ratios", "vst", "clr", "l2" or "snv", optional
        Rescale each row of counts to this total, or to the median total; divide it by DESeq2's size factor; do that
        and take DESeq2's variance-stabilising transform; take centred log-ratios; bring it to unit length; or
        standardise it, as for spectra.
    pseudocount : float, optional
        What "clr" adds before the logarithm. The default is 1 for counts. For other values it is the smallest above 0,
        or nothing if none is 0.
    log1p : bool
        Replace x by ln(1 + x).
    derivative : (order, window), optional
        Take this Savitzky–Golay derivative along the variables, as of spectra, over an odd window of them. The
        polynomial has the degree max(2, order), as in `scipy.signal.savgol_filter`. Order 0 only smooths.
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
        them but kept. Labels are categories, and "factor(name)" makes categories of numbers. If the rows have dates,
        "time" is a linear trend, and "time.month", "time.dayofyear" or "time.hour" a cycle.
    hold_out : row names, or a file of them, optional
        These rows take no part in the fit. `transform` still scores them, and with `unbiased=True` as new rows.
    categorical : columns, or True for all the text ones but the row names, optional
        Analyse these as categories. With `scale=True` that is factor analysis of mixed data, and where there are no
        other variables it is multiple correspondence analysis.
    robust : bool
        Set aside the rows that lie far from a fit of the others. `Model.set_aside` lists them.
    preset : "single-cell", "bulk-rna", "proteomics" or "genotypes", optional
        The field's standard options, where you give no others. A note says what it stood for.
    signs_like : Model, fitted PCA or path, optional
        Give each component the sign with which it agrees with this earlier model's, so that a refit does not flip.
    solver : "auto", "covariance", "gram", "krylov" or "svd"
        "auto" picks by estimated cost. Any solver hands over to a safer one if it cannot reach `tol`.
    tol : float, optional
        The bound on residuals and on the variances' relative errors: by default 1e-4 for float32, float16
        and genotype data, and 1e-6 otherwise.
    max_passes : int, optional
        Stop iterating, and warn, rather than read the data more often than this. The default is 2000, for each
        round of missing="iterative". A solver's unavoidable passes, at most 4 or 5, are made regardless.
        With more than 1, all the batches of a generator are kept in a temporary file, even if one pass would do.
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
        If columns or rows were set aside, values are missing, or anything else may spoil the result.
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
    keywords = dict(locals())  # every parameter, as `_options/table.py` lists them
    del keywords["data"]
    options = Options.of(**keywords)
    check_index_of_weights(weights, data)
    if type(data) is not np.ndarray and comes_once(data):
        from pcakit._fit.variants.stream import fit_stream  # late, since only a stream needs its sources

        result = fit_stream(data, options, open_job, fit_job)
    else:
        with BudgetAndAdvice(options):
            table = open_table(data, options.given.get("dim"))
        result = fit_table(table, options).result
    give(result.findings)
    return Model(result)


def fit_table(table: Table, options: Options) -> Fitted:
    """Fits a table. The result holds the findings, and it is for the caller to give them as warnings."""
    if not searches_for_regions(table, options):
        return fit_job(open_job(table, options))
    from pcakit._fit.variants.genotypes import fit_without_regions  # late, since it imports Polars

    return fit_without_regions(table, options, open_job, fit_job)


def searches_for_regions(table: Table, options: Options) -> bool:
    """Whether to refit without any region of the genome, such as the MHC, that has a component to itself.

    The genotype preset does that. A table that comes from an earlier fit is without them already.
    """
    return options["preset"] == "genotypes" and not table.origin.comes_from_fit


def open_job(table: Table, options: Options, regions: Sequence[str] = ()) -> Job:
    """Chooses the rows and the variables to fit. Of genotypes, it leaves out these regions of the genome."""
    task = start_task(table, options, regions)  # after which the options also say what holds the data
    with BudgetAndAdvice(task.options):
        task = mark_zeros_as_gaps(task)  # only for preset="proteomics"
        task = choose_rows(task)
        task = find_labels(task)
        task = code_categories(task)  # only for `categorical`
        task = choose_variables(task)
        if "signs_like" in options.given:
            task = open_earlier_model(task)
        job = open_source(task) if task.table.origin.shape is None else _open_cells(task)
        job = leave_out_unobserved(job)  # only for `min_observed`
        if not job.options.robust:
            return job
        from pcakit._fit.variants.robust import set_aside_far_rows

        return set_aside_far_rows(job, fit_once)  # which takes rough fits to find them


def _open_cells(task: Task) -> Job:
    """`open_source` for data with a shape, whose cells may have areas, and may be always missing."""
    from pcakit._fit.stages.shapes import leave_out_blank_cells, settle_cells, stream_whole_pixels

    job = open_source(settle_cells(task))
    job = leave_out_blank_cells(job)
    return stream_whole_pixels(job)


def fit_job(job: Job) -> Fitted:
    """Fits an opened job: once, or in rounds that estimate its missing values. Refits start here."""
    with BudgetAndAdvice(job.options):
        if job.options.steps.missing == "iterative":  # the steps have the last word, since a refit may change it
            from pcakit._fit.variants.iterative import fit_iteratively

            return fit_iteratively(job, fit_once)
        return fit_once(job)


def fit_once(job: Job) -> Fitted:
    """Finds the components of the job's rows and variables. Each stage's record holds all that the next one needs."""
    with job.open_reader() as reader:
        prepared = prepare(job, reader)  # the first pass, from which the steps learn
        planned = plan(prepared)  # how many components, and how accurately
        solved = solve(planned)  # the eigenpairs
        outcome = settle_components(solved)  # their signs, any null ones, and the verdict on accuracy
        result = finish(outcome)  # what the model keeps, with its sample of rows and its findings
        if job.table.origin.field.holds_genotypes:
            from pcakit._fit.variants.genotypes import finish_genotypes  # late, since it imports Polars

            result = finish_genotypes(result, outcome)
    # The result's steps are for new rows. A refit needs them as they act on this job's source.
    return Fitted(result=result, steps=outcome.steps, job=job)


def solve(planned: Planned) -> Solved:
    """Finds the eigenpairs. Where values are missing, they may be those of an estimated matrix."""
    prepared = planned.prepared
    if planned.has_no_variance:
        return solve_without_variance(planned)
    if prepared.steps.missing == "pairwise" and prepared.training.n_gaps:
        from pcakit._fit.variants.pairwise import solve_pairwise

        return solve_pairwise(planned)
    if prepared.has_unfilled_gaps:  # by default, covariances are then estimated from the observed cells
        from pcakit._fit.variants.gaps.solving import solve_around_gaps

        return solve_around_gaps(planned)
    if prepared.first.sums.pair_shares is not None:
        from pcakit._fit.variants.gaps.solving import solve_from_first_sums

        return solve_from_first_sums(planned)
    return solve_prepared(planned)
