"""What text files and spreadsheets share: rows of cells become numbers and labels, as a `Reading` says."""

import re
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from itertools import compress

import numpy as np
import polars as pl

from pcakit._base import Array, Floats, InputError, Message, Positions, counted, option
from pcakit._base.errors import StrayCellError
from pcakit._findings import Columns, Finding, advise, advise_either, decision, note, warning
from pcakit._formats.gap_codes import gap_codes, of_columns
from pcakit._formats.tables import spelling
from pcakit._formats.tables.footer import SUMMARY, count_footnotes, is_total, last_row_stands_out, total_name
from pcakit._formats.tables.reading import Reading
from pcakit._formats.tables.rows import Row, flattened, kinds_of
from pcakit._formats.tables.spelling import NUMBER, WORD
from pcakit._sources import NO_COLUMNS
from pcakit._sources.origin import Grid
from pcakit._sources.parsed import Chunk
from pcakit._sources.stream import StreamTable

#: So many of a table's first rows serve as examples of its cells.
EXAMPLE_ROWS = 200
#: So many variables are summed to judge a total, and so many labels are looked at for numbers.
_CHECKED_COLUMNS = 50
#: The title of a second table may stand so many rows above its header.
_TITLE_ROWS = 3
#: Several values in a cell, as featureCounts lists a gene's exons. It stands for no missing value.
_LIST = re.compile(r"[\w.]+(;[\w.]+)+")
_END_OF_GEO_TABLE = "!series_matrix_table_end"


