"""A finding. Code tells findings apart by their code and level, and never by their words."""

from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum
from typing import Self

from pcakit._base import AccuracyWarning, DataWarning, InputError, listed, warn
from pcakit._base.message import Message, Part


class Level(StrEnum):
    """How much a finding matters."""

    #: The evidence is open, and the answer depends on it.
    STOP = "stop"
    #: It may spoil the result.
    WARNING = "warning"
    #: The evidence is firm, and pcakit acted on it. The command's summary says so, and Python warns.
    DECISION = "decision"
    #: It is worth knowing, and Python gives no warning for it.
    NOTE = "note"


#: The code of the findings that Python gives as an `AccuracyWarning`.
INACCURATE = "inaccurate"


class Finding(Message):
    """A message to the user, with a code that says what it is about and a level that says how much it matters."""

    code: str
    level: Level

    def __new__(cls, code: str, level: Level, *parts: Part) -> Self:
        finding = super().__new__(cls, *parts)
        finding.code = code
        finding.level = level
        return finding

    def with_parts(self, *parts: Part) -> Self:
        return type(self)(self.code, self.level, *parts)


class Columns(str):
    """The part of a finding that lists the columns that it is about. It keeps all of their names."""

    names: Sequence[str]

    def __new__(cls, names: Sequence[str]) -> Self:
        columns = super().__new__(cls, listed(names))
        columns.names = names
        return columns


def about_columns(findings: Iterable[Finding], taken: Collection[str]) -> list[Finding]:
    """The findings with only the taken columns named in them. One that is left with no column is dropped."""
    kept = []
    for finding in findings:
        parts = [_among(part, taken) for part in finding.parts]
        if all(part.names for part in parts if isinstance(part, Columns)):
            kept.append(finding.with_parts(*parts))
    return kept


def _among(part: Part, taken: Collection[str]) -> Part:
    """A list of columns without those that are not taken, or any other part unchanged."""
    if not isinstance(part, Columns):
        return part
    return Columns([name for name in part.names if name in taken])


def note(code: str, *parts: Part) -> Finding:
    return Finding(code, Level.NOTE, *parts)


def decision(code: str, *parts: Part) -> Finding:
    return Finding(code, Level.DECISION, *parts)


def warning(code: str, *parts: Part) -> Finding:
    return Finding(code, Level.WARNING, *parts)


def stop(code: str, *parts: Part) -> InputError:
    """An error, for the caller to raise, whose message is a finding that stops the fit."""
    return InputError(Finding(code, Level.STOP, *parts))


def give(findings: Iterable[Finding]) -> None:
    """Gives every finding but the notes as a Python warning.

    Only the public functions do this, so that a fit within another says nothing.
    """
    for finding in findings:
        if finding.level is not Level.NOTE:
            category = AccuracyWarning if finding.code == INACCURATE else DataWarning
            warn(finding, category)
