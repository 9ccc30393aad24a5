"""Rows in batches: any iterable of arrays or frames, PyArrow's datasets and readers, and lazy Polars frames."""

import pickle
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import chain, count
from typing import Any

import numpy as np

from pcakit._base import InputError, Positions, counted, listed, tuning
from pcakit._base.devices import Device, is_device_array
from pcakit._base.fork import check_polars_can
from pcakit._options.clashes import BATCHES
from pcakit._sources.base import counts_as_float32
from pcakit._sources.disk import OpenFile, writing_temporary
from pcakit._sources.origin import Origin
from pcakit._sources.parsed import Chunk
from pcakit._sources.stream import StreamTable
from pcakit._sources.table import Table, Traits


def _types(batch: Any) -> Any:
    if hasattr(batch, "dtype"):
        return batch.dtype
    return tuple(batch.dtypes if hasattr(batch, "dtypes") else batch.schema.types)


class Spool:
    """Batches that may come only once, or differently each time. Many go to a nameless temporary file."""

    def __init__(self, batches: Iterable[Any]) -> None:
        self._holder = OpenFile(tempfile.SpooledTemporaryFile(tuning.SPOOLED_BYTES, prefix="pcakit-"))  # noqa: SIM115
        self._starts, self.n_rows, file = list[int](), 0, self._holder.file
        self.types: set[Any] = set()
        for batch in batches:
            self.types.add(_types(batch))
            with writing_temporary():
                self._starts.append(file.tell())
                pickle.dump(batch, file, 5)
                file.flush()
            self.n_rows += batch.shape[0]

    def __iter__(self) -> Iterator[Any]:
        for start in self._starts:
            self._holder.file.seek(start)
            yield pickle.load(self._holder.file)


class BatchTable(StreamTable):
    is_numbered = True
    origin = Origin(holder=BATCHES)

    def __init__(
        self, batches: Callable[[], Iterable[Any]], n_rows: int, wrap: Callable[[Any], Table], is_uniform: bool = True
    ) -> None:
        if (first := next((own for own in batches() if own.shape[0]), None)) is None:
            raise InputError("The batches hold no rows. If they come from an iterator, it may have been used up.")
        self._batches, self._wrap, self._first, self.n_rows = batches, wrap, wrap(first), n_rows
        self._is_uniform = is_uniform  # whether all the batches have the first one's types
        shared = "n_columns", "names", "notes", "groups", "labelled", "numbers_as_text", "id_column"
        vars(self).update({name: getattr(self._first, name) for name in shared})

    def traits(self, columns: Positions) -> Traits:
        return self._first.traits(columns)

    def numeric(self) -> Positions:
        return self._first.numeric()

    def check_numeric(self, columns: Positions) -> None:
        self._first.check_numeric(columns)

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        dtype = self._first.dtype(columns)
        return np.dtype(np.float32 if counts_as_float32(dtype) and self._is_uniform else float)

    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        run, held = list[Chunk](), 0
        for chunk in self._each(variables, labels):
            run.append(chunk)
            if (held := held + chunk.numbers.nbytes + 16 * len(chunk.numbers)) >= size / 4:
                yield _joined(run)
                run, held = [], 0
        if run:
            yield _joined(run)

    def _each(self, variables: Positions, labels: Positions) -> Iterator[Chunk]:
        import polars as pl

        for number, batch in zip(count(1), self._batches()):
            if not batch.shape[0]:
                continue
            if (table := self._wrap(batch)).n_columns != self.n_columns or table.names != self.names:
                found, wanted = (
                    counted(own.n_columns, "column") + (f" ({listed(own.names, 3)})" if own.names else "")
                    for own in (table, self)
                )
                raise InputError(
                    f"Batch {number} has {found}, and the first {wanted}. Give all the same, in one order."
                )
            if len(late := np.setdiff1d(table.numeric(), self.numeric())):
                raise InputError(
                    f"{self.name(late[0])!r} holds numbers in batch {number}, but not in the first. Give it a numeric "
                    "type in every batch."
                )
            table.check_numeric(variables)
            for part in table.parts(variables, labels):
                names = part.row_names
                if names is not None and not isinstance(names, pl.Series):
                    names = pl.Series(str(names.name or ""), names.tolist(), strict=False)
                yield Chunk(part.to_array(), part.labels, names)


def _joined(run: list[Chunk]) -> Chunk:
    import polars as pl

    def series(pieces: Sequence[Any]) -> Any:
        if len({piece.dtype for piece in pieces}) == 1:
            return pl.concat(pieces)
        check_polars_can("Batches whose labels differ in type cannot be joined")
        return pl.concat((piece.to_frame("a") for piece in pieces), how="vertical_relaxed").to_series()

    if len(run) == 1:
        return run[0]
    labels = [series(own).alias(own[0].name) for own in zip(*(chunk.labels for chunk in run), strict=True)]
    first = run[0].counter
    names = None if first is None else series([chunk.counter for chunk in run]).alias(first.name)
    return Chunk(np.concatenate([chunk.numbers for chunk in run]), labels, names)


def _as_batch(item: Any) -> Any:
    """One row stands for a batch of one."""
    if hasattr(item, "to_frame") and hasattr(item, "index"):  # a row of a pandas frame, with its names
        return item.to_frame().T.infer_objects()
    item = Device.of(item).get(item) if is_device_array(item) else item
    if len(getattr(item, "shape", ())) == 2:
        return item
    is_pair = isinstance(item, dict) or (
        isinstance(item, list | tuple) and any(hasattr(own, "shape") and own.shape for own in item)
    )
    if is_pair or (rows := np.asarray(item)).ndim not in (1, 2):
        raise InputError(
            f"A batch must be a 2-D array or a frame, and this {type(item).__name__} is not. Pick out the numbers, as "
            "in (x for x, y in loader)."
        )
    return np.atleast_2d(rows)


def batch_table(data: Any, wrap: Callable[[Any], Table]) -> Table:
    if hasattr(data, "collect_batches"):
        import polars as pl

        check_polars_can("A lazy Polars frame cannot be read")
        return BatchTable(data.collect_batches, data.select(pl.len()).collect().item(), wrap)
    if hasattr(data, "count_rows") and hasattr(data, "scanner"):
        return BatchTable(lambda: data.to_batches(batch_readahead=2, fragment_readahead=1), data.count_rows(), wrap)
    batches = map(_as_batch, data.to_batches() if hasattr(data, "to_batches") else data)
    first = next(batches, np.zeros((0, 0)))
    if hasattr(first, "nnz"):
        import scipy.sparse as sp

        from pcakit._sources.sparse import SparseTable

        held = [first, *batches]
        if len({own.shape[1] for own in held}) > 1:
            raise InputError("The batches have different numbers of columns. Give all the same.")
        # SciPy joins and converts without looking at the indices, so each batch is checked as a table first.
        checked = [SparseTable(batch).matrix if sp.issparse(batch) else batch for batch in held]
        return wrap(sp.vstack(list(map(sp.csr_array, checked)), format="csr"))
    if isinstance(data, list | tuple):
        if len(held := [first, *batches]) == 1:
            return wrap(first)
        return BatchTable(lambda: held, sum(own.shape[0] for own in held), wrap, len(set(map(_types, held))) == 1)
    spool = Spool(chain([first], batches))
    return BatchTable(lambda: spool, spool.n_rows, wrap, len(spool.types) == 1)
