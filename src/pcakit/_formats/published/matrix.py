"""From the lines of a printed matrix to its entries and names.

An entry's place follows from how many numbers each row has, so blanks and dashes may be there or not.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from pcakit._base import Floats, InputError, counted, listed
from pcakit._findings import advise, advise_either
from pcakit._formats.published.lines import NUMBERING, Line
from pcakit._formats.published.summaries import separate_summaries
from pcakit._formats.tables import spelling

FOR_RAW_DATA = "For raw data, leave out --matrix."
#: The shapes in which a matrix is printed.
WHOLE = "whole"
_LOWER = "lower triangle"
_UPPER = "upper triangle"
_OFF_DIAGONAL = "whole but for the diagonal"
#: A diagonal with less than this is not taken for reliabilities, unless it is in brackets.
_LEAST_RELIABILITY = 0.4


class Published(NamedTuple):
    matrix: Floats
    names: Sequence[str] | None
    shape: str  # in words
    mean: Floats | None = None
    deviation: Floats | None = None


class _Printed(NamedTuple):
    """The matrix as it stands on the page, without any summaries."""

    header: list[str]
    #: Whether the header's first cell stands above the labels.
    has_corner: bool
    #: The lines that have entries.
    rows: list[Line]
    shape: str
    #: A line without entries beside a triangle, which may name the variable that has none.
    spare: Line | None

    @property
    def labels(self) -> list[str]:
        return [line.label for line in self.rows]

    @property
    def is_triangle(self) -> bool:
        return self.shape in (_LOWER, _UPPER)

    @property
    def diagonal(self) -> list[str]:
        """Each row's entry that lies on the diagonal, if that is printed."""
        if self.shape == WHOLE:
            return [line.entries[position] for position, line in enumerate(self.rows)]
        if self.shape == _LOWER:
            return [line.entries[-1] for line in self.rows]
        return [line.entries[0] for line in self.rows]


def matrix_of_lines(top: Line | None, body: list[Line], kind: str, decimal: str | None) -> Published:
    """The symmetric matrix that these lines print under the header `top`. It is refused if they make no square."""
    _check_only_numbers(body)
    decimal = _decimal_mark(body, decimal)
    header, body, summaries = separate_summaries([] if top is None else top.cells, body)
    printed = _printed(top, header, body)
    has_diagonal = _has_diagonal(printed, kind, decimal)
    if kind == "covariance" and not has_diagonal:
        raise InputError("Its diagonal has no variances. Add them.", advise("Or use", matrix="correlation"))

    labels = printed.labels
    description = printed.shape
    if printed.is_triangle and not has_diagonal:
        spare_label = "" if printed.spare is None else printed.spare.label
        labels = [spare_label, *labels] if printed.shape == _LOWER else [*labels, spare_label]
        description += ", no diagonal"
    matrix = _symmetric(printed, len(labels), has_diagonal, decimal)
    if not has_diagonal:
        np.fill_diagonal(matrix, 1)
    elif kind == "correlation" and _are_reliabilities(matrix.diagonal(), printed.diagonal):
        np.fill_diagonal(matrix, 1)
        description += ", with 1 in place of the reliabilities on its diagonal"

    mean = _numbers(summaries["mean"], decimal) if "mean" in summaries else None
    deviation = np.abs(_numbers(summaries["deviation"], decimal)) if "deviation" in summaries else None
    if any(summary is not None and len(summary) != len(matrix) for summary in (mean, deviation)):
        raise InputError(f"It has {counted(len(matrix), 'variable')}, and not a mean or deviation for each. Add them.")
    names = _names(header, labels)
    _check_header_agrees(header, names or [], len(matrix))
    return Published(matrix=matrix, names=names, shape=description, mean=mean, deviation=deviation)


def _check_only_numbers(body: list[Line]) -> None:
    for line in body:
        if "Sig." in line.label:
            raise InputError(f"Line {line.row.line} holds significance levels. Delete those rows, and any of N.")
        if line.stray:
            raise InputError(f"Line {line.row.line} has {line.stray!r} among its numbers. Make it one plain number.")


