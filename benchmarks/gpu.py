"""`make bench-gpu`: checks and times the GPU path beside PyTorch or CuPy and scikit-learn, on the same arrays."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from array_api_compat import is_torch_array
from sklearn.decomposition import PCA

import pcakit
from benchmarks.measure import interleaved, residual, tolerance
from benchmarks.results import Table
from benchmarks.workloads import WORKLOADS
from pcakit._base.devices import HOST, Device

Fit = tuple[np.ndarray, np.ndarray]


def device_named(name: str) -> Device:
    """Of the library that pcakit itself would use. Only PyTorch also has arrays in the host's memory."""
    try:
        device = Device.named(name)
    except pcakit.InputError as error:
        raise SystemExit(str(error)) from None
    if device is not HOST:
        return device
    try:
        import torch
    except ImportError:
        raise SystemExit("--device cpu needs PyTorch. Install it, or use --device cuda with CuPy.") from None
    return Device.of(torch.zeros(1))


def contenders(data: np.ndarray, array: Any, k: int, device_name: str) -> dict[str, Callable[[], Fit]]:
    """Each returns its components and variances on the host, and so waits for the card."""
    device = Device.of(array)

    def ours(source: Any, **options: Any) -> Fit:
        model = pcakit.fit(source, k, **options)
        return model.components, model.explained_variance

    def from_singular(values: Any, rows: Any) -> Fit:
        return device.get(rows[:k, :]), device.get(values[:k]) ** 2 / (len(data) - 1)

    def low_rank(**options: int) -> Fit:
        import torch

        _, values, columns = torch.pca_lowrank(array, **options)
        return from_singular(values, columns.T)

    def full_svd() -> Fit:
        with device.current():
            centred = array - device.xp.mean(array, axis=0)
            _, values, rows = device.xp.linalg.svd(centred, full_matrices=False)
            return from_singular(values, rows)

    def scikit_learn() -> Fit:
        pca = PCA(k).fit(device.get(array))
        return pca.components_, pca.explained_variance_

    runs = {"pcakit": lambda: ours(array), "pcakit, from the host": lambda: ours(data, device=device_name)}
    if is_torch_array(array):
        runs["torch.pca_lowrank"] = lambda: low_rank(q=k)
        runs["torch.pca_lowrank, q=2k+10, niter=12"] = lambda: low_rank(q=min(2 * k + 10, *data.shape), niter=12)
        runs["torch.linalg.svd"] = full_svd
    else:
        runs["cupy.linalg.svd"] = full_svd
    runs["scikit-learn"] = scikit_learn
    return runs


@contextmanager
def tf32_allowed(array: Any) -> Iterator[None]:
    """For PyTorch. CuPy takes it from the environment, as CUPY_TF32=1."""
    if not is_torch_array(array):
        yield
        return
    import torch

    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")


def failed_checks(data: np.ndarray, array: Any, k: int, errors: dict[str, float]) -> list[str]:
    device, allowed = Device.of(array), tolerance(data)
    n_scored = min(1000, len(data))
    with tf32_allowed(array):  # which must change nothing
        model = pcakit.fit(array, k)
        scores = model.transform(array[:n_scored, :])
    expected = (data[:n_scored] - model.mean) @ model.components.T
    checks = {
        "residual": max(errors["pcakit"], errors["pcakit, from the host"]) <= allowed,
        "residual with TF32 allowed": residual(data, model.components, model.explained_variance) <= allowed,
        "scores' device": Device.of(scores) == device,
        "scores": np.abs(device.get(scores) - expected).max() <= allowed * np.abs(expected).max(),
    }
    return [check for check, holds in checks.items() if not holds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["tall", "embeddings", "square", "wide"])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    device = device_named(arguments.device)
    table = Table(
        "On a device",
        ["workload", "contender"],
        ["time", "over pcakit's", "residual"],
        merge=True,
        peers=["torch", "cupy"],
        device=arguments.device,
    )
    failures = []
    for name in arguments.workloads:
        make, k = WORKLOADS[name]
        data = make()
        array = device.put(data)
        runs = contenders(data, array, k, arguments.device)
        errors = {contender: residual(data, *run()) for contender, run in runs.items()}
        seconds = interleaved(runs, arguments.repeats)
        for contender, error in errors.items():
            ratio = seconds[contender] / seconds["pcakit"]
            table.add(name, contender, f"{seconds[contender]:.3g} s", f"{ratio:.1f}×", f"{error:.0e}")
        failures += [f"{name}: {check}" for check in failed_checks(data, array, k, errors)]
    raise SystemExit(f"Failed: {', '.join(failures)}" if failures else 0)


if __name__ == "__main__":
    main()
