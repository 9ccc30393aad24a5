"""From files or a frame, and the options of `scan`, to a table.

The table keeps its request, so that a fit or a model can open the same data again in another way.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pcakit._formats.scanning import replay, stages
from pcakit._formats.scanning.files import Files
from pcakit._formats.scanning.opening import Opening
from pcakit._formats.scanning.settings import Settings
from pcakit._sources import Table


@dataclass
class Request(Settings):
    """The settings by which a table is opened, with what opening it found."""

    #: A changed copy of a request starts with an empty record, since it has not been opened.
    opening: Opening = field(default=Opening(), init=False)

    def having(self, **options: Any) -> "Request":
        """An unopened copy with these options of `scan` too."""
        return replace(self, options=self.options | options)

    def open(self) -> Table:
        """Reads the data and takes them through each stage. The table's origin then holds this request."""
        table, opening = stages.read_right_way_up(self)
        if table.origin.whole is not None:
            table = stages.along_row_dims(self, table)
        elif (proteins := stages.find_proteins(self, table, opening)) is not None:
            table, opening = stages.reshape_proteins(self, table, opening, proteins)
        else:
            table, opening = stages.trim(self, table, opening)
            table, opening = stages.reshape(self, table, opening)
        table, opening = stages.mark_gaps(self, table, opening)
        table, opening = stages.filter_rows(self, table, opening)

        self.opening = opening
        if "labels" in self.options and self.sheet is None:
            self.sheet = Files.of([self.options["labels"]])
        table.amend_origin(
            files=self.file_names,
            na=self.na,
            request=self,
            findings=[*stages.describe_orientation(self, opening), *table.origin.findings],
        )
        return stages.join_sample_sheet(self, table, opening)

    @property
    def annotation(self) -> Sequence[str]:
        """The file's columns that a transposed table does not have as rows."""
        return self.opening.annotation

    @property
    def rated(self) -> Sequence[str]:
        """The columns whose answers `ratings` turned into numbers."""
        return self.opening.rated

    @property
    def is_turned_by_content(self) -> bool:
        """Whether the table was transposed for its names and numbers, and not for its format or by an option."""
        turn = self.opening.turn
        return turn is not None and not turn.is_by_format

    @property
    def has_gaps_for_zeros(self) -> bool:
        return self.opening.protein_measure is not None or self.opening.zeros_are_gaps

    def remembered(self) -> dict[str, Any]:
        """What a model keeps of this way of reading, for new tables. docs/model-file.md lists it."""
        return replay.remembered(self, self.opening)

    def replayed(self, table: Table, trained: dict[str, Any], names: Sequence[str] | None) -> Table:
        """`table`, which this request opened, as a model's training table was read."""
        changes = replay.changes_for_scanned(self, self.opening, table, trained, names)
        if changes is None:
            return table
        options = self.options | changes.options
        return replace(self, options=options, trained=trained, names=names, seeks_totals=changes.seeks_totals).open()


def replayed_in_memory(
    table: Table, trained: dict[str, Any], names: Sequence[str] | None, without_totals: bool
) -> Table:
    """A frame, an array or batches that were not scanned, as a model's training table was read.

    Totals stay unless the table is wanted `without_totals`.
    """
    changes = replay.changes_for_unscanned(table, trained, names, without_totals)
    if changes is None:
        return table
    request = Request(
        files=None,
        frame=table,
        options=changes.options,
        trained=trained,
        names=names,
        seeks_totals=changes.seeks_totals,
    )
    return request.open()
