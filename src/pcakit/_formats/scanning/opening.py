"""`Opening`: what was found and done while a table was opened. Each stage returns it with its facts added."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pcakit._screening.orientation import Orientation
from pcakit._sources.origin import Grid


@dataclass(frozen=True)
class Opening:
    # From reading.
    #: Whether the data were read in order to be transposed.
    is_transposed: bool = False
    #: Why they were transposed, if the user did not ask for it.
    turn: Orientation | None = None
    #: The text files and sheets among the files.
    grids: Sequence[Grid] = ()
    #: The name of the column that the option `id_column` chose.
    id_column: str | None = None

    # From trimming.
    #: The columns that the option `take` did not name.
    left_out: Sequence[str] = ()

    # From reshaping.
    #: The values of the options `pivot` and `ratings` that were applied.
    pivot: Any = None
    ratings: Sequence[str] = ()
    #: The columns whose answers became numbers.
    rated: Sequence[str] = ()
    #: The file's columns that a transposed table does not have as rows.
    annotation: Sequence[str] = ()
    #: How many variables a transposed table has, unless it is of proteins.
    n_variables: int | None = None
    #: Which of MaxQuant's or DIA-NN's intensities were taken.
    protein_measure: str | None = None
    #: Other names that a sample sheet may use for the rows.
    row_aliases: Mapping[str, str] = field(default_factory=dict)

    # From marking gaps.
    #: Every code for a gap. That of a single column is written "name=code".
    na: tuple[str, ...] = ()
    #: Whether a preset or a model had 0 taken as missing in any column.
    zeros_are_gaps: bool = False

    # From filtering rows.
    #: Whether any rows were left out as totals.
    has_totals: bool = False
