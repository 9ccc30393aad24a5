"""Every format that can be read, in one table. A reader is imported only when a file needs it.

To add a format, write its reader in a new file, and add a row to `FORMATS`. `Format` says what a reader gets and
must return, and `arrays/zarr_store.py:read_zarr` is a short one.
"""

import os
import pkgutil
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pcakit._base import InputError, option
from pcakit._base.url import Url
from pcakit._formats.foreign import is_binary, refuse_foreign
from pcakit._formats.images import IMAGE_ENDINGS
from pcakit._formats.parquet_parts import parquet_files
from pcakit._sources import Table

#: The options of `scan` that no format refuses. If a reader does not take them, they are applied to its table.
_FOR_ANY_FORMAT = "n_rows", "na", "keep", "remove"


class Format(NamedTuple):
    """How the files of one format are known, and what reads them.

    A reader is a function or a class, and is called as `reader(path, name, **options)`:

    - `path` is the `Path` of a local file or folder. A URL, a pipe or a zip's member has been copied by then.
    - `name` is what messages call the file. Quote this, and never the path.
    - `options` are those that the field `options` lists, as far as they were given. So each needs a default.

    It returns a `Table`: one of those in `_sources` if the data fit in memory, or else a `StreamTable` that yields
    chunks. It raises `InputError` for a file that it cannot read, and `NoRowsError` for one without rows, which is
    then passed over among several. Stacking files, transposing, pivoting and joining labels are done afterwards.
    """

    #: What messages call the format.
    name: str
    #: Where the reader is, as "module:function" under `pcakit._formats`.
    reader: str
    #: The endings of its files' names, in lower case.
    endings: tuple[str, ...] = ()
    #: The bytes with which its files start, or several choices. They count for more than any ending.
    signature: bytes | tuple[bytes, ...] | None = None
    #: The options of `scan` that the reader takes as keywords. A user who gives another is told to leave it out.
    options: tuple[str, ...] = ()
    #: Whether the reader makes one table of all the files. It is then called as `reader(paths, **options)`.
    reads_together: bool = False
    #: Tells whether a folder is of this format.
    claims_folder: Callable[[str], object] = lambda folder: False
    #: Tells it from a file's first bytes, once unpacked. It is asked of files that would otherwise be text.
    claims_start: Callable[[bytes], object] = lambda start: False

    def claims(self, file: str) -> bool:
        """Whether a folder is of this format by what it holds, or a file by its ending."""
        if os.path.isdir(file):
            return bool(self.claims_folder(file))
        return file.lower().endswith(self.endings)

    def check_options(self, name: str, options: dict[str, Any]) -> None:
        """Refuses an option that does not apply to this format. A sample sheet may be of any format."""
        if "labels_only" in options:
            return
        unused = set(options) - {*self.options, *_FOR_ANY_FORMAT}
        if unused:
            raise InputError(
                option(min(unused)), f" does not apply to {name!r}, which is read as {self.name}. Leave it out."
            )

    def load_reader(self) -> Any:
        return pkgutil.resolve_name(f"pcakit._formats.{self.reader}")

    def read(self, *arguments: Any, **options: Any) -> Table:
        """Calls the reader with these arguments, and with those of the options that it takes."""
        reader: Callable[..., Table] = self.load_reader()
        return reader(*arguments, **{name: options[name] for name in self.options if name in options})


#: How much of a file is read to tell its format.
_START_BYTES = 4096
_COMPRESSION_SIGNATURES = b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"
_LIBSVM_LINE = re.compile(rb" ?[-+.,\deE]*(\s+(qid|0|[1-9]\d*):[-+.\deE]*|\s+\d+$|\s+qid$)*")
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
_R_START = re.compile(rb"RD[XAB][23]\r?\n|X\n\0\0\0[\x02\x03]")
ZARR_MARKS = "zarr.json", ".zarray", ".zgroup"


def _holds_matrix(folder: str) -> bool:
    return any(re.fullmatch(r"(?!\.).*matrix\.mtx(\.gz)?", name) for name in os.listdir(folder))


def cell_ranger_matrix(folder: str) -> str | None:
    """Where Cell Ranger's matrix is: in the folder itself, or as the filtered one in it or in its `outs` folder."""
    if os.path.isdir(folder) and _holds_matrix(folder):
        return folder
    for parent in folder, os.path.join(folder, "outs"):
        for name in "filtered_feature_bc_matrix", "sample_filtered_feature_bc_matrix":
            place = os.path.join(parent, name)
            if os.path.isdir(place) and _holds_matrix(place):
                return place
            if os.path.exists(f"{place}.h5"):
                return f"{place}.h5"
    return None


