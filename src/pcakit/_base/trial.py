"""Some libraries crash on a damaged file, or spin where no signal reaches them. So another process reads it first.

A sound file may take any time, so the reader is judged by its progress: it keeps reading, or its memory changes.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path

import psutil

from pcakit._base.errors import InputError
from pcakit._base.machine import memory_limit
from pcakit._base.wording import in_bytes

#: Seconds of processor time without progress, and seconds between two looks at it.
_SECONDS, _POLL_SECONDS = 8, 0.25
#: Many times what a sound file needs for each byte or cell. It ends a reader that goes in circles, or lost its parent.
_SECONDS_AN_ITEM = 5e-5
#: Memory for any file, and for each of its bytes and of its cells.
_BYTES, _BYTES_A_BYTE, _BYTES_A_CELL = 1e9, 2000, 200
_OUT_OF_MEMORY = 12
_SCRIPT = f"""
import os, resource, sys
code, path, seconds, room = *sys.argv[1:3], *map(int, sys.argv[3:])
for limit, most in (resource.RLIMIT_CPU, seconds), (resource.RLIMIT_DATA, room), (resource.RLIMIT_CORE, 0):
    try:
        resource.setrlimit(limit, (most, most + 1))
    except (ValueError, OSError):
        pass
os.write(1, b"started")
os.dup2(2, 1)
try:
    exec(code)
except MemoryError:
    os._exit({_OUT_OF_MEMORY})
except Exception:
    pass
"""


class _Outcome(Enum):
    SURVIVED = auto()  # an exception is left for the real reading to report
    DAMAGED = auto()
    TOO_LARGE = auto()


def _hangs(reader: subprocess.Popen[bytes]) -> bool:
    """Waits until it ends, or stops making progress."""
    # macOS does not count the bytes that a process reads. There, only the limit on its whole time holds.
    with suppress(psutil.Error, AttributeError, NotImplementedError):
        process = psutil.Process(reader.pid)
        last_progress, last_seconds = None, 0.0
        while reader.poll() is None:
            progress = process.io_counters().read_count, process.memory_info().rss >> 20
            times = process.cpu_times()
            seconds = times.user + times.system
            if progress != last_progress:
                last_progress, last_seconds = progress, seconds
            elif seconds - last_seconds > _SECONDS:
                return True
            with suppress(subprocess.TimeoutExpired):
                reader.wait(_POLL_SECONDS)
    reader.wait()
    return False


@lru_cache(64)
def _outcome(code: str, path: str, size: int, changed: int, cells: int) -> _Outcome:
    seconds = 2 * _SECONDS + _SECONDS_AN_ITEM * (size + cells)
    plausible, installed = _BYTES_A_BYTE * size + _BYTES_A_CELL * cells, memory_limit()
    room = _BYTES + min(plausible, installed)
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _SCRIPT, code, path, str(int(seconds)), str(int(room))],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
    ) as reader:
        try:
            if _hangs(reader):
                return _Outcome.DAMAGED
        finally:
            reader.kill()
        if b"started" not in reader.communicate()[0]:  # sys.executable need not be Python, where that is embedded
            return _Outcome.SURVIVED
    if reader.returncode in (_OUT_OF_MEMORY, -signal.SIGKILL):  # as the system ends a process when memory runs out
        return _Outcome.TOO_LARGE if plausible > installed else _Outcome.DAMAGED
    return _Outcome.DAMAGED if reader.returncode else _Outcome.SURVIVED  # a library may also exit by itself


def try_apart(code: str, path: Path, name: str, kind: str, cells: int = 0) -> None:
    """`code` is Python that reads the file at `path`. If it is compressed, it unpacks to at most `cells` values."""
    if os.name != "posix" or not sys.executable or getattr(sys, "frozen", False):
        return
    status = path.stat()
    outcome = _outcome(code, str(path.absolute()), status.st_size, status.st_mtime_ns, cells)
    if outcome is _Outcome.TOO_LARGE:
        raise InputError(
            f"Loading {name!r} needs more than the {in_bytes(memory_limit())} of memory that this machine has, by the "
            "sizes that it states. Save fewer rows or columns, or export it as CSV or Parquet, which are streamed."
        )
    if outcome is _Outcome.DAMAGED:
        raise InputError(
            f"{name!r} is a damaged {kind} file, on which its reader crashes or hangs. Copy or save it again."
        )
