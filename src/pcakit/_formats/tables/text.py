"""Delimited text of any size. Polars parses the regular chunks, and the `csv` module any that are not."""

from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pcakit._base import Array, InputError, Positions, tuning
from pcakit._findings import advise
from pcakit._formats.tables import spelling
from pcakit._formats.tables.grid import EXAMPLE_ROWS, GridTable
from pcakit._formats.tables.reading import Reading
from pcakit._formats.tables.rows import Row
from pcakit._formats.tables.separators import SEPARATORS, split_rows, unusual_separator
from pcakit._formats.tables.text_file import END_OF_FILE, Piece, TextFile
from pcakit._sources import NO_COLUMNS
from pcakit._sources.parsed import Chunk
from pcakit._sources.stream import read_ahead

#: Beyond so many columns, Polars takes much memory.
_POLARS_COLUMNS = 30_000
#: So many values show the type of a column that the first rows leave empty.
_ENOUGH_VALUES = 200


class TextTable(GridTable):
    """A file of delimited text. A small one is held as rows of cells, and a large one is streamed."""

    def __init__(self, path: Path, name: str, **options: Any) -> None:
        reading = Reading(**options)
        self._text_file = TextFile(path, name, reading)
        sample = self._text_file.settle(notes_encoding="encoding" not in options)
        self._sep = self._text_file.sep

        rows, fault = split_rows(sample.text, self._sep, sample.first_line)
        if fault and len(rows) < 2:
            raise InputError(f"{name!r}, {fault}")
        is_whole = sample.is_whole and not fault  # a fault then shows in the read, unless the table ends above it
        is_pinned = reading.skip_rows is not None
        super().__init__(rows, reading, file=name, unit="line", is_whole=is_whole, is_pinned=is_pinned)
        if "sep" not in options and not reading.labels_only:
            self._check_is_split(rows)

        self._usual_gap = self._commonest_gap()
        if not is_whole:
            self.n_rows = int(self._text_file.n_bytes * sample.text.count("\n") / len(sample.text)) + 1
            if reading.n_rows:
                self.n_rows = min(self.n_rows, reading.n_rows)
            self._type_blank_columns()

    @classmethod
    def cells(cls, path: Path, name: str, **options: Any) -> Iterator[list[Row]]:
        """Yields a small file's rows as they stand, split by each separator that it may have: the likeliest first."""
        text_file = TextFile(path, name, Reading(**options))
        sample = text_file.settle(notes_encoding="encoding" not in options)
        if not sample.is_whole:
            return
        separators = [text_file.sep]
        if "sep" not in options:
            separators += [sep for sep in SEPARATORS if sep in sample.text and sep != text_file.sep]
        for sep in separators:
            yield split_rows(sample.text, sep, sample.first_line).rows

    @property
    def description(self) -> str:  # type: ignore[override]
        reading = self.reading
        sep_name = SEPARATORS.get(self._sep, repr(self._sep))
        facts = [f"{sep_name}-separated", str(reading.encoding)]
        if reading.decimal == ",":
            facts.append("decimal comma")
        facts.append(f"header on line {reading.header_line}" if reading.header_line else "no header")
        return ", ".join(facts)

    def _check_is_split(self, rows: list[Row]) -> None:
        """Stops if each line was read as one cell of text, and an unusual separator would part it into numbers."""
        if self.n_columns != 1 or len(self.numeric()):
            return
        if mark := unusual_separator(rows):
            fault = f"{self.file!r} has no usual separator, so each line is one cell of text: {self.body[0].quoted}."
            raise InputError(fault, advise("Name the separator, as in", sep=mark))

    def _commonest_gap(self) -> str:
        """The spelling of a gap that the first rows use most, which is the one that Polars is told of."""
        gaps = self.reading.gaps
        counts: Counter[str] = Counter()
        for row in self.body[:EXAMPLE_ROWS]:
            counts.update(cell for cell in row.cells[:1000] if cell in gaps)
        return counts.most_common(1)[0][0] if counts else "NA"

    def _type_blank_columns(self) -> None:
        """Types the columns that the first rows leave empty by their first values, wherever those lie."""
        reading = self.reading
        first_values = dict.fromkeys(reading.blank.tolist(), pl.Series(dtype=pl.String))
        with closing(self.chunks(NO_COLUMNS, reading.blank, 1 << 22)) as chunks:
            while any(len(values) < _ENOUGH_VALUES for values in first_values.values()):
                chunk = next(chunks, None)
                if chunk is None:
                    break
                for column, cells in zip(first_values, chunk.labels, strict=True):
                    new_values = cells.filter(~cells.is_in(reading.gaps))
                    first_values[column] = pl.concat([first_values[column], new_values])[:_ENOUGH_VALUES]

        for column, values in first_values.items():
            is_numeric = spelling.is_mostly_numbers(values)
            reading.numeric[reading.places[column]] = is_numeric
            reading.styles[column] = spelling.style_of(spelling.style_codes(values)) if is_numeric else ""
        reading.blank = np.array([column for column, values in first_values.items() if not len(values)], np.intp)

    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        if self.is_whole:
            return super().chunks(variables, labels, size)
        return self._streamed_chunks(variables, labels, size)

    def _streamed_chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        if self.reading.width > _POLARS_COLUMNS:
            size //= 8  # as Python's strings, cells take so much more
        size = max(size, 4 * tuning.TAIL_BYTES)
        max_rows = self.reading.n_rows or np.inf
        n_above = 0
        with closing(read_ahead(self._text_file.pieces(size))) as pieces, self._text_file.stamp.unchanged():
            for piece in pieces:
                n_left = max_rows - n_above
                is_last = piece.is_last
                chunk = None
                if not is_last and 0 < piece.n_lines < n_left:
                    with suppress(InputError):  # which the rows will say better
                        chunk = self._parse_regular(piece, variables, labels)
                if chunk is None:
                    rows = self._rows_of(piece, n_left)
                    is_last = is_last or len(rows) >= n_left
                    if is_last:
                        rows = self.without_footer(rows, n_above)
                    chunk = self.parse_rows(rows, variables, labels, n_above)
                yield chunk
                n_above += len(chunk.numbers)
                if is_last:
                    break

    def _rows_of(self, piece: Piece, n_wanted: float) -> list[Row]:
        """Splits a piece with the `csv` module. A bad quote stops the read only if it is among the rows wanted."""
        try:
            text = piece.content.decode()
        except UnicodeDecodeError as error:
            line = piece.first_line + piece.content.count(b"\n", 0, error.start)
            raise self._text_file.encoding_error(error, line) from None
        rows, fault = split_rows(text.rstrip(END_OF_FILE), self._sep, piece.first_line)
        if fault and len(rows) < n_wanted:
            raise InputError(f"{self.file!r}, {fault}")
        return self.reading.unflagged(rows)

    def _suits_polars(self, piece: Piece) -> bool:
        """Whether Polars would split this piece into the same cells as the `csv` module, in little memory."""
        content = piece.content
        bytes_per_line = len(content) / piece.n_lines
        if self.reading.width > min(bytes_per_line, _POLARS_COLUMNS):
            return False
        misread = []
        if b'"' in content:  # Polars knows no backslash before a quote, and keeps the quotes of a padded cell
            misread += [b'\\"', self._sep.encode() + b' "', b'  "']
        if self._sep == " ":  # it takes a run of blanks for empty cells
            misread += [b"  ", b"\t", b"\n "]
        return not any(sequence in content for sequence in misread)

    def _parse_regular(self, piece: Piece, variables: Positions, labels: Positions) -> Chunk | None:
        """Parses a piece with Polars, or gives None unless each of its lines is one full row."""
        if not self._suits_polars(piece):
            return None
        reading = self.reading
        places = reading.places
        n_rows = piece.n_lines
        content = piece.content
        if self._sep == " ":
            content = content.replace(b" \n", b"\n")

        # Polars parses the plain variables itself, and gives the cells of the others as text.
        is_plain = self._are_plain(content, variables, labels)
        plain_places = places[variables[is_plain]]
        frame = self._read_frame(content, n_rows, plain_places)
        numbers = np.zeros((n_rows, 0))
        if len(plain_places):
            if frame is not None:
                numbers = frame[:, plain_places.tolist()].to_numpy()
            if frame is None or np.isinf(numbers).any():  # some cell is no plain number, so all are taken as text
                frame = self._read_frame(content, n_rows, NO_COLUMNS)
                numbers = numbers[:, :0]
                is_plain[:] = False
        if frame is None:
            return None

        def cells_at(place: int) -> pl.Series:
            trimmed = frame.to_series(int(place)).fill_null("").str.strip_chars()
            return reading.unflagged_cells(trimmed, place)

        margins = np.setdiff1d(np.arange(reading.width), places)
        if any((cells_at(place) != "").any() for place in margins):
            return None
        lines = piece.first_line + np.arange(n_rows)
        as_text = variables[~is_plain]
        if len(as_text):
            text = pl.concat(map(cells_at, places[as_text]), rechunk=True)
            plain_numbers = numbers
            numbers = np.empty((n_rows, len(variables)), order="F")
            numbers[:, ~is_plain] = self.numbers(text, as_text, lines)
            numbers[:, is_plain] = plain_numbers
        self.check_labels(variables, lambda column: frame.to_series(int(places[column])))
        series = [self.label(cells_at(places[column]), column) for column in labels]
        return Chunk(self.with_coded_gaps(numbers), series, pl.Series(lines))

    def _are_plain(self, content: bytes, variables: Positions, labels: Positions) -> Array:
        """Tells for each variable whether Polars may parse it: it has no style, and its text is not wanted too."""
        if self.reading.decimal != "." and b"." in content:  # a point may then part thousands
            return np.zeros(len(variables), bool)
        has_no_style = np.array([not self.reading.styles[column] for column in variables], bool)
        return np.asarray(has_no_style & ~np.isin(variables, labels))

    def _read_frame(self, content: bytes, n_rows: int, number_places: Positions) -> pl.DataFrame | None:
        """Reads floats at `number_places` and text elsewhere, or gives None unless there are `n_rows` full rows."""
        null_values = {str(place): self._usual_gap for place in number_places.tolist()}
        names = map(str, range(self.reading.width))
        schema = {name: pl.Float64 if name in null_values else pl.String for name in names}
        try:
            frame = pl.read_csv(
                content,
                has_header=False,
                schema=schema,
                null_values=null_values or None,
                separator=self._sep,
                decimal_comma=self.reading.decimal == "," and self._sep != ",",
            )
        except pl.exceptions.PolarsError:
            return None
        if len(frame) != n_rows or self._is_padded(frame, content):
            return None
        return frame

    def _is_padded(self, frame: pl.DataFrame, content: bytes) -> bool:
        """Whether Polars has padded short rows or blank lines with nulls, which must not pass as gaps."""
        if not frame.to_series(-1).null_count():
            return False
        if frame.select(pl.all_horizontal(pl.all().is_null()).any()).item():
            return True
        n_separators = content.count(self._sep.encode())
        if b'"' in content:  # those within quoted cells part nothing
            texts = [column for column in frame if column.dtype == pl.String]
            n_separators -= sum(int(text.str.count_matches(self._sep, literal=True).sum()) for text in texts)
        return n_separators != len(frame) * (self.reading.width - 1)
