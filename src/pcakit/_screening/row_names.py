"""What the rows' names say about whether they sum up other rows."""

import re

import numpy as np

from pcakit._base import Array
from pcakit._screening.vocabulary import (
    COUNTRIES,
    PLAIN_MEAN,
    PLAIN_SUMMARY,
    REGIONS,
    SUMMARY,
    UNIONS,
    WHOLE,
    may_name_a_summary,
)

#: A column with a smaller share of distinct names holds categories.
_MIN_DISTINCT_SHARE = 0.7
#: A list of countries has at least so many names, and so many of the best known among them.
_MIN_LISTED = 10
_MIN_KNOWN_COUNTRIES = 3


class RowNames:
    """The rows' first few labels, from the texts of one column after another."""

    def __init__(self, columns: list[list[str]]) -> None:
        self._n_rows = len(columns[0])
        #: Each column's texts, with the distinct ones among them.
        self._columns = [(texts, set(texts)) for texts in columns]
        # One search of all the names is far quicker than one of each.
        self._suspects = [(texts, levels) for texts, levels in self._columns if may_name_a_summary("\n".join(levels))]

        #: The rows that are named as a total or a mean, as "North - Total" is; and as a whole, as "All" is.
        self.is_summary = self._matching(SUMMARY)
        self.is_whole = self._matching(WHOLE)
        #: The rows that are named as a total or a mean, and as nothing else.
        self.is_plain_summary = np.zeros(self._n_rows, bool)
        if self.is_summary.any():
            self.is_plain_summary = self._matching(PLAIN_SUMMARY)
        #: The rows whose name says so much that a weighted mean, which no arithmetic can check, is believed.
        self.is_plain_mean = np.zeros(self._n_rows, bool)
        if (self.is_summary | self.is_whole).any():
            self.is_plain_mean = self._matching(PLAIN_MEAN, skips_categories=True)

    def _matching(self, pattern: re.Pattern[str], skips_categories: bool = False) -> Array:
        """For each row, whether one of its labels matches. Categories are such as Poor, Average and Good."""
        is_match = np.zeros(self._n_rows, bool)
        for texts, levels in self._suspects:
            if skips_categories and len(levels) < _MIN_DISTINCT_SHARE * (len(texts) - texts.count("")):
                continue
            matches = set(filter(pattern.fullmatch, levels))
            if 0 < len(matches) < len(levels):
                is_match_here = np.array([name in matches for name in texts])
                # A word in most rows' names, as in "Total, 2024", tells none of them apart.
                if is_match_here.mean() <= 0.5:
                    is_match |= is_match_here
        return is_match

    def groups_of_countries(self) -> Array:
        """For each row, whether it is a union or a region, in a list of countries that has the world or a union."""
        for texts, levels in self._suspects:
            if len(levels) < _MIN_LISTED:
                continue
            unions = set(filter(UNIONS.fullmatch, levels))
            if not unions:
                continue
            groups = unions | set(filter(REGIONS.fullmatch, levels))
            if len(groups) > len(levels) / 3:
                continue
            countries = set(filter(COUNTRIES.fullmatch, levels))
            if len(countries) >= _MIN_KNOWN_COUNTRIES:
                return np.array([name in groups for name in texts])
        return np.zeros(self._n_rows, bool)

    def name(self, row: int) -> str:
        """The label that says most about a row: one that names it as a summary, or else the first that is not blank."""
        labels = [texts[row] for texts, levels in self._columns if len(levels) > 1]
        first_filled = next(filter(None, labels), "")
        return next(filter(SUMMARY.fullmatch, labels), first_filled)

    def by_row(self, is_chosen: Array) -> dict[int, str]:
        """The names of the chosen rows, by their positions."""
        return {row: self.name(row) for row in np.flatnonzero(is_chosen).tolist()}
