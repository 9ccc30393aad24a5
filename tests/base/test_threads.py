import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (so that its BLAS is there from the start)
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import pcakit
from pcakit._base.threads import Workers
from tests.helpers import SOLVERS, WINE, assert_promises, command


@pytest.mark.parametrize("n_rows", [600, 900])
def test_concurrent_fits_agree_and_leave_blas_as_it_was(n_rows):
    x = np.random.default_rng(0).standard_normal((n_rows, 300))
    alone = {solver: pcakit.fit(x, 3, solver=solver) for solver in SOLVERS}
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        failing = pool.submit(pcakit.fit, x * np.inf)
        together = list(pool.map(lambda solver: pcakit.fit(x, 3, solver=solver), SOLVERS * 2))
    assert isinstance(failing.exception(), pcakit.InputError)
    assert threadpool_info() == before
    for model in together:
        assert_promises(model, x)
        if n_rows < 700:  # from that order on, the Gram solver raises BLAS's threads for all: see docs/accuracy.md
            assert_array_equal(model.components, alone[model.accuracy.solver].components)


def test_the_last_fit_out_restores_blas_whichever_thread_it_is_on():
    def counts():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    before, first, second = counts(), Workers(2, limit_blas=True), Workers(2, limit_blas=True)
    with ThreadPoolExecutor(1) as other:
        with first:
            other.submit(second.__enter__).result()
        assert set(other.submit(counts).result()) == {1}
        other.submit(second.__exit__).result()
    assert counts() == before
    with threadpool_limits(1):
        pcakit.fit(np.random.default_rng(0).random((500, 50)))
        assert set(counts()) == {1}
    assert counts() == before


def test_an_interrupt_stops_the_other_threads_at_their_next_block():
    done, interrupted = [], threading.Event()

    def step(lane, task):
        if lane == 0:
            raise KeyboardInterrupt
        interrupted.wait(0.01)
        done.append(task)

    with pytest.raises(KeyboardInterrupt), Workers(2, limit_blas=False) as workers:
        workers.deal(range(2000), [0, 1], step)
    assert len(done) < 500


@pytest.mark.parametrize("solver", ["covariance", "krylov", "svd"])
@pytest.mark.sampled
def test_ctrl_c_ends_a_fit_that_would_take_hours(solver):
    code = f"""
import numpy as np, pcakit, threading
rows = np.lib.stride_tricks.sliding_window_view(np.random.rand(30_000_000), 3000)
threading.Timer(0.3, print, ["running"], {{"flush": True}}).start()
pcakit.fit(rows, 50, solver="{solver}", memory="2GB")
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=20)[1]
        finally:
            process.kill()


def test_the_command_scores_on_the_threads_that_it_was_given(tmp_path, monkeypatch):
    counts, start = set(), Workers.__init__

    def recording(self, threads, **options):
        counts.add(threads)
        start(self, threads, **options)

    monkeypatch.setattr(Workers, "__init__", recording)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    assert command("fit", WINE, "--threads", "1", "--scores", tmp_path / "s.csv").exit_code == 0
    assert counts == {1}
