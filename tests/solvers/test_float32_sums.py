"""Float64 data that are tried in float32, wide data in two passes, and the eigensolvers' routes keep the promises."""

from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pcakit
from pcakit._base import Workers
from pcakit._base.sharing import ALONE
from pcakit._fit.stages import first_pass, rounding
from pcakit._job.goal import make_goal
from pcakit._job.options import Options
from pcakit._model import result_of
from pcakit._operator import ROUNDOFF, SINGLE_ROUNDOFF, Gram, PreparedMatrix
from pcakit._solvers import Count, Goal, costs, eigen
from pcakit._solvers.rounding import float32_promises_enough, sample_size
from tests.helpers import assert_promises, counts, prepared, with_spectrum
from tests.samples.hard_to_round import HARD, PLAIN, N

SQUARE = with_spectrum(700, 600, 1 / np.arange(1, 300)) + 50


def true_residuals(model, a):
    values, vectors = model.explained_variance, model.components
    return np.linalg.norm(vectors @ a.T @ a - values[:, None] * vectors, axis=1) / values


@pytest.fixture
def in_float32(monkeypatch, tune):
    """Tries float32 sums whatever the forecast."""
    tune(small_cells=0, float32_length=0, rounded_work=0, viewed_cells=100_000)
    monkeypatch.setattr(rounding, "float32_promises_enough", lambda *_: True)


@pytest.fixture
def copies(monkeypatch, tune):
    """Holds an entry for each float32 copy."""
    made = []
    as_float32 = PreparedMatrix.as_float32

    def recording(matrix):
        made.append(matrix)
        return as_float32(matrix)

    tune(small_cells=0)
    monkeypatch.setattr(PreparedMatrix, "as_float32", recording)
    monkeypatch.setattr(costs, "_BANDWIDTH", 1e8)  # so that the copy pays
    return made


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("solver", ["covariance", "gram"])
@pytest.mark.parametrize("k", [2, 20])
@pytest.mark.sampled
def test_float32_sums_of_float64(in_float32, name, solver, k):
    x = HARD[name] if solver == "covariance" else HARD[name].T
    assert_promises(pcakit.fit(x, k, solver=solver), x)


@pytest.mark.parametrize(
    "options",
    [{}, {"scale": True}, {"center": False}, {"weights": np.arange(N) % 5}],
    ids=lambda options: "-".join(options),
)
def test_float32_sums_take_one_pass_and_bound_their_error(in_float32, options):
    x = PLAIN + 0.02
    model = pcakit.fit(x, 2, **options)
    true = true_residuals(model, prepared(x, **options)[1])
    assert model.accuracy.n_passes == 1
    assert ((true > 1e-11) & (true <= model.accuracy.residuals)).all()
    assert true_residuals(pcakit.fit(x, 2, tol=1e-7, **options), prepared(x, **options)[1]).max() < 1e-13


def test_a_tail_that_float32_would_blur_keeps_its_digits(in_float32):
    x = with_spectrum(N, 64, np.r_[2, 1, np.full(62, 1e-10)])
    assert_allclose(result_of(pcakit.fit(x, 2)).spectrum.tail_variance.sum(), 62e-10, rtol=1e-4)
    goal = make_goal(Options(2), Count(2), is_float32=False, small=False)
    assert not float32_promises_enough(x[: sample_size(2)], 10**6, goal, ALONE)
    assert float32_promises_enough(PLAIN[: sample_size(2)], 10**6, goal, ALONE)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "options",
    [{}, {"scale": True}, {"center": False}, {"weights": np.arange(700) % 5}],
    ids=lambda options: "-".join(options),
)
def test_krylov_on_a_float32_copy(copies, order, options):
    x = np.array(SQUARE, order=order)
    x[5, 7] = np.nan
    assert_promises(pcakit.fit(x, 5, solver="krylov", missing="mean", **options), x, **options)
    assert len(copies) == 1


@pytest.mark.parametrize("variances", [0.1 ** np.arange(12), np.r_[np.ones(6), 0.5, 0.4]], ids=["steep", "tied"])
def test_a_copy_that_is_too_coarse_is_left(copies, variances):
    x = with_spectrum(700, 600, variances)
    assert_promises(pcakit.fit(x, 8, solver="krylov"), x)
    assert len(copies) == 1


