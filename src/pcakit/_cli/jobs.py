"""What each command does once its flags are read."""

import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from pcakit._cli import display
from pcakit._errors import AccuracyWarning, DataWarning, InputError
from pcakit._fit import fit_table
from pcakit._formats import open_table
from pcakit._options import Options
from pcakit._sources import Table


@contextmanager
def usage_errors() -> Iterator[None]:
    """An option that is wrong whatever the data gives status 2."""
    try:
        yield
    except InputError as error:
        raise typer.BadParameter(display.for_terminal(str(error))) from None


@contextmanager
def input_errors() -> Iterator[None]:
    """Bad input gives one line and status 1."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (InputError, OSError, MemoryError) as error:
        display.say("error", str(error) or "Out of memory. Set a lower --memory.")
        raise typer.Exit(1) from None


def _split_names(given: Any, table: Table) -> list[str] | None:
    """Commas separate names, unless the whole text is a column's name."""
    if given is None:
        return None
    known = set(table.names or ())
    return [name for text in given for name in ([text] if text in known else map(str.strip, text.split(",")))]


def fit(file: str, options: Options, as_json: bool) -> None:
    table = open_table(file)
    options.columns, options.exclude = (
        _split_names(options.columns, table),
        _split_names(options.exclude, table),
    )
    with warnings.catch_warnings():
        for category in (DataWarning, AccuracyWarning):  # the model's notes say the same
            warnings.simplefilter("ignore", category)
        model = fit_table(table, options)
    reading = display.Reading.of(file, table, model, options)
    if as_json:
        print(json.dumps(display.as_json(model, reading)))
    else:
        display.show(reading.lines() + display.result(model, options))
    sys.stdout.flush()
    for note in model.notes:
        display.say("note", note)
