"""Containers, clusters and Windows, as far as Linux can show them."""

import gc
import io
import math
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_array_equal

import pcakit
from pcakit._base import machine
from tests.helpers import WINE, command

UNLIMITED = 9223372036854771712
LAYOUTS = {
    "a container": ("0::/", {"memory.max": 2e8, "cpu.max": "150000 100000"}, 2e8, 2),
    "Slurm": (
        "0::/slurm/job_1/step_0",
        {"slurm/job_1/step_0/memory.max": "max", "slurm/job_1/memory.max": 3e8, "slurm/memory.max": 5e8}
        | {"slurm/job_1/step_0/cpu.max": "max 100000", "slurm/cpu.max": "50000 100000"},
        3e8,
        1,
    ),
    "version 1": (
        "5:memory:/a:b/c\n3:cpu,cpuacct:/a:b\n2:cpuset:/other\n1:name=systemd:/\n0::/",
        {"memory/memory.limit_in_bytes": UNLIMITED, "memory/a:b/c/memory.limit_in_bytes": 1e8}
        | {"cpu/a:b/cpu.cfs_quota_us": 300000, "cpu/a:b/cpu.cfs_period_us": 100000}
        | {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000},
        1e8,
        3,
    ),
    "Docker, version 1": ("5:memory:/docker/abc", {"memory/memory.limit_in_bytes": 4e8}, 4e8, math.inf),
    "no groups": (None, {}, psutil.virtual_memory().total, math.inf),
}


@pytest.mark.skipif(os.name == "nt", reason="A name has a colon")
@pytest.mark.parametrize(("groups", "files", "memory", "cores"), LAYOUTS.values(), ids=LAYOUTS)
def test_limits(tmp_path, groups, files, memory, cores):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{file}": files[file] for file in files}}.items():
        if text is not None:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text if isinstance(text, str) else int(text)}\n")
    assert (machine.memory_limit(tmp_path), machine.cpu_quota(tmp_path)) == (memory, cores)


def test_a_quota_limits_the_threads(monkeypatch):
    monkeypatch.setattr(machine, "cpu_quota", lambda: 1)
    assert pcakit._base.default_threads() == 1


@pytest.mark.parametrize("encoding", ["cp1252", "cp932", "ascii"])
def test_printing_without_unicode(monkeypatch, encoding):
    table = pd.read_csv(WINE).iloc[:, 1:4].set_axis(["é", "δ", "😀"], axis=1)
    model = pcakit.fit(table, 2, scale=True)
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding))
    print(model, pcakit.stats.rotate(model), pcakit.explain(model), flush=True)
    assert all(text in stream.buffer.getvalue() for text in (b"178 rows x 3", b"####", b"\\U0001f600", b"lambda"))


def test_reading_without_preadv(tmp_path, streamed, monkeypatch):
    np.save(path := tmp_path / "x.npy", np.random.default_rng(0).normal(size=(900, 7)))
    expected = pcakit.fit(path, 2).components
    monkeypatch.delattr(os, "preadv", raising=False)
    assert_array_equal(pcakit.fit(path, 2).components, expected)


def held(folder):
    process = psutil.Process()
    return [file.path for file in (*process.open_files(), *process.memory_maps()) if Path(file.path).parent == folder]


@pytest.mark.skipif(sys.platform == "darwin", reason="psutil cannot list maps there")
@pytest.mark.parametrize("ending", ["csv", "parquet", "feather", "xlsx", "npy", "npz", "bed", "h5"])
def test_no_file_is_held_once_a_call_returns(tmp_path, streamed, ending):
    """Windows could neither replace nor delete it."""
    x, path = np.random.default_rng(0).integers(3, size=(200, 8)), tmp_path / f"x.{ending}"
    table = pd.DataFrame(x + 0.5).add_prefix("v")
    if ending == "bed":
        path.write_bytes(
            b"\x6c\x1b\x01" + (np.array([3, 2, 0])[x.T].reshape(8, -1, 4) @ 4 ** np.arange(4)).astype("u1").tobytes()
        )
        path.with_suffix(".bim").write_text("".join(f"1 v{i} 0 {i + 1} A G\n" for i in range(8)))
        path.with_suffix(".fam").write_text("".join(f"0 s{i} 0 0 1 -9\n" for i in range(200)))
    elif ending == "h5":
        with pytest.importorskip("h5py").File(path, "w") as file:
            file["x"] = x
    elif ending in ("npy", "npz"):
        (np.save if ending == "npy" else np.savez)(path, x)
    else:
        getattr(table, f"to_{ending.replace('xlsx', 'excel')}")(path, **{"index": False} if ending[0] in "cx" else {})
    gc.disable()
    try:
        model = pcakit.fit(path, 2)
        assert not held(tmp_path)
        model.save(tmp_path / "m.pca")
        pcakit.load(tmp_path / "m.pca").transform(path, out=tmp_path / "scores.csv")
        assert not held(tmp_path)
    finally:
        gc.enable()


def test_standard_input_is_closed_before_it_is_read(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(WINE.read_bytes())))
    table = pcakit.scan("-")
    folder = table.origin.request.files._spools["-"].path.parent
    assert not held(folder)
    assert pcakit.fit(table, 2).n_samples == 178
    del table
    gc.collect()
    assert not folder.exists()


def test_an_output_that_cannot_be_replaced(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(os, "replace", refuse)
    assert "no program has it open" in command("fit", WINE, "--scores", tmp_path / "s.csv").stderr
    assert not list(tmp_path.iterdir())
