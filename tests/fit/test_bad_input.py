"""Every refusal names the cause and the place."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import pcakit
from tests.helpers import CONTAINERS, SOLVERS, counts

X = counts(40, 5) + 1.0
FRAME = pd.DataFrame(X, columns=["alpha", "beta", "gamma", "delta", "omega"]).assign(kind="a")


def with_cell(value):
    x = X.copy()
    x[33, 2] = value
    return x


@pytest.mark.parametrize("container", ["c", "fortran", "csr", "csc", "polars"])
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (np.inf, {}, "is infinity"),
        (-np.inf, {"missing": "drop"}, "is -infinity"),
        (np.inf, {"normalize": 1}, "is infinity"),
        (np.nan, {"missing": "error"}, "NaN"),
        (-2, {"log1p": True}, "above -1"),
        (-2, {"normalize": 10}, "negative"),
    ],
)
def test_a_bad_cell_is_located(as_if_large, container, solver, value, options, message):
    place = rf"Row 33 .* column '(V3|c2)'.*{message}"
    with pytest.raises(pcakit.InputError, match=place):
        pcakit.fit(CONTAINERS[container](with_cell(value)), solver=solver, **options)
    with pytest.raises(pcakit.InputError, match=place):
        pcakit.fit(X, **options).transform(CONTAINERS[container](with_cell(value)))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (X * 1j, {}, "complex"),
        (sp.csr_array(X * 1j), {}, "complex"),
        (FRAME.assign(z=1j), {}, "'z' holds complex"),
        ([[1, 2], [3, "x"]], {}, "text 'x' at row 1, column 1"),
        ([[1, 2], [3]], {}, "same length"),
        (FRAME, {"columns": ["alpha", "kind"]}, "'kind' holds .* such as 'a'"),
        (FRAME[["kind"]], {}, "numeric"),
        (None, {}, "must be numbers"),
        (X[:0], {}, "no rows"),
        (FRAME[:0], {}, "no rows"),
        (X[:1], {}, "only one row"),
        (X[:, :0], {}, "0 columns"),
        (X[0], {}, r"shape \(5,\)"),
        (X.reshape(4, 10, 5), {}, "which dimensions count the rows"),
        (X, {"n_components": 6}, "at most 5"),
        (X[:3], {"n_components": 4}, "at most 3"),
        (X, {"n_components": 4, "top_variable": 3}, "at most 3"),
        (X, {"n_components": 0}, "at least 1"),
        (X, {"n_components": 1.0}, "strictly between"),
        (X, {"n_components": True}, "whole number"),
        (X, {"weights": np.r_[np.ones(39), -1]}, "row 39 .* -1"),
        (X, {"weights": np.ones(3)}, "3 weights for 40 rows"),
        (X, {"weights": np.full(40, 1 / 40), "weight_kind": "counts"}, "weight_kind='relative'"),
        (X[:10], {"weights": np.full(10, 0.1, "f4"), "weight_kind": "counts"}, "add up to 1,"),
        (X, {"weights": np.r_[1e9, np.full(39, 0.5)]}, "One of the 40 rows has nearly all the weight"),
        (X, {"ddof": 40}, "ddof=40 is too large"),
        (pd.DataFrame(X, columns=range(1, 6)), {"exclude": 1}, "column named 1"),
        (np.array([[0, 1], [1, 0], [2, 0], [-1, 1]]), {"scale": "binomial"}, "Row 3 .* is -1"),
        ((X - X.mean(axis=0)) * 1e-170, {}, "underflow"),
        (X, {"weights": np.full(40, 1e160)}, "Rescale the weights"),
        (X, {"weights": np.zeros(40)}, "0 of 40"),
        (FRAME, {"weights": "kind"}, "not numbers"),
        (FRAME, {"columns": ["alpha", "gama"]}, "Did you mean 'gamma'"),
        (FRAME, {"columns": "gamma:alpha"}, "'alpha:gamma'"),
        (X, {"exclude": [5]}, "0 to 4"),
        (X, {"scale": [1, 2]}, "2 entries for 5"),
        (X, {"scale": [1, 1, 0, 1, 1]}, r"scale\[2\] is 0"),
        (X * 9, {"scale": "binomial"}, "0 to 2"),
        (X, {"solver": "krilov"}, "Did you mean 'krylov'"),
        (X, {"memory": "lots"}, "500MB"),
        (X, {"tol": 0}, "tol"),
        (X, {"threads": 0}, "threads"),
        (np.c_[X, np.full(40, np.nan)], {}, "missing in 'V6'"),
        (X * 1e200, {}, "overflow"),
        (X * 1e-200, {}, "underflow"),
        (np.broadcast_to(X[0], (10**6, 5)), {"solver": "gram"}, r"needs about [\d,.]+ TB"),
        ("absent.csv", {}, "no file 'absent.csv'"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(pcakit.InputError, match=message):
        pcakit.fit(data, **options)


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        ([[5, 2], [1, 2]], {}, r"not symmetric: S\[0, 1\] is 2"),
        ([[1, 2], [2, 1]], {}, "not positive semidefinite.*-1"),
        ([[1e12, 0, 0], [0, 1e-6, 2e-6], [0, 2e-6, 1e-6]], {}, "not positive semidefinite"),
        ([[1, 0], [0, -1]], {}, r"S\[1, 1\] is negative"),
        ([[1, np.nan], [np.nan, 1]], {}, r"S\[0, 1\] is nan"),
        (X, {}, "square"),
        (np.eye(2), {"n_components": 3}, "at most 2"),
        (np.eye(2), {"mean": [1]}, "mean"),
        (np.eye(2), {"feature_names": ["a", "a"]}, "different"),
    ],
)
def test_bad_covariance(matrix, options, message):
    with pytest.raises(pcakit.InputError, match=message):
        pcakit.from_covariance(matrix, **options)


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize(
    ("part", "at", "value", "message"),
    [
        ("indices", 7, 10**6, "index 1000000"),
        ("indices", 7, -1, "index -1"),
        ("indptr", 2, 1, "decreases at (row|column) 1"),
        ("indptr", -1, 10**6, "indptr must"),
        ("indptr", 0, -5, "indptr must"),
    ],
)
def test_malformed_sparse(kind, part, at, value, message):
    matrix = kind(X)
    getattr(matrix, part)[at] = value
    for use in (pcakit.fit, pcakit.fit(X).transform, pcakit.PCA(2).fit):
        with pytest.raises(pcakit.InputError, match=message):
            use(matrix)


def test_malformed_coo():
    matrix = sp.coo_array(X)
    matrix.coords[0][3] = 10**6
    with pytest.raises(pcakit.InputError, match="malformed"):
        pcakit.fit(matrix)
