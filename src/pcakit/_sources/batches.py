"""Rows in batches: any iterable of arrays or frames, PyArrow's datasets and readers, and lazy Polars frames."""

import pickle
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from pcakit._base import Floats, InputError, Positions, counted, listed, tuning
from pcakit._base.devices import Device, is_device_array
from pcakit._base.fork import check_polars_can
from pcakit._options.clashes import BATCHES
from pcakit._sources.base import counts_as_float32
from pcakit._sources.disk import OpenFile, writing_temporary
from pcakit._sources.origin import Origin
from pcakit._sources.parsed import Chunk
from pcakit._sources.stream import StreamTable
from pcakit._sources.table import Table, Traits

#: A row's name and labels are reckoned to take so many bytes.
_ANNOTATION_BYTES = 16
#: The batches that are kept of a long stream have more rows than so many for each column.
_ROWS_TO_A_COLUMN = 2
#: A cell is like earlier ones if it lies outside their range by no more than this share of it.
_RANGE_MARGIN = 0.25


def _types_of(batch: Any) -> Any:
    """The type of an array, or the types of a frame's columns, as a value that can go in a set."""
    if hasattr(batch, "dtype"):
        return batch.dtype
    return tuple(batch.dtypes if hasattr(batch, "dtypes") else batch.schema.types)


class Spool:
    """Keeps batches that may come only once, or differently each time. Many go to a nameless temporary file."""

    def __init__(self) -> None:
        self._holder = OpenFile(tempfile.SpooledTemporaryFile(tuning.SPOOLED_BYTES, prefix="pcakit-"))  # noqa: SIM115
        self._offsets: list[int] = []
        self.n_rows = 0
        #: How many columns the first batch has, with any vectors spread out.
        self.n_columns = 0
        self.types: set[Any] = set()
        self.nbytes = 0

    def add(self, batch: Any) -> None:
        file = self._holder.file
        with writing_temporary():
            file.seek(self.nbytes)  # since it may have been read meanwhile
            pickle.dump(batch, file, protocol=5)
            file.flush()
        self._offsets.append(self.nbytes)
        self.nbytes = file.tell()
        self.n_rows += batch.shape[0]
        self.types.add(_types_of(batch))

    def __iter__(self) -> Iterator[Any]:
        for offset in self._offsets:
            self._holder.file.seek(offset)
            yield pickle.load(self._holder.file)


class BatchTable(StreamTable):
    """A stream of the batches that each call of `batches` gives. The first one with rows settles the columns.

    `wrap` makes a table of one batch, and `is_uniform` says whether all of them have the first one's types.
    """

    is_numbered = True
    origin = Origin(holder=BATCHES)

    def __init__(
        self,
        batches: Callable[[], Iterable[Any]],
        n_rows: int,
        wrap: Callable[[Any], Table],
        *,
        is_uniform: bool = True,
    ) -> None:
        first_batch = next((batch for batch in batches() if batch.shape[0]), None)
        if first_batch is None:
            raise InputError("The batches hold no rows. If they come from an iterator, it may have been used up.")
        self._batches = batches
        self._wrap = wrap
        self._is_uniform = is_uniform
        self._first = wrap(first_batch)
        self.n_rows = n_rows
        self.n_columns = self._first.n_columns
        self.names = self._first.names
        self.notes = self._first.notes
        self.groups = self._first.groups
        self.labelled = self._first.labelled
        self.numbers_as_text = self._first.numbers_as_text
        self.id_column = self._first.id_column

    def traits(self, columns: Positions) -> Traits:
        return self._first.traits(columns)

    def numeric(self) -> Positions:
        return self._first.numeric()

    def check_numeric(self, columns: Positions) -> None:
        self._first.check_numeric(columns)

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        is_float32 = counts_as_float32(self._first.dtype(columns)) and self._is_uniform
        return np.dtype(np.float32 if is_float32 else float)

    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        """Yields the batches, with small ones joined until they hold a quarter of `size`."""
        held: list[Chunk] = []
        held_bytes = 0
        for chunk in self._chunks_of_batches(variables, labels):
            held.append(chunk)
            held_bytes += chunk.numbers.nbytes + _ANNOTATION_BYTES * len(chunk.numbers)
            if held_bytes >= size / 4:
                yield _joined_chunks(held)
                held = []
                held_bytes = 0
        if held:
            yield _joined_chunks(held)

    def _chunks_of_batches(self, variables: Positions, labels: Positions) -> Iterator[Chunk]:
        """Yields each batch that has rows, however few, with the rows' names as its counter."""
        import polars as pl

        for number, batch in enumerate(self._batches(), 1):
            if not batch.shape[0]:
                continue
            table = self._wrap(batch)
            self._check_like_first(table, number)
            table.check_numeric(variables)
            for part in table.parts(variables, labels):
                row_names = part.row_names
                if row_names is not None and not isinstance(row_names, pl.Series):  # a pandas index
                    title = str(row_names.name) if row_names.name else ""
                    row_names = pl.Series(title, row_names.tolist(), strict=False)
                yield Chunk(part.to_array(), part.labels, row_names)

    def _check_like_first(self, batch: Table, number: int) -> None:
        """Refuses a batch that has other columns than the first one, or numbers where that has labels."""
        if batch.n_columns != self.n_columns or batch.names != self.names:
            raise InputError(
                f"Batch {number} has {_describe_columns(batch)}, and the first {_describe_columns(self)}. "
                "Give all the same, in one order."
            )
        newly_numeric = np.setdiff1d(batch.numeric(), self.numeric())
        if len(newly_numeric):
            raise InputError(
                f"{self.name(newly_numeric[0])!r} holds numbers in batch {number}, but not in the first. "
                "Give it a numeric type in every batch."
            )


