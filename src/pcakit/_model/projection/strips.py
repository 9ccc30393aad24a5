"""Any measure of prepared rows, taken on dense strips of them so that a sparse or a long part is never held whole."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from pcakit._base import ROWS, Floats
from pcakit._blocks import Block
from pcakit._model.gaps.least_squares import complete
from pcakit._model.projection.gap_count import GapCount
from pcakit._model.projection.gap_rule import GapRule
from pcakit._model.projection.model_input import ModelInput
from pcakit._model.projection.narrow import NarrowMeasure, narrow_strips
from pcakit._operator import Reader
from pcakit._prepare import Pipeline, adjust
from pcakit._sources import NO_COLUMNS, Part

Measured = TypeVar("Measured")


def each_strip(reader: Reader, steps: Pipeline, measure: Callable[[int, Floats], Measured]) -> list[Measured]:
    """What `measure` gives for each strip, from the position of its first row in the table and its prepared rows."""

    def measure_strip(first_in_part: int, rows: Floats) -> Measured:
        z = steps.for_rows(slice(first_in_part, first_in_part + len(rows))).forward(rows)
        return measure(reader.first_row + first_in_part, z)

    def measure_block(block: Block) -> list[Measured]:
        return [measure_strip(block.start + lines.start, rows) for lines, rows in block.strips()]

    by_block = reader.through(steps.on_cells()).gather(ROWS, measure_block)
    return [measured for of_block in by_block for measured in of_block]


def each_row(
    data: ModelInput,
    rule: GapRule,
    count: GapCount,
    part: Part,
    measure: Callable[..., Floats],
    *,
    with_leverage: bool,
    leaves_gaps: bool,
    narrow: NarrowMeasure | None,
) -> Floats:
    """What `measure` gives for each row of the part, and NaN for a row that gets no result.

    Unless `leaves_gaps`, the rows are completed by the rule first. Their gaps are added to the count.
    """
    skips_blank_rows = leaves_gaps or data.steps.skips_blank_rows

    def complete_in_place(z: Floats) -> None:
        if rule.expects_gaps:
            if np.isnan(z).any():
                rule.estimates.complete(z)
        elif rule.uses_least_squares:
            complete(z, data.result.components)
            count.n_barely_observed += int(np.isnan(z).any(axis=1).sum())

    def measure_strip(first_row: int, z: Floats) -> Floats:
        z[:, data.absent] = np.nan
        blank_rows = np.isnan(z).all(axis=1) if skips_blank_rows else NO_COLUMNS
        if not leaves_gaps:
            complete_in_place(z)
        if with_leverage:
            first_in_part = first_row - part.first_row
            leverage = steps.for_rows(slice(first_in_part, first_in_part + len(z))).leverage()
            values = measure(z, leverage)
        else:
            values = measure(z)
        values[blank_rows] = np.nan
        return values

    with data.reader(part, uses_blas=True) as reader:
        gaps = count.check_part(reader, data.steps_for(part))
        if narrow is not None and not gaps.n_gaps:
            of_narrow_strips = narrow_strips(data, reader, narrow)
            if of_narrow_strips:
                return np.concatenate(of_narrow_strips)
        steps = gaps.filling_steps
        if rule.uses_observed_cells or leaves_gaps or rule.expects_gaps:
            steps = adjust.leaving_gaps(steps)
        by_strip = each_strip(reader, steps, measure_strip)
    # A strip of no rows gives the values their shape, even if the part is empty.
    of_no_rows = measure_strip(part.first_row, np.zeros((0, len(data.result.mean))))
    values = np.concatenate([of_no_rows, *by_strip])
    values[gaps.unscored_rows] = np.nan
    return values
