"""`derivative` against SciPy's filter, and against a plain fit of the filtered rows."""

import subprocess
import sys
from dataclasses import replace

import array_api_strict as xp
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import maximum_filter1d
from scipy.signal import savgol_filter

import pcakit
from pcakit import DataWarning, InputError, stats
from pcakit._model import result_of
from pcakit._prepare.steps.derivative import Derivative
from tests.helpers import CONTAINERS, REFERENCE, SOLVERS, assert_promises, command

FIRST = (1, 11)


def spectra(n=50, d=90, seed=0):
    """Mixtures of four peaks on a baseline of each row's own, with a little noise."""
    rng = np.random.default_rng(seed)
    peaks = np.exp(-0.5 * ((np.linspace(0, 1, d) - np.array([[0.1], [0.4], [0.6], [0.95]])) / 0.08) ** 2)
    amounts = rng.uniform(size=(n, 4)) * [8, 4, 2, 1]
    return amounts @ peaks + rng.uniform(1, 2, (n, 1)) + 0.002 * rng.normal(size=(n, d))


def named(x, wavelengths=None):
    wavelengths = 1100 + 2 * np.arange(x.shape[1]) if wavelengths is None else wavelengths
    return pd.DataFrame(x, columns=[f"{wavelength:g}" for wavelength in wavelengths])


def filtered(x, order=1, window=11):
    return savgol_filter(np.asarray(x, float), window, max(2, order), order)


def filtered_with_gaps(x):
    """The first derivative, and NaN wherever its window holds one."""
    is_gap = np.isnan(x)
    spoilt = maximum_filter1d(is_gap, 11, axis=1)
    spoilt[:, :5] = spoilt[:, [5]]
    spoilt[:, -5:] = spoilt[:, [-6]]
    return np.where(spoilt, np.nan, filtered(np.nan_to_num(x)))


def snv(x):
    return (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, ddof=1, keepdims=True)


def assert_same_fit(model, data, expected, by_hand):
    assert_allclose(model.explained_variance, expected.explained_variance, rtol=2e-6)
    scores = np.asarray(expected.transform(by_hand))
    assert_allclose(np.asarray(model.transform(data)), scores, atol=1e-5 * np.nanmax(np.abs(scores)))


X = spectra()
GAPPY = X.copy()
GAPPY[[3, 8, 8, 20, 31], [0, 40, 41, 89, 17]] = np.nan


# The filter


@pytest.mark.parametrize("d", [21, 22, 33, 64, 90])
@pytest.mark.parametrize("derivative", [(0, 5), (1, 3), (1, 11), (2, 3), (2, 21), (3, 9), (4, 7)])
def test_the_cells_are_scipys(derivative, d):
    x = np.random.default_rng(0).normal(size=(7, d))
    steps = result_of(pcakit.fit(x, 2, derivative=derivative)).steps
    assert_allclose(steps.recoded(x), filtered(x, *derivative), rtol=0, atol=1e-11)


def test_a_long_window_is_exact_on_a_polynomial():
    axis = np.arange(300.0)
    x = np.array([[1], [2], [-1]]) * axis**2
    assert_allclose(pcakit.fit(x, 1, derivative=(1, 201)).mean, 4 / 3 * axis, atol=1e-10)


def test_a_flat_stretch_is_constant_whatever_the_offsets():
    x = np.c_[X, np.repeat(X[:, -1:], 30, axis=1)] + 1e6
    model = pcakit.fit(x, 2, derivative=FIRST, scale=True)
    assert not model.components[:, -20:].any()


# Kinds of data


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("normalize", [None, "snv"])
def test_containers_and_solvers(container, solver, normalize, as_if_large):
    x = np.where(X > 2.5, X, 0)
    by_hand = filtered(snv(x) if normalize else x)
    model = pcakit.fit(CONTAINERS[container](x), 3, normalize=normalize, derivative=FIRST, solver=solver)
    assert_promises(model, by_hand)
    scores = np.asarray(model.transform(CONTAINERS[container](x)))
    assert_allclose(scores, (by_hand - model.mean) @ model.components.T, atol=1e-12)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint8])
def test_types(dtype, solver, as_if_large):
    x = (20 * X).astype(dtype)
    model = pcakit.fit(x, 3, derivative=FIRST, solver=solver)
    expected = pcakit.fit(filtered(x), 3)
    assert_allclose(model.explained_variance, expected.explained_variance, rtol=model.accuracy.tol)


