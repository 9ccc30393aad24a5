"""Rows that lie far out along the components (T²) or far off them (Q)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pcakit._base import Array, Floats, InputError, flag, option, probability, warn
from pcakit._findings import Finding, advise, note
from pcakit._formats.writers.output import Rows
from pcakit._model import Model, Result, Rotation, as_rows, effective_rows, result_of
from pcakit._model.empirical import Empirical, Observed
from pcakit._model.few_rows import prepared_rows
from pcakit._model.gaps import Completion, gap_share
from pcakit._model.projection import Projection
from pcakit._model.rows import index_of
from pcakit._model.set_aside import rows_set_aside
from pcakit._options.clashes import refuse_clashes
from pcakit._sources import Part, Table
from pcakit.stats._defects import Defects
from pcakit.stats._judged import judged, on_far_rows
from pcakit.stats._limits import Distribution, distributions, observed, of_training_t2

NUMBERS = ("t2", "q", "t2_limit", "q_limit", "p_value")
_NOTED_SHARE = 0.02
#: In place of a variable's position, for a row that had nothing to normalise.
_EMPTY = -2
_MOST_DRIVERS, _LEAST_REFERENCE, _MANY_ROWS = 3, 100, 500
#: Of the training rows' mean T², what new rows must reach for one limit to serve both.
_LEAST_NEW_SHARE = 0.9


def _caveats(model: Result, has_sample: bool) -> list[Finding]:
    """Ways of fitting that the limits cannot allow for."""
    steps, layout, causes = model.steps, model.layout, []
    if not steps.estimates_gaps and gap_share(model) > 0.02 and not (has_sample and steps.fills_with_zeros):
        causes.append(f"{gap_share(model):.0%} of the training cells were filled with means")
    if steps.n_selected is not None and effective_rows(model) < 10 * layout.n_candidates:
        causes.append("the most variable columns were chosen, some of them by chance")
    if steps.codes_categories and not has_sample:
        causes.append("categories are far from Gaussian")
    if not (steps.is_centred or has_sample):
        causes.append("the data were not centred")
    if model.spectrum.rows is None and (model.n_samples or 0) >= _MANY_ROWS and "alleles" not in layout.traits:
        causes.append("the model holds no sample of its rows, so the limits assume Gaussian ones")
    said = f"The share of clean rows flagged may be far from alpha, because {' and '.join(causes)}."
    remedy = " For new rows, clean ones that were not fitted can set the limits, as " + option("reference") + "."
    return [note("limits", said, remedy)] if causes else []


def _are_training(model: Result, t2: Floats) -> bool:
    """Over the training rows, each component's squared scores add up to λ (n − ddof)."""
    how = model.training
    return len(t2) == how.n_rows and abs(float(np.nansum(t2)) / model.n_components / (how.weight - how.ddof) - 1) < 0.01


