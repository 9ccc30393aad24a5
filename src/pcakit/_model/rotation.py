"""`Rotation`: a model whose scores go on through an affine map."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pcakit._base import Floats, InputError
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

    def transform(
        self,
        data: Any,
        *,
        whiten: bool = False,
        out: str | os.PathLike[str] | None = None,
        vector_column: str | None = None,
    ) -> Any:
        """As `Model.transform`. Rotated scores have unit variance anyway; aligned ones are the other model's."""
        if check_vector_column(vector_column) and out is None:
            return as_vectors(self.transform(data, whiten=whiten), str(vector_column))
        table, is_row = as_rows(data)
        if out is None and is_lazy(data):
            columns = table.numeric() if (layout := self._model._layout).coding else layout.find_in(table)
            return lazily(table, columns, partial(self.transform, whiten=whiten), self._names)
        if out is None:
            return like_input(gathered(self._scores(table, whiten), self._names, table.labelled, is_row), data)
        from pcakit._formats.writers.tables import TableOutput

        with Outputs(table.files) as outputs:
            TableOutput(outputs, out, vector_column).write(self._scores(table, whiten, True), self._names)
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
        return encodable(f"Rotation, with the loadings\n{self.loadings!r}")

    def _map(self, whiten: bool) -> tuple[Floats, Floats]:
        matrix, offset, deviations, _ = self._turn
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
