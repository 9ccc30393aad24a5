"""Findings on how a fit came about: what a preset stood for, what did the work, and which columns were left out."""

from typing import Any

import numpy as np

from pcakit._base import Floats, listed, option_value
from pcakit._findings import Finding, note, warning
from pcakit._job.options import Options
from pcakit._job.outcome import Outcome
from pcakit._operator import Reader
from pcakit._options.presets import options_of_preset, stands_for
from pcakit._sources import ColumnFinder, Table


def on_options(outcome: Outcome) -> list[Finding]:
    """Notes on what a preset stood for, and on a solver or a processor that took over from the one that was chosen."""
    options = outcome.job.options
    accuracy = outcome.answer.accuracy
    findings = []
    standard = options_of_preset(options["preset"], options.given)
    if standard:
        in_use = {name: options.given[name] for name in standard if options.given.get(name, False) is not False}
        findings.append(note("preset", stands_for(options["preset"], in_use), " here."))
    is_other_solver = options.solver not in ("auto", accuracy.solver)
    if is_other_solver and outcome.answer.shares[0] > 0 and not outcome.around_gaps:
        findings.append(
            note(
                "other-solver",
                f"The {options.solver} solver could not reach ",
                option_value(tol=accuracy.tol),
                f" here, so {accuracy.solver} took over.",
            )
        )
    if not outcome.moments.reader.device.is_host:
        findings += _on_work_of_host(outcome)
    return findings


def _on_work_of_host(outcome: Outcome) -> list[Finding]:
    """Notes on the passes of a fit on a device that took all its blocks to the processor."""
    options = outcome.job.options
    causes: list[str] = []
    if outcome.answer.accuracy.solver == "svd":
        causes.append("The svd solver")
    has_pairwise_gaps = options["missing"] == "pairwise" and outcome.training.n_gaps > 0
    if has_pairwise_gaps or options["missing"] in ("iterative", "low"):
        causes.append(option_value(missing=options["missing"]))
    if options.robust and len(outcome.job.set_aside):
        causes.append("Marking the rows that were set aside")
    return [note("device", cause, " took the blocks from the device to the processor.") for cause in causes]


def on_device(reader: Reader, options: Options) -> list[Finding]:
    """A note if the processor did the work that was meant for a device."""
    device = reader.source.device if options.device is None else options.device
    if not device.has_float64:
        message = f"The device {device.place} has no float64, which the sums need, so the processor did the work."
        return [note("device", message)]
    if reader.device.is_host and not device.is_host:
        return [note("device", "Sparse data and genotypes are fitted on the processor, so device had no effect.")]
    return []


def on_table(table: Table, dtype: np.dtype[Any], mean: Floats, options: Options) -> list[Finding]:
    """Findings on columns that were left out unasked, and on integers that float64 cannot hold."""
    findings = []
    if options.columns is None:
        if table.numbers_as_text:
            findings += _on_numbers_as_text(table, options)
        empty = table.empty_columns()
        if len(empty):
            findings.append(note("empty", f"Empty, so not analysed: {listed(list(map(table.name, empty)))}."))
    if dtype.kind in "iu" and np.abs(mean).max() > 2**53:
        message = "Integers beyond 2⁵³ were rounded to float64. Subtract a whole number first to keep every digit."
        findings.append(note("rounded-integers", message))
    return findings


def _on_numbers_as_text(table: Table, options: Options) -> list[Finding]:
    named = options.steps.side_columns(table)
    named += ColumnFinder(table).positions_of(options.exclude or [], "exclude")
    suspects = [table.name(column) for column in table.numbers_as_text if column not in named]
    if not suspects:
        return []
    message = f"Mostly numbers, but stored as text and so left out: {listed(suspects)}."
    return [warning("numbers-as-text", message, " Convert such a column to numbers to make it a variable.")]
