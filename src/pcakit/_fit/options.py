"""The options of `fit`, checked before any data are read."""

from dataclasses import dataclass, field
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from pcakit._base import (
    InputError,
    choice,
    count_or_share,
    default_threads,
    flag,
    memory_budget,
    number,
    probability,
    whole_number,
)
from pcakit._base.devices import Device
from pcakit._fit.presets import on_fitting, with_preset
from pcakit._formats.lists import as_texts
from pcakit._prepare import OPTIONS, Pipeline
from pcakit._solvers import SOLVERS
from pcakit._sources import Columns, check_weights
from pcakit._sources.vectors import vector

K_METHODS = ("parallel", "gavish-donoho", "mle", "cv", "kaiser")
#: Building the steps anew would add a twentieth to a small fit.
_remembered = lru_cache(32)(Pipeline.asked)


@dataclass
class Options:
    """As `pcakit.fit` documents them."""

    n_components: int | float | None = None
    steps: Pipeline = field(default_factory=_remembered)
    columns: Columns | None = None
    exclude: Columns | None = None
    weights: Any = None
    ddof: float = 1
    solver: str = "auto"
    tol: float | None = None
    max_passes: int | None = None
    memory: Any = None
    threads: Any = None
    device: Any = None
    random_state: Any = 0
    progress: bool = False
    hold_out: Any = None
    min_observed: float | None = None
    preset: str | None = None
    robust: bool = False
    #: What the preset came to, for a note.
    of_preset: str = ""
    #: scikit-learn's rule, under which a share must be exceeded rather than reached.
    exceed_share: bool = False
    #: Whether a count is only an upper limit, to be lowered if rows drop out.
    up_to_count: bool = False
    #: Whether `n_components` only spells out a caller's default, so that statistics choose their own count.
    count_is_default: bool = False

    @classmethod
    def of(cls, **given: Any) -> "Options":
        if given.get("preset") is not None:
            given = with_preset(given)
            given["of_preset"] = on_fitting(given)
        preparing = {name: given.pop(name) for name in OPTIONS if name in given}
        is_simple = set(map(type, preparing.values())) <= {type(None), bool, str}
        return cls(steps=_remembered(**preparing) if is_simple else Pipeline.asked(**preparing), **given)

    def __post_init__(self) -> None:
        self.n_components = count_or_share(self.n_components)
        if self.weights is not None and not isinstance(self.weights, str):
            self.weights = check_weights(vector("weights", self.weights))
        self.ddof = number("ddof", self.ddof, "of at least 0", -1e-300)
        self.solver = choice("solver", self.solver, ("auto", *SOLVERS))
        if self.tol is not None:
            self.tol = probability("tol", self.tol)
        if self.max_passes is not None:
            self.max_passes = whole_number("max_passes", self.max_passes, 1)
        self.memory = memory_budget(self.memory)
        self.threads = default_threads() if self.threads is None else whole_number("threads", self.threads, 1)
        self.device = None if self.device is None else Device.named(self.device)
        self.random_state = _seed(self.random_state)
        self.progress = flag("progress", self.progress)
        if self.hold_out is not None:
            self.hold_out = as_texts("hold_out", self.hold_out)
        if self.robust is not False and flag("robust", self.robust):
            for other in sorted({"categorical=", "regress_out="} & self.steps.options_in_use()):
                raise InputError(f"robust=True cannot go with {other}, whose small groups it would set aside.")
        if self.steps.fill.missing == "pairwise" and self.solver not in ("auto", "covariance"):
            raise InputError(f"missing='pairwise' cannot go with solver={self.solver!r}. Leave one of them out.")
        if self.min_observed is not None:
            self.min_observed = number("min_observed", self.min_observed, "from 0 to 1", -1e-300, 1 + 1e-15)

    @property
    def count_given(self) -> bool:
        return self.n_components is not None and not self.count_is_default


def _seed(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, (int, Integral)):
        return whole_number("random_state", random_state or 0, 0)
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(8))
    raise InputError(f"random_state must be a whole number or a NumPy generator, not {random_state!r}.")
