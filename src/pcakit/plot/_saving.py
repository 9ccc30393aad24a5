"""New figures, and their files."""

import warnings
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

import matplotlib
from matplotlib.figure import Figure

from pcakit._base import InputError
from pcakit._base.context import setting
from pcakit._base.url import located

_FORMATS = ("png", "svg", "pdf")
#: Journals refuse Matplotlib's default, Type 3.
_REAL_FONTS: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}
#: A viewer sets an SVG's text in its own fonts, which know every script.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "pcakit"}

#: For the command: the width and the height, as far as they were given.
_asked: ContextVar[tuple[float | None, float | None] | None] = ContextVar("size", default=None)


class PaperFigure(Figure):
    def savefig(self, *where: Any, **how: Any) -> None:
        with matplotlib.rc_context(_REAL_FONTS):
            super().savefig(*where, **how)


def new_figures(size: tuple[float, float | None] | None) -> AbstractContextManager[None]:
    """Within this they have this size, and pyplot does not know of them."""
    return setting(_asked, size or (None, None))


def new_figure(size: tuple[float, float], power: float) -> Figure:
    if (asked := _asked.get()) is None:
        from matplotlib import pyplot

        return pyplot.figure(figsize=size, layout="constrained", FigureClass=PaperFigure)
    width = asked[0] or size[0]
    return PaperFigure((width, asked[1] or size[1] * (width / size[0]) ** power), layout="constrained")


def figure_format(path: str) -> str:
    path = located(path)
    if (kind := Path(path).suffix.lower()[1:]) not in _FORMATS:
        raise InputError(f"The format of {path!r} is not known. End its name with .png, .svg or .pdf.")
    return kind


def write_figure(figure: Figure, file: IO[bytes], kind: str, dpi: int = 150) -> None:
    with matplotlib.rc_context(_SVG):
        figure.savefig(file, format=kind, dpi=dpi, metadata={"Date": None} if kind == "svg" else None)


def save(figure: Figure, file: IO[bytes], kind: str, dpi: int = 150) -> list[str]:
    """Returns any notes for the user. Only for the command, which has the process's warnings to itself."""
    with warnings.catch_warnings(record=True, action="always") as caught:  # noqa: TID251
        write_figure(figure, file, kind, dpi)
    said, notes = " ".join(str(warning.message) for warning in caught), []
    if kind != "svg" and "missing from" in said:
        notes.append("The figure's font lacks letters of some names. Write .svg, which uses the viewer's fonts.")
    return notes + ["The figure is too small for its text. Make it larger."] * ("collapsed to zero" in said)
