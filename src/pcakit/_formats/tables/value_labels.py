"""What the value labels of SPSS, Stata and SAS say of a column: that it holds categories, or codes for no answer."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from pcakit._base import Positions, option, some
from pcakit._findings import Columns, advise, decision, note
from pcakit._sources.frame import FrameTable

#: For each column's name, the label of each of its codes.
ValueLabels = dict[str, dict[Any, str]]

#: So many columns with the same value labels are the items of a questionnaire.
_MIN_ITEMS = 3
#: Advice lists the columns of a table that has at most so many.
_MAX_LISTED_COLUMNS = 12
#: A label for no answer, from its start, since "Neither, or don't know" is an answer; and "Missing teeth" is one too.
_NO_ANSWER = re.compile(
    r"(?i)[\W\d]*((don.?t|do not|does not|doesn.?t) know|no (answer|response)|not (applicable|asked|answered|stated)"
    r"|prefer not to|(refus(ed|al|e)|declined) to (answer|say)|inapplicable"
    r"|(refus(ed|al|e)|missing( (value|data)s?)?|dk|n/?a|iap)\s*($|[^\w\s']|or\b))"
)


def _ratings(labels: ValueLabels, measures: dict[str, str]) -> set[str]:
    """The names of the labelled columns that the file calls ordinal, or that are the items of a questionnaire."""
    scales = {name: tuple(by_code.items()) for name, by_code in labels.items()}
    n_sharing = Counter(scales.values())
    return {name for name, scale in scales.items() if measures.get(name) == "ordinal" or n_sharing[scale] >= _MIN_ITEMS}


class CodedTable(FrameTable):
    """A frame with value labels, which `apply_labels` gives it.

    A column whose every value has a label is a category, unless it is a rating. Its codes can still be asked for.
    """

    def apply_labels(self, labels: ValueLabels, measures: dict[str, str]) -> None:
        """Settles the categories and the gaps. `measures` has the level of measurement of each column, by its name."""
        #: The frame as the file has it, with any codes for no answer.
        self._coded_frame = self.frame
        #: The value labels of the columns that have one for every value.
        self._full_labels = {name: by_code for name, by_code in labels.items() if self._has_only(name, by_code)}
        category_names = self._full_labels.keys() - _ratings(labels, measures)
        self._categories = [column for column in super().numeric() if self.names[column] in category_names]
        if self._categories:
            self._note_categories()
        self._blank_non_answers(labels)

    def _has_only(self, name: str, codes: dict[Any, str]) -> bool:
        """Whether the column of this name has some values, all of which are among these codes."""
        values = set(self.frame[name].drop_nulls().unique())
        return bool(values) and values <= set(codes)

    def _names_of(self, columns: Iterable[int]) -> list[str]:
        return [self.names[column] for column in columns]

    def _note_categories(self) -> None:
        if self.n_columns <= _MAX_LISTED_COLUMNS:
            remedy = advise("To analyse their codes, use", columns=self._names_of(super().numeric()))
        else:
            remedy = " To analyse their codes, name them in " + option("columns") + "."
        names = Columns(self._names_of(self._categories))
        finding = note("labelled-codes", "Taken as categories, since their values have labels: ", names, ".", remedy)
        self.notes = [*self.notes, finding]

    def _blank_non_answers(self, labels: ValueLabels) -> None:
        """Turns the codes for no answer into gaps. As a label, a column still shows them."""
        native = self.frame.to_native()
        variables = set(self._names_of(self.numeric()))
        blanked = {}
        meanings = set()  # each code that was blanked in a variable, with its label
        for name in self._names_of(super().numeric()):
            non_answers = {code: label for code, label in labels.get(name, {}).items() if _NO_ANSWER.match(label)}
            if not non_answers:
                continue
            values = native[name]
            is_non_answer = values.isin(list(non_answers))
            if not is_non_answer.any():
                continue
            blanked[name] = values.astype(float).mask(is_non_answer)
            if name in variables:
                meanings |= {(code, non_answers[code]) for code in values[is_non_answer].unique()}

        if blanked:
            self.frame = FrameTable.wrap(native.assign(**blanked)).frame
            self.pandas_frame = self.frame.to_native()
        if meanings:
            names = Columns([name for name in blanked if name in variables])
            examples = some([f"{code:g} ({label!r})" for code, label in sorted(meanings)], 4)
            reason = f", since the file labels them as no answer: {examples}."
            self.notes = [*self.notes, decision("no-answer", "Read as missing in ", names, reason)]

    def numeric(self) -> Positions:
        return np.setdiff1d(super().numeric(), self._categories).astype(np.intp)

    def label(self, column: int, rows: slice) -> pl.Series:
        name = self.names[column]
        by_code = self._full_labels.get(name)
        if by_code is None:
            return super().label(column, rows)
        return pl.Series(name, [by_code.get(code) for code in self._coded_frame[name][rows]], pl.String)
