"""How the columns that took no part in a fit relate to its components."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from pcakit._base import Floats, InputError, option
from pcakit._formats import open_table
from pcakit._model import Model, Result, plain_result_of, score_runs
from pcakit._sources import Table
from pcakit.stats._common import by_component, ratio, row_weights
from pcakit.stats._f_test import chance_of
from pcakit.stats._protected import Protection


@dataclass(frozen=True)
class Supplementary:
    """Tables with a column for each component.

    Attributes
    ----------
    correlations : a row for each numeric column
    centres, v_tests : a row for each (column, category)
        A category's mean score, and how many standard errors that lies from a random group's of the same size.
    eta2 : a row for each label column
        The share of a component's variance that lies between its categories.
    p_values : a row for each column
        Of the F test of a correlation or of η², with the rows taken as independent.
    category_p_values : a row for each (column, category)
        Of the v-tests, two-sided.
    n : a number for each column
        The observations in its tests: the rows that have a value, the sum of their counts, or the effective size of
        their relative weights.
    """

    correlations: pd.DataFrame
    centres: pd.DataFrame
    v_tests: pd.DataFrame
    eta2: pd.DataFrame
    p_values: pd.DataFrame
    category_p_values: pd.DataFrame
    n: "pd.Series[float]"


def _effective_size(weights: Any, squares: Any) -> Floats:
    """Kish's (Σw)² / Σw²."""
    return np.asarray(weights * ratio(weights, squares))


def _squares_of(weights: Floats, is_relative: bool) -> Floats:
    """Each row's part of Σw². The count w is w observations of weight 1."""
    return weights**2 if is_relative else weights


def _are_relative(model: Result, weights: Floats) -> bool:
    """As they were in the fit, or if it had none, by the default rule."""
    if model.training.weighted:
        return model.training.is_relative
    return bool((weights != np.rint(weights)).any())


def _centred(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """About the weighted mean, and the variance with ddof=0."""
    centred = values - ratio(weights @ values, weights.sum())
    return centred, ratio(weights @ centred**2, weights.sum())


def correlations_with(values: Floats, scores: Floats, weights: Floats) -> Floats:
    seen = np.isfinite(values)
    (x, of_x), (t, of_t) = _centred(values[seen], weights[seen]), _centred(scores[seen], weights[seen])
    return ratio((weights[seen] * x) @ t, weights[seen].sum() * np.sqrt(of_x * of_t))


def by_category(
    codes: Any, scores: Floats, weights: Floats, is_relative: bool = False
) -> tuple[Floats, Floats, Floats]:
    """The centres, the v-tests and η². A code of −1 is a gap."""
    codes, scores, weights = codes[codes >= 0], scores[codes >= 0], weights[codes >= 0]
    centred, variance = _centred(scores, weights)
    terms = weights, _squares_of(weights, is_relative), *(weights * centred.T)
    size, squares, *sums = (np.bincount(codes, term) for term in terms)
    offsets = ratio(np.column_stack(sums), size[:, None])
    n, total = _effective_size(size, squares), _effective_size(size.sum(), squares.sum())
    # The variance of the mean of n rows drawn from them all without replacement.
    chance = ratio(np.maximum(total - n, 0), n * (total - 1))[:, None] * variance
    between = ratio(np.nansum(size[:, None] * offsets**2, axis=0), size.sum() * variance)
    return offsets + ratio(weights @ scores, weights.sum()), ratio(offsets, np.sqrt(chance)), between


def _numbers(table: Table, column: int) -> Floats | None:
    try:
        return table.numbers_in(np.array([column])).get(column)
    except InputError:  # it was excluded for its stray words
        return None


def supplementary(model: Model, data: Any, *, weights: str | ArrayLike | None = None) -> Supplementary:
    """Relate the labels and the excluded columns of `data` to the components.

    Returns `.correlations` for numeric columns, and `.centres`, `.v_tests` and `.eta2` for the others; and `.p_values`,
    `.category_p_values` and their `.n`. A row with no value is left out for that column, and a column with a different
    label in every row is taken to be names and ignored.
    After `protect`, the tests allow for the removed covariates and for the protection, which takes one more fit.
    `weights` are as in `observations`, and of the same kind as the fit's. See Lebart, Morineau and Warwick,
    Multivariate Descriptive Statistical Analysis (1984).
    """
    import polars as pl

    result = plain_result_of(model)
    table, layout = result.layout.adapted(open_table(data), without_totals=True), result.layout
    runs = list(score_runs(result, table, with_labels=True))
    scores = np.concatenate([run.numbers for run in runs]).astype(float)
    row_weight = row_weights(result, data, table, weights, len(scores)) * np.isfinite(scores[:, 0])
    scores = np.nan_to_num(scores) * (result.explained_variance > 0)
    is_relative = _are_relative(result, row_weight)
    protection = Protection.of(result, table, np.arange(len(scores)), None if weights is None else row_weight)
    correlations, eta2, p_values, sizes = {}, {}, {}, {}
    centres: dict[Any, Floats] = {}
    v_tests: dict[Any, Floats] = {}

    def size_of(rows: Any) -> float:
        size = _effective_size(row_weight[rows].sum(), _squares_of(row_weight[rows], is_relative).sum())
        return float(np.nan_to_num(size))

    for at, column in enumerate(layout.labels_in(table, layout.find_in(table)).tolist()):
        if layout.coding and table.name(column) in layout.coding[0]:  # which took part
            continue
        name = table.name(column)
        if (values := _numbers(table, column)) is not None:
            correlations[name] = correlations_with(values, scores, row_weight)
            sizes[name] = size_of(np.isfinite(values))
            p_values[name] = chance_of(correlations[name] ** 2, sizes[name], 1)
            if protection:
                p_values[name] = protection.of_numbers(values, scores, row_weight, sizes[name])
            continue
        labels = pl.concat(run.labels[at] for run in runs)
        if labels.dtype.is_nested():
            continue
        codes, categories = pd.factorize(np.array(labels.to_list(), object), sort=True)
        if 0 < len(categories) < labels.count():
            centre, v_test, eta2[name] = by_category(codes, scores, row_weight, is_relative)
            n_groups = np.count_nonzero(np.bincount(codes[codes >= 0], row_weight[codes >= 0]))
            sizes[name] = size_of(codes >= 0)
            p_values[name] = chance_of(eta2[name], sizes[name], int(n_groups) - 1)
            if protection:
                p_values[name], v_test = protection.of_categories(codes, scores, row_weight, sizes[name])
            centres |= {(name, category): row for category, row in zip(categories, centre, strict=True)}
            v_tests |= {(name, category): row for category, row in zip(categories, v_test, strict=True)}
    if not correlations and not eta2:
        raise InputError(
            "The data have no labels and no excluded columns. Fit with ", option("exclude"), " to set some aside."
        )

    def frame(rows: dict[Any, Floats], paired: bool = False) -> pd.DataFrame:
        index = (
            pd.MultiIndex.from_tuples(rows, names=["column", "category"]) if paired else pd.Index(rows, name="column")
        )
        return by_component(np.reshape(list(rows.values()), (len(rows), result.n_components)), index)

    chances = {key: special.erfc(np.abs(v_test) / np.sqrt(2)) for key, v_test in v_tests.items()}
    tables = frame(correlations), frame(centres, True), frame(v_tests, True), frame(eta2)
    n = pd.Series(sizes, name="n").rename_axis("column")
    return Supplementary(*tables, frame(p_values), frame(chances, True), n)
