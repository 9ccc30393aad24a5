"""The working as plain text."""

import textwrap
from collections.abc import Callable, Iterator

from rich.cells import cell_len

from pcakit._base import printable
from pcakit._explain.document import Block, Check, Document, Formula, Grid, Prose

_WIDTH, _INDENT = 100, "    "
_IN_ASCII = str.maketrans(
    {
        "λ": "lambda",
        "σ": "sigma",
        "Σ": "Sigma",
        "²": "^2",
        "³": "^3",
        "⁴": "^4",
        "⁵": "^5",
        "⁶": "^6",
        "ᵀ": "'",
        "−": "-",
        "×": "*",
        "·": ".",
    }
    | {"√": "sqrt ", "±": "+/-", "‖": "||", "…": "...", "⋮": ":", "°": " deg", "\u0302": "_hat", "∞": "inf"}
    | {"“": '"', "”": '"'}
    | dict(zip("₀₁₂₃₄₅₆₇₈₉", "0123456789", strict=True))
)


def as_lines(document: Document, plain: bool = False) -> list[str]:
    """`plain` spells the symbols in ASCII. That comes before the layout, so that columns stay in line."""

    def spell(text: str) -> str:
        return printable(text.translate(_IN_ASCII) if plain else text)

    lines = [spell(document.title), *_wrapped(spell(document.summary))]
    for note in document.notes:
        lines += _wrapped(spell(f"Note: {note}"))
    for place, step in enumerate(document.steps, 1):
        heading = f"{place}. {step.title}"
        lines += ["", heading, "-" * len(heading)]
        for i, block in enumerate(step.blocks):
            lines += [""] * bool(i) + _block(block, spell)
    return lines


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent=indent, subsequent_indent=2 * indent, break_on_hyphens=False)


def _block(block: Block, spell: Callable[[str], str]) -> list[str]:
    match block:
        case Prose():
            return _wrapped(spell(block.text))
        case Check():
            return _wrapped(spell(f"{block.verdict} {block.claim}"))
        case Formula():
            return [part for line in block.lines for part in _wrapped(spell(line), _INDENT)]
        case Grid():
            return list(_table(block, spell))


def _table(table: Grid, spell: Callable[[str], str]) -> Iterator[str]:
    corner = f"{table.symbol} =" if table.symbol else ""
    rows = [[spell(cell) for cell in (name, *cells)] for name, cells in [(corner, table.header), *table.rows]]
    widths = [max(map(cell_len, cells)) for cells in zip(*rows, strict=True)]
    for row in rows:
        room = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [row[0] + room[0], *(gap + cell for gap, cell in zip(room[1:], row[1:], strict=True))]
        yield (_INDENT + "  ".join(cells)).rstrip()
