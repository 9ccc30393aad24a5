"""The default for missing values: the answer that the whole table would have given, from its observed cells."""

import json
import pickle
import time
import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit import plot, stats
from pcakit._base import ROWS
from pcakit._fit.variants.gaps.definite import made_definite
from pcakit._formats import open_table
from pcakit._model import result_of
from tests.helpers import CONTAINERS, FAULTS, REFERENCE, SOLVERS, WINE, command, counts

pytestmark = pytest.mark.filterwarnings("ignore::pcakit.DataWarning")

FOLLOW_UP = FAULTS / "follow_up_question.csv"
#: Each way to the estimate: the table's shape, and the tuning that sends it there.
ROUTES = {
    "correlations": ((1500, 40), {}),
    "pairs-of-columns": ((1500, 40), {"correlated_cells": 0}),
    "pairs-of-rows": ((150, 2400), {}),
    "scattered-columns": ((1500, 40), {"paired_order": 0}),
    "scattered-rows": ((150, 2400), {"paired_order": 0}),
}


def factors(n, d, seed=0):
    """Three components of variance 2d, d and d / 2, in noise of variance 1, about a mean of 10."""
    rng = np.random.default_rng(seed)
    directions = np.linalg.qr(rng.standard_normal((d, 3)))[0].T
    return rng.standard_normal((n, 3)) * np.sqrt([2 * d, d, d / 2]) @ directions + rng.standard_normal((n, d)) + 10


def blanked(x, pattern="scattered", seed=1):
    """About a quarter of the cells, unless they are few."""
    rng, (n, d) = np.random.default_rng(seed), x.shape
    rows, columns, draws = np.arange(n)[:, None] / n, np.arange(d) / d, rng.random((n, d))
    gaps = {
        "scattered": draws < 0.25,
        "block": (rows < 0.5) & (columns < 0.5),
        "uneven-rows": draws < np.where(rows < 0.3, 0.6, 0.1),
        "uneven-columns": draws < np.where(columns < 0.25, 0.8, 0.05),
        "never-together": np.where(rows < 0.5, columns < 0.25, columns >= 0.75),
        "few": draws < 8 / x.size,
    }
    return np.where(gaps[pattern], np.nan, x)


def slopes(scores, truth):
    """Of the scores on the true ones. The singular values do not mind a turn among the components."""
    return np.linalg.svd(np.linalg.lstsq(truth, scores)[0], compute_uv=False)


