"""Every format of genotypes, and quality control against plink2's own lists."""

import gzip
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pcakit
from benchmarks.workloads import genotypes, write_trio
from pcakit._base.message import advice_in
from tests.helpers import REFERENCE, SOLVERS, assert_promises, command
from tests.samples.genotypes import ANSWERS, BED, COHORT, HEADER, calls_of, vcf


@pytest.mark.parametrize("ending", ["pgen", "vcf.gz", "bcf", "vcf"])
@pytest.mark.parametrize("packed_bytes", [1e9, 0], ids=["in memory", "on disk"])
def test_every_format_gives_the_beds_answer(tmp_path, tune, ending, packed_bytes):
    tune(packed_bytes=packed_bytes, viewed_cells=5000)
    (tmp_path / "cohort.vcf").write_bytes(gzip.decompress((COHORT / "cohort.vcf.gz").read_bytes()))
    path, expected = (tmp_path if ending == "vcf" else COHORT) / f"cohort.{ending}", pcakit.fit(BED, 3)
    model = pcakit.fit(path, 3)
    assert_allclose(model.explained_variance, expected.explained_variance, rtol=1e-10)
    pd.testing.assert_frame_equal(model.variants, expected.variants)
    pd.testing.assert_frame_equal(expected.transform(path), expected.transform(BED))


def test_a_vcf_for_each_chromosome(tmp_path):
    lines = gzip.decompress((COHORT / "cohort.vcf.gz").read_bytes()).decode().splitlines(True)
    for code in "123XY":
        own = "".join(line for line in lines if line.startswith(("#", f"{code}\t")))
        (tmp_path / f"chr{code}.vcf.gz").write_bytes(gzip.compress(own.replace("\n", "\r\n").encode()))
    assert_allclose(pcakit.fit(str(tmp_path / "chr*"), 3).components, pcakit.fit(BED, 3).components, atol=1e-9)


def test_odd_calls_dosages_and_multiallelic_sites(tmp_path):
    records = ("G", "GT 0|1 1/1 ./."), ("G,T", "GT 0/2 1/1 0/0"), ("G", "GT:DS 1:1 0:0.2 ./1:1"), (".", "GT 0/0 . 0/0")
    header = HEADER + '##FORMAT=<ID=DS,Number=1,Type=Float,Description="">\n'
    table = pcakit.scan(vcf(tmp_path / "a.vcf", *records, header=header))
    assert_allclose(calls_of(table).T, [[1, 2, np.nan], [2, 0, np.nan], [0, np.nan, 0]])
    notes = " ".join(pcakit.fit(table, 1).notes)
    assert ("1 multiallelic variant" in notes, "dosages, which were not used" in notes) == (True, True)


def test_a_pgen_with_dosages_a_multiallelic_site_and_no_families(tmp_path):
    import pgenlib

    with pgenlib.PgenWriter(bytes(tmp_path / "a.pgen"), 3, 2, False, dosage_present=True) as writer:
        writer.append_dosages_batch(np.array([[0.05, 1.5, 2], [1, 0, 1.96]]))
    with pgenlib.PgenWriter(bytes(tmp_path / "b.pgen"), 3, 2, False, allele_ct_limit=3) as writer:
        writer.append_alleles(np.array([0, 2, 1, 1, 0, 0], "i4"), allele_ct=3)
        writer.append_biallelic(np.array([2, 1, 0], "i1"))
    for name, alt in (("a", "G"), ("b", "G,T")):
        (tmp_path / f"{name}.pvar").write_text(
            f"#CHROM\tPOS\tID\tREF\tALT\n1\t1\t{name}\tA\t{alt}\n1\t2\t{name}2\tA\tC\n" + "\r\n" * (name == "b")
        )
        (tmp_path / f"{name}.psam").write_text("#IID\tSEX\tPop\nx\tM\tEast Asia\ny\tF\tAfrica\nz\tNA\tAfrica\n")
    table = pcakit.scan(str(tmp_path / "*.pgen"))
    assert_allclose(calls_of(table).T, [[0, np.nan, 2], [1, 0, 2], [2, 1, 0]])
    result = command("fit", tmp_path / "*.pgen", "-k", 1, "--plink-out", tmp_path / "p", "--scores", tmp_path / "s.csv")
    assert ("1 multiallelic" in result.stderr, "dosages" in result.stderr) == (True, True)
    assert (tmp_path / "p.eigenvec").read_text().startswith("#IID\tPC1\nx\t")
    assert pd.read_csv(tmp_path / "s.csv").iloc[0, 2:].tolist() == ["male", "East Asia"]


