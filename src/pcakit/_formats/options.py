"""The options of `scan`, checked before any file is opened."""

import codecs
import os
import re
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import numpy as np

from pcakit._base import Floats, InputError, flag, whole_number
from pcakit._base.url import located
from pcakit._formats.lists import as_texts

_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " ", "whitespace": " ", "\\s+": " "}


def reading_options(**options: Any) -> dict[str, Any]:
    """Those that were given, checked and in their standard form."""
    given = {name: value for name, value in options.items() if value is not None}
    if "sep" in given:
        given["sep"] = _SEPARATOR_NAMES.get(given["sep"], given["sep"])
    if "na" in given:
        na = given["na"]
        given["na"] = tuple(
            str(gap).strip() for gap in (na if isinstance(na, Iterable) and not isinstance(na, str) else [na])
        )
    given |= {name: flag(name, given[name]) for name in ("header", "totals", "founders") if name in given}
    given |= {
        name: whole_number(name, given[name], least)
        for name, least in (("skip_rows", 0), ("n_rows", 1))
        if name in given
    }
    given |= {name: as_texts(name, given[name]) for name in ("keep", "remove", "exclude_regions") if name in given}
    if "autosomes" in given:
        given["autosomes"] = _autosomes(given["autosomes"])
    if "prune_window" in given:
        given["prune_window"] = _window(given["prune_window"])
    if "resize" in given:
        given["resize"] = _size(given["resize"])
    if isinstance(given.get("extract"), str | os.PathLike):
        given["extract"] = located(given["extract"])
    rules: dict[str, tuple[Callable[[Any], bool], str]] = {
        "sep": (
            lambda sep: isinstance(sep, str) and len(sep.encode()) == 1 and sep not in '"\r\n',
            "one ASCII character, 'tab' or 'space'",
        ),
        "decimal": (lambda mark: mark in (".", ","), "'.' or ','"),
        "encoding": (_is_encoding, "the name of a text encoding, such as 'utf-8' or 'cp1252'"),
        "layer": (lambda layer: isinstance(layer, str), "a layer's name"),
        "maf": (lambda maf: isinstance(maf, Real) and 0 <= float(maf) <= 0.5, "a frequency from 0 to 0.5"),
        "geno": (_is_share, "a share of missing calls from 0 to 1"),
        "mind": (_is_share, "a share of missing calls from 0 to 1"),
        "prune": (lambda limit: _is_share(limit) and limit > 0, "an r² above 0 and up to 1, such as 0.2"),
        "extract": (lambda path: isinstance(path, str), "the path of a file of variant ids"),
    }
    for name, (holds, allowed) in rules.items():
        if name in given and not holds(given[name]):
            raise InputError(f"{name} must be {allowed}, not {given[name]!r}.")
    return given


def gap_codes(na: Iterable[str]) -> Floats:
    """Those of `na` that are numbers, which count however they are written."""
    return np.array([float(own.replace(",", ".")) for own in na if re.fullmatch(r"[+-]?\d+[.,]?\d*(e[+-]?\d+)?", own)])


def _is_share(share: Any) -> bool:
    return isinstance(share, Real) and not isinstance(share, bool) and 0 <= float(share) <= 1


def _autosomes(count: Any) -> int:
    """0 stands for every chromosome."""
    return 22 * bool(count) if isinstance(count, bool | np.bool_) else whole_number("autosomes", count, 0)


def _window(window: Any) -> int | str:
    """A count of variants, or a length such as "500kb"."""
    found = re.fullmatch(r"([0-9]{1,9})|([0-9]{1,9}(?:\.[0-9]+)?) ?([km])b", str(window).strip().lower())
    if not found or (int(found[1]) < 2 if found[1] else float(found[2]) == 0):
        raise InputError(f"prune_window must be 2 or more variants, or a length such as '500kb', not {window!r}.")
    return int(found[1]) if found[1] else f"{float(found[2]) * (1000 if found[3] == 'm' else 1):.12g}kb"


def _size(size: Any) -> tuple[int, int]:
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    if not (found := re.fullmatch(r"\s*([1-9]\d*)(?:\s*[xX×,]\s*([1-9]\d*))?\s*", text)):
        raise InputError(f"resize must be a width and a height in pixels, such as '92x112', not {size!r}.")
    return int(found[1]), int(found[2] or found[1])


def _is_encoding(name: Any) -> bool:
    try:
        return isinstance(codecs.encode("a", name), bytes)
    except (LookupError, TypeError):
        return False
