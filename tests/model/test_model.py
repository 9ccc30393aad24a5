import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from tests.helpers import REFERENCE, WINE, counts, with_spectrum


@pytest.fixture
def arrests():
    return pd.read_csv(REFERENCE / "usarrests.csv", index_col=0)


def test_is_immutable_also_after_pickling(arrests):
    fitted = pcakit.fit(arrests)
    for model in (fitted, pickle.loads(pickle.dumps(fitted))):
        with pytest.raises(dataclasses.FrozenInstanceError):
            model.total_variance = 0
        for array in (model.components, model.explained_variance, model.mean, model.scale, model.accuracy.residuals):
            assert array.dtype == np.float64
            assert not array.flags.writeable


def test_a_users_vectors_stay_theirs(arrests):
    scale = np.ones(4)
    model = pcakit.fit(arrests, scale=scale)
    scale[0] = 9
    assert model.scale[0] == 1


def test_frames_are_matched_by_name(arrests):
    model = pcakit.fit(arrests, 2, scale=True)
    scores = model.transform(arrests.iloc[:, ::-1].assign(extra="x"))
    assert list(scores.columns) == ["PC1", "PC2"]
    assert scores.index.equals(arrests.index)
    assert_allclose(scores, model.transform(arrests.to_numpy()))
    assert_allclose(scores, model.transform(pl.from_pandas(arrests)))
    assert_allclose(scores.iloc[3], model.transform(arrests.iloc[3, ::-1]))
    assert_allclose(scores.iloc[3], model.transform(arrests.iloc[3].tolist()))
    assert model.transform(arrests[:0]).shape == (0, 2)
    with pytest.raises(pcakit.InputError, match=r"lack 1 column.*'Rape'.*Did you mean 'rape'"):
        model.transform(arrests.rename(columns={"Rape": "rape"}))
    with pytest.raises(pcakit.InputError, match=r"3 numeric columns.*its 4"):
        model.transform(np.ones((2, 3)))


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("options", [{}, {"scale": True}, {"log1p": True}, {"center": False}])
def test_round_trip(arrests, options, whiten):
    model = pcakit.fit(arrests, **options)
    rebuilt = model.inverse_transform(model.transform(arrests, whiten=whiten), whiten=whiten)
    pd.testing.assert_frame_equal(rebuilt, arrests.astype(float))

    two = model.truncate(2)
    errors = np.linalg.norm(arrests - two.inverse_transform(two.transform(arrests)), axis=1)
    assert_allclose(two.reconstruction_error(arrests), errors)
    assert_allclose(two.reconstruction_error(sp.csc_array(arrests.to_numpy())), errors)


def test_tables(arrests):
    model = pcakit.fit(arrests, 3, scale=True)
    assert_allclose(model.loadings["PC2"], arrests.corrwith(model.transform(arrests)["PC2"]))
    assert list(model.summary().columns) == ["variance", "std", "share", "cumulative_share"]
    assert_allclose(model.summary().loc["PC3", "cumulative_share"], model.explained_variance.sum() / 4)


def test_truncate(arrests):
    model = pcakit.fit(arrests, 3, scale=True)
    assert model.truncate(0.8).n_components == 2
    assert_array_equal(model.truncate(1).explained_variance_ratio, model.explained_variance_ratio[:1])
    for too_much in (4, 0.99):
        with pytest.raises(pcakit.InputError, match="has 3 components"):
            model.truncate(too_much)


@pytest.mark.parametrize("whiten", [False, True])
def test_as_affine(arrests, whiten):
    model = pcakit.fit(arrests, 2, scale=True)
    matrix, offset = model.as_affine(whiten)
    assert_allclose(arrests.to_numpy() @ matrix + offset, model.transform(arrests, whiten=whiten))
    with pytest.raises(pcakit.InputError, match="log1p"):
        pcakit.fit(arrests, log1p=True).as_affine()


def test_variance_along_in_wide_data():
    x, u = counts(6, 20), np.arange(20)
    assert_allclose(pcakit.fit(x).variance_along(u), (x @ u).var(ddof=1) / (u @ u))


def test_gaps_in_new_rows(arrests):
    row = np.array([np.nan, 100, 50, 20])
    expected = pcakit.fit(arrests).transform([arrests.Murder.mean(), 100, 50, 20])
    model = pcakit.fit(arrests)
    with pytest.warns(pcakit.DataWarning, match="1 missing value in 1 row") as caught:
        murder, *others = model.inverse_transform(model.transform(row))
    assert_allclose(others, row[1:])
    slopes = np.linalg.lstsq(np.c_[np.ones(50), arrests.iloc[:, 1:]], arrests.Murder)[0]
    assert murder == pytest.approx(slopes @ [1, *row[1:]], abs=0.5)  # which is 2 below the mean
    assert caught[0].filename == __file__
    assert_allclose(pcakit.fit(arrests, missing="mean").transform(row), expected)
    with pytest.warns(pcakit.DataWarning, match="NaN for 1 row"):
        assert np.isnan(pcakit.fit(arrests, missing="drop").transform(row)).all()


