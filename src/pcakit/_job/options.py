"""The options of `fit`, checked before any data are read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import Any

from pcakit._base import DEFAULT_MEMORY, default_threads
from pcakit._options.clashes import Situation, refuse_clashes
from pcakit._options.presets import with_preset
from pcakit._options.table import FIT, OPTIONS, checked, owned_by
from pcakit._prepare import STEPS, Pipeline, asked_steps
from pcakit._sources import check_weights, nearest
from pcakit._sources.given_values import check_aligned, vector

K_METHODS = ("parallel", "gavish-donoho", "mle", "cv", "kaiser")
#: Building the steps anew would add a twentieth to a small fit.
_remembered = lru_cache(32)(asked_steps)
_OF_STEPS = {name for kind in STEPS for name in kind.options}


@dataclass
class Options:
    """As `pcakit.fit` documents them. `options[name]` gives any, so only one that inner fits change needs a field."""

    n_components: int | float | None = None
    steps: Pipeline = field(default_factory=_remembered)
    columns: list[Any] | None = None
    exclude: list[Any] | None = None
    weights: Any = None
    ddof: float = 1
    solver: str = "auto"
    tol: float | None = None
    max_passes: int | None = None
    memory: float = DEFAULT_MEMORY
    threads: int = field(default_factory=default_threads)
    device: Any = None
    random_state: int = 0
    progress: bool = False
    hold_out: Any = None
    robust: bool = False
    #: Those that differ from their defaults, and any facts about the caller, by which advice is filtered.
    given: Situation = field(default_factory=dict)
    #: scikit-learn's rule, under which a share must be exceeded rather than reached.
    exceed_share: bool = False
    #: Whether a count is only an upper limit, to be lowered if rows drop out.
    up_to_count: bool = False
    #: Whether `n_components` only spells out a caller's default, so that statistics choose their own count.
    count_is_default: bool = False
    #: Whether the table is analysed as it is given, as a bare array is, and a sign of a misreading is only a warning.
    only_warns: bool = False

    @classmethod
    def of(cls, facts: Situation | None = None, /, **keywords: Any) -> "Options":
        """From options of `fit`, and any of the fields above that are none."""
        keywords = with_preset(keywords)
        inner = {name: keywords.pop(name) for name in keywords.keys() - OPTIONS.keys()}
        given = checked({name: value for name, value in keywords.items() if value is not OPTIONS[name].default})
        given = {name: value for name, value in given.items() if value is not None}
        situation = {**given, **(facts or {})}
        refuse_clashes(situation)
        values = {name: value for name, value in given.items() if name in _FIELDS}
        if not isinstance(given.get("weights", ""), str):
            values["weights"] = check_weights(vector("weights", given["weights"]))
        return cls(steps=_steps_of(given), given=situation, **values, **inner)

    def __getitem__(self, name: str) -> Any:
        return self.given.get(name, OPTIONS[name].default)

    @property
    def count_given(self) -> bool:
        return self.n_components is not None and not self.count_is_default


_FIELDS = {entry.name for entry in fields(Options)}


def _steps_of(given: Mapping[str, Any]) -> Pipeline:
    preparing = {name: value for name, value in given.items() if name in _OF_STEPS}
    is_simple = set(map(type, preparing.values())) <= {bool, str}
    return _remembered(**preparing) if is_simple else asked_steps(**preparing)


def options_of_fit(data: Any, given: Mapping[str, Any], facts: Situation | None = None) -> Options:
    """For a function that passes its keywords on, and that chooses the count itself."""
    if unknown := [name for name in given if name not in owned_by(FIT) or name == "n_components"]:
        hint = nearest(min(unknown), owned_by(FIT))
        raise TypeError(f"{min(unknown)!r} is not an option of pcakit.fit that applies here. {hint}")
    check_aligned(given.get("weights"), data)
    return Options.of(facts, **given)
