"""The lines of a VCF, of which only the site, END, GT and the depths are read.

htslib is not used: on a bad record it may crash, end the file early, or pass the record on without its calls.
"""

import codecs
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, InputError, Positions, counted, tuning
from pcakit._formats.genotypes.contents import Stored
from pcakit._formats.genotypes.depth import Fields, depth_keys
from pcakit._formats.genotypes.vcf_sites import Sites, named_alleles, no_hard_calls, polyploid

_FIXED = 9  # the columns before the samples
#: Beside 0, 1 and 2 copies: a missing call, and a spelling that needs a closer look.
_MISSING, _UNUSUAL = 3, 4
#: From VCF 4.4 on, the first allele may have a phase mark too.
_CALL = re.compile(rb"[/|]?((?:\d+|\.)(?:[/|](?:\d+|\.))*)")
_END = re.compile(rb"(?:^|;)END=([^;]*)")


class _Record(NamedTuple):
    line: int
    site: str
    gt_place: int  # among the fields of a sample
    depth_places: tuple[int, int]  # the field that counts the reads, and the one to ask if that is blank; or −1
    n_alleles: int
    n_named: int  # without one that stands for any other
    cells: bytes  # of all samples, with tabs between


def _bad_line(name: str, line: int, fault: str) -> InputError:
    return InputError(
        f"{name!r} is not a whole VCF or BCF file: it is cut short or damaged, since line {line:,} {fault}. "
        "Mend that line, or copy the file again."
    )


def _shown(text: bytes) -> str:
    return repr(text[:40].decode(errors="replace"))


def _copies_in(alleles: list[bytes]) -> int:
    """A haploid call counts as two copies, and half a call as none, as in PLINK."""
    if b"." in alleles:
        return _MISSING
    return sum(map(int, alleles)) * 2 // len(alleles)


def _tables() -> tuple[Array, Array]:
    """The first four bytes of a usual cell settle its call. They are looked up two at a time.

    The first table gives a kind to each pair of bytes: an allele before a phase mark, an allele that ends the call, or
    anything else. The second gives the copies for the kinds of two pairs.
    """
    alleles, other = (b"0", b"1", b"."), 6
    kinds = np.full(1 << 16, other, np.uint8)
    copies = np.full((other + 1, other + 1), _UNUSUAL, np.uint8)
    for first, allele in enumerate(alleles):
        for mark, kind in (b"/", first), (b"|", first), (b":", 3 + first), (b"\t", 3 + first):
            kinds[int.from_bytes(allele + mark, "little")] = kind
        copies[3 + first] = _copies_in([allele])
        for second, partner in enumerate(alleles):
            copies[first, 3 + second] = _copies_in([allele, partner])
    return kinds, copies


_KINDS, _COPIES = _tables()


def _usual_copies(text: bytes, n_records: int) -> Array:
    """Records × samples, for cells that start with GT."""
    tabs = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\t"))[:-1]
    after_each_byte = np.ndarray(len(text) - 4, "<u4", text, offset=1, strides=1)
    kinds = _KINDS.take(after_each_byte[tabs].view("<u2"))
    copies: Array = _COPIES.take(kinds[::2] * len(_COPIES) + kinds[1::2])
    return copies.reshape(n_records, -1)


def _checked_copies(record: _Record, samples: list[str], name: str) -> list[int]:
    """For any spelling. A sample may leave out its last fields."""
    cells = [cell.split(b":", record.gt_place + 1) for cell in record.cells.split(b"\t")]
    calls = [fields[record.gt_place] if record.gt_place < len(fields) else b"." for fields in cells]
    copies = {}
    for call in dict.fromkeys(calls):
        found = _CALL.fullmatch(call)
        alleles = re.split(rb"[/|]", found[1]) if found else []
        if len(alleles) > 2:
            raise polyploid(name, record.site)
        if not alleles or any(allele != b"." and int(allele) >= record.n_alleles for allele in alleles):
            fault = "names an allele that ALT lacks" if alleles else "is no genotype"
            sample = samples[calls.index(call)]
            raise _bad_line(name, record.line, f"has {_shown(call)} for sample {sample!r}, which {fault}")
        is_named = all(allele == b"." or int(allele) < record.n_named for allele in alleles)
        copies[call] = _copies_in(alleles) if is_named else _MISSING
    return [copies[call] for call in calls]


def _without_reads(text: bytes, run: list[_Record], copies: Array) -> Positions:
    """The cells that are 0/0 and have no reads, counted through the run."""
    places = np.array([record.depth_places for record in run])
    if (places < 0).all():
        return np.zeros(0, np.intp)
    fields, cells = Fields(text), np.flatnonzero(copies == 0)
    records = cells // copies.shape[1]
    is_zero, is_blank = fields.depths(cells, places[records, 0])
    is_zero[is_blank] = fields.depths(cells[is_blank], places[records[is_blank], 1])[0]
    return np.asarray(cells[is_zero])


