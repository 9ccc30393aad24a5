"""Against FactoMineR's FAMD and MCA."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import pcakit
from pcakit import stats
from pcakit._sources.indicators import IndicatorSource
from tests.helpers import REFERENCE, SOLVERS, aligned, command

FILE = REFERENCE / "mixed.csv"
MIXED = pd.read_csv(FILE)
R = json.loads((REFERENCE / "analyst.json").read_text())
TEXT = ["diet", "region", "owner"]
MODEL = pcakit.fit(MIXED, 3, categorical=True, scale=True)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("holder", ["pandas", "polars", "file", "dask", "sparse"])
def test_famd(solver, holder, streamed, monkeypatch):
    monkeypatch.setattr("pcakit._sources.indicators._MAX_SPARSE_DENSITY", float(holder == "sparse"))
    data = {"polars": pl.from_pandas(MIXED), "file": FILE, "dask": dd.from_pandas(MIXED, 2)}.get(holder, MIXED)
    model, theirs = pcakit.fit(data, 5, categorical=True, scale=True, ddof=0, solver=solver), R["famd"]
    assert_allclose(model.explained_variance, theirs["eigenvalues"], rtol=1e-6)
    assert model.total_variance == pytest.approx(2 + 2 + 3 + 1)
    assert_allclose(aligned(model.transform(data), theirs["scores"]), theirs["scores"], atol=1e-4)
    assert_allclose(aligned(stats.categories(model), theirs["categories"]), theirs["categories"], atol=1e-4)


def test_mca_up_to_its_factors():
    model, theirs = pcakit.fit(MIXED, 5, columns=TEXT, categorical=TEXT, ddof=0), R["mca"]
    assert_allclose(model.explained_variance / 3, theirs["eigenvalues"])
    assert_allclose(aligned(model.transform(MIXED) / 3**0.5, theirs["scores"]), theirs["scores"], atol=1e-9)
    coordinates = stats.categories(model) / np.sqrt(model.explained_variance)
    assert_allclose(aligned(coordinates, theirs["categories"]), theirs["categories"], atol=1e-9)
    assert pcakit.fit(MIXED[TEXT], categorical=True).n_components == 6


@pytest.mark.parametrize("options", [{}, {"log1p": True}, {"weights": np.arange(60) % 3}, {"regress_out": "height"}])
def test_a_category_lies_at_the_mean_of_its_rows(options):
    model = pcakit.fit(MIXED, 3, categorical=True, scale=True, **options)
    weights = pd.Series(options.get("weights", np.ones(60)))
    for own in (model, stats.rotate(model, "oblimin")):
        sums = own.transform(MIXED).mul(weights, axis=0).groupby(MIXED.region).sum()
        assert_allclose(stats.categories(own).loc["region"], sums.div(weights.groupby(MIXED.region).sum(), axis=0))


def test_codes_are_categories_however_they_are_stored(tmp_path):
    coded = MIXED.assign(diet=MIXED.diet.factorize(sort=True)[0])
    model = pickle.loads(pickle.dumps(pcakit.fit(coded, 3, categorical=TEXT, scale=True)))
    coded.astype({"diet": float}).iloc[:, ::-1].to_csv(tmp_path / "new.csv", index=False)
    assert_allclose(model.transform(tmp_path / "new.csv"), MODEL.transform(MIXED), atol=1e-12)
    assert_allclose(model.transform(coded.iloc[7].to_dict()), MODEL.transform(MIXED).iloc[7], atol=1e-12)
    array = coded[["height", "diet"]].to_numpy()
    assert pcakit.fit(array, categorical=1, scale=True).transform(array).shape == (60, 3)


def test_missing_unseen_and_rare_levels():
    holed = MIXED.assign(diet=MIXED.diet.mask(MIXED.index < 3))
    model = pcakit.fit(holed, 3, categorical=True, scale=True)
    assert "diet=(missing)" in model.feature_names
    assert all(any(said in note for note in model.notes) for said in ("of their own in 'diet'", "Rare"))
    dropping = pcakit.fit(holed, 3, categorical=True, scale=True, missing="drop")
    assert_allclose(dropping.components, pcakit.fit(MIXED[3:], 3, categorical=True, scale=True).components)
    with pytest.raises(pcakit.InputError, match=r"Row 0 .* 'diet' is missing"):
        pcakit.fit(holed, categorical=True, missing="error")
    with pytest.warns(pcakit.DataWarning, match="did not see 'diet=fish'"):
        unseen = MODEL.transform(MIXED[:1].assign(diet="fish"))
    shares = MIXED.diet.value_counts(normalize=True)
    assert_allclose(unseen, sum(share * MODEL.transform(MIXED[:1].assign(diet=own)) for own, share in shares.items()))
    with pytest.raises(pcakit.InputError, match="lack 1 column of the model: 'diet'"):
        MODEL.transform(MIXED.drop(columns="diet"))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"categorical": "income"}, "60 different values in 60 rows"),
        ({"categorical": True, "normalize": "l2"}, "cannot go with normalize="),
        ({"categorical": True, "robust": True}, "cannot go with categorical="),
        ({"categorical": True, "columns": ["height"]}, "no column of text"),
        ({"categorical": "diet", "exclude": "diet"}, "also excluded"),
    ],
)
def test_refusals(options, said):
    with pytest.raises(pcakit.InputError, match=said):
        pcakit.fit(MIXED, **options)


def test_many_levels_stay_sparse(monkeypatch):
    rng, kinds, load = np.random.default_rng(0), set(), IndicatorSource.load
    monkeypatch.setattr(IndicatorSource, "load", lambda *given: kinds.add((own := load(*given)).skips_zeros) or own)
    town = rng.integers(600, size=6000)
    table = pd.DataFrame({"town": town, "x": town % 7 + rng.standard_normal(6000)})
    model = pcakit.fit(table, 1, categorical="town", scale=True)
    eta = table.groupby("town").x.transform("mean").std() / table.x.std()
    assert (kinds, model.explained_variance[0]) == ({True}, pytest.approx(1 + eta))


def test_unrelated_categories_give_no_component():
    tables = (pd.DataFrame(np.random.default_rng(seed).integers(4, size=(200, 6))).astype(str) for seed in range(10))
    assert sum(stats.choose_k(own, categorical=True).k for own in tables) <= 1


def test_from_the_command(tmp_path):
    assert "--categorical" in command("fit", FILE).stderr
    scores, model, report = (tmp_path / name for name in ("s.csv", "m", "r.html"))
    outputs = "--scores", scores, "--model", model, "--report", report, "--outliers", tmp_path / "o.csv"
    result = command("fit", "--categorical", FILE, "--scale", "-k", 3, "--details", *outputs)
    assert "5 variables (3 categorical, with 9 categories)" in result.stdout
    assert "region=north" in result.stdout
    assert_allclose(pd.read_csv(scores)[["PC1", "PC2", "PC3"]], MODEL.transform(MIXED), atol=1e-12)
    assert list(pd.read_csv(scores).region) == list(MIXED.region)
    named = command("fit", FILE, "--categorical", "diet,owner", "-k", 1, "--plot", tmp_path / "p.png").stdout
    assert "2 categorical" in named
    assert stats.impute(pcakit.load(model), MIXED.assign(height=MIXED.height.mask(MIXED.index < 2))).notna().all().all()


def test_what_would_be_matched_wrongly():
    with pytest.raises(pcakit.InputError, match="would be called 'diet=meat'"):
        pcakit.fit(MIXED.assign(**{"diet=meat": 1.0}), categorical="diet")
    array = np.column_stack([np.arange(60) % 3, MIXED.height])
    with pytest.raises(pcakit.InputError, match="3 columns without names"):
        pcakit.fit(array, categorical=0).transform(array[:, [0, 0, 1]])
    with pytest.raises(pcakit.InputError, match="categorical="):
        stats.recall(MODEL, MIXED)
    padded = pd.DataFrame({"code": ["01", "02", "0.10"] * 20, "area": ["NA", "EU"] * 30, "x": MIXED.height})
    model = pcakit.fit(padded, 2, categorical=True, scale=True)
    assert "area=NA" in model.feature_names
    assert_allclose(model.transform(padded.astype({"code": float})), model.transform(padded))
