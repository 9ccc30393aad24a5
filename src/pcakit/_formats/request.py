"""From files or a frame, and the options of `scan`, to a table.

The table keeps its request, so that a fit or a model can repeat it in its own way.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pcakit._base import InputError, Positions, option
from pcakit._findings import Finding, advise, decision, warning
from pcakit._formats.gap_codes import gap_codes, of_columns, of_whole_table
from pcakit._formats.opening import Files
from pcakit._formats.row_filters import with_rows
from pcakit._screening.orientation import Turn, reason_to_turn
from pcakit._screening.proteins import ProteinColumns, protein_columns
from pcakit._sources import ColumnFinder, Table
from pcakit._sources.origin import Grid
from pcakit._wrappers.recoded import RecodedTable, can_be_recoded, rated_columns

#: The options that act on the table that a reader gives. The others are the reader's own.
_AFTER_READING = "transpose", "labels", "id_column", "take", "pivot", "ratings"


@dataclass
class Request:
    #: One of these is None.
    files: Files | None
    frame: Any
    #: Those of `scan` that were given.
    options: dict[str, Any]
    #: The sample sheet, once it has been opened.
    sheet: Files | None = None
    #: Whether no row is set aside; and rows that are not in any case.
    as_is: bool = False
    spared: Sequence[str] = ()
    #: How a model's training table was read, and the columns that the model reads.
    trained: dict[str, Any] = field(default_factory=dict)
    names: Sequence[str] | None = None
    #: Whether totals are sought anywhere but in a file's last rows.
    seeks_totals: bool = True
    #: The variables in which a preset takes 0 as missing.
    zeros_are_gaps_in: Sequence[str] = ()

    # What `open` found.
    is_transposed: bool = field(default=False, init=False)
    #: The file's columns that a transposed table does not have as rows, and the columns of answers.
    annotation: list[str] = field(default_factory=list, init=False)
    rated: list[str] = field(default_factory=list, init=False)
    _turn: Turn | None = field(default=None, init=False)
    _has_totals: bool = field(default=False, init=False)
    _grids: Sequence[Grid] = field(default=(), init=False)
    _found: dict[str, Any] = field(default_factory=dict, init=False)  # for `remembered`
    _row_aliases: dict[str, str] = field(default_factory=dict, init=False)  # other names that a sample sheet may use

    @property
    def given(self) -> dict[str, Any]:
        """The options that go to a reader."""
        given = {name: value for name, value in self.options.items() if name not in _AFTER_READING}
        return given | ({"na": of_whole_table(given["na"])} if "na" in given else {})

    @property
    def na(self) -> tuple[str, ...]:
        return of_whole_table(dict.fromkeys([*self.options.get("na", ()), *self.trained.get("na", ())]))

    @property
    def _keeps_totals(self) -> bool:
        if "totals" in self.options:
            return not self.options["totals"]
        return self.as_is or bool(self.trained.get("keep_totals"))

    def having(self, **options: Any) -> "Request":
        return replace(self, options=self.options | options)

    def open(self) -> Table:
        self.is_transposed = bool(self.options.get("transpose"))
        table = self._read()
        # A frame is turned only when that is asked for, since its scores are expected to have its index.
        turn = reason_to_turn(table, self.files.first) if self.files and self._may_turn else None
        if turn and (turn.is_by_format or not self.as_is):
            self.is_transposed, self._turn = True, turn
            table = self._read()
        if self.is_transposed and self._may_be_proteins and (proteins := protein_columns(table)):
            table = self._by_run(table, proteins)
        else:
            table = self._reshaped(self._part_of(table))
        table = self._recoded(table)
        table.amend_origin(files=self.files.paths if self.files else ())
        if not table.origin.field.filters_rows:
            lists: dict[str, Any] = {name: self.options[name] for name in ("keep", "remove") if name in self.options}
            table = with_rows(table, lists, self.seeks_totals and not self._keeps_totals, self.spared)
            self._has_totals = table.origin.totals is not None
        if "labels" in self.options:
            self.sheet = self.sheet or Files.of([self.options["labels"]])
        table.amend_origin(
            files=[name for files in (self.files, self.sheet) if files for name in files.called],
            na=self.na,
            request=self,
            findings=[*self._on_orientation(), *table.origin.findings],
        )
        if self.sheet is None:
            return table
        from pcakit._wrappers.labelled import LabelledTable

        return LabelledTable(table, self.sheet.read_sheet(self.na), self.sheet.first, self._row_aliases)

    @property
    def is_turned_by_content(self) -> bool:
        return self._turn is not None and not self._turn.is_by_format

    @property
    def _may_turn(self) -> bool:
        return not (self.options.keys() & {"transpose", "pivot"} or self.trained.get("pivot"))

    @property
    def _may_be_proteins(self) -> bool:
        """Unless a model's own table was only turned."""
        return not self.as_is and ("proteins" in self.trained or not self.trained.get("transpose"))

    @property
    def has_gaps_for_zeros(self) -> bool:
        return bool(self._found.keys() & {"proteins", "zeros_are_gaps"})

    def _by_run(self, table: Table, columns: ProteinColumns) -> Table:
        from pcakit._formats.proteins import Asked, by_run

        options = dict(self.options)
        taken = ColumnFinder(table).matching(options.pop("take"), "take") if "take" in options else None
        if "id_column" in options | self.trained and table.id_column is not None:
            columns = columns._replace(id_column=table.id_column)
        self.annotation, measure = list(table.names or ()), self.trained.get("proteins")
        table = replace(self, options=options)._part_of(table)
        asked = Asked(taken, measure, self.names if measure else None)
        found = by_run(table, columns, asked, self.files.first if self.files else "the frame")
        self._found |= {"transpose": True, "proteins": found.measure}
        self._row_aliases = found.aliases
        return found.table

    def _read(self) -> Table:
        if self.files is None:
            table = self.frame.copied()
        else:
            carried = {"na": self.na, "transpose": self.is_transposed, "marks": self.trained.get("decimal", {})}
            carried |= {"totals": False} if self._keeps_totals else {}
            table = self.files.read(self.given, carried, self.trained, self.names)
            table.amend_origin(files=self.files.paths)  # which tells screening to read it only once
            self._grids = table.origin.grids
        self._found = {}
        if (id_column := self.options.get("id_column")) is not None:
            if not table.origin.field.takes_id_column:
                raise InputError(
                    option("id_column"),
                    f" does not apply to {table.origin.field.name}, whose rows have names. Leave it out.",
                )
            table.id_column = ColumnFinder(table).one(id_column, "id_column")
            self._found["id_column"] = table.name(table.id_column)
        elif self.is_transposed and "id_column" in self.trained:
            table.id_column = ColumnFinder(table).positions.get(self.trained["id_column"], table.id_column)
        return table  # type: ignore[no-any-return]

    def _part_of(self, table: Table) -> Table:
        """Its columns that are taken, its first rows, and gaps for its codes. Text and sheets see to the last two."""
        n_rows, take = self.options.get("n_rows"), self.options.get("take")
        if self.files is None:
            part = table if take is None and n_rows is None else self._part_of_frame(table, n_rows)
            return self._with_gaps(part, dict.fromkeys(part.numeric().tolist(), self.na) if self.na else {})
        needs_gaps = self.given.get("na") or (self.na and can_be_recoded(table))
        codes = self.na if needs_gaps and len(self._grids) < len(self.files.paths) else ()
        is_one_grid = len(self._grids) == len(self.files.paths) == 1
        if take is None and not codes and (n_rows is None or is_one_grid):
            return table
        from pcakit._formats.stacking import part_of

        return part_of(table, self.files.paths[0], self._taken(table), n_rows, codes)

    def _part_of_frame(self, table: Table, n_rows: int | None) -> Table:
        from pcakit._sources.frame import FrameTable

        if isinstance(table, FrameTable):
            return table.part(self._taken(table), n_rows)
        from pcakit._formats.stacking import part_of

        return part_of(table, "The frame", self._taken(table), n_rows, ())

    def _taken(self, table: Table) -> Positions:
        """The row names stay."""
        if "take" not in self.options:
            return np.arange(table.n_columns)
        taken = set(ColumnFinder(table).matching(self.options["take"], "take"))
        if table.id_column is not None or (self.is_transposed and table.names and 0 not in table.numeric()):
            taken.add(table.id_column or 0)
        elif self._turn:
            taken.add(0)
        self._found["left_out"] = [table.name(at) for at in range(table.n_columns) if at not in taken]
        return np.array(sorted(taken), np.intp)

    def _reshaped(self, table: Table) -> Table:
        """A long table's values may be answers in words, so those are coded first."""
        pivot = self.options.get("pivot") or self.trained.get("pivot")
        if pivot and ("pivot" in self.options or set(pivot) <= set(table.names or ())):
            from pcakit._wrappers.pivoted import pivoted

            self._found["pivot"] = pivot
            return pivoted(
                self._with_ratings(table, None if self.names is None else pivot[-1:]), pivot, self.names or ()
            )
        if not self.is_transposed:
            return self._with_ratings(table, self.names)
        from pcakit._formats.transposing import transposed

        left_out = set(self.trained.get("left_out", ()) if "take" not in self.options else ())
        has_preamble = bool(self._turn and self._turn.is_by_format)
        turned = transposed(
            self._with_ratings(table, None), self.files.first if self.files else "The frame", left_out, has_preamble
        )
        observations = set() if turned.index is None else set(turned.index)
        self.annotation = [name for name in table.names or () if name not in observations]
        self._found |= {"transpose": True, "n_variables": len(turned.numeric())}
        return turned

    def _with_ratings(self, table: Table, needed: Sequence[str] | None) -> Table:
        if not (ratings := self.options.get("ratings") or self.trained.get("ratings")):
            return table
        table.amend_origin(na=self.na)
        self._found["ratings"] = ratings
        rated = rated_columns(table, ratings, needed if "ratings" in self.options else needed or ())
        self.rated = list(map(table.name, rated))
        return RecodedTable(table, {}, ratings, rated) if rated else table

    def _recoded(self, table: Table) -> Table:
        """With gaps for the codes of single columns. A model remembers each column by its name."""
        finder, codes = ColumnFinder(table), dict[int, list[str]]()
        for name, code in of_columns(self.trained.get("na", ())):
            if name in finder.positions:
                codes.setdefault(finder.positions[name], []).append(code)
        for columns, code in of_columns(self.options.get("na", ())):
            for column in finder.matching([columns], "na"):
                codes.setdefault(column, []).append(code)
        self._found["na"] = (*self.na, *{f"{table.name(at)}={code}": None for at, own in codes.items() for code in own})
        for column in self._with_zeros_as_gaps(table):
            codes.setdefault(column, []).append("0")
            self._found["zeros_are_gaps"] = True
        return self._with_gaps(table, codes)

    def _with_zeros_as_gaps(self, table: Table) -> list[int]:
        names = self.zeros_are_gaps_in
        if self.trained.get("zeros_are_gaps") or ("proteins" in self.trained and "proteins" not in self._found):
            if self.names is None or table.names is None:
                return list(table.numeric().tolist())
            names = self.names
        positions = ColumnFinder(table).positions if names else {}
        return [positions[name] for name in names if name in positions]

    def _with_gaps(self, table: Table, codes: dict[int, Any]) -> Table:
        if not (gaps := {column: numbers for column, texts in codes.items() if len(numbers := gap_codes(texts))}):
            return table
        if not can_be_recoded(table):
            raise InputError(option("na"), " for some columns is only for a dense table. Leave it out.")
        return RecodedTable(table, gaps, (), ())

    def _on_orientation(self) -> list[Finding]:
        if self._turn:
            said = f"Read as {self._turn.kind}, whose columns are the observations."
            return [decision("turned", said, advise("To analyse its rows, use", transpose=False))]
        if self.files and not self.is_transposed and "labels" not in self.options and _is_cell_rangers(self.files):
            said = "Cell Ranger's matrix has a row for each gene. To analyse the cells, give its folder."
            return [warning("genes-in-rows", said)]
        return []

    def remembered(self) -> dict[str, Any]:
        """What carries over to new tables. docs/model-file.md lists it."""
        kept = self._found | {"encoding": self.options.get("encoding"), "keep_totals": self._keeps_totals}
        kept["totals"] = self._has_totals
        if not self.is_transposed:
            kept |= {"left_out": None, "id_column": None}
        found = {name: value for name, value in kept.items() if value}
        if self._grids:
            from pcakit._formats.replay import remembered

            found |= remembered(self._grids)
        return found

    def replayed(self, table: Table, trained: dict[str, Any], names: Sequence[str] | None) -> Table:
        """`table`, which this request opened, as a model's training table was read."""
        if trained is self.trained or not table.origin.field.is_free_form:
            return table
        # A table that has the model's variables as its columns is the right way up as it is.
        has_width = table.n_columns == trained.get("n_variables") != table.n_rows
        is_upright = set(names).issubset(table.names or ()) if names else has_width
        turns = bool(trained.get("transpose")) and not self.is_transposed and not is_upright
        turns_back = self._turn is not None and not trained.get("transpose") and not is_upright
        ours, theirs = _without_sizes(self.remembered()), _without_sizes(trained)
        differences = {key for key in ours | theirs if ours.get(key) != theirs.get(key)} if trained else set()
        changes_values = bool(
            differences & trained.keys() & {"na", "ratings", "pivot", "keep_totals", "zeros_are_gaps"}
        )
        if "proteins" in ours and trained.get("transpose"):  # another search has other groups
            changes_values = changes_values or "proteins" in differences or not is_upright
        # A row's score should not depend on the others, so totals are sought only if the training table had some.
        seeks_totals = bool(trained.get("totals"))
        changes_values = changes_values or (self._has_totals and not seeks_totals)
        if not (turns or turns_back or changes_values or (differences and self._grids)):
            return table
        if self.files and (gone := self.files.gone()):
            if turns or turns_back or differences & {"na", "units", "ratings", "pivot"}:
                raise InputError(f"{gone!r} must be read again as the model's file was, and is gone. Restore it.")
            return table
        request = self.having(transpose=turns) if turns or turns_back else self
        return replace(request, trained=trained, names=names, seeks_totals=seeks_totals).open()


