"""Gaps that are not at random: the default is then the maximum-likelihood estimate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pcakit

pytestmark = pytest.mark.filterwarnings("ignore:.* missing values in")

REMARK = "inferred by regression"


def rates(n=1200, seed=0):
    """Five series that share a falling level, and a slope."""
    rng = np.random.default_rng(seed)
    level = np.linspace(8, 1, n) + rng.normal(size=n)
    slope = rng.normal(size=n)
    return level[:, None] + np.outer(slope, np.linspace(-1, 1, 5)) + 0.2 * rng.normal(size=(n, 5))


def begun_late(rows):
    gappy = rows.copy()
    gappy[:700, 3:] = np.nan
    return gappy


def covariance_of(model):
    return model.components.T * model.explained_variance @ model.components


def andersons(gappy):
    """The closed form for one block of gaps (Anderson, Journal of the American Statistical Association 52, 1957)."""
    early, shared = gappy[:, :3], gappy[~np.isnan(gappy[:, 3])]
    within = np.cov(shared.T, ddof=0)
    slopes = np.linalg.solve(within[:3, :3], within[:3, 3:])
    of_early = np.cov(early.T, ddof=0)
    of_late = within[3:, 3:] + slopes.T @ (of_early - within[:3, :3]) @ slopes
    late_mean = shared[:, 3:].mean(axis=0) + (early.mean(axis=0) - shared[:, :3].mean(axis=0)) @ slopes
    covariance = np.block([[of_early, of_early @ slopes], [slopes.T @ of_early, of_late]])
    return np.append(early.mean(axis=0), late_mean), covariance * len(gappy) / (len(gappy) - 1)


@pytest.mark.parametrize("in_blocks", [False, True])
def test_series_that_begin_late_have_the_closed_form(request, in_blocks):
    if in_blocks:
        request.getfixturevalue("as_if_large")
    gappy = begun_late(rates())
    mean, covariance = andersons(gappy)
    model = pcakit.fit(gappy)
    assert REMARK in " ".join(model.notes)
    assert_allclose(model.mean, mean, rtol=1e-6)
    assert_allclose(covariance_of(model), covariance, rtol=1e-5)
    deviation = np.sqrt(covariance.diagonal())
    assert_allclose(
        covariance_of(pcakit.fit(gappy, scale=True)), covariance / deviation / deviation[:, None], rtol=1e-5
    )


def test_it_recovers_the_whole_tables_variances_where_pairs_do_not():
    rows = rates()
    gappy = begun_late(rows)
    gappy[rows[:, 0] < 2, 1] = np.nan
    expected = pcakit.fit(rows, 2).explained_variance
    assert_allclose(pcakit.fit(gappy, 2).explained_variance, expected, rtol=0.05)
    assert abs(pcakit.fit(gappy, 2, missing="pairwise").explained_variance[0] / expected[0] - 1) > 0.1


def test_whole_weights_are_repeats():
    gappy = begun_late(rates())
    weights = np.random.default_rng(1).integers(0, 3, len(gappy))
    weighted, repeated = pcakit.fit(gappy, weights=weights), pcakit.fit(gappy.repeat(weights, axis=0))
    assert_allclose(weighted.mean, repeated.mean, rtol=1e-6)
    assert_allclose(weighted.explained_variance_ratio, repeated.explained_variance_ratio, rtol=1e-4)


def test_a_copied_column_does_not_stop_it():
    rows = rates()
    rows = np.column_stack([rows, 2 * rows[:, 0]])
    gappy = rows.copy()
    gappy[:700, 3] = np.nan
    assert_allclose(pcakit.fit(gappy, 2).explained_variance, pcakit.fit(rows, 2).explained_variance, rtol=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_gaps_at_random_keep_the_observed_means(seed):
    gappy = np.exp(rates(seed=seed) / 3)
    gappy[np.random.default_rng(seed + 9).random(gappy.shape) < 0.1] = np.nan
    model = pcakit.fit(gappy, 2)
    assert REMARK not in " ".join(model.notes)
    assert_allclose(model.mean, np.nanmean(gappy, axis=0))
