"""Lists of names that options take, given as they are or in files."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import Array, InputError, counted, listed, option, option_name
from pcakit._base.url import Url, revealed
from pcakit._findings import Finding, note
from pcakit._formats.remote import Copies

#: The first that fits is taken. UTF-16 and UTF-32 fit only with a byte-order mark.
ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
_HEADER = re.compile(r"(?i)(f?id|iid|name|sample|row|cell|barcode)s?([_. ]?(id|name))?")


def lines_of(option: str, path: str) -> list[str]:
    """Those that are not blank, without quotes."""
    from charset_normalizer import from_path

    if not os.path.isfile(copy := (_kept := Copies()).local(path)):
        raise InputError(option_name(option), f": there is no file {path!r}. Check the path.")
    fitting = from_path(copy, cp_isolation=ENCODINGS, threshold=100)
    text = min(fitting, key=lambda own: ENCODINGS.index(own.encoding), default=None)
    if text is None or "\0" in str(text):
        raise InputError(
            option_name(option), f": {path!r} is not plain text. Save it as UTF-8, with one entry on each line."
        )
    return [own for line in str(text).removeprefix("\ufeff").replace('"', "").splitlines() if (own := line.strip())]


class RowList(NamedTuple):
    option: str
    rows: Array  # whether each row is named
    unknown: list[str]

    def applied(self, rows: Array, noun: str) -> tuple[Array, Finding]:
        """Which of the rows in this mask stay, and a note."""
        kept = rows & (self.rows if self.option == "keep" else ~self.rows)
        n_kept, n_before = int(kept.sum()), int(rows.sum())
        others = f" Not in the data: {listed(self.unknown, 3)}." * bool(self.unknown)
        if not n_kept:
            raise InputError(
                option(self.option), f" leaves none of the {counted(n_before, noun)}.{others} Check its names."
            )
        verb = "Held out" if self.option == "hold_out" else "Left out"
        which = "does not name" if self.option == "keep" else "names"
        count = f"{verb} {n_before - n_kept:,} of {counted(n_before, noun)}, which "
        return kept, note(self.option, count, option(self.option), f" {which}.{others}")


Key = str | tuple[str, str]


class _Rows:
    """Finds rows by name, or by PLINK's FID and IID."""

    def __init__(self, names: Sequence[str], families: Sequence[str] | None) -> None:
        self.families, self._by_name = families, defaultdict[str, list[int]](list)
        for row, name in enumerate(names):
            self._by_name[name].append(row)

    def find(self, key: Key) -> list[int]:
        if isinstance(key, str):
            # A spreadsheet, or a column with a blank in it, turns the id 7 into 7.0.
            return self._by_name.get(key) or self._by_name.get(re.sub(r"^(\d+)\.0$", r"\1", key), [])
        family, name = key
        found = self._by_name.get(name, [])
        if self.families is None:  # plink2 joins the two when it writes a VCF
            return found or self._by_name.get(f"{family}_{name}", [])
        own = [row for row in found if self.families[row] == family]
        return own or (found if family in ("0", name) and len(found) == 1 else [])

    def __contains__(self, key: Any) -> bool:
        return bool(self.find(key))


def _keys_in(lines: list[str], rows: _Rows, is_plink: bool, where: str) -> list[tuple[str, Key]]:
    """Each line but a header, with the name in it. Which field that is, is settled once for the whole file."""
    is_delimited = any(re.search(r"[\t,;]", line) for line in lines)
    fields = [[own.strip() for own in re.split(r"[\t,;]" if is_delimited else r" +", line)] for line in lines]

    def column(at: int) -> list[Key]:
        return [line if line in rows else own[min(at, len(own) - 1)] for line, own in zip(lines, fields, strict=True)]

    def pairs(at: int) -> list[Key]:
        return [(own[at - 1], own[at]) if len(own) > at else own[-1] for own in fields]

    def count(keys: list[Key]) -> int:
        return sum(key in rows for key in keys)

    header = [own.upper().removeprefix("#") for own in fields[0]]
    named = [at for at, own in enumerate(header) if _HEADER.fullmatch(own) and own != "FID"]
    if lines[0] not in rows and (named or not header[0]) and not any(own in rows for own in fields[0]):
        at = header.index("IID") if "IID" in header else named[0] if named else 1  # after R's or pandas's index
        return list(zip(lines, pairs(at) if at and header[at - 1] == "FID" else column(at), strict=True))[1:]
    keys: list[Key] = list(lines) if count(list(lines)) and not is_delimited else column(0)
    if is_plink and count(as_pairs := pairs(1)) > count(list(lines)):
        same = all(own[0] in ("0", own[1]) for own in fields if len(own) > 1)
        if same or not count(keys) or rows.families is not None:
            keys = as_pairs
        elif count(as_pairs) >= count(keys):
            raise InputError(where, " could name samples in either of its first two columns. Add a header, with IID.")
    is_header = keys[0] not in rows and lines[0].startswith("#")
    return list(zip(lines, keys, strict=True))[is_header:]


def row_list(
    option: str,
    given: Sequence[str],
    names: Sequence[str],
    families: Sequence[str] | None = None,
    is_plink: bool = False,
) -> RowList:
    """A line of a file holds a name, perhaps with other columns; or if `is_plink`, FID and IID."""
    rows, named, unknown, has_file = _Rows(names, families), np.zeros(len(names), bool), [], False
    for own in given:
        keys: list[tuple[str, Key]]
        if revealed(own) in rows:  # a row may be named by a URL
            keys = [(own, revealed(own))]
        elif os.path.isfile(path := os.path.expanduser(own)) or isinstance(own, Url):
            lines, has_file = lines_of(option, path), True
            keys = _keys_in(lines, rows, is_plink, option_name(option) + f": {own!r}") if lines else []
        else:
            keys = [(name, name if name in rows else name.strip()) for name in own.split(",")]
        for text, key in keys:
            named[found := rows.find(key)] = True
            unknown += [text] * (not found)
    if unknown and not (has_file or named.any()):
        raise InputError(
            option_name(option),
            f": {unknown[0]!r} is neither a file nor the name of a row, such as {listed(names[:2])}. "
            "Check the spelling, or the path.",
        )
    return RowList(option, named, unknown)
