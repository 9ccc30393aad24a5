"""Rows of cells, as a text file or a sheet lays them out, and a first look at what they hold."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from pcakit._base import Array, Floats
from pcakit._formats.tables.spelling import bare, classify

#: Titles and footnotes are looked for in so many rows at either end of a file.
MARGIN = 60
_QUOTED_CHARACTERS = 50


class Row(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]  # trimmed, and not all empty
    after_blank: bool

    @property
    def lead(self) -> str:
        """The first cell that is not empty."""
        return next(filter(None, self.cells))

    @property
    def text(self) -> str:
        """The cells that are not empty, with blanks between them."""
        return " ".join(cell for cell in self.cells if cell)

    @property
    def quoted(self) -> str:
        """The start of the row's text in quotes, for a message."""
        text = self.text
        if len(text) > _QUOTED_CHARACTERS:
            text = text[: _QUOTED_CHARACTERS - 1] + "…"
        return repr(text)


def non_blank(numbered: Iterable[tuple[int, Sequence[str]]]) -> list[Row]:
    """The rows that hold anything, from pairs of a line's number and its untrimmed cells."""
    rows = []
    after_blank = False
    for line, cells in numbered:
        trimmed = [cell.strip() for cell in cells]
        is_blank = not any(trimmed)
        if not is_blank:
            rows.append(Row(line, trimmed, after_blank))
        after_blank = is_blank
    return rows


def flattened(rows: Sequence[Row], width: int) -> pl.Series:
    """All the cells, row after row, with each row cut or padded to `width`."""
    padding = [""] * width
    return pl.Series([cell for row in rows for cell in (row.cells + padding)[:width]], dtype=pl.String)


def kinds_of(rows: Sequence[Row], width: int, gaps: Sequence[str]) -> Array:
    """The kind of each cell (EMPTY, GAP, NUMBER or WORD), as rows × `width`."""
    return classify(flattened(rows, width), gaps).reshape(len(rows), width)


def rough_values(rows: Sequence[Row], is_wanted: Array) -> Floats:
    """The numbers in the wanted columns, parsed just well enough to compare their order and spacing."""
    text = bare(flattened(rows, len(is_wanted))).str.replace(",", ".", literal=True)
    values = text.cast(pl.Float64, strict=False).to_numpy()
    return values.reshape(len(rows), -1)[:, is_wanted]