def _decimal_mark(body: list[Line], named: str | None) -> str:
    """The decimal mark that the user named, or else the one that the entries show."""
    entries = pl.Series([entry for line in body for entry in line.entries], dtype=pl.String)
    mark = named or spelling.decimal_mark(entries)
    if mark is None:
        ambiguous = entries.filter(entries.str.contains(","))
        if len(ambiguous):
            raise InputError(
                f"{ambiguous[0]!r} could have three decimals or a thousands separator.",
                advise_either("Name the decimal mark, with", {"decimal": "."}, {"decimal": ","}),
            )
    return mark or "."


def _numbers(entries: list[str], decimal: str) -> Floats:
    values, is_stray = spelling.to_numbers(pl.Series(entries, dtype=pl.String), decimal, "", ())
    if is_stray.any():
        raise InputError(f"{entries[int(is_stray.argmax())]!r} is not a number as the others are written. Correct it.")
    return values


def _printed(top: Line | None, header: list[str], body: list[Line]) -> _Printed:
    rows = [line for line in body if line.entries]
    shape = _shape(rows)
    return _Printed(
        header=header,
        has_corner=top is not None and bool(top.row.cells[0]) and len(header) == len(rows) + 1,
        rows=rows,
        shape=shape,
        spare=_spare_line(header, body, rows, shape),
    )


def _shape(rows: list[Line]) -> str:
    """The shape that most rows fit by their number of entries. It is refused unless they all do."""
    if not rows:
        raise InputError("It has no row of numbers. Check the file.")
    n = len(rows)
    counts = [len(line.entries) for line in rows]
    if counts == [1]:
        return _LOWER
    counts_by_shape = {
        WHOLE: [n] * n,
        _LOWER: list(range(1, n + 1)),
        _UPPER: list(range(n, 0, -1)),
        _OFF_DIAGONAL: [n - 1] * n,
    }
    shape = max(counts_by_shape, key=lambda shape: np.equal(counts_by_shape[shape], counts).sum())
    for position, (line, count, needed) in enumerate(zip(rows, counts, counts_by_shape[shape], strict=True)):
        if count != needed:
            raise InputError(
                f"Of its {counted(n, 'row')} of numbers, line {line.row.line} has {count:,} where {needed:,} would "
                f"fit: {line.row.quoted}. Give the whole matrix or one triangle, with no entry missing. {FOR_RAW_DATA}"
            )
        _check_dashes(line, position, shape)
    return shape


def _check_dashes(line: Line, position: int, shape: str) -> None:
    """Refuses a dash that stands for no empty cell of this shape, since it may be a minus sign."""
    allowed = {len(line.entries)}
    if shape == _UPPER:
        allowed.add(0)
    elif shape == _OFF_DIAGONAL:
        allowed.add(position)
    misplaced = set(line.dashes) - allowed
    if misplaced:
        entry = line.entries[max(0, min(misplaced))]
        raise InputError(
            f"Line {line.row.line} has a dash before {entry!r}. If it is a minus sign, take out the space after it."
        )


def _spare_line(header: list[str], body: list[Line], rows: list[Line], shape: str) -> Line | None:
    """The line above a lower triangle or below an upper one, if it may be a variable's.

    In a triangle without its diagonal, one variable has no entry in its row, and may have no row.
    """
    if shape not in (_LOWER, _UPPER):
        return None
    first = body.index(rows[0])
    position = first - 1 if shape == _LOWER else first + len(rows)
    if not 0 <= position < len(body):
        return None
    line = body[position]
    is_name_alone = shape == _LOWER and len(line.cells) == 1
    return line if is_name_alone or _is_surely_a_variable(line, header) else None


def _is_surely_a_variable(line: Line, header: list[str]) -> bool:
    return bool(line.dashes or line.label in header or NUMBERING.match(line.label))


