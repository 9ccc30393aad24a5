"""`Settings`: what is to be opened as a table, and how."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pcakit._formats.gap_codes import of_whole_table
from pcakit._formats.scanning.files import Files

#: The options that act on the table that a reader gives. The others go to the reader.
_AFTER_READING = "transpose", "labels", "id_column", "take", "pivot", "ratings"


@dataclass
class Settings:
    #: The data are either files or a table in memory. The other field is None.
    files: Files | None
    frame: Any
    #: The options that `scan` was given.
    options: dict[str, Any]
    #: The sample sheet, once it has been opened.
    sheet: Files | None = None

    #: Whether to leave the table as it is: no row is set aside, and only its format can have it transposed.
    as_is: bool = False
    #: The names of rows that are never taken for totals.
    spared: Sequence[str] = ()
    #: Whether totals are sought anywhere but in a file's last rows.
    seeks_totals: bool = True
    #: The variables in which a preset takes 0 as missing.
    zeros_are_gaps_in: Sequence[str] = ()

    #: If the table is for a model: what that remembers of how its training table was read.
    trained: dict[str, Any] = field(default_factory=dict)
    #: If the table is for a model: the columns that it reads.
    names: Sequence[str] | None = None

    #: For data with a shape that are opened again: the `Cube` that was read, and the dimensions that count the rows.
    cube: Any = None
    row_dims: tuple[str, ...] | None = None

    @property
    def given(self) -> dict[str, Any]:
        """The user's options that go to a reader."""
        options = {name: value for name, value in self.options.items() if name not in _AFTER_READING}
        if "na" in options:
            options["na"] = of_whole_table(options["na"])
        return options

    @property
    def na(self) -> tuple[str, ...]:
        """The user's and the model's spellings of a gap that hold for the whole table."""
        codes = [*self.options.get("na", ()), *self.trained.get("na", ())]
        return of_whole_table(dict.fromkeys(codes))

    @property
    def keeps_totals(self) -> bool:
        if "totals" in self.options:
            return not self.options["totals"]
        return self.as_is or bool(self.trained.get("keep_totals"))

    @property
    def file_names(self) -> list[str]:
        """The files and then any sample sheet, as the user gave them."""
        names = []
        for files in self.files, self.sheet:
            if files is not None:
                names += files.as_given
        return names

    def given_or_trained(self, option: str) -> Any:
        """The user's value of an option, or else the model's."""
        return self.options.get(option) or self.trained.get(option)
