"""What earlier releases stored: model formats 1 to 3, and pickles that name private classes.

This module answers to the names of the modules that those pickles import, so the capitalised names below must stay as
they are. The pickles also name `_estimator.pca.PCA`, `_blocks.base.Spread`, `_model.result.Turn` and
`_model.rotation.Rotation`, which are still there, and `_options.Options`, which that package takes from here.

`import pcakit` loads this module, so NumPy is imported only where it is needed.
"""

import io
import json
import sys
from functools import partial
from typing import Any

_OLD_MODULES = "_model.model", "_model.parts", "_model.layout", "_fit.running", "_operator.survey"
for _old_name in _OLD_MODULES:  # so that a pickle which imports one of them gets this module
    sys.modules[f"pcakit.{_old_name}"] = sys.modules[__name__]


# Model files

#: The fields that format 3 moved from "preparation." to "training.".
_MOVED_TO_TRAINING = "deviation variance ddof weight weight_squares n_rows n_gaps narrow weighted"
#: The words by which a stored note is known, and its code.
_CODES_BY_WORDS = {
    "may swamp the result": "swamped",
    "look logged": "logged",
    "missing value": "gaps",
    "Too close in variance": "close-components",
    "the data have rank": "null-components",
}


def migrated(flat: dict[str, Any]) -> dict[str, Any]:
    """The keys and values of a model file, as the present format has them."""
    if flat["format_version"] >= 4:
        return flat
    if flat["format_version"] < 3:  # format 1 is format 2 with fewer keys
        flat = _from_format_2(flat)
    return _from_format_3(flat)


def _from_format_3(stored: dict[str, Any]) -> dict[str, Any]:
    """The keys and values of format 3, as format 4 has them."""
    from pcakit._base.url import without_secrets

    flat = dict(stored)
    flat["notes"] = [without_secrets(note) for note in flat["notes"]]
    flat["findings"] = [_finding_of(note) for note in flat["notes"]]
    if flat["steps.fill.missing"] is None:  # the default was to fill with means, and to warn
        flat["steps.fill.missing"] = "mean"
        flat["steps.fill.warns_of_means"] = True
    return _added_in_format_4(flat) | flat


