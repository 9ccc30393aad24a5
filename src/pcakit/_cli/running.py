"""What the commands share once their flags are read."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import typer

from pcakit._base import AccuracyWarning, DataWarning, InputError, choice, count_or_share, counted, option_name
from pcakit._base.message import message_of
from pcakit._base.progress import progress_bar
from pcakit._base.url import Url, located
from pcakit._cli import display
from pcakit._formats.genotypes.plink import companions
from pcakit._formats.parquet_parts import parquet_files
from pcakit._formats.paths import expand
from pcakit._formats.writers.output import Outputs, Rows
from pcakit._job import K_METHODS
from pcakit._model import Result
from pcakit._options.clashes import refuse_clashes
from pcakit._options.table import OPTIONS, SCAN, checked
from pcakit._sources import Table


def run(job: Callable[..., None], given: dict[str, Any]) -> None:
    """The job takes the options of `scan` that were given as one dict. Bad input gives one line and status 1."""
    options = {name: value for name, value in given.pop("options", {}).items() if value is not None}
    reading = {name: options.pop(name) for name in list(options) if OPTIONS[name].owner == SCAN}
    with usage():
        refuse_clashes(checked(reading))
    try:
        with warnings.catch_warnings():
            for category in (DataWarning, AccuracyWarning):
                warnings.simplefilter("once", category)
            warnings.showwarning = lambda message, *_, **__: display.tell([message_of(message)])
            job(reading, **given, **options)
    except BrokenPipeError:
        raise
    except (InputError, OSError, MemoryError) as error:
        display.say("error", error if str(error) else "Out of memory. Set a lower --memory.")
        raise typer.Exit(1) from None


@contextmanager
def usage() -> Iterator[None]:
    """An option that is wrong whatever the data gives status 2."""
    try:
        yield
    except InputError as error:
        display.say("error", error)
        raise typer.Exit(2) from None


def parsed_count(text: str | None) -> int | float | None:
    try:
        number = None if text is None else int(text) if re.fullmatch(r"[+-]?\d+", text) else float(text)
    except ValueError:
        raise InputError(
            option_name("n_components"),
            f": {text!r} is neither a count, a share such as 0.9, nor (for fit) {', '.join(K_METHODS)} or recall:0.95.",
        ) from None
    return count_or_share(number)


def check_rotation(method: str) -> str:
    return choice("--rotate", method, ("varimax", "promax", "oblimin"))


def split_names(given: Any, table: Table) -> list[str] | None:
    """Commas separate names, unless the whole text is a column's name."""
    if given is None:
        return None
    known = set(table.names or ())
    return [name for text in given for name in ([text] if text in known else map(str.strip, text.split(",")))]


def with_split_names(given: dict[str, Any], table: Table) -> dict[str, Any]:
    """Of the options of `fit`, those that name columns are split at their commas."""
    return {
        name: split_names(value, table)
        if isinstance(value, list) and "FILE" not in OPTIONS[name].flag.metavar
        else value
        for name, value in given.items()
    }


def inputs(files: list[str], options: dict[str, Any]) -> list[str]:
    """The files that are read, which no output may replace."""
    paths = expand(files)
    paths += [own for path in paths if os.path.isdir(path) for own in parquet_files(path)]
    paths += [own for path in paths for own in companions(path)]
    for name, value in options.items():
        if "FILE" in OPTIONS[name].flag.metavar and isinstance(value, list):  # names, or files of them
            paths += [place for place in map(located, value) if os.path.isfile(place) or isinstance(place, Url)]
        elif "FILE" in OPTIONS[name].flag.metavar:
            paths += expand([value])
    return paths


def table_output(outputs: Outputs, path: str, vector_column: str | None = None) -> Any:
    from pcakit._formats.writers.tables import TableOutput

    return TableOutput(outputs, path, vector_column)


class Written(NamedTuple):
    n_rows: int
    n_scored: int  # without those that missing values left blank


def write_rows(output: Any, runs: Iterable[Rows], names: list[str], about_rows: int, progress: bool) -> Written:
    n_rows = n_blank = 0

    def counting() -> Iterator[Rows]:
        nonlocal n_rows, n_blank
        with ExitStack() as stack:
            advance = stack.enter_context(progress_bar("Writing")) if progress else lambda *_: None
            for rows in runs:
                yield rows
                n_rows += len(rows.numbers)
                n_blank += int(np.isnan(rows.numbers[:, 0]).sum())
                advance(1, len(rows.numbers) / max(1, about_rows))

    output.write(counting(), names)
    return Written(n_rows, n_rows - n_blank)


def wants_progress(asked: bool | None, table: Table) -> bool:
    return sys.stderr.isatty() and table.n_rows * table.n_columns > 2e6 if asked is None else asked


def write_outliers(
    output: Any, model: Result, table: Table, alpha: float, training: bool, reference: Table | None = None
) -> tuple[int, int, str]:
    """Returns the counts of rows and of outliers, and what to print."""
    from pcakit.stats._outliers import NUMBERS, Screen

    screen, flagged = Screen.of(model, alpha, training, reference), list[float]()
    display.tell(screen.notes)

    def counting() -> Iterator[Rows]:
        for rows in screen.runs(table):
            flagged.extend(rows.numbers[rows.labels[0].to_numpy(), -1])
            yield rows

    n_rows = write_rows(output, counting(), list(NUMBERS), table.n_rows, False).n_rows
    n_sure = sum(p_value < alpha / n_rows for p_value in flagged)  # Bonferroni
    said = f"Outliers: {len(flagged):,} of {counted(n_rows, 'row')} at alpha {alpha:g} (about {alpha * n_rows:,.0f} by "
    said += f"chance), judged on {counted(screen.model.n_components, 'component')}"
    sure = f". Of those, {n_sure:,} {'is' if n_sure == 1 else 'are'} too far out to be chance."
    return n_rows, len(flagged), said + sure * bool(n_sure)
