"""The stages of `Request.open`, in their order. Most take the table and its `Opening` so far, and return both anew."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pcakit._base import InputError, Positions, option
from pcakit._findings import Finding, advise, decision, warning
from pcakit._formats.gap_codes import gap_codes, of_columns
from pcakit._formats.row_filters import with_rows
from pcakit._formats.scanning.files import Files
from pcakit._formats.scanning.opening import Opening
from pcakit._formats.scanning.settings import Settings
from pcakit._screening.orientation import reason_to_turn
from pcakit._screening.proteins import ProteinColumns, protein_columns
from pcakit._sources import ColumnFinder, Table
from pcakit._wrappers.recoded import RecodedTable, can_be_recoded, rated_columns


def read_right_way_up(settings: Settings) -> tuple[Table, Opening]:
    """Reads the data, and reads a file a second time if its columns turn out to be the observations."""
    table, opening = _read(settings, is_transposed=bool(settings.options.get("transpose")))
    # A frame is turned only when that is asked for, since its scores are expected to have its index.
    if settings.files is None:
        return table, opening
    is_shape_settled = settings.options.keys() & {"transpose", "pivot"} or settings.trained.get("pivot")
    if is_shape_settled:
        return table, opening
    turn = reason_to_turn(table, settings.files.first)
    if turn is None or (settings.as_is and not turn.is_by_format):
        return table, opening
    table, opening = _read(settings, is_transposed=True)
    return table, replace(opening, turn=turn)


def _read(settings: Settings, is_transposed: bool) -> tuple[Table, Opening]:
    """The table as its reader gives it, with its column of row names chosen."""
    if settings.cube is not None:
        return _shaped_table(settings, settings.cube), Opening()
    if settings.files is None:
        table = settings.frame.copied()
        opening = Opening(is_transposed=is_transposed)
    else:
        table = _read_files(settings, settings.files, is_transposed)
        opening = Opening(is_transposed=is_transposed, grids=table.origin.grids)

    id_column = settings.options.get("id_column")
    if id_column is not None:
        if not table.origin.field.takes_id_column:
            raise InputError(
                option("id_column"),
                f" does not apply to {table.origin.field.name}, whose rows have names. Leave it out.",
            )
        table.id_column = ColumnFinder(table).position_of(id_column, "id_column")
        opening = replace(opening, id_column=table.name(table.id_column))
    elif is_transposed and "id_column" in settings.trained:
        table.id_column = ColumnFinder(table).positions.get(settings.trained["id_column"], table.id_column)
    return table, opening


def _read_files(settings: Settings, files: Files, is_transposed: bool) -> Table:
    carried = {"na": settings.na, "transpose": is_transposed, "marks": settings.trained.get("decimal", {})}
    if settings.keeps_totals:
        carried["totals"] = False
    table = files.read(options=settings.given, carried=carried, trained=settings.trained, names=settings.names)
    table.amend_origin(files=files.paths)  # which tells screening to read it only once
    return table


def along_row_dims(settings: Settings, table: Table) -> Table:
    """Data with a shape, with a gap for each code. The options that change a flat table are refused."""
    for name in "transpose", "pivot", "ratings", "take", "n_rows":
        if settings.options.get(name):
            remedy = " Choose the rows' with " + option("dim") + ", and the variables with " + option("columns") + "."
            raise InputError(option(name), " is for a table, and these data have dimensions.", remedy)
    if settings.cube is not None or not settings.na:
        return table
    with_codes = _shaped_table(settings, table.origin.whole)
    with_codes.notes = table.notes
    return with_codes


def _shaped_table(settings: Settings, cube: Any) -> Table:
    from pcakit._shapes.table import ShapedTable

    return ShapedTable(cube, settings.row_dims, gap_codes(settings.na))


def find_proteins(settings: Settings, table: Table, opening: Opening) -> ProteinColumns | None:
    """The columns of MaxQuant's or DIA-NN's table, if this is one and is to be read as such."""
    if not opening.is_transposed or settings.as_is:
        return None
    was_only_turned = settings.trained.get("transpose") and "proteins" not in settings.trained
    if was_only_turned:
        return None
    return protein_columns(table)


def trim(settings: Settings, table: Table, opening: Opening) -> tuple[Table, Opening]:
    """Keeps the columns that `take` names and the first `n_rows` rows, with gaps for the whole table's codes."""
    columns = None
    if "take" in settings.options:
        taken = _taken_columns(settings, table, opening)
        left_out = [table.name(column) for column in range(table.n_columns) if column not in taken]
        opening = replace(opening, left_out=left_out)
        columns = np.array(sorted(taken), np.intp)
    return _trimmed(settings, table, columns, n_grids=len(opening.grids)), opening


