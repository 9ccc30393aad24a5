"""A sample sheet joined to a table by row name."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from pcakit._base import DEFAULT_MEMORY, Floats, InputError, Positions, counted, listed, option
from pcakit._findings import Finding, note
from pcakit._sources import NO_COLUMNS, ColumnFinder, Part, Source, Table, Traits, distinct
from pcakit._sources.date_text import for_reading
from pcakit._wrappers.base import WrappedTable

#: The columns by which a sheet of genotyped samples names a sample's family, and the sample within it.
_FAMILY_KEYS = "FID", "#FID", "IID"


class LabelledTable(WrappedTable):
    """A table, and after its columns those of a sample sheet, found by row name."""

    def __init__(self, table: Table, sheet: Table, sheet_file: str, aliases: Mapping[str, str]) -> None:
        """`aliases` are other names by which the sheet may call the rows."""
        self._sheet_file = sheet_file
        self._sheet_table = sheet.copied()
        self._sheet_table.id_column = None
        frame = _as_frame(self._sheet_table)
        row_names = _row_names_of(table, sheet_file)
        if table.origin.field.has_families:
            row_names, frame = _with_families(table, row_names, frame)
        keys = _best_key_column(frame, row_names, aliases)
        absent = row_names.filter(~row_names.is_in(keys.implode()).fill_null(value=False)).to_list()
        if len(absent) == len(row_names):
            raise InputError(
                f"No column of {sheet_file!r} holds the data's row names, such as {listed(absent, 3)}. Add one."
            )
        repeated = keys.filter(keys.is_duplicated() & keys.is_in(row_names.implode())).unique().sort().to_list()
        if repeated:
            raise InputError(f"{sheet_file!r} has more than one row for {listed(repeated)}. Keep one for each.")
        #: The sheet's columns that become labels.
        self._sheet = frame.drop(keys.name)
        sheet_row_of = {key: row for row, key in enumerate(keys)}
        #: For each of the table's rows, its row in the sheet, or null.
        self._sheet_rows = pl.Series([sheet_row_of.get(name) for name in row_names], dtype=pl.Int64)
        notes = self._place_beside(table)
        if absent:
            message = f"{sheet_file!r} has no labels for {counted(len(absent), 'row')}: {listed(absent)}."
            notes.append(note("unlabelled-rows", message))
        self.added_notes = notes

    def _place_beside(self, table: Table) -> list[Finding]:
        """Puts the sheet's columns after those of this table. Returns any note on names that both have."""
        self.wrap(table)
        self.amend_origin(joins_sheet=True)
        self.labelled = True
        self.names, notes = distinct([*map(table.name, range(table.n_columns)), *self._sheet.columns])
        self.n_columns = len(self.names)
        return notes

    def around(self, inner: Table, rows: Positions | None = None) -> "LabelledTable":
        """The same sheet beside a table that was made from the inner one, and has these of its rows or all."""
        table = self.copied()
        table._place_beside(inner)
        if rows is not None:
            table._sheet_rows = self._sheet_rows.gather(rows)
        return table

    def adapted_to(self, traits: Traits, names: Sequence[str] | None) -> Table:
        table = self.around(self.inner.adapted_to(traits, names))
        table.id_column = self.id_column
        return table

    def advice_to_drop_row(self, row: int, n_rows: int) -> str:
        return self.inner.advice_to_drop_row(row, n_rows)

    def check_numeric(self, columns: Positions) -> None:
        self._refuse_sheet_columns(columns)
        self.inner.check_numeric(columns)

    def check_weights_column(self, column: int) -> None:
        self._refuse_sheet_columns(np.array([column]))
        self.inner.check_weights_column(column)

    def _refuse_sheet_columns(self, columns: Positions) -> None:
        joined = self._joined_columns(columns)
        if len(joined):
            raise InputError(
                f"{self.name(joined[0])!r} is a label from {self._sheet_file!r}. "
                "Only the data's own columns can be used."
            )

    def _joined_columns(self, columns: Positions) -> Positions:
        """The columns among these that come from the sheet."""
        return columns[columns >= self.inner.n_columns]

    def weights_in(self, column: int) -> Floats:
        return self.inner.weights_in(column)

    def numbers_in(self, columns: Positions) -> dict[int, Floats]:
        sheet_positions = ColumnFinder(self._sheet_table).positions
        column_of = {}  # by its position in the sheet's table
        for column in self._joined_columns(columns).tolist():
            name = self._sheet.columns[column - self.inner.n_columns]
            column_of[sheet_positions[name]] = column
        sheet_numbers = self._sheet_table.numbers_in(np.array(list(column_of), np.intp))
        joined_numbers = {
            column_of[position]: pl.Series(values).gather(self._sheet_rows).to_numpy()
            for position, values in sheet_numbers.items()
        }
        return self.inner.numbers_in(self._inner_columns(columns)) | joined_numbers

    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        return self.inner.source(columns, weights, memory)

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        """Yields the inner table's parts. Labels from the sheet come last, in whatever order they are asked for."""
        for part in self.inner.parts(columns, self._inner_columns(labels), memory):
            sheet_rows = self._sheet_rows.slice(part.first_row, part.source.n_rows)
            joined = [self._sheet_label(column, sheet_rows) for column in self._joined_columns(labels).tolist()]
            yield part._replace(labels=part.labels + joined)

    def _sheet_label(self, column: int, sheet_rows: pl.Series) -> pl.Series:
        series = self._sheet.to_series(column - self.inner.n_columns)
        return series.gather(sheet_rows).alias(self.name(column))


