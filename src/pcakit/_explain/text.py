"""The working as plain text."""

import textwrap
from collections.abc import Callable, Iterator

from rich.cells import cell_len

from pcakit._base import printable
from pcakit._explain.document import Block, Check, Document, Formula, Grid, Prose

_WIDTH = 100
_INDENT = "    "
_GREEK = {"λ": "lambda", "σ": "sigma", "Σ": "Sigma"}
_RAISED = {"²": "^2", "³": "^3", "⁴": "^4", "⁵": "^5", "⁶": "^6", "ᵀ": "'", "\u0302": "_hat", "°": " deg"}
_LOWERED = dict(zip("₀₁₂₃₄₅₆₇₈₉", "0123456789", strict=True))
_OPERATORS = {"−": "-", "×": "*", "·": ".", "√": "sqrt ", "±": "+/-", "‖": "||"}
_MARKS = {"∞": "inf", "…": "...", "⋮": ":", "“": '"', "”": '"'}
_IN_ASCII = str.maketrans(_GREEK | _RAISED | _LOWERED | _OPERATORS | _MARKS)

#: A function that makes a text fit to be printed.
Spell = Callable[[str], str]


def as_lines(document: Document, plain: bool = False) -> list[str]:
    """The document as lines for a terminal.

    `plain` spells the symbols in ASCII. That comes before the layout, so that columns stay in line.
    """

    def spell(text: str) -> str:
        return printable(text.translate(_IN_ASCII) if plain else text)

    lines = [spell(document.title), *_wrapped(spell(document.summary))]
    for note in document.notes:
        lines += _wrapped(spell(f"Note: {note}"))
    for step_number, step in enumerate(document.steps, start=1):
        heading = f"{step_number}. {step.title}"
        lines += ["", heading, "-" * len(heading)]
        for index, block in enumerate(step.blocks):
            if index > 0:
                lines.append("")
            lines += _block_lines(block, spell)
    return lines


def _wrapped(text: str, indent: str = "") -> list[str]:
    """A text broken into lines. Those after the first are indented twice."""
    return textwrap.wrap(text, _WIDTH, initial_indent=indent, subsequent_indent=2 * indent, break_on_hyphens=False)


def _block_lines(block: Block, spell: Spell) -> Iterator[str]:
    match block:
        case Prose():
            yield from _wrapped(spell(block.text))
        case Check():
            yield from _wrapped(spell(f"{block.verdict} {block.claim}"))
        case Formula():
            for line in block.lines:
                yield from _wrapped(spell(line), _INDENT)
        case Grid():
            yield from _grid_lines(block, spell)


def _grid_lines(grid: Grid, spell: Spell) -> Iterator[str]:
    """A table's lines, with the names set to the left of their column and the cells to the right of theirs."""
    corner = f"{grid.symbol} =" if grid.symbol else ""
    rows = []
    for name, cells in [(corner, grid.header), *grid.rows]:
        rows.append([spell(name), *map(spell, cells)])
    name_width, *cell_widths = (max(map(cell_len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        padded = [name + _padding(name, name_width)]
        padded += [_padding(cell, width) + cell for cell, width in zip(cells, cell_widths, strict=True)]
        yield (_INDENT + "  ".join(padded)).rstrip()


def _padding(text: str, width: int) -> str:
    """The spaces that bring a text to this width in a terminal, where a character may take two places, or none."""
    return " " * (width - cell_len(text))
