import numpy as np
import pytest

import pcakit
from pcakit._solvers import Count, Problem, plan
from tests.helpers import assert_promises


def problem(n, d, k, density=None, memory=8e9, max_passes=2000):
    nbytes = 8 * n * d * (density or 1)
    return Problem(n, d, Count(k), nbytes, density, (0,) if density else (0, 1), 0, False, 4, memory, max_passes)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (problem(10**7, 40, 5), "covariance"),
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


def test_tall_data_take_one_pass():
    x = np.random.default_rng(0).standard_normal((50_000, 20), "f4")
    assert pcakit.fit(x, scale=True, weights=np.arange(50_000)).accuracy.n_passes == 1


def test_a_slow_krylov_run_hands_over_to_a_direct_solver(monkeypatch, as_if_large):
    from dataclasses import replace

    def impatient(case, solver):
        chosen = plan(case, "krylov")
        return chosen._replace(fallback="covariance", krylov=replace(chosen.krylov, max_steps=3))

    monkeypatch.setattr("pcakit._fit.run.plan", impatient)
    x = np.random.default_rng(0).standard_normal((200, 100))
    model = pcakit.fit(x, 5)
    assert model.accuracy.solver == "covariance"
    assert_promises(model, x)
