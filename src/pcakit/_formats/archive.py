"""A table in a zip. It is unpacked to a temporary file, and read as that file would be."""

import re
import shutil
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any

from pcakit._base import InputError, in_bytes, listed
from pcakit._base.files import reporting_damage
from pcakit._base.message import Advice, Message, message_of
from pcakit._findings import advise_either
from pcakit._formats.choice import choose
from pcakit._formats.foreign import refuse_foreign_zip
from pcakit._formats.images import IMAGE_ENDINGS
from pcakit._formats.registry import GENOTYPES, REMEDIES, ZIP, format_of
from pcakit._formats.remote import Copies
from pcakit._sources import Table
from pcakit._sources.disk import writing_temporary

#: Any member may unpack to this many bytes.
_ANY_MEMBER_BYTES = 100e6
#: A larger one may unpack to this many times its packed size.
_MAX_RATIO = 200
_READABLE_METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA
_ENCRYPTED_FLAG = 1
_HIDDEN = re.compile(r"(?i)(^|/)(__macosx/|\.[^/.]|~\$|thumbs\.db$|desktop\.ini$)")
_ABOUT_THE_DATA = re.compile(r"(?i)(.*[ _.-])?(read[ _-]?me|codebook)([ _.-].*)?|index|metadata_.*")
_PROSE = re.compile(r"(?i)(.*[ _.-])?(licen[cs]e|copying|changelog|citation|notes)([ _.-].*)?")
_NO_TABLE_ENDINGS = (
    *(".md", ".rst", ".pdf", ".doc", ".docx", ".rtf", ".htm", ".html", ".xml", ".yml", ".yaml", ".names", ".info"),
    *(".py", ".ipynb", ".r", ".rmd", ".m", ".do", ".sps", ".sas", ".sh", ".log", ".zip", ".tar", ".7z"),
    *IMAGE_ENDINGS,
    *GENOTYPES,
    *(ending for endings in REMEDIES for ending in endings),
)


def _may_be_table(member: zipfile.ZipInfo) -> bool:
    name = member.filename
    if not member.file_size or _HIDDEN.search(name) or name.lower().endswith(_NO_TABLE_ENDINGS):
        return False
    return not _is_about_the_data(PurePosixPath(name))


def _is_about_the_data(member: PurePosixPath) -> bool:
    """Whether a member is a readme or the like. A licence counts only as prose, unlike a table of licences."""
    is_prose = member.suffix.lower() in ("", ".txt") and _PROSE.fullmatch(member.name)
    return bool(is_prose or _ABOUT_THE_DATA.fullmatch(member.name))


def _choose(archive: zipfile.ZipFile, name: str, sheet: str | int | None) -> tuple[str, str | int | None]:
    """The member to read, and the sheet within it. `sheet` may give both, as in "book.xlsx/Sheet2"."""
    files = [member.filename for member in archive.infolist() if not member.is_dir()]
    for file in files:
        if sheet == file:
            return file, None
        if str(sheet).startswith(f"{file}/"):
            return file, str(sheet).removeprefix(f"{file}/")
    table_sizes = {member.filename: member.file_size for member in archive.infolist() if _may_be_table(member)}
    if not files:
        raise InputError(f"{name!r} holds no table, nor any file.")
    if not table_sizes:
        raise InputError(
            f"{name!r} holds no table, only {listed(files)}. Unpack it, and name the files or their folder."
        )
    if len(table_sizes) == 1:
        return next(iter(table_sizes)), sheet
    return choose(table_sizes, name, sheet), None


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str, copy: Path) -> None:
    if member.flag_bits & _ENCRYPTED_FLAG:
        raise InputError(f"{name!r} needs a password. Unpack it, and name the file.")
    if member.compress_type not in _READABLE_METHODS:
        raise InputError(f"{name!r} is packed by a method that is not read. Unpack it, and name the file.")
    if member.file_size > max(_ANY_MEMBER_BYTES, _MAX_RATIO * member.compress_size):
        raise InputError(
            f"{name!r} would unpack to {in_bytes(member.file_size)}, over {_MAX_RATIO} times its size. "
            "If you trust it, unpack it, and name the file."
        )
    with archive.open(member) as packed, writing_temporary(), copy.open("wb") as unpacked:
        shutil.copyfileobj(packed, unpacked, 1 << 16)


def _naming_member(member: str, message: Message) -> Any:
    """The message, in which any advice to choose a sheet also names the member that has it."""
    parts: list[Any] = []
    for part in message.parts:
        if isinstance(part, Advice) and all("sheet" in way for way in part.ways):
            ways = [way | {"sheet": f"{member}/{way['sheet']}"} for way in part.ways]
            parts.append(advise_either(part.lead, *ways))
        else:
            parts.append(part)
    return message.with_parts(*parts)


def _read_member(copy: Path, name: str, options: dict[str, Any]) -> Any:
    form = format_of(copy, name, options)
    if form is ZIP:
        raise InputError(f"{name!r} is a zip within a zip. Unpack it, and name the file.")
    # These come with every request, or from a model, and need not be the user's.
    carried = {"marks", "transpose"}
    if not options.get("totals"):
        carried.add("totals")
    form.check_options(name, {key: value for key, value in options.items() if key not in carried})
    return form.read(copy, name, **options)


def read_zip(path: Path, name: str, sheet: str | int | None = None, **options: Any) -> Table:
    copies = Copies()
    with reporting_damage(name, "zip"), zipfile.ZipFile(path) as archive:
        refuse_foreign_zip(archive.namelist(), name)
        member, inner_sheet = _choose(archive, name, sheet)
        # A member's own name could lead out of the folder.
        ending = re.sub(r"[^.\w]", "", PurePosixPath(member).suffix[:12])
        copy = copies.place(f"member{ending}")
        _unpack(archive, archive.getinfo(member), name, copy)
    if inner_sheet is not None:
        options["sheet"] = inner_sheet
    try:
        table = _read_member(copy, f"{name}/{member}", options)
    except InputError as error:
        error.args = (_naming_member(member, message_of(error)),)
        raise
    if table.origin.grids:
        notes = table.reading.notes
        table.reading.notes = {_naming_member(member, message): reported for message, reported in notes.items()}
    table.unpacked = copies  # whose folder lasts as long as the table does
    return table  # type: ignore[no-any-return]
