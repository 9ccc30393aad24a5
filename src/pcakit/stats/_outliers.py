"""Rows that lie far out along the components (T²) or far off them (Q)."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pcakit._base import Array, Floats, InputError, Positions, flag, option, probability, warn
from pcakit._base.copying import copy_with
from pcakit._findings import Finding, advise
from pcakit._formats.writers.output import Rows
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Projection, Result, Rotation, as_rows, effective_rows, result_of
from pcakit._model.containers import index_of
from pcakit._model.few_rows import prepared_rows
from pcakit._model.gaps.completion import Completion
from pcakit._model.projection.narrow import Narrowed
from pcakit._model.set_aside import rows_set_aside
from pcakit._options.clashes import refuse_clashes
from pcakit._sources import NO_COLUMNS, Part, Table
from pcakit.stats._calibration import Calibration, calibrate_by_reference, calibrate_by_training, caveats
from pcakit.stats._defects import Defects
from pcakit.stats._judge import judge_of, note_on_far_rows

#: The first columns that `Screen.measure` gives. The positions of a row's drivers follow them.
NUMBERS = ("t2", "q", "t2_limit", "q_limit", "p_value")
_P_VALUE = NUMBERS.index("p_value")
_FIRST_DRIVER = len(NUMBERS)
_MAX_DRIVERS = 3
#: In place of a driver's position: where a row has no further driver, and where it had nothing to normalise.
_NO_DRIVER = -1.0
_EMPTY_ROW = -2.0

#: Far training rows get a note if they are more than this share.
_NOTED_FAR_SHARE = 0.02
_MIN_REFERENCE_ROWS = 100

#: For a run of rows, the columns that follow NUMBERS in a table for the user, by name.
Verdict = dict[str, Any]


@naming_absent_libraries
def outliers(
    model: Model | Rotation, data: Any, alpha: float = 0.05, *, training: bool = False, reference: Any = None
) -> pd.DataFrame:
    """Find the rows of `data` that are unlike the model's training rows.

    A row is judged on its observed cells, and its verdict does not depend on the other rows of `data`. If some training
    rows were gross faults, the statistics and their limits come from the other training rows.

    Parameters
    ----------
    alpha : float
        The share of clean rows that may be flagged.
    training : bool
        Set this if the rows are those that the model was fitted to. It matters only where a kept component is partly
        noise: training rows score higher on such a component than new rows do, so their T² needs a higher limit.
    reference : data, optional
        Clean rows that were not fitted. The limits then come from these, in place of the training rows.

    Returns
    -------
    DataFrame
        `t2` is Hotelling's T² (Annals of Mathematical Statistics 2, 1931), and `q` is the squared residual of the
        prepared row (Jackson and Mudholkar, Technometrics 21, 1979). A clean new row exceeds each of `t2_limit` and
        `q_limit` with probability `alpha`. `p_value` allows for there being two tests, and `outlier` is
        `p_value < alpha`. `drivers` names the variables that add most to a flagged row's statistic.
        If a file's rows are dated by a column that does not name them, that column comes last.
        `attrs["n_components"]` is the number of components used. If the model was fitted without a number, one is
        chosen, with a warning.
    """
    fitted = result_of(model)
    reference_table = None if reference is None else as_rows(reference, fitted.layout)[0]
    screen = Screen.of(fitted, alpha, training, reference_table)
    for finding in screen.notes:
        warn(finding)

    runs: Sequence[Rows]
    verdicts: Sequence[Verdict]
    dates = {}
    few_rows = None if training else prepared_rows(screen.model, data)
    if few_rows is not None:  # a short cut, which makes no table
        z, row_names = few_rows
        measured = screen.measure(z, leverage=0.0)
        runs = [Rows(measured[:, :_FIRST_DRIVER], row_names, [])]
        verdicts = [screen.verdict(measured)]
    else:
        table, _ = as_rows(data, fitted.layout)
        table = screen.model.layout.adapted(table, without_totals=training)
        labels = _labels_for_dates(screen.model, table)
        runs, verdicts = zip(*screen.verdicts(table, with_labels=labels), strict=True)
        if len(labels):
            dates = _column_of_dates(runs)

    numbers = np.concatenate([run.numbers for run in runs])
    columns: dict[str, Any] = dict(zip(NUMBERS, numbers.T, strict=True))
    for name in verdicts[0]:
        dtype = object if name == "drivers" else bool
        columns[name] = np.concatenate([np.array(verdict[name], dtype) for verdict in verdicts])
    columns |= {name: values for name, values in dates.items() if name not in columns}
    frame = pd.DataFrame(columns, index_of(runs), copy=False)
    screen.warn_of_training_rows(columns["t2"])
    frame.attrs["n_components"] = screen.model.n_components
    return frame


def _labels_for_dates(judge: Result, table: Table) -> Positions:
    """The labels of a file that may date its rows. A frame needs none, since the verdicts line up with it."""
    if not table.origin.files:
        return NO_COLUMNS
    from pcakit.stats._find_clock import candidate_labels  # late, since it imports Polars

    return candidate_labels(judge, table)


def _column_of_dates(runs: Sequence[Rows]) -> dict[str, Any]:
    """The label that dates a series of rows, by its name, if there is one."""
    from pcakit.stats._find_clock import timing_of

    clock, is_series = timing_of(runs[0])
    if clock.label is None or not is_series:
        return {}
    return {clock.title: pd.concat([clock.column(run).to_pandas() for run in runs]).array}


class _Statistics(NamedTuple):
    """T² and Q of some rows, and how each row's leverage and gaps make it differ from a usual row.

    Where a usual row would have T² and Q, a row has spread · T² and spread · (q_shift + q_stretch · Q).
    """

    scores: Floats
    residuals: Floats
    t2: Floats
    q: Floats
    spread: Floats
    q_shift: Floats
    q_stretch: Floats

    def as_of_usual_rows(self) -> tuple[Floats, Floats]:
        """The T² and Q that would be as extreme in a usual row."""
        return self.t2 / self.spread, (self.q / self.spread - self.q_shift) / self.q_stretch


class Screen:
    """The outlier test that a fit puts every row to. Unless `training`, the rows are taken to be new."""

    @classmethod
    def of(cls, fitted: Result, alpha: float, training: bool, reference: Table | None = None) -> "Screen":
        """The screen for these options, once they are checked. It is kept with the fit, unless it has a reference."""
        training = flag("training", training)
        alpha = probability("alpha", alpha)
        if reference is not None:
            refuse_clashes({"training": training, "reference": reference})
            return cls(fitted, alpha, training, reference)
        key = ("screen", training)
        screen: Screen | None = fitted.cache.get(key)
        if screen is None or screen.alpha != alpha:
            screen = cls(fitted, alpha, training, reference=None)
            fitted.cache[key] = screen
        return screen

    def __init__(self, fitted: Result, alpha: float, training: bool, reference: Table | None) -> None:
        judge, self.notes = judge_of(fitted, by_bulk=reference is None)
        self.model = judge
        self.alpha = alpha
        self._training = training and _has_seen_most_rows(judge, fitted)
        self._complete = Completion(judge)
        self._defects = Defects(judge, fitted)
        self._narrowed: Narrowed | None = None
        # A model of genotypes knows which rows were fitted, and gives each kind its own limits.
        self._tells_members = bool(judge.members) and not training and reference is None

        self._caveats: list[Finding] = []
        if reference is None:
            self._calibration = calibrate_by_training(judge, training=self._training)
            self._caveats = caveats(fitted, self._calibration.has_sample)
        else:
            self._calibration = self._calibrate_by(reference)
        self.is_overfitted = self._calibration.is_overfitted
        self._t2_limit = self._calibration.t2.limit(alpha)
        self._q_limit = self._calibration.q.limit(alpha) * judge.total_variance

        fault_share = judge.training.fault_share
        far_share = fault_share + self._calibration.far_share  # the training rows that did not count towards the limits
        if fault_share or far_share > _NOTED_FAR_SHARE:
            self.notes.append(note_on_far_rows(far_share, is_refitted=fault_share > 0))
        self.notes += self._caveats

    @property
    def _components(self) -> Floats:
        return self.model.components if self._narrowed is None else self._narrowed.components

    def _among(self, narrowed: Narrowed) -> "Screen":
        """The screen for rows that have only these variables, and no gaps."""
        return copy_with(self, _narrowed=narrowed, _defects=self._defects.among(narrowed.variables))

    def _narrow_measure(self, narrowed: Narrowed) -> Callable[[Floats], Floats]:
        """`measure` for rows that have only these variables. The drivers' positions are still among all of them."""
        screen = self._among(narrowed)

        def measure(z: Floats) -> Floats:
            measured = screen.measure(z, leverage=0.0)
            drivers = measured[:, _FIRST_DRIVER:]
            is_variable = drivers >= 0
            drivers[is_variable] = narrowed.variables[drivers[is_variable].astype(np.intp)]
            return measured

        return measure

    def _t2_and_q(self, z: Floats, leverage: Floats | float = 0.0) -> Floats:
        return np.column_stack(self._statistics(z, leverage).as_of_usual_rows())

    def _calibrate_by(self, reference: Table) -> Calibration:
        def narrow(narrowed: Narrowed) -> Callable[[Floats], Floats]:
            return self._among(narrowed)._t2_and_q

        projection = Projection(self.model, reference)
        runs = [
            projection.each_row(part, self._t2_and_q, with_leverage=True, with_gaps=True, narrow=narrow)
            for part in projection.parts()
        ]
        statistics = np.concatenate(runs)
        t2, q = statistics[np.isfinite(statistics).all(axis=1)].T
        if len(t2) < _MIN_REFERENCE_ROWS:
            raise InputError(
                option("reference"), f" needs at least {_MIN_REFERENCE_ROWS} rows, and has {len(t2)}. Give more."
            )
        return calibrate_by_reference(t2, q / self.model.total_variance)

    def _statistics(self, z: Floats, leverage: Floats | float) -> _Statistics:
        """Fill the gaps of prepared rows in place, and work out their statistics."""
        judge = self.model
        q_shares = self._complete(z)
        scores = z @ self._components.T
        residuals = z - scores @ self._components

        # With leverage h, a residual has the variance 1 + h, or 1 − h in the fit itself. A usual row has the mean h.
        sign = -1 if self._training else 1
        mean_leverage = judge.steps.rank / max(effective_rows(judge), 2)
        spread = np.maximum(1 + sign * leverage, 0.01) / max(1 + sign * mean_leverage, 0.01)
        # Over a share s of the cells, Q has s times the mean and s times the variance.
        q_stretch = np.sqrt(q_shares)
        return _Statistics(
            scores=scores,
            residuals=residuals,
            t2=(scores**2 / judge.explained_variance).sum(axis=1),
            q=np.square(residuals).sum(axis=1),
            spread=np.broadcast_to(spread, len(z)),
            q_shift=self._complete.usual_q * (q_shares - q_stretch),
            q_stretch=q_stretch,
        )

    def measure(self, z: Floats, leverage: Floats | float) -> Floats:
        """For each prepared row, the NUMBERS and then the positions of the variables that drive it, if it is flagged.

        The positions are padded with −1. Any gaps in z are filled in place.
        """
        calibration = self._calibration
        gaps = np.isnan(z)
        moved = self._defects.moved(z)
        is_empty = self._defects.are_empty(z)
        statistics = self._statistics(z, leverage)

        t2, q = statistics.as_of_usual_rows()
        p_of_t2 = calibration.t2.p_value(t2)
        p_of_q = calibration.q.p_value(q / self.model.total_variance)
        smaller_p = np.minimum(np.minimum(p_of_t2, p_of_q), 1 - 1e-16)
        p_value = -np.expm1(calibration.n_tests * np.log1p(-smaller_p))  # Šidák

        drivers = np.full((len(z), _MAX_DRIVERS), _NO_DRIVER)
        flagged = np.flatnonzero(p_value < self.alpha)
        if len(flagged):
            is_by_q = p_of_q[flagged] <= p_of_t2[flagged]
            parts = self._parts_of_statistic(z, statistics, flagged, is_by_q)
            largest = _largest_parts(parts * ~gaps[flagged])
            drivers[flagged, : largest.shape[1]] = largest

        # A constant has no deviation, so any change is infinitely many of them.
        for row in np.flatnonzero(moved.any(axis=1)):
            constants = self._defects.constants[moved[row]][:_MAX_DRIVERS]
            p_value[row] = 0
            drivers[row] = _NO_DRIVER
            drivers[row, : len(constants)] = constants
        p_value[is_empty] = np.minimum(p_value[is_empty], self._defects.empty_share)
        drivers[is_empty] = _EMPTY_ROW

        t2_limit = statistics.spread * self._t2_limit
        q_limit = statistics.spread * (statistics.q_shift + statistics.q_stretch * self._q_limit)
        return np.column_stack([statistics.t2, statistics.q, t2_limit, q_limit, p_value, drivers])

    def _parts_of_statistic(self, z: Floats, statistics: _Statistics, rows: Positions, is_by_q: Array) -> Floats:
        """For each of these rows, each variable's part of Q if the row `is_by_q`, and otherwise of T²."""
        judge = self.model
        of_t2 = z[rows] * (statistics.scores[rows] / judge.explained_variance @ self._components)
        of_q = statistics.residuals[rows] ** 2
        return np.where(is_by_q[:, None], of_q, of_t2)

    def warn_of_training_rows(self, t2: Floats) -> None:
        """Warn if rows with these T² look like the training rows, and were wrongly judged as new ones."""
        is_covered = self._training or self._caveats or self._tells_members
        if self.is_overfitted and not is_covered and _look_like_training_rows(self.model, t2):
            warn(
                "These look like the training rows, of which T² flags too many under this model."
                + advise("Use", training=True)
            )

    def drivers(self, measured: Floats) -> list[str]:
        """The names of the variables that drive one row, from what `measure` gave for it."""
        positions = measured[_FIRST_DRIVER:]
        if positions[0] == _EMPTY_ROW:
            return ["(empty row)"]
        return [self.model.layout.variable_name(int(position)) for position in positions if position >= 0]

    def verdict(self, measured: Floats) -> Verdict:
        """Whether each row is an outlier, and the names of its drivers, from what `measure` gave for the rows."""
        is_flagged = measured[:, _P_VALUE] < self.alpha
        drivers = [""] * len(measured)
        for row in np.flatnonzero(is_flagged):
            drivers[row] = ", ".join(self.drivers(measured[row]))
        return {"outlier": is_flagged, "drivers": drivers}

    def verdicts(self, table: Table, *, with_labels: bool | Positions = False) -> Iterator[tuple[Rows, Verdict]]:
        """For each part of a table, its rows' NUMBERS and their verdict. The rows have all labels, none, or some."""
        projection = Projection(self.model, table)
        set_aside = None
        if self._training and self.model.training.robust:
            set_aside = rows_set_aside(self.model, table)
        for part in projection.parts(with_labels):
            measured = projection.each_row(
                part, self.measure, with_leverage=True, with_gaps=True, narrow=self._narrow_measure
            )
            if self._tells_members:
                is_member = self._are_members(table, part)
                if is_member.any():
                    measured[is_member] = self._measure_as_training_rows(table, part)[is_member]
            verdict = self.verdict(measured)
            if set_aside is not None:
                verdict["set_aside"] = np.isin(part.first_row + np.arange(len(measured)), set_aside)
            yield Rows(measured[:, :_FIRST_DRIVER], part.row_names, part.labels), verdict

    def _are_members(self, table: Table, part: Part) -> Array:
        """Whether each of a part's rows is one that a model of genotypes was fitted to."""
        projection = Projection(self.model, table, unbiased=None)
        projection.scores(part, self.model.components[:1])  # which finds out which rows are new
        return ~projection.is_new

    def _measure_as_training_rows(self, table: Table, part: Part) -> Floats:
        screen = Screen.of(self.model, self.alpha, training=True)
        return Projection(self.model, table).each_row(part, screen.measure, with_leverage=True, with_gaps=True)

    def runs(self, table: Table) -> Iterator[Rows]:
        """The rows to write to a file: the NUMBERS, with the verdict and then the table's own labels as labels."""
        import polars as pl

        for rows, verdict in self.verdicts(table, with_labels=True):
            columns = [
                pl.Series(name, values, pl.String if name == "drivers" else None) for name, values in verdict.items()
            ]
            yield rows._replace(labels=[*columns, *rows.labels])


