"""Warnings that pcakit ignores are those of its own thread alone."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pcakit
from pcakit._base.silence import silenced


def test_another_thread_still_warns():
    with silenced(), ThreadPoolExecutor(1) as pool:
        warnings.warn("ignored", stacklevel=1)
        with pytest.raises(UserWarning, match="heard"):
            pool.submit(warnings.warn, "heard").result()


def test_only_the_named_warning_is_ignored():
    with silenced("Sending"):
        warnings.warn("Sending a graph", stacklevel=1)
        with pytest.raises(UserWarning):
            warnings.warn("Another", stacklevel=1)


def test_overlapping_threads_leave_the_filters_as_they_were():
    before, has_entered, may_leave = list(warnings.filters), threading.Event(), threading.Event()

    def enter_last_and_leave_last():
        with silenced():
            has_entered.set()
            may_leave.wait()
            warnings.warn("ignored", stacklevel=1)

    with ThreadPoolExecutor(1) as pool:
        with silenced():
            other = pool.submit(enter_last_and_leave_last)
            has_entered.wait()
        may_leave.set()
        other.result()
    assert warnings.filters == before


def test_robust_fits_in_threads_leave_warnings_on():
    x, before = np.random.default_rng(0).standard_normal((600, 8)), list(warnings.filters)
    x[::50, 0] = np.nan
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: pcakit.fit(x, 2, robust=True, missing="mean"), range(12)))
    assert warnings.filters == before
    with pytest.raises(pcakit.DataWarning):
        pcakit.fit(x, 2)
