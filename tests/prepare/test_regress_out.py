"""`regress_out` and `protect`, against least squares on the dense table, scanpy and limma."""

import json
import pickle
import re
import tracemalloc

import anndata
import array_api_strict as xp
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import pcakit
from benchmarks.workloads import genotypes, write_trio
from pcakit import stats
from pcakit._model import result_of
from tests.helpers import CONTAINERS, REFERENCE, SOLVERS, assert_promises, command, counts, prepared

N, D = 72, 30
PATH = REFERENCE / "covariates.csv"
GENES = [f"g{j}" for j in range(8)]
WEIGHTS = np.random.default_rng(1).integers(0, 4, N) * 0.75
OPTIONS = [
    {},
    {"scale": True, "weights": WEIGHTS},
    {"center": False, "scale": "pareto", "ddof": 0},
    {"normalize": 100, "log1p": True, "top_variable": 20, "scale": True},
    {"missing": "mean", "scale": True, "weights": WEIGHTS},
    {"missing": "drop"},
]


def sheet(n=N):
    rng = np.random.default_rng(3)
    return pd.DataFrame(
        {
            "batch": rng.choice(list("abc"), n),
            "depth": rng.lognormal(9, 0.5, n),
            "treated": rng.choice(["no", "yes"], n),
        }
    )


REMOVED, KEPT = sheet()[["batch", "depth"]], sheet()[["treated"]]


def with_effects(dtype="f8", n=N, d=D):
    design = pd.get_dummies(sheet(n)).to_numpy(float)
    return (counts(n, d) + np.random.default_rng(4).poisson(design / design.max(axis=0) @ np.eye(6, d) * 9)).astype(
        dtype
    )


def adjusted(x, removed, kept=None, **options):
    """The rows after every step up to `regress_out`, and the options of the steps after it."""
    later = {name: options.pop(name) for name in ("scale", "center") if name in options}
    weights = np.array(options.get("weights", np.ones(len(x))))
    if options.get("missing") == "drop":
        weights = weights * ~np.isnan(x).any(axis=1)
    x = prepared(x, center=False, **options)[0]
    c, p = (
        pd.get_dummies(pd.DataFrame(own), drop_first=True).to_numpy(float)
        for own in (removed, kept if kept is not None else np.ones(len(x)))
    )
    c = (c - np.average(c, 0, weights)) / c.std(axis=0)
    root = np.sqrt(weights)[:, None]
    effects = np.linalg.lstsq(np.column_stack([c, p, np.ones(len(x))]) * root, x * root)[0]
    return x - c @ effects[: c.shape[1]], later | {"weights": weights, "ddof": options.get("ddof", 1)}


def check(model, data, x, removed=REMOVED, kept=None, **options):
    rows, later = adjusted(x, removed, kept, **options)
    expected = pcakit.fit(rows, model.n_components, solver="svd", **later)
    tol = model.accuracy.tol
    if tol == 1e-6:
        assert_promises(model, rows, **later)
    assert model.accuracy.converged
    assert_allclose(model.explained_variance, expected.explained_variance, rtol=tol)
    scores = prepared(rows, **later)[0] @ model.components.T
    if "alleles" in result_of(model).layout.traits:  # genotypes are scored on their own calls
        pairs = zip(prepared(rows, **later)[0], ~np.isnan(x), strict=True)
        scores = np.array([np.linalg.lstsq(model.components.T[own], row[own])[0] for row, own in pairs])
    if options.get("missing") == "drop":
        scores[np.isnan(x).any(axis=1)] = np.nan
    assert_allclose(np.asarray(model.transform(data, covariates=removed)), scores, atol=tol * np.nanmax(np.abs(scores)))


@pytest.fixture
def table():
    return pd.read_csv(PATH).drop(columns="weight")


