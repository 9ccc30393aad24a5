"""From scikit-learn's parameters and edge rules to our options."""

from functools import lru_cache
from numbers import Integral, Real
from operator import attrgetter
from typing import Any

from pcakit._base import InputError, choice, flag, whole_number
from pcakit._base.copying import copy_with
from pcakit._job.options import PLAIN_TYPES, Options
from pcakit._options.table import MISSING

#: Our solver for each of scikit-learn's.
_SOLVERS = {
    "auto": "auto",
    "full": "svd",
    "covariance_eigh": "covariance",
    "arpack": "krylov",
    "randomized": "krylov",
}
#: ARPACK takes a tolerance of any size, and ours is below 1, so a larger one is lowered to this.
_MAX_TOL = 0.5


def as_keywords(pca: Any, weights: Any) -> dict[str, Any]:
    """Checks the estimator's parameters, and gives them as keywords for `Options.of`.

    The count is settled by `count_keywords`, which needs the data's shape.
    """
    return _checked_keywords(*_parameters_of(pca)) | {"weights": weights}


def fit_options(pca: Any, weights: Any) -> Options:
    """The estimator's checked options, which the caller may change. Plain parameters are checked only once."""
    parameters = _parameters_of(pca)
    if weights is None and set(map(type, parameters)) <= PLAIN_TYPES:
        return copy_with(_cached_options(*parameters))
    return Options.of(**as_keywords(pca, weights))


@lru_cache(64, typed=True)
def _cached_options(*parameters: Any) -> Options:
    return Options.of(**_checked_keywords(*parameters))


def _checked_keywords(
    count: Any,
    copy: Any,
    whiten: Any,
    svd_solver: Any,
    tol: Any,
    iterated_power: Any,
    n_oversamples: Any,
    power_iteration_normalizer: Any,
    missing: Any,
    batch_size: Any,
    scale: Any,
    center: Any,
    random_state: Any,
) -> dict[str, Any]:
    flag("copy", copy)
    flag("whiten", whiten)
    if batch_size is not None:
        whole_number("batch_size", batch_size, 1)
    if iterated_power != "auto":
        whole_number("iterated_power, unless 'auto',", iterated_power, 0)
    whole_number("n_oversamples", n_oversamples, 1)
    choice("power_iteration_normalizer", power_iteration_normalizer, ("auto", "QR", "LU", "none"))

    if isinstance(count, str):
        choice("n_components", count, ("mle",), "a number, or ")
        count = None
    elif isinstance(count, Integral) and not isinstance(count, bool) and int(count) == 0:
        count = None
    if isinstance(tol, Real):
        tol = min(float(tol), _MAX_TOL)

    return {
        "n_components": count,
        "scale": scale,
        "center": center,
        "missing": choice("missing", missing, MISSING),
        "solver": _SOLVERS[choice("svd_solver", svd_solver, tuple(_SOLVERS))],
        "tol": None if tol == 0 else tol,
        "random_state": random_state,
        "exceed_share": True,
        "only_warns": True,
    }


#: Gives the arguments of `_checked_keywords`.
_parameters_of = attrgetter(
    "n_components",
    "copy",
    "whiten",
    "svd_solver",
    "tol",
    "iterated_power",
    "n_oversamples",
    "power_iteration_normalizer",
    "missing",
    "batch_size",
    "scale",
    "center",
    "random_state",
)


def count_keywords(pca: Any, n_rows: int, n_columns: int, is_sparse: bool) -> dict[str, Any]:
    """The options that say how many components to fit: all for "mle", and one to stand in for none."""
    check_shape_for_mle(pca, n_rows, n_columns)
    max_count = min(n_rows, n_columns)
    if pca.n_components is None:
        would_use_arpack = pca.svd_solver == "arpack" or (is_sparse and pca.svd_solver == "auto")
        count = max(1, max_count - 1 if would_use_arpack else max_count)
    elif pca.n_components == "mle":
        count = max_count
    elif pca.n_components == 0:
        count = 1
    else:
        count = pca.n_components
    is_stand_in = pca.n_components in (None, 0, "mle")
    return {"n_components": count, "up_to_count": is_stand_in, "count_is_default": is_stand_in}


def check_shape_for_mle(pca: Any, n_rows: int, n_columns: int) -> None:
    """Refuses Minka's choice of the count for data with fewer rows than columns."""
    if pca.n_components == "mle" and n_rows < n_columns:
        raise InputError(
            "n_components='mle' is only supported if n_samples >= n_features, "
            f"and here they are {n_rows:,} and {n_columns:,}. Give a count or a share instead."
        )
