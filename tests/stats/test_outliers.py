import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import pcakit
from benchmarks.simulations import Planted, false_alarms
from pcakit import stats
from pcakit._model import result_of
from pcakit._model.summaries.held_out import Eigenvalues
from pcakit._report.study import Study
from pcakit._sources import as_table
from tests.helpers import SOLVERS, with_spectrum

DECAYING = list(50 / np.arange(1, 41))


def near_a_plane():
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(0, 3, (201, 2)), np.zeros((201, 4))] + rng.normal(0, 0.1, (201, 6))
    x[200] = [0, 0, 0, 0, 5, 0]
    return x


def test_q_flags_a_point_off_the_plane_and_t2_does_not():
    row = stats.outliers(pcakit.fit(near_a_plane(), 2), near_a_plane()).iloc[200]
    assert row.q > row.q_limit
    assert row.t2 < row.t2_limit
    assert (row.outlier, row.drivers) == (True, "V5")


def test_t2_flags_a_point_far_along_the_plane():
    row = stats.outliers(pcakit.fit(near_a_plane()[:200], 2), [0, 20, 0, 0, 0, 0]).iloc[0]
    assert (row.t2 > row.t2_limit, row.q > row.q_limit, row.drivers) == (True, False, "V2")


def test_without_a_count_one_is_chosen_and_named():
    with pytest.warns(pcakit.DataWarning, match="judged on 2 components"):
        table = stats.outliers(pcakit.fit(near_a_plane()[:200]), near_a_plane())
    assert table.attrs["n_components"] == 2
    assert table.outlier[200]


@pytest.mark.parametrize("shape", [(300, 20), (40, 300)])
def test_a_verdict_depends_on_nothing_but_the_model(tmp_path, shape):
    truth = Planted(shape[1], [50, 30], 0)
    x, new = truth.rows(shape[0]), truth.rows(30)
    pcakit.fit(x, 6).save(tmp_path / "m")
    alone = stats.outliers(pcakit.load(tmp_path / "m").truncate(2), new[:1])
    pd.testing.assert_frame_equal(alone, stats.outliers(pcakit.fit(x, 2), np.r_[new[:1], 99 * new])[:1], rtol=1e-4)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ((200, 6, [20, 10], 2, 20), {"scale": True}),
        ((500, 50, [20, 10], 6, 10), {}),
        ((2000, 400, DECAYING, 5, 4), {}),
        ((2000, 400, DECAYING, 5, 4), {"solver": "krylov"}),
    ],
)
@pytest.mark.sampled
def test_false_alarms_are_within_a_fifth_of_alpha(case, options):
    assert_allclose(false_alarms(*case, **options), 0.05, rtol=0.2)


@pytest.mark.parametrize("options", [{}, {"scale": True}, {"solver": "krylov"}])
@pytest.mark.parametrize(("signal", "k"), [([400, 200, 100], 3), ([], 5)])
@pytest.mark.sampled
def test_false_alarms_on_wide_data_are_within_a_factor_of_two(signal, k, options):
    rates = false_alarms(100, 2000, signal, k, 6, **options)
    assert ((rates > 0.025) & (rates < 0.1)).all(), rates


def test_training_rows_are_not_flagged_for_components_of_noise():
    x = np.random.default_rng(0).standard_normal((100, 1000))
    model = pcakit.fit(x, 3)
    with pytest.warns(pcakit.DataWarning, match="training=True"):
        stats.outliers(model, x)
    table = stats.outliers(model, x, training=True)
    assert 1 <= (table.t2 > table.t2_limit).sum() <= 10


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_discarded_spectrum(solver):
    values = np.r_[100, 60, 30, 10 / np.arange(1, 800) ** 0.7]
    tail = result_of(pcakit.fit(with_spectrum(1000, 900, values), 2, solver=solver)).spectrum
    assert_allclose(tail.tail_variance.sum(), values[2:].sum(), rtol=1e-6)
    assert_allclose(tail.tail_variance @ tail.tail_values, (values[2:] ** 2).sum(), rtol=0.05)


