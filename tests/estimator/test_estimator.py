import pickle
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn import decomposition
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import pcakit
from pcakit import PCA
from tests.helpers import WINE, counts, with_spectrum

X = counts(80, 12) * 1.0
ATTRIBUTES = ["components_", "explained_variance_", "explained_variance_ratio_", "singular_values_", "mean_"]
ATTRIBUTES += ["noise_variance_", "n_components_", "n_samples_", "n_features_in_"]


def assert_same_fit(ours, theirs):
    for name in ATTRIBUTES:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, atol=1e-9, err_msg=name)


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    results = check_estimator(PCA(2), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_has_every_parameter_and_method_without_inheriting():
    assert not issubclass(PCA, decomposition.PCA)
    added = {"scale": False, "missing": "error", "center": True, "batch_size": None}
    assert PCA().get_params() == decomposition.PCA().get_params() | added
    assert {name for name in dir(decomposition.PCA) if name[0] != "_"} <= set(dir(PCA))


@pytest.mark.parametrize("k", [None, 3, 0.9, "mle"])
@pytest.mark.parametrize("whiten", [False, True])
def test_matches_scikit_learn(k, whiten):
    ours, theirs = PCA(k, whiten=whiten).fit(X), decomposition.PCA(k, whiten=whiten, svd_solver="full").fit(X)
    assert_same_fit(ours, theirs)
    scores = theirs.transform(X)
    assert_allclose(ours.transform(X), scores, atol=1e-8)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-8)
    theirs.set_params(whiten=False)  # with which alone its Gaussian is that of the data
    for method, arguments in [("score_samples", [X]), ("score", [X]), ("get_covariance", []), ("get_precision", [])]:
        assert_allclose(getattr(ours, method)(*arguments), getattr(theirs, method)(*arguments), atol=1e-8)


@pytest.mark.parametrize("k", [2, None])
@pytest.mark.parametrize("scale", [False, True])
def test_whitening_leaves_the_gaussian_that_of_the_data(k, scale):
    deviations = X.std(axis=0, ddof=1) if scale else np.ones(X.shape[1])
    values, vectors = np.linalg.eigh(np.cov((X / deviations).T))
    if k:  # the discarded variances are replaced by their mean
        values[:-k] = values[:-k].mean()
    covariance = (vectors * values) @ vectors.T * np.outer(deviations, deviations)
    densities = multivariate_normal(X.mean(axis=0), covariance).logpdf(X)
    pca = PCA(k, whiten=True, scale=scale).fit(X)
    assert_allclose(pca.get_covariance(), covariance, atol=1e-10)
    assert_allclose(pca.get_precision(), np.linalg.inv(covariance), atol=1e-10)
    assert_allclose(pca.score_samples(X), densities)
    assert_allclose(pca.score(X), densities.mean())


@pytest.mark.parametrize("solver", ["auto", "full", "covariance_eigh", "arpack", "randomized"])
@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csc_array])
def test_sparse_with_every_solver(solver, kind):
    pca = PCA(4, svd_solver=solver).fit(kind(X))
    assert_same_fit(pca, decomposition.PCA(4).fit(X))
    assert_allclose(pca.score(kind(X)), pca.score(X))


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array, pd.DataFrame, pl.DataFrame])
def test_float32_is_kept(kind):
    x = kind(X.astype("f4"))
    pca = PCA(3).fit(x)
    scores = pca.transform(x)
    for array in (pca.components_, pca.mean_, scores, pca.inverse_transform(scores), pca.get_precision()):
        assert array.dtype == np.float32


def test_scale_equals_a_scaler_and_scores_in_the_datas_units():
    pca = PCA(12, scale=True).fit(X)
    plain = make_pipeline(StandardScaler(), PCA(12)).fit_transform(X)
    assert_allclose(pca.transform(X), plain * np.sqrt(79 / 80), atol=1e-10)
    assert_allclose(pca.get_covariance(), np.cov(X.T), atol=1e-10)
    assert_allclose(pca.score(X), PCA(12).fit(X).score(X))


def test_gaps():
    x = X.copy()
    x[5, 5] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        PCA().fit(x)
    assert np.isfinite(PCA(missing="mean").fit_transform(x)).all()
    assert_same_fit(PCA(missing="drop").fit(x), PCA().fit(np.delete(x, 5, axis=0)))


