"""On array-api-strict's second device, whose arrays NumPy cannot read, so that no conversion goes unnoticed."""

import sys
from types import SimpleNamespace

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
    exact = (x - model.mean) @ model.components.T
    float32_sums = np.sqrt(shape[1]) * 2.0**-23 * np.linalg.norm(x - model.mean, axis=1, keepdims=True)
    assert (np.abs(to_numpy(scores) - exact) <= (float32_sums if dtype == "f4" else 1e-9)).all()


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


@pytest.fixture
def fetched(monkeypatch):
    """Records the shape and the bytes of each array that comes to the host."""
    arrays, get = [], Device.get

    def recorded(self, array):
        on_host = get(self, array)
        arrays.append(SimpleNamespace(shape=on_host.shape, nbytes=on_host.nbytes))
        return on_host

    monkeypatch.setattr(Device, "get", recorded)
    return arrays


BESIDE = np.arange(6000)[:, None] % 7 * 1.0
STAYING = {
    "clip": {"scale": True, "clip": 3},
    "clip beside covariates": {"scale": True, "clip": 3, "regress_out": BESIDE},
    "ratios": {"normalize": "ratios"},
    "clr": {"normalize": "clr"},
    "median": {"normalize": "median", "log1p": True},
    "snv": {"normalize": "snv"},
    "dispersion": {"top_variable": 20, "rank_by": "dispersion"},
    "batches": {"top_variable": 20, "rank_by": "vst", "batch": np.arange(6000) % 2},
    "mean": {"missing": "mean"},
    "default for gaps": {"missing": None},
}


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize("solver", ["covariance", "krylov"])
@pytest.mark.parametrize("name", STAYING)
def test_steps_keep_the_blocks_on_the_device(fetched, tune, name, solver):
    tune(device_cells=120_000, sampled_rows=50)
    x, options = counts(6000, 60) + 1.0, STAYING[name]
    if "missing" in options:
        x[np.random.default_rng(0).random(x.shape) < 0.05] = np.nan
    model = pcakit.fit(on_card(x), 2, solver=solver, **options)
    assert sum(array.nbytes for array in fetched) < x.nbytes / 2
    assert not any("processor" in note for note in model.notes)
    expected = pcakit.fit(x, 2, solver=solver, **options)
    assert_allclose(model.explained_variance, expected.explained_variance, rtol=1e-6)
    assert_allclose(model.components, expected.components, atol=1e-5)


@pytest.mark.parametrize("solver", ["covariance", "gram", "krylov"])
@pytest.mark.parametrize("beside", [None, BESIDE[:120]], ids=["alone", "beside covariates"])
def test_clipping_is_that_of_the_host(solver, beside):
    x, options = gappy().astype("f4"), {"scale": True, "clip": 1.5, "missing": "mean", "regress_out": beside}
    expected = pcakit.fit(x, 3, tol=1e-8, **options)
    model = pcakit.fit(on_card(x), 3, solver=solver, tol=1e-8, **options)
    assert_allclose(model.explained_variance, expected.explained_variance, rtol=1e-6)
    assert model.notes == expected.notes
    scores = to_numpy(model.transform(on_card(x), covariates=beside))
    assert_allclose(scores, expected.transform(x, covariates=beside), atol=1e-4)


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize(
    "options", [{"solver": "svd"}, *({"missing": rule} for rule in ("iterative", "low", "pairwise"))], ids=str
)
def test_a_note_says_what_the_processor_did(options):
    x = gappy() if "missing" in options else counts(120, 14)
    assert sum("to the processor" in note for note in pcakit.fit(on_card(x), 1, **options).notes) == 1
    assert not any("processor" in note for note in pcakit.fit(x, 1, **options).notes)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("solver", ["covariance", "gram"])
def test_the_gram_matrix_comes_back_once(fetched, solver, dtype):
    x = with_spectrum(900, 37, 0.9 ** np.arange(37)).astype(dtype)
    x = x.T if solver == "gram" else x
    assert_promises(pcakit.fit(on_card(x), 2, solver=solver), x)
    assert [array.shape for array in fetched].count((37, 37)) == 1


@pytest.fixture
def card_memory(monkeypatch):
    def set_to(size):
        monkeypatch.setattr(Device, "memory", property(lambda self: np.inf if self.is_host else size))

    return set_to


def test_blocks_fit_in_what_the_data_leave_of_the_card(card_memory, monkeypatch, tune):
    tune(device_cells=1 << 26)
    x, sizes, add_gram = with_spectrum(4000, 30, [9, 5, 1]), [], DeviceBlock.add_gram
    monkeypatch.setattr(
        DeviceBlock, "add_gram", lambda self, *rest: sizes.append(self.shape[0]) or add_gram(self, *rest)
    )
    card_memory(2 * x.nbytes)
    assert_promises(pcakit.fit(x, 2, device=CARD), x)
    assert max(sizes) == 250
    sizes.clear()
    assert_promises(pcakit.fit(on_card(x), 2), x)
    assert max(sizes) == 125


def test_the_plan_respects_the_card(card_memory):
    x = with_spectrum(400, 200, 0.7 ** np.arange(200))
    assert pcakit.fit(x, 3, device=CARD).accuracy.solver == "covariance"
    card_memory(1e6)
    assert_promises(model := pcakit.fit(x, 3, device=CARD), x)
    assert model.accuracy.solver != "covariance"
    with pytest.raises(pcakit.InputError, match=r"covariance solver needs .* on the card.*Use solver=.auto"):
        pcakit.fit(x, 3, device=CARD, solver="covariance")
    card_memory(1e4)
    with pytest.raises(pcakit.InputError, match=r"Keep fewer components.*device=.cpu"):
        pcakit.fit(on_card(x), 3)
    assert_promises(pcakit.fit(on_card(x), 3, device="cpu"), x)