@pytest.mark.filterwarnings("ignore:The result is NaN")
@pytest.mark.parametrize("container", ["c", "fortran", "csr", "csc-scrambled", "polars"])
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.sampled
def test_grid(as_if_large, container, solver, dtype):
    for at, options in enumerate(OPTIONS):
        x, kept = with_effects(dtype), KEPT if at % 2 else None
        if "missing" in options and dtype != "i2":
            x[np.random.default_rng(2).random(x.shape) < 0.01] = np.nan
        data = CONTAINERS[container](x)
        model = pcakit.fit(data, 6, regress_out=REMOVED, protect=kept, solver=solver, threads=2, **options)
        check(model, data, x, REMOVED, kept, **options)
        assert model.accuracy.solver == solver


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(N, D), (N, 200), (400, 12)])
@pytest.mark.sampled
def test_dask_and_devices(as_if_large, tune, solver, shape):
    tune(device_cells=3000, device_strip_cells=0)
    x, removed = with_effects("f8", *shape), sheet(shape[0])[["batch", "depth"]]
    chunked = da.from_array(x, (25, 11))
    with dask.config.set(scheduler="synchronous"):
        for data in (chunked, chunked.map_blocks(sp.csr_matrix), xp.asarray(x, device=xp.Device("device1"))):
            check(pcakit.fit(data, 4, regress_out=removed, scale=True, solver=solver), x, x, removed, scale=True)
        check(pcakit.fit(chunked, 4, regress_out=removed), chunked, x, removed)


def test_a_dask_frame_by_name(table):
    expected = pcakit.fit(table, 3, regress_out=["batch", "depth"], protect="condition")
    with dask.config.set(scheduler="synchronous"):
        lazy = dd.from_pandas(table, npartitions=4)
        model = pcakit.fit(lazy, 3, regress_out=["batch", "depth"], protect="condition")
        assert_allclose(model.transform(lazy).compute(), expected.transform(table), atol=1e-9)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.sampled
def test_streamed_files(tmp_path, streamed, solver, ending):
    x, covariates = with_effects("f8", 400, 12), sheet(400)
    frame = pl.from_pandas(pd.DataFrame(x).add_prefix("v").join(covariates))
    getattr(frame, f"write_{ending}")(path := tmp_path / f"a.{ending}")
    model = pcakit.fit(path, 4, regress_out=["batch", "depth"], protect="treated", scale=True, solver=solver)
    check(model, x, x, covariates[["batch", "depth"]], covariates[["treated"]], scale=True)
    assert_allclose(model.transform(path), model.transform(x, covariates=covariates), atol=1e-9)
    assert_allclose(model.reconstruction_error(path), model.reconstruction_error(frame), atol=1e-9)


@pytest.mark.parametrize("solver", SOLVERS)
def test_packed_genotypes(tmp_path, as_if_large, solver):
    calls = genotypes(N, 300).astype(float)
    calls[np.random.default_rng(0).random(calls.shape) < 0.02] = np.nan
    path = write_trio(tmp_path / "cohort", calls)
    model = pcakit.fit(path, 3, regress_out=REMOVED, protect=KEPT, solver=solver)
    p = np.nanmean(calls, axis=0) / 2
    check(model, path, calls, REMOVED, KEPT, missing="mean", scale=np.sqrt(2 * p * (1 - p)) + (p == 0))


def test_sparse_data_are_never_made_dense():
    x = sp.random_array((20_000, 3_000), density=0.005, format="csr", rng=0)
    covariates = np.random.default_rng(0).normal(size=(20_000, 3))
    tracemalloc.start()
    pcakit.fit(x, 2, regress_out=covariates, scale=True, solver="krylov", tol=1e-2).transform(x, covariates=covariates)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(x.shape) / 20


@pytest.mark.parametrize(
    ("peer", "options"),
    [
        ("scanpy depth", {"regress_out": ["depth", "age"]}),
        ("scanpy batch", {"regress_out": "batch"}),
        ("limma batch", {"regress_out": "batch", "protect": "condition"}),
        ("limma all", {"regress_out": ["batch", "depth:age"], "protect": "condition"}),
        ("limma weighted", {"regress_out": "batch", "protect": ["condition", "age"], "weights": "weight"}),
    ],
)
@pytest.mark.parametrize("scale", [False, True])
def test_equals_the_peers(peer, options, scale):
    """They differ from ours, and from each other, only in each variable's mean."""
    rows = np.array(json.loads(PATH.with_suffix(".json").read_text())[peer]["rows"])
    theirs = {"weights": pd.read_csv(PATH)["weight"] if "weights" in options else None, "scale": scale}
    model = pcakit.fit(PATH, columns=GENES, scale=scale, **options)
    assert_promises(model, rows, **theirs)
    rounding = 1e-6 if peer == "scanpy batch" else 1e-9  # it holds the groups' means in float32
    assert_allclose(model.transform(PATH) @ model.components, prepared(rows, **theirs)[0], atol=rounding)


