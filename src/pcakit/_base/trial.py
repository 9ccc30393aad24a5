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

#: Seconds of processor time without progress, after which a reader is taken to hang.
_SECONDS = 8
#: Seconds between two looks at its progress.
_POLL_SECONDS = 0.25
#: Many times what a sound file needs for each byte or cell. It ends a reader that goes in circles, or lost its parent.
_SECONDS_AN_ITEM = 5e-5
#: The memory that a reader may use for any file, and in addition for each of its bytes and of its cells.
_BYTES = 1e9
_BYTES_A_BYTE = 2000
_BYTES_A_CELL = 200
#: The exit status of a reader that met a MemoryError.
_OUT_OF_MEMORY = 12
#: What the other process runs. It limits its time and memory, says that it has started, and runs the reader's code.
_SCRIPT = f"""
import os, resource, sys
code, path = sys.argv[1:3]
max_seconds, max_bytes = map(int, sys.argv[3:])
limits = [(resource.RLIMIT_CPU, max_seconds), (resource.RLIMIT_DATA, max_bytes), (resource.RLIMIT_CORE, 0)]
for limited, limit in limits:
    try:
        resource.setrlimit(limited, (limit, limit + 1))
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
    """Waits until the reader ends or stops making progress, and says whether it was the latter."""
    # macOS does not count the bytes that a process reads. There, only the limit on its whole time holds.
    with suppress(psutil.Error, AttributeError, NotImplementedError):
        process = psutil.Process(reader.pid)
        last_progress = None
        last_seconds = 0.0
        while reader.poll() is None:
            n_reads = process.io_counters().read_count
            megabytes = process.memory_info().rss >> 20
            progress = (n_reads, megabytes)
            times = process.cpu_times()
            seconds = times.user + times.system
            if progress != last_progress:
                last_progress = progress
                last_seconds = seconds
            elif seconds - last_seconds > _SECONDS:
                return True
            with suppress(subprocess.TimeoutExpired):
                reader.wait(_POLL_SECONDS)
    reader.wait()
    return False


@lru_cache(64)
def _outcome(code: str, path: str, size: int, modified: int, cells: int) -> _Outcome:
    """What becomes of a process that runs the code. `modified` only keeps a changed file from the cached answer."""
    max_seconds = 2 * _SECONDS + _SECONDS_AN_ITEM * (size + cells)
    plausible_bytes = _BYTES_A_BYTE * size + _BYTES_A_CELL * cells
    installed_bytes = memory_limit()
    max_bytes = _BYTES + min(plausible_bytes, installed_bytes)
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _SCRIPT, code, path, str(int(max_seconds)), str(int(max_bytes))],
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
        output, _ = reader.communicate()
        if b"started" not in output:  # sys.executable need not be Python, where that is embedded
            return _Outcome.SURVIVED
    if reader.returncode in (_OUT_OF_MEMORY, -signal.SIGKILL):  # as the system ends a process when memory runs out
        return _Outcome.TOO_LARGE if plausible_bytes > installed_bytes else _Outcome.DAMAGED
    return _Outcome.DAMAGED if reader.returncode else _Outcome.SURVIVED  # a library may also exit by itself


def try_apart(code: str, path: Path, name: str, file_format: str, cells: int = 0) -> None:
    """Reads a file in another process, and refuses it if the reader crashes, hangs or runs out of memory.

    `code` is Python that reads the file at `path`. If the file is compressed, it unpacks to at most `cells` values.
    """
    if os.name != "posix" or not sys.executable or getattr(sys, "frozen", False):
        return
    status = path.stat()
    outcome = _outcome(code, str(path.absolute()), size=status.st_size, modified=status.st_mtime_ns, cells=cells)
    if outcome is _Outcome.TOO_LARGE:
        raise InputError(
            f"Loading {name!r} needs more than the {in_bytes(memory_limit())} of memory that this machine has, by the "
            "sizes that it states. Save fewer rows or columns, or export it as CSV or Parquet, which are streamed."
        )
    if outcome is _Outcome.DAMAGED:
        raise InputError(
            f"{name!r} is a damaged {file_format} file, on which its reader crashes or hangs. Copy or save it again."
        )
