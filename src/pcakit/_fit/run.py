"""One fit, step by step: survey, standardise, plan, solve, and write up."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Self

import numpy as np

from pcakit._blocks import DenseBlock, SparseBlock
from pcakit._errors import InputError, warn
from pcakit._fit import notes
from pcakit._fit.calibration import row_squares
from pcakit._fit.finish import Finished, check_count, finish, make_goal, wanted_count
from pcakit._fit.records import layout_of, preparation_of
from pcakit._model import Model, Preparation, Spectrum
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
from pcakit._operator.gaps import CellFills
from pcakit._operator.gram import ROUNDOFF
from pcakit._options import Options
from pcakit._progress import progress_bar
from pcakit._solvers import Count, Goal, Plan, Problem, Solution, plan, solve
from pcakit._sources import Source, Table
from pcakit._sources.base import is_narrow
from pcakit._threads import Workers
from pcakit._types import Floats, Positions
from pcakit._wording import counted

#: Cells up to which float32 sums and early stopping would save too little to be worth their rounding.
_SMALL_CELLS = 500_000
#: Cells, and rows or columns, up to which BLAS starts no threads, and limiting them would cost more than the fit.
_TINY_CELLS, _TINY_SIDE = 100_000, 64
#: A guess at how many cores a device is worth, for the planner.
_DEVICE_CORES = 64
_NO_BAR = nullcontext()


class Run:
    """`source` holds these `columns` of `table`, or, if `is_factor`, any R whose RᵀR is their scatter matrix."""

    def __init__(
        self,
        table: Table,
        columns: Positions,
        source: Source,
        options: Options,
        *,
        is_factor: bool = False,
        fills: CellFills | None = None,
    ) -> None:
        if isinstance(options.scale, np.ndarray) and len(options.scale) != len(columns):
            raise InputError(f"scale has {len(options.scale):,} entries for {counted(len(columns), 'variable')}.")
        self._table, self._columns, self._options, self._is_factor = table, columns, options, is_factor
        self._dtype = table.dtype(columns) if is_factor else source.dtype
        self._narrow = is_narrow(self._dtype)
        self._roundoff = float(np.finfo(self._dtype).eps) / 2 if self._narrow else ROUNDOFF
        self._small = source.cells <= _SMALL_CELLS
        self._single = is_narrow(source.dtype) and not self._small and (options.tol or 1) >= 1e-5
        shorter, longer = sorted((source.n_rows, source.n_columns))
        # The last variances of a nearly square table are too small for float32 sums, whatever the data.
        self._single &= not (longer < 1.5 * shorter and (options.n_components or 0) > 0.8 * shorter)
        workers = Workers(options.threads, limit_blas=shorter > _TINY_SIDE or shorter * longer > _TINY_CELLS)
        cleaning = Cleaning() if is_factor else options.cleaning()._replace(cells=fills)
        self._bar = progress_bar("Fitting") if options.progress else _NO_BAR
        self._reader = Reader(
            source, cleaning, workers, options.memory, lambda column: table.name(columns[column]), 0, options.device
        )
        if not self._reader.device.is_host:
            self._single = False

    def __enter__(self) -> Self:
        self._reader.on_block = self._bar.__enter__()
        self._reader.workers.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._reader.workers.__exit__()
        finally:
            self._reader.source.close()
            self._bar.__exit__(None, None, None)

    def survey(self) -> Survey:
        """The first pass. For the covariance solver on dense rows it is usually the only one."""
        source, options = self._reader.source, self._options
        d = min(source.n_columns, options.top_variable or source.n_columns)
        d = d if options.keep is None else len(options.keep)
        count = wanted_count(options, source.n_rows, d, self._narrow)
        check_count(count, None if source.is_stream else source.n_rows, d)
        self._first_plan = self._plan(source.n_rows, d, count)
        with_scatter = (
            self._first_plan.solver == "covariance" and d == source.n_columns and source.block_kind is DenseBlock
        )
        if not with_scatter or source.n_rows < 4 * d:
            source.expect_many_passes()
        refuse_gaps = options.missing == "error"
        return survey(self._reader, refuse_gaps=refuse_gaps, with_scatter=with_scatter, single=self._single)

    def model(self, found: Survey) -> Model:
        reader, options = self._reader, self._options
        on_rows = notes.on_rows(found, options)
        standard = standardise(
            found,
            center=options.center,
            scale=options.scale,
            ddof=options.ddof,
            top_variable=options.top_variable,
            keep=options.keep,
            cell_error=8 * self._roundoff if options.normalize else 0,
            name=reader.name,
        )
        layout = layout_of(self._table, self._columns, standard.keep, options)
        preparation = preparation_of(found, standard, options, self._narrow)
        gaps = found.spread.gaps if standard.keep is None else found.spread.gaps[standard.keep]
        drop_gaps = reader.cleaning.drop_gaps and preparation.n_gaps > 0
        fill = standard.fill if preparation.n_gaps and gaps.any() else None
        reader.settle(reader.cleaning._replace(allele_counts=False, drop_gaps=drop_gaps, keep=standard.keep, fill=fill))
        result = self._components(found, standard, preparation)

        said = [*result.notes, *self._table.notes, *notes.on_device(reader, options)]
        if self._table.kind == "table":
            said += notes.on_table(self._table, self._dtype, standard.fill, options)
            if self._table.labelled and not self._is_factor and options.columns is None:
                said += notes.on_codes(reader)
        said += on_rows
        if fill is not None and options.missing != "drop":
            said.append(notes.on_filling(gaps, layout.variable_name, self._table.kind))
            if options.missing is None:
                warn(said[-1])
        scaled = options.scale is not False
        said += notes.on_columns(standard.deviation, standard.variance, scaled, layout.variable_name, self._table.kind)
        if not self._is_factor and self._table.kind in ("table", "cells"):
            said += notes.on_row_totals(reader, result.components[0] / standard.scale, standard.fill)
        said += notes.on_null_components(result.shares)
        said += notes.on_close_components(result.shares, result.tail.values, found.effective_rows)
        total = float(standard.variance.sum())
        variances = result.shares * total
        return Model(
            result.components,
            variances,
            total,
            found.n_counted,
            tuple(said),
            result.accuracy,
            preparation,
            layout,
            Spectrum(
                result.tail.values * total,
                result.tail.variance * total,
                *self._row_squares(found, standard, result),
                options.count_given,
            ),
        )

    def _row_squares(self, found: Survey, standard: Standardisation, result: Finished) -> tuple[Floats, Floats]:
        """Wide data say too little about their own spectrum for outlier limits, so some rows' sizes are kept."""
        (k, d), source = result.components.shape, self._reader.source
        # Until it is reduced, a factor of unweighted rows is those rows, centred.
        has_rows = not self._is_factor or source.n_rows == found.weight == found.weight_squares
        if not has_rows or found.effective_rows >= 2 * d:
            return np.zeros((0, k + 1)), np.zeros(0)
        if self._is_factor:
            standard = replace(standard, mean=0 * standard.mean)
        single = self._single and bool(result.shares.sum() < 0.99)  # Q is a difference, so it needs the digits
        return row_squares(self._reader, source.stored(), standard, result.components, found.weight, single)

    def _components(self, found: Survey, standard: Standardisation, preparation: Preparation) -> Finished:
        options, d = self._options, len(standard.mean)
        count = wanted_count(options, found.n_counted, d, self._narrow)
        check_count(count, found.n_counted, d)
        rank_at_most = min(found.n_counted - options.center, int(np.count_nonzero(standard.variance)))
        goal = make_goal(options, count._replace(most=min(count.most, rank_at_most)), self._narrow, self._small)
        solution = self._solve(found, standard, goal) if rank_at_most else Solution.of_nothing(d)
        result = finish(solution, goal, count, preparation, self._roundoff, self._reader.n_passes)
        if rank_at_most and options.solver not in ("auto", solution.solver):
            result.notes.append(
                f"The {options.solver} solver could not reach tol={goal.tol:g} here, so {solution.solver} took over."
            )
        return result

    def _plan(self, n_rows: int, n_columns: int, count: Count) -> Plan:
        source, options = self._reader.source, self._options
        problem = Problem(
            n_rows,
            n_columns,
            count,
            source.nbytes * n_columns / source.n_columns,
            source.density if source.block_kind is SparseBlock else None,
            source.axes,
            source.cells * self._reader.cost,
            self._single,
            options.threads if self._reader.device.is_host else _DEVICE_CORES,
            options.memory,
            options.max_passes or 1 << 30,
            source.on_disk,
            self._reader.stays_packed,
        )
        return plan(problem, options.solver)

    def _solve(self, found: Survey, standard: Standardisation, goal: Goal) -> Solution:
        # Scaled to a trace of 1, nothing in a solver can overflow.
        factor = 1 / standard.scale / np.sqrt(standard.variance.sum()) / np.sqrt(standard.divisor)
        factor[standard.variance == 0] = 0
        single = self._single
        self._single = single and fits_float32(standard.fill, standard.deviation, factor, np.array([found.weight]))
        n_rows, mean, remainder = found.n_rows, standard.mean, standard.mean_remainder
        if self._is_factor:
            n_rows, mean, remainder = self._reader.source.n_rows, 0 * mean, 0 * mean
        operator = Operator(self._reader, n_rows, mean, remainder, standard.deviation, factor, self._single)
        operator.known_gram, found.scatter = found.scatter.finish() if found.scatter else None, None
        if operator.known_gram is not None:
            if not standard.centred:
                operator.known_gram.add_outer(np.sqrt(found.weight) * standard.fill)
            operator.known_gram.rescale(factor)
            operator.single, chosen = single, self._first_plan
        else:
            chosen = self._plan(n_rows, len(mean), goal.count)
        if chosen.solver != "covariance":
            self._reader.source.expect_many_passes()
        return solve(operator, goal, chosen)
