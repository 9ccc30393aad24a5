"""What this process may use of the machine. Containers and batch systems set their limits through control groups.

psutil does not read those, and joblib and Dask read only the root group, whereas Slurm and systemd nest theirs.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil


def _lines(file: Path) -> list[str]:
    with suppress(OSError):
        return file.read_text(errors="replace").splitlines()
    return []


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's group and those above it, each of whose limits binds. Version 2 names no controller."""
    for line in _lines(root / "proc/self/cgroup"):
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(group.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / (controllers and controller) / each for each in (own, *own.parents))


def _limits(group: Path, *files: str) -> list[int]:
    """Without "max" and -1, which mean that there is none."""
    return [int(word) for file in files for line in _lines(group / file) for word in line.split() if word.isdecimal()]


def memory_limit(root: Path = Path("/")) -> float:
    """In bytes."""
    limits = (_limits(group, "memory.max", "memory.limit_in_bytes") for group in _groups(root, "memory"))
    return float(min([psutil.virtual_memory().total, *(limit for own in limits for limit in own)]))


@cache
def cpu_quota(root: Path = Path("/")) -> float:
    """In whole cores."""
    pairs = (_limits(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for group in _groups(root, "cpu"))
    return min((math.ceil(own[0] / own[1]) for own in pairs if len(own) == 2), default=math.inf)


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(min(allowed, cpu_quota()))
