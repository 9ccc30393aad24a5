"""Varimax and promax."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd

from pcakit._errors import AccuracyWarning, InputError, warn
from pcakit._formats.output import Rows
from pcakit._model import Model
from pcakit._model.model import as_rows, gathered
from pcakit._options import choice, flag
from pcakit._sources import Table
from pcakit._types import Floats

_MAX_SWEEPS, _PROMAX_POWER = 5000, 4


@dataclass(frozen=True)
class Rotation:
    """Rotated components RC1, RC2, …, by falling variance.

    Attributes
    ----------
    loadings : variables × components
        For promax, the pattern.
    variance : Series
        What each explains. Together they explain what the unrotated ones do.
    correlations : components × components
        The identity for varimax.
    matrix : the model's loadings times this give `loadings`
    """

    loadings: pd.DataFrame
    variance: "pd.Series[float]"
    correlations: pd.DataFrame
    matrix: pd.DataFrame
    _model: Model = field(repr=False)

    def transform(self, data: Any) -> Any:
        """Scores of unit variance on the rotated components, in the form that `Model.transform` gives."""
        table, is_row = as_rows(data)
        return gathered(self._scores(table), list(self.loadings.columns), table.labelled, is_row)

    def _scores(self, table: Table, **how: Any) -> Iterator[Rows]:
        turn = np.linalg.inv(self.matrix.to_numpy()).T
        for rows in self._model._scores(table, True, **how):
            yield rows._replace(numbers=rows.numbers @ turn.astype(rows.numbers.dtype))


def _varimax(loadings: Floats) -> Floats:
    """Turns each pair of components by its best angle in turn. For x + iy, the criterion is Re(e^(−4iφ) c)."""
    k = loadings.shape[1]
    both = np.vstack([loadings, np.eye(k)]).T.copy()  # the rotation is carried along with the loadings
    for _ in range(_MAX_SWEEPS):
        largest = 0.0
        for i, j in combinations(range(k), 2):
            pair = both[i] + 1j * both[j]
            squares = pair[:-k] ** 2
            c = squares @ squares - squares.sum() ** 2 / len(squares)
            if abs(c) > 1e-13 * np.vdot(squares, squares).real:
                pair *= np.exp(-0.25j * np.angle(c))
                both[i], both[j], largest = pair.real, pair.imag, max(largest, abs(np.angle(c)))
        if largest < 1e-12:
            break
    else:
        warn(
            f"Varimax still moved by {largest:.0e} after {_MAX_SWEEPS} sweeps. Rotate fewer components.",
            AccuracyWarning,
        )
    return both[:, -k:].T


def _promax(loadings: Floats) -> Floats:
    target = loadings * np.abs(loadings) ** (_PROMAX_POWER - 1)
    matrix = np.linalg.lstsq(loadings, target / np.abs(target).max(axis=0))[0]
    return np.asarray(matrix * np.linalg.norm(np.linalg.inv(matrix), axis=1))  # so that scores have unit variance


def rotate(model: Model, method: Literal["varimax", "promax"] = "varimax", *, normalize: bool = True) -> Rotation:
    """Turn the model's components so that each variable loads on few of them.

    Varimax keeps them uncorrelated (Kaiser, Psychometrika 23, 1958). Promax starts from it and lets them correlate
    (Hendrickson and White, British Journal of Statistical Psychology 17, 1964), with the power 4. `normalize` gives
    every variable the same say, as Kaiser proposed. All the model's components are rotated: truncate it first.
    """
    choice("method", method, ("varimax", "promax"))
    if not model.explained_variance.all():
        raise InputError("Components with no variance cannot be rotated. Keep fewer, as with model.truncate(k).")
    loadings = model._loadings()
    unit = loadings / np.abs(loadings).max()
    lengths = np.linalg.norm(unit, axis=1, keepdims=True)
    varied = lengths[:, 0] > 1e-12
    matrix = _varimax((unit[varied] / lengths[varied]) if flag("normalize", normalize) else unit[varied])
    if method == "promax":
        matrix = matrix @ _promax(unit @ matrix)

    def described(matrix: Floats) -> tuple[Any, Any, Any]:
        pattern, correlations = loadings @ matrix, np.linalg.inv(matrix.T @ matrix)
        return pattern, correlations, (pattern * (pattern @ correlations)).sum(axis=0)

    pattern, _, variance = described(matrix)
    signs = np.sign(pattern[np.abs(pattern).argmax(axis=0), np.arange(len(variance))])
    matrix = (matrix * signs)[:, np.argsort(-variance, kind="stable")]
    pattern, correlations, variance = described(matrix)
    names = [f"RC{number + 1}" for number in range(len(variance))]
    return Rotation(
        pd.DataFrame(pattern, model.loadings.index, names),
        pd.Series(variance, names, name="variance"),
        pd.DataFrame(correlations, names, names),
        pd.DataFrame(matrix, model.loadings.columns, names),
        model,
    )
