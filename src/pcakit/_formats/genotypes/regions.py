"""The regions that `exclude_regions` names, in its own text or in files."""

import os
import re
from collections.abc import Iterable

import numpy as np

from pcakit._base import InputError, option_name
from pcakit._base.url import Url
from pcakit._formats.genotypes.genome import Region
from pcakit._formats.name_lists import lines_of

_POSITION = r"(\d{1,18}(?:\.0+)?|\d(?:\.\d+)?e\+?\d\d?)"
#: "6:25000000-34000000", or a line of PLINK's, "6 25000000 34000000 MHC".
_STRETCH = rf"(\S+?)(?::{_POSITION}[-–]{_POSITION}|[\s,;]+{_POSITION}[\s,;]+{_POSITION}(?:[\s,;].*)?)"
_WHOLE_CHROMOSOME = r"(?i)(chr)?(\d+|X|Y|XY|MT?)"
_THOUSANDS_COMMA = r"(?<=\d),(?=\d{3}\b)"
_COMMA_BETWEEN_REGIONS = r",(?!\d{3}\b(?!:))"


def regions_in(entries: Iterable[str]) -> list[Region]:
    """The regions of all the entries, each of which is a file or a list with commas between."""
    regions = []
    for entry in entries:
        if os.path.isfile(entry) or isinstance(entry, Url):
            regions += _regions_in_file(entry)
        else:
            for text in re.split(_COMMA_BETWEEN_REGIONS, entry):
                regions.append(_parse_region(text.strip(), f"{text!r} is neither a region nor a file."))
    return regions


def _regions_in_file(path: str) -> list[Region]:
    lines = [line for line in lines_of("exclude_regions", path) if not line.startswith("#")]
    has_header = bool(lines) and not re.search(r"\d", lines[0]) and len(lines[0]) > len("chrXY")
    if has_header:
        lines = lines[1:]
    return [_parse_region(line, f"{line[:80]!r} in {path!r} is not a region.") for line in lines]


def _parse_region(text: str, complaint: str) -> Region:
    """The stretch or the whole chromosome that a text names. If it names none, the error opens with `complaint`."""
    plain = text
    if re.search(r"[:\t;]", text):  # otherwise its commas may separate its fields
        plain = re.sub(_THOUSANDS_COMMA, "", text)
    if match := re.fullmatch(_STRETCH, plain):
        start, end = (float(position) for position in match.groups()[1:] if position)
        if start <= end:
            return Region(match[1], start, end)
    if re.fullmatch(_WHOLE_CHROMOSOME, text):
        return Region(text, 0, np.inf)
    raise InputError(
        option_name("exclude_regions"),
        f": {complaint} Write CHROMOSOME:START-END, such as '6:25000000-34000000', or a file with a "
        "chromosome, a start and an end on each line.",
    )