OTHER_HOLDERS = {
    "dask-rows": lambda x: da.from_array(x, chunks=(20, -1)),
    "dask-columns": lambda x: da.from_array(x, chunks=(-1, 8)),
    "dask-sparse": lambda x: da.from_array(x, chunks=(20, -1)).map_blocks(sp.csr_array),
    "dask-frame": lambda x: dd.from_pandas(named(x), npartitions=3),
    "device": lambda x: xp.asarray(x, device=xp.Device("device1")),
    "batches": lambda x: np.array_split(x, 4),
    "generator": lambda x: iter(np.array_split(x, 4)),
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("holder", OTHER_HOLDERS)
def test_clusters_devices_and_streams(holder, solver, as_if_large):
    data = OTHER_HOLDERS[holder](X)
    assert_promises(pcakit.fit(data, 3, normalize="snv", derivative=FIRST, solver=solver), filtered(snv(X)))


def test_scores_on_a_cluster_and_on_a_device():
    model = pcakit.fit(X, 3, derivative=FIRST)
    assert_allclose(model.transform(OTHER_HOLDERS["dask-columns"](X)).compute(), model.transform(X), atol=1e-12)
    on_device = model.transform(OTHER_HOLDERS["device"](X))
    assert_allclose(np.asarray(on_device.to_device(xp.Device("CPU_DEVICE"))), model.transform(X), atol=1e-12)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("suffix", ["csv", "parquet", "npy"])
def test_files(suffix, solver, streamed, tmp_path):
    named(X).to_csv(tmp_path / "x.csv", index=False, header=[f"nm{name}" for name in named(X)])
    named(X).to_parquet(tmp_path / "x.parquet")
    np.save(tmp_path / "x.npy", np.asfortranarray(X))
    assert_promises(pcakit.fit(tmp_path / f"x.{suffix}", 3, derivative=FIRST, solver=solver), filtered(X))


def test_sparse_data_are_made_dense_only_a_few_rows_at_a_time(tune, monkeypatch):
    tune(copied_cells=5000)
    sizes = []
    apply = Derivative.apply
    monkeypatch.setattr(Derivative, "apply", lambda *given: sizes.append(np.prod(given[1].shape)) or apply(*given))
    x = sp.random_array((3000, 200), density=0.01, format="csr", rng=0)
    assert_promises(pcakit.fit(x, 2, derivative=FIRST, solver="covariance"), filtered(x.toarray()))
    assert np.median(sizes) <= 5000


# Other options


@pytest.mark.parametrize("container", ["c", "fortran", "csr", "csc"])
@pytest.mark.parametrize(
    "options",
    [
        {"weights": np.arange(50) % 4},
        {"scale": True, "clip": 1.5},
        {"center": False},
        {"top_variable": 30},
        {"top_variable": 30, "batch": np.arange(50) % 2},
        {"robust": True},
        {"solver": "gram", "top_variable": 60},
    ],
    ids=lambda options: "-".join(options),
)
def test_later_steps_see_the_derivative(options, container, as_if_large):
    x = X.copy()
    x[7, 30:50] += 9
    data = CONTAINERS[container](x)
    model, expected = pcakit.fit(data, 3, derivative=FIRST, **options), pcakit.fit(filtered(x), 3, **options)
    assert_same_fit(model, data, expected, filtered(x))
    assert_array_equal(model.set_aside, expected.set_aside)


@pytest.mark.parametrize("container", ["c", "fortran", "csc"])
def test_covariates(container, as_if_large):
    batch = np.arange(50.0) % 3
    model = pcakit.fit(CONTAINERS[container](X), 3, derivative=FIRST, regress_out=batch)
    expected = pcakit.fit(filtered(X), 3, regress_out=batch)
    assert_allclose(model.transform(X, covariates=batch), expected.transform(filtered(X), covariates=batch), atol=1e-6)


@pytest.mark.parametrize("container", ["c", "fortran", "csc"])
@pytest.mark.parametrize(
    "options", [{"log1p": True}, *({"normalize": how} for how in (100, "median", "l2", "clr", "ratios"))], ids=str
)
def test_it_follows_normalising_and_the_logarithm(options, container, as_if_large):
    by_hand = filtered(result_of(pcakit.fit(X, 1, **options)).steps.recoded(X))
    model = pcakit.fit(CONTAINERS[container](X), 3, derivative=FIRST, **options)
    assert_same_fit(model, X, pcakit.fit(by_hand, 3), by_hand)


@pytest.mark.parametrize(
    "options",
    [{"missing": "low"}, {"top_variable": 9, "rank_by": "vst"}, {"scale": "binomial"}, {"categorical": [0]}],
    ids=str,
)
def test_options_that_cannot_go_with_it(options):
    with pytest.raises(InputError, match="cannot go with"):
        pcakit.fit(X, 2, derivative=FIRST, **options)


def test_genotypes_are_refused():
    with pytest.raises(InputError, match="derivative= cannot go with genotypes"):
        pcakit.fit(REFERENCE / "cohort" / "cohort.vcf.gz", 2, derivative=FIRST)


def test_statistics_are_of_the_derivative():
    model, expected = pcakit.fit(X, 3, derivative=FIRST), pcakit.fit(filtered(X), 3)
    new = spectra(seed=1)
    assert_allclose(stats.outliers(model, new).q, stats.outliers(expected, filtered(new)).q)
    assert_allclose(stats.outliers(model, new).q_limit, stats.outliers(expected, filtered(new)).q_limit)
    parts = stats.contributions(model, new[:2])["q"]
    assert_allclose(parts, stats.contributions(expected, filtered(new[:2]))["q"], atol=1e-12)
    intervals = stats.bootstrap(X, 2, n_resamples=20, derivative=FIRST).variances
    assert_allclose(intervals, stats.bootstrap(filtered(X), 2, n_resamples=20).variances)
    for rule in ("cv", "parallel"):
        choice, by_hand = stats.choose_k(X, rule, derivative=FIRST), stats.choose_k(filtered(X), rule)
        pd.testing.assert_frame_equal(choice.evidence, by_hand.evidence)


# Missing values


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize("container", ["c", "fortran", "csr", "csc"])
@pytest.mark.parametrize("missing", [None, "mean", "drop", "iterative", "pairwise"])
def test_a_gap_makes_a_gap_of_every_window_that_holds_it(missing, container, as_if_large):
    data, by_hand = CONTAINERS[container](GAPPY), CONTAINERS[container](filtered_with_gaps(GAPPY))
    model, expected = pcakit.fit(data, 3, derivative=FIRST, missing=missing), pcakit.fit(by_hand, 3, missing=missing)
    assert_same_fit(model, data, expected, by_hand)
    assert_allclose(stats.outliers(model, data).q, stats.outliers(expected, by_hand).q, rtol=1e-3)


def test_gaps_are_warned_of_or_refused_by_their_own_column():
    with pytest.warns(DataWarning, match="35 missing values"):
        model = pcakit.fit(GAPPY, 3, derivative=FIRST)
    assert any("wherever its window of 11" in note for note in model.notes)
    with pytest.raises(InputError, match=r"Row 4 .* column '1180' is missing"):
        pcakit.fit(named(GAPPY[4:12]), 3, derivative=FIRST, missing="error")
    with pytest.raises(InputError, match=r"Row 3 .* is infinity"):
        pcakit.fit(np.nan_to_num(GAPPY, nan=np.inf), 3, derivative=FIRST)


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize("missing", [None, "iterative", "pairwise"])
def test_a_row_with_a_gap_in_every_window_has_no_result(missing):
    model = pcakit.fit(X, 3, derivative=FIRST, missing=missing)
    new = X[:2].copy()
    new[0, ::8] = np.nan
    assert_array_equal(np.isnan(model.transform(new)), [[True] * 3, [False] * 3])
    assert_array_equal(np.isnan(model.reconstruction_error(new)), [True, False])


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
def test_unbiased_scores_rest_on_the_windows_without_gaps():
    model, expected = pcakit.fit(X, 3, derivative=FIRST, missing="mean"), pcakit.fit(filtered(X), 3, missing="mean")
    scores = expected.transform(filtered_with_gaps(GAPPY), unbiased=True)
    assert_allclose(model.transform(GAPPY, unbiased=True), scores, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"normalize": "snv"}, {"log1p": True}, {"top_variable": 89}], ids=str)
