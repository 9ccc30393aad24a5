"""Many windows at a time, from their sums of products. Any window for which that is not accurate is marked."""

from dataclasses import dataclass

import numpy as np

from pcakit._base import ROWS, Array, Floats, Positions, tuning
from pcakit._operator import ROUNDOFF
from pcakit._options.clashes import Use
from pcakit._options.table import FIT, owned_by
from pcakit._solvers.linalg import with_positive_lead
from pcakit._solvers.stack import leading_of_each
from pcakit.stats._rolling.series import Series
from pcakit.stats._rolling.spectra import Spectra
from pcakit.stats._rolling.sums import Moments, centred_rows, updated_sums

#: The options that sums can serve. Those for gaps change nothing in a window that has none.
_SERVED = {
    *("scale", "center", "ddof", "weights", "weight_kind", "columns", "exclude", "as_is", "hold_out"),
    *("missing", "min_observed", "tol", "max_passes", "memory", "threads", "random_state", "progress"),
}
_SERVED_SCALES = (None, "none", "unit", "pareto", "given")
#: From this order of a window's matrix, a fit's iterations are quicker than a reduction of all of it.
_MAX_ORDER = 400
#: Up to so many rows, a batch of updated sums would have too few windows to pay for its calls.
_SHORT_WINDOW = 40
#: The share of the budget that the batches may take, and the bytes of one that stay in cache.
_BUDGET_SHARE = 1 / 2
_CACHED_BYTES = 1 << 24
#: How many arrays of a window's size are alive at a time.
_COPIES = 5
#: The error of an eigenvalue, over the trace of the sums that it came from.
_NOISE = 32 * ROUNDOFF
#: The loosest bound on a variance's relative error.
_TOL = 1e-7
#: A variable whose deviation is within so many roundoffs of its mean may count as a constant in a scaled fit.
_ROUNDINGS = 16
#: Sums of squares outside this range may have lost digits, or be refused by a fit.
_LEAST_SQUARES, _MOST_SQUARES = 1e-250, 1e250
_LEAST_MEAN = 1e-130


@dataclass(frozen=True)
class Plan:
    """How the windows of a series are solved."""

    series: Series
    window: int
    step: int
    k: int
    updates_sums: bool
    n_threads: int
    #: The windows of each batch, in the order of their rows.
    batches: list[Positions]

    def solve(self, starts: Positions) -> tuple[Spectra, Array]:
        """The numbers of the windows that start at these rows, and a mask of those that are accurate."""
        block = self.series.source.load(ROWS, slice(int(starts[0]), int(starts[-1]) + self.window))
        rows = block.toarray()
        weights = np.ones(len(rows)) if block.weights is None else np.asarray(block.weights, float)
        gather = updated_sums if self.updates_sums else centred_rows
        moments, cells = gather(rows, weights, self.window, self.step)

        factors, is_sound = self._factors(moments)
        squares, gross_squares = moments.squares, moments.gross_squares
        n_free_rows = moments.n_counted - 1
        # Without centring, the mean is one more row: Σ w x xᵀ is the scatter plus Σw mean meanᵀ.
        mean_row = None
        if not self.series.options.steps.is_centred:
            mean_row = np.sqrt(moments.weight)[:, None] * moments.mean
            squares = squares + mean_row**2
            gross_squares = gross_squares + mean_row**2
            n_free_rows = moments.n_counted
        total = np.vecdot(squares, factors**2)
        noise = _NOISE * np.vecdot(gross_squares, factors**2) / total
        is_sound &= (total > _LEAST_SQUARES) & (total < _MOST_SQUARES)

        # With a trace of 1, the eigenvalues are the shares.
        factors = factors / np.sqrt(total)[:, None]
        of_cells = _pairs_of_scatter if self.updates_sums else _pairs_of_rows
        shares, vectors = of_cells(cells, mean_row, factors, is_sound, self.k)

        varies = squares > 0
        rank = np.minimum(varies.sum(axis=1), n_free_rows)
        is_real = np.arange(self.k) < rank[:, None]
        tol = min(self.series.options.tol or _TOL, _TOL)
        is_sound &= (noise <= tol * np.where(is_real, shares, 1).min(axis=1)) & (moments.n_counted >= self.k)

        shares = np.where(is_real, shares, 0)
        variances = shares * total[:, None]
        vectors *= varies[:, None, :]
        signed, _ = with_positive_lead(np.nan_to_num(vectors).reshape(-1, vectors.shape[2]))
        loadings = signed.reshape(vectors.shape) * np.sqrt(variances)[:, :, None]
        return Spectra(variances, shares, loadings.swapaxes(1, 2)), is_sound

    def _factors(self, moments: Moments) -> tuple[Floats, Array]:
        """What takes each window's scatter matrix to its covariances on either side; and where a fit would agree."""
        options = self.series.options
        weight = moments.weight
        is_relative = options["weight_kind"] == "relative"
        unit_weight = moments.weight_squares / weight if is_relative else 1.0
        divisor = weight - options.ddof * unit_weight
        # A fit refuses a window with next to no weight, and says why.
        is_sound = (weight > 1.001 * max(options.ddof, 1) * unit_weight) & (moments.n_counted >= 2)

        squares, size = moments.squares, np.abs(moments.mean)
        variance = squares / divisor[:, None]
        is_constant = (moments.gross_squares == 0) & ((size == 0) | (size > _LEAST_MEAN))
        is_in_range = (variance > _LEAST_SQUARES) & (squares > _LEAST_SQUARES) & (squares < _MOST_SQUARES)
        deviation = np.sqrt(variance)
        rule = options.steps.scale_rule
        divisors: Floats = np.ones(variance.shape)
        if rule == "given":
            divisors = divisors * options.steps.given_divisors
        elif rule in ("unit", "pareto"):
            is_in_range &= deviation > _ROUNDINGS * self.series.job.roundoff * size
            divisors = np.where(is_constant, 1, deviation if rule == "unit" else np.sqrt(deviation))
        is_sound &= (is_constant | is_in_range).all(axis=1)  # which no variable with a gap is
        return 1 / (divisors * np.sqrt(divisor)[:, None]), is_sound


