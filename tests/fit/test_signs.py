"""`signs_like` gives a refit the signs of an earlier model, and changes nothing else."""

import gc
import warnings
import weakref
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA as ScikitPCA

import pcakit
from pcakit import DataWarning, InputError, Model, stats
from tests.helpers import command, with_spectrum
from tests.samples.genotypes import BED

SIGNS = np.array([-1.0, 1.0, -1.0])


def rows(n_rows=200, n_columns=8):
    return with_spectrum(n_rows, n_columns, np.geomspace(100, 0.5, min(n_rows - 1, n_columns, 12)) ** 2)


def frame():
    return pd.DataFrame(rows(), columns=list("abcdefgh"))


def flipped(model, signs=SIGNS, order=slice(None)):
    """The model with its components in this order, and then multiplied by these signs."""
    return Model(replace(model._result, components=model.components[order] * np.array(signs)[:, None]))


def signs_of(model, plain):
    return np.vecdot(model.components, plain.components).round(6)


def gappy():
    data = rows()
    data[np.random.default_rng(0).random(data.shape) < 0.05] = np.nan
    return data


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (rows(), {}),
        (rows(), {"solver": "krylov"}),
        (rows(), {"solver": "svd", "scale": True}),
        (rows(40, 400), {"solver": "gram"}),
        (rows(), {"robust": True}),
        (rows(), {"top_variable": 5}),
        (rows(), {"columns": [6, 1, 3, 4]}),
        (gappy(), {}),
        (gappy(), {"missing": "iterative"}),
        (gappy(), {"missing": "pairwise"}),
        (np.column_stack([np.full(200, np.nan), rows()]), {"min_observed": 0.5}),
        (frame().assign(kind=list("xyzz") * 50), {"categorical": True, "scale": True}),
    ],
    ids=lambda value: " ".join(map(str, value.items())) if isinstance(value, dict) else "",
)
def test_every_variant_follows_and_changes_nothing_else(data, options, tmp_path):
    plain = pcakit.fit(data, 3, **options)
    model = pcakit.fit(data, 3, signs_like=flipped(plain), **options)
    assert_allclose(model.components, plain.components * SIGNS[:, None], atol=1e-12)
    assert_allclose(model.explained_variance, plain.explained_variance, rtol=1e-12)
    assert_allclose(model.transform(data), plain.transform(data) * SIGNS, atol=1e-8)
    assert model.notes == plain.notes

    model.save(tmp_path / "model.pca")
    assert_array_equal(pcakit.load(tmp_path / "model.pca").components, model.components)


@pytest.mark.parametrize("is_kept", [True, False])
def test_a_stream(is_kept, tune):
    if not is_kept:
        tune(kept_batch_bytes=5000)
    data = np.random.default_rng(0).permutation(rows(2000))
    plain = pcakit.fit(data, 3)
    model = pcakit.fit(iter(np.split(data, 40)), 3, signs_like=flipped(plain))
    assert_array_equal(signs_of(model, plain), SIGNS)


@pytest.mark.parametrize("shape", [(3000, 8), (60, 400), (1500, 200)])
def test_limits_and_drift_are_those_of_the_plain_fit(shape, tmp_path):
    data = rows(*shape) + np.random.default_rng(0).standard_normal(shape)
    data[:, :2] += np.cumsum(np.random.default_rng(1).standard_normal((shape[0], 2)), axis=0) / 5
    data[5:7] += 400
    new = data[10:50] + 3
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        plain = pcakit.fit(data, 3)
        model = pcakit.fit(data, 3, signs_like=flipped(plain))
        model.save(tmp_path / "model.pca")
        for signed in (model, pcakit.load(tmp_path / "model.pca")):
            pd.testing.assert_frame_equal(stats.outliers(signed, new), stats.outliers(plain, new), rtol=1e-7, atol=0)
            assert_allclose(stats.drift(signed, new).table["p_value"], stats.drift(plain, new).table["p_value"], 1e-6)


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize("n_faults", [0, 10])
def test_drift_is_measured_along_the_signed_components(n_faults):
    rng = np.random.default_rng(0)
    data = rng.standard_normal((900, 8)) * [16, 8, 4, 1, 1, 1, 1, 1]
    data[:n_faults, 3:] += 15 * rng.standard_normal((n_faults, 5))
    plain = pcakit.fit(data, 3)
    assert (plain._result.spectrum.patterns.bulk is not None) == bool(n_faults)
    batch = data[100:200] + np.array([16, 8, 4, 0, 0, 0, 0, 0])
    for signs in (SIGNS, -SIGNS):
        model = pcakit.fit(data, 3, signs_like=flipped(plain, signs))
        assert_allclose(stats.drift(model, batch).table["change"].iloc[:6:2], signs, atol=0.3)


