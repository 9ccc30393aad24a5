"""The plain float64 answer that every route is compared with, and the promises as assertions."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from pcakit._cli.app import app

SOLVERS = ["covariance", "gram", "krylov", "svd"]
ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "tests" / "reference"
FAULTS = ROOT / "tests" / "faults"
MODELS = ROOT / "tests" / "models"
RELEASES = ROOT / "tests" / "released"
REAL = ROOT.parent / "shared" / "real"
needs_real_data = pytest.mark.skipif(not REAL.is_dir(), reason="the real data, which are not ours to share, are absent")
WINE = ROOT / "examples" / "wine.csv"
HOSTILE = ["<script>alert(1)</script>", "</script>", "$x$", 'it\'s "so"', "_hidden", "<img src=x> &amp;"]


def _named(x):
    return {f"c{j}": column for j, column in enumerate(x.T)}


def _scrambled(x, kind):
    """Each cell stored as two halves, in shuffled order, with 64-bit indices."""
    matrix = kind(x)
    line = np.repeat(np.arange(len(matrix.indptr) - 1), 2 * np.diff(matrix.indptr))
    order = np.lexsort((np.random.default_rng(0).random(len(line)), line))
    half = matrix.data // 2 if x.dtype.kind != "f" else matrix.data / 2
    matrix.data = np.column_stack([half, matrix.data - half]).ravel()[order]
    matrix.indices = np.repeat(matrix.indices, 2).astype(np.int64)[order]
    matrix.indptr = 2 * matrix.indptr.astype(np.int64)
    matrix.has_canonical_format = matrix.has_sorted_indices = False
    return matrix


CONTAINERS = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x[::-1], 2, axis=1)[::-1, ::2],
    "csr": sp.csr_array,
    "csc": sp.csc_matrix,
    "csr-scrambled": lambda x: _scrambled(x, sp.csr_matrix),
    "csc-scrambled": lambda x: _scrambled(x, sp.csc_array),
    "pandas": lambda x: pd.DataFrame(_named(x), copy=False),
    "polars": lambda x: pl.DataFrame(_named(x)).fill_nan(None),
    "arrow": lambda x: pa.concat_tables([pa.table(_named(x[:7])), pa.table(_named(x[7:]))]),
}


def with_spectrum(n, d, variances, seed=0):
    """Centred data whose variances are exactly these, along random directions."""
    rng = np.random.default_rng(seed)
    left = np.linalg.qr(np.column_stack([np.ones(n), rng.standard_normal((n, len(variances)))]))[0][:, 1:]
    right = np.linalg.qr(rng.standard_normal((d, len(variances))))[0]
    return left * np.sqrt(np.asarray(variances) * (n - 1)) @ right.T


def counts(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return rng.poisson(np.exp(rng.standard_normal((n, 3)) @ rng.normal(0, 0.5, (3, d)) + rng.normal(-0.3, 1, d)))


def gappy():
    x = counts(120, 14).astype(float)
    x[np.random.default_rng(1).random(x.shape) < 0.01] = np.nan
    return x


#: Between them, every step of the preparation of `gappy`.
OPTIONS = [
    {"missing": "mean", "scale": True},
    {"missing": "drop", "center": False},
    {"missing": "mean", "weights": np.arange(120) % 4},
    {"missing": "mean", "normalize": 100, "log1p": True, "top_variable": 8},
]


def prepared(
    x, scale=False, center=True, weights=None, ddof=1, missing=None, normalize=None, log1p=False, top_variable=None
):
    """The rows as they are projected, and A with AᵀA = S."""
    x = np.array(x, float).astype(np.longdouble)  # NumPy's long sums down a column drift by 1e-13 in float64
    w = np.ones(len(x)) if weights is None else np.array(weights, float)
    if missing == "drop":
        w = np.where(np.isnan(x).any(axis=1), 0, w)
    if normalize:
        totals = np.nansum(x, axis=1, keepdims=True)
        x = x * normalize / np.where(totals > 0, totals, 1)
    if log1p:
        x = np.log1p(x)
    seen = w[:, None] * ~np.isnan(x)
    origin = np.nanmedian(x[w > 0], axis=0)
    moved = np.nan_to_num(x - origin)
    offset = (seen * moved).sum(axis=0) / seen.sum(axis=0)
    z, mean = np.where(np.isnan(x), 0, moved - offset), origin + offset
    if (w != np.rint(w)).any():  # relative, as NumPy's aweights
        ddof = ddof * (w @ w) / w.sum()
    if top_variable:
        variance = (w @ z**2) / (seen.sum(axis=0) - ddof)
        keep = np.sort(np.argsort(-np.round(variance / variance.max(), 13), kind="stable")[:top_variable])
        z, mean = z[:, keep], mean[keep]
    deviation = np.sqrt(w @ z**2 / (w.sum() - ddof))
    if isinstance(scale, np.ndarray):
        divisor = scale
    else:
        binomial = np.sqrt(np.abs(mean * (1 - mean / 2)))
        divisor = {False: 1.0, True: deviation, "pareto": np.sqrt(deviation), "binomial": binomial}[scale]
    z = (z if center else z + mean) / np.where(divisor > 0, divisor, 1)
    return z.astype(float), (z * np.sqrt(w / (w.sum() - ddof))[:, None]).astype(float)


def assert_promises(model, x, **options):
    """Accurate, honest, orthonormal and signed as documented."""
    is_float32 = np.asarray(x).dtype in (np.float32, np.float16)
    tol, floor = (1e-4, 1e-2) if is_float32 else (1e-6, 1e-8)
    _, a = prepared(x, **options)
    unit = np.abs(a).max()
    a, values, vectors = a / unit, model.explained_variance / unit / unit, model.components
    exact = np.linalg.svd(a, compute_uv=False) ** 2
    promised = exact[: len(values)] > 1e-10 * exact[0]
    assert_allclose(values[promised], exact[: len(values)][promised], rtol=tol)
    assert (values[~promised] <= 2e-10 * exact[0]).all()
    assert_allclose(model.total_variance / unit / unit, exact.sum(), rtol=1e-9)
    assert_allclose(vectors @ vectors.T, np.eye(len(values)), atol=1e-10)

    residuals = np.linalg.norm(vectors @ a.T @ a - values[:, None] * vectors, axis=1)
    residuals /= np.maximum(values, floor * values[0])
    assert model.accuracy.converged
    assert model.accuracy.tol == tol
    assert residuals.max() <= tol
    assert model.accuracy.residuals.max() <= tol
    assert (residuals <= 10 * model.accuracy.residuals).all()
    for vector in vectors:
        assert vector[np.abs(vector) >= 0.999 * np.abs(vector).max()][0] > 0


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def assert_matches_r(model, scores, answers, tol):
    k = model.n_components
    assert_allclose(model.explained_variance, answers["eigenvalues"][:k], rtol=tol)
    assert model.total_variance == pytest.approx(answers["total_variance"], rel=1e-9)
    expected = np.array(answers["scores"])[:, :k]
    assert_allclose(aligned(scores, expected), expected, atol=100 * tol * np.abs(expected).max())


def aligned(columns, reference):
    """`columns`, each flipped to point as the reference's does."""
    columns, reference = np.asarray(columns), np.asarray(reference)
    return columns * np.sign((columns * reference).sum(axis=0))
