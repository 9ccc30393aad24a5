"""Measures of sparse rows under a model of mostly empty columns, on strips that leave those columns out.

A variable that has no mean, no part in any component and no cell in a block is 0 in every prepared row of the block,
and in every residual. The other variables go through the same arithmetic as in a strip of the full width.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pcakit._base import ROWS, Floats, Positions
from pcakit._base.arithmetic import scattered
from pcakit._blocks import Block
from pcakit._blocks.sparse import SparseBlock
from pcakit._model.compact import columns_in_use
from pcakit._model.projection.model_input import ModelInput
from pcakit._model.result import InUse, Result
from pcakit._operator import Reader
from pcakit._prepare import Pipeline, adjust


class Narrowed(NamedTuple):
    """Some of a model's variables, in ascending order, with their entries in the components and their steps."""

    variables: Positions
    components: Floats
    steps: Pipeline


#: Gives the measure of prepared rows that have only these variables, and no gaps.
NarrowMeasure = Callable[[Narrowed], Callable[[Floats], Floats]]


def narrow_strips(data: ModelInput, reader: Reader, measure_for: NarrowMeasure) -> list[Floats] | None:
    """The measures of each strip of rows that have no gaps. None unless they are sparse and the model is compact."""
    result, steps = data.result, data.steps
    if not reader.source.block_kind.skips_zeros or len(data.absent) or not steps.keeps_zeros:
        return None
    in_use = _in_use(result)
    if in_use is None:
        return None
    is_always_needed = (steps.mean != 0) | (steps.fill_values != 0)
    is_always_needed[in_use.columns] = True

    def measure_block(block: Block) -> list[Floats]:
        assert isinstance(block, SparseBlock)
        is_needed = is_always_needed.copy()
        is_needed[block.places[block.starts[0] : block.starts[-1]]] = True
        variables = np.flatnonzero(is_needed)
        components = scattered(in_use.components, np.searchsorted(variables, in_use.columns), len(variables))
        narrow_steps = steps.for_columns(is_needed, is_needed)
        measure = measure_for(Narrowed(variables, components, narrow_steps))
        return [measure(narrow_steps.forward(rows)) for _, rows in block.take_columns(variables).strips()]

    by_block = reader.through(adjust.leaving_gaps(steps).on_cells()).gather(ROWS, measure_block)
    return [measured for of_block in by_block for measured in of_block]


def _in_use(result: Result) -> InUse | None:
    """The columns in use, which are sought only once. None if they are most of the columns, or none of them."""
    if "in use" not in result.cache:
        result.cache["in use"] = columns_in_use(result)
    in_use: InUse | None = result.cache["in use"]
    return in_use if in_use is not None and len(in_use.columns) else None
