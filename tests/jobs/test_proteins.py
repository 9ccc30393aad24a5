"""MaxQuant's and DIA-NN's tables, `preset="proteomics"` and `missing="low"`."""

import pickle
import re

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import pcakit
from pcakit._base.message import advice_in
from pcakit._model import result_of
from tests.helpers import CONTAINERS, assert_promises, command
from tests.samples.proteins import GROUPS, RUNS, intensities, maxquant

PRESET = {"preset": "proteomics"}


def dia_nn():
    values = np.c_[intensities(), 1e12 * np.eye(8, 1)].T
    table = pd.DataFrame({"Protein.Group": [*GROUPS, "cRAP-P1"], "Genes": "G", "N.Sequences": range(81)})
    table[[rf"D:\data\{run}.raw" for run in RUNS[:4]] + [f"/data/{run}.d" for run in RUNS[4:]]] = values
    return table.replace(0.0, np.nan)


def written(table, tmp_path, name="proteinGroups.txt"):
    table.to_csv(tmp_path / name, sep="\t", index=False)
    return tmp_path / name


def filled_low(x, weights=None):
    repeated = x if weights is None else np.repeat(x, weights, axis=0)
    return np.where(np.isnan(x), np.nanquantile(repeated, 0.01, method="inverted_cdf"), x)


def by_hand(x):
    x = x[:, (x > 0).mean(axis=0) >= 0.25]
    return filled_low(np.log1p(np.where(x > 0, x, np.nan)))


def from_r(table):
    return table.rename(columns=lambda heading: re.sub(r"\W", ".", heading))


