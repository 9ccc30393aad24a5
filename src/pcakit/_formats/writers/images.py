"""Rows back to images."""

import os
import shutil
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from pcakit._base import InputError
from pcakit._base.url import Url, located
from pcakit._formats.images.decoding import is_image
from pcakit._formats.writers.output import Rows, draft_beside, writing


def _safe_name(name: object, row: int) -> str:
    """A relative path without an image's ending that stays inside the folder, whatever the row is called."""
    parts = str(name or "").replace("\\", "/").split("/")
    safe_parts = [part.replace("\0", "") for part in parts if part.strip(".\0")]
    path = "/".join(safe_parts).replace(":", "_") or f"row-{row}"
    if is_image(path):
        return path.rpartition(".")[0]
    return path


def write_images(folder: str, runs: Iterable[Rows], bits: int) -> int:
    """Writes runs of images as PNG files, and returns how many. The folder appears whole or not at all."""
    folder = located(folder)
    if isinstance(folder, Url):
        raise InputError(f"Images are written to a folder on this machine, and {folder!r} is a URL. Give a path.")
    target = Path(folder).expanduser().resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{folder!r} is already there, and not an empty folder. Name a new one.")
    draft = draft_beside(target)
    try:
        with writing(folder):
            draft.mkdir()
            n_images = _save_all(draft, runs, bits)
            if target.exists():  # Windows does not replace even an empty folder
                target.rmdir()
            os.replace(draft, target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return n_images


def _save_all(folder: Path, runs: Iterable[Rows], bits: int) -> int:
    """Saves each image under its row's name, with a number after a name that repeats, and returns how many."""
    uses = Counter[str]()
    for images, row_names, _ in runs:
        for row, pixels in enumerate(images):
            name = _safe_name(None if row_names is None else row_names[row], len(uses))
            while name in uses:
                uses[name] += 1
                name = f"{name}_{uses[name]}"
            if np.isnan(pixels).any():
                raise InputError(f"The scores of {name!r} are incomplete, so it has no image. Remove its row.")
            uses[name] = 1
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            levels = np.rint(pixels).clip(0, (1 << bits) - 1).astype(f"u{bits // 8}")
            Image.fromarray(levels).save(folder / f"{name}.png")
    return len(uses)
