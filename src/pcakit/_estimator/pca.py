"""`PCA`: scikit-learn's estimator interface over `fit`."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from pcakit._base import Array, Floats, warn
from pcakit._base.copying import copy_with
from pcakit._base.devices import is_device_array, like_input
from pcakit._estimator import onnx
from pcakit._estimator.attributes import WIDE, built, can_be_rebuilt, current_result, is_unbuilt
from pcakit._estimator.inputs import (
    has_features_of,
    is_bare_array,
    kept_dtype,
    kept_dtype_of_table,
    on_host,
    validated_table,
)
from pcakit._estimator.noise import SumOverRows, noise_variance, sum_over_table
from pcakit._estimator.parameters import as_keywords, check_shape_for_mle, count_keywords, fit_options
from pcakit._estimator.ppca import Gaussian
from pcakit._estimator.running_fit import RunningFit, weighting_of_earlier_release
from pcakit._findings import give
from pcakit._fit import fit_table
from pcakit._job import Options
from pcakit._job.weighting import LARGE_COUNTS, has_enough_weight
from pcakit._model import Model, Result, each_row, plain_result_of, transform
from pcakit._model.minka import most_evident_count
from pcakit._model.rebuilding import inverse_transform
from pcakit._options.clashes import PARTIAL_FIT
from pcakit._sources import MemoryTable, is_lazy
from pcakit._sources.array import ArrayTable

#: The values of `missing` under which no running summary can be kept.
_NEED_ALL_ROWS = ("iterative", "pairwise")
#: The attributes that a solve sets.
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


def _reported(result: Result) -> Result:
    """Gives a result's findings as warnings, and returns it.

    The finding about tests and `weight_kind` is dropped first, since the estimator has neither.
    """
    if not result.findings:
        return result
    if result.has_finding(LARGE_COUNTS):
        findings = tuple(finding for finding in result.findings if finding.code != LARGE_COUNTS)
        result = copy_with(result, findings=findings)
    give(result.findings)
    return result


def _is_sparse(X: Any) -> bool:
    return type(X) is not np.ndarray and sp.issparse(X)  # SciPy's own test is slow to say no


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

    # Pickles store these three by name.
    #: The summary of the rows so far, from which `partial_fit` goes on.
    _running: RunningFit | None = None
    #: The dtype that the fitted attributes get from those rows.
    _running_dtype: Any
    #: The options for a solve that `partial_fit` has put off.
    _unsolved: dict[str, Any] | None = None

    #: If most columns were empty: the model and the dtype from which the `WIDE` attributes are built when read.
    _compact: tuple[Model, Any] | None = None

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
        self._fit(X, sample_weight)
        return self

    def _fit(self, X: Any, sample_weight: ArrayLike | None) -> MemoryTable:
        """Fits, and returns X as a table."""
        options = fit_options(self, sample_weight)
        table = validated_table(self, X, reset=True)
        count_options = count_keywords(self, table.n_rows, table.n_columns, is_sparse=_is_sparse(X))
        vars(options).update(count_options)  # in place, since a small fit would feel `replace`
        result = _reported(fit_table(table, options).result)
        check_shape_for_mle(self, table.n_rows, table.n_columns)  # a Dask frame's rows are only now counted

        dtype = kept_dtype_of_table(table, X)
        self._running = None
        self._unsolved = None
        if self.batch_size is not None and self.missing not in _NEED_ALL_ROWS and not is_lazy(X):
            batch_options = fit_options(self, sample_weight)
            self._running = RunningFit.empty(table.n_columns).updated(table, batch_options)
            self._running_dtype = dtype

        self._set_fitted(result, dtype, lambda quadratic: sum_over_table(quadratic, result, X, table, options.weights))
        if not table.is_plain and is_device_array(X) and get_config()["array_api_dispatch"]:
            self._move_fitted_to_device_of(X)
        return table

    def _move_fitted_to_device_of(self, X: Any) -> None:
        attributes = {name: getattr(self, name) for name in _FITTED}
        moved = {name: like_input(value, X) for name, value in attributes.items() if isinstance(value, np.ndarray)}
        self.__dict__.update(moved)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Any:
        """`fit`, and then `transform`."""
        if type(self).fit is not PCA.fit:  # a subclass's own
            self.fit(X, y, sample_weight)
            return self._transform(X)
        table = self._fit(X, sample_weight)
        return self._scores(plain_result_of(self.model_), X, table)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows. The result is that of `fit` on all rows given to `partial_fit` so far.

        The estimator counts as fitted once it has seen enough rows for `n_components`. The components are
        worked out when they are next needed, so many calls in a row cost little.
        """
        keywords = as_keywords(self, sample_weight)
        options = Options.of({PARTIAL_FIT: True}, **keywords)
        follows_fit = self._running is None and hasattr(self, "model_")
        table = validated_table(self, X, reset=self._running is None and not follows_fit)
        if follows_fit:
            warn("partial_fit starts afresh after fit, which keeps no summary of its rows.")

        dtype = kept_dtype(X)
        if self._running is None:
            running = RunningFit.empty(table.n_columns).updated(table, options)
        else:
            running = self._running.updated(table, options)
            dtype = np.result_type(dtype, self._running_dtype).type
        self._running = running
        self._running_dtype = dtype
        for name in (*_FITTED, "_compact"):
            self.__dict__.pop(name, None)

        if not self._has_enough_rows(running, options):
            self._unsolved = None
            return self
        # The solve asks only whether any batch had weights.
        is_weighted = options.weights is not None or running.is_weighted
        keywords["weights"] = np.ones(1) if is_weighted else None
        keywords["random_state"] = options.random_state
        count_options = count_keywords(self, running.survey.n_counted, table.n_columns, is_sparse=sp.issparse(X))
        self._unsolved = keywords | count_options
        return self

    def _has_enough_rows(self, running: RunningFit, options: Options) -> bool:
        """Whether the rows so far allow `n_components`, with a value of every feature among them."""
        survey = running.survey
        n_features = len(running.origin)
        n_needed = n_features if self.n_components == "mle" else min(options.n_components or 2, n_features)
        if survey.n_counted < max(2, n_needed):
            return False
        return bool(has_enough_weight(survey, options) and survey.spread.weight.all())

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """Works out what has been put off, when a fitted attribute is first read."""
            if name in _FITTED and self._unsolved is not None:
                self._solve_running()
            if name in WIDE and is_unbuilt(self, name):
                setattr(self, name, built(self, name))
            return object.__getattribute__(self, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(name for name in WIDE if is_unbuilt(self, name))]

    def _solve_running(self) -> None:
        """Sets the fitted attributes from the running summary."""
        running = self._running
        assert running is not None
        assert self._unsolved is not None
        like = ArrayTable(np.zeros((0, self.n_features_in_), self._running_dtype))
        like.names = list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None
        result = _reported(running.solve(like, Options.of(**self._unsolved)))

        def sum_over_factor(quadratic: Callable[[Floats], Floats]) -> float:
            # A quadratic has the same sum over the factor's rows as over the data's.
            return float(quadratic(running.factor(result.steps.is_centred) / result.scale).sum())

        self._set_fitted(result, self._running_dtype, sum_over_factor)
        self._unsolved = None

    def __getstate__(self) -> dict[str, Any]:
        if self._running is not None and self._unsolved and self._running.has_sample:  # which the pickle will lack
            self._solve_running()
        state = dict(super().__getstate__())
        if self._compact is not None:
            state = {name: value for name, value in state.items() if not (name in WIDE and can_be_rebuilt(self, name))}
        return state if self._running is None else state | {"_running": self._running.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        later_parameters = {"center": True, "batch_size": None}  # which earlier releases did not have
        super().__setstate__(later_parameters | state)
        running_state = state.get("_running")
        if not running_state:
            return
        self._running = RunningFit.from_state(running_state)
        if state["_unsolved"]:
            self._unsolved = dict(state["_unsolved"])
            if self._unsolved["weights"] is not None or self._running.is_weighted:
                self._unsolved["weights"] = np.ones(1)
                self._unsolved |= weighting_of_earlier_release(running_state)

    @property
    def n_samples_seen_(self) -> int:
        if self._running is not None:
            return int(self._running.survey.n_counted)
        return int(self.n_samples_ or 0)

    @property
    def var_(self) -> Array:
        training = plain_result_of(self.model_).training
        return np.asarray(training.deviation**2 * (1 - training.ddof / training.weight))

    def onnx_shape_calculator(self) -> Callable[..., None]:
        """The function that declares the output's shape to skl2onnx, which looks for this name."""
        return onnx.set_shape

    def onnx_converter(self) -> Callable[..., None]:
        """The function that converts this estimator for skl2onnx, which looks for this name."""
        return onnx.convert

    def _check_fitted(self) -> None:
        if self.__sklearn_is_fitted__():
            return
        waiting = "This %(name)s is not fitted yet: partial_fit has not seen enough rows for n_components."
        check_is_fitted(self, msg=None if self._running is None else waiting)

    def transform(self, X: Any) -> Any:
        """The scores of the rows of X, of shape (n_samples, n_components)."""
        return self._transform(X)

    def _transform(self, X: Any) -> Any:
        """The scores, before `set_output` wraps them in its container."""
        self._check_fitted()
        if is_bare_array(X) and has_features_of(self, X):
            return transform(current_result(self), X, whiten=self.whiten)
        table = validated_table(self, X, reset=False)
        return self._scores(current_result(self), X, table)

    def _scores(self, result: Result, X: Any, table: MemoryTable) -> Any:
        if is_bare_array(X) or (not table.is_plain and (is_lazy(X) or is_device_array(X))):
            return transform(result, X, whiten=self.whiten)
        table.labelled = False  # `set_output` decides on the container
        return transform(result, table, whiten=self.whiten)

    def inverse_transform(self, X: ArrayLike) -> Any:
        """Rows rebuilt from scores of shape (n_samples, n_components)."""
        self._check_fitted()
        if is_lazy(X) or is_device_array(X):
            return inverse_transform(current_result(self), X, whiten=self.whiten)
        refuses_gaps = self.missing in ("error", "mean")
        scores = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=refuses_gaps)
        return inverse_transform(current_result(self), scores, whiten=self.whiten)

    def get_covariance(self) -> Any:
        """The covariance of the probabilistic PCA model, in the data's units."""
        return self._like_attributes(self._gaussian().covariance())

    def get_precision(self) -> Any:
        """The inverse of `get_covariance`."""
        return self._like_attributes(self._gaussian().precision())

    def score_samples(self, X: Any) -> Any:
        """The log-likelihood of each row under the probabilistic PCA model."""
        gaussian = self._gaussian()
        table = validated_table(self, X, reset=False)
        densities = each_row(current_result(self), table, gaussian.log_density)
        return self._like_attributes(densities, min_dtype=kept_dtype(X))

    def _like_attributes(self, values: Floats, min_dtype: Any = np.float32) -> Any:
        """The values on the device of the fitted attributes, and in their dtype unless `min_dtype` has more digits."""
        dtype = np.result_type(kept_dtype(self.components_), min_dtype)
        return like_input(values.astype(dtype), self.components_)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows of X, leaving out those that missing="drop" drops."""
        return float(np.nanmean(on_host(self.score_samples(X)), dtype=float))

    def __sklearn_is_fitted__(self) -> bool:
        return is_unbuilt(self, "components_") or hasattr(self, "components_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "error"
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.n_components_ if is_unbuilt(self, "components_") else len(self.components_)

    def _set_fitted(self, result: Result, dtype: Any, sum_over_rows: SumOverRows) -> None:
        """Sets the fitted attributes, in this dtype. Only a tiny noise variance needs `sum_over_rows`."""
        training = result.training
        if self.n_components == "mle":
            spectrum = np.pad(result.explained_variance, (0, self.n_features_in_ - result.n_components))
            result = result.leading(most_evident_count(spectrum, training.n_observations))
        elif self.n_components == 0:
            result = result.leading(0)

        self.model_ = Model(result)
        self.n_samples_ = result.n_samples
        self.n_components_ = result.n_components
        self.explained_variance_ = result.explained_variance.astype(dtype)
        self.explained_variance_ratio_ = result.explained_variance_ratio.astype(dtype)
        # With ddof=1, the divisor loses the weight of one observation, so in that unit it is n − 1.
        n_less_one = (training.weight - training.ddof) / training.ddof
        self.singular_values_ = (np.sqrt(result.explained_variance) * math.sqrt(n_less_one)).astype(dtype)
        if result.in_use is None:
            self.__dict__.pop("_compact", None)
            self.components_ = result.components.astype(dtype)
            self.mean_ = result.mean.astype(dtype)
            self.scale_ = result.scale.astype(dtype)
        else:
            self._compact = self.model_, dtype
            for name in WIDE:
                self.__dict__.pop(name, None)
        self.noise_variance_ = noise_variance(result, self.n_features_in_, dtype, sum_over_rows)

    def _gaussian(self) -> Gaussian:
        """The probabilistic PCA model that the fitted attributes stand for."""
        self._check_fitted()
        result = current_result(self)
        noise = float(self.noise_variance_)
        signal = np.maximum(result.explained_variance - noise, 0)
        return Gaussian(components=result.components, signal=signal, noise=noise, scale=result.scale)