class Screen:
    """The test that a model puts every row to. Unless `training`, the rows are taken to be new."""

    _t2: Distribution | Empirical
    _q: Distribution | Empirical

    @classmethod
    def of(cls, model: Result, alpha: float, training: bool, reference: Table | None = None) -> "Screen":
        """A model's own limits are worked out once."""
        training, alpha = flag("training", training), probability("alpha", alpha)
        if reference is not None:
            refuse_clashes({"training": training, "reference": reference})
            return cls(model, alpha, training, reference)
        screen: Screen | None = model.worked_out.get(key := ("screen", training))
        if screen is None or screen.alpha != alpha:
            screen = model.worked_out[key] = cls(model, alpha, training, None)
        return screen

    def __init__(self, fitted: Result, alpha: float, training: bool, reference: Table | None) -> None:
        model, self.notes = judged(fitted, by_bulk=reference is None)
        # A bulk that was fitted to a sample has seen few of the training rows, unless their neighbours are like them.
        n_alike = patterns.dependence.n_alike if (patterns := model.spectrum.patterns) else 1
        self._training = training and 2 * n_alike * (model.n_samples or 0) >= (fitted.n_samples or 0)
        self.model, self.alpha, self._complete, self._n_tests = model, alpha, Completion(model), 2.0
        self._unit, self._usual_q = model.total_variance, self._complete.usual_q
        self.is_overfitted, self._caveats = False, list[Finding]()
        self._defects = Defects(model, fitted)
        # A model of genotypes knows which rows were fitted, and gives each kind its own limits.
        self._tells_members = bool(model.members) and not training and reference is None
        #: Of the training rows, those that did not count towards the limits.
        self.far_share = model.training.fault_share
        if reference is None:
            self._set_own_limits()
            self._caveats = _caveats(fitted, observed(model, self._training) is not None)
        else:
            found = self._of_reference(reference)
            clean = Observed.of(found[:, 0], found[:, 1] / self._unit, np.ones(len(found)))
            self._t2, self._q = clean.t2, clean.q
            self._count_tests(clean)
        if model.training.fault_share or self.far_share > _NOTED_SHARE:
            self.notes.append(on_far_rows(self.far_share, is_refitted=model.training.fault_share > 0))
        self.notes += self._caveats
        self._limits = self._t2.limit(alpha), self._q.limit(alpha) * self._unit

    def _set_own_limits(self) -> None:
        model = self.model
        self._t2, self._q = distributions(model, self._training)
        # A component that is partly noise follows the training rows, which score higher on it than new rows will.
        self.is_overfitted = self._t2.scale < _LEAST_NEW_SHARE * model.n_components * (1 - 2 / self._t2.spare)
        if self._training and self.is_overfitted:
            self._t2 = of_training_t2(model)
        if sample := observed(model, self._training):
            self.far_share += sample.far_share
            self._follow(sample)

    def _of_reference(self, table: Table) -> Floats:
        def measure(z: Floats, leverage: Floats | float) -> Floats:
            return np.column_stack(self._statistics(z, leverage)[2])

        projection = Projection(self.model, table)
        found = np.concatenate([projection.each_row(part, measure, True, True) for part in projection.parts()])
        if len(found := found[np.isfinite(found).all(axis=1)]) < _LEAST_REFERENCE:
            raise InputError(
                option("reference"), f" needs at least {_LEAST_REFERENCE} rows, and has {len(found)}. Give more."
            )
        return np.asarray(found)

    def _follow(self, sample: Observed) -> None:
        """Takes the limits from the training rows, where they do not bear the theory out."""
        if not (self.model.steps.is_centred and sample.t2.bears_out(self._t2.limit)):
            self._t2 = sample.t2
        if not sample.q.bears_out(self._q.limit):
            self._q = sample.q
        if isinstance(self._t2, Empirical) or isinstance(self._q, Empirical):
            self._count_tests(sample)

    def _count_tests(self, sample: Observed) -> None:
        """A theory that is kept flags a few more or fewer rows than its level says."""
        level, tests = sample.joint_level, ((sample.t2, self._t2), (sample.q, self._q))
        flagged = np.mean([rows.p_value(np.array(test.limit(level))) for rows, test in tests])
        self._n_tests = float(np.clip(sample.n_tests * flagged / level, 1, 2))

    def _statistics(self, z: Floats, leverage: Floats | float) -> tuple[Floats, Floats, tuple[Floats, Floats], Any]:
        """Fills z. Gives the scores, the residuals, T² and Q as of a usual row, and the way back from those."""
        model, sign, sizes = self.model, -1 if self._training else 1, self._complete(z)
        # A residual has the variance 1 + h, or 1 − h in the fit itself. The distributions are for the average h.
        average = model.steps.rank / max(effective_rows(model), 2)
        spread = np.broadcast_to(np.maximum(1 + sign * leverage, 0.01) / max(1 + sign * average, 0.01), len(z))
        scores = z @ model.components.T
        lost = z - scores @ model.components
        t2, q = (scores**2 / model.explained_variance).sum(axis=1), np.square(lost).sum(axis=1)
        # Over a share s of the cells, Q has s times the mean and s times the variance.
        roots, shift = np.sqrt(sizes), self._usual_q * (sizes - np.sqrt(sizes))

        def own(t2_limit: float, q_limit: float) -> list[Floats]:
            return [t2, q, spread * t2_limit, spread * (shift + roots * q_limit)]

        return scores, lost, (t2 / spread, (q / spread - shift) / roots), own

    def measure(self, z: Floats, leverage: Floats | float) -> Floats:
        """NUMBERS, and then the variables that drive a flagged row, padded with −1. z may have gaps."""
        model, gaps = self.model, np.isnan(z)
        moved, is_empty = self._defects.moved(z), self._defects.are_empty(z)
        scores, lost, (t2, q), own = self._statistics(z, leverage)
        of_t2, of_q = self._t2.p_value(t2), self._q.p_value(q / self._unit)
        p_value = -np.expm1(self._n_tests * np.log1p(-np.minimum(np.minimum(of_t2, of_q), 1 - 1e-16)))  # Šidák
        drivers = np.full((len(z), _MOST_DRIVERS), -1.0)
        odd = np.flatnonzero(p_value < self.alpha)
        in_t2 = z[odd] * (scores[odd] / model.explained_variance @ model.components)
        by_q = (of_q[odd] <= of_t2[odd])[:, None]
        parts = np.where(by_q, lost[odd] ** 2, in_t2) * ~gaps[odd]
        order = np.argsort(-parts, axis=1, kind="stable")[:, :_MOST_DRIVERS]
        largest = np.take_along_axis(parts, order, axis=1)
        drivers[odd, : order.shape[1]] = np.where(largest >= largest[:, :1] / 4, order, -1)
        # A constant has no deviation, so any change is infinitely many of them.
        for row in np.flatnonzero(moved.any(axis=1)):
            named = self._defects.constants[moved[row]][:_MOST_DRIVERS]
            p_value[row], drivers[row] = 0, np.pad(named, (0, _MOST_DRIVERS - len(named)), constant_values=-1)
        p_value[is_empty], drivers[is_empty] = np.minimum(p_value[is_empty], self._defects.empty_share), _EMPTY
        return np.column_stack([*own(*self._limits), p_value, drivers])

    def warn_of_training_rows(self, t2: Floats) -> None:
        if (
            self.is_overfitted
            and not (self._training or self._caveats or self._tells_members)
            and _are_training(self.model, t2)
        ):
            warn(
                "These look like the training rows, of which T² flags too many under this model."
                + advise("Use", training=True)
            )

    def drivers(self, measured: Floats) -> list[str]:
        """Their names, for one row of `measure`."""
        if measured[len(NUMBERS)] == _EMPTY:
            return ["(empty row)"]
        return [self.model.feature_names[int(j)] for j in measured[len(NUMBERS) :] if j >= 0]

    def verdict(self, measured: Floats) -> dict[str, Any]:
        """The columns that follow NUMBERS, for rows of `measure`."""
        flagged, drivers = measured[:, len(NUMBERS) - 1] < self.alpha, [""] * len(measured)
        for row in np.flatnonzero(flagged):
            drivers[row] = ", ".join(self.drivers(measured[row]))
        return {"outlier": flagged, "drivers": drivers}

    def _are_members(self, table: Table, part: Part) -> Array:
        projection = Projection(self.model, table, unbiased=None)
        projection.scores(part, self.model.components[:1])
        return ~projection.is_new

    def verdicts(self, table: Table, with_labels: bool = False) -> Iterator[tuple[Rows, dict[str, Any]]]:
        """Runs of NUMBERS, each with the columns that follow those."""
        projection = Projection(self.model, table)
        set_aside = rows_set_aside(self.model, table) if self._training and self.model.training.robust else None
        for part in projection.parts(with_labels):
            numbers = projection.each_row(part, self.measure, with_leverage=True, with_gaps=True)
            if self._tells_members and (is_member := self._are_members(table, part)).any():
                screen = Screen.of(self.model, self.alpha, training=True)
                numbers[is_member] = Projection(self.model, table).each_row(part, screen.measure, True, True)[is_member]
            verdict = self.verdict(numbers)
            if set_aside is not None:
                verdict["set_aside"] = np.isin(part.first_row + np.arange(len(numbers)), set_aside)
            yield Rows(numbers[:, : len(NUMBERS)], part.row_names, part.labels), verdict

    def runs(self, table: Table) -> Iterator[Rows]:
        """For a file, with the table's labels."""
        import polars as pl

        for rows, verdict in self.verdicts(table, with_labels=True):
            columns = [
                pl.Series(name, values, pl.String if name == "drivers" else None) for name, values in verdict.items()
            ]
            yield rows._replace(labels=[*columns, *rows.labels])


