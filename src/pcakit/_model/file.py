"""The model file: an `.npz` archive of plain arrays and one JSON header. docs/model-file.md specifies it."""

import io
import json
import math
import zipfile
import zlib
from dataclasses import fields, replace
from typing import IO, Any

import numpy as np

from pcakit._base import DEFAULT_MEMORY, InputError, check_fits_in_memory
from pcakit._base.message import Spelt
from pcakit._compat import migrated
from pcakit._findings import Finding, Level
from pcakit._model.columns import Layout
from pcakit._model.result import Accuracy, Members, Result, Spectrum, StoredPatterns, Training, Turn
from pcakit._model.row_summary import StoredRows
from pcakit._model.spectrum import sample_of
from pcakit._model.summary_file import flattened, flattened_dependence, stored_dependence, stored_rows
from pcakit._model.validity import READING, fault_of_model, fault_of_turn, fault_of_values
from pcakit._options.spelling import on_command
from pcakit._prepare import STEPS
from pcakit._prepare.pipeline import Pipeline

FORMAT_VERSION = 4
_OWN = "components", "explained_variance", "total_variance", "n_samples"
_PARTS = {"accuracy": Accuracy, "training": Training, "layout": Layout, "spectrum": Spectrum}
_KEYS = {part: {field.name: f"{part}.{field.name}" for field in fields(kind)} for part, kind in _PARTS.items()}
#: A model of the bulk has its own values of the keys that start so, and shares the others.
_BULK = "bulk."
_OF_BULK = (
    *(*_OWN, "accuracy.residuals", "spectrum.", "rows.", "dependence."),
    *("steps.fill.values", "steps.center.mean", "steps.scale.divisors"),
    *("training.deviation", "training.variance", "training.ddof", "training.weight", "training.fault_share"),
)
_MEMBER_KEYS = {field.name: f"members.{field.name}" for field in fields(Members)}
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError),
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError),
)


def _flattened(model: Result) -> dict[str, Any]:
    flat = {name: getattr(model, name) for name in _OWN} | {"steps": [step.name for step in model.steps]}
    flat["notes"] = model.findings
    flat["findings"] = [[finding.code, finding.level, on_command(finding)] for finding in model.findings]
    flat |= {f"steps.{step.name}.{name}": getattr(step, name) for step in model.steps for name in step.saved}
    flat |= {key: getattr(getattr(model, part), name) for part in _PARTS for name, key in _KEYS[part].items()}
    if model.members:
        flat |= {key: getattr(model.members, name) for name, key in _MEMBER_KEYS.items()}
    del flat["layout.keep"], flat["layout.coding"]  # which are the steps'
    del flat["spectrum.rows"], flat["spectrum.patterns"]
    if rows := model.spectrum.rows:
        flat |= flattened(rows.stored(model.n_components))
    if patterns := model.spectrum.patterns:
        flat |= flattened_dependence(patterns.dependence, model.n_components)
    return flat


def write_model(file: IO[bytes], model: Result, turn: Turn | None = None) -> None:
    flat = _flattened(model)
    flat |= {f"rotation.{name}": value for name, value in turn._asdict().items()} if turn else {}
    if (patterns := model.spectrum.patterns) and (bulk := patterns.bulk):
        bulk = bulk.leading(min(model.n_components, bulk.n_components))
        flat |= {_BULK + key: value for key, value in _flattened(bulk).items() if key.startswith(_OF_BULK)}
    if flat["training.memory"] == DEFAULT_MEMORY:  # which is this machine's
        flat["training.memory"] = None
    arrays = {name: value for name, value in flat.items() if isinstance(value, np.ndarray)}
    header = {"format_version": FORMAT_VERSION} | {name: value for name, value in flat.items() if name not in arrays}
    np.savez(file, pcakit=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)  # type: ignore[arg-type]


