"""The steps for counts, against scanpy's and DESeq2's answers and on every kind of data."""

import json
import pickle
import tracemalloc

import anndata
import array_api_strict as xp
import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import pcakit
from pcakit._base.message import advice_in
from pcakit._compat import migrated
from pcakit._model import result_of
from pcakit._model.gaps.absence import Absence
from tests.helpers import CONTAINERS, REFERENCE, SOLVERS, aligned, assert_promises, command, counts

ANSWERS = json.loads((REFERENCE / "counts.json").read_text())
with np.load(REFERENCE / "counts.npz") as stored:
    CELLS, BATCH, BULK = (stored[name].astype(int) for name in ("cells", "batch", "bulk"))
LOGGED = {"normalize": 1e4, "log1p": True}
KINDS = ["c", "fortran", "csr", "csc-scrambled", "file", "dask", "dask-csr"]


@pytest.fixture
def held(tmp_path, tune):
    """The same numbers in a container of some kind, which is read in several blocks."""
    tune(viewed_cells=60_000, copied_cells=40_000, small_cells=0, chunk_bytes=(200_000, 200_000), held_bytes=20_000)

    def hold(kind, x):
        if kind == "file":
            pd.DataFrame(x, columns=[f"V{j + 1}" for j in range(x.shape[1])]).to_csv(tmp_path / "x.csv", index=False)
            return tmp_path / "x.csv"
        if kind == "device":
            return xp.asarray(x, device=xp.Device("device1"))
        lazy = da.from_array(x, (len(x) // 3 + 1, -1))
        return lazy if kind == "dask" else lazy.map_blocks(sp.csr_array) if kind == "dask-csr" else CONTAINERS[kind](x)

    with dask.config.set(scheduler="synchronous"):
        yield hold


def scores_of(model, data, **how):
    scores = pickle.loads(pickle.dumps(model)).transform(data, **how)
    return np.asarray(scores.to_device(xp.Device("CPU_DEVICE")) if type(scores) is type(xp.ones(1)) else scores)


def genes_of(model):
    return result_of(model).layout.variable_positions().tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rank_by", ["dispersion", "vst"])
@pytest.mark.parametrize("key", [None, "batch"])
@pytest.mark.sampled
def test_variable_genes_are_scanpys(held, kind, rank_by, key):
    order = np.random.default_rng(0).permutation(450)
    model = pcakit.fit(
        held(kind, CELLS[order]), 2, top_variable=200, rank_by=rank_by, batch=key and BATCH[order], **LOGGED
    )
    assert len(set(genes_of(model)) & set(ANSWERS[f"{rank_by}, {key}"])) >= 198
    assert_promises(model, np.log1p(1e4 * CELLS / CELLS.sum(axis=1, keepdims=True))[:, genes_of(model)])


def test_dispersion_of_logged_values_and_variance_within_batches():
    logged = np.log1p(1e4 * CELLS / CELLS.sum(axis=1, keepdims=True))
    assert genes_of(pcakit.fit(logged, 2, top_variable=200, rank_by="dispersion")) == ANSWERS["dispersion, None"]
    frame = pd.DataFrame(logged[:, :80] + 9 * np.outer(BATCH, np.arange(80) < 5)).add_prefix("g").assign(run=BATCH)
    within = (frame - frame.groupby("run").transform("mean")).drop(columns="run").var()
    assert set(pcakit.fit(frame, 2, top_variable=9, batch="run").feature_names) == set(within.nlargest(9).index)


@pytest.mark.parametrize("kind", [*KINDS, "device"])
@pytest.mark.parametrize("name", ["clipped", "regressed and clipped"])
@pytest.mark.sampled
def test_clipping_is_scanpys(held, kind, name):
    depth, data = CELLS.sum(axis=1) * 1.0 if "regressed" in name else None, held(kind, CELLS)
    model = pcakit.fit(data, 4, preset="single-cell", top_variable=200, clip=4, regress_out=depth, solver="covariance")
    assert_allclose(model.explained_variance, ANSWERS[name]["variances"], rtol=1e-6)
    scores = scores_of(model, data, covariates=depth)[:20]
    assert_allclose(aligned(scores, ANSWERS[name]["scores"]), ANSWERS[name]["scores"], atol=1e-5)


def by_hand(x, weights, normalize=None, clip=None, covariate=None):
    x = np.array(x, float)
    if normalize == "clr":
        x = np.log1p(x) - np.nanmean(np.log1p(x), axis=1, keepdims=True)
    elif normalize == "median":
        totals = np.nansum(x, axis=1)
        x *= np.median(np.repeat(totals, weights)) / totals[:, None]
    elif normalize == "ratios":
        logs = np.log(np.where(x > 0, x, np.nan))
        whole = ~(x[weights > 0] == 0).any(axis=0)
        x /= np.exp(np.nanmedian((logs - np.nanmean(np.repeat(logs, weights, axis=0), axis=0))[:, whole], axis=1))[
            :, None
        ]
    x = np.where(np.isnan(x), np.nanmean(np.repeat(x, weights, axis=0), axis=0), x)
    if covariate is not None:
        centred = covariate - np.average(covariate, weights=weights)
        x -= np.outer(centred, (weights * centred) @ x / (weights @ centred**2))
    repeated = np.repeat(x, weights, axis=0)
    return x if clip is None else np.clip((x - repeated.mean(axis=0)) / repeated.std(axis=0, ddof=1), -clip, clip)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kind", ["c", "fortran", "csr", "csc"])
@pytest.mark.parametrize(
    ("normalize", "clip", "regress"),
    [("clr", None, False), ("clr", 2, True), ("median", 0.7, False), ("ratios", None, True), (None, 1.5, True)],
)
def test_steps_together_with_gaps_and_weights(as_if_large, solver, kind, normalize, clip, regress):
    rng, weights = np.random.default_rng(0), np.arange(80) % 3
    x = counts(80, 14) + np.r_[40, 3, 1, np.zeros(11)]
    x[rng.random(x.shape) < 0.02] = np.nan
    covariate = rng.normal(size=80) + np.nan_to_num(x[:, 5]) if regress else None
    options = {"normalize": normalize, "clip": clip, "scale": clip is not None, "regress_out": covariate}
    model = pcakit.fit(data := CONTAINERS[kind](x), 3, solver=solver, weights=weights, missing="mean", **options)
    assert_promises(model, z := by_hand(x, weights, normalize, clip, covariate), weights=weights)
    expected = (z - np.average(z, axis=0, weights=weights)) @ model.components.T
    assert_allclose(scores_of(model, data, covariates=covariate), expected, atol=1e-8)


@pytest.mark.parametrize("kind", [*KINDS, "device"])
@pytest.mark.parametrize("rule", ["ratios", "poscounts", "median", "clr"])
def test_ways_to_normalise(held, kind, rule):
    x = BULK * (np.arange(12)[:, None] != np.arange(400) % 12) if rule == "poscounts" else BULK
    z = x / np.array(ANSWERS[rule])[:, None] if rule in ("ratios", "poscounts") else by_hand(x, np.ones(12, int), rule)
    model = pcakit.fit(held(kind, x), 3, normalize=rule.replace("poscounts", "ratios"))
    assert_promises(model, z)
    assert any("poscounts" in note for note in model.notes) == (rule == "poscounts")
    assert_allclose(scores_of(model, held(kind, x[3:5])), (z[3:5] - z.mean(axis=0)) @ model.components.T, atol=1e-7)


def test_the_median_is_scanpys():
    assert result_of(pcakit.fit(CELLS, 1, normalize="median")).steps[0].total == pytest.approx(ANSWERS["median"])


@pytest.mark.parametrize("options", [{"normalize": "clr"}, {"scale": True, "clip": 10}], ids=str)
def test_sparse_counts_stay_sparse(options):
    x = sp.random_array((20_000, 3_000), density=0.004, format="csr", rng=0).ceil()
    tracemalloc.start()
    pcakit.fit(x, 2, solver="krylov", tol=0.1, **options).transform(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(x.shape) / 10


@pytest.mark.parametrize("kind", KINDS)
def test_min_observed(held, kind):
    x = counts(60, 9) + 1.0
    x[:, 2] = x[:40, 5] = x[:30, 7] = np.nan
    kept = np.delete(x, [2, 5], axis=1)
    model = pcakit.fit(data := held(kind, x), 2, min_observed=0.5, missing="mean", normalize=10)
    assert_promises(model, kept, normalize=10)
    assert result_of(model).layout.labels == ("V3",) * (kind == "file")
    assert_allclose(
        scores_of(model, data), pcakit.fit(kept, 2, missing="mean", normalize=10).transform(kept), atol=1e-9
    )


def test_a_blank_variable_advises_min_observed():
    x = np.c_[counts(20, 4), np.full(20, np.nan)]
    with pytest.raises(pcakit.InputError, match="Every value is missing") as caught:
        pcakit.fit(x)
    excluding, filtering = advice_in(caught.value)
    assert len(pcakit.fit(x, **excluding).mean) == len(pcakit.fit(x, scale=np.arange(1, 6), **filtering).mean) == 4


def test_presets_say_what_they_stand_for_and_given_options_win(tmp_path):
    model = pcakit.fit(BULK, 3, preset="bulk-rna", top_variable=50)
    assert model.notes[0] == "preset='bulk-rna' stands for normalize='vst', top_variable=50 here."
    assert_promises(model, result_of(pcakit.fit(BULK, 1, normalize="vst")).steps.recoded(BULK * 1.0), top_variable=50)
    off = {"log1p": False, "scale": False, "normalize": None, "top_variable": None}
    assert_promises(pcakit.fit(BULK, 3, preset="single-cell", **off), BULK)
    np.save(tmp_path / "a.npy", BULK)
    flags = "--preset", "single-cell", "--no-log1p", "--normalize", "none", "--clip", "inf", "--top-variable", 30
    assert (
        "prepared   the 30 most variable columns by vst, centred, scaled to unit variance\n"
        in command("fit", tmp_path / "a.npy", *flags).stdout
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clip": 3}, "needs scale=True"),
        ({"clip": 3, "scale": True, "missing": "iterative"}, "cannot go with"),
        ({"normalize": "clr", "log1p": True}, "cannot go with log1p"),
        ({"normalize": "vst", "log1p": True}, "cannot go with log1p"),
        ({"pseudocount": 0.5}, "needs normalize='clr'"),
        ({"normalize": "clr", "pseudocount": -1}, "at least 0"),
        ({"normalize": "clr", "pseudocount": 0}, "some are 0"),
        ({"normalize": "ratio"}, "Did you mean 'ratios'"),
        ({"rank_by": "vst"}, "top_variable=2000"),
        ({"batch": np.arange(12) * 0.5, "top_variable": 5}, "too many"),
        ({"min_observed": 50}, "from 0 to 1"),
        ({"preset": "bulk"}, "Did you mean 'bulk-rna'"),
    ],
)
def test_options_that_cannot_be_used(options, message):
    with pytest.raises(pcakit.InputError, match=message):
        pcakit.fit(BULK, 2, **options)


@pytest.mark.parametrize(
    "options",
    [{"log1p": True}, {"preset": "single-cell", "top_variable": 400}, {"normalize": "clr"}],
    ids=str,
)
def test_a_query_that_lacks_genes(tmp_path, options):
    frame = pd.DataFrame(CELLS).add_prefix("g")
    model, query = pcakit.fit(frame[:300], 3, **options), frame[300:].sample(frac=0.7, axis=1, random_state=0)
    with pytest.raises(pcakit.InputError, match="The data lack") as caught:
        model.transform(query)
    with pytest.warns(pcakit.DataWarning, match="Scored from the"):
        scores = model.transform(query, **advice_in(caught.value)[0])
    whole = model.transform(frame[300:])
    assert 0.95 < np.vdot(scores, whole) / np.vdot(whole, whole) < 1.05
    model.save(tmp_path / "model")
    query.to_csv(tmp_path / "query.csv", index=False)
    command("transform", tmp_path / "model", tmp_path / "query.csv", "--partial", "-o", tmp_path / "s.csv")
    assert_allclose(pd.read_csv(tmp_path / "s.csv"), scores, atol=1e-9)


def test_notes_on_counts():
    def said(x, **options):
        return " ".join(pcakit.fit(x, 2, **options).notes)

    swamped, depth = BULK.copy(), np.random.default_rng(0).normal(size=(40, 1))
    swamped[4, 9] = 3 * BULK[4].sum()
    assert "'V10' holds 75% of the counts of row 4" in said(swamped, **LOGGED)
    with pytest.warns(pcakit.DataWarning, match="look logged"):
        said(np.log1p(CELLS), preset="single-cell")
    intensities = depth + np.random.default_rng(1).normal(size=(40, 200))
    assert "count of missing values" in said(np.where(intensities < -1, np.nan, intensities), missing="mean")
    at_random = np.where(np.random.default_rng(2).random((40, 200)) < 0.2, np.nan, intensities)
    clean = said(BULK, **LOGGED) + said(CELLS, preset="single-cell") + said(at_random, missing="mean")
    assert not [words for words in ("of the counts", "look logged", "count of missing") if words in clean]


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array])
def test_estimated_gaps_among_centred_logs(kind):
    x = np.where(np.random.default_rng(0).random((120, 40)) < 0.02, np.nan, CELLS[:120, :40])
    dense, sparse = (pcakit.fit(own, 2, normalize="clr", missing="iterative") for own in (x, kind(x)))
    assert_allclose(sparse.explained_variance, dense.explained_variance, rtol=1e-5)
    assert_allclose(dense.transform(kind(x)), dense.transform(x), atol=1e-6)


