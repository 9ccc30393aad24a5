"""Eigenpairs by way of the tridiagonal form, on the matrices that are hardest for it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit import _kernels
from pcakit._base import Workers
from pcakit._base.sharing import product
from pcakit._solvers import Count
from pcakit._solvers.tridiagonal import eigensystem, small_eigenpairs
from tests.helpers import assert_promises, with_spectrum

SIZE = 141
RNG = np.random.default_rng(0)
AXES = np.linalg.qr(RNG.normal(size=(SIZE, SIZE)))[0]


def turned(values):
    matrix = (AXES * values) @ AXES.T
    return (matrix + matrix.T) / 2


def banded(diagonal, beside):
    return np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)


def graded():
    data = RNG.normal(size=(400, SIZE)) * np.logspace(0, -9, SIZE)
    return data.T @ data


PLACES = np.arange(SIZE)
MATRICES = {
    "falling": turned(1 / (1 + PLACES)),
    "steep": turned(np.logspace(0, -20, SIZE)),
    "tied": turned(1 + PLACES // 30),
    "nearly tied": turned(1 + PLACES // 3 + 1e-11 * RNG.random(SIZE)),
    "low rank": turned(np.maximum(5 - PLACES, 0)),
    "indefinite": turned(np.linspace(1, -2, SIZE)),
    "ones": np.ones((SIZE, SIZE)),
    "identity": np.eye(SIZE),
    "diagonal": np.diag(RNG.permutation(SIZE) / 128),
    "blocks": np.kron(np.eye(3), np.cov(RNG.normal(size=(SIZE // 3, 99)))),
    "Wilkinson": banded(np.abs(PLACES - SIZE // 2) + 2.0, np.ones(SIZE - 1)),
    "second differences": banded(np.full(SIZE, 2.0), -np.ones(SIZE - 1)),
    "graded": graded(),
    "graded upwards": graded()[::-1, ::-1],
    "two by two": np.array([[2.0, 1], [1, 2]]),
}


@pytest.fixture(params=[*_kernels.available(), "LAPACK"])
def workers(request, monkeypatch, tune):
    tune(tridiagonal_order=2, thread_work=10_000)
    if request.param == "LAPACK":
        tune(swept_bytes=0)
    else:
        monkeypatch.setattr(_kernels, "active", _kernels.available()[request.param])
    with Workers(3, limit_blas=False) as workers:
        yield workers


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.parametrize("single", [False, True])
def test_the_pairs_are_right_to_rounding(workers, name, single):
    matrix = MATRICES[name] / np.linalg.norm(MATRICES[name], 2)
    exact = np.linalg.eigvalsh(matrix)[::-1]
    error = 1e-5 if single else 3e-14
    for k in {1, min(20, len(matrix)), len(matrix)}:
        system = eigensystem(matrix, Count(k), workers, single)
        vectors = system.vectors(workers).astype(float)
        assert_allclose(system.values[:k], np.maximum(exact[:k], 0), rtol=0, atol=error)
        assert_allclose(system.values, np.maximum(exact, 0), rtol=1e-10, atol=error)
        assert_allclose(vectors @ vectors.T, np.eye(k), atol=error)
        assert_allclose(vectors @ matrix, exact[:k, None] * vectors, atol=error)
        assert_allclose(system.entries(np.array([1, 0]), workers), vectors[:, [1, 0]], atol=error)


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.parametrize("size", [1, 2, 3, 30, SIZE])
def test_qr_steps_give_the_same_pairs(workers, name, size):
    matrix = MATRICES[name][:size, :size] / np.linalg.norm(MATRICES[name], 2)
    exact = np.linalg.eigvalsh(matrix)[::-1]
    values, vectors, residuals = small_eigenpairs(matrix, len(matrix))
    assert_allclose(values, np.maximum(exact, 0), rtol=0, atol=3e-14)
    assert_allclose(vectors @ vectors.T, np.eye(len(matrix)), atol=3e-14)
    assert_allclose(vectors @ matrix, exact[:, None] * vectors, atol=3e-14)
    assert_allclose(residuals, np.linalg.norm(vectors @ matrix - values[:, None] * vectors, axis=1), atol=1e-15)


def test_a_share_settles_the_count(workers):
    matrix = MATRICES["falling"] / MATRICES["falling"].trace()
    needed = 1 + np.searchsorted(np.cumsum(np.linalg.eigvalsh(matrix)[::-1]), 0.8)
    assert len(eigensystem(matrix, Count(SIZE, 0.8), workers).vectors(workers)) == needed


@pytest.mark.parametrize("shape", [(300, 7, 5), (5, 300, 7), (7, 5, 300), (2, 1, 900)], ids=str)
def test_a_shared_product_is_the_whole_one(tune, shape):
    tune(thread_work=100)
    left, right = RNG.integers(-9, 9, shape[:2]).astype(float), RNG.integers(-9, 9, shape[1:]).astype(float)
    with Workers(4, limit_blas=False) as workers:
        assert_array_equal(product(left, right, workers), left @ right)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_component_of_a_square_table_has_an_honest_residual_from_probes(tune, dtype):
    tune(cheap_measure=0)
    x = RNG.normal(size=(200, 200)).astype(dtype)
    model = pcakit.fit(x, 200)
    assert_promises(model, x)
    assert model.explained_variance[-1] == 0


@pytest.mark.parametrize("variances", [1 / np.arange(1, 400), [5] * 12 + [1] * 380, np.logspace(0, -30, 400)])
@pytest.mark.parametrize("lanczos_order", [0, 10_000])
def test_a_matrix_of_float32_sums_is_solved_in_float32_or_else_in_float64(as_if_large, tune, variances, lanczos_order):
    tune(lanczos_order=lanczos_order, viewed_cells=10**6, copied_cells=10**6)
    x = with_spectrum(900, 420, variances).astype("f4")
    assert_promises(pcakit.fit(x, 30, solver="covariance"), x)
