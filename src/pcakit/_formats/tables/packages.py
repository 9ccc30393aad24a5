"""The files of statistics packages, which say what each column is: SPSS, Stata, SAS and Weka. They are read whole."""

from pathlib import Path
from typing import Any

import pandas as pd

from pcakit._base import InputError, Positions, check_fits_in_memory, listed, needs_extra
from pcakit._base.files import reporting_damage
from pcakit._base.silence import silenced
from pcakit._base.trial import try_apart
from pcakit._findings import advise, note
from pcakit._formats.remote import Copies
from pcakit._formats.tables import sas_pages, sas_transport
from pcakit._formats.tables.package_dates import with_dates
from pcakit._formats.tables.package_ends import check_spss_end, check_stata_end, max_spss_cells
from pcakit._formats.tables.value_labels import CodedTable, ValueLabels
from pcakit._formats.tables.weka import PlainLines
from pcakit._sources import Table, distinct
from pcakit._sources.frame import FrameTable

#: The bytes of memory for each byte of an ARFF file.
_ARFF_GROWTH = 15


class WeightedTable(FrameTable):
    """A frame whose last column holds the rows' weights, and is no variable."""

    def numeric(self) -> Positions:
        return super().numeric()[:-1]


def _import_optional(module: str, name: str) -> Any:
    """Imports a library of the extra "formats", which the file `name` needs."""
    try:
        return __import__(module)
    except ImportError:
        raise needs_extra(repr(name), "formats") from None


def _read(
    path: Path,
    name: str,
    *,
    package: str,
    function: str,
    catalogue: Path | None = None,
    max_cells: int = 0,
    row_limit: int = 0,
) -> Table:
    """Reads a file with this `function` of pyreadstat. Values that the file declares as missing become gaps.

    `max_cells` is the most that a compressed file holds.
    """
    pyreadstat = _import_optional("pyreadstat", name)
    trial = f"import pyreadstat; pyreadstat.{function}(path, output_format='dict', row_limit={row_limit})"
    try_apart(trial, path, name, package, max_cells)
    with reporting_damage(name, package), silenced():
        frame, metadata = getattr(pyreadstat, function)(str(path), row_limit=row_limit)
        labels = metadata.variable_value_labels
        if catalogue is not None:
            labels = _labels_in_catalogue(pyreadstat, catalogue, metadata.variable_to_label)
        if metadata.number_rows not in (None, len(frame)):
            raise ValueError(f"it has {len(frame):,} of its {metadata.number_rows:,} rows")
        table = CodedTable.wrap(with_dates(frame, metadata.original_variable_types, package))
        # Times that have just become text are no numbers in disguise.
        table.numbers_as_text = [column for column in table.numbers_as_text if frame.dtypes.iloc[column].kind == "O"]
        table.apply_labels(labels, metadata.variable_measure)
    table.description = package
    table.index = None
    return table


def _labels_in_catalogue(pyreadstat: Any, catalogue: Path, format_by_column: dict[str, str]) -> ValueLabels:
    """The value labels of the columns whose formats a SAS catalogue defines."""
    _, metadata = pyreadstat.read_sas7bcat(str(catalogue))
    defined = metadata.value_labels
    return {column: defined[format_name] for column, format_name in format_by_column.items() if format_name in defined}


def read_spss(path: Path, name: str) -> Table:
    if name.lower().endswith(".por"):
        return _read(path, name, package="SPSS", function="read_por")
    with reporting_damage(name, "SPSS"), path.open("rb") as file:
        check_spss_end(file)
        max_cells = max_spss_cells(file)
    return _read(path, name, package="SPSS", function="read_sav", max_cells=max_cells)


def read_stata(path: Path, name: str) -> Table:
    with reporting_damage(name, "Stata"), path.open("rb") as file:
        check_stata_end(file)
    return _read(path, name, package="Stata", function="read_dta")


def read_sas(path: Path, name: str) -> Table:
    """Reads a `.sas7bdat` or a transport file, with the value labels that SAS keeps in a catalogue beside it."""
    candidates = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
    catalogue = next((candidate for candidate in candidates if candidate.is_file()), None)
    if not name.lower().endswith(".sas7bdat"):
        return _read_transport(path, name, catalogue)
    copies = Copies()
    with reporting_damage(name, "SAS"), path.open("rb") as file:
        max_cells = sas_pages.max_cells(file)
        readable = sas_pages.readable_path(path, file, name, copies)
    return _read(readable, name, package="SAS", function="read_sas7bdat", catalogue=catalogue, max_cells=max_cells)


def _read_transport(path: Path, name: str, catalogue: Path | None) -> Table:
    """Reads the first data set of a SAS transport file."""
    with reporting_damage(name, "SAS"), path.open("rb") as file:
        first, *others = sas_transport.data_sets(file)
    if not others:
        return _read(path, name, package="SAS", function="read_xport", catalogue=catalogue)
    remedy = "To read another, export it to a file of its own."
    if not first.n_rows:
        raise InputError(f"The first data set in {name!r}, {first.name!r}, has no rows. {remedy}")
    table = _read(path, name, package="SAS", function="read_xport", catalogue=catalogue, row_limit=first.n_rows)
    left_out = listed([data_set.name for data_set in others])
    table.notes = [*table.notes, note("chosen-set", f"Read the data set {first.name!r}, and not {left_out}. {remedy}")]
    return table


def read_arff(path: Path, name: str) -> Table:
    from xopen import xopen

    arff = _import_optional("arff", name)
    check_fits_in_memory(_ARFF_GROWTH * path.stat().st_size, f"Loading {name!r}")
    with reporting_damage(name, "ARFF"), xopen(path, "rt", encoding="utf-8-sig", errors="replace", threads=0) as file:
        lines = PlainLines(file)
        contents = arff.load(lines)
        attributes = contents["attributes"]
        frame = pd.DataFrame(contents["data"], columns=[column for column, _ in attributes], dtype=object)
        dtypes = {column: float if declared in ("NUMERIC", "REAL") else "category" for column, declared in attributes}
        frame = frame.astype(dtypes)
    table = _with_weights(frame, lines.row_weights)
    if lines.weighted_attributes:
        message = f"The file gives weights to the attributes {listed(lines.weighted_attributes)}, which were not used."
        table.notes = [*table.notes, note("unused-weights", message)]
    table.description = "ARFF"
    table.index = None
    return table


def _with_weights(frame: pd.DataFrame, weights: list[float | None]) -> FrameTable:
    """The frame as a table, with any weights as a last column. In Weka, a row that is given none has the weight 1."""
    if all(weight is None for weight in weights):
        return FrameTable.wrap(frame)
    names, _ = distinct([*frame.columns, "weight"])
    heading = names[-1]
    filled = pd.Series([1.0 if weight is None else weight for weight in weights], name=heading)
    table = WeightedTable.wrap(pd.concat([frame, filled], axis=1))
    message = f"The rows' weights in the file are the label {heading!r}."
    table.notes = [*table.notes, note("unused-weights", message, advise("They count only with", weights=heading))]
    return table
