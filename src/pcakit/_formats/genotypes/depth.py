"""Calls of 0/0 that rest on no reads. GATK writes those where other callers write a missing call."""

from collections.abc import Sequence

import numpy as np

from pcakit._base import Array, Positions

#: A longer field of depths is not all zeros at a site with two alleles and one that stands for the rest.
_LONGEST = len("0,0,0")
_TAB, _COLON, _COMMA, _ZERO, _DOT = b"\t:,0."


def depth_keys(keys: Sequence[str]) -> list[str]:
    """The keys of a record's FORMAT that count its reads, in the order in which to ask them."""
    if "DS" in keys:  # imputed calls need no reads
        return []
    return [key for key in ("DP", "AD") if key in keys]


class SampleFields:
    """The fields of the samples' cells in a text, where a tab stands before each cell and after the last."""

    def __init__(self, text: bytes) -> None:
        self._bytes = np.frombuffer(text + b"\t" * (_LONGEST + 1), np.uint8)
        self._separators = np.flatnonzero((self._bytes == _TAB) | (self._bytes == _COLON))
        #: Which of the separators start a cell.
        self._tabs = np.flatnonzero(self._bytes[self._separators] == _TAB)

    def depths(self, cells: Positions, fields: Positions) -> tuple[Array, Array]:
        """For one field of each of these cells: whether it holds only zeros, and whether it holds no number at all."""
        separator_before = self._tabs[cells] + fields
        is_present = (fields >= 0) & (separator_before < self._tabs[cells + 1])
        separator_before = np.where(is_present, separator_before, 0)
        starts = self._separators[separator_before] + 1
        first_letters = np.where(is_present, self._bytes[starts], _DOT)

        # Only the fields that start with 0 are read to their end.
        is_zero = first_letters == _ZERO
        (likely,) = np.nonzero(is_zero)
        lengths = self._separators[separator_before[likely] + 1] - starts[likely]
        letters = self._bytes[starts[likely, None] + np.arange(_LONGEST)]
        is_past_end = np.arange(_LONGEST) >= lengths[:, None]
        counts_nothing = (letters == _ZERO) | (letters == _COMMA) | is_past_end
        is_zero[likely] = counts_nothing.all(axis=1) & (lengths <= _LONGEST)
        return is_zero, first_letters == _DOT
