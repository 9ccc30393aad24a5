"""A value of its own for each gap, as regularised iterative PCA gives them."""

import numpy as np

from pcakit._base import ROWS, Floats, Positions
from pcakit._blocks import Block
from pcakit._operator import Reader
from pcakit._prepare import adjust
from pcakit._prepare.estimates import Estimates
from pcakit._prepare.pipeline import Pipeline

#: Numbers in the k × k systems that are built at a time.
_SYSTEM_CELLS = 1 << 21


def find_gaps(reader: Reader, steps: Pipeline) -> tuple[Positions, Positions]:
    """The rows, ascending, and the variables of the gaps that the steps would fill."""

    def add(found: list[Positions], block: Block) -> None:
        found.extend(
            np.stack(own.cells(np.isnan(own.values))) for piece in block.cellwise() for own in [piece.on_host()]
        )

    reader = reader.through(adjust.leaving_gaps(steps).on_cells())
    found: list[Positions] = reader.fold(reader.source.axes[0], lambda: [np.zeros((2, 0), np.intp)], add, list.extend)
    rows, variables = np.hstack(found)
    order = np.lexsort((variables, rows))
    return rows[order], variables[order]


def estimate_gaps(
    reader: Reader, steps: Pipeline, gaps: tuple[Positions, Positions], components: Floats, deviation: Floats
) -> Estimates:
    """From the observed cells of their rows, and as many components as the steps have a shrinkage for."""
    (rows, variables), shrinkage = gaps, steps.shrinkage[: len(components)]
    keep, width, components = steps.keep, reader.source.n_columns, components[: len(shrinkage)]
    centre = steps.mean[variables]  # where z is 0
    if term := steps.term():
        centre += term.at(rows, variables)
    at_centre = Estimates(rows * width + (variables if keep is None else keep[variables]), width, centre, keep)
    centred = adjust.filling_with_centre(steps, at_centre if term else None)
    z = _completed(
        rows, variables, centred.matrix(reader, deviation).carry(ROWS, components, False).T, components, shrinkage
    )
    return at_centre._replace(values=centre + z * steps.divisors[variables])


def _completed(rows: Positions, columns: Positions, scores: Floats, components: Floats, shrinkage: Floats) -> Floats:
    """The standardised values z at which refilling these gaps from the shrunk reconstruction changes nothing.

    `rows` ascend, and `scores` were taken with z = 0 in the gaps. With M the components' entries at a row's gaps
    and Φ the shrinkage, z = Mᵀ Φ (scores + M z), which is a k × k system for each row.
    """
    root = np.sqrt(np.minimum(shrinkage, 1 - 1e-10))
    shrunk, k = components.T * root, len(root)
    values = np.empty(len(rows))
    row_starts = np.flatnonzero(np.diff(rows, prepend=-1))
    cuts = row_starts[np.flatnonzero(np.diff(row_starts // max(1, _SYSTEM_CELLS // k**2), prepend=-1))]
    for first, last in zip(cuts, [*cuts[1:], len(rows)], strict=True):
        entries = shrunk[columns[first:last]]
        own_rows, starts, owner = np.unique(rows[first:last], return_index=True, return_inverse=True)
        systems = np.eye(k) - np.add.reduceat(entries[:, :, None] * entries[:, None, :], starts)
        solved = np.linalg.solve(systems, (scores[own_rows] * root)[:, :, None])[:, :, 0]
        values[first:last] = np.einsum("ij,ij->i", entries, solved[owner])
    return values
