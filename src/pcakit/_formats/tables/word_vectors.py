"""Word vectors as word2vec, fastText and GloVe write them: a word and its numbers on each line, with no quoting."""

import re
from collections.abc import Generator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from xopen import xopen

from pcakit._base import InputError, Positions
from pcakit._base.files import Stamp, reporting_damage
from pcakit._sources.parsed import Chunk
from pcakit._sources.stream import StreamTable

_START = re.compile(
    rb"(?:(?P<n_words>\d+) (?P<length>\d+) *\r?\n)?"  # word2vec's first line
    rb"[^ \n]+(?P<vector>(?: [-+]?\.?\d[\d.eE+-]*){2,})(?P<padding> ?)\r?\n"
)


class Start(NamedTuple):
    """What the first lines of a file of word vectors show."""

    n_words: int | None  # if the file states it
    length: int  # of a vector
    vector_bytes: int  # of the first vector, as text
    is_padded: bool  # whether a blank ends each line


def start_of(path: Path, name: str) -> Start | None:
    """Looks at a file's first lines, and gives None unless it holds word vectors.

    Only word2vec's first line, with the count of words and a vector's length, marks a file of any name.
    """
    with reporting_damage(name, "text"), xopen(path, "rb", threads=0) as file:
        match = _START.match(file.readline(1 << 20) + file.readline(1 << 20))
    if not match:
        return None
    length = match["vector"].count(b" ")
    n_words = None
    if match["length"]:
        if int(match["length"]) != length:
            return None
        n_words = int(match["n_words"])
    else:
        is_named_so = re.search(r"(?i)glove|\.vec\b", path.name)
        starts_with_number = re.match(rb"[-+.\d]+ ", match[0])
        if not is_named_so or starts_with_number:
            return None
    return Start(n_words=n_words, length=length, vector_bytes=len(match["vector"]), is_padded=bool(match["padding"]))


class WordVectors(StreamTable):
    """A file of word vectors. Its first column holds the words, which name the rows."""

    description = "word vectors"
    id_column = 0
    is_text = True

    def __init__(self, path: Path, name: str) -> None:
        self._path = path.absolute()
        self._file = name
        self._stamp = Stamp(path, name)
        start = start_of(path, name)
        assert start is not None
        self._start = start
        self.n_columns = 1 + start.length
        if start.n_words:
            self.n_rows = start.n_words
        else:
            self.n_rows = path.stat().st_size // start.vector_bytes + 1

    def numeric(self) -> Positions:
        return np.arange(1, self.n_columns)

    def check_numeric(self, columns: Positions) -> None:
        if 0 in columns:
            raise InputError(f"The first column of {self._file!r} holds the words. Leave it out.")

    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        n_stated = self._start.n_words
        n_cells = self.n_columns + 1 if self._start.is_padded else self.n_columns
        names = [self.name(column) for column in range(n_cells)]
        read_options = csv.ReadOptions(
            column_names=names, skip_rows=1 if n_stated else 0, block_size=max(size, 100 * n_cells)
        )
        parse_options = csv.ParseOptions(delimiter=" ", quote_char=False)
        types = dict.fromkeys(names, pa.float64()) | {names[0]: pa.string()}
        convert_options = csv.ConvertOptions(column_types=types)

        n_rows = 0
        with (
            self._stamp.unchanged(),
            reporting_damage(self._file, "word vectors"),
            xopen(self._path, "rb", threads=0) as file,
        ):
            for batch in csv.open_csv(file, read_options, parse_options, convert_options):
                batch = _without_blank_lines(batch)
                numbers = np.empty((len(batch), len(variables)), order="F")
                for position, column in enumerate(variables.tolist()):
                    numbers[:, position] = batch.column(column).to_numpy(zero_copy_only=False)
                series = [
                    pl.Series("word" if column == 0 else names[column], batch.column(column))
                    for column in labels.tolist()
                ]
                yield Chunk(numbers, series)
                n_rows += len(batch)
            if n_stated is not None and n_stated != n_rows:
                raise ValueError(f"it has {n_rows:,} words, and its first line says {n_stated:,}")


def _without_blank_lines(batch: Any) -> Any:
    """The batch without the rows that come from lines of blanks, which have neither a word nor a first number."""
    first_numbers = batch.column(1)
    if not first_numbers.null_count:
        return batch
    has_word = pc.not_equal(batch.column(0), "")
    return batch.filter(pc.or_(first_numbers.is_valid(), has_word))
