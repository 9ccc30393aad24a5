import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (so that its BLAS is there from the start)
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import pcakit
from pcakit._threads import Workers
from tests.helpers import SOLVERS


def test_concurrent_fits_agree_and_leave_blas_as_it_was():
    x = np.random.default_rng(0).standard_normal((900, 300))
    alone = {solver: pcakit.fit(x, 3, solver=solver) for solver in SOLVERS}
    with threadpool_limits(2):
        before = threadpool_info()
        with ThreadPoolExecutor(4) as pool:
            failing = pool.submit(pcakit.fit, x * np.inf)
            together = list(pool.map(lambda solver: pcakit.fit(x, 3, solver=solver), SOLVERS * 2))
        assert isinstance(failing.exception(), pcakit.InputError)
        assert threadpool_info() == before
    for model in together:
        assert_array_equal(model.components, alone[model.accuracy.solver].components)


def test_an_interrupt_stops_the_other_threads_at_their_next_block():
    import threading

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
