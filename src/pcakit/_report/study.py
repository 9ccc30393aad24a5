"""All that the overview and the report show, from one pass over the data, and more if the rows are in time."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Positions, tuning
from pcakit._base.silence import silenced
from pcakit._formats.writers.tables import called
from pcakit._model import Result, Scorer, effective_rows, free_variances, nodes, unturned
from pcakit._model.set_aside import rows_set_aside
from pcakit._report.relations import Relation, is_informative, relation_of
from pcakit._sources import ColumnFinder, Table
from pcakit.plot._basis import Basis
from pcakit.plot._chart import Chart, chart_of
from pcakit.plot._cloud import Cloud
from pcakit.plot._coding import MAX_GROUPS, Coding
from pcakit.plot._collect import collect
from pcakit.plot._grid_maps import GridMaps, has_grid
from pcakit.plot._pixel_maps import PixelMaps, has_pixels
from pcakit.plot._series import trace_of_scores
from pcakit.plot._trace import Trace
from pcakit.stats._outliers import Screen
from pcakit.stats._parallel import thresholds
from pcakit.stats._protected import Protection
from pcakit.stats._refit import refitted

MAX_LABELS = 20
_MAX_COMPONENTS = 10
#: The most components that are described one by one.
_MAX_DESCRIBED = 6
#: Leading components with this share of the variance raise parallel analysis's limit far above the real noise.
_DOMINANT = 0.8
#: The free variables, for each component, from which its removal leaves the others' noise much as it was.
_VARIABLES_A_COMPONENT = 10
#: Parallel analysis takes more rows than this for this many.
_MAX_ROWS = 1e12
#: The most components that are drawn against time.
_MAX_SERIES = 3
#: The fewest rows that are drawn against time, and that get a control chart.
_MIN_SERIES, _MIN_CHARTED = 8, 100


class AboveNoise(NamedTuple):
    """The components whose variance exceeds that of noise."""

    #: How many of the leading components do.
    n_leading: int
    #: Whether the next one is known not to. Otherwise `n_leading` is only a lower bound.
    is_bounded: bool
    #: The components that do although an earlier one does not.
    later: list[int]


@dataclass(frozen=True, kw_only=True)
class Study:
    """A fit and a table of rows, with what they show together."""

    fitted: Result
    #: The components that are drawn: those of the fit or its rotation, with a second if it had only one.
    basis: Basis
    table: Table
    cloud: Cloud
    above_noise: AboveNoise
    #: The column that the user asked to colour by.
    color: str | None

    @classmethod
    def of(cls, scorer: Scorer, table: Table, color: str | None, alpha: float | None) -> "Study":
        """Reads the table through a result or its rotation. Without `alpha`, no outliers are looked for."""
        fitted = unturned(scorer)
        table = fitted.layout.adapted(table, without_totals=True)
        labels = fitted.layout.labels_in(table, fitted.layout.find_in(table)).tolist()
        labels = [column for column in labels if table.name(column) != fitted.layout.weights]
        if has_pixels(table):  # whose coordinates the picture shows
            labels = []
        max_labels = MAX_LABELS
        if color is not None:
            color_column = ColumnFinder(table).position_of(color, "color")
            color = table.name(color_column)
            labels = [color_column, *labels]
            if alpha is None:  # the overview shows no other label
                max_labels = 1
        labels = list(dict.fromkeys(labels))[:max_labels]
        basis = Basis.of(scorer if fitted.n_components > 1 else _with_second_component(fitted, table))
        components = range(min(len(basis.names), _MAX_COMPONENTS))
        above_noise = count_above_noise(fitted)

        def taken_as(*, training: bool) -> Study:
            screen = None if alpha is None else _screen(fitted, _count(fitted, above_noise), alpha, training)
            cloud = collect(basis, table, components, labels, screen, with_times=True)
            return cls(fitted=fitted, basis=basis, table=table, cloud=cloud, above_noise=above_noise, color=color)

        # Only the scores tell whether these are the training rows, for which an overfitted model has another limit.
        study = taken_as(training=True)
        is_overfitted = study.cloud.screen is not None and study.cloud.screen.is_overfitted
        if is_overfitted and not study.is_training:
            return taken_as(training=False)
        return study

    @property
    def result(self) -> Result:
        """The result that is drawn, which may have one component more than `fitted`."""
        return self.basis.result

    @property
    def count(self) -> int:
        """The number of components that the page rests on."""
        return _count(self.fitted, self.above_noise)

    @cached_property
    def shown(self) -> Cloud:
        """The rows that a page holds, each with a name."""
        cloud = self.cloud.thinned(tuning.REPORTED_ROWS)
        if cloud.has_names:
            return cloud
        return cloud.with_names(called(self.table, cloud.positions))

    @property
    def is_of_images(self) -> bool:
        return "image_shape" in self.result.layout.traits

    @property
    def is_of_grid(self) -> bool:
        """Whether the variables are the cells of a map, which is then the way to show their loadings."""
        return has_grid(self.result)

    @cached_property
    def grid_maps(self) -> GridMaps | None:
        if not self.is_of_grid or not self._n_with_variance:
            return None
        count = min(self.n_leading if self.result.spectrum.count_given else 3, self._n_with_variance)
        return GridMaps(self.basis, range(min(count, len(self.basis.names))))

    @cached_property
    def pixel_maps(self) -> PixelMaps | None:
        """The picture of the leading scores, if the rows are a raster's pixels."""
        if not has_pixels(self.table):
            return None
        with silenced():  # the first pass has said it all
            return PixelMaps.of(self.basis, self.table, range(min(3, len(self.basis.names))))

    @property
    def in_series(self) -> list[int]:
        """The components whose scores are drawn against time. There are none unless the rows are a series."""
        if not self.cloud.is_series or self.cloud.n_scored < _MIN_SERIES:
            return []
        return list(self.cloud.components[: min(_MAX_SERIES, max(1, self._n_with_variance))])

    @cached_property
    def series(self) -> Trace:
        """The scores of `in_series`."""
        with silenced():  # the first pass has said it all
            return trace_of_scores(self.basis, self.table, self.in_series)

    @cached_property
    def chart(self) -> Chart | None:
        """The control chart, if the rows were tested and are a series that is long enough for one."""
        if self.cloud.screen is None or not self.in_series or self.cloud.n_scored < _MIN_CHARTED:
            return None
        with silenced():
            return chart_of(self.cloud.screen, self.table)

    @property
    def pair(self) -> list[int]:
        """The first two components, or the only one."""
        return list(self.cloud.components[:2])

    @cached_property
    def is_set_aside(self) -> Array:
        """Whether a robust fit set each point aside."""
        return np.isin(self.cloud.positions, self._rows_set_aside)

    @cached_property
    def _rows_set_aside(self) -> Positions:
        return rows_set_aside(self.fitted, self.table)

    @cached_property
    def is_training(self) -> bool:
        """Whether these rows can be those of the fit, by their number and their scores' variances."""
        training = self.result.training
        steps = self.result.steps
        if self.cloud.n_rows != training.n_rows:
            return False
        if len(training.set_aside):
            return len(self._rows_set_aside) > 0
        has_same_gaps = self.cloud.n_gaps == training.n_gaps
        if steps.missing is None and training.n_gaps:  # whose scores only come near the variances
            reads_fewer_columns = steps.n_selected is not None
            return has_same_gaps or reads_fewer_columns
        has_estimated_gaps = steps.estimates_gaps and training.n_gaps
        if training.weighted or self.cloud.is_sample or has_estimated_gaps:
            return True
        if "alleles" in self.result.layout.traits and training.n_gaps:  # whose scores are not those of the filled rows
            return has_same_gaps
        return self._has_variances_of_fit()

    def _has_variances_of_fit(self) -> bool:
        components = self.cloud.components
        expected = self.result.explained_variance
        if rotation := self.basis.rotation:
            expected = expected @ rotation.turn.matrix**2
        _, origin = self.basis.scoring(components)
        squares = ((self.cloud.scores_on(components) - origin) ** 2).sum(axis=0)
        variances = squares / (self.result.training.weight - self.result.training.ddof)
        return np.allclose(variances, expected[: len(components)], rtol=1e-3, atol=1e-6 * expected[0])

    @property
    def _n_with_variance(self) -> int:
        return int(np.count_nonzero(self.result.explained_variance))

    @property
    def n_leading(self) -> int:
        """The number of components that are described one by one."""
        further = [component + 1 for component in (*self.above_noise.later, *self.labelled)]
        n_wanted = max(2, self.count, *further)
        return min(n_wanted, _MAX_DESCRIBED, self._n_with_variance, len(self.basis.names))

    @cached_property
    def protection(self) -> Protection | None:
        return Protection.of(self.fitted, self.table, self.cloud.positions)

    @cached_property
    def n_from_protection(self) -> int:
        """How many more components are above noise than would be without `protect`."""
        if not self.protection or not self.is_training:
            return 0
        unprotected = self.protection.unprotected
        if not unprotected:
            return 0
        without = count_above_noise(unprotected)
        return max(0, self.above_noise.n_leading - without.n_leading) if without.is_bounded else 0

    @cached_property
    def masked(self) -> range:
        """The components after those above noise that stand out once those are gone, as far as the page goes."""
        return _masked(self.result, self.above_noise.n_leading)

    @cached_property
    def labelled(self) -> dict[int, list[str]]:
        """The components that the count leaves out, but that labels are said to go with; and those labels."""
        labels_of: dict[int, list[str]] = {}
        for relation in self.relations:
            if self.basis.rotation or self.took_part(relation):
                continue
            for component in relation.closest:
                if component >= self.above_noise.n_leading - self.n_from_protection:
                    labels_of.setdefault(component, []).append(relation.coding.name)
        return dict(sorted(labels_of.items()))

    @cached_property
    def relations(self) -> list[Relation]:
        """How the labels go with the components: the one asked for, and then the closest to the first two."""
        scores = self.cloud.scores_on(self.cloud.components[: max(1, self._n_with_variance)])
        codings = [Coding.of(series) for series in self.cloud.labels.values()]
        codings = [coding for coding in codings if coding.name == self.color or is_informative(coding)]
        relations = [relation_of(coding, scores, self.protection) for coding in codings]
        return sorted(relations, key=lambda relation: (relation.coding.name != self.color, -relation.clarity[:2].sum()))

    def took_part(self, relation: Relation) -> bool:
        """Whether the label was itself analysed, as categories."""
        return relation.coding.name in self.result.steps.levels

    @property
    def coloring(self) -> Coding | None:
        """The label to colour by: the one asked for, or else the closest that colours can show whole."""
        codings = (relation.coding for relation in self.relations)
        return next((coding for coding in codings if coding.name == self.color or coding.n_groups <= MAX_GROUPS), None)


