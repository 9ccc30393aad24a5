"""`make simulate`: how often the statistics are right, on seeded Gaussian data."""

import os
import sys
from typing import Any

import numpy as np

import pcakit
from benchmarks.workloads import cells
from pcakit import stats
from pcakit._model import result_of
from pcakit._model.shrinkage import gains

METHODS = ["parallel", "gavish-donoho", "mle", "cv", "kaiser"]
DEPENDENT = ["series 0.5", "series 0.9", "copies 0.15"]


class Planted:
    """Unit noise, plus these variances along random directions."""

    def __init__(self, d: int, signal: list[float], seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.axes = np.linalg.qr(self.rng.standard_normal((d, len(signal))))[0].T
        self.signal = np.array(signal, float)

    def rows(self, n: int) -> np.ndarray:
        scores = self.rng.standard_normal((n, len(self.signal))) * np.sqrt(self.signal)
        return scores @ self.axes + self.rng.standard_normal((n, self.axes.shape[1]))

    def series(self, n: int, correlation: float) -> np.ndarray:
        """The same rows, each with this correlation with the one before."""
        x = self.rows(n)
        for row in range(1, n):
            x[row] = correlation * x[row - 1] + np.sqrt(1 - correlation**2) * x[row]
        return x

    def with_copies(self, n: int, share: float) -> np.ndarray:
        """This share of the rows repeat others, anywhere in the table."""
        x, order, count = self.rows(n), self.rng.permutation(n), round(share * n)
        x[order[:count]] = x[self.rng.choice(order[count:], count)]
        return x

    def of_kind(self, n: int, kind: str) -> np.ndarray:
        """The kind is "independent", or like "series 0.9" or "copies 0.15"."""
        name, _, number = kind.partition(" ")
        if name == "independent":
            return self.rows(n)
        return self.series(n, float(number)) if name == "series" else self.with_copies(n, float(number))


def choosing_k(repeats: int = 50) -> None:
    print(f"| rows × variables | planted variances | {' | '.join(METHODS)} |\n|---|---|{'--:|' * len(METHODS)}")
    cases = [(200, 20, []), (200, 20, [10, 6, 4]), (200, 20, [3, 2, 1]), (60, 300, []), (60, 300, [60, 40, 30, 20])]
    for n, d, signal in cases:
        found_by = []
        for method in METHODS:
            if method == "mle" and n <= d:
                found_by.append("–")
                continue
            found = [stats.choose_k(Planted(d, signal, seed).rows(n), method).k for seed in range(repeats)]
            found_by.append(f"{np.mean(np.equal(found, len(signal))):.0%}")
        print(f"| {n} × {d} | {', '.join(map(str, signal)) or 'none'} | {' | '.join(found_by)} |", flush=True)


def false_alarms(n: int, d: int, signal: list[float], k: int, repeats: int, **options: object) -> np.ndarray:
    """The shares of clean new rows over the T² limit, over the Q limit, and flagged, at alpha = 0.05."""
    rates = []
    for seed in range(repeats):
        truth = Planted(d, signal, seed)
        table = stats.outliers(pcakit.fit(truth.rows(n), k, **options), truth.rows(min(4000, 2_000_000 // d)))
        rates.append([(table.t2 > table.t2_limit).mean(), (table.q > table.q_limit).mean(), table.outlier.mean()])
    return np.mean(rates, axis=0)


def outliers() -> None:
    print("| rows × variables | planted variances | k | options | T² | Q | outlier |\n|---|---|--:|---|--:|--:|--:|")
    decaying = [round(50 / i, 1) for i in range(1, 41)]
    for n, d, signal, k, repeats, options in [
        (30, 6, [20, 10], 2, 100, {}),
        (200, 6, [20, 10], 2, 40, {"scale": True}),
        (500, 50, [20, 10], 6, 20, {}),
        (2000, 400, decaying, 5, 10, {}),
        (2000, 400, decaying, 5, 10, {"solver": "krylov"}),
        (300, 300, [60, 30, 20], 3, 15, {}),
        (100, 2000, [400, 200, 100], 3, 20, {}),
        (100, 2000, [400, 200, 100], 10, 20, {"scale": True}),
        (100, 2000, [], 5, 20, {"solver": "krylov"}),
    ]:
        rates = " | ".join(f"{rate:.1%}" for rate in false_alarms(n, d, signal, k, repeats, **options))
        planted = "50/i for i ≤ 40" if signal is decaying else ", ".join(map(str, signal)) or "none"
        shown = ", ".join(f"{name}={value}" for name, value in options.items())
        print(f"| {n:,} × {d:,} | {planted} | {k} | {shown} | {rates} |", flush=True)


def population(kind: str, n: int, seed: int) -> tuple[Any, int]:
    """Rows of a kind that Gaussian limits do not fit, and a count of components for them."""
    truth, (name, _, detail) = Planted(50, [30, 20, 10], seed), kind.partition(" ")
    if name == "counts":
        return cells(n, 1000, 300, seed), 20
    if name == "t":
        return truth.rows(n) / np.sqrt(truth.rng.chisquare(int(detail), (n, 1)) / int(detail)), 3
    return np.where(truth.rng.random((n, 50)) < float(detail or 0), np.nan, truth.rows(n)), 3


def held_out_rates(rows: Any, k: int, n_fitted: int, n_batches: int = 0, **options: Any) -> list[float]:
    """As `false_alarms`, on the rows that are not fitted; and the share of their batches of 300 that drift."""
    model, new = pcakit.fit(rows[:n_fitted], k, missing="mean", **options), rows[n_fitted:]
    table = stats.outliers(model, new)
    drifts = [stats.drift(model, new[300 * at : 300 * at + 300]).drifted for at in range(n_batches)]
    over = (table.t2 > table.t2_limit).mean(), (table.q > table.q_limit).mean()
    return [*over, table.outlier.mean(), *([np.mean(drifts)] if drifts else [])]


def beyond_gaussian(repeats: int = 15) -> None:
    """EMBEDDINGS may name an .npy file of real ones, all but 600 of which are fitted."""
    print("| rows | k | T² | Q | outlier | batches of 300 that drift |\n|---|--:|--:|--:|--:|--:|")

    def show(label: str, k: int, rates: list[list[float]]) -> None:
        print(f"| {label} | {k} | {' | '.join(f'{rate:.1%}' for rate in np.mean(rates, axis=0))} |", flush=True)

    kinds = {"gaussian": "Gaussian", "t 3": "t, 3 degrees of freedom", "t 8": "t, 8 degrees of freedom"}
    kinds |= {"gaps 0.02": "2% of cells missing", "gaps 0.2": "20% of cells missing", "counts": "Sparse log counts"}
    for kind, label in kinds.items():
        cases = [population(kind, 6000, seed) for seed in range(repeats)]
        show(label, cases[0][1], [held_out_rates(*case, 3000, 10) for case in cases])
    if path := os.environ.get("EMBEDDINGS"):
        rows = np.load(path)
        for k, options in (16, {}), (64, {}), (256, {}), (64, {"center": False}):
            orders = (np.random.default_rng(seed).permutation(len(rows)) for seed in range(2 * repeats))
            label = "Embeddings" + ", not centred" * bool(options)
            show(label, k, [held_out_rates(rows[order], k, len(rows) - 600, 2, **options) for order in orders])


def coverage(
    n: int, d: int, signal: list[float], repeats: int, n_resamples: int, kind: str = "independent"
) -> np.ndarray:
    """The shares of 95% intervals that hold the true variances, shares and loadings."""
    hits = []
    for seed in range(repeats):
        truth = Planted(d, signal, seed)
        result = stats.bootstrap(truth.of_kind(n, kind), len(signal), n_resamples=n_resamples, random_state=seed)
        variances = truth.signal + 1
        loadings = truth.axes.T * np.sqrt(variances) * np.sign((truth.axes * result.model.components).sum(axis=1))
        pairs = (
            (result.variances, variances),
            (result.shares, variances / (truth.signal.sum() + d)),
            (result.loadings, loadings),
        )
        hits.append([np.mean((np.asarray(t["lower"]) <= true) & (true <= np.asarray(t["upper"]))) for t, true in pairs])
    return np.mean(hits, axis=0)


def bootstrap() -> None:
    print("| rows × variables | planted variances | rows | variances | shares | loadings |\n|---|---|---|--:|--:|--:|")
    cases = [(50, 6, [16, 5], "independent"), (300, 12, [20, 9, 4], "independent")]
    cases += [(1000, 12, [20, 9, 4], kind) for kind in DEPENDENT]
    for n, d, signal, kind in cases:
        rates = " | ".join(f"{rate:.1%}" for rate in coverage(n, d, signal, 150, 100, kind))
        print(f"| {n:,} × {d} | {', '.join(map(str, signal))} | {kind} | {rates} |", flush=True)


def dependent_rates(kind: str, n: int, d: int, repeats: int, n_batches: int = 5) -> np.ndarray:
    """The shares of clean new rows that are flagged, of clean batches of 300 that drift, and of those that do once
    they are moved by one standard deviation along PC2."""
    rates = []
    for seed in range(repeats):
        truth = Planted(d, [30, 20, 10], seed)
        model = pcakit.fit(truth.of_kind(n, kind), 3)
        shift = truth.axes[1] * np.sqrt(21)
        for batch in (truth.of_kind(300, kind) for _ in range(n_batches)):
            drifts = [stats.drift(model, rows).drifted for rows in (batch, batch + shift)]
            rates.append([stats.outliers(model, batch).outlier.mean(), *drifts])
    return np.mean(rates, axis=0)


def dependent(repeats: int = 40) -> None:
    print("| training rows | kind | rows flagged | clean batches that drift | moved batches that drift |")
    print("|---|---|--:|--:|--:|")
    for n, d in (1000, 12), (5000, 50):
        for kind in ("independent", *DEPENDENT):
            rates = " | ".join(f"{rate:.1%}" for rate in dependent_rates(kind, n, d, repeats))
            print(f"| {n:,} × {d} | {kind} | {rates} |", flush=True)


def shrinkage() -> None:
    """Of three populations' centres among 300 new samples, the slope on those among the reference samples."""
    print("| samples × variants | Fst | calls missing | predicted | plain | unbiased |\n|---|--:|--:|--:|--:|--:|")
    for n, d, fst, missing in [
        (501, 30_000, 0.004, 0),
        (501, 30_000, 0.004, 0.5),
        (99, 30_000, 0.01, 0),
        (2001, 5000, 0.004, 0),
    ]:
        found = []
        for rng in map(np.random.default_rng, range(3)):
            p, groups = rng.uniform(0.05, 0.95, d), np.arange(n + 300) % 3
            calls = rng.binomial(2, rng.beta(p * (1 / fst - 1), (1 - p) * (1 / fst - 1), (3, d))[groups]).astype("f4")
            model = pcakit.fit(calls[:n], 10, scale="binomial", missing="mean")
            new = np.where(rng.random((300, d)) < missing, np.nan, calls[n:])
            scores = model.transform(calls[:n]), model.transform(calls[n:]), model.transform(new, unbiased=True)
            old, *others = (part[:, :2].reshape(-1, 3, 2).mean(axis=0) for part in scores)
            found.append(
                [
                    np.mean(1 / gains(result_of(model))[:2]),
                    *(np.vdot(other, old) / np.vdot(old, old) for other in others),
                ]
            )
        slopes = " | ".join(f"{slope:.2f}" for slope in np.mean(found, axis=0))
        print(f"| {n:,} × {d:,} | {fst} | {missing:.0%} | {slopes} |", flush=True)


if __name__ == "__main__":
    parts = {
        "k": choosing_k,
        "outliers": outliers,
        "tails": beyond_gaussian,
        "dependent": dependent,
        "bootstrap": bootstrap,
        "shrinkage": shrinkage,
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
