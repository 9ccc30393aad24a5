"""Some libraries crash on a damaged file, or spin where no signal reaches them. So another process reads it first."""

import os
import subprocess
import sys
from functools import lru_cache
from pathlib import Path

from pcakit._base.errors import InputError

#: Seconds of processor time: for any file, and for each of its bytes.
_SECONDS, _SECONDS_A_BYTE = 8, 2e-7
_SCRIPT = """
import os, resource, sys
path, seconds, room = sys.argv[1], *map(int, sys.argv[2:])
for limit, most in (resource.RLIMIT_CPU, seconds), (resource.RLIMIT_DATA, room), (resource.RLIMIT_CORE, 0):
    try:
        resource.setrlimit(limit, (most, most))
    except (ValueError, OSError):
        pass
try:
    exec(sys.stdin.read())
except MemoryError:
    os.abort()
"""


@lru_cache(64)
def _survives(code: str, path: str, size: int, changed: int) -> bool:
    limits = str(int(_SECONDS + _SECONDS_A_BYTE * size)), str(int(1e9 + 2000 * size))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-P", "-c", _SCRIPT, path, *limits], input=code.encode(), capture_output=True, env=environment
    )
    return done.returncode >= 0  # an exception is left for the real reading to report


def try_apart(code: str, path: Path, name: str, kind: str) -> None:
    """`code` is Python that reads the file at `path`."""
    status, can_start = path.stat(), os.name == "posix" and sys.executable and not getattr(sys, "frozen", False)
    if can_start and not _survives(code, str(path.absolute()), status.st_size, status.st_mtime_ns):
        raise InputError(
            f"{name!r} is a damaged {kind} file, on which its reader crashes or hangs. Copy or save it again."
        )
