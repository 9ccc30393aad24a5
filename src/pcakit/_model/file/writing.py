"""Writing a model file."""

import json
from typing import IO, Any

import numpy as np

from pcakit._base import DEFAULT_MEMORY, Floats, Positions
from pcakit._model.compact import columns_in_use
from pcakit._model.file.keys import (
    BARE_FIELDS,
    BULK_PREFIX,
    FORMAT_VERSION,
    KEYS_OF_BULK,
    MEMBER_KEYS,
    RECORD_KEYS,
    step_key,
)
from pcakit._model.file.narrowing import narrowed
from pcakit._model.file.shapes import flattened_shape
from pcakit._model.file.summaries import flattened_dependence, flattened_rows
from pcakit._model.result import Result, Turn
from pcakit._options.spelling import on_command


def write_model(file: IO[bytes], result: Result, turn: Turn | None = None) -> None:
    """Writes the model, with its rotation and its model of the bulk if it has those."""
    in_use = columns_in_use(result)
    flat = _flattened(result, result.components if in_use is None else in_use.components)
    if turn is not None:
        flat |= {f"rotation.{name}": value for name, value in turn._asdict().items()}
    flat |= _flattened_bulk(result, slice(None) if in_use is None else in_use.columns)
    if in_use is not None:
        flat = narrowed(flat, in_use.columns, len(result.mean))
    if result.layout.shape is not None:
        flat |= flattened_shape(result.layout.shape)
    if flat["training.memory"] == DEFAULT_MEMORY:  # which is this machine's
        flat["training.memory"] = None

    arrays: dict[str, Any] = {key: value for key, value in flat.items() if isinstance(value, np.ndarray)}
    header = {"format_version": FORMAT_VERSION} | {key: value for key, value in flat.items() if key not in arrays}
    header_bytes = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(file, pcakit=header_bytes, **arrays)


def _flattened(result: Result, components: Floats) -> dict[str, Any]:
    """The values of one model by their keys, with the entries of its components that are to be stored."""
    flat = {name: components if name == "components" else getattr(result, name) for name in BARE_FIELDS}
    flat["steps"] = [step.name for step in result.steps]
    flat["notes"] = result.all_findings
    flat["findings"] = [[finding.code, finding.level, on_command(finding)] for finding in result.all_findings]
    for step in result.steps:
        flat |= {step_key(step.name, name): getattr(step, name) for name in step.saved}
    for record, keys in RECORD_KEYS.items():
        flat |= _fields_by_key(getattr(result, record), keys)
    if result.members:
        flat |= _fields_by_key(result.members, MEMBER_KEYS)

    # The steps hold these two already.
    del flat["layout.keep"], flat["layout.coding"]
    # The sample of rows is never stored, but only its summaries.
    del flat["spectrum.rows"], flat["spectrum.patterns"]
    spectrum = result.spectrum
    if spectrum.rows is not None:
        flat |= flattened_rows(spectrum.rows.stored(result.n_components))
    if spectrum.patterns is not None:
        flat |= flattened_dependence(spectrum.patterns.dependence, result.n_components)
    return flat


def _fields_by_key(record: Any, keys: dict[str, str]) -> dict[str, Any]:
    return {key: getattr(record, name) for name, key in keys.items()}


def _flattened_bulk(result: Result, columns: Positions | slice) -> dict[str, Any]:
    """The values that the model of the bulk does not share with the fit. It is empty if there is no such model."""
    patterns = result.spectrum.patterns
    if patterns is None or patterns.bulk is None:
        return {}
    bulk = patterns.bulk.leading(min(result.n_components, patterns.bulk.n_components))
    flat = _flattened(bulk, bulk.components[:, columns])
    return {BULK_PREFIX + key: value for key, value in flat.items() if key.startswith(KEYS_OF_BULK)}
