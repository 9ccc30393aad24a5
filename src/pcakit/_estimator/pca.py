"""`PCA`: scikit-learn's estimator interface over `fit`."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from pcakit._base import Array, Floats, warn
from pcakit._base.devices import is_device_array, like_input
from pcakit._estimator import onnx
from pcakit._estimator.attributes import current_model
from pcakit._estimator.inputs import is_bare, is_plain, kept_dtype, on_host
from pcakit._estimator.parameters import as_keywords, count_keywords, requested_count
from pcakit._estimator.ppca import Gaussian
from pcakit._estimator.running import RunningFit, weighting_of_earlier_release
from pcakit._findings import give
from pcakit._fit import fit_table
from pcakit._job import Options
from pcakit._job.weighting import LARGE_COUNTS, has_enough_weight
from pcakit._model import Model, Projection, Result, each_row, plain_result_of, transform
from pcakit._model.minka import most_evident_count
from pcakit._model.rebuilding import inverse_transform
from pcakit._options.clashes import PARTIAL_FIT
from pcakit._sources import MemoryTable, Part, as_table, is_lazy
from pcakit._sources.array import ArrayTable
from pcakit._sources.chunked import is_chunked

_NEED_ALL_ROWS = "iterative", "pairwise"
_FITTED = (
    "model_",
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "mean_",
    "scale_",
    "noise_variance_",
    "n_components_",
    "n_samples_",
)


def _reported(model: Result) -> Result:
    """Gives its findings, but for the one about tests and `weight_kind`, of which the estimator has neither."""
    if model.has_finding(LARGE_COUNTS):
        model = replace(model, findings=tuple(found for found in model.findings if found.code != LARGE_COUNTS))
    give(model.findings)
    return model


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A drop-in for `sklearn.decomposition.PCA`, with checked accuracy.

    Parameters
    ----------
    n_components : int, float or "mle", optional
        A count; a share of the variance in (0, 1) to exceed; or "mle" for Minka's choice. The default is
        min(n_samples, n_features), less one where scikit-learn would use ARPACK.
    whiten : bool
        Give the scores unit variance. Components with no variance score 0. Unlike in scikit-learn, it does not change
        `score`, `score_samples`, `get_covariance` or `get_precision`, which describe the data.
    svd_solver : "auto", "full", "covariance_eigh", "arpack" or "randomized"
        "full" is QR + SVD, and the last two are both block Krylov. All take sparse input and meet `tol`.
    tol : float
        As in `pcakit.fit`. 0.0 means its default.
    random_state : int or NumPy generator, optional
        None means the seed 0, so fits repeat.
    copy, iterated_power, n_oversamples, power_iteration_normalizer
        Checked, with no effect: the data are never changed, and iteration stops on residuals.
    scale : bool, "pareto", "binomial" or vector
        As in `pcakit.fit`.
    missing : "error", "mean", "drop", "iterative" or "pairwise"
        As in `pcakit.fit`.
    center : bool
        With False it stands in for `TruncatedSVD`.
    batch_size : int, optional
        With any size it stands in for `IncrementalPCA`: `fit` keeps a summary, from which `partial_fit` goes on. The
        result does not depend on the size.

    Attributes
    ----------
    components_, explained_variance_, explained_variance_ratio_, singular_values_, mean_, noise_variance_
        As in scikit-learn, and float32 for float32 data.
    n_components_, n_samples_, n_features_in_, feature_names_in_
        As in scikit-learn.
    n_samples_seen_, var_
        As in `IncrementalPCA`: the rows fitted, and each feature's variance over n.
    scale_ : ndarray of shape (n_features,)
        What each centred feature is divided by.
    model_ : pcakit.Model
        The fit in float64, with its `accuracy` and `notes`.

    Examples
    --------
    >>> from pcakit import PCA
    >>> PCA(1).fit([[2, 2], [-2, -2], [1, -1], [-1, 1]]).explained_variance_ratio_
    array([0.8])
    """

    __module__ = "pcakit"  # as pickles name it

    # With metadata routing on, weights that are meant for another step pass this one by, as they do scikit-learn's.
    __metadata_request__fit: ClassVar = {"sample_weight": False}
    __metadata_request__partial_fit: ClassVar = {"sample_weight": False}

    _running: RunningFit | None
    _running_dtype: Any
    #: The options for a solve that `partial_fit` has put off.
    _unsolved: dict[str, Any] | None

    def __init__(
        self,
        n_components: int | float | Literal["mle"] | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | Literal["auto"] = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        scale: bool | Literal["pareto", "binomial"] | ArrayLike = False,
        missing: Literal["error", "mean", "drop", "iterative", "pairwise"] = "error",
        center: bool = True,
        batch_size: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.scale = scale
        self.missing = missing
        self.center = center
        self.batch_size = batch_size

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows of X.

        If every `sample_weight` is a whole number, each counts as that many rows. Otherwise only their ratios matter.
        """
        options, table = Options.of(**as_keywords(self, sample_weight)), self._table(X, reset=True)
        vars(options).update(count_keywords(self, table.n_rows, table.n_columns, sp.issparse(X)))
        model = _reported(fit_table(table, options).result)
        requested_count(self, table.n_rows, table.n_columns, False)  # a Dask frame's rows are only now counted
        self._running = self._unsolved = None
        if self.batch_size is not None and self.missing not in _NEED_ALL_ROWS and not is_lazy(X):
            self._running = RunningFit.empty(table.n_columns).updated(
                table, Options.of(**as_keywords(self, sample_weight))
            )
            self._running_dtype = kept_dtype(X)

        def squares_outside(outside: Callable[[Floats], Floats]) -> float:
            weights = 1 if options.weights is None else options.weights
            if is_lazy(X) and options.weights is None and not model.training.n_gaps:  # summed on the workers
                source = table.select(np.arange(table.n_columns), None).stored()
                return float(Projection(model, table).total(Part(source, 0, None, []), lambda _, z: outside(z).sum()))
            return float(np.nansum(each_row(model, table, outside) * weights))

        self._adopt(model, kept_dtype(X), squares_outside)
        if is_device_array(X) and get_config()["array_api_dispatch"]:
            arrays = {name: own for name in _FITTED if isinstance(own := getattr(self, name), np.ndarray)}
            self.__dict__.update({name: like_input(own, X) for name, own in arrays.items()})
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Any:
        """`fit`, and then `transform`."""
        self.fit(X, y, sample_weight)
        return self.model_.transform(X, whiten=self.whiten) if is_bare(X) else self._transform(X)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows. The result is that of `fit` on all rows given to `partial_fit` so far.

        The estimator counts as fitted once it has seen enough rows for `n_components`. The components are
        worked out when they are next needed, so many calls in a row cost little.
        """
        keywords, running = as_keywords(self, sample_weight), getattr(self, "_running", None)
        options = Options.of({PARTIAL_FIT: True}, **keywords)
        after_fit = running is None and "model_" in vars(self)
        table = self._table(X, reset=running is None and not after_fit)
        if after_fit:
            warn("partial_fit starts afresh after fit, which keeps no summary of its rows.")
        d, dtype = table.n_columns, kept_dtype(X)
        self._running = (running or RunningFit.empty(d)).updated(table, options)
        self._running_dtype = dtype if running is None else np.result_type(dtype, self._running_dtype).type
        for name in _FITTED:
            self.__dict__.pop(name, None)
        seen = self._running.survey
        needed = d if self.n_components == "mle" else min(options.n_components or 2, d)
        is_ready = seen.n_counted >= max(2, needed) and has_enough_weight(seen, options) and seen.spread.weight.all()
        # The solve asks only whether any batch had weights.
        is_weighted = options.weights is not None or self._running.is_weighted
        keywords |= {"weights": np.ones(1) if is_weighted else None, "random_state": options.random_state}
        self._unsolved = keywords | count_keywords(self, seen.n_counted, d, sp.issparse(X)) if is_ready else None
        return self

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in _FITTED and self.__dict__.get("_unsolved") is not None:
                self._solve_running()
            return object.__getattribute__(self, name)

    def _solve_running(self) -> None:
        running, options = self._running, self._unsolved
        assert running is not None
        assert options is not None
        like = ArrayTable(np.zeros((0, self.n_features_in_), self._running_dtype))
        like.names = list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None
        model = _reported(running.model(like, Options.of(**options)))
        centred = model.steps.is_centred
        self._adopt(model, self._running_dtype, lambda outside: outside(running.factor(centred) / model.scale).sum())
        self._unsolved = None

    def __getstate__(self) -> dict[str, Any]:
        if (running := vars(self).get("_running")) is None:
            return dict(super().__getstate__())
        if self._unsolved and running.has_sample:  # which the pickle will lack
            self._solve_running()
        return dict(super().__getstate__()) | {"_running": running.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"center": True, "batch_size": None} | state)
        if running := state.get("_running"):
            self._running, self._unsolved = RunningFit.of(running), state["_unsolved"] and dict(state["_unsolved"])
            if self._unsolved and (self._unsolved["weights"] is not None or self._running.is_weighted):
                self._unsolved |= {"weights": np.ones(1)} | weighting_of_earlier_release(running)

    @property
    def n_samples_seen_(self) -> int:
        running = getattr(self, "_running", None)
        return int(running.survey.n_counted if running else self.n_samples_ or 0)

    @property
    def var_(self) -> Array:
        how = plain_result_of(self.model_).training
        return np.asarray(how.deviation**2 * (1 - how.ddof / how.weight))

    def onnx_shape_calculator(self) -> Callable[..., None]:
        """For skl2onnx, which finds it by this name."""
        return onnx.set_shape

    def onnx_converter(self) -> Callable[..., None]:
        """For skl2onnx, which finds it by this name."""
        return onnx.convert

    def _check_fitted(self) -> None:
        waiting = "This %(name)s is not fitted yet: partial_fit has not seen enough rows for n_components."
        check_is_fitted(self, msg=waiting if getattr(self, "_running", None) else None)

    def transform(self, X: Any) -> Any:
        """The scores of the rows of X, of shape (n_samples, n_components)."""
        return self._transform(X)

    def _transform(self, X: Any) -> Any:
        """Without the wrapping of `set_output`."""
        self._check_fitted()
        table = self._table(X, reset=False)
        if is_bare(X) or is_lazy(X) or is_device_array(X):
            return transform(current_model(self), X, whiten=self.whiten)
        table.labelled = False  # `set_output` decides on the container
        return transform(current_model(self), table, whiten=self.whiten)

    def inverse_transform(self, X: ArrayLike) -> Any:
        """Rows rebuilt from scores of shape (n_samples, n_components)."""
        self._check_fitted()
        if is_lazy(X) or is_device_array(X):
            return inverse_transform(current_model(self), X, whiten=self.whiten)
        scores = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=self.missing in ("error", "mean"))
        return inverse_transform(current_model(self), scores, whiten=self.whiten)

    def get_covariance(self) -> Any:
        """The covariance of the probabilistic PCA model, in the data's units."""
        return self._like_attributes(self._gaussian().covariance())

    def get_precision(self) -> Any:
        """The inverse of `get_covariance`."""
        return self._like_attributes(self._gaussian().precision())

    def score_samples(self, X: Any) -> Any:
        """The log-likelihood of each row under the probabilistic PCA model."""
        gaussian, table = self._gaussian(), self._table(X, reset=False)
        densities = each_row(current_model(self), table, gaussian.log_density)
        return self._like_attributes(densities, kept_dtype(X))

    def _like_attributes(self, values: Floats, least: Any = np.float32) -> Any:
        return like_input(values.astype(np.result_type(kept_dtype(self.components_), least)), self.components_)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows of X, leaving out those that missing="drop" drops."""
        return float(np.nanmean(on_host(self.score_samples(X)), dtype=float))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "error"
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _table(self, X: Any, reset: bool) -> MemoryTable:
        """X uncopied where the engine can read it as it is, and else as scikit-learn converts it."""
        if is_bare(X) and reset:
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            return ArrayTable(X)
        if is_lazy(X) or is_device_array(X) or is_chunked(X):
            table = as_table(X)
            assert isinstance(table, MemoryTable)
            table.check_numeric(np.arange(table.n_columns))
            # scikit-learn would compute or copy the data, so it checks an empty stand-in.
            validate_data(
                self, X._meta if table.names else np.empty((0, table.n_columns)), reset=reset, skip_check_array=True
            )
            return table
        if is_plain(X):
            table = as_table(X)
            if len(table.numeric()) == table.n_columns:
                validate_data(self, X, reset=reset, skip_check_array=True)
                assert isinstance(table, MemoryTable)
                return table
        dtypes = [np.float64, np.float32]
        table = as_table(validate_data(self, X, reset=reset, accept_sparse=True, dtype=dtypes, ensure_all_finite=False))
        assert isinstance(table, MemoryTable)
        return table

    def _adopt(self, model: Result, dtype: Any, total_of: Callable[[Callable[[Floats], Floats]], float]) -> None:
        """Set the fitted attributes. `total_of(f)` is the weighted sum of a quadratic f over the prepared rows."""
        d = self.n_features_in_
        how = model.training
        if self.n_components == "mle":
            spectrum = np.pad(model.explained_variance, (0, d - model.n_components))
            model = model.leading(most_evident_count(spectrum, how.n_observations))
        elif self.n_components == 0:
            model = model.leading(0)

        variance = model.explained_variance
        self.model_ = Model(model)
        self.n_samples_, self.n_components_ = model.n_samples, model.n_components
        self.components_ = model.components.astype(dtype)
        self.explained_variance_ = variance.astype(dtype)
        self.explained_variance_ratio_ = model.explained_variance_ratio.astype(dtype)
        divisor = how.weight - how.ddof
        # With ddof=1, the divisor loses the weight of one observation, so in that unit it is n − 1.
        self.singular_values_ = (np.sqrt(variance) * np.sqrt(divisor / how.ddof)).astype(dtype)
        self.mean_, self.scale_ = model.mean.astype(dtype), model.scale.astype(dtype)
        n_discarded = min(model.n_samples or 0, d) - model.n_components
        left = max(0.0, model.total_variance - variance.sum())
        if n_discarded and variance.all() and left < (1e-2 if how.is_float32 else 1e-7) * model.total_variance:
            # That difference has lost its digits, so measure what lies outside the components.
            def outside(z: Floats) -> Floats:
                return np.asarray(np.square(z - z @ model.components.T @ model.components).sum(axis=1))

            left = total_of(outside) / divisor
        self.noise_variance_ = dtype(left / n_discarded) if n_discarded else 0.0

    def _gaussian(self) -> Gaussian:
        self._check_fitted()
        model, noise = current_model(self), float(self.noise_variance_)
        signal = np.maximum(model.explained_variance - noise, 0)
        return Gaussian(model.components, signal, noise, model.scale)
