"""A weight on a variable's variance is the same as its root on the variable."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit import InputError, stats
from tests.helpers import command, with_spectrum

X = with_spectrum(300, 6, [9, 5, 3, 2, 1, 0.5]) + 10
WEIGHTS = np.array([1, 4, 0.25, 2, 9, 0.5])
ROOTS = np.sqrt(WEIGHTS)
GAPPY = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize(
    ("data", "options"),
    [
        *((X, {"solver": solver}) for solver in ("covariance", "gram", "krylov", "svd")),
        (X, {"center": False}),
        (X, {"robust": True}),
        (X, {"weights": np.arange(300) % 3}),
        (X, {"regress_out": np.sin(np.arange(300))}),
        *((GAPPY, {"missing": missing}) for missing in (None, "mean", "drop", "pairwise", "iterative")),
    ],
)
def test_it_equals_a_fit_of_the_columns_times_the_roots(data, options):
    model = pcakit.fit(data, 2, column_weights=WEIGHTS, **options)
    plain = pcakit.fit(data * ROOTS, 2, **options)
    assert_allclose(model.explained_variance, plain.explained_variance, rtol=1e-6)
    beside = {"covariates": options.get("regress_out")}
    assert_allclose(model.transform(data, **beside), plain.transform(data * ROOTS, **beside), atol=1e-5)
    scores = np.ones((1, 2))
    assert_allclose(model.inverse_transform(scores) * ROOTS, plain.inverse_transform(scores), rtol=1e-6)


@pytest.mark.parametrize("holder", [sp.csr_array, lambda x: iter(np.split(x, 3)), lambda x: x.astype("f4")])
def test_on_other_data(holder, as_if_large):
    expected = pcakit.fit(X * ROOTS, 2).explained_variance
    assert_allclose(pcakit.fit(holder(X), 2, column_weights=WEIGHTS).explained_variance, expected, rtol=1e-4)


def test_they_act_after_scaling_and_clipping():
    z = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    for clip, prepared in (None, z), (1.5, z.clip(-1.5, 1.5)):
        model = pcakit.fit(X, 3, scale=True, clip=clip, column_weights=WEIGHTS)
        assert_allclose(model.explained_variance, pcakit.fit(prepared * ROOTS, 3).explained_variance)
    correlations = pd.DataFrame(GAPPY).corr().to_numpy() * np.outer(ROOTS, ROOTS)
    pairwise = pcakit.fit(GAPPY, 6, scale=True, missing="pairwise", column_weights=WEIGHTS)
    assert_allclose(pairwise.explained_variance, np.linalg.eigvalsh(correlations)[::-1])


def test_they_follow_the_chosen_columns():
    chosen = np.sort(np.argsort(-X.var(axis=0))[:4])
    model = pcakit.fit(X, 2, top_variable=4, column_weights=WEIGHTS)
    assert_allclose(model.explained_variance, pcakit.fit((X * ROOTS)[:, chosen], 2).explained_variance)


@pytest.mark.filterwarnings("ignore:.*were not centred")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}, {"solver": "gram"}, {"solver": "krylov"}])
def test_a_weight_of_zero_takes_a_variable_out(options, dtype, tmp_path):
    x = X.astype(dtype)
    pcakit.fit(x, 2, column_weights=[1, 0, 1, 1, 1, 1], **options).save(tmp_path / "model.pca")
    model = pcakit.load(tmp_path / "model.pca")
    others = np.delete(x, 1, axis=1)
    without = pcakit.fit(others, 2, **options)
    assert_array_equal(model.components[:, 1], 0)
    assert_allclose(model.explained_variance_ratio, without.explained_variance_ratio, rtol=1e-5)
    assert_allclose(model.transform(x), without.transform(others), atol=1e-4)
    assert_allclose(model.inverse_transform(model.transform(x))[:, 1], model.mean[1], rtol=1e-6)
    assert_allclose(stats.outliers(model, x)["q"], stats.outliers(without, others)["q"], rtol=1e-3)


def test_a_series_goes_by_name_and_the_command_takes_a_list(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    expected = pcakit.fit(X * ROOTS, 2).explained_variance
    by_name = pd.Series(WEIGHTS, frame.columns)[::-1]
    assert_allclose(pcakit.fit(frame, 2, column_weights=by_name).explained_variance, expected)
    frame.to_csv(tmp_path / "x.csv", index=False)
    done = command("fit", tmp_path / "x.csv", "-k", 2, "--column-weights", ",".join(map(str, WEIGHTS)))
    assert f"{expected[0]:#.5g}" in done.stdout


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        ([1, 2], "2 entries for 6 variables"),
        ([1, 1, -1, 1, 1, 1], "weight of 'V3' is negative"),
        ([1, 1, np.nan, 1, 1, 1], "weight of 'V3' is negative, missing"),
        ([0] * 6, "all 0"),
        ([1e200] * 6, "extreme"),
        (True, "must be a weight for each variable"),
        ("cos", "area"),
    ],
)
def test_impossible_weights_are_refused(weights, words):
    with pytest.raises(InputError, match=words):
        pcakit.fit(X, column_weights=weights)
