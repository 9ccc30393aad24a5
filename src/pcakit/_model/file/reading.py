"""Opening a model file, which may be of an earlier format, damaged, or no model at all."""

import io
import json
import math
import zipfile
import zlib
from dataclasses import replace
from typing import IO, Any

import numpy as np

from pcakit._base import DEFAULT_MEMORY, InputError, check_fits_in_memory
from pcakit._base.copying import copy_with
from pcakit._base.message import Spelt
from pcakit._compat import migrated
from pcakit._findings import Finding, Level
from pcakit._model.compact import CompactResult
from pcakit._model.file import narrowing
from pcakit._model.file.keys import (
    BARE_FIELDS,
    BULK_PREFIX,
    FORMAT_VERSION,
    KEYS_OF_BULK,
    MEMBER_KEYS,
    RECORD_KEYS,
    RECORDS,
    step_key,
)
from pcakit._model.file.shapes import parted_from_shape
from pcakit._model.file.summaries import stored_dependence, stored_rows
from pcakit._model.file.validity import READING, fault_of_model, fault_of_turn, fault_of_values
from pcakit._model.result import Members, Result, StoredPatterns, Turn
from pcakit._model.spectrum import sample_of
from pcakit._model.summaries.row_summary import StoredRows
from pcakit._prepare import STEPS
from pcakit._prepare.pipeline import Pipeline
from pcakit._shapes.shape import Shape

_HEADER = "pcakit.npy"
#: What a damaged archive can raise, and what values of the wrong sort or shape can.
_ARCHIVE_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, OSError
_VALUE_ERRORS = ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError
_DAMAGE = _ARCHIVE_ERRORS + _VALUE_ERRORS


def read_file(file: str | IO[bytes], called: str) -> tuple[Result, Turn | None]:
    """The model in a file, and its rotation if it has one. Messages name the file as `called`."""
    try:
        flat, shape = parted_from_shape(migrated(_contents(file, called)))
        flat = {key: tuple(value) if isinstance(value, list) else value for key, value in flat.items()}
        _check_known(flat, called)
        if narrowing.COLUMNS in flat:
            flat = narrowing.widened(flat, called)
        of_fit, of_bulk = _parted_from_bulk(flat)
        bulk = None if of_bulk is None else _checked_result(of_bulk, called, shape, bulk=None)
        result = _checked_result(of_fit, called, shape, bulk=bulk)
        return result, _checked_turn(of_fit, called, result.n_components)
    except (InputError, PermissionError):
        raise
    except _DAMAGE:
        raise InputError(
            f"{called} is not a pcakit model, or is cut short or damaged. Save or copy it again."
        ) from None


# From the archive to keys and values


def _contents(file: str | IO[bytes], called: str) -> dict[str, Any]:
    """The header's values and the arrays, by their keys."""
    with zipfile.ZipFile(file) as archive:
        check_fits_in_memory(2 * sum(member.file_size for member in archive.infolist()), f"Opening {called}")
        header: dict[str, Any] = json.loads(_array(archive, _HEADER).tobytes())
        version = header["format_version"]
        if version > FORMAT_VERSION:
            raise InputError(
                f"{called} is in model format {version}, and this pcakit reads up to {FORMAT_VERSION}. Upgrade pcakit."
            )
        members = [member for member in archive.namelist() if member != _HEADER]
        return header | {member.removesuffix(".npy"): _array(archive, member) for member in members}


def _array(archive: zipfile.ZipFile, member: str) -> Any:
    # Reading the member whole checks its CRC before anything is parsed.
    content = archive.read(member)
    stream = io.BytesIO(content)
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if math.prod(shape) * dtype.itemsize > len(content):  # NumPy would ask for the memory first
        raise ValueError(f"{member} cannot have the shape {shape}")
    return npy.read_array(io.BytesIO(content), allow_pickle=False)


def _check_known(flat: dict[str, Any], called: str) -> None:
    """Refuses a file that prepares or reads rows in a way which only a later release knows."""
    step_names = {step_class.name for step_class in STEPS}
    step_keys = {step_key(step_class.name, name) for step_class in _step_classes(flat) for name in step_class.saved}
    unknown = [f"the step {name!r}" for name in flat["steps"] if name not in step_names]
    unknown += [repr(key) for key in flat if key.startswith("steps.") and key not in step_keys]
    unknown += [f"the way of reading {name!r}" for name in flat["layout.reading"] if name not in READING]
    if unknown:
        raise InputError(f"{called} needs {unknown[0]}, which this pcakit does not know. Upgrade pcakit.")


