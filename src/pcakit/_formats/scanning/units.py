"""The units and decimal marks of a model's training file, and how they carry over to new text files and sheets."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pcakit._base import listed
from pcakit._findings import warning
from pcakit._formats import looks_like_percent
from pcakit._formats.tables import spelling
from pcakit._formats.tables.grid import GridTable
from pcakit._formats.tables.reading import Reading
from pcakit._formats.tables.rows import Row, flattened
from pcakit._sources.origin import Grid

#: The rows of a new file from which the size of a column's numbers is judged.
_JUDGED_ROWS = 200


def _median_sizes(reading: Reading, rows: Sequence[Row], columns: Sequence[int]) -> Iterator[float]:
    """The median size of each column's numbers, apart from zeros. It is 0 where there are none."""
    text = flattened(rows if columns else [], reading.width)
    for column in columns:
        cells = reading.of_columns(text, np.array([column]))
        values = spelling.to_numbers(cells, reading.decimal or ".", reading.styles[column], reading.gaps)[0]
        sizes = np.abs(values[np.isfinite(values) & (values != 0)])
        yield float(np.median(sizes)) if len(sizes) else 0.0


def remembered_spelling(grids: Sequence[Grid]) -> dict[str, Any]:
    """The sign and median size of each column with a sign in the first file, and the decimal mark of each separator."""
    reading = grids[0].reading
    signed = [column for column, style in enumerate(reading.styles) if style and style in spelling.SIGNS]
    sizes = _median_sizes(reading, grids[0].first_rows, signed)
    units = {reading.name(column): [reading.styles[column], size] for column, size in zip(signed, sizes, strict=True)}
    marks = {grid.reading.sep or "": grid.reading.decimal for grid in grids if grid.reading.decimal}
    return {"units": units, "decimal": marks}


def carry_units_over(table: GridTable, trained: dict[str, Any], names: Sequence[str] | None) -> None:
    """Has `table` read the model's columns in their training units, and warn of those whose sign has changed.

    Where the file itself shows another sign, that one holds.
    """
    reading = table.reading
    used = set(names) if names and not reading.transpose else None
    columns = table.numeric().tolist() if "units" in trained else []
    names_by_change: dict[str, list[str]] = {}
    for column in columns:
        name = table.name(column)
        sign = reading.styles[column]
        trained_sign, trained_size = trained["units"].get(name, ("", 0))
        is_unused = used is not None and name not in used
        if is_unused or sign in (trained_sign, spelling.TRUTH):
            continue
        if trained_sign == "%" and not sign:
            size = next(_median_sizes(reading, table.body[:_JUDGED_ROWS], [column]))
            is_percent = looks_like_percent(size, trained_size)
            reading.styles[column] = spelling.BARE_PERCENT if is_percent else ""
            meaning = "percentages" if is_percent else "fractions"
            change = f"had a % sign in training, and its numbers were read as {meaning}"
        elif sign == "%":
            change = "has a % sign, unlike in training, and 12% is read as 0.12"
        elif sign and trained_sign:
            change = f"has a {sign} sign, unlike in training"
        else:
            continue
        names_by_change.setdefault(change, []).append(name)
    cautions = [
        warning("other-units", f"{listed(changed)} {change}. Check that the units are the same.")
        for change, changed in names_by_change.items()
    ]
    table.amend_origin(cautions=cautions)