def _has_seen_most_rows(judge: Result, fitted: Result) -> bool:
    """Whether the judge was in effect fitted to at least half of the training rows.

    A bulk that was fitted to a sample has seen few of them, unless their neighbours are like them.
    """
    patterns = judge.spectrum.patterns
    n_alike = patterns.dependence.n_alike if patterns else 1
    return 2 * n_alike * (judge.n_samples or 0) >= (fitted.n_samples or 0)


def _largest_parts(parts: Floats) -> Floats:
    """The positions of each row's few largest parts, with −1 for any that is under a quarter of the largest."""
    positions = np.argsort(-parts, axis=1, kind="stable")[:, :_MAX_DRIVERS]
    sizes = np.take_along_axis(parts, positions, axis=1)
    return np.where(sizes >= sizes[:, :1] / 4, positions, _NO_DRIVER)


def _look_like_training_rows(judge: Result, t2: Floats) -> bool:
    """Whether there are as many rows as were fitted, and their T² add up as only the training rows' do.

    Over the training rows, each component's squared scores add up to λ (n − ddof).
    """
    training = judge.training
    if len(t2) != training.n_rows:
        return False
    over_expected = float(np.nansum(t2)) / judge.n_components / (training.weight - training.ddof)
    return abs(over_expected - 1) < 0.01
