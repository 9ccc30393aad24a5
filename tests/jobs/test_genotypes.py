import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pcakit
from benchmarks.workloads import genotypes, write_trio
from tests.helpers import MODELS, REAL, SOLVERS, aligned, assert_matches_r, assert_promises, command, needs_real_data

MAIZE = REAL / "maize" / "maize.bed"


def cohort(n=61, d=700, missing=0.0):
    calls = genotypes(n, d).astype("f4")
    calls[:, 5], calls[:, 6] = 0, 2
    calls[np.random.default_rng(1).random(calls.shape) < missing] = np.nan
    return calls


def rewrite(path, change):
    Path(path).write_bytes(change(Path(path).read_bytes()))


@pytest.fixture
def small_blocks(as_if_large, tune):
    tune(least_packed_lines=40)
    tune(unpacked_cells=1000)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("n", "missing"), [(60, 0), (61, 0.03), (62, 0), (303, 0.03)])
def test_the_answer_is_that_of_the_calls(tmp_path, small_blocks, solver, n, missing):
    calls = cohort(n, 200, missing)
    model = pcakit.fit(bed := write_trio(tmp_path / "a", calls), 4, solver=solver)
    assert_promises(model, calls, scale="binomial")
    assert_allclose(model.transform(bed), model.transform(calls.astype(float)), atol=1e-10)
    assert sum("Monomorphic" in note for note in model.notes) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"scale": False},
        {"scale": True, "center": False},
        {"weights": np.arange(61) % 3},
        {"missing": "drop"},
        {"top_variable": 50},
        {"scale": False, "normalize": 100, "log1p": True},
        {"scale": False, "log1p": True, "top_variable": 90},
    ],
    ids=lambda options: "-".join(options),
)
def test_every_option_applies(tmp_path, small_blocks, options):
    calls = cohort(missing=0.0005)
    model = pcakit.fit(write_trio(tmp_path / "a", calls), 3, **options)
    assert_promises(model, calls, **{"scale": "binomial"} | options)


def test_statistics_are_those_of_the_calls(tmp_path, small_blocks):
    calls = cohort(missing=0.01)
    bed = write_trio(tmp_path / "a", calls)
    for missing in ("mean", "iterative"):
        ours, plain = pcakit.fit(bed, 2, missing=missing), pcakit.fit(calls, 2, missing=missing, scale="binomial")
        tables = pcakit.stats.outliers(ours, bed, training=True), pcakit.stats.outliers(plain, calls, training=True)
        assert_allclose(*(table[["t2", "q", "q_limit"]] for table in tables), rtol=2e-3, atol=1e-3)
    with pytest.raises(pcakit.InputError, match=r"of column 'rs\d+' is missing"):
        pcakit.fit(bed, missing="error")


def test_chromosomes_are_one_cohort(tmp_path, small_blocks):
    calls = cohort(missing=0.01)
    for name, part in (("chr2", slice(0, 333)), ("chr10", slice(333, 700))):
        write_trio(tmp_path / name, calls[:, part], [f"rs{j}" for j in range(700)][part])
    model = pcakit.fit(str(tmp_path / "chr*.bed"), 3)
    assert_promises(model, calls, scale="binomial")
    assert model.feature_names[333] == "rs333"
    order = np.random.default_rng(0).permutation(700)
    mixed = pcakit.fit(write_trio(tmp_path / "mixed", calls[:, order], [f"rs{j}" for j in order]), 3)
    assert_allclose(mixed.reconstruction_error(str(tmp_path / "chr*.bed")), mixed.reconstruction_error(calls[:, order]))
    rewrite(tmp_path / "chr2.fam", lambda text: text.replace(b"id7 ", b"other "))
    with pytest.raises(pcakit.InputError, match="different samples"):
        pcakit.fit(str(tmp_path / "chr*.bed"))


def test_filters(tmp_path):
    calls = cohort(missing=0.02)
    (tmp_path / "keep.in").write_text("\n".join(f"rs{j}" for j in range(0, 800, 2)))
    bed = write_trio(tmp_path / "a", calls)
    result = command("fit", bed, "--maf", 0.2, "--extract", tmp_path / "keep.in", "--json")
    frequency = np.nanmean(calls.astype(float), axis=0) / 2
    kept = [j for j in range(0, 700, 2) if min(frequency[j], 1 - frequency[j]) >= 0.2 - 1e-12]
    assert json.loads(result.stdout)["feature_names"] == [f"rs{j}" for j in kept]
    assert "Its other 50 are not in the data" in result.stderr
    assert command("fit", bed, "--maf", 5).exit_code == 2
    assert "names none of the variants" in command("fit", bed, "--extract", tmp_path / "a.fam").stderr


