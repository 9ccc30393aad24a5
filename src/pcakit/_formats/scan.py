"""`scan`: from paths and reading options to a table."""

import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pcakit._base import InputError, NoRowsError
from pcakit._formats.options import reading_options
from pcakit._formats.paths import PathLike, expand
from pcakit._formats.registry import FORMATS, REMEDIES
from pcakit._sources import ColumnFinder, Table
from pcakit._sources.disk import writing_temporary

_OF_ANY_FORMAT = "path_or_paths", "transpose", "labels", "id_column"


def scan(
    path_or_paths: PathLike | Iterable[PathLike],
    *,
    transpose: bool = False,
    labels: PathLike | None = None,
    id_column: str | int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    na: str | float | Iterable[str | float] | None = None,
    sheet: str | int | None = None,
    cell_range: str | None = None,
    layer: str | None = None,
    maf: float | None = None,
    extract: PathLike | None = None,
    resize: str | int | tuple[int, int] | None = None,
) -> Table:
    """Open a file for `fit` or `Model.transform`, which then stream it. `fit(path)` is `fit(scan(path))`.

    Whatever is not given is worked out from the file. The result is only for passing on: it has no public
    attributes.

    Parameters
    ----------
    path_or_paths : path, glob pattern, "-" for standard input, or several
        Text (also compressed), Excel, Parquet, Arrow, .npy, .npz or Matrix Market; a PLINK .bed; an .h5ad, or
        Cell Ranger's folder or .h5; or a folder of images. Several files are one table, matched by column
        name, but several .bed files are the chromosomes of one cohort.
    transpose : bool
        The file has a column for each observation, as a genes-by-samples table does.
    labels : path, optional
        A sample sheet, whose columns are joined on by row name.
    id_column : name or 0-based position, optional
        The file's column of row names.
    sep, decimal, encoding : str, optional
        The separator (" " for any run of blanks), the decimal mark, and the text encoding.
    header : bool, optional
        Whether the table's first row names its columns.
    skip_rows : int, optional
        How many lines lie above the table.
    na : str, number or several, optional
        More ways in which the file writes a gap, such as "n.d." or -999.
    sheet : str or int, optional
        A spreadsheet's sheet, by name or by its number from 1; or the name of an array in an .npz file.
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

    Examples
    --------
    >>> import pcakit
    >>> pcakit.fit(pcakit.scan("examples/wine.csv", na=-999), 2).n_samples
    178
    """
    given = reading_options(**{name: value for name, value in locals().items() if name not in _OF_ANY_FORMAT})
    files = expand([path_or_paths] if isinstance(path_or_paths, str | os.PathLike) else list(path_or_paths))
    whole = _open_together(files, given)
    opened = _open_all(files, given) if whole is None else {files[0]: whole}
    tables = list(opened.values())
    table = tables[0]
    if len(tables) > 1:
        from pcakit._formats.stacked import stacked

        table = stacked(tables, list(opened))
    if id_column is not None:
        if table.kind in ("genotypes", "images"):
            raise InputError(f"id_column= does not apply to {table.kind}, whose rows have names. Leave it out.")
        table.id_column = ColumnFinder(table).one(id_column, "id_column")
    if transpose:
        from pcakit._formats.transposed import transposed

        table = transposed(table, files[0])
    if labels is not None:
        from pcakit._formats.sample_sheet import LabelledTable

        sheet_file = expand([labels])[0]
        table = LabelledTable(table, _open(sheet_file, {"labels_only": True, "na": given.get("na", ())}), sheet_file)
        files.append(sheet_file)
    elif not transpose and re.search(r"matrix\.mtx(\.gz)?$", files[0]) and _has_barcodes(files[0]):
        table.notes = [
            *table.notes,
            "Cell Ranger's matrix has a row for each gene. To analyse the cells, give its folder.",
        ]
    table.files, table.na = files, given.get("na", ())
    return table


def _has_barcodes(matrix: str) -> bool:
    return any(Path(matrix).parent.glob("*barcodes.tsv*"))


def _open_together(files: list[str], given: dict[str, Any]) -> Table | None:
    """The formats that make one table of many files."""
    for endings, remedy in REMEDIES.items():
        if found := [file for file in files if file.lower().endswith(endings)]:
            raise InputError(f"{found[0]!r} cannot be read by itself. {remedy}")
    for kind in FORMATS:
        if kind.together and (found := list(filter(kind.claims, files))):
            table = kind.read(files, **given)  # first, since a folder may turn out to hold no images
            kind.check(found[0], given)
            return table
    return None


def _open_all(files: list[str], given: dict[str, Any]) -> dict[str, Table]:
    """Without any that hold only a header, as the empty parts of a larger export do."""
    opened = {}
    for file in files:
        try:
            opened[file] = _open(file, given)
        except NoRowsError:
            if file == files[-1] and not opened:
                raise
    return opened


def _open(file: str, given: dict[str, Any]) -> Table:
    if file != "-" and os.path.isfile(file):
        return _read(Path(file), file, given)
    # A pipe can be read only once, so its bytes are kept until the table goes.
    spool = tempfile.NamedTemporaryFile(prefix="pcakit-")  # noqa: SIM115
    try:
        with open(file, "rb") if file != "-" else nullcontext(sys.stdin.buffer) as pipe, writing_temporary():
            shutil.copyfileobj(pipe, spool, 1 << 22)
            spool.flush()
        table = _read(Path(spool.name), "standard input" if file == "-" else file, given)
    except BaseException:
        spool.close()
        raise
    weakref.finalize(table, spool.close)
    return table


def _read(path: Path, name: str, given: dict[str, Any]) -> Table:
    with path.open("rb") as file:
        start = file.read(16)
    if not start:
        raise InputError(f"{name!r} is empty. Check that it was saved whole.")
    by_content = [kind for kind in FORMATS if kind.signature and start.startswith(kind.signature)]
    kind = next(iter(by_content or (kind for kind in FORMATS if not kind.together and kind.claims(name))))
    kind.check(name, given)
    return kind.read(path, name, **given)