@pytest.mark.parametrize("share", [1e-9, 1e-3, 0.05, 0.15])  # the last leaves an eigenvalue far below 0
@pytest.mark.parametrize("k", [1, 2, 3])
def test_a_row_held_out_equals_a_refit(share, k):
    values, z = np.array([90, 4, 3, 0.2, 0.1]), np.array([4, 0.1, 2, 2, np.sqrt(2)])
    stretch = 1 / (1 - share)
    variances, vectors = np.linalg.eigh(np.diag(values) - share * stretch * np.outer(z, z))
    squares = (z @ vectors) ** 2
    spectrum = Eigenvalues(values[:3], values[3:], values[3:], np.inf, 1)
    t2, q = spectrum.held_out(z[None, :3] ** 2, np.array([6.0]), np.array([share]), k)
    assert_allclose(t2, (squares / variances)[-k:].sum() * stretch, rtol=1e-7)
    assert_allclose(q, squares[:-k].sum() * stretch**2, rtol=1e-7)


def rates(fit, make, repeats=6):
    tables = [stats.outliers(fit(make(seed, False)), make(seed, True)) for seed in range(repeats)]
    return np.mean([[(t.t2 > t.t2_limit).mean(), (t.q > t.q_limit).mean()] for t in tables], axis=0)


@pytest.mark.parametrize("noise", [1e-3, 1e-5])
def test_false_alarms_with_little_noise(noise):
    def make(seed, new):
        return np.random.default_rng([seed, new]).standard_normal((3000, 6)) * [3, 2, *[noise] * 4]

    assert_allclose(rates(lambda x: pcakit.fit(x, 2), make), 0.05, rtol=0.2)


@pytest.mark.parametrize(
    ("n", "d", "gaps", "fit"),
    [
        (500, 20, 0.2, lambda x: pcakit.fit(x, 2, missing="iterative")),
        (60, 300, 0.1, lambda x: pcakit.fit(x, 2, missing="iterative")),
        (60, 600, 0, lambda x: pcakit.PCA(2).partial_fit(x[:30]).partial_fit(x[30:]).model_),
        (30, 600, 0, lambda x: pcakit.fit(x, 2, scale="pareto")),
    ],
)
@pytest.mark.sampled
def test_false_alarms_after_other_ways_of_fitting(n, d, gaps, fit):
    def make(seed, new):
        truth = Planted(d, [d / 2, d / 4], seed)
        x = truth.rows(n)
        return truth.rows(1500) if new else np.where(truth.rng.random(x.shape) < gaps, np.nan, x)

    found = rates(fit, make)
    assert ((found > 0.025) & (found < 0.1)).all(), found


@pytest.mark.parametrize("options", [{"center": False}, {"top_variable": 10}])
def test_limits_that_cannot_hold_say_so(options):
    x = Planted(60, [30], 0).rows(50) + 5
    with pytest.warns(pcakit.DataWarning, match="far from alpha"):
        stats.outliers(pcakit.fit(x, 2, **options), x)


def test_the_estimators_default_count_is_no_choice():
    with pytest.warns(pcakit.DataWarning, match="judged on 2"):
        stats.outliers(pcakit.PCA().fit(near_a_plane()[:200]).model_, near_a_plane())


def test_the_plot_and_the_report_judge_rows_as_the_table_does():
    x, new = np.random.default_rng(0).standard_normal((2, 100, 1000))
    model = pcakit.fit(x, 3)
    for rows, training in ((x, True), (new, False)):
        limit = stats.outliers(model, rows, training=training).t2_limit.iloc[0]
        assert Study.of(result_of(model), as_table(rows), None, 0.05).cloud.tests[0, 2] == pytest.approx(limit)
        ax = pcakit.plot.outliers(model, rows, training=training, ax=Figure().add_subplot())
        assert any(line.get_xdata()[0] == pytest.approx(limit) for line in ax.lines)
    with pytest.warns(pcakit.DataWarning, match="training=True"):
        pcakit.plot.outliers(model, x, ax=Figure().add_subplot())


@pytest.mark.parametrize("named", [False, True])
def test_leaving_out_even_one_column_gets_the_caveat(named):
    x = with_spectrum(30, 6, [9, 5, 3, 2, 1, 1])
    x = pd.DataFrame(x, columns=list("abcdef")) if named else x
    with pytest.warns(pcakit.DataWarning, match="the most variable columns were chosen"):
        stats.outliers(pcakit.fit(x, 2, top_variable=5), x)
