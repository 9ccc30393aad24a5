"""Polars' threads do not survive a fork, and a child that needs them waits for ever.

A single series can be made, sliced, cast and handed to Arrow without them. Whatever else runs on a frame or an array
either asks `polars_runs` and has another way, or calls `check_polars_runs` first.
"""

import os
import sys
import threading
import time
from functools import cache

from pcakit._base.errors import InputError

#: Seconds to wait for Polars' answer before a refusal.
_PATIENCE = 3.0
#: Seconds to wait for it before taking a slower way to the same result.
_BRIEF_PATIENCE = 0.2
#: For each fork that led to this process, whether Polars had been imported by then.
_forked_after_polars: list[bool] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forked_after_polars.append("polars" in sys.modules))


@cache
def _probe(process_id: int) -> tuple[threading.Thread, float]:
    """A thread that ends if Polars' threads answer, and when it began. The cache keeps one for each process."""
    import polars as pl

    def use_threads() -> None:
        pl.read_csv(b"a\n1\n")["a"].cast(str).str.contains("1").to_frame().write_csv()

    probe = threading.Thread(target=use_threads, daemon=True)
    probe.start()
    return probe, time.monotonic()


def _answers_within(seconds: float) -> bool:
    """Whether Polars' threads answer within so many seconds of first being asked."""
    if not any(_forked_after_polars):
        return True
    probe, began = _probe(os.getpid())
    probe.join(max(0, began + seconds - time.monotonic()))
    return not probe.is_alive()


def polars_runs() -> bool:
    """Whether Polars can use its threads in this process.

    On a busy machine it may wrongly say no, so the other way must give the same result.
    """
    return _answers_within(_BRIEF_PATIENCE)


def check_polars_runs(name: str) -> None:
    """Refuses to read the named file if Polars would hang."""
    check_polars_can(f"{name!r} cannot be read")


def check_polars_can(refusal: str) -> None:
    """Raises if Polars would hang, with a message that starts with `refusal`."""
    if not _answers_within(_PATIENCE):
        raise InputError(
            f"{refusal} in a process that was forked after Polars had run, since Polars would hang. "
            "Start the workers with multiprocessing.get_context('spawn')."
        )
