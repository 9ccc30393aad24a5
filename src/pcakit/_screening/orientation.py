"""Tables whose observations are their columns."""

import re
from typing import NamedTuple

import numpy as np

from pcakit._base import Floats
from pcakit._screening.glimpse import Glimpse
from pcakit._screening.proteins import protein_columns
from pcakit._sources import Table

#: How featureCounts begins its tables.
FEATURE_COUNTS = ["Geneid", "Chr", "Start", "End", "Strand", "Length"]
#: A column that only the files of Cluster and TreeView have.
GENE_WEIGHT = "GWEIGHT"
AXIS_HEADING = re.compile(r"(?i)(wave[ _]?(length|number)s?|raman[ _]shift|m/z|ppm|2[ -]?theta|nm|cm-1)([ _/(\[].*)?")
TAXON_HEADING = re.compile(r"(?i)#? ?(otu|asv|feature)[ _.]?id|otus?|asvs?")
TAXON = re.compile(r"(?i)z?(otu|asv)_?\d+")
GENE_HEADING = re.compile(
    r"(?i)#?(gene|probe(set)?|transcript|target(?=_id)|ensembl(_gene)?|entrez(_?gene)?|ensgene|otu|asv)s?"
    r"[ _.]?(ids?|names?|symbol)?"
)
_PROTEIN_HEADING = re.compile(r"(?i)(pg\.)?(proteins?|uniprot)[ _.]?(ids?|groups?|accessions?)?")
_GENE = re.compile(
    r"ENS[A-Z]*[GT]\d{6,}.*|\w*\d\w*_at|ILMN_\d+|FBgn\d+|AT\dG\d{5}.*|WBGene\d+|Y[A-P][LR]\d{3}[WC].*|cg\d{8}|"
    r"(?i:(otu|asv)_?\d+|A1BG|TSPAN6|DDX11L1|Xkr4|GAPDH|ACTB)"
)
_LEAST_VARIABLES = 20


class Turn(NamedTuple):
    #: What the table was taken for.
    kind: str
    #: Whether its format says so. Otherwise its names and numbers do.
    is_by_format: bool


def has_gene_names(names: list[str]) -> bool:
    return any(map(_GENE.fullmatch, names[:20]))


def reason_to_turn(table: Table, file: str = "") -> Turn | None:
    names = list(table.names[:6]) if table.names is not None and table.origin.field.is_free_form else []
    if not names:
        return None
    if names == FEATURE_COUNTS:
        return Turn("featureCounts' table", True)
    if names[0] == "ID_REF":
        return Turn("a GEO matrix", True)
    is_gct = [name.lower() for name in names[:2]] == ["name", "description"] and _may_be_gct(table)
    if is_gct or re.search(r"(?i)\.gct(\.\w+)?$", file):
        return Turn("a GCT file", True)
    if re.fullmatch(r"(?i)#? ?OTU ID", names[0]):
        return Turn("QIIME's feature table", True)
    if GENE_WEIGHT in names:
        return Turn("a PCL or CDT file", True)
    if proteins := protein_columns(table):
        return Turn(proteins.kind, False)
    if table.n_rows < max(_LEAST_VARIABLES, table.n_columns + 1):
        return None
    return _by_content(Glimpse(table), names)


def _may_be_gct(table: Table) -> bool:
    """Its header is on the third line, below its version and its size."""
    return any(grid.reading.header_line == 3 for grid in table.origin.grids)


def _by_content(glimpse: Glimpse, names: list[str]) -> Turn | None:
    index_name = str(getattr(glimpse.table.index, "name", ""))
    if any(map(GENE_HEADING.fullmatch, (names[0], index_name))):
        kind = "a table of genes"
    elif _PROTEIN_HEADING.fullmatch(index_name) or (_PROTEIN_HEADING.fullmatch(names[0]) and 0 not in glimpse.numeric):
        kind = "a table of proteins"
    elif AXIS_HEADING.fullmatch(names[0]) and 0 in glimpse.numeric and _is_in_order(glimpse.observed(0)):
        kind = "a table of spectra"
    elif (glimpse.label_columns or index_name != "None" or not _is_counted(glimpse.table)) and _has_genes(glimpse):
        kind = "a table of genes"
    else:
        return None
    return Turn(kind, False) if _are_alike(glimpse) else None


def _is_counted(table: Table) -> bool:
    return type(table.index).__name__ in ("RangeIndex", "NoneType")


def _has_genes(glimpse: Glimpse) -> bool:
    names = glimpse.row_names()
    if names is None and glimpse.label_columns[:1] == [0] and glimpse.is_text(0):
        names = glimpse.text(0)
    return names is not None and has_gene_names(names)


def _is_in_order(values: Floats) -> bool:
    return len(values) > 2 and bool((np.diff(values) > 0).all() or (np.diff(values) < 0).all())


def _are_alike(glimpse: Glimpse) -> bool:
    """Whether most columns measure one thing, as samples do, and unlike a gene's length, fold change and p-value."""
    columns = glimpse.numeric[glimpse.numeric > 0][-50:]
    numbers = glimpse.numbers(columns)
    if len(columns) < 3 or len(numbers) < _LEAST_VARIABLES / 2:
        return False
    is_seen = np.isfinite(numbers)
    sizes = np.abs(np.where(is_seen, numbers, 0)).sum(axis=0) / np.maximum(1, is_seen.sum(axis=0))
    is_signed, middle = (numbers < 0).any(axis=0), np.median(sizes)
    is_usual = (sizes <= 8 * middle) & (8 * sizes >= middle) & (is_signed == (is_signed.mean() > 0.5))
    return bool(is_usual.mean() >= 0.75)
