"""The numbers to be explained: the engine's model, and what is worked out from the rows to check it against."""

import math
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
from pcakit._model.gaps.estimates import GapEstimates
from pcakit._model.spectrum import with_all_components
from pcakit._sources import Table

SHOWN_VARIABLES = 6
#: A table of up to so many rows is shown whole.
_WHOLE_ROWS = 12
#: The rows that are shown of a longer one.
_ABRIDGED_ROWS = 6
#: The most points in the page's figure.
_CLOUD_POINTS = 300
#: The SVD is only a check, so it is left out if it would hold more cells.
_SVD_CELLS = 5e6


@dataclass(frozen=True)
class Sample:
    """The little that is kept of the rows."""

    #: The first rows as they were read, gaps included.
    head: Floats
    #: The names of those rows.
    names: list[str]
    #: Evenly spaced prepared rows, of the variables shown.
    cloud: Floats


@dataclass(frozen=True)
class Case:
    """A fit to be explained, with as much of its covariance matrix and its rows as is known."""

    result: Result
    #: The number of components to score and rebuild with.
    k: int
    #: S, among the variables shown. A truncated model does not determine it.
    covariance: Floats | None = None
    #: Any F with FᵀF = S, where one is known.
    root: Floats | None = None
    #: None for a model, which holds no rows.
    sample: Sample | None = None

    @property
    def d(self) -> int:
        """The number of variables."""
        return len(self.result.mean)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the variables shown."""
        return self.result.feature_names[:SHOWN_VARIABLES]

    @property
    def n(self) -> float:
        """The number of rows, or their total weight. It is 0 for a covariance matrix."""
        return self.result.training.weight

    @property
    def divisor(self) -> float:
        """What the sums of products are divided by to give covariances."""
        return self.n - self.result.training.ddof

    @property
    def mean(self) -> Floats:
        """A copy of the means, with 0 for any that is only rounding."""
        return snapped(self.result.mean, self.result.training.deviation)

    @property
    def is_scaled(self) -> bool:
        return bool((self.result.scale != 1).any())

    @property
    def is_centred(self) -> bool:
        """Whether the means are subtracted, or are 0 anyway."""
        steps = self.result.steps
        if steps.is_centred:
            return True
        # Gaps are filled with the means even where those are not subtracted.
        means = snapped(steps.fill_values, self.result.training.deviation)
        return not means.any()

    @property
    def is_estimated(self) -> bool:
        """Whether S is an estimate from the observed values, and so no product of the rows."""
        return self.result.training.unobserved_share > 0

    def filled(self, rows: Floats) -> Floats:
        """The rows with their gaps filled, as they are for their scores."""
        steps = self.result.steps
        gaps = np.isnan(rows)
        if steps.missing is not None or not gaps.any():
            return np.where(gaps, steps.fill_values, rows)
        z = np.atleast_2d(steps.forward(rows))
        GapEstimates(self.result).complete(z)
        return np.where(gaps, steps.undo(z).reshape(rows.shape), rows)

    def prepared(self, rows: Floats) -> Floats:
        """The rows filled, centred and scaled, with 0 for any entry that is only rounding."""
        z = self.result.steps.forward(self.filled(rows))
        return snapped(z, self.result.training.deviation / self.result.scale)


def of_model(result: Result, n_components: int | float | None) -> Case:
    """The case of a fitted model. It has S if the components give that back."""
    case = Case(result, k=_n_kept(result, n_components))
    root = np.sqrt(result.explained_variance)[:, None] * result.components
    if _loses_variance(result, root):
        whole = with_all_components(result) if case.is_estimated else None
        # The working of S needs all its eigenvalues, and not only those that were kept.
        return case if whole is None else _with_estimated_covariance(replace(case, result=whole))
    covariance = _shown_covariance(root)
    is_constant = result.training.variance[:SHOWN_VARIABLES] == 0
    covariance[is_constant] = 0
    covariance[:, is_constant] = 0
    return replace(case, covariance=covariance, root=root)


def _loses_variance(result: Result, root: Floats) -> bool:
    """Whether the diagonal of `root`ᵀ`root` differs from the variances.

    Each variable is tested, since one with a small variance can be lost without a trace in the total.
    """
    variance = result.training.variance
    is_truncated = result.n_components < len(result.mean) and result.explained_variance[-1] > 0
    slack = 1e3 * ROUNDING if is_truncated else 1e-4
    differs = np.abs((root**2).sum(axis=0) - variance) > slack * variance
    return bool(differs[variance > 0].any())


def of_table(table: Table, options: Options) -> Case:
    """The case of a table, which is fitted and then read again, so that S and its root do not come from the fit."""
    result = _fitted(table, options)
    case = Case(result, k=_n_kept(result, options.n_components))
    n, d = int(case.n), case.d
    is_svd_affordable = n * d * min(n, d) <= tuning.EXPLAIN_SVD_WORK and d * min(n, d) <= _SVD_CELLS
    variables = slice(None) if is_svd_affordable else slice(SHOWN_VARIABLES)
    triangle, cloud = _triangle_and_cloud(table, case, variables)
    n_shown = n if n <= _WHOLE_ROWS else _ABRIDGED_ROWS
    head, names = _head(table, result.layout.positions, n_shown)
    case = replace(case, sample=Sample(head=head, names=names, cloud=cloud))
    if case.is_estimated:
        return _with_estimated_covariance(case)
    root = triangle / np.sqrt(case.divisor)
    return replace(case, covariance=_shown_covariance(root), root=root if is_svd_affordable else None)


def _fitted(table: Table, options: Options) -> Result:
    """A fit with the default number of components, or with more if the options ask for more."""
    wanted = options.n_components
    count = DEFAULT_COMPONENTS
    if isinstance(wanted, int):
        count = max(count, wanted)
    result = fit_table(table, replace(options, n_components=count, up_to_count=True)).result
    if isinstance(wanted, float) and result.explained_variance_ratio.sum() < wanted:
        return fit_table(table, options).result
    return result


def _triangle_and_cloud(table: Table, case: Case, variables: slice) -> tuple[Floats, Floats]:
    """From one pass over the prepared rows Z of some variables: the R of Z = QR, and the points for the figure.

    R is found a strip at a time. It has the singular values and right singular vectors of Z, and RᵀR = ZᵀZ. It is
    left empty where S is estimated.
    """
    result = case.result
    columns = result.layout.positions
    is_constant = result.training.variance[variables] == 0
    triangle = np.zeros((0, len(columns[variables])))
    cloud = []
    stride = math.ceil(int(case.n) / _CLOUD_POINTS)
    n_seen = 0
    for strip in _strips(table, columns):
        is_blank = np.isnan(strip).all(axis=1)
        z = result.steps.forward(case.filled(strip[~is_blank]))[:, variables]
        z[:, is_constant] = 0
        first_point = -n_seen % stride
        cloud.append(z[first_point::stride, :SHOWN_VARIABLES].copy())
        n_seen += len(z)
        if case.is_estimated:
            continue
        triangle = np.vstack([triangle, z])
        if len(triangle) > 2 * triangle.shape[1]:
            triangle = np.asarray(np.linalg.qr(triangle, mode="r"))
    return triangle, np.vstack(cloud)


def _with_estimated_covariance(case: Case) -> Case:
    """The case with S as the fit estimated it, if the model holds that."""
    covariance = case.result.spectrum.covariance
    if len(covariance) == 0:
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
    c_squared = float(snapped(covariance[1, 1] - b * b, covariance[1, 1]))
    c = np.sqrt(max(0, c_squared))
    return np.asarray(white @ np.array([[a, b], [0, c]]))


def _n_kept(result: Result, wanted: int | float | None) -> int:
    """The number of components to score and rebuild with, given a count, a share of the variance, or neither."""
    if result.total_variance == 0:
        raise InputError("No variable varies, so there are no components to explain. Give rows that differ.")
    d = len(result.mean)
    max_count = min(d, result.n_samples) if result.n_samples else d
    if isinstance(wanted, int) and wanted > max_count:
        raise InputError(option_value(n_components=wanted), f" is too large: at most {max_count:,} can be kept.")
    if not wanted:
        wanted = min(result.n_components, 1 if d <= 2 else 2)
    return result.truncate(wanted).n_components


def _shown_covariance(root: Floats) -> Floats:
    """S = `root`ᵀ`root`, among the variables shown."""
    shown = root[:, :SHOWN_VARIABLES]
    return _tidied(shown.T @ shown)


def _tidied(covariance: Floats) -> Floats:
    """A covariance matrix with 0 for each entry whose correlation is only rounding."""
    deviation = np.sqrt(covariance.diagonal())
    return snapped(covariance, np.outer(deviation, deviation))


def _strips(table: Table, columns: Positions) -> Iterator[Floats]:
    """Some columns of a table as dense arrays, a run of rows at a time."""
    step = max(1, tuning.EXPLAIN_STRIP_CELLS // len(columns))
    for part in table.parts(columns):
        for first in range(0, part.source.n_rows, step):
            rows = slice(first, min(first + step, part.source.n_rows))
            yield np.asarray(part.source.load(ROWS, rows).toarray(), float)


def _head(table: Table, columns: Positions, count: int) -> tuple[Floats, list[str]]:
    """The first rows that are not wholly blank, and their names."""
    rows: list[Floats] = []
    positions: list[int] = []
    names: list[str] = []
    for part in table.parts(columns):
        row_names = named_rows(part.row_names)
        for index in range(part.source.n_rows):
            (row,) = part.source.load(ROWS, slice(index, index + 1)).toarray()
            if np.isnan(row).all():
                continue
            rows.append(row)
            positions.append(part.first_row + index)
            if row_names is not None:
                names.append(str(row_names[index]))
            if len(rows) == count:
                break
        if len(rows) == count:
            break
    if not names:
        names = called(table, np.array(positions))
    return np.array(rows, float), names
