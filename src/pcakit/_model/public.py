"""`Model`: the public face of a fit."""

import copyreg
import functools
import io
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pcakit._base import Array, Floats, InputError, Positions, count_or_share, counted, flag, memory_budget, tuning
from pcakit._base.devices import is_device_array, like_input
from pcakit._formats.writers.output import Outputs, Rows, writing
from pcakit._model import describe
from pcakit._model.columns import Layout
from pcakit._model.file import read_file, write_model
from pcakit._model.partial import on_present_columns
from pcakit._model.projection import Projection
from pcakit._model.result import Result, leading
from pcakit._model.rows import as_rows, as_vectors, check_vector_column, component_names, gathered, lazily
from pcakit._options.clashes import refuse_clashes
from pcakit._solvers import Count
from pcakit._sources import Table, counts_as_float32, is_lazy
from pcakit._sources.given_values import by_name, vector

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Model(Result):
    """A fitted PCA, made by `fit`, `from_covariance` or `load`. It is immutable and holds no data.

    Attributes
    ----------
    components : ndarray of shape (n_components, n_variables)
        Orthonormal directions, by falling variance. In each, the entry of largest size is positive.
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

    @property
    def loadings(self) -> "pd.DataFrame":
        """Components × √variance, as a table of variables by components."""
        import pandas as pd

        return pd.DataFrame(
            self._loadings(), self._layout.variable_index("variable"), component_names(self.n_components)
        )

    @property
    def variants(self) -> "pd.DataFrame":
        """For genotypes: `chromosome`, `position`, the counted `allele` and `other_allele`, indexed as `loadings`."""
        import pandas as pd

        if not (columns := self._layout.variants()):
            raise AttributeError(
                "This model holds no variants' positions. Fit it, or refit it, to a file of genotypes."
            )
        return pd.DataFrame(columns, pd.Index(self.feature_names, name="variable"))

    @property
    def set_aside(self) -> Positions:
        """The rows that `robust=True` left out of the fit, counted from 0."""
        return self._training.set_aside.copy()

    def summary(self) -> "pd.DataFrame":
        """For each component: `variance`, `std`, `share` and `cumulative_share`."""
        import pandas as pd

        variance, share = self.explained_variance, self.explained_variance_ratio
        columns = {
            "variance": variance,
            "std": np.sqrt(variance),
            "share": share,
            "cumulative_share": share.cumsum(),
        }
        return pd.DataFrame(columns, pd.Index(component_names(self.n_components), name="component"))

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
            and return None.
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
            A tensor gives a tensor on its device, and a Dask collection a lazy one.
        """
        how: dict[str, Any] = {"whiten": whiten, "unbiased": unbiased, "partial": partial}
        if memory is not None:
            return self._within(memory).transform(
                data, out=out, covariates=covariates, vector_column=vector_column, **how
            )
        check_vector_column(vector_column)
        if vector_column is not None and out is None:
            return as_vectors(self.transform(data, covariates=covariates, **how), vector_column)
        if covariates is not None and not self._steps.removes_covariates:
            raise InputError("covariates is for a model that was fitted with regress_out. Leave it out.")
        unbiased = None if unbiased is None else flag("unbiased", unbiased)
        is_plain = not (self._members if unbiased is None else unbiased)
        if out is None and is_plain and (scores := self._scores_of_few(data, whiten)) is not None:
            return scores
        table, is_row = as_rows(data)
        names = component_names(self.n_components)
        if out is None and is_lazy(data) and covariates is None:
            is_named = self._layout.names is not None and not self._steps.reads_labels
            columns = table.numeric() if partial or self._layout.coding else self._layout.find_in(table)
            return lazily(
                table,
                columns,
                functools.partial(self.transform, **how),
                names,
                is_named,
            )
        if out is None and is_device_array(data) and not (is_row or self._layout.coding):
            scores = Projection(self, table, covariates, unbiased).scores_on_device(self._directions(whiten))
            if scores is not None:
                return scores
        if out is None:
            return like_input(
                gathered(
                    self._scores(table, whiten, False, covariates, unbiased, partial=partial),
                    names,
                    table.labelled,
                    is_row,
                ),
                data,
            )
        from pcakit._formats.writers.tables import TableOutput

        with Outputs(table.origin.files) as outputs:
            output = TableOutput(outputs, out, vector_column)
            output.holds_scores_of(self, is_turned=False)
            output.write(self._scores(table, whiten, True, covariates, unbiased, partial=partial), names)
        return None

    def inverse_transform(self, scores: Any, *, whiten: bool = False) -> Any:
        """Rows rebuilt from their scores, in the data's units. Set `whiten` if the scores were whitened.

        Scaling, centring and the logarithm are undone. `normalize` and `regress_out` cannot be: rows keep
        the common total, and are as they would be at the covariates' means.
        An array gives an array, and a frame with columns PC1, PC2, … a pandas frame of the variables.
        """
        table, is_row = as_rows(scores)
        names: Any = self._layout.variable_index() if table.labelled else self.feature_names
        if is_lazy(scores):
            rebuild = functools.partial(self.inverse_transform, whiten=whiten)
            return lazily(table, self._score_columns(table), rebuild, names)
        return like_input(gathered(self._rebuilt(table, whiten), names, table.labelled, is_row), scores)

    def reconstruction_error(self, data: Any) -> Any:
        """‖x − x̂‖ for each row, where x̂ is `inverse_transform(transform(x))`.

        x is filled in, and is normalised and rid of covariates if the model is. A 1-D row gives one number.
        """
        table, is_row = as_rows(data)

        def distance(z: Floats) -> Floats:
            # From the residual itself, since a difference of squared norms would cancel.
            lost = self._steps.undo_change(z, z - z @ self.components.T @ self.components)
            return np.asarray(np.linalg.norm(lost, axis=1))

        errors = self._each_row(table, distance)
        return float(errors[0]) if is_row else like_input(errors, data)

    def variance_along(self, direction: Any) -> float:
        """uᵀSu, where u is `direction` at unit length and S the covariance of the prepared variables.

        Raises `InputError`, with the bounds that are known, if the answer depends on components not kept.
        """
        u = vector("direction", by_name("direction", direction, self._layout.names and self.feature_names))
        if len(u) != len(self.mean) or not 0 < np.abs(u).max() < np.inf:
            raise InputError(f"direction must be {len(self.mean):,} finite numbers, one a variable, not all zero.")
        u /= np.abs(u).max()
        u /= np.linalg.norm(u)
        along = self.components @ u
        known = float(along**2 @ self.explained_variance)
        outside = float(np.sum((u - along @ self.components) ** 2))
        # No discarded component has more variance than the last one kept, or than all that is left.
        left = self.total_variance - self.explained_variance.sum()
        unknown = outside * float(np.clip(left, 0, self.explained_variance[-1]))
        spans_data = self.n_samples is not None and self.n_components >= self.n_samples - bool(self.mean.any())
        spans_data = spans_data and not left > self.accuracy.tol * self.total_variance  # as a pairwise matrix may
        if spans_data or outside <= 1e-24 or unknown <= self.accuracy.tol * known + 1e-14 * self.total_variance:
            return known
        raise InputError(
            f"This model is truncated to {counted(self.n_components, 'component')}, so it cannot know the variance "
            f"along that direction: it lies between {known:.6g} and {known + unknown:.6g}. Fit more components."
        )

    def truncate(self, k: int | float) -> "Model":
        """The model with only its first `k` components, or the fewest that keep the share `k`."""
        wanted = count_or_share(k) or self.n_components
        if isinstance(wanted, float):
            count = Count.of_share(wanted, self.n_components + 1, is_float32=self._training.is_float32).among(
                self.explained_variance_ratio
            )
        else:
            count = wanted
        if count is None or count > self.n_components:
            raise InputError(
                f"The model has {counted(self.n_components, 'component')}, with "
                f"{self.explained_variance_ratio.sum():.2%} of the variance, so it cannot give {k}. Fit more."
            )
        return leading(self, count)

    def as_affine(self, whiten: bool = False, *, prepared: bool = False) -> tuple[Floats, Floats]:
        """W of shape (n_variables, n_components) and b, such that the scores of x are x @ W + b.

        x holds the variables in the order of `feature_names`, with no NaN. With `prepared`, you have applied any
        `normalize` and logarithm to x yourself. This is the plain projection, as with `unbiased=False`.
        """
        return self._steps.affine(self._directions(whiten), prepared)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, under exactly this name, for `pcakit.load`. The file holds no pickle and no data."""
        with Outputs() as outputs, writing(os.fspath(path)):
            write_model(outputs.claim(path), self)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model file, and so opens wherever that does."""
        write_model(file := io.BytesIO(), self)
        return vars(copyreg)["__newobj__"], (type(self),), file.getvalue()

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(vars(read_file(io.BytesIO(state), "The pickled model")[0]))

    def __repr__(self) -> str:
        return describe.as_text(self)

    def _repr_html_(self) -> str:
        return describe.as_html(self)

    @property
    def _names(self) -> list[str]:
        return component_names(self.n_components)

    def _loadings(self) -> Floats:
        return self.components.T * np.sqrt(self.explained_variance) + 0.0

    def _directions(self, whiten: bool) -> Floats:
        if not whitens(whiten):
            return self.components
        deviation = np.sqrt(self.explained_variance)
        return self.components / np.where(deviation > 0, deviation, np.inf)[:, None]

    def _scores_of_few(self, data: Any, whiten: bool) -> Array | None:
        """A small, whole array of just the variables, for which the general route would be mostly overhead."""
        steps, layout, d = self._steps, self._layout, self.components.shape[1]
        if (
            type(data) is not np.ndarray
            or data.dtype.kind not in "iuf"
            or data.itemsize > 8
            or data.size > tuning.FEW_CELLS
        ):
            return None
        if data.ndim > 2 or data.shape[-1:] != (d,) or steps.not_affine or layout.keep is not None or layout.coding:
            return None
        if "na" in layout.reading:
            return None
        with np.errstate(all="ignore"):
            ordered = data.take(layout.positions, -1) if layout.width == d else data
            scores = steps.forward(ordered) @ self._directions(whiten).T
            scores = scores.astype(np.float32) if counts_as_float32(data.dtype) else scores
            return scores if np.isfinite(scores.sum() + data.sum(dtype=float)) else None

    def _scores(
        self,
        table: Table,
        whiten: bool,
        with_labels: bool = False,
        beside: Any = None,
        unbiased: bool | Array | None = None,
        as_fitted: bool = False,
        partial: bool = False,
    ) -> Iterator[Rows]:
        model: Result = self
        directions = self._directions(whiten)
        if partial is not False and flag("partial", partial):
            model, directions = on_present_columns(self, table := self._layout.adapted(table), directions)
            refuse_clashes({"unbiased": bool(np.any(unbiased)), "partial": model is not self})
            unbiased = unbiased if model is self else False
        projection = Projection(model, table, beside, unbiased, as_fitted)
        for part in projection.parts(with_labels):
            yield Rows(projection.scores(part, directions), part.row_names, part.labels)

    def _score_columns(self, table: Table) -> Positions:
        k = self.n_components
        if "RC1" in (table.names or ()):
            raise InputError("These are rotated scores. Rebuild rows from the unrotated ones, PC1, PC2, …")
        is_named, vectors = "PC1" in (table.names or ()), [own for own in table.groups.values() if len(own) == k]
        if len(vectors) == 1 and not is_named:
            return np.array(vectors[0])
        return Layout(k, np.arange(k), tuple(component_names(k)) if is_named else None).find_in(table)

    def _rebuilt(self, table: Table, whiten: bool, with_labels: bool = False) -> Iterator[Rows]:
        columns = self._score_columns(table)
        table.check_numeric(columns)
        others = [
            i for i in range(table.n_columns) if i != table.id_column and not re.fullmatch(r"PC\d+", table.name(i))
        ]
        labels = np.array(others if with_labels and "PC1" in (table.names or ()) else [], np.intp)
        directions = self.components * (np.sqrt(self.explained_variance)[:, None] if whitens(whiten) else 1)
        for part in table.parts(columns, labels):
            scores = part.to_array()
            # The rows are far wider than their scores, so a file gets them a few at a time.
            step = max(1, (1 << 21) // len(self.mean)) if with_labels else max(1, len(scores))
            for first in range(0, max(1, len(scores)), step):
                run = slice(first, first + step)
                rows = self._steps.undo(scores[run] @ directions.astype(scores.dtype))
                row_names = None if part.row_names is None else part.row_names[run]
                yield Rows(rows, row_names, [label[run] for label in part.labels])

    def _measured(self, table: Table, measure: Callable[[Floats], Floats], as_fitted: bool = True) -> Iterator[Rows]:
        projection = Projection(self, table, as_fitted=as_fitted)
        for part in projection.parts():
            yield Rows(projection.each_row(part, measure), part.row_names, part.labels)

    def _each_row(self, table: Table, measure: Callable[[Floats], Floats]) -> Floats:
        return np.concatenate([rows.numbers for rows in self._measured(table, measure, as_fitted=False)])

    def _within(self, memory: str | float) -> "Model":
        return replace(self, _training=replace(self._training, memory=memory_budget(memory)))


def whitens(whiten: Any) -> bool:
    if isinstance(whiten, str):
        raise InputError(
            f"whiten must be True or False, not {whiten!r}. For ZCA, multiply the whitened scores by model.components."
        )
    return bool(whiten)