def test_new_rows_get_the_training_effects(table, tmp_path):
    train, new = table[:20], table[20:]
    model = pcakit.fit(train, regress_out=["batch", "depth", "age"])
    design = pd.get_dummies(table[["batch", "depth", "age"]]).to_numpy(float)
    left = new[GENES] - design[20:] @ np.linalg.lstsq(design[:20], train[GENES])[0]
    model.save(tmp_path / "m.pca")
    for own in (model, pcakit.load(tmp_path / "m.pca"), pickle.loads(pickle.dumps(model))):
        scores = own.transform(new[new.columns[::-1]].drop(columns="condition"))
        assert_allclose(scores @ own.components, left, atol=1e-9)
        assert_allclose(own.inverse_transform(scores), left + train[GENES].mean(), atol=1e-9)
        assert_allclose(own.truncate(2).transform(new[3:4]), scores.iloc[3:4, :2], atol=1e-12)


def test_one_row_and_its_covariates(table):
    row, named = table[GENES].to_numpy()[4], table.loc[4, ["depth", "batch"]]
    model = pcakit.fit(table, 2, columns=GENES, regress_out=["batch", "depth"])
    for given in (named, dict(named), [named.batch, named.depth], table[4:5], table[4:5].to_dict("list")):
        assert_allclose(model.transform(row, covariates=given), model.transform(table).loc[4])
    model = pcakit.fit(table, 2, columns=GENES, regress_out="batch")
    for given in (named.batch, [named.batch], table.batch[4:5]):
        assert_allclose(model.transform(row, covariates=given), model.transform(table).loc[4])


def test_every_holder_of_covariates(table):
    x, expected = table[GENES].to_numpy(), pcakit.fit(table, 2, columns=GENES, regress_out="batch").transform(table)
    batch, codes = table.batch, table.batch.map({"a": 1, "b": 2, "c": 3})
    holders = [batch, batch.tolist(), batch.to_numpy(), batch.to_numpy("U1"), pd.Categorical(codes), pl.Series(batch)]
    holders += [codes.astype("category"), pd.get_dummies(batch), pd.get_dummies(batch).to_numpy(), {"lot": batch}]
    for given in holders:
        assert_allclose(pcakit.fit(x, 2, regress_out=given).transform(x, covariates=given), expected, atol=1e-9)


def test_numbers_that_name_groups(table):
    expected = pcakit.fit(table, regress_out="batch").transform(table)
    coded = table.assign(batch=table.batch.map({"a": 1, "b": 2, "c": 3}))
    assert "name it as 'factor(batch)'" in " ".join(pcakit.fit(coded, regress_out="batch").notes)
    model = pcakit.fit(coded, regress_out="factor(batch)")
    for kind in (int, float, str):
        assert_allclose(model.transform(coded.astype({"batch": kind})), expected, atol=1e-9)


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_collinear_and_far_off_covariates(table, unit):
    expected = pcakit.fit(table, columns=GENES, regress_out=["depth", "age"])
    more = table.assign(depth=(table.depth + 1e10) * unit, again=table.age * 12, ones=1.0)
    model = pcakit.fit(more, columns=GENES, regress_out=["depth", "age", "again", "ones"])
    assert_allclose(model.transform(more), expected.transform(table), atol=1e-7)
    assert "collinear or constant: they vary in 2 directions, not 4" in " ".join(model.notes)


@pytest.mark.parametrize("container", ["c", "fortran", "csr"])
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("dtype", "strength"), [("f8", 1e6), ("f4", 300)])
def test_an_effect_that_dwarfs_what_is_left(as_if_large, container, solver, dtype, strength):
    rng = np.random.default_rng(0)
    covariate = rng.normal(size=(300, 1))
    x = (counts(300, 20) + strength * covariate * rng.normal(size=20)).astype(dtype)
    data = CONTAINERS[container](x)
    check(pcakit.fit(data, 3, regress_out=covariate, scale=True, solver=solver), data, x, covariate, scale=True)