@pytest.mark.parametrize("batch", [None, np.arange(450) % 3], ids=["whole", "batches"])
@pytest.mark.parametrize("rank_by", ["variance", "dispersion", "vst"])
def test_relative_weights_rank_alike_in_any_unit(rank_by, batch):
    def chosen(weights, kind=None):
        options = {"top_variable": 50, "rank_by": rank_by, "batch": batch, "weights": weights, "weight_kind": kind}
        return pcakit.fit(CELLS, 2, normalize=1e4, log1p=True, **options).feature_names

    uneven = 1 + np.arange(450) % 7
    assert chosen(np.full(450, 1 / 450)) == chosen(None) != chosen(uneven, "relative")
    assert chosen(uneven / 1e6) == chosen(uneven, "relative") == chosen(uneven * 1000, "relative")


def test_counts_that_are_shares_cannot_rank():
    with pytest.raises(pcakit.InputError, match=r"too few rows to rank .* weight_kind='relative'"):
        pcakit.fit(CELLS, 2, preset="single-cell", top_variable=50, weights=np.full(450, 0.1), weight_kind="counts")


@pytest.mark.parametrize("weight", [0.1, 0.7, 1 / 3])
def test_equal_weights_leave_the_median_total(weight):
    rows = counts(40, 5) + 100 * np.arange(40)[:, None]
    weighted = pcakit.fit(rows, 2, normalize="median", weights=np.full(40, weight))
    assert_allclose(weighted.mean.sum(), np.median(rows.sum(axis=1)))


