"""Textbook cases, and R's answers (see reference/README.md)."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pcakit
from tests.helpers import REFERENCE, SOLVERS, aligned, with_spectrum

S = [[5, 2], [2, 2]]
MEASUREMENTS = "Ozone:Temp"


def test_two_by_two():
    model = pcakit.from_covariance(S)
    assert_allclose(model.explained_variance, [6, 1])
    assert model.total_variance == 7
    assert_allclose(model.explained_variance_ratio[0], 6 / 7)
    assert_allclose(model.components[0], np.array([2, 1]) / 5**0.5)
    assert_allclose(model.variance_along([-1, 2]), 1)
    assert_allclose(model.variance_along([1, 0]), 5)
    assert_allclose(model.truncate(1).reconstruction_error([3, 1]), 1 / 5**0.5)


def test_truncated_model_says_what_it_cannot_know():
    model = pcakit.from_covariance(S, 1)
    assert_allclose(model.variance_along([2, 1]), 6)
    with pytest.raises(pcakit.InputError, match=r"truncated.*between 4\.8 and 5\b"):
        model.variance_along([1, 0])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_share_that_is_just_reached(solver, dtype):
    x = with_spectrum(50, 3, [9, 0.5, 0.5]).astype(dtype)
    assert pcakit.fit(x, 0.9, solver=solver).n_components == 1
    assert pcakit.fit(x, 0.9001, solver=solver).n_components == 2
    assert pcakit.from_covariance(np.diag([9, 0.5, 0.5]), 0.9).n_components == 1
    assert pcakit.PCA(0.9).fit(x).n_components_ == 2


def test_four_points():
    assert_allclose(pcakit.fit([(2, 2), (-2, -2), (1, -1), (-1, 1)]).explained_variance_ratio, [0.8, 0.2])


def test_an_output_column_is_left_out():
    table = pd.DataFrame({"a": [2, -2, 1, -1], "y": [9, 1, 5, 3], "b": [2, -2, -1, 1]})
    model = pcakit.fit(table, exclude="y")
    assert model.feature_names == ("a", "b")
    assert_allclose(model.explained_variance_ratio, [0.8, 0.2])


def from_r():
    for scaling in ("unscaled", "scaled"):
        scale = {"scale": scaling == "scaled"}
        yield "usarrests", [scaling], scale
        yield "iris", [scaling], scale
        yield "usarrests_weighted", [f"cov_wt_ml_{scaling}"], scale | {"weights": "Population", "ddof": 0}
        yield "airquality", ["complete_rows", scaling], scale | {"missing": "drop", "columns": MEASUREMENTS}
        yield "airquality", ["mean_imputed", scaling], scale | {"missing": "mean", "columns": MEASUREMENTS}


@pytest.mark.parametrize("solver", ["auto", *SOLVERS])
@pytest.mark.parametrize(("name", "keys", "options"), list(from_r()))
def test_matches_r(name, keys, options, solver):
    answer = json.loads((REFERENCE / f"{name}.json").read_text())
    for key in keys:
        answer = answer[key]
    path = REFERENCE / f"{name}.csv"
    model = pcakit.fit(path, solver=solver, **options)
    assert_allclose(model.explained_variance, answer["eigenvalues"], rtol=1e-10)
    assert_allclose(model.mean, answer["center"], rtol=1e-10)
    assert_allclose(model.scale, answer["scale"] or 1, rtol=1e-10)
    assert_allclose(aligned(model.components.T, answer["rotation"]), answer["rotation"], rtol=0, atol=1e-10)
    rows = pd.read_csv(path).dropna() if options.get("missing") == "drop" else path
    assert_allclose(aligned(model.transform(rows), answer["scores"]), answer["scores"], rtol=0, atol=1e-10)