def read_file(file: str | IO[bytes], called: str) -> tuple[Result, Turn | None]:
    def refuse(fault: str | None) -> None:
        if fault:
            raise InputError(f"{called} is damaged: it has {fault}. Copy it again, or refit it.")

    def checked(flat: dict[str, Any], bulk: Result | None) -> Result:
        refuse(fault_of_values(flat))
        refuse(fault_of_model(model := _assembled(flat)))
        dependence = stored_dependence(flat, model.n_components)
        patterns = dependence and StoredPatterns(dependence, bulk)
        return replace(model, spectrum=replace(model.spectrum, rows=_rows(flat, model), patterns=patterns))

    try:
        flat = migrated(_contents(file, called))
        flat = {key: tuple(value) if isinstance(value, list) else value for key, value in flat.items()}
        _check_known(flat, called)
        of_bulk = {key.removeprefix(_BULK): flat.pop(key) for key in list(flat) if key.startswith(_BULK)}
        shared = {key: value for key, value in flat.items() if not key.startswith(_OF_BULK)}
        model = checked(flat, checked(shared | of_bulk, None) if of_bulk else None)
        of_turn = {name: flat[f"rotation.{name}"] for name in Turn._fields if f"rotation.{name}" in flat}
        turn = Turn(**of_turn) if "rotation.matrix" in flat else None
        refuse(turn and fault_of_turn(turn, model.n_components))
        return model, turn
    except (InputError, PermissionError):
        raise
    except _DAMAGE:
        raise InputError(
            f"{called} is not a pcakit model, or is cut short or damaged. Save or copy it again."
        ) from None


def _contents(file: str | IO[bytes], called: str) -> dict[str, Any]:
    with zipfile.ZipFile(file) as archive:
        check_fits_in_memory(2 * sum(member.file_size for member in archive.infolist()), f"Opening {called}")
        header: dict[str, Any] = json.loads(_array(archive, "pcakit.npy").tobytes())
        if (version := header["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{called} is in model format {version}, and this pcakit reads up to {FORMAT_VERSION}. Upgrade pcakit."
            )
        members = [member for member in archive.namelist() if member != "pcakit.npy"]
        return header | {member.removesuffix(".npy"): _array(archive, member) for member in members}


def _array(archive: zipfile.ZipFile, member: str) -> Any:
    # Reading the member whole checks its CRC before anything is parsed.
    content, npy = archive.read(member), np.lib.format
    stream = io.BytesIO(content)
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if math.prod(shape) * dtype.itemsize > len(content):  # NumPy would ask for the memory first
        raise ValueError(f"{member} cannot have the shape {shape}")
    return npy.read_array(io.BytesIO(content), allow_pickle=False)


def _check_known(flat: dict[str, Any], called: str) -> None:
    keys = {f"steps.{kind.name}.{name}" for kind in STEPS if kind.name in flat["steps"] for name in kind.saved}
    unknown = [f"the step {name!r}" for name in flat["steps"] if name not in {kind.name for kind in STEPS}]
    unknown += [repr(key) for key in flat if key.startswith("steps.") and key not in keys]
    unknown += [f"the way of reading {name!r}" for name in flat["layout.reading"] if name not in READING]
    if unknown:
        raise InputError(f"{called} needs {unknown[0]}, which this pcakit does not know. Upgrade pcakit.")


def _assembled(flat: dict[str, Any]) -> Result:
    kinds = [kind for kind in STEPS if kind.name in flat["steps"]]
    steps = Pipeline(kind(**{name: flat[f"steps.{kind.name}.{name}"] for name in kind.saved}) for kind in kinds)
    lacks_standard = any(kind.is_standard and kind not in kinds for kind in STEPS)
    if flat["steps"] != tuple(step.name for step in steps) or lacks_standard:
        raise ValueError("steps are missing, or out of order")
    flat = flat | {"layout.keep": steps.keep, "layout.coding": steps.coding, "spectrum.rows": None}
    flat |= {"spectrum.patterns": None}
    flat |= {"training.memory": min(flat["training.memory"] or np.inf, DEFAULT_MEMORY)}
    parts: Any = {part: kind(*(flat[key] for key in _KEYS[part].values())) for part, kind in _PARTS.items()}
    if "members.ids" in flat:
        parts["members"] = Members(*(flat[key] for key in _MEMBER_KEYS.values()))
    findings = tuple(
        Finding(code, Level(level), Spelt(text, flags))
        for text, (code, level, flags) in zip(flat["notes"], flat["findings"], strict=True)
    )
    return Result(*(flat[name] for name in _OWN), findings=findings, steps=steps, **parts)  # type: ignore[misc]


def _rows(flat: dict[str, Any], model: Result) -> StoredRows | None:
    """Up to format 3, a file held the sampled rows themselves."""
    if flat["format_version"] >= 4:
        return stored_rows(flat, model.n_components)
    squares, shares = flat["spectrum.row_squares"], flat["spectrum.row_shares"]
    if squares.shape != (len(shares), model.n_components + 1) or not shares.all():
        raise ValueError("the sample of rows does not fit")
    sample = sample_of(model, squares, shares)
    return sample.stored(model.n_components) if sample else None
