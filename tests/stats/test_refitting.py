"""Counts by recall and alignments are judged on new rows, and a turned model scores as a plain one does."""

import inspect
import json
import re

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pcakit
from pcakit import stats
from pcakit._fit.refit import Refitter
from tests.helpers import WINE, command

WINES = pd.read_csv(WINE)


def sentences(n, seed, d=128):
    """Unit vectors with a slowly falling spectrum, as an encoder's have."""
    x = np.random.default_rng(seed).normal(size=(n, d)) / np.arange(1, d + 1) ** 0.4 + 0.1
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def by_recall(tmp_path, x, k, *flags):
    np.save(tmp_path / "x.npy", x)
    return command("fit", tmp_path / "x.npy", "--no-center", "-k", k, "--model", tmp_path / "m", *flags)


def on_new_rows(tmp_path, n, d=128):
    return stats.recall(pcakit.load(tmp_path / "m"), sentences(n, 99, d)).recall.iloc[-1]


@pytest.mark.parametrize(("n", "wanted"), [(150, 0.7), (400, 0.8), (400, 0.95)])
@pytest.mark.parametrize("n_copies", [1, 4])
def test_the_promised_recall_holds_on_new_rows(tmp_path, n, wanted, n_copies):
    assert by_recall(tmp_path, np.tile(sentences(n, 0), (n_copies, 1)), f"recall:{wanted}").exit_code == 0
    assert wanted <= on_new_rows(tmp_path, n) < wanted + 0.15
    assert pcakit.load(tmp_path / "m").n_samples == n * n_copies


def test_too_few_rows_for_a_recall_are_told_one_that_they_can_give(tmp_path):
    result = by_recall(tmp_path, x := sentences(100, 0), "recall:0.95")
    said = " ".join(result.stderr.split())
    assert (result.exit_code, "100 rows are too few" in said, (tmp_path / "m").exists()) == (1, True, False)
    advised = re.search(r"-k (recall:(0\.\d+))", said)
    assert by_recall(tmp_path, x, advised[1]).exit_code == 0
    assert on_new_rows(tmp_path, 100) >= float(advised[2])
    assert "at least 20" in by_recall(tmp_path, x[:15], "recall:0.5").stderr


@pytest.mark.parametrize(("n", "n_fits"), [(11_000, 4), (26_000, 1)])
def test_many_rows_need_fewer_fits(tmp_path, monkeypatch, n, n_fits):
    calls, fit = [], Refitter.fit
    monkeypatch.setattr(Refitter, "fit", lambda *given: calls.append(1) or fit(*given))
    assert by_recall(tmp_path, sentences(n, 0, 24), "recall:0.7").exit_code == 0
    assert len(calls) == n_fits
    assert 0.69 < on_new_rows(tmp_path, 5000, 24) < 0.82


@pytest.mark.filterwarnings("ignore:New rows keep only")
@pytest.mark.parametrize("options", [{}, {"center": False}, {"scale": True}], ids=str)
@pytest.mark.parametrize(("n", "k"), [(90, 89), (300, 50), (4000, 40)])
def test_an_alignment_knows_how_well_it_serves_new_rows(tmp_path, options, n, k):
    mixing = np.linalg.qr(np.random.default_rng(0).normal(size=(128, 128)))[0] * np.linspace(1, 2, 128)
    old, new = pcakit.fit(sentences(4000, 0) @ mixing, 24, **options), sentences(3000, 2) @ mixing
    stats.align(pcakit.fit(sentences(n, 1) @ mixing, k, **options), old).save(tmp_path / "m")
    aligned, wanted = pcakit.load(tmp_path / "m"), old.transform(new)
    share = 1 - np.square(aligned.transform(new) - wanted).mean(axis=0).sum() / wanted.var(axis=0).sum()
    assert aligned.reproduced == pytest.approx(share, abs=0.02)


def test_poor_alignments_warn_or_are_refused():
    old = pcakit.fit(sentences(3000, 0), 30, center=False)
    with pytest.raises(pcakit.InputError, match=r"20 components cannot stand in for the other model's 30.*Keep more"):
        stats.align(pcakit.fit(sentences(3000, 1), 20, center=False), old)
    # These components span all of their own rows, so nothing in the fit itself looks wrong.
    with pytest.raises(pcakit.InputError, match="Fit more than these 35 rows"):
        stats.align(pcakit.fit(sentences(35, 1), 35, center=False), old)
    with pytest.warns(pcakit.DataWarning, match="will miss neighbours"):
        stats.align(pcakit.fit(sentences(80, 1), 80, center=False), old)
    assert stats.align(old, old).reproduced == pytest.approx(1)


def test_the_command_says_how_well_it_aligned(tmp_path):
    pcakit.fit(sentences(3000, 0), 10).save(tmp_path / "old")
    np.save(tmp_path / "x.npy", sentences(3000, 1))
    fit = "fit", tmp_path / "x.npy", "--align-to", tmp_path / "old", "--model", tmp_path / "new"
    assert (command(*fit, "-k", 5).exit_code, (tmp_path / "new").exists()) == (1, False)
    share = json.loads(command(*fit, "-k", 40, "--json").stdout)["reproduced"]
    assert share == pcakit.load(tmp_path / "new").reproduced
    assert f"reproduce about {share:.1%}" in " ".join(command(*fit, "-k", 40).stderr.split())