@pytest.mark.parametrize("options", [{"memory": SQUARE.nbytes * 0.9}, {"tol": 1e-7}], ids=["memory", "tol"])
def test_no_copy_without_room_or_with_a_tighter_tol(copies, options):
    assert pcakit.fit(SQUARE, 5, solver="krylov", **options).accuracy.converged
    assert not copies


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "options",
    [{}, {"scale": True}, {"center": False}, {"weights": np.arange(40) % 5}],
    ids=lambda options: "-".join(options),
)
def test_wide_data_take_two_passes(as_if_large, tune, dtype, options):
    x = (counts(40, 900) + 0.25).astype(dtype)
    x[:, 17] = 3
    model = pcakit.fit(x, 3, solver="gram", **options)
    assert_promises(model, x, **options)
    assert model.accuracy.n_passes == 2
    tune(small_cells=10**9)
    as_small = pcakit.fit(x, 3, **options)
    assert_allclose(
        result_of(model).spectrum.rows.squares * model.total_variance,
        result_of(as_small).spectrum.rows.squares * as_small.total_variance,
        rtol=1e-3,
        atol=1e-3,
    )
    tune(small_cells=0)
    x[30, 800] = np.nan
    assert_promises(pcakit.fit(x, 3, solver="gram", missing="mean", **options), x, **options)


SPECTRA = {
    "falling": 1 / np.arange(1, 301),
    "flat": np.linspace(1.05, 1, 300),
    "tied": np.repeat([9.0, 3, 1], [4, 40, 256]),
    "steep": 0.7 ** np.arange(300),
    "of low rank": np.r_[5, 4, 3, np.zeros(297)],
}


@pytest.mark.parametrize("name", SPECTRA)
@pytest.mark.parametrize("k", [3, 50, 120])
@pytest.mark.parametrize("single", [False, True])
def test_every_eigensolver_finds_the_leading_pairs(tune, name, k, single):
    tune(lanczos_order=100)
    values = SPECTRA[name] / SPECTRA[name].sum()
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(300, 300)))[0]
    matrix = axes * values @ axes.T
    tol = 1e-4 if single else 1e-6
    gram = Gram(
        (matrix + matrix.T) / 2,
        magnitude=matrix.diagonal(),
        rounding=SINGLE_ROUNDOFF if single else ROUNDOFF,
        single=single,
    )
    goal = Goal(Count(k), tol=tol, floor=1e-8, max_passes=100, seed=0, aim=tol)
    with Workers(2, limit_blas=True) as workers:
        solution = eigen.leading(gram, goal, workers)
    true = np.linalg.norm(solution.vectors @ matrix - solution.values[:, None] * solution.vectors, axis=1)
    assert_allclose(solution.values, values[:k], rtol=tol / 3, atol=1e-15)
    assert_allclose(solution.vectors @ solution.vectors.T, np.eye(k), atol=1e-12)
    assert (true <= np.minimum(solution.residuals, tol / 3 * solution.values + 1e-15)).all()
    assert solution.tail.variance.sum() == pytest.approx(values[k:].sum(), rel=1e-3, abs=1e-13)


def test_float32_values_of_few_levels_take_one_pass():
    """As in images scaled to 1, most cells are the same, and their rounding errors must not line up."""
    rng = np.random.default_rng(0)
    brightness = rng.random((20_000, 1)) + 0.3 * rng.standard_normal((20_000, 60))
    x = (np.clip(np.rint(255 * (brightness - np.linspace(0.3, 0.9, 60))), 0, 255) / 255).astype("f4")
    model = pcakit.fit(x, 40)
    assert_promises(model, x)
    assert model.accuracy.n_passes == 1
    assert model.accuracy.residuals.max() < 3e-5


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
def test_the_variances_of_float32_sums_are_within_their_bounds(tune, name, scale):
    tune(small_cells=0, rounded_length=10**6)
    x = HARD[name].astype("f4")
    with patch.object(first_pass, "solve_gram_matrix", side_effect=first_pass.solve_gram_matrix) as solve:
        assert_promises(pcakit.fit(x, x.shape[1] // 2, scale=scale, solver="covariance"), x, scale=scale)
    exact = np.linalg.svd(prepared(x, scale)[1], compute_uv=False) ** 2
    for call in solve.call_args_list:  # there is none if float32 cannot hold the sums
        solution = first_pass.solve_gram_matrix(*call.args[:3], ALONE)
        errors = np.abs(solution.values - exact[: len(solution.values)] / exact.sum())
        assert (errors <= solution.value_errors).all()
