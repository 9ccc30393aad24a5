import re
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

import pcakit
from pcakit._base.types import COLUMNS, ROWS
from pcakit._fit import fit_table
from pcakit._job.options import Options
from pcakit._solvers import Count, Problem, plan
from pcakit._sources import as_table
from tests.helpers import assert_promises, with_spectrum


def problem(n, d, k, density=None, memory=8e9, max_passes=2000):
    nbytes = 8 * n * d * (density or 1)
    return Problem(
        n_rows=n,
        n_columns=d,
        wanted=Count(k),
        nbytes=nbytes,
        density=density,
        axes=(0,) if density else (0, 1),
        read_seconds=0,
        single=False,
        threads=4,
        memory=memory,
        max_passes=max_passes,
    )


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (problem(10**7, 140, 5), "covariance"),
        (problem(300, 10**6, 30), "gram"),
        (problem(30_000, 9_000, 10), "krylov"),
        (problem(30_000, 4_000, 3_000), "covariance"),
        (problem(500_000, 30_000, 40, density=0.03), "krylov"),
        (problem(10**6, 3_000, 300, memory=1e8), "krylov"),
        (problem(30_000, 9_000, 10, max_passes=2), "covariance"),
    ],
)
def test_choice(case, expected):
    assert plan(case, "auto").solver == expected


@pytest.mark.parametrize(
    ("shape", "k", "kernels", "expected"),
    [
        ((60_000, 784), 50, "avx2", "covariance"),
        ((60_000, 784), 10, "avx512vnni", "covariance"),
        ((4_000, 60_000), 20, "avx2", "krylov"),
        ((1_000, 60_000), 20, "avx512vnni", "gram"),
    ],
)
def test_bytes_have_quick_exact_sums_as_well_as_quick_products(shape, k, kernels, expected):
    cells = shape[0] * shape[1]
    case = problem(*shape, k)._replace(nbytes=cells, read_seconds=1e-9 * cells, in_bytes=True, kernels=kernels)
    assert plan(case, "auto").solver == expected


@pytest.mark.parametrize(
    ("shape", "side"),
    [((2_500, 40_000), ROWS), ((4_000, 20_000), ROWS), ((6_000, 10_000), ROWS), ((30_000, 3_072), COLUMNS)],
)
def test_krylov_on_bytes_keeps_its_basis_on_the_short_side(shape, side):
    cells = shape[0] * shape[1]
    case = problem(*shape, 20)._replace(nbytes=cells, read_seconds=1e-9 * cells, in_bytes=True)
    chosen = plan(case, "auto")
    assert (chosen.solver, chosen.rounded, chosen.krylov.side) == ("krylov", True, side)


def fit_with(planner, x, k):
    with patch("pcakit._job.job.plan", planner):
        return pcakit.Model(fit_table(as_table(x), Options(k)).result)


def test_a_plan_says_why(caplog):
    with caplog.at_level("DEBUG", "pcakit"):
        pcakit.fit(with_spectrum(30, 4, [2, 1]))
    assert caplog.messages == ["Using the covariance solver, as few columns need only one pass."]
    assert plan(problem(300, 10**6, 30), "krylov").reason == "it was asked for"
    assert re.search(r"least \(covariance too large, gram [\d.]+ s", plan(problem(300, 10**6, 30), "auto").reason)


def test_tall_data_take_one_pass():
    x = np.random.default_rng(0).standard_normal((50_000, 20), "f4")
    assert pcakit.fit(x, scale=True, weights=np.arange(50_000) % 9).accuracy.n_passes == 1


def test_a_slow_krylov_run_hands_over_to_a_direct_solver(as_if_large):
    def impatient(case, solver):
        chosen = plan(case, "krylov")
        return chosen._replace(fallback="covariance", krylov=replace(chosen.krylov, max_steps=3))

    x = np.random.default_rng(0).standard_normal((200, 100))
    model = fit_with(impatient, x, 5)
    assert model.accuracy.solver == "covariance"
    assert_promises(model, x)


@pytest.mark.parametrize(("is_flat", "solver"), [(True, "covariance"), (False, "krylov")])
@pytest.mark.parametrize("shape", [(1500, 400), (200, 900)])
def test_krylov_makes_way_early_only_on_a_flat_spectrum(as_if_large, shape, is_flat, solver):
    def watchful(case, solver):
        chosen = plan(case, "krylov")
        settings = replace(chosen.krylov, side=COLUMNS, has_fallback=True, quits_if_flat=True)
        return chosen._replace(fallback="covariance", krylov=settings)

    x = np.random.default_rng(1).standard_normal(shape) / (1 if is_flat else np.sqrt(np.arange(shape[1]) + 1))
    model = fit_with(watchful, x, 6)
    assert model.accuracy.solver == solver
    assert (model.accuracy.n_passes <= 8) == is_flat
    assert_promises(model, x)


def test_krylov_is_left_to_finish_on_a_flat_spectrum_where_nothing_is_cheaper():
    assert not plan(problem(30_000, 9_000, 10), "auto").krylov.quits_if_flat
    assert plan(problem(30_000, 1_000, 2), "auto").krylov.quits_if_flat


def test_every_component_of_a_square_table_takes_one_more_pass():
    x = with_spectrum(81, 80, np.r_[np.linspace(1, 0.1, 77), 1e-8, 2e-9, 3e-10])
    model = pcakit.fit(x, 80, solver="covariance")
    assert_promises(model, x)
    assert (model.accuracy.solver, model.accuracy.n_passes) == ("covariance", 2)


@pytest.mark.parametrize("variances", [1 / np.arange(1, 61), [5] * 12 + [1] * 5, np.linspace(1.01, 1, 99)])
def test_a_large_matrix_is_solved_by_lanczos_or_else_by_lapack(tune, variances):
    tune(lanczos_order=0)
    x = with_spectrum(520, 500, variances)
    assert_promises(pcakit.fit(x, 14, solver="covariance"), x)


def test_a_plan_says_why_it_was_picked(caplog):
    with caplog.at_level("DEBUG", "pcakit"):
        pcakit.fit(with_spectrum(40, 5, [3, 2, 1]), solver="gram")
    assert caplog.messages == [f"Using the gram solver, as {plan(problem(40, 5, 5), 'gram').reason}."]
    assert plan(problem(300, 10**6, 30), "auto").reason != plan(problem(300, 10**6, 30), "gram").reason
