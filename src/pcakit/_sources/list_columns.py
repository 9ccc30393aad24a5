"""Columns that hold a vector in each row, as embeddings do; and the index that pandas leaves in an Arrow table."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pcakit._base import Array, InputError, Positions
from pcakit._findings import advise
from pcakit._sources.table import distinct, is_index_name

#: The rows that settle a vector's length, and the share of them that must have it.
SAMPLED_ROWS, _AGREEING = 1000, 0.9


class Vector(NamedTuple):
    length: int
    dtype: np.dtype[Any]


def is_number(kind: Any) -> bool:
    types = pa.types
    return any(test(kind) for test in (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean))


def float_type(kind: Any) -> np.dtype[Any]:
    return np.dtype("f2" if kind == pa.float16() else "f4" if kind == pa.float32() else "f8")


def is_list(kind: Any) -> bool:
    kind = getattr(kind, "storage_type", kind)  # of a tensor
    return bool(pa.types.is_nested(kind) and hasattr(kind, "value_type"))


def _flattened(lists: Any) -> tuple[Any, Array]:
    """The entries of lists of any depth, and how many each row has."""
    lists = lists.combine_chunks() if hasattr(lists, "combine_chunks") and lists.num_chunks != 1 else lists
    lists = lists.chunk(0) if hasattr(lists, "chunk") else lists
    ends = np.arange(len(lists) + 1)
    while is_list(lists.type):
        lists = getattr(lists, "storage", lists)
        ends = np.r_[0, lists.value_lengths().fill_null(0).to_numpy().cumsum()][ends]
        lists = lists.flatten()
    return lists, np.diff(ends)


def vector_in(sample: Any) -> Vector | None:
    """From a column's first values. None unless they are lists of numbers, nearly all of one length."""
    if not is_list(sample.type):
        return None
    entries, lengths = _flattened(sample[: 50 * SAMPLED_ROWS].drop_null()[:SAMPLED_ROWS])
    length, count = Counter(lengths.tolist() or [getattr(sample.type, "list_size", 0)]).most_common(1)[0]
    agreeing = _AGREEING if pa.types.is_floating(entries.type) else 1  # whole numbers are often tokens or tags
    is_vector = length and count >= agreeing * len(lengths) and is_number(entries.type)
    return Vector(length, float_type(entries.type)) if is_vector else None


def as_matrix(lists: Any, vector: Vector, name: str, rows: Sequence[int], where: str = "The data") -> Array:
    """With a row of NaN for a null. `rows` are their numbers in the table."""
    if not is_list(lists.type):  # every one is null
        return np.full((len(lists), vector.length), np.nan, vector.dtype)
    (entries, lengths), present = _flattened(lists), np.asarray(lists.is_valid())
    if len(odd := np.flatnonzero(present & (lengths != vector.length))):
        found = f"{where}, row {rows[odd[0]]} (counting from 0), has {lengths[odd[0]]:,} numbers in {name!r}, where"
        raise InputError(
            f"{found} others have {vector.length:,}. Make that vector null.", advise("Or use", exclude=name)
        )
    values = entries.cast(pa.from_numpy_dtype(vector.dtype), safe=False).to_numpy(zero_copy_only=False)
    if present.all():
        return np.asarray(values.reshape(-1, vector.length))
    matrix = np.full((len(lists), vector.length), np.nan, vector.dtype)
    matrix[present] = values.reshape(-1, vector.length)
    return matrix


class Expansion:
    """A table's fields as its columns: one for each entry of a vector."""

    def __init__(self, names: Sequence[str], vectors: dict[int, Vector]) -> None:
        self.vectors, sizes = vectors, [vectors[at].length if at in vectors else 1 for at in range(len(names))]
        self.starts, self.fields = np.r_[0, np.cumsum(sizes)].astype(int), np.repeat(np.arange(len(names)), sizes)
        own = (
            [f"{name}_{entry}" for entry in range(sizes[at])] if at in vectors else [name]
            for at, name in enumerate(names)
        )
        self.names, self.notes = distinct([name for names in own for name in names])
        self.groups = {names[at]: range(self.starts[at], self.starts[at + 1]) for at in vectors}

    def by_field(self, columns: Positions) -> Iterable[tuple[int, Positions | slice, Positions | slice]]:
        """Each field among these columns, with their places among them and their entries in it."""
        fields = self.fields[columns]
        order = np.argsort(fields, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(fields[order])) + 1) if len(columns) else ():
            field = int(fields[places[0]])
            yield field, _as_slice(places), _as_slice(columns[places] - self.starts[field])


def _as_slice(positions: Positions) -> Positions | slice:
    return slice(positions[0], positions[-1] + 1) if (np.diff(positions) == 1).all() else positions


def pandas_index(schema: Any) -> tuple[list[int], tuple[str, range] | None]:
    """The fields that hold it; or the name and the values of a range, which is stored only as its ends."""
    stored = (schema.pandas_metadata or {}).get("index_columns", [])
    fields = [at for at, name in enumerate(schema.names) if name in stored or is_index_name(name)]
    ranges = ((own["name"], range(own["start"], own["stop"], own["step"])) for own in stored if isinstance(own, dict))
    return fields, next(((str(name or "row"), values) for name, values in ranges), None)
