"""A source of batches that are not kept, so that its first pass is its only one."""

from collections.abc import Generator, Iterator
from itertools import repeat
from typing import Literal

import numpy as np

from pcakit import _kernels
from pcakit._base import Array, Floats, InputError, Message, Positions
from pcakit._findings import advise
from pcakit._sources.array import ArraySource
from pcakit._sources.base import NO_COLUMNS, SliceableSource, check_one_for_each_row
from pcakit._sources.batches import Spool
from pcakit._sources.reservoir import Reservoir
from pcakit._sources.stream import StreamSource, StreamTable, chunk_bytes, reservoir_for

#: A limit on the passes that leaves any fit enough. Giving one says that the batches may be read again.
_AMPLE_PASSES = 100

#: What becomes of a row with gaps: it is left for the fit to refuse, raises `NeedsRowsError`, or gets the weight 0.
OnGaps = Literal["leave", "raise", "drop"]


def advice_to_keep(lead: str) -> Message:
    """Advice that makes a fit keep all its batches."""
    return advise(f"{lead}, keep the batches in a temporary file with", max_passes=_AMPLE_PASSES)


class NeedsRowsError(InputError):
    """The fit cannot be made in one pass."""


class MeanFill:
    """Keeps a stream's rows that have gaps until its end, when the means to fill them with are known."""

    def __init__(self, first_means: Floats) -> None:
        #: The sums are taken about these, so that a constant column's mean is exact.
        self._first_means = first_means
        self._sums = np.zeros(len(first_means))
        self._observed_weight = np.zeros(len(first_means))
        self._rows = Spool()
        self._weights = Spool()
        #: How many gaps each column has in the rows that are kept.
        self.gaps = np.zeros(len(first_means))

    def add_if_finite(self, numbers: Array) -> bool:
        """Adds unweighted rows to the means in one sweep, and says whether it could: not with a gap or an infinity."""
        sums, squares = np.zeros((2, len(self._sums)))
        lies_by_columns = numbers.flags.f_contiguous
        lines = numbers.T if lies_by_columns else np.ascontiguousarray(numbers)
        _kernels.active.dense_moments(lines, self._first_means, lies_by_columns, sums, squares)
        if not np.isfinite(sums).all():
            return False
        self._sums += sums
        self._observed_weight += len(numbers)
        return True

    def add_to_means(self, numbers: Array, weights: Floats | None, is_gap: Array | None) -> None:
        if weights is None:
            weights = np.ones(len(numbers))
        deviations = numbers - self._first_means
        if is_gap is None:
            self._observed_weight += weights.sum()
        else:
            self._observed_weight += weights @ ~is_gap
            deviations[is_gap] = 0
        self._sums += weights @ deviations

    def keep(self, rows: Array, weights: Floats | None) -> None:
        if not len(rows):
            return
        self.gaps += np.isnan(rows).sum(axis=0)
        self._rows.add(rows)
        if weights is not None:
            self._weights.add(weights)

    def filled(self) -> Iterator[tuple[Floats, Floats | None]]:
        """Yields the rows that were kept, with the means in their gaps, and their weights."""
        means = self._first_means + self._sums / self._observed_weight
        for rows, weights in self._kept():
            yield np.where(np.isnan(rows), means, rows), weights

    def lacking_both(self) -> Floats:
        """For each two columns, the weight of the rows that have a gap in both."""
        columns = np.flatnonzero(self.gaps)
        among_gappy = np.zeros((len(columns), len(columns)))
        for rows, weights in self._kept():
            marks = np.isnan(rows[:, columns]).astype(float)
            if weights is not None:
                marks *= np.sqrt(weights)[:, None]
            among_gappy += marks.T @ marks
        lacking = np.zeros((len(self.gaps), len(self.gaps)))
        lacking[np.ix_(columns, columns)] = among_gappy
        return lacking

    def _kept(self) -> Iterator[tuple[Array, Floats | None]]:
        all_weights = self._weights if self._weights.n_rows else repeat(None)
        return zip(self._rows, all_weights, strict=False)


