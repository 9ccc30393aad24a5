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
from pcakit._formats.grids.tiff_tags import raster_files
from pcakit._formats.paths import expand
from pcakit._formats.registry import FORMATS, GENOTYPE_FORMAT, RASTER, REMEDIES, format_of
from pcakit._formats.remote import Copies
from pcakit._sources import Table
from pcakit._sources.disk import writing_temporary

_COPY_BYTES = 1 << 22


class Spool:
    """A temporary copy of a pipe, which can be read only once. The copy lasts as long as this object does."""

    def __init__(self, file: str) -> None:
        self._copies = Copies()
        self.path = self._copies.place("piped")
        source = nullcontext(sys.stdin.buffer) if file == "-" else open(file, "rb")  # noqa: SIM115
        with source as pipe, writing_temporary(), self.path.open("wb") as spool:
            shutil.copyfileobj(pipe, spool, _COPY_BYTES)


@dataclass
class Files:
    """Local files, of which some may be copies of a URL or of a pipe. They can be read any number of times."""

    paths: list[str]
    copies: Copies
    _spools: dict[str, Spool] = field(default_factory=dict)
    #: The working folder when the files were named, from which relative paths start.
    _folder: str = field(default_factory=os.getcwd)

    @classmethod
    def of(cls, places: Sequence[Any]) -> "Files":
        """The files that these paths, patterns and URLs name. Those at URLs are downloaded."""
        copies = Copies()
        return cls(copies.all_local(expand(places)), copies)

    @property
    def as_given(self) -> list[str]:
        """The paths and URLs as the user gave them."""
        return [self.copies.names.get(path, path) for path in self.paths]

    @property
    def first(self) -> str:
        """What a message calls the first file."""
        return self._name(self.paths[0])

    def first_gone(self) -> str | None:
        """The first of the files that no longer exists, if any."""
        for path in self.paths:
            if path not in self._spools and not Path(self._folder, path).exists():
                return path
        return None

    def read(
        self, options: dict[str, Any], carried: dict[str, Any], trained: dict[str, Any], names: Sequence[str] | None
    ) -> Table:
        """All the files as one table.

        A format must take the user's `options`, and may take those that are `carried` to every reader. If the table
        is for a model, `trained` is what that remembers of its training file, and `names` are the columns it reads.
        """
        with self.copies.named():
            self._refuse_unreadable_endings()
            table = self._read_together(options, are_images="images" in trained)
            if table is not None:
                return table
            tables: dict[str, Table] = {}
            for path in self.paths:
                try:
                    tables[path] = self._read_file(path, options, carried, trained, names)
                except NoRowsError:  # as the empty parts of a larger export have none
                    if path == self.paths[-1] and not tables:
                        raise
            if len(tables) == 1:
                return next(iter(tables.values()))
            if any(table.origin.whole is not None for table in tables.values()):
                return self._joined_grids(tables)
            from pcakit._formats.stacking import stacked

            return stacked(list(tables.values()), list(tables))

    def _joined_grids(self, tables: dict[str, Table]) -> Table:
        from pcakit._formats.grids.joining import joined
        from pcakit._shapes.table import ShapedTable

        for path, table in tables.items():
            if table.origin.whole is None:
                raise InputError(f"{self._name(path)!r} is a flat table, unlike the other files. Leave it out.")
        return ShapedTable(joined({self._name(path): table.origin.whole for path, table in tables.items()}))

    def read_sheet(self, na: Sequence[str]) -> Table:
        """Reads the first file as a sample sheet, in which nothing need be a number."""
        with self.copies.named():
            return self._read_file(
                self.paths[0], options={"labels_only": True}, carried={"na": na}, trained={}, names=None
            )

    def _refuse_unreadable_endings(self) -> None:
        for endings, remedy in REMEDIES.items():
            for path in self.paths:
                if path.lower().endswith(endings):
                    raise InputError(f"{path!r} cannot be read by itself. {remedy}")

    def _read_together(self, options: dict[str, Any], are_images: bool) -> Table | None:
        """The table of a format whose reader takes all the files at once, or None if they are of no such format."""
        local_paths = [str(self._local_path(path)) for path in self.paths]
        must_look_inside = self._spools or not any(map(GENOTYPE_FORMAT.claims, self.paths))
        if must_look_inside and any(map(holds_vcf, local_paths)):
            GENOTYPE_FORMAT.check_options(self.first, _options_to_check(options))
            return GENOTYPE_FORMAT.read(local_paths, **options)
        bands = None if are_images or "resize" in options else raster_files(self.paths)
        if bands is not None:
            RASTER.check_options(self.first, _options_to_check(options))
            return RASTER.read(bands)
        for form in FORMATS:
            if not form.reads_together:
                if any(os.path.isdir(path) and form.claims(path) for path in self.paths):
                    return None
                continue
            claimed = [path for path in self.paths if form.claims(path)]
            if claimed:
                table = form.read(self.paths, **options)  # first, since a folder may turn out to hold no images
                form.check_options(claimed[0], _options_to_check(options))
                return table
        return None

    def _name(self, file: str) -> str:
        """What a message calls a file."""
        if file == "-":
            return "standard input"
        return self.copies.names.get(file, file)

    def _local_path(self, file: str) -> Path:
        """Where a file can be read. A pipe is copied the first time that it is asked for."""
        if file in self._spools:
            return self._spools[file].path
        path = Path(self._folder, file)
        if file != "-" and (path.is_file() or path.is_dir()):
            return path
        spool = Spool(file)
        self._spools[file] = spool
        self.copies.names[str(spool.path)] = self._name(file)
        return spool.path

    def _read_file(
        self,
        file: str,
        options: dict[str, Any],
        carried: dict[str, Any],
        trained: dict[str, Any],
        names: Sequence[str] | None,
    ) -> Table:
        path = self._local_path(file)
        name = self._name(file)
        form = format_of(path, name, options)
        if form.reads_together:
            raise InputError(f"{name!r} is read as {form.name}, and cannot be one table with the others. Leave it out.")
        form.check_options(name, _options_to_check(options))
        if "na" in form.options:  # such a reader parses text, with Polars
            check_polars_runs(name)
        all_options = options | carried
        table = form.read(path, name, **all_options)
        if not (trained and table.origin.grids):
            return table
        from pcakit._formats.scanning.units import carry_units_over

        grid: Any = table
        is_encoding_guessed = not (grid.reading.encoding or "utf-8").startswith("utf")
        if is_encoding_guessed and "encoding" in trained and "encoding" not in options:
            grid = table = form.read(path, name, **all_options, encoding=trained["encoding"])
        carry_units_over(grid, trained, names)
        return table


def _options_to_check(options: dict[str, Any]) -> dict[str, Any]:
    """The options without `totals=False`, since a table of any format may keep its totals."""
    return {name: value for name, value in options.items() if name != "totals" or value}
