"""Every format that can be read, in one table. A reader is imported only when a file needs it."""

import os
import pkgutil
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from pcakit._base import InputError
from pcakit._sources import Table


class Format(NamedTuple):
    name: str
    #: "module:function" in this package. It takes a path and the name to call it by, or all the files `together`.
    reader: str
    endings: tuple[str, ...] = ()
    signature: bytes | None = None  # which counts for more than the ending
    options: tuple[str, ...] = ()  # of `scan`, which the reader takes as keywords
    together: bool = False
    owns_folder: Callable[[str], bool] = lambda folder: False

    def claims(self, file: str) -> bool:
        return self.owns_folder(file) if os.path.isdir(file) else file.lower().endswith(self.endings)

    def check(self, name: str, given: dict[str, Any]) -> None:
        if "labels_only" not in given and (unused := sorted(set(given) - set(self.options))):
            raise InputError(f"{unused[0]}= does not apply to {name!r}, which is read as {self.name}. Leave it out.")

    def read(self, *where: Any, **given: Any) -> Table:
        reader: Callable[..., Table] = pkgutil.resolve_name(f"pcakit._formats.{self.reader}")
        return reader(*where, **{option: given[option] for option in self.options if option in given})


def _holds_matrix(folder: str) -> bool:
    return any(re.fullmatch(r"(?!\.).*matrix\.mtx(\.gz)?", name) for name in os.listdir(folder))


_GRID = "decimal", "header", "skip_rows", "na", "labels_only"
_SHEETS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_IMAGES = ".png", ".jpg", ".jpeg", ".pgm", ".ppm", ".pnm", ".bmp", ".gif", ".tif", ".tiff", ".webp"
#: The first to claim a file reads it.
FORMATS = (
    Format("PLINK", "genotypes.table:GenotypeTable", (".bed",), options=("maf", "extract"), together=True),
    Format("Cell Ranger's output", "cells.table:read_cell_ranger", together=True, owns_folder=_holds_matrix),
    Format("images", "images.table:ImageTable", _IMAGES, None, ("resize",), together=True, owns_folder=os.path.isdir),
    Format("HDF5", "cells.table:read_hdf5", (".h5ad", ".h5", ".hdf5"), b"\x89HDF", ("layer",)),
    Format(".npy", "arrays.matrices:read_npy", (".npy",), b"\x93NUMPY"),
    Format(".npz", "arrays.matrices:read_npz", (".npz",), options=("sheet",)),
    Format("Matrix Market", "arrays.matrices:read_matrix_market", (".mtx", ".mtx.gz", ".mm"), b"%%MatrixMarket"),
    Format("Parquet", "tables.arrow:read_parquet", (".parquet", ".pq", ".parq"), b"PAR1"),
    Format("Arrow", "tables.arrow:ArrowTable", (".arrow", ".arrows", ".feather", ".ipc"), b"ARROW1"),
    Format("spreadsheet", "tables.excel:SheetTable", _SHEETS, options=(*_GRID, "sheet", "cell_range")),
    Format("text", "tables.text:TextTable", ("",), options=(*_GRID, "sep", "encoding")),
)
#: What to do with files that no reader takes.
REMEDIES = {
    (".bim", ".fam"): "Name the .bed file alone, and the other two are read with it.",
    (".vcf", ".vcf.gz", ".bcf", ".pgen", ".bgen", ".ped"): "Convert it first, with plink2 --make-bed.",
}
