"""What a model keeps of how its training file was read, and how that carries over to new files."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pcakit._base import listed
from pcakit._findings import warning
from pcakit._formats import looks_like_percent
from pcakit._formats.tables import spelling
from pcakit._formats.tables.grid import GridTable
from pcakit._formats.tables.layout import Row, flattened
from pcakit._formats.tables.reading import Reading
from pcakit._sources.origin import Grid


def _typical(reading: Reading, rows: Sequence[Row], columns: Sequence[int]) -> Iterator[float]:
    """The median size of each column's numbers, apart from zeros. It is 0 where there are none."""
    text = flattened(rows if columns else [], reading.width)
    for column in columns:
        cells = reading.of_columns(text, np.array([column]))
        values = spelling.to_numbers(cells, reading.decimal or ".", reading.styles[column], reading.gaps)[0]
        values = np.abs(values[np.isfinite(values) & (values != 0)])
        yield float(np.median(values)) if len(values) else 0.0


def remembered(grids: Sequence[Grid]) -> dict[str, Any]:
    """From each file's reading and first rows."""
    first, rows = grids[0].reading, grids[0].first_rows
    signed = [at for at, style in enumerate(first.styles) if style and style in spelling.SIGNS]
    sizes = zip(signed, _typical(first, rows, signed), strict=True)
    marks = {grid.reading.sep or "": grid.reading.decimal for grid in grids if grid.reading.decimal}
    return {"units": {first.name(at): [first.styles[at], size] for at, size in sizes}, "decimal": marks}


def replay(table: GridTable, trained: dict[str, Any], names: Sequence[str] | None) -> None:
    """Where the file itself shows another spelling, that one holds."""
    reading, units = table.reading, trained.get("units", {})
    used = set(names or ()) if names and not reading.transpose else None
    changed: dict[str, list[str]] = {}
    for column in table.numeric().tolist() if "units" in trained else ():
        name, sign = table.name(column), reading.styles[column]
        before, size = units.get(name, ("", 0))
        if sign in (before, spelling.TRUTH) or (used is not None and name not in used):
            continue
        if before == "%" and not sign:
            is_bare = looks_like_percent(next(_typical(reading, table.body[:200], [column])), size)
            reading.styles[column], meaning = (spelling.BARE_PERCENT, "percentages") if is_bare else ("", "fractions")
            changed.setdefault(f"had a % sign in training, and its numbers were read as {meaning}", []).append(name)
        elif sign == "%" or (sign and before):
            meaning = ", and 12% is read as 0.12" * (sign == "%")
            changed.setdefault(f"has a {sign} sign, unlike in training{meaning}", []).append(name)
    cautions = [
        warning("other-units", f"{listed(columns)} {what}. Check that the units are the same.")
        for what, columns in changed.items()
    ]
    table.amend_origin(cautions=cautions)
