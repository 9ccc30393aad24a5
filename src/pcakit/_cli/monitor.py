"""`pcakit monitor`: a batch against a model's training rows."""

import json
from typing import TYPE_CHECKING, Any

import typer

import pcakit
from pcakit._base import counted, probability
from pcakit._cli import display
from pcakit._cli.running import checking_usage
from pcakit._formats.scan import scan
from pcakit._model import load

if TYPE_CHECKING:
    from pcakit.stats._drift import Drift

_CHANGES_SHOWN = 8
_DRIFT_STATUS = 3

#: The words for what is tested beside the single components.
_OVERALL_DIRECTIONS = {"all": "along all the components", "residual": "off the components"}
#: The sentence for each defect that some of the rows may have.
_DEFECTS = {
    "blank": "{share} of the rows have no value at all",
    "empty": "{share} of the rows are empty, and cannot be normalised",
    "moved": "{subject!r} was constant, and has another value in {share} of the rows",
    "missing": "{subject!r} has no value in {share} of the rows",
}


def monitor(
    reading: dict[str, Any],
    model: str,
    files: list[str],
    reference: str | None,
    alpha: float,
    as_json: bool,
    fail: bool,
) -> None:
    """Tests the batch for drift, and prints the verdict. With `fail`, drift gives status 3."""
    with checking_usage():
        probability("alpha", alpha)

    saved_model = load(model)
    table = scan(files, **reading)
    clean_rows = scan(reference, **reading) if reference else reference  # `drift` refuses an empty name
    drift = pcakit.stats.drift(saved_model, table, reference=clean_rows, alpha=alpha)

    if as_json:
        print(_as_json(drift))
    else:
        changes = _changes(drift, alpha)
        display.show([display.heading(table, drift.n_rows), _verdict(drift, alpha), *changes])
    display.tell(table.findings())
    if fail and drift.drifted:
        raise typer.Exit(_DRIFT_STATUS)


def _as_json(drift: "Drift") -> str:
    tests = drift.table.reset_index().to_dict("records")
    return json.dumps({"drifted": drift.drifted, "p_value": drift.p_value, "n_rows": drift.n_rows, "table": tests})


def _verdict(drift: "Drift", alpha: float) -> str:
    verdict = "Drift" if drift.drifted else "No drift"
    return f"{verdict} at alpha {alpha:g} (p = {drift.p_value:.2g})"


def _changes(drift: "Drift", alpha: float) -> list[str]:
    """A line for each significant change, the surest first."""
    significant = drift.table[drift.table.p_value < alpha]
    tests = significant.sort_values("p_value", kind="stable").reset_index().to_numpy()
    lines = [
        f"  {_in_words(subject, statistic, change)} (p = {p_value:.1g})"
        for subject, statistic, change, p_value in tests[:_CHANGES_SHOWN]
    ]
    if len(tests) > _CHANGES_SHOWN:
        lines.append(f"  and {counted(len(tests) - _CHANGES_SHOWN, 'more change')}, which --json lists")
    return lines


def _in_words(subject: str, statistic: str, change: float) -> str:
    """One change as a sentence. Its subject is a component, a variable, "all" or "residual"."""
    if statistic in _DEFECTS:
        return _DEFECTS[statistic].format(subject=subject, share=f"{100 * change:.3g}%")
    direction = _OVERALL_DIRECTIONS.get(subject, f"along {subject}")
    if statistic == "spread":
        return f"The spread {direction} is {change:.2f} times what it was"
    if subject in _OVERALL_DIRECTIONS:
        return f"The mean {direction} moved by {change:.2f} of a typical row's distance"
    return f"The mean {direction} moved by {change:+.2f} standard deviations"