def warnings_of(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return [str(warning.message) for warning in caught]


def assert_same_fit(model, expected, rtol=1e-6):
    assert_allclose(model.explained_variance, expected.explained_variance, rtol=rtol)
    assert_allclose(model.components, expected.components, atol=30 * rtol)
    assert model.total_variance == pytest.approx(expected.total_variance, rel=rtol)


@pytest.fixture(params=ROUTES)
def shape(request, tune):
    size, tuning = ROUTES[request.param]
    tune(**tuning)
    return size


@pytest.fixture(params=ROUTES)
def small(request, tune):
    """A table with gaps for each route, for the tests that compare one fit with another."""
    (n, d), tuning = ROUTES[request.param]
    tune(**tuning)
    return blanked(factors(120, 14) if n > d else factors(30, 90))


# The fit.


@pytest.mark.parametrize("pattern", ["scattered", "uneven-rows", "uneven-columns"])
def test_variances_and_scores_are_those_of_the_whole_table(shape, pattern):
    x, new = np.split(factors(shape[0] + 200, shape[1]), [shape[0]])
    whole, gappy = pcakit.fit(x, 3), blanked(x, pattern)
    model = pcakit.fit(gappy, 3)
    assert model.accuracy.converged
    assert_allclose(model.explained_variance, whole.explained_variance, rtol=0.05)
    assert_allclose(slopes(model.transform(gappy), whole.transform(x)), 1, atol=0.05)
    for fitted, rows in [(model, new), (model, blanked(new, pattern, 2)), (whole, blanked(new, pattern, 2))]:
        assert_allclose(slopes(fitted.transform(rows), whole.transform(new)), 1, atol=0.05)


@pytest.mark.parametrize("pattern", ["block", "never-together"])
@pytest.mark.parametrize("size", [(6000, 40), (600, 3000)])
def test_gaps_in_blocks_get_each_pairs_own_share_however_large_the_table(tune, size, pattern):
    tune(paired_order=0)
    x = factors(*size)
    whole, model = pcakit.fit(x, 3), pcakit.fit(blanked(x, pattern), 3)
    assert model.accuracy.solver != "krylov"
    assert_allclose(model.explained_variance, whole.explained_variance, rtol=0.05)
    assert_allclose(slopes(model.transform(x), whole.transform(x)), 1, atol=0.05)


def test_a_budget_with_no_room_for_the_pairs():
    x = factors(1200, 300)
    model = pcakit.fit(blanked(x), 3, memory="2MB")
    assert model.accuracy.solver == "krylov"
    assert_allclose(model.explained_variance, pcakit.fit(x, 3).explained_variance, rtol=0.05)
    assert "Raise memory" not in model.notes[0]
    assert "lie in blocks" in pcakit.fit(blanked(x, "block"), 3, memory="2MB").notes[0]


def test_a_handful_of_gaps_changes_next_to_nothing(shape):
    x = factors(*shape)
    whole, model = pcakit.fit(x, 6), pcakit.fit(blanked(x, "few"), 6)
    assert_allclose(model.explained_variance, whole.explained_variance, rtol=5e-3)
    assert_allclose(model.components[:3], whole.components[:3], atol=3e-3)


def test_a_real_table():
    wine = pd.read_csv(WINE).select_dtypes("number").to_numpy(float)
    ratios = [pcakit.fit(blanked(wine, seed=seed), 2, scale=True).explained_variance for seed in range(5)]
    assert_allclose(np.mean(ratios, axis=0), pcakit.fit(wine, 2, scale=True).explained_variance, rtol=0.05)


def test_a_short_table_has_the_correlations_of_r_and_the_residuals_are_of_that_matrix():
    air = pd.read_csv(REFERENCE / "airquality.csv").loc[:, "Ozone":"Temp"]
    model, matrix = pcakit.fit(air), (air.corr() * np.outer(air.std(), air.std())).to_numpy()
    values = model.explained_variance
    assert_allclose(values, np.linalg.eigvalsh(matrix)[::-1], rtol=1e-9)
    residuals = np.linalg.norm(model.components @ matrix - values[:, None] * model.components, axis=1) / values
    assert (residuals <= 10 * model.accuracy.residuals).all()
    assert model.accuracy.residuals.max() <= 1e-6


@pytest.mark.parametrize("width", [6, 70])  # a narrow table's gaps are counted, and a wider one's multiplied
def test_a_long_table_has_each_product_over_its_pairs_share(tune, width):
    tune(correlated_cells=0, mended_order=0)
    x = blanked(factors(400, width))
    z, seen = np.nan_to_num(x - np.nanmean(x, axis=0)), 1.0 * ~np.isnan(x)
    matrix = z.T @ z / 399 / (seen.T @ seen / 400)
    np.fill_diagonal(matrix, np.nanvar(x, axis=0, ddof=1))
    expected = np.linalg.eigvalsh(matrix)[::-1][:6]
    assert_allclose(pcakit.fit(x, 6).explained_variance, expected, rtol=1e-9)
    padded, weights = np.vstack([x[:99], x]), np.arange(499) >= 99
    assert_allclose(pcakit.fit(padded, 6, weights=1.0 * weights).explained_variance, expected, rtol=1e-9)


def test_dense_and_sparse_blocks_find_the_same_gaps():
    x, weights = blanked(factors(131, 7)), np.arange(131) % 2 * 1.0
    marks = np.isnan(x)
    for holder in (np.array, np.asfortranarray, sp.csr_array):
        block = open_table(holder(x)).source(np.arange(7), weights, 1e9).load(ROWS, slice(3, 131))
        assert_array_equal(block.gap_pairs(), marks[3:].T * weights[3:] @ marks[3:])
        for rows, column in zip(block.gaps_by_column(), marks[3:].T, strict=True):
            assert_array_equal(rows, np.flatnonzero(column))


def test_running_out_of_passes_is_reported(tune):
    tune(paired_order=0)
    with pytest.warns(pcakit.AccuracyWarning):
        model = pcakit.fit(blanked(np.random.default_rng(0).standard_normal((400, 200))), 8, max_passes=12)
    assert not model.accuracy.converged
    assert model.accuracy.n_passes <= 12


@pytest.mark.parametrize("count", [2, None])
def test_shares_add_up_though_the_estimate_has_negative_eigenvalues(small, count):
    rng = np.random.default_rng(0)
    of_rank_two = rng.normal(size=(len(small), 2)) @ rng.normal(size=(2, small.shape[1]))
    for x in (small, np.where(np.isnan(small), np.nan, of_rank_two)):
        model = pcakit.fit(x, count)
        assert model.accuracy.converged
        assert model.total_variance == pytest.approx(np.nanvar(x, axis=0, ddof=1).sum())
        assert (np.diff(model.explained_variance) <= 0).all()
        left = result_of(model).spectrum.tail_variance.sum()
        assert model.explained_variance.sum() + left == pytest.approx(model.total_variance, rel=1e-9)
        assert_allclose(model.components @ model.components.T, np.eye(model.n_components), atol=1e-10)


# Holders and steps.

HOLDERS = {name: CONTAINERS[name] for name in ("fortran", "strided", "csr", "csc", "pandas", "polars")} | {
    "dask": lambda x: da.from_array(x, chunks=(25, 10)),
    "batches": lambda x: iter(np.array_split(x, 4)),
}


@pytest.mark.sampled
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("with_covariate", [False, True])
def test_every_holder_gives_the_same_answer(small, as_if_large, holder, with_covariate):
    small[5] = np.nan
    beside = np.arange(len(small))[:, None] % 7 * 1.0 if with_covariate else None
    expected = pcakit.fit(small, 3, regress_out=beside, tol=1e-9)
    model = pcakit.fit(HOLDERS[holder](small), 3, regress_out=beside, tol=1e-9)
    assert_same_fit(model, expected)
    scores = model.transform(HOLDERS[holder](small), covariates=beside)
    assert_allclose(np.asarray(scores), expected.transform(small, covariates=beside), atol=1e-4)


def test_a_streamed_file(small, streamed, tmp_path):
    small[5] = np.nan
    frame = pd.DataFrame(small).add_prefix("c").rename(index=lambda row: f"r{row}")
    frame.to_csv(tmp_path / "a.csv")
    assert_same_fit(pcakit.fit(tmp_path / "a.csv", 3, tol=1e-9), pcakit.fit(small, 3, tol=1e-9))


def test_float32(small, as_if_large):
    model = pcakit.fit(small.astype("f4"), 3)
    assert model.accuracy.converged
    assert_same_fit(model, pcakit.fit(small, 3), 1e-4)
    assert model.transform(small.astype("f4")).dtype == np.float32


@pytest.mark.parametrize("solver", SOLVERS)
def test_naming_a_solver_changes_nothing(small, solver):
    model = pcakit.fit(small, 3, solver=solver)
    assert_same_fit(model, pcakit.fit(small, 3))
    assert not any("took over" in note for note in model.notes)


@pytest.mark.sampled
@pytest.mark.parametrize(
    "options",
    [
        {"scale": True},
        {"scale": "pareto"},
        {"center": False},
        {"scale": True, "clip": 2},
        {"log1p": True},
        {"normalize": "snv"},
        {"normalize": "clr"},
        {"normalize": "l2"},
        {"normalize": 100},
        {"top_variable": "all that vary"},
        {"min_observed": 0.5},
        {"ddof": 0},
    ],
    ids=str,
)
def test_beside_each_step(shape, options):
    x = factors(*shape) + 20
    if "top_variable" in options:  # beside some that hardly vary
        x, options = np.c_[np.random.default_rng(0).normal(30, 0.1, (len(x), 9)), x], {"top_variable": shape[1]}
    whole, model = pcakit.fit(x, 2, **options), pcakit.fit(blanked(x), 2, **options)
    assert_allclose(model.explained_variance, whole.explained_variance, rtol=0.05)
    assert_allclose(slopes(model.transform(blanked(x)), whole.transform(x)), 1, atol=0.05)


def test_counts_are_repeated_rows_and_relative_weights_have_no_unit(small):
    weights = np.arange(len(small)) % 3
    counted = pcakit.fit(small, 2, weights=weights)
    if counted.accuracy.solver != "krylov" or len(small) > small.shape[1]:  # a copy's gaps are not scattered
        assert_allclose(counted.explained_variance, pcakit.fit(small.repeat(weights, axis=0), 2).explained_variance)
    assert_same_fit(pcakit.fit(small, 2, weights=weights / 7), pcakit.fit(small, 2, weights=weights * 1.1))


def test_beside_categories_robust_fits_and_held_out_rows():
    x = factors(1500, 12)
    whole, gappy = (pd.DataFrame(rows).add_prefix("c").rename(index="r{}".format) for rows in (x, blanked(x)))
    kind = np.where(x[:, 0] > 10, "high", "low")
    mixed = [pcakit.fit(frame.assign(kind=kind), 2, categorical="kind", scale=True) for frame in (gappy, whole)]
    assert_allclose(mixed[0].explained_variance, mixed[1].explained_variance, rtol=0.05)
    assert_same_fit(pcakit.fit(gappy, 2, hold_out=["r0", "r1"]), pcakit.fit(gappy[2:], 2))
    gappy.iloc[:10] += 60
    robust = pcakit.fit(gappy, 2, robust=True)
    assert set(range(10)) <= set(robust.set_aside)
    assert_allclose(robust.explained_variance, pcakit.fit(whole, 2).explained_variance, rtol=0.05)


@pytest.mark.parametrize("holder", ["c", "fortran", "csr", "csc"])
@pytest.mark.parametrize("normalize", ["median", 1000, "l2"])
def test_a_row_is_normalised_as_if_it_were_whole(as_if_large, holder, normalize):
    # Multiples of one row, so that what is observed gives the whole row's sum.
    x = np.outer(np.arange(1.0, 61), np.arange(1, 13) if normalize != "l2" else np.ones(12))
    gappy, whole = x.copy(), pcakit.fit(x, 1, normalize=normalize)
    gappy[29:31, [2, 11]] = np.nan
    assert_allclose(pcakit.fit(CONTAINERS[holder](gappy), 1, normalize=normalize).mean, whole.mean, rtol=1e-9)
    assert_allclose(stats.impute(whole, gappy), x)
    assert not np.allclose(pcakit.fit(gappy, 1, normalize=normalize, missing="mean").mean, whole.mean, rtol=1e-3)


def test_rows_with_gaps_through_the_single_cell_preset():
    x = counts(200, 2100) + 1.0
    whole, gappy = pcakit.fit(x, 2, preset="single-cell"), sp.csr_array(blanked(x))
    assert_allclose(slopes(whole.transform(gappy), whole.transform(x)), 1, atol=0.02)
    model = pcakit.fit(gappy, 2, preset="single-cell")
    assert_allclose(slopes(model.transform(x), whole.transform(x)), 1, atol=0.03)


@pytest.mark.parametrize("preset", ["single-cell", "bulk-rna"])
def test_beside_a_preset(preset):
    x = counts(300, 2100) + 1.0
    gappy = np.where(np.random.default_rng(0).random(x.shape) < 1e-3, np.nan, x)
    model, whole = pcakit.fit(sp.csr_array(gappy), 2, preset=preset), pcakit.fit(x, 2, preset=preset)
    assert_allclose(model.explained_variance, whole.explained_variance, rtol=0.02)


# Covariates.


def test_a_strong_covariate_makes_no_false_component(shape):
    x, rng = factors(*shape), np.random.default_rng(2)
    batch = pd.DataFrame({"batch": rng.choice(list("abc"), len(x))})
    x += pd.get_dummies(batch).to_numpy(float) @ rng.normal(0, 30, (3, shape[1]))
    whole, model = pcakit.fit(x, 3, regress_out=batch), pcakit.fit(blanked(x), 3, regress_out=batch)
    assert_allclose(model.explained_variance, whole.explained_variance, rtol=0.05)
    scores = model.transform(blanked(x), covariates=batch)
    assert_allclose(slopes(scores, whole.transform(x, covariates=batch)), 1, atol=0.05)


@pytest.mark.parametrize("memory", [None, "1MB"])
@pytest.mark.parametrize("count", [4, 40])  # few covariates are summed for all the variables at once
def test_each_effect_is_the_least_squares_fit_of_the_observed_rows(memory, count):
    x, rng = blanked(factors(200, 5)), np.random.default_rng(2)
    removed, kept, weights = rng.normal(size=(200, count)), rng.normal(size=(200, 1)), rng.integers(0, 4, 200)
    x[:, 4] = np.nan_to_num(x[:, 4])
    model = pcakit.fit(x, regress_out=removed, protect=kept + removed[:, :1], weights=weights, memory=memory)
    design = np.c_[removed - np.average(removed, 0, weights), kept + removed[:, :1], np.ones(200)]
    for j, column in enumerate(x.T):
        roots = np.sqrt(weights * ~np.isnan(column))
        effects = np.linalg.lstsq(design * roots[:, None], np.nan_to_num(column) * roots)[0][:count]
        assert_allclose(result_of(model).steps[1].effects[:, j], effects, atol=1e-9)
        left = np.nan_to_num(column) - design[:, :count] @ effects
        assert model.mean[j] == pytest.approx(np.average(left, weights=roots**2))


@pytest.mark.sampled
@pytest.mark.parametrize("holder", ["c", *HOLDERS])
def test_many_levels_give_the_same_effects_in_every_holder(as_if_large, holder):
    x, batch = blanked(factors(300, 12)), np.arange(300) % 30
    x[:, 3] = np.nan_to_num(x[:, 3])
    held = (CONTAINERS | HOLDERS)[holder](x)
    model = pcakit.fit(held, 2, regress_out=pd.DataFrame({"batch": [f"b{level:02}" for level in batch]}))
    means = pd.DataFrame(x).groupby(batch).mean().to_numpy()
    assert_allclose(result_of(model).steps[1].effects, means - means.mean(axis=0), atol=1e-9)


def test_a_variable_that_a_batch_lacks_and_one_that_the_batches_explain():
    x, batch = factors(900, 8), np.arange(900) % 3
    x = np.c_[x, np.zeros(900)] + 50 * batch[:, None]
    gappy, labels = blanked(x), pd.DataFrame({"batch": batch.astype(str)})
    gappy[batch == 0, 0] = np.nan
    model, whole = (pcakit.fit(rows, 2, regress_out=labels, scale=True) for rows in (gappy, x))
    assert_allclose(model.explained_variance, whole.explained_variance, rtol=0.05)
    assert model.total_variance == pytest.approx(8)


# Blank rows and scores.


@pytest.mark.parametrize("missing", [None, "pairwise", "iterative"])
@pytest.mark.parametrize("options", [{}, {"center": False}, {"normalize": "median"}], ids=str)
def test_a_blank_row_takes_no_part_and_scores_nan(missing, options):
    if missing == "pairwise" and "center" in options:
        options = {"scale": True}
    x = blanked(factors(60, 8) + 10)
    padded = np.insert(x, [3, 40], np.nan, axis=0)
    model, expected = (pcakit.fit(rows, 2, missing=missing, **options) for rows in (padded, x))
    assert_same_fit(model, expected, 1e-5)
    assert model.n_samples == 60
    assert sum("Wholly blank" in note for note in model.notes) == 1
    for found in (model.transform(padded)[:, 0], model.reconstruction_error(padded), stats.impute(model, padded)["V1"]):
        assert np.flatnonzero(np.isnan(found)).tolist() == [3, 41]


@pytest.mark.parametrize("seed", range(8))
def test_a_blank_row_changes_no_scores_of_a_wide_table(tune, seed):
    tune(paired_order=0)
    x = blanked(factors(30, 90, seed))
    model, expected = (pcakit.fit(rows, 3, tol=1e-9) for rows in (np.insert(x, 5, np.nan, axis=0), x))
    assert_allclose(model.transform(x), expected.transform(x), atol=1e-4)


def test_a_table_whose_only_gaps_are_blank_rows_is_fitted_exactly():
    x = factors(50, 6)
    model = pcakit.fit(np.insert(x, 7, np.nan, axis=0), solver="svd")
    assert model.accuracy.solver == "svd"
    assert_same_fit(model, pcakit.fit(x), 1e-10)


def test_the_mean_still_fills_a_blank_row():
    x = np.insert(factors(50, 6), 7, np.nan, axis=0)
    model = pcakit.fit(x, missing="mean")
    assert model.n_samples == 51
    assert_allclose(model.transform(x)[7], 0, atol=1e-12)


def test_a_rows_scores_are_its_own_and_survive_saving(small):
    model = pcakit.fit(small, 5)
    scores = model.transform(small)
    assert_allclose([model.transform(row) for row in small[:12]], scores[:12], atol=1e-10)
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(small), scores)


