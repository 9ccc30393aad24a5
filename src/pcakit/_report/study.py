"""All that the overview and the report show, from one pass over the data."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Floats, Positions, tuning
from pcakit._formats.writers.tables import called
from pcakit._model import Result, Scorer, effective_rows, free_variances, nodes, unturned
from pcakit._model.set_aside import rows_set_aside
from pcakit._sources import ColumnFinder, Table
from pcakit.plot._basis import Basis
from pcakit.plot._cloud import Cloud, collect
from pcakit.plot._coding import MOST_GROUPS, Coding
from pcakit.stats._common import ratio
from pcakit.stats._f_test import chance_of
from pcakit.stats._outliers import Screen
from pcakit.stats._parallel import thresholds
from pcakit.stats._protected import Protection
from pcakit.stats._refit import refitted
from pcakit.stats._supplementary import by_category, correlations_with

MOST_COMPONENTS, MOST_LABELS = 10, 20
#: The chance, over all the components looked at, that a label unrelated to them is said to go with one.
_FALSE_ALARM = 0.01
#: Shares of a component's variance from which a label is said to go with it at all, and clearly.
SLIGHT, CLEAR = 0.05, 0.3
#: Centres this many within-group standard deviations apart separate, even if a group has only this many rows.
_FAR, _LEAST_GROUP = 3, 3
#: Leading components with this share of the variance raise parallel analysis's limit far above the real noise.
_DOMINANT = 0.8
#: The free variables, for each component, from which its removal leaves the others' noise much as it was.
_VARIABLES_A_COMPONENT = 10


class Relation(NamedTuple):
    """How a label goes with each component."""

    coding: Coding
    strength: Floats  # the share of the component's variance that it accounts for; 0 where chance could do that
    detail: Floats  # each group's centre, or the correlations
    share: Floats  # the same, whatever chance could do
    gap: Floats  # between the outermost centres, in within-group standard deviations; 0 unless they are far apart

    @property
    def clarity(self) -> Floats:
        """A rare group accounts for little variance, however far off it lies."""
        return np.asarray(np.maximum(self.strength, CLEAR * (self.gap > 0)))

    @property
    def closest(self) -> list[int]:
        """The one or two components that it is said to go with, if any."""
        return [int(at) for at in np.sort(np.argsort(-self.clarity)[:2]) if self.clarity[at] >= SLIGHT]


@dataclass(frozen=True)
class Study:
    fitted: Result
    basis: Basis  # of the same or its rotation, with a second component if it had only one
    table: Table
    cloud: Cloud
    #: The leading components whose variance exceeds that of noise, and whether the next one is known not to.
    n_above_noise: int
    is_bounded: bool
    #: The components that exceed noise although an earlier one does not.
    later: list[int]
    color: str | None

    @classmethod
    def of(cls, given: Scorer, table: Table, color: str | None, alpha: float | None) -> "Study":
        """Without `alpha`, no outliers are looked for."""
        table = (fitted := unturned(given)).layout.adapted(table, without_totals=True)
        labels = fitted.layout.labels_in(table, fitted.layout.find_in(table)).tolist()
        labels = [column for column in labels if table.name(column) != fitted.layout.weights]
        asked = [] if color is None else [ColumnFinder(table).one(color, "color")]
        columns = list(dict.fromkeys(asked + labels))[: 1 if asked and alpha is None else MOST_LABELS]
        basis, above = (
            Basis.of(given if fitted.n_components > 1 else _with_second_component(fitted, table)),
            _above_noise(fitted),
        )

        def taken_as(training: bool) -> Study:
            screen = None if alpha is None else _screen(fitted, _count(fitted, above[0]), alpha, training)
            cloud = collect(basis, table, range(min(len(basis.names), MOST_COMPONENTS)), columns, screen)
            return cls(fitted, basis, table, cloud, *above, table.name(asked[0]) if asked else None)

        study = taken_as(training=True)
        has_own_limit = study.cloud.screen is not None and study.cloud.screen.is_overfitted
        return taken_as(training=False) if has_own_limit and not study.is_training else study

    @property
    def model(self) -> Result:
        return self.basis.model

    @property
    def count(self) -> int:
        """The components that the page rests on."""
        return _count(self.fitted, self.n_above_noise)

    @cached_property
    def shown(self) -> Cloud:
        """The rows that a page holds, each with a name."""
        cloud = self.cloud.thinned(tuning.REPORTED_ROWS)
        if cloud.named:
            return cloud
        return cloud.with_names(called(self.table, cloud.positions))

    @property
    def of_images(self) -> bool:
        return "image_shape" in self.model.layout.traits

    @property
    def pair(self) -> list[int]:
        return list(self.cloud.components[:2])

    @cached_property
    def is_set_aside(self) -> Array:
        """For each point."""
        return np.isin(self.cloud.positions, self._rows_set_aside)

    @cached_property
    def _rows_set_aside(self) -> Positions:
        return rows_set_aside(self.fitted, self.table)

    @cached_property
    def is_training(self) -> bool:
        """Whether these rows can be those of the fit, by their number and their scores' variances."""
        how, cloud = self.model.training, self.cloud
        if cloud.n_rows != how.n_rows:
            return False
        if len(how.set_aside):
            return len(self._rows_set_aside) > 0
        is_sample = len(cloud) < cloud.n_rows - cloud.n_unscored
        if self.model.steps.missing is None and how.n_gaps:  # whose scores only come near the variances
            return cloud.n_gaps == how.n_gaps or self.model.steps.n_selected is not None  # which reads fewer columns
        if how.weighted or is_sample or (self.model.steps.estimates_gaps and how.n_gaps):
            return True
        values = self.model.explained_variance[: len(cloud.components)]
        if rotation := self.basis.rotation:
            values = (self.model.explained_variance @ rotation.turn.matrix**2)[: len(cloud.components)]
        origin = self.basis.scoring(cloud.components)[1]
        squares = ((cloud.plane(cloud.components) - origin) ** 2).sum(axis=0)
        if "alleles" in self.model.layout.traits and how.n_gaps:  # whose scores are not those of the filled rows
            return cloud.n_gaps == how.n_gaps
        return np.allclose(squares / (how.weight - how.ddof), values, rtol=1e-3, atol=1e-6 * values[0])

    @property
    def n_leading(self) -> int:
        """The components that are described one by one."""
        with_variance = int(np.count_nonzero(self.model.explained_variance))
        further = [component + 1 for component in (*self.later, *self.labelled)]
        return min(max(2, self.count, *further), 6, with_variance, len(self.basis.names))

    @cached_property
    def protection(self) -> Protection | None:
        return Protection.of(self.fitted, self.table, self.cloud.positions)

    @cached_property
    def n_from_protection(self) -> int:
        """Of the components above noise, how many more there are than without `protect`."""
        plain = self.protection and self.is_training and self.protection.unprotected
        if not plain:
            return 0
        count, is_bounded, _ = _above_noise(plain)
        return max(0, self.n_above_noise - count) if is_bounded else 0

    @cached_property
    def masked(self) -> range:
        """The components after those above noise that stand out once those are gone, as far as the page goes."""
        return _masked(self.model, self.n_above_noise)

    @cached_property
    def labelled(self) -> dict[int, list[str]]:
        """The components that the count leaves out, but that labels are said to go with; and those labels."""
        found: dict[int, list[str]] = {}
        for relation in self.relations:
            if self.basis.rotation or self.took_part(relation):
                continue
            for component in relation.closest:
                if component >= self.n_above_noise - self.n_from_protection:
                    found.setdefault(component, []).append(relation.coding.name)
        return dict(sorted(found.items()))

    @cached_property
    def relations(self) -> list[Relation]:
        """Of the labels that tell rows apart without naming each, the closest to the first two components first."""
        scores = self.cloud.plane(self.cloud.components[: max(1, int(np.count_nonzero(self.model.explained_variance)))])
        codings = [Coding.of(series) for series in self.cloud.labels.values()]
        codings = [coding for coding in codings if coding.name == self.color or _informs(coding)]
        found = [_relation(coding, scores, self.protection) for coding in codings]
        return sorted(found, key=lambda own: (own.coding.name != self.color, -own.clarity[:2].sum()))

    def took_part(self, relation: Relation) -> bool:
        return relation.coding.name in self.model.steps.levels

    @property
    def coloring(self) -> Coding | None:
        """The one asked for, or else the closest that colours can show whole."""
        codings = (relation.coding for relation in self.relations)
        return next((own for own in codings if own.name == self.color or len(own.groups or ()) <= MOST_GROUPS), None)


