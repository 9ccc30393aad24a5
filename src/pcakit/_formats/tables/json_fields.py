"""From batches of records to an Arrow file, in which each field has one type."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from pcakit._base import InputError
from pcakit._findings import advise
from pcakit._formats.tables.spelling import GAPS
from pcakit._sources.disk import writing_temporary

Record = dict[str, Any]
#: A table may have so many cells whatever it holds, and beyond that so many for each value in the file.
_FREE_CELLS = 10_000_000
_CELLS_PER_VALUE = 200


def _flattened(record: Record, prefix: str = "") -> Record:
    """The record without nested records: {"size": {"width": 1}} gets the field "size.width"."""
    if not prefix and dict not in map(type, record.values()):
        return record
    flat: Record = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def _as_array(values: list[Any]) -> Any:
    """An Arrow array of these values. It holds text if they share no type, or are lists of anything but numbers."""
    try:
        array = pa.array(values, from_pandas=True)
        holds_numbers = _innermost(array.type) in (pa.int64(), pa.float64(), pa.null())
        if holds_numbers or not pa.types.is_nested(array.type):
            return array
    except (pa.ArrowException, OverflowError):
        pass
    return pa.array([value if isinstance(value, str | None) else json.dumps(value) for value in values], pa.string())


def _innermost(arrow_type: Any) -> Any:
    """The type of the values within any depth of lists."""
    while pa.types.is_list(arrow_type):
        arrow_type = arrow_type.value_type
    return arrow_type


def _as_numbers(text: pl.Series, gaps: Sequence[str]) -> tuple[pl.Series, pl.Series]:
    """Gives the numbers in these cells, and which cells are neither a number nor a gap."""
    text = text.str.strip_chars().replace(list(gaps), None).replace({"true": "1", "false": "0"})
    numbers = text.cast(pl.Float64, strict=False)
    return numbers, numbers.is_null() & text.is_not_null()


@dataclass
class _Field:
    """What the batches so far have shown of one field."""

    types: set[Any] = field(default_factory=set)
    n_numbers: int = 0
    n_quoted: int = 0  # numbers that are written as text
    has_quoted_decimals: bool = False
    n_words: int = 0
    first_word: tuple[int, str] | None = None  # with the number of its record, from 1

    @property
    def has_lists(self) -> bool:
        return any(map(pa.types.is_list, self.types))

    def add(self, values: list[Any], n_above: int, gaps: Sequence[str]) -> Any:
        """Takes in a batch's values, which follow `n_above` records, and returns them as an Arrow array."""
        array = _as_array(values)
        if array.null_count < len(array):
            self.types.add(array.type)
        if array.type == pa.string():
            self._add_text(pl.Series(array), n_above, gaps)
            self.n_numbers += sum(type(value) in (int, float) and value == value for value in values)  # all but NaN
        elif not pa.types.is_list(array.type):
            self.n_numbers += len(array) - array.null_count
        return array

    def _add_text(self, text: pl.Series, n_above: int, gaps: Sequence[str]) -> None:
        numbers, is_word = _as_numbers(text, gaps)
        self.n_quoted += numbers.count()
        if (numbers != numbers.round()).any():
            self.has_quoted_decimals = True
        self.n_words += int(is_word.sum())
        if self.first_word is None and is_word.any():
            row = is_word.arg_true()[0]
            self.first_word = (n_above + row + 1, text[row])

    def settled_type(self, all_are_quoted: bool, name: str, key: str) -> Any:
        """The one type for all the values. Whole numbers in quotes are codes, unless the file quotes every number."""
        if not self.types:
            return pa.null()
        if pa.string() not in self.types:
            return self._common_type(name, key)
        if self.first_word and self.n_numbers >= self.n_words:
            record, word = self.first_word
            fault = f"{name!r}, record {record:,}, field {key!r}: {word[:50]!r} is not a number, as the others are."
            raise InputError(fault, advise("Correct it, or read it as a missing value with", na=word))
        holds_numbers = self.n_numbers or self.has_quoted_decimals or (all_are_quoted and self.n_quoted)
        return pa.float64() if holds_numbers and not self.n_words else pa.string()

    def _common_type(self, name: str, key: str) -> Any:
        """The type that holds the values of every batch, where none is text."""
        if len(self.types) > 1 and not self.has_lists:
            return pa.float64()
        try:
            schemas = [pa.schema({key: arrow_type}) for arrow_type in self.types]
            unified = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException:
            raise InputError(f"In {name!r}, only some values of {key!r} are lists. Make the others null.") from None
        return unified[0].type


