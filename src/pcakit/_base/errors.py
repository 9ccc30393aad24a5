"""The error and warnings that pcakit raises."""

import os
import sys
import warnings
from types import FrameType

from pcakit._base.message import Message, message_of
from pcakit._base.url import without_secrets


def _without_url_secrets(message: str) -> str:
    """The message without the login and query of any URL in it.

    A URL may reach a message as plain text, if it was given for an option that takes none.
    """
    if ":/" not in str(message):
        return message
    return message_of(message).reworded(without_secrets)


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause and the remedy."""

    def __init__(self, *parts: str) -> None:
        """Joins the parts into one message."""
        message = parts[0] if len(parts) == 1 else Message(*parts)
        super().__init__(_without_url_secrets(message))


class NoRowsError(InputError):
    """A file holds only a header. One such among several is skipped."""


class StrayCellError(InputError):
    """A cell in a column of numbers is no number. The remedy depends on what the column is for."""

    #: The message without its remedy.
    finding: str
    column: str
    line: int
    repeats_header: bool = False

    @classmethod
    def of(cls, finding: str, column: str, line: int, remedy: str) -> "StrayCellError":
        error = cls(finding, remedy)
        error.finding = finding
        error.column = column
        error.line = int(line)
        return error


class DataWarning(UserWarning):
    """The data were changed or read in a way that you may not expect."""


class AccuracyWarning(UserWarning):
    """The result fell short of the requested accuracy."""


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warns at the caller's own line, however deep inside the package we are."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(package):
        level += 1
        frame = frame.f_back
    warnings.warn(_without_url_secrets(message), category, stacklevel=level)


def needs_extra(feature: str, extra: str) -> InputError:
    """The error to raise when a feature needs optional packages that are not installed."""
    return InputError(f'{feature} needs the {extra} extra. In a clone of pcakit, run: pip install ".[{extra}]"')
