"""`pcakit transform`: the scores of new rows under a saved model."""

import json
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from pcakit._base import Array, InputError, memory_budget, probability, warn
from pcakit._base.message import message_of
from pcakit._cli import display
from pcakit._cli.inputs import input_paths
from pcakit._cli.outliers import write_outliers
from pcakit._cli.plink import PlinkOutput
from pcakit._cli.running import checking_usage
from pcakit._cli.tables import RowCounts, claim_table_if_named, wants_progress, write_rows
from pcakit._cli.turning import check_rotation, load_as_asked
from pcakit._cli.values import parsed_count
from pcakit._findings import Finding, advising_for
from pcakit._formats.scan import scan
from pcakit._formats.writers.output import Outputs, Rows
from pcakit._model import Result, Scorer, Turned, score_runs, unturned
from pcakit._model.scoring import with_scores_laid_out
from pcakit._model.shrinkage import on_shrinkage
from pcakit._options.clashes import FITTED, JUDGED, TURNED_MODEL, refuse_clashes
from pcakit._sources import Table

if TYPE_CHECKING:
    from pcakit._formats.writers.tables import TableOutput

#: By Markov's inequality, at most 1% of the training rows lie this many times their typical distance from the centre.
_FAR = 10


@dataclass(frozen=True)
class _Flags:
    """The command's arguments, but for those that say how to read the files."""

    model: str
    files: list[str]
    out: str | None
    vector_column: str | None
    outliers: str | None
    alpha: float
    reference: str | None
    k: str | None
    rotate: str | None
    kaiser: bool | None
    as_json: bool
    whiten: bool
    unbiased: bool | None
    partial: bool
    plink_out: str | None
    fam: str | None
    memory: str | None = None
    progress: bool | None = None

    @property
    def stdout_is_taken(self) -> bool:
        """Whether a table is written to standard output."""
        return "-" in (self.out, self.outliers)

    @property
    def writes_scores(self) -> bool:
        return bool(self.out or self.plink_out)


@dataclass
class _Written:
    """What there is to say once the files are written."""

    n_rows: int = 0
    n_outliers: int | None = None
    lines: list[str] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)


def transform(reading: dict[str, Any], **arguments: Any) -> None:
    """Checks the flags, loads the model, writes the files that are asked for, and prints a summary."""
    flags = _Flags(**arguments)
    with checking_usage():
        count = parsed_count(flags.k)
        budget = memory_budget(flags.memory) if flags.memory else None
        _check(flags)

    scorer = load_as_asked(flags.model, count, flags.rotate, flags.kaiser)
    refuse_clashes({"plink_out": flags.plink_out, TURNED_MODEL: isinstance(scorer, Turned)})
    if budget:
        scorer = scorer.within(budget)
    result = unturned(scorer)

    with (
        advising_for({"outliers": flags.outliers, "unbiased": flags.unbiased, "partial": flags.partial, **reading}),
        Outputs(_inputs(flags, reading)) as outputs,
        warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught,
    ):
        table, written = _write_files(flags, reading, scorer, outputs)

    shrinkage = []
    if flags.writes_scores and not flags.unbiased and not flags.partial:
        shrinkage = on_shrinkage(result)
    warned = [message_of(warning.message) for warning in caught]
    notes = list(dict.fromkeys([*warned, *table.findings(), *shrinkage, *written.notes]))

    lines = [_as_json(scorer, table, written, notes)] if flags.as_json else written.lines
    display.show(lines, stdout_is_taken=flags.stdout_is_taken)
    display.tell(notes)


def _check(flags: _Flags) -> None:
    """Refuses flags that are wrong whatever the model and the data."""
    probability("alpha", flags.alpha)
    check_rotation(flags.rotate)
    refuse_clashes({"plink_out": flags.plink_out, "fam": flags.fam, TURNED_MODEL: flags.rotate is not None})
    refuse_clashes({"kaiser": flags.kaiser, "rotate": flags.rotate, FITTED: True})
    refuse_clashes(
        {
            "outliers": flags.outliers,
            "partial": flags.partial,
            "reference": flags.reference,
            JUDGED: bool(flags.outliers),
        }
    )
    if flags.as_json and flags.stdout_is_taken:
        raise InputError("--json takes the standard output. Name a file for the table.")
    if flags.plink_out in ("-", ""):
        raise InputError("--plink-out needs the start of a file's name, such as new.")
    writes_nothing = not flags.writes_scores and not flags.outliers
    if writes_nothing or flags.out == flags.outliers == "-":
        raise InputError("Name a file for the scores with -o, for the outliers with --outliers, or one for each.")