def test_text_as_it_is_saved(tmp_path):
    bed = write_trio(tmp_path / "a", cohort(), ["."] * 2 + ["twin"] * 2 + [f"rs{j}" for j in range(4, 700)])
    expected = pcakit.fit(bed, 2)
    rewrite(tmp_path / "a.bim", lambda text: b"\xef\xbb\xbf" + text.replace(b"\t", b"  ").replace(b"\n1", b"\r\nchrX"))
    rewrite(tmp_path / "a.fam", lambda text: text.replace(b" ", b"\t").replace(b"id", b"line ") + b"\n\n")
    model = pcakit.fit(pcakit.scan(bed, autosomes=False), 2)
    assert_allclose(model.components, expected.components)
    assert model.feature_names[:4] == ("1:1:A:G", "X:2:A:G", "twin:X:3:A:G", "twin:X:4:A:G")
    assert any("699 variants on 'chrX'" in note for note in pcakit.fit(bed, 1).notes)
    model.transform(bed, out=tmp_path / "scores.csv")
    assert pd.read_csv(tmp_path / "scores.csv").iloc[1][["IID", "FID"]].tolist() == ["line 1", "family1"]


def test_poor_calls_are_noted_and_an_uncalled_variant_is_monomorphic(tmp_path):
    calls = cohort()
    calls[9, 100:400] = calls[:, 50] = np.nan
    model = pcakit.fit(write_trio(tmp_path / "a", calls), 2)
    assert any("(at worst 43%): 'id9'." in note for note in model.notes)
    assert not model.components[:, 50].any()


@pytest.mark.parametrize(
    ("ending", "change", "message"),
    [
        ("bed", lambda data: data[:-5], "cut short"),
        ("bed", lambda data: b"chr1\t10\t20\n", "not a PLINK"),
        ("bed", lambda data: data[:2] + b"\0" + data[3:], "sample-major"),
        ("bim", lambda text: text.split(b"\n", 1)[1], "699 variants"),
        ("bim", lambda text: text[:-6], "Line 700 .* 4 fields"),
        ("fam", lambda text: text.split(b"\n", 1)[1], "more than the 61 samples"),
        ("fam", lambda text: text + b"a a 0 0 0 -9\n", "fewer than the 63 samples"),
        ("fam", lambda text: b"", "is empty"),
    ],
)
def test_a_broken_trio(tmp_path, ending, change, message):
    bed = write_trio(tmp_path / "a", cohort(62))
    rewrite(tmp_path / f"a.{ending}", change)
    with pytest.raises(pcakit.InputError, match=message):
        pcakit.fit(bed)


def test_new_samples_in_another_order_with_swapped_and_absent_variants(tmp_path):
    calls, rng = cohort(260, 6000), np.random.default_rng(0)
    pcakit.fit(write_trio(tmp_path / "a", calls[:200]), 3).save(tmp_path / "model")
    model, new, order = pcakit.load(tmp_path / "model"), calls[200:], rng.permutation(6000)
    expected, swapped = model.transform(new.astype(float)), rng.random(6000) < 0.5

    def written(variants):
        alleles = [("G", "A") if swapped[j] else ("A", "G") for j in variants]
        names = [f"rs{j}" for j in variants]
        return write_trio(tmp_path / str(len(variants)), np.where(swapped, 2 - new, new)[:, variants], names, alleles)

    assert_allclose(model.transform(written(order)), expected, atol=1e-10)
    expected = model.transform(new.astype(float), unbiased=False)
    half, z = order[:3000], (new - model.mean) / model.scale
    with pytest.warns(pcakit.DataWarning, match="from the 3,000 of the model's 6,000"):
        scores = model.transform(written(half), unbiased=False)
    assert_allclose(scores, np.linalg.lstsq(model.components.T[half], z[:, half].T)[0].T, atol=1e-10)
    assert np.sum(scores.to_numpy() * expected) / np.sum(expected**2) == pytest.approx(1, abs=0.06)
    with pytest.warns(pcakit.DataWarning, match="from the 3,000"):
        assert_allclose(pcakit.stats.observations(model, written(half))["scores"], scores, atol=1e-9)
    with pytest.raises(pcakit.InputError, match="Only 500 of the model's 6,000"):
        model.transform(written(order[:500]))


def test_other_alleles_are_absent_and_an_unknown_one_is_matched(tmp_path):
    calls = cohort()
    model = pcakit.fit(write_trio(tmp_path / "a", calls), 2)
    new, alleles = calls[:1].copy(), [("A", "C")] * 10 + [("A", "G")] * 690
    homozygous = np.flatnonzero(new[0] == 2)[-1]
    new[0, homozygous], alleles[homozygous] = 0, ("0", "A")
    with pytest.warns(pcakit.DataWarning, match="690 .* 10 more have other alleles"):
        scores = model.transform(write_trio(tmp_path / "b", new, alleles=alleles))
    z = ((calls[0] - model.mean) / model.scale)[10:]
    assert_allclose(scores.iloc[0], np.linalg.lstsq(model.components.T[10:], z)[0])


