"""`pcakit monitor`: a batch against a model's training rows."""

import json
from typing import Any

import typer

import pcakit
from pcakit._base import counted, probability
from pcakit._cli import display
from pcakit._cli.running import usage
from pcakit._formats.scan import scan
from pcakit._model import load

_SHOWN, _DRIFTED = 8, 3
_PARTS = {"all": "along all the components", "residual": "off the components"}
_DEFECTS = {
    "blank": "{share} of the rows have no value at all",
    "empty": "{share} of the rows are empty, and cannot be normalised",
    "moved": "{part!r} was constant, and has another value in {share} of the rows",
    "missing": "{part!r} has no value in {share} of the rows",
}


def _in_words(part: str, statistic: str, change: float) -> str:
    if statistic in _DEFECTS:
        return _DEFECTS[statistic].format(part=part, share=f"{100 * change:.3g}%")
    where = _PARTS.get(part, f"along {part}")
    if statistic == "spread":
        return f"The spread {where} is {change:.2f} times what it was"
    size = f"{change:.2f} of a typical row's distance" if part in _PARTS else f"{change:+.2f} standard deviations"
    return f"The mean {where} moved by {size}"


def monitor(
    reading: dict[str, Any],
    model: str,
    files: list[str],
    reference: str | None,
    alpha: float,
    as_json: bool,
    fail: bool,
) -> None:
    with usage():
        probability("alpha", alpha)
    fitted, table = load(model), scan(files, **reading)
    found = pcakit.stats.drift(fitted, table, reference=reference and scan(reference, **reading), alpha=alpha)
    if as_json:
        tests = found.table.reset_index().to_dict("records")
        print(json.dumps({"drifted": found.drifted, "p_value": found.p_value, "n_rows": found.n_rows, "table": tests}))
    else:
        moved = found.table[found.table.p_value < alpha].sort_values("p_value", kind="stable").reset_index()
        lines = [f"  {_in_words(*row[:3])} (p = {row[3]:.1g})" for row in moved.to_numpy()[:_SHOWN]]
        lines += [f"  and {counted(len(moved) - _SHOWN, 'more change')}, which --json lists"] * (len(moved) > _SHOWN)
        verdict = f"{'Drift' if found.drifted else 'No drift'} at alpha {alpha:g} (p = {found.p_value:.2g})"
        display.show([display.heading(table, found.n_rows), verdict, *lines])
    display.tell([*table.findings()])
    if fail and found.drifted:
        raise typer.Exit(_DRIFTED)
