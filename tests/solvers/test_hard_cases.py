"""Data on which common tools go wrong without a word."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from tests.helpers import CONTAINERS, SOLVERS, assert_promises, counts, with_spectrum

each_solver = pytest.mark.parametrize("solver", SOLVERS)


def three_columns(n=1000):
    return np.random.default_rng(0).standard_normal((n, 3)) * [3, 2, 1]


@each_solver
@pytest.mark.parametrize("container", ["c", "fortran", "csr", "csc"])
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 1e4), ("f4", 1e6), ("f8", 1e9), ("f8", 1e14)])
def test_a_large_offset(as_if_large, solver, container, dtype, offset):
    x = (three_columns(400 if solver == "gram" else 1000) + offset).astype(dtype)
    unshifted = (x.astype(float) - offset).astype(dtype)
    assert_promises(pcakit.fit(CONTAINERS[container](x), solver=solver), unshifted)


@each_solver
@pytest.mark.parametrize("sparse_array", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 1e4), ("f8", 1e9)])
def test_sparse_with_one_full_column(as_if_large, solver, sparse_array, dtype, offset):
    x = (counts(300, 30) * (np.random.default_rng(0).random((300, 30)) < 0.05)).astype(dtype)
    x[:, 7] = three_columns(300)[:, 0] + offset
    assert_promises(pcakit.fit(sparse_array(x), 5, solver=solver), x)


@each_solver
@pytest.mark.parametrize("sparse_array", [sp.csr_array, sp.csc_array])
def test_sparse_with_a_nearly_full_column(as_if_large, solver, sparse_array):
    x = counts(200, 6) * 1.0
    weights = np.ones(200)
    x[:, [1, 4]] += 1e9
    x[[0, 50, 199], 1] = x[[50, 51], 4] = weights[[0, 50, 51, 199]] = 0
    assert_promises(pcakit.fit(sparse_array(x), weights=weights, solver=solver), x, weights=weights)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", ["drift", "first rows", "first row", "sorted"])
@pytest.mark.filterwarnings("ignore:.*may swamp")
def test_untypical_rows(dtype, shape):
    x = three_columns(400_000)
    if shape == "drift":
        x[:, 0] += np.linspace(0, 1e4, len(x))
    elif shape == "sorted":
        x = x[x[:, 0].argsort()] + 1e3
    else:
        x[1 if shape == "first row" else 3000 :] += 1e4
    x = x.astype(dtype)
    assert_promises(pcakit.fit(x), x)


@pytest.mark.parametrize("options", [{}, {"scale": True}, {"solver": "krylov"}])
def test_a_million_identical_rows(options):
    row = np.array([0.1, 1234.567, -3e7], "f4")
    model = pcakit.fit(np.tile(row, (1_000_000, 1)), **options)
    assert_array_equal(model.mean, row)
    assert_array_equal(model.explained_variance, 0)
    assert_array_equal(model.explained_variance_ratio, 0)
    assert_array_equal(model.components, np.eye(3))
    assert_array_equal(model.transform(row, whiten=True), 0)
    assert model.accuracy.converged


@pytest.mark.parametrize("solver", ["auto", *SOLVERS])
def test_pure_noise(as_if_large, tune, solver):
    tune(viewed_cells=100_000)
    x = np.random.default_rng(0).standard_normal((600, 520))
    assert_promises(pcakit.fit(x, 5, solver=solver), x)
    assert_array_equal(pcakit.PCA(5).fit_transform(x), pcakit.PCA(5).fit(x).transform(x))


@each_solver
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
def test_rank_below_k(as_if_large, solver, dtype, shape):
    x = (with_spectrum(*shape, [9, 4, 1]) + 2).astype(dtype)
    model = pcakit.fit(x, 12, solver=solver)
    assert_promises(model, x)
    whitened = model.transform(x, whiten=True)
    assert_array_equal(whitened[:, 3:], 0)
    assert_allclose(whitened[:, :3].std(axis=0, ddof=1), 1, rtol=1e-4)
    assert any("rank 3" in note and "PC4 to PC12" in note for note in model.notes)


def test_a_tiny_but_real_component_is_whitened():
    x = three_columns() * [1e5, 1, 1e-2]
    assert_allclose(pcakit.fit(x).transform(x, whiten=True).std(axis=0, ddof=1), 1, rtol=1e-5)


@each_solver
@pytest.mark.parametrize("container", ["c", "csr", "csc"])
def test_a_constant_column(as_if_large, solver, container):
    x = counts(60, 9) * 1.0
    with_constant = np.insert(x, 2, 0.1, axis=1)
    model = pcakit.fit(CONTAINERS[container](with_constant), scale=True, solver=solver)
    without = pcakit.fit(x, scale=True)
    assert any("Constant" in note and "'V3'" in note for note in model.notes)
    assert_array_equal(model.loadings.loc["V3"], 0)
    assert_allclose(model.explained_variance, [*without.explained_variance, 0], rtol=1e-9)
    assert_allclose(np.delete(model.components[:9], 2, axis=1), without.components, atol=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("k", [10, 25, 40])
@pytest.mark.parametrize("above", [[], [50, 30]])
def test_an_eigenvalue_repeated_20_times(as_if_large, tune, dtype, k, above):
    tune(viewed_cells=100_000)
    x = with_spectrum(500, 400, [*above, *[10] * 20, *5 / np.arange(1, 300)]).astype(dtype)
    assert_promises(pcakit.fit(x, k, solver="krylov"), x)


@each_solver
@pytest.mark.parametrize("container", ["c", "csr"])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(("dtype", "size"), [("f8", 1e150), ("f8", 1e-150), ("f4", 1e18), ("f4", 1e-18)])
def test_extreme_magnitudes(as_if_large, solver, container, scale, dtype, size):
    x = ((three_columns(300) + 1) * size).astype(dtype)
    model = pcakit.fit(CONTAINERS[container](x), solver=solver, scale=scale)
    assert_promises(model, x, scale=scale)
    assert_allclose(model.transform(x, whiten=True).std(axis=0, ddof=1), 1, rtol=1e-4)


@each_solver
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(3000, 40), (40, 3000)])
@pytest.mark.parametrize("k", [12, 21, 30])
def test_a_steep_spectrum(as_if_large, tune, solver, dtype, shape, k):
    tune(viewed_cells=50_000)
    if solver == ("gram" if shape[0] > shape[1] else "covariance"):
        shape = tuple(min(size, 300) for size in shape)
    x = with_spectrum(*shape, 3.0 ** -np.arange(35)).astype(dtype)
    assert_promises(pcakit.fit(x, k, solver=solver), x)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.sampled
def test_one_hot_columns_whose_rounding_lines_up(dtype):
    rng = np.random.default_rng(0)
    x = np.hstack([np.eye(size)[rng.integers(size, size=100_000)] for size in (2, 3, 7, 20)]).astype(dtype)
    assert_promises(pcakit.fit(x, 10), x)
    assert_promises(pcakit.fit(x, scale=True), x, scale=True)


def test_running_out_of_passes_warns_with_numbers():
    x = np.random.default_rng(0).standard_normal((600, 520))
    with pytest.warns(pcakit.AccuracyWarning, match=r"of 5 components met tol=1e-06 in 6 passes.*max_passes"):
        model = pcakit.fit(x, 5, solver="krylov", max_passes=6)
    assert not model.accuracy.converged
    values, vectors = model.explained_variance, model.components
    residuals = np.linalg.norm(vectors @ np.cov(x.T) - values[:, None] * vectors, axis=1) / values
    assert_allclose(model.accuracy.residuals, residuals, rtol=1e-6)


def test_an_unreachable_tolerance_warns():
    with pytest.warns(pcakit.AccuracyWarning, match="Loosen tol"):
        assert not pcakit.fit(three_columns(), tol=1e-18).accuracy.converged


@given(
    n=st.integers(2, 90),
    d=st.integers(1, 70),
    decay=st.sampled_from([1, 0.95, 0.5, 0.05]),
    offset=st.sampled_from([0, 3, 1e4]),
    dtype=st.sampled_from(["f4", "f8"]),
    solver=st.sampled_from(["auto", *SOLVERS]),
    container=st.sampled_from(["c", "fortran", "csr", "csc"]),
    scale=st.booleans(),
    threads=st.integers(1, 3),
    data=st.data(),
)
@pytest.mark.filterwarnings("ignore:.*(may swamp|square and symmetric)")
def test_promises_hold(as_if_large, n, d, decay, offset, dtype, solver, container, scale, threads, data):
    rank = data.draw(st.integers(1, min(n - 1, d)))
    k = data.draw(st.integers(1, min(n, d)))
    x = (with_spectrum(n, d, decay ** np.arange(rank), seed=n) + offset).astype(dtype)
    options = {"solver": solver, "scale": scale, "threads": threads}
    model = pcakit.fit(CONTAINERS[container](x), k, **options)
    assert_promises(model, x, scale=scale)

    again = pcakit.fit(CONTAINERS[container](x), k, **options)
    assert_array_equal(again.components, model.components)
    assert_array_equal(again.explained_variance, model.explained_variance)
    shuffled = pcakit.fit(np.random.default_rng(0).permutation(x), k, scale=scale)
    floor = 1e-10 * model.explained_variance[0]
    assert_allclose(shuffled.explained_variance, model.explained_variance, rtol=model.accuracy.tol, atol=floor)


@pytest.mark.parametrize("container", ["c", "csr", "csc"])
@pytest.mark.parametrize(("first", "weight"), [(1, 1e-6), (1, 1e-12), (0, 1e-30)])
def test_a_light_row_far_from_the_rest(container, first, weight):
    x = three_columns() + np.array([1e9, 0, 0])
    weights = np.r_[weight, np.ones(999)]
    x[0, 0] = first
    assert_promises(pcakit.fit(CONTAINERS[container](x), 1, weights=weights), x, weights=weights)


def test_tied_variances_select_the_same_columns_everywhere(as_if_large):
    x = 1.0 * (np.random.default_rng(0).random((500, 300)) < 0.1)
    expected = tuple(f"V{j + 1}" for j in np.sort(np.argsort(-x.sum(axis=0), kind="stable")[:50]))
    for data in (x, x[::-1], np.asfortranarray(x), sp.csr_array(x), sp.csc_array(x)):
        assert pcakit.fit(data, 1, top_variable=50).feature_names == expected


@pytest.mark.parametrize(("dtype", "top"), [("f4", 1.0005), ("f8", 1.000005)])
def test_one_value_just_above_a_flat_spectrum(dtype, top):
    x = with_spectrum(800, 700, np.r_[top, np.ones(699)]).astype(dtype)
    assert_promises(pcakit.fit(x, 1, solver="krylov"), x)


def test_a_total_column_is_constant_after_normalising():
    x = np.random.default_rng(0).random((200, 6))
    model = pcakit.fit(np.c_[x, x.sum(axis=1)], 3, normalize=1e4, scale=True)
    assert_allclose(model.total_variance, 6)
    assert any("Constant" in note and "V7" in note for note in model.notes)


def test_residuals_are_measured_even_with_no_pass_to_spare():
    x = with_spectrum(60, 200, 0.7 ** np.arange(50))
    with pytest.warns(pcakit.AccuracyWarning):
        model = pcakit.fit(x, 0.5, solver="krylov", max_passes=3)
    values, vectors = model.explained_variance, model.components
    residuals = np.linalg.norm(vectors @ np.cov(x.T) - values[:, None] * vectors, axis=1) / values
    assert_allclose(model.accuracy.residuals, residuals, rtol=1e-6)


@pytest.mark.parametrize(("shape", "density"), [((200_000, 8), 0.998), ((12_000, 60), 0.9), ((100_000, 40), 0.02)])
def test_a_repeated_value_in_sparse_sums_leaves_the_residuals_honest(shape, density):
    x = (np.random.default_rng(0).random(shape) < density) * 0.1
    assert_promises(pcakit.fit(sp.csr_array(x), 5, solver="covariance"), x)


def test_a_graded_covariance_matrix_of_large_order():
    variances = np.r_[9e9, np.ones(12), np.full(1337, 0.5)]
    assert_allclose(pcakit.from_covariance(np.diag(variances), 14).explained_variance, variances[:14], rtol=1e-9)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_small_budget_is_kept(sparse):
    x = np.random.default_rng(0).random((20_000, 300) if sparse else (1_500_000, 3), "f4")
    x[:, :2] = 1000 + 30 * x[:, :2]
    data = sp.csr_array(x) if sparse else x
    pcakit.fit(data[:100], 2)
    tracemalloc.start()
    pcakit.fit(data, 2, solver="krylov" if sparse else "auto", memory="20MB", threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
