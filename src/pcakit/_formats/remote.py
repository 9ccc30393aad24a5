"""URLs, through fsspec. The readers seek and read twice, so they get a temporary copy."""

import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from pcakit._base import InputError, natural_order
from pcakit._formats.registry import COMPANIONS
from pcakit._sources.disk import writing_temporary


def is_url(path: str) -> bool:
    return bool(re.match(r"(?i)([a-z\d]+::)*[a-z][a-z\d+]+://", path))


def plain(path: str) -> str:
    """The URL of a file on this machine as its path, so that it is known for the same file."""
    if not (found := re.match(r"(?i)(file|local)://(localhost(?=/))?", path)):
        return path
    from urllib.request import url2pathname

    return url2pathname(rest) if not os.path.exists(rest := path[found.end() :]) else rest


def shown(url: str) -> str:
    """Without the password or signature that it may hold, since reports and logs repeat it."""
    return re.sub(r"(?<=://)[^/]*@|\?[^/=]*=.*", "", url) if "://" in url else url


def without_secrets(text: str) -> str:
    """With each URL in it `shown`."""
    return re.sub(r"\w+://[^\s'\"]+", lambda found: shown(found[0]), text)


def _mirrored(url: str) -> str:
    """With its folders, from which images and samples take their labels."""
    path = shown(next(own for own in url.split("::") if "://" in own)).partition("://")[2]
    parts = filter(None, (unquote(path) if url.startswith("http") else path).split("/"))
    return "/".join(re.sub(r'^\.+$|[\\:*?"<>|]', "_", own) for own in parts) or "data"


@contextmanager
def reaching(url: str, verb: str = "read") -> Iterator[tuple[Any, str]]:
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
        said = without_secrets(said.splitlines()[0])
        remedy = "Install what it names" if isinstance(error, ImportError) else "Check the URL and your access to it"
        raise InputError(f"Cannot {verb} {shown(url)!r}: {said.rstrip('.')}. {remedy}.") from None


def matches(url: str) -> list[str]:
    """The URLs that a pattern names."""
    if "*" not in shown(url):
        return [url]
    with reaching(url) as (store, pattern):
        if not (found := sorted(store.glob(pattern), key=natural_order)):
            raise FileNotFoundError
        start, is_within, end = url.rpartition(pattern)  # which keep the host, the login and any chain
        return [start + own + end if is_within else store.unstrip_protocol(own) for own in found]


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
        place = Path(self._folder, name)
        place = Path(tempfile.mkdtemp(dir=self._folder), name) if place.exists() else place
        place.parent.mkdir(parents=True, exist_ok=True)
        return place

    def local(self, file: str) -> str:
        """A path as it is, or else a copy of the file or the folder, with the files that go with it."""
        if not is_url(file := plain(file)):
            return file
        copy = self.place(_mirrored(file))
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
                for ending in chain(*COMPANIONS.get(copy.suffix, ())):
                    if store.exists(own := path.removesuffix(copy.suffix) + ending):
                        store.get_file(own, str(copy.with_suffix(ending)))
        self.names[str(copy)] = shown(file)
        return str(copy)


def is_folder(store: Any, path: str) -> bool:
    """A web server tells only by its page of links, and to look for those would fetch a file twice."""
    if "http" in store.protocol:
        return bool("html" in store.info(path).get("mimetype", "") and store.isdir(path))
    return bool(store.isdir(path))


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # not as a forked child ends
        shutil.rmtree(folder, ignore_errors=True)