@pytest.mark.filterwarnings("ignore:Scored from")
@pytest.mark.parametrize("kind", ["aligned", "rotated"])
@pytest.mark.parametrize("options", [{"unbiased": True}, {"partial": True}, {"memory": "20MB"}], ids=str)
def test_a_turned_model_takes_the_options_of_transform(tmp_path, kind, options):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 3)) @ rng.normal(size=(3, 200)) + rng.normal(size=(60, 200)))
    train, new = table.add_prefix("v")[:40], table.add_prefix("v")[40:]
    model = pcakit.fit(train, 3)
    turned = stats.rotate(model) if kind == "rotated" else stats.align(model, pcakit.fit(train[:35], 2))
    turn = np.linalg.lstsq(np.c_[model.transform(train), np.ones(40)], turned.transform(train))[0]
    new = new.iloc[:, 30:] if "partial" in options else new
    expected = np.c_[model.transform(new, **options), np.ones(20)] @ turn
    assert_allclose(turned.transform(new, **options), expected, atol=1e-9)
    assert_allclose(np.stack(turned.transform(new, vector_column="s", **options).s), expected, atol=1e-9)
    turned.transform(new, out=tmp_path / "s.npy", **options)
    assert_allclose(np.load(tmp_path / "s.npy"), expected, atol=1e-9)
    if "partial" not in options:
        assert_allclose(turned.transform(da.from_array(new.to_numpy(), (7, 200)), **options), expected, atol=1e-9)
    assert list(inspect.signature(turned.transform).parameters) == list(inspect.signature(model.transform).parameters)


def test_a_rotation_takes_covariates():
    x, cultivar = WINES.drop(columns="cultivar").to_numpy(), WINES[["cultivar"]]
    rotation = stats.rotate(pcakit.fit(x, 3, scale=True, regress_out=cultivar))
    assert_allclose(np.cov(rotation.transform(x, covariates=cultivar).T), np.eye(3), atol=1e-9)
    with pytest.raises(pcakit.InputError, match="regress_out"):
        stats.rotate(pcakit.fit(x, 3, scale=True)).transform(x, covariates=cultivar)


@pytest.mark.parametrize("flags", ["-k 2", "-k 0.6", "-k 3 --whiten", "-k 3 --rotate oblimin --no-kaiser"])
def test_an_aligned_file_scores_as_the_old_one_does(tmp_path, flags):
    (old := pcakit.fit(WINES, 4, scale=True)).save(tmp_path / "old")
    stats.align(pcakit.fit(WINES.iloc[::-1, ::-1], 8, scale=True), old).save(tmp_path / "new")
    for name in ("old", "new"):
        assert (
            command("transform", tmp_path / name, WINE, "-o", tmp_path / f"{name}.npy", *flags.split()).exit_code == 0
        )
    assert_allclose(np.load(tmp_path / "new.npy"), np.load(tmp_path / "old.npy"), atol=1e-6)
    assert "cannot give 5" in command("transform", tmp_path / "new", WINE, "-o", "-", "-k", 5).stderr


@pytest.mark.parametrize("method", ["varimax", "promax", "oblimin"])
def test_rotating_without_kaisers_normalisation(tmp_path, method):
    flags, model = ("--rotate", method, "--no-kaiser"), pcakit.fit(WINE, 3, scale=True)
    expected = stats.rotate(model, method, normalize=False).transform(WINE)
    assert np.abs(expected - stats.rotate(model, method).transform(WINE)).to_numpy().max() > 0.01
    outputs = "--model", tmp_path / "m", "--scores", tmp_path / "fit.npy", "--details"
    assert f"{method}, without Kaiser's" in command("fit", WINE, "--scale", "-k", 3, *flags, *outputs).stdout
    command("transform", tmp_path / "m", WINE, *flags, "-o", tmp_path / "transform.npy")
    for name in ("fit.npy", "transform.npy"):
        assert_allclose(np.load(tmp_path / name), expected, atol=1e-6)


def test_a_figure_without_kaisers_normalisation(tmp_path):
    (model := pcakit.fit(WINE, 3, scale=True)).save(tmp_path / "m")
    stats.rotate(model, normalize=False).save(tmp_path / "turned")

    def drawn(name, *flags):
        assert (
            command("plot", "loadings", tmp_path / name, *flags, "-o", tmp_path / "f.png", "--dpi", 60).exit_code == 0
        )
        return (tmp_path / "f.png").read_bytes()

    assert drawn("turned") == drawn("m", "--rotate", "varimax", "--no-kaiser") != drawn("m", "--rotate", "varimax")


@pytest.mark.parametrize("start", [["fit", WINE], ["transform", "m", WINE, "-o", "-"]])
def test_no_kaiser_needs_a_rotation(start):
    result = command(*start, "--no-kaiser")
    assert (result.exit_code, "--no-kaiser is for a rotation" in result.stderr) == (2, True)
