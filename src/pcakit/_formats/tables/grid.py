"""What text files and spreadsheets share: rows of cells become named, typed columns."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from pcakit._base import Array, Floats, InputError, NoRowsError, Positions, counted, listed
from pcakit._base.errors import StrayCellError
from pcakit._formats.tables import spelling
from pcakit._formats.tables.footer import count_footnotes, is_totals_row, names_a_summary
from pcakit._formats.tables.layout import Row, find_layout, flattened
from pcakit._formats.tables.spelling import GAPS, NUMBER, WORD
from pcakit._sources import NO_COLUMNS, default_name, distinct
from pcakit._sources.stream import Chunk, StreamTable

#: Values of a column that settle its type, where the sample had none.
_ENOUGH_VALUES = 200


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
        self._unit, self._whole, self._has_totals = unit, whole, False
        self._take_gaps(options.na)
        self._notes: dict[str, None] = {}
        header = True if options.labels_only and options.header is None else options.header
        pinned = options.skip_rows is not None or options.cell_range is not None
        layout = find_layout(sample, self._gaps, header, pinned, self._where)
        self._note_skipped(sample[: layout.first], layout.header_row)
        self.header_line = layout.header_row and layout.header_row.line
        self.body = sample[layout.first :]
        self.width = layout.width
        if not self.body:
            raise NoRowsError(f"{file!r} has a header and no rows of data. Check that it was saved whole.")

        kinds = self._kinds(flattened(self.body, self.width))
        if whole and not options.labels_only:
            n_footnotes = count_footnotes(self.body, (kinds == NUMBER).sum(0) > (kinds == WORD).sum(0), self._gaps)
            self.body = self._without(self.body, min(n_footnotes, len(self.body) - 1))
        text = flattened(self.body, self.width)
        self._settle_columns(text, layout.header)
        self.decimal = options.decimal or spelling.decimal_mark(self._of_columns(text, self.numeric()))
        self._settle_row_names(text, layout.names_rows)
        if whole and len(self.body) > 1:
            self.body = self._without(self.body, self._ends_in_totals(self.body, self._rough_numbers(text)))
        if not options.labels_only:
            self._note_doubts(layout.header)

    @property
    def notes(self) -> Sequence[str]:  # type: ignore[override]
        return list(self._notes)

    def with_gaps(self, na: Sequence[str]) -> Self:
        if set(na) <= set(self.na):
            return self
        table = self.copied()
        table._take_gaps([*self.na, *na])
        return table

    def _take_gaps(self, na: Sequence[str]) -> None:
        self.na = tuple(dict.fromkeys(na))
        self._gaps = (*GAPS, *self.na)
        codes = pl.Series(self.na, dtype=pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
        self._gap_codes = codes.drop_nulls().to_numpy()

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

    def _note_doubts(self, header: list[str] | None) -> None:
        if summaries := [row for row in self.body if any(map(names_a_summary, row.cells[:2]))]:
            first, more = summaries[0], f", like {len(summaries) - 1:,} more" * (len(summaries) > 1)
            self.note(
                f"{first.quoted} ({self._unit} {first.line}) looks like a summary, and was analysed as a row{more}. "
                "Remove such rows: they can swamp the result."
            )
        for column in np.flatnonzero(~self._is_numeric)[:20]:
            cells = ["".join(row.cells[self.places[column] :][:1]) for row in self.body]
            filled = [cell for cell in cells if cell]
            if cells[0] and 2 <= len(filled) == len(set(filled)) <= len(cells) / 3:
                self.note(
                    f"{self.name(column)!r} is empty in all but {len(filled):,} rows. If its cells are merged, or "
                    "name the rows below them too, fill them down."
                )
        names = pl.Series([self.name(column) for column in self.numeric()], dtype=pl.String)
        if header is not None and len(names) and (spelling.classify(names, ()) == NUMBER).all():
            self.note(
                f"The numbers in {self._unit} {self.header_line} were taken as names. "
                "If they are data, use header=False."
            )
        if self.id_column == 0 and re.fullmatch(r"-?\d+[.,]\d+", self.body[0].cells[0]):
            self.note("The first column has no name, so it was taken as row names. If it is a variable, give it one.")

    def _ends_in_totals(self, rows: list[Row], numbers: Floats, sums: Floats | float = 0, n_above: int = 0) -> bool:
        """`sums` and `n_above` are of the rows before these. A doubtful row is kept, with a note."""
        verdict = is_totals_row(numbers[-1], sums + np.nansum(numbers[:-1], 0), n_above + len(rows) - 1)
        if verdict == "perhaps":
            self.note(
                f"In some columns {rows[-1].quoted} ({self._unit} {rows[-1].line}) is the sum of the rows above, and "
                "it was analysed as a row. If it is a total, name it 'Total' or remove it: it can swamp the result."
            )
        return verdict == "yes"

    def _without(self, rows: list[Row], n_last: int) -> list[Row]:
        if n_last:
            first = rows[-n_last]
            skipped = counted(n_last, self._unit)
            self.note(
                f"Skipped {skipped} of footnotes or totals at the end, from {first.quoted} ({self._unit} {first.line})."
            )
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
        self._is_numeric = spelling.are_variables(kinds)[used]
        self._is_blank = (numbers + words == 0)[used]
        marks = spelling.marks(text).reshape(kinds.shape)
        self.styles = [""] * self.n_columns
        for column in np.flatnonzero((marks * (kinds == NUMBER))[:, used].any(axis=0)):
            place = self.places[column]
            self.styles[column] = spelling.style_of(marks[kinds[:, place] == NUMBER, place])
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
        seen = [pl.Series(dtype=pl.String)] * len(columns)
        for _, series in chunks:
            values = (own.filter(~own.is_in(list(self._gaps))).drop_nulls() for own in series)
            seen = [pl.concat([old, new.alias("")])[:_ENOUGH_VALUES] for old, new in zip(seen, values, strict=True)]
            if all(len(own) == _ENOUGH_VALUES for own in seen):
                break
        for column, own in zip(columns, seen, strict=True):
            self._is_blank[column], self._is_numeric[column] = not len(own), spelling.is_mostly_numbers(own)
            self.styles[column] = spelling.style_of(spelling.marks(own)) if self._is_numeric[column] else ""

    def check_label(self, column: int, text: pl.Series) -> None:
        """Note a column that began as words and is mostly numbers in these later cells."""
        if self._is_numeric[column] or column == self.id_column or not spelling.is_mostly_numbers(text, self._gaps):
            return
        place = int(self.places[column])
        words = (row for row in self.body if "".join(row.cells[place : place + 1]) not in ("", *self._gaps))
        row = next(words, None)
        word, where = (
            ("n.d.", "") if row is None else (row.cells[place], f", such as {row.cells[place]!r} on line {row.line}")
        )
        self.note(
            f"Column {self.name(column)!r} was taken as a label because it starts with words{where}, but further down "
            f"it holds numbers. If the words are gaps, name them as in na={word!r}."
        )

    def last_chunk(self, rows: list[Row], variables: Positions, labels: Positions, sums: Floats, n_above: int) -> Chunk:
        """Of a streamed file, without its footnotes and totals. `sums` are those of the rows above."""
        numeric = np.zeros(self.width, bool)
        numeric[self.places] = self._is_numeric
        rows = self._without(rows, count_footnotes(rows, numeric, self._gaps))
        numbers = self.chunk_of_rows(rows, variables, NO_COLUMNS).numbers
        # Once found, it stays found for a later read of fewer columns.
        self._has_totals = self._has_totals or (len(rows) > 0 and self._ends_in_totals(rows, numbers, sums, n_above))
        return self.chunk_of_rows(self._without(rows, self._has_totals), variables, labels)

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
        for column in np.flatnonzero(~self._is_numeric) if len(variables) and not self._whole else ():
            self.check_label(int(column), self._of_columns(text, np.array([column])))
        return Chunk(numbers, [self.label(self._of_columns(text, column[None]), column) for column in labels])

    def label(self, text: pl.Series, column: int) -> pl.Series:
        """Labels stay as they were written, unless the whole column is known to be plain numbers."""
        text = text.alias(self.name(column))
        text = text.replace("", None)
        if self._whole and self._is_numeric[column] and column != self.id_column:
            for kind in (pl.Int64, pl.Float64):
                again = text.cast(kind, strict=False).cast(pl.String)
                if (again.eq_missing(text) | again.eq_missing(text + ".0")).all():
                    return text.cast(kind)
        return text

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
            name = self.name(columns[column])
            if text[cell] == name:
                raise InputError(
                    f"{place(cell)} repeats the header. Remove that {self._unit}, or give the files separately."
                )
            is_number = spelling.classify(text[cell : cell + 1], ())[0] == NUMBER and not np.isinf(values[column, row])
            finding = f"{place(cell)} is not a {'number as the others are written' if is_number else 'finite number'}."
            error = StrayCellError(
                f"{finding} Correct it, read it as a gap with na={text[cell]!r}, or make the column a label with "
                f"exclude={name!r}{'; decimal= sets the decimal mark' * bool(is_number)}."
            )
            error.finding, error.column = finding, name
            raise error
        return self.with_coded_gaps(values.T)

    def with_coded_gaps(self, values: Floats) -> Floats:
        """A gap code such as -999 counts however it is written."""
        return np.where(np.isin(values, self._gap_codes), np.nan, values) if len(self._gap_codes) else values

    def settle_ambiguity(self, example: str, has_comma: Array) -> str | None:
        """The decimal mark, where the format itself says how to take 1.234 or 1,234."""
        if has_comma.any():
            return None
        self.note(f"Read {example!r} as three decimals. If the point marks thousands, use decimal=','.")
        return "."
