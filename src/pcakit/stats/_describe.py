"""What the components mean, for variables and for rows.

L. Lebart, A. Morineau and K. Warwick, Multivariate Descriptive Statistical Analysis, 1984.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pcakit._base import Floats, InputError, option
from pcakit._model import (
    Model,
    Result,
    Rotation,
    Turned,
    as_rows,
    gathered,
    measured_runs,
    plain_result_of,
    scorer_of,
    unturned,
)
from pcakit.stats._common import by_component, ratio, row_weights


def correlations(model: Result) -> Floats:
    """Of each variable with each component, or cosines if the model is not centred. NaN for a constant variable."""
    return ratio(model.loading_matrix(), np.sqrt(model.training.variance)[:, None])


def variables(model: Model) -> pd.DataFrame:
    """A row for each variable, and under each of four headings a column for each component.

    `loadings` are components × √variance. `correlations` are between the variable and the scores, and `cos2`
    their squares: how much of the variable a component shows. `contributions` are percentages of a component.
    Without centring, `correlations` are cosines about the origin. See Lebart, Morineau and Warwick (1984).

    Examples
    --------
    >>> import pcakit
    >>> pcakit.stats.variables(pcakit.from_covariance([[5, 2], [2, 2]]))["contributions"].round()
         PC1   PC2
    V1  80.0  20.0
    V2  20.0  80.0
    """
    result = plain_result_of(model)
    cosines = correlations(result)
    tables = {
        "loadings": result.loading_matrix(),
        "correlations": cosines,
        "cos2": cosines**2,
        "contributions": 100 * result.components.T**2,
    }
    index = result.layout.variable_index()
    return pd.concat({name: by_component(values, index) for name, values in tables.items()}, axis=1)


def category_centres(model: Result) -> Floats:
    """An indicator's covariance with the scores, over its mean, is the mean score of its rows."""
    if not model.steps.codes_categories:
        return np.zeros((0, model.n_components))
    how, last = model.training, slice(-model.steps.n_indicators, None)
    covariances = (model.components[:, last] * model.scale[last]).T * model.explained_variance
    return ratio(covariances * (1 - how.ddof / how.weight), model.mean[last, None])


def categories(model: Model | Rotation) -> pd.DataFrame:
    """A row for each (variable, category) that `categorical` coded, with the mean score of its training rows.

    Examples
    --------
    >>> import pcakit
    >>> model = pcakit.fit("examples/wine.csv", 2, scale=True, categorical="cultivar")
    >>> pcakit.stats.categories(model).shape
    (3, 2)
    """
    scorer = scorer_of(model)
    plain = unturned(scorer)
    if not plain.steps.codes_categories:
        raise InputError(
            "This model has no categories. Fit with ",
            option("categorical"),
            ", or for labels that took no part use supplementary.",
        )
    pairs = [(name, level) for name, levels in plain.steps.levels.items() for level in levels]
    index, centres = pd.MultiIndex.from_tuples(pairs, names=["variable", "category"]), category_centres(plain)
    if isinstance(scorer, Turned):
        return pd.DataFrame(centres @ scorer.turn.matrix + scorer.turn.offset, index, scorer.names)
    return by_component(centres, index)


def observations(model: Model, data: Any, *, weights: str | ArrayLike | None = None) -> pd.DataFrame:
    """A row for each row of `data`, with `scores`, `cos2` and `contributions` by component, and `distance`.

    `distance` is from the centre, in all the prepared variables, and `cos2` the share of its square that a component
    shows. `contributions` are percentages of a component's variance, and add up to 100 over the training rows.
    `weights` are the rows' own, needed only if the model was fitted with a vector of them.
    See Lebart, Morineau and Warwick (1984).
    """
    fitted = plain_result_of(model)
    table = fitted.layout.adapted(as_rows(data)[0], without_totals=True)

    def measure(z: Floats) -> Floats:
        return np.column_stack([z @ fitted.components.T, np.linalg.norm(z, axis=1)])

    measured = gathered(
        measured_runs(fitted, table, measure), list(map(str, range(fitted.n_components + 1))), True, False
    )
    scores, distance, how = measured.to_numpy()[:, :-1], measured.to_numpy()[:, -1], fitted.training
    share = ratio(row_weights(fitted, data, table, weights, len(scores)), np.array(how.weight - how.ddof))
    tables = {
        "scores": scores,
        "cos2": ratio(scores, distance[:, None]) ** 2,
        "contributions": 100 * share[:, None] * ratio(scores, np.sqrt(fitted.explained_variance)) ** 2,
    }
    result = pd.concat({name: by_component(values, None) for name, values in tables.items()}, axis=1)
    result.insert(fitted.n_components, ("distance", ""), distance)
    return result.set_axis(measured.index)
