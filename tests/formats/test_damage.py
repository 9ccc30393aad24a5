"""Damaged, changing and oversized files get an error that names them: never a crash, a traceback or a hang."""

import bz2
import gzip
import os
import signal
import subprocess
import sys
import time
import warnings
import zipfile

import h5py
import numpy as np
import pandas as pd
import pyreadstat
import pytest

import pcakit
from benchmarks.workloads import genotypes, write_trio
from pcakit._base import trial
from pcakit._operator import Reader
from tests.helpers import command
from tests.samples.formats import WRITERS, X, frame
from tests.samples.text_files import SAME

PACKED = {
    "t.csv.gz": lambda path, x: path.write_bytes(gzip.compress(frame(x).write_csv().encode())),
    "t.csv.bz2": lambda path, x: path.write_bytes(bz2.compress(frame(x).write_csv().encode())),
}
#: More with PCAKIT_FUZZ=500.
ROUNDS = int(os.environ.get("PCAKIT_FUZZ", 12))


def damaged(content, rng):
    content, at = (
        bytearray(content),
        int(rng.choice([rng.integers(len(content)), rng.integers(min(200, len(content)))])),
    )
    at = len(content) - 1 - at if rng.random() < 0.3 else at
    marks = [b"\xff" * 8, b"\0" * 8, b'"', b"\n", b",", b"-", b"9" * 12, b"\r", b";\t |", rng.bytes(3)]
    piece, how = marks[rng.integers(len(marks))], rng.integers(5)
    content[at : [at, at + len(piece), at + len(piece), at + 40, None][how]] = piece if how < 3 else b""
    return bytes(content)


def fit_or_refuse(path, **reading):
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            model = pcakit.fit(table := pcakit.scan(path, **reading), 1)
            assert np.isfinite(model.explained_variance).all()
            assert len(model.transform(table)) == model.n_samples
    except pcakit.InputError:
        return None
    return model


@pytest.mark.parametrize("name", WRITERS | PACKED)
def test_damaged_copies(tmp_path, name):
    (WRITERS | PACKED)[name](path := tmp_path / name, X[:30])
    content, rng, expected = path.read_bytes(), np.random.default_rng(0), pcakit.fit(path, 1).explained_variance
    for _ in range(ROUNDS):
        path.write_bytes(damaged(content, rng))
        if (model := fit_or_refuse(path)) and name.endswith((".xlsx", ".gz", ".bz2", ".npz")):  # which have checksums
            assert model.explained_variance == expected


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.sampled
def test_damaged_text(request, tmp_path, is_large):
    if is_large:
        request.getfixturevalue("streamed")
    rng, texts, refused = np.random.default_rng(0), list(SAME.values()), 0
    for _ in range(6 * ROUNDS):
        content = "\n".join(texts[rng.integers(len(texts))][: rng.choice([3, 7, 999])]).encode()
        for _ in range(rng.integers(1, 4)):
            content = damaged(content, rng) or b"a"
        (tmp_path / "t.csv").write_bytes(content)
        reading = [{}, {}, {"transpose": True}, {"header": False}, {"n_rows": 4}, {"totals": True}, {"skip_rows": 1}]
        refused += fit_or_refuse(tmp_path / "t.csv", **reading[rng.integers(len(reading))]) is None
    assert 0 < refused < 6 * ROUNDS


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=X[:30], compression="gzip").attrs["note"] = "text"


OTHERS = {
    "t.h5": write_hdf5,
    "t.sav": lambda path: pyreadstat.write_sav(frame(X[:30]).to_pandas(), path),
    "t.dta": lambda path: pyreadstat.write_dta(frame(X[:30]).to_pandas(), path),
    "t.xpt": lambda path: pyreadstat.write_xport(frame(X[:30]).to_pandas(), path),
    "t.arff": lambda path: path.write_text("@relation r\n@attribute a real\n@attribute b {x}\n@data\n1,x\n2,x\n7,?\n"),
    "t.vec": lambda path: path.write_text("3 2\na 1 2\nb 3 1\nc 0.5 7\n"),
}


