import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles

import pcakit
from benchmarks.workloads import CONTAMINATIONS, contaminated
from pcakit import stats
from tests.helpers import CONTAINERS, REFERENCE, assert_promises, command, counts

R = json.loads((REFERENCE / "analyst.json").read_text())["dirty"]


def degrees(components, plane):
    return np.degrees(subspace_angles(np.transpose(components), np.array(plane)).max())


@pytest.mark.parametrize("kind", CONTAMINATIONS)
@pytest.mark.parametrize("share", [0.05, 0.2])
@pytest.mark.parametrize("shape", [(400, 10, 2), (2000, 60, 4), (150, 1200, 2)])
def test_it_is_the_fit_of_the_good_rows(kind, share, shape):
    x, _, bad = contaminated(*shape, kind, share, seed=3)
    model = pcakit.fit(x, shape[2], robust=True)
    assert set(bad) <= set(model.set_aside)
    assert len(model.set_aside) <= len(bad) + 0.01 * len(x)
    assert_promises(model, np.delete(x, model.set_aside, 0))


@pytest.mark.parametrize("container", ["c", "csr", "csc", "pandas", "file"])
@pytest.mark.parametrize("options", [{}, {"scale": True, "missing": "mean"}], ids=["plain", "scaled, with gaps"])
def test_any_holder_beyond_the_sample(container, options, tune, streamed, tmp_path):
    tune(start_rows=100, start_columns=6)
    x, _, bad = contaminated(500, 12, 2, "in one cell", 0.2)
    x[bad[0], 0] = 1e30
    x[(np.random.default_rng(0).random(x.shape) < 0.03 * bool(options)) & (np.abs(x) < 10)] = np.nan
    np.savetxt(file := tmp_path / "x.csv", x, delimiter=",")
    model = pcakit.fit(file if container == "file" else CONTAINERS[container](x), 2, robust=True, **options)
    assert set(bad) <= set(model.set_aside)
    assert len(model.set_aside) <= len(bad) + 3
    assert_allclose(model.mean, np.nanmean(np.delete(x, model.set_aside, 0), axis=0), atol=1e-12)


def test_beside_pcahubert(tmp_path):
    file = REFERENCE / "dirty.csv"
    model = pcakit.fit(file, 2, robust=True)
    assert degrees(model.components, R["plane"]) <= degrees(np.transpose(R["hubert"]), R["plane"]) + 0.5 < 5
    assert set(range(180, 200)) == set(model.set_aside) <= set(R["flagged"])
    assert "20 of the 200 rows hold" in command("fit", file, "-k", 2).stderr
    named = pd.read_csv(file).rename(lambda row: f"s{row}")
    named.to_csv(file := tmp_path / "named.csv")
    flags = "--robust", "--hold-out", "s0,s1", "--outliers", tmp_path / "o.csv", "--model", tmp_path / "m"
    result = command("fit", file, "-k", 2, *flags, "--report", tmp_path / "r.html")
    assert "set aside 20 of 198 rows: 's180', 's181'" in result.stderr
    assert list(pcakit.load(tmp_path / "m").set_aside) == list(range(180, 200))
    assert list(pd.read_csv(tmp_path / "o.csv").query("set_aside").row) == list(named.index[180:])


@pytest.mark.parametrize("n", [400, 5000])
def test_a_plain_fit_advises_it_only_for_far_rows(n):
    def advises(x):
        return any("robust=True" in note for note in pcakit.fit(x, 2).notes)

    assert all(advises(contaminated(n, 10, 2, kind, 0.05)[0]) for kind in CONTAMINATIONS[:2])
    rng = np.random.default_rng(0)
    assert not any(map(advises, (rng.standard_normal((n, 9)), rng.standard_t(6, (n, 9)), rng.poisson(3, (n, 9)))))


def test_clean_and_degenerate_data_lose_little():
    rng = np.random.default_rng(0)
    for x in (
        rng.standard_normal((900, 8)),
        rng.standard_normal((50, 2)) @ rng.standard_normal((2, 9)),
        np.ones((20, 3)),
    ):
        assert len(pcakit.fit(x, 2, robust=True).set_aside) <= len(x) / 200
    for n in (400, 4000):
        flagged = np.column_stack([rng.standard_normal((n, 6)), rng.random(n) < 0.1])
        assert len(pcakit.fit(flagged, 2, robust=True, scale=True).set_aside) <= n / 50
    x = counts(600, 40)
    assert len(pcakit.fit(x, 3, robust=True, normalize="median", log1p=True, top_variable=20).set_aside) < 30
    assert stats.choose_k(contaminated(300, 10, 2, "clustered", 0.1)[0], "cv", robust=True).k == 2