def _informs(coding: Coding) -> bool:
    return coding.groups is None or 2 <= len(coding.groups) <= max(2, np.count_nonzero(coding.values >= 0) / 2)


def _relation(coding: Coding, scores: Floats, protection: Protection | None) -> Relation:
    ones, gap = np.ones(len(scores)), np.zeros(scores.shape[1])
    if coding.groups is None:
        detail = correlations_with(coding.values, scores, ones)
        share, n, dof = detail**2, np.isfinite(coding.values).sum(), 1
    elif len(coding.groups) < 2:
        return Relation(coding, gap, np.zeros(0), gap, gap)
    else:
        detail, _, share = by_category(coding.values, scores, ones)
        n, dof = np.count_nonzero(coding.values >= 0), len(coding.groups) - 1
        known = coding.values[coding.values >= 0]
        if len(centres := detail[np.bincount(known) >= _LEAST_GROUP]):
            within = ((scores[coding.values >= 0] - detail[known]) ** 2).sum(axis=0) / (n - dof - 1)
            gap = ratio(np.ptp(centres, axis=0), np.sqrt(within))
    if protection is None:
        chances = chance_of(share, n, dof)
    elif coding.groups is None:
        chances = protection.of_numbers(coding.values, scores, ones, float(n))
    else:
        chances = protection.of_categories(coding.values, scores, ones, float(n)).of_label
    real = chances < _FALSE_ALARM / len(share)
    return Relation(coding, np.where(real, share, 0), detail, share, np.where(real & (gap >= _FAR), gap, 0))


