"""Which variables make a row an outlier."""

from typing import Any

import numpy as np
import pandas as pd

from pcakit._base import Floats, check_fits_in_memory, warn
from pcakit._formats.writers.output import Rows
from pcakit._model import Model, Projection, Result, Rotation, as_rows, gathered, result_of
from pcakit._model.gaps import Completion
from pcakit.stats._judged import judged


def parts_of(model: Result, z: Floats) -> tuple[Floats, Floats]:
    """Of T² and of Q, for complete prepared rows."""
    scores = z @ model.components.T
    lost = z - scores @ model.components
    return z * (scores / model.explained_variance @ model.components), lost * np.abs(lost)


def contributions(model: Model | Rotation, data: Any) -> pd.DataFrame:
    """A row for each row of `data`, and under "t2" and "q" a column for each variable.

    The parts of T² add up to the `t2` of `outliers`, and one is negative where its variable pulls against the others
    (Westerhuis, Gurden and Smilde, Chemometrics and Intelligent Laboratory Systems 51, 2000). The parts of Q are the
    squared residuals, whose sizes add up to `q`. Each has its residual's sign: positive where the value is higher than
    the components lead one to expect. A missing value takes its expected value.
    """
    judge, notes = judged(result_of(model))
    for note in notes:
        warn(note)
    table, complete = as_rows(data)[0], Completion(judge)
    check_fits_in_memory(48 * table.n_rows * len(judge.mean), "The table of contributions")

    def measure(z: Floats) -> Floats:
        complete(z)
        return np.hstack(parts_of(judge, z))

    projection = Projection(judge, table)
    runs = [Rows(projection.each_row(part, measure, with_gaps=True), part.row_names, []) for part in projection.parts()]
    result: pd.DataFrame = gathered(runs, list(map(str, range(2 * len(judge.mean)))), True, False)
    result.columns = pd.MultiIndex.from_product([["t2", "q"], judge.layout.variable_index().to_flat_index()])
    result.attrs["n_components"] = judge.n_components
    return result