@pytest.mark.filterwarnings("ignore:Read as")
@pytest.mark.parametrize("table", [maxquant(), from_r(maxquant()), dia_nn()], ids=["MaxQuant", "from R", "DIA-NN"])
@pytest.mark.parametrize("holder", ["file", "turned", "frame", "indexed"])
def test_tables_as_they_come(tmp_path, table, holder):
    data = {"frame": table, "indexed": table.set_index(table.columns[0])}.get(holder, written(table, tmp_path))
    data = pcakit.scan(data, transpose=True) if holder == "turned" else data
    with pytest.warns(pcakit.DataWarning, match="contaminant"):
        model = pcakit.fit(data, 2, **PRESET)
    assert_promises(model, z := by_hand(intensities()))
    scores = pickle.loads(pickle.dumps(model)).transform(data)
    assert (list(scores.index), model.feature_names[0]) == (RUNS, "P0")
    assert_allclose(scores, (z - model.mean) @ model.components.T, atol=1e-8)


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
class TestReading:
    def runs(self, tmp_path, headings, **reading):
        values = pd.DataFrame(np.random.default_rng(0).uniform(1e4, 1e6, (80, len(headings))), columns=headings)
        path = written(pd.concat([pd.DataFrame({"Protein IDs": GROUPS}), values], axis=1), tmp_path)
        return list(pcakit.fit(table := pcakit.scan(path, **reading), 1, **PRESET).transform(table).index)

    def test_the_runs_of_each_kind_of_experiment(self, tmp_path):
        def runs(headings, **reading):
            return self.runs(tmp_path, headings.split(","), **reading)

        assert runs("Intensity,Intensity a,Intensity b,iBAQ peptides,iBAQ a,iBAQ b") == ["a", "b"]
        assert runs("Intensity a,Intensity b,iBAQ c,iBAQ d", take="iBAQ *") == ["c", "d"]
        silac = "Intensity L,Intensity H,Intensity x,Intensity L x,Intensity H x"
        assert runs(silac) == ["L x", "H x"]
        reporters = ["corrected 1", "corrected 1 x", "corrected 2 x", "1 x", "count 1 x"]
        assert runs(",".join(f"Reporter intensity {rest}" for rest in reporters)) == ["1 x", "2 x"]

    def test_columns_that_were_moved_or_added(self, tmp_path):
        table = dia_nn().assign(mean=1e9).iloc[:, ::-1]
        assert_promises(pcakit.fit(written(table, tmp_path), 2, **PRESET), by_hand(intensities()))

    def test_a_run_with_no_value_is_left_out(self, tmp_path):
        model = pcakit.fit(written(maxquant().assign(**{"LFQ intensity unused": 0}), tmp_path), 2, **PRESET)
        assert model.n_samples == 8
        assert "no value: 'unused'" in " ".join(model.notes)

    @pytest.mark.parametrize("names", [RUNS, list(dia_nn())[3:]], ids=["short", "headings"])
    def test_a_sheet_names_the_runs_either_way(self, tmp_path, names):
        pd.DataFrame({"run": names, "batch": [0, 1] * 4}).to_csv(tmp_path / "runs.csv", index=False)
        flags = "--preset", "proteomics", "--labels", tmp_path / "runs.csv", "--regress-out", "batch"
        command("fit", written(dia_nn(), tmp_path), *flags, "--scores", tmp_path / "s.csv")
        assert pd.read_csv(tmp_path / "s.csv").batch.tolist() == [0, 1] * 4

    def test_the_table_can_be_taken_as_it_stands(self, tmp_path):
        path = written(dia_nn().drop(columns="N.Sequences"), tmp_path)
        assert pcakit.fit(pcakit.scan(path, transpose=False), 1).n_samples > 70
        model = pcakit.fit(pcakit.scan(path, transpose=True), 1, as_is=True, missing="mean", min_observed=0)
        assert "cRAP-P1" in model.feature_names
        assert model.transform(path).index[-1] == "/data/bait_4.d"

    def test_a_bare_fit_advises_the_preset(self, tmp_path):
        (found,) = (note for note in pcakit.fit(written(maxquant(), tmp_path), 2).notes if "raw intensities" in note)
        assert advice_in(found) == [PRESET]

    def test_another_search(self, tmp_path):
        pcakit.fit(written(maxquant(), tmp_path), 2, **PRESET).save(tmp_path / "model")
        model, other, x = pcakit.load(tmp_path / "model"), maxquant(seed=1), intensities(seed=1)
        other["Protein IDs"] = other["Protein IDs"].str.replace(r"(P\d*[05]);(Q\d+)", r"\2;\1", regex=True)
        other = other.drop(index=range(20, 30)).iloc[::-1]
        with pytest.warns(pcakit.DataWarning, match="10 of the model's"):
            scores = model.transform(written(from_r(other), tmp_path, "other.txt"))
        x[:, 20:30] = 0
        z = np.where(x > 0, np.log1p(x), by_hand(intensities())[0, 0])[:, (intensities() > 0).mean(axis=0) >= 0.25]
        assert_allclose(scores, (z - model.mean) @ model.components.T, atol=1e-8)
        one_run = other.drop(columns=other.filter(regex=r"bait|_[234]").columns)
        assert_allclose(model.transform(written(one_run, tmp_path, "one.txt")), scores[:1], atol=1e-8)
        assert np.isfinite(model.transform(other, unbiased=True)).all(axis=None)

    def test_another_measure_or_database_is_refused(self, tmp_path):
        model = pcakit.fit(written(maxquant(), tmp_path), 2, **PRESET)
        path = written(maxquant(measure="Intensity"), tmp_path, "raw.txt")
        with pytest.raises(pcakit.InputError, match="fitted to LFQ intensity"):
            model.transform(path)
        assert len(model.transform(pcakit.scan(path, take="Intensity *"))) == 8
        with pytest.raises(pcakit.InputError, match="same database"):
            model.transform(maxquant().assign(**{"Protein IDs": [f"X{number}" for number in range(84)]}))

    def test_any_table_of_proteins_in_rows(self, tmp_path):
        table = pd.DataFrame(intensities().T, pd.Index(GROUPS, name="Protein"), RUNS).reset_index()
        assert_promises(pcakit.fit(written(table, tmp_path), 2, **PRESET), by_hand(intensities()))


