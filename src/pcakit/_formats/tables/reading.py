"""How a text file or a sheet is to be read. It is guessed once from the first rows, and later cells are held to it."""

import re
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from pcakit._base import Array, InputError, NoRowsError, Positions, counted
from pcakit._findings import Columns, Finding, advise, note
from pcakit._formats.tables import flags, spelling
from pcakit._formats.tables.footer import count_footnotes
from pcakit._formats.tables.header import find_start
from pcakit._formats.tables.headings import is_axis
from pcakit._formats.tables.rows import Row, flattened, kinds_of
from pcakit._formats.tables.spelling import EMPTY, GAPS, NUMBER, WORD
from pcakit._sources import default_name, distinct

#: About so many cells of the first rows are looked at.
_GUESSED_CELLS = 600_000
#: So many labels are looked at for merged cells.
_CHECKED_LABELS = 20
#: How GCT, GEO, QIIME and featureCounts begin. What they write above their tables is no news.
_PREAMBLE = re.compile(r"#1\.2$|!Series_title|# Constructed from biom file|# Program:featureCounts")
#: Columns in which a word among the numbers is one more code, as chromosome X is.
_CODE_NAME = re.compile(r"(?i)(.*[ _.])?(chr|chrom|chromosome|region|division|state|county|district|zip|fips|code|id)")