def is_zarr(folder: str) -> bool:
    return any(Path(folder, mark).exists() for mark in ZARR_MARKS)


def _is_anndata_store(folder: str) -> bool:
    return is_zarr(folder) and Path(folder, "obs").is_dir() and Path(folder, "var").is_dir()


def _starts_as_libsvm(start: bytes) -> bool:
    """Whether each whole line is a target and then index:value pairs, and some line has several."""
    if b":" not in start:
        return False
    lines = [line.partition(b"#")[0].rstrip() for line in start.removeprefix(b"\xef\xbb\xbf").splitlines()]
    if len(start) == _START_BYTES:  # the last pair may be cut
        lines[-1] = lines[-1].rpartition(b" ")[0]
    return all(map(_LIBSVM_LINE.fullmatch, lines)) and any(line.count(b":") > 1 for line in lines)


def _compressed_too(*endings: str) -> tuple[str, ...]:
    return tuple(ending + packing for ending in endings for packing in ("", ".gz", ".bz2", ".xz", ".zst"))


#: The options of text files and sheets. The last two are not the user's: `labels_only` is for a sample sheet, and
#: `marks` holds a model's decimal marks.
_GRID_OPTIONS = "decimal", "header", "skip_rows", "n_rows", "totals", "na", "transpose", "labels_only", "marks"
_GENOTYPE_FILTERS = (
    "maf",
    "extract",
    "geno",
    "mind",
    "autosomes",
    "founders",
    "exclude_regions",
    "prune",
    "prune_window",
)
#: The endings of files of genotypes.
GENOTYPES = ".bed", ".pgen", ".vcf", ".vcf.gz", ".vcf.bgz", ".gvcf", ".gvcf.gz", ".bcf"
#: The files of variants and of samples that go with PLINK's calls, each under any of these endings.
COMPANIONS = {".bed": ([".bim"], [".fam"]), ".pgen": ([".pvar", ".pvar.zst", ".bim"], [".psam", ".fam"])}

GENOTYPE_FORMAT = Format(
    "genotypes",
    "genotypes.table:GenotypeTable",
    endings=GENOTYPES,
    options=(*_GENOTYPE_FILTERS, "keep", "remove"),
    reads_together=True,
)
ZIP = Format(
    "zip",
    "archive:read_zip",
    endings=(".zip",),
    options=(*_GRID_OPTIONS, "sep", "encoding", "sheet", "cell_range", "layer"),
    claims_start=lambda start: start.startswith(b"PK\x03\x04"),
)
_MATLAB = Format(
    "MATLAB",
    "matlab:read_matlab",
    signature=(b"MATLAB 5.0 MAT", b"MATLAB 7.0 MAT", b"MATLAB 7.3 MAT"),
    options=("sheet",),
)
_NETCDF = Format(
    "NetCDF",
    "grids.netcdf:read_netcdf",
    endings=(".nc", ".nc4", ".netcdf"),
    signature=(b"CDF\x01", b"CDF\x02", b"CDF\x05"),
    options=("sheet",),
)
#: It is told from images by the files' tags, and so has no row in `FORMATS`.
RASTER = Format("GeoTIFF", "grids.geotiff:read_rasters", reads_together=True)
_TEXT = Format("text", "tables.text:TextTable", endings=("",), options=(*_GRID_OPTIONS, "sep", "encoding"))
_WORD_VECTORS = Format("word vectors", "tables.word_vectors:WordVectors")

