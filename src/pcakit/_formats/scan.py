"""`scan`: from paths and reading options to a table."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pcakit._base import InputError
from pcakit._findings import advising_for
from pcakit._formats.paths import PathLike
from pcakit._formats.request import Request
from pcakit._formats.scanning.files import Files
from pcakit._libraries import naming_absent_libraries
from pcakit._options.clashes import FRAME, Situation, refuse_clashes
from pcakit._options.table import OPTIONS, checked
from pcakit._sources import Columns, Table, as_table


@naming_absent_libraries
def scan(
    path_or_paths: Any,
    *,
    transpose: bool | None = None,
    pivot: Sequence[str | Sequence[str]] | str | None = None,
    ratings: Sequence[str] | str | None = None,
    labels: PathLike | None = None,
    id_column: str | int | None = None,
    take: Columns | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    n_rows: int | None = None,
    totals: bool | None = None,
    na: str | float | Iterable[str | float] | Mapping[str, Any] | None = None,
    sheet: str | int | None = None,
    cell_range: str | None = None,
    layer: str | None = None,
    maf: float | None = None,
    extract: PathLike | None = None,
    resize: str | int | tuple[int, int] | None = None,
    keep: PathLike | Iterable[PathLike | int] | None = None,
    remove: PathLike | Iterable[PathLike | int] | None = None,
    geno: float | None = None,
    mind: float | None = None,
    autosomes: bool | int | None = None,
    founders: bool | None = None,
    exclude_regions: PathLike | Iterable[PathLike] | None = None,
    prune: float | None = None,
    prune_window: int | str | None = None,
) -> Table:
    """Open a file or a frame for `fit` or `Model.transform`, which then stream it. `fit(path)` is `fit(scan(path))`.

    Whatever is not given is worked out from the file. The result is only for passing on: it has no public
    attributes.

    Parameters
    ----------
    path_or_paths : path, fsspec URL, glob pattern, "-" for standard input, or several; or a frame
        Text (also compressed), Excel, JSON, Parquet or a folder of it, Arrow, SPSS, Stata, SAS, ARFF, R, MATLAB,
        LIBSVM, .npy, .npz, Zarr, HDF5 or Matrix Market, or a zip of one table; PLINK's .bed or .pgen, VCF or BCF; an
        .h5ad, a .loom, or Cell Ranger's folder or .h5; NetCDF or GeoTIFF; or a folder of images. Several files are one
        table, matched by column name. But files of genotypes are a cohort's chromosomes, grids are joined along time,
        and rasters are one scene's bands.
    transpose : bool, optional
        Whether the table has a column for each observation. By default the files of featureCounts, GEO, GCT and
        QIIME do, and others whose rows are named as genes or wavelengths.
    pivot : (row, column, value), optional
        Turn a long table into a wide one. These columns name the rows, name the variables, and hold the values.
        `row` may be a list.
    ratings : sequence of str, optional
        Ordered answers, from lowest to highest, which become 1, 2, … in every column that holds them.
    labels : path, optional
        A sample sheet, whose columns are joined on by row name.
    id_column : name or 0-based position, optional
        The file's column of row names.
    take : name, range, pattern or position, or several, optional
        The file's own columns to read, such as "LFQ *", before any transposing. The row names stay.
    sep, decimal, encoding : str, optional
        The separator (" " for any run of blanks), the decimal mark, and the text encoding.
    header : bool, optional
        Whether the table's first row names its columns.
    skip_rows : int, optional
        How many lines lie above the table.
    n_rows : int, optional
        End the table after this many rows.
    totals : bool, optional
        By default a row is left out if it sums up others. False keeps every row, and True drops a file's last.
    na : str, number, several or dict, optional
        More ways in which the file writes a missing value, such as "n.d." or -999. A dict gives numbers that are codes
        in some columns alone, as in {"q1:q5": 9}.
    sheet : str or int, optional
        A spreadsheet's sheet, by name or by its number from 1; or the name of a table in any other file that holds
        several.
    cell_range : str, optional
        The part of a sheet to read, such as "B3:F40".
    layer : str, optional
        The layer of an .h5ad to read in place of X. A model remembers it.
    maf : float, optional
        Leave out the variants whose minor allele is rarer than this.
    extract : path, optional
        Keep only the variants whose ids this file lists.
    resize : "WIDTHxHEIGHT", (width, height) or one number for both, optional
        Stretch every image to this size.
    keep, remove : row names, or a file of them, optional
        Read only these rows, or all but these. A file has one on each line, or PLINK's FID and IID.
    geno, mind : float, optional
        Leave out the variants, and the samples, that miss more than this share of their calls.
    autosomes : bool or int, optional
        Keep only chromosomes 1 to 22, or 1 to this number. By default a fit leaves out just the sex chromosomes and
        organelles, and False keeps those too.
    founders : bool, optional
        Judge `maf` and `prune` on the samples that have no parent listed, as plink2 does. All samples are fitted.
    exclude_regions : "CHROMOSOME:START-END", a file of regions, or several, optional
        Leave out the variants in these regions, both ends included.
    prune, prune_window : float, and int or str, optional
        For a fit, thin the variants until no two within the window have an r² above `prune`. The window is a count
        of variants, by default 200, or a length such as "500kb".

    Examples
    --------
    >>> import pcakit
    >>> pcakit.fit(pcakit.scan("examples/wine.csv", na=-999), 2).n_samples
    178
    """
    options = checked({name: value for name, value in locals().items() if name in OPTIONS and value is not None})
    if hasattr(type(path_or_paths), "columns"):
        return _scan_frame(as_table(path_or_paths), options)
    if hasattr(path_or_paths, "shape") and np.ndim(path_or_paths) != 1:
        raise InputError("scan takes files or a frame. Pass an array to fit itself, or make a frame of it.")
    return _scan_files(path_or_paths, options)


def _scan_frame(frame: Table, options: dict[str, Any]) -> Table:
    situation: Situation = {**options, frame.origin.holder: True}
    refuse_clashes(situation)
    if frame.origin.holder != FRAME:  # such as Dask's
        return frame
    with advising_for(situation):
        return Request(files=None, frame=frame, options=options).open()


def _scan_files(path_or_paths: Any, options: dict[str, Any]) -> Table:
    refuse_clashes(options)
    with advising_for(options):
        paths = [path_or_paths] if isinstance(path_or_paths, str | os.PathLike) else list(path_or_paths)
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            raise InputError("scan takes files or one frame. Join several frames first, as with pandas.concat.")
        return Request(files=Files.of(paths), frame=None, options=options).open()
