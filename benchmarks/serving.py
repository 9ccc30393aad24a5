"""One row through a fitted estimator, and the size of its file: the `serving` part of `make bench`."""

import pickle
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.decomposition import PCA, TruncatedSVD

import pcakit
from benchmarks.measure import interleaved, residual
from benchmarks.peers import DEFAULT, OURS, uncentred_pairs
from benchmarks.results import Table, duration
from benchmarks.workloads import WORKLOADS

_TURNS = 15


def _saved_bytes(estimator: pcakit.PCA) -> int:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.npz")
        estimator.model_.save(path)
        return path.stat().st_size


def _residual(data: Any, estimator: Any) -> float:
    if isinstance(estimator, TruncatedSVD):
        return residual(data, *uncentred_pairs(estimator, data.shape[0]), centred=False)
    return residual(data, estimator.components_, estimator.explained_variance_)


def serving() -> None:
    figures = [OURS, DEFAULT, "ratio", "residual: pcakit / scikit-learn", "file MB: pcakit / scikit-learn"]
    table = Table("Serving one row", ["workload"], figures)
    for name, peer in {"cancer": PCA, "sentences": PCA, "hashed": TruncatedSVD}.items():
        make, k = WORKLOADS[name]
        data = make()
        ours, theirs = pcakit.PCA(k).fit(data), peer(k).fit(data)
        row = data[:1]
        seconds = interleaved({OURS: partial(ours.transform, row), DEFAULT: partial(theirs.transform, row)}, _TURNS)
        table.add(
            name,
            duration(seconds[OURS]),
            duration(seconds[DEFAULT]),
            f"**{seconds[DEFAULT] / seconds[OURS]:.1f}×**",
            f"{_residual(data, ours):.0e} / {_residual(data, theirs):.0e}",
            f"{_saved_bytes(ours) / 1e6:.3g} / {len(pickle.dumps(theirs)) / 1e6:.3g}",
        )
