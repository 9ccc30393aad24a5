"""A text file on disk, perhaps compressed: its encoding, its first lines, and its rows in pieces of a given size."""

import codecs
import io
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from xopen import xopen

from pcakit._base import InputError, in_bytes, listed, tuning
from pcakit._base.files import Stamp, reporting_damage
from pcakit._findings import advise, note
from pcakit._formats.foreign import refuse_binary
from pcakit._formats.tables.encodings import decoding_error, encoding_of
from pcakit._formats.tables.header import COMMENT
from pcakit._formats.tables.reading import Reading
from pcakit._formats.tables.separators import guess_separator

#: DOS ended a text file with this character.
END_OF_FILE = "\x1a"
#: The encoding is guessed from so many bytes.
_ENCODING_BYTES = 1 << 22
#: A compressed file is taken to unpack to so many times its size.
_COMPRESSION_RATIO = 3.5
#: A quoted cell may run over so many lines where a piece would end.
_QUOTED_LINES = 1000
_MAX_COLUMNS = 2_000_000
#: Line breaks are counted in strips of so many bytes, which stay in cache.
_STRIP_BYTES = 500_000


class Sample(NamedTuple):
    """A file's first lines, past any long run of comments."""

    text: str
    first_line: int
    is_whole: bool  # whether they run to the file's end


class Piece(NamedTuple):
    """A run of whole rows, in UTF-8."""

    content: bytes
    first_line: int
    n_lines: int
    is_last: bool = False  # the last piece holds any footnotes


