"""`noise_variance_`: the mean variance of the components that a fit discards."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pcakit._base import Floats
from pcakit._base.arithmetic import sum_of
from pcakit._model import Projection, Result, each_row
from pcakit._sources import MemoryTable, Part, is_lazy

#: A quadratic function of prepared rows, with a value for each row.
Quadratic = Callable[[Floats], Floats]
#: Gives the weighted sum of such a function over the prepared training rows.
SumOverRows = Callable[[Quadratic], float]

#: Below this share of the total, the discarded variance has lost its digits if it is found by subtraction.
#: Sums in 16 bits put it off by about 2e-7 of the total, which at this share is half of float32's tolerance.
_MIN_SHARE_FLOAT32 = 4e-3
_MIN_SHARE_FLOAT64 = 1e-7
#: Residuals below this show that float32 data were solved in float64.
_FLOAT64_RESIDUAL = 1e-10


def noise_variance(result: Result, n_features: int, dtype: Any, sum_over_rows: SumOverRows) -> Any:
    """The mean variance of the discarded components, in this dtype; or 0.0 if none is discarded."""
    n_discarded = min(result.n_samples or 0, n_features) - result.n_components
    if not n_discarded:
        return 0.0
    training = result.training
    discarded = max(0.0, result.total_variance - sum_of(result.explained_variance))
    has_float32_errors = training.is_float32 and result.accuracy.residuals.max(initial=0) > _FLOAT64_RESIDUAL
    min_share = _MIN_SHARE_FLOAT32 if has_float32_errors else _MIN_SHARE_FLOAT64
    if discarded < min_share * result.total_variance and result.explained_variance.all():
        # That difference has lost its digits, so measure what lies outside the components.
        def squared_residuals(rows: Floats) -> Floats:
            return np.asarray(np.square(rows - rows @ result.components.T @ result.components).sum(axis=1))

        discarded = sum_over_rows(squared_residuals) / (training.weight - training.ddof)
    return dtype(discarded / n_discarded)


def sum_over_table(quadratic: Quadratic, result: Result, X: Any, table: MemoryTable, weights: Any) -> float:
    """The weighted sum of a function over the prepared rows of `table`, which holds X."""
    if is_lazy(X) and weights is None and not result.training.n_gaps:  # summed on the workers
        source = table.select(np.arange(table.n_columns), None).stored()
        all_rows = Part(source=source, first_row=0, row_names=None, labels=[])
        return float(Projection(result, table).total(all_rows, lambda _, rows: quadratic(rows).sum()))
    values = each_row(result, table, quadratic)
    if weights is not None:
        values = values * weights
    return float(np.nansum(values))