class _Fields:
    """What the batches so far have shown of all the fields of the file `name`."""

    def __init__(self, name: str, gaps: Sequence[str]) -> None:
        self._name = name
        self._gaps = gaps
        self._by_key: dict[str, _Field] = {}
        self._n_values = 0
        self.n_rows = 0

    def add(self, records: list[Record]) -> Any:
        """Takes in some flat records, and returns them as an Arrow batch with the fields and types that they have."""
        keys = dict.fromkeys(key for record in records for key in record)
        self._by_key |= {key: _Field() for key in keys if key not in self._by_key}
        n_above = self.n_rows
        self.n_rows += len(records)
        self._n_values += sum(map(len, records))

        n_fields = len(self._by_key)
        if self.n_rows * n_fields > max(_FREE_CELLS, _CELLS_PER_VALUE * self._n_values):
            raise InputError(
                f"The records of {self._name!r} have {n_fields:,} different fields, and each has few of them. "
                "Save them as a sparse matrix, in LIBSVM's format or as .npz."
            )
        arrays = {}
        for key in keys:
            values = [record.get(key) for record in records]
            arrays[key] = self._by_key[key].add(values, n_above, self._gaps)
        return pa.record_batch(arrays)

    def settled_types(self) -> dict[str, Any]:
        """The type of each field, by its key. A null in place of a nested record is no field of its own."""
        all_are_quoted = not any(seen.n_numbers or seen.has_lists for seen in self._by_key.values())
        parents: set[str] = set()
        for key in self._by_key:
            parents.update(key[:end] for end, character in enumerate(key) if character == ".")
        return {
            key: seen.settled_type(all_are_quoted, self._name, key)
            for key, seen in self._by_key.items()
            if seen.types or key not in parents
        }


def _converted(batch: Any, key: str, arrow_type: Any, gaps: Sequence[str]) -> Any:
    """A batch's field in the type that it has in the whole file."""
    if key not in batch.schema.names or batch[key].null_count == len(batch):
        return pa.nulls(len(batch), arrow_type)
    array = batch[key]
    if array.type == pa.string() and arrow_type == pa.float64():
        numbers, _ = _as_numbers(pl.Series(array), gaps)
        return numbers.to_arrow()
    if pa.types.is_list(array.type) and arrow_type == pa.string():
        return pa.array([None if value is None else json.dumps(value) for value in array.to_pylist()], arrow_type)
    return array.cast(arrow_type, safe=False)


def write_arrow(batches: Iterable[list[Record]], path: Path, name: str, na: Sequence[str]) -> int:
    """Writes the records to an Arrow file, and returns the number of rows. Only one batch is in memory at a time."""
    gaps = ("", *GAPS, *na)
    fields = _Fields(name, gaps)
    spooled: list[Path] = []
    with writing_temporary():
        # Each batch goes to a file of its own, since the types are known only after the last.
        for nested in batches:
            records = [record for record in map(_flattened, nested) if record]
            if not records:
                continue
            batch = fields.add(records)
            batch_path = path.with_suffix(f".{len(spooled)}")
            spooled.append(batch_path)
            with pa.ipc.new_stream(str(batch_path), batch.schema) as writer:
                writer.write(batch)

        types = fields.settled_types()
        with pa.ipc.new_file(str(path), pa.schema(types)) as writer:
            for batch_path in spooled:
                batch = pa.ipc.open_stream(batch_path.read_bytes()).read_next_batch()
                arrays = {key: _converted(batch, key, arrow_type, gaps) for key, arrow_type in types.items()}
                writer.write(pa.record_batch(arrays))
                batch_path.unlink()
    return fields.n_rows
