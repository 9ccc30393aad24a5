"""Every way to write a call is read, and every bad line of a VCF is named."""

import gzip
import io
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pcakit
from pcakit._formats.genotypes.vcf import read_vcf
from tests.samples.genotypes import COHORT, COLUMNS, HEADER, calls_of, vcf

GOOD = "1 5 v A G . . . GT 0/1 0/0 1/1"
NAN = np.nan
CALLS = {
    **{"0/0": 0, "0/1": 1, "1|0": 1, "1|1": 2, "./.": NAN, ".|1": NAN, "0/.": NAN, "0": 0, "1": 2, ".": NAN},
    **{"|0|1": 1, "/0/1": 1, "|1/1": 2, "/0|0": 0, "|1": 2, "/0": 0, "|.|.": NAN, "/./1": NAN, "|.": NAN},
}


def written(path, *lines, end="\n"):
    path.write_text(HEADER + COLUMNS + "\n".join(lines).replace(" ", "\t") + end)
    return path


@pytest.mark.parametrize("layout", ["{}", "{}:10,2:12", "7:{}"])
@pytest.mark.parametrize("run_bytes", [1, 1e6])
def test_every_spelling_of_a_call_in_every_place(tmp_path, tune, layout, run_bytes):
    tune(copied_cells=run_bytes)
    keys = {"{}": "GT", "{}:10,2:12": "GT:AD:DP", "7:{}": "DP:GT"}[layout]
    rows = [np.roll([call, "0/1", "1"], shift) for call in CALLS for shift in range(3)]
    records = [("G", " ".join([keys, *map(layout.format, row)])) for row in rows]
    table = pcakit.scan(vcf(tmp_path / "a.vcf", *records, header=HEADER.replace("4.2", "4.4")))
    assert_array_equal(calls_of(table).T, [[CALLS[call] for call in row] for row in rows])


BAD = {
    "1 5 v A G . . . GT 0/1 0/0": "11 fields where the header has 12",
    "1 5 v A G . . . GT 0/1 0/0 1/1 0/0": "13 fields",
    "1 5 v A G,T . . . GT 0/1 0/2": "11 fields",
    "1 5 v A G . . .": "8 fields",
    "nonsense": "1 field",
    "1 5 v A G . . . GT 0/1 x/y 1/1": "'x/y' for sample 'b', which is no genotype",
    "1 5 v A G . . . GT 0/1  1/1": "'' for sample 'b'",
    "1 5 v A G . . . GT 0/1 0/0 1/": "'1/' for sample 'c'",
    "1 5 v A G . . . GT -1/0 0/0 1/1": "'-1/0' for sample 'a'",
    "1 5 v A G . . . GT ||0|1 0/0 1/1": "for sample 'a'",
    "1 5 v A G . . . GT 0/1 0/10 1/1": "an allele that ALT lacks",
    "1 5 v A . . . . GT 0/0 0/1 0/0": "an allele that ALT lacks",
    "1 five v A G . . . GT 0/1 0/0 1/1": "'five' for its position",
    " 5 v A G . . . GT 0/1 0/0 1/1": "empty",
    "##fileformat=VCFv4.2": "a header line among the records",
}


@pytest.mark.parametrize("line", BAD)
@pytest.mark.parametrize("n_before", [0, 1, 2])
def test_a_bad_record_is_named_wherever_it_is(tmp_path, line, n_before):
    path = written(tmp_path / "a.vcf", *[GOOD] * n_before, line, *[GOOD] * (2 - n_before))
    with pytest.raises(pcakit.InputError, match=f"line {4 + n_before} .*{BAD[line]}"):
        pcakit.scan(path)


def test_the_last_line_needs_no_break_unless_it_looks_cut(tmp_path):
    assert calls_of(pcakit.scan(written(tmp_path / "a.vcf", GOOD, GOOD, end=""))).shape == (3, 2)
    with pytest.raises(pcakit.InputError, match="line 5 ends within a call"):
        pcakit.scan(written(tmp_path / "a.vcf", GOOD, GOOD[:-2], end=""))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("", "no #CHROM line"),
        (GOOD, "line 3 comes before the #CHROM line"),
        (COLUMNS.replace("\t", " "), "with tabs between"),
        (COLUMNS.replace("\tc", "\ta"), "the sample 'a' more than once"),
        (COLUMNS.partition("\tFORMAT")[0], "only sites"),
    ],
)
def test_a_bad_header(tmp_path, columns, message):
    (tmp_path / "a.vcf").write_text(HEADER + columns)
    with pytest.raises(pcakit.InputError, match=message):
        pcakit.scan(tmp_path / "a.vcf")


@pytest.mark.parametrize("kind", ["plain", "gzip", "bgzip", "bcf"])
@pytest.mark.parametrize("name", ["piped", "misnamed.gz"])
def test_the_content_counts_and_not_the_name(tmp_path, monkeypatch, kind, name):
    packed = (COHORT / "cohort.vcf.gz").read_bytes()
    plain = gzip.decompress(packed)
    content = {"plain": plain, "gzip": gzip.compress(plain), "bgzip": packed}.get(kind)
    (path := tmp_path / name).write_bytes(content or (COHORT / "cohort.bcf").read_bytes())
    assert_array_equal(read_vcf(str(path)).calls, read_vcf(str(COHORT / "cohort.bcf")).calls)
    path.write_bytes(path.read_bytes()[:-50])
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    with pytest.raises(pcakit.InputError, match=r"^'standard input' is not a whole VCF"):
        pcakit.scan("-")


@pytest.mark.slow
def test_a_bad_bcf_record_does_not_end_the_process(tmp_path):
    content = bytearray(gzip.decompress((COHORT / "cohort.bcf").read_bytes()))
    record = 9 + int.from_bytes(content[5:9], "little")
    calls = record + 8 + int.from_bytes(content[record : record + 4], "little")
    assert content[calls + 2] == 0x21  # two bytes for each sample, after GT's key
    content[calls + 2] = 0x27  # two letters
    (path := tmp_path / "a.bcf").write_bytes(content)
    done = subprocess.run([sys.executable, "-m", "pcakit", "fit", path], capture_output=True, text=True)
    assert "a.bcf' is a damaged BCF file" in done.stderr