def count_above_noise(result: Result) -> AboveNoise:
    """Tells components from noise by parallel analysis, as `stats.choose_k` does."""
    k = result.n_components
    column_variances = free_variances(result)
    values = nodes(result)[0][: k + 1]
    if not result.total_variance:
        return AboveNoise(n_leading=0, is_bounded=True, later=[])
    n = effective_rows(result)
    limits = thresholds(column_variances, min(n, _MAX_ROWS), 0)
    limits = limits[np.minimum(np.arange(len(values)), len(limits) - 1)]  # the last serves for any beyond it
    count = int(np.logical_and.accumulate(values > limits * (1 + 1e-10)).sum())
    # One of many would often pass by chance, so the later ones must do so by a further standard error.
    is_clear = values > limits * (1 + 1e-10 + np.sqrt(2 / n))
    later = [component for component in range(count + 1, len(values)) if is_clear[component]]
    return AboveNoise(n_leading=min(count, k), is_bounded=count <= k, later=later)


def _masked(result: Result, count: int) -> range:
    """The components that stand out from what the earlier ones leave, where the first `count` dominate.

    This is Dobriban and Owen's deflated form of parallel analysis.
    """
    if not count or result.explained_variance_ratio[:count].sum() < _DOMINANT or result.steps.codes_categories:
        return range(0)
    values, _ = nodes(result)
    n = min(effective_rows(result), _MAX_ROWS)
    n_removable = len(free_variances(result)) // _VARIABLES_A_COMPONENT
    max_end = min(_MAX_COMPONENTS, result.n_components + 1, len(values), n_removable, n - 2)
    fit_error = max(1e-10, result.accuracy.residuals[:count].max())
    end = count
    while end < max_end:
        remaining = result.training.variance - np.square(result.loading_matrix()[:, :end]).sum(axis=1)
        if remaining.sum() <= fit_error * result.total_variance:
            break
        # Each removal takes a row's and a variable's freedom, which crowds the noise into fewer directions.
        crowding = len(remaining) / (len(remaining) - end)
        limit = thresholds(np.maximum(remaining, 0), n - end, 0)[0] * crowding
        if values[end] <= limit * (1 + np.sqrt(2 / n)):
            break
        end += 1
    return range(count, end)


def _rank(result: Result) -> int:
    values, _ = nodes(result)
    return int(np.count_nonzero(values))


def _count(result: Result, above_noise: AboveNoise) -> int:
    """The number of components that were asked for, unless that is all of them, and else of those above noise."""
    if result.spectrum.count_given and result.n_components < _rank(result):
        return result.n_components
    return above_noise.n_leading


def _screen(result: Result, count: int, alpha: float, training: bool) -> Screen | None:
    """The tests for outliers on `count` components, or on fewer, since Q needs some variance left over."""
    rank = _rank(result)
    if rank <= 1:
        return None
    return Screen.of(result.truncate(max(1, min(count, rank - 1))), alpha, training)


def _with_second_component(result: Result, table: Table) -> Result:
    """A result of one component refitted with two, if the table holds its training rows; or else the same result."""
    if len(result.mean) < 2:
        return result
    refit = refitted(result, table, 2, result.steps)
    if refit is None or refit.n_components < 2:
        return result
    agrees = np.allclose(refit.explained_variance[0], result.explained_variance, rtol=2 * result.accuracy.tol, atol=0)
    if not (agrees and refit.accuracy.converged):
        return result
    return replace(refit, layout=replace(refit.layout, traits=result.layout.traits))
