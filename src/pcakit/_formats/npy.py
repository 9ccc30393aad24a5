"""NumPy's `.npy`, mapped into memory."""

from pathlib import Path

import numpy as np

from pcakit._errors import InputError
from pcakit._sources import Table
from pcakit._sources.array import ArrayTable


def read_npy(path: Path) -> Table:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(f"{str(path)!r} is not a whole .npy file of numbers ({error}). Save it again.") from None
    return ArrayTable(array)
