"""What text files and spreadsheets share: rows of cells become numbers and labels, as a `Reading` says."""

import re
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from copy import copy
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from pcakit._base import Array, Floats, InputError, Message, Positions, counted, option
from pcakit._base.errors import StrayCellError
from pcakit._findings import Columns, Finding, advise, advise_either, decision, note, warning
from pcakit._formats.gap_codes import gap_codes, of_columns
from pcakit._formats.tables import spelling
from pcakit._formats.tables.footer import SUMMARY, count_footnotes, is_total, total_name
from pcakit._formats.tables.layout import Row, flattened, kinds_of, stands_out
from pcakit._formats.tables.reading import Reading
from pcakit._formats.tables.spelling import NUMBER, WORD
from pcakit._sources import NO_COLUMNS
from pcakit._sources.origin import Grid
from pcakit._sources.parsed import Chunk
from pcakit._sources.stream import StreamTable

#: Several values in a cell, as featureCounts lists a gene's exons. It stands for no missing value.
_LIST = re.compile(r"[\w.]+(;[\w.]+)+")
_END_OF_GEO_TABLE = "!series_matrix_table_end"


class GridTable(StreamTable):
    """`sample` is its first rows, or if `whole` all of them."""

    is_text = True
    _is_lenient, _first_row = False, 0
    _verdict: str | None = None  # on whether the last row is a total
    skipped_rows: Sequence[Finding] = ()

    def __init__(self, file: str, unit: str, sample: list[Row], whole: bool, reading: Reading, pinned: bool) -> None:
        self.file, self.unit, self.whole, self.reading = file, unit, whole, reading
        self._where, self._gap_codes = f"{file!r}, {unit}", gap_codes(reading.na)
        self.body = reading.guess(sample, whole, file, unit, pinned)
        self.names, self.n_columns, self.id_column = reading.names, len(reading.places), reading.id_column
        #: In a table that is to be transposed, the rows of words, by their lines.
        self.word_rows = {row.line: row for row in reading.captions}
        self.body = self.ended(self.body, 0) if whole and not reading.labels_only else self.body
        self.n_rows = len(self.body)
        self.amend_origin(grids=[Grid(reading, self.body[:200], self.word_rows)])

    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        yield self.of_rows(self.body, variables, labels, 0)

    @property
    def notes(self) -> Sequence[Finding]:  # type: ignore[override]
        return list(self.reading.notes)

    def reports(self, known: Sequence[str]) -> list[Finding]:
        news = (finding for finding, matters in self.reading.notes.items() if matters and finding not in known)
        return list(dict.fromkeys([*self.skipped_rows, *news, *self.origin.cautions]))

    def numeric(self) -> Positions:
        return self.reading.variables

    def empty(self) -> Positions:
        return self.reading.blank

    def places(self, rows: Positions) -> list[str] | None:
        return [f"{self.unit} {line}" for line in self.counters(rows)]

    def without_row(self, row: int, n_rows: int) -> str:
        if row == 0 and self.reading.header_line:
            above = self.reading.first_line - 1 - self._first_row
            return advise("If it is the header, use", skip_rows=above, header=True)
        return advise("If it is a total, use", totals=True) if row == n_rows - 1 and not self.skipped_rows else ""

    def ended(self, rows: list[Row], n_above: int) -> list[Row]:
        """The table's last rows, without the footnotes and totals."""
        reading = self.reading
        if reading.n_rows is not None and n_above + len(rows) >= reading.n_rows:
            return rows[: reading.n_rows - n_above - bool(reading.totals)]
        n_footnotes = count_footnotes(rows, reading.numeric, reading.gaps, reading.totals is not False)
        kept = rows[: max(not n_above, len(rows) - n_footnotes)]
        has_summaries = any(SUMMARY.fullmatch(row.lead) for row in rows[len(kept) :])
        if len(kept) > (not n_above) and not has_summaries and self._ends_in_total(kept):
            kept, has_summaries = kept[:-1], True
        if skipped := rows[len(kept) :]:
            what = f"{counted(len(skipped), self.unit)} of footnotes{' or totals' * has_summaries}"
            # A model keeps its notes, so a total's numbers are left out.
            first = f"{skipped[0].lead!r} ({self.unit} {skipped[0].line})" if has_summaries else self._place(skipped[0])
            said = f"Skipped {what} at the end, from {first}."
            finding = note("skipped", said)
            if has_summaries and not reading.totals:
                finding = decision("totals", said, advise("To keep totals, use", totals=False))
            if [row.text for row in skipped] != [_END_OF_GEO_TABLE]:
                reading.add(finding, reported=True)
            self.skipped_rows = [finding] if has_summaries else []
        return kept

    def _ends_in_total(self, rows: list[Row]) -> bool:
        """It is judged on the same columns whichever are read, so that every pass has the same rows."""
        reading = self.reading
        name = total_name(
            rows[-1], [*self.body[:1], *rows][-2], reading.numeric & (np.arange(reading.width) != self.id_column)
        )
        is_suspect = name is not None or (self.whole and stands_out(rows, reading.numeric))
        if reading.totals is None and self._verdict is None and is_suspect:
            probe, columns, self._verdict = self.copied(), self.numeric()[:50], "no"
            probe._is_lenient, probe.body, probe.reading = True, rows[:-1], copy(reading)
            probe.reading.totals, probe.reading.notes = True, {}
            with suppress(InputError, IndexError):  # the read itself will say what is wrong
                last = probe.of_rows(rows[-1:], columns, NO_COLUMNS, 0).numbers[0]
                self._verdict = is_total(name, last, (own[0] for own in probe.chunks(columns, NO_COLUMNS, 1 << 21)))
        if self._verdict == "perhaps":
            found = f"In some columns {self._place(rows[-1])} is the sum of the rows above. It was kept."
            reading.add(warning("perhaps-total", found, advise("If it is a total, use", totals=True)))
        return bool(reading.totals or self._verdict == "yes")

    def _place(self, row: Row) -> str:
        return f"{row.quoted} ({self.unit} {row.line})"

    def of_rows(self, rows: Sequence[Row], variables: Positions, labels: Positions, n_above: int) -> Chunk:
        reading, given = self.reading, rows
        needed, margins = int(reading.places[-1]) + 1, np.setdiff1d(np.arange(reading.width), reading.places).tolist()

        def or_end(at: int) -> str:
            """Advice for a row that may begin another table, whose title may stand above it."""
            end = max((own for own in range(max(1, at - 3), at + 1) if given[own].after_blank), default=at)
            return advise("If the table ends above it, use", n_rows=n_above + end) if n_above + end > 1 else ""

        for at, row in enumerate(rows):
            cells = row.cells
            if len(cells) < needed or any(cells[reading.width :]) or any(cells[i] for i in margins if i < len(cells)):
                count = len(cells) if len(cells) < needed else max(i + 1 for i, cell in enumerate(cells) if cell)
                found = f"{self._where} {row.line} has {counted(count, 'cell')} where the table has {needed:,}"
                if reading.sep == " " and needed / 2 < count < needed and not row.after_blank:
                    remedy = "Blanks cannot show an empty cell, so write NA in each, or save the file with commas."
                    raise InputError(f"{found}: {row.quoted}. {remedy}")
                or_start = advise("If the table starts below it, use", skip_rows=row.line - self._first_row)
                raise InputError(f"{found}: {row.quoted}. Mend it." + (or_end(at) or or_start))
        if reading.transpose and rows:
            kinds = kinds_of(rows, reading.width, reading.gaps)[:, reading.numeric]
            wordy = ~(kinds == NUMBER).any(axis=1) & (kinds == WORD).any(axis=1)
            self.word_rows |= {row.line: row for row, is_words in zip(rows, wordy, strict=True) if is_words}
            rows = [row for row in rows if row.line not in self.word_rows]
        text, lines = flattened(rows, reading.width), np.array([row.line for row in rows], int)
        try:
            numbers = self.numbers(reading.of_columns(text, variables), variables, lines)
        except StrayCellError as error:
            at = next(at for at, row in enumerate(given) if row.line == error.line)
            if error.repeats_header or any(row.after_blank for row in given[max(0, at - 3) : at + 1]):
                error.args = (error.args[0] + or_end(at),)
            raise
        self.check_labels(variables, lambda column: reading.of_columns(text, column[None]))
        series = [self.label(reading.of_columns(text, column[None]), column) for column in labels]
        return Chunk(numbers, series, pl.Series(lines))

    def check_labels(self, variables: Positions, text_of: Callable[[Any], pl.Series]) -> None:
        """Note a label that is largely numbers in these cells."""
        others = np.setdiff1d(np.arange(self.n_columns), np.r_[self.numeric(), variables, self.reading.codes])[:50]
        for column in others[others != self.id_column] if len(variables) else ():
            place, gaps = self.reading.places[column], self.reading.gaps
            rows = self.body[:200] if spelling.is_mostly_numbers(text_of(column), gaps, 0.25) else []
            for row in list(compress(rows, kinds_of(rows, place + 1, gaps)[:, place] == WORD))[:1] if rows else ():
                if _LIST.fullmatch(row.cells[place]):
                    continue
                said = " holds numbers, but was taken as a label for its words, such as "
                said += f"{row.cells[place]!r} in {self.unit} {row.line}."
                advice = advise("If the words mean a missing value, use", na=row.cells[place])
                self.reading.add(warning("numbers-as-text", "Column ", Columns([self.name(column)]), said, advice))

    def label(self, text: pl.Series, column: int) -> pl.Series:
        """Labels stay as they were written, unless the whole column is known to be plain numbers."""
        text = spelling.unguarded(text).alias(self.name(column)).replace("", None)
        if self.whole and self.reading.numeric[self.reading.places[column]] and column != self.id_column:
            for kind in (pl.Int64, pl.Float64):
                again = text.cast(kind, strict=False).cast(pl.String)
                if (again.eq_missing(text) | again.eq_missing(text + ".0")).all():
                    return text.cast(kind)
        return text

    def numbers(self, text: pl.Series, columns: Positions, lines: Array) -> Floats:
        """Rows × columns, from trimmed cells that come one column after another."""
        reading, shape = self.reading, (len(columns), len(lines))

        def place(cell: int) -> str:
            column, row = np.unravel_index(cell, shape)
            return f"{self._where} {lines[row]}, column {self.name(columns[column])!r}: {text[cell]!r}"

        reading.decimal = reading.decimal or spelling.decimal_mark(text)
        if reading.decimal is None and (unsure := spelling.bare(text).str.contains(spelling.AMBIGUOUS)).any():
            reading.decimal = self._likely_decimal(text.filter(unsure), place(unsure.arg_max() or 0))
        values, stray = np.empty(shape), np.zeros(shape, bool)
        styles = np.array([reading.styles[column] for column in columns])
        for style in set(styles.tolist()) if len(lines) else ():
            cells = text.filter(np.repeat(styles == style, len(lines)))
            parsed = spelling.to_numbers(cells, reading.decimal or ".", style, reading.gaps)
            values[styles == style], stray[styles == style] = (part.reshape(-1, len(lines)) for part in parsed)
        if (stray := stray | np.isinf(values)).any() and not self._is_lenient:
            row, column = np.argwhere(stray.T)[0].tolist()
            cell, name = column * len(lines) + row, self.name(columns[column])
            is_number = spelling.classify(text[cell : cell + 1], ())[0] == NUMBER and not np.isinf(values[column, row])
            fault = f"is not a {'number as the others are written' if is_number else 'finite number'}"
            remedy = advise("Correct it, or read it as a missing value with", na=text[cell])
            remedy = (
                Message(" Correct it.") if of_columns([text[cell]]) else remedy
            )  # `na` would take it for a column's
            remedy += "" if reading.transpose else advise("To make the column a label, use", exclude=name)
            remedy += " " + option("decimal") + " sets the decimal mark." if is_number else ""
            said = ("repeats the header", " Remove it, or split the file.") if text[cell] == name else (fault, remedy)
            error = StrayCellError.of(f"{place(cell)} {said[0]}.", name, lines[row], said[1])
            error.repeats_header = text[cell] == name
            raise error
        return self.with_coded_gaps(np.where(stray, np.nan, values).T)

    def with_coded_gaps(self, values: Floats) -> Floats:
        return np.where(np.isin(values, self._gap_codes), np.nan, values) if len(self._gap_codes) else values

    def _likely_decimal(self, unsure: pl.Series, place: str) -> str:
        """For 1.234 or 1,234. Commas separate cells only where points mark decimals, and semicolons with either."""
        commas, sep = unsure.filter(unsure.str.contains(",")), self.reading.sep or ""
        if sep in self.reading.marks or self._is_lenient:
            return self.reading.marks.get(sep, ".")
        if sep != "," and (len(commas) or sep == ";"):
            found = f"{place} could have three decimals or a thousands separator, and no other number settles it."
            raise InputError(found, advise_either("Name the decimal mark, with", {"decimal": "."}, {"decimal": ","}))
        if len(commas) or sep != ",":
            found = f"{commas[0]!r} as thousands" if len(commas) else f"{unsure[0]!r} as three decimals"
            advice = advise("If the file has decimal commas, use", decimal=",")
            self.reading.add(note("decimal-mark", f"Read {found}.", advice), reported=True)
        return "."
