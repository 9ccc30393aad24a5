"""The lines of an ARFF file, as Weka allows them, made into those that liac-arff reads."""

import re
from collections.abc import Iterable, Iterator

from pcakit._base import InputError

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
#: A % outside quotes starts a comment, unless it ends a value, as in {10%,20%}.
_BEFORE_COMMENT = re.compile(rf"""(?:{_QUOTED}|[^%]|(?<=\w)%(?=\s*[,}}]|$))*+""")
#: What follows the opening brace of a weight.
_WEIGHT = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*\}")
#: An attribute's declaration. Its groups are all that comes before the type, the name, and the type.
_ATTRIBUTE = re.compile(rf"(?i)(@attribute\s+({_QUOTED}|\S+)\s+)(.*)")


def _without_comment(line: str) -> str:
    line = line.strip()
    if "%" not in line:
        return line
    match = _BEFORE_COMMENT.match(line)
    return match[0].rstrip() if match else line


def _split_weight(text: str) -> tuple[str, float | None]:
    """Parts a row or an attribute's type from its weight, which is a number in braces after it, if it has one."""
    before, _, after = text.rpartition("{")
    match = _WEIGHT.fullmatch(after) if before else None
    if not match:
        return text, None
    return before.rstrip().removesuffix(",").rstrip(), float(match[1])


class PlainLines:
    """A file's lines without what liac-arff does not know: weights, trailing comments, dates, ranges and tabs.

    Integers are declared as real, since the library would cut their decimals off.
    """

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = lines
        #: What was taken out of the lines so far. None is a row with no weight.
        self.row_weights: list[float | None] = []
        self.weighted_attributes: list[str] = []

    def __iter__(self) -> Iterator[str]:
        """Yields one line for each line of the file, so that the library's errors name the right one."""
        in_data = False
        for written in self._lines:
            line = _without_comment(written)
            if not line:
                yield ""
            elif in_data:
                if written.endswith(","):  # with no line break; the library would read a missing value after it
                    raise ValueError("it ends within a row")
                yield self._plain_row(line)
            else:
                in_data = line.lower().startswith("@data")
                yield self._plain_declaration(line.replace("\t", " "))

    def _plain_declaration(self, line: str) -> str:
        match = _ATTRIBUTE.fullmatch(line)
        if not match:
            return line
        before_type, name, rest = match.groups()
        declared_type, weight = _split_weight(rest)
        if weight not in (None, 1):
            self.weighted_attributes.append(name.strip("'\""))
        if declared_type.lower() == "relational":
            raise InputError("ARFF's relational attributes cannot be read. Flatten them first, as Weka can.")
        if re.match(r"(?i)date\b", declared_type):
            return f"{before_type}string"
        if re.match(r"(?i)(integer|real|numeric)\b", declared_type):
            return f"{before_type}real"
        return f"{before_type}{declared_type}"

    def _plain_row(self, line: str) -> str:
        """The row without its weight, and with commas between its values if only blanks part them."""
        row, weight = _split_weight(line)
        self.row_weights.append(weight)
        is_sparse = row.startswith("{")
        if is_sparse or any(mark in row for mark in ",'\""):
            return row
        return ",".join(row.split())
