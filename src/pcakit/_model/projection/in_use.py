"""Scores of sparse rows from a compact model, at a cost that does not grow with its empty columns."""

from dataclasses import dataclass

import numpy as np

from pcakit._base import ROWS, Array, Positions
from pcakit._blocks import CellBlock
from pcakit._model.projection.model_input import ModelInput
from pcakit._operator import PreparedMatrix, fits_float32
from pcakit._prepare.roles import OnCells
from pcakit._sources import Part, counts_as_float32


class _NotFiniteError(Exception):
    """A cell needs the closer look of the general route."""


@dataclass(frozen=True, eq=False)
class _OnlyInUse(OnCells):
    """The last step. A gap or an infinity in a column that it leaves out would spoil no score, so it looks first."""

    columns: Positions

    def apply(self, block: CellBlock, sums: None) -> CellBlock:
        if not np.isfinite(block.values).all():
            raise _NotFiniteError
        return block.only(self.columns)


def scores_in_use(data: ModelInput, part: Part, whiten: bool) -> Array | None:
    """The plain scores of the part's rows, or None unless the model is compact and they are sparse and whole."""
    result, source = data.result, part.source
    if result.in_use is None or not source.block_kind.skips_zeros or len(data.absent):
        return None
    steps = data.steps_for(part)
    if steps.removes_covariates or result.layout.keep is not None:
        return None
    columns, components = result.in_use
    mean = steps.mean[columns]
    deviation = result.training.deviation[columns]
    factor = 1 / steps.divisors[columns]
    is_float32 = counts_as_float32(source.dtype)
    single = is_float32 and fits_float32(mean, deviation, factor)
    dtype = np.float32 if is_float32 else np.float64

    with data.reader(part, uses_blas=False) as reader:
        narrowing = reader.through((*steps.on_cells(), _OnlyInUse(columns)))
        matrix = PreparedMatrix(narrowing, mean=mean, deviation=deviation, factor=factor)
        try:
            scores = matrix.carry(ROWS, result.as_directions(components, whiten), single, dtype)
        except _NotFiniteError:
            return None
    return np.ascontiguousarray(scores.T) if np.isfinite(scores).all() else None
