"""The numbers to be explained: the engine's model, and what is worked out from the rows to check it against."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pcakit._base import ROWS, Floats, InputError, Positions, option_value, tuning
from pcakit._explain.notation import ROUNDING, snapped
from pcakit._fit import fit_table
from pcakit._formats.writers.tables import called, named_rows
from pcakit._job import Options
from pcakit._job.goal import DEFAULT_COMPONENTS
from pcakit._model import Result
from pcakit._model.estimates import GapEstimates
from pcakit._sources import Table

SHOWN_VARIABLES = 6
_WHOLE_ROWS, _ABRIDGED_ROWS, _CLOUD_POINTS = 12, 6, 300
#: The SVD is only a check, so it is left out if it would hold more cells.
_SVD_CELLS = 5e6


@dataclass(frozen=True)
class Sample:
    """The little that is kept of the rows."""

    head: Floats  # the first rows as they were read, gaps included
    names: list[str]  # of those
    cloud: Floats  # evenly spaced prepared rows, of the variables shown


@dataclass(frozen=True)
class Case:
    model: Result
    k: int
    #: S, among the variables shown. A truncated model does not determine it.
    covariance: Floats | None
    #: Any F with FᵀF = S, where one is known.
    root: Floats | None
    sample: Sample | None = None

    @property
    def d(self) -> int:
        return len(self.model.mean)

    @property
    def names(self) -> tuple[str, ...]:
        return self.model.feature_names[:SHOWN_VARIABLES]

    @property
    def n(self) -> float:
        """The rows, or their total weight. 0 for a covariance matrix."""
        return self.model.training.weight

    @property
    def divisor(self) -> float:
        return self.n - self.model.training.ddof

    @property
    def mean(self) -> Floats:
        return snapped(self.model.mean, self.model.training.deviation)

    @property
    def is_scaled(self) -> bool:
        return bool((self.model.scale != 1).any())

    @property
    def is_centred(self) -> bool:
        """Gaps are filled with the means even where those are not subtracted."""
        steps = self.model.steps
        return steps.is_centred or not snapped(steps.fill_values, self.model.training.deviation).any()

    @property
    def is_estimated(self) -> bool:
        """Whether S is an estimate from the observed values, and so no product of the rows."""
        return self.model.training.unobserved_share > 0

    def filled(self, rows: Floats) -> Floats:
        """As they are for their scores."""
        steps, gaps = self.model.steps, np.isnan(rows)
        if steps.missing is not None or not gaps.any():
            return np.where(gaps, steps.fill_values, rows)
        z = np.atleast_2d(steps.forward(rows))
        GapEstimates(self.model).complete(z)
        return np.where(gaps, steps.undo(z).reshape(rows.shape), rows)

    def prepared(self, rows: Floats) -> Floats:
        return snapped(self.model.steps.forward(self.filled(rows)), self.model.training.deviation / self.model.scale)


def of_model(model: Result, wanted: int | float | None) -> Case:
    k, values = _kept(model, wanted), model.explained_variance
    how, d = model.training, len(model.mean)
    root = np.sqrt(values)[:, None] * model.components
    # Each variable is tested, since a narrow one can be lost without a trace in the total.
    slack = 1e3 * ROUNDING if model.n_components < d and values[-1] > 0 else 1e-4
    if (np.abs((root**2).sum(axis=0) - how.variance) > slack * how.variance)[how.variance > 0].any():
        case = Case(model, k, None, None)
        return _as_estimated(case) if case.is_estimated else case
    shown = root[:, :SHOWN_VARIABLES]
    covariance = _tidied(shown.T @ shown)
    constant = how.variance[:SHOWN_VARIABLES] == 0
    covariance[constant] = covariance[:, constant] = 0
    return Case(model, k, covariance, root)


def of_table(table: Table, options: Options) -> Case:
    wanted = options.n_components
    count = max(DEFAULT_COMPONENTS, wanted if isinstance(wanted, int) else 0)
    model = fit_table(table, replace(options, n_components=count, up_to_count=True)).result
    if isinstance(wanted, float) and model.explained_variance_ratio.sum() < wanted:
        model = fit_table(table, options).result
    case = Case(model, _kept(model, wanted), None, None)
    n, d, columns = int(case.n), case.d, model.layout.positions
    affordable = n * d * min(n, d) <= tuning.EXPLAIN_SVD_WORK and d * min(n, d) <= _SVD_CELLS
    read = slice(None if affordable else SHOWN_VARIABLES)

    # Z = QR a strip at a time. R has the singular values and right singular vectors of Z, and RᵀR = ZᵀZ.
    triangle, cloud = np.zeros((0, len(columns[read]))), []
    stride, seen = -(-n // _CLOUD_POINTS), 0
    for strip in _strips(table, columns):
        strip = strip[~np.isnan(strip).all(axis=1)]
        z = model.steps.forward(case.filled(strip))[:, read]
        z[:, model.training.variance[read] == 0] = 0
        cloud.append(z[-seen % stride :: stride, :SHOWN_VARIABLES].copy())
        seen += len(z)
        triangle = triangle if case.is_estimated else np.vstack([triangle, z])
        if len(triangle) > 2 * triangle.shape[1]:
            triangle = np.asarray(np.linalg.qr(triangle, mode="r"))
    sample = Sample(*_head(table, columns, n if n <= _WHOLE_ROWS else _ABRIDGED_ROWS), np.vstack(cloud))
    if case.is_estimated:
        return replace(_as_estimated(case), sample=sample)
    root = triangle / np.sqrt(case.divisor)
    shown = root[:, :SHOWN_VARIABLES]
    return replace(case, covariance=_tidied(shown.T @ shown), root=root if affordable else None, sample=sample)


def _as_estimated(case: Case) -> Case:
    """With S as the fit estimated it, if the model holds that."""
    if not len(covariance := case.model.spectrum.covariance):
        return case
    values, vectors = np.linalg.eigh(covariance)
    root = (vectors * np.sqrt(np.maximum(values, 0))).T
    return replace(case, covariance=_tidied(covariance[:SHOWN_VARIABLES, :SHOWN_VARIABLES]), root=root)


def five_points(covariance: Floats) -> Floats:
    """Five centred points in the plane whose covariance, with divisor 4, is exactly this."""
    pattern = np.array([[1, 3, 1], [1, 1, -1.6], [1, -0.4, 1.9], [1, -1.2, -1.1], [1, -2.4, 0.1]])
    q, r = np.linalg.qr(pattern)
    white = 2 * (q * np.sign(r.diagonal()))[:, 1:]  # normal to the ones, so centred; and of covariance I
    # Cholesky's factor, written out so that a singular matrix is no obstacle.
    a = np.sqrt(covariance[0, 0])
    b = covariance[0, 1] / a if a else 0
    c = np.sqrt(max(0, float(snapped(covariance[1, 1] - b * b, covariance[1, 1]))))
    return np.asarray(white @ np.array([[a, b], [0, c]]))


def _kept(model: Result, wanted: int | float | None) -> int:
    if model.total_variance == 0:
        raise InputError("No variable varies, so there are no components to explain. Give rows that differ.")
    d = len(model.mean)
    most = min(d, model.n_samples or d)
    if isinstance(wanted, int) and wanted > most:
        raise InputError(option_value(n_components=wanted), f" is too large: at most {most:,} can be kept.")
    return model.truncate(wanted or min(model.n_components, 1 if d <= 2 else 2)).n_components


def _tidied(covariance: Floats) -> Floats:
    deviation = np.sqrt(covariance.diagonal())
    return snapped(covariance, np.outer(deviation, deviation))


def _strips(table: Table, columns: Positions) -> Iterator[Floats]:
    step = max(1, tuning.EXPLAIN_STRIP_CELLS // len(columns))
    for part in table.parts(columns):
        for first in range(0, part.source.n_rows, step):
            rows = slice(first, min(first + step, part.source.n_rows))
            yield np.asarray(part.source.load(ROWS, rows).toarray(), float)


def _head(table: Table, columns: Positions, count: int) -> tuple[Floats, list[str]]:
    """The first rows that are not wholly blank, and their names."""
    rows, positions, names = list[Floats](), list[int](), list[str]()
    for part in table.parts(columns):
        row_names = named_rows(part.row_names)
        for at in range(part.source.n_rows):
            (row,) = part.source.load(ROWS, slice(at, at + 1)).toarray()
            if np.isnan(row).all():
                continue
            rows.append(row)
            positions.append(part.first_row + at)
            names += [] if row_names is None else [str(row_names[at])]
            if len(rows) == count:
                break
        if len(rows) == count:
            break
    return np.array(rows, float), names or called(table, np.array(positions))
