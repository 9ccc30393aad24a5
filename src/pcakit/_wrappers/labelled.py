"""A sample sheet joined to a table by row name."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from pcakit._base import DEFAULT_MEMORY, Floats, InputError, Positions, counted, listed, option
from pcakit._findings import Finding, note
from pcakit._sources import NO_COLUMNS, ColumnFinder, Part, Source, Table, Traits, distinct
from pcakit._wrappers.base import WrappedTable


class LabelledTable(WrappedTable):
    """A table, and after its columns those of a sample sheet, found by row name."""

    def __init__(self, table: Table, sheet: Table, sheet_file: str, aliases: Mapping[str, str]) -> None:
        """`aliases` are other names by which the sheet may call the rows."""
        sheet = sheet.copied()
        sheet.id_column = None
        self._file, self._sheet_table = sheet_file, sheet
        frame = pl.concat(pl.DataFrame(part.labels) for part in sheet.parts(NO_COLUMNS, np.arange(sheet.n_columns)))
        row_names = [part.row_names for part in table.parts(NO_COLUMNS)]
        if row_names[0] is None:
            raise InputError(
                f"The data have no row names to find in {sheet_file!r}. Use a format with names, or set ",
                option("id_column"),
                ".",
            )
        wanted = pl.concat(row_names).cast(pl.String)
        paired = (
            [name for name in frame.columns if name in ("FID", "#FID", "IID")]
            if table.origin.field.has_families
            else []
        )
        if len(paired) == 2 and "IID" in paired:  # a sample's id need only be unique in its family
            has_families = "FID" in (table.names or ())[len(table.numeric()) :]
            (part,) = table.parts(NO_COLUMNS, np.array([len(table.numeric())] * has_families, np.intp))
            family = min(paired)
            by_pair = frame[family].cast(pl.String) + " " + frame["IID"].cast(pl.String)
            frame = frame.drop(family)
            if has_families and not wanted.is_unique().all():
                wanted, frame = part.labels[0] + " " + wanted, frame.with_columns(by_pair.alias("IID"))
        candidates = [column.cast(pl.String) for column in frame]
        if aliases:
            candidates = [column.replace(aliases) for column in candidates]
        keys = max(candidates, key=lambda column: wanted.is_in(column.implode()).sum())
        absent = wanted.filter(~wanted.is_in(keys.implode()).fill_null(False)).to_list()
        if len(absent) == len(wanted):
            raise InputError(
                f"No column of {sheet_file!r} holds the data's row names, such as {listed(absent, 3)}. Add one."
            )
        if len(twice := keys.filter(keys.is_duplicated() & keys.is_in(wanted.implode())).unique().sort()):
            raise InputError(f"{sheet_file!r} has more than one row for {listed(twice.to_list())}. Keep one for each.")
        self._sheet = frame.drop(keys.name)
        row_of = {key: row for row, key in enumerate(keys)}
        self._rows = pl.Series([row_of.get(name) for name in wanted], dtype=pl.Int64)
        self.added_notes = self._beside(table)
        if absent:
            self.added_notes = [
                *self.added_notes,
                note(
                    "unlabelled-rows",
                    f"{sheet_file!r} has no labels for {counted(len(absent), 'row')}: {listed(absent)}.",
                ),
            ]

    def _beside(self, table: Table) -> list[Finding]:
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
        table._beside(inner)
        if rows is not None:
            table._rows = self._rows.gather(rows)
        return table

    def like(self, traits: Traits, names: Sequence[str] | None) -> Table:
        table = self.around(self.inner.like(traits, names))
        table.id_column = self.id_column
        return table

    def without_row(self, row: int, n_rows: int) -> str:
        return self.inner.without_row(row, n_rows)

    def check_numeric(self, columns: Positions) -> None:
        self._refuse_joined(columns)
        self.inner.check_numeric(columns)

    def check_weights_column(self, column: int) -> None:
        self._refuse_joined(np.array([column]))
        self.inner.check_weights_column(column)

    def weights_in(self, column: int) -> Floats:
        return self.inner.weights_in(column)

    def numbers_in(self, columns: Positions) -> dict[int, Floats]:
        n_own, in_sheet = self.inner.n_columns, ColumnFinder(self._sheet_table).positions
        joined = {in_sheet[self._sheet.columns[at - n_own]]: at for at in columns.tolist() if at >= n_own}
        found = self._sheet_table.numbers_in(np.array(list(joined), np.intp))
        by_row = {joined[at]: pl.Series(own).gather(self._rows).to_numpy() for at, own in found.items()}
        return self.inner.numbers_in(columns[columns < n_own]) | by_row

    def _refuse_joined(self, columns: Positions) -> None:
        if len(joined := columns[columns >= self.inner.n_columns]):
            raise InputError(
                f"{self.name(joined[0])!r} is a label from {self._file!r}. Only the data's own columns can be used."
            )

    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        return self.inner.source(columns, weights, memory)

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        n_own = self.inner.n_columns
        for part in self.inner.parts(columns, labels[labels < n_own], memory):
            rows = self._rows.slice(part.first_row, part.source.n_rows)
            joined = [
                self._sheet.to_series(int(at) - n_own).gather(rows).alias(self.name(at))
                for at in labels[labels >= n_own]
            ]
            yield part._replace(labels=part.labels + joined)