class FirstBatches(BatchTable):
    """The table of the batches that a spool has kept of a longer stream. `rest` gives the others, and only once."""

    def __init__(self, spool: Spool, rest: Iterator[Any], wrap: Callable[[Any], Table]) -> None:
        super().__init__(lambda: spool, spool.n_rows, wrap, is_uniform=len(spool.types) == 1)
        self._spool = spool
        self._rest = rest

    def typical_start(self, columns: Positions) -> BatchTable | None:
        """The table of just the earliest batches, if the other kept ones bring nothing new in these columns.

        They must have no gap and no infinity, and no cell far outside its column's range in the earliest.
        """
        min_rows = max(self.n_rows * tuning.TRIAL_SHARE, _ROWS_TO_A_COLUMN * self.n_columns)
        n_batches = n_rows = 0
        lowest, highest = np.full(len(columns), np.inf), np.full(len(columns), -np.inf)
        for batch in self._spool:
            is_early = n_rows <= min_rows
            if is_early:
                n_batches += 1
                n_rows += batch.shape[0]
            if not batch.shape[0]:
                continue
            low, high = self._range_of(batch, columns)
            if not (np.isfinite(low).all() and np.isfinite(high).all()):
                return None
            if is_early:
                lowest, highest = np.minimum(lowest, low), np.maximum(highest, high)
                continue
            margin = _RANGE_MARGIN * highest - _RANGE_MARGIN * lowest
            if (low < lowest - margin).any() or (high > highest + margin).any():
                return None
        if n_rows == self.n_rows:
            return None
        return BatchTable(lambda: islice(self._spool, n_batches), n_rows, self._wrap, is_uniform=self._is_uniform)

    def _range_of(self, batch: Any, columns: Positions) -> tuple[Floats, Floats]:
        """The least and the greatest cell of these columns. They are NaN if there is a gap, or the batch is unsound."""
        if type(batch) is np.ndarray and batch.dtype.kind in "iuf" and batch.shape[1] == self.n_columns:
            return batch.min(axis=0)[columns].astype(float), batch.max(axis=0)[columns].astype(float)
        try:
            table = self._wrap(batch)
            self._check_like_first(table, number=0)
            table.check_numeric(columns)
            numbers = np.concatenate([part.to_array() for part in table.parts(columns)])
        except InputError:  # which a pass will raise again, with the batch's number
            numbers = np.full((1, len(columns)), np.nan)
        return numbers.min(axis=0).astype(float), numbers.max(axis=0).astype(float)

    def with_rest_kept(self) -> Table:
        """The table of the whole stream, which is read to its end and kept. This table is then of no more use."""
        return _spooled(self._spool, self._rest, self._wrap, max_bytes=np.inf)

    def with_rest_once(self) -> BatchTable:
        """The table of the whole stream, which can be read only once. Its `n_rows` is too low."""
        return BatchTable(lambda: chain(self._spool, self._rest), self.n_rows, self._wrap, is_uniform=self._is_uniform)


def _spooled(spool: Spool, batches: Iterator[Any], wrap: Callable[[Any], Table], max_bytes: float) -> BatchTable:
    """Adds batches to the spool, and returns the table of all that it then holds."""
    for batch in batches:
        # Fewer rows would make a wide table, which is fitted and judged otherwise than the whole stream.
        is_tall = spool.n_rows > _ROWS_TO_A_COLUMN * spool.n_columns
        if spool.nbytes > max_bytes and is_tall:
            return FirstBatches(spool, chain([batch], batches), wrap)
        if not spool.n_rows and batch.shape[0]:
            spool.n_columns = wrap(batch).n_columns
        spool.add(batch)
    return BatchTable(lambda: spool, spool.n_rows, wrap, is_uniform=len(spool.types) == 1)


