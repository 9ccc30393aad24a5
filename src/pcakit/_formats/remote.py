"""URLs, through fsspec. The readers seek and read twice, so they get a temporary copy."""

import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from pcakit._base import InputError, natural_order
from pcakit._sources.disk import writing_temporary


def is_url(path: str) -> bool:
    return bool(re.match(r"(?i)([a-z\d]+::)*[a-z][a-z\d+]+://", path))


def shown(url: str) -> str:
    """Without the password or signature that it may hold, since reports and logs repeat it."""
    return re.sub(r"(?<=://)[^/]*@|\?[^/=]*=.*", "", url) if "://" in url else url


def name_in(url: str) -> str:
    path = shown(url.split("::")[0] if "://" in url.split("::")[0] else url).partition("://")[2]
    return PurePosixPath(unquote(path) if url.startswith("http") else path).name


@contextmanager
def reaching(url: str) -> Iterator[tuple[Any, str]]:
    """Its store, and its path there. Each store's library has exceptions of its own."""
    from fsspec import url_to_fs

    try:
        with writing_temporary():
            yield url_to_fs(url)
    except (InputError, Warning):
        raise
    except Exception as error:
        cause = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
        said = "there is no such file" if isinstance(cause, FileNotFoundError) else str(cause) or type(cause).__name__
        said = re.sub(r"\w+://[^\s'\"]+", lambda found: shown(found[0]), said.splitlines()[0])
        remedy = "Install what it names" if isinstance(error, ImportError) else "Check the URL and your access to it"
        raise InputError(f"Cannot reach {shown(url)!r}: {said.rstrip('.')}. {remedy}.") from None


def matches(url: str) -> list[str]:
    """The URLs that a pattern names."""
    if "*" not in shown(url):
        return [url]
    with reaching(url) as (store, pattern):
        if not (found := sorted(store.glob(pattern), key=natural_order)):
            raise FileNotFoundError
        start = url.removesuffix(pattern) if url.endswith(pattern) else None  # which keeps the host and the login
        return [store.unstrip_protocol(own) if start is None else start + own for own in found]


class Copies:
    """A temporary folder that lasts as long as this does. Its files are closed, or Windows could not reopen them."""

    def __init__(self) -> None:
        self._folder: str | None = None
        #: What each copy is of.
        self.names: dict[str, str] = {}

    def place(self, name: str) -> Path:
        if self._folder is None:
            self._folder = tempfile.mkdtemp(prefix="pcakit-")
            weakref.finalize(self, _remove, self._folder, os.getpid())
        return Path(tempfile.mkdtemp(dir=self._folder), name)

    def local(self, file: str) -> str:
        """A path as it is, or else a copy of the file or the folder, with the files that go with it."""
        if not is_url(file):
            return file
        copy = self.place(name_in(file).replace("..", "_") or "data")
        with reaching(file) as (store, path):
            if is_folder(store, path):
                for own in store.find(path):
                    inner = own.removeprefix(path.rstrip("/")).lstrip("/")
                    inner = unquote(inner) if urlsplit(own).scheme in ("http", "https") else inner
                    if (target := (copy / inner).resolve()).is_relative_to(copy.resolve()):
                        target.parent.mkdir(parents=True, exist_ok=True)
                        store.get_file(own, str(target))
            else:
                store.get_file(path, str(copy))
                for ending in _COMPANIONS.get(copy.suffix, ()):
                    if store.exists(own := path.removesuffix(copy.suffix) + ending):
                        store.get_file(own, str(copy.with_suffix(ending)))
        self.names[str(copy)] = shown(file)
        return str(copy)


_COMPANIONS = {".bed": (".bim", ".fam"), ".pgen": (".pvar", ".pvar.zst", ".psam", ".bim", ".fam")}


def is_folder(store: Any, path: str) -> bool:
    """A web server tells only by its page of links, and to look for those would fetch a file twice."""
    if "http" in store.protocol:
        return bool("html" in store.info(path).get("mimetype", "") and store.isdir(path))
    return bool(store.isdir(path))


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # not as a forked child ends
        shutil.rmtree(folder, ignore_errors=True)
