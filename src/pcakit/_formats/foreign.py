"""Files that no reader takes. Each is called by its name, with a remedy."""

import codecs
import re
from collections.abc import Collection

from pcakit._base import InputError

_EXPORT = "Copy its table into a spreadsheet, and save that as .xlsx or CSV."
_LOAD = "If you trust it, load it in Python, and pass the array or the frame."
_UNPACK = "Unpack it, and name the files."
_RESAVE = "Open it in Excel or LibreOffice and save it as .xlsx, or"
_BEFORE_MARKUP = rb"(?is)(\xef\xbb\xbf)?\s*"
#: How each kind of file starts, what it is, and what to do. The first that matches holds.
_BY_START = [
    (re.compile(start), description, remedy)
    for start, description, remedy in (
        (
            _BEFORE_MARKUP + rb"(<[?!][^>]*>\s*)*<(!doctype html|html|head|body|table|meta|div|style)[\s>]",
            "a web page (HTML)",
            f"{_RESAVE} pass a frame from pandas.read_html. If it holds no table, download the data again.",
        ),
        (_BEFORE_MARKUP + rb"mime-version:", "a web archive (MHTML)", f"{_RESAVE} as CSV."),
        (_BEFORE_MARKUP + rb"<\?xml.*<(ss:)?workbook\b", "a spreadsheet in Excel 2003's XML", f"{_RESAVE} as CSV."),
        (
            _BEFORE_MARKUP + rb"<\?xml\s",
            "an XML file",
            "Pass a frame from pandas.read_xml, or export the table as CSV.",
        ),
        (rb"%PDF-", "a PDF document", _EXPORT),
        (rb"\{\\rtf", "a document in Rich Text Format", _EXPORT),
        (rb"CDF[\x01\x02\x05]", "a compressed NetCDF file", "Unpack it, as with gunzip."),
        (rb"GRIB", "a GRIB file", "Convert it, as with cdo -f nc copy, or pass what xarray opens with cfgrib."),
        (rb"\x80[\x02-\x05][^\0]", "a Python pickle, which could run code when it is opened", _LOAD),
        (rb"SQLite format 3\0", "an SQLite database", "Pass a frame from pandas.read_sql, or export a table as CSV."),
        (rb"(?s).{257}ustar(\x0000|  \0)", "a tar archive", _UNPACK),
        (rb"7z\xbc\xaf", "a 7-Zip archive", _UNPACK),
        (rb"Rar!\x1a", "a RAR archive", _UNPACK),
        (rb"version https://git-lfs", "a Git LFS pointer, and not the data", "Fetch them with git lfs pull."),
    )
]
#: What a zip is, and what to do, by a member that each such kind of file has.
_BY_MEMBER = {
    "word/document.xml": ("a Word document", _EXPORT),
    "ppt/presentation.xml": ("a PowerPoint presentation", _EXPORT),
    "xl/workbook.xml": ("an Excel workbook", "Give it the ending .xlsx."),
    "xl/workbook.bin": ("an Excel workbook", "Give it the ending .xlsb."),
    "META-INF/manifest.xml": ("an OpenDocument file", "If it is a spreadsheet, give it the ending .ods."),
    "Index/Document.iwa": ("a file of Apple's Numbers or Pages", "Export its table as .xlsx or CSV."),
    "pcakit.npy": ("a saved model, not data", "Open it with pcakit.load or pcakit transform."),
    "data.pkl": ("a PyTorch file", _LOAD),
}
_OFFICE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_CONTROL_CODE = b"[\0-\x08\x0e-\x1a\x1c-\x1f]"
#: How many of a file's first bytes are searched for control codes.
_JUDGED_BYTES = 9999
#: What to do with any other binary file, by its ending.
_BY_ENDING = {
    (".pkl", ".pickle", ".joblib", ".pt", ".pth", ".safetensors", ".bin"): _LOAD,
    (".tar", ".tgz", ".tar.gz"): _UNPACK,
    ("",): "Give it its format's extension, or export it as Parquet or as CSV in UTF-8.",
}


def refuse_foreign(start: bytes, name: str) -> None:
    """Refuses a file whose first bytes, once unpacked, show it to be of a known kind that holds no readable table."""
    if start.startswith((codecs.BOM_LE, codecs.BOM_BE)):
        start = start.decode("utf-16", "ignore").encode()
    for pattern, description, remedy in _BY_START:
        if pattern.match(start):
            raise InputError(f"{name!r} is {description}. {remedy}")


def refuse_foreign_zip(members: Collection[str], name: str) -> None:
    """Refuses a zip whose members show it to be a document or a model, and no archive of tables."""
    for mark, (description, remedy) in _BY_MEMBER.items():
        if any(member == mark or member.endswith(f"/{mark}") for member in members):
            raise InputError(f"{name!r} is {description}. {remedy}")


def is_binary(head: bytes, encoding: str | None = None) -> bool:
    """Whether a file's first bytes have more control codes than text has. UTF-16 and UTF-32 always count as text."""
    encodes_with_zeros = 0 in "a".encode(encoding or "ascii")
    if encodes_with_zeros or head.startswith((codecs.BOM_LE, codecs.BOM_BE, codecs.BOM_UTF32_BE)):
        return False
    judged = head[:_JUDGED_BYTES]
    return len(re.findall(_CONTROL_CODE, judged)) > 2 + len(judged) / 50


def refuse_binary(head: bytes, name: str, encoding: str | None) -> None:
    """Refuses a file that was to be read as text, if its first bytes are binary."""
    if not is_binary(head, encoding):
        return
    if head.startswith(_OFFICE_SIGNATURE) and name.lower().endswith(".doc"):
        raise InputError(f"{name!r} is a Word document. {_EXPORT}")
    if head.startswith(_OFFICE_SIGNATURE):
        raise InputError(f"{name!r} is a Microsoft Office file. If it is a workbook, give it the ending .xls.")
    remedy = next(remedy for endings, remedy in _BY_ENDING.items() if name.lower().endswith(endings))
    raise InputError(f"{name!r} is a binary file, of no kind that pcakit reads. {remedy}")
