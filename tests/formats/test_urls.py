"""Files in a store, which here is a web server on loopback, or fsspec's own in memory."""

import os
import zipfile

import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose
from PIL import Image

import pcakit
from tests.helpers import WINE, command

WINES = pd.read_csv(WINE)
VARIANCES = pcakit.fit(WINE, 3, scale=True).explained_variance


@pytest.mark.parametrize(
    "path", ["wine.csv", "wine.csv?signature=a/b", "parts", "parts/*/*.parquet", "x.zarr", "a b.xlsx"]
)
def test_a_url_gives_the_files_result(tmp_path, store, path):
    WINES.to_csv(tmp_path / "wine.csv", index=False)
    WINES.to_excel(tmp_path / "a b.xlsx", index=False)
    WINES.to_parquet(tmp_path / "parts", partition_cols=["cultivar"])
    zarr.save(str(tmp_path / "x.zarr"), WINES.select_dtypes("number").to_numpy())
    assert_allclose(pcakit.fit(f"{store}/{path}", 3, scale=True).explained_variance, VARIANCES)


def test_a_bed_brings_its_other_files(tmp_path, store):
    (tmp_path / "g.bed").write_bytes(b"\x6c\x1b\x01\x2f\xb0\xe2")
    (tmp_path / "g.bim").write_text("".join(f"1 v{i} 0 {i + 1} A G\n" for i in range(3)))
    (tmp_path / "g.fam").write_text("".join(f"0 {i} 0 0 1 -9\n" for i in range(4)))
    (tmp_path / "keep.txt").write_text("0.0\n1.0\n3.0\n")
    table, local = pcakit.scan(f"{store}/g.bed", keep=f"{store}/keep.txt"), pcakit.scan(tmp_path / "g.bed", remove="2")
    assert_allclose(pcakit.fit(table, 2).components, pcakit.fit(local, 2).components)


def test_outputs_and_models_in_a_store():
    memory = fsspec.filesystem("memory")
    memory.put_file(str(WINE), "t/wine.csv")
    assert command("fit", "memory://t/wine.csv", "--scale", "-k", 3, "--model", "memory://t/m.pca").exit_code == 0
    assert command("transform", "memory://t/m.pca", "memory://t/wine.csv", "-o", "memory://t/s.csv").exit_code == 0
    assert_allclose(pd.read_csv("memory://t/s.csv")[["PC1", "PC2", "PC3"]].var(), VARIANCES)
    assert "also an input" in command("fit", "memory://t/wine.csv", "--scores", "memory://t/wine.csv").stderr
    assert command("fit", "memory://t/wine.csv", "-k", 99, "--scores", "memory://t/never.csv").exit_code == 1
    assert not memory.exists("t/never.csv")


def test_a_url_is_not_the_local_path_that_it_resembles(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fsspec.filesystem("memory").put_file(str(WINE), "u/wine.csv")
    assert "also an input" in command("fit", "memory://u/wine.csv", "--scores", "memory://u//wine.csv").stderr
    if os.name != "nt":  # where no name has a colon
        (tmp_path / "memory:" / "u").mkdir(parents=True)
        assert command("fit", "memory://u/wine.csv", "--scores", "memory:/u/wine.csv").exit_code == 0


def test_errors_name_the_url_and_no_secret(tmp_path, store):
    WINES.to_csv(tmp_path / "wine.csv")
    secret = store.replace("://", "://me:hunter2@")
    said = command("fit", f"{secret}/absent.csv?token=hunter2").stderr
    assert f"'{store}/absent.csv'" in said
    done = command("fit", f"{secret}/wine.csv?token=hunter2", "--report", tmp_path / "r.html")
    assert done.stdout.startswith(f"{store}/wine.csv (")
    said += command("fit", WINE, "--scores", f"{secret}/scores.txt").output
    (tmp_path / "m.csv").write_text("a,b\n1,0.5\n0.5,1\n")
    said += command("fit", f"{secret}/m.csv", "--matrix", "correlation").output
    assert all(f"{store}/{name}" in said for name in ("scores.txt", "m.csv"))
    assert "hunter2" not in said + done.output + (tmp_path / "r.html").read_text("utf-8")
    assert "Protocol not known" in command("fit", "nowhere://a/b.csv").stderr


def test_a_group_of_arrays(tmp_path):
    zarr.save(str(path := tmp_path / "g.zarr"), a=np.eye(4), b=np.eye(5))
    with pytest.raises(pcakit.InputError, match="'a', 'b'"):
        pcakit.fit(path)
    assert pcakit.fit(pcakit.scan(path, sheet="b")).n_samples == 5


def test_labels_come_from_the_stores_folders(tmp_path, store):
    for level, name in enumerate(["A/0", "A/1", "B/0"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (3, 3), 40 * level).save(tmp_path / f"{name}.png")
    command("fit", f"{store}/*/*.png", "-k", 1, "--scores", tmp_path / "s.csv")
    scores = pd.read_csv(tmp_path / "s.csv", index_col=0)
    assert scores.folder.to_dict() == {"A/0.png": "A", "A/1.png": "A", "B/0.png": "B"}


def test_a_file_is_the_same_by_its_url(tmp_path):
    WINES.to_csv(path := tmp_path / "my wine.csv", index=False)
    assert pcakit.fit(path.as_uri(), 2).n_samples == 178
    assert "named twice" in command("fit", path, path.as_uri()).stderr
    for url in (path.as_uri(), f"local://{path}", f"simplecache::file://{path}"):
        assert command("fit", path, "--scores", url).exit_code == 1


def test_a_pattern_in_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "z.zip", "w") as archive:
        archive.write(WINE, "a.csv")
        archive.write(WINE, "b.csv")
    assert pcakit.fit(f"zip://*.csv::{(tmp_path / 'z.zip').as_uri()}", 2).n_samples == 356