@pytest.mark.parametrize("is_whole", [False, True])
def test_scores_do_not_blow_up_with_all_components_and_few_cells(is_whole):
    x = factors(300, 12)
    x[:, 11] = x[:, 10] + 1e-6 * x[:, 0]
    x[:, 9] *= 1e-33
    model = pcakit.fit(x if is_whole else blanked(x))
    few = np.where(np.arange(12) % 6 == np.arange(300)[:, None] % 6, x, np.nan)
    assert np.square(model.transform(few)).sum() <= np.square(model.transform(x)).sum()


def test_the_error_is_that_of_the_rebuilt_row_and_fills_beat_the_mean():
    x = factors(500, 10)
    model = pcakit.fit(gappy := blanked(x))
    rebuilt = model.inverse_transform(model.transform(gappy))
    assert_allclose(rebuilt[gappy == gappy], x[gappy == gappy])
    assert_allclose(model.reconstruction_error(gappy), 0, atol=1e-9)
    filled = stats.impute(model, gappy).to_numpy()
    assert_array_equal(filled[gappy == gappy], x[gappy == gappy])
    assert np.square(filled - x).sum() < 0.5 * np.square(x - x.mean(axis=0))[gappy != gappy].sum()


def test_partial_and_unbiased_scores_of_rows_with_gaps():
    x, new = (pd.DataFrame(rows).add_prefix("c") for rows in np.split(factors(260, 800), [60]))
    model, gappy = pcakit.fit(x, 3), new.mask(np.isnan(blanked(new.to_numpy())))
    assert_allclose(slopes(model.transform(gappy.iloc[:, 100:], partial=True), model.transform(new)), 1, atol=0.02)
    assert_allclose(slopes(model.transform(gappy, unbiased=True), model.transform(new, unbiased=True)), 1, atol=0.01)


