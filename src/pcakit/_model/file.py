"""The model file: an `.npz` archive of plain arrays and one JSON header. docs/model-file.md specifies it."""

import io
import json
import os
import zipfile
import zlib
from dataclasses import fields
from typing import IO, Any

import numpy as np

from pcakit._errors import InputError
from pcakit._model.layout import Layout
from pcakit._model.parts import Accuracy, Preparation, Spectrum

FORMAT_VERSION = 2
_PARTS = {"accuracy": Accuracy, "preparation": Preparation, "layout": Layout, "spectrum": Spectrum}


def write_model(file: IO[bytes], contents: dict[str, Any]) -> None:
    """`contents` holds a model's fields, named without underscores."""
    flat = {name: value for name, value in contents.items() if name not in _PARTS}
    for part in _PARTS:
        flat |= {f"{part}.{field.name}": getattr(contents[part], field.name) for field in fields(contents[part])}
    arrays = {name: value for name, value in flat.items() if isinstance(value, np.ndarray)}
    header = {"format_version": FORMAT_VERSION} | {name: value for name, value in flat.items() if name not in arrays}
    np.savez(file, pcakit=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)  # type: ignore[arg-type]


def read_model(path: str | os.PathLike[str]) -> dict[str, Any]:
    name = os.fspath(path)
    if not os.path.isfile(name):
        raise InputError(f"There is no model file {name!r}. Check the path.")
    try:
        with zipfile.ZipFile(name) as archive:
            flat = json.loads(_array(archive, "pcakit.npy").tobytes())
            if (version := flat.pop("format_version")) > FORMAT_VERSION:
                raise InputError(
                    f"{name!r} is in model format {version}, and this pcakit reads up to {FORMAT_VERSION}. "
                    "Upgrade pcakit."
                )
            flat |= {member[:-4]: _array(archive, member) for member in archive.namelist() if member != "pcakit.npy"}
        if version < 2:
            flat["layout.traits"] = {}
        flat = {key: tuple(value) if isinstance(value, list) else value for key, value in flat.items()}
        parts = {part: kind(*(flat[f"{part}.{field.name}"] for field in fields(kind))) for part, kind in _PARTS.items()}
        own = ("components", "explained_variance", "total_variance", "n_samples", "notes")
        contents = {key: flat[key] for key in own} | parts
        _check(contents)
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        EOFError,
        RuntimeError,
        OSError,
    ) as error:
        if isinstance(error, PermissionError):
            raise
        raise InputError(
            f"{name!r} is not a pcakit model, or is cut short or damaged. Save or copy it again."
        ) from None
    return contents


def _array(archive: zipfile.ZipFile, member: str) -> Any:
    # Reading the member whole checks its CRC before anything is parsed.
    return np.lib.format.read_array(io.BytesIO(archive.read(member)), allow_pickle=False)


def _check(contents: dict[str, Any]) -> None:
    how, layout = contents["preparation"], contents["layout"]
    k, d = contents["components"].shape
    n_read = len(layout.positions)
    of_variables = how.mean, how.scale, how.fill, how.deviation, how.variance
    numbers = contents["components"], contents["explained_variance"], *of_variables
    sound = (
        all(array.dtype == np.float64 and np.isfinite(array).all() for array in numbers)
        and all(array.shape == (d,) for array in of_variables)
        and contents["explained_variance"].shape == contents["accuracy"].residuals.shape == (k,)
        and d == (n_read if layout.keep is None else len(np.arange(n_read)[layout.keep]))
        and 0 <= layout.positions.min() <= layout.positions.max() < layout.width
        and (layout.names is None or len(layout.names) == n_read)
        and all(len(alleles) == n_read for alleles in layout.traits.get("alleles", ()))
    )
    if not sound:
        raise ValueError("the parts do not fit together")