def test_default_count():
    assert [pcakit.fit(counts(n, d)).n_components for n, d in [(9, 4), (4, 9), (80, 70)]] == [4, 3, 50]


def has_note(model, words):
    return any(words in note for note in model.notes)


def test_note_on_units(arrests):
    for data, column in [(WINE, "proline"), (arrests, "Assault")]:
        with pytest.warns(pcakit.DataWarning, match=f"'{column}' holds"):
            assert has_note(pcakit.fit(data), f"'{column}' holds")
        assert not has_note(pcakit.fit(data, scale=True), "swamp")
    assert not has_note(pcakit.fit(REFERENCE / "iris.csv"), "swamp")


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array, sp.csc_array])
def test_note_on_row_totals(kind):
    rng = np.random.default_rng(0)
    x = kind(rng.poisson(rng.lognormal(0, 0.6, (200, 1)) * rng.lognormal(0, 1, 300)))
    assert has_note(pcakit.fit(x, 2), "row totals")
    assert has_note(pcakit.fit(x, 2, log1p=True), "row totals")
    assert not has_note(pcakit.fit(x, 2, normalize=1e4), "row totals")
    assert not has_note(pcakit.fit(kind(rng.poisson(5, (200, 300))), 2), "row totals")


def test_nothing_is_dropped_filled_or_retyped_without_a_note(arrests):
    gappy = arrests.assign(Murder=arrests.Murder.mask(arrests.Murder > 15))
    assert has_note(pcakit.fit(gappy, missing="mean"), "Filled 4 missing values")
    assert has_note(pcakit.fit(gappy, missing="drop"), "Dropped 4 of 50 rows")
    assert has_note(pcakit.fit(arrests, weights=np.arange(50)), "1 of 50 rows for a weight of zero")
    assert "Labels: State" in repr(pcakit.fit(arrests.reset_index()))
    with pytest.warns(pcakit.DataWarning, match="stored as text and so left out: 'Rape'"):
        pcakit.fit(arrests.astype({"Rape": str}))
    assert has_note(pcakit.fit(arrests.set_axis(list("abaa"), axis=1)), "'a_2', 'a_3'")
    assert has_note(pcakit.fit(np.r_[arrests, np.zeros((2, 4))], normalize=1), "2 rows with a total of 0")


def test_arrays_need_only_numpy():
    code = (
        "import sys, numpy, pcakit; x = numpy.random.rand(50, 4); pcakit.fit(x, 2).transform(numpy.ones((9999, 4)));"
        "print({'scipy', 'sklearn', 'pandas', 'polars', 'narwhals', 'threadpoolctl', 'typer'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_series_are_matched_by_name(arrests):
    model = pcakit.fit(arrests, scale=arrests.std()[::-1])
    assert_allclose(model.scale, arrests.std())
    assert_allclose(pcakit.PCA(scale=arrests.std()[::-1]).fit(arrests).scale_, arrests.std())
    assert_allclose(pcakit.from_covariance(arrests.cov(), mean=arrests.mean()[::-1]).mean, arrests.mean())
    assert_allclose(
        pcakit.fit(arrests).variance_along(pd.Series([1, 0, 0, 0], arrests.columns[::-1])), arrests.Rape.var()
    )
    with pytest.raises(pcakit.InputError, match="index differs"):
        pcakit.fit(arrests, weights=arrests.UrbanPop[::-1])


def test_an_array_of_the_training_width_is_in_the_training_order(arrests):
    model = pcakit.fit(arrests, 2, columns=list(arrests.columns[::-1]))
    assert_allclose(model.transform(arrests.to_numpy()), model.transform(arrests))


def test_dropping_looks_at_the_same_columns_for_new_rows(arrests):
    gappy = arrests.assign(Murder=arrests.Murder.mask(arrests.Murder > 15))
    with pytest.warns(pcakit.DataWarning, match="NaN for 4 rows"):
        pcakit.fit(gappy, missing="drop", top_variable=2).transform(gappy)


def test_truncating_float32_to_the_share_it_was_fitted_to():
    for seed in range(5):
        assert pcakit.fit(with_spectrum(100, 3, [9, 0.5, 0.5], seed).astype("f4")).truncate(0.9).n_components == 1


def test_notes_on_small_weights_and_huge_integers(arrests):
    with pytest.warns(pcakit.DataWarning, match="add up to only 1.5, .* 3 times as large"):
        pcakit.fit(arrests, scale=True, weights=np.full(50, 0.03), weight_kind="counts")
    assert has_note(pcakit.fit(counts(20, 3) * 10**4 + 2**60), "rounded to float64")