#: The first format to claim a file reads it. Images claim any folder, and text any file, so a new row goes above them.
FORMATS = (
    GENOTYPE_FORMAT,
    Format("Cell Ranger's output", "cells.readers:read_cell_ranger", claims_folder=cell_ranger_matrix),
    Format("AnnData in Zarr", "cells.readers:read_zarr", options=("layer",), claims_folder=_is_anndata_store),
    Format("Zarr", "arrays.zarr_store:read_zarr", options=("sheet",), claims_folder=is_zarr),
    Format("Parquet", "parquet_folder:read_folders", reads_together=True, claims_folder=parquet_files),
    Format(
        "images",
        "images.table:ImageTable",
        endings=IMAGE_ENDINGS,
        options=("resize",),
        reads_together=True,
        claims_folder=os.path.isdir,
    ),
    _NETCDF,
    Format(
        "HDF5",
        "cells.readers:read_hdf5",
        endings=(".h5ad", ".h5", ".hdf5", ".hdf", ".loom"),
        signature=b"\x89HDF",
        options=("layer", "sheet"),
    ),
    Format(".npy", "arrays.matrices:read_npy", endings=(".npy",), signature=b"\x93NUMPY"),
    Format(".npz", "arrays.matrices:read_npz", endings=(".npz",), options=("sheet",)),
    Format(
        "Matrix Market",
        "arrays.matrix_market:read_matrix_market",
        endings=(".mtx", ".mtx.gz", ".mm"),
        signature=b"%%MatrixMarket",
    ),
    Format("Parquet", "parquet_folder:read_parquet", endings=(".parquet", ".pq", ".parq"), signature=b"PAR1"),
    Format("Arrow", "tables.arrow:ArrowTable", endings=(".arrow", ".arrows", ".feather", ".ipc"), signature=b"ARROW1"),
    Format("Feather", "tables.arrow:ArrowTable", signature=b"FEA1"),
    Format("SPSS", "tables.packages:read_spss", endings=(".sav", ".zsav", ".por"), signature=(b"$FL2@", b"$FL3@")),
    Format("Stata", "tables.packages:read_stata", endings=(".dta",), signature=b"<stata_dta>"),
    Format("SAS", "tables.packages:read_sas", endings=(".sas7bdat", ".xpt"), signature=b"HEADER RECORD***"),
    Format("ARFF", "tables.packages:read_arff", endings=(".arff", ".arff.gz")),
    Format(
        "spreadsheet",
        "tables.excel:SheetTable",
        endings=(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
        options=(*_GRID_OPTIONS, "sheet", "cell_range"),
    ),
    _MATLAB,
    Format(
        "R data",
        "tables.r_data:read_r",
        endings=(".rds", ".rda", ".rdata"),
        options=("sheet",),
        claims_start=_R_START.match,
    ),
    Format(
        "JSON",
        "tables.json_records:RecordTable",
        endings=_compressed_too(".json", ".jsonl", ".ndjson"),
        options=("sheet", "na"),
        claims_start=_JSON_START.match,
    ),
    Format(
        "LIBSVM",
        "arrays.libsvm:read_libsvm",
        endings=_compressed_too(".libsvm", ".svm", ".svmlight"),
        claims_start=_starts_as_libsvm,
    ),
    ZIP,
    _TEXT,
)
#: What to do with files of these endings, which no reader takes.
REMEDIES = {
    (".bim", ".fam"): "Name the .bed file alone, and the other two are read with it.",
    (".pvar", ".pvar.zst", ".psam"): "Name the .pgen file alone, and the other two are read with it.",
    (".tbi", ".csi"): "It is an index. Name only the VCF or BCF files.",
    (".bgen", ".ped"): "Convert it first, with plink2 --make-bed.",
}


def format_of(path: Path, name: str, options: dict[str, Any]) -> Format:
    """The format of a folder, or that of a file: by its signature, or else its ending, or else its first bytes."""
    if path.is_dir():
        return next(form for form in FORMATS if form.claims_folder(str(path)))
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if not start:
        raise InputError(f"{name!r} is empty. Check that it was saved whole.")
    # A URL may end in the archive that holds the file, and its copy has the file's own name.
    file_name = path.name if isinstance(name, Url) else name
    if start.startswith(b"\x89HDF") and _NETCDF.claims(file_name):  # NetCDF-4 is HDF5 within
        return _NETCDF
    for form in FORMATS:
        if form.signature and start.startswith(form.signature):
            return form
    unpacked = _unpacked(path, start)
    refuse_foreign(unpacked, name)

    by_ending = next(form for form in FORMATS if not form.reads_together and form.claims(file_name))
    if by_ending is not _TEXT:
        return by_ending
    if file_name.lower().endswith(".mat") and is_binary(start):  # version 4 has no signature
        return _MATLAB
    for form in FORMATS:
        if form.claims_start(unpacked):
            return form
    if options.keys() <= {"n_rows"} and _holds_word_vectors(path, name, start):
        return _WORD_VECTORS
    return _TEXT


def _unpacked(path: Path, start: bytes) -> bytes:
    """A file's first bytes after any compression is undone."""
    if start.startswith(_COMPRESSION_SIGNATURES):
        from pcakit._formats.unpacking import unpacked_start

        with suppress(Exception):  # the reader will say what is wrong
            return unpacked_start(path, _START_BYTES)
    return start


def _holds_word_vectors(path: Path, name: str, start: bytes) -> bool:
    starts_with_sizes = re.match(rb"\d+ \d+ *\r?\n", start)
    has_likely_name = re.search(r"(?i)glove|\.(vec|gz|bz2|xz|zst)$", name)
    if not (starts_with_sizes or has_likely_name):
        return False
    # By name, as the readers are: they import this module.
    start_of = pkgutil.resolve_name("pcakit._formats.tables.word_vectors:start_of")
    return bool(start_of(path, name))
