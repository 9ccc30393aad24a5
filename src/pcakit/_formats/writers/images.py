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
from pcakit._formats.images.table import is_image
from pcakit._formats.writers.output import Rows, writing


def _safe_name(name: object, row: int) -> str:
    """Inside the folder, whatever the row is called."""
    parts = [part.replace("\0", "") for part in str(name or "").replace("\\", "/").split("/") if part.strip(".\0")]
    path = "/".join(parts).replace(":", "_") or f"row-{row}"
    return path.rpartition(".")[0] if is_image(path) else path


def write_images(folder: str, runs: Iterable[Rows], bits: int) -> int:
    """Each run's numbers are images. The folder appears whole or not at all. Returns how many PNG files it holds."""
    if isinstance(folder := located(folder), Url):
        raise InputError(f"Images are written to a folder on this machine, and {folder!r} is a URL. Give a path.")
    target = Path(folder).expanduser().resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{folder!r} is already there, and not an empty folder. Name a new one.")
    draft, taken = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.part"), Counter[str]()
    try:
        with writing(folder):
            draft.mkdir()
            for images, row_names, _ in runs:
                for at, pixels in enumerate(images):
                    name = _safe_name(None if row_names is None else row_names[at], len(taken))
                    while name in taken:
                        taken[name] += 1
                        name = f"{name}_{taken[name]}"
                    if np.isnan(pixels).any():
                        raise InputError(f"The scores of {name!r} are incomplete, so it has no image. Remove its row.")
                    taken[name] = 1
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    pixels = np.rint(pixels).clip(0, (1 << bits) - 1).astype(f"u{bits // 8}")
                    Image.fromarray(pixels).save(draft / f"{name}.png")
            if target.exists():  # Windows does not replace even an empty folder
                target.rmdir()
            os.replace(draft, target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return len(taken)
