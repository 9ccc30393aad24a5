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


class TurnedTable(AnnotatedTable, StoredTable):
    """The file's rows of words are its labels."""

    reported: Sequence[Finding] = ()
    skipped_rows: Sequence[Finding] = ()

    def __init__(self, numbers: Array | DiskArray, upright: Table) -> None:
        super().__init__(numbers)
        self.origin = replace(upright.origin, holder=ARRAY, is_transposed=True)
        self.description = ", ".join(filter(None, [upright.description, "transposed"]))

    def reports(self, known: Sequence[str]) -> list[Finding]:
        return [finding for finding in self.reported if finding in self.skipped_rows or finding not in known]

    def without_row(self, row: int, n_rows: int) -> str:
        if self.index is None:
            return ""
        remedy = advise("If it names the variables, use", id_column=self.index[row])
        others = as_take(self.index.to_list(), [at for at in range(n_rows) if at != row])
        return remedy + (advise("To leave it out, use", take=others) if len(others) else "")


def as_take(names: Sequence[str], columns: Sequence[int]) -> list[str]:
    """As ranges of neighbours."""
    runs = np.split(columns, np.flatnonzero(np.diff(columns) > 1) + 1) if len(columns) else []
    return [names[run[0]] if len(run) == 1 else f"{names[run[0]]}:{names[run[-1]]}" for run in runs]
