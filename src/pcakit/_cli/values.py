"""From the text of a flag to its value: counts, and lists of names."""

import re
from typing import Any

from pcakit._base import InputError, count_or_share, option_name
from pcakit._job import K_METHODS
from pcakit._options.table import OPTIONS
from pcakit._sources import Table


def parsed_count(text: str | None) -> int | float | None:
    """The count of components, or the share of the variance, that `-k` gives."""
    if text is None:
        return None
    try:
        number = int(text) if re.fullmatch(r"[+-]?\d+", text) else float(text)
    except ValueError:
        raise InputError(
            option_name("n_components"),
            f": {text!r} is neither a count, a share such as 0.9, nor (for fit) {', '.join(K_METHODS)} or recall:0.95.",
        ) from None
    return count_or_share(number)


def may_name_file(option: str) -> bool:
    """Whether the value of this option's flag can be a file."""
    return "FILE" in OPTIONS[option].flag.metavar


def split_names(texts: list[str] | None, table: Table) -> list[str] | None:
    """The names in a flag's values. Commas separate them, unless the whole text is a column's name."""
    if texts is None:
        return None
    column_names = set(table.names or ())
    names = []
    for text in texts:
        if text in column_names:
            names.append(text)
        else:
            names += [name.strip() for name in text.split(",")]
    return names


def with_split_names(options: dict[str, Any], table: Table) -> dict[str, Any]:
    """The options of `fit`, with those that name columns split at their commas."""
    split = dict(options)
    for name, value in options.items():
        if isinstance(value, list) and not may_name_file(name):
            split[name] = split_names(value, table)
    return split