def _copies(run: list[_Record], sites: Sites, name: str) -> Array:
    text = b"\t".join([b"", *(record.cells for record in run), b"   "])
    copies = _usual_copies(text, len(run))
    is_unusual = (copies == _UNUSUAL).any(axis=1)
    has_alt = ((copies == 1) | (copies == 2)).any(axis=1)
    is_unusual |= has_alt & np.array([record.n_named == 1 for record in run])
    is_unusual |= np.array([record.gt_place > 0 for record in run])
    for at in np.flatnonzero(is_unusual):
        copies[at] = _checked_copies(run[at], sites.samples, name)
    unread = _without_reads(text, run, copies)
    copies.flat[unread] = _MISSING
    sites.n_without_reads += len(unread)
    return copies


def _header(lines: Iterator[tuple[int, bytes]], name: str) -> Sites:
    """Reads up to the line that names the columns."""
    has_dosages = False
    for number, written in lines:
        line = written.removeprefix(codecs.BOM_UTF8).rstrip()
        if line.startswith(b"#CHROM"):
            columns = line.decode(errors="replace").split("\t")
            if columns[1:5] != ["POS", "ID", "REF", "ALT"] or columns[8:9] not in ([], ["FORMAT"]):
                raise _bad_line(name, number, "does not name the columns from #CHROM to FORMAT, with tabs between")
            if repeated := [sample for sample, count in Counter(columns[_FIXED:]).items() if count > 1]:
                raise InputError(f"{name!r} names the sample {repeated[0]!r} more than once. Rename the others.")
            return Sites(name, columns[_FIXED:], has_dosages)
        if line and not line.startswith(b"#"):
            raise _bad_line(name, number, "comes before the #CHROM line, and does not start with #")
        has_dosages |= line.startswith(b"##FORMAT=<ID=DS,")
    raise ValueError("it has no #CHROM line")


def _ends_in_half_a_call(cells: bytes) -> bool:
    """A cut in the last sample's 0/1 leaves what would pass for a haploid call."""
    others, _, last = cells.rpartition(b"\t")
    return last.isdigit() and (b"/" in others or b"|" in others)


@lru_cache(maxsize=64)
def _places_in(format_field: bytes) -> tuple[int, tuple[int, int]]:
    """Of GT and of the depths, with −1 for any that is absent."""
    keys = format_field.decode(errors="replace").split(":")
    depths = [keys.index(key) for key in depth_keys(keys)] + [-1, -1]
    return keys.index("GT") if "GT" in keys else -1, (depths[0], depths[1])


def _end_in(info: bytes, name: str, line: int) -> int | None:
    if not (found := _END.search(info)) or found[1] == b".":
        return None
    if not found[1].isdigit() or len(found[1]) > 18:
        raise _bad_line(name, line, f"has {_shown(found[1])} for its END")
    return int(found[1])


def _records(lines: Iterator[tuple[int, bytes]], sites: Sites, name: str) -> Iterator[_Record]:
    """Those of the sites that are kept."""
    width = _FIXED + len(sites.samples)
    for number, written in lines:
        if not (line := written.rstrip()):
            continue
        if line.startswith(b"#"):
            raise _bad_line(name, number, "is a header line among the records")
        if (count := line.count(b"\t") + 1) != width:
            raise _bad_line(name, number, f"has {counted(count, 'field')} where the header has {width:,}")
        *fixed, cells = line.split(b"\t", _FIXED)
        if not written.endswith(b"\n") and _ends_in_half_a_call(cells):
            raise _bad_line(name, number, "ends within a call, with no line break")
        if not all(fixed[:5]):
            raise _bad_line(name, number, "leaves one of CHROM, POS, ID, REF and ALT empty")
        if not fixed[1].isdigit() or len(fixed[1]) > 18:
            raise _bad_line(name, number, f"has {_shown(fixed[1])} for its position")
        chromosome, position, identifier, reference, alt = (field.decode(errors="replace") for field in fixed[:5])
        others = [] if alt == "." else alt.split(",")
        n_named = 1 + len(named_alleles(others))
        end = _end_in(fixed[7], name, number) if n_named == 1 else None
        if sites.add(chromosome, int(position), identifier, reference, others, end):
            site, (gt_place, depth_places) = f"{chromosome}:{position}", _places_in(fixed[8])
            if gt_place < 0:
                raise no_hard_calls(name, site)
            yield _Record(number, site, gt_place, depth_places, 1 + len(others), n_named, cells)


def _runs(records: Iterable[_Record]) -> Iterator[list[_Record]]:
    """Of a size that stays in cache."""
    run, size = [], 0
    for record in records:
        run.append(record)
        size += len(record.cells)
        if size >= tuning.COPIED_CELLS:
            yield run
            run, size = [], 0
    if run:
        yield run


def read_text(file: Iterable[bytes], name: str) -> Stored:
    lines = enumerate(file, 1)
    sites = _header(lines, name)
    for run in _runs(_records(lines, sites, name)):
        sites.packer.add(_copies(run, sites, name))
    return sites.stored()
