"""Which variables make a row an outlier."""

from typing import Any

import numpy as np
import pandas as pd

from pcakit._base import Floats, check_fits_in_memory, warn
from pcakit._formats.writers.output import Rows
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Projection, Result, Rotation, as_rows, gathered, result_of
from pcakit._model.gaps.completion import Completion
from pcakit.stats._judge import judge_of


@naming_absent_libraries
def contributions(model: Model | Rotation, data: Any) -> pd.DataFrame:
    """Split each row's T² and Q among the variables, to show which of them make it an outlier.

    A missing value takes its expected value.

    Returns
    -------
    DataFrame
        A row for each row of `data`, and under "t2" and "q" a column for each variable.
        The parts of T² add up to the `t2` of `outliers`. A part is negative where its variable pulls against the others
        (Westerhuis, Gurden and Smilde, Chemometrics and Intelligent Laboratory Systems 51, 2000).
        The parts of Q are the squared residuals, and their absolute values add up to `q`. Each has its residual's sign,
        which is positive where the value is higher than the components predict.
    """
    judge, notes = judge_of(result_of(model))
    for note in notes:
        warn(note)
    table, _ = as_rows(data, judge.layout)
    complete = Completion(judge)
    d = len(judge.mean)
    check_fits_in_memory(48 * table.n_rows * d, "The table of contributions")

    def measure(z: Floats) -> Floats:
        complete(z)
        return np.hstack(parts_of_t2_and_q(judge, z))

    projection = Projection(judge, table)
    runs = [Rows(projection.each_row(part, measure, with_gaps=True), part.row_names, []) for part in projection.parts()]
    placeholders = [str(column) for column in range(2 * d)]
    frame: pd.DataFrame = gathered(runs, placeholders, as_frame=True, is_row=False)
    frame.columns = pd.MultiIndex.from_product([["t2", "q"], judge.layout.variable_index().to_flat_index()])
    frame.attrs["n_components"] = judge.n_components
    return frame


def parts_of_t2_and_q(result: Result, z: Floats) -> tuple[Floats, Floats]:
    """Each variable's part of T² and its signed part of Q, for prepared rows that have no gaps."""
    scores = z @ result.components.T
    residuals = z - scores @ result.components
    of_t2 = z * (scores / result.explained_variance @ result.components)
    of_q = residuals * np.abs(residuals)
    return of_t2, of_q
