"""How much memory there is. Never how much is free, so that a call behaves the same on every run."""

import re
from contextlib import AbstractContextManager
from contextvars import ContextVar
from numbers import Real
from typing import Any

import numpy as np

from pcakit._base.context import Setting
from pcakit._base.errors import InputError
from pcakit._base.machine import memory_limit
from pcakit._base.message import option_name
from pcakit._base.types import Array
from pcakit._base.wording import in_bytes

_INSTALLED = memory_limit()
DEFAULT_MEMORY = _INSTALLED / 4
_LEAST_MEMORY = 1e6
_CACHED_CELLS = 40_000
_budget = ContextVar("budget", default=DEFAULT_MEMORY)


def memory_budget(memory: Any) -> float:
    """The bytes that the option `memory` allows. It is a number of bytes, a text such as "2GB", or None."""
    if memory is None:
        return DEFAULT_MEMORY
    size = _parsed_size(memory) if isinstance(memory, str) else memory
    if not isinstance(size, Real) or not _LEAST_MEMORY <= float(size) < np.inf:
        raise InputError(
            option_name("memory"), f" must be a size of at least 1MB, such as '500MB' or '2GB', not {memory!r}."
        )
    return float(size)


def _parsed_size(text: str) -> float | None:
    """The bytes in a size such as "500MB" or "1.5 GiB", or None if the text is no size."""
    match = re.fullmatch(r"\s*(\d+\.?\d*(?:e\d+)?|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", text.lower())
    if not match:
        return None
    number, prefix, binary_mark = match.groups()
    base = 1024.0 if binary_mark else 1000.0
    power = {None: 0, "k": 1, "m": 2, "g": 3, "t": 4}[prefix]
    return float(number) * base**power


def using_budget(memory: float) -> AbstractContextManager[None]:
    """Sets the memory budget of this thread within a `with` block.

    It is for work that takes no `memory` argument, such as a pass over a file for its labels.
    """
    return Setting(_budget, memory)


def current_budget() -> float:
    """The bytes that `using_budget` has allowed this thread, or else the default."""
    return _budget.get()


def cached_rows(matrix: Array) -> list[slice]:
    """Strips of a matrix's rows that stay in cache through several element-wise steps."""
    step = 1 + _CACHED_CELLS // matrix.shape[1]
    return [slice(first, first + step) for first in range(0, len(matrix), step)]


def check_fits_in_memory(size: float, purpose: str) -> None:
    """Refuses work that needs more bytes than the machine has. `purpose` is the subject of the message."""
    if size > _INSTALLED:
        raise InputError(
            f"{purpose} needs about {in_bytes(size)} of memory, and this machine has {in_bytes(_INSTALLED)}. "
            "Use fewer rows or columns."
        )
