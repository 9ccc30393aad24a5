"""From batches of records to an Arrow file, in which each field has one type."""

import json
from collections.abc import Iterable, Iterator, Sequence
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
#: Beyond so many cells, a table may have at most so many for each value in the file.
_ANY_CELLS, _MOST_CELLS_A_VALUE = 10_000_000, 200


def _flattened(record: Record, prefix: str = "") -> Record:
    """{"size": {"width": 1}} has the field "size.width"."""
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
    """Values that share no type are kept as text. So are lists of anything but numbers."""
    try:
        array = pa.array(values, from_pandas=True)
        if _innermost(array.type) in (pa.int64(), pa.float64(), pa.null()) or not pa.types.is_nested(array.type):
            return array
    except (pa.ArrowException, OverflowError):
        pass
    return pa.array([value if isinstance(value, str | None) else json.dumps(value) for value in values], pa.string())


def _innermost(kind: Any) -> Any:
    return _innermost(kind.value_type) if pa.types.is_list(kind) else kind


def _as_numbers(text: pl.Series, gaps: Sequence[str]) -> tuple[pl.Series, pl.Series]:
    """The numbers, and which cells are neither a number nor a gap."""
    text = text.str.strip_chars().replace(list(gaps), None).replace({"true": "1", "false": "0"})
    numbers = text.cast(pl.Float64, strict=False)
    return numbers, numbers.is_null() & text.is_not_null()


@dataclass
class _Field:
    """What the batches so far have shown of it."""

    types: set[Any] = field(default_factory=set)
    n_numbers: int = 0
    n_quoted: int = 0  # numbers that are written as text
    has_quoted_decimals: bool = False
    n_words: int = 0
    first_word: tuple[int, str] | None = None  # with its record, from 1

    def add(self, values: list[Any], n_above: int, gaps: Sequence[str]) -> Any:
        array = _as_array(values)
        if array.null_count < len(array):
            self.types.add(array.type)
        if array.type == pa.string():
            self._add_text(pl.Series(array), n_above, gaps)
            self.n_numbers += sum(type(value) in (int, float) and value == value for value in values)
        elif not pa.types.is_list(array.type):
            self.n_numbers += len(array) - array.null_count
        return array

    def _add_text(self, text: pl.Series, n_above: int, gaps: Sequence[str]) -> None:
        numbers, is_word = _as_numbers(text, gaps)
        self.n_quoted += numbers.count()
        self.has_quoted_decimals |= bool((numbers != numbers.round()).any())
        self.n_words += int(is_word.sum())
        if self.first_word is None and is_word.any():
            row = is_word.arg_true()[0]
            self.first_word = n_above + row + 1, text[row]

    def settled_type(self, all_are_quoted: bool, name: str, key: str) -> Any:
        """Whole numbers in quotes are codes, unless the file quotes every number."""
        if not self.types:
            return pa.null()
        if pa.string() not in self.types:
            return self._common_type(name, key)
        if self.first_word and self.n_numbers >= self.n_words:
            record, word = self.first_word
            found = f"{name!r}, record {record:,}, field {key!r}: {word[:50]!r} is not a number, as the others are."
            raise InputError(found, advise("Correct it, or read it as a missing value with", na=word))
        holds_numbers = self.n_numbers or self.has_quoted_decimals or (all_are_quoted and self.n_quoted)
        return pa.float64() if holds_numbers and not self.n_words else pa.string()

    def _common_type(self, name: str, key: str) -> Any:
        if len(self.types) > 1 and not any(map(pa.types.is_list, self.types)):
            return pa.float64()
        try:
            return pa.unify_schemas([pa.schema({key: kind}) for kind in self.types], promote_options="permissive")[
                0
            ].type
        except pa.ArrowException:
            raise InputError(f"In {name!r}, only some values of {key!r} are lists. Make the others null.") from None


def _converted(batch: Any, key: str, kind: Any, gaps: Sequence[str]) -> Any:
    if key not in batch.schema.names or batch[key].null_count == len(batch):
        return pa.nulls(len(batch), kind)
    array = batch[key]
    if array.type == pa.string() and kind == pa.float64():
        return _as_numbers(pl.Series(array), gaps)[0].to_arrow()
    if pa.types.is_list(array.type) and kind == pa.string():
        return pa.array([None if value is None else json.dumps(value) for value in array.to_pylist()], kind)
    return array.cast(kind, safe=False)


def _typed_alone(
    batches: Iterable[list[Record]], fields: dict[str, _Field], name: str, gaps: Sequence[str]
) -> Iterator[Any]:
    """Each batch with the fields and types that it has by itself, which `fields` gathers."""
    n_rows = n_values = 0
    for batch in batches:
        records = [flat for flat in map(_flattened, batch) if flat]
        keys = dict.fromkeys(key for record in records for key in record)
        fields |= {key: _Field() for key in keys if key not in fields}
        n_values += sum(map(len, records))
        if (n_rows + len(records)) * len(fields) > max(_ANY_CELLS, _MOST_CELLS_A_VALUE * n_values):
            raise InputError(
                f"The records of {name!r} have {len(fields):,} different fields, and each has few of them. "
                "Save them as a sparse matrix, in LIBSVM's format or as .npz."
            )
        if records:
            columns = {key: fields[key].add([record.get(key) for record in records], n_rows, gaps) for key in keys}
            yield pa.record_batch(columns)
        n_rows += len(records)


def _without_parents(fields: dict[str, _Field]) -> dict[str, _Field]:
    """A null in place of a nested record is no field of its own."""
    parents = {key[:at] for key in fields for at, character in enumerate(key) if character == "."}
    return {key: found for key, found in fields.items() if found.types or key not in parents}


def write_arrow(batches: Iterable[list[Record]], path: Path, name: str, na: Sequence[str]) -> int:
    """Returns the number of rows. Only one batch is in memory at a time."""
    gaps, n_rows = ("", *GAPS, *na), 0
    fields: dict[str, _Field] = {}
    parts: list[Path] = []
    with writing_temporary():
        for batch in _typed_alone(batches, fields, name, gaps):
            parts.append(path.with_suffix(f".{len(parts)}"))
            with pa.ipc.new_stream(str(parts[-1]), batch.schema) as writer:
                writer.write(batch)
            n_rows += len(batch)
        all_are_quoted = not any(
            found.n_numbers or any(map(pa.types.is_list, found.types)) for found in fields.values()
        )
        types = {key: found.settled_type(all_are_quoted, name, key) for key, found in _without_parents(fields).items()}
        with pa.ipc.new_file(str(path), pa.schema(types)) as writer:
            for part in parts:
                batch = pa.ipc.open_stream(part.read_bytes()).read_next_batch()
                writer.write(pa.record_batch({key: _converted(batch, key, kind, gaps) for key, kind in types.items()}))
                part.unlink()
    return n_rows
