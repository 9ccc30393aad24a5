"""On array-api-strict's second device, whose arrays NumPy cannot read, so that no conversion goes unnoticed."""

import array_api_strict as xp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import pcakit
from pcakit._base.devices import Device
from pcakit._blocks.device import DeviceBlock
from tests.helpers import OPTIONS, SOLVERS, WINE, assert_promises, command, counts, gappy, with_spectrum

CARD = xp.Device("device1")


def on_card(x):
    return xp.asarray(x, device=CARD)


def to_numpy(array):
    assert array.device == CARD
    return np.asarray(array.to_device(xp.Device("CPU_DEVICE")))


@pytest.fixture(autouse=True)
def small_blocks(as_if_large, tune):
    tune(device_cells=3000)
    tune(device_strip_cells=0)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("dtype", ["f8", "f4", "u1"])
@pytest.mark.parametrize("shape", [(300, 20), (25, 300)])
def test_the_promises_hold(solver, dtype, shape):
    x = (counts(*shape) + (1e4 if dtype != "u1" else 0)).astype(dtype)
    assert_promises(model := pcakit.fit(on_card(x), 4, solver=solver), x)
    scores = model.transform(on_card(x))
    assert scores.dtype == (xp.float32 if dtype == "f4" else xp.float64)
    assert_allclose(to_numpy(scores), (x - model.mean) @ model.components.T, atol=1e-5 if dtype == "f4" else 1e-9)


@pytest.mark.parametrize("solver", ["covariance", "gram", "krylov"])
@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
def test_every_option_applies(solver, options):
    x = gappy()
    assert_promises(pcakit.fit(on_card(x), 3, solver=solver, **options), x, **options)
    assert_promises(pcakit.fit(np.asfortranarray(x), 3, solver=solver, device=CARD, **options), x, **options)


@pytest.mark.parametrize("solver", ["covariance", "krylov"])
def test_the_data_stay_on_the_device(monkeypatch, tune, solver):
    x, fetched, get = with_spectrum(4000, 30, [9, 5, 1]), [], Device.get
    tune(device_cells=60_000)
    monkeypatch.setattr(Device, "get", lambda self, array: fetched.append(array.size) or get(self, array))
    pcakit.fit(on_card(x), 2, solver=solver, scale=True)
    assert max(fetched) <= 32 * 30


def test_a_file_is_streamed_through_the_device(streamed, monkeypatch):
    sizes, add_gram = [], DeviceBlock.add_gram
    monkeypatch.setattr(
        DeviceBlock, "add_gram", lambda self, *rest: sizes.append(self.shape[0]) or add_gram(self, *rest)
    )
    model = pcakit.fit(WINE, 3, scale=True, device=CARD)
    assert (sum(sizes), len(sizes) > 2) == (178, True)
    assert_allclose(model.components, pcakit.fit(WINE, 3, scale=True).components, atol=1e-12)
    assert "device had no effect" in pcakit.fit(sp.csr_array(counts(30, 5)), device=CARD).notes[0]


def test_the_estimator_the_statistics_and_the_other_methods():
    x = counts(200, 12).astype(float)
    pca = pcakit.PCA(3, whiten=True)
    scores = pca.fit_transform(on_card(x), sample_weight=on_card(np.ones(200)))
    assert_allclose(to_numpy(scores), pcakit.PCA(3, whiten=True).fit_transform(x), atol=1e-9)
    assert_allclose(to_numpy(pca.inverse_transform(scores)), pca.inverse_transform(to_numpy(scores)))
    model = pca.model_
    assert_allclose(to_numpy(model.transform(on_card(x[0]))), model.transform(x[0]))
    assert_allclose(to_numpy(model.reconstruction_error(on_card(x))), model.reconstruction_error(x))
    assert_allclose(pcakit.stats.outliers(model, on_card(x)).q, pcakit.stats.outliers(model, x).q)
    assert_allclose(*(pcakit.stats.choose_k(own, "cv").evidence.error for own in (on_card(x), x)))
    assert_promises(pcakit.fit(on_card(x), 2, columns=[7, 1, 4], solver="gram"), x[:, [7, 1, 4]])
    filled = (pcakit.fit(own, 1, missing="iterative").components for own in (on_card(gappy()), gappy()))
    assert_allclose(*filled, atol=1e-6)


def test_errors_name_the_cell_or_the_device():
    x = np.ones((400, 9))
    x[377, 2] = np.inf
    with pytest.raises(pcakit.InputError, match=r"Row 377 .* 'V3' is infinity"):
        pcakit.fit(on_card(x))
    wide = counts(20, 90).astype("f4")
    model = pcakit.fit(narrow := xp.asarray(wide, device=xp.Device("no_float64")), 2)
    assert_promises(model, wide)
    assert ("no float64" in model.notes[0], model.transform(narrow).device) == (True, narrow.device)
    with pytest.raises(pcakit.InputError, match="'cuda:99' is not available"):
        pcakit.fit(x, device="cuda:99")
    assert "--device must be" in command("fit", WINE, "--device", "gpu").stderr


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16", "int64"])
@pytest.mark.parametrize("route", ["kernels", "array API"])
def test_pytorch(monkeypatch, dtype, route):
    torch = pytest.importorskip("torch")
    if route == "array API":  # as for a tensor on a card
        monkeypatch.setattr(Device, "is_host", property(lambda self: self.xp is np))
    tensor = torch.tensor(gappy() if dtype != "int64" else counts(120, 14)).to(getattr(torch, dtype))
    tensor.requires_grad_(tensor.is_floating_point())
    x = tensor.detach().double().numpy().astype("f4" if "16" in dtype or "32" in dtype else "f8")
    for data, options in ((tensor, OPTIONS[0]), (tensor.T.contiguous().T, OPTIONS[-1])):
        for solver in SOLVERS:
            assert_promises(model := pcakit.fit(data, 3, solver=solver, **options), x, **options)
        scores = model.transform(data)
        assert (type(scores), scores.dtype == torch.float64) == (torch.Tensor, x.dtype == "f8")
        assert_allclose(scores.numpy(), model.transform(x), atol=1e-4)
