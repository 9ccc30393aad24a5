"""The hot loops. `active` is the widest compiled build that this processor runs, or else the NumPy twins."""

import os
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from pcakit._base import choice
from pcakit._kernels import twins

#: The classes of kernels, fastest first.
CLASSES = "amx", "avx512vnni", "avx512", "avxvnni", "avx2", "dotprod", "baseline", "numpy"
#: The classes whose 16-bit products outrun float32's.
_ROUNDING_PAYS = CLASSES[: CLASSES.index("avx2") + 1]
#: A build for VNNI, AMX or Arm's dot product holds only what they change, and takes the rest from this one.
_BASES = {"amx": "avx512", "avx512vnni": "avx512", "avxvnni": "avx2", "dotprod": "baseline"}


def _load(name: str) -> Any:
    """The kernels of one compiled class, with those that it takes from its base."""
    module = import_module(f"{__name__}.{name}")
    if name not in _BASES:
        return module
    base = import_module(f"{__name__}.{_BASES[name]}")
    return SimpleNamespace(**(vars(base) | vars(module)))


def _each_that_runs(cap: str) -> Iterator[tuple[str, Any]]:
    """The name and kernels of each class that runs here, from `cap` down to the NumPy twins."""
    supported = []
    if find_spec(f"{__name__}.baseline") is not None:
        supported = [*_load("baseline").wider_instruction_sets(), "baseline"]
    for name in supported:
        if CLASSES.index(name) < CLASSES.index(cap) or find_spec(f"{__name__}.{name}") is None:
            continue
        kernels = _load(name)
        if name != "amx" or kernels.is_permitted():
            yield name, kernels
    yield "numpy", twins


def available() -> dict[str, Any]:
    """Every set of kernels that runs here, by name, fastest first."""
    return dict(_each_that_runs(CLASSES[0]))


def rounding_pays() -> bool:
    """Whether the active kernels sum a Gram matrix faster in 16 bits than in float32."""
    return name in _ROUNDING_PAYS


_cap = choice("PCAKIT_KERNELS", os.environ.get("PCAKIT_KERNELS") or CLASSES[0], CLASSES)
name, _fastest = next(_each_that_runs(_cap))
if TYPE_CHECKING:
    active = twins
else:
    active = _fastest