def _describe_columns(table: Table) -> str:
    """The number of a table's columns in words, with the first few names."""
    description = counted(table.n_columns, "column")
    if table.names:
        description += f" ({listed(table.names, 3)})"
    return description


def _joined_chunks(chunks: list[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    labels = [_joined_series(pieces) for pieces in zip(*(chunk.labels for chunk in chunks), strict=True)]
    counter = None
    if chunks[0].counter is not None:
        counter = _joined_series([chunk.counter for chunk in chunks])
    return Chunk(np.concatenate([chunk.numbers for chunk in chunks]), labels, counter)


def _joined_series(pieces: Sequence[Any]) -> Any:
    """Joins Polars series under the first one's name, in a type that holds them all."""
    import polars as pl

    if len({piece.dtype for piece in pieces}) == 1:
        joined = pl.concat(pieces)
    else:
        check_polars_can("Batches whose labels differ in type cannot be joined")
        joined = pl.concat((piece.to_frame("a") for piece in pieces), how="vertical_relaxed").to_series()
    return joined.alias(pieces[0].name)


def _as_batch(item: Any) -> Any:
    """An item of the user's iterable as a 2-D array or a frame. One row stands for a batch of one."""
    if hasattr(item, "to_frame") and hasattr(item, "index"):  # a row of a pandas frame, with its names
        return item.to_frame().T.infer_objects()
    if is_device_array(item):
        item = Device.of(item).get(item)
    if len(getattr(item, "shape", ())) == 2:
        return item
    if not _holds_several_arrays(item):
        rows = np.asarray(item)
        if rows.ndim in (1, 2):
            return np.atleast_2d(rows)
    raise InputError(
        f"A batch must be a 2-D array or a frame, and this {type(item).__name__} is not. Pick out the numbers, as "
        "in (x for x, y in loader)."
    )


def _holds_several_arrays(item: Any) -> bool:
    """Whether the item is a dict, or a sequence of arrays, as a data loader's (x, y) is."""
    if isinstance(item, list | tuple):
        return any(hasattr(entry, "shape") and entry.shape for entry in item)
    return isinstance(item, dict)


def _stacked_sparse(batches: list[Any]) -> Any:
    """The batches as one CSR matrix in memory."""
    import scipy.sparse as sp

    from pcakit._sources.sparse import SparseTable

    if len({batch.shape[1] for batch in batches}) > 1:
        raise InputError("The batches have different numbers of columns. Give all the same.")
    # SciPy joins and converts without looking at the indices, so each batch is checked as a table first.
    checked = [SparseTable(batch).matrix if sp.issparse(batch) else batch for batch in batches]
    return sp.vstack(list(map(sp.csr_array, checked)), format="csr")


def is_arrow_dataset(data: Any) -> bool:
    return hasattr(data, "count_rows") and hasattr(data, "scanner")


def batch_table(data: Any, wrap: Callable[[Any], Table], max_kept: float = np.inf) -> Table:
    """A table of the rows of data that come in batches. `wrap` makes a table of one batch.

    If dense batches come only once, and take more than `max_kept` bytes, it is a table of the `FirstBatches` alone.
    """
    if hasattr(data, "collect_batches"):
        import polars as pl

        check_polars_can("A lazy Polars frame cannot be read")
        n_rows = data.select(pl.len()).collect().item()
        return BatchTable(data.collect_batches, n_rows, wrap)
    if is_arrow_dataset(data):
        return BatchTable(lambda: data.to_batches(batch_readahead=2, fragment_readahead=1), data.count_rows(), wrap)
    items = data.to_batches() if hasattr(data, "to_batches") else data
    batches = map(_as_batch, items)
    first = next(batches, np.zeros((0, 0)))
    if hasattr(first, "nnz"):
        return wrap(_stacked_sparse([first, *batches]))
    if isinstance(data, list | tuple):
        held = [first, *batches]
        if len(held) == 1:
            return wrap(first)
        n_rows = sum(batch.shape[0] for batch in held)
        types = {_types_of(batch) for batch in held}
        return BatchTable(lambda: held, n_rows, wrap, is_uniform=len(types) == 1)
    return _spooled(Spool(), chain([first], batches), wrap, max_kept)
