"""Which of the tables in one file is read."""

from collections.abc import Mapping, Sequence

from pcakit._base import InputError, listed
from pcakit._findings import Finding, advise, note


def choose(sizes: Mapping[str, int], name: str, sheet: str | int | None) -> str:
    """The table that `sheet` names or numbers from 1, or else the only one. The largest is the one advised."""
    keys = list(sizes)
    if sheet is None and len(keys) == 1:
        return keys[0]
    if str(sheet) in sizes:
        return str(sheet)
    if str(sheet).isdecimal() and 1 <= int(str(sheet)) <= len(keys):
        return keys[int(str(sheet)) - 1]
    problem = f"{name!r} holds several tables:" if sheet is None else f"{name!r} has no table {sheet!r}. It holds"
    largest = max(keys, key=sizes.__getitem__)
    raise InputError(f"{problem} {listed(keys, 10)}.", advise("Choose one, as in", sheet=largest))


def note_choice(key: str, keys: Sequence[str], sheet: str | int | None) -> list[Finding]:
    """A note of which table was read, unless the user chose it or the file holds nothing else."""
    others = [other for other in keys if other != key]
    if sheet is not None or not others:
        return []
    return [note("chosen-array", f"Read {key!r}, and not {listed(others)}.")]