# The statistics.


@pytest.mark.parametrize("size", [(300, 30), (2000, 30), (200, 400)])
@pytest.mark.parametrize("count", [3, None])
def test_false_alarms_and_drift(size, count):
    x, new = np.split(factors(size[0] + 1500, size[1]), [size[0]])
    model = pcakit.fit(blanked(x), count)
    for rows in (new, blanked(new, seed=2)):
        assert 0.015 < stats.outliers(model, rows).outlier.mean() < 0.075
        assert not stats.drift(model, rows[:400], alpha=0.01).drifted
        assert stats.drift(model, rows[:400] + 0.5).drifted


@pytest.mark.parametrize("method", ["parallel", "gavish-donoho", "cv"])
@pytest.mark.parametrize("size", [(400, 30), (100, 300)])
def test_gaps_make_no_components(size, method):
    assert stats.choose_k(blanked(factors(*size)), method).k == 3


def test_parallel_analysis_finds_nothing_in_noise():
    for size in [(400, 60), (60, 400)]:
        assert stats.choose_k(blanked(np.random.default_rng(0).standard_normal(size))).k == 0


def test_adequacy_and_the_bootstrap_are_near_those_of_the_whole_table():
    x = factors(5000, 8)
    assert stats.adequacy(blanked(x)).kmo == pytest.approx(stats.adequacy(x).kmo, abs=0.03)
    bounds, truth = stats.bootstrap(blanked(x), 2, n_resamples=30).variances, pcakit.fit(x, 2).explained_variance
    assert ((bounds.lower < truth) & (truth < bounds.upper)).all()


