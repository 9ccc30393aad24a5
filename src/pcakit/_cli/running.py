"""Runs a command once its flags are read, and turns its warnings and errors into lines and an exit status."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from pcakit._base import AccuracyWarning, DataWarning, InputError
from pcakit._base.message import message_of
from pcakit._cli import display
from pcakit._options.clashes import refuse_clashes
from pcakit._options.table import OPTIONS, SCAN, checked

_BAD_INPUT_STATUS = 1
_BAD_USAGE_STATUS = 2


def run(command: Callable[..., None], arguments: dict[str, Any]) -> None:
    """Calls a command with `reading`, the options of `scan` that were given, and its other arguments by keyword.

    Bad input gives one line and status 1.
    """
    declared = {name: value for name, value in arguments.items() if name != "options"}
    options = {name: value for name, value in arguments.get("options", {}).items() if value is not None}
    reading = {name: value for name, value in options.items() if OPTIONS[name].owner == SCAN}
    fit_options = {name: value for name, value in options.items() if name not in reading}
    with checking_usage():
        refuse_clashes(checked(reading))
    try:
        with _warnings_as_lines():
            command(reading, **declared, **fit_options)
    except BrokenPipeError:
        raise
    except (InputError, OSError, MemoryError) as error:
        display.say("error", error if str(error) else "Out of memory. Set a lower --memory.")
        raise typer.Exit(_BAD_INPUT_STATUS) from None


@contextmanager
def checking_usage() -> Iterator[None]:
    """Surrounds the checks of options that are wrong whatever the data. A refusal there gives status 2."""
    try:
        yield
    except InputError as error:
        display.say("error", error)
        raise typer.Exit(_BAD_USAGE_STATUS) from None


@contextmanager
def _warnings_as_lines() -> Iterator[None]:
    """Prints each warning as a plain line, and each of pcakit's only once. The filters are restored afterwards."""
    with warnings.catch_warnings():
        for category in (DataWarning, AccuracyWarning):
            warnings.simplefilter("once", category)
        warnings.showwarning = lambda message, *_, **__: display.tell([message_of(message)])
        yield
