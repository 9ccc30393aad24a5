"""A file turned over, so that its columns are the observations."""

import re

import numpy as np
import polars as pl

from pcakit._base import InputError, listed, tuning
from pcakit._formats.arrays.matrices import StoredTable
from pcakit._formats.stacked import is_sparse
from pcakit._sources import MemoryTable, Table, distinct
from pcakit._sources.disk import Spill

_GENE_HEADING = re.compile(r"(?i)(gene|probe|feature|entrez|otu|variable|wavelength)?[ _.]?(id)?(?<=.)")
#: How featureCounts begins its tables.
_FEATURE_COUNTS = ["Geneid", "Chr", "Start", "End", "Strand", "Length"]


def transposed(table: Table, file: str) -> Table:
    """Its rows become the variables, named by the row names, and its numeric columns the observations."""
    if table.kind != "table":
        raise InputError(f"{file!r} is always read with a row for each observation. Leave out transpose=True.")
    if isinstance(table, MemoryTable):
        turned: Table = type(table)(vars(table)["matrix" if is_sparse(table) else "array"].T)  # type: ignore[call-arg]
        turned.description, turned.notes = f"{table.description}, transposed", table.notes
        return turned
    if table.id_column is None and _GENE_HEADING.fullmatch(table.name(0)):
        table.id_column = 0  # also where the ids are numbers
    names_in_file = [table.name(column) for column in range(table.n_columns)]
    annotation = range(1, 6) if names_in_file[:6] == _FEATURE_COUNTS else ()
    columns = np.setdiff1d(table.numeric(), [*annotation, *([] if table.id_column is None else [table.id_column])])
    others = np.setdiff1d(np.arange(table.n_columns), columns)
    if not len(columns):
        raise InputError(f"{file!r} has no column of numbers to transpose. Check how it is separated.")
    key = others[:1] if table.id_column is None else np.array([table.id_column])
    spill, names = Spill(len(columns), table.dtype(columns), tuning.TRANSPOSED_BYTES), []
    for part in table.parts(columns, key):
        spill.add(part.to_array())
        names += [name or "" for series in part.labels for name in series.cast(pl.String)]
    result = StoredTable(spill.array().T)
    result.names, notes = distinct(names) if len(key) else (None, [])
    if unused := [table.name(column) for column in np.setdiff1d(others, key)]:
        notes.append(f"Not observations, so left out in transposing: {listed(unused)}.")
    if not len(key) and table.names is not None:
        notes.append(f"{table.name(0)!r} was taken as an observation. If it names the variables, use id_column=.")
    result.notes, result.description = [*table.notes, *notes], f"{table.description}, transposed"
    result.labelled = table.labelled
    if table.names is not None:
        result.index = pl.Series("sample", [table.names[column] for column in columns])
    return result
