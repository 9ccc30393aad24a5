"""How the columns that took no part in a fit relate to its components."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from pcakit._base import Array, Floats, InputError, option
from pcakit._base.arithmetic import ratio
from pcakit._formats import open_table
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Result, plain_result_of, score_runs
from pcakit._sources import Table
from pcakit.stats._f_test import f_test_p_value
from pcakit.stats._frames import by_component
from pcakit.stats._protected import Protection
from pcakit.stats._row_weights import row_weights


@dataclass(frozen=True)
class Supplementary:
    """How labels and excluded columns relate to the components. Each table has a column for each component.

    Attributes
    ----------
    correlations : DataFrame
        A row for each numeric column, with its correlations with the scores.
    centres, v_tests : DataFrame
        A row for each (column, category). `centres` has the category's mean score, and `v_tests` says how many standard
        errors that lies from the mean of a random group of the same size.
    eta2 : DataFrame
        A row for each label column, with η²: the share of a component's variance that lies between its categories.
    p_values : DataFrame
        A row for each column, from the F test of its correlation or its η². The rows are taken to be independent.
    category_p_values : DataFrame
        A row for each (column, category), with the two-sided p-values of the v-tests.
    n : Series
        For each column, the number of observations in its tests. That is the number of rows that have a value, the sum
        of their counts, or the effective size of their relative weights.
    """

    correlations: pd.DataFrame
    centres: pd.DataFrame
    v_tests: pd.DataFrame
    eta2: pd.DataFrame
    p_values: pd.DataFrame
    category_p_values: pd.DataFrame
    n: "pd.Series[float]"


class CategoryStatistics(NamedTuple):
    """How one label's categories relate to the scores, with a column for each component."""

    centres: Floats  # a row for each category
    v_tests: Floats  # a row for each category
    eta2: Floats


@naming_absent_libraries
def supplementary(model: Model, data: Any, *, weights: str | ArrayLike | None = None) -> Supplementary:
    """Relate the labels and the excluded columns of `data` to the components.

    A row that has no value in a column is left out for that column. A column with a different label in every row is
    taken to hold names, and is ignored. After `protect`, the tests allow for the removed covariates and for the
    protection, which takes one more fit. See Lebart, Morineau and Warwick, Multivariate Descriptive Statistical
    Analysis (1984).

    Pass the rows' `weights` only if the model was fitted with a vector of them. They are of the same kind as the fit's.

    Returns
    -------
    Supplementary
        It has `.correlations` for numeric columns, and `.centres`, `.v_tests` and `.eta2` for the others. Their tests
        are in `.p_values` and `.category_p_values`, and rest on `.n` observations.
    """
    import polars as pl

    result = plain_result_of(model)
    layout = result.layout
    table = layout.adapted(open_table(data), without_totals=True)
    runs = list(score_runs(result, table, with_labels=True))
    scores = np.concatenate([run.numbers for run in runs]).astype(float)
    has_scores = np.isfinite(scores[:, 0])
    of_rows = row_weights(result, data, table, weights, len(scores)) * has_scores
    scores = np.nan_to_num(scores) * (result.explained_variance > 0)
    protection = Protection.of(result, table, np.arange(len(scores)), None if weights is None else of_rows)
    relations = _Relations(scores, of_rows, _are_relative(result, of_rows), protection)

    for position, column in enumerate(layout.labels_in(table, layout.find_in(table)).tolist()):
        name = table.name(column)
        if layout.coding and name in layout.coding[0]:  # its categories took part in the fit
            continue
        values = _numbers_in(table, column)
        if values is not None:
            relations.add_numbers(name, values)
            continue
        labels = pl.concat(run.labels[position] for run in runs)
        if labels.dtype.is_nested():
            continue
        codes, categories = pd.factorize(np.array(labels.to_list(), object), sort=True)
        if 0 < len(categories) < labels.count():
            relations.add_categories(name, codes, categories)
    return relations.tables()


