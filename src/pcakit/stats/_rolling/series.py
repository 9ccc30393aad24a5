"""A table whose rows and variables are chosen once, and any run of whose rows can then be fitted."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pcakit._base import DEFAULT_MEMORY, ROWS, Floats, InputError, Positions
from pcakit._findings import Finding
from pcakit._findings.finding import INACCURATE
from pcakit._fit import fit_job, fit_once, open_job
from pcakit._fit.stages.observed import leave_out_unobserved
from pcakit._fit.stages.signs import Earlier
from pcakit._fit.variants.robust import set_aside_far_rows
from pcakit._job import Job, Options
from pcakit._job.weighting import with_settled_weight_kind
from pcakit._model import Result
from pcakit._sources import ArraySource, SliceableSource, Source, Table
from pcakit._sources.subset import SubsetSource
from pcakit._sources.typed_names import as_index
from pcakit._wrappers.subset import SubsetTable

if TYPE_CHECKING:
    import pandas as pd

#: The options that choose rows or variables by their values, which each window must do for itself.
_OF_EACH_WINDOW = ("robust", "min_observed")
#: The share of the budget that a copy of a window's rows may take.
_COPIED_SHARE = 1 / 8


class Series:
    """The table, opened as for one fit. A file is parsed once, and the kind of the weights is settled once."""

    def __init__(self, table: Table, options: Options) -> None:
        _check_has_windows(table, options)
        of_each_window = {name: value for name, value in options.given.items() if name in _OF_EACH_WINDOW}
        of_table = {name: value for name, value in options.given.items() if name not in _OF_EACH_WINDOW}
        table.expect_rereading()
        job = open_job(table, replace(options, given=of_table, robust=False, progress=False))
        job = with_settled_weight_kind(job)

        given = {**job.options.given, **of_each_window}
        self._earlier: Earlier | None = given.pop("signs_like", None)
        self.options = replace(job.options, given=given, robust=options.robust)
        self.source = job.source.stored()
        self.table = job.table
        self.columns = job.columns
        self.n_rows = self.source.n_rows
        self.n_variables = len(job.columns)
        self.job = replace(job, source=self.source, options=self.options)

    def findings(self) -> list[Finding]:
        """What there is to say of the table, from one fit of all of it. That stops where any fit of it would."""
        result = _fitted(replace(self.job, options=replace(self.options, n_components=1)))
        return [finding for finding in result.findings if finding.code != INACCURATE]

    def fit(self, rows: slice, k: int) -> Result:
        """A fit of these rows, without its findings and its sample of rows."""
        table = _Window(self, rows)
        source = table.source(self.columns)
        options = replace(self.options, n_components=k)
        if options.steps.reads_labels:
            options = replace(options, steps=options.steps.for_fit(table, self.columns, source, options.memory))
        return _fitted(replace(self.job, table=table, source=source, options=options, is_rough=True))

    def variables_of(self, result: Result) -> Positions:
        """Where a window's variables lie among those of the table."""
        order = np.argsort(self.columns)
        return order[np.searchsorted(self.columns, result.layout.variable_positions(), sorter=order)]

    def variable_index(self) -> "pd.Index[Any]":
        names = self.table.traits(self.columns).get("typed_names") or list(map(self.table.name, self.columns.tolist()))
        return as_index(names, "variable")

    def first_signs(self, components: Floats) -> Floats:
        """The signs by which to multiply the first window's components, which are rows."""
        signs = None if self._earlier is None else self._earlier.signs_for(components, self.columns)
        return np.ones(len(components)) if signs is None else signs


def _check_has_windows(table: Table, options: Options) -> None:
    if table.origin.field.holds_genotypes:
        raise InputError("rolling is for rows in order, and genotyped samples have none. Use pcakit.fit.")
    if options.steps.has_values_beside(table):
        raise InputError("rolling cannot cut an array of covariates into windows. Give them as columns of the data.")


def _fitted(job: Job) -> Result:
    job = leave_out_unobserved(job)
    if job.options.robust:
        job = set_aside_far_rows(job, fit_once)
    return fit_job(job).result


class _Window(SubsetTable):
    """A run of a series' rows. Its sources have their weights, and come from the numbers that were parsed already."""

    def __init__(self, series: Series, rows: slice) -> None:
        self.wrap(series.table)
        self.rows = np.arange(rows.start, rows.stop)
        self.n_whole = series.n_rows
        self.n_rows = len(self.rows)
        self._series = series
        self._run = rows

    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        series = self._series
        row_weights = series.source.weights_of(ROWS, self._run)
        whole: SliceableSource = series.source.with_weights(None)
        if self._is_worth_a_copy():
            cells = whole.load(ROWS, self._run).toarray()
            if series.job.is_float32:  # on which the tolerance depends
                cells = cells.astype(series.job.dtype)
            if len(columns) < series.n_variables:
                cells = cells[:, np.isin(series.columns, columns)]
            return ArraySource(cells, None, row_weights)
        if len(columns) < series.n_variables:
            whole = self.inner.source(columns, None, memory).stored()
        return SubsetSource(whole, self.rows).with_weights(row_weights)

    def _is_worth_a_copy(self) -> bool:
        source = self._series.source
        is_dense_on_host = source.is_local and not source.block_kind.skips_zeros
        return is_dense_on_host and 8 * self.n_rows * source.n_columns <= _COPIED_SHARE * self._series.options.memory