class GridTable(StreamTable):
    """A table whose cells are text, which is parsed by the `Reading` that its first rows suggest.

    `sample` is the file's first rows, or all of them if `is_whole`. Messages call a row a `unit`. `is_pinned` says
    that whatever lies above the table has been skipped.
    """

    is_text = True
    #: Whether a cell that is no number reads as a gap, in place of stopping the read.
    _is_lenient = False
    #: The rows above the range of cells that is read, which `skip_rows` does not count.
    _n_above_range = 0
    #: What `is_total` said of the last row, once it has been asked.
    _total_verdict: str | None = None
    skipped_rows: Sequence[Finding] = ()

    def __init__(
        self, sample: list[Row], reading: Reading, *, file: str, unit: str, is_whole: bool, is_pinned: bool
    ) -> None:
        self.file = file
        self.unit = unit
        self.is_whole = is_whole
        self.reading = reading
        self._where = f"{file!r}, {unit}"
        self._gap_codes = gap_codes(reading.na)

        self.body = reading.guess(sample, file=file, unit=unit, is_whole=is_whole, is_pinned=is_pinned)
        self.names = reading.names
        self.n_columns = len(reading.places)
        self.id_column = reading.id_column
        #: In a table that is to be transposed, the rows of words, by their lines.
        self.word_rows = {row.line: row for row in reading.captions}
        if is_whole and not reading.labels_only:
            self.body = self.without_footer(self.body, n_above=0)
        self.n_rows = len(self.body)
        self.amend_origin(grids=[Grid(reading, self.body[:EXAMPLE_ROWS], self.word_rows)])

    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        yield self.parse_rows(self.body, variables, labels, n_above=0)

    @property
    def notes(self) -> Sequence[Finding]:  # type: ignore[override]
        return list(self.reading.notes)

    def transform_warnings(self, known: Sequence[str]) -> list[Finding]:
        reported = [finding for finding, is_reported in self.reading.notes.items() if is_reported]
        news = [finding for finding in reported if finding not in known]
        return list(dict.fromkeys([*self.skipped_rows, *news, *self.origin.cautions]))

    def numeric(self) -> Positions:
        return self.reading.variables

    def empty_columns(self) -> Positions:
        return self.reading.blank

    def row_locations(self, rows: Positions) -> list[str] | None:
        return [f"{self.unit} {line}" for line in self.counters(rows)]

    def advice_to_drop_row(self, row: int, n_rows: int) -> str:
        if row == 0 and self.reading.header_line:
            n_above = self.reading.first_line - 1 - self._n_above_range
            return advise("If it is the header, use", skip_rows=n_above, header=True)
        if row == n_rows - 1 and not self.skipped_rows:
            return advise("If it is a total, use", totals=True)
        return ""

    def without_footer(self, rows: list[Row], n_above: int) -> list[Row]:
        """The table's last rows, which follow `n_above` others, without the footnotes and totals."""
        reading = self.reading
        if reading.n_rows is not None and n_above + len(rows) >= reading.n_rows:
            n_kept = reading.n_rows - n_above
            if reading.totals:
                n_kept -= 1
            return rows[:n_kept]

        min_kept = 0 if n_above else 1  # a table keeps at least one row
        n_footnotes = count_footnotes(rows, reading.numeric, reading.gaps, with_summaries=reading.totals is not False)
        kept = rows[: max(min_kept, len(rows) - n_footnotes)]
        has_summaries = any(SUMMARY.fullmatch(row.lead) for row in rows[len(kept) :])
        if len(kept) > min_kept and not has_summaries and self._ends_in_total(kept):
            kept = kept[:-1]
            has_summaries = True
        if len(kept) < len(rows):
            self._note_footer(rows[len(kept) :], has_summaries)
        return kept

    def _note_footer(self, footer: list[Row], has_summaries: bool) -> None:
        first = footer[0]
        what = f"{counted(len(footer), self.unit)} of footnotes"
        if has_summaries:
            what += " or totals"
            # A model keeps its notes, so a total's numbers are left out.
            start = f"{first.lead!r} ({self.unit} {first.line})"
        else:
            start = self._cite(first)
        message = f"Skipped {what} at the end, from {start}."

        if has_summaries and not self.reading.totals:
            finding = decision("totals", message, advise("To keep totals, use", totals=False))
        else:
            finding = note("skipped", message)
        if [row.text for row in footer] != [_END_OF_GEO_TABLE]:
            self.reading.add(finding, reported=True)
        self.skipped_rows = [finding] if has_summaries else []

    def _ends_in_total(self, rows: list[Row]) -> bool:
        """Whether the last of the table's rows is a total. It warns if the row only may be one."""
        reading = self.reading
        above = rows[-2] if len(rows) > 1 else self.body[0]
        is_variable = reading.numeric & (np.arange(reading.width) != self.id_column)
        name = total_name(rows[-1], above, is_variable)
        is_suspect = name is not None or (self.is_whole and last_row_stands_out(rows, reading.numeric))
        if is_suspect and reading.totals is None and self._total_verdict is None:
            self._judge_last_row(rows, name)
        if self._total_verdict == "perhaps":
            message = f"In some columns {self._cite(rows[-1])} is the sum of the rows above. It was kept."
            reading.add(warning("perhaps-total", message, advise("If it is a total, use", totals=True)))
        return bool(reading.totals or self._total_verdict == "yes")

    def _judge_last_row(self, rows: list[Row], name: str | None) -> None:
        """Settles whether the last row is a total, by reading a copy of the table that lacks it.

        It is judged on the same columns whichever are read, so that every pass has the same rows.
        """
        probe = self.copied()
        probe._is_lenient = True
        probe.body = rows[:-1]
        probe.reading = copy(self.reading)
        probe.reading.totals = True
        probe.reading.notes = {}

        columns = self.numeric()[:_CHECKED_COLUMNS]
        self._total_verdict = "no"
        with suppress(InputError, IndexError):  # the read itself will say what is wrong
            last = probe.parse_rows(rows[-1:], columns, NO_COLUMNS, n_above=0).numbers[0]
            above = (chunk.numbers for chunk in probe.chunks(columns, NO_COLUMNS, 1 << 21))
            self._total_verdict = is_total(name, last, above)

    def _cite(self, row: Row) -> str:
        """A row's first words and its line, for a message."""
        return f"{row.quoted} ({self.unit} {row.line})"

    def parse_rows(self, rows: Sequence[Row], variables: Positions, labels: Positions, n_above: int) -> Chunk:
        """The chunk of these rows, which follow `n_above` other rows of data."""
        reading = self.reading
        self._check_widths(rows, n_above)
        data_rows = rows
        if reading.transpose and rows:
            data_rows = self._set_word_rows_aside(rows)
        text = flattened(data_rows, reading.width)
        lines = np.array([row.line for row in data_rows], int)

        try:
            numbers = self.numbers(reading.of_columns(text, variables), variables, lines)
        except StrayCellError as error:
            index = [row.line for row in rows].index(error.line)
            follows_blank = any(row.after_blank for row in rows[max(0, index - _TITLE_ROWS) : index + 1])
            if error.repeats_header or follows_blank:
                error.args = (error.args[0] + _advise_ending_above(rows, index, n_above),)
            raise
        self.check_labels(variables, partial(reading.of_column, text))
        series = [self.label(reading.of_column(text, column), column) for column in labels]
        return Chunk(numbers, series, pl.Series(lines))

    def _check_widths(self, rows: Sequence[Row], n_above: int) -> None:
        """Stops at a row that lacks some of the table's cells, or has any outside its columns."""
        width = self.reading.width
        n_needed = int(self.reading.places[-1]) + 1
        margins = np.setdiff1d(np.arange(width), self.reading.places).tolist()
        for index, row in enumerate(rows):
            cells = row.cells
            n_cells = len(cells)
            if n_cells < n_needed or any(cells[width:]) or any(cells[place] for place in margins if place < n_cells):
                raise self._ragged_row_error(rows, index, n_needed, n_above)

    def _ragged_row_error(self, rows: Sequence[Row], index: int, n_needed: int, n_above: int) -> InputError:
        row = rows[index]
        n_cells = len(row.cells)
        if n_cells >= n_needed:
            n_cells = 1 + max(place for place, cell in enumerate(row.cells) if cell)
        fault = f"{self._where} {row.line} has {counted(n_cells, 'cell')} where the table has {n_needed:,}"

        lacks_a_few = n_needed / 2 < n_cells < n_needed
        if self.reading.sep == " " and lacks_a_few and not row.after_blank:
            remedy = "Blanks cannot show an empty cell, so write NA in each, or save the file with commas."
            return InputError(f"{fault}: {row.quoted}. {remedy}")
        advice = _advise_ending_above(rows, index, n_above)
        if not advice:
            advice = advise("If the table starts below it, use", skip_rows=row.line - self._n_above_range)
        return InputError(f"{fault}: {row.quoted}. Mend it." + advice)

    def _set_word_rows_aside(self, rows: Sequence[Row]) -> list[Row]:
        """Adds the rows that have only words among the variables to `word_rows`, and returns the others."""
        reading = self.reading
        kinds = kinds_of(rows, reading.width, reading.gaps)[:, reading.numeric]
        is_words = (kinds == WORD).any(axis=1) & ~(kinds == NUMBER).any(axis=1)
        self.word_rows |= {row.line: row for row in compress(rows, is_words)}
        return [row for row in rows if row.line not in self.word_rows]

    def check_labels(self, variables: Positions, text_of: Callable[[int], pl.Series]) -> None:
        """Warns of each label that is largely numbers in a chunk, whose cells `text_of` gives by column."""
        if not len(variables):
            return
        known_numbers = np.r_[self.numeric(), variables, self.reading.codes]
        labels = np.setdiff1d(np.arange(self.n_columns), known_numbers)[:_CHECKED_COLUMNS]
        for column in labels[labels != self.id_column]:
            if spelling.is_mostly_numbers(text_of(column), self.reading.gaps, share=0.25):
                self._warn_of_numbers_as_text(column)

    def _warn_of_numbers_as_text(self, column: int) -> None:
        """Warns that words have made a label of this column, if its first rows show such a word."""
        place = self.reading.places[column]
        rows = self.body[:EXAMPLE_ROWS]
        is_word = kinds_of(rows, place + 1, self.reading.gaps)[:, place] == WORD
        row = next(compress(rows, is_word), None)
        if row is None or _LIST.fullmatch(row.cells[place]):
            return
        word = row.cells[place]
        message = f" holds numbers, but was taken as a label for its words, such as {word!r} in {self.unit} {row.line}."
        advice = advise("If the words mean a missing value, use", na=word)
        self.reading.add(warning("numbers-as-text", "Column ", Columns([self.name(column)]), message, advice))

    def label(self, text: pl.Series, column: int) -> pl.Series:
        """A column's cells as a label. They stay as written, unless the whole column is known to be plain numbers."""
        text = spelling.unguarded(text).alias(self.name(column)).replace("", None)
        if self.is_whole and self.reading.numeric[self.reading.places[column]] and column != self.id_column:
            for dtype in (pl.Int64, pl.Float64):
                rewritten = text.cast(dtype, strict=False).cast(pl.String)
                if (rewritten.eq_missing(text) | rewritten.eq_missing(text + ".0")).all():
                    return text.cast(dtype)
        return text

    def numbers(self, text: pl.Series, columns: Positions, lines: Array) -> Floats:
        """Parses trimmed cells, which come one column after another, into an array of rows × columns."""
        reading = self.reading
        n_rows = len(lines)
        if not reading.decimal:
            self._settle_decimal(text, columns, lines)

        values = np.empty((len(columns), n_rows))
        is_stray = np.zeros(values.shape, bool)
        if n_rows:
            styles = np.array([reading.styles[column] for column in columns])
            for style in set(styles.tolist()):
                has_style = styles == style
                cells = text.filter(np.repeat(has_style, n_rows))
                parsed, is_unparsed = spelling.to_numbers(cells, reading.decimal or ".", style, reading.gaps)
                values[has_style] = parsed.reshape(-1, n_rows)
                is_stray[has_style] = is_unparsed.reshape(-1, n_rows)
        is_stray |= np.isinf(values)

        if is_stray.any() and not self._is_lenient:
            row, index = np.argwhere(is_stray.T)[0].tolist()  # the first in the file
            is_infinite = bool(np.isinf(values[index, row]))
            raise self._stray_cell_error(text[index * n_rows + row], columns[index], lines[row], is_infinite)
        return self.with_coded_gaps(np.where(is_stray, np.nan, values).T)

    def with_coded_gaps(self, values: Floats) -> Floats:
        """The values with NaN for the numbers that the user has named as missing."""
        if not len(self._gap_codes):
            return values
        return np.where(np.isin(values, self._gap_codes), np.nan, values)

    def _cite_cell(self, cell: str, column: int, line: int) -> str:
        return f"{self._where} {line}, column {self.name(column)!r}: {cell!r}"

    def _stray_cell_error(self, cell: str, column: int, line: int, is_infinite: bool) -> StrayCellError:
        name = self.name(column)
        citation = self._cite_cell(cell, column, line)
        if cell == name:
            error = StrayCellError.of(f"{citation} repeats the header.", name, line, " Remove it, or split the file.")
            error.repeats_header = True
            return error

        if of_columns([cell]):  # `na` would take it for the code of one column
            remedy = Message(" Correct it.")
        else:
            remedy = advise("Correct it, or read it as a missing value with", na=cell)
        if not self.reading.transpose:
            remedy += advise("To make the column a label, use", exclude=name)

        fault = "is not a finite number"
        if not is_infinite and spelling.classify(pl.Series([cell]), ())[0] == NUMBER:
            fault = "is not a number as the others are written"
            remedy += " " + option("decimal") + " sets the decimal mark."
        return StrayCellError.of(f"{citation} {fault}.", name, line, remedy)

    def _settle_decimal(self, text: pl.Series, columns: Positions, lines: Array) -> None:
        """Sets the reading's decimal mark from these cells, unless they read the same under either mark."""
        self.reading.decimal = spelling.decimal_mark(text)
        if self.reading.decimal is not None:
            return
        is_ambiguous = spelling.bare(text).str.contains(spelling.AMBIGUOUS)
        if is_ambiguous.any():
            first = is_ambiguous.arg_max() or 0
            index, row = divmod(first, len(lines))
            citation = self._cite_cell(text[first], columns[index], lines[row])
            self.reading.decimal = self._likely_decimal(text.filter(is_ambiguous), citation)

    def _likely_decimal(self, ambiguous: pl.Series, citation: str) -> str:
        """The decimal mark for cells such as 1.234 or 1,234, judged by the file's separator.

        Commas separate cells only where points mark decimals, and semicolons go with either mark.
        """
        sep = self.reading.sep or ""
        if sep in self.reading.marks or self._is_lenient:
            return self.reading.marks.get(sep, ".")
        with_commas = ambiguous.filter(ambiguous.str.contains(","))
        if sep == ";" or (len(with_commas) and sep != ","):
            doubt = f"{citation} could have three decimals or a thousands separator, and no other number settles it."
            raise InputError(doubt, advise_either("Name the decimal mark, with", {"decimal": "."}, {"decimal": ","}))

        if len(with_commas):
            message = f"Read {with_commas[0]!r} as thousands."
        elif sep != ",":
            message = f"Read {ambiguous[0]!r} as three decimals."
        else:
            return "."
        advice = advise("If the file has decimal commas, use", decimal=",")
        self.reading.add(note("decimal-mark", message, advice), reported=True)
        return "."


def _advise_ending_above(rows: Sequence[Row], index: int, n_above: int) -> str:
    """Advice for a row that may begin another table, whose title may stand above it. It is "" if no table is left."""
    nearby = range(max(1, index - _TITLE_ROWS), index + 1)
    end = max((earlier for earlier in nearby if rows[earlier].after_blank), default=index)
    n_rows = n_above + end
    if n_rows <= 1:
        return ""
    return advise("If the table ends above it, use", n_rows=n_rows)
