"""The lines of a VCF: its header, and its records up to the samples' cells. A bad line is refused by its number."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from pcakit._base import InputError, counted
from pcakit._formats.genotypes.depth import depth_keys
from pcakit._formats.genotypes.vcf_sites import Sites, named_alleles, no_hard_calls_error

#: The columns before the samples are CHROM, POS, ID, REF, ALT, QUAL, FILTER, INFO and FORMAT.
_N_FIXED = 9
_POS = 1
_INFO = 7
_FORMAT = 8
#: A position with more digits might not fit in 64 bits.
_MAX_DIGITS = 18
_END = re.compile(rb"(?:^|;)END=([^;]*)")

#: A file's lines, each after its number.
NumberedLines = Iterator[tuple[int, bytes]]


@dataclass(slots=True)
class Record:
    """A line of a VCF whose calls are yet to be read."""

    line_number: int
    site: str
    gt_field: int  # among the fields of a sample
    depth_fields: tuple[int, int]  # the field that counts the reads, and the one to ask if that is blank; or −1
    n_alleles: int
    n_named_alleles: int  # without one that stands for any other
    cells: bytes  # of all samples, with tabs between


def bad_line_error(name: str, line_number: int, fault: str) -> InputError:
    return InputError(
        f"{name!r} is not a whole VCF or BCF file: it is cut short or damaged, since line {line_number:,} {fault}. "
        "Mend that line, or copy the file again."
    )


def quoted(field: bytes) -> str:
    """The start of a field, as a message shows it."""
    return repr(field[:40].decode(errors="replace"))


def read_header(lines: NumberedLines, name: str) -> Sites:
    """Reads up to the line that names the columns, and gives the empty `Sites` of its samples."""
    has_dosages = False
    for number, raw_line in lines:
        line = raw_line.removeprefix(codecs.BOM_UTF8).rstrip()
        if line.startswith(b"#CHROM"):
            return Sites(name, _sample_names(line, name, number), has_dosages)
        if line and not line.startswith(b"#"):
            raise bad_line_error(name, number, "comes before the #CHROM line, and does not start with #")
        has_dosages |= line.startswith(b"##FORMAT=<ID=DS,")
    raise ValueError("it has no #CHROM line")


def _sample_names(line: bytes, name: str, line_number: int) -> list[str]:
    columns = line.decode(errors="replace").split("\t")
    has_wrong_format = len(columns) > _FORMAT and columns[_FORMAT] != "FORMAT"
    if columns[1:5] != ["POS", "ID", "REF", "ALT"] or has_wrong_format:
        raise bad_line_error(name, line_number, "does not name the columns from #CHROM to FORMAT, with tabs between")
    samples = columns[_N_FIXED:]
    repeated = [sample for sample, count in Counter(samples).items() if count > 1]
    if repeated:
        raise InputError(f"{name!r} names the sample {repeated[0]!r} more than once. Rename the others.")
    return samples


def read_records(lines: NumberedLines, sites: Sites, name: str) -> Iterator[Record]:
    """Adds the site of each line after the header to `sites`, and yields the records of those that are kept."""
    n_columns = _N_FIXED + len(sites.samples)
    for number, raw_line in lines:
        line = raw_line.rstrip()
        if not line:
            continue
        if line.startswith(b"#"):
            raise bad_line_error(name, number, "is a header line among the records")
        n_fields = line.count(b"\t") + 1
        if n_fields != n_columns:
            raise bad_line_error(name, number, f"has {counted(n_fields, 'field')} where the header has {n_columns:,}")

        *fixed, cells = line.split(b"\t", _N_FIXED)
        site_fields = fixed[:5]
        if not raw_line.endswith(b"\n") and _ends_in_half_a_call(cells):
            raise bad_line_error(name, number, "ends within a call, with no line break")
        if not all(site_fields):
            raise bad_line_error(name, number, "leaves one of CHROM, POS, ID, REF and ALT empty")
        if not fixed[_POS].isdigit() or len(fixed[_POS]) > _MAX_DIGITS:
            raise bad_line_error(name, number, f"has {quoted(fixed[_POS])} for its position")

        chromosome, position, identifier, reference, alt = [field.decode(errors="replace") for field in site_fields]
        alt_alleles = [] if alt == "." else alt.split(",")
        n_named_alleles = 1 + len(named_alleles(alt_alleles))
        end = _end_in(fixed[_INFO], name, number) if n_named_alleles == 1 else None
        is_kept = sites.add(chromosome, int(position), identifier, reference, alt_alleles, end)
        if not is_kept:
            continue

        site = f"{chromosome}:{position}"
        gt_field, depth_fields = _fields_in(fixed[_FORMAT])
        if gt_field < 0:
            raise no_hard_calls_error(name, site)
        yield Record(
            line_number=number,
            site=site,
            gt_field=gt_field,
            depth_fields=depth_fields,
            n_alleles=1 + len(alt_alleles),
            n_named_alleles=n_named_alleles,
            cells=cells,
        )


def _ends_in_half_a_call(cells: bytes) -> bool:
    """Whether the last sample alone seems haploid, as a cut in its 0/1 would leave it."""
    others, _, last = cells.rpartition(b"\t")
    return last.isdigit() and (b"/" in others or b"|" in others)


@lru_cache(maxsize=64)
def _fields_in(format_column: bytes) -> tuple[int, tuple[int, int]]:
    """Which of a sample's fields is GT, and which two are its depths, with −1 for any that is absent."""
    keys = format_column.decode(errors="replace").split(":")
    gt_field = keys.index("GT") if "GT" in keys else -1
    depth_fields = [keys.index(key) for key in depth_keys(keys)] + [-1, -1]
    return gt_field, (depth_fields[0], depth_fields[1])


def _end_in(info: bytes, name: str, line_number: int) -> int | None:
    """The END in a record's INFO, if it has one."""
    match = _END.search(info)
    if not match or match[1] == b".":
        return None
    end = match[1]
    if not end.isdigit() or len(end) > _MAX_DIGITS:
        raise bad_line_error(name, line_number, f"has {quoted(end)} for its END")
    return int(end)
