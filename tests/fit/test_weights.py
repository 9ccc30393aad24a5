"""Counts give what the repeated rows give, and relative weights give the same in any unit."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import pcakit
from pcakit import PCA, stats
from pcakit._base.message import advice_in
from pcakit._model import result_of
from pcakit._report.study import count_above_noise
from pcakit.stats._resampling import dealt, resampled
from tests.helpers import RELEASES, command

ITEMS = list("abcde")
METHODS = "parallel", "gavish-donoho", "mle", "cv", "kaiser"


def tabulated_survey(n_people):
    """Five ratings of 1 to 3, from two traits; and the distinct rows' counts."""
    rng = np.random.default_rng(0)
    traits = rng.standard_normal((n_people, 2))
    answers = traits[:, [0, 0, 0, 1, 1]] * [1.5, 1.3, 1.1, 0.6, 0.6] + rng.standard_normal((n_people, 5))
    people = pd.DataFrame(np.digitize(answers, [-0.6, 0.9]) + 1.0, columns=ITEMS)
    people["side"] = np.where(traits[:, 1] + 8 * rng.standard_normal(n_people) > 0, "left", "right")
    counts = people.value_counts(sort=False)
    return counts.index.to_frame(index=False), counts.to_numpy()


def repeated(table, counts):
    return table.loc[table.index.repeat(counts)].reset_index(drop=True)


TABLE, COUNTS = tabulated_survey(1500)
ROWS = repeated(TABLE, COUNTS)
X = TABLE[ITEMS].to_numpy()
KISH = COUNTS.sum() ** 2 / (COUNTS @ COUNTS)
GAPPY = TABLE[ITEMS].mask(np.random.default_rng(1).random(X.shape) < 0.1)

#: Two ways to say the same thing, each as the data and the options; and the n of both.
SAME = {
    "counts": ((TABLE, {"weights": COUNTS}), (ROWS, {}), 1500),
    "zeros": ((TABLE, {"weights": COUNTS - 1}), (repeated(TABLE, COUNTS - 1), {}), 1500 - len(TABLE)),
    "units": (
        (TABLE, {"weights": COUNTS / 1250}),
        (TABLE, {"weights": COUNTS * 9000, "weight_kind": "relative"}),
        KISH,
    ),
    "equal": ((TABLE, {"weights": np.full(len(TABLE), 1 / 300)}), (TABLE, {}), len(TABLE)),
}
both_ways = pytest.mark.parametrize(("first", "second", "n"), SAME.values(), ids=SAME)


def fitted(way, k=2, **options):
    data, weighting = way
    return pcakit.fit(data, k, **weighting, **options)


def codes_of(model):
    return [finding.code for finding in model.notes]


@pytest.mark.parametrize("ddof", [0, 1, 2])
@pytest.mark.parametrize(
    ("weights", "kind", "as_numpy"),
    [
        (COUNTS, None, {"fweights": COUNTS}),
        (COUNTS * 1.0, "counts", {"fweights": COUNTS}),
        (COUNTS, "relative", {"aweights": COUNTS}),
        (COUNTS / 1250, None, {"aweights": COUNTS}),
        (COUNTS * 1e-90, None, {"aweights": COUNTS}),
        (COUNTS * 1e90, "relative", {"aweights": COUNTS}),
    ],
)
def test_variances_are_numpys(weights, kind, as_numpy, ddof):
    model = pcakit.fit(X, weights=weights, weight_kind=kind, ddof=ddof)
    assert_allclose(model.explained_variance, np.linalg.eigvalsh(np.cov(X.T, ddof=ddof, **as_numpy))[::-1])


def test_counts_may_have_fractions():
    options = {"weights": COUNTS / 4, "weight_kind": "counts"}
    scatter = np.cov(X.T, fweights=COUNTS, ddof=0) * 375
    assert_allclose(pcakit.fit(X, **options).explained_variance, np.linalg.eigvalsh(scatter / 374)[::-1])
    assert stats.adequacy(X, **options).n == 375
    assert stats.choose_k(X, "cv", **options).k == stats.choose_k(X, "cv", weights=COUNTS).k
    # A quarter of the observations make intervals twice as wide.
    assert_allclose(relative_width(X, **options) / relative_width(X, weights=COUNTS), 2, rtol=0.3)


