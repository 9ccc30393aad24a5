"""What the components mean, for variables, categories and rows.

L. Lebart, A. Morineau and K. Warwick, Multivariate Descriptive Statistical Analysis, 1984.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pcakit._base import Floats, InputError, option
from pcakit._base.arithmetic import ratio
from pcakit._libraries import naming_absent_libraries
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
from pcakit.stats._frames import by_component, by_heading_and_component
from pcakit.stats._row_weights import row_weights


@naming_absent_libraries
def variables(model: Model) -> pd.DataFrame:
    """Describe how each variable relates to each component (Lebart, Morineau and Warwick, 1984).

    Returns
    -------
    DataFrame
        A row for each variable, and under each of four headings a column for each component.
        `loadings` are components × √variance.
        `correlations` are between the variable and the scores. Without centring, they are cosines about the origin.
        `cos2` are their squares, which say how much of the variable a component shows.
        `contributions` are the variable's percentages of each component.

    Examples
    --------
    >>> import pcakit
    >>> pcakit.stats.variables(pcakit.from_covariance([[5, 2], [2, 2]]))["contributions"].round()
         PC1   PC2
    V1  80.0  20.0
    V2  20.0  80.0
    """
    result = plain_result_of(model)
    loadings = result.loading_matrix()
    correlations = ratio(loadings, np.sqrt(result.training.variance)[:, None])  # NaN for a constant variable
    tables = {
        "loadings": loadings,
        "correlations": correlations,
        "cos2": correlations**2,
        "contributions": 100 * result.components.T**2,
    }
    return by_heading_and_component(tables, result.layout.variable_index())


@naming_absent_libraries
def categories(model: Model | Rotation) -> pd.DataFrame:
    """Locate the categories of a model that was fitted with `categorical`.

    Returns
    -------
    DataFrame
        A row for each (variable, category), with the mean score of its training rows on each component.

    Examples
    --------
    >>> import pcakit
    >>> model = pcakit.fit("examples/wine.csv", 2, scale=True, categorical="cultivar")
    >>> pcakit.stats.categories(model).shape
    (3, 2)
    """
    scorer = scorer_of(model)
    result = unturned(scorer)
    if not result.steps.codes_categories:
        raise InputError(
            "This model has no categories. Fit with ",
            option("categorical"),
            ", or for labels that took no part use supplementary.",
        )
    pairs = [(name, level) for name, levels in result.steps.levels.items() for level in levels]
    index = pd.MultiIndex.from_tuples(pairs, names=["variable", "category"])
    centres = _category_centres(result)
    if isinstance(scorer, Turned):
        return pd.DataFrame(centres @ scorer.turn.matrix + scorer.turn.offset, index, scorer.names)
    return by_component(centres, index)


def _category_centres(result: Result) -> Floats:
    """The mean score of each category's rows, which is its indicator's covariance with the scores over its mean."""
    training = result.training
    indicators = slice(-result.steps.n_indicators, None)
    covariances = (result.components[:, indicators] * result.scale[indicators]).T * result.explained_variance
    return ratio(covariances * (1 - training.ddof / training.weight), result.mean[indicators, None])


@naming_absent_libraries
def observations(model: Model, data: Any, *, weights: str | ArrayLike | None = None) -> pd.DataFrame:
    """Describe how each row relates to each component (Lebart, Morineau and Warwick, 1984).

    Pass the rows' `weights` only if the model was fitted with a vector of them.

    Returns
    -------
    DataFrame
        A row for each row of `data`. `scores`, `cos2` and `contributions` have a column for each component.
        `distance` is the row's distance from the centre, in all the prepared variables.
        `cos2` is the share of the squared distance that a component shows.
        `contributions` are percentages of a component's variance, and add up to 100 over the training rows.
    """
    result = plain_result_of(model)
    k = result.n_components
    table, _ = as_rows(data, result.layout)
    table = result.layout.adapted(table, without_totals=True)

    def scores_and_distance(z: Floats) -> Floats:
        return np.column_stack([z @ result.components.T, np.linalg.norm(z, axis=1)])

    runs = measured_runs(result, table, scores_and_distance)
    placeholders = [str(column) for column in range(k + 1)]
    measured = gathered(runs, placeholders, as_frame=True, is_row=False)
    numbers = measured.to_numpy()
    scores = numbers[:, :k]
    distances = numbers[:, k]

    divisor = np.array(result.training.weight - result.training.ddof)
    row_shares = ratio(row_weights(result, data, table, weights, len(scores)), divisor)
    whitened = ratio(scores, np.sqrt(result.explained_variance))
    tables = {
        "scores": scores,
        "cos2": ratio(scores, distances[:, None]) ** 2,
        "contributions": 100 * row_shares[:, None] * whitened**2,
    }
    frame = by_heading_and_component(tables, index=None)
    frame.insert(k, ("distance", ""), distances)
    return frame.set_axis(measured.index)
