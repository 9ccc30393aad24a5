"""A table on its way to a fit: a `Task` while its rows and variables are chosen, and then a `Job`."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pcakit import _kernels
from pcakit._base import Floats, Positions, Workers, tuning
from pcakit._base.arithmetic import scattered
from pcakit._base.memory import using_budget
from pcakit._base.progress import progress_bar
from pcakit._findings import Finding
from pcakit._job.options import Options
from pcakit._operator import ROUNDOFF, Reader, Resources, Survey
from pcakit._solvers import Count, Plan, Problem, plan, plan_for_few_columns
from pcakit._sources import NO_COLUMNS, Source, Table, counts_as_float32

if TYPE_CHECKING:
    from pcakit._shapes.no_data import WholePixels

#: A guess at how many cores a device is worth, for the planner.
_DEVICE_CORES = 64
#: A share of the variance beyond this reaches the last components.
_MOST_SHARE = 0.99
#: So many times as many rows as columns, or the reverse.
_FAR_FROM_SQUARE = 20
_UNLIMITED_PASSES = 1 << 30


class Task(NamedTuple):
    """A table and the options for its fit, with what has been chosen so far."""

    table: Table
    options: Options
    #: Regions of the genome that an earlier fit found, and that are to be left out.
    regions: Sequence[str] = ()
    #: The rows' weights: a vector, or the position of their column.
    weights: Floats | int | None = None
    #: The columns that are no variables, since they hold weights, covariates or labels.
    side_columns: Sequence[int] = ()
    #: The side columns of numbers that were found to be labels.
    labels: Sequence[int] = ()
    #: The variables, once they are chosen.
    columns: Positions | None = None
    findings: tuple[Finding, ...] = ()


@dataclass
class Job:
    """A table opened for a fit, and what follows from its sizes alone."""

    table: Table
    columns: Positions
    source: Source  # of those columns
    options: Options
    dtype: np.dtype[Any]  # in which the data are stored
    #: The weights that the source was opened with: a vector, or the position of their column.
    weights: Floats | int | None = None
    #: Variables that were left out for their gaps, and so are no labels.
    unobserved: Positions = field(default_factory=lambda: NO_COLUMNS)
    findings: tuple[Finding, ...] = ()
    #: The names of the numeric columns that were found to be labels.
    labels: tuple[str, ...] = ()
    #: The rows to which a robust fit gave the weight 0.
    set_aside: Positions = field(default_factory=lambda: NO_COLUMNS)
    #: If the source skips a raster's no-data: the stream that does so, and counts them.
    whole_pixels: "WholePixels | None" = None
    #: Whether the fit only serves another, and needs no notes and no sample of its rows.
    is_rough: bool = False
    #: The moments of the rows, if the source holds in their place a factor R whose RᵀR is their scatter matrix.
    factor_of: Survey | None = None
    #: If empty columns were left out of the source: the job with them, and where this one's variables lie among its.
    whole: "Job | None" = None
    in_use: Positions = field(default_factory=lambda: NO_COLUMNS)

    @property
    def n_empty(self) -> int:
        """How many empty columns were left out of the source. They count as variables all the same."""
        return 0 if self.whole is None else len(self.whole.columns) - len(self.columns)

    def with_empty_columns(self, by_variable: Floats) -> Floats:
        """A vector with a 0 put in for each of those columns."""
        return by_variable if self.whole is None else scattered(by_variable, self.in_use, len(self.whole.columns))

    @property
    def is_factor(self) -> bool:
        """Whether the source holds a factor of the rows' scatter matrix, and not the rows themselves."""
        return self.factor_of is not None

    def __post_init__(self) -> None:
        self.is_float32 = counts_as_float32(self.dtype)

    @property
    def roundoff(self) -> float:
        """The relative error with which a cell is stored."""
        return float(np.finfo(self.dtype).eps) / 2 if self.is_float32 else ROUNDOFF

    @property
    def is_small(self) -> bool:
        return self.source.cells <= tuning.SMALL_CELLS

    def suits_float32(self) -> bool:
        """Whether these are large float32 data, whose shape and tolerance allow arithmetic in float32."""
        source, options = self.source, self.options
        if not counts_as_float32(source.dtype) or self.is_small or (options.tol or 1) < 1e-5:
            return False
        # The last variances of real data are mostly too small for float32 sums. Unless the table is far from square,
        # a miss would waste more on the eigenproblem than a hit would save on the sums.
        shorter, longer = sorted((source.n_rows, source.n_columns))
        wanted = options.n_components or 0
        wants_last_variances = wanted > _MOST_SHARE if isinstance(wanted, float) else wanted > 0.8 * shorter
        return not (wants_last_variances and longer < _FAR_FROM_SQUARE * shorter)

    @property
    def _may_round(self) -> bool:
        """Whether data that are not float32 are so large, and the tolerance so loose, that float32 may be tried."""
        return not self.is_small and (self.options.tol or 1) >= 1e-6

    def may_use_float32(self, reader: Reader) -> bool:
        """Whether these are large, dense float64 data, which may be tried in float32."""
        source = self.source
        is_dense_on_host = source.block_kind.centres_on_load and reader.device.is_host and not source.is_remote
        return source.dtype == np.float64 and is_dense_on_host and self._may_round

    @contextmanager
    def open_reader(self) -> Iterator[Reader]:
        """Opens a reader of the source, with the job's threads, memory budget and progress bar."""
        source, options = self.source, self.options

        def column_name(column: int) -> str:
            return self.table.name(self.columns[column])

        shorter, longer = sorted((source.n_rows, source.n_columns))
        is_tiny = shorter <= tuning.TINY_SIDE and shorter * longer <= tuning.TINY_CELLS
        # Counting the cores would be felt by a fit that has only one block.
        is_one_block = is_tiny and source.is_in_memory and source.cells <= tuning.COPIED_CELLS / 32
        workers = Workers(1 if is_one_block else options.threads, limit_blas=not is_tiny)
        progress = progress_bar("Fitting") if options.progress else nullcontext()
        with progress as bar, closing(source), workers, using_budget(options.memory):
            resources = Resources(workers, options.memory, bar)
            yield Reader(source, resources, column_name, first_row=0, device=options.device)

    def choose_solver(self, reader: Reader, n_variables: int, count: Count, single: bool, solver: str) -> Plan:
        """Plans the solution for `n_variables` of the columns that the reader yields. `solver` may be "auto"."""
        source, options = reader.working, self.options
        if solver == "auto" and not (source.block_kind.skips_zeros or reader.stays_packed):
            one_pass = plan_for_few_columns(source.n_rows, n_variables, single)
            if one_pass is not None:
                return one_pass
        problem = Problem(
            n_rows=source.n_rows,
            n_columns=n_variables,
            wanted=count,
            nbytes=source.nbytes * n_variables / source.n_columns,
            density=source.density if source.block_kind.skips_zeros else None,
            axes=source.axes,
            read_seconds=source.cells * reader.cost,
            single=single,
            threads=reader.resources.workers.threads if reader.device.is_host else _DEVICE_CORES,
            memory=options.memory,
            max_passes=options.max_passes or _UNLIMITED_PASSES,
            on_disk=source.on_disk,
            packed=reader.stays_packed,
            kernels=_kernels.name,
            may_use_float32=self.may_use_float32(reader) and not source.is_stream,
            in_bytes=self._may_round and reader.byte_source is not None,
            gap_share=source.known_gap_share,
            device_memory=reader.device_room / 2,
        )
        return plan(problem, solver)
