"""What sequencing brings: calls with no reads, gVCFs, scaffolds, other karyotypes and many gaps."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from benchmarks.workloads import genotypes, write_trio
from pcakit._base.message import advice_in
from tests.helpers import FAULTS, command
from tests.samples.genotypes import BED, COHORT, calls_of

NAN = np.nan
FIELDS = {"GT": "1,Type=String", "DP": "1,Type=Integer", "AD": "R,Type=Integer", "DS": "1,Type=Float"}
HEADER = [
    "##fileformat=VCFv4.2",
    "##contig=<ID=chr1>",
    "##contig=<ID=chr2>",
    '##INFO=<ID=END,Number=1,Type=Integer,Description="">',
    *(f'##FORMAT=<ID={key},Number={kind},Description="">' for key, kind in FIELDS.items()),
]


@pytest.fixture(params=["vcf", "bcf"])
def written(request, tmp_path):
    """Writes records for some samples, as text or as BCF."""

    def write(samples, records):
        lines = [f"#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT {samples}", *records]
        path = tmp_path / "a.vcf"
        path.write_text("\n".join([*HEADER, *(line.replace(" ", "\t") for line in lines), ""]))
        if request.param == "vcf":
            return path
        import cyvcf2

        writer = cyvcf2.Writer(str(tmp_path / "a.bcf"), reader := cyvcf2.VCF(str(path)), "wb")
        for record in reader:
            writer.write_record(record)
        writer.close()
        return tmp_path / "a.bcf"

    return write


DEPTHS = {
    "GT:DP 0/0:0 0/0:10 0/1:0": [NAN, 0, 1],
    "GT:DP 0|0:0 0:0 0/0": [NAN, NAN, 0],
    "GT:DP 0/0:. 0/0:100 0/0:0": [0, 0, NAN],
    "GT:AD 0/0:0,0 0/0:0,3 0/0:10,0": [NAN, 0, 0],
    "GT:AD:DP 0/0:0,0:. 0/0:0,0:4 0/0:0,0": [NAN, 0, NAN],
    "GT:DP:AD 0/0:0:. 0/0:.:. 1/1:0:0,0": [NAN, 0, 2],
    "GT:DP:DS 0/0:0:0.1 0/0:5:0 0/1:0:1": [0, 0, 1],
    "GT 0/0 0/0 0/1": [0, 0, 1],
}


def test_reference_calls_with_no_reads_are_missing(written):
    table = pcakit.scan(written("a b c", [f"chr1 {at + 1} . A G . . . {rest}" for at, rest in enumerate(DEPTHS)]))
    assert_array_equal(calls_of(table).T, list(DEPTHS.values()))
    assert "Took 8 calls of 0/0 with no reads as missing." in table.notes


def test_coverage_is_no_component():
    assert pcakit.fit(FAULTS / "no_reads_as_reference.vcf", 2).explained_variance[0] == pytest.approx(21.4958, abs=1e-4)


def test_a_gvcf_of_one_sample():
    model = pcakit.fit(FAULTS / "panel.vcf", 1)
    assert abs(model.transform(FAULTS / "one_sample.g.vcf", unbiased=False).iloc[0, 0]) == pytest.approx(
        4.57759, abs=1e-5
    )


GVCF = [
    "chr1 1 . T <NON_REF> . . END=3 GT:DP 0/0:9",
    "chr1 4 . A G,<NON_REF> . . . GT:DP 0/1:9",
    "chr1 5 . A <NON_REF> . . END=6 GT:DP 0/0:0",
    "chr1 7 . A G,<*> . . . GT:DP 1/1:9",
    "chr1 8 . A G,<NON_REF> . . . GT:DP 1/2:9",
    "chr1 10 . C . . . END=11 GT:DP 0/0:9",
    "chr1 12 . A <*> . . . GT:DP 0/0:9",
    "chr1 13 . A <NON_REF> . . . GT:DP 0/1:9",
    "chr2 1 . A <NON_REF> . . END=99 GT:DP 0/0:9",
]
COPIES = np.array([0, 0, 0, 1, NAN, NAN, 2, NAN, NAN, 0, 0, 0, NAN, NAN])


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize("counts_alt", [True, False])
def test_blocks_cover_their_span(written, tmp_path, counts_alt):
    alleles = [("G", "A") if counts_alt else ("A", "G")] * 14
    model, gvcf = pcakit.fit(write_trio(tmp_path / "p", genotypes(40, 14), None, alleles), 2), written("new", GVCF)
    copies = COPIES if counts_alt else 2 - COPIES
    assert_allclose(model.transform(gvcf), model.transform(copies[None]))
    without_two = np.where(np.arange(14) < 2, NAN, copies)[None]
    assert_allclose(model.transform(pcakit.scan(gvcf, exclude_regions="1:1-2")), model.transform(without_two))


def test_blocks_need_a_model_that_knows_the_reference_allele(written, tmp_path):
    alleles = [("G", "A")] * 5 + [("A", "G")] * 9
    model = pcakit.fit(write_trio(tmp_path / "p", genotypes(40, 14), None, alleles), 2)
    with pytest.raises(pcakit.InputError, match="ref-from-fa"):
        model.transform(written("new", GVCF))


def on_chromosomes(prefix, calls, codes, lengths=None):
    """Each has as many variants, evenly along it."""
    bed, count = write_trio(prefix, calls), calls.shape[1] // len(codes)
    steps = [(lengths or {}).get(code, 50_000_000) // count for code in codes]
    sites = [(code, 1 + at * step) for code, step in zip(codes, steps, strict=True) for at in range(count)]
    lines = (f"{code} rs{at} 0 {place} A G\n" for at, (code, place) in enumerate(sites))
    prefix.with_suffix(".bim").write_text("".join(lines))
    return bed


HUMAN_LENGTHS = {23: 155_000_000, 24: 57_000_000, 26: 16_000}


@pytest.mark.parametrize(
    ("codes", "lengths", "left_out"),
    [
        ([0, 1, "X", "Y", "XY", "MT", "scaffold"], {}, ["X", "Y", "MT"]),  # as plink2 --pca
        (["chr1", "chrX", "chrM", "chrY_KI270740v1_random"], {}, ["chrX", "chrM", "chrY_KI270740v1_random"]),
        (range(1, 27), HUMAN_LENGTHS, [23, 24, 26]),
        (range(1, 24), HUMAN_LENGTHS, [23]),
        ([1, 22, 23, 26], {}, [23, 26]),
        (range(1, 26), {}, []),  # zebrafish
        ([1, 23, 26, 29], {}, []),
        ([1, 23, 24, "Z", "W"], {}, ["Z", "W"]),
        (["chrI", "chrIX", "chrX", "chrXI"], {}, []),  # yeast
        (["I", "V", "X", "MtDNA"], {}, ["X", "MtDNA"]),
        (["X", "Y"], {}, []),
    ],
    ids=str,
)
def test_sex_chromosomes_stay_out(tmp_path, codes, lengths, left_out):
    bed = on_chromosomes(tmp_path / "a", genotypes(30, 10 * len(codes)), codes, lengths)
    model = pcakit.fit(bed, 1)
    assert list(model.variants.chromosome.unique()) == [str(code) for code in codes if code not in left_out]
    advice = [options for note in model.notes for options in advice_in(note) if "autosomes" in options]
    assert advice == ([{"autosomes": False}] if left_out else [])
    for whole in (pcakit.fit(pcakit.scan(bed, autosomes=False), 1), pcakit.fit(bed, 1, as_is=True)):
        assert len(whole.mean) == 10 * len(codes)


@pytest.mark.parametrize("x_number", [19, 23, 30])
def test_an_x_that_goes_by_a_number_shows_in_the_calls(tmp_path, x_number):
    calls = genotypes(40, 80 * x_number)
    assert len(pcakit.fit(on_chromosomes(tmp_path / "a", calls, range(1, x_number + 1)), 1).mean) == 80 * x_number
    calls[::2, -80:] = 2 * (calls[::2, -80:] > 0)
    model = pcakit.fit(on_chromosomes(tmp_path / "b", calls, range(1, x_number + 1)), 1)
    assert set(model.variants.chromosome) == set(map(str, range(1, x_number)))


@pytest.fixture(scope="module")
def island():
    """RAD data of 76 birds from the mainland and 4 from an island, which miss more of their calls."""
    rng = np.random.default_rng(0)
    p = rng.uniform(0.1, 0.9, 3000)
    is_islander = np.arange(80) < 4
    calls = rng.binomial(2, np.where(is_islander[:, None], rng.beta(p, 1 - p), p))
    return np.where(rng.random(calls.shape) < np.where(is_islander, 0.35, 0.12)[:, None], NAN, calls)


@pytest.mark.parametrize("codes", [[f"JAB{at}.1" for at in range(300)], range(1, 41), range(1, 3001)], ids=len)
def test_the_preset_keeps_the_samples_and_variants_of_other_species(tmp_path, island, codes):
    calls = island.copy()
    calls[-1, 300:] = NAN
    bed = on_chromosomes(tmp_path / "a", calls, codes)
    model = pcakit.fit(bed, 3, preset="genotypes")
    assert (model.n_samples, len(model.mean) > 2500) == (79, True)
    assert any("lies in 4 samples" in note and "No close relatives" in note for note in model.notes)
    for fitted in (model, pcakit.fit(bed, 3)):
        advice = [options for note in fitted.notes for options in advice_in(note)]
        assert not any("hold_out" in options or options.get("mind", 1) < 0.4 for options in advice)

    # The command does the same, and what it says that the preset stood for gives that again.
    (tmp_path / "l.csv").write_text("IID,site\n" + "".join(f"id{row},{'ab'[row < 4]}\n" for row in range(80)))
    for labels in ([], ["--labels", tmp_path / "l.csv"]):
        said = command("fit", bed, "-k", 3, "--preset", "genotypes", "--scores", tmp_path / "s.csv", *labels).stderr
        scores = pd.read_csv(tmp_path / "s.csv")
        assert ("site" in scores) == bool(labels)
        assert_allclose(scores.PC1, model.transform(bed).PC1[:79])
    flags = re.search("stands for (.*), and refits", said)[1].replace(",", "").split()
    command("fit", bed, "-k", 3, *flags, "--model", tmp_path / "m.pca")
    assert pcakit.load(tmp_path / "m.pca").feature_names == model.feature_names


def test_the_preset_stays_strict_on_a_human_array(tmp_path):
    calls = genotypes(300, 2300).astype(float)
    calls[:30, ::4] = NAN
    calls[:30] = np.array([np.roll(row, shift) for shift, row in enumerate(calls[:30])])
    bed = on_chromosomes(tmp_path / "a", calls, [*range(1, 23), "X"], dict.fromkeys(range(1, 23), 500_000))
    model = pcakit.fit(bed, 2, preset="genotypes")
    assert "autosomes=True, mind=0.1, geno=0.05, maf=0.01, prune=0.2, prune_window=200" in model.notes[0]
    assert model.n_samples == 270


@pytest.mark.parametrize("solver", ["gram", "krylov"])
def test_gaps_in_samples_that_are_left_out_do_not_reach_the_others(tmp_path, solver):
    calls = genotypes(100, 900).astype(float)
    calls[:6, ::4] = NAN
    table = pcakit.scan(write_trio(tmp_path / "a", calls), mind=0.1)
    model = pcakit.fit(sound := write_trio(tmp_path / "b", calls[6:]), 2)
    assert_allclose(pcakit.fit(table, 2, solver=solver).explained_variance, model.explained_variance, rtol=1e-4)
    assert_allclose(model.transform(table, unbiased=False), model.transform(sound))


def test_few_samples_are_not_pruned_by_chance(tmp_path):
    calls = np.random.default_rng(0).binomial(2, 0.4, (20, 2000))
    assert len(pcakit.fit(write_trio(tmp_path / "a", calls), 2, preset="genotypes").mean) > 1800


@pytest.mark.parametrize("joined", [False, True])
def test_an_eigenvec_from_a_vcf_takes_the_ids_of_a_fam(tmp_path, joined):
    text, fam = gzip.decompress((COHORT / "cohort.vcf.gz").read_bytes()).decode(), BED.with_suffix(".fam")
    for family, sample, *_ in map(str.split, fam.read_text().splitlines()) if joined else ():
        text = re.sub(rf"\t{sample}\b", f"\t{family}_{sample}", text, count=1)
    (vcf := tmp_path / "a.vcf").write_text(text)
    command("fit", BED, "-k", 2, "--plink-out", tmp_path / "bed", "--model", tmp_path / "m.pca")
    expected = pd.read_csv(tmp_path / "bed.eigenvec", sep="\t")
    for job in (["fit", vcf, "-k", 2], ["transform", tmp_path / "m.pca", vcf]):
        assert "add --fam" in command(*job, "--plink-out", tmp_path / "vcf").stderr
        assert "--fam" not in command(*job, "--plink-out", tmp_path / "vcf", "--fam", fam).stderr
        assert pd.read_csv(tmp_path / "vcf.eigenvec", sep="\t").iloc[:, :2].equals(expected.iloc[:, :2])
    (tmp_path / "few.fam").write_text("f1 id5 0 0 0 -9\n")
    assert (
        "lacks 119 samples" in command("fit", vcf, "--plink-out", tmp_path / "x", "--fam", tmp_path / "few.fam").stderr
    )
    assert "--plink-out" in command("fit", vcf, "--fam", fam).stderr


@pytest.mark.parametrize("is_backcross", [False, True])
def test_no_autosome_of_a_cross_is_taken_for_a_sex_chromosome(tmp_path, is_backcross):
    rng = np.random.default_rng(0)

    def gamete():
        return (rng.integers(2, size=(200, 1)) + np.cumsum(rng.random((200, 60)) < 0.01, axis=1)) % 2

    calls = np.hstack([gamete() + (0 if is_backcross else gamete()) for _ in range(19)]).astype(float)
    assert len(pcakit.fit(on_chromosomes(tmp_path / "a", calls, range(1, 20)), 2).mean) == 19 * 60


def test_the_preset_with_a_sample_sheet(tmp_path):
    bed = write_trio(tmp_path / "a", genotypes(100, 900).astype(float))
    (tmp_path / "l.csv").write_text("IID,site\n" + "".join(f"id{row},s{row % 2}\n" for row in range(100)))
    flags = "--preset", "genotypes", "-k", 2, "--labels", tmp_path / "l.csv", "--scores", tmp_path / "s.csv"
    assert command("fit", bed, *flags).exit_code == 0
    assert "site" in (tmp_path / "s.csv").read_text().splitlines()[0]
