"""The options of `fit`, checked before any data are read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from pcakit._checks import choice, flag, number, probability, whole_number
from pcakit._devices import Device
from pcakit._errors import InputError
from pcakit._memory import installed_memory
from pcakit._operator import Cleaning, Scale
from pcakit._solvers import SOLVERS
from pcakit._sources import is_lazy
from pcakit._sources.array import real_array
from pcakit._sources.base import check_weights
from pcakit._sources.columns import Columns
from pcakit._threads import default_threads
from pcakit._types import Floats, Positions
from pcakit._wording import listed

MISSING = ("mean", "drop", "iterative", "error")
K_METHODS = ("parallel", "gavish-donoho", "mle", "cv", "kaiser")
SCALINGS = ("pareto", "binomial")
_LEAST_MEMORY = 1e6


def vector(name: str, value: Any) -> Floats:
    array = np.array(real_array(value, f"The values of {name}"), float)
    if array.ndim != 1:
        raise InputError(f"{name} must be a vector, and has shape {array.shape}.")
    return array


def by_name(option: str, value: Any, names: Sequence[str] | None) -> Any:
    """A pandas series put in the order of `names`. Anything else is taken by position."""
    if names is None or not hasattr(value, "reindex") or np.ndim(value) != 1:
        return value
    entries = {str(label): entry for label, entry in value.items()}
    absent = [name for name in names if name not in entries]
    if absent and list(value.index) != list(range(len(value))):
        raise InputError(f"{option} has no entry named {listed(absent)}. Pass an array to go by position.")
    return value if absent else [entries[name] for name in names]


def check_aligned(weights: Any, data: Any) -> None:
    """Weights are taken by position, so a pandas series must have the rows' own index."""
    if not hasattr(weights, "reindex"):
        return
    if hasattr(data, "reindex") and not weights.index.equals(data.index):
        raise InputError("The weights' index differs from the data's. Align them, or pass an array to go by position.")
    if is_lazy(data) and hasattr(data, "index"):
        raise InputError(
            "A pandas series of weights cannot be matched to a Dask frame's index. Name a column, or pass an array."
        )


def count_or_share(value: Any) -> int | float | None:
    if value is None or (type(value) is int and value >= 1):
        return value
    if isinstance(value, Real) and not isinstance(value, bool):
        if isinstance(value, Integral) and int(value) >= 1:
            return int(value)
        if 0 < float(value) < 1:
            return float(value)
    raise InputError(
        "n_components must be a whole number of at least 1, or a share of the variance "
        f"strictly between 0 and 1, not {value!r}."
    )


def memory_budget(memory: Any) -> float:
    """Bytes. The default is a quarter of the installed memory, so that it is the same on every run."""
    if memory is None:
        return installed_memory() / 4
    size = memory
    if isinstance(memory, str):
        parts = re.fullmatch(r"\s*(\d+\.?\d*(?:e\d+)?|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", memory.lower())
        size = parts and float(parts[1]) * (1024 if parts[3] else 1000) ** " kmgt".index(parts[2] or " ")
    if not isinstance(size, Real) or not _LEAST_MEMORY <= float(size) < np.inf:
        raise InputError(f"memory must be a size of at least 1MB, such as '500MB' or '2GB', not {memory!r}.")
    return float(size)


def _scale(value: Any) -> Scale:
    if value is None or isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, str) and value in SCALINGS:
        return "pareto" if value == "pareto" else "binomial"
    if np.ndim(value) == 0:
        raise InputError(f"scale must be True (unit variance), False, 'pareto', 'binomial' or a vector, not {value!r}.")
    divisors = vector("scale", value)
    bad = np.flatnonzero(~((divisors > 0) & (divisors < np.inf)))
    if len(bad):
        raise InputError(f"scale[{bad[0]}] is {divisors[bad[0]]:g}. Each column's scale must be above zero.")
    return divisors


@dataclass
class Options:
    """As `pcakit.fit` documents them."""

    n_components: int | float | None = None
    scale: Any = None
    center: bool = True
    columns: Columns | None = None
    exclude: Columns | None = None
    weights: Any = None
    ddof: float = 1
    missing: str | None = None
    normalize: float | None = None
    log1p: bool = False
    top_variable: int | None = None
    solver: str = "auto"
    tol: float | None = None
    max_passes: int | None = None
    memory: Any = None
    threads: Any = None
    device: Any = None
    random_state: Any = 0
    progress: bool = False
    #: scikit-learn's rule, under which a share must be exceeded rather than reached.
    exceed_share: bool = False
    #: Whether a count is only an upper limit, to be lowered if rows drop out.
    up_to_count: bool = False
    #: Whether `n_components` only spells out a caller's default, so that statistics choose their own count.
    count_is_default: bool = False
    #: The choice of `top_variable`, where an earlier fit has made it.
    keep: Positions | None = None
    #: `scale` as it was given, if its entries have names.
    named_scale: Any = None
    #: If not, genotypes get their own.
    scale_given: bool | None = None

    @classmethod
    def for_data(cls, data: Any, given: Mapping[str, Any]) -> "Options":
        check_aligned(given.get("weights"), data)
        return cls(**given)

    def __post_init__(self) -> None:
        self.n_components = count_or_share(self.n_components)
        self.named_scale = self.scale if hasattr(self.scale, "reindex") else self.named_scale
        self.scale_given = self.scale is not None if self.scale_given is None else self.scale_given
        self.scale = _scale(self.scale)
        self.center, self.log1p = flag("center", self.center), flag("log1p", self.log1p)
        if self.weights is not None and not isinstance(self.weights, str):
            self.weights = check_weights(vector("weights", self.weights))
        self.ddof = number("ddof", self.ddof, "of at least 0", -1e-300)
        self.solver = choice("solver", self.solver, ("auto", *SOLVERS))
        if self.missing is not None:
            choice("missing", self.missing, MISSING)
        if self.normalize is not None:
            self.normalize = number("normalize", self.normalize, "above 0, the total for each row", 0)
        if self.top_variable is not None:
            self.top_variable = whole_number("top_variable", self.top_variable, 1)
        if self.tol is not None:
            self.tol = probability("tol", self.tol)
        if self.max_passes is not None:
            self.max_passes = whole_number("max_passes", self.max_passes, 1)
        self.memory = memory_budget(self.memory)
        self.threads = default_threads() if self.threads is None else whole_number("threads", self.threads, 1)
        self.device = None if self.device is None else Device.named(self.device)
        self.random_state = _seed(self.random_state)
        self.progress = flag("progress", self.progress)

    @property
    def count_given(self) -> bool:
        return self.n_components is not None and not self.count_is_default

    def cleaning(self) -> Cleaning:
        """As far as it is known before the first pass."""
        binomial = isinstance(self.scale, str) and self.scale == "binomial"
        return Cleaning(binomial, self.missing == "drop", self.normalize, self.log1p)


def _seed(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, (int, Integral)):
        return whole_number("random_state", random_state or 0, 0)
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(8))
    raise InputError(f"random_state must be a whole number or a NumPy generator, not {random_state!r}.")
