"""A copy of a table that is turned over, so that its columns are the observations."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pcakit._base import Array
from pcakit._findings import Finding, advise
from pcakit._options.clashes import ARRAY
from pcakit._sources import Table
from pcakit._sources.annotated import AnnotatedTable
from pcakit._sources.disk import DiskArray
from pcakit._sources.stream import StoredTable


class TransposedTable(AnnotatedTable, StoredTable):
    """The transposed `numbers` of the table `upright`. The file's rows of words are its labels."""

    #: What reading the upright table gave to warn of, and the findings among those that are never left unsaid.
    reported: Sequence[Finding] = ()
    skipped_rows: Sequence[Finding] = ()

    def __init__(self, numbers: Array | DiskArray, upright: Table) -> None:
        super().__init__(numbers)
        self.origin = replace(upright.origin, holder=ARRAY, is_transposed=True)
        self.description = f"{upright.description}, transposed" if upright.description else "transposed"

    def transform_warnings(self, known: Sequence[str]) -> list[Finding]:
        return [finding for finding in self.reported if finding in self.skipped_rows or finding not in known]

    def advice_to_drop_row(self, row: int, n_rows: int) -> str:
        """Advises options for the file's columns, since this row is one of them."""
        if self.index is None:
            return ""
        advice = advise("If it names the variables, use", id_column=self.index[row])
        other_rows = [other for other in range(n_rows) if other != row]
        if other_rows:
            advice += advise("To leave it out, use", take=as_take(self.index.to_list(), other_rows))
        return advice


def as_take(names: Sequence[str], columns: Sequence[int]) -> list[str]:
    """The value of the option `take` that picks these columns, with neighbours as ranges such as "a:d"."""
    if not len(columns):
        return []
    breaks = np.flatnonzero(np.diff(columns) > 1) + 1
    runs = np.split(columns, breaks)
    return [names[run[0]] if len(run) == 1 else f"{names[run[0]]}:{names[run[-1]]}" for run in runs]
