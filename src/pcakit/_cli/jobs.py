"""What each command does once its flags are read."""

import json
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import typer

import pcakit
from pcakit._cli import display
from pcakit._cli.flags import READING
from pcakit._errors import AccuracyWarning, DataWarning, InputError, counted
from pcakit._fit import fit_table
from pcakit._fit.refit import Refitter
from pcakit._formats.output import Outputs, Rows, writing
from pcakit._formats.scan import expand, reading_options, scan
from pcakit._model import Model, load
from pcakit._model.model import component_names
from pcakit._options import K_METHODS, SCALINGS, Options, choice, count_or_share, memory_budget, probability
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
        raise InputError(
            f"n_components: {text!r} is neither a count, a share such as 0.9, nor (for fit) {', '.join(K_METHODS)}."
        ) from None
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
    outliers: str | None,
    alpha: float,
    rotate: str | None,
    progress: bool | None,
    **given: Any,
) -> None:
    with _usage():
        method = k if k in K_METHODS else None
        options = Options(None if method else _count_or_share(k), scale=_scale(scale, scaling), **given)
        probability("alpha", alpha)
        if rotate is not None and choice("--rotate", rotate, ("varimax", "promax")) and k is None:
            raise InputError("--rotate needs a count of components. Give one with -k, such as -k 3 or -k parallel.")
        if {"-", ""} & {scores, loadings, model, outliers}:
            raise InputError("Each output of fit needs a file's name. Its summary goes to standard output.")
    with Outputs(_inputs(files, reading)) as outputs, warnings.catch_warnings():
        for category in (DataWarning, AccuracyWarning):  # the model's notes say the same
            warnings.simplefilter("ignore", category)
        scores_output = scores and _table_output(outputs, scores)
        loadings_output = loadings and _table_output(outputs, loadings)
        outliers_output = outliers and _table_output(outputs, outliers)
        model_file = model and outputs.claim(model)
        table = scan(files, **reading)
        if scores_output:
            scores_output.check_room(table)
        options.columns, options.exclude = _split_names(options.columns, table), _split_names(options.exclude, table)
        options.progress = _wants_progress(progress, table)
        fitted = _fit_by_method(table, options, method) if method else fit_table(table, options)
        rotation = pcakit.stats.rotate(fitted, rotate) if rotate else None  # type: ignore[arg-type]
        names = list(rotation.loadings.columns) if rotation else component_names(fitted.n_components)
        n_rows, how = fitted._preparation.n_rows, {"with_labels": True, "memory": options.memory}
        if scores_output:
            runs = rotation._scores(table, **how) if rotation else fitted._scores(table, False, **how)
            _write(scores_output, runs, names, n_rows, options.progress)
        if loadings_output:
            loadings_output.write([_loadings(fitted, rotation)], names)
        flagged = _write_outliers(outliers_output, fitted, table, alpha, options.memory) if outliers_output else []
        if model and model_file:
            with writing(model):
                fitted._write(model_file)
    if as_json:
        print(json.dumps(display.as_json(fitted, table, rotation)))
    else:
        lines = [*display.reading_of_fit(table, fitted, options), *display.result(fitted, options, rotation)]
        display.show([*lines, *flagged, *[display.compression(fitted, n_rows)] * bool(scores)])
    for note in fitted.notes:
        display.say("note", note)


def _fit_by_method(table: Table, options: Options, method: str) -> Model:
    from pcakit.stats._choose_k import choose_with

    fits = Refitter(table, options)
    k = choose_with(fits, method).k
    model = fits.fit(max(1, k))
    outcome = f"chose {counted(k, 'component')}" if k else "found no component above noise; the first is shown"
    return replace(model, notes=(f"The {method} method {outcome}.", *model.notes))


def _loadings(model: Model, rotation: Any) -> Rows:
    import polars as pl

    values = rotation.loadings.to_numpy() if rotation else model._loadings()
    return Rows(values, pl.Series("variable", model.feature_names), [])


def _write_outliers(output: Any, model: Model, table: Table, alpha: float, memory: float) -> list[str]:
    """Returns what to print."""
    from pcakit.stats._outliers import NUMBERS, Screen

    screen, flagged = Screen(model, alpha), []
    for note in screen.notes:
        display.say("note", note)

    def counting() -> Iterator[Rows]:
        for rows in screen.runs(table, with_labels=True, memory=memory):
            flagged.append(rows.labels[0].sum())
            yield rows

    n_rows = _write(output, counting(), list(NUMBERS), table.n_rows, False)
    return [
        f"Outliers: {sum(flagged):,} of {counted(n_rows, 'row')} at alpha {alpha:g} (about {alpha * n_rows:,.0f} by "
        f"chance), judged on {counted(screen.model.n_components, 'component')}"
    ]


def _transform(
    reading: dict[str, Any],
    model: str,
    files: list[str],
    out: str | None,
    outliers: str | None,
    alpha: float,
    k: str | None,
    whiten: bool,
    memory: str | None,
    progress: bool | None,
) -> None:
    with _usage():
        wanted, budget = _count_or_share(k), memory_budget(memory)
        probability("alpha", alpha)
        if not (out or outliers) or out == outliers == "-":
            raise InputError("Name a file for the scores with -o, for the outliers with --outliers, or one for each.")
    fitted = load(model) if wanted is None else load(model).truncate(wanted)
    with Outputs([model, *_inputs(files, reading)]) as outputs:
        output, outliers_output = (path and _table_output(outputs, path) for path in (out, outliers))
        table, lines = scan(files, **reading), []
        if output:
            output.check_room(table)
            runs = fitted._scores(table, whiten, with_labels=True, memory=budget)
            names = component_names(fitted.n_components)
            lines += _summary(
                table, fitted, _write(output, runs, names, table.n_rows, _wants_progress(progress, table))
            )
        if outliers_output:
            lines += _write_outliers(outliers_output, fitted, table, alpha, budget)
    _report(table, lines, "-" in (out, outliers))


def _reconstruct(reading: dict[str, Any], model: str, scores: str, out: str, whiten: bool) -> None:
    fitted = load(model)
    with Outputs([model, *expand([scores])]) as outputs:
        output, table = _table_output(outputs, out), scan(scores)
        present = sum(bool(re.fullmatch(r"PC\d+", name)) for name in table.names or ()) or len(table.numeric())
        fitted = fitted.truncate(max(1, present))
        runs = fitted._rebuilt(table, whiten, with_labels=True)
        n_rows = _write(output, runs, list(fitted.feature_names), table.n_rows, _wants_progress(None, table))
    _report(table, _summary(table, fitted, n_rows), out == "-")


def _summary(table: Table, model: Model, n_rows: int) -> list[str]:
    variables = counted(len(model.mean), "variable")
    return [f"{display.heading(table, n_rows)}, {variables}", display.compression(model, n_rows)]


def _report(table: Table, lines: list[str], stdout_is_taken: bool) -> None:
    display.show(lines, sys.stderr if stdout_is_taken else sys.stdout)
    for note in table.notes:
        display.say("note", note)
