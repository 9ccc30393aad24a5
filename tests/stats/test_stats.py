"""The descriptive statistics against R's answers, and every statistic on every kind of input."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import pcakit
from benchmarks.simulations import METHODS, Planted, coverage
from pcakit import stats
from pcakit._model import result_of
from pcakit.stats._bootstrap import _matched
from tests.helpers import REFERENCE, WINE, command, counts, with_spectrum

DECATHLON = pd.read_csv(REFERENCE / "decathlon.csv", index_col=0)
EVENTS = "100m:1500m"


def answers(name):
    return json.loads((REFERENCE / f"{name}.json").read_text())


def assert_matches(ours, theirs, signs=1):
    assert_allclose(np.asarray(ours) * signs, theirs, rtol=0, atol=1e-9)


def assert_describes(model, data, r):
    signs = np.sign((model.components.T * r["eigenvectors"]).sum(axis=0))
    variables, rows = stats.variables(model), stats.observations(model, data)
    assert_matches(variables["loadings"], r["var"]["coord"], signs)
    assert_matches(variables["correlations"], r["var"]["cor"], signs)
    assert_matches(variables["cos2"], r["var"]["cos2"])
    assert_matches(variables["contributions"], r["var"]["contrib"])
    assert_matches(rows["scores"], r["ind"]["coord"], signs)
    assert_matches(rows["distance"], r["ind"]["dist"])
    assert_matches(rows["cos2"], r["ind"]["cos2"])
    assert_matches(rows["contributions"], r["ind"]["contrib"])
    assert list(rows.index) == r["ind"]["names"]
    return signs


@pytest.mark.parametrize(("block", "data"), [("all_rows", REFERENCE / "decathlon.csv"), ("sup_rows", DECATHLON[:37])])
def test_factominer(block, data):
    r, model = answers("decathlon")[block], pcakit.fit(data, columns=EVENTS, scale=True, ddof=0)
    signs = assert_describes(model, data, r)
    extra = stats.supplementary(model, data)
    assert list(extra.correlations.index) == ["Rank", "Points"]
    assert_matches(extra.correlations, r["quanti.sup"]["cor"], signs)
    assert_matches(extra.centres.loc["Competition"], r["quali.sup"]["coord"], signs)
    assert_matches(extra.v_tests, r["quali.sup"]["v.test"], signs)
    assert_matches(extra.eta2, r["quali.sup"]["eta2"])
    if block == "sup_rows":
        new = stats.observations(model.truncate(2), DECATHLON[37:])
        assert_matches(new["cos2"], np.array(r["ind.sup"]["cos2"])[:, :2])
        assert_matches(new["distance"], r["ind.sup"]["dist"])


@pytest.mark.parametrize("scale", [False, True])
def test_factominer_with_weights(scale):
    path = REFERENCE / "usarrests_weighted.csv"
    r = answers("usarrests_weighted")["factominer_scaled" if scale else "factominer_unscaled"]
    assert_describes(pcakit.fit(path, scale=scale, weights="Population", ddof=0), path, r)


def test_a_vector_of_weights_must_be_given_again():
    weights = 1 + np.arange(41) % 3
    model = pcakit.fit(DECATHLON, 2, columns=EVENTS, weights=weights)
    with pytest.raises(pcakit.InputError, match="weights="):
        stats.observations(model, DECATHLON)
    assert_allclose(stats.observations(model, DECATHLON, weights=weights)["contributions"].sum(), 100)
    repeated = stats.supplementary(model, DECATHLON.iloc[np.arange(41).repeat(weights)], weights=np.ones(weights.sum()))
    weighted = stats.supplementary(model, DECATHLON, weights=weights)
    for name in ("correlations", "centres", "eta2"):
        assert_allclose(getattr(weighted, name), getattr(repeated, name))


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("key", ["varimax", "varimax_raw", "promax"])
def test_rotation_matches_r(k, key):
    r, model = answers("decathlon_rotation")[f"k{k}"][key], pcakit.fit(DECATHLON, k, columns=EVENTS, scale=True)
    rotation = stats.rotate(model, key.removesuffix("_raw"), normalize=key != "varimax_raw")
    turn = np.linalg.lstsq(rotation.loadings, r["loadings"])[0].round()  # a signed permutation
    assert_matches(rotation.loadings.to_numpy() @ turn, r["loadings"])
    assert_matches(rotation.transform(DECATHLON).to_numpy() @ turn, r["scores"])
    assert_matches(turn.T @ rotation.correlations.to_numpy() @ turn, r.get("phi", np.eye(k)))
    assert_allclose(rotation.variance.sum(), model.explained_variance.sum())
    assert rotation.variance.is_monotonic_decreasing
    if key != "promax":
        assert_matches(rotation.variance.to_numpy() @ np.abs(turn), r["ss_loadings"])


@pytest.mark.parametrize("method", METHODS)
def test_choose_k_finds_a_planted_rank(method):
    choice = stats.choose_k(Planted(20, [12, 9, 6], 0).rows(400), method)
    assert choice.k == 3
    assert len(choice.evidence) > 3


@pytest.mark.parametrize("method", ["parallel", "gavish-donoho", "mle", "cv"])
def test_choose_k_finds_nothing_in_noise(method):
    assert stats.choose_k(Planted(20, [], 1).rows(400), method).k == 0


@pytest.mark.parametrize("method", ["parallel", "gavish-donoho"])
def test_choose_k_beyond_the_first_fifty_and_without_the_full_spectrum(method):
    assert stats.choose_k(Planted(2100, [100] * 60, 0).rows(700), method).k == 60


def test_what_cannot_apply_says_why():
    model = pcakit.fit(WINE, 13)
    for call, message in [
        (lambda: stats.choose_k(counts(10, 30), "mle"), "more rows than variables"),
        (lambda: stats.choose_k(WINE, "paralel"), "Did you mean 'parallel'"),
        (lambda: stats.outliers(model, WINE), "Keep fewer"),
        (lambda: stats.outliers(model, WINE, alpha=5), "between 0 and 1"),
        (lambda: stats.rotate(pcakit.fit(counts(3, 5), 3)), "no variance"),
        (lambda: stats.supplementary(pcakit.fit(counts(9, 3)), counts(9, 3)), "exclude="),
        (lambda: stats.rotate(model.truncate(2), "promax"), "scale=True"),
        (lambda: model.truncate(2).inverse_transform(stats.rotate(model.truncate(2)).transform(WINE)), "rotated"),
        (lambda: stats.bootstrap(counts(8, 30), 7), "too few"),
        (lambda: pcakit.fit(WINE, 13, missing="iterative"), "at most 12"),
    ]:
        with pytest.raises(pcakit.InputError, match=message):
            call()


@pytest.mark.slow
def test_bootstrap_intervals_cover():
    assert (np.abs(coverage(100, 6, [16, 5], repeats=60, n_resamples=60) - 0.95) < 0.05).all()


def test_bootstrap_gives_its_fit_as_a_model():
    x = with_spectrum(100, 4, [4, 2, 1])
    assert_allclose(stats.bootstrap(x, 2, n_resamples=20).model.transform(x), pcakit.fit(x, 2).transform(x), atol=1e-9)


def test_bootstrap_aligns_order_and_sign():
    x = with_spectrum(300, 5, [10, 9.5, 1, 0.5])
    model = result_of(pcakit.fit(x, 2))
    swapped = replace(model, components=model.components[::-1] * [[1], [-1]], explained_variance=np.array([11.0, 9]))
    variances, loadings = _matched(swapped, model)
    assert_allclose(variances, [9, 11])
    assert_allclose(loadings, model.components.T * np.sqrt([9, 11]))


def test_close_components_get_one_note():
    def notes(k):
        return [
            note
            for note in pcakit.fit(with_spectrum(200, 7, [20, 10, 9.5, 4, 3.9, 3.8, 1]), k).notes
            if "Too close" in note
        ]

    assert notes(1) == notes(2) == notes(None)[1:] == []  # nothing is said of PC3 unless it is kept
    assert notes(3)[0].endswith(": PC2–PC3.")
    assert [note.split(": ")[1] for note in notes(7)] == ["PC2–PC3, PC4–PC6."]


def everything(data):
    options = {"log1p": True, "scale": True, "top_variable": 9, "exclude": 0}
    model = pcakit.fit(data, 2, missing="iterative", **options)
    return [
        model.components,
        stats.observations(model, data),
        stats.supplementary(model, data).correlations,
        stats.outliers(model, data).iloc[:, :5],
        stats.impute(model, data).iloc[:, :9],
        stats.rotate(model).transform(data),
        stats.bootstrap(data, 2, n_resamples=20, missing="mean", **options).loadings,
        *(stats.choose_k(data, method, missing="mean", **options).evidence for method in METHODS),
    ]


@pytest.mark.filterwarnings("ignore:The share of clean rows")
@pytest.mark.parametrize("kind", ["csr", "csc", "fortran", "csv", "parquet", "npy"])
@pytest.mark.sampled
def test_every_input_gives_the_same(tmp_path, request, kind):
    x = counts(90, 12) * 1.0
    x[:, 1:][np.random.default_rng(0).random((90, 11)) < 0.03] = np.nan
    expected = everything(x)
    request.getfixturevalue("streamed")
    data = {"csr": sp.csr_array, "csc": sp.csc_array, "fortran": np.asfortranarray}.get(
        kind, lambda x: tmp_path / f"t.{kind}"
    )(x)
    frame = pd.DataFrame(x).add_prefix("c")
    (
        frame.to_csv(tmp_path / "t.csv", index=False),
        frame.to_parquet(tmp_path / "t.parquet"),
        np.save(tmp_path / "t.npy", x),
    )
    for ours, theirs in zip(everything(data), expected, strict=True):
        assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), rtol=1e-5, atol=1e-7)


def test_the_command(tmp_path):
    flags = [
        "--scale",
        "-k",
        "parallel",
        "--rotate",
        "varimax",
        "--scores",
        tmp_path / "s.csv",
        "--loadings",
        tmp_path / "l.csv",
    ]
    result = command("fit", WINE, *flags, "--outliers", tmp_path / "o.csv", "--model", tmp_path / "m")
    assert "parallel method chose 3 components" in result.stderr
    model = pcakit.fit(WINE, 3, scale=True)
    assert_allclose(pd.read_csv(tmp_path / "l.csv", index_col=0), stats.rotate(model).loadings)
    assert_allclose(pd.read_csv(tmp_path / "s.csv")[["RC1", "RC2", "RC3"]], stats.rotate(model).transform(WINE))
    expected = stats.outliers(model, WINE)
    assert f"Outliers: {expected.outlier.sum()} of 178" in result.stdout
    assert command("transform", tmp_path / "m", WINE, "--outliers", tmp_path / "again.csv").exit_code == 0
    for name in ("o.csv", "again.csv"):
        written = pd.read_csv(tmp_path / name, keep_default_na=False).drop(columns="cultivar")
        pd.testing.assert_frame_equal(written, expected, check_dtype=False)
    assert "judged on" in command("fit", WINE, "--scale", "--outliers", tmp_path / "o.csv").stderr
    assert command("fit", WINE, "--rotate", "varimax").exit_code == 2


@pytest.mark.parametrize("method", ["cv", "mle"])
def test_constant_columns_and_normalising_add_no_components(method):
    x = Planted(20, [30, 20], 0).rows(300) + 100
    assert stats.choose_k(np.c_[x, np.ones(300)], method).k == 2
    assert stats.choose_k(x, method, normalize=100).k == 2


def test_weights_of_zero_and_one_and_of_a_small_sum():
    x = Planted(5, [9], 0).rows(60)
    with pytest.raises(pcakit.InputError, match="weights="):
        stats.observations(pcakit.fit(x, 2, weights=np.arange(60) % 2), x)
    assert stats.choose_k(x, "cv", weights=np.full(60, 0.02)).k == 1


def test_an_estimator_is_not_a_model():
    with pytest.raises(TypeError, match=r"\.model_"):
        stats.variables(pcakit.PCA(2).fit(counts(9, 3)))


@pytest.mark.parametrize("statistic", [stats.observations, stats.supplementary])
def test_weights_with_another_index_are_refused(statistic):
    weights = pd.Series(np.arange(len(DECATHLON)) + 1.0, DECATHLON.index)
    model = pcakit.fit(DECATHLON, 2, columns=EVENTS, weights=weights)
    with pytest.raises(pcakit.InputError, match="index differs"):
        statistic(model, DECATHLON, weights=weights[::-1])


def test_the_command_says_when_varimax_has_not_converged(tune, tmp_path):
    np.save(noise := tmp_path / "noise.npy", np.random.default_rng(0).normal(size=(300, 200)))
    assert "still moved" not in command("fit", noise, "-k", 40, "--rotate", "varimax").stderr
    tune(max_rotation_sweeps=1)
    assert "Varimax still moved" in command("fit", noise, "-k", 40, "--rotate", "varimax").stderr


def test_rotated_scores_of_a_dask_array_are_lazy():
    import dask.array as da

    x = with_spectrum(60, 5, [9, 4, 2, 1, 1])
    rotation = stats.rotate(pcakit.fit(x, 3))
    assert_allclose(rotation.transform(da.from_array(x, (20, 5))).compute(), rotation.transform(x), atol=1e-12)
