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

from pcakit._base import InputError, choice, count_or_share, counted
from pcakit._base.progress import progress_bar
from pcakit._base.url import Url, located
from pcakit._cli import display
from pcakit._fit import K_METHODS
from pcakit._formats.genotypes.plink import companions
from pcakit._formats.options import reading_options
from pcakit._formats.parquet_parts import parquet_files
from pcakit._formats.paths import expand
from pcakit._formats.writers.output import Outputs, Rows
from pcakit._model import Model
from pcakit._sources import Table


def run(job: Callable[..., None], given: dict[str, Any]) -> None:
    """Bad input gives one line and status 1."""
    reading = given.pop("reading", {})
    with usage():
        reading_options(**reading)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: display.say("note", message)
            job(reading, **given)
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
            f"n_components: {text!r} is neither a count, a share such as 0.9, nor (for fit) "
            f"{', '.join(K_METHODS)} or recall:0.95."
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


def inputs(files: list[str], reading: dict[str, Any]) -> list[str]:
    paths = expand(files)
    paths += [own for path in paths if os.path.isdir(path) for own in parquet_files(path)]
    paths += [own for path in paths for own in companions(path)]
    lists = [own for option in ("keep", "remove", "exclude_regions", "hold_out") for own in reading.get(option) or ()]
    paths += [place for place in map(located, lists) if os.path.isfile(place) or isinstance(place, Url)]
    return paths + [
        path for option in ("labels", "extract") if reading.get(option) for path in expand([reading[option]])
    ]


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
    output: Any, model: Model, table: Table, alpha: float, training: bool, reference: Table | None = None
) -> tuple[int, int, str]:
    """Returns the counts of rows and of outliers, and what to print."""
    from pcakit.stats._outliers import NUMBERS, Screen

    screen, flagged = Screen(model, alpha, training, reference), list[float]()
    for note in screen.notes:
        display.say("note", note)

    def counting() -> Iterator[Rows]:
        for rows in screen.runs(table, with_labels=True):
            flagged.extend(rows.numbers[rows.labels[0].to_numpy(), -1])
            yield rows

    n_rows = write_rows(output, counting(), list(NUMBERS), table.n_rows, False).n_rows
    n_sure = sum(p_value < alpha / n_rows for p_value in flagged)  # Bonferroni
    said = f"Outliers: {len(flagged):,} of {counted(n_rows, 'row')} at alpha {alpha:g} (about {alpha * n_rows:,.0f} by "
    said += f"chance), judged on {counted(screen.model.n_components, 'component')}"
    sure = f". Of those, {n_sure:,} {'is' if n_sure == 1 else 'are'} too far out to be chance."
    return n_rows, len(flagged), said + sure * bool(n_sure)