def test_centred_logs_without_the_commonest_genes():
    frame = pd.DataFrame(CELLS).add_prefix("g")
    model = pcakit.fit(frame, 3, normalize="clr")
    with pytest.warns(pcakit.DataWarning, match="Scored from the"):
        scores = model.transform(frame.drop(columns=frame.sum().nlargest(100).index), partial=True, whiten=True)
    assert_allclose(scores.mean(), 0, atol=1e-9)


def test_vst_where_most_genes_have_one_mean():
    x = np.eye(100)[:, np.arange(600) % 100]
    x[:, :60] = CELLS[:100, np.argsort(-CELLS.sum(axis=0))[:60]]
    assert pcakit.fit(x, 2, preset="single-cell", top_variable=50).accuracy.converged


def test_logged_values_among_samples_and_in_a_query(tmp_path):
    logged = np.log1p(1e4 * CELLS / CELLS.sum(axis=1, keepdims=True))
    for name, x in {"a": CELLS[:300], "b": logged[300:]}.items():
        anndata.AnnData(sp.csr_matrix(x)).write_h5ad(tmp_path / f"{name}.h5ad")
    options = {"preset": "single-cell", "top_variable": 200}
    with pytest.warns(pcakit.DataWarning, match="unlike the others"):
        pcakit.fit(str(tmp_path / "*.h5ad"), 2, **options)
    with pytest.warns(pcakit.DataWarning, match="look logged already"):
        pcakit.fit(CELLS, 2, **options).transform(logged)
    assert "found no missing value" in " ".join(pcakit.fit(BULK, 2, min_observed=0.7).notes)


