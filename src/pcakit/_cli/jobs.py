"""What each command does once its flags are read."""

import json
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import typer

from pcakit._cli import display
from pcakit._cli.flags import READING
from pcakit._errors import AccuracyWarning, DataWarning, InputError
from pcakit._fit import fit_table
from pcakit._formats.output import Outputs, Rows, writing
from pcakit._formats.scan import expand, reading_options, scan
from pcakit._model import Model, load
from pcakit._model.model import component_names
from pcakit._options import SCALINGS, Options, choice, count_or_share, memory_budget
from pcakit._progress import progress_bar
from pcakit._sources import Table


def run(command: str, given: dict[str, Any]) -> None:
    """Bad input gives one line and status 1."""
    jobs: dict[str, Callable[..., None]] = {"fit": _fit, "transform": _transform, "reconstruct": _reconstruct}
    reading = {name: given.pop(name) for name in READING if name in given}
    with _usage():
        reading_options(**reading)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: display.say("note", str(message))
            jobs[command](reading, **given)
    except BrokenPipeError:
        raise
    except (InputError, OSError, MemoryError) as error:
        display.say("error", str(error) or "Out of memory. Set a lower --memory.")
        raise typer.Exit(1) from None


@contextmanager
def _usage() -> Iterator[None]:
    """An option that is wrong whatever the data gives status 2."""
    try:
        yield
    except InputError as error:
        display.say("error", str(error))
        raise typer.Exit(2) from None


def _count_or_share(text: str | None) -> int | float | None:
    try:
        number = None if text is None else int(text) if re.fullmatch(r"[+-]?\d+", text) else float(text)
    except ValueError:
        raise InputError(f"n_components: {text!r} is neither a count nor a share such as 0.9.") from None
    return count_or_share(number)


def _scale(scale: bool | None, scaling: str | None) -> bool | str | None:
    if scaling is None:
        return scale
    if scale is False or (scale and scaling != "unit"):
        raise InputError(f"scaling={scaling!r} cannot go with scale={scale}. Give one of them.")
    return choice("scaling", scaling, ("unit", *SCALINGS)) == "unit" or scaling


def _split_names(given: Any, table: Table) -> list[str] | None:
    """Commas separate names, unless the whole text is a column's name."""
    if given is None:
        return None
    known = set(table.names or ())
    return [name for text in given for name in ([text] if text in known else map(str.strip, text.split(",")))]


def _inputs(files: list[str], reading: dict[str, Any]) -> list[str]:
    return expand(files) + (expand([reading["labels"]]) if reading.get("labels") else [])


def _table_output(outputs: Outputs, path: str) -> Any:
    from pcakit._formats.writers import TableOutput

    return TableOutput(outputs, path)


def _write(output: Any, runs: Iterable[Rows], names: list[str], about_rows: int, progress: bool) -> int:
    """Returns how many rows were written."""
    n_rows = 0

    def counting() -> Iterator[Rows]:
        nonlocal n_rows
        with ExitStack() as stack:
            advance = stack.enter_context(progress_bar("Writing")) if progress else lambda *_: None
            for rows in runs:
                yield rows
                n_rows += len(rows.numbers)
                advance(1, len(rows.numbers) / max(1, about_rows))

    output.write(counting(), names)
    return n_rows


def _wants_progress(asked: bool | None, table: Table) -> bool:
    return sys.stderr.isatty() and table.n_rows * table.n_columns > 2e6 if asked is None else asked


def _fit(
    reading: dict[str, Any],
    files: list[str],
    k: str | None,
    scale: bool | None,
    scaling: str | None,
    as_json: bool,
    scores: str | None,
    loadings: str | None,
    model: str | None,
    progress: bool | None,
    **given: Any,
) -> None:
    with _usage():
        options = Options(_count_or_share(k), scale=_scale(scale, scaling), **given)
        if "-" in (scores, loadings, model):
            raise InputError("fit prints its result on standard output, so name a file instead of '-'.")
    with Outputs(_inputs(files, reading)) as outputs, warnings.catch_warnings():
        for category in (DataWarning, AccuracyWarning):  # the model's notes say the same
            warnings.simplefilter("ignore", category)
        scores_output = scores and _table_output(outputs, scores)
        loadings_output = loadings and _table_output(outputs, loadings)
        model_file = model and outputs.claim(model)
        table = scan(files, **reading)
        if scores_output:
            scores_output.check_room(table)
        options.columns, options.exclude = _split_names(options.columns, table), _split_names(options.exclude, table)
        options.progress = _wants_progress(progress, table)
        fitted = fit_table(table, options)
        names = component_names(fitted.n_components)
        if scores_output:
            runs = fitted._scores(table, False, with_labels=True, memory=options.memory)
            _write(scores_output, runs, names, fitted._preparation.n_rows, options.progress)
        if loadings_output:
            loadings_output.write([_loadings(fitted)], names)
        if model and model_file:
            with writing(model):
                fitted._write(model_file)
    if as_json:
        print(json.dumps(display.as_json(fitted, table)))
    else:
        kept = [display.compression(fitted, fitted._preparation.n_rows)] if scores else []
        display.show([*display.reading_of_fit(table, fitted, options), *display.result(fitted, options), *kept])
    for note in fitted.notes:
        display.say("note", note)


def _loadings(model: Model) -> Rows:
    import polars as pl

    return Rows(model._loadings(), pl.Series("variable", model.feature_names), [])


def _transform(
    reading: dict[str, Any],
    model: str,
    files: list[str],
    out: str,
    k: str | None,
    whiten: bool,
    memory: str | None,
    progress: bool | None,
) -> None:
    with _usage():
        wanted, budget = _count_or_share(k), memory_budget(memory)
    fitted = load(model)
    fitted = fitted.truncate(wanted or fitted.n_components)
    with Outputs([model, *_inputs(files, reading)]) as outputs:
        output, table = _table_output(outputs, out), scan(files, **reading)
        output.check_room(table)
        runs = fitted._scores(table, whiten, with_labels=True, memory=budget)
        n_rows = _write(
            output, runs, component_names(fitted.n_components), table.n_rows, _wants_progress(progress, table)
        )
    _report(table, fitted, n_rows, out)


def _reconstruct(reading: dict[str, Any], model: str, scores: str, out: str, whiten: bool) -> None:
    fitted = load(model)
    with Outputs([model, *expand([scores])]) as outputs:
        output, table = _table_output(outputs, out), scan(scores)
        present = sum(bool(re.fullmatch(r"PC\d+", name)) for name in table.names or ()) or len(table.numeric())
        fitted = fitted.truncate(max(1, present))
        runs = fitted._rebuilt(table, whiten, with_labels=True)
        n_rows = _write(output, runs, list(fitted.feature_names), table.n_rows, _wants_progress(None, table))
    _report(table, fitted, n_rows, out)


def _report(table: Table, model: Model, n_rows: int, out: str) -> None:
    lines = [display.heading(table, n_rows), display.compression(model, n_rows)]
    display.show(lines, sys.stderr if out == "-" else sys.stdout)
    for note in table.notes:
        display.say("note", note)
