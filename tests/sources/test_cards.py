"""On a real GPU, through whichever of PyTorch and CuPy sees one. `make bench-gpu` runs these first."""

import importlib.util

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pcakit
from pcakit._base.devices import Device
from tests.helpers import OPTIONS, SOLVERS, assert_promises, counts, gappy, with_spectrum


@pytest.fixture(scope="module", params=["torch", "cupy"])
def card(request):
    library = pytest.importorskip(request.param, exc_type=ImportError)
    if not (library.cuda.is_available() if request.param == "torch" else library.is_available()):
        pytest.skip(f"{request.param} sees no GPU")
    return Device.of(library.zeros(1, device="cuda") if request.param == "torch" else library.zeros(1))


if not any(map(importlib.util.find_spec, ["torch", "cupy"])):
    pytest.skip("These need PyTorch or CuPy, and a GPU", allow_module_level=True)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "u1", "i8"])
@pytest.mark.parametrize("shape", [(3000, 300), (250, 3000)])
def test_the_promises_hold(card, solver, dtype, shape):
    x = (counts(*shape) + (1e4 if dtype in ("f8", "f4") else 0)).astype(dtype)
    assert_promises(model := pcakit.fit(array := card.put(x), 4, solver=solver), x)
    scores, exact = model.transform(array), (x - model.mean) @ model.components.T
    assert Device.of(scores) == card
    assert_allclose(card.get(scores), exact, atol=(1e-5 if dtype in ("f4", "f2") else 1e-10) * np.abs(exact).max())
    assert (card.get(array) == x).all()


@pytest.mark.parametrize("solver", ["covariance", "gram", "krylov"])
@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
def test_every_option_applies(card, as_if_large, solver, options):
    x = gappy()
    assert_promises(pcakit.fit(card.put(x), 3, solver=solver, **options), x, **options)
    assert_promises(pcakit.fit(np.asfortranarray(x), 3, solver=solver, device=card, **options), x, **options)


@pytest.mark.parametrize("k", [5, 300, 0.9])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("fall", [0.5, 0.99, 1])
def test_steep_and_flat_spectra(card, k, dtype, fall):
    x = (with_spectrum(4000, 700, fall ** np.arange(700)) + 0.01).astype(dtype)
    for own in (x, x.T):
        assert_promises(pcakit.fit(card.put(own), k), own)


def test_the_estimator_and_the_statistics(card):
    x = counts(2000, 12).astype(float)
    pca = pcakit.PCA(3, whiten=True)
    scores = pca.fit_transform(array := card.put(x))
    assert_allclose(card.get(scores), pcakit.PCA(3, whiten=True).fit_transform(x), atol=1e-9)
    assert_allclose(card.get(pca.inverse_transform(scores)), pca.inverse_transform(card.get(scores)))
    assert_allclose(*(pcakit.stats.outliers(pca.model_, own).q for own in (array, x)))
    assert_allclose(pcakit.fit(x, 3, device="cuda").components, pca.model_.components, atol=1e-10)
    x[377, 2] = np.inf
    with pytest.raises(pcakit.InputError, match=r"Row 377 .* 'V3' is infinity"):
        pcakit.fit(card.put(x))
