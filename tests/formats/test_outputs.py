"""Scores, loadings and models out; and nothing lost when that fails."""

import errno
import io
import json
import os
import pickle
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import pcakit
from pcakit._formats.tables.text import TextTable
from tests.helpers import REFERENCE, WINE, command

ARRESTS = REFERENCE / "usarrests.csv"
READERS = {
    "csv": pl.read_csv,
    "tsv": lambda path: pl.read_csv(path, separator="\t"),
    "parquet": pl.read_parquet,
    "xlsx": pl.read_excel,
}


@pytest.mark.parametrize("extension", [*READERS, "npy"])
def test_fit_transform_reconstruct(tmp_path, extension):
    scores, loadings, again, rebuilt = (tmp_path / f"{name}.{extension}" for name in "slar")
    saved, source = tmp_path / "model.pca", pd.read_csv(ARRESTS).assign(region=list("NSEWX") * 10)
    source.to_csv(tmp_path / "in.csv", index=False)
    flags = ["--scale", "--exclude", "UrbanPop", "--scores", scores, "--loadings", loadings, "--model", saved]
    assert command("fit", tmp_path / "in.csv", *flags).exit_code == 0
    model = pcakit.load(saved)
    expected = model.transform(source).to_numpy()
    source.iloc[:, [0, 5, 4, 3, 2, 1]].assign(extra=1.5).to_csv(tmp_path / "new.csv", index=False)
    printed = command("transform", saved, tmp_path / "new.csv", "-o", again, "-k", 2).stdout
    assert "Kept 100 scores for 150 numbers" in printed
    assert f"lose {model.explained_variance_ratio[2]:.1%}" in printed
    assert command("reconstruct", saved, scores, "-o", rebuilt).exit_code == 0
    variables = ["Murder", "Assault", "Rape"]
    if extension == "npy":
        assert_allclose(np.load(scores), expected)
        assert_allclose(np.load(loadings), model.loadings)
        assert_allclose(np.load(rebuilt), source[variables])
        return
    read = READERS[extension]
    assert read(scores).columns == ["State", "PC1", "PC2", "PC3", "UrbanPop", "region"]
    assert read(scores).row(1)[4:] == (48, "S")
    assert_allclose(read(scores)[:, 1:4], expected)
    assert_allclose(read(again)[:, 1:3], expected[:, :2])
    assert read(again).columns == ["State", "PC1", "PC2", "region", "UrbanPop"]
    assert read(loadings)["variable"].to_list() == variables
    assert_allclose(read(loadings)[:, 1:], model.loadings)
    assert_allclose(read(rebuilt)[variables], source[variables])
    assert read(rebuilt)["State"].to_list() == source.State.tolist()


def test_reconstruct_from_fewer_whitened_scores(tmp_path):
    model = pcakit.fit(WINE, 5, scale=True)
    model.save(tmp_path / "m")
    command("transform", tmp_path / "m", WINE, "-o", tmp_path / "s.csv", "-k", 2, "--whiten")
    result = command("reconstruct", tmp_path / "m", tmp_path / "s.csv", "-o", "-", "--whiten")
    two = model.truncate(2)
    assert_allclose(pd.read_csv(io.StringIO(result.stdout)).iloc[:, :13], two.inverse_transform(two.transform(WINE)))
    assert "lose 44.6%" in result.stderr


def test_absent_columns_are_named(tmp_path):
    pcakit.fit(WINE).save(tmp_path / "m")
    pd.read_csv(WINE).drop(columns=["ash", "hue"]).to_csv(tmp_path / "new.csv", index=False)
    result = command("transform", tmp_path / "m", tmp_path / "new.csv", "-o", tmp_path / "s.csv")
    assert result.exit_code == 1
    assert "'ash', 'hue'" in result.stderr
    assert sorted(os.listdir(tmp_path)) == ["m", "new.csv"]