@pytest.mark.filterwarnings("ignore:Empty")
@pytest.mark.parametrize("holder", ["array", "frame", "file"])
def test_the_preset_takes_the_zeros_of_any_table_as_missing(tmp_path, holder):
    frame = pd.DataFrame(intensities(), columns=GROUPS)
    data = {"array": intensities(), "frame": frame, "file": written(frame, tmp_path)}[holder]
    model = pickle.loads(pickle.dumps(pcakit.fit(data, 2, **PRESET)))
    assert_promises(model, z := by_hand(intensities()))
    for rows in data, intensities():
        assert_allclose(model.transform(rows), (z - model.mean) @ model.components.T, atol=1e-8)


@pytest.mark.filterwarnings("ignore:Empty")
def test_a_covariate_keeps_its_zeros():
    frame = pd.DataFrame(intensities(), columns=GROUPS).assign(batch=[0, 1] * 4)
    scores = pcakit.fit(frame, 2, regress_out="batch", **PRESET).transform(frame)
    assert_allclose(scores.groupby(frame.batch).mean(), 0, atol=1e-9)


@pytest.mark.parametrize("hold", [sp.csr_array, da.from_array])
def test_zeros_that_cannot_be_missing_are_refused(hold):
    with pytest.raises(pcakit.InputError, match="takes 0 as missing"):
        pcakit.fit(hold(intensities()), 2, **PRESET)


def test_notes_on_intensities():
    logged = np.log2(np.where(intensities() > 0, intensities(), np.nan))
    with pytest.warns(pcakit.DataWarning, match="look logged") as caught:
        pcakit.fit(logged, 2, **PRESET)
    pcakit.fit(logged, 2, **PRESET, **advice_in(caught[0].message)[0])
    uneven = intensities()[4:] * np.array([[1], [8], [2], [4]])
    (found,) = (note for note in pcakit.fit(uneven, 2, **PRESET).notes if "overall intensity" in note)
    assert "overall" not in " ".join(pcakit.fit(uneven, 2, **PRESET, **advice_in(found)[0]).notes)
    assert "overall" not in " ".join(pcakit.fit(intensities(), 2, **PRESET).notes)


@pytest.mark.parametrize("kind", ["c", "fortran", "csr", "csc", "dask"])
@pytest.mark.parametrize("top_variable", [None, 10])
def test_a_low_fill(as_if_large, kind, top_variable):
    rng, weights = np.random.default_rng(0), np.arange(70) % 3
    x = rng.normal(size=(70, 30)) * np.linspace(1, 2, 30)
    x[x < -1.5] = x[:30, 0] = np.nan
    data = da.from_array(x, (25, -1)) if kind == "dask" else CONTAINERS[kind](x)
    model = pcakit.fit(data, 3, missing="low", weights=weights, top_variable=top_variable)
    assert_promises(model, z := filled_low(x, weights), weights=weights, top_variable=top_variable)
    z = z[:, result_of(model).layout.variable_positions()]
    assert_allclose(model.transform(x), (z - model.mean) @ model.components.T, atol=1e-8)
    assert_allclose(model.transform(x[0]), model.transform(x)[0], atol=1e-8)
    assert_allclose(pcakit.stats.impute(model, x), z, atol=1e-8)


def test_a_low_fill_in_the_estimator():
    x = np.log(np.where(intensities() > 0, intensities(), np.nan))[:, :60]
    assert_allclose(pcakit.PCA(2, missing="low").fit_transform(x), pcakit.PCA(2).fit_transform(filled_low(x)))
    with pytest.raises(ValueError, match="all the rows at once"):
        pcakit.PCA(2, missing="low").partial_fit(x)


def test_zeros_that_cannot_be_marked_are_refused():
    x = np.exp(np.random.default_rng(0).normal(15, 1, (8, 40))) * (np.arange(320).reshape(8, 40) % 7 > 0)
    with pytest.raises(pcakit.InputError, match="takes 0 as missing"):
        pcakit.fit(x, 2, preset="proteomics").transform(sp.csr_array(x))
