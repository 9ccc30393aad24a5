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

#: The first encoding that fits a file is taken. UTF-16 and UTF-32 fit only with a byte-order mark.
ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
_ID_HEADING = re.compile(r"(?i)(f?id|iid|name|sample|row|cell|barcode)s?([_. ]?(id|name))?")
_DELIMITER = r"[\t,;]"


def lines_of(option: str, path: str) -> list[str]:
    """The lines of the text file that an option names, without quotes and without those that are blank."""
    from charset_normalizer import from_path

    copies = Copies()  # a URL's copy lasts as long as this does
    local_path = copies.local(path)
    if not os.path.isfile(local_path):
        raise InputError(option_name(option), f": there is no file {path!r}. Check the path.")
    decodings = from_path(local_path, cp_isolation=ENCODINGS, threshold=100)
    decoded = min(decodings, key=lambda decoding: ENCODINGS.index(decoding.encoding), default=None)
    if decoded is None or "\0" in str(decoded):
        raise InputError(
            option_name(option), f": {path!r} is not plain text. Save it as UTF-8, with one entry on each line."
        )
    text = str(decoded).removeprefix("\ufeff").replace('"', "")
    return [stripped for line in text.splitlines() if (stripped := line.strip())]


class RowList(NamedTuple):
    """The rows that the option `keep`, `remove` or `hold_out` names."""

    option: str
    #: Whether each row is named.
    rows: Array
    #: The names that no row has.
    unknown: list[str]

    def applied(self, rows: Array, noun: str) -> tuple[Array, Finding]:
        """Which of the rows in this mask stay, and a note that counts the others."""
        is_kept = rows & (self.rows if self.option == "keep" else ~self.rows)
        n_kept = int(is_kept.sum())
        n_before = int(rows.sum())
        unknown = f" Not in the data: {listed(self.unknown, 3)}." if self.unknown else ""
        if not n_kept:
            raise InputError(
                option(self.option), f" leaves none of the {counted(n_before, noun)}.{unknown} Check its names."
            )
        verb = "Held out" if self.option == "hold_out" else "Left out"
        naming = "does not name" if self.option == "keep" else "names"
        count = f"{verb} {n_before - n_kept:,} of {counted(n_before, noun)}, which "
        return is_kept, note(self.option, count, option(self.option), f" {naming}.{unknown}")


#: A row's name, or PLINK's FID and IID.
Key = str | tuple[str, str]


class _RowFinder:
    """Finds rows by name, or by PLINK's FID and IID."""

    def __init__(self, names: Sequence[str], families: Sequence[str] | None) -> None:
        self.families = families
        self._by_name = defaultdict[str, list[int]](list)
        for row, name in enumerate(names):
            self._by_name[name].append(row)

    def find(self, key: Key) -> list[int]:
        if isinstance(key, str):
            if key in self._by_name:
                return self._by_name[key]
            # A spreadsheet, or a column with a blank in it, turns the id 7 into 7.0.
            return self._by_name.get(re.sub(r"^(\d+)\.0$", r"\1", key), [])
        family, name = key
        rows = self._by_name.get(name, [])
        if self.families is None:
            if rows:
                return rows
            return self._by_name.get(f"{family}_{name}", [])  # plink2 joins the two when it writes a VCF
        in_family = [row for row in rows if self.families[row] == family]
        if in_family:
            return in_family
        is_family_unstated = family in ("0", name)
        return rows if is_family_unstated and len(rows) == 1 else []

    def __contains__(self, key: Any) -> bool:
        return bool(self.find(key))

    def count_known(self, keys: Sequence[Key]) -> int:
        return sum(key in self for key in keys)