@both_ways
def test_adequacy(first, second, n):
    ours, theirs = (stats.adequacy(data, **weighting) for data, weighting in (first, second))
    assert_allclose([ours.kmo, *ours.msa, *ours.bartlett], [theirs.kmo, *theirs.msa, *theirs.bartlett])
    assert_allclose([ours.n, theirs.n], n)
    covariance = np.cov(X.T, aweights=first[1]["weights"])
    determinant = np.linalg.det(covariance) / covariance.diagonal().prod()
    statistic, _, _ = ours.bartlett
    assert_allclose(statistic, -(n - 1 - 15 / 6) * np.log(determinant))


@both_ways
@pytest.mark.parametrize("method", METHODS)
def test_choose_k(first, second, n, method):
    ours, theirs = (stats.choose_k(data, method, **weighting) for data, weighting in (first, second))
    assert ours.k == theirs.k
    assert_frame_equal(ours.evidence, theirs.evidence, rtol=1e-7)
    assert ours.n == (None if method in ("cv", "kaiser") else pytest.approx(n))


@pytest.mark.parametrize("method", METHODS)
def test_fewer_distinct_rows_than_variables(method):
    few, counts = np.random.default_rng(0).standard_normal((4, 6)), [30, 20, 25, 40]
    assert stats.choose_k(few, method, weights=counts).k == stats.choose_k(few.repeat(counts, axis=0), method).k


@both_ways
def test_bootstrap(first, second, n):
    ours, theirs = (stats.bootstrap(data, 2, n_resamples=20, **weighting) for data, weighting in (first, second))
    for name in "variances", "shares", "loadings":
        assert_frame_equal(getattr(ours, name), getattr(theirs, name), rtol=1e-7)
    assert_allclose(ours.n, n)


def relative_width(data, **options):
    variance = stats.bootstrap(data, 1, n_resamples=60, **options).variances.iloc[0]
    return (variance.upper - variance.lower) / variance.estimate


@pytest.mark.parametrize("times", [10_000, 1e9])
def test_bootstrap_of_counts_in_the_millions(times):
    # To first order a variance is the mean of the squared scores, and has that mean's standard error.
    squares = pcakit.fit(ROWS, 1).transform(ROWS).to_numpy() ** 2
    expected = 2 * 2.0 * squares.std() / squares.mean() / np.sqrt(1500 * times)
    assert_allclose(relative_width(X, weights=COUNTS * times, weight_kind="counts"), expected, rtol=0.25)


def test_one_heavy_row_cannot_be_resampled():
    with pytest.raises(pcakit.InputError, match=r"too few to resample: they amount to 1\.21 observations"):
        stats.bootstrap(X[:21], 1, weights=np.r_[100, np.full(20, 0.5)])


@pytest.mark.parametrize("repeats", [[3, 0, 9], [3e6, 0, 9e6], [2.5, 0, 7.7], [3e30, 0, 9e30]], ids=str)
def test_draws_keep_the_number_of_observations(repeats):
    repeats, rng = np.array(repeats, float), np.random.default_rng(0)
    drawn = resampled(repeats, rng)
    assert_allclose(drawn.sum(), repeats.sum())
    assert drawn[1] == 0
    assert_allclose(dealt(repeats, 5, rng).sum(axis=0), repeats)


@both_ways
def test_supplementary(first, second, n):
    ours, theirs = (
        stats.supplementary(fitted(way, exclude="e"), way[0], weights=way[1].get("weights")) for way in (first, second)
    )
    for name in "correlations", "centres", "v_tests", "eta2", "p_values", "category_p_values":
        assert_frame_equal(getattr(ours, name), getattr(theirs, name), rtol=1e-7, atol=0)
    assert ours.n.to_dict() == pytest.approx({"e": n, "side": n})


def test_supplementary_weights_of_an_unweighted_model():
    model = pcakit.fit(ROWS, 2)
    assert_allclose(stats.supplementary(model, TABLE, weights=COUNTS).n, 1500)
    assert_allclose(stats.supplementary(model, TABLE, weights=COUNTS / 7).n, KISH)


def test_a_rows_contribution_is_that_of_all_its_repeats():
    ours = stats.observations(pcakit.fit(TABLE, 2, weights=COUNTS), TABLE, weights=COUNTS)["contributions"]
    theirs = stats.observations(pcakit.fit(ROWS, 2), ROWS)["contributions"]
    assert_allclose(ours, theirs.groupby(TABLE.index.repeat(COUNTS)).sum())
    relative = stats.observations(pcakit.fit(TABLE, 2, weights=COUNTS / 1250), TABLE, weights=COUNTS / 1250)
    assert_allclose(relative["contributions"].sum(), 100)


