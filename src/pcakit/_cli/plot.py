"""`pcakit plot`: one figure of a saved model."""

import inspect
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import pcakit
from pcakit._base import InputError, choice, number, whole_number
from pcakit._cli import display
from pcakit._cli.flags import FIGURES
from pcakit._cli.inputs import input_paths
from pcakit._cli.running import checking_usage
from pcakit._cli.turning import check_rotation, load_as_asked
from pcakit._cli.values import parsed_count
from pcakit._formats.scan import scan
from pcakit._formats.writers.output import Outputs, writing
from pcakit._model import Model, Rotation, as_public
from pcakit._options.clashes import FITTED, refuse_clashes
from pcakit._sources import Table
from pcakit.plot._saving import figure_format, new_figures, save

_MIN_INCHES = 1.5
_MAX_INCHES = 50
_MAX_PIXELS = 2e8

#: The options of `scan` that choose rows. They are for the rows in front, and not for the reference behind them.
_ROW_FILTERS = ("keep", "remove", "n_rows")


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
    **figure_flags: Any,
) -> None:
    """Checks the flags, loads the model, draws the figure with its function in `pcakit.plot`, and saves it."""
    with checking_usage():
        figure = choice("KIND", kind.replace("_", "-"), FIGURES)
        draw = getattr(pcakit.plot, figure.replace("-", "_"))
        file_format = figure_format(out)
        _check_dpi(dpi)
        inches = _parsed_size(size, dpi)

        flags_in_use = {name: value for name, value in figure_flags.items() if value is not None}
        _check_flags_apply(figure, inspect.signature(draw).parameters, flags_in_use, has_rows=bool(files))
        keywords = _as_keywords(flags_in_use)
        count = None
        if figure != "choose-k":
            count = parsed_count(k)
        elif k:
            keywords["method"] = k
        check_rotation(rotate)
        refuse_clashes({"kaiser": kaiser, "rotate": rotate, FITTED: True})

    shown_model = as_public(load_as_asked(model, count, rotate, kaiser))
    inputs = [model]
    if files:
        reference = [keywords["reference"]] if "reference" in keywords else []
        inputs += input_paths([*files, *reference], reading)

    with Outputs(inputs) as outputs, new_figures(inches):
        file = outputs.claim(out)
        ax = _drawn(draw, shown_model, files, reading, keywords)
        with writing(out):
            notes = save(ax.get_figure(root=True), file, file_format, dpi)
    display.tell(notes)


def _check_dpi(dpi: int) -> None:
    whole_number("--dpi", dpi, 1)
    number("--dpi", dpi, "from 20 to 2400", 19, 2401)  # these bounds are excluded


def _parsed_size(text: str | None, dpi: int) -> tuple[float, float | None] | None:
    """The width and any height, in inches, that `--size` gives."""
    if text is None:
        return None
    match = re.fullmatch(r"(\d+\.?\d*)(?:\s*[xX×]\s*(\d+\.?\d*))?", text.strip())
    if not match:
        raise InputError(f"--size must be a width in inches, or a width and a height such as 3.5x3, not {text!r}.")
    width = _parsed_inches(match[1])
    height = _parsed_inches(match[2]) if match[2] else None
    area = width * (width if height is None else height)
    if area * dpi**2 > _MAX_PIXELS:
        raise InputError(f"--size {text} at --dpi {dpi} is over {_MAX_PIXELS / 1e6:.0f} million pixels. Lower one.")
    return width, height


def _parsed_inches(text: str) -> float:
    allowed = f"of inches from {_MIN_INCHES} to {_MAX_INCHES}"
    margin = 1e-9  # since `number` excludes its bounds
    return number("--size", float(text), allowed, _MIN_INCHES - margin, _MAX_INCHES + margin)


def _check_flags_apply(figure: str, parameters: Collection[str], flags: dict[str, Any], has_rows: bool) -> None:
    """Refuses flags and rows that the figure has no parameter for, and the lack of any that it needs."""
    for name in flags:
        parameter = "kind" if name == "style" else name
        if parameter not in parameters:
            raise InputError(f"--{name} does not apply to {figure}. Leave it out.")
    if figure not in ("eigenimages", "maps"):  # which are drawn with rows or without
        shows_rows = "data" in parameters and figure != "choose-k"
        if shows_rows and not has_rows:
            raise InputError(f"{figure} needs a file of rows after the model.")
        if has_rows and not shows_rows:
            raise InputError(f"{figure} takes no rows.")
    if figure == "contributions" and "row" not in flags:
        raise InputError("contributions is of one row. Name it with --row.")


def _as_keywords(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags as the figure's function takes them."""
    keywords = dict(flags)
    if "components" in keywords:
        words = keywords["components"].replace(",", " ").split()
        keywords["components"] = [int(word) if word.isdecimal() else word for word in words]
    if "style" in keywords:
        keywords["kind"] = choice("--style", keywords.pop("style"), ("auto", "bars", "lines"))
    return keywords


def _drawn(
    draw: Callable[..., Any],
    model: Model | Rotation,
    files: list[str] | None,
    reading: dict[str, Any],
    keywords: dict[str, Any],
) -> Any:
    """Opens any rows and any reference, and returns the axes that `draw` makes of them."""
    if not files:
        return draw(model, **keywords)
    if "reference" not in keywords:
        return draw(model, scan(files, **reading), **keywords)
    reference = scan([keywords["reference"]], **_without(reading, _ROW_FILTERS))
    table = _scan_beside_reference(files, reading)
    return draw(model, table, **(keywords | {"reference": reference}))


def _scan_beside_reference(files: list[str], reading: dict[str, Any]) -> Table:
    """Opens the rows in front, without the sample sheet if need be: it may know only those of the reference."""
    if "labels" not in reading:
        return scan(files, **reading)
    with suppress(InputError):
        return scan(files, **reading)
    table = scan(files, **_without(reading, ["labels"]))
    display.say("note", "The sample sheet gave labels to the reference alone.")
    return table


def _without(options: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}
