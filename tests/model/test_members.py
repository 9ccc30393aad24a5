"""A model of genotypes tells its own samples from new ones, and from their relatives."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from benchmarks.workloads import write_trio
from pcakit._model import result_of
from tests.helpers import command

pytestmark = pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
N, D = 150, 6000
GROUPS = np.arange(2 * N) % 3


def named(prefix, calls, names, ids=None, families=None):
    bed = write_trio(prefix, calls, ids)
    lines = (f"{family} {name} 0 0 0 -9\n" for family, name in zip(families or names, names, strict=True))
    prefix.with_suffix(".fam").write_text("".join(lines))
    return bed


@pytest.fixture(scope="module")
def calls():
    """Of three populations. The first half is fitted."""
    rng = np.random.default_rng(0)
    p = rng.uniform(0.1, 0.9, D)
    return rng.binomial(2, rng.beta(60 * p, 60 * (1 - p), (3, D))[GROUPS]).astype(float)


NAMES = [f"person{row}" for row in range(2 * N)]


@pytest.fixture(scope="module")
def model(calls, tmp_path_factory):
    bed = named(tmp_path_factory.mktemp("members") / "a", calls[:N], NAMES[:N], families=["home"] * N)
    return pickle.loads(pickle.dumps(pcakit.fit(bed, 12)))


def are_fitted(model, data):
    return np.isclose(model.transform(data), model.transform(data, unbiased=False), rtol=1e-9).all(axis=1)


@pytest.mark.parametrize("k", [2, 12])
@pytest.mark.parametrize("unbiased", [None, True])
def test_both_kinds_in_one_file(model, calls, tmp_path, k, unbiased):
    model, bed = model.truncate(k), named(tmp_path / "a", calls, NAMES)
    scores = model.transform(bed, unbiased=unbiased).to_numpy()
    assert_allclose(scores[:N].var(axis=0, ddof=1), model.explained_variance, rtol=1e-4)
    assert_allclose(scores[N:].std(axis=0), scores[:N].std(axis=0), rtol=0.3)
    assert_allclose(scores[N:, :2].std(axis=0), scores[:N, :2].std(axis=0), rtol=0.05)
    assert model.transform(bed, unbiased=False)[N:].to_numpy()[:, :2].std() < 0.75 * scores[:N, :2].std()
    for row in (3, N + 3):
        assert_allclose(model.transform(pcakit.scan(bed, keep=NAMES[row]), unbiased=unbiased), scores[[row]])


def test_a_fitted_sample_under_another_id_is_placed_as_its_own_twin(model, calls, tmp_path):
    renamed = model.transform(named(tmp_path / "a", calls[:N], [f"x{row}" for row in range(N)]))
    assert_allclose(renamed.std(), model.explained_variance**0.5, rtol=0.2)


def test_rows_without_ids_are_known_by_their_calls(model, calls):
    expected = np.arange(2 * N) < N
    assert_array_equal(are_fitted(model, calls), expected)
    assert_array_equal(are_fitted(model, pd.DataFrame(calls, columns=model.feature_names)), expected)
    assert_allclose(model.transform(calls[N]), model.transform(calls)[N])


@pytest.mark.parametrize("spelling", ["{}", "home_{}", "0_{}"])
@pytest.mark.parametrize("k", [2, 12])
def test_called_again_on_another_chip_or_strangers_with_the_same_ids(model, calls, tmp_path, spelling, k):
    rng, shared = np.random.default_rng(1), np.flatnonzero(np.random.default_rng(2).random(D) < 0.6)
    again = np.where(rng.random(calls.shape) < 0.01, 1, np.where(rng.random(calls.shape) < 0.05, np.nan, calls))
    names, ids = [spelling.format(name) for name in NAMES[:N]], [f"rs{at}" for at in shared]
    assert are_fitted(model.truncate(k), named(tmp_path / "a", again[:N, shared], names, ids)).all()
    assert not are_fitted(model.truncate(k), named(tmp_path / "b", again[N:, shared], names, ids)).any()


def test_a_fit_under_joined_ids_knows_the_pairs(calls, tmp_path):
    model = pcakit.fit(named(tmp_path / "a", calls[:N], [f"home_{name}" for name in NAMES[:N]]), 2)
    gappy = np.where(np.arange(D) % 7, calls[:N], np.nan)
    assert are_fitted(model, named(tmp_path / "b", gappy, NAMES[:N], families=["home"] * N)).all()


def test_rows_of_no_weight_are_new(calls, tmp_path):
    weights = np.arange(N) % 5 > 0
    model = pcakit.fit(bed := named(tmp_path / "a", calls[:N], NAMES[:N]), 2, weights=weights * 1.0)
    assert_array_equal(are_fitted(model, bed), weights)


def test_children_of_fitted_samples_do_not_take_over_the_weak_components(calls, tmp_path):
    rng = np.random.default_rng(3)
    children = sum(rng.random((30, D)) < calls[parents] / 2 for parents in (slice(30), slice(30, 60)))
    bed, held = named(tmp_path / "a", np.vstack([calls[:N], children]), NAMES[: N + 30]), ",".join(NAMES[N : N + 30])
    command("fit", bed, "-k", 12, "--hold-out", held, "--plink-out", tmp_path / "a", "--model", tmp_path / "m.pca")
    command("transform", tmp_path / "m.pca", bed, "--plink-out", tmp_path / "b")
    of_fit, later = (pd.read_csv(tmp_path / f"{name}.eigenvec", sep="\t").iloc[:, 2:].to_numpy() for name in "ab")
    assert_allclose(later, of_fit, rtol=1e-4)
    sizes = of_fit[N:].std(axis=0) / of_fit[:N].std(axis=0)
    assert_allclose(sizes[:2], 1, atol=0.15)
    assert 0.7 < sizes[2:].mean() < 1.2


def test_the_file_holds_nothing_for_each_sample_but_the_hash_of_its_id(model, calls, tmp_path):
    model.save(tmp_path / "m.pca")
    assert b"person" not in (tmp_path / "m.pca").read_bytes()
    other = pcakit.fit(named(tmp_path / "a", calls[N:], NAMES[:N]), 2)
    assert not np.isin(result_of(other).members.ids, result_of(model).members.ids).any()
    assert [key for key, array in np.load(tmp_path / "m.pca").items() if N in array.shape] == ["members.ids"]


@pytest.mark.parametrize(("n", "k"), [(6, 1), (6, 5), (20, 1), (60, 1), (60, 30)])
def test_every_sample_of_a_small_fit_is_known(calls, tmp_path, n, k):
    twins = np.vstack([calls[: n - 1], calls[:1]])
    assert are_fitted(pcakit.fit(bed := named(tmp_path / "a", twins, NAMES[:n]), k), bed).all()


def test_other_models_keep_the_plain_projection(calls):
    model = pcakit.fit(calls[:N], 2, scale="binomial")
    assert are_fitted(model, calls).all()
    assert not result_of(model).members


def test_damaged_probes_are_refused(model, tmp_path):
    model.save(tmp_path / "m.pca")
    arrays = dict(np.load(tmp_path / "m.pca"))
    np.savez(tmp_path / "bad.npz", **arrays | {"members.probes": arrays["members.probes"][:, :-1]})
    with pytest.raises(pcakit.InputError, match="probes of its samples"):
        pcakit.load(tmp_path / "bad.npz")


@pytest.mark.parametrize("options", [{"normalize": "ratios", "regress_out": "batch"}, {"regress_out": "batch"}, {}])
def test_unbiased_rows_that_miss_the_variables_which_carry_the_components(options):
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(rng.poisson(np.exp(rng.normal(3, 0.6, (40, 6)) + np.array([0, 0, 1, 2, 0, 3]))) + 1.0)
    counts = counts.add_prefix("g").assign(batch=["a", "b"] * 20)
    gappy = counts.head(5).assign(g3=np.nan, g5=np.nan)
    model = pcakit.fit(counts, 2, missing="mean", **options)
    scores = model.transform(gappy, unbiased=True)
    assert (scores.abs() < 2 * model.explained_variance**0.5).all(axis=None)
    if "normalize" not in options:
        assert_allclose(scores, pcakit.fit(counts, 2, **options).transform(gappy))


def points_of(ax):
    """The plain points and the outlined ones, each with its position and colour."""
    found = {False: [], True: []}
    for points in ax.collections:
        found[bool(points.get_linewidths()[0])].append(np.c_[points.get_offsets(), points.get_facecolors()[:, :3]])
    return [np.vstack(rows) if rows else None for rows in found.values()]


@pytest.mark.parametrize("how", ["reference", "two calls", "one file"])
def test_one_figure_of_both_kinds(model, calls, tmp_path, how):
    new = N + np.flatnonzero(GROUPS[N:] == 2)
    pd.DataFrame({"IID": NAMES, "group": np.array(["a", "b", "c"])[GROUPS]}).to_csv(tmp_path / "l.csv", index=False)

    def table(name, rows):
        bed = named(tmp_path / name, calls[rows], [NAMES[row] for row in rows])
        return pcakit.scan(bed, labels=tmp_path / "l.csv")

    ax, how_drawn = Figure().add_subplot(), {"color": "group", "names": False}
    if how == "reference":
        pcakit.plot.scores(model, table("b", new), reference=table("a", range(N)), ax=ax, **how_drawn)
    for rows in {"two calls": [range(N), new], "one file": [[*range(N), *new]]}.get(how, []):
        pcakit.plot.scores(model, table(str(len(rows)), rows), ax=ax, **how_drawn)
    fitted, projected = points_of(ax)
    assert_allclose(projected[:, :2], model.transform(calls[new])[:, :2])
    assert_allclose(fitted[:, :2], model.transform(calls[:N])[:, :2])
    assert_array_equal(projected[:, 2:], fitted[GROUPS[:N] == 2, 2:])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b", "c", "projected"]


def test_the_command_draws_new_samples_that_the_sheet_does_not_know(model, calls, tmp_path):
    model.save(tmp_path / "m.pca")
    pd.DataFrame({"IID": NAMES[:N], "group": GROUPS[:N]}).to_csv(tmp_path / "l.csv", index=False)
    old, new = named(tmp_path / "a", calls[:N], NAMES[:N]), named(tmp_path / "b", calls[N : N + 2], NAMES[N : N + 2])
    flags = "--reference", old, "--labels", tmp_path / "l.csv", "--color", "group", "-o", tmp_path / "f.svg"
    assert command("plot", "scores", tmp_path / "m.pca", new, *flags).exit_code == 0
    figure = (tmp_path / "f.svg").read_text()
    assert ("projected" in figure, NAMES[N] in figure, f">{NAMES[0]}<" in figure) == (True, True, False)


def test_fitted_and_new_samples_have_their_own_outlier_limits(model, calls, tmp_path):
    flagged = pcakit.stats.outliers(model, bed := named(tmp_path / "a", calls, NAMES)).outlier
    assert max(flagged[:N].mean(), flagged[N:].mean()) < 0.12
    assert not pcakit.stats.drift(model, bed).drifted
