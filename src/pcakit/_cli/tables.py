"""The tables that commands write: claiming their files, and writing their rows with a count and a progress bar."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pcakit._base.progress import progress_bar
from pcakit._formats.writers.output import Outputs, Rows
from pcakit._sources import Table

if TYPE_CHECKING:
    from pcakit._formats.writers.tables import TableOutput

#: On a terminal, a table with more cells than this gets a progress bar.
_CELLS_FOR_PROGRESS = 2e6


class RowCounts(NamedTuple):
    n_rows: int
    n_scored: int  # without those that missing values left blank


def claim_table(outputs: Outputs, path: str, vector_column: str | None = None) -> "TableOutput":
    from pcakit._formats.writers.tables import TableOutput  # late, since it imports Polars

    return TableOutput(outputs, path, vector_column)


def claim_table_if_named(outputs: Outputs, path: str | None, vector_column: str | None = None) -> "TableOutput | None":
    return claim_table(outputs, path, vector_column) if path else None


def wants_progress(flag: bool | None, table: Table) -> bool:
    """Whether to show a progress bar: as `--progress` says, and by default for a large table on a terminal."""
    if flag is not None:
        return flag
    return sys.stderr.isatty() and table.n_rows * table.n_columns > _CELLS_FOR_PROGRESS


def write_rows(
    output: "TableOutput", runs: Iterable[Rows], names: list[str], *, expected_rows: int, progress: bool
) -> RowCounts:
    """Writes the runs under these column names, and counts their rows. `expected_rows` only scales the progress bar."""
    n_rows = 0
    n_blank = 0

    def counted_runs() -> Iterator[Rows]:
        nonlocal n_rows, n_blank
        with progress_bar("Writing") if progress else nullcontext() as advance:
            for run in runs:
                yield run
                n_rows += len(run.numbers)
                may_be_blank = run.numbers[np.isnan(run.numbers[:, 0])]  # a grid's first cell may be land
                n_blank += int(np.isnan(may_be_blank).all(axis=1).sum())
                if advance is not None:
                    advance(1, len(run.numbers) / max(1, expected_rows))

    output.write(counted_runs(), names)
    return RowCounts(n_rows=n_rows, n_scored=n_rows - n_blank)
