"""`Origin`: where a table came from, and what its field of study adds. A wrapper passes it on whole."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import Array, Positions
from pcakit._findings import Finding
from pcakit._options import clashes


@dataclass(frozen=True)
class Field:
    """What a field's formats settle about their data. The defaults are those of a general table.

    Code asks for the one fact that it needs, so a new field is one more such record, beside its reader.
    """

    #: What a message calls such data.
    name: str = "a table"
    #: What the data count as in the table of clashing options.
    fact: clashes.Fact = clashes.OTHER_DATA
    #: Whether a row or a column may be anything. Only such a table is screened, transposed, pivoted or recoded.
    is_free_form: bool = True

    #: What names the rows, if the format does.
    row_names: str | None = None
    #: Whether the user may choose a column to name the rows.
    takes_id_column: bool = True
    #: Whether a row's name need only be unique within its family, which the label FID gives.
    has_families: bool = False
    #: Whether the reader itself applies `keep` and `remove`.
    filters_rows: bool = False

    #: The values of `missing` and `scale` where the user gives none.
    default_missing: str | None = None
    default_scale: str | None = None
    #: Whether the numbers are counts of single cells, raw or prepared.
    holds_cell_counts: bool = False
    #: Whether the numbers are calls of alleles. Nearly every row then has gaps, and scores are float64.
    holds_genotypes: bool = False
    #: Whether a row with a gap is no observation at all, as a raster's no-data are. Its NaN scores need no warning.
    has_no_data: bool = False
    #: How many variables the data themselves mark as the ones to analyse.
    n_marked: int = 0
    #: Gives the positions of columns by the other names that stored models know them by.
    aliases: Callable[[], Mapping[str, int]] = dict
    #: What to do if new data lack some of a model's columns.
    remedy_for_absent: str = "Add them, left blank if need be."


class Totals(NamedTuple):
    """The rows that were left out because they sum up others."""

    names: list[str]
    is_kept: Array  # for each row of the whole table

    def of(self, values: Any) -> Any:
        """Takes the totals' entries out of values that were given for every row. Other values stay as they are."""
        is_sequence = hasattr(values, "__len__") and not isinstance(values, str)
        if not is_sequence or len(values) != len(self.is_kept):
            return values
        rows = np.flatnonzero(self.is_kept)
        if isinstance(values, list | tuple):
            return [values[row] for row in rows]
        return values.iloc[rows] if hasattr(values, "iloc") else values[rows]


class Grid(NamedTuple):
    """A text file or a sheet behind a table, in the types of `_formats/tables`."""

    #: The `Reading` that says how the file is laid out.
    reading: Any
    first_rows: Sequence[Any]
    #: The rows of words by their lines, in a file that is to be transposed.
    word_rows: Mapping[int, Any]


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a table came from, and what has been decided about it since."""

    #: What holds the data, unless they are in files.
    holder: clashes.Fact = clashes.ARRAY
    is_sparse: bool = False
    #: The files as the user gave them, with any sample sheet.
    files: Sequence[str] = ()
    #: The text files and sheets behind the table.
    grids: Sequence[Grid] = ()
    #: The `Request` that opened the table, if it was scanned.
    request: Any = None
    #: The user's own spellings of a gap.
    na: tuple[str, ...] = ()
    #: Whether the file's columns are the table's rows.
    is_transposed: bool = False
    #: Whether a sample sheet adds labels, which may be numbers.
    joins_sheet: bool = False

    #: What was decided about the table after its reader was done.
    findings: Sequence[Finding] = ()
    #: The rows that were left out as totals.
    totals: Totals | None = None
    #: How much each filter left out, by its option.
    left_out: Mapping[str, str] = dataclasses.field(default_factory=dict)
    #: Once a fit has chosen its rows, where they lie in the table that the user gave.
    training_rows: Positions | None = None
    #: Once the table is lined up with a model: the model's columns that the table lacks, which read as gaps.
    absent: Positions | None = None
    #: What `transform` is to warn of.
    cautions: Sequence[Finding] = ()

    #: For data of any rank: their `Shape`, and unless they come in batches their `Cube` with all its layers.
    shape: Any = None
    whole: Any = None
    #: Whether it is still to be said which of those dimensions count the rows.
    rows_are_open: bool = False

    #: What the data's field of study settles.
    field: Field = Field()

    @property
    def comes_from_fit(self) -> bool:
        """Whether the table is what an earlier fit chose of the user's, and so needs no more choosing."""
        return self.training_rows is not None
