"""Gram sums in 16 bits keep the promises on the data that rounding suits least."""

from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pcakit
from pcakit import _kernels
from pcakit._base.sharing import ALONE
from pcakit._fit.stages import first_pass, rounding
from pcakit._job.goal import make_goal
from pcakit._job.options import Options
from pcakit._solvers import Count
from pcakit._solvers import rounding as solver_rounding
from pcakit._solvers.eigen import leading
from pcakit._solvers.rounding import int16_promises_enough, sample_size
from tests.helpers import assert_promises, prepared, with_spectrum
from tests.samples.hard_to_round import HARD, PLAIN, RNG, D, N


@pytest.fixture
def rounded(monkeypatch, tune):
    """Tries 16 bits whatever the forecast. Holds the count of cells that were rounded."""
    tune(small_cells=0, rounded_length=0, rounded_work=0, viewed_cells=100_000)
    monkeypatch.setattr(_kernels, "name", "avx2")
    monkeypatch.setattr(rounding, "int16_promises_enough", lambda *_: True)
    cells = []
    dense_gram = _kernels.active.dense_gram

    def counting(values, *arguments):
        has_coarseness = arguments[8] is not None
        cells.append(values.size if has_coarseness else 0)
        dense_gram(values, *arguments)

    monkeypatch.setattr(_kernels.active, "dense_gram", counting)
    return cells


def true_residuals(model, a):
    values, vectors = model.explained_variance, model.components
    return np.linalg.norm(vectors @ a.T @ a - values[:, None] * vectors, axis=1) / np.maximum(values, 0.01 * values[0])


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("solver", ["covariance", "gram"])
@pytest.mark.parametrize("k", [2, 20])
@pytest.mark.sampled
def test_promises_hold(rounded, name, solver, k):
    x = (HARD[name] if solver == "covariance" else HARD[name].T).astype("f4")
    model = pcakit.fit(x, k, solver=solver)
    assert_promises(model, x)
    assert sum(rounded) == x.size or (name, solver) in (("tiny", "gram"), ("two levels", "gram"))
    if model.accuracy.n_passes == {"covariance": 1, "gram": 2}[solver]:
        assert (true_residuals(model, prepared(x)[1]) <= model.accuracy.residuals).all()


@pytest.mark.parametrize("options", [{"scale": True}, {"center": False}, {"weights": np.arange(N) % 5}], ids=str)
def test_options(rounded, options):
    x = (PLAIN + 0.2).astype("f4")
    model = pcakit.fit(x, 3, **options)
    assert (sum(rounded), model.accuracy.n_passes) == (x.size, 1)
    assert_promises(model, x, **options)
    assert (true_residuals(model, prepared(x, **options)[1]) <= model.accuracy.residuals).all()


def test_noise_is_judged_against_the_cells_before_covariates_are_removed(rounded):
    covariate = RNG.normal(size=N)
    x = (PLAIN + 30 * np.outer(covariate, RNG.normal(size=D))).astype("f4")
    model = pcakit.fit(x, 3, regress_out=covariate)
    design = np.column_stack([np.ones(N), covariate])
    left = (x - design @ np.linalg.lstsq(design, x.astype(float))[0]) / np.sqrt(N - 1)
    assert sum(rounded) == x.size
    assert_allclose(model.explained_variance, np.linalg.svd(left, compute_uv=False)[:3] ** 2, rtol=1e-4)
    assert true_residuals(model, left).max() < 1e-4


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.filterwarnings("ignore:.*Scaling magnified")
def test_dead_columns_cost_no_pass_unless_they_are_scaled_up(rounded, monkeypatch, tune, dtype, scale):
    tune(float32_length=0)
    monkeypatch.setattr(rounding, "float32_promises_enough", lambda *_: True)
    x = (PLAIN * np.r_[1e-33, 1e-9, 1e-20, np.ones(D - 3)]).astype(dtype)
    model = pcakit.fit(x, 2, scale=scale)
    assert_promises(model, x, scale=scale)
    assert (sum(rounded), model.accuracy.n_passes) == (x.size, 1 + scale)
    assert_allclose(model.transform(x), prepared(x, scale)[0] @ model.components.T, atol=1e-5)


