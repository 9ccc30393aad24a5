"""Every format that can be read, in one table. A reader is imported only when a file needs it."""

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
from pcakit._formats.parquet_parts import IMAGES, parquet_files
from pcakit._sources import Table


class Format(NamedTuple):
    name: str
    #: "module:function" in this package. It takes a path and the name to call it by, or all the files `together`.
    reader: str
    endings: tuple[str, ...] = ()
    signature: bytes | tuple[bytes, ...] | None = None  # which counts for more than the ending
    options: tuple[str, ...] = ()  # of `scan`, which the reader takes as keywords
    together: bool = False
    owns_folder: Callable[[str], object] = lambda folder: False
    #: Whether these first bytes, once unpacked, are its own. It is asked of files that would otherwise be text.
    owns_start: Callable[[bytes], object] = lambda start: False

    def claims(self, file: str) -> bool:
        return bool(self.owns_folder(file)) if os.path.isdir(file) else file.lower().endswith(self.endings)

    def check(self, name: str, given: dict[str, Any]) -> None:
        if "labels_only" not in given and (
            unused := sorted(set(given) - {*self.options, "n_rows", "na", "keep", "remove"})
        ):
            raise InputError(
                option(unused[0]), f" does not apply to {name!r}, which is read as {self.name}. Leave it out."
            )

    def read(self, *where: Any, **given: Any) -> Table:
        reader: Callable[..., Table] = pkgutil.resolve_name(f"pcakit._formats.{self.reader}")
        return reader(*where, **{option: given[option] for option in self.options if option in given})


def _holds_matrix(folder: str) -> bool:
    return any(re.fullmatch(r"(?!\.).*matrix\.mtx(\.gz)?", name) for name in os.listdir(folder))


def matrix_folder(folder: str) -> str | None:
    """The folder itself if it holds Cell Ranger's matrix, or where its `outs` folder keeps the filtered one."""
    inside = ("filtered_feature_bc_matrix", "sample_filtered_feature_bc_matrix")
    places = [folder, *(os.path.join(folder, *outs, own) for outs in ((), ("outs",)) for own in inside)]
    found = (own if os.path.isdir(own) and _holds_matrix(own) else f"{own}.h5" for own in places)
    return next((own for own in found if os.path.exists(own) and own != f"{folder}.h5"), None)


def is_zarr(folder: str) -> bool:
    return any(Path(folder, mark).exists() for mark in ZARR_MARKS)


def is_anndata_store(folder: str) -> bool:
    return is_zarr(folder) and all(Path(folder, own).is_dir() for own in ("obs", "var"))


def _starts_as_libsvm(start: bytes) -> bool:
    """Each whole line is a target and then pairs, and some line has several."""
    if b":" not in start:
        return False
    lines = [line.partition(b"#")[0].rstrip() for line in start.removeprefix(b"\xef\xbb\xbf").splitlines()]
    if len(start) == _START_BYTES:
        lines[-1] = lines[-1].rpartition(b" ")[0]
    return all(map(_PAIRS.fullmatch, lines)) and any(line.count(b":") > 1 for line in lines)


def _compressed_too(*endings: str) -> tuple[str, ...]:
    return tuple(ending + packing for ending in endings for packing in ("", ".gz", ".bz2", ".xz", ".zst"))


