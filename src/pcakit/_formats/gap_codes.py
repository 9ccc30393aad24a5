"""The codes for missing values that `na` names: of the whole table, or as "q1:q5=9" of some columns alone."""

import re
from collections.abc import Iterable

import numpy as np

from pcakit._base import Floats

CANNOT_MARK_ZEROS = (
    " takes 0 as missing, which it cannot do in these data. Give a file, a dense array, or a frame that is in memory, "
    "such as an AnnData's to_df()."
)
_NUMBER = r"[+-]?\d+[.,]?\d*(?:e[+-]?\d+)?"
#: "<=0.5" is a way to write a gap, and names no column.
_OF_COLUMNS = re.compile(rf"(.*[^<>=!])=({_NUMBER})")


def gap_codes(na: Iterable[str]) -> Floats:
    """The values of the codes that are numbers, which mark a gap however they are written."""
    return np.array([float(code.replace(",", ".")) for code in na if re.fullmatch(_NUMBER, code)])


def of_whole_table(na: Iterable[str]) -> tuple[str, ...]:
    """The codes that hold in every column."""
    return tuple(code for code in na if not _OF_COLUMNS.fullmatch(code))


def of_columns(na: Iterable[str]) -> list[tuple[str, str]]:
    """The codes that hold in some columns alone, each as a pair such as ("q1:q5", "9")."""
    return [(match[1], match[2]) for match in map(_OF_COLUMNS.fullmatch, na) if match]
