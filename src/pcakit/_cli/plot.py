"""`pcakit plot`: one figure of a saved model."""

import inspect
import re
from contextlib import suppress
from typing import Any

import pcakit
from pcakit._base import InputError, choice, number, whole_number
from pcakit._cli import display
from pcakit._cli.flags import FIGURES
from pcakit._cli.running import check_rotation, inputs, parsed_count, usage
from pcakit._cli.turning import as_asked
from pcakit._formats.scan import scan
from pcakit._formats.writers.output import Outputs, writing
from pcakit._model import as_public, load_scorer
from pcakit._options.clashes import FITTED, refuse_clashes
from pcakit._sources import Table
from pcakit.plot._saving import figure_format, new_figures, save

_INCHES, _MOST_PIXELS = (1.5, 50), 2e8


def _size(text: str | None, dpi: int) -> tuple[float, float | None] | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d+\.?\d*)(?:\s*[xX×]\s*(\d+\.?\d*))?", text.strip())):
        raise InputError(f"--size must be a width in inches, or a width and a height such as 3.5x3, not {text!r}.")
    least, most = _INCHES
    sides = [
        number("--size", float(own), f"of inches from {least} to {most}", least - 1e-9, most + 1e-9)
        for own in found.groups()
        if own
    ]
    if sides[0] * sides[-1] * dpi**2 > _MOST_PIXELS:
        raise InputError(f"--size {text} at --dpi {dpi} is over {_MOST_PIXELS / 1e6:.0f} million pixels. Lower one.")
    return sides[0], sides[1] if sides[1:] else None


def _for_reference(reading: dict[str, Any]) -> dict[str, Any]:
    """The flags that choose rows are for the other file."""
    return {name: value for name, value in reading.items() if name not in ("keep", "remove", "n_rows")}


def _with_any_labels(files: list[str], reading: dict[str, Any]) -> Table:
    """The sample sheet, which has been read for the reference, may know none of these rows."""
    if "labels" in reading:
        with suppress(InputError):
            return scan(files, **reading)
    table = scan(files, **{name: value for name, value in reading.items() if name != "labels"})
    if "labels" in reading:
        display.say("note", "The sample sheet gave labels to the reference alone.")
    return table


def plot(
    reading: dict[str, Any],
    kind: str,
    model: str,
    out: str,
    files: list[str] | None,
    rotate: str | None,
    kaiser: bool | None,
    k: str | None,
    size: str | None,
    dpi: int,
    **given: Any,
) -> None:
    with usage():
        kind = choice("KIND", kind.replace("_", "-"), FIGURES)
        draw, form = getattr(pcakit.plot, kind.replace("-", "_")), figure_format(out)
        inches = _size(size, int(number("--dpi", whole_number("--dpi", dpi, 1), "from 20 to 2400", 19, 2401)))
        takes, options = (
            inspect.signature(draw).parameters,
            {name: own for name, own in given.items() if own is not None},
        )
        if unused := [name for name in options if {"style": "kind"}.get(name, name) not in takes]:
            raise InputError(f"--{unused[0]} does not apply to {kind}. Leave it out.")
        shows_rows = "data" in takes and kind != "choose-k"
        if bool(files) != shows_rows and kind != "eigenimages":
            raise InputError(
                f"{kind} needs a file of rows after the model." if shows_rows else f"{kind} takes no rows."
            )
        if kind == "contributions" and "row" not in options:
            raise InputError("contributions is of one row. Name it with --row.")
        if "components" in options:
            parts = options["components"].replace(",", " ").split()
            options["components"] = [int(own) if own.isdecimal() else own for own in parts]
        if "style" in options:
            options["kind"] = choice("--style", options.pop("style"), ("auto", "bars", "lines"))
        options |= {"method": k} if kind == "choose-k" and k else {}
        count = None if kind == "choose-k" else parsed_count(k)
        if rotate is not None:
            check_rotation(rotate)
        refuse_clashes({"kaiser": kaiser, "rotate": rotate, FITTED: True})
    shown = as_public(as_asked(load_scorer(model), count, rotate, kaiser))
    behind = [options["reference"]] if "reference" in options else []
    with Outputs([model, *inputs([*files, *behind], reading)] if files else [model]) as outputs, new_figures(inches):
        file = outputs.claim(out)
        if files and behind:
            options["reference"] = scan(behind, **_for_reference(reading))
            ax = draw(shown, _with_any_labels(files, reading), **options)
        else:
            ax = draw(shown, *([scan(files, **reading)] if files else []), **options)
        with writing(out):
            notes = save(ax.get_figure(root=True), file, form, dpi)
    display.tell(notes)
