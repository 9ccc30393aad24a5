"""MaxQuant's proteinGroups.txt and DIA-NN's pg_matrix.tsv, known by their headings. R writes dots for the blanks."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pcakit._sources import Table

MAXQUANT = "MaxQuant's protein groups"
DIA_NN = "DIA-NN's protein groups"
#: What DIA-NN's columns hold. Their headings are only the runs' files.
OF_DIA_NN = "DIA-NN's quantities"

#: MaxQuant's measures, from the most usable. The rest of such a heading names a run.
_MEASURES = {
    "LFQ intensity": re.compile(r"(?i)lfq[ ._]intensity[ ._](.+)"),
    "Reporter intensity corrected": re.compile(r"(?i)reporter[ ._]intensity[ ._]corrected[ ._](\d.*)"),
    "Reporter intensity": re.compile(r"(?i)reporter[ ._]intensity[ ._](\d.*)"),
    "Intensity": re.compile(r"(?i)intensity[ ._](.+)"),
    "iBAQ": re.compile(r"(?i)ibaq[ ._](?!peptides$)(.+)"),
}
#: The plain headings of the column that names the groups.
_MAXQUANT_IDS = "protein ids", "majority protein ids"
_DIA_NN_ID = "protein group"
#: How those are written. Looking them up costs a wide table of another kind next to nothing.
_ID_SPELLINGS = frozenset(
    spelling.replace(" ", blank)
    for heading in ("Protein IDs", "Majority protein IDs", "Protein Group")
    for spelling in (heading, heading.lower(), heading.upper())
    for blank in " ._"
)
_DIA_NN_ANNOTATION = re.compile(
    r"protein (group|ids|names)|genes|first protein description|n (\w+ )?(sequences|peptides)"
)
#: Headings of DIA-NN's other reports, which have a row for each precursor.
_OF_PRECURSORS = {"precursor id", "stripped sequence", "run"}
_FILE_ENDINGS = re.compile(r"(?i)(\.(d|raw|mzml|mzxml|wiff2?|dia|gz))+$")


class Runs(NamedTuple):
    """The columns that hold one measure, with the name of each one's run."""

    measure: str
    names: dict[int, str]  # by column


class ProteinColumns(NamedTuple):
    """What the columns of a table of protein groups hold."""

    #: What the table was taken for.
    kind: str
    #: None where a frame's index names the groups.
    id_column: int | None
    #: The most usable measure comes first.
    measures: list[Runs]


def plain_heading(name: str) -> str:
    """A heading in lower case, with one space for any blanks, dots and underscores."""
    return re.sub(r"[ ._]+", " ", name).strip().lower()


def protein_columns(table: Table) -> ProteinColumns | None:
    """The columns of MaxQuant's or DIA-NN's protein groups, or None for any other table."""
    if table.names is None or not table.origin.field.is_free_form:
        return None
    index_name = plain_heading(str(getattr(table.index, "name", "")))
    id_columns: dict[str, int | None] = {index_name: None}
    for heading in _ID_SPELLINGS.intersection(table.names):
        id_columns[plain_heading(heading)] = table.names.index(heading)

    if _DIA_NN_ID in id_columns:
        columns = _runs_of_dia_nn(table.names, table.numeric().tolist())
        if not columns:
            return None
        runs = Runs(OF_DIA_NN, short_names(table.names, columns))
        return ProteinColumns(DIA_NN, id_columns[_DIA_NN_ID], [runs])
    for heading in _MAXQUANT_IDS:
        if heading in id_columns:
            measures = _measures_of_maxquant(table.names)
            return ProteinColumns(MAXQUANT, id_columns[heading], measures) if measures else None
    return None


def _runs_of_dia_nn(headings: Sequence[str], numeric: list[int]) -> list[int]:
    """The numeric columns that hold DIA-NN's runs. There are none unless the table is its matrix of protein groups."""
    plain = [plain_heading(heading) for heading in headings]
    if not _OF_PRECURSORS.isdisjoint(plain) or {"genes", "protein names"}.isdisjoint(plain):
        return []
    candidates = [column for column in numeric if not _DIA_NN_ANNOTATION.fullmatch(plain[column])]
    named_as_files = [column for column in candidates if _FILE_ENDINGS.search(file_name(headings[column]))]
    if 2 * len(named_as_files) > len(candidates):  # the others were added afterwards
        return named_as_files
    return candidates


def _measures_of_maxquant(headings: Sequence[str]) -> list[Runs]:
    measures = []
    for measure, pattern in _MEASURES.items():
        names = {column: match[1] for column, heading in enumerate(headings) if (match := pattern.fullmatch(heading))}
        if names:
            measures.append(Runs(measure, _without_sums(measure, names)))
    return measures


def _without_sums(measure: str, names: dict[int, str]) -> dict[int, str]:
    """The runs of a measure, without the columns that add others up.

    With labels, MaxQuant also sums each channel over the experiments, and each experiment over the channels.
    """
    if measure.startswith("Reporter"):
        channel = r"\d+"
    elif {"L", "H"} <= set(names.values()):  # SILAC
        channel = "[LMH]"
    else:
        return names
    channel_of_experiment = channel + r"[ ._].+"
    for pattern in channel_of_experiment, channel:
        runs = {column: name for column, name in names.items() if re.fullmatch(pattern, name)}
        if runs:
            return runs
    return names


def file_name(heading: str) -> str:
    """The last part of a path of any system."""
    return re.split(r"[/\\]", heading.rstrip("/\\"))[-1]


def short_names(headings: Sequence[str], columns: Sequence[int]) -> dict[int, str]:
    """These columns' headings without the measure, the folder and the file's ending, unless they would then repeat."""
    names = {column: _short_name(headings[column]) for column in columns}
    if len(set(names.values())) == len(names):
        return names
    return {column: headings[column] for column in columns}


def _short_name(heading: str) -> str:
    for pattern in _MEASURES.values():
        if match := pattern.fullmatch(heading):
            return match[1]
    return _FILE_ENDINGS.sub("", file_name(heading))