def _added_in_format_4(flat: dict[str, Any]) -> dict[str, Any]:
    """The keys that format 3 lacked, with the values that make such a model behave as it did."""
    import numpy as np

    added = {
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
    added_by_step: dict[str, dict[str, Any]] = {
        "normalize": {"steps.normalize.shares": np.zeros(0)},
        "clr": {"steps.clr.pseudocount": 1.0, "steps.clr.smallest": 0.0},
        "select": {"steps.select.rank_by": "variance"},
    }
    for step in flat["steps"]:
        added |= added_by_step.get(step, {})
    return added


def _finding_of(note: str) -> list[str]:
    """A note's code, level, and text as the command prints it. Up to format 3 a note was only its words."""
    for words, code in _CODES_BY_WORDS.items():
        if words in note:
            level = "warning" if code == "swamped" else "note"
            return [code, level, note]
    return ["stored", "note", note]


def _from_format_2(stored: dict[str, Any]) -> dict[str, Any]:
    """The keys and values of format 1 or 2, as format 3 has them. Those had one "preparation" in place of steps."""
    prefix = "preparation."
    preparation = {key.removeprefix(prefix): value for key, value in stored.items() if key.startswith(prefix)}
    flat = {key: value for key, value in stored.items() if not key.startswith(prefix)}
    traits = flat.setdefault("layout.traits", {})

    # A selection was not recorded by name, so it is told by its effect.
    n_id_columns = 1 if "id_column" in traits else 0
    n_candidates = flat["layout.width"] - len(flat["layout.labels"]) - n_id_columns
    keep = flat.pop("layout.keep")
    has_selection = keep is not None or len(flat["layout.positions"]) < n_candidates
    steps = _steps_of(preparation, keep, has_selection=has_selection)
    flat["steps"] = list(steps)
    for step, fields in steps.items():
        flat |= {f"steps.{step}.{name}": value for name, value in fields.items()}

    flat |= {f"training.{name}": preparation[name] for name in _MOVED_TO_TRAINING.split()}
    flat["training.memory"] = None
    gap_codes = flat.pop("layout.na")
    flat["layout.reading"] = {"na": gap_codes} if gap_codes else {}
    return flat


def _steps_of(preparation: dict[str, Any], keep: Any, *, has_selection: bool) -> dict[str, dict[str, Any]]:
    """The steps that do what a preparation of format 2 did, each with its fields."""
    import numpy as np

    fill_values, mean = preparation["fill"], preparation["mean"]
    steps: dict[str, dict[str, Any]] = {}
    if preparation["normalize"]:
        steps["normalize"] = {"total": preparation["normalize"]}
    if preparation["log1p"]:
        steps["log1p"] = {}
    if has_selection:
        steps["select"] = {"count": len(fill_values), "keep": keep}
    steps["fill"] = {"missing": preparation["missing"], "values": fill_values, "shrinkage": preparation["shrinkage"]}
    is_centred = np.array_equal(mean, fill_values)  # which are the columns' means in any case
    steps["center"] = {"is_on": is_centred, "mean": mean}
    steps["scale"] = {"rule": _scale_rule_of(preparation), "divisors": preparation["scale"]}
    return steps


def _scale_rule_of(preparation: dict[str, Any]) -> str:
    """The rule that gives a preparation's divisors, since format 2 did not record it by name."""
    import numpy as np

    deviation, means = preparation["deviation"], preparation["fill"]
    with np.errstate(all="ignore"):
        divisors_by_rule = {
            "none": 1,
            "unit": deviation,
            "pareto": np.sqrt(deviation),
            "binomial": np.sqrt(means * (1 - means / 2)),
        }
    for rule, divisors in divisors_by_rule.items():
        if (preparation["scale"] == np.where(divisors > 0, divisors, 1)).all():
            return rule
    return "given"


# Pickled models. A pickle calls each of these with the fields of the old class, by position.


def _keyed(prefix: str, names: str, *values: Any) -> dict[str, Any]:
    """The values of a record's fields, by their keys in a file of format 2."""
    return {prefix + name: value for name, value in zip(names.split(), values, strict=True)}


Accuracy = partial(_keyed, "accuracy.", "residuals tol converged solver n_passes")
Layout = partial(_keyed, "layout.", "width positions names labels keep weights na traits")
Spectrum = partial(_keyed, "spectrum.", "tail_values tail_variance row_squares row_shares count_given")
Preparation = partial(
    _keyed,
    "preparation.",
    "mean scale fill deviation variance missing normalize log1p ddof weight weight_squares n_rows n_gaps narrow "
    "weighted shrinkage",
)


def Model(*values: Any) -> Any:
    """A present `Model` from the fields of an old one, by way of a file in format 2."""
    import numpy as np

    bare_names = "components explained_variance total_variance n_samples notes"
    n_bare = len(bare_names.split())
    flat = _keyed("", bare_names, *values[:n_bare])
    records = values[n_bare:]
    for record in records:
        flat |= record
    arrays: dict[str, Any] = {key: value for key, value in flat.items() if isinstance(value, np.ndarray)}
    header = {key: value for key, value in flat.items() if key not in arrays} | {"format_version": 2}

    file = io.BytesIO()
    np.savez(file, pcakit=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    model = object.__new__(sys.modules["pcakit"].Model)
    model.__setstate__(file.getvalue())
    return model


# Pickled estimators in the middle of `partial_fit`


class RunningFit(dict[str, Any]):
    """An old running fit, as a dict of its attributes. That is what a `PCA` now stores in its place."""

    __setstate__ = dict.update


class Survey(dict[str, Any]):
    """The moments within an old running fit, as a dict of their attributes."""

    __setstate__ = dict.update


class Options(dict[str, Any]):
    """Old options, as the keywords of the solve that `partial_fit` put off."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        names = "n_components weights missing solver tol random_state exceed_share up_to_count count_is_default"
        self.update({name: state[name] for name in names.split()})
        self["scale"] = state["scale"] if state["named_scale"] is None else state["named_scale"]
