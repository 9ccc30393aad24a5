"""Stops a fit where a value seems to mark missing data in a grid or a raster, and the data do not declare it."""

from collections import Counter
from operator import iadd

import numpy as np

from pcakit._base import ROWS, Floats, InputError
from pcakit._blocks import Block
from pcakit._findings import advise, stop
from pcakit._job import Job, Outcome
from pcakit._operator import Reader
from pcakit._screening.far_values import written
from pcakit._shapes.fill import LEAST_CODE, undeclared_fill
from pcakit._sources import Table

#: A code lies so many times the other values' range from them.
_FAR = 10
#: The other values must have so many different ones for their range to mean anything.
_MANY_VALUES = 10
_SAMPLED_ROWS = 12


def _is_screened(job: Job) -> bool:
    return job.table.labelled and not (job.options["as_is"] or job.options.only_warns)


def check_before_fit(job: Job, probed: Floats) -> None:
    """Looks at some lines of a raster, and at the few rows that were `probed`."""
    table = job.table
    if not _is_screened(job):
        return
    fill = undeclared_fill(job.source, table.origin.shape) if table.origin.field.has_no_data else None
    if fill is not None:
        raise _stop(table, fill, f"Many pixels have {written(fill)} in every band, and it is not declared as no-data.")
    cells = probed[np.isfinite(probed)]
    for end in (cells.min(), cells.max()) if len(cells) else ():
        if np.count_nonzero(cells == end) > 1:
            _check_value(table, float(end), others=cells[cells != end])


def check_after_fit(outcome: Outcome) -> None:
    """Searches all the rows, if some variable spreads further than all the values of a few rows do."""
    job = outcome.job
    if not _is_screened(job) or outcome.steps.recoding or not job.source.is_local:
        return
    sampled = job.source.sample(_SAMPLED_ROWS).toarray()
    cells = sampled[np.isfinite(sampled)]
    spread = outcome.moments.survey.spread
    largest_variance = (spread.squares / np.maximum(spread.weight, 1e-300)).max()
    if not len(cells) or np.sqrt(largest_variance) <= float(cells.max()) - float(cells.min()):
        return
    counts = _counts_of_ends(outcome.moments.reader.through(()))
    for end in min(counts), max(counts):
        if counts[end] > 1:
            _check_value(job.table, end, others=cells[cells != end])


def _counts_of_ends(reader: Reader) -> Counter[float]:
    """How often the least and the greatest value of each block come in it, from one pass."""

    def add(counts: Counter[float], block: Block) -> None:
        cells = block.toarray()
        for end in {np.fmin.reduce(cells, axis=None), np.fmax.reduce(cells, axis=None)}:
            if not np.isnan(end):
                counts[float(end)] += int(np.count_nonzero(cells == end))

    return reader.fold(ROWS, Counter, add, iadd)


def _check_value(table: Table, value: float, others: Floats) -> None:
    """Stops if a value that repeats is large, and lies far from these others."""
    if abs(value) < LEAST_CODE or len(others) < _MANY_VALUES:
        return
    low, high = float(others.min()), float(others.max())
    is_far = max(low - value, value - high) > _FAR * (high - low)
    if is_far and len(np.unique(others)) >= _MANY_VALUES:
        evidence = f"The value {written(value)} repeats, lies far from all others, and is not marked as missing."
        raise _stop(table, value, evidence)


def _stop(table: Table, value: float, evidence: str) -> InputError:
    masking = f" If it stands for no value, mask it, as with data.where(data != {written(value)})."
    return stop(
        "fill-value",
        evidence,
        advise("If it stands for no value, use", na=written(value)) if table.origin.files else masking,
        advise("If it is real, use", as_is=True),
    )