@pytest.mark.parametrize(
    ("record", "message"),
    [("DS 1 0 2", "no GT field"), ("GT 0/0/1 0/0/0 1/1/1", "polyploids"), ("GT 0/1 0/0", "cut short or damaged")],
)
def test_a_vcf_that_cannot_be_used(tmp_path, record, message):
    with pytest.raises(pcakit.InputError, match=message):
        pcakit.fit(vcf(tmp_path / "a.vcf", ("G", "GT 0/1 0/0 1/1"), ("G", record)))


@pytest.mark.parametrize(
    ("ending", "cut"), [("pgen", 900), ("pvar", 900), ("psam", 25), ("vcf.gz", 28), ("vcf.gz", 900), ("bcf", 900)]
)
def test_a_file_that_is_cut_short(tmp_path, ending, cut):
    shutil.copytree(COHORT, tmp_path, dirs_exist_ok=True)
    (path := tmp_path / f"cohort.{ending}").write_bytes(path.read_bytes()[:-cut])
    with pytest.raises(pcakit.InputError, match=r"cut short|one run of PLINK"):
        pcakit.fit(path.with_suffix(".pgen") if ending[0] == "p" else path)


FILTERS = {
    "autosomes": {"autosomes": True},
    "mind": {"mind": 0.05},
    "geno": {"geno": 0.03},
    "maf": {"maf": 0.1, "founders": True},
    "regions": {"exclude_regions": COHORT / "regions.txt"},
    "keep": {"keep": COHORT / "keep.txt", "remove": COHORT / "remove.txt", "geno": 0.03},
    "all": {
        "autosomes": 22,
        "exclude_regions": "chr1:50,000-400,000,2:2500000-2500000",
        "remove": COHORT / "remove.txt",
    }
    | {"mind": 0.05, "geno": 0.02, "maf": 0.08, "founders": True},
}


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("ending", ["bed", "pgen"])
def test_filters_give_plink2s_lists(name, ending):
    filters = {"autosomes": False} | FILTERS[name]
    model = pcakit.fit(table := pcakit.scan(BED.with_suffix(f".{ending}"), **filters), 2)
    assert " ".join(model.feature_names) == ANSWERS[name]["variants"]
    assert " ".join(model.transform(table).index) == ANSWERS[name]["samples"]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("rows", [range(1, 120), range(0, 120, 3), range(3, 120, 7)], ids=len)
def test_a_fit_of_some_samples_is_that_of_their_calls(as_if_large, solver, rows):
    calls = calls_of(pcakit.scan(BED, autosomes=True))[rows]
    table = pcakit.scan(BED, autosomes=True, keep=[f"id{row}" for row in rows])
    assert_promises(model := pcakit.fit(table, 3, solver=solver), calls, scale="binomial")
    assert_allclose(
        model.transform(table, unbiased=True), model.transform(calls.astype(float), unbiased=True), atol=1e-8
    )


def test_the_summary_counts_what_each_filter_left_out():
    result = command("fit", BED, "-k", 2, "--autosomes", "--mind", 0.05, "--geno", 0.02, "--remove", "id1,id2")
    assert "left out   100 variants (autosomes), 2 samples (remove), 7 samples (mind), " in result.stdout
    assert "left out   400 variants (autosomes)" in command("fit", "--autosomes", 2, BED).stdout


