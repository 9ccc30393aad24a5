"""What earlier releases stored: model formats 1 to 3, and pickles that name private classes.

This module answers to the names of the modules that those pickles import. They also name `_estimator.pca.PCA` and
`_blocks.base.Spread`, which are still there, and `_options.Options`, which that package takes from here.
"""

import io
import json
import sys
from functools import partial
from typing import Any

_MODULES = "_model.model", "_model.parts", "_model.layout", "_fit.running", "_operator.survey"
sys.modules.update({f"pcakit.{name}": sys.modules[__name__] for name in _MODULES})

_TRAINING = "deviation variance ddof weight weight_squares n_rows n_gaps narrow weighted"
_CODES = {
    "may swamp the result": "swamped",
    "look logged": "logged",
    "missing value": "gaps",
    "Too close in variance": "close-components",
    "the data have rank": "null-components",
}


def migrated(flat: dict[str, Any]) -> dict[str, Any]:
    """The keys and values of a model file, as the present format has them."""
    import numpy as np

    from pcakit._base.url import without_secrets

    if flat["format_version"] >= 4:
        return flat
    flat = flat if flat["format_version"] == 3 else _from_format_2(flat)
    flat["training.is_float32"] = flat.pop("training.narrow")
    flat["notes"] = list(map(without_secrets, flat["notes"]))
    flat["findings"] = list(map(_finding_of, flat["notes"]))
    if flat["steps.fill.missing"] is None:  # the default was to fill with means, and to warn
        flat |= {"steps.fill.missing": "mean", "steps.fill.warns_of_means": True}
    added = {
        "normalize": {"steps.normalize.shares": np.zeros(0)},
        "clr": {"steps.clr.pseudocount": 1.0, "steps.clr.smallest": 0.0},
        "select": {"steps.select.rank_by": "variance"},
    }
    always = {
        "training.set_aside": np.zeros(0, int),
        "training.marks": np.zeros((0, 0), np.uint64),
        "training.held_out": np.zeros(0, int),
        "training.robust": False,
        "steps.fill.warns_of_means": False,
        "steps.fill.scores_blank_rows": True,
        "training.is_relative": flat["training.weighted"],  # every test took Kish's n
        "training.unobserved_share": 0.0,
        "training.gaps_by_variable": np.zeros(0),
        "training.n_empty": 0,
        "training.fault_share": 0.0,
        "spectrum.covariance": np.zeros((0, 0)),
    }
    return always | {key: value for step in flat["steps"] for key, value in added.get(step, {}).items()} | flat  # type: ignore[attr-defined]


def _finding_of(note: str) -> list[str]:
    """Its code, level and text on the command. Up to format 3 a note was only its words."""
    for words, code in _CODES.items():
        if words in note:
            return [code, "warning" if code == "swamped" else "note", note]
    return ["stored", "note", note]


def _from_format_2(flat: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    old = {key.removeprefix("preparation."): flat.pop(key) for key in list(flat) if key.startswith("preparation.")}
    traits, fill, deviation = flat.setdefault("layout.traits", {}), old["fill"], old["deviation"]
    # Neither the selection nor the scaling was recorded by name, so both are told by their effect.
    n_candidates = flat["layout.width"] - len(flat["layout.labels"]) - ("id_column" in traits)
    keep = flat.pop("layout.keep")
    selected = keep is not None or len(flat["layout.positions"]) < n_candidates
    with np.errstate(all="ignore"):
        rules = {"none": 1, "unit": deviation, "pareto": np.sqrt(deviation), "binomial": np.sqrt(fill * (1 - fill / 2))}
    matches = (rule for rule, own in rules.items() if (old["scale"] == np.where(own > 0, own, 1)).all())
    steps: dict[str, Any] = {
        "normalize": {"total": old["normalize"]} if old["normalize"] else None,
        "log1p": {} if old["log1p"] else None,
        "select": {"count": len(fill), "keep": keep} if selected else None,
        "fill": {"missing": old["missing"], "values": fill, "shrinkage": old["shrinkage"]},
        "center": {"is_on": np.array_equal(old["mean"], fill), "mean": old["mean"]},
        "scale": {"rule": next(matches, "given"), "divisors": old["scale"]},
    }
    flat["steps"] = [name for name, record in steps.items() if record is not None]
    flat |= {f"steps.{name}.{key}": value for name in flat["steps"] for key, value in steps[name].items()}
    flat |= {f"training.{key}": old[key] for key in _TRAINING.split()} | {"training.memory": None}
    na = flat.pop("layout.na")
    return flat | {"layout.reading": {"na": na} if na else {}}


def _part(prefix: str, names: str, *values: Any) -> dict[str, Any]:
    return {prefix + name: value for name, value in zip(names.split(), values, strict=True)}


Accuracy = partial(_part, "accuracy.", "residuals tol converged solver n_passes")
Layout = partial(_part, "layout.", "width positions names labels keep weights na traits")
Spectrum = partial(_part, "spectrum.", "tail_values tail_variance row_squares row_shares count_given")
Preparation = partial(
    _part,
    "preparation.",
    "mean scale fill deviation variance missing normalize log1p ddof weight weight_squares n_rows n_gaps narrow "
    "weighted shrinkage",
)


def Model(*values: Any) -> Any:
    """By way of a file in format 2."""
    import numpy as np

    flat = _part("", "components explained_variance total_variance n_samples notes", *values[:5])
    flat |= {key: value for part in values[5:] for key, value in part.items()}
    arrays: Any = {key: flat.pop(key) for key in list(flat) if isinstance(flat[key], np.ndarray)}
    header = np.frombuffer(json.dumps(flat | {"format_version": 2}).encode(), np.uint8)
    np.savez(file := io.BytesIO(), pcakit=header, **arrays)
    model = object.__new__(sys.modules["pcakit"].Model)
    model.__setstate__(file.getvalue())
    return model


class RunningFit(dict[str, Any]):
    """Its attributes are what a `PCA` now stores in its place."""

    __setstate__ = dict.update


class Survey(RunningFit):
    pass


class Options(dict[str, Any]):
    """As the keywords of the solve that `partial_fit` put off."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        names = "n_components weights missing solver tol random_state exceed_share up_to_count count_is_default"
        self.update({name: state[name] for name in names.split()})
        self["scale"] = state["scale"] if state["named_scale"] is None else state["named_scale"]
