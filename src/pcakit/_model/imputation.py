"""Gaps in rows, estimated from their observed cells under a model."""

import numpy as np

from pcakit._blocks import Block
from pcakit._model.parts import Preparation
from pcakit._operator import Operator, Reader
from pcakit._operator.gaps import CellFills, completed
from pcakit._types import ROWS, Floats, Positions


def find_gaps(reader: Reader) -> tuple[Positions, Positions]:
    """The rows, ascending, and the variables of the cells that are NaN after the reader's cleaning."""

    def add(found: list[Positions], block: Block) -> None:
        found.extend(
            np.stack(own.cells(np.isnan(own.values))) for piece in block.cellwise() for own in [piece.on_host()]
        )

    found: list[Positions] = reader.fold(reader.source.axes[0], lambda: [np.zeros((2, 0), np.intp)], add, list.extend)
    rows, variables = np.hstack(found)
    order = np.lexsort((variables, rows))
    return rows[order], variables[order]


def estimate_gaps(reader: Reader, gaps: tuple[Positions, Positions], how: Preparation, components: Floats) -> CellFills:
    """Leaves the reader's cleaning as it was."""
    (rows, variables), cleaning, source = gaps, reader.cleaning, reader.source
    components = components[: len(how.shrinkage)]
    reader.cleaning = cleaning._replace(fill=how.mean, cells=None)
    operator = Operator(reader, source.n_rows, how.mean, 0 * how.mean, how.deviation, 1 / how.scale, False)
    scores = operator.carry(ROWS, components).T
    reader.cleaning = cleaning
    z = completed(rows, variables, scores, components, how.shrinkage[: len(components)])
    columns = variables if cleaning.keep is None else cleaning.keep[variables]
    return CellFills(
        rows * source.n_columns + columns, source.n_columns, how.mean[variables] + z * how.scale[variables]
    )
