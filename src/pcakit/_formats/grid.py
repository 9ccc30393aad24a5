"""What text files and spreadsheets share: rows of cells become named, typed columns."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pcakit._errors import InputError, counted, listed
from pcakit._formats import cells as spelling
from pcakit._formats.cells import GAPS, NUMBER, WORD
from pcakit._formats.layout import Row, count_footnotes, find_layout, flattened, is_totals_row
from pcakit._sources.base import default_name, distinct
from pcakit._sources.stream import Chunk, StreamTable
from pcakit._types import Array, Floats, Positions

#: Longer codes, and those with leading zeros, would not survive as numbers.
_PLAIN_NUMBER = r"^(?:-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?)?$"


@dataclass(frozen=True)
class GridOptions:
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    na: tuple[str, ...] = ()
    sheet: str | int | None = None
    cell_range: str | None = None
    #: For a sample sheet, in which nothing need be a number.
    labels_only: bool = False


def non_blank(numbered: Iterable[tuple[int, Sequence[str]]]) -> list[Row]:
    rows, after_blank = [], False
    for line, raw in numbered:
        trimmed = [cell.strip() for cell in raw]
        if any(trimmed):
            rows.append(Row(line, trimmed, after_blank))
        after_blank = not any(trimmed)
    return rows


class GridTable(StreamTable):
    """Its layout and types are settled on `sample`, the first rows. Every later cell is held to them."""

    def __init__(self, file: str, unit: str, sample: list[Row], whole: bool, options: GridOptions) -> None:
        if not sample:
            raise InputError(
                f"{file!r} is empty{' past the rows skipped' if options.skip_rows else ''}. Check the file."
            )
        self.file, self._where = file, f"{file!r}, {unit}"
        self._unit, self._whole = unit, whole
        self._gaps = (*GAPS, *options.na)
        self._gap_codes = pl.Series(options.na, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls().to_numpy()
        self._notes: dict[str, None] = {}
        header = True if options.labels_only and options.header is None else options.header
        pinned = options.skip_rows is not None or options.cell_range is not None
        layout = find_layout(sample, self._gaps, header, pinned, self._where)
        self._note_skipped(sample[: layout.first], layout.header_row)
        self.header_line = layout.header_row and layout.header_row.line
        self.body = sample[layout.first :]
        self.width = layout.width
        if not self.body:
            raise InputError(f"{file!r} has a header and no rows of data. Check that it was saved whole.")

        kinds = self._kinds(flattened(self.body, self.width))
        if whole and not options.labels_only:
            n_footnotes = count_footnotes(self.body, (kinds == NUMBER).sum(0) > (kinds == WORD).sum(0), self._gaps)
            self.body = self._without(self.body, min(n_footnotes, len(self.body) - 1))
        text = flattened(self.body, self.width)
        self._settle_columns(text, layout.header)
        self.decimal = options.decimal or spelling.decimal_mark(self._of_columns(text, self.numeric()))
        self._settle_row_names(text, layout.names_rows)
        if whole and is_totals_row(self._rough_numbers(text)):
            self.body = self._without(self.body, 1)

    @property
    def notes(self) -> Sequence[str]:  # type: ignore[override]
        return list(self._notes)

    def note(self, text: str) -> None:
        self._notes[text] = None

    def numeric(self) -> Positions:
        return np.flatnonzero(self._is_numeric)

    def blank_columns(self) -> Positions:
        return np.flatnonzero(self._is_blank)

    def _kinds(self, text: pl.Series) -> Array:
        return spelling.classify(text, self._gaps).reshape(-1, self.width)

    def _of_columns(self, text: pl.Series, columns: Positions) -> pl.Series:
        """From cells in row order to these columns' cells, one column after another."""
        return text.gather((self.places[columns][:, None] + np.arange(0, len(text), self.width)).ravel())

    def _note_skipped(self, rows: Sequence[Row], header: Row | None) -> None:
        above = [row for row in rows if header is None or row.line < header.line]
        below = [row for row in rows if header is not None and row.line > header.line]
        if above:
            self.note(f"Skipped {counted(len(above), self._unit)} above the table, from {above[0].quoted}.")
        if below:
            self.note(f"Skipped {counted(len(below), self._unit)} of units under the header: {below[0].quoted}.")
        if header is None:
            self.note("No header, so the columns are V1, V2, … If the first row holds names, use header=True.")

    def _without(self, rows: list[Row], n_last: int) -> list[Row]:
        if n_last:
            first = rows[-n_last]
            more = " and what follows" if n_last > 1 else ""
            self.note(f"Skipped {first.quoted} ({self._unit} {first.line}){more} as footnotes or totals.")
        return rows[: len(rows) - n_last]

    def _settle_columns(self, text: pl.Series, header: list[str] | None) -> None:
        kinds = self._kinds(text)
        numbers, words = (kinds == NUMBER).sum(axis=0), (kinds == WORD).sum(axis=0)
        used = (kinds != spelling.EMPTY).any(axis=0)
        # Nameless empty columns are a spreadsheet's margins. Without a header only a whole file can show that.
        if header is not None or self._whole:
            used |= np.array([bool(name) for name in header or [""] * self.width])
        else:
            used[:] = True
        self.places = np.flatnonzero(used)  # of the table's columns among a row's cells
        self.n_columns = len(self.places)
        self._is_numeric = ((numbers >= words) & (numbers > 0))[used]
        self._is_blank = (numbers + words == 0)[used]
        marks = np.where(kinds == NUMBER, spelling.marks(text).reshape(kinds.shape), 0)[:, used]
        self.styles = [""] * self.n_columns
        for column in np.flatnonzero(2 * np.count_nonzero(marks, axis=0) > numbers[used]):
            self.styles[column] = spelling.style_of(int(np.median(marks[marks[:, column] != 0, column])))
        if header is not None:
            # A quote before a formula's first sign only keeps a spreadsheet from running it.
            names = [
                re.sub(r"^'(?=[=+@-])", "", header[place]) or default_name(i) for i, place in enumerate(self.places)
            ]
            self.names, renamed = distinct(names)
            self._notes |= dict.fromkeys(renamed)
        for style, reading in (("%", "fractions"), (spelling.TRUTH, "1 and 0")):
            if columns := [self.name(i) for i, own in enumerate(self.styles) if own == style]:
                self.note(f"Read the {style} values of {listed(columns)} as {reading}.")

    def _settle_row_names(self, text: pl.Series, marked: bool) -> None:
        first = self._of_columns(text, np.arange(1))
        is_key = not self._is_numeric[0] and not self._is_blank[0] and first.n_unique() == len(first)
        if (marked and self.places[0] == 0) or (is_key and self.n_columns > 1):
            self.id_column, self._is_numeric[0] = 0, False
        if marked and self.places[0] == 0 and self.names is not None:
            self.names = [distinct([*self.names[1:], "row"])[0][-1], *self.names[1:]]

    def _rough_numbers(self, text: pl.Series) -> Floats:
        columns = self.numeric()
        values, _ = spelling.to_numbers(self._of_columns(text, columns), self.decimal or ".", "", self._gaps)
        return values.reshape(len(columns), len(text) // self.width).T

    def settle_blank_columns(self, chunks: Iterable[Chunk]) -> None:
        """Type the columns that the sample left blank by their first values in `chunks`, which hold them as labels."""
        columns = self.blank_columns()
        for _, series in chunks:
            for column, values in zip(columns, series, strict=True):
                if self._is_blank[column] and values.null_count() < len(values):
                    kinds = spelling.classify(values.drop_nulls(), self._gaps)
                    numbers, words = int((kinds == NUMBER).sum()), int((kinds == WORD).sum())
                    self._is_blank[column], self._is_numeric[column] = numbers + words == 0, numbers >= max(1, words)
            if not self._is_blank.any():
                break

    def without_footnotes(self, rows: list[Row]) -> list[Row]:
        numeric = np.zeros(self.width, bool)
        numeric[self.places] = self._is_numeric
        return self._without(rows, count_footnotes(rows, numeric, self._gaps))

    def chunk_of_rows(self, rows: Sequence[Row], variables: Positions, labels: Positions) -> Chunk:
        needed, margins = int(self.places[-1]) + 1, np.setdiff1d(np.arange(self.width), self.places).tolist()
        for row in rows:
            cells = row.cells
            if len(cells) < needed or any(cells[self.width :]) or any(cells[i] for i in margins if i < len(cells)):
                count = len(cells) if len(cells) < needed else max(i + 1 for i, cell in enumerate(cells) if cell)
                raise InputError(
                    f"{self._where} {row.line} has {counted(count, 'cell')} where the table has {needed:,}: "
                    f"{row.quoted}. Mend it, or set sep= or skip_rows= if the table was misjudged."
                )
        text = flattened(rows, self.width)
        lines = np.array([row.line for row in rows], int)
        numbers = self.numbers(self._of_columns(text, variables), variables, lines)
        return Chunk(numbers, [self.label(self._of_columns(text, column[None]), column) for column in labels])

    def label(self, text: pl.Series, column: int) -> pl.Series:
        """Labels stay as they were written, unless the whole column is known to be plain numbers."""
        text = text.alias(self.name(column))
        if self._whole and self._is_numeric[column] and self.decimal != "," and text.str.contains(_PLAIN_NUMBER).all():
            return text.cast(pl.Float64 if text.str.contains(".", literal=True).any() else pl.Int64, strict=False)
        return text.replace("", None)

    def numbers(self, text: pl.Series, columns: Positions, lines: Array) -> Floats:
        """Rows × columns, from trimmed cells that come one column after another."""

        def place(cell: int) -> str:
            name = self.name(columns[cell // len(lines)])
            return f"{self._where} {lines[cell % len(lines)]}, column {name!r}: {text[cell]!r}"

        self.decimal = self.decimal or spelling.decimal_mark(text)
        if self.decimal is None and (unsure := spelling.bare(text).str.contains(spelling.AMBIGUOUS)).any():
            cell = unsure.arg_max() or 0
            self.decimal = self.settle_ambiguity(
                text[cell], spelling.bare(text.filter(unsure)).str.contains(",").to_numpy()
            )
            if self.decimal is None:
                raise InputError(
                    f"{place(cell)} could have three decimals or a thousands separator, and no other number settles "
                    "it. Name the decimal mark with decimal='.' or decimal=','."
                )
        values, stray = np.empty((len(columns), len(lines))), np.zeros((len(columns), len(lines)), bool)
        styles = np.array([self.styles[column] for column in columns])
        for style in set(styles.tolist()):
            cells = text.filter(np.repeat(styles == style, len(lines)))
            parsed = spelling.to_numbers(cells, self.decimal or ".", style, self._gaps)
            values[styles == style], stray[styles == style] = (
                (part.reshape(-1, len(lines)) for part in parsed) if len(lines) else (0, 0)
            )
        if (stray := stray | np.isinf(values)).any():
            row = int(stray.any(axis=0).argmax())
            column = int(stray[:, row].argmax())
            cell = column * len(lines) + row
            is_number = spelling.classify(text[cell : cell + 1], ())[0] == NUMBER and not np.isinf(values[column, row])
            hint = ", which sets the decimal mark with decimal=" if is_number else ""
            raise InputError(
                f"{place(cell)} is not a {'number as the others are written' if is_number else 'finite number'}. "
                f"Correct it, read it as a gap with na={text[cell]!r}, or make the column a label with "
                f"exclude={self.name(columns[column])!r}{hint and '; decimal= sets the decimal mark'}."
            )
        return self.with_coded_gaps(values.T)

    def with_coded_gaps(self, values: Floats) -> Floats:
        """A gap code such as -999 counts however it is written."""
        return np.where(np.isin(values, self._gap_codes), np.nan, values) if len(self._gap_codes) else values

    def settle_ambiguity(self, example: str, has_comma: Array) -> str | None:
        """The decimal mark, where the format itself says how to take 1.234 or 1,234."""
        return None if has_comma.any() else "."