class OnePassSource(StreamSource):
    """Some columns of a stream that can be read only once. It keeps a sample of the rows.

    With a `fill`, the rows that have both gaps and values come last, and filled. `on_gaps` is then for blank rows.
    """

    def __init__(
        self,
        table: StreamTable,
        columns: Positions,
        weights: Floats | int | None,
        memory: float,
        on_gaps: OnGaps,
        fill: MeanFill | None = None,
    ) -> None:
        super().__init__(table, columns, weights, memory)
        self._stored_dtype = self.dtype
        self.dtype = np.dtype(float)  # which makes the sums float64, as they could not be made again
        self._on_gaps = on_gaps
        self.fill = fill
        self._is_spent = False
        #: How many rows were dropped for their gaps, and how many gaps each column had.
        self.n_dropped = 0
        self.gaps = np.zeros(len(columns))
        #: Whether a cell had more digits than float32, as which the first batches have settled the fit's tolerance.
        self.has_more_digits = False

    def stored(self) -> SliceableSource:
        raise self._needs_rows()

    def filled_pairs(self) -> Floats | None:
        return self.fill.lacking_both() if self.fill is not None and self.fill.gaps.any() else None

    def sampled_rows(self) -> Array:
        """The rows that the pass has kept, none of which was dropped."""
        return np.zeros((0, self.n_columns)) if self._sample is None else self._sample.rows()

    def _needs_rows(self) -> NeedsRowsError:
        return NeedsRowsError(
            "This fit needs a second pass, and the batches were too many to keep.", advice_to_keep("To allow one")
        )

    def _read_runs(self) -> Generator[tuple[int, ArraySource], None, None]:
        """Yields each chunk as a source, with its first row.

        Nothing is read ahead, since the user's iterable may belong to this thread, as a database's cursor does.
        """
        if self._is_spent:
            raise self._needs_rows()
        self._is_spent = True
        weight_columns = np.array([self._weights]) if isinstance(self._weights, int) else NO_COLUMNS
        read_columns = np.append(self._columns, weight_columns)
        self._sample = reservoir_for(self.n_columns)
        n_rows = 0
        for numbers, _, _ in self._table.chunks(read_columns, NO_COLUMNS, chunk_bytes(self._memory)):
            first_row = n_rows
            n_rows += len(numbers)
            weights = self._weights_of_chunk(numbers, first_row)
            if weights is not None and len(weights) < len(numbers):
                raise InputError(
                    f"There are {first_row + len(weights):,} weights, and the batches have more rows. Give one a row."
                )
            variables = numbers[:, : self.n_columns]
            if self._stored_dtype == np.float32 and not self.has_more_digits:
                self.has_more_digits = not _float32_holds(variables)
            if self.fill is not None and weights is None and self.fill.add_if_finite(variables):
                self._sample.add(variables)
                yield first_row, ArraySource(variables, columns=None, weights=None)
                continue
            if self.fill is not None:
                variables, weights = _without_rows_to_fill(variables, weights, self.fill)
            if len(variables):
                yield first_row, self._run_of(variables, weights, self._sample)
        check_one_for_each_row(self._weights, n_rows)
        if self.fill is not None:
            for rows, weights in self.fill.filled():
                yield n_rows - len(rows), self._run_of(rows, weights, self._sample)
        self.n_rows = n_rows

    def _run_of(self, numbers: Array, weights: Floats | None, sample: Reservoir) -> ArraySource:
        """The rows as a source, in which any that have gaps take no part. The others are offered to the sample."""
        if self._on_gaps == "leave" or not np.isnan(numbers.min()):
            sample.add(numbers)
            return ArraySource(numbers, columns=None, weights=weights)

        is_gap = np.isnan(numbers)
        is_whole = ~is_gap.any(axis=1)
        if weights is None:
            weights = np.ones(len(numbers))
        self.gaps += is_gap.sum(axis=0)
        self.n_dropped += int(np.count_nonzero(weights[~is_whole]))
        if self.n_dropped and self._on_gaps == "raise":
            raise self._needs_rows()
        sample.add(numbers[is_whole])
        # A NaN would spoil the sums even at the weight 0.
        return ArraySource(np.where(is_gap, 0, numbers), columns=None, weights=weights * is_whole)


def _float32_holds(numbers: Array) -> bool:
    return numbers.dtype == np.float32 or np.array_equal(numbers.astype(np.float32), numbers, equal_nan=True)


def _without_rows_to_fill(numbers: Array, weights: Floats | None, fill: MeanFill) -> tuple[Array, Floats | None]:
    """Hands to `fill` the rows that have gaps, values and a weight, and returns the others."""
    if not np.isnan(numbers.min()):
        fill.add_to_means(numbers, weights, is_gap=None)
        return numbers, weights

    is_gap = np.isnan(numbers)
    if np.isinf(numbers).any():  # every row keeps its place, so that the fit's refusal names the right one
        return np.where(is_gap, 0, numbers), weights
    fill.add_to_means(numbers, weights, is_gap)
    is_filled = is_gap.any(axis=1) & ~is_gap.all(axis=1)
    if weights is None:
        fill.keep(numbers[is_filled], None)
        return numbers[~is_filled], None
    is_filled &= weights > 0
    fill.keep(numbers[is_filled], weights[is_filled])
    return numbers[~is_filled], weights[~is_filled]
