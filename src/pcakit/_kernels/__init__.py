"""The hot loops. `active` is the widest compiled build that this processor runs, or else the NumPy twins."""

import os
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from pcakit._base import choice
from pcakit._kernels import twins

#: Fastest first.
CLASSES = "avx512vnni", "avx512", "avxvnni", "avx2", "baseline", "numpy"
#: Those whose 16-bit products outrun float32's. Without VNNI, AVX-512 adds them up on the ports that multiply.
_ROUNDING_PAYS = "avx512vnni", "avxvnni", "avx2"
#: A build for VNNI holds only what VNNI changes, and takes the rest from this one.
_BASES = {"avx512vnni": "avx512", "avxvnni": "avx2"}


def available() -> dict[str, Any]:
    """Every set of kernels that runs here, by name, fastest first."""
    if find_spec(f"{__name__}.baseline") is None:
        return {"numpy": twins}
    names = [*import_module(f"{__name__}.baseline").wider_instruction_sets(), "baseline"]
    built: dict[str, Any] = {
        name: import_module(f"{__name__}.{name}") for name in names if find_spec(f"{__name__}.{name}")
    }
    for name in built.keys() & _BASES.keys():
        built[name] = SimpleNamespace(**vars(built[_BASES[name]]) | vars(built[name]))
    return built | {"numpy": twins}


def rounding_pays() -> bool:
    return name in _ROUNDING_PAYS


_cap = CLASSES.index(choice("PCAKIT_KERNELS", os.environ.get("PCAKIT_KERNELS") or CLASSES[0], CLASSES))
name, _fastest = next(own for own in available().items() if own[0] in CLASSES[_cap:])
if TYPE_CHECKING:
    active = twins
else:
    active = _fastest
