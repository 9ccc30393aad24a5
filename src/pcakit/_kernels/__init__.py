"""The hot loops. `active` is the widest compiled build that this processor runs, or else the NumPy twins."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from pcakit._kernels import twins


def available() -> dict[str, Any]:
    """Every set of kernels that runs here, by name, fastest first."""
    if find_spec(f"{__name__}.baseline") is None:
        return {"numpy": twins}
    names = [*import_module(f"{__name__}.baseline").wider_instruction_sets(), "baseline"]
    built = [name for name in names if find_spec(f"{__name__}.{name}")]
    return {name: import_module(f"{__name__}.{name}") for name in built} | {"numpy": twins}


name, _fastest = next(iter(available().items()))
if TYPE_CHECKING:
    active = twins
else:
    active = _fastest
