"""Each field's standard options."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from pcakit._base import Message, option_value
from pcakit._options.clashes import GENOTYPES, Need, first_broken
from pcakit._options.table import checked

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

#: Of `fit`. An option comes after any that it needs.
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
#: That transform both normalises and takes a logarithm. Whoever replaces one half still wants the other.
_IN_PLACE_OF_VST = {"normalize": "ratios", "log1p": True}
#: Of `scan`.
READING = {"genotypes": {"autosomes": 22, "mind": 0.1, "geno": 0.05, "maf": 0.01, "prune": 0.2, "prune_window": 200}}


def standard_of(preset: str | None, given: Mapping[Any, Any]) -> dict[str, Any]:
    standard = FITTING.get(preset or "", {})
    if preset == "bulk-rna" and given.keys() & {"normalize", "log1p"} and given.get("normalize") != "vst":
        return standard | _IN_PLACE_OF_VST
    return standard


def with_preset(given: Mapping[Any, Any]) -> dict[Any, Any]:
    """The options that were given win, and any of the preset's that cannot go with them is left out."""
    if given.get("preset") is None:
        return dict(given)
    standard = standard_of(checked({"preset": given["preset"]})["preset"], given)
    options = standard | dict(given)
    while rule := first_broken(options | {GENOTYPES: False}):
        others = [] if isinstance(rule, Need) else [getattr(rule.second, "name", None)]
        needless = [name for name in (rule.first.name, *others) if name in standard and name not in given]
        if not needless:
            break  # the given options clash among themselves, and will be refused
        del options[needless[0]]
    return options


def taking_presets(fit: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Only a wrapper can tell an option that was given from one that has its default."""

    @functools.wraps(fit)
    def fit_with_preset(*data: Arguments.args, **given: Arguments.kwargs) -> Result:
        return fit(*data, **with_preset(given)) if "preset" in given else fit(*data, **given)

    return fit_with_preset


def stands_for(preset: str, options: Mapping[str, Any]) -> Message:
    """The start of a sentence, on those of a preset's options that are on once the given ones have had their say."""
    plain = {name: value for name, value in options.items() if isinstance(value, bool | int | float | str)}
    return Message(option_value(preset=preset), " stands for ", option_value(**plain) or "nothing")
