"""Calls of 0/0 that rest on no reads. GATK writes those where other callers write a missing call."""

from collections.abc import Sequence

import numpy as np

from pcakit._base import Array, Positions, counted
from pcakit._findings import Finding, note

#: A longer field of depths is not all zeros at a site with two alleles and one that stands for the rest.
_LONGEST = len("0,0,0")
_TAB, _COLON, _COMMA, _ZERO, _DOT = b"\t:,0."


def depth_keys(keys: Sequence[str]) -> list[str]:
    """Those of a record's FORMAT that count its reads, the first to be asked first. Imputed calls need no reads."""
    return [] if "DS" in keys else [key for key in ("DP", "AD") if key in keys]


def on_no_reads(count: int) -> Finding:
    return note("no-reads", f"Took {counted(count, 'call')} of 0/0 with no reads as missing.")


class Fields:
    """Those of samples' cells in a text, where a tab stands before each cell and after the last."""

    def __init__(self, text: bytes) -> None:
        self._bytes = np.frombuffer(text + b"\t" * (_LONGEST + 1), np.uint8)
        self._marks = np.flatnonzero((self._bytes == _TAB) | (self._bytes == _COLON))
        self._tabs = np.flatnonzero(self._bytes[self._marks] == _TAB)  # among the marks

    def depths(self, cells: Positions, places: Positions) -> tuple[Array, Array]:
        """For a field of each of these cells: whether it holds only zeros, and whether it holds no number at all."""
        before = self._tabs[cells] + places
        is_there = (places >= 0) & (before < self._tabs[cells + 1])
        before = np.where(is_there, before, 0)
        starts = self._marks[before] + 1
        first = np.where(is_there, self._bytes[starts], _DOT)
        is_zero = first == _ZERO
        (likely,) = np.nonzero(is_zero)
        lengths = self._marks[before[likely] + 1] - starts[likely]
        letters = self._bytes[starts[likely, None] + np.arange(_LONGEST)]
        is_blank = (letters == _ZERO) | (letters == _COMMA) | (np.arange(_LONGEST) >= lengths[:, None])
        is_zero[likely] = is_blank.all(axis=1) & (lengths <= _LONGEST)
        return is_zero, first == _DOT
