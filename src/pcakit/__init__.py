"""Exact, fast principal component analysis.

>>> import pcakit
>>> pcakit.fit([[2, 2], [-2, -2], [1, -1], [-1, 1]], 1)
pcakit.Model: 1 component of 4 rows × 2 variables, 80.0% of the variance
          variance   share   total
PC1         5.3333   80.0%   80.0%  ██████████████████████████████
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from pcakit import _compat  # noqa: F401  # before any old pickle looks for its classes
from pcakit._libraries import importing_libraries as _importing_libraries

if _TYPE_CHECKING:
    from pcakit import plot, stats
    from pcakit._annotate import annotate
    from pcakit._base.errors import AccuracyWarning, DataWarning, InputError
    from pcakit._estimator import PCA
    from pcakit._explain import explain
    from pcakit._fit import fit, from_covariance
    from pcakit._formats.scan import scan
    from pcakit._model import Model, load
    from pcakit._report import report

__version__ = "0.1.0"
__all__ = [
    "PCA",
    "AccuracyWarning",
    "DataWarning",
    "InputError",
    "Model",
    "annotate",
    "explain",
    "fit",
    "from_covariance",
    "load",
    "plot",
    "report",
    "scan",
    "stats",
]

# Names load on first use, so that `pcakit --help` and serving a model pay only for what they need.
_HOMES = {
    "PCA": "_estimator",
    "AccuracyWarning": "_base.errors",
    "DataWarning": "_base.errors",
    "InputError": "_base.errors",
    "Model": "_model",
    "annotate": "_annotate",
    "explain": "_explain",
    "fit": "_fit",
    "from_covariance": "_fit",
    "load": "_model",
    "report": "_report",
    "scan": "_formats.scan",
}

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("plot", "stats"):
            return _import_module(f"pcakit.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'pcakit' has no attribute {name!r}")
        with _importing_libraries():
            value = getattr(_import_module(f"pcakit.{_HOMES[name]}"), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