def test_the_total_memory_is_asked_of_the_library(monkeypatch):
    def place(library, **attributes):
        return type("Device", (), {"__module__": library, **attributes})()

    cuda = SimpleNamespace(get_device_properties=lambda _: SimpleNamespace(total_memory=8 << 30))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    assert Device(xp, place("torch", type="cuda")).memory == 8 << 30
    assert Device(xp, place("cupy.cuda.device", mem_info=(1 << 30, 4 << 30))).memory == 4 << 30
    assert Device(xp, place("torch", type="mps")).memory == Device(xp, CARD).memory == np.inf


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize("shape", [(90, 8), (20, 50)])
@pytest.mark.parametrize("route", [{}, {"correlated_cells": 0}, {"paired_order": 0}], ids=str)
def test_the_default_for_gaps_is_that_of_the_host(tune, shape, route):
    tune(**route)
    x = np.where(np.random.default_rng(0).random(shape) < 0.2, np.nan, counts(*shape))
    x[3], beside = np.nan, np.arange(shape[0])[:, None] % 7 * 1.0
    model, expected = (pcakit.fit(rows, 2, regress_out=beside) for rows in (on_card(x), x))
    assert_allclose(model.explained_variance, expected.explained_variance)
    scores = to_numpy(model.transform(on_card(x), covariates=beside))
    assert_allclose(scores, expected.transform(x, covariates=beside), atol=1e-7)


def test_scores_stay_on_the_device(monkeypatch):
    x, fetched, get = counts(900, 30).astype("f4"), [], Device.get
    model = pcakit.fit(x, 3, scale=True, log1p=True)
    monkeypatch.setattr(Device, "get", lambda self, array: fetched.append(array.size) or get(self, array))
    scores = model.transform(on_card(x), whiten=True)
    assert not fetched
    assert_allclose(to_numpy(scores), model.transform(x, whiten=True), atol=1e-5)
    x[700, 3] = np.nan
    with pytest.warns(pcakit.DataWarning, match="Estimated 1 missing"):
        assert_allclose(to_numpy(model.transform(on_card(x))), model.transform(x), atol=1e-5)


@pytest.fixture
def products(monkeypatch):
    """Records the type of each large product. With "tf32" among them, float32 factors keep only ten bits."""
    kind, seen = type(on_card([1.0])), []
    matmul = kind.__matmul__

    def short(array):
        return on_card((to_numpy(array).view("u4") & 0xFFFFE000).view("f4"))

    def product(left, right):
        seen.extend([left.dtype] * (min(*left.shape, *right.shape) > 1 and left.shape != (256, 256)))
        is_cut = left.dtype == xp.float32 and "tf32" in map(str, seen)
        return matmul(short(left), short(right)) if is_cut else matmul(left, right)

    monkeypatch.setattr(kind, "__matmul__", product)
    return seen


@pytest.mark.parametrize("solver", ["covariance", "gram", "krylov"])
@pytest.mark.parametrize("case", ["plain", "steep", "tf32", "unnoticed tf32"])
def test_float32_climbs_the_same_ladder(products, monkeypatch, tune, solver, case):
    tune(device_run=50)
    x = (with_spectrum(400, 60, (0.02 if case == "steep" else 0.8) ** np.arange(60)) + 0.1).astype("f4")
    x = x.T if solver == "gram" else x
    products += ["tf32"] * ("tf32" in case)
    if case == "unnoticed tf32":
        monkeypatch.setattr(Device, "has_whole_float32", lambda _: True)
    assert_promises(pcakit.fit(on_card(x), 5, solver=solver), x)
    assert (xp.float32 in [own for own in products if not isinstance(own, str)]) == (case != "tf32")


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


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16", "float8_e5m2", "int64"])
@pytest.mark.parametrize("route", ["kernels", "array API"])
def test_pytorch(monkeypatch, dtype, route):
    torch = pytest.importorskip("torch")
    if route == "array API":  # as for a tensor on a card
        monkeypatch.setattr(Device, "is_host", property(lambda self: self.xp is np))
    tensor = torch.tensor(gappy() if dtype != "int64" else counts(120, 14)).to(getattr(torch, dtype))
    tensor.requires_grad_(tensor.is_floating_point())
    x = tensor.detach().double().numpy().astype("f8" if "64" in dtype else "f4")
    for data, options in ((tensor, OPTIONS[0]), (tensor.T.contiguous().T, OPTIONS[-1])):
        for solver in SOLVERS:
            assert_promises(model := pcakit.fit(data, 3, solver=solver, **options), x, **options)
        scores = model.transform(data)
        assert (type(scores), scores.dtype == torch.float64) == (torch.Tensor, x.dtype == "f8")
        assert_allclose(scores.numpy(), model.transform(x), atol=1e-4)


def test_a_full_card_is_not_said_to_lack_float64(monkeypatch):
    def put(*_):
        raise RuntimeError("CUDA out of memory")

    monkeypatch.setattr(Device, "put", put)
    with pytest.raises(RuntimeError, match="out of memory"):
        assert Device(object(), "cuda").has_float64
