"""How much memory there is. Never how much is free, so that a call behaves the same on every run."""

import os
from functools import cache
from pathlib import Path

from pcakit._errors import InputError
from pcakit._types import Array
from pcakit._wording import in_bytes


@cache
def installed_memory() -> float:
    """The machine's, or its container's if that is less."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 8e9
    try:
        return min(total, float(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return total


def cached_rows(matrix: Array) -> list[slice]:
    """Strips of its rows that stay in cache through several element-wise steps."""
    step = 1 + 40_000 // matrix.shape[1]
    return [slice(first, first + step) for first in range(0, len(matrix), step)]


def check_fits_in_memory(size: float, what: str) -> None:
    if size > installed_memory():
        raise InputError(
            f"{what} needs about {in_bytes(size)} of memory, and this machine has {in_bytes(installed_memory())}. "
            "Use fewer rows or columns."
        )