@pytest.mark.parametrize("name", OTHERS)
@pytest.mark.sampled
def test_damaged_copies_of_the_other_formats(tmp_path, name):
    OTHERS[name](path := tmp_path / name)
    content, rng = path.read_bytes(), np.random.default_rng(0)
    assert fit_or_refuse(path)
    for _ in range(ROUNDS // 6):
        path.write_bytes(damaged(content, rng))
        fit_or_refuse(path)
    path.write_bytes(content[: len(content) // 2])
    assert not fit_or_refuse(path)


@pytest.mark.parametrize("code", ["while True: pass", "import os; os.abort()", "import os; os._exit(1)"])
def test_a_reader_that_hangs_or_crashes_does_so_apart(tmp_path, monkeypatch, code):
    monkeypatch.setattr(trial, "_SECONDS", 1)
    monkeypatch.setattr("pcakit._formats.cells.hdf5._TRIAL", code)
    write_hdf5(tmp_path / "t.h5")
    with pytest.raises(pcakit.InputError, match=r"t\.h5' is a damaged HDF5 file"):
        pcakit.fit(tmp_path / "t.h5")


BUSY = """
import time
kept = []
while time.process_time() < 1.5:
    {step}
    sum(range(200_000))
"""


@pytest.mark.slow
@pytest.mark.parametrize("step", ["open(path, 'rb').read()", "kept.append(b'x' * 200_000)"])
def test_a_slow_reader_is_left_alone_while_it_makes_progress(tmp_path, monkeypatch, step):
    monkeypatch.setattr(trial, "_SECONDS", 0.3)
    (path := tmp_path / "t").write_bytes(bytes(100_000))
    trial.try_apart(BUSY.format(step=step), path, "t", "SPSS")


@pytest.mark.skipif(sys.platform != "linux", reason="progress is not seen everywhere")
def test_a_reader_that_makes_no_progress_is_ended_however_large_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(trial, "_SECONDS", 0.3)
    (path := tmp_path / "t").touch()
    with pytest.raises(pcakit.InputError, match="damaged SPSS"):
        trial.try_apart(BUSY.format(step="pass"), path, "t", "SPSS", cells=10**9)


def test_a_reader_that_goes_in_circles_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(trial, "_SECONDS", 0.5)
    (path := tmp_path / "t").write_bytes(b"x")
    with pytest.raises(pcakit.InputError, match="damaged SPSS"):
        trial.try_apart("while True: open(path, 'rb').read()", path, "t", "SPSS")


@pytest.mark.skipif(sys.platform != "linux", reason="memory is not limited everywhere")
def test_a_readers_memory_follows_what_the_file_can_hold(tmp_path, monkeypatch):
    (path := tmp_path / "t").write_bytes(b"x")
    monkeypatch.setattr(trial, "_BYTES", 1e8)
    monkeypatch.setattr(trial, "memory_limit", lambda: 1e9)
    with pytest.raises(pcakit.InputError, match="damaged SPSS"):
        trial.try_apart("bytes(300_000_000)", path, "t", "SPSS")
    trial.try_apart("bytes(300_000_000)", path, "t", "SPSS", cells=10**7)
    with pytest.raises(pcakit.InputError, match="of memory that this machine has"):
        trial.try_apart("bytes(3_000_000_000)", path, "t", "SPSS", cells=10**8)


@pytest.mark.slow
def test_a_well_compressed_zsav_is_not_called_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(trial, "_SECONDS", 0.5)
    monkeypatch.setattr(trial, "_BYTES", 3e8)
    answers = np.tile(np.random.default_rng(0).integers(1, 6, (10, 20)).astype(float), (50_000, 1))
    pyreadstat.write_sav(pd.DataFrame(answers).add_prefix("q"), path := tmp_path / "t.zsav", compress=True)
    assert path.stat().st_size < answers.size / 100
    np.testing.assert_allclose(pcakit.fit(path, 1).mean, answers[:10].mean(axis=0))


@pytest.mark.parametrize("last", ["4,5", "4.5.6", "4 5", "1e", "4.5E", "x"])
@pytest.mark.parametrize("end", ["", "\r", "\0"])
def test_matrix_market_entries(tmp_path, last, end):
    head = "%%MatrixMarket matrix coordinate real general\n%\n3 2 3\n1 1 1.5\n2 2 2\n3 1 "
    (path := tmp_path / "t.mtx").write_text(head + last + end)
    with pytest.raises(pcakit.InputError, match=r"t\.mtx', line 6"):
        pcakit.fit(path)
    path.write_text(head + "4.5D2" + end)
    assert pcakit.fit(path).mean[0] == pytest.approx(451.5 / 3)


@pytest.mark.parametrize("shape", ["(-5, 12)", "(300, -1)", "(9999999999999, 0)", "(99999999999, 99999)"])
def test_impossible_sizes(tmp_path, shape):
    np.save(path := tmp_path / "t.npy", X)
    path.write_bytes(path.read_bytes().replace(b"(300, 12), }" + b" " * 20, f"{shape}, }}".ljust(32).encode()))
    with pytest.raises(pcakit.InputError, match=r"t\.npy"):
        pcakit.fit(path)


@pytest.mark.parametrize("change", ["shortened", "rewritten"])
@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.feather", "t.npy", "t.bed"])
def test_a_file_that_changes_between_passes(tmp_path, streamed, monkeypatch, name, change):
    def write(x):
        return (
            write_trio(tmp_path / "t", genotypes(30, 40, int(x[1, 1]))) if name == "t.bed" else WRITERS[name](path, x)
        )

    def after_a_pass(*given):
        found = one_pass(*given)
        os.truncate(path, 200) if change == "shortened" else write(100 * x)
        return found

    path, one_pass, x = tmp_path / name, Reader._pass, np.where(X[0, 0] == X, np.nan, X)
    write(x)
    monkeypatch.setattr(Reader, "_pass", after_a_pass)
    with pytest.raises(pcakit.InputError, match=f"{name}' changed while"):
        pcakit.fit(path, 2, missing="mean", solver="covariance")


def test_limits(tmp_path, tune):
    tune(line_bytes=400_000)
    (tmp_path / "line.gz").write_bytes(gzip.compress(b"1," * 500_000))
    WRITERS["t.xlsx"](tmp_path / "t.xlsx", X[:3])
    with zipfile.ZipFile(tmp_path / "t.xlsx", "a", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/more.xml", b"<t>" + b"a" * 3_000_000 + b"</t>")
    for name, message in ("line.gz", "a line of more than"), ("t.xlsx", "a cell of more than"):
        with pytest.raises(pcakit.InputError, match=f"{name}' has {message}"):
            pcakit.fit(tmp_path / name)


def test_long_runs_of_blank_lines(tmp_path):
    blank = b"\n" * 600_000
    (tmp_path / "t.gz").write_bytes(gzip.compress(blank + b"a,b\n1,2\n4,1\n" + blank + b"7,3\n" + blank))
    assert pcakit.fit(tmp_path / "t.gz", memory="1MB").mean.tolist() == [4, 2]


@pytest.mark.parametrize("name", ["t.gz", "t.bin", "t.dat"])
def test_an_unknown_binary_file_is_called_so(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(X.tobytes()) if name == "t.gz" else X.tobytes())
    said = command("fit", tmp_path / name).stderr
    assert "is a binary file" in said
    assert "encoding" not in said


FORKED = """
import multiprocessing, sys, pcakit._base.fork
pcakit._base.fork._PATIENCE = 1
def fit(path):
    try:
        return pcakit.fit(path, 1).n_samples
    except pcakit.InputError as error:
        return error
fit(sys.argv[1])
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.map(fit, sys.argv[1:]), sep="\\n")
"""


@pytest.mark.slow
def test_a_forked_worker_reads_or_says_why_not(tmp_path):
    paths = [tmp_path / name for name in ("t.csv", "t.parquet", "t.npy")]
    for path in paths:
        WRITERS[path.name](path, X)
    done = subprocess.run([sys.executable, "-c", FORKED, *paths], capture_output=True, text=True, timeout=60)
    text, *others = done.stdout.splitlines()
    assert text == "300" or "get_context('spawn')" in text
    assert others == ["300", "300"]


def test_a_hang_up_leaves_no_drafts(tmp_path):
    arguments = [sys.executable, "-m", "pcakit", "fit", "-", "--scores", tmp_path / "scores.csv"]
    with subprocess.Popen(
        arguments, stdin=subprocess.PIPE, preexec_fn=lambda: signal.signal(1, signal.SIG_DFL)
    ) as running:
        while not os.listdir(tmp_path) and running.poll() is None:
            time.sleep(0.02)
        time.sleep(0.1)
        running.send_signal(signal.SIGHUP)
        assert running.wait(30) == 128 + signal.SIGHUP
    assert not os.listdir(tmp_path)
