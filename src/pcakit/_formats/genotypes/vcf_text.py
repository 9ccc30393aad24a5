"""The calls of a VCF in text, of which only the site, END, GT and the depths are read.

htslib is not used: on a bad record it may crash, end the file early, or pass the record on without its calls.
"""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from pcakit._base import Array, Positions, tuning
from pcakit._formats.genotypes.contents import MISSING, Contents
from pcakit._formats.genotypes.depth import SampleFields
from pcakit._formats.genotypes.vcf_lines import Record, bad_line_error, quoted, read_header, read_records
from pcakit._formats.genotypes.vcf_sites import polyploid_error

#: Beside 0, 1 and 2 copies and `MISSING`: a spelling that needs a closer look.
_UNUSUAL = 4
#: From VCF 4.4 on, the first allele may have a phase mark too.
_CALL = re.compile(rb"[/|]?((?:\d+|\.)(?:[/|](?:\d+|\.))*)")


def read_text(file: Iterable[bytes], name: str) -> Contents:
    lines = enumerate(file, 1)
    sites = read_header(lines, name)
    for run in _runs(read_records(lines, sites, name)):
        # A tab stands before each cell and after the last, and blanks let four bytes be read after any cell's tab.
        text = b"\t".join([b"", *(record.cells for record in run), b"   "])
        copies = _copies_in_run(text, run, sites.samples, name)
        unread = _cells_without_reads(text, run, copies)
        copies.flat[unread] = MISSING
        sites.n_without_reads += len(unread)
        sites.packer.add(copies)
    return sites.contents()


def _runs(records: Iterable[Record]) -> Iterator[list[Record]]:
    """The records in runs of a size that stays in cache."""
    run = []
    n_bytes = 0
    for record in records:
        run.append(record)
        n_bytes += len(record.cells)
        if n_bytes >= tuning.COPIED_CELLS:
            yield run
            run = []
            n_bytes = 0
    if run:
        yield run


def _copies_in_run(text: bytes, run: list[Record], samples: list[str], name: str) -> Array:
    """Records × samples: the copies of ALT. Only records with something unusual are read call by call."""
    copies = _usual_copies(text, len(run))
    is_unusual = (copies == _UNUSUAL).any(axis=1)
    has_alt = ((copies == 1) | (copies == 2)).any(axis=1)
    is_unusual |= has_alt & np.array([record.n_named_alleles == 1 for record in run])
    is_unusual |= np.array([record.gt_field > 0 for record in run])
    for row in np.flatnonzero(is_unusual):
        copies[row] = _checked_copies(run[row], samples, name)
    return copies


def _copies_in_call(alleles: list[bytes]) -> int:
    """The copies of ALT among a call's alleles. A haploid call counts as two, and half a call as none, as in PLINK."""
    if b"." in alleles:
        return MISSING
    return sum(map(int, alleles)) * 2 // len(alleles)


def _lookup_tables() -> tuple[Array, Array]:
    """Two tables that settle a usual call from the first four bytes of its cell, taken two at a time.

    The first gives a class to each pair of bytes: an allele before a phase mark, an allele that ends the call, or
    anything else. The second gives the copies for the classes of two pairs.
    """
    alleles = b"0", b"1", b"."
    before_mark = {allele: index for index, allele in enumerate(alleles)}
    ending_call = {allele: len(alleles) + index for index, allele in enumerate(alleles)}
    anything_else = 2 * len(alleles)

    classes = np.full(1 << 16, anything_else, np.uint8)
    copies = np.full((anything_else + 1, anything_else + 1), _UNUSUAL, np.uint8)
    for first in alleles:
        for mark in b"/", b"|":
            classes[int.from_bytes(first + mark, "little")] = before_mark[first]
        for separator in b":", b"\t":
            classes[int.from_bytes(first + separator, "little")] = ending_call[first]
        copies[ending_call[first], :] = _copies_in_call([first])
        for second in alleles:
            copies[before_mark[first], ending_call[second]] = _copies_in_call([first, second])
    return classes, copies


_CLASS_OF_PAIR, _COPIES_BY_CLASSES = _lookup_tables()


def _usual_copies(text: bytes, n_records: int) -> Array:
    """Records × samples: the copies of ALT, or `_UNUSUAL`, if each cell starts with GT."""
    tabs = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\t"))[:-1]
    four_after_each_byte = np.ndarray(len(text) - 4, "<u4", text, offset=1, strides=1)
    classes = _CLASS_OF_PAIR.take(four_after_each_byte[tabs].view("<u2"))
    copies: Array = _COPIES_BY_CLASSES.take(classes[::2] * len(_COPIES_BY_CLASSES) + classes[1::2])
    return copies.reshape(n_records, -1)


def _checked_copies(record: Record, samples: list[str], name: str) -> list[int]:
    """Each sample's copies of ALT in one record, whatever the spelling. A sample may leave out its last fields."""
    cells = [cell.split(b":", record.gt_field + 1) for cell in record.cells.split(b"\t")]
    calls = [fields[record.gt_field] if record.gt_field < len(fields) else b"." for fields in cells]
    copies_by_call = {}
    for call in dict.fromkeys(calls):
        match = _CALL.fullmatch(call)
        alleles = re.split(rb"[/|]", match[1]) if match else []
        if len(alleles) > 2:
            raise polyploid_error(name, record.site)
        highest = max([int(allele) for allele in alleles if allele != b"."], default=0)
        if not alleles or highest >= record.n_alleles:
            fault = "names an allele that ALT lacks" if alleles else "is no genotype"
            sample = samples[calls.index(call)]
            raise bad_line_error(name, record.line_number, f"has {quoted(call)} for sample {sample!r}, which {fault}")
        copies_by_call[call] = _copies_in_call(alleles) if highest < record.n_named_alleles else MISSING
    return [copies_by_call[call] for call in calls]


def _cells_without_reads(text: bytes, run: list[Record], copies: Array) -> Positions:
    """The cells that are 0/0 and have no reads, counted through the run."""
    depth_fields = np.array([record.depth_fields for record in run])
    if (depth_fields < 0).all():
        return np.zeros(0, np.intp)
    fields = SampleFields(text)
    cells = np.flatnonzero(copies == 0)
    records = cells // copies.shape[1]
    is_zero, is_blank = fields.depths(cells, depth_fields[records, 0])
    is_zero[is_blank], _ = fields.depths(cells[is_blank], depth_fields[records[is_blank], 1])
    return np.asarray(cells[is_zero])
