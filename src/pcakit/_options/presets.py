"""Each field's standard options."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from pcakit._base import Message, option_value
from pcakit._options.clashes import GENOTYPES, Clash, Need, Use, first_broken
from pcakit._options.table import checked

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

#: Each preset's options for `fit`. An option comes after any that it needs.
FITTING: dict[str, dict[str, Any]] = {
    "single-cell": {
        "normalize": 10_000,
        "log1p": True,
        "top_variable": 2000,
        "rank_by": "vst",
        "scale": True,
        "clip": 10,
    },
    "bulk-rna": {"normalize": "vst", "top_variable": 500},
    "proteomics": {"log1p": True, "min_observed": 0.25, "missing": "low"},
    "genotypes": {},
}
#: The variance-stabilising transform both normalises and takes a logarithm.
#: Whoever replaces one half still wants the other.
_IN_PLACE_OF_VST = {"normalize": "ratios", "log1p": True}
#: Each preset's options for `scan`.
READING = {"genotypes": {"autosomes": 22, "mind": 0.1, "geno": 0.05, "maf": 0.01, "prune": 0.2, "prune_window": 200}}


def options_of_preset(preset: str | None, given: Mapping[Any, Any]) -> dict[str, Any]:
    """A preset's options for `fit`. Those of "bulk-rna" depend on whether the given options replace its transform."""
    standard = FITTING.get(preset or "", {})
    if preset == "bulk-rna":
        replaces_vst = ("normalize" in given or "log1p" in given) and given.get("normalize") != "vst"
        if replaces_vst:
            return standard | _IN_PLACE_OF_VST
    return standard


def with_preset(given: Mapping[Any, Any]) -> dict[Any, Any]:
    """The given options, with those of the preset that they name.

    The options that were given win, and any of the preset's that cannot go with them is left out.
    """
    if given.get("preset") is None:
        return dict(given)
    preset = checked({"preset": given["preset"]})["preset"]
    standard = options_of_preset(preset, given)
    options = standard | dict(given)
    while rule := first_broken(options | {GENOTYPES: False}):
        from_preset = [name for name in _options_at_fault(rule) if name in standard and name not in given]
        if not from_preset:
            break  # the given options clash among themselves, and will be refused
        del options[from_preset[0]]
    return options


def _options_at_fault(rule: Clash | Need) -> list[str]:
    """The options that break a rule. Leaving out any one of them mends it."""
    if isinstance(rule, Clash) and isinstance(rule.second, Use):
        return [rule.first.name, rule.second.name]
    return [rule.first.name]


def taking_presets(fit: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Makes a function fill in the options of its `preset`.

    Only a wrapper can tell an option that was given from one that has its default.
    """

    @functools.wraps(fit)
    def fit_with_preset(*data: Arguments.args, **given: Arguments.kwargs) -> Returned:
        if "preset" in given:
            return fit(*data, **with_preset(given))
        return fit(*data, **given)

    return fit_with_preset


def stands_for(preset: str, options: Mapping[str, Any]) -> Message:
    """The start of a sentence, on those of a preset's options that are on once the given ones have had their say."""
    scalars = {name: value for name, value in options.items() if isinstance(value, bool | int | float | str)}
    meaning = option_value(**scalars) if scalars else "nothing"
    return Message(option_value(preset=preset), " stands for ", meaning)
