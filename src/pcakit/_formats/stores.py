"""Reaching a URL's store through fsspec, and listing it. Its `find` and `glob` pass over errors, so we walk."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any, NamedTuple
from urllib.parse import unquote

from pcakit._base import InputError, natural_order
from pcakit._base.url import Url
from pcakit._formats import web
from pcakit._sources.disk import writing_temporary

#: Hadoop's name for the empty object that stands for a folder.
FOLDER_MARKER = "_$folder$"
_MOST_LEVELS = 50
#: On a page that lists a folder, the links that lead to no file.
_OTHER_LINK = re.compile(r"(?i)[?#]|^(mailto|javascript|tel|data|ftp):")


@contextmanager
def failing_as(url: Url, verb: str = "read") -> Iterator[None]:
    """Each store's library has exceptions of its own, and they quote the URL whole."""
    try:
        with writing_temporary():
            yield
    except (InputError, Warning):
        raise
    except Exception as error:
        cause = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
        said = "there is no such file" if isinstance(cause, FileNotFoundError) else str(cause) or type(cause).__name__
        remedy = "Install what it names" if isinstance(error, ImportError) else "Check the URL and your access to it"
        if any(mark in url.whole.rpartition("@")[0].partition("://")[2] for mark in "/?#"):
            remedy += ". In a password, write / as %2F, ? as %3F and # as %23"
        refusal = InputError(f"Cannot {verb} {url!r}: {url.hidden_in(said).splitlines()[0].rstrip('.')}. {remedy}.")
        try:
            raise refusal from None
        finally:
            refusal.__context__ = None  # which error trackers record too


@contextmanager
def reaching(url: Url, verb: str = "read") -> Iterator[tuple[Any, str]]:
    """Its store, and its path there, which for a web server holds the secrets."""
    from fsspec import url_to_fs

    with failing_as(url, verb):
        options = {protocol: web.options(protocol, url) for protocol in url.protocols if protocol in web.PROTOCOLS}
        store, path = url_to_fs(url.whole, **options)
        yield store, web.escaped(path) if web.is_web(store) and store.encoded else path


class Entry(NamedTuple):
    name: str  # as it would be on a disk
    url: Url
    is_folder: bool


def is_folder(url: Url) -> bool:
    """A web server tells only by its page of links, and to look for those would fetch a file twice."""
    with reaching(url) as (store, path):
        if web.is_web(store):
            is_page = not web.is_signed(url) and "html" in store.info(path).get("mimetype", "")
            return is_page and bool(entries(url))
        # An empty object may have the folder's own name.
        return bool(store.isdir(path) or (not store.size(path) and entries(url)))


def entries(folder: Url) -> list[Entry]:
    """In natural order, and without the objects that only mark a folder."""
    are_folders: dict[str, bool] = {}
    with reaching(Url(folder.path_and_query[0]) if web.is_signed(folder) else folder) as (store, path):
        start = f"{path.rstrip('/')}/" if path.strip("/") else path
        for info in store.ls(start, detail=True):
            inner = info["name"].lstrip("/").removeprefix(start.lstrip("/")).removeprefix("./")
            name, slash, _ = inner.partition("/")
            is_self = info["name"].strip("/") == path.strip("/")
            is_other_link = web.is_web(store) and _OTHER_LINK.search(name)
            if not (is_self or is_other_link or name in ("", ".", "..") or name.endswith(FOLDER_MARKER)):
                is_link = info["type"] == "link" and store.isdir(info["name"])
                are_folders[name] = are_folders.get(name) or bool(slash) or info["type"] == "directory" or is_link
        on_disk = unquote if web.is_web(store) else str
    found = [Entry(on_disk(name), _within(folder, name), is_inner) for name, is_inner in are_folders.items()]
    return sorted(found, key=lambda entry: natural_order(entry.name))


def _within(folder: Url, name: str) -> Url:
    return folder.with_path(lambda path: path + name if path.endswith("/") else f"{path}/{name}")


def files_under(folder: Url, levels: int = _MOST_LEVELS) -> dict[str, Url]:
    """By their paths in it."""
    if not levels:
        raise InputError(f"{folder!r} lies in folders that seem to hold themselves. Name the files with a pattern.")
    files: dict[str, Url] = {}
    for name, url, is_inner_folder in entries(folder):
        if is_inner_folder:
            files |= {f"{name}/{inner}": file for inner, file in files_under(url, levels - 1).items()}
        else:
            files[name] = url
    return files


def matches(url: Url) -> list[Url]:
    """The URLs that a pattern names."""
    if "*" not in url:
        return [url]
    start, _, rest = url.path_and_query[0].rstrip("/").partition("://")
    names = rest.split("/")
    # The first name of a web address is its login and its host, which may hold any of those marks.
    first = 1 if "http" in start.lower() or "@" in names[0] else 0
    n_fixed = next((at for at in range(first, len(names)) if re.search(r"[*?\[]", names[at])), len(names) - 1)
    folder = url.with_path(lambda _: f"{start}://" + "".join(f"{name}/" for name in names[:n_fixed]))
    if not (found := _matching(folder, names[n_fixed:])):
        raise InputError(f"Cannot read {url!r}: there is no such file. Check the URL and your access to it.")
    return found


def _matching(folder: Url, patterns: list[str]) -> list[Url]:
    pattern, *rest = patterns
    if pattern == "**" and not rest:
        return list(files_under(folder).values())
    found = _matching(folder, rest) if pattern == "**" else []
    for name, url, is_inner_folder in entries(folder):
        is_match = fnmatchcase(name, pattern) or fnmatchcase(name, unquote(pattern))
        if is_match and not rest:
            found.append(url)
        elif is_match and is_inner_folder:
            found += _matching(url, patterns if pattern == "**" else rest)
    return found
