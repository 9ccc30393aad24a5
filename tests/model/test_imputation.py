import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit import stats
from tests.helpers import REFERENCE, counts, with_spectrum


def blanked(x, seed=0):
    return np.where(np.random.default_rng(seed).random(x.shape) < 0.1, np.nan, x)


@pytest.mark.parametrize("scale", [False, True])
def test_a_rank_two_table_is_recovered_and_new_rows_are_scored(tmp_path, scale):
    x = with_spectrum(160, 10, [9, 4]) + np.arange(10)
    model = pcakit.fit(blanked(x[:120]), 2, missing="iterative", scale=scale)
    assert model.accuracy.converged
    assert "converged in" in model.notes[0]
    assert_allclose(stats.impute(model, blanked(x[:120])), x[:120], atol=1e-4)
    model.save(tmp_path / "m")
    new = blanked(x[120:], 1)
    assert_allclose(pcakit.load(tmp_path / "m").transform(new), model.transform(x[120:]), atol=1e-4)
    assert_allclose(pcakit.PCA(2, missing="iterative", scale=scale).fit(blanked(x[:120])).components_, model.components)


@pytest.mark.parametrize("k", [None, 1, 2])
def test_airquality_gets_no_wild_fills(k):
    air = pd.read_csv(REFERENCE / "airquality.csv")
    model = pcakit.fit(air, k, columns="Ozone:Temp", scale=True, missing="iterative")
    filled = stats.impute(model, air)
    pd.testing.assert_frame_equal(filled.where(air.notna()), air)
    assert ((filled >= air.min() - air.std()) & (filled <= air.max())).all().all()
    # The model is the plain PCA of the table that it fills.
    plain = pcakit.fit(filled, model.n_components, columns="Ozone:Temp", scale=True)
    assert_allclose(model.explained_variance, plain.explained_variance, rtol=1e-5)


def test_blank_rows_and_columns_are_named():
    frame = pd.DataFrame(blanked(counts(30, 5) * 1.0), [f"r{i}" for i in range(30)], list("abcde"))
    with pytest.raises(pcakit.InputError, match="missing in 'c'"):
        pcakit.fit(frame.assign(c=np.nan), 2, missing="iterative", as_is=True)
    frame.iloc[7] = np.nan
    assert any("blank" in note and "'r7'" in note for note in pcakit.fit(frame, 1, missing="iterative").notes)


def test_not_converging_warns(tune):
    tune(max_fill_rounds=2)
    with pytest.warns(pcakit.AccuracyWarning, match="not converged after 2 rounds"):
        assert not pcakit.fit(blanked(counts(30, 5) * 1.0), 2, missing="iterative").accuracy.converged


def test_fills_are_in_the_datas_units():
    x = counts(40, 6) + 1.0
    x[3, 2] = np.nan
    filled = stats.impute(pcakit.fit(x, 2, missing="mean", normalize=100, log1p=True), x).to_numpy()
    totals = np.nansum(x, axis=1)
    assert_allclose(filled[3, 2], np.expm1(np.nanmean(np.log1p(100 * x[:, 2] / totals))) * totals[3] / 100)
    assert_array_equal(filled[~np.isnan(x)], x[~np.isnan(x)])


def test_weights_count_as_rows_and_constant_columns_as_nothing():
    x, weights = blanked(counts(80, 8) * 1.0), np.arange(80) % 4
    repeated = pcakit.fit(x.repeat(weights, axis=0), 2, missing="iterative", scale=True)
    weighted = pcakit.fit(np.c_[x, np.ones((80, 5))], 2, missing="iterative", scale=True, weights=weights)
    assert_allclose(weighted.explained_variance, repeated.explained_variance, rtol=1e-5)


@pytest.mark.parametrize(("count", "expected"), [(None, 8), ("mle", 2)])
def test_the_estimator_chooses_the_rank_of_its_fills(count, expected):
    x = blanked(with_spectrum(200, 8, [90, 40, *[0.1] * 6]))
    pca, model = pcakit.PCA(count, missing="iterative").fit(x), pcakit.fit(x, missing="iterative")
    assert pca.n_components_ == expected
    assert_allclose(pca.explained_variance_, model.explained_variance[: pca.n_components_])
    assert_allclose(pca.transform(x), model.transform(x)[:, : pca.n_components_], atol=1e-9)


def test_the_rounds_share_max_passes_among_their_krylov_fits(as_if_large):
    x = blanked(np.random.default_rng(1).standard_normal((400, 200)))
    with pytest.warns(pcakit.AccuracyWarning):
        model = pcakit.fit(x, 8, missing="iterative", solver="krylov", max_passes=30)
    assert 20 < model.accuracy.n_passes <= 30


def test_the_rounds_keep_to_max_passes():
    x = blanked(with_spectrum(120, 10, [9, 4]))
    with pytest.warns(pcakit.AccuracyWarning, match="had not converged.*Raise max_passes"):
        model = pcakit.fit(x, 2, missing="iterative", max_passes=20)
    assert 10 < model.accuracy.n_passes <= 20
    assert not model.accuracy.converged