@pytest.mark.parametrize(("name", "limit", "window"), [("prune", 0.2, 200), ("prune-kb", 0.5, "100kb")])
@pytest.mark.parametrize("run", [4096, 1])
def test_pruning(tune, tmp_path, name, limit, window, run):
    tune(pruned_run=run)
    flags = "--autosomes", "--founders", "--prune", limit, "--prune-window", window, "--plink-out", tmp_path / "p"
    assert command("fit", BED, "-k", 2, *flags).exit_code == 0
    kept = np.array([int(own[2:]) for own in (tmp_path / "p.prune.in").read_text().split()])
    assert len(kept) >= 0.95 * len(ANSWERS[name]["variants"].split())
    founders = [row for row in range(120) if row >= 60 or row % 4 < 2]
    squares = pd.DataFrame(calls_of(pcakit.scan(BED))[founders][:, kept]).corr().to_numpy() ** 2
    apart = kept - kept[:, None]
    near = (apart > 0) & (apart < (200 if window == 200 else 21)) & (kept // 400 == kept[:, None] // 400)
    assert limit * 0.9 < np.nanmax(squares[near]) <= limit + 1e-12


def test_sex_phenotype_and_negative_positions(tmp_path):
    bed = write_trio(tmp_path / "a", genotypes(6, 40))
    (tmp_path / "a.fam").write_text("".join(f"0 id{i} 0 0 {'MF0'[i % 3]} {i % 3}\n" for i in range(6)))
    (bim := tmp_path / "a.bim").write_text(bim.read_text().replace("\t7\t", "\t-7\t").replace("\t40\t", "\t4e+01\t"))
    result = command("fit", bed, "-k", 1, "--scores", tmp_path / "s.csv", "--loadings", tmp_path / "l.csv")
    assert "1 variant with a negative position" in result.stderr
    assert (
        (tmp_path / "s.csv").read_text().count(",0,male,\n") == (tmp_path / "s.csv").read_text().count(",0,,2\n") == 2
    )
    last = pd.read_csv(tmp_path / "l.csv").drop(columns="PC1").iloc[-1]
    assert last.to_dict() == {"variable": "rs39", "chromosome": 1, "position": 40, "allele": "A", "other_allele": "G"}


def test_too_few_autosomes_get_advice(tmp_path):
    bed = write_trio(tmp_path / "a", genotypes(30, 40))
    (tmp_path / "a.bim").write_text("".join(f"{[1, 2, 23, 29][j // 10]} rs{j} 0 {j + 1} A G\n" for j in range(40)))
    notes = pcakit.fit(pcakit.scan(bed, autosomes=True), 1).notes
    assert [own for note in notes for own in advice_in(note) if "autosomes" in own] == [{"autosomes": 29}]
    assert len(pcakit.fit(pcakit.scan(bed, autosomes=29), 1).mean) == 40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"geno": 5}, "geno must be a share"),
        ({"prune_window": "wide"}, "prune_window must be"),
        ({"prune_window": 50}, "needs the largest r²"),
        ({"exclude_regions": "6:9-1"}, "neither a region nor a file"),
        ({"exclude_regions": ["1", "2", "3", "X", "Y"]}, "leaves no variant"),
        ({"keep": "absent.txt"}, "neither a file nor the name of a row"),
        ({"keep": COHORT / "regions.txt"}, "leaves none of the 120 samples"),
        ({"remove": BED}, "not plain text"),
    ],
)
def test_bad_filters(options, message):
    with pytest.raises(pcakit.InputError, match=message):
        pcakit.fit(pcakit.scan(BED, **options))


def test_a_blank_line_in_a_vcf_and_a_region_on_no_chromosome(tmp_path):
    path = vcf(tmp_path / "a.vcf", ("G", "GT 0/1 1/1 0/0"), ("G", "GT 0/0 0/1 0/0"), ("G", "GT 0/0 0/1 1/1"))
    path.write_text(path.read_text() + "\n")
    (tmp_path / "regions").write_text("1\t3.0\t3,000\n7\t1\t5")
    table = pcakit.scan(path, exclude_regions=tmp_path / "regions")
    assert_allclose(calls_of(table).T, [[1, 2, 0], [0, 1, 0]])
    assert "not in the data: '7'" in " ".join(table.notes)


def test_founders_of_a_file_without_parents():
    model = pcakit.fit(pcakit.scan(REFERENCE / "cohort" / "cohort.vcf.gz", maf=0.1, founders=True), 2)
    assert "The file lists no parents, so every sample counted as a founder." in model.notes


COMMENTS = "# made by hand\n##source=lab\n  #\n#FIDs are families\n# one two three four five\n"


@pytest.mark.parametrize("ending", ["psam", "pvar", "fam", "bim"])
def test_comments_above_plinks_tables(tmp_path, ending):
    shutil.copytree(COHORT, tmp_path, dirs_exist_ok=True)
    (path := tmp_path / f"cohort.{ending}").write_text(COMMENTS + path.read_text())
    calls = "cohort.pgen" if ending[0] == "p" else "cohort.bed"
    model, expected = pcakit.fit(tmp_path / calls, 2), pcakit.fit(COHORT / calls, 2)
    pd.testing.assert_frame_equal(model.variants, expected.variants)
    pd.testing.assert_frame_equal(model.transform(tmp_path / calls), expected.transform(COHORT / calls))


def test_a_bed_with_comments_between_samples_and_a_header_above_its_variants(tmp_path):
    shutil.copytree(COHORT, tmp_path, dirs_exist_ok=True)
    (fam := tmp_path / "cohort.fam").write_text(fam.read_text().replace("\n", "\n# next\n"))
    shutil.copyfile(COHORT / "cohort.pvar", tmp_path / "cohort.bim")
    model, expected = pcakit.fit(tmp_path / "cohort.bed", 2), pcakit.fit(BED, 2)
    pd.testing.assert_frame_equal(model.variants, expected.variants)
    pd.testing.assert_frame_equal(model.transform(tmp_path / "cohort.bed"), expected.transform(BED))
