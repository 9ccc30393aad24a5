"""Tables whose observations are their columns."""

import re
from typing import NamedTuple

import numpy as np

from pcakit._base import Floats
from pcakit._screening.glimpse import Glimpse, is_index_a_count
from pcakit._screening.proteins import protein_columns
from pcakit._sources import Table

#: How featureCounts begins its tables.
FEATURE_COUNTS = ["Geneid", "Chr", "Start", "End", "Strand", "Length"]
#: A column that only the files of Cluster and TreeView have.
GENE_WEIGHT = "GWEIGHT"
#: The headings of a first column that names the variables: the axis of spectra, taxa, genes or proteins.
AXIS_HEADING = re.compile(r"(?i)(wave[ _]?(length|number)s?|raman[ _]shift|m/z|ppm|2[ -]?theta|nm|cm-1)([ _/(\[].*)?")
TAXON_HEADING = re.compile(r"(?i)#? ?(otu|asv|feature)[ _.]?id|otus?|asvs?")
GENE_HEADING = re.compile(
    r"(?i)#?(gene|probe(set)?|transcript|target(?=_id)|ensembl(_gene)?|entrez(_?gene)?|ensgene|otu|asv)s?"
    r"[ _.]?(ids?|names?|symbol)?"
)
_PROTEIN_HEADING = re.compile(r"(?i)(pg\.)?(proteins?|uniprot)[ _.]?(ids?|groups?|accessions?)?")
#: The name of a taxon; and the id of a gene or a probe, or a symbol with which lists of genes tend to start.
TAXON = re.compile(r"(?i)z?(otu|asv)_?\d+")
_GENE = re.compile(
    r"ENS[A-Z]*[GT]\d{6,}.*|\w*\d\w*_at|ILMN_\d+|FBgn\d+|AT\dG\d{5}.*|WBGene\d+|Y[A-P][LR]\d{3}[WC].*|cg\d{8}|"
    r"(?i:(otu|asv)_?\d+|A1BG|TSPAN6|DDX11L1|Xkr4|GAPDH|ACTB)"
)
#: How many of a list's names are searched for a gene's, and how many of a table's headings for a format's.
_SEARCHED_NAMES = 20
_SEARCHED_HEADINGS = len(FEATURE_COUNTS)
#: The fewest rows of a table that is turned for its content alone.
_MIN_VARIABLES = 20
#: So many of the last columns are compared, and this share of them must be within this factor of the usual size.
_COMPARED_COLUMNS = 50
_MIN_ALIKE_SHARE = 0.75
_SIZE_FACTOR = 8


class Orientation(NamedTuple):
    """The reason to transpose a table."""

    #: What the table was taken for.
    kind: str
    #: Whether its format says so. Otherwise its names and numbers do.
    is_by_format: bool


def has_gene_names(names: list[str]) -> bool:
    return any(map(_GENE.fullmatch, names[:_SEARCHED_NAMES]))


def reason_to_turn(table: Table, file: str = "") -> Orientation | None:
    """The reason to believe that a table's observations are its columns, if there is one."""
    if table.names is None or not table.origin.field.is_free_form:
        return None
    headings = list(table.names[:_SEARCHED_HEADINGS])
    if not headings:
        return None
    format_name = _turned_format(table, headings, file)
    if format_name:
        return Orientation(format_name, is_by_format=True)
    proteins = protein_columns(table)
    if proteins:
        return Orientation(proteins.kind, is_by_format=False)
    if table.n_rows < max(_MIN_VARIABLES, table.n_columns + 1):
        return None
    glimpse = Glimpse(table)
    content = _turned_content(glimpse, headings[0])
    if content and _are_columns_alike(glimpse):
        return Orientation(content, is_by_format=False)
    return None


def _turned_format(table: Table, headings: list[str], file: str) -> str | None:
    """The name of the table's format, if that always has a column for each observation."""
    if headings == FEATURE_COUNTS:
        return "featureCounts' table"
    if headings[0] == "ID_REF":
        return "a GEO matrix"
    is_gct = [name.lower() for name in headings[:2]] == ["name", "description"] and _has_header_of_gct(table)
    if is_gct or re.search(r"(?i)\.gct(\.\w+)?$", file):
        return "a GCT file"
    if re.fullmatch(r"(?i)#? ?OTU ID", headings[0]):
        return "QIIME's feature table"
    if GENE_WEIGHT in headings:
        return "a PCL or CDT file"
    return None


def _has_header_of_gct(table: Table) -> bool:
    """Whether the header is on the third line, where a GCT file has it below its version and its size."""
    return any(grid.reading.header_line == 3 for grid in table.origin.grids)


def _turned_content(glimpse: Glimpse, first_heading: str) -> str | None:
    """What the table holds, if its rows are named as genes, proteins or the bands of spectra are."""
    index_name = str(getattr(glimpse.table.index, "name", ""))
    if GENE_HEADING.fullmatch(first_heading) or GENE_HEADING.fullmatch(index_name):
        return "a table of genes"
    if _PROTEIN_HEADING.fullmatch(index_name):
        return "a table of proteins"
    if _PROTEIN_HEADING.fullmatch(first_heading) and 0 not in glimpse.numeric:
        return "a table of proteins"
    if AXIS_HEADING.fullmatch(first_heading) and 0 in glimpse.numeric and _is_in_order(glimpse.observed(0)):
        return "a table of spectra"
    may_have_row_names = bool(glimpse.label_columns) or index_name != "None" or not is_index_a_count(glimpse.table)
    if may_have_row_names and _are_rows_genes(glimpse):
        return "a table of genes"
    return None


def _are_rows_genes(glimpse: Glimpse) -> bool:
    names = glimpse.row_names()
    if names is None and glimpse.label_columns[:1] == [0] and glimpse.is_text(0):
        names = glimpse.text(0)
    return names is not None and has_gene_names(names)


def _is_in_order(values: Floats) -> bool:
    """Whether three or more values rise throughout, or fall throughout."""
    if len(values) <= 2:
        return False
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def _are_columns_alike(glimpse: Glimpse) -> bool:
    """Whether most columns measure one thing, as samples do, and unlike a gene's length, fold change and p-value."""
    columns = glimpse.numeric[glimpse.numeric > 0][-_COMPARED_COLUMNS:]
    numbers = glimpse.numbers(columns)
    if len(columns) < 3 or len(numbers) < _MIN_VARIABLES / 2:
        return False
    is_observed = np.isfinite(numbers)
    sizes = np.abs(np.where(is_observed, numbers, 0)).sum(axis=0) / np.maximum(1, is_observed.sum(axis=0))
    usual_size = np.median(sizes)
    has_usual_size = (sizes <= _SIZE_FACTOR * usual_size) & (_SIZE_FACTOR * sizes >= usual_size)
    is_signed = (numbers < 0).any(axis=0)
    has_usual_signs = is_signed == (is_signed.mean() > 0.5)
    return bool((has_usual_size & has_usual_signs).mean() >= _MIN_ALIKE_SHARE)
