"""A folder or a pattern gives all its rows, or an error."""

import gzip
import lzma
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import pcakit
from tests.helpers import REFERENCE, command, counts

ROWS = pd.DataFrame(counts(60, 4), columns=list("abcd"))
needs_links = pytest.mark.skipif(os.name == "nt", reason="links need a privilege on Windows")


def write(folder, *names):
    """The rows, shared among these files."""
    for name, rows in zip(names, np.array_split(np.arange(60), len(names)), strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        ROWS.iloc[rows].to_parquet(folder / name, index=False)
    return folder


def assert_whole(data):
    model = pcakit.fit(data, 2)
    assert model.n_samples == 60
    assert_allclose(model.explained_variance, pcakit.fit(ROWS, 2).explained_variance)
    return model


@pytest.mark.parametrize(
    "name",
    [
        "20240101_120000_00012_abcde_bucket-00000",
        "part-00001-5f3a-c000",
        "part-00001-5f3a.c000.snappy",
        "b.parquet.gzip",
        "e5f3a9c1",
    ],
)
def test_parts_are_known_by_their_content(tmp_path, name):
    assert_whole(write(tmp_path / "mixed", "k=1/a.parquet", f"k=2/{name}"))
    assert_whole(write(tmp_path / "alone", name))


@pytest.mark.parametrize("name", ["part-00001-c000", "b.parquet.gzip", "000001_0"])
@pytest.mark.parametrize("content", [b"", b"\0" * 50])
def test_a_damaged_part_is_not_skipped(tmp_path, name, content):
    (write(tmp_path, "a.parquet") / name).write_bytes(content)
    with pytest.raises(pcakit.InputError, match="not a whole Parquet"):
        pcakit.fit(tmp_path)


def test_other_files_get_a_note(tmp_path):
    write(tmp_path, "a.parquet", "b.parquet")
    write(tmp_path, "a.parquet.backup", "_metadata")
    (tmp_path / "part-0.json").write_text("{}")
    (tmp_path / "README.md").write_text("The table")
    Image.new("L", (3, 3)).save(tmp_path / "plot.png")
    assert "Skipped 4 files beside the Parquet parts: 'README.md', 'a.parquet.backup'" in repr(assert_whole(tmp_path))


@needs_links
def test_a_linked_partition_is_read(tmp_path):
    write(tmp_path, "t/k=1/a.parquet", "archive/b.parquet")
    (tmp_path / "t/k=2").symlink_to(tmp_path / "archive")
    (tmp_path / "t/k=1/up").symlink_to(tmp_path / "t")
    assert_whole(tmp_path / "t")
    (tmp_path / "t/latest").symlink_to(tmp_path / "archive")
    with pytest.raises(pcakit.InputError, match="count twice"):
        pcakit.fit(tmp_path / "t")


@pytest.fixture(params=["t", "t/*/*.parquet", "t/**/*.parquet", "images"])
def two_folders(request, tmp_path):
    """What to read, and one of its folders."""
    write(tmp_path, "t/a/0.parquet", "t/b/0.parquet")
    for level, name in enumerate(["a/0", "a/1", "b/0"]):
        (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (3, 3), 40 * level).save(tmp_path / "images" / f"{name}.png")
    return tmp_path / request.param, tmp_path / request.param.split("/")[0] / "b"


def test_an_unreadable_folder_is_an_error(two_folders, monkeypatch):
    (data, locked), scandir = two_folders, os.scandir

    def refusing(folder):  # since permissions do not bind root
        if os.path.normpath(folder) == str(locked):
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", refusing)
    with pytest.raises(pcakit.InputError, match=r"Cannot read the folder .*Permission denied"):
        pcakit.fit(data)


@needs_links
def test_a_link_to_an_absent_disk_is_an_error(two_folders):
    data, folder = two_folders
    folder.with_name("c").symlink_to(folder.with_name("absent") / "c")
    with pytest.raises(pcakit.InputError, match="link to nothing"):
        pcakit.fit(data)


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/hoodie.properties", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("path", ["lake", "lake/t/k=1", "lake/t/k=1/a.parquet", "lake/t/*/*.parquet"])
def test_no_part_of_a_table_with_a_log_is_read(tmp_path, log, path):
    write(tmp_path, "lake/t/k=1/a.parquet")
    (tmp_path / "lake/t/metadata").mkdir()
    (tmp_path / "lake/t/metadata/samples.metadata.json").write_text("{}")
    assert_whole(tmp_path / path)
    (tmp_path / "lake/t" / log).parent.mkdir(exist_ok=True)
    (tmp_path / "lake/t" / log).write_text("{}")
    with pytest.raises(pcakit.InputError, match="rows that were deleted"):
        pcakit.fit(tmp_path / path)


VCF = REFERENCE / "cohort" / "cohort.vcf.gz"


def without_metadata(text):
    return text[text.index(b"#CHROM") :]


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.gvcf", bytes),
        ("a.txt", bytes),
        ("a.gz", gzip.compress),
        ("a.vcf.xz", lzma.compress),
        ("a.tsv", without_metadata),
    ],
)
def test_a_vcf_is_known_by_its_content(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(gzip.decompress(VCF.read_bytes())))
    assert_allclose(pcakit.fit(tmp_path / name, 2).components, pcakit.fit(VCF, 2).components)


def test_a_preset_filters_a_vcf_under_any_name(tmp_path):
    (tmp_path / "calls").write_bytes(VCF.read_bytes())
    for name, file in ("named", VCF), ("sniffed", tmp_path / "calls"):
        assert command("fit", file, "--preset", "genotypes", "-k", 2, "--plink-out", tmp_path / name).exit_code == 0
    for ending in ("eigenvec", "prune.in"):
        assert (tmp_path / f"sniffed.{ending}").read_text() == (tmp_path / f"named.{ending}").read_text()


@pytest.mark.starts_python
@pytest.mark.parametrize("file", [VCF, VCF.with_name("cohort.bcf")], ids=["vcf", "bcf"])
def test_genotypes_on_standard_input(file):
    content = gzip.decompress(file.read_bytes()) if file == VCF else file.read_bytes()
    said = subprocess.check_output([sys.executable, "-m", "pcakit", "fit", "-", "-k", "2"], input=content).decode()
    assert said.startswith("standard input (VCF): 120 rows")