@pytest.mark.parametrize("order", [0, 1, 2])
def test_impute_gives_values_of_the_spectrum(order, options):
    model = pcakit.fit(spectra(200, seed=1), 8, derivative=(order, 11), **options)
    kept = result_of(model).steps.keep_or_all
    error = stats.impute(model, GAPPY).to_numpy() - X[:, kept]
    assert not error[~np.isnan(GAPPY[:, kept])].any()
    assert np.abs(error).max() < 0.05  # of values that vary by about 1


# Which variables are neighbours


def test_a_window_longer_than_the_variables():
    with pytest.raises(InputError, match=r"only 8 variables.*derivative=\(1, 7\)"):
        pcakit.fit(X[:, :8], derivative=FIRST)
    with pytest.raises(InputError, match=r"only 1 variable\. Leave it out"):
        pcakit.fit(X[:, :1], derivative=FIRST)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("data", "options", "ranges"),
    [
        (named(X), {"columns": ["1100:1158", "1200:1278"]}, [range(30), range(50, 90)]),
        (named(X), {"columns": ["1200:1278", "1100:1158"]}, [range(50, 90), range(30)]),
        (named(X), {"exclude": ["1160"]}, [range(30), range(31, 90)]),
        (named(X, np.r_[400:433, 900:957]), {}, [range(33), range(33, 90)]),
        (named(X).rename(columns=lambda name: ("a" if name < "1160" else "b") + name), {}, [range(30), range(30, 90)]),
        (np.asfortranarray(X), {"columns": [*range(11), *range(40, 90)]}, [range(11), range(40, 90)]),
    ],
)
def test_separate_ranges_are_differentiated_apart(data, options, ranges, solver, as_if_large, tmp_path):
    with pytest.warns(DataWarning, match="within each of 2 separate ranges"):
        pcakit.fit(data, 3, derivative=FIRST, solver=solver, **options).save(tmp_path / "model")
    model = pcakit.load(tmp_path / "model")
    by_hand = np.hstack([filtered(X[:, columns]) for columns in ranges])
    assert_promises(model, by_hand)
    assert_allclose(model.transform(data), (by_hand - model.mean) @ model.components.T, atol=1e-12)