# What is said.


def test_eight_gaps_give_one_warning(tmp_path):
    wine = pd.read_csv(WINE)
    gappy = wine.copy()
    gappy.iloc[:8, 3] = np.nan

    def whole_session():
        model = pcakit.fit(gappy, 1, scale=True)
        model.transform(gappy)
        model.reconstruction_error(gappy)
        stats.outliers(model, gappy)
        stats.impute(model, gappy)
        plot.outliers(model, gappy)
        pcakit.report(model, gappy, tmp_path / "page.html")

    (said,) = warnings_of(whole_session)
    assert said.startswith("8 missing values in")
    assert "other data" not in (page := (tmp_path / "page.html").read_text())
    assert "filled with the mean" not in page
    model = pcakit.fit(wine, 2, scale=True)
    for call in (
        lambda: stats.choose_k(gappy, "cv", scale=True),
        lambda: stats.bootstrap(gappy, 2, n_resamples=20, scale=True),
        lambda: stats.adequacy(gappy),
        lambda: pcakit.explain(gappy, scale=True),
        lambda: pcakit.report(model, gappy, tmp_path / "new.html"),
        lambda: plot.outliers(model, gappy),
    ):
        assert len(warnings_of(call)) == 1


def test_the_advice_works():
    x = factors(200, 6)
    x[:8, 0] = np.nan
    assert "missing='drop'" in pcakit.fit(x).notes[0]
    assert pcakit.fit(x, missing="drop").n_samples == 192
    x[:150, 0] = np.nan
    assert "min_observed=0.5" in pcakit.fit(x).notes[0]
    assert not warnings_of(lambda: pcakit.fit(x, min_observed=0.5))