def _inputs(flags: _Flags, reading: dict[str, Any]) -> list[str]:
    data_files = list(flags.files)
    if flags.reference:
        data_files.append(flags.reference)
    return [flags.model, *input_paths(data_files, reading)]


def _write_files(flags: _Flags, reading: dict[str, Any], scorer: Scorer, outputs: Outputs) -> tuple[Table, _Written]:
    """Opens the new rows, and writes PLINK's file, the scores and the outliers, as far as each is asked for."""
    result = unturned(scorer)
    scores_output = claim_table_if_named(outputs, flags.out, flags.vector_column)
    outliers_output = claim_table_if_named(outputs, flags.outliers)
    table = result.layout.adapted(scan(flags.files, **reading))
    written = _Written()

    if flags.plink_out:
        plink = PlinkOutput(
            outputs, flags.plink_out, table, steps=result.steps, is_weighted=result.training.weighted, fam=flags.fam
        )
        written.n_rows = plink.write_scores(result, flags.unbiased, as_fitted=False)
        written.lines = _summary(scorer, table, RowCounts(n_rows=written.n_rows, n_scored=written.n_rows))
        written.notes = plink.notes
    if scores_output:
        counts = _write_scores(scores_output, scorer, table, flags)
        written.n_rows = counts.n_rows
        written.lines = _summary(scorer, table, counts)
    if outliers_output:
        reference = scan(flags.reference, **reading) if flags.reference else None
        outliers = write_outliers(outliers_output, result, table, flags.alpha, is_training=False, reference=reference)
        written.n_rows = outliers.n_rows
        written.n_outliers = outliers.n_outliers
        written.lines.append(outliers.sentence)
    return table, written


def _write_scores(output: "TableOutput", scorer: Scorer, table: Table, flags: _Flags) -> RowCounts:
    output.check_room(table)
    output.holds_scores_of(unturned(scorer), is_turned=isinstance(scorer, Turned))
    table = with_scores_laid_out(output, scorer, table)
    runs = score_runs(
        scorer,
        table,
        whiten=flags.whiten,
        with_labels=output.takes_labels,
        unbiased=flags.unbiased,
        partial=flags.partial,
    )
    if not isinstance(scorer, Turned):
        runs = _with_units_checked(runs, scorer, flags.whiten)
    progress = wants_progress(flags.progress, table)
    return write_rows(output, runs, scorer.names, expected_rows=table.n_rows, progress=progress)


def _with_units_checked(runs: Iterator[Rows], result: Result, whiten: bool) -> Iterator[Rows]:
    """The same runs of scores, of which the first is checked as it goes by."""
    for position, run in enumerate(runs):
        if position == 0:
            _warn_of_other_units(run.numbers, result, whiten)
        yield run


def _warn_of_other_units(scores: Array, result: Result, whiten: bool) -> None:
    """Warns if these rows lie so far out that their units are probably not those of the fit."""
    variance = result.explained_variance.sum()
    if not variance:
        return
    squares = np.square(scores, dtype=float)
    if whiten:
        squares = squares * result.explained_variance
    squared_distances = squares.sum(axis=1)
    squared_distances = squared_distances[np.isfinite(squared_distances)]
    if not len(squared_distances):
        return
    ratio = np.sqrt(np.median(squared_distances) / variance)
    if ratio > _FAR:
        warn(
            f"The first rows lie some {ratio:,.0f} times as far from the centre as the training rows did. "
            "Check that the units are the same: 12% is read as 0.12. --outliers names the columns that differ."
        )


def _summary(scorer: Scorer, table: Table, counts: RowCounts) -> list[str]:
    lines = [display.heading_with_variables(table, unturned(scorer), counts.n_rows)]
    if not isinstance(scorer, Turned):  # or the line would be about the unrotated model
        lines.append(display.compression(scorer, counts.n_scored))
    return lines


def _as_json(scorer: Scorer, table: Table, written: _Written, notes: list[Any]) -> str:
    summary: dict[str, Any] = {
        "n_samples": written.n_rows,
        "n_features": len(unturned(scorer).mean),
        "n_components": len(scorer.names),
    }
    if written.n_outliers is not None:
        summary["n_outliers"] = written.n_outliers
    return json.dumps(summary | {"format": table.description, "notes": notes})