def test_a_wholly_explained_variable_is_not_scaled_up(table):
    model = pcakit.fit(table.assign(months=12 * table.age), regress_out="age", scale=True)
    assert model.total_variance == pytest.approx(9)
    assert "Wholly explained by the covariates, and so constant without them: 'months'." in model.notes


def test_covariates_lower_the_rank():
    model = pcakit.fit(counts(12, 40), regress_out=sheet(12)[["batch", "depth"]])
    assert model.n_components == 12 - 1 - 3
    assert model.explained_variance_ratio.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"age": lambda t: t.age.mask(t.index == 7)}, {"regress_out": "age"}, "'age' is missing in row 7"),
        ({"age": np.inf}, {"regress_out": "batch", "protect": "age"}, "'age' is infinite in row 0 .* and 29 more"),
        ({"batch": lambda t: t.batch.mask(t.index == 3)}, {"regress_out": "batch"}, "'batch' is missing in row 3"),
        ({"site": lambda t: t.batch == "a"}, {"regress_out": "batch", "protect": "site"}, "'site' are confounded"),
        ({}, {"regress_out": "age", "protect": "age"}, "confounded"),
        ({}, {"protect": "condition"}, "Name that one with regress_out="),
        ({}, {"regress_out": "bacth"}, "'batch'"),
        ({}, {"regress_out": np.arange(29.0)}, "has 29 rows, and the data have 30"),
        ({}, {"regress_out": pd.Series(np.arange(30.0), range(29, -1, -1))}, "index of regress_out differs"),
        ({}, {"regress_out": np.eye(30)}, "degrees of freedom"),
        ({"id": lambda t: "s" + t.index.astype(str)}, {"regress_out": "id"}, "another level in every row"),
    ],
)
def test_refused_in_the_fit(table, change, options, message):
    with pytest.raises(pcakit.InputError, match=message):
        pcakit.fit(table.assign(**change), **options)


def test_refused_for_new_rows(table):
    model = pcakit.fit(table, regress_out=["batch", "age"])
    for new, message in [
        (table.drop(columns="age"), "removes the effect of 'age', which the data lack"),
        (table[["depth", *GENES]].to_numpy(), "covariates="),
        (table.replace({"batch": {"c": "C"}}), "'batch' has 'C', which the fit did not see.* 'a', 'b'"),
        (table.assign(age=np.nan), "'age' is missing in row 0"),
        (table.assign(age="old"), "held numbers in the fit"),
    ]:
        with pytest.raises(pcakit.InputError, match=message):
            model.transform(new)
    with pytest.raises(pcakit.InputError, match="With regress_out the scores are not of the form"):
        model.as_affine()
    with pytest.raises(pcakit.InputError, match="fitted with regress_out"):
        pcakit.fit(table).transform(table, covariates=table.age)


def test_nearly_confounded(table):
    with pytest.warns(pcakit.DataWarning, match="'years' and the protected 'age' are nearly confounded"):
        pcakit.fit(table.assign(years=table.age.round(-1) + 0.5), regress_out="years", protect="age")


def test_the_command_with_a_sample_sheet(table, tmp_path):
    counts_file, samples, saved, scores, again = (tmp_path / n for n in ("c.tsv", "s.csv", "m.pca", "1.csv", "2.csv"))
    named = table.rename(index="s{}".format).rename_axis("sample")
    named[GENES].T.rename_axis("gene").to_csv(counts_file, sep="\t")
    named.drop(columns=GENES)[::-1].to_csv(samples)
    reading = [counts_file, "--transpose", "--labels", samples]
    outputs = ["--model", saved, "--scores", scores, "--report", tmp_path / "r.html", "--outliers", tmp_path / "o.csv"]
    result = command("fit", *reading, "--regress-out", "batch,depth", "--protect", "condition", "-k", 2, *outputs)
    assert result.exit_code == 0
    assert "Removed the effect of 'batch' (3 levels)" in result.output
    assert "less the effect of batch, depth (keeping that of condition)" in result.output
    expected = pcakit.fit(table, 2, columns=GENES, regress_out=["batch", "depth"], protect="condition")
    assert command("transform", saved, *reading, "-o", again).exit_code == 0
    for path in (scores, again):
        assert_allclose(pd.read_csv(path)[["PC1", "PC2"]], expected.transform(table), atol=1e-9)
    assert "with --labels" in re.sub(r"\s+", " ", command("transform", saved, *reading[:2], "-o", again).stderr)
    assert "with --regress-out" in re.sub(r"\s+", " ", command("fit", PATH, "--protect", "age").stderr)


