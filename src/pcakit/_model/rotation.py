"""`Rotation`: a model whose scores go on through an affine map."""

import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from pcakit._base import Floats, InputError, counted, flag
from pcakit._base.devices import like_input
from pcakit._base.url import located
from pcakit._base.wording import encodable
from pcakit._formats.remote import Copies
from pcakit._formats.writers.output import Outputs, Rows, writing
from pcakit._model.file import read_file, write_model
from pcakit._model.public import Model, whitens
from pcakit._model.result import Turn
from pcakit._model.rows import as_rows, as_vectors, check_vector_column, gathered, lazily
from pcakit._sources import Table, is_lazy

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Rotation:
    """From `stats.rotate`, components RC1, RC2, … by falling variance; from `stats.align`, another model's PC1, PC2, …

    Attributes
    ----------
    loadings : variables × components
        If they are correlated, the pattern.
    variance : Series
        What each explains. Together they explain what the unrotated ones do.
    correlations : components × components
        The identity for varimax.
    matrix : the model's loadings times this give `loadings`
    reproduced : float or None
        After `stats.align`, the share of the variance of the other model's scores that these give, for new rows.
    """

    _model: Model
    _turn: Turn

    @cached_property
    def _names(self) -> list[str]:
        return [f"{self._turn.prefix}{number + 1}" for number in range(len(self._turn.offset))]

    @cached_property
    def _from_whitened(self) -> Floats:
        """To scores of unit variance."""
        matrix = np.sqrt(self._model.explained_variance)[:, None] * self._turn.matrix
        return np.asarray(matrix / np.where((sizes := np.linalg.norm(matrix, axis=0)) > 0, sizes, 1))

    def _frame(self, values: Any, index: Any) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(values, index, self._names)

    @cached_property
    def matrix(self) -> "pd.DataFrame":
        return self._frame(np.linalg.pinv(self._from_whitened).T, self._model.loadings.columns)

    @cached_property
    def loadings(self) -> "pd.DataFrame":
        return self._frame(self._model._loadings() @ self.matrix.to_numpy(), self._model.loadings.index)

    @cached_property
    def correlations(self) -> "pd.DataFrame":
        return self._frame(self._from_whitened.T @ self._from_whitened, self._names)

    @cached_property
    def variance(self) -> "pd.Series[float]":
        return (self.loadings * (self.loadings @ self.correlations)).sum().rename("variance")

    @property
    def reproduced(self) -> float | None:
        return self._turn.reproduced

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
        """As `Model.transform`. Rotated scores have unit variance anyway; aligned ones are the other model's."""
        model = self._model
        unbiased = None if unbiased is None else flag("unbiased", unbiased)
        how: dict[str, Any] = {"whiten": whiten, "unbiased": unbiased, "partial": partial}
        if memory is not None:
            within = replace(self, _model=model._within(memory))
            return within.transform(data, out=out, covariates=covariates, vector_column=vector_column, **how)
        if check_vector_column(vector_column) and out is None:
            return as_vectors(self.transform(data, covariates=covariates, **how), str(vector_column))
        if covariates is not None and not model._steps.removes_covariates:
            raise InputError("covariates is for a model that was fitted with regress_out. Leave it out.")
        table, is_row = as_rows(data)
        if out is None and is_lazy(data) and covariates is None:
            columns = table.numeric() if partial or model._layout.coding else model._layout.find_in(table)
            return lazily(table, columns, functools.partial(self.transform, **how), self._names)
        runs = self._scores(table, with_labels=out is not None, beside=covariates, **how)
        if out is None:
            return like_input(gathered(runs, self._names, table.labelled, is_row), data)
        from pcakit._formats.writers.tables import TableOutput

        with Outputs(table.origin.files) as outputs:
            output = TableOutput(outputs, out, vector_column)
            output.holds_scores_of(model, is_turned=True)
            output.write(runs, self._names)
        return None

    def as_affine(self, whiten: bool = False, *, prepared: bool = False) -> tuple[Floats, Floats]:
        """As `Model.as_affine`."""
        (matrix, offset), (turn, shift) = self._model.as_affine(prepared=prepared), self._map(whiten)
        return matrix @ turn, offset @ turn + shift

    def save(self, path: str | os.PathLike[str]) -> None:
        """As `Model.save`. `pcakit.load` gives the rotation back."""
        with Outputs() as outputs, writing(os.fspath(path)):
            write_model(outputs.claim(path), self._model, self._turn)

    def __repr__(self) -> str:
        of_other = (
            "" if self.reproduced is None else f" that reproduces {self.reproduced:.1%} of another model's scores"
        )
        return encodable(f"Rotation{of_other}, with the loadings\n{self.loadings!r}")

    def _truncated(self, k: int | float) -> "Rotation":
        """With only the first k scores, or the fewest that keep this share of the variance."""
        turn, count = self._turn, int(k)
        shares = self.variance.to_numpy().cumsum() / (self._model.total_variance or 1)
        if isinstance(k, float):
            count = int(np.count_nonzero(shares < k)) + 1
        if count > len(shares):
            raise InputError(
                f"The model gives {counted(len(shares), 'component')}, with {shares[-1]:.2%} of the variance, so it "
                f"cannot give {k}. Ask for less."
            )
        first = Turn(turn.matrix[:, :count], turn.offset[:count], turn.deviations[:count], turn.prefix)
        return replace(self, _turn=first)

    def _map(self, whiten: bool) -> tuple[Floats, Floats]:
        matrix, offset, deviations = self._turn.matrix, self._turn.offset, self._turn.deviations
        divisors = np.where(deviations > 0, deviations, np.inf) if whitens(whiten) else 1
        return matrix / divisors, offset / divisors

    def _scores(self, table: Table, whiten: bool, with_labels: bool = False, **how: Any) -> Iterator[Rows]:
        turn, shift = self._map(whiten)
        for rows in self._model._scores(table, False, with_labels, **how):
            yield rows._replace(numbers=(rows.numbers @ turn + shift).astype(rows.numbers.dtype, copy=False))


def load(path: str | os.PathLike[str]) -> Model | Rotation:
    """Open what `save` or `pcakit fit --model` wrote, in this or any earlier release."""
    name, file = located(path), (_kept := Copies()).local(path)
    if not os.path.isfile(file):
        raise InputError(f"There is no model file {name!r}. Check the path.")
    result, turn = read_file(file, repr(name))
    return Model(**vars(result)) if turn is None else Rotation(Model(**vars(result)), turn)


def load_unturned(path: str) -> Model:
    if isinstance(model := load(path), Rotation):
        raise InputError(
            f"{located(path)!r} holds a rotated or aligned model, which this command does not take. Use a plain one."
        )
    return model