def test_plinks_layout_and_scaling(tmp_path):
    calls = cohort(missing=0.02)
    bed = write_trio(tmp_path / "a", calls)
    assert command("fit", bed, "-k", 2, "--plink-out", tmp_path / "out").exit_code == 0
    p = np.nanmean(calls.astype(float), axis=0) / 2
    z = np.nan_to_num((calls - 2 * p) / np.sqrt(np.maximum(2 * p * (1 - p), 1e-300)))
    values, vectors = np.linalg.eigh(z @ z.T / 700)
    table = pd.read_csv(tmp_path / "out.eigenvec", sep="\t")
    assert list(table) == ["#FID", "IID", "PC1", "PC2"]
    assert_allclose(np.loadtxt(tmp_path / "out.eigenval"), values[:-3:-1], rtol=1e-5)
    assert_allclose(aligned(table[["PC1", "PC2"]], vectors[:, :-3:-1]), vectors[:, :-3:-1], rtol=1e-5)
    assert "plink2's scaling" in command("fit", bed, "--scale", "--plink-out", tmp_path / "out").stderr
    assert "also an input" in command("fit", bed, "--model", tmp_path / "a.bim").stderr


@needs_real_data
def test_maize_matches_r_and_plink(tmp_path):
    answers = json.loads((REAL / "maize.json").read_text())
    for block, scale in (("binomial", None), ("counts", False)):
        model = pcakit.fit(MAIZE, 10, scale=scale, tol=1e-9)
        assert_matches_r(model, model.transform(MAIZE), answers[block], 1e-9)
    command("fit", MAIZE, "-k", 10, "--tol", 1e-10, "--plink-out", tmp_path / "plink2")
    for name in ("plink2.eigenval", "plink2.eigenvec"):
        assert (tmp_path / name).read_text().replace("\t-", "\t") == (MAIZE.parent / name).read_text().replace(
            "\t-", "\t"
        )


def test_repeated_ids_are_matched_by_site_and_alleles(tmp_path):
    calls, ids = cohort(), [f"snp{j}" for j in range(350)]
    calls[:, 3] = np.nan
    beds = [write_trio(tmp_path / name, part, ids) for name, part in zip("ab", np.hsplit(calls, 2), strict=True)]
    rewrite(tmp_path / "b.bim", lambda text: b"2" + text[1:].replace(b"\n1", b"\n2"))
    model = pcakit.fit(beds, 2, missing="drop")
    assert_allclose(model.transform(beds[::-1]), model.transform(np.nan_to_num(calls).astype(float)), atol=1e-10)
    with pytest.warns(pcakit.DataWarning, match="from the 351 of"):
        pcakit.fit(beds, 2).transform(beds[1])


def test_the_other_strand_is_not_taken_for_swapped_alleles(tmp_path):
    alleles, calls = [("A", "T"), ("A", "G")] * 350, cohort()
    model = pcakit.fit(write_trio(tmp_path / "a", calls, alleles=alleles), 2)
    with pytest.warns(pcakit.DataWarning, match="350 more are A/T or C/G"):
        scores = model.transform(write_trio(tmp_path / "b", calls, alleles=[("T", "A"), ("T", "C")] * 350))
    calls[:, ::2] = np.nan
    assert_allclose(scores, model.transform(calls.astype(float), unbiased=False))


def test_a_sample_sheet_joins_on_family_and_sample(tmp_path):
    bed = write_trio(tmp_path / "a", cohort(60))
    (tmp_path / "a.fam").write_text("".join(f'"f{i // 3}" "{i % 3}" 0 0 0 -9\n' for i in range(60)))
    (tmp_path / "sheet").write_text("FID IID pop\n" + "".join(f"f{i // 3} {i % 3} p{i}\n" for i in range(59, -1, -1)))
    command("fit", bed, "-k", 1, "--labels", tmp_path / "sheet", "--scores", tmp_path / "s.csv")
    table = pd.read_csv(tmp_path / "s.csv")
    assert (list(table), table["pop"].tolist()) == (["IID", "PC1", "FID", "pop"], [f"p{i}" for i in range(60)])


def test_format_2_still_opens(tmp_path):
    """Never regenerate this file: every later version must read it as it is."""
    model, calls = pcakit.load(MODELS / "format-2.pca"), genotypes(20, 12)
    swapped = write_trio(tmp_path / "a", 2 - calls, [".", *(f"rs{j}" for j in range(1, 12))], [("G", "A")] * 12)
    assert_allclose(model.transform(swapped), (calls - model.mean) / model.scale @ model.components.T, atol=1e-10)


def test_samples_are_named_by_the_fam_file_alone(tmp_path):
    with pytest.raises(pcakit.InputError, match="id_column= does not apply to genotypes"):
        pcakit.scan(write_trio(tmp_path / "a", genotypes(20, 12)), id_column="FID")
