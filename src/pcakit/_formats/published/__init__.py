"""A covariance or correlation matrix as it is printed: whole or one triangle, perhaps beside means and deviations.

`lines` splits the file's rows into labels and numbers, `summaries` sets the means and deviations apart, and `matrix`
puts each entry in its place. Throughout, `kind` is "covariance" or "correlation".
"""

import os
from pathlib import Path
from typing import Any

import numpy as np

from pcakit._base import InputError, counted
from pcakit._findings import advise
from pcakit._formats.paths import expand
from pcakit._formats.published.lines import layouts, split_lines
from pcakit._formats.published.matrix import FOR_RAW_DATA, WHOLE, Published, matrix_of_lines
from pcakit._formats.registry import format_of
from pcakit._formats.remote import Copies
from pcakit._formats.scan import scan
from pcakit._formats.scanning.files import Spool
from pcakit._options.table import checked
from pcakit._sources import Table


def read_matrix(file: str, kind: str, **options: Any) -> Published:
    """The matrix in a file. Each way to read the file is tried in turn, since a wrong one gives no square."""
    file, *others = expand([file])
    options = checked({name: value for name, value in options.items() if value is not None})
    if others:
        raise InputError(f"A matrix is one file, and {file!r} comes with {len(others):,} more. Name one.")
    name = "standard input" if file == "-" else file
    # The copy of a URL or of a pipe lasts as long as `copies` or `spool` does.
    copies = Copies()
    local_file = copies.local(file)
    path = Path(local_file)
    if not (os.path.isfile(local_file) or os.path.isdir(local_file)):
        spool = Spool(local_file)
        path = spool.path

    form = format_of(path, name, {"sep": None})  # with any option, text is not taken for word vectors
    form.check_options(name, options)
    failures = []
    if form.name in ("text", "spreadsheet"):
        for rows in form.load_reader().cells(path, name, **options):
            for header, body in layouts(split_lines(rows, options.get("na", ()))):
                try:
                    return _checked(matrix_of_lines(header, body, kind, options.get("decimal")), kind)
                except InputError as error:
                    failures.append(error.args[0])
    try:
        if failures:
            raise InputError(failures[0])
        table = scan(path, **options, totals=False, transpose=False)
        return _checked(_matrix_of_table(table), kind)
    except InputError as error:
        raise InputError(f"{name!r} is not a {kind} matrix. " + error.args[0]) from None


def _matrix_of_table(table: Table) -> Published:
    """The whole matrix that a table's columns of numbers hold."""
    id_columns = [] if table.id_column is None else [table.id_column]
    columns = np.setdiff1d(table.numeric(), id_columns)
    if table.n_rows <= 10 * len(columns):  # a guess, for a stream
        matrix = np.concatenate([part.to_array() for part in table.parts(columns)])
        if len(matrix) == len(columns):
            names = None if table.names is None else [table.name(column) for column in columns]
            return Published(matrix=matrix, names=names, shape=WHOLE)
    raise InputError(f"Its rows are not as many as its {counted(len(columns), 'column')} of numbers. {FOR_RAW_DATA}")


def _checked(published: Published, kind: str) -> Published:
    """The same matrix, unless it cannot be the correlation matrix that it is said to be."""
    if kind != "correlation":
        return published
    if not np.allclose(published.matrix.diagonal(), 1):
        raise InputError("Its diagonal is not all 1.", advise("If it holds variances, use", matrix="covariance"))
    largest = np.nanmax(np.abs(published.matrix))
    if largest > 1 + 1e-9:
        raise InputError(f"It has the entry {largest:g}, and a correlation lies from -1 to 1. Correct it.")
    return published