def _pairs_of_scatter(
    scatter: Floats, mean_row: Floats | None, factors: Floats, is_sound: Array, k: int
) -> tuple[Floats, Floats]:
    """The leading eigenpairs of each window, from its scatter matrix, which is overwritten."""
    if mean_row is not None:
        scatter += np.einsum("wi,wj->wij", mean_row, mean_row)
    scatter *= np.einsum("wi,wj->wij", factors, factors)
    return leading_of_each(scatter, k, is_sound)


def _pairs_of_rows(
    rows: Floats, mean_row: Floats | None, factors: Floats, is_sound: Array, k: int
) -> tuple[Floats, Floats]:
    """The leading eigenpairs of each window, from its centred rows Z, which are overwritten."""
    if mean_row is not None:
        rows = np.concatenate([rows, mean_row[:, None]], axis=1)
    rows *= factors[:, None, :]
    n_rows, d = rows.shape[1:]
    if d <= n_rows:
        return leading_of_each(rows.swapaxes(1, 2) @ rows, k, is_sound)
    # If ZZᵀu = λu, then Zᵀu / √λ is a unit eigenvector of ZᵀZ.
    values, row_vectors = leading_of_each(rows @ rows.swapaxes(1, 2), k, is_sound)
    return values, row_vectors @ rows / np.sqrt(values)[:, :, None]


def plan_batches(series: Series, starts: Positions, window: int, k: int) -> Plan | None:
    """The plan for windows that start at these evenly spaced rows, or None if each needs a fit of its own."""
    d = series.n_variables
    order = min(d, window)
    if not _can_serve(series) or order >= _MAX_ORDER:
        return None
    step = abs(int(starts[1] - starts[0])) if len(starts) > 1 else window
    updates_sums = window > max(d, _SHORT_WINDOW)
    # The kernels of small matrices hold the interpreter's lock.
    n_threads = series.options.threads if order >= tuning.TRIDIAGONAL_ORDER else 1

    row_bytes = 8 * _COPIES * (d + 1)
    shared_bytes = row_bytes * window
    own_bytes = row_bytes * (d + 1 if updates_sums else window) + row_bytes * step + window
    budget = _BUDGET_SHARE * series.options.memory
    n_threads = min(n_threads, int(budget // (shared_bytes + own_bytes)))
    if not n_threads:
        return None
    room = min(budget / n_threads - shared_bytes, max(_CACHED_BYTES, shared_bytes))
    size = max(1, int(room // own_bytes))
    if updates_sums:  # so that the core is half of each window
        size = min(size, window // (2 * step) + 1)

    ascending = np.argsort(starts)
    batches = [ascending[first : first + size] for first in range(0, len(starts), size)]
    return Plan(series, window, step, k, updates_sums=updates_sums, n_threads=n_threads, batches=batches)


def _can_serve(series: Series) -> bool:
    """Whether a window without gaps is only centred and scaled. Any option that is not known here may do more."""
    options, source = series.options, series.source
    in_use = {name for name in owned_by(FIT) if Use(name).holds(options.given)}
    steps = options.steps
    is_mostly_empty = source.density < 0.1 and source.n_columns >= _MAX_ORDER
    is_plain = in_use <= _SERVED and steps.is_standard and steps.scale_rule in _SERVED_SCALES
    return is_plain and source.is_local and not is_mostly_empty
