"""The working as data, so that the terminal and the page say the same."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from pcakit._findings import Finding

#: A longer name of a row or a column is cut in the middle.
_MAX_NAME_LENGTH = 24


@dataclass(frozen=True)
class Prose:
    """A paragraph."""

    kind: ClassVar[str] = "prose"
    text: str


@dataclass(frozen=True)
class Formula:
    """Lines of mathematics, which are set apart from the prose."""

    kind: ClassVar[str] = "formula"
    lines: Sequence[str]


@dataclass(frozen=True)
class Check:
    """A claim that was tested on the numbers."""

    kind: ClassVar[str] = "check"
    claim: str
    holds: bool

    @property
    def verdict(self) -> str:
        """The words that go before the claim."""
        return "Checked:" if self.holds else "CHECK FAILED. It should hold that"


@dataclass(frozen=True)
class Grid:
    """A matrix or a table of numbers."""

    kind: ClassVar[str] = "grid"
    #: A matrix's name, or nothing for a plain table.
    symbol: str
    header: Sequence[str]
    #: Each row's name and cells.
    rows: Sequence[tuple[str, Sequence[str]]]


#: The templates tell these apart by their `kind`.
Block = Prose | Formula | Check | Grid


class Step(NamedTuple):
    """A numbered section of the working."""

    title: str
    blocks: Sequence[Block]


class Document(NamedTuple):
    """All of the working, with the findings of its fit."""

    title: str
    summary: str
    notes: Sequence[Finding]
    steps: Sequence[Step]


def grid(
    columns: Iterable[Sequence[str]],
    *,
    row_names: Sequence[str],
    header: Sequence[str],
    symbol: str = "",
    whole_shape: tuple[int, int] = (0, 0),
) -> Grid:
    """A table from its columns, with dots where it falls short of the shape of the whole."""
    n_rows, n_columns = whole_shape
    is_cut_at_right = n_columns > len(header)
    dots = ["…"] if is_cut_at_right else []
    rows = [(_shortened(name), [*cells, *dots]) for name, *cells in zip(row_names, *columns, strict=True)]
    if n_rows > len(row_names):
        last_row = ["⋮"] * len(header)
        if is_cut_at_right:
            last_row.append("")
        rows.append(("⋮", last_row))
    return Grid(symbol=symbol, header=[*map(_shortened, header), *dots], rows=rows)


def _shortened(name: str) -> str:
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[:15]}…{name[-8:]}"