def test_out_from_a_frame(tmp_path):
    frame = pd.read_csv(ARRESTS, index_col=0).assign(seen=pd.Timestamp("2024-03-01"), mixed=[1, "a"] * 25)
    model = pcakit.fit(frame, 1)
    assert model.transform(frame, out=tmp_path / "s.csv") is None
    written = pl.read_csv(tmp_path / "s.csv")
    assert written.columns == ["State", "PC1", "seen", "mixed"]
    assert_allclose(written["PC1"], model.transform(frame)["PC1"])


def test_text_never_becomes_a_formula(tmp_path):
    risky = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)"]
    pd.DataFrame({"=name": risky, "=a": [1, 2, 4, 3], "b": [-1, 5, 2, 2]}).to_csv(tmp_path / "in.csv", index=False)
    for extension in ("csv", "xlsx"):
        flags = ["--scores", tmp_path / f"s.{extension}", "--loadings", tmp_path / f"l.{extension}"]
        assert command("fit", tmp_path / "in.csv", *flags).exit_code == 0
    assert pl.read_csv(tmp_path / "s.csv")["'=name"].to_list() == [f"'{text}" for text in risky]
    assert pl.read_csv(tmp_path / "l.csv")["variable"].to_list() == ["'=a", "b"]
    assert pl.read_excel(tmp_path / "s.xlsx")["=name"].to_list() == risky
    with zipfile.ZipFile(tmp_path / "s.xlsx") as book:
        assert b"<f>" not in book.read("xl/worksheets/sheet1.xml")


def test_bad_outputs_are_refused_before_the_input_is_read(tmp_path):
    broken = tmp_path / "in.csv"
    broken.write_text("a,b\n1\n")
    (tmp_path / "link.csv").symlink_to(broken)
    (tmp_path / "folder.csv").mkdir()
    for flags, message in [
        (["--scores", tmp_path / "absent" / "s.csv"], "Cannot write"),
        (["--scores", tmp_path / "folder.csv"], "Cannot write"),
        (["--scores", tmp_path / "s.doc"], "not known"),
        (["--model", broken], "also an input"),
        (["--loadings", tmp_path / "link.csv"], "also an input"),
        (["--scores", tmp_path / "s.csv", "--loadings", tmp_path / "s.csv"], "two outputs"),
    ]:
        result = command("fit", broken, *flags)
        assert result.exit_code == 1
        assert message in result.stderr
    assert sorted(os.listdir(tmp_path)) == ["folder.csv", "in.csv", "link.csv"]


def test_too_many_rows_for_a_sheet(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((1_048_576, 2), "u1"))
    assert "holds 1,048,575 rows" in command("fit", tmp_path / "x.npy", "--scores", tmp_path / "s.xlsx").stderr


@pytest.fixture
def big_job(tmp_path):
    frame = pl.DataFrame(np.random.default_rng(0).random((20_000, 3)))
    frame.write_csv(tmp_path / "in.csv")
    pcakit.fit(frame).save(tmp_path / "m")
    return ["transform", tmp_path / "m", tmp_path / "in.csv", "--memory", "2MB", "-o"]


def assert_untouched(path):
    assert path.read_text() == "precious"
    assert sorted(os.listdir(path.parent)) == ["in.csv", "m", path.name]


@pytest.mark.parametrize("extension", [*READERS, "npy"])
def test_a_late_bad_row_leaves_the_output_untouched(tmp_path, big_job, extension):
    with (tmp_path / "in.csv").open("a") as file:
        file.write("1,oops,3\n")
    (out := tmp_path / f"s.{extension}").write_text("precious")
    assert "line 20002" in command(*big_job, out).stderr
    assert_untouched(out)


