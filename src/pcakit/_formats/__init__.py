"""Files to tables, and tables to files. One module a format, each loaded on first use."""

import os
from pathlib import Path
from typing import Any

from pcakit._errors import InputError
from pcakit._sources import Table, as_table


def open_table(data: Any) -> Table:
    """A container or a file as a table."""
    if not isinstance(data, str | os.PathLike):
        return as_table(data)
    path = Path(data)
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}. Check the path.")
    if path.suffix.lower() == ".npy":
        from pcakit._formats.npy import read_npy

        return read_npy(path)
    from pcakit._formats.text import read_text

    return read_text(path)
