"""`pcakit transform` and `pcakit reconstruct`: rows through a saved model."""

import json
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pcakit._base import InputError, memory_budget, probability, warn
from pcakit._base.message import message_of
from pcakit._cli import display
from pcakit._cli.plink import PlinkOutput
from pcakit._cli.running import (
    check_rotation,
    inputs,
    parsed_count,
    table_output,
    usage,
    wants_progress,
    write_outliers,
    write_rows,
)
from pcakit._cli.turning import as_asked
from pcakit._findings import advising_for
from pcakit._formats.paths import expand
from pcakit._formats.scan import scan
from pcakit._formats.writers.output import Outputs, Rows
from pcakit._model import Result, Turned, describe, load_scorer, load_unturned, score_runs
from pcakit._model.rebuilding import rebuilt_runs
from pcakit._model.shrinkage import on_shrinkage
from pcakit._options.clashes import FITTED, JUDGED, TURNED_MODEL, refuse_clashes
from pcakit._sources import Table

#: By Markov's inequality, at most 1% of the training rows lie this many times their typical distance from the centre.
_FAR = 10


def transform(
    reading: dict[str, Any],
    model: str,
    files: list[str],
    out: str | None,
    vector_column: str | None,
    outliers: str | None,
    alpha: float,
    reference: str | None,
    k: str | None,
    rotate: str | None,
    kaiser: bool | None,
    as_json: bool,
    whiten: bool,
    unbiased: bool | None,
    partial: bool,
    plink_out: str | None,
    fam: str | None,
    memory: str | None = None,
    progress: bool | None = None,
) -> None:
    with usage():
        wanted, budget = parsed_count(k), memory and memory_budget(memory)
        probability("alpha", alpha)
        is_rotated = rotate is not None and bool(check_rotation(rotate))
        refuse_clashes({"plink_out": plink_out, "fam": fam, TURNED_MODEL: is_rotated})
        refuse_clashes({"kaiser": kaiser, "rotate": rotate, FITTED: True})
        refuse_clashes({"outliers": outliers, "partial": partial, "reference": reference, JUDGED: bool(outliers)})
        if as_json and "-" in (out, outliers):
            raise InputError("--json takes the standard output. Name a file for the table.")
        if plink_out in ("-", ""):
            raise InputError("--plink-out needs the start of a file's name, such as new.")
        if not (out or outliers or plink_out) or out == outliers == "-":
            raise InputError("Name a file for the scores with -o, for the outliers with --outliers, or one for each.")
    loaded = as_asked(load_scorer(model), wanted, rotate, kaiser)
    fitted, turn = (loaded.result, loaded.turn) if isinstance(loaded, Turned) else (loaded, None)
    refuse_clashes({"plink_out": plink_out, TURNED_MODEL: bool(turn)})
    fitted = fitted.within(budget) if budget else fitted
    with (
        advising_for({"outliers": outliers, "unbiased": unbiased, "partial": partial, **reading}),
        Outputs([model, *inputs([*files, *filter(None, [reference])], reading)]) as outputs,
        warnings.catch_warnings(record=True, action="always", category=UserWarning) as warned,
    ):
        output = out and table_output(outputs, out, vector_column)
        outliers_output = outliers and table_output(outputs, outliers)
        table, lines = fitted.layout.adapted(scan(files, **reading)), []
        counts: dict[str, int] = {}
        for_plink = plink_out and PlinkOutput(outputs, plink_out, table, fitted.steps, fitted.training.weighted, fam)
        if for_plink:
            n_rows = for_plink.write_scores(fitted, unbiased, as_fitted=False)
            lines = _summary(table, fitted, n_rows, n_rows)
        if output:
            output.check_room(table)
            output.holds_scores_of(fitted, is_turned=bool(turn))
            scoring = Turned(fitted, turn) if turn else fitted
            runs = score_runs(scoring, table, whiten=whiten, with_labels=True, unbiased=unbiased, partial=partial)
            runs = runs if turn else _watched(runs, fitted, whiten)
            n_rows, n_scored = write_rows(output, runs, scoring.names, table.n_rows, wants_progress(progress, table))
            lines = _summary(table, fitted, n_rows, n_scored)[: 1 if turn else 2]  # the rest is of the unrotated model
        if outliers_output:
            clean = scan(reference, **reading) if reference else None
            n_rows, n_flagged, said = write_outliers(outliers_output, fitted, table, alpha, False, clean)
            lines, counts = [*lines, said], {"n_outliers": n_flagged}
    shrunk = [] if unbiased or partial or not (out or plink_out) else on_shrinkage(fitted)
    shrunk += for_plink.notes if for_plink else []
    notes = list(dict.fromkeys([*(message_of(own.message) for own in warned), *table.findings(), *shrunk]))
    if as_json:
        shape = {"n_samples": n_rows, "n_features": len(fitted.mean), "n_components": len(loaded.names)}
        lines = [json.dumps(shape | counts | {"format": table.description, "notes": notes})]
    _report(notes, lines, "-" in (out, outliers))


def _watched(runs: Iterator[Rows], model: Result, whiten: bool) -> Iterator[Rows]:
    """Warns if the first rows lie so far out that their units are probably not those of the fit."""
    for at, run in enumerate(runs):
        if at == 0 and (variance := model.explained_variance.sum()):
            squares = (np.square(run.numbers, dtype=float) * (model.explained_variance if whiten else 1)).sum(axis=1)
            squares = squares[np.isfinite(squares)]
            if len(squares) and (distance := np.sqrt(np.median(squares) / variance)) > _FAR:
                warn(
                    f"The first rows lie some {distance:,.0f} times as far from the centre as the training rows did. "
                    "Check that the units are the same: 12% is read as 0.12. --outliers names the columns that differ."
                )
        yield run


def reconstruct(reading: dict[str, Any], model: str, scores: str, out: str, whiten: bool) -> None:
    fitted = load_unturned(model)
    with Outputs([model, *expand([scores])]) as outputs:
        as_images = "image_shape" in fitted.layout.traits and out != "-" and not os.path.splitext(out)[1]
        output, table = None if as_images else table_output(outputs, out), scan(scores)
        present = sum(bool(re.fullmatch(r"PC\d+", name)) for name in table.names or ())
        present = present or max(map(len, table.groups.values()), default=len(table.numeric()))
        fitted = fitted.truncate(max(1, present))
        runs = rebuilt_runs(fitted, table, whiten, with_labels=True)
        if as_images:
            from pcakit._formats.writers.images import write_images

            images = (run._replace(numbers=fitted.layout.as_images(run.numbers)) for run in runs)
            n_rows = n_scored = write_images(out, images, fitted.layout.traits["image_bits"])
        else:
            n_rows, n_scored = write_rows(
                output, runs, list(fitted.feature_names), table.n_rows, wants_progress(None, table)
            )
    _report(table.notes, _summary(table, fitted, n_rows, n_scored), out == "-")


def _summary(table: Table, model: Result, n_rows: int, n_scored: int) -> list[str]:
    return [f"{display.heading(table, n_rows)}, {describe.variables(model)}", display.compression(model, n_scored)]


def _report(notes: Sequence[str], lines: list[str], stdout_is_taken: bool) -> None:
    display.show(lines, sys.stderr if stdout_is_taken else sys.stdout)
    display.tell(notes)
