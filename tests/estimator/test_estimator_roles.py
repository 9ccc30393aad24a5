"""`PCA` in place of scikit-learn's other estimators, in its pipelines, and exported."""

import array_api_strict as xp
import numpy as np
import onnxruntime
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose
from sklearn.decomposition import IncrementalPCA, TruncatedSVD
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import pcakit
from pcakit import PCA
from tests.helpers import aligned, counts

X = counts(200, 12) * np.arange(1.0, 13)


@pytest.fixture
def skl2onnx():
    return pytest.importorskip(
        "skl2onnx", reason="skl2onnx does not import with this scikit-learn", exc_type=ImportError
    )


@pytest.mark.parametrize("held", [np.asarray, sp.csr_array])
def test_truncated_svd(held):
    theirs = TruncatedSVD(4, algorithm="arpack").fit(held(X))
    in_turns = PCA(4, center=False).partial_fit(held(X[:70])).partial_fit(held(X[70:]))
    for ours in (PCA(4, center=False).fit(held(X)), in_turns):
        assert_allclose(ours.singular_values_, theirs.singular_values_)
        assert_allclose(aligned(ours.transform(held(X)), theirs.transform(X)), theirs.transform(X), atol=1e-7)


def test_incremental_pca():
    ours, theirs = (kind(batch_size=40).fit(X[:120]).partial_fit(X[120:]) for kind in (PCA, IncrementalPCA))
    for name in ("n_samples_seen_", "var_", "mean_", "explained_variance_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name))
    assert not hasattr(PCA(), "var_")
    assert not hasattr(PCA(), "n_samples_seen_")


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("scale", [False, True, "pareto", "binomial", np.arange(1.0, 13)], ids=range(5))
def test_onnx(skl2onnx, scale, center, whiten):
    x = X.astype("f4")
    pipeline = make_pipeline(Normalizer(), PCA(4, scale=scale, center=center, whiten=whiten)).fit(x)
    session = onnxruntime.InferenceSession(skl2onnx.to_onnx(pipeline, x[:1]).SerializeToString())
    assert_allclose(session.run(None, {"X": x})[0], pipeline.transform(x), atol=1e-5)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_onnx_fills_gaps_far_from_zero(skl2onnx, dtype):
    x = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X / X.std(axis=0) + 1e4).astype(dtype)
    pca = PCA(3, missing="mean").fit(x)
    session = onnxruntime.InferenceSession(skl2onnx.to_onnx(pca, x[:1]).SerializeToString())
    assert_allclose(session.run(None, {"X": x})[0], pca.transform(x), atol=1e-5)


def test_weights_for_another_step_pass_by():
    weights = 1.0 + np.arange(200) % 5
    with sklearn.config_context(enable_metadata_routing=True):
        for ours, own in ((PCA(3), None), (PCA(3).set_fit_request(sample_weight=True), weights)):
            make_pipeline(ours, Ridge().set_fit_request(sample_weight=True)).fit(X, X[:, 0], sample_weight=weights)
            assert_allclose(ours.mean_, np.average(X, 0, own))


def test_attributes_stay_on_the_device(monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    x = xp.asarray(X, device=(device := xp.Device("device1")))
    with sklearn.config_context(array_api_dispatch=True):
        pca = PCA(3).fit(x)
        assert {own.device for own in (pca.components_, pca.mean_, pca.transform(x), pca.get_covariance())} == {device}
        assert pca.score(x) == pytest.approx(PCA(3).fit(X).score(X))


def test_attributes_set_by_hand():
    theirs, ours = sklearn.decomposition.PCA(3, whiten=True).fit(X), PCA(3, whiten=True)
    ours.components_, ours.mean_, ours.explained_variance_ = (
        theirs.components_,
        theirs.mean_,
        theirs.explained_variance_,
    )
    assert_allclose(scores := ours.transform(X), theirs.transform(X), atol=1e-12)
    assert_allclose(ours.transform(sp.csr_array(X)), scores, atol=1e-12)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-10)


def test_a_device_with_no_float64():
    device, model = xp.Device("no_float64"), pcakit.fit(X, 3)
    rows = xp.asarray(X.astype("i4"), device=device)
    for name in ("transform", "reconstruction_error"):
        found = getattr(model, name)(rows).to_device(xp.Device("CPU_DEVICE"))
        assert_allclose(np.asarray(found), getattr(model, name)(X), rtol=1e-5, atol=1e-5)