def test_a_component_that_has_turned_far_keeps_its_place():
    plain = pcakit.fit(rows(), 2)
    turn = np.array([[0.6, 0.8], [-0.8, 0.6]])
    earlier = Model(replace(plain._result, components=turn @ plain.components))
    assert_array_equal(pcakit.fit(rows(), 2, signs_like=earlier).components, plain.components)


def test_variables_are_matched_by_name():
    data = frame()
    earlier = flipped(pcakit.fit(data.drop(columns="h"), 3))
    later = data[list("hgfedcb")]
    model = pcakit.fit(later, 3, signs_like=earlier)
    assert ((model.loadings * earlier.loadings).sum() > 0).all()
    opposite = pcakit.fit(later, 3, signs_like=flipped(earlier, [-1, -1, -1]))
    assert_array_equal(opposite.components, -model.components)


def test_variables_without_names_are_matched_in_order():
    data = frame().assign(site="north")[["site", *"abcdefgh"]]
    plain = pcakit.fit(data, 3)
    of_array = pcakit.fit(rows(), 3, signs_like=flipped(plain))
    assert_array_equal(signs_of(of_array, plain), SIGNS)
    assert_array_equal(signs_of(pcakit.fit(data, 3, signs_like=of_array), plain), SIGNS)


def test_components_that_have_swapped_places():
    plain = pcakit.fit(rows(), 3)
    earlier = flipped(plain, [1, -1, 1], order=[1, 2, 0])
    assert_array_equal(signs_of(pcakit.fit(rows(), 3, signs_like=earlier), plain), [1, 1, -1])


def test_other_counts_of_components():
    plain = pcakit.fit(rows(), 5)
    earlier = flipped(plain.truncate(3))
    assert_array_equal(signs_of(pcakit.fit(rows(), 5, signs_like=earlier), plain), [-1, 1, -1, 1, 1])
    assert_array_equal(signs_of(pcakit.fit(rows(), 1, signs_like=earlier), plain.truncate(1)), [-1])


@pytest.mark.parametrize("estimator", [pcakit.PCA, ScikitPCA])
def test_an_estimator_with_a_sign_flipped_by_hand(estimator):
    pca = estimator(3).fit(frame())
    pca.components_ = pca.components_ * SIGNS[:, None]
    model = pcakit.fit(frame()[list("hgfedcba")], 3, signs_like=pca)
    assert_allclose(model.components[:, ::-1], pca.components_, atol=1e-9)