@dataclass
class Reading:
    """The options for one file, and what its first rows have shown.

    A *place* counts a row's cells. A *column* counts the table's columns, which leave out any empty margins.
    """

    # The options of `scan`. Those that were not given are guessed.
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    n_rows: int | None = None
    totals: bool | None = None
    na: tuple[str, ...] = ()
    transpose: bool = False
    labels_only: bool = False  # a sample sheet, in which nothing need be a number
    #: The training files' decimal mark by their separator, for numbers that could have either.
    marks: dict[str, str] = field(default_factory=dict)

    # What `guess` finds.
    header_line: int | None = None
    first_line: int = 1  # of the data
    width: int = 0  # the cells in a row
    places: Positions = field(init=False)  # the place of each column
    numeric: Array = field(init=False)  # for each place, whether it holds a variable
    blank: Positions = field(init=False)  # the columns that the first rows leave empty
    names: list[str] | None = None
    id_column: int | None = None
    styles: list[str] = field(init=False)  # how each column spells its numbers
    codes: Positions = field(init=False)  # the labels that are mostly numbers
    first_flagged: int | None = None  # the place from which values may carry Eurostat's flags
    captions: list[Row] = field(init=False)  # rows of words under the header
    #: The reasons for the guesses, each with whether `transform` must report it too.
    notes: dict[Finding, bool] = field(default_factory=dict)

    @property
    def gaps(self) -> tuple[str, ...]:
        """Every spelling of a missing value: the usual ones, and the user's."""
        return *GAPS, *self.na

    @property
    def variables(self) -> Positions:
        return np.flatnonzero(self.numeric[self.places])

    def name(self, column: int) -> str:
        return default_name(column) if self.names is None else self.names[column]

    def add(self, finding: Finding, reported: bool = False) -> None:
        """Keeps a finding among the notes. If it is `reported`, `transform` warns of it too."""
        self.notes[finding] = reported

    def of_columns(self, text: pl.Series, columns: Positions) -> pl.Series:
        """Picks these columns' cells, one column after another, from `text`, which holds all cells row after row."""
        row_starts = np.arange(0, len(text), self.width)
        return text.gather((self.places[columns][:, None] + row_starts).ravel())

    def of_column(self, text: pl.Series, column: int) -> pl.Series:
        """Picks one column's cells from `text`, which holds all cells row after row."""
        return self.of_columns(text, np.array([column]))

    def unflagged(self, rows: list[Row]) -> list[Row]:
        """The rows without Eurostat's flags. It notes if there were any."""
        if self.first_flagged is None:
            return rows
        plain = [flags.unflagged_row(row, self.first_flagged) for row in rows]
        if plain != rows:
            self._note_flags()
        return plain

    def unflagged_cells(self, cells: pl.Series, place: int) -> pl.Series:
        """The cells of the column at `place` without Eurostat's flags. It notes if there were any."""
        if self.first_flagged is None or place < self.first_flagged:
            return cells
        plain = flags.unflagged_cells(cells)
        if not plain.equals(cells):
            self._note_flags()
        return plain

    def _note_flags(self) -> None:
        self.add(note("flags", "Letters after values were taken as Eurostat's flags: '3.4 b' is 3.4, and ': c' a gap."))

    def guess(self, rows: list[Row], *, file: str, unit: str, is_whole: bool, is_pinned: bool) -> list[Row]:
        """Settles how to read a file from its first rows, and returns those of them that lie under the header.

        Messages call a row a `unit`. `is_whole` says that these are all the file's rows, and `is_pinned` that
        whatever lies above the table has been skipped.
        """
        if not rows:
            where = " past the rows skipped" if self.skip_rows else ""
            raise InputError(f"{file!r} is empty{where}. Check the file.")
        self.first_flagged = None if self.labels_only else flags.first_flagged_place(rows)
        rows = self.unflagged(rows)

        max_width = max(len(row.cells) for row in rows)
        sample = rows[: max(4, _GUESSED_CELLS // max_width)]
        has_header = self.header
        if has_header is None and self.labels_only:
            has_header = True
        start = find_start(
            sample, self.gaps, has_header=has_header, is_pinned=is_pinned, n_rows=self.n_rows, where=f"{file!r}, {unit}"
        )
        self.header_line = start.header_line
        self.width = start.width

        body = rows[start.first_row :]
        if not body:
            error = NoRowsError if is_whole else InputError
            raise error(f"{file!r} has a header and no rows under it. Check the file.")
        self.first_line = body[0].line
        self._skip_top(rows[: start.first_row], unit)

        judged = body[: self.n_rows]
        if not is_whole:
            judged = judged[: len(sample)]
        text, kinds = self._cells_of_data(judged, is_whole)
        self._guess_columns(text, kinds, start.header, is_whole)
        if not self.decimal:
            self.decimal = spelling.decimal_mark(self.of_columns(text, self.variables))
        self._guess_row_names(self.of_column(text, 0), start.header)
        if not self.labels_only:
            self._note_merged_cells(text)
            self._note_numbers_as_names(unit)
        return body

    def _skip_top(self, top: list[Row], unit: str) -> None:
        """Sorts the rows above the data into titles, the header and captions, and notes what is skipped or lacking."""
        titles = top
        if self.header_line is not None:
            titles = [row for row in top if row.line < self.header_line]
        self.captions = top[len(titles) + 1 :]

        if titles and not _PREAMBLE.match(titles[0].lead):
            message = f"Skipped {counted(len(titles), unit)} above the table, from {titles[0].quoted}."
            self.add(note("skipped", message), reported=True)
        if self.captions and not self.transpose:
            message = f"Skipped {counted(len(self.captions), unit)} of units: {self.captions[0].quoted}."
            self.add(note("skipped", message), reported=True)
        if self.header_line is None:
            advice = advise("If the first row holds names, use", header=True)
            self.add(note("no-header", "No header, so the columns are V1, V2, …", advice))

    def _cells_of_data(self, rows: list[Row], is_whole: bool) -> tuple[pl.Series, Array]:
        """The cells, row after row, and their kinds, of those rows that are neither footnotes nor labels."""
        kinds = kinds_of(rows, self.width, self.gaps)
        is_data = np.ones(len(rows), bool)
        if self.transpose:
            has_numbers = (kinds[:, 1:] == NUMBER).any(axis=1)
            if has_numbers.any():
                is_data &= has_numbers  # the other rows will be labels
        if is_whole and not self.labels_only:
            numeric = spelling.are_variables(kinds[is_data])
            n_footnotes = count_footnotes(rows, numeric, self.gaps, with_summaries=True)
            is_data[max(1, len(rows) - n_footnotes) :] = False
        text = flattened(rows, self.width).filter(np.repeat(is_data, self.width))
        return text, kinds[is_data]

    def _guess_columns(self, text: pl.Series, kinds: Array, header: list[str] | None, is_whole: bool) -> None:
        """Settles where the columns are, which of them are variables, and their styles and names."""
        # Nameless empty columns are a spreadsheet's margins. Without a header only a whole file can show that.
        is_column = (kinds != EMPTY).any(axis=0)
        if header:
            is_column |= np.array([name != "" for name in header])
        elif not is_whole:
            is_column = np.ones(self.width, bool)
        self.places = np.flatnonzero(is_column)

        self.numeric = spelling.are_variables(kinds)
        self.codes = self._columns_of_codes(text, kinds, header)
        self.numeric[self.places[self.codes]] = False
        self.blank = np.flatnonzero(kinds.max(axis=0)[self.places] < NUMBER)
        self.styles = self._styles_of_columns(text, kinds)

        if header is not None:
            written = spelling.unguarded(pl.Series(header).gather(self.places))
            self.names, findings = distinct([name or default_name(column) for column, name in enumerate(written)])
            for finding in findings:
                self.add(finding)
        percentages = [self.name(column) for column, style in enumerate(self.styles) if style == "%"]
        if percentages:
            self.add(note("spelling", "Read the % values of ", Columns(percentages), " as fractions."))

    def _styles_of_columns(self, text: pl.Series, kinds: Array) -> list[str]:
        is_number = kinds == NUMBER
        codes = spelling.style_codes(text).reshape(kinds.shape)
        has_styled_number = ((codes != 0) & is_number).any(axis=0)
        styles = [""] * len(self.places)
        for column in np.flatnonzero(has_styled_number[self.places]):
            place = self.places[column]
            styles[column] = spelling.style_of(codes[is_number[:, place], place])
        return styles

    def _columns_of_codes(self, text: pl.Series, kinds: Array, header: list[str] | None) -> Positions:
        """The columns that are named as codes are, and hold a few words among whole numbers."""
        has_few_words = self.numeric & (kinds == WORD).any(axis=0)
        codes = []
        for column in np.flatnonzero(has_few_words[self.places]).tolist():
            place = self.places[column]
            if header and _CODE_NAME.fullmatch(header[place]):
                numbers = self.of_column(text, column).filter(kinds[:, place] == NUMBER)
                if numbers.str.contains("^[0-9]+$").all():
                    codes.append(column)
        return np.array(codes, np.intp)

    def _guess_row_names(self, first_column: pl.Series, header: list[str] | None) -> None:
        """Takes the first column for row names if it has an empty name, as in R and pandas, or distinct words."""
        place = self.places[0]
        has_empty_corner = header is not None and self.width > 1 and header[0] == ""
        is_nameless = has_empty_corner and place == 0
        holds_words = not self.numeric[place] and 0 not in self.blank
        is_key = holds_words and first_column.n_unique() == len(first_column)
        if is_nameless or (is_key and len(self.places) > 1):
            self.id_column = 0
            self.numeric[place] = False
        if not is_nameless:
            return

        if self.names is not None:
            names, _ = distinct([*self.names[1:], "row"])
            self.names[0] = names[-1]
        has_repeats = first_column.n_unique() < len(first_column)
        if has_repeats or re.fullmatch(r"-?\d+[.,]\d+", first_column[0]):
            message = "The first column has no name, so it was taken as row names. If it is a variable, give it one."
            self.add(note("nameless-column", message))

    def _note_merged_cells(self, text: pl.Series) -> None:
        """Notes each label that names only the first row of each group, as merged cells do."""
        labels = np.flatnonzero(~self.numeric[self.places])
        for column in labels[:_CHECKED_LABELS]:
            cells = self.of_column(text, column)
            if not cells[0]:
                continue
            filled = cells.filter(cells != "")
            if 2 <= len(filled) <= len(cells) / 3 and filled.n_unique() == len(filled):
                advice = "If its cells are merged, or name the rows below them too, fill them down."
                message = f" is empty in all but {len(filled):,} rows. {advice}"
                self.add(note("merged-cells", Columns([self.name(column)]), message))

    def _note_numbers_as_names(self, unit: str) -> None:
        """Notes a guessed header that names every variable by a number, unless the numbers are plainly an axis."""
        if self.header is not None:
            return
        names = pl.Series([self.name(column) for column in self.variables], dtype=pl.String)
        if not len(names) or (spelling.classify(names, ()) != NUMBER).any():
            return
        values = names.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
        if not is_axis(values):
            message = f"The numbers in {unit} {self.header_line} were taken as names."
            self.add(note("numbers-as-names", message, advise("If they are data, use", header=False)))