def test_a_pair_with_no_correlation_is_named():
    (said,) = warnings_of(lambda: pcakit.fit(FOLLOW_UP, scale=True))
    assert "'drives' and 'km' have no correlation" in said
    assert "inferred from the other variables" in said
    (said,) = warnings_of(lambda: pcakit.fit(FOLLOW_UP, scale=True, missing="pairwise"))
    assert "'drives' and 'km' have no correlation" in said
    assert "taken as 0" in said
    done = command("fit", FOLLOW_UP, "--scale", "--missing", "pairwise", "--json")
    assert json.loads(done.stdout)["explained_variance"][0] == pytest.approx(2.64391, rel=1e-5)
    assert "'drives' and 'km' have no correlation" in done.stderr


def test_the_command_writes_the_same_scores_and_says_it_once(tmp_path):
    x = np.insert(blanked(factors(80, 6)), 4, np.nan, axis=0)
    pd.DataFrame(x).add_prefix("c").rename(index="r{}".format).to_csv(tmp_path / "a.csv")
    outputs = "--scores", tmp_path / "s.csv", "--outliers", tmp_path / "o.csv", "--report", tmp_path / "r.html"
    done = command("fit", tmp_path / "a.csv", "-k", 2, *outputs)
    assert done.stderr.count("missing value") == 1
    written, expected = pd.read_csv(tmp_path / "s.csv", index_col=0).to_numpy(), pcakit.fit(x, 2).transform(x)
    assert_allclose(written, expected, atol=1e-9)