def test_a_mask_is_matched_by_name(tmp_path):
    cells = anndata.AnnData(CELLS[:, :40] * 1.0)
    mask = pd.Series(np.arange(40) < 20, cells.var_names)[::-1]
    assert list(pcakit.annotate(cells, 2, mask_var=mask).feature_names) == list(cells.var_names[:20])
    cells.write_h5ad(tmp_path / "a.h5ad")
    cells.var["highly_variable"] = mask
    with pytest.warns(pcakit.DataWarning, match="ingest"):
        assert len(pcakit.annotate(cells, 2, preset="single-cell", mask_var="highly_variable").mean) == 20


def bulk_experiment(n=8, d=3000, seed=0):
    """The treatment moves well-expressed genes, and the batch only whether the rarest are seen at all."""
    rng = np.random.default_rng(seed)
    means, treated, batch = np.exp(rng.normal(3, 2.5, d)), np.arange(n) % 2, np.arange(n) >= n // 2
    effects = np.outer(treated, rng.normal(size=d) * (means > 100) * (rng.random(d) < 0.2))
    effects += np.outer(batch, rng.normal(0, 1.5, d) * (means < 4))
    expected = means * np.exp(effects) * rng.uniform(0.6, 1.6, (n, 1))
    return rng.poisson(rng.gamma(50, expected / 50)), treated


