"""`fit`: the path from data to a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from pcakit._blocks import DenseBlock
from pcakit._errors import InputError, counted, listed, warn
from pcakit._fit import notes
from pcakit._fit.finish import check_count, finish, is_narrow, make_goal, wanted_count
from pcakit._formats import open_table
from pcakit._model import Layout, Model, Preparation
from pcakit._operator import (
    Cleaning,
    Operator,
    Reader,
    Standardisation,
    Survey,
    fits_float32,
    standardise,
    survey,
)
from pcakit._operator.standardise import check_enough_rows
from pcakit._options import Options
from pcakit._solvers import Count, Goal, Plan, Problem, Solution, plan, solve
from pcakit._sources import Table
from pcakit._sources.columns import ColumnFinder, Columns, choose_variables
from pcakit._threads import Workers
from pcakit._types import Positions

#: Cells up to which float32 sums and early stopping would save too little to be worth their rounding.
_SMALL_CELLS = 500_000
#: Cells up to which limiting BLAS's threads costs more than the fit.
_TINY_CELLS = 5_000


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
    missing: Literal["mean", "drop", "error"] | None = None,
    normalize: float | None = None,
    log1p: bool = False,
    top_variable: int | None = None,
    solver: Literal["auto", "covariance", "gram", "krylov", "svd"] = "auto",
    tol: float | None = None,
    max_passes: int | None = None,
    memory: str | float | None = None,
    threads: int | None = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = 0,
) -> Model:
    """Find the directions of greatest variance in the rows of `data`.

    The data are never changed, and large ones are never copied or made dense. They are prepared in the
    order: normalise, log, select, fill, centre, scale.

    Parameters
    ----------
    data : array, sparse matrix, frame or path, of shape (n_rows, n_columns)
        Rows are observations. Columns of text, categories and dates are labels, not variables.
    n_components : int or float, optional
        A count, or a share of the variance in (0, 1) to keep at least. The default is
        min(n_rows − 1, n_variables, 50).
    scale : bool, "pareto", "binomial" or vector, optional
        Divide each variable by its standard deviation (True), by the root of that ("pareto"), by
        √(2p(1 − p)) with p half its mean ("binomial"), or by your own numbers. The default is no scaling.
    center : bool
        Subtract each variable's mean.
    columns, exclude : name, range or position, or several, optional
        The variables to use and to leave out: names, ranges such as "Jan:Dec", or 0-based positions.
    weights : vector or a column's name, optional
        A weight counts as that many rows.
    ddof : float
        Variances are divided by the number of rows, or the sum of the weights, less this.
    missing : "mean", "drop" or "error", optional
        Fill gaps (NaN or null) with the column's mean, leave their rows out, or refuse them. The default
        fills them and warns.
    normalize : float, optional
        Rescale each row of counts to this total.
    log1p : bool
        Replace x by ln(1 + x).
    top_variable : int, optional
        Keep only this many variables, those of most variance.
    solver : "auto", "covariance", "gram", "krylov" or "svd"
        "auto" picks by estimated cost. Any solver hands over to a safer one if it cannot reach `tol`.
    tol : float, optional
        The bound on residuals and on the variances' relative errors: by default 1e-4 for float32 and
        float16 data, and 1e-6 otherwise.
    max_passes : int, optional
        Stop iterating, and warn, rather than read the data more often than this. The default is 2000.
    memory : str or number of bytes, optional
        A budget for working memory, such as "500MB". The default is a quarter of the installed memory.
    threads : int, optional
        The default is every core that the process may use.
    random_state : int or NumPy generator
        Seeds the Krylov solver's start. It moves the result by less than `tol`.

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
        If gaps were filled without your asking.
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
    options = Options(**{name: value for name, value in locals().items() if name != "data"})
    return fit_table(open_table(data), options)


def fit_table(table: Table, options: Options) -> Model:
    weights = options.weights
    weight_column = ColumnFinder(table).one(weights, "weights") if isinstance(weights, str) else None
    if weight_column is not None:
        table.check_numeric(np.array([weight_column]))
    columns = choose_variables(table, options.columns, options.exclude, weight_column)
    if isinstance(options.scale, np.ndarray) and len(options.scale) != len(columns):
        raise InputError(f"scale has {len(options.scale):,} entries for {counted(len(columns), 'variable')}.")
    source = table.source(columns, weights if weight_column is None else weight_column)
    check_enough_rows(source.n_rows)
    cleaning = Cleaning(options.missing == "drop", options.normalize, options.log1p)
    with Workers(options.threads, limit_blas=source.n_rows * source.n_columns > _TINY_CELLS) as workers:
        reader = Reader(source, cleaning, workers, options.memory, lambda column: table.name(columns[column]))
        try:
            return _Fit(table, columns, reader, options).run()
        finally:
            reader.source.close()


