"""A sheet of a spreadsheet as a table. It is read whole, and stops at formulas that were never calculated."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pcakit._base import InputError, Positions, counted
from pcakit._findings import advise, note
from pcakit._formats.tables.footer import SUMMARY
from pcakit._formats.tables.formulas import Cell
from pcakit._formats.tables.grid import GridTable
from pcakit._formats.tables.reading import Reading
from pcakit._formats.tables.rows import Row
from pcakit._formats.tables.sheets import load_sheet
from pcakit._sources.parsed import Chunk

#: How to get the formulas' results. LibreOffice keeps a stored 0 when it opens or converts a file.
_CALCULATE = (
    "Open the file in Excel and save it; in LibreOffice, use Data > Calculate > Recalculate Hard before saving. "
    "Or have the script write values."
)


def _describe_uncalculated(name: str, sheet: str, cells: Sequence[Cell]) -> str:
    others = f", like {len(cells) - 1:,} more" if len(cells) > 1 else ""
    return f"{name!r}, sheet {sheet!r}: the formula in cell {cells[0]} was never calculated{others}. {_CALCULATE}"


class SheetTable(GridTable):
    def __init__(
        self, path: Path, name: str, sheet: str | int | None = None, cell_range: str | None = None, **options: Any
    ) -> None:
        reading = Reading(**options)
        loaded = load_sheet(path, name, sheet, cell_range, reading)
        self.file = name
        self._title = loaded.title
        self._formulas = loaded.formulas
        self._n_above_range = loaded.n_above_range

        is_pinned = reading.skip_rows is not None or cell_range is not None
        try:
            super().__init__(loaded.rows, reading, file=name, unit="row", is_whole=True, is_pinned=is_pinned)
        except InputError:
            self._refuse_formulas_in(loaded.rows[:1])  # with which a header looks like numbers
            raise
        if reading.labels_only:
            self._refuse_formulas_in(loaded.rows)
        else:
            self._refuse_formulas_in([row for row in loaded.rows if row.line == reading.header_line])
        if cells := self._formulas_in(self.body):
            which = f"{counted(len(cells), 'formula')}, from cell {cells[0]} on"
            reading.add(note("never-calculated", f"Never calculated, and so empty in any label: {which}."))

        header = f"header in row {reading.header_line}" if reading.header_line else "no header"
        self.description = f"sheet {self._title}, {header}"

    @classmethod
    def cells(
        cls, path: Path, name: str, sheet: str | int | None = None, cell_range: str | None = None, **options: Any
    ) -> Iterator[list[Row]]:
        """Yields the sheet's rows as they stand, once. `TextTable.cells` may yield several ways to split a file."""
        loaded = load_sheet(path, name, sheet, cell_range, Reading(**options))
        if loaded.formulas:
            cells = [cell for by_place in loaded.formulas.values() for cell in by_place.values()]
            raise InputError(_describe_uncalculated(name, loaded.title, cells))
        yield loaded.rows

    def _formulas_in(self, rows: Sequence[Row]) -> list[Cell]:
        """The cells of these rows whose formulas were never calculated."""
        return [cell for row in rows for cell in self._formulas.get(row.line, {}).values()]

    def _refuse_formulas_in(self, rows: Sequence[Row]) -> None:
        if cells := self._formulas_in(rows):
            raise InputError(_describe_uncalculated(self.file, self._title, cells)) from None

    def _ends_in_total(self, rows: list[Row]) -> bool:
        """Whether the last row is a total. Its name decides if it has formulas with no result to compare with sums."""
        last = rows[-1]
        if self.reading.totals is None and last.line in self._formulas and SUMMARY.fullmatch(last.lead):
            return True
        return super()._ends_in_total(rows)

    def parse_rows(self, rows: Sequence[Row], variables: Positions, labels: Positions, n_above: int) -> Chunk:
        if self._formulas:
            if not self._is_lenient:
                self._check_calculated(rows, variables)
            rows = [self._without_stand_ins(row) for row in rows]
        return super().parse_rows(rows, variables, labels, n_above)

    def _without_stand_ins(self, row: Row) -> Row:
        """The row with an empty cell for each formula that has no result."""
        places = self._formulas.get(row.line, {})
        return row._replace(cells=["" if place in places else text for place, text in enumerate(row.cells)])

    def _check_calculated(self, rows: Sequence[Row], variables: Positions) -> None:
        """Stops if any of these variables has a formula with no result in these rows."""
        column_by_place = dict(zip(self.reading.places[variables].tolist(), variables.tolist(), strict=True))
        cells = []
        columns = set()
        for row in rows:
            for place, cell in self._formulas.get(row.line, {}).items():
                if place in column_by_place:
                    cells.append(cell)
                    columns.add(column_by_place[place])
        if not cells:
            return

        message = _describe_uncalculated(self.file, self._title, cells)
        n_rows_above = sum(row.line < cells[0].row for row in rows)
        n_rows_with_formulas = len({cell.row for cell in cells})
        if n_rows_above > 1 and n_rows_above + n_rows_with_formulas == len(rows):
            message += advise("If the table ends above it, use", n_rows=n_rows_above)
        if len(columns) < min(len(variables), 10) and not self.reading.transpose:
            names = [self.name(column) for column in sorted(columns)]
            message += advise("To do without such columns, use", exclude=names)
        raise InputError(message)
