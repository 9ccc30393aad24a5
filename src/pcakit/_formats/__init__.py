"""Files to tables, and tables to files."""

from typing import Any

from pcakit._sources import Table, as_table


def open_table(data: Any) -> Table:
    return as_table(data)