def test_cells(tmp_path):
    x, obs = with_effects(), sheet().rename(index=str)
    obs = obs.assign(batch=pd.Categorical(obs.batch.map({"a": 0, "b": 1, "c": 2})), treated=obs.treated == "yes")
    cells = anndata.AnnData(sp.csr_matrix(x), obs)
    cells.write_h5ad(path := tmp_path / "a.h5ad")
    options = {"regress_out": ["batch", "depth"], "protect": "treated", "log1p": True}
    model = pcakit.fit(path, 3, **options)
    check(model, x, x, obs[["batch", "depth"]], KEPT, log1p=True)
    for own in (options, options | {"regress_out": obs[["batch", "depth"]]}):
        with pytest.warns(pcakit.DataWarning, match="sc.tl.ingest"):
            pcakit.annotate(cells, 3, **own)
        assert_allclose(cells.obsm["X_pca"], model.transform(path), atol=1e-8)


def test_the_statistics_see_the_adjusted_rows(table):
    options = {"regress_out": ["batch", "depth", "age"], "scale": True}
    rows = pd.DataFrame(adjusted(table[GENES].to_numpy(), table[options["regress_out"]])[0], columns=GENES)
    model, plain = pcakit.fit(table, 2, **options), pcakit.fit(rows, 2, scale=True)
    assert_allclose(model.reconstruction_error(table), plain.reconstruction_error(rows))
    assert_allclose(stats.observations(model, table)["cos2"], stats.observations(plain, rows)["cos2"])
    ours, theirs = stats.outliers(model, table, training=True), stats.outliers(plain, rows, training=True)
    assert_allclose(ours[["t2", "q"]], theirs[["t2", "q"]])
    assert_allclose(stats.rotate(model).transform(table), stats.rotate(plain).transform(rows), atol=1e-7)
    assert_allclose(stats.supplementary(model, table).correlations.loc["age"], 0, atol=1e-9)


def with_a_batch(n, d, seed=0):
    """Two components, and a batch effect that would be two more."""
    rng = np.random.default_rng(seed)
    batch = rng.integers(0, 3, n)
    x = rng.normal(size=(n, 2)) @ rng.normal(size=(2, d)) + rng.normal(0, 3, (3, d))[batch] + rng.normal(0, 0.3, (n, d))
    return pd.DataFrame(x).add_prefix("v").assign(batch=np.array(list("abc"))[batch])


@pytest.mark.parametrize("method", ["parallel", "cv"])
def test_choosing_k(method):
    frame = with_a_batch(150, 20)
    assert stats.choose_k(frame, method, regress_out="batch").k == 2
    assert stats.choose_k(frame.drop(columns="batch").to_numpy(), method, regress_out=frame.batch).k == 2


def test_the_bootstrap_refits_the_effects():
    frame = with_a_batch(150, 10)
    found = stats.bootstrap(frame, 2, n_resamples=30, regress_out="batch").variances
    expected = pcakit.fit(frame, 2, regress_out="batch").explained_variance
    assert (found["lower"] < expected).all()
    assert (expected < found["upper"]).all()
    assert (found["upper"] < 1.6 * expected).all()


def test_missing_values_get_their_batch_back():
    frame = with_a_batch(300, 15)
    hidden = (np.random.default_rng(1).random(frame.shape) < 0.05) & (frame.columns != "batch")
    model = pcakit.fit(frame.mask(hidden), 2, regress_out="batch", missing="iterative")
    errors = stats.impute(model, frame.mask(hidden)).iloc[:, :15] - frame.iloc[:, :15]
    assert errors.to_numpy()[hidden[:, :15]].std() < 0.4
    expected = pcakit.fit(frame, 2, regress_out="batch").explained_variance
    assert_allclose(model.explained_variance, expected, rtol=0.03)