@pytest.mark.parametrize("extension", ["csv", "parquet", "xlsx", "npy"])
@pytest.mark.sampled
def test_a_full_disk_leaves_the_output_untouched(tmp_path, big_job, extension):
    (out := tmp_path / f"s.{extension}").write_text("precious")
    code = "import resource as r, pcakit._cli as c; r.setrlimit(r.RLIMIT_FSIZE, (99_999, 99_999)); c.main()"
    result = subprocess.run([sys.executable, "-B", "-c", code, *big_job, out], capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    assert "Cannot write" in result.stderr
    assert_untouched(out)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_the_output_untouched(tmp_path, big_job, stop):
    (out := tmp_path / "s.csv").write_text("precious")
    arguments = [sys.executable, "-m", "pcakit", "transform", tmp_path / "m", "-", "-o", out]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(b"1,2,3\n" * 100_000)  # returns once the command is reading, with its draft open
        process.stdin.flush()
        process.send_signal(stop)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 128 + stop
    assert_untouched(out)


def test_progress_goes_to_stderr(tmp_path):
    result = command("fit", WINE, "--progress", "--json", "--scores", tmp_path / "s.csv")
    assert "Fitting" in result.stderr
    assert json.loads(result.stdout)["n_samples"] == 178


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_dropped_rows_keep_their_place(tmp_path, extension):
    (tmp_path / "in.csv").write_text("a,b\n1,2\n3,\n4,1\n2,7\n")
    scores, saved = tmp_path / f"s.{extension}", tmp_path / "m"
    command("fit", tmp_path / "in.csv", "--missing", "drop", "--scores", scores, "--model", saved)
    command("reconstruct", saved, scores, "-o", tmp_path / "r.npy")
    assert_allclose(np.load(tmp_path / "r.npy"), [[1, 2], [np.nan, np.nan], [4, 1], [2, 7]])


def test_a_file_on_standard_input_is_not_overwritten(tmp_path):
    (path := tmp_path / "in.csv").write_bytes(WINE.read_bytes())
    with path.open() as file:
        result = subprocess.run(
            [sys.executable, "-m", "pcakit", "fit", "-", "--scores", path], stdin=file, capture_output=True
        )
    assert b"also an input" in result.stderr
    assert path.read_bytes() == WINE.read_bytes()


@pytest.mark.parametrize("flags", [[], ["--weights", "ash"], ["--top-variable", "4"], ["--solver", "krylov"]], ids=str)
@pytest.mark.parametrize("has_room", [True, False])
@pytest.mark.sampled
def test_outputs_do_not_parse_the_text_again(streamed, monkeypatch, tmp_path, flags, has_room):
    def written(folder):
        folder.mkdir()
        outputs = "--scores", folder / "scores.csv", "--outliers", folder / "outliers.csv"
        assert command("fit", WINE, "-k", 2, "--scale", *flags, *outputs).exit_code == 0
        return [path.read_text() for path in sorted(folder.iterdir())]

    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(TextTable, "is_text", False)
        expected = written(tmp_path / "reparsed")
    reads, chunks = [], TextTable.chunks
    monkeypatch.setattr(TextTable, "chunks", lambda self, *given: reads.append(given) or chunks(self, *given))
    if not has_room:
        monkeypatch.setattr(pickle, "dump", full_disk)
    assert written(tmp_path / "kept") == expected
    n_whole_reads = sum(len(variables) > 0 for variables, *_ in reads) - 1  # beside a look at the first rows
    assert (n_whole_reads == 1) == has_room


def test_the_summary_counts_only_rows_with_scores_and_sees_missing_labels(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b,c,kind\n1,2,4,x\n2,,1,y\n3,5,2,\n4,1,9,x\n0,1,1,y\n")
    flags = "-k", 2, "--missing", "drop", "--model", tmp_path / "m.pca"
    assert "Kept 8 scores for 12 numbers" in command("fit", path, *flags, "--scores", tmp_path / "s.csv").stdout
    assert "Kept 8 scores" in command("transform", tmp_path / "m.pca", path, "-o", tmp_path / "n.csv").stdout
    assert "no missing numbers" in command("fit", path, "--exclude", "b", "--categorical", "kind").stdout
