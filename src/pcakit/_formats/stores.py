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
_MAX_LEVELS = 50
#: On a page that lists a folder, the links that lead to no file.
_OTHER_LINK = re.compile(r"(?i)[?#]|^(mailto|javascript|tel|data|ftp):")


@contextmanager
def failing_as(url: Url, verb: str = "read") -> Iterator[None]:
    """Turns any failure within into an `InputError` without the URL's secrets.

    Each store's library has exceptions of its own, and they quote the URL whole.
    """
    try:
        with writing_temporary():
            yield
    except (InputError, Warning):
        raise
    except Exception as error:
        reason = url.hidden_in(_reason_for(error)).splitlines()[0].rstrip(".")
        refusal = InputError(f"Cannot {verb} {url!r}: {reason}. {_remedy_for(error, url)}.")
        try:
            raise refusal from None
        finally:
            refusal.__context__ = None  # which error trackers record too


def _reason_for(error: Exception) -> str:
    cause: BaseException = error
    if isinstance(error, FileNotFoundError) and error.__cause__:  # as fsspec reports a web server's other failures
        cause = error.__cause__
    if isinstance(cause, FileNotFoundError):
        return "there is no such file"
    return str(cause) or type(cause).__name__


def _remedy_for(error: Exception, url: Url) -> str:
    remedy = "Install what it names" if isinstance(error, ImportError) else "Check the URL and your access to it"
    login = url.whole.rpartition("@")[0].partition("://")[2]
    if any(mark in login for mark in "/?#"):
        remedy += ". In a password, write / as %2F, ? as %3F and # as %23"
    return remedy


@contextmanager
def reaching(url: Url, verb: str = "read") -> Iterator[tuple[Any, str]]:
    """Gives a URL's store and its path there, which for a web server holds the secrets. Failures within hide them."""
    from fsspec import url_to_fs

    with failing_as(url, verb):
        options = {protocol: web.options(protocol, url) for protocol in url.protocols if protocol in web.PROTOCOLS}
        store, path = url_to_fs(url.whole, **options)
        if web.is_web(store) and store.encoded:
            path = web.escaped(path)
        yield store, path


class Entry(NamedTuple):
    name: str  # as it would be on a disk
    url: Url
    is_folder: bool


def is_folder(url: Url) -> bool:
    """Whether a URL names a folder, which on a web server is a page of links."""
    with reaching(url) as (store, path):
        if web.is_web(store):
            # Only a page is searched for links, or a file would be fetched twice.
            is_page = not web.is_signed(url) and "html" in store.info(path).get("mimetype", "")
            return is_page and bool(entries(url))
        # An empty object may have the folder's own name.
        return bool(store.isdir(path) or (not store.size(path) and entries(url)))


def entries(folder: Url) -> list[Entry]:
    """What a folder holds, in natural order, and without the objects that only mark a folder."""
    unsigned = Url(folder.path_and_query[0]) if web.is_signed(folder) else folder
    with reaching(unsigned) as (store, path):
        are_folders = _listing(store, path)
        name_on_disk = unquote if web.is_web(store) else str
    listing = [
        Entry(name=name_on_disk(name), url=_within(folder, name), is_folder=is_inner_folder)
        for name, is_inner_folder in are_folders.items()
    ]
    return sorted(listing, key=lambda entry: natural_order(entry.name))


def _listing(store: Any, path: str) -> dict[str, bool]:
    """For each name directly under a path in a store, whether it is a folder's."""
    prefix = f"{path.rstrip('/')}/" if path.strip("/") else path
    are_folders: dict[str, bool] = {}
    for info in store.ls(prefix, detail=True):
        inner_path = info["name"].lstrip("/").removeprefix(prefix.lstrip("/")).removeprefix("./")
        name, slash, _ = inner_path.partition("/")
        is_self_or_parent = info["name"].strip("/") == path.strip("/") or name in ("", ".", "..")
        is_other_link = web.is_web(store) and _OTHER_LINK.search(name)
        if is_self_or_parent or is_other_link or name.endswith(FOLDER_MARKER):
            continue
        links_to_folder = info["type"] == "link" and store.isdir(info["name"])
        is_inner_folder = bool(slash) or info["type"] == "directory" or links_to_folder
        are_folders[name] = are_folders.get(name) or is_inner_folder
    return are_folders


def _within(folder: Url, name: str) -> Url:
    return folder.with_path(lambda path: path + name if path.endswith("/") else f"{path}/{name}")


def files_under(folder: Url, levels: int = _MAX_LEVELS) -> dict[str, Url]:
    """The URL of every file under a folder, by its path within that."""
    if not levels:
        raise InputError(f"{folder!r} lies in folders that seem to hold themselves. Name the files with a pattern.")
    files: dict[str, Url] = {}
    for name, url, is_inner_folder in entries(folder):
        if is_inner_folder:
            for inner_path, file in files_under(url, levels - 1).items():
                files[f"{name}/{inner_path}"] = file
        else:
            files[name] = url
    return files


def matches(url: Url) -> list[Url]:
    """The URLs that a pattern names."""
    if "*" not in url:
        return [url]
    scheme, _, path = url.path_and_query[0].rstrip("/").partition("://")
    names = path.split("/")
    # The first name of a web address is its login and its host, which may hold any of a pattern's marks.
    first = 1 if "http" in scheme.lower() or "@" in names[0] else 0
    with_marks = [level for level in range(first, len(names)) if re.search(r"[*?\[]", names[level])]
    n_fixed = with_marks[0] if with_marks else len(names) - 1
    fixed_path = "".join(f"{name}/" for name in names[:n_fixed])
    folder = url.with_path(lambda _: f"{scheme}://{fixed_path}")
    urls = _matching(folder, names[n_fixed:])
    if not urls:
        raise InputError(f"Cannot read {url!r}: there is no such file. Check the URL and your access to it.")
    return urls


def _matching(folder: Url, patterns: list[str]) -> list[Url]:
    """The URLs under a folder that match a pattern for each level. "**" stands for any number of levels."""
    pattern, *rest = patterns
    if pattern == "**" and not rest:
        return list(files_under(folder).values())
    urls = _matching(folder, rest) if pattern == "**" else []
    for name, url, is_inner_folder in entries(folder):
        if not (fnmatchcase(name, pattern) or fnmatchcase(name, unquote(pattern))):
            continue
        if not rest:
            urls.append(url)
        elif is_inner_folder:
            urls += _matching(url, patterns if pattern == "**" else rest)
    return urls
