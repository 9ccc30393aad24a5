"""Delimited text of any size. Polars parses the regular chunks, and the `csv` module any that are not."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from pcakit._base import Array, InputError, Positions, tuning
from pcakit._formats.tables import spelling
from pcakit._formats.tables.grid import GridOptions, GridTable, non_blank
from pcakit._formats.tables.layout import Row
from pcakit._sources import NO_COLUMNS
from pcakit._sources.stream import Chunk, read_ahead

#: A separator that no file has.
_ONE_COLUMN = "\x1f"
SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space", _ONE_COLUMN: "line"}
#: The first that fits is taken. UTF-16 and UTF-32 fit only with a byte-order mark.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
_ENCODING_BYTES, _SAMPLE_LINES = 1 << 22, 12
#: Lines that a quoted cell may run over where a chunk would end.
_QUOTED_LINES = 1000


@contextmanager
def _bytes_of(path: Path, name: str) -> Iterator[IO[bytes]]:
    from xopen import xopen

    try:
        with xopen(path, "rb", threads=0) as stream:
            yield stream
    except UnicodeError:
        raise _not_text(name) from None
    except Exception as error:
        # Each decompressor has an error of its own for a damaged file.
        if isinstance(error, EOFError) or re.search("gzip|zlib|zstd|lzma|isal", f"{type(error)}".lower()):
            raise InputError(f"{name!r} is cut short or damaged ({error}). Copy or compress it again.") from None
        raise


def _not_text(name: str) -> InputError:
    return InputError(
        f"{name!r} is binary, or has bytes that do not fit its encoding. If it is text, name the encoding, as in "
        "encoding='cp1252'; if it is an archive, unpack it; or give it its format's extension."
    )


def _rows(text: str, sep: str, first_line: int, name: str | None) -> Iterator[tuple[int, list[str]]]:
    """Numbered rows of cells. Broken quotes are an error if the file is named, and else end the rows."""
    if sep == " ":
        text = re.sub(r"(?m) +\r?$", "", text.replace("\t", " "))
    elif '" ' in text:
        text = re.sub(rf'(?m)(?<!")" +(?={re.escape(sep)}|\r?$)', '"', text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=sep, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for cells in reader:
            yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        if name is not None:
            raise InputError(f"{name!r}, line {line}, has a broken quote ({error}). Close or double it.") from None


def _separator(text: str) -> str:
    """The one that puts the most digits into cells that are numbers, in rows of a steady width."""

    def merit(sep: str) -> tuple[float, int]:
        rows = [row.cells for row in non_blank(_rows(text, sep, 1, None))]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1 or sep == _ONE_COLUMN)
        if not widths or 2 * widths.total() < len(rows) - 3:
            return -1, 0
        width, n_steady = widths.most_common(1)[0]
        rows = [row[:300] for row in rows]
        cells = pl.Series([cell for row in rows for cell in row])
        digits = cells.str.count_matches("[0-9]").to_numpy() * (spelling.classify(cells, ()) == spelling.NUMBER)
        by_row = np.add.reduceat(digits, np.cumsum([0, *map(len, rows[:-1])]))
        steady = np.array([len(row) >= min(width, 300) - 1 and (len(row) > 1 or width == 1) for row in rows])
        score, first = float(by_row[steady].sum()), int(((by_row > 0) & steady).argmax())
        if first and not steady[first - 1]:  # it does not split the header
            score *= 0.3
        if sep in (" ", _ONE_COLUMN):  # spaces also pad cells and part the words of labels, so they must win clearly
            return 0.6 * score or -1, 0
        return score, n_steady

    merits = {sep: merit(sep) for sep in SEPARATORS if sep in text or sep == _ONE_COLUMN}
    best = max(merits, key=merits.__getitem__)
    return best if merits[best][0] >= 0 else _ONE_COLUMN


class TextTable(GridTable):
    def __init__(self, path: Path, name: str, **given: Any) -> None:
        from charset_normalizer import from_bytes

        self._path, self.file, options = path, name, GridOptions(**given)
        with _bytes_of(path, name) as stream:
            head = stream.read(_ENCODING_BYTES)
        if len(head) == _ENCODING_BYTES and (end := head.rfind(b"\n")) > 0:
            head = head[: end + end % 2]  # whole characters, in UTF-16 too
        matches: Any = [] if options.encoding else from_bytes(head, cp_isolation=_ENCODINGS, threshold=100)
        match = options.encoding or min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
        if match is None:
            raise _not_text(name)
        self._encoding = codecs.lookup(match if isinstance(match, str) else match.encoding).name
        # Polars takes UTF-8 with \n or \r\n as it lies on disk. Anything else is decoded first.
        self._as_is = self._encoding == "utf-8" and head.count(b"\r") - head.count(b"\r\n") <= 0

        first_line = 1 + (options.skip_rows or 0)
        text, whole = self._sample(first_line)
        if len(re.findall("[\0-\x08\x0e-\x1a\x1c-\x1f]", text)) > 2 + len(text) / 50:
            raise _not_text(name)
        if hint := re.match(r'"?sep=(.)"?\n', text):  # Excel's own first line
            text, first_line = text[hint.end() :], first_line + 1
        self._sep = options.sep or (hint and hint[1]) or _separator("\n".join(text.split("\n", 150)[:150]))
        sample = non_blank(_rows(text, self._sep, first_line, name if whole else None))
        super().__init__(name, "line", sample, whole, options)

        size = path.stat().st_size * (1 if head[:16] == self._raw_start() else 3.5)
        self.n_rows = len(self.body) if whole else int(size * text.count("\n") / len(text)) + 1
        gaps = Counter(cell for row in self.body[:200] for cell in row.cells if cell in self._gaps)
        self._usual_gap = gaps.most_common(1)[0][0] if gaps else "NA"
        if not whole and len(self.blank_columns()):
            with closing(self.chunks(NO_COLUMNS, self.blank_columns(), 1 << 22)) as chunks:
                self.settle_blank_columns(chunks)

    @property
    def description(self) -> str:  # type: ignore[override]
        facts = [f"{SEPARATORS.get(self._sep, repr(self._sep))}-separated", self._encoding]
        facts += ["decimal comma"] * (self.decimal == ",")
        return ", ".join([*facts, f"header on line {self.header_line}" if self.header_line else "no header"])

    def settle_ambiguity(self, example: str, has_comma: Array) -> str | None:
        # Commas separate cells only where points mark decimals. Semicolons are used with either.
        if self._sep == ",":
            if has_comma.any():
                self.note(f"Read {example!r} as thousands. If the comma marks decimals, use decimal=','.")
            return "."
        return None if self._sep == ";" else super().settle_ambiguity(example, has_comma)

    def _raw_start(self) -> bytes:
        with self._path.open("rb") as raw:
            return raw.read(16)

    @contextmanager
    def _from_line(self, line: int, as_is: bool) -> Iterator[IO[Any]]:
        with _bytes_of(self._path, self.file) as raw:
            stream: IO[Any] = raw if as_is else io.TextIOWrapper(raw, self._encoding)
            for _ in range(line - 1):
                if not stream.readline():
                    break
            yield stream

    def _sample(self, first_line: int) -> tuple[str, bool]:
        with self._from_line(first_line, as_is=False) as stream:
            text = stream.read(tuning.SAMPLE_CHARACTERS) + stream.readline()
            text += "".join(stream.readline() for _ in range(_SAMPLE_LINES - text.count("\n")))
            return text.removeprefix("\ufeff").rstrip("\x1a"), not stream.read(1)

    def _pieces(self, size: int) -> Generator[bytes, None, None]:
        """Runs of whole rows as UTF-8. The last is short, and holds any footnotes."""
        with self._from_line(self.body[0].line, self._as_is) as stream:

            def utf8(piece: Any) -> bytes:
                return piece if self._as_is else piece.encode()  # type: ignore[no-any-return]

            def read() -> bytes:
                parts = [utf8(stream.read(size)), utf8(stream.readline())]
                quotes = sum(part.count(b'"') for part in parts if b'"' in part)
                while quotes % 2 and len(parts) < _QUOTED_LINES and parts[-1]:
                    parts.append(utf8(stream.readline()))
                    quotes += parts[-1].count(b'"')
                return b"".join(parts)

            piece = read().removeprefix(codecs.BOM_UTF8)
            blank = f" \t\r\n{self._sep}".encode()
            while following := read():
                if len(following) > tuning.TAIL_BYTES and following[tuning.TAIL_BYTES : 2 * tuning.TAIL_BYTES].strip(
                    blank
                ):
                    yield piece
                    piece = following
                else:
                    piece += following
            cut = piece.rfind(b"\n", 0, max(0, len(piece.rstrip(blank)) - tuning.TAIL_BYTES)) + 1
            if cut and piece.count(b'"', cut) % 2 == 0:
                yield piece[:cut]
                piece = piece[cut:]
            yield piece
            yield b""

    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        if self._whole:
            yield self.chunk_of_rows(self.body, variables, labels)
            return
        line, sums, n_rows = self.body[0].line, np.zeros(len(variables)), 0
        with closing(read_ahead(self._pieces(max(size, 4 * tuning.TAIL_BYTES)))) as pieces:
            piece = next(pieces)
            for following in pieces:
                if not following:
                    yield self.last_chunk(self._irregular(piece, line), variables, labels, sums, n_rows)
                    break
                regular = self._regular(piece, line, variables, labels)
                yield (chunk := regular or self.chunk_of_rows(self._irregular(piece, line), variables, labels))
                own = chunk.numbers.sum(axis=0)
                sums += np.nansum(chunk.numbers, axis=0) if np.isnan(own).any() else own
                line += len(chunk.numbers) if regular else piece.count(b"\n")
                piece, n_rows = following, n_rows + len(chunk.numbers)

    def _irregular(self, piece: bytes, line: int) -> list[Row]:
        try:
            return non_blank(_rows(piece.decode(), self._sep, line, self.file))
        except UnicodeDecodeError as error:
            line += piece.count(b"\n", 0, error.start)
            raise InputError(
                f"{self.file!r}, line {line}, is not UTF-8. Name the file's encoding, as in encoding='cp1252'."
            ) from None

    def _regular(self, piece: bytes, line: int, variables: Positions, labels: Positions) -> Chunk | None:
        """The chunk, if each of its lines is one full row."""
        as_text = set(labels.tolist()) | {column for column in variables.tolist() if self.styles[column]}
        typed = (self.decimal == "." or b"." not in piece) and as_text.isdisjoint(variables.tolist())
        frame = self._parsed(piece, variables) if typed else None
        numbers = None
        if frame is not None:
            numbers = (
                self.with_coded_gaps(frame[:, self.places[variables].tolist()].to_numpy())
                if len(variables)
                else np.zeros((len(frame), 0))
            )
        if numbers is None or np.isinf(numbers).any():
            frame, numbers = self._parsed(piece, NO_COLUMNS), None
        if frame is None:
            return None

        def cells(place: int) -> pl.Series:
            return frame.to_series(place).fill_null("").str.strip_chars()

        if any((cells(place) != "").any() for place in np.setdiff1d(np.arange(self.width), self.places).tolist()):
            return None
        if numbers is None:
            text = pl.concat([pl.Series(dtype=pl.String), *map(cells, self.places[variables].tolist())], rechunk=True)
            numbers = self.numbers(text, variables, line + np.arange(len(frame)))
        for column in (
            np.setdiff1d(np.arange(self.n_columns), np.r_[self.numeric(), variables]).tolist() if len(variables) else ()
        ):
            self.check_label(column, frame.to_series(int(self.places[column])))
        return Chunk(numbers, [self.label(cells(int(self.places[column])), column) for column in labels])

    def _parsed(self, piece: bytes, numeric: Positions) -> pl.DataFrame | None:
        types: list[Any] = [pl.String] * self.width
        for place in self.places[numeric].tolist():
            types[place] = pl.Float64
        try:
            frame = pl.read_csv(
                piece,
                has_header=False,
                separator=self._sep,
                schema={str(place): kind for place, kind in enumerate(types)},
                null_values={str(place): self._usual_gap for place in self.places[numeric].tolist()} or None,
                decimal_comma=self.decimal == "," and self._sep != ",",
            )
        except pl.exceptions.PolarsError:
            return None
        quoted = b'"' in piece
        if quoted and len(frame) != piece.count(b"\n"):
            return None
        if quoted and (f'{self._sep} "'.encode() in piece or b'  "' in piece):  # Polars keeps a padded cell's quotes
            return None
        if self._sep == " " and (b"  " in piece or b"\t" in piece or b"\n " in piece or b" \n" in piece):
            return None
        # Polars pads short rows and blank lines with nulls, which must not pass as gaps.
        if frame.to_series(-1).null_count():
            inside = (
                frame.select(pl.col(pl.String).str.count_matches(self._sep, literal=True).sum()) if quoted else None
            )
            n_separators = piece.count(self._sep.encode()) - (
                sum(inside.row(0)) if inside is not None and inside.width else 0
            )
            if (
                n_separators != len(frame) * (self.width - 1)
                or frame.select(pl.all_horizontal(pl.all().is_null()).any()).item()
            ):
                return None
        return frame
