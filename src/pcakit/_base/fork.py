"""Polars' threads do not survive a fork, and a child that needs them waits for ever."""

import os
import sys
import threading
from functools import cache

from pcakit._base.errors import InputError

_PATIENCE = 3.0  # seconds
_inherited: list[bool] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _inherited.append("polars" in sys.modules))


@cache
def _answers(process: int) -> bool:
    import polars as pl

    probe = threading.Thread(target=lambda: pl.read_csv(b"a\n1\n")["a"].cast(str).str.contains("1"), daemon=True)
    probe.start()
    probe.join(_PATIENCE)
    return not probe.is_alive()


def check_polars_runs(name: str) -> None:
    if any(_inherited) and not _answers(os.getpid()):
        raise InputError(
            f"{name!r} cannot be read in a process that was forked after Polars had run, since Polars would hang. "
            "Start the workers with multiprocessing.get_context('spawn')."
        )
