"""Which files of a folder hold a Parquet table's rows, wherever the folder lies."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pcakit._base import InputError, natural_order
from pcakit._base.url import Url
from pcakit._formats import web
from pcakit._formats.folders import walked
from pcakit._formats.images import IMAGE_ENDINGS
from pcakit._formats.stores import FOLDER_MARKER, entries, is_folder, reaching

_ENDING = r"\.(parquet|pq|parq)"
_CODEC = r"\.(gz|gzip|snappy|zst|zstd|lz4|br|brotli)"
_PARQUET = re.compile(rf"(?i){_ENDING}({_CODEC})?$")
#: The names that Spark, Hive and Athena give their parts.
_NUMBERED = re.compile(rf"(part-\d|\d{{6,8}}_\d)[^.]*(\.c\d+)?({_CODEC})?$")
#: The names of backups, unfinished copies and checksums.
_LEFT_OVER = re.compile(
    rf"(?i)(\.(bak|old|orig|tmp|temp|part|inprogress|_copying_)|~|{_ENDING}(?!{_ENDING}|{_CODEC})\.[a-z]+)$"
)
#: The folder in which Delta, Hudi and Iceberg keep a table's log, and a file that shows it to be one.
_LOGS = {
    "_delta_log": r"\d+\.(json|checkpoint.*)",
    ".hoodie": r"hoodie\.properties",
    "metadata": r"(v\d+|\d{5,}-[\w-]+)(\.gz)?\.metadata\.json(\.gz)?",
}


def is_hidden(name: str) -> bool:
    """Whether a name is of the kind that Spark and Hive keep for their bookkeeping: behind a _ or a dot."""
    return name.startswith(("_", ".")) and "=" not in name


def starts_as_parquet(file: str) -> bool:
    if isinstance(file, Url):
        with reaching(file) as (store, path), store.open(path, "rb", block_size=1 << 12) as opened:
            return bool(opened.read(4) == b"PAR1")
    if not os.path.isfile(file):  # a pipe would wait for its writer
        return False
    with open(file, "rb") as opened:
        return opened.read(4) == b"PAR1"


def parts_among(files: Iterable[str]) -> list[str]:
    """The Parquet parts among a folder's visible files, in natural order. There are none if it is mostly images.

    A file that is named like a part counts whatever it holds, so that it is refused if it is damaged.
    """
    files = [file for file in files if not _LEFT_OVER.search(file)]
    candidates = [file for file in files if not file.lower().endswith(IMAGE_ENDINGS)]
    n_images = len(files) - len(candidates)
    are_parquet = [bool(_PARQUET.search(file)) or starts_as_parquet(file) for file in candidates]
    if sum(are_parquet) < max(1, n_images):
        return []
    parts = [
        file
        for file, is_parquet in zip(candidates, are_parquet, strict=True)
        if is_parquet or _NUMBERED.match(os.path.basename(file))
    ]
    return sorted(parts, key=natural_order)


def visible_files(folder: str) -> list[str]:
    return list(walked(folder, lambda entry: is_hidden(entry.name) or entry.name.endswith(FOLDER_MARKER)))


def parquet_files(folder: str) -> list[str]:
    return parts_among(visible_files(folder))


def _folders_above(path: str, is_file: bool) -> Iterator[str]:
    """The folders that a path lies in, from the nearest, which for a folder is itself."""
    if not isinstance(path, Url):
        for place in {Path(os.path.abspath(path)), Path(path).resolve()}:
            if not is_file:
                yield str(place)
            yield from map(str, place.parents)
        return
    # A signature is for one file, and a chain's folders may lie in an archive.
    if path.is_chained or web.is_signed(path):
        return
    names = path.path_and_query[0].rstrip("/").split("/")
    if is_file:
        names.pop()
    for count in range(len(names), 2, -1):  # the first two are from "scheme://"
        yield Url("/".join(names[:count]))


def _can_be_listed(folder: str) -> bool:
    """False on a web server without pages of links, which might answer every guess with a whole file."""
    if not isinstance(folder, Url) or folder.protocols[0] not in web.PROTOCOLS:
        return True
    with suppress(InputError):
        return is_folder(folder)
    return False


def _has_log(folder: str, log: str) -> bool:
    names: list[str] = []
    with suppress(InputError, OSError):  # that it is not there, or not ours to list
        if isinstance(folder, Url):
            names = [entry.name for entry in entries(folder.with_path(lambda path: f"{path}/{log}"))]
        elif os.path.isdir(os.path.join(folder, log)):
            if log != "metadata":  # the only common name among them
                return True
            names = os.listdir(os.path.join(folder, log))
    return any(re.fullmatch(_LOGS[log], name) for name in names)


class LogGuard:
    """Refuses what lies in a table that has a log, as Delta's do. It looks into each folder once."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def check(self, path: str, is_file: bool = True) -> None:
        for folder in _folders_above(path, is_file):
            if folder in self._seen:
                continue
            if not _can_be_listed(folder):
                return
            if any(_has_log(folder, log) for log in _LOGS):
                raise InputError(
                    f"{folder!r} is a Delta, Hudi or Iceberg table, whose files also hold rows that were deleted. "
                    "Export it as plain Parquet, to a folder outside it."
                )
            self._seen.add(folder)
