"""Columns that hold a vector in each row, as embeddings do; and the index that pandas leaves in an Arrow table."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pcakit._base import Array, InputError, Positions
from pcakit._findings import advise
from pcakit._sources.table import distinct, is_index_name

#: So many rows that are not null settle a vector's length.
SAMPLED_ROWS = 1000
#: Those are sought among so many first rows.
_SEARCHED_ROWS = 50 * SAMPLED_ROWS
#: The share of them that must have that length, if the entries are floats.
_AGREEING_SHARE = 0.9


class Vector(NamedTuple):
    """The length of the vectors in a column, and the float type that holds their entries."""

    length: int
    dtype: np.dtype[Any]


def is_number(arrow_type: Any) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(arrow_type) for test in tests)


def float_type(arrow_type: Any) -> np.dtype[Any]:
    """NumPy's float type for the numbers of an Arrow type."""
    if arrow_type == pa.float16():
        return np.dtype(np.float16)
    if arrow_type == pa.float32():
        return np.dtype(np.float32)
    return np.dtype(np.float64)


def is_list(arrow_type: Any) -> bool:
    """Whether an Arrow type is any sort of list, or a tensor that is stored as one."""
    stored_type = getattr(arrow_type, "storage_type", arrow_type)
    return bool(pa.types.is_nested(stored_type) and hasattr(stored_type, "value_type"))


def _flattened(lists: Any) -> tuple[Any, Array]:
    """The entries of lists of any depth, and how many each row has."""
    if hasattr(lists, "combine_chunks") and lists.num_chunks != 1:
        lists = lists.combine_chunks()
    if hasattr(lists, "chunk"):
        lists = lists.chunk(0)
    row_bounds = np.arange(len(lists) + 1)  # among the items at the depth that has been reached
    while is_list(lists.type):
        lists = getattr(lists, "storage", lists)
        lengths = lists.value_lengths().fill_null(0).to_numpy()
        row_bounds = np.r_[0, lengths.cumsum()][row_bounds]
        lists = lists.flatten()
    return lists, np.diff(row_bounds)


def vector_in(sample: Any) -> Vector | None:
    """The vectors that a column's first values show, if they are lists of numbers and nearly all of one length."""
    if not is_list(sample.type):
        return None
    entries, lengths = _flattened(sample[:_SEARCHED_ROWS].drop_null()[:SAMPLED_ROWS])
    if len(lengths):
        length, count = Counter(lengths.tolist()).most_common(1)[0]
    else:  # all are null, but the type may declare a length
        length = getattr(sample.type, "list_size", 0)
        count = 0
    # Whole numbers are often tokens or tags, so then every list must have the same length.
    needed_share = _AGREEING_SHARE if pa.types.is_floating(entries.type) else 1
    if length and count >= needed_share * len(lengths) and is_number(entries.type):
        return Vector(length, float_type(entries.type))
    return None


def as_matrix(lists: Any, vector: Vector, name: str, rows: Sequence[int], where: str = "The data") -> Array:
    """A column of lists as a matrix, with a row of NaN for a null.

    An error calls the column `name`, its table `where`, and a row by its number in `rows`.
    """
    if not is_list(lists.type):  # every one is null
        return np.full((len(lists), vector.length), np.nan, vector.dtype)
    entries, lengths = _flattened(lists)
    is_present = np.asarray(lists.is_valid())
    misfits = np.flatnonzero(is_present & (lengths != vector.length))
    if len(misfits):
        raise InputError(
            f"{where}, row {rows[misfits[0]]} (counting from 0), has {lengths[misfits[0]]:,} numbers in {name!r}, "
            f"where others have {vector.length:,}. Make that vector null.",
            advise("Or use", exclude=name),
        )
    values = entries.cast(pa.from_numpy_dtype(vector.dtype), safe=False).to_numpy(zero_copy_only=False)
    if is_present.all():
        return np.asarray(values.reshape(-1, vector.length))
    matrix = np.full((len(lists), vector.length), np.nan, vector.dtype)
    matrix[is_present] = values.reshape(-1, vector.length)
    return matrix


class FieldColumns(NamedTuple):
    """The columns, among some chosen ones, that come from one field."""

    field: int
    positions: Positions | slice  # among the chosen columns
    entries: Positions | slice  # in the field's vectors


class Expansion:
    """Spreads a table's fields into columns: one for each entry of a vector, and one for any other field."""

    def __init__(self, names: Sequence[str], vectors: dict[int, Vector]) -> None:
        self.vectors = vectors
        widths = [vectors[field].length if field in vectors else 1 for field in range(len(names))]
        #: The first column of each field, and then the number of columns.
        self.starts = np.r_[0, np.cumsum(widths)].astype(int)
        #: The field of each column.
        self.fields = np.repeat(np.arange(len(names)), widths)
        column_names = []
        for field, name in enumerate(names):
            if field in vectors:
                column_names += [f"{name}_{entry}" for entry in range(widths[field])]
            else:
                column_names.append(name)
        self.names, self.notes = distinct(column_names)
        self.groups = {names[field]: range(self.starts[field], self.starts[field + 1]) for field in vectors}

    def by_field(self, columns: Positions) -> Iterable[FieldColumns]:
        """Yields each field that any of these columns comes from."""
        if not len(columns):
            return
        fields = self.fields[columns]
        order = np.argsort(fields, kind="stable")
        field_changes = np.flatnonzero(np.diff(fields[order])) + 1
        for positions in np.split(order, field_changes):
            field = int(fields[positions[0]])
            entries = columns[positions] - self.starts[field]
            yield FieldColumns(field, _as_slice(positions), _as_slice(entries))


def _as_slice(positions: Positions) -> Positions | slice:
    """The positions as a slice if they are neighbours in order, and otherwise as they are."""
    if (np.diff(positions) == 1).all():
        return slice(positions[0], positions[-1] + 1)
    return positions


def pandas_index(schema: Any) -> tuple[list[int], tuple[str, range] | None]:
    """The fields that hold a pandas index; and the name and values of a range index, which is stored as its ends."""
    metadata = schema.pandas_metadata
    levels = metadata.get("index_columns", []) if metadata else []
    fields = [field for field, name in enumerate(schema.names) if name in levels or is_index_name(name)]
    for level in levels:
        if isinstance(level, dict):
            name = str(level["name"]) if level["name"] else "row"
            return fields, (name, range(level["start"], level["stop"], level["step"]))
    return fields, None