@pytest.mark.parametrize("batch", [1, 7, 80])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"n_components": 5, "scale": True}, {"n_components": 0.9, "missing": "mean"}, {"missing": "drop"},
     {"n_components": "mle"}],
)  # fmt: skip
def test_partial_fit_equals_the_batch_fit(batch, parameters):
    x, weights = X + 1e6, 1.0 * (np.arange(80) % 3)
    if "missing" in parameters:
        x[[0, 1, 2, 40], [3, 3, 5, 7]] = np.nan
    for kind, w in [(np.asarray, None), (sp.csr_array, weights)]:
        pca = PCA(**parameters)
        for first in range(0, 80, batch):
            rows = slice(first, first + batch)
            pca.partial_fit(kind(x[rows]), sample_weight=None if w is None else w[rows])
        assert_same_fit(pca, PCA(**parameters).fit(kind(x), sample_weight=w))


def test_partial_fit_survives_a_bad_batch_and_a_pickle():
    pca = PCA(3).partial_fit(X[:40])
    with pytest.raises(ValueError, match="infinity"):
        pca.partial_fit(np.r_[X[40:], np.full((1, 12), np.inf)])
    assert_same_fit(pickle.loads(pickle.dumps(pca)).partial_fit(X[40:]), PCA(3).fit(X))
    with pytest.warns(pcakit.DataWarning, match="afresh"):
        assert_same_fit(pca.fit(X[:40]).partial_fit(X[40:]), PCA(3).fit(X[40:]))


@pytest.mark.parametrize("unit", [1e-30, 1e-9, 1, 1e30])
@pytest.mark.parametrize(("spectrum", "rank"), [([9, 4, *[0.1] * 6], 2), ([5, 5, 5, 1, 1, 1], 3), ([4, 2, 1], 3)])
def test_mle_survives_ties_and_ignores_units(unit, spectrum, rank):
    x = with_spectrum(500, max(6, len(spectrum)), spectrum) * unit
    assert PCA("mle").fit(x).n_components_ == rank


def test_edited_attributes_are_honoured():
    pca = PCA(2).fit(X)
    before = pca.transform(X)
    pca.components_[0] *= -1
    assert_allclose(pca.transform(X), before * [-1, 1])


def test_frames_in_and_out():
    wine = pd.read_csv(WINE).drop(columns="cultivar").set_axis(range(1000, 1178))
    pca = PCA(2).set_output(transform="pandas").fit(wine)
    assert_array_equal(pca.feature_names_in_, wine.columns)
    assert pca.model_.feature_names == tuple(wine.columns)
    assert list(pca.transform(wine).columns) == ["pca0", "pca1"]
    assert pca.transform(wine).index.equals(wine.index)
    with pytest.raises(ValueError, match="same order"):
        pca.transform(wine.iloc[:, ::-1])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.slow
def test_grid_search_in_two_processes():
    wine = pd.read_csv(WINE)
    pipeline = make_pipeline(PCA(scale=True), LogisticRegression())
    search = GridSearchCV(pipeline, {"pca__n_components": [1, 5]}, n_jobs=2, error_score="raise")
    search.fit(wine.drop(columns="cultivar"), wine.cultivar)
    assert search.best_params_ == {"pca__n_components": 5}
    assert search.best_score_ > 0.95


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(("dtype", "size"), [("f8", 1e9), ("f4", 1e4)])
def test_noise_variance_beside_a_huge_component(method, dtype, size):
    x = (np.random.default_rng(0).standard_normal((120_000, 5)) * [size, 1, 1, 1, 1]).astype(dtype)
    exact = np.linalg.svd(x - x.mean(axis=0, dtype=float), compute_uv=False) ** 2 / (len(x) - 1)
    assert_allclose(getattr(PCA(1), method)(x).noise_variance_, exact[1:].mean(), rtol=1e-6)


@pytest.mark.parametrize("share", [0.99, 0.995])
def test_the_noise_variance_of_a_usual_share_of_float32_data_takes_no_further_pass(share):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((30_000, 200)) / np.arange(1, 201)).astype("f4")
    exact = np.linalg.eigvalsh(np.cov(x, rowvar=False, dtype=float))[::-1]
    with patch("pcakit._estimator.pca.sum_over_table", side_effect=AssertionError("another pass")):
        pca = PCA(share).fit(x)
    assert pca.model_.accuracy.residuals.max() > 1e-10  # so the sums were not in float64
    assert_allclose(pca.noise_variance_, exact[pca.n_components_ :].mean(), rtol=1e-5)


def test_masked_cells_are_gaps():
    masked = np.ma.masked_equal([[1, 2], [3, -999], [5, 7], [2, 3]], -999)
    assert_allclose(PCA(missing="mean").fit(masked).mean_, [2.75, 4])


def test_partial_fit_waits_for_enough_rows_and_keeps_the_widest_dtype():
    pca = PCA(3).partial_fit(X[:1])
    with pytest.raises(ValueError, match="enough rows"):
        pca.transform(X)
    assert pca.partial_fit(X[1:].astype("f4")).components_.dtype == np.float64