@pytest.mark.parametrize("kind", [*KINDS, "device"])
def test_the_stabilising_transform_is_pydeseq2s_also_for_new_rows(held, kind):
    expected = np.array(json.loads((REFERENCE / "vst.json").read_text())["values"])
    model = pcakit.fit(held(kind, BULK[:9]), 3, normalize="vst")
    z = result_of(model).steps.recoded(BULK * 1.0)
    assert_allclose(z[:, :40], expected, atol=0.01)
    assert_promises(model, z[:9])
    assert_allclose(scores_of(model, held(kind, BULK[9:])), (z[9:] - model.mean) @ model.components.T, atol=1e-7)


def test_the_bulk_preset_finds_the_treatment_and_not_the_noise_of_low_counts():
    x, treated = bulk_experiment()

    def explained(**options):
        return np.corrcoef(pcakit.fit(x, 1, **options).transform(x)[:, 0], treated)[0, 1] ** 2

    assert explained(preset="bulk-rna") > 0.9 > 0.3 > explained(normalize="ratios", log1p=True, top_variable=500)


def test_the_stabilising_transform_with_weights_gaps_and_few_genes():
    weights = np.arange(12) % 3
    weighted = pcakit.fit(BULK, 2, normalize="vst", weights=weights)
    assert_allclose(weighted.mean, pcakit.fit(np.repeat(BULK, weights, axis=0), 2, normalize="vst").mean)
    whole = pcakit.fit(BULK, 2, normalize="vst")
    assert_allclose(pcakit.fit(BULK, 2, normalize="vst", weights=np.full(12, 0.1)).mean, whole.mean)
    x = bulk_experiment()[0]
    gappy = np.where(np.random.default_rng(0).random(x.shape) < 0.03, np.nan, x)
    knees = [result_of(pcakit.fit(rows, 2, normalize="vst", missing="mean")).steps[0].knee for rows in (x, gappy)]
    assert knees[1] == pytest.approx(knees[0], 0.1)
    assert result_of(whole).steps[0].knee == pytest.approx(5.97, 0.02)  # pydeseq2 too finds no falling trend here
    assert "one constant" in " ".join(pcakit.fit(BULK[:, :5], 2, normalize="vst").notes)


def test_a_trend_from_some_of_the_genes_and_samples(monkeypatch):
    x = bulk_experiment(60, 2000)[0]
    knee = result_of(pcakit.fit(x, 1, normalize="vst")).steps[0].knee
    monkeypatch.setattr("pcakit._prepare.steps.vst._TREND_CELLS", 30_000)
    monkeypatch.setattr("pcakit._prepare.steps.vst._TREND_SAMPLES", 41)
    assert knee != result_of(pcakit.fit(x, 1, normalize="vst")).steps[0].knee == pytest.approx(knee, 0.15)


def test_the_stabilising_transform_is_undone_to_normalised_counts():
    model, normalised = pcakit.fit(BULK, normalize="vst"), BULK / np.array(ANSWERS["ratios"])[:, None]
    assert_allclose(model.inverse_transform(model.transform(BULK)), normalised, rtol=1e-6, atol=1e-6)
    step, rows, change = result_of(model).steps[0], np.linspace(-2, 9, 12)[:, None], np.linspace(-4, 4, 9)
    assert_allclose(step.undo_change(rows, change), step.undo(rows, None) - step.undo(rows - change, None), atol=1e-9)


def test_dispersion_is_ranked_before_the_stabilising_transform():
    options = {"top_variable": 50, "rank_by": "dispersion"}
    stabilised, divided = (pcakit.fit(BULK, 2, normalize=how, **options) for how in ("vst", "ratios"))
    assert genes_of(stabilised) == genes_of(divided)


def centred(logs):
    return logs - logs.mean(axis=1, keepdims=True)


@pytest.mark.parametrize("kind", ["c", "fortran", "csr", "dask", "device"])
@pytest.mark.parametrize("unit", [1, 100, 1e6])
def test_centred_logs_follow_the_units(held, kind, unit):
    x = counts(60, 12)
    with_zeros, without = ((rows / rows.sum(axis=1, keepdims=True)) for rows in (x, x + np.pi / 10))
    for shares, added in (with_zeros, with_zeros[x > 0].min()), (without, 0):
        model, z = pcakit.fit(data := held(kind, unit * shares), 3, normalize="clr"), centred(np.log(shares + added))
        assert_promises(model, z)
        assert_allclose(scores_of(model, data), (z - model.mean) @ model.components.T, atol=1e-8)


