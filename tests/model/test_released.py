"""What earlier releases stored and offered. Never regenerate the files in `released/`."""

import copy
import json
import pickle
import re

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import pcakit
from pcakit._options.table import OPTIONS
from tests.helpers import RELEASES
from tests.released import pin

OPENERS = {".pca": pcakit.load, ".pickle": lambda path: pickle.loads(path.read_bytes()), ".joblib": joblib.load}
STORED = sorted(path for path in RELEASES.glob("*/*") if path.suffix in OPENERS)
#: Format 3 held a sample of rows, whose limits now come from pooled quantiles. The ratios by which they may differ:
POOLED = {
    # Wide tables, with fewer components than were fitted or in a row with gaps.
    **dict.fromkeys(["weights-vector", "genotypes", "preset-genotypes", "pca", "rows-wide"], 0.005),
    **dict.fromkeys(["rows-gaussian", "rows-levels"], 0.005),
    # With such heavy tails, neighbouring rows at a limit lie some 3% apart.
    **dict.fromkeys(["rows-heavy", "rows-weighted", "rows-no-count"], 0.05),
}
#: Each is in the changelog.
NEW_DEFAULTS = {
    ("pcakit.scan", "transpose=False (keyword)"): "transpose=None (keyword)",
    ("pcakit.Model.transform", "unbiased=False (keyword)"): "unbiased=None (keyword)",
    ("$ pcakit transform", "--unbiased=False (keyword)"): "--unbiased=None (keyword)",
}
LIMITS = "outliers", "limits", "training_limits"
#: SciPy 1.15 gets an F quantile with 10⁹ degrees of freedom wrong by this much. The answers come from 1.17.
QUANTILE_ERROR = 2e-8 if np.lib.NumpyVersion(scipy.__version__) < "1.17.0" else 0


def behaviour_now(thing, data, recorded):
    if data is None:
        return pin.estimator_behaviour(thing)
    if "loadings" in recorded:
        return pin.rotation_behaviour(thing, data)
    found = pin.behaviour(thing, data)
    if "limits" in recorded:
        found |= pin.verdicts(thing, data)
    if "set_aside" in recorded:
        found |= pin.without_set_aside(thing, data)
    return found


def assert_behaves_as_recorded(thing, path):
    expected = json.loads(path.with_name("answers.json").read_text())[path.stem]
    data = expected.pop("data", None)
    found, is_first = behaviour_now(thing, data, expected), path.parent.name == "21e35cf"
    if is_first and path.stem == "genotypes":  # its third sample misses a call, which that release filled with the mean
        table = pcakit.scan(data)
        z = (next(table.parts(table.numeric())).to_array()[2] - thing.mean) / thing.scale
        expected["scores"][2] = np.linalg.lstsq(thing.components.T[z == z], z[z == z])[0]
        lost = (z - expected["scores"][2] @ thing.components) * thing.scale
        expected["errors"][2] = np.linalg.norm(lost[z == z])
    if is_first and path.stem in ("genotypes", "gaps", "gaps-mean", "pca"):
        # That release judged the filled cells too. What rests on no gap is unchanged: T² and Q, and T²'s limit.
        columns = slice(0 if path.stem == "genotypes" else 2, 3)
        found["outliers"], expected["outliers"] = (np.array(each["outliers"])[:, columns] for each in (found, expected))
    if data is None and thing.whiten:  # those releases repeated scikit-learn's error in the likelihood
        rows = pin.batches()[1].fillna(pd.Series(thing.mean_, thing.feature_names_in_))
        covariance = copy.copy(thing).set_params(whiten=False).get_covariance()
        expected["score"] = multivariate_normal(thing.mean_, covariance).logpdf(rows).mean()
    for name, answer in expected.items():
        if not is_first and path.stem in POOLED and name in LIMITS:
            assert_allclose(found[name], answer, rtol=POOLED[path.stem], err_msg=name)
        elif np.asarray(answer).dtype.kind == "f":
            tol = 1e-5 if "float32" in path.stem or "solved" in path.stem else 1e-9
            if name in LIMITS:
                tol = max(tol, QUANTILE_ERROR)
            assert_allclose(
                found[name], answer, rtol=tol, atol=tol * np.abs(np.nan_to_num(answer)).max(initial=0), err_msg=name
            )
        elif name == "text":  # which has since gained a line
            assert re.sub(r"\nLabels: .*", "", found[name]) == answer
        else:
            assert found[name] == answer, name


@pytest.mark.sampled
@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_what_a_release_stored_opens_whole(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    again = pickle.loads(pickle.dumps(OPENERS[path.suffix](path)))
    assert_behaves_as_recorded(OPENERS[path.suffix](path), path)
    assert_behaves_as_recorded(again, path)


def as_option_of_table(flag):
    """A flag of `fit` or `scan` that is not given has its option's default."""
    word, _, default = flag.removesuffix(" (keyword)").partition("=")
    option = OPTIONS.get(word.removeprefix("--").removeprefix("no-").replace("-", "_"))
    if option is None or not flag.endswith("(keyword)"):
        return flag
    is_unset = default == "None" or (option.name, default) == ("transpose", "False")
    return f"{word}={option.default!r} (keyword)" if is_unset else flag


@pytest.mark.parametrize("path", sorted(RELEASES.glob("*/names.json")), ids=lambda path: path.parent.name)
def test_every_released_name_parameter_and_flag_is_still_there(path):
    now = pin.public_names()
    for name, released in json.loads(path.read_text()).items():
        released = [NEW_DEFAULTS.get((name, parameter), parameter) for parameter in released]
        if name.startswith("$"):
            released, now[name] = (list(map(as_option_of_table, flags)) for flags in (released, now[name]))
        assert set(released) <= set(now[name]), name
        by_position = [entry for entry in released if not entry.endswith("(keyword)") and not entry.startswith("**")]
        assert [entry for entry in now[name] if not entry.endswith("(keyword)")][: len(by_position)] == by_position, (
            name
        )
        assert all("=" in entry for entry in set(now[name]) - set(released)), f"{name} needs a new argument"