def _has_diagonal(printed: _Printed, kind: str, decimal: str) -> bool:
    """Whether the diagonal is among the printed entries."""
    if not printed.is_triangle:
        return printed.shape == WHOLE
    header = printed.header
    if printed.spare is not None and _is_surely_a_variable(printed.spare, header):
        return False
    n = len(printed.rows)
    header_names_the_rows = printed.labels == header[-n:] and (len(header) == n or printed.has_corner)
    if printed.shape == _LOWER:
        is_numbered_in_full = printed.labels[0].startswith(("1.", "1 "))
    else:
        is_numbered_in_full = header[-1:] == [str(n)]
    if header_names_the_rows or is_numbered_in_full or kind == "covariance":
        return True
    if any(entry.startswith("(") for entry in printed.diagonal):
        return True
    return bool(np.mean(_numbers(printed.diagonal, decimal) >= 1) > 0.5)


def _symmetric(printed: _Printed, n_variables: int, has_diagonal: bool, decimal: str) -> Floats:
    """The entries in their places, and mirrored. A diagonal that is not printed is NaN."""
    rows, columns = np.indices((n_variables, n_variables))
    if printed.shape == _LOWER:
        is_printed = rows >= columns
    elif printed.shape == _UPPER:
        is_printed = rows <= columns
    else:
        is_printed = np.ones(rows.shape, bool)
    if not has_diagonal:
        is_printed &= rows != columns
    matrix = np.full(rows.shape, np.nan)
    matrix[is_printed] = _numbers([entry for line in printed.rows for entry in line.entries], decimal)
    return np.where(np.isnan(matrix), matrix.T, matrix)


def _are_reliabilities(diagonal: Floats, entries: list[str]) -> bool:
    """Whether a correlation matrix has reliabilities on its diagonal, where journals put them, often in brackets."""
    sizes = np.abs(diagonal)
    if not (sizes.max() <= 1 and sizes.min() < 1):
        return False
    return bool(sizes.min() >= _LEAST_RELIABILITY) or any("(" in entry for entry in entries)


def _names(header: list[str], labels: list[str]) -> list[str] | None:
    """The variables' names, from the rows' labels or else from the header."""
    names = _without_numbering(labels)
    headings = header[-len(names) :]
    if not any(names):
        return headings if len(header) - len(names) in (0, 1) else None
    if set(headings) == set(names) and headings != names:
        raise InputError(f"Its rows are {listed(names, 3)}, and its columns {listed(headings, 3)}. Give one order.")
    # The variable that has no row in a triangle is named by the header.
    if not names[0] and (names[1] in header[1:] or (len(names) == 2 and header)):
        position = header.index(names[1]) - 1 if names[1] in header else -1
        names[0] = header[position]
    if not names[-1] and header[-2:-1] == names[-2:-1]:
        names[-1] = header[-1]
    return [name or f"V{number}" for number, name in enumerate(names, 1)]


def _without_numbering(labels: list[str]) -> list[str]:
    """A copy of the labels, which lose their numbers if those count 1, 2, 3, …"""
    for number, label in enumerate(labels, 1):
        match = NUMBERING.match(label)
        is_numbered = match is not None and int(match[1]) == number
        if label and not is_numbered:
            return list(labels)
    return [NUMBERING.sub("", label) for label in labels]


def _check_header_agrees(header: list[str], names: list[str], n_variables: int) -> None:
    """Refuses a header that numbers or names more or fewer variables. It may lack a triangle's empty column."""
    numbers = [int(heading) for heading in header if heading.isdecimal()]
    counts_up = numbers[:1] in ([1], [2]) and numbers == list(range(numbers[0], numbers[-1] + 1))
    numbers_disagree = counts_up and n_variables - numbers[-1] not in (0, 1)
    n_named = len(set(header) & set(names))
    names_nearly_all = n_named >= n_variables - 1 and n_named >= len(header) - 1
    names_disagree = n_named > 1 and not (names_nearly_all and header[-1] in names)
    if numbers_disagree or names_disagree:
        raise InputError(
            f"Its numbers are those of {counted(n_variables, 'variable')}, and its header does not agree. Check both."
        )
