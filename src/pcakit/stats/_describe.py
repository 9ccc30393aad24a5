"""What the components mean, for variables and for rows.

L. Lebart, A. Morineau and K. Warwick, Multivariate Descriptive Statistical Analysis, 1984.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pcakit._base import Floats, InputError, option
from pcakit._model import Model, Rotation, as_rows, gathered
from pcakit.stats._common import by_component, check_model, ratio, row_weights, unturned


def correlations(model: Model) -> Floats:
    """Of each variable with each component, or cosines if the model is not centred. NaN for a constant variable."""
    return ratio(model._loadings(), np.sqrt(model._training.variance)[:, None])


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
    check_model(model)
    cosines = correlations(model)
    tables = {
        "loadings": model._loadings(),
        "correlations": cosines,
        "cos2": cosines**2,
        "contributions": 100 * model.components.T**2,
    }
    index = model._layout.variable_index()
    return pd.concat({name: by_component(values, index) for name, values in tables.items()}, axis=1)


def category_centres(model: Model) -> Floats:
    """An indicator's covariance with the scores, over its mean, is the mean score of its rows."""
    if not model._steps.codes_categories:
        return np.zeros((0, model.n_components))
    how, last = model._training, slice(-model._steps.n_indicators, None)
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
    plain = unturned(model)
    if not plain._steps.codes_categories:
        raise InputError(
            "This model has no categories. Fit with ",
            option("categorical"),
            ", or for labels that took no part use supplementary.",
        )
    pairs = [(name, level) for name, levels in plain._steps.levels.items() for level in levels]
    index, centres = pd.MultiIndex.from_tuples(pairs, names=["variable", "category"]), category_centres(plain)
    if isinstance(model, Rotation):
        return pd.DataFrame(centres @ model._turn.matrix + model._turn.offset, index, model._names)
    return by_component(centres, index)


def observations(model: Model, data: Any, *, weights: str | ArrayLike | None = None) -> pd.DataFrame:
    """A row for each row of `data`, with `scores`, `cos2` and `contributions` by component, and `distance`.

    `distance` is from the centre, in all the prepared variables, and `cos2` the share of its square that a component
    shows. `contributions` are percentages of a component's variance, and add up to 100 over the training rows.
    `weights` are the rows' own, needed only if the model was fitted with a vector of them.
    See Lebart, Morineau and Warwick (1984).
    """
    check_model(model)
    table = model._layout.adapted(as_rows(data)[0], without_totals=True)

    def measure(z: Floats) -> Floats:
        return np.column_stack([z @ model.components.T, np.linalg.norm(z, axis=1)])

    measured = gathered(model._measured(table, measure), list(map(str, range(model.n_components + 1))), True, False)
    scores, distance, how = measured.to_numpy()[:, :-1], measured.to_numpy()[:, -1], model._training
    share = ratio(row_weights(model, data, table, weights, len(scores)), np.array(how.weight - how.ddof))
    tables = {
        "scores": scores,
        "cos2": ratio(scores, distance[:, None]) ** 2,
        "contributions": 100 * share[:, None] * ratio(scores, np.sqrt(model.explained_variance)) ** 2,
    }
    result = pd.concat({name: by_component(values, None) for name, values in tables.items()}, axis=1)
    result.insert(model.n_components, ("distance", ""), distance)
    return result.set_axis(measured.index)
