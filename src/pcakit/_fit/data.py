"""`fit`: the public function."""

import inspect
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from pcakit._fit.refit import fit_table
from pcakit._formats import open_table
from pcakit._model import Model
from pcakit._options import Options
from pcakit._sources.columns import Columns, nearest


def fit(
    data: Any,
    n_components: int | float | None = None,
    *,
    scale: bool | Literal["pareto", "binomial"] | ArrayLike | None = None,
    center: bool = True,
    columns: Columns | None = None,
    exclude: Columns | None = None,
    weights: str | ArrayLike | None = None,
    ddof: float = 1,
    missing: Literal["mean", "drop", "iterative", "error"] | None = None,
    normalize: float | None = None,
    log1p: bool = False,
    top_variable: int | None = None,
    solver: Literal["auto", "covariance", "gram", "krylov", "svd"] = "auto",
    tol: float | None = None,
    max_passes: int | None = None,
    memory: str | float | None = None,
    threads: int | None = None,
    device: str | None = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = 0,
    progress: bool = False,
) -> Model:
    """Find the directions of greatest variance in the rows of `data`.

    The data are never changed, and large ones are never copied or made dense. They are prepared in the
    order: normalise, log, select, fill, centre, scale.

    Parameters
    ----------
    data : array, sparse matrix, frame, tensor, Dask collection, AnnData, path or result of `scan`
        Rows are observations. Columns of text, categories and dates are labels, not variables.
    n_components : int or float, optional
        A count, or a share of the variance in (0, 1) to keep at least. The default is
        min(n_rows − 1, n_variables, 50).
    scale : bool, "pareto", "binomial" or vector, optional
        Divide each variable by its standard deviation (True), by the root of that ("pareto"), by
        √(2p(1 − p)) with p half its mean ("binomial"), or by your own numbers. The default is no scaling,
        or "binomial" for a PLINK file.
    center : bool
        Subtract each variable's mean.
    columns, exclude : name, range or position, or several, optional
        The variables to use and to leave out: names, ranges such as "Jan:Dec", or 0-based positions.
    weights : vector or a column's name, optional
        A weight counts as that many rows.
    ddof : float
        Variances are divided by the number of rows, or the sum of the weights, less this.
    missing : "mean", "drop", "iterative" or "error", optional
        Fill gaps (NaN or null) with the column's mean, leave their rows out, estimate them from the rest
        of their rows, or refuse them. The default fills them with the mean and warns.
    normalize : float, optional
        Rescale each row of counts to this total.
    log1p : bool
        Replace x by ln(1 + x).
    top_variable : int, optional
        Keep only this many variables, those of most variance.
    solver : "auto", "covariance", "gram", "krylov" or "svd"
        "auto" picks by estimated cost. Any solver hands over to a safer one if it cannot reach `tol`.
    tol : float, optional
        The bound on residuals and on the variances' relative errors: by default 1e-4 for float32, float16
        and genotype data, and 1e-6 otherwise.
    max_passes : int, optional
        Stop iterating, and warn, rather than read the data more often than this. The default is 2000, for each
        round of missing="iterative". A solver's unavoidable passes, at most 4 or 5, are made regardless.
    memory : str or number of bytes, optional
        A budget for working memory, such as "500MB". The default is a quarter of the installed memory.
    threads : int, optional
        The default is every core that the process may use.
    device : "cuda", "cuda:N" or "cpu", optional
        Work on this device, a block at a time, through PyTorch or CuPy. The default is where the data live.
    random_state : int or NumPy generator
        Seeds the Krylov solver's start. It moves the result by less than `tol`.
    progress : bool
        Show a progress bar on standard error.

    Returns
    -------
    Model

    Raises
    ------
    InputError
        If the data or an option cannot be used.

    Warns
    -----
    DataWarning
        If gaps were filled without your asking.
    AccuracyWarning
        If `tol` was not reached.

    Examples
    --------
    >>> import pcakit
    >>> model = pcakit.fit([[2, 2], [-2, -2], [1, -1], [-1, 1]])
    >>> model.explained_variance_ratio
    array([0.8, 0.2])
    >>> model.components.round(3)
    array([[ 0.707,  0.707],
           [ 0.707, -0.707]])
    """
    options = Options.for_data(data, {name: value for name, value in locals().items() if name != "data"})
    return fit_table(open_table(data), options)


def options_of_fit(data: Any, given: Mapping[str, Any]) -> Options:
    """For a function that passes its keywords on."""
    if unknown := set(given) - set(list(inspect.signature(fit).parameters)[2:]):
        hint = nearest(min(unknown), list(inspect.signature(fit).parameters)[1:])
        raise TypeError(f"{min(unknown)!r} is not an option of pcakit.fit that applies here. {hint}")
    return Options.for_data(data, given)
