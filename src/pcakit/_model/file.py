"""The model file: an `.npz` archive of plain arrays and one JSON header. docs/model-file.md specifies it."""

import io
import json
import zipfile
import zlib
from dataclasses import fields
from typing import IO, Any

import numpy as np

from pcakit._base import DEFAULT_MEMORY, InputError
from pcakit._compat import migrated
from pcakit._model.columns import Layout
from pcakit._model.result import Accuracy, Result, Spectrum, Training, Turn
from pcakit._prepare import STEPS
from pcakit._prepare.pipeline import Pipeline

FORMAT_VERSION = 3
_OWN = "components", "explained_variance", "total_variance", "n_samples", "notes"
_PARTS = {"accuracy": Accuracy, "_training": Training, "_layout": Layout, "_spectrum": Spectrum}
_KEYS = {
    part: {field.name: f"{part.lstrip('_')}.{field.name}" for field in fields(kind)} for part, kind in _PARTS.items()
}
_READING = {"na", "decimal", "units", "encoding", "keep_totals", "transpose", "n_variables", "left_out", "id_column"}
_POSITIONS = "layout.positions", "steps.select.keep", "training.set_aside"
_DAMAGE = zipfile.BadZipFile, zlib.error, ValueError, LookupError, TypeError, AttributeError, EOFError, RuntimeError


def write_model(file: IO[bytes], model: Result, turn: Turn | None = None) -> None:
    flat = {name: getattr(model, name) for name in _OWN} | {"steps": [step.name for step in model._steps]}
    flat |= {f"steps.{step.name}.{name}": getattr(step, name) for step in model._steps for name in step.saved}
    flat |= {key: getattr(getattr(model, part), name) for part in _PARTS for name, key in _KEYS[part].items()}
    flat |= {f"rotation.{name}": value for name, value in turn._asdict().items()} if turn else {}
    del flat["layout.keep"], flat["layout.coding"]  # which are the steps'
    if flat["training.memory"] == DEFAULT_MEMORY:  # which is this machine's
        flat["training.memory"] = None
    arrays = {name: value for name, value in flat.items() if isinstance(value, np.ndarray)}
    header = {"format_version": FORMAT_VERSION} | {name: value for name, value in flat.items() if name not in arrays}
    np.savez(file, pcakit=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)  # type: ignore[arg-type]


def read_file(file: str | IO[bytes], called: str) -> tuple[Result, Turn | None]:
    try:
        with zipfile.ZipFile(file) as archive:
            flat = json.loads(_array(archive, "pcakit.npy").tobytes())
            if (version := flat["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{called} is in model format {version}, and this pcakit reads up to {FORMAT_VERSION}. "
                    "Upgrade pcakit."
                )
            flat |= {member[:-4]: _array(archive, member) for member in archive.namelist() if member != "pcakit.npy"}
        flat = {key: tuple(value) if isinstance(value, list) else value for key, value in migrated(flat).items()}
        model = _assembled(flat, called)
        turn = Turn(*(flat[f"rotation.{name}"] for name in Turn._fields)) if "rotation.matrix" in flat else None
        fault = _fault(model, flat) or (turn and _fault_of_turn(turn, model.n_components))
    except (InputError, PermissionError):
        raise
    except (*_DAMAGE, OSError):
        raise InputError(
            f"{called} is not a pcakit model, or is cut short or damaged. Save or copy it again."
        ) from None
    if fault:
        raise InputError(f"{called} is damaged: it has {fault}. Copy it again, or refit it.")
    return model, turn


def _array(archive: zipfile.ZipFile, member: str) -> Any:
    # Reading the member whole checks its CRC before anything is parsed.
    return np.lib.format.read_array(io.BytesIO(archive.read(member)), allow_pickle=False)


def _assembled(flat: dict[str, Any], called: str) -> Result:
    kinds = [kind for kind in STEPS if kind.name in flat["steps"]]
    keys = {kind: [f"steps.{kind.name}.{name}" for name in kind.saved] for kind in kinds}
    unknown = [f"the step {name!r}" for name in flat["steps"] if name not in {kind.name for kind in kinds}]
    unknown += [repr(key) for key in flat if key.startswith("steps.") and not any(key in own for own in keys.values())]
    unknown += [f"the way of reading {name!r}" for name in flat["layout.reading"] if name not in _READING]
    if unknown:
        raise InputError(f"{called} needs {unknown[0]}, which this pcakit does not know. Upgrade pcakit.")
    steps = Pipeline(kind(*(flat[key] for key in keys[kind])) for kind in kinds)
    flat = flat | {"layout.keep": steps.keep, "layout.coding": steps.coding}
    flat |= {"training.memory": min(flat["training.memory"] or np.inf, DEFAULT_MEMORY)}
    parts: Any = {part: kind(*(flat[key] for key in _KEYS[part].values())) for part, kind in _PARTS.items()}
    return Result(*(flat[name] for name in _OWN), _steps=steps, **parts)  # type: ignore[misc]


def _fault(model: Result, flat: dict[str, Any]) -> str | None:
    layout, training, spectrum, steps = model._layout, model._training, model._spectrum, model._steps
    (k, d), n_read = model.components.shape, len(layout.positions)
    for key, value in flat.items():
        if isinstance(value, np.ndarray | float) and key not in _POSITIONS:
            if np.asarray(value).dtype != np.float64 or not np.isfinite(value).all():
                return f"values in {key} that are not finite numbers"
            if not key.startswith(("components", "steps.", "rotation.", "spectrum.covariance")) and np.any(value < 0):
                return f"negative values in {key}"
    if np.abs(np.einsum("ij,ij->i", model.components, model.components) - 1).max() > 1e-3:
        return "components that are not of unit length"
    fits = (
        training.deviation.shape == training.variance.shape == steps.fill.values.shape == (d,)
        and model.mean.shape == model.scale.shape
        and model.explained_variance.shape == model.accuracy.residuals.shape == (k,)
        and spectrum.tail_values.shape == spectrum.tail_variance.shape
        and spectrum.row_squares.shape == (len(spectrum.row_shares), k + 1)
        and spectrum.covariance.shape in ((0, 0), (d, d))
        and (training.set_aside.dtype.kind, training.set_aside.ndim) == ("i", 1)
        and flat["steps"] == tuple(step.name for step in steps)
        and d == (n_read if layout.keep is None else len(layout.keep))
        and 0 <= layout.positions.min() <= layout.positions.max() < layout.width
        and (layout.names is None or len(layout.names) == n_read)
        and all(
            len(alleles) == n_read for alleles in (*layout.traits.get("alleles", ()), *layout.traits.get("sites", ()))
        )
    )
    return next(filter(None, (step.fault(n_read, d) for step in steps)), None if fits else "parts that do not fit")


def _fault_of_turn(turn: Turn, k: int) -> str | None:
    fits = turn.matrix.shape == (k, *turn.offset.shape) == (k, len(turn.deviations)) and turn.prefix in ("PC", "RC")
    return None if fits else "a rotation that does not fit"
