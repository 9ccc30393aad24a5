"""Printing, and the lines that several commands print. It is plain text, so no user's name can act as markup."""

import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from pcakit._base import counted, printable, some
from pcakit._base.url import without_secrets
from pcakit._base.wording import encodable
from pcakit._findings import Finding, Level
from pcakit._model import Result, describe
from pcakit._options.spelling import on_command
from pcakit._sources import Table

_FILES_SHOWN = 3


def for_terminal(message: str | BaseException) -> str:
    """A message with its options spelt as flags, and without secrets or control characters."""
    return printable(without_secrets(on_command(message)))


def say(prefix: str, message: str | BaseException) -> None:
    """Prints one line, such as "error: …" or "note: …", to standard error."""
    print(f"{prefix}: {for_terminal(message)}", file=sys.stderr)


def tell(findings: Iterable[str]) -> None:
    """Prints each finding once, to standard error. A warning of Python's, which has no level, is a note."""
    for finding in dict.fromkeys(findings):
        is_warning = isinstance(finding, Finding) and finding.level is Level.WARNING
        say("warning" if is_warning else "note", finding)


def show(lines: Sequence[str], *, stdout_is_taken: bool = False) -> None:
    """Prints a command's summary. It goes to standard error if a table has taken standard output."""
    stream: TextIO = sys.stdout
    if stdout_is_taken and sys.stderr is not None:  # a closed one is None
        stream = sys.stderr
    text = "\n".join(map(printable, lines))
    print(encodable(text, stream.encoding or "ascii"), file=stream, flush=True)


def heading(table: Table, n_rows: int) -> str:
    """The line that names a table's files, their format and the number of rows."""
    files = ["standard input" if file == "-" else file for file in table.origin.files]
    return f"{some(files, _FILES_SHOWN)} ({table.description}): {counted(n_rows, 'row')}"


def heading_with_variables(table: Table, result: Result, n_rows: int) -> str:
    return f"{heading(table, n_rows)}, {describe.variables(result)}"


def compression(result: Result, n_rows: int) -> str:
    """The line that says how much smaller the scores of these rows are than the rows, and what is lost."""
    k, d = result.components.shape
    n_scores = n_rows * k
    n_cells = n_rows * d
    n_with_model = n_scores + (k + 2) * d  # the components, mean and scale

    sizes = f"{k / d:.1%}"
    if n_with_model < n_cells:
        sizes += f"; {n_with_model / n_cells:.1%} with the model"
    lost = max(0.0, 1 - result.explained_variance_ratio.sum()) if result.total_variance else 0
    verb = "loses" if k == 1 else "lose"
    return (
        f"Kept {n_scores:,} scores for {n_cells:,} numbers ({sizes}). "
        f"{counted(k, 'component')} {verb} {lost:.1%} of the training variance."
    )