def _as_frame(sheet: Table) -> pl.DataFrame:
    """All of a table as a Polars frame."""
    parts = sheet.parts(NO_COLUMNS, np.arange(sheet.n_columns))
    return pl.concat(pl.DataFrame(part.labels) for part in parts)


def _row_names_of(table: Table, sheet_file: str) -> pl.Series:
    """All the rows' names as text. A table without any is refused."""
    runs = [part.row_names for part in table.parts(NO_COLUMNS)]
    if runs[0] is None:
        raise InputError(
            f"The data have no row names to find in {sheet_file!r}. Use a format with names, or set ",
            option("id_column"),
            ".",
        )
    if not isinstance(runs[0], pl.Series):  # a pandas index
        return for_reading(pl.Series([str(name) for run in runs for name in run], dtype=pl.String))
    row_names: pl.Series = pl.concat(runs)
    return row_names.cast(pl.String)


def _with_families(table: Table, row_names: pl.Series, sheet: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame]:
    """The rows' names and the sheet, made ready to match where a sample's id need only be unique in its family.

    If the sheet has a column of families beside IID, it loses that column. If the table's ids repeat, both sides then
    name a sample by its family and its id.
    """
    key_names = [name for name in sheet.columns if name in _FAMILY_KEYS]
    if len(key_names) != 2 or "IID" not in key_names:
        return row_names, sheet
    (family_key,) = set(key_names) - {"IID"}
    first_label = len(table.numeric())  # which is the family, if the table has one
    has_families = table.names is not None and "FID" in table.names[first_label:]
    (part,) = table.parts(NO_COLUMNS, np.array([first_label], np.intp) if has_families else NO_COLUMNS)
    full_ids = sheet[family_key].cast(pl.String) + " " + sheet["IID"].cast(pl.String)
    sheet = sheet.drop(family_key)
    if has_families and not row_names.is_unique().all():
        return part.labels[0] + " " + row_names, sheet.with_columns(full_ids.alias("IID"))
    return row_names, sheet


def _best_key_column(sheet: pl.DataFrame, row_names: pl.Series, aliases: Mapping[str, str]) -> pl.Series:
    """The column of the sheet that holds the most of the rows' names, as text and with aliases replaced."""
    candidates = [series.cast(pl.String) for series in sheet]
    if aliases:
        candidates = [series.replace(aliases) for series in candidates]
    return max(candidates, key=lambda series: row_names.is_in(series.implode()).sum())
