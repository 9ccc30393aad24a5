"""Time, memory and accuracy, measured the same way for every contender."""

import ctypes
import gc
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from pcakit import _kernels

#: The seconds before each turn. BLAS's threads spin for about a tenth of a second after a call.
PAUSE = 0.15
#: The seconds for which a turn repeats its call.
TURN = 0.05


def require_kernels() -> None:
    if _kernels.name == "numpy":
        raise SystemExit("The compiled kernels did not load. Install with GCC or Clang present.")


def timed(run: Callable[[], Any]) -> tuple[Any, float]:
    """The result of one call, and its seconds."""
    start = time.perf_counter()
    result = run()
    return result, time.perf_counter() - start


def turn(run: Callable[[], Any]) -> float:
    """The seconds of one call. A short one is repeated, and its median taken, so that it is timed warm."""
    time.sleep(PAUSE)
    seconds = []
    end = time.perf_counter() + TURN
    while not seconds or time.perf_counter() < end:
        seconds.append(timed(run)[1])
    return float(np.median(seconds))


def interleaved(contenders: dict[Any, Callable[[], Any]], repeats: int) -> dict[Any, float]:
    """Median seconds. The contenders take turns, so that a noisy spell slows them alike."""
    times: dict[Any, list[float]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, run in contenders.items():
            times[name].append(turn(run))
    return {name: float(np.median(seconds)) for name, seconds in times.items()}


def _status_bytes(key: str) -> float:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(key))
    return 1024 * float(line.split()[1])


def with_peak_memory(run: Callable[[], Any]) -> tuple[Any, float]:
    """The result, and by how many bytes resident memory rose at its highest. NaN off Linux."""
    reset = Path("/proc/self/clear_refs")
    if not reset.exists():
        return run(), np.nan
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be reused unseen
    reset.write_text("5")
    before = _status_bytes("VmRSS")
    return run(), _status_bytes("VmHWM") - before


def _float64_rows(data: Any) -> Iterator[Any]:
    if sp.issparse(data):
        yield data.astype(np.float64)
        return
    step = max(1, 8_000_000 // data.shape[1])
    for first in range(0, data.shape[0], step):
        yield data[first : first + step].astype(np.float64)


def tolerance(data: Any) -> float:
    return 1e-4 if data.dtype == np.float32 else 1e-6


def residual(data: Any, components: np.ndarray, variances: np.ndarray, centred: bool = True) -> float:
    """The largest ‖S v − λ v‖ / max(λ, c λ₁), in float64 and with none of pcakit's code.

    S is the covariance matrix, or if not `centred` XᵀX / (n − 1).
    """
    n, d = data.shape
    vectors = components.T.astype(np.float64)
    mean = np.zeros(d)
    if centred:
        mean = sum(np.asarray(rows.sum(axis=0)).ravel() for rows in _float64_rows(data)) / n
    product = np.zeros_like(vectors)
    for rows in _float64_rows(data):
        if sp.issparse(rows):
            scores = rows @ vectors - mean @ vectors
            product += rows.T @ scores - np.outer(mean, scores.sum(axis=0))
        else:
            rows -= mean
            product += rows.T @ (rows @ vectors)
    errors = np.linalg.norm(product / (n - 1) - vectors * variances, axis=0)
    floor = (1e-2 if data.dtype == np.float32 else 1e-8) * variances[0]
    return float((errors / np.maximum(variances, floor)).max())
