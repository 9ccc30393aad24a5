"""The contenders. Each makes a `fit`, which gives components and variances, and a `fit_transform`."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.decomposition import PCA, TruncatedSVD

import pcakit
from pcakit._base.threads import default_threads

OURS, DEFAULT = "pcakit", "scikit-learn"
_EIGH, _ARPACK, _FULL = "scikit-learn, covariance_eigh", "scikit-learn, arpack", "scikit-learn, full"
#: The peers of each workload besides the default. Left out are those that repeat the default's own solver, that would
#: take minutes, or that were several times as slow as an accurate peer. Only scikit-learn's classes take a share.
PEERS = {
    "small": (_FULL, "intelex", "fbpca", "faiss"),
    "cancer": (_FULL, "intelex"),
    "digits": (_FULL, "intelex"),
    "sentences": (_FULL, "intelex", "fbpca", "faiss"),
    "tall": ("intelex", "faiss"),
    "embeddings": ("intelex", "faiss"),
    "pixels": ("intelex", "faiss"),
    "fashion-mnist": ("intelex", "faiss"),
    "square": (_ARPACK, "fbpca"),
    "wide": (_ARPACK, "fbpca", "faiss"),
    "wide-bytes": (_ARPACK, "fbpca"),
    "many": (_EIGH, _FULL),
    "many-3k": (_EIGH, _FULL),
    "all": (_EIGH, "intelex"),
    "hashed": (_ARPACK,),
    "cells-2k": ("scanpy", "scranpy", "CREST"),
    "cells-20k": ("scranpy",),
    "genotypes-10": (_ARPACK,),
}
PACKAGES = ("scikit-learn-intelex", "faiss-cpu", "fbpca", "scanpy", "scranpy", "crest-sc", "bed-reader")


class Contender(NamedTuple):
    fit: Callable[[], tuple[np.ndarray, np.ndarray]]
    fit_transform: Callable[[], Any]
    #: If it does not, it is judged on the uncentred problem that it solves.
    centres: bool = True


def as_matrix(data: Any) -> Any:
    """The data, or for the path of a .bed file its standardised calls, read in the usual way."""
    if not isinstance(data, str):
        return data
    from bed_reader import open_bed

    with open_bed(data) as file:
        calls = file.read(dtype="float32")
    mean = calls.mean(axis=0)  # the workload has no missing calls, so the slower nanmean is not needed
    calls -= mean
    calls /= np.sqrt(np.maximum(mean * (1 - mean / 2), 1e-30))
    return calls


def _estimator(make: Callable[[], Any], data: Any) -> Contender:
    def fit() -> tuple[np.ndarray, np.ndarray]:
        fitted = make().fit(as_matrix(data))
        return fitted.components_, fitted.explained_variance_

    return Contender(fit, lambda: make().fit_transform(as_matrix(data)))


def _ours(data: Any, k: int | float) -> Contender:
    def fit() -> tuple[np.ndarray, np.ndarray]:
        model = pcakit.fit(data, k)
        return model.components, model.explained_variance

    def fit_transform() -> Any:
        if isinstance(data, str):  # the estimator takes no file
            return pcakit.fit(data, k).transform(data)
        return pcakit.PCA(k).fit_transform(data)

    return Contender(fit, fit_transform)


def _scikit_learn(data: Any, k: int | float, solver: str = "auto") -> Contender:
    return _estimator(partial(PCA, k, svd_solver=solver), data)


def uncentred_pairs(svd: TruncatedSVD, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The eigenpairs of XᵀX / (n − 1). Its `explained_variance_` is that of the scores, and so not an eigenvalue."""
    return svd.components_, svd.singular_values_**2 / (n_rows - 1)


def _truncated_svd(data: Any, k: int) -> Contender:
    return Contender(
        fit=lambda: uncentred_pairs(TruncatedSVD(k).fit(data), data.shape[0]),
        fit_transform=lambda: TruncatedSVD(k).fit_transform(data),
        centres=False,
    )


def _intelex(data: Any, k: int | float) -> Contender:
    from sklearnex.decomposition import PCA as IntelPCA

    return _estimator(partial(IntelPCA, k), data)


def _faiss(data: np.ndarray, k: int) -> Contender:
    import faiss

    def trained() -> Any:
        pca = faiss.PCAMatrix(data.shape[1], k)
        pca.max_points_per_d = len(data)  # by default it fits a sample
        pca.train(data)
        return pca

    def fit() -> tuple[np.ndarray, np.ndarray]:
        pca = trained()
        sums = faiss.vector_to_array(pca.eigenvalues)[:k]
        return faiss.vector_to_array(pca.A).reshape(k, -1), sums / (len(data) - 1)

    return Contender(fit, lambda: trained().apply(data))


def _fbpca(data: np.ndarray, k: int) -> Contender:
    import fbpca

    def factors() -> tuple[np.ndarray, ...]:
        return fbpca.pca(data if data.dtype.kind == "f" else data.astype("f4"), k)

    def fit() -> tuple[np.ndarray, np.ndarray]:
        _, singular, rows = factors()
        return rows, singular**2 / (len(data) - 1)

    return Contender(fit, lambda: np.multiply(*factors()[:2]))


def _scanpy(data: Any, k: int) -> Contender:
    import scanpy

    def fit() -> tuple[np.ndarray, np.ndarray]:
        _, components, _, variances = scanpy.pp.pca(data, k, return_info=True)
        return components, variances

    return Contender(fit, fit)  # it always gives the scores too


def _scranpy(data: Any, k: int) -> Contender:
    import scranpy

    def fit() -> tuple[np.ndarray, np.ndarray]:
        result = scranpy.run_pca(data.T, k, num_threads=default_threads())
        return result["rotation"].T, result["variance_explained"]

    return Contender(fit, fit)


def _crest(data: Any, k: int) -> Contender:
    import crest

    def fit() -> tuple[np.ndarray, np.ndarray]:
        cells = crest.tl.pca(crest.BioFrame.from_scipy(data), k)
        return cells.varm["PCs"].T, cells.uns["pca"]["variance"]

    return Contender(fit, fit)


_MAKERS: dict[str, Callable[[Any, Any], Contender]] = {
    _EIGH: partial(_scikit_learn, solver="covariance_eigh"),
    _ARPACK: partial(_scikit_learn, solver="arpack"),
    _FULL: partial(_scikit_learn, solver="full"),
    "intelex": _intelex,
    "fbpca": _fbpca,
    "faiss": _faiss,
    "scanpy": _scanpy,
    "scranpy": _scranpy,
    "CREST": _crest,
}


def contenders(workload: str, data: Any, k: int | float, everyone: bool) -> dict[str, Contender]:
    """pcakit, what a user of scikit-learn would write, and with `everyone` the workload's other peers."""
    default = _truncated_svd if workload == "hashed" else _scikit_learn
    found = {OURS: _ours(data, k), DEFAULT: default(data, k)}
    if everyone:
        for name in PEERS.get(workload, ()):
            try:
                found[name] = _MAKERS[name](data, k)
            except ModuleNotFoundError:
                print(f"Skipped {name}, which is not installed.", file=sys.stderr)
    return found
