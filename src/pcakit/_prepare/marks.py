"""The pattern of the gaps as a matrix of its own, so that the operator's products can count them."""

from dataclasses import dataclass, replace

import numpy as np

from pcakit._base import Floats
from pcakit._blocks import CellBlock
from pcakit._operator import PreparedMatrix, Reader
from pcakit._prepare.roles import OnCells


@dataclass(frozen=True, eq=False)
class _MarkGaps(OnCells):
    """Turns each gap into 1, and every other cell into 0."""

    keeps_weights: bool

    def apply(self, block: CellBlock, sums: None) -> CellBlock:
        marks = block.xp.astype(block.xp.isnan(block.values), block.xp.float32)
        cells, _ = block.without_offsets()
        return replace(cells, values=marks, weights=block.weights if self.keeps_weights else None)


def gap_marks(unfilled: Reader, factor: Floats, keeps_weights: bool = True) -> PreparedMatrix:
    """diag(√w) M diag(factor), where M is 1 at the gaps of what the reader yields. It is as sparse as the data."""
    reader = unfilled.through((*unfilled.steps, _MarkGaps(keeps_weights)))
    return PreparedMatrix(reader, mean=np.zeros(len(factor)), deviation=np.ones(len(factor)), factor=factor)
