"""The files of statistics packages, which say what each column is: SPSS, Stata, SAS and Weka. They are read whole."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from pcakit._base import InputError, Positions, advise, check_fits_in_memory, listed, needs_extra, use
from pcakit._base.files import damage
from pcakit._base.silence import silenced
from pcakit._base.trial import try_apart
from pcakit._formats.options import gap_codes
from pcakit._sources import Table
from pcakit._sources.frame import FrameTable

#: So many columns with the same value labels are the items of a questionnaire.
_BATTERY = 3
_NO_ANSWER = re.compile(r"(?i)don.?t know|do not know|refus|no answer|not (applicable|asked)|missing|^(dk|n/?a|iap)\b")
_AS_PLAIN = re.compile(
    r"""(?i)^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)(?:(date\b.*)|(?:integer|real|numeric)\b.*)"""
)


class CodedTable(FrameTable):
    """A column whose every value has a label is a category, unless it is a rating. Its codes can still be asked for."""

    def take_labels(self, labels: dict[str, dict[Any, str]], measures: dict[str, str]) -> None:
        present = {name: set(self.frame[name].drop_nulls().unique()) for name in labels}
        self._value_labels = {name: own for name, own in labels.items() if present[name] and present[name] <= set(own)}
        sharing = Counter(tuple(own.items()) for own in labels.values())
        ratings = {
            name
            for name, own in labels.items()
            if measures.get(name) == "ordinal" or sharing[tuple(own.items())] >= _BATTERY
        }
        self._categories = [at for at in super().numeric() if self.names[at] in self._value_labels.keys() - ratings]
        if names := [self.names[at] for at in self._categories]:
            everything = (
                use(columns=[self.names[at] for at in super().numeric()]) if self.n_columns <= 12 else "columns="
            )
            found = (
                f"Taken as categories, since their values have labels: {listed(names)}. To analyse their codes, use "
            )
            self.notes = [*self.notes, found + everything + "."]

    def note_codes(self, labels: dict[str, dict[Any, str]], na: Sequence[str]) -> None:
        """Codes for no answer, which the file does not declare as missing."""
        found: dict[tuple[float, str], list[str]] = {}
        for name in (self.names[at] for at in self.numeric()):
            for code, label in labels.get(name, {}).items():
                if _NO_ANSWER.search(label) and code not in gap_codes(na) and (self.frame[name] == code).any():
                    found.setdefault((code, label), []).append(name)
        for (code, label), names in found.items():
            said = f"In {listed(names)}, {code:g} means {label!r}, and was analysed as a number."
            self.notes = [*self.notes, advise(f"{said} To read it as missing in every column, use", na=f"{code:g}")]

    def numeric(self) -> Positions:
        return np.setdiff1d(super().numeric(), self._categories).astype(np.intp)

    def label(self, column: int, rows: slice) -> pl.Series:
        series = super().label(column, rows)
        labels = self._value_labels.get(self.names[column])
        return series if labels is None else pl.Series(series.name, [labels.get(code) for code in series], pl.String)


def _library(module: str, name: str) -> Any:
    try:
        return __import__(module)
    except ImportError:
        raise needs_extra(repr(name), "formats") from None


def _read(
    path: Path, name: str, package: str, function: str, na: Sequence[str], catalogue: Path | None = None
) -> Table:
    """Values that the file declares as missing become gaps."""
    library = _library("pyreadstat", name)
    try_apart(f"import pyreadstat; pyreadstat.{function}(path, output_format='dict')", path, name, package)
    with damage(name, package), silenced():
        frame, about = getattr(library, function)(str(path))
        labels = about.variable_value_labels
        if catalogue is not None:
            formats = library.read_sas7bcat(str(catalogue))[1].value_labels
            labels = {column: formats[own] for column, own in about.variable_to_label.items() if own in formats}
        if about.number_rows not in (None, len(frame)):
            raise ValueError(f"it has {len(frame):,} of its {about.number_rows:,} rows")
        table = CodedTable.wrap(frame)
        table.take_labels(labels, about.variable_measure)
        table.note_codes(
            {
                name: {code: label for code, label in own.items() if not isinstance(code, str)}
                for name, own in labels.items()
            },
            na,
        )
    table.description, table.index = package, None
    return table


def read_spss(path: Path, name: str, na: Sequence[str] = ()) -> Table:
    return _read(path, name, "SPSS", "read_por" if name.lower().endswith(".por") else "read_sav", na)


def read_stata(path: Path, name: str, na: Sequence[str] = ()) -> Table:
    return _read(path, name, "Stata", "read_dta", na)


def read_sas(path: Path, name: str, na: Sequence[str] = ()) -> Table:
    """SAS keeps value labels in a catalogue beside the data."""
    catalogue = next(filter(Path.is_file, (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))), None)
    return _read(
        path, name, "SAS", "read_sas7bdat" if name.lower().endswith(".sas7bdat") else "read_xport", na, catalogue
    )


def _as_the_library_reads(lines: Iterable[str]) -> Iterator[str]:
    """It knows no dates, ranges or tabs, and would cut an integer's decimals off."""
    for line in map(str.strip, lines):
        if re.fullmatch(r"(?i)@attribute.*\srelational", line):
            raise InputError("ARFF's relational attributes cannot be read. Flatten them first, as Weka can.")
        if line.startswith("@"):
            yield _AS_PLAIN.sub(lambda own: own[1] + ("string" if own[2] else "real"), line.replace("\t", " "))
        else:
            yield (
                line
                if "," in line or line.startswith(("%", "{")) or "'" in line or '"' in line
                else ",".join(line.split())
            )


def read_arff(path: Path, name: str) -> Table:
    from xopen import xopen

    arff = _library("arff", name)
    check_fits_in_memory(15 * path.stat().st_size, f"Loading {name!r}")
    with damage(name, "ARFF"), xopen(path, "rt", encoding="utf-8-sig", errors="replace", threads=0) as file:
        found = arff.load(_as_the_library_reads(file))
        frame = pd.DataFrame(found["data"], columns=[column for column, _ in found["attributes"]], dtype=object)
        frame = frame.astype(
            {own: float if kind in ("NUMERIC", "REAL") else "category" for own, kind in found["attributes"]}
        )
    table = FrameTable.wrap(frame)
    table.description, table.index = "ARFF", None
    return table
