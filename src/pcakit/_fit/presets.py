"""Each field's standard options."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from pcakit._base import choice

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

#: Of `fit`, and of `scan`.
_FITTING: dict[str, dict[str, Any]] = {
    "single-cell": {
        "normalize": 10_000,
        "log1p": True,
        "top_variable": 2000,
        "rank_by": "vst",
        "scale": True,
        "clip": 10,
    },
    "bulk-rna": {"normalize": "ratios", "log1p": True, "top_variable": 500},
    "genotypes": {},
}
READING = {"genotypes": {"autosomes": 22, "mind": 0.1, "geno": 0.05, "maf": 0.01, "prune": 0.2, "prune_window": 200}}


def with_preset(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given win, and any of the preset's that they leave no use for is dropped."""
    if given.get("preset") is None:
        return dict(given)
    own = dict(_FITTING[choice("preset", given["preset"], tuple(_FITTING))])
    scale, normalize = given.get("scale", True), given.get("normalize")
    needless = {
        "clip": scale is None or scale is False or given.get("missing") in ("iterative", "pairwise"),
        "rank_by": given.get("top_variable", 1) is None,
        "log1p": isinstance(normalize, str) and normalize == "clr",
    }
    return {name: value for name, value in own.items() if not needless.get(name)} | dict(given)


def taking_presets(fit: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Only a wrapper can tell an option that was given from one that has its default."""

    @functools.wraps(fit)
    def fit_with_preset(*data: Arguments.args, **given: Arguments.kwargs) -> Result:
        return fit(*data, **with_preset(given)) if "preset" in given else fit(*data, **given)

    return fit_with_preset


def _spelt(options: Mapping[str, Any]) -> str:
    plain = {name: own for name, own in options.items() if isinstance(own, bool | int | float | str)}
    return ", ".join(f"{name}={own:g}" if type(own) is float else f"{name}={own!r}" for name, own in plain.items())


def on_fitting(given: Mapping[str, Any]) -> str:
    """What a preset of `fit`'s options stands for, once the given ones have had their say."""
    own = {name: given[name] for name in _FITTING[given["preset"]] if given.get(name) is not False and name in given}
    return (
        f"preset={given['preset']!r} stands for {_spelt(own) or 'nothing'} here." if _FITTING[given["preset"]] else ""
    )


def on_reading(preset: str, given: Mapping[str, Any], regions: list[str]) -> str:
    own = {name: given.get(name, value) for name, value in READING[preset].items()}
    own["autosomes"] = {0: False, 22: True}.get(own["autosomes"], own["autosomes"])
    refit = f" It refitted without {', '.join(regions)}, which held a component." * bool(regions)
    return f"preset={preset!r} stands for {_spelt(own)}, and refits without any region that holds a component.{refit}"