def _taken_columns(settings: Settings, table: Table, opening: Opening) -> set[int]:
    """The columns that `take` names, and the column of row names."""
    taken = set(ColumnFinder(table).matching(settings.options["take"], "take"))
    if table.id_column is not None:
        taken.add(table.id_column)
        return taken
    first_names_variables = opening.is_transposed and table.names and 0 not in table.numeric()
    if first_names_variables or opening.turn is not None:
        taken.add(0)
    return taken


def _trimmed(settings: Settings, table: Table, columns: Positions | None, n_grids: int) -> Table:
    """These columns, or all for None, of the first rows, with gaps for the whole table's codes.

    `n_grids` of the files are text or sheets, whose readers have seen to the rows and the codes already.
    """
    if settings.files is None:
        return _trimmed_frame(settings, table, columns)
    paths = settings.files.paths
    n_rows = settings.options.get("n_rows")
    needs_gaps = settings.given.get("na") or (settings.na and can_be_recoded(table))
    codes = settings.na if needs_gaps and n_grids < len(paths) else ()
    is_one_grid = n_grids == len(paths) == 1
    has_right_rows = n_rows is None or is_one_grid
    if columns is None and not codes and has_right_rows:
        return table
    from pcakit._formats.stacking import part_of

    if columns is None:
        columns = np.arange(table.n_columns)
    return part_of(table, paths[0], columns=columns, n_rows=n_rows, na=codes)


def _trimmed_frame(settings: Settings, table: Table, columns: Positions | None) -> Table:
    n_rows = settings.options.get("n_rows")
    if columns is not None or n_rows is not None:
        table = _part_of_frame(table, columns, n_rows)
    if not settings.na:
        return table
    return _with_gaps(table, dict.fromkeys(table.numeric().tolist(), settings.na))


def _part_of_frame(table: Table, columns: Positions | None, n_rows: int | None) -> Table:
    from pcakit._sources.frame import FrameTable

    if columns is None:
        columns = np.arange(table.n_columns)
    if isinstance(table, FrameTable):
        return table.subtable(columns, n_rows)
    from pcakit._formats.stacking import part_of

    return part_of(table, "The frame", columns=columns, n_rows=n_rows, na=())


def reshape(settings: Settings, table: Table, opening: Opening) -> tuple[Table, Opening]:
    """Pivots or transposes the table if it needs that. Answers in words are turned into numbers first."""
    pivot = settings.given_or_trained("pivot")
    if pivot and ("pivot" in settings.options or set(pivot) <= set(table.names or ())):
        from pcakit._wrappers.pivoted import pivoted

        value_column = None if settings.names is None else pivot[-1:]
        table, opening = _code_ratings(settings, table, opening, needed=value_column)
        return pivoted(table, pivot, settings.names or ()), replace(opening, pivot=pivot)
    if opening.is_transposed:
        return _transpose(settings, table, opening)
    return _code_ratings(settings, table, opening, needed=settings.names)


def _transpose(settings: Settings, table: Table, opening: Opening) -> tuple[Table, Opening]:
    from pcakit._formats.scanning.transposing import transposed

    left_out = set() if "take" in settings.options else set(settings.trained.get("left_out", ()))
    has_preamble = opening.turn is not None and opening.turn.is_by_format
    file = "The frame" if settings.files is None else settings.files.first
    coded, opening = _code_ratings(settings, table, opening, needed=None)
    turned = transposed(coded, file, left_out=left_out, has_preamble=has_preamble)
    observations = set() if turned.index is None else set(turned.index)
    annotation = [name for name in table.names or () if name not in observations]
    return turned, replace(opening, annotation=annotation, n_variables=len(turned.numeric()))


def _code_ratings(
    settings: Settings, table: Table, opening: Opening, needed: Sequence[str] | None
) -> tuple[Table, Opening]:
    """Turns the answers that `ratings` lists into 1, 2, … `needed` are the columns that a model reads."""
    ratings = settings.given_or_trained("ratings")
    if not ratings:
        return table, opening
    table.amend_origin(na=settings.na)
    if "ratings" not in settings.options and not needed:
        needed = ()
    rated = rated_columns(table, ratings, needed)
    opening = replace(opening, ratings=ratings, rated=[table.name(column) for column in rated])
    if rated:
        table = RecodedTable(table, {}, ratings, rated)
    return table, opening