def replayed_in_memory(
    table: Table, trained: dict[str, Any], names: Sequence[str] | None, without_totals: bool
) -> Table:
    """A frame, an array or batches that were not scanned. Totals stay unless they are to go."""
    is_long = "pivot" in trained and set(trained["pivot"]) <= set(table.names or ())
    turns = bool(trained.get("transpose") and names and table.names and not set(names) & set(table.names))
    seeks_totals = without_totals and "totals" in trained
    if not (is_long or turns or seeks_totals or trained.keys() & {"na", "ratings", "zeros_are_gaps", "proteins"}):
        return table
    return Request(None, table, {"transpose": turns}, trained=trained, names=names, seeks_totals=seeks_totals).open()


def _is_cell_rangers(files: Files) -> bool:
    file = files.paths[0]
    return bool(re.search(r"matrix\.mtx(\.gz)?$", file)) and any(Path(file).parent.glob("*barcodes.tsv*"))


def _without_sizes(reading: dict[str, Any]) -> dict[str, Any]:
    units = {name: sign for name, (sign, _) in reading.get("units", {}).items()}
    lists: dict[str, Any] = {name: tuple(reading.get(name, ())) for name in ("ratings", "pivot")}
    return reading | lists | {"units": units, "na": set(reading.get("na", ())), "n_variables": None, "totals": None}