@pytest.mark.parametrize(
    ("data", "columns", "by_hand"),
    [
        (X, range(0, 90, 2), X[:, ::2]),
        (X, range(89, -1, -1), X[:, ::-1]),
        (named(X, np.rint(428 + 1.3 * np.arange(90))), None, X),
        (named(X, np.linspace(4, -0.45, 90).round(3)), None, X),
        (named(X, 950 + np.arange(90)).sort_index(axis=1), [str(950 + step) for step in range(90)], X),
    ],
    ids=["every other", "reversed", "rounded", "falling below 0", "put in order"],
)
def test_one_even_range_is_left_whole_without_a_word(data, columns, by_hand):
    assert_promises(pcakit.fit(data, 3, derivative=FIRST, columns=columns), filtered(by_hand))


def test_shuffled_wavelengths_are_refused():
    shuffled = np.random.default_rng(0).permutation(named(X).columns).tolist()
    with pytest.raises(InputError, match="in the order of its wavelengths"):
        pcakit.fit(named(X), 3, derivative=FIRST, columns=shuffled)


def test_responses_stay_out_of_the_window():
    table = named(X).assign(fat=X[:, 9] ** 2)
    with pytest.warns(DataWarning, match="Kept as a label.*'fat'"):
        assert_promises(pcakit.fit(table, 3, derivative=FIRST), filtered(X))
    with pytest.warns(DataWarning, match="runs from '1278' on to 'fat'"):
        assert_promises(pcakit.fit(table, 3, derivative=FIRST, as_is=True), filtered(table))

    table = named(X)
    table.insert(40, "fat", X[:, 9] ** 2)
    with pytest.raises(InputError, match=r"exclude=.*'fat'"):
        pcakit.fit(table, 3, derivative=FIRST)
    assert_promises(pcakit.fit(table, 3, derivative=FIRST, exclude="fat"), filtered(X))


def test_a_range_ends_at_a_column_that_is_left_out_for_its_gaps():
    x = X.copy()
    x[:, 40] = np.nan
    with pytest.warns(DataWarning, match="2 separate ranges"):
        model = pcakit.fit(x, 3, derivative=FIRST, min_observed=0.5)
    assert_promises(model, np.c_[filtered(X[:, :40]), filtered(X[:, 41:])])
    x[:, 43] = np.nan
    with pytest.raises(InputError, match="To leave them out"):
        pcakit.fit(x, 3, derivative=FIRST, min_observed=0.5)


def test_uneven_wavelengths_are_warned_of():
    with pytest.warns(DataWarning, match="takes them as evenly spaced"):
        model = pcakit.fit(named(X, 1e7 / np.linspace(9000, 4000, 90)), 3, derivative=FIRST)
    assert_promises(model, filtered(X))