def test_compact_models_stay_compact():
    def spread(cells, columns):
        entries = sparse.coo_array(cells)
        return sparse.csr_array((entries.data, (entries.row, columns[entries.col])), (len(cells), 50_000))

    columns = np.arange(8) * 6000 + 100
    data = spread(rows(), columns)
    plain = pcakit.fit(data, 3)
    earlier = pcakit.fit(spread(rows()[:, 1:], columns[1:]), 3, signs_like=flipped(plain))
    model = pcakit.fit(data, 3, signs_like=earlier)
    pca = pcakit.PCA(3).fit(data)
    pcakit.fit(data, 3, signs_like=pca)
    assert "components" not in vars(earlier._result) | vars(model._result) | vars(pca.model_._result)
    assert "components_" not in vars(pca)
    assert_array_equal(signs_of(model, plain), SIGNS)


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize("options", [{}, {"preset": "genotypes"}])
def test_genotypes_that_count_the_other_allele_keep_their_scores(options, tmp_path):
    earlier = flipped(pcakit.fit(BED, 3, **options))
    # In a .bed the codes 00 and 11 are the two homozygotes.
    raw = np.frombuffer(BED.read_bytes(), np.uint8)
    calls = raw[3:]
    is_homozygous = ~(calls ^ (calls >> 1)) & 0b01010101
    (tmp_path / "other.bed").write_bytes(raw[:3].tobytes() + (calls ^ (3 * is_homozygous)).tobytes())
    bim = pd.read_csv(BED.with_suffix(".bim"), sep=r"\s+", header=None, dtype=str)
    bim[[0, 1, 2, 3, 5, 4]].to_csv(tmp_path / "other.bim", sep="\t", header=False, index=False)
    (tmp_path / "other.fam").write_bytes(BED.with_suffix(".fam").read_bytes())

    model = pcakit.fit(tmp_path / "other.bed", 3, signs_like=earlier, **options)
    assert_allclose(model.components, -earlier.components, atol=1e-4)
    assert_allclose(model.transform(tmp_path / "other.bed"), earlier.transform(BED), atol=1e-3)


@pytest.mark.parametrize("k", [3, "parallel"])
def test_the_command(k, tmp_path):
    data, saved, scores = tmp_path / "data.csv", tmp_path / "model.pca", tmp_path / "scores.csv"
    frame().to_csv(data, index=False)
    earlier = flipped(pcakit.fit(data, 3))
    earlier.save(saved)
    run = command("fit", data, "-k", k, "--signs-like", saved, "--model", tmp_path / "new.pca", "--scores", scores)
    assert run.exit_code == 0, run.stderr
    model = pcakit.load(tmp_path / "new.pca")
    assert_allclose(model.components, earlier.components[: model.n_components], atol=1e-9)
    assert_allclose(pd.read_csv(scores)["PC1"], earlier.transform(data)["PC1"], atol=1e-4)


def test_the_first_of_rolling_windows_follows():
    plain = stats.rolling(frame(), 3, window=150)
    earlier = flipped(pcakit.fit(frame()[:150], 3))
    found = stats.rolling(frame(), 3, window=150, signs_like=earlier)
    assert_array_equal(found.loadings, plain.loadings * SIGNS)


@pytest.mark.parametrize("shape", [(200, 8), (2000, 200)])
def test_the_earlier_model_is_neither_kept_nor_saved(shape, tmp_path):
    data = rows(*shape)
    earlier = pcakit.fit(data, 8)
    earlier.save(tmp_path / "plain.pca")
    model = pcakit.fit(data, 8, signs_like=earlier)
    references = [weakref.ref(held) for held in (earlier, earlier._result, earlier.components)]
    del earlier
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
    model.save(tmp_path / "signed.pca")
    assert (tmp_path / "signed.pca").stat().st_size == (tmp_path / "plain.pca").stat().st_size


def test_choices_of_variables_that_share_none_get_a_warning():
    data = frame()
    earlier = pcakit.fit(data[["a", "b"]])
    with pytest.warns(DataWarning, match="no variable in common"):
        pcakit.fit(data * [1, 1, 1, 1, 1, 1, 1e3, 1e3], top_variable=2, signs_like=earlier)


def test_refusals_come_before_the_first_pass():
    data = frame()
    earlier = pcakit.fit(data, 3)
    data.iloc[150, 0] = np.inf  # which that pass would refuse
    with pytest.raises(InputError, match=r"shares no variable with the data: it has 'a', .* they have 'A'"):
        pcakit.fit(data.rename(columns=str.upper), signs_like=earlier)
    with pytest.raises(InputError, match="has 8 variables and the data have 5, and without names"):
        pcakit.fit(data.to_numpy()[:, :5], signs_like=earlier)
    with pytest.raises(InputError, match="rotated or aligned"):
        pcakit.fit(data, signs_like=stats.rotate(earlier))
    with pytest.raises(InputError, match="There is no model file"):
        pcakit.fit(data, signs_like="absent.pca")
    for other in (pcakit.PCA(), earlier.components, earlier.loadings):
        with pytest.raises(InputError, match="a fitted model"):
            pcakit.fit(data, signs_like=other)
