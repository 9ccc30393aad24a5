"""The least time that this machine could take for the route that a fit took."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from timeit import repeat
from typing import Any
from unittest.mock import patch

import numpy as np
import scipy.sparse as sp

import pcakit
from pcakit import _kernels
from pcakit._base.threads import default_threads
from pcakit._blocks import DenseBlock
from pcakit._operator import PreparedMatrix


@cache
def gemm_rate(dtype: str) -> float:
    """Operations a second, at best."""
    left, right, out = np.random.default_rng(0).random((3, 1200, 1200), dtype)
    # Many short runs, so that one falls in a quiet spell.
    return 2 * len(out) ** 3 / min(repeat(lambda: np.matmul(left, right, out=out), number=1, repeat=40))


@cache
def bandwidth() -> float:
    """Bytes a second that all the cores can read, at best."""
    parts = [np.arange(800_000_000 // default_threads() // 4, dtype="i4") for _ in range(default_threads())]
    with ThreadPoolExecutor(len(parts)) as pool:
        return 8e8 / min(repeat(lambda: list(pool.map(np.max, parts)), number=1, repeat=30))


def input_bytes(data: Any) -> int:
    if sp.issparse(data):
        return data.data.nbytes + data.indices.nbytes + data.indptr.nbytes
    return data.nbytes


def _rate(dtype: np.dtype, is_rounded: bool, is_copied: bool) -> float:
    """Operations a second in the lanes that the fit used.

    A float32 lane holds two 16-bit integers, or with VNNI four bytes. AMX does 32 lanes' worth of bytes at once, and
    four products of bytes for one of 16 bits.
    """
    if dtype == np.float64:
        return gemm_rate("f4" if is_rounded or is_copied else "f8")
    if _kernels.name == "amx":
        of_bytes, of_pairs = 32, 8
    elif _kernels.name.endswith("vnni"):
        of_bytes, of_pairs = 4, 2
    else:
        of_bytes, of_pairs = 2, 2
    if dtype.kind in "iu":
        return of_bytes * gemm_rate("f4")
    return of_pairs * gemm_rate("f4") if is_rounded else gemm_rate("f4")


def floor(data: Any, k: int | float) -> tuple[float, pcakit.Model]:
    """The longer of the products' operations at `gemm`'s rate and the passes' bytes at memory's; and the fit."""
    with (
        patch.object(PreparedMatrix, "apply", autospec=True, side_effect=PreparedMatrix.apply) as apply,
        patch.object(PreparedMatrix, "as_float32", autospec=True, side_effect=PreparedMatrix.as_float32) as copied,
        patch.object(DenseBlock, "add_rounded_gram", autospec=True, side_effect=DenseBlock.add_rounded_gram) as summed,
    ):
        model = pcakit.fit(data, k)
    n, d = data.shape
    cells = data.nnz if sp.issparse(data) else data.size
    n_vectors = sum(len(call.args[2]) for call in apply.call_args_list)
    operations = 4 * cells * n_vectors
    if model.accuracy.solver == "covariance":
        operations += cells * d
    elif model.accuracy.solver == "gram":
        operations += cells * (n + 2 * model.n_components)
    passes = model.accuracy.n_passes
    if copied.called:  # a float32 copy halves every pass but those that survey, copy and audit
        passes = (passes + 3) / 2
    rate = _rate(data.dtype, is_rounded=summed.called, is_copied=copied.called)
    return max(operations / rate, passes * input_bytes(data) / bandwidth()), model