_START_BYTES = 4096
_COMPRESSED = b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"
_PAIRS = re.compile(rb" ?[-+.,\deE]*(\s+(qid|0|[1-9]\d*):[-+.\deE]*|\s+\d+$|\s+qid$)*")
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
_R_START = re.compile(rb"RD[XAB][23]\r?\n|X\n\0\0\0[\x02\x03]")
_MATLAB_SIGNATURES = b"MATLAB 5.0 MAT", b"MATLAB 7.0 MAT", b"MATLAB 7.3 MAT"
ZARR_MARKS = "zarr.json", ".zarray", ".zgroup"
_PARQUET = ".parquet", ".pq", ".parq"
_GRID = "decimal", "header", "skip_rows", "n_rows", "totals", "na", "transpose", "labels_only", "marks"
_HDF5 = ".h5ad", ".h5", ".hdf5", ".hdf", ".loom"
_SHEETS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
GENOTYPES = ".bed", ".pgen", ".vcf", ".vcf.gz", ".vcf.bgz", ".gvcf", ".gvcf.gz", ".bcf"
#: The files of variants and of samples that go with PLINK's calls, each under any of these endings.
COMPANIONS = {".bed": ([".bim"], [".fam"]), ".pgen": ([".pvar", ".pvar.zst", ".bim"], [".psam", ".fam"])}
_QUALITY = "maf", "extract", "geno", "mind", "autosomes", "founders", "exclude_regions", "prune", "prune_window"
OF_GENOTYPES = Format(
    "genotypes", "genotypes.table:GenotypeTable", GENOTYPES, None, (*_QUALITY, "keep", "remove"), together=True
)
ZIP = Format(
    "zip",
    "archive:read_zip",
    (".zip",),
    options=(*_GRID, "sep", "encoding", "sheet", "cell_range", "layer"),
    owns_start=lambda start: start.startswith(b"PK\x03\x04"),
)
_MATLAB = Format("MATLAB", "matlab:read_matlab", signature=_MATLAB_SIGNATURES, options=("sheet",))
_TEXT = Format("text", "tables.text:TextTable", ("",), options=(*_GRID, "sep", "encoding"))
#: The first to claim a file reads it.
FORMATS = (
    OF_GENOTYPES,
    Format("Cell Ranger's output", "cells.table:read_cell_ranger", owns_folder=matrix_folder),
    Format("AnnData in Zarr", "cells.table:read_zarr", options=("layer",), owns_folder=is_anndata_store),
    Format("Zarr", "arrays.zarr_store:read_zarr", options=("sheet",), owns_folder=is_zarr),
    Format("Parquet", "parquet_folder:read_folders", together=True, owns_folder=parquet_files),
    Format("images", "images.table:ImageTable", IMAGES, None, ("resize",), together=True, owns_folder=os.path.isdir),
    Format("HDF5", "cells.table:read_hdf5", _HDF5, b"\x89HDF", ("layer", "sheet")),
    Format(".npy", "arrays.matrices:read_npy", (".npy",), b"\x93NUMPY"),
    Format(".npz", "arrays.matrices:read_npz", (".npz",), options=("sheet",)),
    Format("Matrix Market", "arrays.matrix_market:read_matrix_market", (".mtx", ".mtx.gz", ".mm"), b"%%MatrixMarket"),
    Format("Parquet", "parquet_folder:read_parquet", _PARQUET, b"PAR1"),
    Format("Arrow", "tables.arrow:ArrowTable", (".arrow", ".arrows", ".feather", ".ipc"), b"ARROW1"),
    Format("Feather", "tables.arrow:ArrowTable", signature=b"FEA1"),
    Format("SPSS", "tables.packages:read_spss", (".sav", ".zsav", ".por"), (b"$FL2@", b"$FL3@")),
    Format("Stata", "tables.packages:read_stata", (".dta",), b"<stata_dta>"),
    Format("SAS", "tables.packages:read_sas", (".sas7bdat", ".xpt"), b"HEADER RECORD***"),
    Format("ARFF", "tables.packages:read_arff", (".arff", ".arff.gz")),
    Format("spreadsheet", "tables.excel:SheetTable", _SHEETS, options=(*_GRID, "sheet", "cell_range")),
    _MATLAB,
    Format("R data", "tables.r_data:read_r", (".rds", ".rda", ".rdata"), options=("sheet",), owns_start=_R_START.match),
    Format(
        "JSON",
        "tables.json_records:RecordTable",
        _compressed_too(".json", ".jsonl", ".ndjson"),
        options=("sheet", "na"),
        owns_start=_JSON_START.match,
    ),
    Format(
        "LIBSVM",
        "arrays.libsvm:read_libsvm",
        _compressed_too(".libsvm", ".svm", ".svmlight"),
        owns_start=_starts_as_libsvm,
    ),
    ZIP,
    _TEXT,
)
_WORD_VECTORS = Format("word vectors", "tables.word_vectors:WordVectors")
#: What to do with files that no reader takes.
REMEDIES = {
    (".bim", ".fam"): "Name the .bed file alone, and the other two are read with it.",
    (".pvar", ".pvar.zst", ".psam"): "Name the .pgen file alone, and the other two are read with it.",
    (".tbi", ".csi"): "It is an index. Name only the VCF or BCF files.",
    (".bgen", ".ped"): "Convert it first, with plink2 --make-bed.",
}


def _unpacked(path: Path, start: bytes) -> bytes:
    if start.startswith(_COMPRESSED):
        from pcakit._formats.unpacking import unpacked_start

        with suppress(Exception):  # the reader will say what is wrong
            return unpacked_start(path, _START_BYTES)
    return start


def format_of(path: Path, name: str, given: dict[str, Any]) -> Format:
    if path.is_dir():
        return next(kind for kind in FORMATS if kind.owns_folder(str(path)))
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if not start:
        raise InputError(f"{name!r} is empty. Check that it was saved whole.")
    for kind in FORMATS:
        if kind.signature and start.startswith(kind.signature):
            return kind
    unpacked = _unpacked(path, start)
    refuse_foreign(unpacked, name)
    # A URL may end in the archive that holds the file, and its copy has the file's own name.
    own_name = path.name if isinstance(name, Url) else name
    kind = next(kind for kind in FORMATS if not kind.together and kind.claims(own_name))
    if kind is _TEXT and own_name.lower().endswith(".mat") and is_binary(start):  # version 4 has no signature
        return _MATLAB
    if kind is _TEXT:
        kind = next((other for other in FORMATS if other.owns_start(unpacked)), _TEXT)
    may_be_words = re.match(rb"\d+ \d+ *\r?\n", start) or re.search(r"(?i)glove|\.(vec|gz|bz2|xz|zst)$", name)
    if kind is _TEXT and may_be_words and given.keys() <= {"n_rows"}:
        is_words = pkgutil.resolve_name("pcakit._formats.tables.word_vectors:start_of")(path, name)
        return _WORD_VECTORS if is_words else kind
    return kind