def test_a_pseudocount_that_is_given_and_that_of_estimated_counts():
    x = counts(60, 12)
    assert_promises(pcakit.fit(x, 3, normalize="clr", pseudocount=0.5), centred(np.log(x + 0.5)))
    assert_promises(pcakit.fit(x + 1, 3, normalize="clr", pseudocount=0), centred(np.log(x + 1)))
    estimated = x + 1e-3 * (np.arange(x.size).reshape(x.shape) % 11 == 0)
    assert_promises(pcakit.fit(estimated, 3, normalize="clr"), centred(np.log1p(estimated)))


def test_a_new_zero_is_the_smallest_training_value_where_nothing_is_added():
    x = counts(60, 12) + 0.25
    model = pcakit.fit(x, 3, normalize="clr")
    assert_allclose(model.transform(np.r_[0, x[0, 1:]]), model.transform(np.r_[0.25, x[0, 1:]]))


def test_centred_logs_of_format_3_still_add_one():
    flat = {
        "format_version": 3,
        "notes": [],
        "steps": ["clr"],
        "steps.fill.missing": "mean",
        "training.weighted": False,
    }
    assert migrated(flat)["steps.clr.pseudocount"] == 1


@pytest.mark.filterwarnings("ignore:Scored from the")
@pytest.mark.parametrize("why", ["rare", "undetected", "random", "both"])
@pytest.mark.parametrize(
    "options",
    [{"preset": "single-cell"}, {"preset": "single-cell", "regress_out": "run"}, {"log1p": True}, {"normalize": "clr"}],
    ids=str,
)
def test_absent_genes_cost_no_more_than_the_better_of_zeros_and_least_squares(monkeypatch, options, why):
    rng = np.random.default_rng(0)
    run = rng.normal(size=450)
    genes = pd.DataFrame(rng.binomial(CELLS, 0.15 + 0.1 * np.tanh(np.outer(run, rng.normal(size=1200))))).add_prefix(
        "g"
    )
    frame = genes.assign(run=run) if "regress_out" in options else genes
    model, query = pcakit.fit(frame[:400], 10, **options), frame[400:]
    n_cells, is_lost = (genes[400:] > 0).sum(), rng.random(1200) < 0.25
    is_absent = {"rare": n_cells < 3, "undetected": n_cells < 1, "random": is_lost, "both": is_lost | (n_cells < 3)}[
        why
    ]
    absent, whole = genes.columns[is_absent], model.transform(query)

    def error(scores):
        return np.linalg.norm(scores - whole) / np.linalg.norm(whole)

    scores = model.transform(query.drop(columns=absent), partial=True)
    assert_allclose(model.transform(query.drop(columns=absent)[:1], partial=True), scores[:1], atol=1e-9)
    of_zeros = error(model.transform(query.assign(**dict.fromkeys(absent, 0))))
    monkeypatch.setattr("pcakit._model.gaps.partial.absence_of", lambda _, present: Absence.by_chance(len(present)))
    of_least_squares = error(model.transform(query.drop(columns=absent), partial=True))
    assert error(scores) < min(of_zeros, of_least_squares) + 0.01


def test_a_bulk_query_that_lacks_genes():
    frame = pd.DataFrame(bulk_experiment(24)[0]).add_prefix("g")
    model, query = pcakit.fit(frame[:16], 2, preset="bulk-rna"), frame[16:]
    with pytest.warns(pcakit.DataWarning, match="Scored from the"):
        scores = model.transform(query.sample(frac=0.7, axis=1, random_state=0), partial=True)
    whole = model.transform(query)
    assert 0.95 < np.vdot(scores, whole) / np.vdot(whole, whole) < 1.05


@pytest.mark.parametrize("half", [{"normalize": "ratios"}, {"log1p": True}])
def test_bulk_rna_keeps_the_other_half_of_its_transform(half):
    x = np.random.default_rng(0).poisson(np.geomspace(5, 5000, 600), (12, 600))
    expected = pcakit.fit(x, 2, normalize="ratios", log1p=True, top_variable=500).explained_variance
    assert_allclose(pcakit.fit(x, 2, preset="bulk-rna", **half).explained_variance, expected)
