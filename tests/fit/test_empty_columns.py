"""Sparse data whose columns are mostly empty are fitted without those, and nothing shows it but the cost."""

import io
import json
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.datasets import dump_svmlight_file

import pcakit
from pcakit._model import result_of
from tests.helpers import counts

N, WIDTH = 90, 1500
USED = np.sort(np.random.default_rng(0).choice(np.arange(2, WIDTH - 1), 23, replace=False))
EMPTY = WIDTH - 1  # too late to be among those that a fit spares
WEIGHTS = np.arange(N) % 4


def hashed(n_rows=N):
    x = np.zeros((n_rows, WIDTH))
    x[:, USED] = counts(n_rows, len(USED))
    return x


@pytest.fixture
def both(tune):
    """Gives what a function makes with the route, and without it."""

    def make(function):
        compact = function()
        tune(compact_width=np.inf)
        full = function()
        tune(compact_width=1024)
        return compact, full

    return make


def outcome_of(function):
    """What a call returns, or else its error; and its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            value = function()
        except pcakit.InputError as error:
            value = str(error)
    return value, [str(warning.message) for warning in caught]


def assert_alike(compact, full):
    assert compact.notes == full.notes
    assert compact.feature_names == full.feature_names
    for name in ("components", "explained_variance", "total_variance", "mean", "scale"):
        assert_allclose(getattr(compact, name), getattr(full, name), atol=1e-8, err_msg=name)


@pytest.mark.parametrize("container", [sp.csr_array, sp.csc_matrix])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_components": None},
        {"n_components": 0.9},
        {"n_components": 80},
        {"scale": True, "weights": WEIGHTS},
        {"scale": np.linspace(1, 2, WIDTH)},
        {"center": False, "scale": "pareto"},
        {"normalize": "median", "log1p": True},
        {"normalize": "l2", "missing": "drop"},
        {"robust": True},
    ],
    ids=lambda options: "-".join(options),
)
def test_the_model_is_the_same(both, container, options):
    x = container(hashed())
    compact, full = both(lambda: outcome_of(lambda: pcakit.fit(x, **{"n_components": 4} | options))[0])
    assert result_of(compact).in_use is not None
    assert result_of(full).in_use is None
    loaded = pickle.loads(pickle.dumps(compact))
    new = hashed(5)
    new[:, EMPTY] = 7
    for model in (compact, loaded):
        assert_allclose(model.transform(container(new), whiten=True), full.transform(new, whiten=True), atol=1e-7)
        assert_allclose(model.truncate(1).transform(container(new)), full.transform(new)[:, :1], atol=1e-7)
        assert "components" not in vars(result_of(model))
        assert_alike(model, full)
        assert_allclose(model.reconstruction_error(container(new)), full.reconstruction_error(new), rtol=1e-7)


@pytest.mark.parametrize("options", [{"normalize": "clr"}, {"top_variable": 9}, {"scale": True, "clip": 2}])
def test_steps_that_need_every_column_get_them(both, options):
    x = sp.csr_array(hashed())
    compact, full = both(lambda: pcakit.fit(x, 3, **options))
    loaded = pickle.loads(pickle.dumps(compact))
    assert_alike(loaded, full)
    assert_allclose(loaded.transform(x), full.transform(x), atol=1e-9)


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize("container", [sp.csr_array, sp.csc_matrix])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": np.linspace(1, 2, WIDTH)},
        {"center": False, "scale": True},
        {"normalize": "median", "log1p": True},
        {"normalize": "l2", "missing": "mean"},
    ],
    ids=lambda options: "-".join(options),
)
def test_rows_are_judged_and_rebuilt_without_the_empty_columns(container, options):
    model = pcakit.fit(sp.csr_array(hashed()), 3, **options)
    new = hashed(120)
    new[::7, EMPTY] = 70
    new[1, USED[2]] = 500
    new[2] = 0
    scores = model.transform(container(new))
    scores[3, 0] = np.nan
    verdicts = pcakit.stats.outliers(model, container(new))
    by_reference = pcakit.stats.outliers(model, container(new), reference=container(new))
    errors = model.reconstruction_error(container(new))
    rebuilt = model.inverse_transform(scores)
    assert "components" not in vars(result_of(model))

    assert f"V{WIDTH}" in verdicts.drivers[0]
    assert_frame_equal(verdicts, pcakit.stats.outliers(model, new), rtol=1e-9)
    assert_frame_equal(by_reference, pcakit.stats.outliers(model, new, reference=new), rtol=1e-6)
    assert_allclose(errors, model.reconstruction_error(new), rtol=1e-10)
    assert_allclose(rebuilt, result_of(model).steps.undo(scores @ model.components), atol=1e-10)

    new[4, EMPTY] = np.nan
    assert_frame_equal(pcakit.stats.outliers(model, container(new)), pcakit.stats.outliers(model, new), rtol=1e-9)


def test_q_is_accurate_for_rows_that_lie_almost_in_the_span():
    x = np.zeros((N, WIDTH))
    x[:, USED] = np.random.default_rng(0).standard_normal((N, len(USED)))
    model = pcakit.fit(sp.csr_array(x), 3)
    new = model.inverse_transform(100 * np.eye(3))
    new[:, EMPTY] = 1e-7
    assert_allclose(pcakit.stats.outliers(model, sp.csr_array(new)).q, 1e-14, rtol=1e-6)
    assert_allclose(model.reconstruction_error(sp.csr_array(new)), 1e-7, rtol=1e-6)
    assert "components" not in vars(result_of(model))


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize("center", [True, False])
def test_a_constant_that_a_sparse_row_lacks_still_counts(center):
    x = hashed()
    x[:, EMPTY] = 4
    model = pickle.loads(pickle.dumps(pcakit.fit(x, 3, center=center)))
    new = hashed(6)
    new[:, EMPTY - 1] = 2
    assert_frame_equal(pcakit.stats.outliers(model, sp.csr_array(new)), pcakit.stats.outliers(model, new), rtol=1e-9)
    assert_allclose(model.reconstruction_error(sp.csr_array(new)), model.reconstruction_error(new), rtol=1e-10)


@pytest.mark.parametrize("value", [np.nan, np.inf, -3.0])
@pytest.mark.parametrize("options", [{}, {"missing": "error"}, {"missing": "drop"}, {"normalize": 10}])
def test_a_bad_cell_in_an_empty_column_is_seen(both, value, options):
    bad = hashed()
    bad[2, EMPTY] = value
    x, bad = sp.csr_array(hashed()), sp.csr_array(bad)
    for call in (
        lambda: pcakit.fit(x, 3, **options).transform(bad),
        lambda: pcakit.fit(bad, 3, **options).explained_variance,
    ):
        (ours, our_warnings), (theirs, their_warnings) = both(lambda call=call: outcome_of(call))
        assert our_warnings == their_warnings
        if isinstance(theirs, str):
            assert ours == theirs
        else:
            assert_allclose(ours, theirs, atol=1e-7)


def test_messages_count_the_empty_columns(both):
    x = hashed()
    x[:, USED[3]] *= 300
    compact, full = both(lambda: pcakit.fit(sp.csr_array(x), 3))
    assert [finding.code for finding in compact.notes] == ["constant", "units"]
    assert compact.notes == full.notes
    with pytest.raises(pcakit.InputError, match="90 rows and 1,500 variables"):
        pcakit.fit(sp.csr_array(x), 91)


@pytest.mark.filterwarnings("ignore:About 1% of the training rows")
def test_the_limits_are_the_same_also_with_faults(both):
    x = hashed(700)
    x[::70] *= 30
    compact, full = both(lambda: pcakit.fit(sp.csr_array(x), 3))
    assert result_of(compact).spectrum.patterns.bulk is not None
    expected = pcakit.stats.outliers(full, x).select_dtypes("number")
    for model in (compact, pickle.loads(pickle.dumps(compact))):
        assert_allclose(pcakit.stats.outliers(model, x).select_dtypes("number"), expected, rtol=1e-3, atol=1e-9)


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize("name", ["x.npz", "x.libsvm"])
def test_files(both, tmp_path, name):
    path = tmp_path / name
    if name == "x.npz":
        sp.save_npz(path, sp.csr_array(hashed()))
    else:
        dump_svmlight_file(hashed(), np.zeros(N), str(path), zero_based=False)
    compact, full = both(lambda: pcakit.fit(path, 3))
    assert result_of(compact).in_use is not None
    compact.save(tmp_path / "model")
    loaded = pcakit.load(tmp_path / "model")
    assert_allclose(loaded.transform(path), full.transform(path), atol=1e-8)
    assert_alike(loaded, full)


@pytest.mark.parametrize(
    "edit",
    [
        lambda pca: setattr(pca, "components_", pca.components_.astype("f4")),
        lambda pca: setattr(pca, "mean_", None),
        lambda pca: delattr(pca, "model_"),
        lambda pca: setattr(pca, "model_", pcakit.fit(hashed()[:30], 3)),
    ],
    ids=["narrower type", "no mean", "no model", "another model"],
)
def test_an_edited_estimator_and_its_pickle_are_like_a_full_one(both, edit):
    x = sp.csr_array(hashed())
    compact, full = both(lambda: pcakit.PCA(3).fit(x))
    assert "components_" in set(dir(compact)) - set(vars(compact))
    edit(compact)
    edit(full)
    for pca in pickle.loads(pickle.dumps(compact)), compact:
        assert_allclose(pca.transform(x), full.transform(x), atol=1e-5)
        assert pca.components_.dtype == full.components_.dtype
        assert type(pca.mean_) is type(full.mean_)


def test_the_file_does_not_grow_with_the_width():
    x = sp.csr_array(hashed())
    wider = sp.csr_array((x.data, x.indices, x.indptr), (N, 100 * WIDTH))
    for fit in (lambda data: pcakit.fit(data, 3), lambda data: pcakit.PCA(3).fit(data)):
        assert len(pickle.dumps(fit(wider))) < len(pickle.dumps(fit(x))) + 100


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_estimator_builds_its_attributes_when_they_are_read(both, dtype):
    x = sp.csr_array(hashed().astype(dtype))
    pca, full = both(lambda: pcakit.PCA(3).fit(x))
    scores = pca.transform(x)
    assert len(pca.get_feature_names_out()) == 3
    assert "components_" not in vars(pca)
    size = len(pickle.dumps(pca))
    for name in ("components_", "mean_", "scale_", "var_", "noise_variance_"):
        assert getattr(pca, name).dtype == getattr(full, name).dtype
        assert_allclose(getattr(pca, name), getattr(full, name), atol=1e-5)
    assert len(pickle.dumps(pca)) == size

    pca.components_[0] *= -1
    pca.components_[1, EMPTY] = 1
    new = x[:2].toarray()
    new[:, EMPTY] = 5
    for edited in (pca, pickle.loads(pickle.dumps(pca))):
        assert_allclose(edited.transform(sp.csr_array(new)), scores[:2] * [-1, 1, 1] + [0, 5, 0], atol=1e-3)
    assert_array_equal(pca.fit(x).transform(x), scores)
    assert pca.fit(hashed()[:, :9] + counts(N, 9)).components_.shape == (3, 9)


@pytest.mark.parametrize(
    ("key", "damage"),
    [
        ("in_use.columns", lambda columns: columns[::-1]),
        ("in_use.columns", lambda columns: columns + WIDTH),
        ("in_use.columns", lambda columns: columns[1:]),
        ("components", lambda components: components[:, 1:]),
        ("in_use.width", lambda width: 2**50),
        ("in_use.width", lambda width: -1),
        ("in_use.others", lambda others: others | {"steps.scale.divisors": 0.0}),
        ("in_use.others", lambda others: {}),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, key, damage):
    path = tmp_path / "model.npz"
    pcakit.fit(sp.csr_array(hashed()), 3).save(path)
    arrays = dict(np.load(io.BytesIO(path.read_bytes())))
    header = json.loads(arrays.pop("pcakit").tobytes())
    holder = arrays if key in arrays else header
    holder[key] = damage(holder[key])
    np.savez(path, pcakit=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    with pytest.raises(pcakit.InputError):
        pcakit.load(path)