def outliers(
    model: Model | Rotation, data: Any, alpha: float = 0.05, *, training: bool = False, reference: Any = None
) -> pd.DataFrame:
    """Judge each row against the training data. A row's verdict does not depend on the other rows of `data`.

    Set `training` if the rows are those that the model was fitted to. It matters only where a kept component is partly
    noise: they score higher on it than new rows do, so their T² needs a higher limit. `reference` is
    clean rows that were not fitted, from which to take the limits instead. A row is judged on its observed cells.
    If some training rows were gross faults, the statistics and their limits are those of the other rows.

    Returns
    -------
    DataFrame
        `t2` is Hotelling's T² (Annals of Mathematical Statistics 2, 1931), and `q` the squared residual of the
        prepared row (Jackson and Mudholkar, Technometrics 21, 1979). A clean new row exceeds each of `t2_limit` and
        `q_limit` with probability `alpha`. `p_value` allows for there being two tests, and `outlier` is
        `p_value < alpha`. `drivers` names the variables that add most to a flagged row's statistic.
        `attrs["n_components"]` is the count used: if the model was fitted without one, it is chosen, with a warning.
    """
    fitted = result_of(model)
    screen = Screen.of(fitted, alpha, training, None if reference is None else as_rows(reference)[0])
    for finding in screen.notes:
        warn(finding)
    if not training and (few := prepared_rows(screen.model, data)):
        measured = screen.measure(few[0], 0.0)
        runs, verdicts = (Rows(measured[:, : len(NUMBERS)], few[1], []),), (screen.verdict(measured),)
    else:
        table = screen.model.layout.adapted(as_rows(data)[0], without_totals=training)
        runs, verdicts = zip(*screen.verdicts(table), strict=True)
    columns: dict[str, Any] = dict(zip(NUMBERS, np.concatenate([run.numbers for run in runs]).T, strict=True))
    for name in verdicts[0]:
        kind = object if name == "drivers" else bool
        columns[name] = np.concatenate([np.array(verdict[name], kind) for verdict in verdicts])
    result = pd.DataFrame(columns, index_of(runs), copy=False)
    screen.warn_of_training_rows(columns["t2"])
    result.attrs["n_components"] = screen.model.n_components
    return result
