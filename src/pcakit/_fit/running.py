"""An exact summary of the rows seen so far, from which the batch fit can be had at any time."""

from dataclasses import dataclass

import numpy as np

from pcakit._blocks import Block, Spread
from pcakit._fit.run import Run
from pcakit._model import Model
from pcakit._operator import Cleaning, Reader, Survey
from pcakit._operator.matrix import triangle_of
from pcakit._options import Options
from pcakit._sources import Table
from pcakit._sources.array import ArrayTable
from pcakit._threads import Workers
from pcakit._types import ROWS, Floats

#: Cells made dense at a time.
_STRIP_CELLS = 1 << 20


@dataclass(frozen=True)
class RunningFit:
    """The survey so far, and R from the QR factorisation of √w [1, x − origin, gap flags].

    A gap stands as 0 in x − origin, so filling it with any value later is a linear map of R's columns. The
    leading column of ones makes the rest of R, below its first row, the factor of the centred data.
    """

    survey: Survey
    origin: Floats  # each column's first observed value, NaN until there is one
    triangle: Floats

    @classmethod
    def empty(cls, n_columns: int) -> "RunningFit":
        return cls(Survey(n_columns), np.full(n_columns, np.nan), np.zeros((0, 1 + n_columns)))

    def updated(self, table: Table, options: Options) -> "RunningFit":
        """A new summary that includes these rows. This one is left as it was, also on an error."""
        d = len(self.origin)
        found, origin, held = Survey(d), self.origin.copy(), [self.triangle]
        step = max(d, _STRIP_CELLS // d)

        def add(_: None, block: Block) -> None:
            found.add(block, reader, options.missing == "error")
            roots = np.sqrt(block.row_weights())
            for first in range(0, len(roots), step):
                root = roots[first : first + step]
                rows = block.toarray(slice(first, first + step))[root > 0]
                if len(rows):
                    held[0] = _stacked(held[0], rows, root[root > 0], origin)

        source = table.source(np.arange(d), options.weights)
        with Workers(1, limit_blas=False) as workers:
            reader = Reader(source, Cleaning(options.missing == "drop"), workers, options.memory, table.name)
            reader.fold(ROWS, lambda: None, add, lambda *_: None)
        found.merge(self.survey)
        return RunningFit(found, origin, held[0])

    def model(self, table: Table, options: Options) -> Model:
        """The batch fit of all rows so far. `table` lends its column names."""
        d, spread = len(self.origin), self.survey.spread
        factor = self.triangle[1:, 1 : 1 + d]
        if self.triangle.shape[1] > 1 + d:
            fill = np.nan_to_num((spread.origin - self.origin) + spread.offset)
            factor = factor + self.triangle[1:, 1 + d :] * fill
        found = Survey(d)
        found.merge(self.survey)
        found.spread = Spread(*map(np.copy, found.spread))
        columns = np.arange(d)
        with Run(table, columns, ArrayTable(factor).source(columns), options, is_factor=True) as run:
            return run.model(found)


def _stacked(triangle: Floats, rows: Floats, root: Floats, origin: Floats) -> Floats:
    d, gap = rows.shape[1], np.isnan(rows)
    np.copyto(origin, rows[gap.argmin(axis=0), np.arange(d)], where=np.isnan(origin))
    parts = [np.ones((len(rows), 1)), np.where(gap, 0, rows - origin)]
    if gap.any() or triangle.shape[1] > 1 + d:
        parts.append(gap.astype(float))
        triangle = np.pad(triangle, ((0, 0), (0, 1 + 2 * d - triangle.shape[1])))
    return triangle_of([triangle, np.hstack(parts) * root[:, None]])
