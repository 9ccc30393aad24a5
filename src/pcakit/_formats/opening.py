"""Files, each through the reader of its format, as one table."""

import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pcakit._base import InputError, NoRowsError
from pcakit._base.fork import check_polars_runs
from pcakit._formats.genotypes.sniff import holds_vcf
from pcakit._formats.paths import expand
from pcakit._formats.registry import FORMATS, OF_GENOTYPES, REMEDIES, format_of
from pcakit._formats.remote import Copies
from pcakit._sources import Table
from pcakit._sources.disk import writing_temporary


class Spool:
    """A pipe can be read only once, so its bytes are kept as long as this is."""

    def __init__(self, file: str) -> None:
        self._copies = Copies()
        self.path = self._copies.place("piped")
        source = open(file, "rb") if file != "-" else nullcontext(sys.stdin.buffer)  # noqa: SIM115
        with source as pipe, writing_temporary(), self.path.open("wb") as spool:
            shutil.copyfileobj(pipe, spool, 1 << 22)


@dataclass
class Files:
    """Local files, of which some may be copies of a URL or of a pipe. They can be read any number of times."""

    paths: list[str]
    copies: Copies
    _spools: dict[str, Spool] = field(default_factory=dict)
    _folder: str = field(default_factory=os.getcwd)

    @classmethod
    def of(cls, places: Sequence[Any]) -> "Files":
        copies = Copies()
        return cls(copies.all_local(expand(places)), copies)

    @property
    def called(self) -> list[str]:
        """As the user gave them."""
        return [self.copies.names.get(path, path) for path in self.paths]

    @property
    def first(self) -> str:
        """As a message calls it."""
        return self._name(self.paths[0])

    def gone(self) -> str | None:
        lost = (path for path in self.paths if path not in self._spools and not Path(self._folder, path).exists())
        return next(lost, None)

    def read(
        self, given: dict[str, Any], carried: dict[str, Any], trained: dict[str, Any], names: Sequence[str] | None
    ) -> Table:
        """All the files as one table.

        A format must take the options that were `given`, and may take those that are `carried`.
        """
        with self.copies.named():
            if table := self._together(given):
                return table
            opened: dict[str, Table] = {}
            for path in self.paths:
                try:
                    opened[path] = self._read(path, given, carried, trained, names)
                except NoRowsError:  # as the empty parts of a larger export have none
                    if path == self.paths[-1] and not opened:
                        raise
            if len(opened) == 1:
                return next(iter(opened.values()))
            from pcakit._formats.stacking import stacked

            return stacked(list(opened.values()), list(opened))

    def read_sheet(self, na: Sequence[str]) -> Table:
        """A sample sheet, in which nothing need be a number."""
        with self.copies.named():
            return self._read(self.paths[0], {"labels_only": True}, {"na": na}, {}, None)

    def _together(self, given: dict[str, Any]) -> Table | None:
        """The formats that make one table of many files."""
        for endings, remedy in REMEDIES.items():
            if found := [path for path in self.paths if path.lower().endswith(endings)]:
                raise InputError(f"{found[0]!r} cannot be read by itself. {remedy}")
        local = [str(self._path(path)) for path in self.paths]
        if (self._spools or not any(map(OF_GENOTYPES.claims, self.paths))) and any(map(holds_vcf, local)):
            OF_GENOTYPES.check(self.first, _to_check(given))
            return OF_GENOTYPES.read(local, **given)
        for kind in FORMATS:
            if not kind.together and any(os.path.isdir(path) and kind.claims(path) for path in self.paths):
                return None
            if kind.together and (found := list(filter(kind.claims, self.paths))):
                table = kind.read(self.paths, **given)  # first, since a folder may turn out to hold no images
                kind.check(found[0], _to_check(given))
                return table
        return None

    def _name(self, file: str) -> str:
        return "standard input" if file == "-" else self.copies.names.get(file, file)

    def _path(self, file: str) -> Path:
        """A pipe is first copied."""
        path = Path(self._folder, file)
        if file not in self._spools and (file == "-" or not (path.is_file() or path.is_dir())):
            self._spools[file] = Spool(file)
            self.copies.names[str(self._spools[file].path)] = self._name(file)
        return self._spools[file].path if file in self._spools else path

    def _read(
        self, file: str, given: dict[str, Any], carried: dict[str, Any], trained: dict[str, Any], names: Any
    ) -> Table:
        path, name = self._path(file), self._name(file)
        kind = format_of(path, name, given)
        if kind.together:
            raise InputError(f"{name!r} is read as {kind.name}, and cannot be one table with the others. Leave it out.")
        kind.check(name, _to_check(given))
        if "na" in kind.options:
            check_polars_runs(name)
        table: Any = kind.read(path, name, **given | carried)
        if trained and table.origin.grids:
            from pcakit._formats.replay import replay

            is_guessed = not (table.reading.encoding or "utf-8").startswith("utf")
            if is_guessed and "encoding" in trained and "encoding" not in given:
                table = kind.read(path, name, **given | carried, encoding=trained["encoding"])
            replay(table, trained, names)
        return table  # type: ignore[no-any-return]


def _to_check(given: dict[str, Any]) -> dict[str, Any]:
    """A table of any format may keep its totals."""
    return {name: value for name, value in given.items() if name != "totals" or value}