def _above_noise(model: Result) -> tuple[int, bool, list[int]]:
    """By parallel analysis, as in `stats.choose_k`."""
    variance, k = free_variances(model), model.n_components
    values = nodes(model)[0][: k + 1]
    if not model.total_variance:
        return 0, True, []
    limits = thresholds(variance, min(effective_rows(model), 1e12), 0)
    limits = limits[np.minimum(np.arange(len(values)), len(limits) - 1)]
    count = int(np.logical_and.accumulate(values > limits * (1 + 1e-10)).sum())
    # One of many would often pass by chance, so these must do so by a further standard error.
    clear = values > limits * (1 + 1e-10 + np.sqrt(2 / effective_rows(model)))
    return min(count, k), count <= k, [own for own in range(count + 1, len(values)) if clear[own]]


def _masked(model: Result, count: int) -> range:
    """Parallel analysis of what the earlier components leave, as in Dobriban and Owen's deflated form."""
    shares, values, n = model.explained_variance_ratio, nodes(model)[0], min(effective_rows(model), 1e12)
    if not count or shares[:count].sum() < _DOMINANT or model.steps.codes_categories:
        return range(0)
    most = min(
        MOST_COMPONENTS, model.n_components + 1, len(values), len(free_variances(model)) // _VARIABLES_A_COMPONENT
    )
    blur = max(1e-10, model.accuracy.residuals[:count].max())  # the fit's own error
    end = count
    while end < min(most, n - 2):
        left = model.training.variance - np.square(model.loading_matrix()[:, :end]).sum(axis=1)
        if left.sum() <= blur * model.total_variance:
            break
        # Each removal takes a row's and a variable's freedom, which crowds the noise into fewer directions.
        crowding = len(left) / (len(left) - end)
        limit = thresholds(np.maximum(left, 0), n - end, 0)[0] * crowding
        if values[end] <= limit * (1 + np.sqrt(2 / n)):
            break
        end += 1
    return range(count, end)


def _rank(model: Result) -> int:
    return int(np.count_nonzero(nodes(model)[0]))


def _count(model: Result, n_above_noise: int) -> int:
    """As many as were asked for, unless that is all of them, and else as many as stand out from noise."""
    return model.n_components if model.spectrum.count_given and model.n_components < _rank(model) else n_above_noise


def _screen(model: Result, count: int, alpha: float, training: bool) -> Screen | None:
    """Q needs some variance left over."""
    rank = _rank(model)
    return Screen.of(model.truncate(max(1, min(count, rank - 1))), alpha, training) if rank > 1 else None


def _with_second_component(model: Result, table: Table) -> Result:
    """Refitted with two components, if these are the training data."""
    if model.n_components > 1 or len(model.mean) < 2:
        return model
    again = refitted(model, table, 2, model.steps)
    if again is None or again.n_components < 2:
        return model
    same = np.allclose(again.explained_variance[0], model.explained_variance, rtol=2 * model.accuracy.tol, atol=0)
    again = replace(again, layout=replace(again.layout, traits=model.layout.traits))
    return again if same and again.accuracy.converged else model