@both_ways
def test_categories(first, second, n):
    ours, theirs = (stats.categories(fitted(way, scale=True, categorical="side")) for way in (first, second))
    assert_frame_equal(ours, theirs, rtol=1e-7)


@both_ways
def test_the_reports_count_and_the_note_on_close_components(first, second, n):
    ours, theirs = (fitted(way, 5, columns=ITEMS, scale=True) for way in (first, second))
    assert count_above_noise(result_of(ours)) == count_above_noise(result_of(theirs))
    close = [[note for note in model.notes if note.code == "close-components"] for model in (ours, theirs)]
    assert close[0] == close[1]
    assert all(f"with {n:,.0f} rows" in note for note in close[0])


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize("way", ["units", "equal"])
@pytest.mark.parametrize("training", [False, True])
def test_outliers_and_drift_in_any_unit_of_weights_also_after_saving(way, training):
    first, second, _ = SAME[way]
    ours, theirs = pickle.loads(pickle.dumps(fitted(first))), fitted(second)
    limits = [stats.outliers(model, TABLE, training=training).iloc[:, :5] for model in (ours, theirs)]
    assert_frame_equal(*limits, rtol=1e-7)
    assert_frame_equal(*(stats.contributions(model, TABLE) for model in (ours, theirs)), rtol=1e-7)
    assert_frame_equal(*(stats.drift(model, TABLE).table for model in (ours, theirs)), rtol=1e-7)


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize("way", ["counts", "zeros"])
def test_counts_give_the_rows_t2_and_q_and_limits_that_hold_for_them(way):
    """The limits are not those of the repeated rows, whose model would keep the values that many of them share."""
    first, (people, _), n = SAME[way]
    ours, theirs = pickle.loads(pickle.dumps(fitted(first))), fitted((people, {}))
    found = [stats.outliers(model, people, alpha=0.05) for model in (ours, theirs)]
    assert_frame_equal(*(frame[["t2", "q"]] for frame in found), rtol=1e-7)
    assert_frame_equal(*(stats.contributions(model, TABLE) for model in (ours, theirs)), rtol=1e-7)
    assert found[0].outlier.mean() < 0.05 + 3 * np.sqrt(0.05 * 0.95 / n)
    assert not stats.drift(ours, people).drifted
    assert stats.drift(ours, people.assign(a=people.a + 0.5)).drifted


def test_a_saved_model_does_not_single_out_a_row_for_its_count():
    rng = np.random.default_rng(0)
    wide, counts = rng.standard_normal((30, 80)) * np.r_[9, 5, np.ones(78)], rng.integers(50, 500, 30)
    model = pcakit.fit(np.r_[wide, rng.standard_normal((570, 80))], 2, weights=np.r_[counts, np.ones(570)])
    assert len(result_of(model).spectrum.rows.shares) == 600  # and not each as often as it counts


@pytest.mark.parametrize("missing", ["mean", "drop", "pairwise", "iterative"])
@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
def test_beside_missing_values(missing):
    def found(data, **weighting):
        test = stats.adequacy(pcakit.fit(data, 1, missing=missing, scale=True, **weighting))
        return test.n, test.bartlett.statistic

    assert_allclose(found(GAPPY, weights=COUNTS), found(repeated(GAPPY, COUNTS)))
    assert_allclose(found(GAPPY, weights=COUNTS / 1250), found(GAPPY, weights=COUNTS * 900, weight_kind="relative"))


def test_refits_keep_the_kind_without_the_only_fraction():
    x, weights = np.random.default_rng(0).standard_normal((60, 4)), np.r_[0.5, 2.0 + np.arange(59) % 9]
    x[0] = 40
    robust = pcakit.fit(x, 2, weights=weights, robust=True)
    assert 0 in robust.set_aside
    stated = pcakit.fit(x, 2, weights=weights, robust=True, weight_kind="relative")
    assert_array_equal(robust.explained_variance, stated.explained_variance)
    x[0] = 0
    for refits in (
        lambda **kind: stats.bootstrap(x, 1, n_resamples=20, weights=weights, scale=True, **kind).variances,
        lambda **kind: stats.choose_k(x, "cv", weights=weights, scale=True, **kind).evidence,
    ):
        assert_frame_equal(refits(), refits(weight_kind="relative"), check_exact=True)


