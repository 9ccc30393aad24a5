"""The benchmarks' own machinery: the file of results, the residual, the serial share, and tiny runs of each command."""

import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.decomposition import TruncatedSVD

from benchmarks import floor, measure, peers, results, run, serial, sweep, threads, workloads
from benchmarks.results import Table
from benchmarks.workloads import Workload, cached, cached_bed, dense, hashed_text
from pcakit._base import Workers, using_threads
from tests.helpers import ROOT


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    """The file of results, in a setting where the benchmarks are quick and write nowhere else."""
    path = tmp_path / "results.md"
    monkeypatch.setenv("BENCH_RESULTS", str(path))
    monkeypatch.setattr(results, "_commit", lambda: "abc")
    monkeypatch.setattr(workloads, "CACHE", tmp_path / "inputs")
    monkeypatch.setattr(measure, "PAUSE", 0)
    monkeypatch.setattr(measure, "TURN", 0)
    monkeypatch.setattr(floor, "gemm_rate", lambda dtype: 1e11)
    monkeypatch.setattr(floor, "bandwidth", lambda: 1e10)
    return path


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs a benchmark with these arguments, and returns what it printed."""

    def run_main(module, *arguments):
        monkeypatch.setattr(module, "require_kernels", lambda: None)
        monkeypatch.setattr(sys, "argv", ["benchmark", *map(str, arguments)])
        module.main()
        return capsys.readouterr().out

    return run_main


def times(**options):
    return Table("Times", ["name"], ["time"], **options)


def rows_of(table):
    return [tuple(row[column] for column in ("name", "time", "commit")) for row in table.rows]


def test_a_table_leaves_the_rest_of_the_file_as_it_is(saved):
    before = (ROOT / "benchmarks" / "results.md").read_text(encoding="utf-8")
    saved.write_text(before, encoding="utf-8")
    Table("Files", ["file"], ["time"], device="nowhere").add("a", 1)
    after = saved.read_text(encoding="utf-8")
    start = after.rindex("### ", 0, after.index(", nowhere"))
    end = after.index("## Files in bounded memory")
    assert after[:start] + after[end:] == before


def test_a_partial_run_replaces_only_its_rows_and_says_their_commit(saved, monkeypatch):
    first = times()
    first.add("b", 1)
    first.add("c", 2)
    assert "commit" not in saved.read_text()
    monkeypatch.setattr(results, "_commit", lambda: "def")
    second = times(merge=True, order="abc")
    second.add("c", 3)
    second.add("a", 4)
    assert rows_of(times(merge=True)) == [("a", "4", "def"), ("b", "1", "abc"), ("c", "3", "def")]
    times().add("d", 5)
    assert rows_of(times(merge=True)) == [("d", "5", "def")]


def test_kernel_classes_stand_side_by_side_but_processors_do_not_mix(monkeypatch):
    times().add("a", 1)
    with monkeypatch.context() as patch:
        patch.setattr(results, "_kernels", SimpleNamespace(name="another"))
        times().add("a", 2)
    assert rows_of(times(merge=True)) == [("a", "1", "abc")]
    monkeypatch.setattr(results, "_processor", lambda: "another")
    assert times(merge=True).rows == []


def test_nothing_is_saved_unless_a_file_is_named(saved, monkeypatch, capsys):
    monkeypatch.setenv("BENCH_RESULTS", "")
    times(merge=True).add("a", 1)
    assert "| a | 1 |" in capsys.readouterr().out
    assert not saved.exists()


@pytest.mark.parametrize("seconds", [3.6e-7, 2.25e-4, 9.999e-4, 0.9999, 13.38])
def test_a_time_is_read_back_to_three_digits(seconds):
    assert results.seconds_in(results.duration(seconds)) == pytest.approx(seconds, rel=5e-3)


def test_truncated_svd_is_judged_on_the_uncentred_problem():
    data = hashed_text(200, 2**12, 300)
    pairs = peers.uncentred_pairs(TruncatedSVD(3, algorithm="arpack").fit(data), 200)
    assert measure.residual(data, *pairs, centred=False) < 1e-10
    assert measure.residual(data, *pairs) > 1e-2


def test_a_cached_input_is_the_one_that_was_made():
    for _ in range(2):
        assert np.array_equal(cached(dense, 20, 3, "f4"), dense(20, 3, "f4"))
        assert (cached(hashed_text, 20, 64, 30) != hashed_text(20, 64, 30)).nnz == 0
    assert len(list(workloads.CACHE.iterdir())) == 2


def test_each_moment_is_serial_or_lapack_or_in_a_lane(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(serial, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def work(_, seconds):
        clock.now += seconds

    def fit():
        with Workers(2, limit_blas=True) as workers:
            work(None, 1)
            workers.deal([2], [None, None], work)
            workers.deal([10, 20, 30], [None, None], work)
            with workers.lapack(100_000):
                work(None, 8)
            with workers.lapack(2):
                work(None, 4)

    ledger = serial.lane_by_lane(fit, threads=2)
    assert ledger.seconds == {serial.SERIAL: 7, serial.LAPACK: 8, serial.DEALT: 60}
    assert ledger.longest_path == 7 + 8 + 40
    assert ledger.shortest_path == 7 + 4 + 40


def test_the_sweep_lists_only_real_losses():
    columns = ("data", "over our best", "scikit-learn over ours", "accurate")
    cases = [("won", "1.30", "1.00", "yes"), ("rough", "1.00", "0.50", "no"), ("lost", "1.31", "0.99", "yes")]
    rows = [dict(zip(columns, case, strict=True), k="2", chosen="gram", best="krylov") for case in cases]
    text = sweep.losses(rows)
    assert text.count("in 1 of 3 cases") == 2
    assert text.count("- lost") == text.count("\n- ") == 2


@pytest.mark.slow
@pytest.mark.filterwarnings("default")
def test_bench_runs_in_pieces_and_summarises_them_all(command, monkeypatch, tmp_path):
    monkeypatch.setitem(workloads.WORKLOADS, "sentences", Workload(partial(dense, 200, 20, "f4"), 5))
    monkeypatch.setitem(workloads.WORKLOADS, "many", Workload(partial(dense, 300, 30, "f4"), 5))
    monkeypatch.setitem(workloads.WORKLOADS, "hashed", Workload(partial(hashed_text, 200, 2**12, 300), 3))
    command(run, "hashed", "many", "--repeats", 1)
    assert "Serving one row" in command(run, "cancer", "serving", "--default-only", "--repeats", 1)
    lines = command(run, "summary", "--chart", tmp_path / "chart.png").splitlines()
    assert [line.split()[1] for line in lines[-3:]] == ["cancer", "many", "hashed"]
    assert (tmp_path / "chart.png").exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("default")
def test_bench_reads_genotypes_from_their_file(command, monkeypatch):
    pytest.importorskip("bed_reader")
    monkeypatch.setitem(workloads.WORKLOADS, "genotypes-10", Workload(partial(cached_bed, 100, 2_000), 10))
    printed = command(run, "genotypes-10", "--repeats", 1)
    (ours,) = [line for line in printed.splitlines() if "| genotypes-10 | pcakit |" in line]
    assert "| yes |" in ours


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="--where needs a timer's signal")
def test_bench_threads_runs(command, saved):
    with using_threads(2):
        assert "× on 2 |" in command(threads, "small", "--repeats", 1)
    before = saved.read_bytes()
    assert serial.SERIAL in command(threads, "sentences", "--where", "--repeats", 1).splitlines()[0]
    assert saved.read_bytes() == before


@pytest.mark.slow
@pytest.mark.filterwarnings("default")
def test_bench_sweep_ends_with_its_counts(command, saved):
    assert command(sweep, "--only", "1,000 × 20 ").count("of 6 cases") == 2
    assert saved.read_text(encoding="utf-8").count("of 6 cases") == 2
