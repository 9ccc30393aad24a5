"""A source of batches that are not kept, so that its first pass is its only one."""

from collections.abc import Generator

import numpy as np

from pcakit._base import Array, Floats, InputError, Message, Positions, counted, listed
from pcakit._findings import advise
from pcakit._sources.array import ArraySource
from pcakit._sources.base import NO_COLUMNS, SliceableSource, check_one_for_each_row
from pcakit._sources.reservoir import Reservoir
from pcakit._sources.stream import StreamSource, StreamTable, chunk_bytes, reservoir_for

#: A limit on the passes that leaves any fit enough. Giving one says that the batches may be read again.
_AMPLE_PASSES = 100


def advice_to_keep(lead: str) -> Message:
    """Advice that makes a fit keep all its batches."""
    return advise(f"{lead}, keep the batches in a temporary file with", max_passes=_AMPLE_PASSES)


class NeedsRowsError(InputError):
    """The fit cannot be made in one pass."""


class OnePassSource(StreamSource):
    """Some columns of a stream that can be read only once. It keeps nothing but a sample of the rows.

    Rows with gaps get the weight 0, since filling them would take a second pass. It is an error if they come to more
    than `max_dropped`, a share of the rows so far. With None, the gaps are left for the fit to refuse.
    """

    def __init__(
        self,
        table: StreamTable,
        columns: Positions,
        weights: Floats | int | None,
        memory: float,
        max_dropped: float | None,
    ) -> None:
        super().__init__(table, columns, weights, memory)
        self._stored_dtype = self.dtype
        self.dtype = np.dtype(float)  # which makes the sums float64, as they could not be made again
        self._max_dropped = max_dropped
        self._is_spent = False
        #: How many rows were dropped for their gaps, and how many gaps each column had.
        self.n_dropped = 0
        self.gaps = np.zeros(len(columns))

    def stored(self) -> SliceableSource:
        raise self._needs_rows()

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
            self._check_precision(variables, first_row)
            yield first_row, self._run_of(variables, weights, first_row, self._sample)
        check_one_for_each_row(self._weights, n_rows)
        self.n_rows = n_rows

    def _check_precision(self, numbers: Array, first_row: int) -> None:
        """Refuses digits beyond float32's where the first batches have settled the fit's tolerance as float32's."""
        if self._stored_dtype != np.float32 or numbers.dtype == np.float32:
            return
        has_more_digits = (numbers.astype(np.float32) != numbers) & ~np.isnan(numbers)
        if has_more_digits.any():
            row = first_row + int(has_more_digits.any(axis=1).argmax())
            raise NeedsRowsError(
                f"The first batches are float32, and row {row:,} (counting from 0) has more digits than that holds. "
                "Give all the batches one type.",
                advice_to_keep("Or to fit them all as float64"),
            )

    def _run_of(self, numbers: Array, weights: Floats | None, first_row: int, sample: Reservoir) -> ArraySource:
        """The rows as a source, in which any that have gaps take no part. The others are offered to the sample."""
        if self._max_dropped is None or not np.isnan(numbers.min()):
            sample.add(numbers)
            return ArraySource(numbers, columns=None, weights=weights)

        is_gap = np.isnan(numbers)
        is_whole = ~is_gap.any(axis=1)
        if weights is None:
            weights = np.ones(len(numbers))
        self.gaps += is_gap.sum(axis=0)
        self.n_dropped += int(np.count_nonzero(weights[~is_whole]))
        n_rows = first_row + len(numbers)
        if self.n_dropped > self._max_dropped * n_rows:
            raise self._too_many_gaps(n_rows)
        sample.add(numbers[is_whole])
        # A NaN would spoil the sums even at the weight 0.
        return ArraySource(np.where(is_gap, 0, numbers), columns=None, weights=weights * is_whole)

    def _too_many_gaps(self, n_rows: int) -> NeedsRowsError:
        names = list(map(self._table.name, self._columns[self.gaps > 0].tolist()))
        return NeedsRowsError(
            f"{self.n_dropped:,} of the first {counted(n_rows, 'row')} have missing values, in {listed(names)}. "
            "Estimating around those takes a second pass, and the batches were not kept, since the first had none.",
            advise("To leave such rows out, use", missing="drop"),
            advice_to_keep("To estimate around them"),
        )
