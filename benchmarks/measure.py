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


def require_kernels() -> None:
    if _kernels.name == "numpy":
        raise SystemExit("The compiled kernels did not load. Install with GCC or Clang present.")


def interleaved(contenders: dict[Any, Callable[[], Any]], repeats: int) -> dict[Any, float]:
    """Median seconds. The contenders take turns, so that a noisy spell slows them alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, run in contenders.items():
            time.sleep(0.2)  # BLAS's threads spin for a while after a call
            start, calls = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < 0.05:
                run()
                calls += 1
            times[name].append(elapsed / calls)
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
    step = max(1, 8_000_000 // data.shape[1])
    for first in range(0, data.shape[0], step):
        yield data[first : first + step].astype(np.float64)


def tolerance(data: Any) -> float:
    return 1e-4 if data.dtype == np.float32 else 1e-6


def residual(data: Any, components: np.ndarray, variances: np.ndarray) -> float:
    """The largest ‖S v − λ v‖ / max(λ, c λ₁), in float64 and with none of pcakit's code."""
    n, vectors = data.shape[0], components.T.astype(np.float64)
    mean = sum(np.asarray(rows.sum(axis=0)).ravel() for rows in _float64_rows(data)) / n
    product = np.zeros_like(vectors)
    for rows in _float64_rows(data):
        if sp.issparse(rows):
            scores = rows @ vectors - mean @ vectors
            product += rows.T @ scores - np.outer(mean, scores.sum(axis=0))
        else:
            rows -= mean
            product += rows.T @ (rows @ vectors)
    floor = (1e-2 if data.dtype == np.float32 else 1e-8) * variances[0]
    return float((np.linalg.norm(product / (n - 1) - vectors * variances, axis=0) / np.maximum(variances, floor)).max())