class TextFile:
    """Reads a file's text. `settle` comes first, and writes the encoding and the separator into the `reading`."""

    sep: str
    #: About how long the file is once it is unpacked.
    n_bytes: float
    #: Whether Polars can take the bytes as they lie on disk: UTF-8 with \n or \r\n. Anything else is decoded first.
    _is_plain_utf8: bool

    def __init__(self, path: Path, name: str, reading: Reading) -> None:
        self._path = path.absolute()
        self._name = name
        self._reading = reading
        self.stamp = Stamp(path, name)

    def settle(self, *, notes_encoding: bool) -> Sample:
        """Settles the encoding and the separator, and returns the first lines.

        With `notes_encoding`, any encoding other than UTF-8 gets a note.
        """
        reading = self._reading
        self._settle_encoding()
        text, first_line, is_whole = self._sample(1 + (reading.skip_rows or 0))
        hint = re.match(r'"?sep=(.)"?\n', text)  # Excel's own first line
        if hint:
            text = text[hint.end() :]
            first_line += 1
        if not reading.sep:
            reading.sep = hint[1] if hint else guess_separator(text)
        self.sep = reading.sep

        if text.count(self.sep) > _MAX_COLUMNS * (1 + text.count("\n")):
            raise InputError(f"{self._name!r} has more than {_MAX_COLUMNS:,} columns. Save it turned over, or as .npy.")
        if notes_encoding and reading.encoding != "utf-8":
            self._note_encoding(text)
        return Sample(text, first_line, is_whole)

    def _settle_encoding(self) -> None:
        with self._open_at(1, as_bytes=True) as stream, self._path.open("rb") as on_disk:
            head = stream.read(_ENCODING_BYTES)
            self.n_bytes = self._path.stat().st_size
            if head[:16] != on_disk.read(16):
                self.n_bytes *= _COMPRESSION_RATIO
        refuse_binary(head, self._name, self._reading.encoding)
        if len(head) == _ENCODING_BYTES:
            end = head.rfind(b"\n")
            if end > 0:
                head = head[: end + end % 2]  # whole characters, in UTF-16 too

        encoding = self._reading.encoding or encoding_of(head, self._name)
        self._reading.encoding = codecs.lookup(encoding).name
        self._is_plain_utf8 = self._reading.encoding == "utf-8" and not _has_lone_returns(head)

    def _note_encoding(self, text: str) -> None:
        """Notes the encoding with a few words that are not ASCII, by which the user can tell if it is right."""
        encoding = self._reading.encoding
        accented = re.findall(r"\w{0,20}[^\0-\x7f][\w\x80-\xff]{0,20}", text)
        examples = list(dict.fromkeys(accented))[:3]
        if not examples:
            examples = [text.strip()[:20]]
        message = f"The file is not UTF-8, and was read as {encoding}, which gives {listed(examples)}."
        advice = ""
        if encoding == "cp1252":
            advice = advise("If that is wrong, name its encoding, as in", encoding="cp1251")
        self._reading.add(note("encoding", message, advice))

    @contextmanager
    def _open_at(self, line: int, *, as_bytes: bool) -> Iterator[IO[Any]]:
        """Opens the file at this line, counted from 1, as a stream of bytes or of decoded text."""
        with (
            self.stamp.unchanged(),
            reporting_damage(self._name, "text"),
            xopen(self._path, "rb", threads=0) as unpacked,
        ):
            stream: IO[Any] = unpacked if as_bytes else io.TextIOWrapper(unpacked, self._reading.encoding)
            try:
                for _ in range(line - 1):
                    if not self._read_line(stream):
                        break
                yield stream
            except UnicodeError as error:
                raise self.encoding_error(error) from None

    def encoding_error(self, error: UnicodeError, line: int | None = None) -> InputError:
        """The error to raise for bytes that the file's encoding does not fit."""
        encoding = self._reading.encoding
        where = "" if line is None else f", line {line},"
        fault = f"{self._name!r}{where} has bytes that are not {encoding}."
        return decoding_error(fault, getattr(error, "object", b""), tried=encoding)

    def _read_line(self, stream: IO[Any]) -> Any:
        line = stream.readline(tuning.LINE_BYTES)
        if len(line) == tuning.LINE_BYTES:
            raise InputError(f"{self._name!r} has a line of more than {in_bytes(len(line))}. Check that it is a table.")
        return line

    def _sample(self, first_line: int) -> Sample:
        """Reads from `first_line` on, until a dozen lines are more than comments, or three if they are very long."""
        size = tuning.SAMPLE_CHARACTERS
        text = ""
        n_lines = 0
        min_lines = 12
        with self._open_at(first_line, as_bytes=False) as stream:
            while n_lines < min_lines:
                run = stream.read(size) + self._read_line(stream)
                if not run:
                    break
                run = run.removeprefix("\ufeff")
                n_new_lines = _count_table_lines(run)
                if not text and not n_new_lines and len(run) >= size:
                    first_line += run.count("\n")
                    if not run.isspace():
                        self._reading.add(note("skipped", "Skipped the comments above the table."), reported=True)
                    continue
                text += run
                n_lines += max(1, n_new_lines)
                if len(text) >= 1e6:
                    min_lines = 3
            is_whole = not stream.read(1)
        return Sample(text.rstrip(END_OF_FILE), first_line, is_whole)

    def pieces(self, size: int) -> Generator[Piece, None, None]:
        """Yields the table's rows in pieces of about `size` bytes. The last one is small, and holds any footnotes."""
        blanks = f" \t\r\n{self.sep}".encode()
        if self.sep == ";":
            blanks += b","
        tail_bytes = tuning.TAIL_BYTES
        n_tail_lines = min(12, 1 + 100_000 // self._reading.width)
        line = self._reading.first_line

        with self._open_at(line, as_bytes=self._is_plain_utf8) as stream:
            # A piece is held until the following one shows whether the file's end is near.
            held, n_held = self._read_rows(stream, size)
            held = held.removeprefix(codecs.BOM_UTF8)
            n_blank = 0  # the blank lines that were passed over after the held piece
            while True:
                following, n_following = self._read_rows(stream, size)
                if following and _is_all_blank(following, blanks):
                    n_blank += n_following
                    continue

                is_long = n_following > n_tail_lines and following[2 * tail_bytes : 4 * tail_bytes].strip(blanks)
                if following and (n_blank or is_long):
                    yield Piece(held, line, n_held)
                    line += n_held + n_blank
                    held = following
                    n_held = n_following
                    n_blank = 0
                    continue

                # The end is near, so the last rows are held back.
                held += following
                n_held += n_following
                cut = _start_of_tail(held, blanks, n_tail_lines)
                if cut and held.count(b'"', cut) % 2 == 0:
                    n_before_cut = n_held - held.count(b"\n", cut)
                    yield Piece(held[:cut], line, n_before_cut)
                    held = held[cut:]
                    line += n_before_cut
                    n_held -= n_before_cut
                if not following:
                    break
            yield Piece(held, line, n_held, is_last=True)

    def _read_rows(self, stream: IO[Any], size: int) -> tuple[bytes, int]:
        """Reads about `size` bytes, and on to a line's end outside quotes. Gives them in UTF-8, and their lines."""
        quote = b'"' if self._is_plain_utf8 else '"'
        parts = [stream.read(size), self._read_line(stream)]
        n_quotes = sum(part.count(quote) for part in parts if quote in part)
        while n_quotes % 2 and len(parts) < _QUOTED_LINES and 0 < len(parts[-1]) < size:
            parts.append(self._read_line(stream))
            n_quotes += parts[-1].count(quote)
        content = b"".join(parts) if self._is_plain_utf8 else "".join(parts).encode()
        return content, _count_line_breaks(content)


def _has_lone_returns(head: bytes) -> bool:
    """Whether any line ends in a carriage return alone."""
    head = head.removesuffix(b"\r")  # whose \n may have been cut off
    return head.count(b"\r") > head.count(b"\r\n")


def _count_table_lines(text: str) -> int:
    """Counts the lines that are neither blank nor comments."""
    if text.isspace():
        return 0
    return sum(1 for line in text.split("\n") if line.strip() and not COMMENT.match(line))


def _count_line_breaks(content: bytes) -> int:
    strips = np.array_split(np.frombuffer(content, np.uint8), 1 + len(content) // _STRIP_BYTES)
    return sum(int(np.count_nonzero(strip == ord("\n"))) for strip in strips)


def _is_all_blank(content: bytes, blanks: bytes) -> bool:
    """Whether `content` has only these `blanks`. A look at its start nearly always settles that."""
    return not content[: tuning.TAIL_BYTES].strip(blanks) and not content.translate(None, blanks)


def _start_of_tail(content: bytes, blanks: bytes, n_lines: int) -> int:
    """Where the part that may hold footnotes starts: `n_lines` before the last `TAIL_BYTES` of text, or else at 0."""
    line_break = len(content.rstrip(blanks)) - tuning.TAIL_BYTES
    for _ in range(n_lines):
        line_break = content.rfind(b"\n", 0, max(0, line_break))
    return line_break + 1
