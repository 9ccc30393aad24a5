"""New rows through a model: the training preparation, then the kernels of the fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pcakit import _kernels
from pcakit._blocks import Block
from pcakit._errors import InputError, warn
from pcakit._model.imputation import estimate_gaps, find_gaps
from pcakit._model.layout import Layout
from pcakit._model.parts import Preparation
from pcakit._operator import Cleaning, Operator, Reader, fits_float32
from pcakit._sources import Table
from pcakit._sources.base import DEFAULT_MEMORY, NO_COLUMNS, is_narrow
from pcakit._sources.table import Part
from pcakit._threads import Workers, default_threads
from pcakit._types import ROWS, Array, Floats, Positions
from pcakit._wording import counted

#: Of any direction among the components, the share of its squared length that must lie in variables that are present.
_LEAST_PRESENT = 0.02


class Projection:
    """Takes a table a part at a time, and counts its gaps for one warning at the end."""

    def __init__(
        self, layout: Layout, preparation: Preparation, components: Floats, table: Table, memory: float = DEFAULT_MEMORY
    ) -> None:
        table = layout.adapted(table)
        self._layout, self._preparation, self._table, self._memory = layout, preparation, table, memory
        self._components = components
        self._columns = layout.find_in(table)
        table.check_numeric(self._columns)
        self._n_gaps = self._n_rows_with_gaps = 0
        self._absent = NO_COLUMNS if table.absent is None else table.absent
        if len(self._absent):
            self._from_present = self._least_squares()

    def _least_squares(self) -> Floats:
        """F such that F z holds the scores that best explain the variables present, where z is 0 at the absent ones.

        Filling with means would shrink every score by the share that is absent.
        """
        how, present = self._preparation, self._components.copy()
        if how.missing not in (None, "mean") or how.normalize or how.log1p or not how.centred:
            raise InputError(
                f"{self._table.cautions[0]} That needs a centred model with missing='mean', and no normalize or log1p."
            )
        present[:, self._absent] = 0
        overlap = present @ present.T
        if np.linalg.eigvalsh(overlap)[0] < _LEAST_PRESENT:
            raise InputError(
                "These data lack nearly all that one of the model's components rests on. Keep fewer components, or "
                "refit on the shared variants with extract=."
            )
        return np.asarray(np.linalg.solve(overlap, present))

    def parts(self, labels: bool | Positions = False) -> Iterator[Part]:
        """With all the labels, none, or those at these positions."""
        if isinstance(labels, bool):
            labels = self._layout.labels_in(self._table, self._columns) if labels else NO_COLUMNS
        yield from self._table.parts(self._columns, labels, self._memory)
        self._warn_of_gaps()
        for caution in self._table.cautions:
            warn(caution)

    @contextmanager
    def _reading(self, part: Part, uses_blas: bool) -> Iterator[Reader]:
        how = self._preparation
        cleaning = Cleaning(normalize=how.normalize, log1p=how.log1p, keep=self._layout.keep)
        threads = 1 if uses_blas or _kernels.name == "numpy" else default_threads()
        with Workers(threads, limit_blas=False) as workers:
            yield Reader(part.source, cleaning, workers, self._memory, self._layout.name, part.first_row)

    def _allow_for_gaps(self, reader: Reader) -> Array:
        """Check every cell, and have the reader fill gaps from now on. Returns the rows that get no result."""
        missing, cleaning = self._preparation.missing, reader.cleaning

        def count(found: list[tuple[slice, Floats]], block: Block) -> None:
            reader.refuse_infinity(block)
            if missing == "error":
                reader.refuse_gaps(block)
            if (own := block.gaps_by_row()).any():
                if found and found[-1][0] == block.span(ROWS):
                    own = own + found.pop()[1]
                found.append((block.span(ROWS), own))

        reader.cleaning, gaps = Cleaning(), np.zeros(reader.source.n_rows)
        found: list[tuple[slice, Floats]] = reader.fold(reader.source.axes[0], list, count, list.extend)
        for rows, own in found:
            gaps[rows] += own
        self._n_gaps += int(gaps.sum())
        self._n_rows_with_gaps += int(np.count_nonzero(gaps))
        reader.cleaning, fills = cleaning, None
        if missing == "iterative" and gaps.any() and len((cells := find_gaps(reader))[0]):
            fills = estimate_gaps(reader, cells, self._preparation, self._components)
        reader.cleaning = cleaning._replace(fill=self._preparation.fill, cells=fills)
        return np.flatnonzero(gaps) if missing == "drop" else np.array([], int)

    def scores(self, part: Part, directions: Floats) -> Array:
        how = self._preparation
        if len(self._absent):
            directions = directions @ self._components.T @ self._from_present
        with self._reading(part, uses_blas=False) as reader:
            source = reader.source
            dtype: Any = np.float32 if is_narrow(source.dtype) and self._table.kind != "genotypes" else np.float64
            single = dtype == np.float32 and fits_float32(how.mean, how.deviation, how.scale)
            operator = Operator(reader, source.n_rows, how.mean, 0 * how.mean, how.deviation, 1 / how.scale, single)
            # A gap or an infinity spoils its row's scores, so clean data need no separate check.
            scores = np.ascontiguousarray(operator.carry(ROWS, directions, dtype).T)
            if self._layout.keep is not None or not np.isfinite(scores[:, :1]).all():
                unscored = self._allow_for_gaps(reader)
                if not np.isfinite(scores[:, :1]).all():
                    operator.single = False
                    scores = np.ascontiguousarray(operator.carry(ROWS, directions, dtype).T)
                scores[unscored] = np.nan
        return scores

    def each_row(self, part: Part, measure: Callable[[Floats], Floats]) -> Floats:
        """What `measure` gives for each row. It sees dense strips of cleaned, centred rows."""
        with self._reading(part, uses_blas=True) as reader:
            unscored = self._allow_for_gaps(reader)
            found = self._of_strips(reader, lambda _, centred: measure(centred))
        results = np.concatenate([measure(np.zeros((0, len(self._preparation.mean)))), *found])
        results[unscored] = np.nan
        return results

    def total(self, part: Part, measure: Callable[[int, Floats], Floats]) -> Floats:
        """The sum of `measure` over the strips, which keep their gaps. It is also told each one's first row."""
        with self._reading(part, uses_blas=True) as reader:
            return np.asarray(np.sum(self._of_strips(reader, measure), axis=0))

    def _of_strips(self, reader: Reader, measure: Callable[[int, Floats], Floats]) -> list[Floats]:
        def of_block(block: Block) -> list[Floats]:
            first, mean = reader.first_row + block.start, self._preparation.mean
            return [measure(first + lines.start, self._completed(rows - mean)) for lines, rows in block.strips()]

        return [own for results in reader.gather(ROWS, of_block).values() for own in results]

    def _completed(self, centred: Floats) -> Floats:
        if len(absent := self._absent):
            scale = self._preparation.scale
            centred[:, absent] = (centred / scale) @ self._from_present.T @ self._components[:, absent] * scale[absent]
        return centred

    def _warn_of_gaps(self) -> None:
        rows = counted(self._n_rows_with_gaps, "row")
        if self._n_gaps and self._preparation.missing is None:
            warn(f"Filled {counted(self._n_gaps, 'missing value')} in {rows} with the training means.")
        elif self._n_gaps and self._preparation.missing == "drop":
            warn(f"The result is NaN for {rows} with missing values, since the model has missing='drop'.")