class _Fit:
    def __init__(self, table: Table, columns: Positions, reader: Reader, options: Options) -> None:
        self.table, self.columns, self.reader, self.options = table, columns, reader, options
        self.narrow = is_narrow(reader.source.dtype)
        self.small = reader.source.cells <= _SMALL_CELLS
        self.single = self.narrow and not self.small and (options.tol or 1) >= 1e-5

    def run(self) -> Model:
        reader, options = self.reader, self.options
        found = self._survey()
        n_empty_rows = reader.n_empty_rows
        standard = standardise(
            found,
            center=options.center,
            scale=options.scale,
            ddof=options.ddof,
            top_variable=options.top_variable,
            name=reader.name,
        )
        gaps = found.spread.gaps if standard.keep is None else found.spread.gaps[standard.keep]
        drop_gaps = reader.cleaning.drop_gaps and bool(found.spread.gaps.any())
        fill = standard.fill if gaps.any() else None
        reader.settle(replace(reader.cleaning, drop_gaps=drop_gaps, keep=standard.keep, fill=fill))
        layout, preparation = self._layout(standard.keep), self._preparation(found, standard)

        count = wanted_count(options, found.n_counted, len(standard.mean), self.narrow)
        check_count(count, found.n_counted, len(standard.mean))
        rank_at_most = min(found.n_counted - options.center, int(np.count_nonzero(standard.variance)))
        goal = make_goal(options, count._replace(most=min(count.most, rank_at_most)), self.narrow, self.small)
        solution, said = self._solve(found, standard, goal)
        roundoff = float(np.finfo(reader.source.dtype if self.narrow else float).eps) / 2
        k = count.most if count.share is None else max(1, len(solution.values))
        result = finish(solution, goal, k, preparation, roundoff, reader.n_passes)

        said = [*result.notes, *self._notes_on_table(), *notes.on_rows(found, n_empty_rows, options), *said]
        if fill is not None and options.missing != "drop":
            said.append(notes.on_filling(gaps, layout.variable_name))
            if options.missing is None:
                warn(said[-1])
        scaled = options.scale is not False
        said += notes.on_columns(standard.deviation, standard.variance, scaled, layout.variable_name)
        said += notes.on_row_totals(reader, result.components[0] / standard.scale, standard.fill)
        said += notes.on_null_components(result.shares)
        total = float(standard.variance.sum())
        return Model(
            result.components,
            result.shares * total,
            total,
            found.n_counted,
            tuple(said),
            result.accuracy,
            preparation,
            layout,
        )

    def _plan(self, n_rows: int, n_columns: int, count: Count) -> Plan:
        source, options = self.reader.source, self.options
        problem = Problem(
            n_rows,
            n_columns,
            count,
            source.nbytes * n_columns / source.n_columns,
            None if source.block_kind is DenseBlock else source.density,
            source.axes,
            source.cells * self.reader.cost,
            self.single,
            options.threads,
            options.memory,
            options.max_passes or 1 << 30,
        )
        return plan(problem, options.solver)

    def _survey(self) -> Survey:
        """The first pass. For the covariance solver on dense rows it is usually the only one."""
        source, options = self.reader.source, self.options
        d = min(source.n_columns, options.top_variable or source.n_columns)
        count = wanted_count(options, source.n_rows, d, self.narrow)
        if count.share is None:
            check_count(count, None if source.is_stream else source.n_rows, d)
        solver = self._plan(source.n_rows, d, count).solver
        if solver != "covariance":
            self.reader.source = source.for_many_passes()
        with_scatter = solver == "covariance" and d == source.n_columns and source.block_kind is DenseBlock
        refuse_gaps = options.missing == "error"
        return survey(self.reader, refuse_gaps=refuse_gaps, with_scatter=with_scatter, single=self.single)

    def _solve(self, found: Survey, standard: Standardisation, goal: Goal) -> tuple[Solution, list[str]]:
        d, total, asked = len(standard.mean), standard.variance.sum(), self.options.solver
        if total == 0:
            none = np.zeros(0)
            return Solution(asked.replace("auto", "covariance"), none, np.zeros((0, d)), none, none), []
        # Scaled to a trace of 1, nothing in a solver can overflow.
        factor = np.where(
            standard.variance > 0, 1 / standard.scale / np.sqrt(total) / np.sqrt(standard.divisor), 0
        )
        self.single &= fits_float32(standard.fill, standard.deviation, factor, np.array([found.weight]))
        chosen = self._plan(found.n_rows, d, goal.count)
        gram = found.scatter.finish() if found.scatter else None
        if gram is not None:
            if not standard.centred:
                gram.add_outer(np.sqrt(found.weight) * standard.fill)
            gram.rescale(factor)
            chosen = replace(chosen, solver="covariance")
        # float32 sums that turned out usable still need the float64 rung above them.
        single = self.single or (gram is not None and gram.rounding > 1e-10)
        found.scatter = None
        operator = Operator(
            self.reader,
            found.n_rows,
            standard.mean,
            standard.mean_remainder,
            standard.deviation,
            factor,
            single,
            gram,
        )
        del gram
        solution = solve(operator, goal, chosen)
        if asked in ("auto", solution.solver):
            return solution, []
        return solution, [
            f"The {asked} solver could not reach tol={goal.tol:g} here, so {solution.solver} took over."
        ]

    def _layout(self, keep: Positions | None) -> Layout:
        table, columns = self.table, self.columns
        if keep is not None and not self.options.normalize:
            columns, keep = columns[keep], None  # new rows need only the kept columns
        names = None if table.names is None else tuple(table.names[column] for column in columns)
        return Layout(table.n_columns, columns, names, keep)

    def _preparation(self, found: Survey, standard: Standardisation) -> Preparation:
        options = self.options
        return Preparation(
            standard.mean,
            standard.scale,
            standard.fill,
            standard.deviation,
            standard.variance,
            options.missing,
            options.normalize,
            options.log1p,
            options.ddof,
            found.weight,
            found.weight_squares,
        )

    def _notes_on_table(self) -> Sequence[str]:
        table, said = self.table, list(self.table.notes)
        numeric = table.numeric()
        if self.options.columns is None and len(numeric) < table.n_columns:
            labels = [table.name(column) for column in np.setdiff1d(np.arange(table.n_columns), numeric)]
            said.append(f"Not numeric, so kept as labels and not analysed: {listed(labels)}.")
        return said
