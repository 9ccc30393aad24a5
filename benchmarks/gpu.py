"""`make bench-gpu`: checks and times the GPU path beside PyTorch and scikit-learn, on the same tensors."""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from sklearn.decomposition import PCA

import pcakit
from benchmarks.measure import interleaved, residual, tolerance
from benchmarks.workloads import WORKLOADS

Fit = tuple[np.ndarray, np.ndarray]


def contenders(data: np.ndarray, tensor: torch.Tensor, k: int) -> dict[str, Callable[[], Fit]]:
    """Each returns its components and variances on the host, and so waits for the card."""

    def ours(source: Any, **options: Any) -> Fit:
        model = pcakit.fit(source, k, **options)
        return model.components, model.explained_variance

    def from_singular(values: torch.Tensor, rows: torch.Tensor) -> Fit:
        return rows[:k].cpu().numpy(), values[:k].cpu().numpy() ** 2 / (len(data) - 1)

    def low_rank(**options: int) -> Fit:
        _, values, columns = torch.pca_lowrank(tensor, **options)
        return from_singular(values, columns.T)

    def scikit_learn() -> Fit:
        pca = PCA(k).fit(tensor.cpu().numpy())
        return pca.components_, pca.explained_variance_

    return {
        "pcakit": lambda: ours(tensor),
        "pcakit, from the host": lambda: ours(data, device=str(tensor.device)),
        "torch.pca_lowrank": lambda: low_rank(q=k),
        "torch.pca_lowrank, q=2k+10, niter=12": lambda: low_rank(q=min(2 * k + 10, *data.shape), niter=12),
        "torch.linalg.svd": lambda: from_singular(*torch.linalg.svd(tensor - tensor.mean(0), full_matrices=False)[1:]),
        "scikit-learn": scikit_learn,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["tall", "embeddings", "square", "wide"])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    pcakit.fit(np.eye(3), device=arguments.device)  # a clear error if it is absent
    print("| workload | contender | time | over pcakit's | residual |\n|---|---|--:|--:|--:|")
    failures = []
    for name in arguments.workloads:
        make, k = WORKLOADS[name]
        data = make()
        tensor, tol = torch.as_tensor(data, device=arguments.device), tolerance(data)
        runs = contenders(data, tensor, k)
        errors = {own: residual(data, *run()) for own, run in runs.items()}
        seconds = interleaved(runs, arguments.repeats)
        for own, error in errors.items():
            print(f"| {name} | {own} | {seconds[own]:.3g} s | {seconds[own] / seconds['pcakit']:.1f}× | {error:.0e} |")
        torch.set_float32_matmul_precision("high")  # allows TF32, which must change nothing
        model = pcakit.fit(tensor, k)
        scores = model.transform(tensor[:1000])
        torch.set_float32_matmul_precision("highest")
        expected = (data[:1000] - model.mean) @ model.components.T
        checks = {
            "residual": max(errors["pcakit"], errors["pcakit, from the host"]) <= tol,
            "residual with TF32 allowed": residual(data, model.components, model.explained_variance) <= tol,
            "scores' device": scores.device == tensor.device,
            "scores": np.abs(scores.cpu().numpy() - expected).max() <= tol * np.abs(expected).max(),
        }
        failures += [f"{name}: {check}" for check, holds in checks.items() if not holds]
    raise SystemExit(f"Failed: {', '.join(failures)}" if failures else 0)


if __name__ == "__main__":
    main()
