"""New figures, and their files."""

import warnings
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

import matplotlib
from matplotlib.figure import Figure

from pcakit._base import InputError
from pcakit._base.context import Setting
from pcakit._base.url import located

_FORMATS = ("png", "svg", "pdf")
#: Journals refuse Matplotlib's default, Type 3.
_REAL_FONTS: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}
#: A viewer sets an SVG's text in its own fonts, which know every script.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "pcakit"}

#: The width and the height that the command was given, each None if it was not. Outside the command it is None.
_command_size: ContextVar[tuple[float | None, float | None] | None] = ContextVar("size", default=None)


class PaperFigure(Figure):
    """A figure that is saved with fonts that journals accept."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with matplotlib.rc_context(_REAL_FONTS):
            super().savefig(*args, **kwargs)


def new_figures(size: tuple[float, float | None] | None) -> AbstractContextManager[None]:
    """A context in which new figures have this size, if one is given, and pyplot does not know of them."""
    return Setting(_command_size, size or (None, None))


def new_figure(size: tuple[float, float], power: float) -> Figure:
    """A figure of this size in inches. If the command gives only a width, the height follows it by this power."""
    command_size = _command_size.get()
    if command_size is None:
        from matplotlib import pyplot

        return pyplot.figure(figsize=size, layout="constrained", FigureClass=PaperFigure)
    usual_width, usual_height = size
    width = command_size[0] or usual_width
    height = command_size[1] or usual_height * (width / usual_width) ** power
    return PaperFigure((width, height), layout="constrained")


def figure_format(path: str) -> str:
    """The format that a file's name asks for, such as "png"."""
    path = located(path)
    suffix = Path(path).suffix.lower()[1:]
    if suffix not in _FORMATS:
        raise InputError(f"The format of {path!r} is not known. End its name with .png, .svg or .pdf.")
    return suffix


def write_figure(figure: Figure, file: IO[bytes], file_format: str, dpi: int = 150) -> None:
    metadata = {"Date": None} if file_format == "svg" else None
    with matplotlib.rc_context(_SVG):
        figure.savefig(file, format=file_format, dpi=dpi, metadata=metadata)


def save(figure: Figure, file: IO[bytes], file_format: str, dpi: int = 150) -> list[str]:
    """Writes a figure, and returns any notes for the user.

    Only the command may call this, since it has the process's warnings to itself.
    """
    with warnings.catch_warnings(record=True, action="always") as caught:  # noqa: TID251
        write_figure(figure, file, file_format, dpi)
    complaints = " ".join(str(warning.message) for warning in caught)
    notes = []
    if file_format != "svg" and "missing from" in complaints:
        notes.append("The figure's font lacks letters of some names. Write .svg, which uses the viewer's fonts.")
    if "collapsed to zero" in complaints:
        notes.append("The figure is too small for its text. Make it larger.")
    return notes