def reshape_proteins(
    settings: Settings, table: Table, opening: Opening, columns: ProteinColumns
) -> tuple[Table, Opening]:
    """Turns MaxQuant's or DIA-NN's table into runs by protein groups. Here `take` names the runs' columns."""
    from pcakit._formats.scanning.proteins import Asked, by_run

    taken = None
    if "take" in settings.options:
        taken = ColumnFinder(table).matching(settings.options["take"], "take")
    has_chosen_ids = "id_column" in settings.options or "id_column" in settings.trained
    if has_chosen_ids and table.id_column is not None:
        columns = columns._replace(id_column=table.id_column)
    headings = list(table.names or ())
    table = _trimmed(settings, table, columns=None, n_grids=0)

    measure = settings.trained.get("proteins")
    asked = Asked(taken=taken, measure=measure, groups=settings.names if measure else None)
    file = "the frame" if settings.files is None else settings.files.first
    runs = by_run(table, columns, asked, file)
    return runs.table, replace(opening, annotation=headings, protein_measure=runs.measure, row_aliases=runs.aliases)


def mark_gaps(settings: Settings, table: Table, opening: Opening) -> tuple[Table, Opening]:
    """Puts gaps for the codes of single columns, and for zeros where a preset or a model takes those as missing."""
    codes = _codes_by_column(settings, table)
    # A model remembers each column by its name.
    spelled = [f"{table.name(column)}={code}" for column in codes for code in codes[column]]
    with_zeros = _columns_whose_zeros_are_gaps(settings, table, opening)
    for column in with_zeros:
        codes.setdefault(column, []).append("0")
    opening = replace(opening, na=(*settings.na, *dict.fromkeys(spelled)), zeros_are_gaps=bool(with_zeros))
    return _with_gaps(table, codes), opening


def _codes_by_column(settings: Settings, table: Table) -> dict[int, list[str]]:
    """The model's and then the user's codes for gaps in single columns."""
    finder = ColumnFinder(table)
    codes: dict[int, list[str]] = {}
    for name, code in of_columns(settings.trained.get("na", ())):
        if name in finder.positions:
            codes.setdefault(finder.positions[name], []).append(code)
    for columns, code in of_columns(settings.options.get("na", ())):
        for column in finder.matching([columns], "na"):
            codes.setdefault(column, []).append(code)
    return codes


def _columns_whose_zeros_are_gaps(settings: Settings, table: Table, opening: Opening) -> list[int]:
    names = settings.zeros_are_gaps_in
    is_plain_table_of_proteins = "proteins" in settings.trained and opening.protein_measure is None
    if settings.trained.get("zeros_are_gaps") or is_plain_table_of_proteins:
        if settings.names is None or table.names is None:
            return list(table.numeric().tolist())
        names = settings.names
    if not names:
        return []
    positions = ColumnFinder(table).positions
    return [positions[name] for name in names if name in positions]


def _with_gaps(table: Table, codes: Mapping[int, Sequence[str]]) -> Table:
    """The table with a gap wherever a column holds one of its codes that is a number."""
    gaps = {column: numbers for column, texts in codes.items() if len(numbers := gap_codes(texts))}
    if not gaps:
        return table
    if not can_be_recoded(table):
        raise InputError(option("na"), " for some columns is only for a dense table. Leave it out.")
    return RecodedTable(table, gaps, (), ())


def filter_rows(settings: Settings, table: Table, opening: Opening) -> tuple[Table, Opening]:
    """Applies `keep` and `remove`, and leaves out totals, unless the reader filters its rows itself."""
    table.amend_origin(files=() if settings.files is None else settings.files.paths)
    if table.origin.field.filters_rows:
        return table, opening
    lists: dict[str, Sequence[str]] = {
        name: settings.options[name] for name in ("keep", "remove") if name in settings.options
    }
    drops_totals = settings.seeks_totals and not settings.keeps_totals
    table = with_rows(table, lists, drops_totals, settings.spared)
    return table, replace(opening, has_totals=table.origin.totals is not None)


def describe_orientation(settings: Settings, opening: Opening) -> list[Finding]:
    """Tells the user that a file was transposed unasked, or that it probably should be."""
    if opening.turn is not None:
        message = f"Read as {opening.turn.kind}, whose columns are the observations."
        return [decision("turned", message, advise("To analyse its rows, use", transpose=False))]
    if settings.files is None or opening.is_transposed or "labels" in settings.options:
        return []
    if _is_cell_ranger_matrix(settings.files.paths[0]):
        message = "Cell Ranger's matrix has a row for each gene. To analyse the cells, give its folder."
        return [warning("genes-in-rows", message)]
    return []


def _is_cell_ranger_matrix(file: str) -> bool:
    return bool(re.search(r"matrix\.mtx(\.gz)?$", file)) and any(Path(file).parent.glob("*barcodes.tsv*"))


def join_sample_sheet(settings: Settings, table: Table, opening: Opening) -> Table:
    """Adds the columns of any sample sheet as labels."""
    sheet = settings.sheet
    if sheet is None:
        return table
    from pcakit._wrappers.labelled import LabelledTable

    return LabelledTable(table, sheet.read_sheet(settings.na), sheet.first, opening.row_aliases)
