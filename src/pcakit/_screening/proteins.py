"""MaxQuant's proteinGroups.txt and DIA-NN's pg_matrix.tsv, known by their headings. R writes dots for the blanks."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pcakit._sources import Table

MAXQUANT, DIA_NN = "MaxQuant's protein groups", "DIA-NN's protein groups"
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
_MAXQUANT_IDS, _DIA_NN_ID = ("protein ids", "majority protein ids"), "protein group"
#: Looking these up costs a wide table of another kind next to nothing.
_ID_SPELLINGS = frozenset(
    spelling.replace(" ", blank)
    for heading in ("Protein IDs", "Majority protein IDs", "Protein Group")
    for spelling in (heading, heading.lower(), heading.upper())
    for blank in " ._"
)
_DIA_NN_ANNOTATION = re.compile(
    r"protein (group|ids|names)|genes|first protein description|n (\w+ )?(sequences|peptides)"
)
#: DIA-NN's other reports have a row for each precursor.
_OF_PRECURSORS = {"precursor id", "stripped sequence", "run"}
_FILE_ENDINGS = re.compile(r"(?i)(\.(d|raw|mzml|mzxml|wiff2?|dia|gz))+$")


class Runs(NamedTuple):
    measure: str
    names: dict[int, str]  # by column


class ProteinColumns(NamedTuple):
    kind: str
    #: None where a frame's index names the groups.
    id_column: int | None
    measures: list[Runs]


def plain_heading(name: str) -> str:
    return re.sub(r"[ ._]+", " ", name).strip().lower()


def protein_columns(table: Table) -> ProteinColumns | None:
    if table.names is None or not table.origin.field.is_free_form:
        return None
    index_name = plain_heading(str(getattr(table.index, "name", "")))
    ids: dict[str, int | None] = {index_name: None}
    ids |= {plain_heading(name): table.names.index(name) for name in _ID_SPELLINGS.intersection(table.names)}
    if _DIA_NN_ID in ids:
        plain = list(map(plain_heading, table.names))
        if _OF_PRECURSORS & set(plain) or not {"genes", "protein names"} & set(plain):
            return None
        numeric = [at for at in table.numeric().tolist() if not _DIA_NN_ANNOTATION.fullmatch(plain[at])]
        of_files = [at for at in numeric if _FILE_ENDINGS.search(file_name(table.names[at]))]
        if 2 * len(of_files) > len(numeric):  # the others were added afterwards
            numeric = of_files
        runs = Runs(OF_DIA_NN, short_names(table.names, numeric))
        return ProteinColumns(DIA_NN, ids[_DIA_NN_ID], [runs]) if numeric else None
    for heading in _MAXQUANT_IDS:
        if heading in ids and (measures := _measures_of_maxquant(table.names)):
            return ProteinColumns(MAXQUANT, ids[heading], measures)
    return None


def _measures_of_maxquant(headings: Sequence[str]) -> list[Runs]:
    measures = []
    for measure, pattern in _MEASURES.items():
        names = {at: found[1] for at, heading in enumerate(headings) if (found := pattern.fullmatch(heading))}
        if names:
            measures.append(Runs(measure, _without_sums(measure, names)))
    return measures


def _without_sums(measure: str, names: dict[int, str]) -> dict[int, str]:
    """With labels, MaxQuant also sums each channel over the experiments, and each experiment over the channels."""
    if measure.startswith("Reporter"):
        channel = r"\d+"
    elif {"L", "H"} <= set(names.values()):  # SILAC
        channel = "[LMH]"
    else:
        return names
    of_experiments = {at: name for at, name in names.items() if re.fullmatch(channel + r"[ ._].+", name)}
    return of_experiments or {at: name for at, name in names.items() if re.fullmatch(channel, name)} or names


def file_name(heading: str) -> str:
    """The last part of a path of any system."""
    return re.split(r"[/\\]", heading.rstrip("/\\"))[-1]


def short_names(headings: Sequence[str], columns: Sequence[int]) -> dict[int, str]:
    """Without the measure, the folder and the file's ending, unless they would then repeat."""

    def shortened(heading: str) -> str:
        matches = (pattern.fullmatch(heading) for pattern in _MEASURES.values())
        found = next(filter(None, matches), None)
        return found[1] if found else _FILE_ENDINGS.sub("", file_name(heading))

    names = {at: shortened(headings[at]) for at in columns}
    return names if len(set(names.values())) == len(names) else {at: headings[at] for at in columns}