def test_rows_set_aside_add_nothing_to_the_statistics():
    x = pd.read_csv(REFERENCE / "dirty.csv")
    model, plain = pcakit.fit(x, 2, robust=True, exclude="V1"), pcakit.fit(x[:180], 2, exclude="V1")
    assert_allclose(stats.observations(model, x)["contributions"].sum(), 100)
    assert_allclose(stats.supplementary(model, x).correlations, stats.supplementary(plain, x[:180]).correlations)


@pytest.mark.parametrize("n_rows", [20, 21, 22, 23, 150])
def test_the_quick_proof_that_no_row_is_far_is_never_wrong(n_rows):
    from pcakit._diagnosis.far_rows import _are_all_near, _reach

    lines = np.sort(np.random.default_rng(0).standard_t(3, (300, n_rows)), axis=1)
    apart = np.abs(lines - lines[:, n_rows // 2, None])
    are_near = apart.max(axis=1) <= _reach(n_rows) * np.sort(apart, axis=1)[:, n_rows // 2]
    proved = np.array([_are_all_near(line[None]) for line in lines])
    assert proved.any()
    assert not are_near.all()
    assert are_near[proved].all()


def spoilt(seed=0):
    """The bad rows all have the label b, which has no other effect."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.standard_normal((300, 6)) * [5, 3, 1, 1, 1, 1], columns=list("uvwxyz")).rename("r{}".format)
    x["label"] = rng.choice(list("ab"), 300)
    x.iloc[100:130, :6] += 60
    x.iloc[100:130, 6] = "b"
    return x


@pytest.mark.parametrize("hold_out", [None, ["r0", "r7", "r200"]])
@pytest.mark.parametrize("options", [{}, {"top_variable": 4}, {"missing": "iterative"}], ids=str)
def test_the_rows_set_aside_are_found_in_any_order(tmp_path, hold_out, options):
    x = spoilt()
    x.iloc[[3, 101], 0] = np.nan if "missing" in options else 1.0
    pcakit.fit(x, 2, robust=True, hold_out=hold_out, **options).save(tmp_path / "m")
    model = pcakit.load(tmp_path / "m")
    bad = x.index[model.set_aside]
    assert set(bad) >= set(x.index[100:130])
    for table in (x, x.drop(hold_out or [])):
        expected = stats.supplementary(model, table.drop(bad)).p_values
        shuffled = table.sample(frac=1, random_state=0).iloc[:, ::-1]
        shuffled.to_csv(tmp_path / "shuffled.csv")
        for data in (table, shuffled, tmp_path / "shuffled.csv"):
            assert_allclose(stats.supplementary(model, data).p_values, expected)
            assert (stats.observations(model, data).loc[bad, "contributions"] == 0).all(axis=None)
            assert set(stats.outliers(model, data, training=True).query("set_aside").index) == set(bad)


@pytest.mark.parametrize("gap", [1.0, np.nan])
def test_no_row_of_another_table_is_set_aside(gap):
    x = spoilt()
    x.iloc[3, 0] = gap
    model, new = pcakit.fit(x, 2, robust=True, missing="mean"), spoilt(1)
    assert (stats.observations(model, new)["contributions"] > 0).all(axis=None)
    assert not stats.outliers(model, new, training=True).set_aside.any()


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_the_rows_set_aside_are_found_in_any_container(as_if_large, container):
    x = np.maximum(spoilt().iloc[:, :6].to_numpy().round(), 0)
    model = pcakit.fit(x, 2, robust=True)
    found = stats.outliers(model, container(x[::-1]), training=True).set_aside.to_numpy()[::-1]
    assert list(np.flatnonzero(found)) == list(model.set_aside) != []


def test_an_earlier_file_finds_its_rows_set_aside_too():
    folder = REFERENCE.parent / "released" / "1a94ab1"
    model, x = pcakit.load(folder / "robust.pca"), pd.read_csv(folder / "spoilt.csv", index_col=0)
    assert list(np.flatnonzero(stats.outliers(model, x, training=True).set_aside)) == [7, 30, 31, 66]
    assert list(np.flatnonzero(stats.outliers(model, x[::-1], training=True).set_aside)) == [13, 48, 49, 72]
    assert not stats.outliers(model, x.assign(a=x.a * 1.1), training=True).set_aside.any()


@pytest.mark.parametrize("hold_out", [None, ["r0", "r7", "r200"]])
def test_the_rows_set_aside_are_found_in_a_rounded_copy(hold_out):
    x = spoilt()
    model, fitted = pcakit.fit(x, 2, robust=True, hold_out=hold_out), x.drop(hold_out or [])
    for table in (x, fitted, fitted.sample(frac=1, random_state=0)):
        found = stats.outliers(model, table.round(4), training=True)
        assert set(found.query("set_aside").index) == set(x.index[model.set_aside])