def _parted_from_bulk(flat: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """All the values of the fit, and all those of the model of the bulk if there is one."""
    of_fit = {key: value for key, value in flat.items() if not key.startswith(BULK_PREFIX)}
    of_bulk = {key.removeprefix(BULK_PREFIX): value for key, value in flat.items() if key.startswith(BULK_PREFIX)}
    if not of_bulk:
        return of_fit, None
    shared = {key: value for key, value in of_fit.items() if not key.startswith(KEYS_OF_BULK)}
    return of_fit, shared | of_bulk


# From keys and values to a model


def _refuse(fault: str | None, called: str) -> None:
    if fault:
        raise InputError(f"{called} is damaged: it has {fault}. Copy it again, or refit it.")


def _checked_result(flat: dict[str, Any], called: str, shape: Shape | None, bulk: Result | None) -> Result:
    """The model that these values describe, once they are found to be possible."""
    _refuse(fault_of_values(flat), called)
    result = _assembled(flat, shape)
    _refuse(fault_of_model(result), called)
    dependence = stored_dependence(flat, result.n_components)
    patterns = None if dependence is None else StoredPatterns(dependence, bulk)
    spectrum = replace(result.spectrum, rows=_row_summaries(flat, result), patterns=patterns)
    return copy_with(result, spectrum=spectrum)


def _checked_turn(flat: dict[str, Any], called: str, n_components: int) -> Turn | None:
    if "rotation.matrix" not in flat:
        return None
    turn = Turn(**{name: flat[f"rotation.{name}"] for name in Turn._fields if f"rotation.{name}" in flat})
    _refuse(fault_of_turn(turn, n_components), called)
    return turn


def _assembled(flat: dict[str, Any], shape: Shape | None) -> Result:
    """The model that these values describe, as yet without the summaries of its rows."""
    steps = _pipeline(flat)
    flat = flat | {
        "layout.keep": steps.keep,
        "layout.coding": steps.coding,
        "spectrum.rows": None,
        "spectrum.patterns": None,
        "training.memory": min(flat["training.memory"] or np.inf, DEFAULT_MEMORY),
    }
    fields = {name: flat[name] for name in BARE_FIELDS}
    for record, record_class in RECORDS.items():
        fields[record] = record_class(**_fields_by_name(flat, RECORD_KEYS[record]))
    fields["layout"] = replace(fields["layout"], shape=shape)
    if "members.ids" in flat:
        fields["members"] = Members(**_fields_by_name(flat, MEMBER_KEYS))
    findings = tuple(
        Finding(code, Level(level), Spelt(in_python, on_command))
        for in_python, (code, level, on_command) in zip(flat["notes"], flat["findings"], strict=True)
    )
    if narrowing.COLUMNS in flat:
        return CompactResult.of(flat[narrowing.COLUMNS], findings=findings, steps=steps, **fields)
    return Result(findings=findings, steps=steps, **fields)


def _fields_by_name(flat: dict[str, Any], keys: dict[str, str]) -> dict[str, Any]:
    return {name: flat[key] for name, key in keys.items()}


def _step_classes(flat: dict[str, Any]) -> list[Any]:
    """The classes of the steps that the file names, in the order of a pipeline."""
    return [step_class for step_class in STEPS if step_class.name in flat["steps"]]


def _pipeline(flat: dict[str, Any]) -> Pipeline:
    step_classes = _step_classes(flat)
    steps = Pipeline(
        step_class(**{name: flat[step_key(step_class.name, name)] for name in step_class.saved})
        for step_class in step_classes
    )
    lacks_standard = any(step_class.is_standard and step_class not in step_classes for step_class in STEPS)
    if flat["steps"] != tuple(step.name for step in steps) or lacks_standard:
        raise ValueError("steps are missing, or out of order")
    return steps


def _row_summaries(flat: dict[str, Any], result: Result) -> StoredRows | None:
    """The summaries of the sampled rows. Up to format 3, a file held those rows themselves."""
    if flat["format_version"] >= 4:
        return stored_rows(flat, result.n_components)
    squares = flat["spectrum.row_squares"]
    shares = flat["spectrum.row_shares"]
    if squares.shape != (len(shares), result.n_components + 1) or not shares.all():
        raise ValueError("the sample of rows does not fit")
    sample = sample_of(result, lambda: (squares, shares)) if len(shares) else None
    return None if sample is None else sample.stored(result.n_components)
