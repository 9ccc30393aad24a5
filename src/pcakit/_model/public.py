"""`Model`, the public face of a fit. It documents and forwards, and inner code works on the `Result` that it holds."""

import copyreg
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pcakit._base import Floats, Positions
from pcakit._findings import Finding
from pcakit._libraries import naming_absent_libraries
from pcakit._model import describe, directions, rebuilding, scoring
from pcakit._model.result import Accuracy, Result
from pcakit._model.storing import as_bytes, from_bytes, save

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted PCA, made by `fit`, `from_covariance` or `load`. It is immutable and holds no data.

    Attributes
    ----------
    components : ndarray of shape (n_components, n_variables)
        Orthonormal directions, by falling variance. In each, the entry of largest size is positive, unless the fit
        was given `signs_like`.
    explained_variance : ndarray of shape (n_components,)
        The variance of the scores on each component. It is exactly 0 where the data have none.
    total_variance : float
        The sum of the prepared variables' variances.
    n_samples : int or None
        The rows that took part. None for a model from a covariance matrix.
    notes : tuple of str
        What you should know about this fit.
    accuracy : Accuracy
        `residuals`, `tol`, `converged`, `solver` and `n_passes`.

    Examples
    --------
    >>> import pcakit
    >>> model = pcakit.fit([[2, 2], [-2, -2], [1, -1], [-1, 1]], 1)
    >>> model.explained_variance_ratio
    array([0.8])
    >>> model.inverse_transform(model.transform([3, 1]))
    array([2., 2.])
    """

    __module__ = "pcakit"  # as pickles name it

    _result: Result

    @property
    def components(self) -> Floats:
        return self._result.components

    @property
    def explained_variance(self) -> Floats:
        return self._result.explained_variance

    @property
    def total_variance(self) -> float:
        return self._result.total_variance

    @property
    def n_samples(self) -> int | None:
        return self._result.n_samples

    @property
    def accuracy(self) -> Accuracy:
        return self._result.accuracy

    @property
    def notes(self) -> tuple[Finding, ...]:
        """What you should know about this fit."""
        return self._result.notes

    @property
    def n_components(self) -> int:
        return self._result.n_components

    @property
    def explained_variance_ratio(self) -> Floats:
        """Each component's share of the total variance, kept or not."""
        return self._result.explained_variance_ratio

    @property
    def mean(self) -> Floats:
        """What is subtracted from each variable: zeros if `center` was off."""
        return self._result.mean

    @property
    def scale(self) -> Floats:
        """What each centred variable is divided by: ones if there was no scaling."""
        return self._result.scale

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The variables' names. Unnamed columns are V1, V2, …"""
        return self._result.feature_names

    @property
    @naming_absent_libraries
    def loadings(self) -> "pd.DataFrame":
        """Components × √variance, as a table of variables by components."""
        import pandas as pd

        result = self._result
        return pd.DataFrame(result.loading_matrix(), result.layout.variable_index("variable"), result.names)

    @property
    @naming_absent_libraries
    def maps(self) -> Any:
        """The components on the data's own grid, with NaN for the cells that took no part.

        For an array it is an array of shape (n_components, …), and for xarray's objects and files one of xarray's.
        """
        from pcakit._model.in_shape import maps

        return maps(self._result.layout, self.components, self._result.names)

    @property
    @naming_absent_libraries
    def variants(self) -> "pd.DataFrame":
        """For genotypes: `chromosome`, `position`, the counted `allele` and `other_allele`, indexed as `loadings`."""
        import pandas as pd

        columns = self._result.layout.variants()
        if not columns:
            raise AttributeError(
                "This model holds no variants' positions. Fit it, or refit it, to a file of genotypes."
            )
        return pd.DataFrame(columns, pd.Index(self.feature_names, name="variable"))

    @property
    def set_aside(self) -> Positions:
        """The rows that `robust=True` left out of the fit, counted from 0."""
        return self._result.training.set_aside.copy()

    @naming_absent_libraries
    def summary(self) -> "pd.DataFrame":
        """For each component: `variance`, `std`, `share` and `cumulative_share`."""
        import pandas as pd

        variance = self.explained_variance
        share = self.explained_variance_ratio
        columns = {
            "variance": variance,
            "std": np.sqrt(variance),
            "share": share,
            "cumulative_share": share.cumsum(),
        }
        return pd.DataFrame(columns, pd.Index(self._result.names, name="component"))

    def transform(
        self,
        data: Any,
        *,
        whiten: bool = False,
        out: str | os.PathLike[str] | None = None,
        memory: str | float | None = None,
        covariates: Any = None,
        vector_column: str | None = None,
        unbiased: bool | None = None,
        partial: bool = False,
    ) -> Any:
        """The scores of rows, prepared as the training rows were.

        Parameters
        ----------
        data : array, sparse matrix, frame, file, list of dicts, or one row: a 1-D array or a dict
            Named columns are matched by name, and extra ones are ignored.
        whiten : bool
            Divide each score by its standard deviation. Components with no variance score 0.
        out : path, optional
            Stream the scores, with row names and labels, to this .csv, .tsv, .parquet, .xlsx or .npy file,
            or for a grid or a raster to a .nc or .tif, and return None.
        memory : str or number of bytes, optional
            A budget for working memory. The default is that of the fit.
        covariates : array or frame, optional
            These rows' values of what `regress_out` removed, where `data` has no columns of those names.
        vector_column : str, optional
            Give each row's scores as one vector, in a column of this name: of a frame, or with `out` of a Parquet file.
        unbiased : bool, optional
            For rows that took no part in the fit of a wide table: undo the shrinkage of their scores toward the
            centre, so that they lie with the training rows that are like them. A model of genotypes knows its own
            samples, and does this for all others unless you give False. Any other model does it only with True.
        partial : bool
            Allow data that lack some of the model's columns, and score them by least squares on the others.

        Returns
        -------
        ndarray or pandas.DataFrame of shape (n_rows, n_components)
            A frame, with the rows' names, for a frame or a table file. float32 data give float32 scores.
            A tensor gives a tensor on its device, and a Dask collection a lazy one. Data of any other rank, and
            xarray's, keep their shape, with the components in the place of the variables.
        """
        return scoring.transform(
            self._result,
            data,
            whiten=whiten,
            out=out,
            memory=memory,
            covariates=covariates,
            vector_column=vector_column,
            unbiased=unbiased,
            partial=partial,
        )

    def inverse_transform(self, scores: Any, *, whiten: bool = False) -> Any:
        """Rows rebuilt from their scores, in the data's units. Set `whiten` if the scores were whitened.

        Scaling, centring and the logarithm are undone. `normalize` and `regress_out` cannot be: rows keep
        the common total, and are as they would be at the covariates' means. Nor can `derivative`: the rows
        are derivatives, of the logarithms if those were taken.
        An array gives an array, and a frame with columns PC1, PC2, … a pandas frame of the variables.
        """
        return rebuilding.inverse_transform(self._result, scores, whiten=whiten)

    def reconstruction_error(self, data: Any) -> Any:
        """‖x − x̂‖ for each row, where x̂ is `inverse_transform(transform(x))`.

        x is filled in, and is normalised, differentiated and rid of covariates if the model is. A 1-D row gives one
        number.
        """
        return rebuilding.reconstruction_error(self._result, data)

    def variance_along(self, direction: Any) -> float:
        """uᵀSu, where u is `direction` at unit length and S the covariance of the prepared variables.

        Raises `InputError`, with the bounds that are known, if the answer depends on components not kept.
        """
        return directions.variance_along(self._result, direction)

    def truncate(self, k: int | float) -> "Model":
        """The model with only its first `k` components, or the fewest that keep the share `k`."""
        return Model(self._result.truncate(k))

    def as_affine(self, whiten: bool = False, *, prepared: bool = False) -> tuple[Floats, Floats]:
        """W of shape (n_variables, n_components) and b, such that the scores of x are x @ W + b.

        x holds the variables in the order of `feature_names`, with no NaN. With `prepared`, you have applied any
        `normalize`, logarithm and `derivative` to x yourself. Otherwise a derivative is part of W. This is the plain
        projection, as with `unbiased=False`.
        """
        return self._result.as_affine(whiten, prepared)

    @naming_absent_libraries
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, under exactly this name, for `pcakit.load`. The file holds no pickle and no data."""
        save(path, self._result)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model file, and so opens wherever that does."""
        return vars(copyreg)["__newobj__"], (type(self),), as_bytes(self._result)

    def __setstate__(self, state: bytes) -> None:
        object.__setattr__(self, "_result", from_bytes(state))

    def __repr__(self) -> str:
        return describe.as_text(self._result)

    def _repr_html_(self) -> str:
        return describe.as_html(self._result)


def plain_result_of(model: Model) -> Result:
    """What a user's model holds, where a rotation will not do."""
    if not isinstance(model, Model):
        hint = " Pass its .model_ instead." if hasattr(model, "model_") else ""
        raise TypeError(f"The first argument must be a pcakit.Model, not a {type(model).__name__}.{hint}")
    return model._result
