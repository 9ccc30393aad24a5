"""Files at URLs. The readers seek and read twice, so they get a temporary copy."""

import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from pcakit._base import InputError
from pcakit._base.message import message_of
from pcakit._base.url import Url, located
from pcakit._formats import web
from pcakit._formats.parquet_parts import LogGuard, parquet_files, starts_as_parquet
from pcakit._formats.registry import COMPANIONS
from pcakit._formats.stores import files_under, is_folder, reaching


def _safe(path: str) -> str:
    """A relative path that stays within the folder that it is joined to, whatever a server calls the file."""
    return "/".join(re.sub(r'^\.+$|[\\:*?"<>|]', "_", part) for part in path.split("/") if part)


def _mirrored(url: Url) -> str:
    """The relative path for a URL's copy. It keeps the folders, from which images and samples take their labels."""
    address = next(link for link in url.split("::") if "://" in link)
    path = address.partition("://")[2]
    if url.protocols[0] in web.PROTOCOLS:
        path = unquote(path)
    return _safe(path) or "data"


def _download(url: Url, copy: Path) -> Path:
    """Copies a file and returns the copy's path. That loses the ending .gz if the store unpacked what it served."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    with reaching(url) as (store, path):
        size = store.info(path).get("size") or 0
        if web.is_web(store):
            web.download(store, path, copy)
        else:
            store.get_file(path, str(copy))
    received = copy.stat().st_size
    if received < size:
        raise InputError(f"The download of {url!r} ended after {received:,} of its {size:,} bytes. Try again.")
    with copy.open("rb") as file:
        is_unpacked = copy.suffix.lower() == ".gz" and file.read(2) != b"\x1f\x8b"
    if is_unpacked:
        return copy.replace(copy.with_suffix(""))
    return copy


def upload(file: str, url: Url) -> None:
    with reaching(url, "write") as (store, path):
        if web.is_web(store):
            web.upload(store, file, path)
        else:
            store.put_file(file, path)


def _companions(url: Url) -> list[dict[str, Url]]:
    """For each file that goes with PLINK's calls, where it may be, by its ending."""
    ending = os.path.splitext(url)[1]

    def with_ending(other: str) -> Url:
        return url.with_path(lambda path: path.removesuffix(ending) + other)

    companions = []
    for endings in COMPANIONS.get(ending.lower(), ()):
        if ending.isupper():
            endings = [other.upper() for other in endings]
        companions.append({other: with_ending(other) for other in endings})
    return companions


class Copies:
    """A temporary folder that lasts as long as this does. Its files are closed, or Windows could not reopen them."""

    def __init__(self) -> None:
        self._folder: str | None = None
        self._log_guard = LogGuard()
        #: The URL or the pipe that each copy is of, by the copy's path.
        self.names: dict[str, str] = {}

    def place(self, name: str) -> Path:
        """A path in the temporary folder that ends in `name`, and at which nothing is yet."""
        if self._folder is None:
            self._folder = tempfile.mkdtemp(prefix="pcakit-")
            weakref.finalize(self, _remove, self._folder, os.getpid())
        place = Path(self._folder, name)
        if place.exists():
            place = Path(tempfile.mkdtemp(dir=self._folder), name)
        place.parent.mkdir(parents=True, exist_ok=True)
        return place

    def all_local(self, files: Sequence[str]) -> list[str]:
        """A local path for each file, but for the URLs of those that go with PLINK's calls.

        Those may be among the files, each with a signature of its own, and are copied beside the calls.
        """
        urls = [file for file in files if isinstance(file, Url)]
        companions: set[Url] = set()
        for url in urls:
            for choices in _companions(url):
                companions.update(choices.values())
        signed = [url for url in urls if url in companions]
        return [self.local(file, signed) for file in files if file not in companions]

    def local(self, file: str | os.PathLike[str], signed: Sequence[Url] = ()) -> str:
        """A path as it is, or else a copy of the file or the folder, with the files that go with it."""
        url = located(file)
        if not isinstance(url, Url):
            return url
        copy = self.place(_mirrored(url))
        if is_folder(url):
            copy.mkdir()
            for inner_path, inner_url in files_under(url).items():
                _download(inner_url, copy / _safe(inner_path))
        else:
            copy = _download(url, copy)
            for choices in _companions(url):
                self._download_companion(choices, copy, signed)
        if _holds_parquet(copy):
            self._log_guard.check(url, is_file=copy.is_file())
        self.names[str(copy)] = url
        return str(copy)

    def _download_companion(self, choices: dict[str, Url], beside: Path, signed: Sequence[Url]) -> None:
        """Copies the first of a companion's possible URLs that exists, or the one that the user gave `signed`."""
        signed_choices = {}
        for ending, usual_url in choices.items():
            for url in signed:
                if url == usual_url:
                    signed_choices[ending] = url
        if signed_choices:
            choices = signed_choices
        failures = []
        for ending, url in choices.items():
            try:
                copy = _download(url, beside.with_suffix(ending))
                self.names[str(copy)] = url
                return
            except InputError as error:
                failures.append(error)
        hint = " If each file has its own signature, give the URLs of all three." if web.is_signed(url) else ""
        raise InputError(f"{failures[0]}{hint}")

    @contextmanager
    def named(self) -> Iterator[None]:
        """Rewords any `InputError` within, so that it names what each copy is of in place of the copy."""

        def renamed(text: str) -> str:
            for copy in sorted(self.names, key=len, reverse=True):
                text = text.replace(repr(copy)[1:-1], self.names[copy])
            return text

        try:
            yield
        except InputError as error:
            error.args = (message_of(error).reworded(renamed),)
            raise


def _holds_parquet(path: Path) -> bool:
    if path.is_dir():
        return bool(parquet_files(str(path)))
    return starts_as_parquet(str(path))


def _remove(folder: str, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # not as a forked child ends
        shutil.rmtree(folder, ignore_errors=True)
