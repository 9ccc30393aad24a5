"""`make bench-rolling`: `stats.rolling` against a loop over scikit-learn's PCA, with the error of each."""

import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA

from benchmarks.measure import interleaved, require_kernels
from benchmarks.results import Table, duration
from pcakit import DataWarning, stats

_REPEATS = 5
#: So many windows are checked against an SVD.
_CHECKED = 50


class Case(NamedTuple):
    name: str
    n_rows: int
    n_variables: int
    window: int
    k: int


CASES = (
    Case("returns", 5000, 30, window=250, k=3),
    Case("returns", 5000, 30, window=250, k=30),
    Case("prices", 5000, 30, window=250, k=3),
    Case("returns", 1500, 100, window=500, k=5),
    Case("returns", 1000, 500, window=60, k=3),
)


def series(case: Case) -> np.ndarray:
    """Heavy-tailed returns with three common factors, or prices that wander by such steps from a million."""
    rng = np.random.default_rng(0)
    factors = rng.standard_t(5, (case.n_rows, 3)) * [1.0, 0.5, 0.3]
    noise = rng.standard_t(5, (case.n_rows, case.n_variables))
    returns = factors @ rng.standard_normal((3, case.n_variables)) + 0.5 * noise
    return 1e6 + returns.cumsum(axis=0) if case.name == "prices" else returns


def by_pcakit(data: np.ndarray, case: Case) -> np.ndarray:
    return stats.rolling(data, case.k, window=case.window).variances.to_numpy()


def by_scikit_learn(data: np.ndarray, case: Case) -> np.ndarray:
    """With its default solver. The loop does nothing about the signs."""
    starts = range(case.n_rows - case.window + 1)
    fits = (PCA(case.k, random_state=0).fit(data[start : start + case.window]) for start in starts)
    return np.array([fit.explained_variance_ for fit in fits])


def worst_error(variances: np.ndarray, data: np.ndarray, case: Case) -> float:
    """The largest relative error of a variance, among evenly spaced windows."""
    errors = []
    for start in np.linspace(0, len(variances) - 1, _CHECKED, dtype=int):
        rows = data[start : start + case.window] - data[start]
        singular_values = np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False)
        exact = singular_values[: case.k] ** 2 / (case.window - 1)
        errors.append(np.abs(variances[start] / exact - 1).max())
    return float(max(errors))


def main() -> None:
    require_kernels()
    warnings.simplefilter("ignore", DataWarning)
    figures = ["pcakit", "scikit-learn", "speed-up", "pcakit's error", "scikit-learn's error"]
    table = Table("Rolling windows", ["data", "window", "k"], figures)
    for case in CASES:
        data = series(case)
        runs = {"ours": partial(by_pcakit, data, case), "theirs": partial(by_scikit_learn, data, case)}
        errors = [f"{worst_error(run(), data, case):.0e}" for run in runs.values()]
        seconds = interleaved(runs, _REPEATS)
        labels = f"{case.n_rows:,} × {case.n_variables:,} {case.name}", case.window, case.k
        speed_up = f"{seconds['theirs'] / seconds['ours']:.1f}×"
        table.add(*labels, duration(seconds["ours"]), duration(seconds["theirs"]), speed_up, *errors)


if __name__ == "__main__":
    main()