def test_a_fit_repeats_and_a_tighter_tol_is_not_rounded(rounded):
    x = PLAIN.astype("f4")
    assert (pcakit.fit(x, 3).components == pcakit.fit(x, 3).components).all()
    rounded.clear()
    assert pcakit.fit(x, 3, tol=1e-6).accuracy.residuals.max() < 1e-10
    assert not sum(rounded)


@pytest.mark.parametrize(
    ("name", "k", "n_lines", "expected"),
    [
        ("plain", 10, 50_000, True),
        ("plain", 10, 300, False),
        ("steep", 2, 50_000, True),
        ("steep", 20, 50_000, False),
        ("heavy cells", 2, 50_000, False),
    ],
)
def test_the_forecast(name, k, n_lines, expected):
    goal = make_goal(Options(k), Count(k), is_float32=True, small=False)
    assert int16_promises_enough(HARD[name][: sample_size(k)], n_lines, goal, ALONE) == expected


@pytest.mark.parametrize("name", ["falling", "tied", "uneven columns"])
def test_small_variances_are_within_a_bound_far_below_their_residuals(rounded, name):
    small = {"falling": np.linspace(2e-3, 1e-3, 250), "tied": np.full(250, 1e-3), "uneven columns": np.ones(250) / 500}
    x = with_spectrum(6000, 256, np.r_[1, 0.5, 0.3, small[name]])
    if name == "uneven columns":
        x *= np.linspace(0.5, 2, 256)
    x = x.astype("f4")
    with patch.object(first_pass, "solve_gram_matrix", side_effect=first_pass.solve_gram_matrix) as solve:
        assert_promises(pcakit.fit(x, 30, solver="covariance"), x)
    _, gram, goal, _ = solve.call_args.args
    solution = first_pass.solve_gram_matrix("covariance", gram, goal, ALONE)
    exact = np.linalg.svd(prepared(x)[1], compute_uv=False) ** 2
    assert gram.noise is not None
    assert (np.abs(solution.values - exact[:30] / exact.sum()) <= solution.value_errors).all()
    assert solution.value_errors[-1] < solution.residuals[-1] / 2 or name == "tied"


@pytest.mark.parametrize("lanczos_order", [0, 10_000])
@pytest.mark.parametrize("n_tied", [150, 299])
def test_the_bound_on_a_variance_counts_every_copy_of_it(rounded, tune, lanczos_order, n_tied):
    tune(lanczos_order=lanczos_order)
    x = with_spectrum(8000, 300, np.r_[200, np.ones(n_tied), np.linspace(0.8, 0.1, 299 - n_tied)]).astype("f4")
    with patch.object(first_pass, "solve_gram_matrix", side_effect=first_pass.solve_gram_matrix) as solve:
        assert_promises(pcakit.fit(x, 2, solver="covariance"), x)
    _, gram, goal, _ = solve.call_args.args
    assert 0.8 * n_tied < solver_rounding._count_close(leading(gram, goal, ALONE))[1]
    solution = first_pass.solve_gram_matrix("covariance", gram, goal, ALONE)
    exact = np.linalg.svd(prepared(x)[1], compute_uv=False) ** 2
    assert (np.abs(solution.values - exact[:2] / exact.sum()) <= solution.value_errors).all()


def test_an_array_on_a_device_is_rounded_by_the_processor(rounded):
    xp = pytest.importorskip("array_api_strict")
    x = PLAIN.astype("f4")
    assert_promises(pcakit.fit(xp.asarray(x), 3, device="cpu", solver="covariance"), x)
    assert sum(rounded) == x.size