class _ListFile:
    """The lines of a file of row names. Which field holds the name is settled once for the whole file."""

    def __init__(self, lines: list[str], finder: _RowFinder) -> None:
        self._lines = lines
        self._finder = finder
        self._is_delimited = any(re.search(_DELIMITER, line) for line in lines)
        separator = _DELIMITER if self._is_delimited else " +"
        self._fields = [[field.strip() for field in re.split(separator, line)] for line in lines]

    def keyed_lines(self, is_plink: bool, where: str) -> list[tuple[str, Key]]:
        """Each line but a header, with the key in it. `where` is what a message calls the file."""
        keys = self._keys_by_header()
        if keys is not None:
            has_header = True
        else:
            keys = self._keys_by_content(is_plink, where)
            has_header = keys[0] not in self._finder and self._lines[0].startswith("#")
        keyed = list(zip(self._lines, keys, strict=True))
        return keyed[1:] if has_header else keyed

    def _keys_by_header(self) -> list[Key] | None:
        """The keys in the column that a header points to, or None if the first line is no such header."""
        header = [field.upper().removeprefix("#") for field in self._fields[0]]
        id_columns = [column for column, name in enumerate(header) if _ID_HEADING.fullmatch(name) and name != "FID"]
        looks_like_header = id_columns or not header[0]
        names_a_row = any(key in self._finder for key in (self._lines[0], *self._fields[0]))
        if names_a_row or not looks_like_header:
            return None
        if "IID" in header:
            column = header.index("IID")
        elif id_columns:
            column = id_columns[0]
        else:
            column = 1  # after R's or pandas's index
        if column > 0 and header[column - 1] == "FID":
            return self._pairs_ending_in(column)
        return self._names_in(column)

    def _keys_by_content(self, is_plink: bool, where: str) -> list[Key]:
        """The whole lines, their first fields, or PLINK's pairs, by which of them name rows."""
        n_whole = self._finder.count_known(self._lines)
        names: list[Key] = list(self._lines) if n_whole and not self._is_delimited else self._names_in(0)
        if not is_plink:
            return names
        pairs = self._pairs_ending_in(1)
        n_pairs = self._finder.count_known(pairs)
        if n_pairs <= n_whole:
            return names
        n_names = self._finder.count_known(names)
        are_families_unstated = all(fields[0] in ("0", fields[1]) for fields in self._fields if len(fields) > 1)
        if are_families_unstated or not n_names or self._finder.families is not None:
            return pairs
        if n_pairs >= n_names:
            raise InputError(where, " could name samples in either of its first two columns. Add a header, with IID.")
        return names

    def _names_in(self, column: int) -> list[Key]:
        """Each line's field in this column, or its last. A line that is a row's name as a whole stays whole."""
        return [
            line if line in self._finder else fields[min(column, len(fields) - 1)]
            for line, fields in zip(self._lines, self._fields, strict=True)
        ]

    def _pairs_ending_in(self, column: int) -> list[Key]:
        """Each line's FID and IID, with the IID in this column. A line that is too short gives its last field."""
        return [(fields[column - 1], fields[column]) if len(fields) > column else fields[-1] for fields in self._fields]


def row_list(
    option: str,
    entries: Sequence[str],
    names: Sequence[str],
    families: Sequence[str] | None = None,
    is_plink: bool = False,
) -> RowList:
    """The rows among `names` that an option's entries name. An entry is a name, several with commas, or a file.

    A line of a file holds a name, perhaps with other columns; or if `is_plink`, FID and IID.
    """
    finder = _RowFinder(names, families)
    is_named = np.zeros(len(names), bool)
    unknown = []
    has_file = False
    for entry in entries:
        keyed: list[tuple[str, Key]] = []
        if revealed(entry) in finder:  # a row may be named by a URL
            keyed = [(entry, revealed(entry))]
        elif os.path.isfile(os.path.expanduser(entry)) or isinstance(entry, Url):
            has_file = True
            lines = lines_of(option, os.path.expanduser(entry))
            if lines:
                keyed = _ListFile(lines, finder).keyed_lines(is_plink, where=option_name(option) + f": {entry!r}")
        else:
            keyed = [(name, name if name in finder else name.strip()) for name in entry.split(",")]
        for text, key in keyed:
            rows = finder.find(key)
            is_named[rows] = True
            if not rows:
                unknown.append(text)
    if unknown and not (has_file or is_named.any()):
        raise InputError(
            option_name(option),
            f": {unknown[0]!r} is neither a file nor the name of a row, such as {listed(names[:2])}. "
            "Check the spelling, or the path.",
        )
    return RowList(option, is_named, unknown)
