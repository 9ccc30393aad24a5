"""The part of a table that a fit sees: without the rows held out, and through a preset's filters."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pcakit._base import InputError, option
from pcakit._fit.choosing import is_screened
from pcakit._fit.options import Options
from pcakit._formats.request import Request
from pcakit._formats.row_filters import with_rows
from pcakit._options.clashes import COVARIATE_VALUES, DASK, refuse_clashes
from pcakit._sources import NO_COLUMNS, ColumnFinder, Table
from pcakit._sources.base import check_one_for_each_row
from pcakit._wrappers.subset import SubsetTable


def as_read(table: Table, options: Options) -> tuple[Table, Options]:
    """A scanned table is opened again where an option of `fit` bears on its rows."""
    request = table.origin.request
    if request is None or not table.origin.field.is_free_form or table.origin.training_rows is not None:
        return table, options
    if options["as_is"] and not request.as_is:
        request = replace(request, as_is=True)
    if options.hold_out and not request.spared and any(finding.code == "totals" for finding in table.notes):
        request = replace(request, spared=options.hold_out)
    if request.is_turned_by_content and options.columns is not None and not _has_columns(table, options.columns):
        request = request.having(transpose=False)  # the user has named the file's own
    elif table.origin.is_transposed and options.exclude:
        request, options = _without_file_columns(request, table, options)
    return table if request is table.origin.request else request.open(), options


def _has_columns(table: Table, columns: Any) -> bool:
    try:
        ColumnFinder(table).many(columns, "columns")
    except InputError:
        return False
    return True


def _without_file_columns(request: Request, table: Table, options: Options) -> tuple[Request, Options]:
    """In a transposed table, `exclude` may name the file's own columns, which are rows or are left out already."""
    known, exclude = ColumnFinder(table).positions, list[Any](options.exclude or ())
    if not (others := [key for key in exclude if isinstance(key, str) and key not in known]):
        return request, options
    rows = {str(name) for part in table.parts(NO_COLUMNS) if part.row_names is not None for name in part.row_names}
    removed, no_rows = [key for key in others if key in rows], {*request.annotation, *request.options.get("remove", ())}
    if removed:
        request = request.having(remove=(*request.options.get("remove", ()), *removed))
    return request, replace(options, exclude=[key for key in exclude if key not in rows | no_rows or key in known])


def for_training(table: Table, options: Options, regions: Sequence[str] = ()) -> tuple[Table, Options]:
    """The table without these regions too, and the options as they apply to the rows that are left."""
    if table.origin.training_rows is not None:
        return table, options
    if table.origin.field.holds_calls:
        from pcakit._formats.genotypes import for_fit

        extra = {"exclude_regions": regions} | ({"hold_out": options.hold_out} if options.hold_out else {})
        defaults = for_fit.preset_filters(table, options["preset"])
        if options["as_is"] or options.columns is not None:
            defaults = {"autosomes": 0} | defaults
        own, n_rows = for_fit.for_training(table, defaults, extra), table.n_rows
        options = _with_columns_of(own, table, options)
    else:
        # A table that was scanned is without its totals already. Values beside a frame have one for each of its rows.
        drops_totals = is_screened(table, options) and table.origin.request is None and table.origin.holder is not DASK
        drops_totals = drops_totals and not options.steps.has_values_beside(table)
        if not (drops_totals or options.hold_out):
            return table, options
        own = with_rows(table, {"hold_out": options.hold_out} if options.hold_out else {}, drops_totals)
        if not isinstance(own, SubsetTable):
            return own, options
        own.amend_origin(training_rows=own.rows)
        n_rows = own.n_whole
    if own.origin.training_rows is None or own.n_rows == n_rows:
        return own, options
    if isinstance(weights := options.weights, np.ndarray):
        check_one_for_each_row(weights, n_rows)
        options = replace(options, weights=weights[own.origin.training_rows])
    refuse_clashes({**options.given, COVARIATE_VALUES: options.steps.has_values_beside(table)})
    return own, options


def _with_columns_of(filtered: Table, table: Table, options: Options) -> Options:
    """`columns` and `exclude` mean those of the table that the user gave."""
    if filtered.n_columns == table.n_columns or (options.columns is None and options.exclude is None):
        return options
    finder, left = ColumnFinder(table), ColumnFinder(filtered).positions

    def moved(name: str) -> Any:
        if (given := getattr(options, name)) is None:
            return None
        return [left[variant] for variant in map(table.name, finder.many(given, name)) if variant in left]

    if (columns := moved("columns")) == []:
        raise InputError(
            "The filters leave none of the variants that ",
            option("columns"),
            " names. Loosen them, or use ",
            option("extract"),
            ".",
        )
    return replace(options, columns=columns, exclude=moved("exclude") or None)