def test_explain_leaves_out_a_blank_row_and_passes_its_checks():
    for x in (blanked(factors(40, 3)), blanked(factors(8, 20))):
        text = str(pcakit.explain(np.insert(x, 0, np.nan, axis=0)))
        assert "FAILED" not in text
        assert f"{len(x)} rows of" in text
        assert "Let x be row 2" in text


@pytest.mark.slow
@pytest.mark.parametrize("size", [(20_000, 300), (2000, 2000)])
def test_it_costs_at_most_four_plain_fits(size):
    def seconds(x):
        start = time.process_time()
        pcakit.fit(x, 10)
        return time.process_time() - start

    x = factors(*size)
    gappy = blanked(x)
    assert min(seconds(gappy) for _ in range(5)) < 4 * min(seconds(x) for _ in range(5))


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
def test_a_few_series_that_begin_late_leave_a_wide_table_as_it_is():
    rng = np.random.default_rng(0)
    series = rng.standard_normal((150, 200)).cumsum(axis=1) + 9 * rng.standard_normal((150, 1))
    late = series.copy()
    late[:3, :160] = np.nan
    assert_allclose(pcakit.fit(late, 15).explained_variance, pcakit.fit(series, 15).explained_variance, rtol=0.08)


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize("n_rows", [40, 300], ids=["wide", "tall"])
def test_a_few_gaps_in_wide_columns_do_not_wipe_out_the_narrow_ones(n_rows):
    rng = np.random.default_rng(0)
    whole = rng.standard_normal((n_rows, 6)) @ rng.standard_normal((6, 60)) + rng.standard_normal((n_rows, 60)) / 3
    whole *= 0.7 ** np.arange(60)
    gappy = np.where(rng.random(whole.shape) < 0.02, np.nan, whole)
    ratios = pcakit.fit(gappy, 20).explained_variance / pcakit.fit(whole, 20).explained_variance
    assert_allclose(ratios[:2], 1, atol=0.05)
    assert 0.5 < np.median(ratios[10:]) < 2


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize("seed", range(4))
def test_mle_does_not_take_the_errors_of_the_estimate_for_components(seed):
    rng = np.random.default_rng(seed)
    whole = rng.standard_normal((300, 3)) @ rng.standard_normal((3, 12)) + rng.standard_normal((300, 12)) / 3
    assert stats.choose_k(np.where(rng.random(whole.shape) < 0.1, np.nan, whole), "mle").k == 3


def test_a_mended_matrix_is_definite_and_keeps_its_trace_and_its_clear_components():
    gappy = pd.DataFrame(blanked(factors(100, 40)))
    estimate = (gappy.corr() * np.outer(gappy.std(), gappy.std())).to_numpy()
    (before, vectors), mended = np.linalg.eigh(estimate), made_definite(estimate)
    after = np.linalg.eigvalsh(mended)
    assert before[0] < -0.01
    assert after[0] > -1e-12
    assert after.sum() == pytest.approx(before.sum())
    assert_allclose(mended @ vectors[:, -3:], vectors[:, -3:] * before[-3:] * after[-1] / before[-1], atol=1e-10)
    assert made_definite(mended) is mended