def test_covariates_are_never_matched_against_their_labels(table):
    x, covariates = table[GENES], table[["depth", "age"]]
    with pytest.raises(pcakit.InputError, match="index of regress_out differs"):
        pcakit.fit(x[::-1], 2, regress_out=dict(covariates))
    model = pcakit.fit(x, 2, regress_out=(clashing := covariates.rename(columns={"depth": "g0"})))
    with pytest.raises(pcakit.InputError, match="in that order"):
        model.transform(x, covariates=clashing[["age", "g0"]])
    model = pcakit.fit(x, 2, regress_out=(numbered := covariates.set_axis([0, 1], axis=1)))
    assert_allclose(model.transform(x, covariates=numbered[[1, 0]]), model.transform(x, covariates=numbered))


def test_covariates_make_up_for_what_the_data_lack(table):
    model = pcakit.fit(table, 2, regress_out=["batch", "age"])
    assert_allclose(model.transform(table.drop(columns="age"), covariates=table[["age"]]), model.transform(table))
    with pytest.warns(pcakit.DataWarning, match="far outside"):
        model.transform(table.assign(age=table.age * 365))


def test_numbers_with_a_stray_word_are_no_levels(table, tmp_path):
    messy = table.assign(depth=table.depth.astype(object).mask(table.index == 3, "unknown"))
    with pytest.raises(pcakit.InputError, match="29 different numbers as text, beside 'unknown'"):
        pcakit.fit(messy, regress_out="depth")
    table.replace({"batch": {"a": "01", "b": "02", "c": "3b"}}).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(pcakit.InputError, match=r"'factor\(batch\)'"):
        pcakit.fit(tmp_path / "t.csv", regress_out="batch")


def test_a_sample_sheet_has_the_gap_codes_too(table, tmp_path):
    named = table.rename(index="s{}".format).rename_axis("sample")
    named[GENES].to_csv(tmp_path / "x.csv")
    named[["age"]].mask(named.age == named.age.max(), -999).to_csv(tmp_path / "sheet.csv")
    with pytest.raises(pcakit.InputError, match="'age' is missing"):
        pcakit.fit(pcakit.scan(tmp_path / "x.csv", labels=tmp_path / "sheet.csv", na=-999), regress_out="age")


def test_notes_on_covariates(table):
    coded = table.assign(condition=np.arange(30) % 3, lot=(np.arange(30) % 2).astype(str))
    notes = " ".join(pcakit.fit(coded, regress_out="lot", protect="condition").notes)
    assert "'factor(condition)'" in notes
    assert "stored as text" not in notes
    typo = table.assign(batch=table.batch.mask(table.index == 0, "B"), g0=table.g0.mask(table.index == 1))
    with pytest.warns(pcakit.DataWarning, match="differ only in case"):
        notes = " ".join(pcakit.fit(typo, regress_out="batch", missing="mean").notes)
    assert "Only one row has 'B'" in notes
    assert "Use missing='iterative'" in notes


def test_dates_are_the_same_levels_in_a_file(table, tmp_path):
    dated = table.assign(
        batch=pd.to_datetime(table.batch.map({"a": "2020-01-01", "b": "2020-02-01", "c": "2021-01-01"}))
    )
    dated.to_csv(tmp_path / "t.csv", index=False)
    model = pcakit.fit(dated, 2, regress_out="batch")
    assert_allclose(model.transform(tmp_path / "t.csv"), model.transform(dated))


def test_new_rows_of_a_small_batch_are_no_outliers():
    rng, rates = np.random.default_rng(0), []
    for _ in range(8):
        rows = (
            pd.DataFrame(rng.normal(size=(500, 300)))
            .add_prefix("v")
            .assign(batch=["a"] * 96 + ["b"] * 204 + ["a"] * 200)
        )
        flagged = stats.outliers(pcakit.fit(rows[:100], 2, regress_out="batch"), rows[100:]).outlier
        rates.append(flagged.groupby(rows.batch).mean())
    assert_allclose(np.mean(rates, axis=0), 0.05, atol=0.03)
