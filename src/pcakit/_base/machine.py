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
    """The lines of a file, or none if it cannot be read."""
    with suppress(OSError):
        return file.read_text(errors="replace").splitlines()
    return []


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, each of whose limits binds."""
    for line in _lines(root / "proc/self/cgroup"):
        _, controllers, group_name = line.split(":", 2)
        if not controllers:  # version 2 names no controller
            mount = root / "sys/fs/cgroup"
        elif controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / controller
        else:
            continue
        group = PurePosixPath(group_name.lstrip("/"))
        for folder in (group, *group.parents):
            yield mount / folder


def _limits(group: Path, *files: str) -> list[int]:
    """The numbers in these files of a group, without "max" and -1, which mean that there is no limit."""
    limits: list[int] = []
    for file in files:
        for line in _lines(group / file):
            limits += [int(word) for word in line.split() if word.isdecimal()]
    return limits


def memory_limit(root: Path = Path("/")) -> float:
    """The bytes of memory that this process may use: the machine's, or less if a group limits it."""
    limits = [psutil.virtual_memory().total]
    for group in _groups(root, "memory"):
        limits += _limits(group, "memory.max", "memory.limit_in_bytes")
    return float(min(limits))


@cache
def cpu_quota(root: Path = Path("/")) -> float:
    """The processor time that the groups allow this process, in whole cores. It is infinite if they set no limit."""
    allowed_cores = math.inf
    for group in _groups(root, "cpu"):
        limits = _limits(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(limits) == 2:
            quota, period = limits
            allowed_cores = min(allowed_cores, math.ceil(quota / period))
    return allowed_cores


def cores() -> int:
    """The number of cores that this process may use."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else (os.cpu_count() or 1)
    return int(min(allowed, cpu_quota()))