class _Relations:
    """Relates one column after another to some rows' scores, and gathers the answers."""

    def __init__(self, scores: Floats, weights: Floats, is_relative: bool, protection: Protection | None) -> None:
        self._scores = scores
        self._weights = weights
        self._is_relative = is_relative
        self._protection = protection
        # By the column's name.
        self._correlations: dict[str, Floats] = {}
        self._eta2: dict[str, Floats] = {}
        self._p_values: dict[str, Floats] = {}
        self._sizes: dict[str, float] = {}
        # By the column's name and the category.
        self._centres: dict[tuple[str, Any], Floats] = {}
        self._v_tests: dict[tuple[str, Any], Floats] = {}

    def add_numbers(self, name: str, values: Floats) -> None:
        correlations = correlations_with(values, self._scores, self._weights)
        n = self._size_of(np.isfinite(values))
        if self._protection:
            p_values = self._protection.of_numbers(values, self._scores, self._weights, n)
        else:
            p_values = f_test_p_value(correlations**2, n, freedom=1)
        self._correlations[name] = correlations
        self._p_values[name] = p_values
        self._sizes[name] = n

    def add_categories(self, name: str, codes: Array, categories: Any) -> None:
        """Add a column whose codes are positions among its categories, or −1 for a gap."""
        centres, v_tests, eta2 = by_category(codes, self._scores, self._weights, self._is_relative)
        has_value = codes >= 0
        n = self._size_of(has_value)
        if self._protection:
            p_values, v_tests = self._protection.of_categories(codes, self._scores, self._weights, n)
        else:
            n_groups = int(np.count_nonzero(np.bincount(codes[has_value], self._weights[has_value])))
            p_values = f_test_p_value(eta2, n, freedom=n_groups - 1)
        self._eta2[name] = eta2
        self._p_values[name] = p_values
        self._sizes[name] = n
        for category, centre, v_test in zip(categories, centres, v_tests, strict=True):
            self._centres[name, category] = centre
            self._v_tests[name, category] = v_test

    def tables(self) -> Supplementary:
        if not self._correlations and not self._eta2:
            raise InputError(
                "The data have no labels and no excluded columns. Fit with ", option("exclude"), " to set some aside."
            )
        two_sided = {key: special.erfc(np.abs(v_test) / np.sqrt(2)) for key, v_test in self._v_tests.items()}
        return Supplementary(
            correlations=self._table_of_columns(self._correlations),
            centres=self._table_of_categories(self._centres),
            v_tests=self._table_of_categories(self._v_tests),
            eta2=self._table_of_columns(self._eta2),
            p_values=self._table_of_columns(self._p_values),
            category_p_values=self._table_of_categories(two_sided),
            n=pd.Series(self._sizes, name="n").rename_axis("column"),
        )

    def _size_of(self, is_included: Array) -> float:
        """How many observations these rows amount to."""
        weights = self._weights[is_included]
        size = _effective_size(weights.sum(), _squares_of(weights, self._is_relative).sum())
        return float(np.nan_to_num(size))

    def _table_of_columns(self, rows: dict[str, Floats]) -> pd.DataFrame:
        return by_component(self._stacked(rows), pd.Index(rows, name="column"))

    def _table_of_categories(self, rows: dict[tuple[str, Any], Floats]) -> pd.DataFrame:
        return by_component(self._stacked(rows), pd.MultiIndex.from_tuples(rows, names=["column", "category"]))

    def _stacked(self, rows: dict[Any, Floats]) -> Floats:
        """The rows as a matrix, which has a column for each component even if there are no rows."""
        return np.reshape(list(rows.values()), (len(rows), self._scores.shape[1]))


def correlations_with(values: Floats, scores: Floats, weights: Floats) -> Floats:
    """The weighted correlation of a numeric column with each component's scores, over the rows that have a value."""
    has_value = np.isfinite(values)
    weights = weights[has_value]
    x, x_variance = _centred(values[has_value], weights)
    t, t_variances = _centred(scores[has_value], weights)
    return ratio((weights * x) @ t, weights.sum() * np.sqrt(x_variance * t_variances))


def by_category(codes: Any, scores: Floats, weights: Floats, is_relative: bool = False) -> CategoryStatistics:
    """The centres, the v-tests and η² of a label with these codes. A code of −1 is a gap."""
    has_value = codes >= 0
    codes = codes[has_value]
    scores = scores[has_value]
    weights = weights[has_value]
    centred, variances = _centred(scores, weights)

    # For each category: Σw, Σw², and how far its mean score lies from the mean of all the rows.
    sizes = np.bincount(codes, weights)
    squares = np.bincount(codes, _squares_of(weights, is_relative))
    sums = np.column_stack([np.bincount(codes, weighted) for weighted in weights * centred.T])
    offsets = ratio(sums, sizes[:, None])

    # The variance of the mean of n rows that are drawn from them all without replacement.
    n = _effective_size(sizes, squares)
    n_total = _effective_size(sizes.sum(), squares.sum())
    variance_by_chance = ratio(np.maximum(n_total - n, 0), n * (n_total - 1))[:, None] * variances
    return CategoryStatistics(
        centres=offsets + ratio(weights @ scores, weights.sum()),
        v_tests=ratio(offsets, np.sqrt(variance_by_chance)),
        eta2=ratio(np.nansum(sizes[:, None] * offsets**2, axis=0), sizes.sum() * variances),
    )


def _numbers_in(table: Table, column: int) -> Floats | None:
    """A column's values, or None if it is not numeric."""
    try:
        return table.numbers_in(np.array([column])).get(column)
    except InputError:  # it was excluded for its stray words
        return None


def _are_relative(result: Result, weights: Floats) -> bool:
    """Whether the weights are relative, and not counts: as in the fit, or if that had none, unless all are whole."""
    if result.training.weighted:
        return result.training.is_relative
    return bool((weights != np.rint(weights)).any())


def _effective_size(weight_sum: Any, square_sum: Any) -> Floats:
    """Kish's effective sample size, (Σw)² / Σw²."""
    return np.asarray(weight_sum * ratio(weight_sum, square_sum))


def _squares_of(weights: Floats, is_relative: bool) -> Floats:
    """Each row's part of Σw². The count w is w observations of weight 1."""
    return weights**2 if is_relative else weights


def _centred(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The values less their weighted mean, and their weighted variance with ddof=0."""
    centred = values - ratio(weights @ values, weights.sum())
    return centred, ratio(weights @ centred**2, weights.sum())
