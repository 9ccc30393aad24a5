"""Finding the gaps, and estimating each of them as regularised iterative PCA does."""

import numpy as np

from pcakit._base import ROWS, Floats, Positions
from pcakit._blocks import Block
from pcakit._operator import Reader
from pcakit._prepare import adjust
from pcakit._prepare.estimates import Estimates
from pcakit._prepare.pipeline import Pipeline

#: So many numbers of the k × k systems are built at a time.
_SYSTEM_CELLS = 1 << 21


def find_gaps(reader: Reader, steps: Pipeline) -> tuple[Positions, Positions]:
    """The rows, ascending, and the variables of the gaps that the steps would fill."""

    def add(pairs: list[Positions], block: Block) -> None:
        for cells in block.cellwise():
            on_host = cells.on_host()
            pairs.append(np.stack(on_host.cells(np.isnan(on_host.values))))

    def start() -> list[Positions]:
        return [np.zeros((2, 0), np.intp)]

    unfilled = reader.through(adjust.leaving_gaps(steps).on_cells())
    pairs: list[Positions] = unfilled.fold(unfilled.source.axes[0], start, add, list.extend)
    rows, variables = np.hstack(pairs)
    order = np.lexsort((variables, rows))
    return rows[order], variables[order]


def estimate_gaps(
    reader: Reader, steps: Pipeline, gaps: tuple[Positions, Positions], components: Floats, deviation: Floats
) -> Estimates:
    """Estimates of the gaps from their rows' observed cells, by as many components as have a shrinkage in the steps."""
    rows, variables = gaps
    shrinkage = steps.shrinkage[: len(components)]
    components = components[: len(shrinkage)]

    centre = steps.mean[variables]  # the value of each gap at which its standardised z is 0
    term = steps.term()
    if term is not None:
        centre += term.at(rows, variables)
    width = reader.source.n_columns
    columns = variables if steps.keep is None else steps.keep[variables]
    at_centre = Estimates(keys=rows * width + columns, width=width, values=centre, columns=steps.keep)

    centred = adjust.filling_with_centre(steps, None if term is None else at_centre)
    scores = centred.matrix(reader, deviation).carry(ROWS, components, single=False).T
    z = _completed(rows, variables, scores, components, shrinkage)
    return at_centre._replace(values=centre + z * steps.divisors[variables])


def _completed(rows: Positions, columns: Positions, scores: Floats, components: Floats, shrinkage: Floats) -> Floats:
    """The standardised values z at which refilling these gaps from the shrunk reconstruction changes nothing.

    `rows` ascend, and `scores` were taken with z = 0 in the gaps. With M the components' entries at a row's gaps
    and Φ the shrinkage, z = Mᵀ Φ (scores + M z), which is a k × k system for each row.
    """
    root = np.sqrt(np.minimum(shrinkage, 1 - 1e-10))
    k = len(root)
    shrunk = components.T * root
    values = np.empty(len(rows))
    for run in _runs_of_whole_rows(rows, max(1, _SYSTEM_CELLS // k**2)):
        entries = shrunk[columns[run]]
        distinct_rows, starts, row_of_gap = np.unique(rows[run], return_index=True, return_inverse=True)
        systems = np.eye(k) - np.add.reduceat(entries[:, :, None] * entries[:, None, :], starts)
        solutions = np.linalg.solve(systems, (scores[distinct_rows] * root)[:, :, None])[:, :, 0]
        values[run] = np.einsum("ij,ij->i", entries, solutions[row_of_gap])
    return values


def _runs_of_whole_rows(rows: Positions, length: int) -> list[slice]:
    """Runs of about so many gaps, whose ascending `rows` are given, that keep each row's gaps together."""
    row_starts = np.flatnonzero(np.diff(rows, prepend=-1))
    cuts = row_starts[np.flatnonzero(np.diff(row_starts // length, prepend=-1))]
    return [slice(first, last) for first, last in zip(cuts, [*cuts[1:], len(rows)], strict=True)]
