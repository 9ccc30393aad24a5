"""The options of `fit`, checked before any data are read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import Any

from pcakit._base import DEFAULT_MEMORY, default_threads
from pcakit._base.copying import copy_with
from pcakit._options.clashes import Situation, refuse_clashes
from pcakit._options.presets import with_preset
from pcakit._options.table import FIT, OPTIONS, owned_by
from pcakit._prepare import STEPS, Pipeline, asked_steps
from pcakit._sources import check_weights, nearest
from pcakit._sources.given_values import check_index_of_weights, has_several_dimensions, vector

K_METHODS = ("parallel", "gavish-donoho", "mle", "cv", "kaiser")
#: The types of values that can be the keys of a cache.
PLAIN_TYPES = {bool, int, float, str, type(None)}
#: Building the steps anew would add a twentieth to a small fit.
_cached_steps = lru_cache(32)(asked_steps)
_STEP_OPTIONS = {name for step_class in STEPS for name in step_class.options}


@dataclass
class Options:
    """The options of one fit, as `pcakit.fit` documents them.

    `options[name]` gives any option, so only one that inner fits change needs a field.
    """

    n_components: int | float | None = None
    steps: Pipeline = field(default_factory=_cached_steps)
    columns: list[Any] | None = None
    exclude: list[Any] | None = None
    weights: Any = None
    ddof: float = 1
    solver: str = "auto"
    tol: float | None = None
    max_passes: int | None = None
    memory: float = DEFAULT_MEMORY
    device: Any = None
    random_state: int = 0
    progress: bool = False
    hold_out: Any = None
    robust: bool = False
    #: The options that differ from their defaults, and any facts about the caller. Advice is filtered by these.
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
        """Checks and gathers options of `fit`. Any other keyword sets the field of its name, unchecked."""
        if keywords.get("preset") is not None:
            keywords = with_preset(keywords)
        given = {name: value for name, value in keywords.items() if value is not _DEFAULTS.get(name, _NO_DEFAULT)}
        if facts is None and given.keys() <= _PLAIN_OPTIONS and set(map(type, given.values())) <= PLAIN_TYPES:
            return copy_with(_cached_options(**given))  # which the caller may change
        return cls._checked(facts, **given)

    @classmethod
    def _checked(cls, facts: Situation | None = None, /, **keywords: Any) -> "Options":
        inner_fields = {}
        in_use = {}
        for name, value in keywords.items():
            option = OPTIONS.get(name)
            if option is None:
                inner_fields[name] = value
            else:
                standard = option.check(name, value)
                if standard is not None:
                    in_use[name] = standard
        situation = {**in_use, **(facts or {})}
        refuse_clashes(situation)
        option_fields = {name: value for name, value in in_use.items() if name in _FIELDS}
        weights = in_use.get("weights")
        # The table settles the others: the name of a column, and weights in the rows' shape.
        if weights is not None and not isinstance(weights, str) and not has_several_dimensions(weights):
            option_fields["weights"] = check_weights(vector("weights", weights))
        return cls(steps=_steps_of(in_use), given=situation, **option_fields, **inner_fields)

    def __getitem__(self, name: str) -> Any:
        return self.given.get(name, _DEFAULTS[name])

    @property
    def threads(self) -> int:
        return self.given.get("threads") or default_threads()

    @property
    def count_given(self) -> bool:
        """Whether the user chose how many components to keep."""
        return self.n_components is not None and not self.count_is_default


_FIELDS = {entry.name for entry in fields(Options)}
_NO_DEFAULT = object()
_DEFAULTS = {name: option.default for name, option in OPTIONS.items()}
#: The everyday options, whose checks depend on nothing but their values. So each combination is checked only once.
_PLAIN_OPTIONS = {"n_components", "scale", "center", "as_is", "ddof", "missing", "solver", "tol", "random_state"}
_cached_options = lru_cache(64, typed=True)(Options._checked)


def _steps_of(in_use: Mapping[str, Any]) -> Pipeline:
    step_options = {name: value for name, value in in_use.items() if name in _STEP_OPTIONS}
    can_be_cached = set(map(type, step_options.values())) <= {bool, str}
    return _cached_steps(**step_options) if can_be_cached else asked_steps(**step_options)


def options_of_fit(data: Any, keywords: Mapping[str, Any], facts: Situation | None = None) -> Options:
    """Checks the keywords that a function passes on to a fit. It chooses the count itself, so that is refused."""
    unknown = [name for name in keywords if name not in owned_by(FIT) or name == "n_components"]
    if unknown:
        name = min(unknown)
        hint = nearest(name, owned_by(FIT))
        raise TypeError(f"{name!r} is not an option of pcakit.fit that applies here. {hint}")
    check_index_of_weights(keywords.get("weights"), data)
    return Options.of(facts, **keywords)
