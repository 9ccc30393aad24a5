"""The lines of an ARFF file, as Weka allows them, made into those that liac-arff reads."""

import re
from collections.abc import Iterable, Iterator

from pcakit._base import InputError

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
#: A % outside quotes starts a comment, unless it ends a value, as in {10%,20%}.
_BEFORE_COMMENT = re.compile(rf"""(?:{_QUOTED}|[^%]|(?<=\w)%(?=\s*[,}}]|$))*+""")
_WEIGHT = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*\}")
_ATTRIBUTE = re.compile(rf"(?i)(@attribute\s+({_QUOTED}|\S+)\s+)(.*)")


def _without_comment(line: str) -> str:
    line = line.strip()
    if "%" in line and (found := _BEFORE_COMMENT.match(line)):
        return found[0].rstrip()
    return line


def _split_weight(text: str) -> tuple[str, float | None]:
    """A weight is a number in braces, after a row or after an attribute's type."""
    before, _, after = text.rpartition("{")
    if not before or not (found := _WEIGHT.fullmatch(after)):
        return text, None
    return before.rstrip().removesuffix(",").rstrip(), float(found[1])


class PlainLines:
    """The library knows no weights, trailing comments, dates, ranges or tabs, and cuts an integer's decimals off."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = lines
        #: What was taken out of the lines so far. None is a row with no weight.
        self.row_weights: list[float | None] = []
        self.weighted_attributes: list[str] = []

    def __iter__(self) -> Iterator[str]:
        """One for each line of the file, so that the library's errors name the right one."""
        in_data = False
        for written in self._lines:
            line = _without_comment(written)
            if not line:
                yield ""
            elif in_data:
                if written.endswith(","):  # with no line break; the library would read a missing value after it
                    raise ValueError("it ends within a row")
                yield self._row(line)
            else:
                in_data = line.lower().startswith("@data")
                yield self._declaration(line.replace("\t", " "))

    def _declaration(self, line: str) -> str:
        if not (found := _ATTRIBUTE.fullmatch(line)):
            return line
        start, name = found[1], found[2]
        kind, weight = _split_weight(found[3])
        if weight not in (None, 1):
            self.weighted_attributes.append(name.strip("'\""))
        if kind.lower() == "relational":
            raise InputError("ARFF's relational attributes cannot be read. Flatten them first, as Weka can.")
        if re.match(r"(?i)date\b", kind):
            return start + "string"
        if re.match(r"(?i)(integer|real|numeric)\b", kind):
            return start + "real"
        return start + kind

    def _row(self, line: str) -> str:
        row, weight = _split_weight(line)
        self.row_weights.append(weight)
        if row.startswith("{") or any(mark in row for mark in ",'\""):
            return row
        return ",".join(row.split())