def test_whole_survey_weights_are_pointed_out_once():
    with pytest.warns(pcakit.DataWarning, match=f"n = 13,500,000.* n = {KISH:,.0f}") as caught:
        found = stats.bootstrap(X, 2, n_resamples=20, weights=COUNTS * 9000)
    assert len(caught) == 1
    (finding,) = (note for note in found.model.notes if note.code == "large-counts")
    assert advice_in(finding) == [{"weight_kind": "relative"}]
    for weights, kind in (COUNTS, None), (COUNTS * 100, None), (COUNTS * 9000, "counts"), (COUNTS * 9000, "relative"):
        assert "large-counts" not in codes_of(pcakit.fit(X, 2, weights=weights, weight_kind=kind))


@pytest.mark.parametrize(("kind", "n", "shown"), [("counts", 1500, "1,500"), ("relative", KISH, f"{KISH:.1f}")])
def test_the_details_give_n(tmp_path, kind, n, shown):
    TABLE.assign(people=COUNTS).to_csv(path := tmp_path / "survey.csv", index=False)
    arguments = "fit", path, "-k", "parallel", "--weights", "people", "--weight-kind", kind, "--details"
    assert command(*arguments).stdout.count(f"with n = {shown} (the weights are {kind})") == 2
    details = json.loads(command(*arguments, "--json").stdout)["details"]
    assert_allclose([details["bartlett"]["n"], details["rule"]["n"]], n)
    assert details["weight_kind"] == kind


def assert_same_estimator(ours, theirs):
    for name in "components_", "explained_variance_", "singular_values_", "noise_variance_", "mean_", "var_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-12, err_msg=name)


@pytest.mark.parametrize("k", [2, "mle"])
def test_the_estimator_follows_the_same_rule(k):
    assert_same_estimator(PCA(k).fit(X, sample_weight=COUNTS), PCA(k).fit(X.repeat(COUNTS, axis=0)))
    assert_same_estimator(PCA(k).fit(X, sample_weight=COUNTS / 1700), PCA(k).fit(X, sample_weight=COUNTS * 77.77))
    assert_same_estimator(PCA(k).fit(X, sample_weight=np.full(len(X), 1e-4)), PCA(k).fit(X))


def test_the_estimator_gives_no_advice_that_it_cannot_take():
    assert not any(map(advice_in, PCA(2).fit(X, sample_weight=COUNTS * 9000).model_.notes))


@pytest.mark.parametrize(
    ("early", "late"),
    [
        (COUNTS[:100], COUNTS[100:]),
        (COUNTS[:100] / 9000, COUNTS[100:] / 9000),
        (COUNTS[:100] / 7, COUNTS[100:]),
        (COUNTS[:100], COUNTS[100:] / 7),
        (COUNTS[:100] / 7, None),
    ],
    ids=["counts", "shares", "fractions first", "fractions last", "none last"],
)
def test_partial_fit_and_its_pickles(early, late):
    pca = pickle.loads(pickle.dumps(PCA(2).partial_fit(X[:100], sample_weight=early)))
    pca = pickle.loads(pickle.dumps(pca.partial_fit(X[100:], sample_weight=late)))
    whole = PCA(2).fit(X, sample_weight=np.r_[early, np.ones(len(X) - 100) if late is None else late])
    assert_same_estimator(pca, whole)
    assert_allclose(stats.adequacy(pickle.loads(pickle.dumps(pca.model_))).n, stats.adequacy(whole.model_).n)


def test_an_earlier_pickle_is_solved_as_it_would_have_been():
    state = PCA(2).partial_fit(X, sample_weight=COUNTS / 1000).__getstate__()
    del state["_running"]["survey"]["has_fractions"]
    (pca := PCA()).__setstate__(state)
    scatter = np.cov(X.T, fweights=COUNTS, ddof=0) * 1.5
    assert_allclose(pca.explained_variance_, np.linalg.eigvalsh(scatter / 0.5)[:-3:-1])
    assert_allclose(stats.adequacy(pca.model_).n, KISH)


@pytest.mark.parametrize("release", ["21e35cf", "1a94ab1"])
def test_an_earlier_model_keeps_kishs_n_for_whole_weights(release):
    folder, weights = RELEASES / release, np.arange(24) % 3
    found = stats.supplementary(pcakit.load(folder / "weights-vector.pca"), folder / "table.csv", weights=weights)
    assert_allclose(found.n.max(), weights.sum() ** 2 / (weights @ weights))
