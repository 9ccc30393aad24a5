"""A table in a zip. It is unpacked to a temporary file, and read as that file would be."""

import re
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from pcakit._base import InputError, in_bytes, listed
from pcakit._base.files import damage
from pcakit._base.message import Advice, Message, message_of
from pcakit._findings import advise_either
from pcakit._formats.choice import choose
from pcakit._formats.foreign import refuse_foreign_zip
from pcakit._formats.parquet_parts import IMAGES
from pcakit._formats.registry import GENOTYPES, REMEDIES, ZIP, format_of
from pcakit._formats.remote import Copies
from pcakit._sources import Table
from pcakit._sources.disk import writing_temporary

#: A member may unpack to so many bytes, or to so many times its packed size.
_ANY_MEMBER_BYTES, _MOST_RATIO = 100e6, 200
_HIDDEN = re.compile(r"(?i)(^|/)(__macosx/|\.[^/.]|~\$|thumbs\.db$|desktop\.ini$)")
_ABOUT_THE_DATA = re.compile(r"(?i)(.*[ _.-])?(read[ _-]?me|codebook)([ _.-].*)?|index|metadata_.*")
_PROSE = re.compile(r"(?i)(.*[ _.-])?(licen[cs]e|copying|changelog|citation|notes)([ _.-].*)?")
_NO_TABLE = (
    *(".md", ".rst", ".pdf", ".doc", ".docx", ".rtf", ".htm", ".html", ".xml", ".yml", ".yaml", ".names", ".info"),
    *(".py", ".ipynb", ".r", ".rmd", ".m", ".do", ".sps", ".sas", ".sh", ".log", ".zip", ".tar", ".7z"),
    *IMAGES,
    *GENOTYPES,
    *(ending for endings in REMEDIES for ending in endings),
)


def _tables_among(members: Sequence[zipfile.ZipInfo]) -> dict[str, int]:
    """Their sizes, by name."""
    sizes = {
        member.filename: member.file_size
        for member in members
        if member.file_size and not _HIDDEN.search(member.filename) and not member.filename.lower().endswith(_NO_TABLE)
    }
    return {key: size for key, size in sizes.items() if not _is_about_the_data(PurePosixPath(key))}


def _is_about_the_data(member: PurePosixPath) -> bool:
    """A licence is prose, unlike a table of licences."""
    is_prose = member.suffix.lower() in ("", ".txt") and _PROSE.fullmatch(member.name)
    return bool(is_prose or _ABOUT_THE_DATA.fullmatch(member.name))


def _choose(archive: zipfile.ZipFile, name: str, sheet: str | int | None) -> tuple[str, str | int | None]:
    """The member, and the sheet within it. `sheet` may give both, as in "book.xlsx/Sheet2"."""
    files = [member.filename for member in archive.infolist() if not member.is_dir()]
    for file in files:
        if sheet == file:
            return file, None
        if str(sheet).startswith(f"{file}/"):
            return file, str(sheet).removeprefix(f"{file}/")
    tables = _tables_among(archive.infolist())
    if not tables:
        found = f"only {listed(files)}. Unpack it, and name the files or their folder" if files else "nor any file"
        raise InputError(f"{name!r} holds no table, {found}.")
    if len(tables) == 1:
        return next(iter(tables)), sheet
    return choose(tables, name, sheet), None


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str, copy: Path) -> None:
    if member.flag_bits & 1:
        raise InputError(f"{name!r} needs a password. Unpack it, and name the file.")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        raise InputError(f"{name!r} is packed by a method that is not read. Unpack it, and name the file.")
    if member.file_size > max(_ANY_MEMBER_BYTES, _MOST_RATIO * member.compress_size):
        raise InputError(
            f"{name!r} would unpack to {in_bytes(member.file_size)}, over {_MOST_RATIO} times its size. "
            "If you trust it, unpack it, and name the file."
        )
    with archive.open(member) as packed, writing_temporary(), copy.open("wb") as unpacked:
        shutil.copyfileobj(packed, unpacked, 1 << 16)


def _within(member: str, said: Message) -> Any:
    """Advice to choose a sheet must also name the member that has it."""
    parts = []
    for part in said.parts:
        if isinstance(part, Advice) and all("sheet" in way for way in part.ways):
            part = advise_either(part.lead, *(way | {"sheet": f"{member}/{way['sheet']}"} for way in part.ways))
        parts.append(part)
    return said.with_parts(*parts)


def _read_member(copy: Path, name: str, given: dict[str, Any]) -> Any:
    kind = format_of(copy, name, given)
    if kind is ZIP:
        raise InputError(f"{name!r} is a zip within a zip. Unpack it, and name the file.")
    # These come with every request, or from a model, and need not be the user's.
    carried = {"marks", "transpose"} if given.get("totals") else {"marks", "transpose", "totals"}
    kind.check(name, {key: value for key, value in given.items() if key not in carried})
    return kind.read(copy, name, **given)


def read_zip(path: Path, name: str, sheet: str | int | None = None, **given: Any) -> Table:
    copies = Copies()
    with damage(name, "zip"), zipfile.ZipFile(path) as archive:
        refuse_foreign_zip(archive.namelist(), name)
        member, inner_sheet = _choose(archive, name, sheet)
        # A member's own name could lead out of the folder.
        copy = copies.place("member" + re.sub(r"[^.\w]", "", PurePosixPath(member).suffix[:12]))
        _unpack(archive, archive.getinfo(member), name, copy)
    if inner_sheet is not None:
        given["sheet"] = inner_sheet
    try:
        table = _read_member(copy, f"{name}/{member}", given)
    except InputError as error:
        error.args = (_within(member, message_of(error)),)
        raise
    if table.origin.grids:
        table.reading.notes = {_within(member, said): reported for said, reported in table.reading.notes.items()}
    table.unpacked = copies  # whose folder lasts as long as the table does
    return table  # type: ignore[no-any-return]