# The model


@pytest.mark.filterwarnings("ignore:Took the derivative")
@pytest.mark.parametrize("columns", [None, [*range(30), *range(45, 90)]])
def test_the_scores_are_affine(columns):
    model = pcakit.fit(X, 3, derivative=(2, 9), scale=True, columns=columns)
    weights, offset = model.as_affine(whiten=True)
    assert_allclose(X[:, columns or slice(None)] @ weights + offset, model.transform(X, whiten=True), atol=1e-10)


@pytest.mark.parametrize(
    ("options", "cause"), [({"normalize": "snv"}, "normalize"), ({"top_variable": 9}, "top_variable")]
)
def test_other_steps_make_the_scores_affine_only_in_prepared_rows(options, cause):
    model = pcakit.fit(X, 3, derivative=FIRST, **options)
    with pytest.raises(InputError, match=f"With {cause} the scores are not"):
        model.as_affine()
    weights, offset = model.as_affine(prepared=True)
    prepared = filtered(snv(X) if cause == "normalize" else X)[:, result_of(model).steps.keep_or_all]
    assert_allclose(prepared @ weights + offset, model.transform(X), atol=1e-12)


def test_rebuilt_rows_are_derivatives_and_the_logarithm_stays():
    by_hand = filtered(np.log1p(X))
    model, expected = pcakit.fit(X, 3, log1p=True, derivative=FIRST), pcakit.fit(by_hand, 3)
    scores = model.transform(X)
    assert_allclose(model.inverse_transform(scores), expected.inverse_transform(scores), atol=1e-12)
    assert_allclose(model.reconstruction_error(X), expected.reconstruction_error(by_hand))


def test_the_command_says_that_rebuilt_rows_are_derivatives(tmp_path):
    model = pcakit.fit(X, 3, derivative=FIRST)
    model.save(tmp_path / "model")
    model.transform(X, out=tmp_path / "scores.csv")
    result = command("reconstruct", tmp_path / "model", tmp_path / "scores.csv", "-o", tmp_path / "rows.csv")
    assert "cannot be undone: first derivative" in result.stderr


def test_partial_rows_are_refused_and_blank_columns_do():
    model = pcakit.fit(named(X), 4, derivative=FIRST)
    with pytest.raises(InputError, match="Add the absent columns, left blank"):
        model.transform(named(X).drop(columns="1180"), partial=True)
    with pytest.warns(DataWarning, match="Estimated 50 missing values"):
        scores = model.transform(named(X).assign(**{"1180": np.nan}))
    assert_allclose(scores, model.transform(named(X)), atol=0.1 * model.explained_variance[0] ** 0.5)


def test_explain_differentiates_the_point():
    text = str(pcakit.explain(pcakit.fit(X, 3, derivative=FIRST), point=X[0] - 5))
    assert "first derivative (Savitzky–Golay, window 11)" in " ".join(text.split())


@pytest.mark.parametrize(
    "fields",
    [{"window": 10}, {"window": 91}, {"order": 11}, {"order": -1}, {"window": 11.0}]
    + [{"breaks": np.array(breaks)} for breaks in ([5], [60, 30], [-20], [200], [30.0])],
    ids=str,
)
def test_a_damaged_step_is_refused(fields, tmp_path):
    result = result_of(pcakit.fit(X, 2, derivative=FIRST))
    steps = result.steps.each(Derivative, lambda step: replace(step, **fields))
    pcakit.Model(replace(result, steps=steps)).save(tmp_path / "model")
    with pytest.raises(InputError, match="is damaged"):
        pcakit.load(tmp_path / "model")


def test_a_saved_model_scores_without_scipy(tmp_path):
    named(X).add_prefix("nm").to_csv(tmp_path / "x.csv", index=False)
    flags = "--normalize", "snv", "--derivative", "1,11", "-k", 3, "--model", tmp_path / "model"
    assert command("fit", tmp_path / "x.csv", *flags).exit_code == 0
    np.save(tmp_path / "x.npy", X)
    code = (
        "import sys, numpy, pcakit; numpy.save('scores', pcakit.load('model').transform(numpy.load('x.npy')));"
        "assert 'scipy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    by_hand = filtered(snv(X))
    assert_allclose(np.load(tmp_path / "scores.npy"), pcakit.fit(by_hand, 3).transform(by_hand), atol=1e-10)
