"""Output files that appear whole or not at all."""

import errno
import os
import posixpath
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any, NamedTuple, Self

from pcakit._base import Array, InputError
from pcakit._base.url import Url, located
from pcakit._formats.remote import Copies, upload
from pcakit._formats.stores import reaching


class Rows(NamedTuple):
    """A run of a result's rows."""

    numbers: Array
    row_names: Any  # a Polars series, a pandas index, or None
    labels: Sequence[Any]  # Polars series


def _place(name: str) -> PurePath:
    """One spelling for each file: an absolute `Path`, or for a URL a relative pure one."""
    if isinstance(name := located(name), Url):
        return PurePosixPath(posixpath.normpath(name))
    return Path(name).expanduser().resolve()


def _same_file(first: PurePath, second: PurePath) -> bool:
    are_here = all(isinstance(own, Path) and own.exists() for own in (first, second))
    return first == second or (are_here and os.path.samefile(first, second))


class Outputs:
    """Each is written beside its target, and all are moved into place together if nothing has failed.

    Claiming a path creates its draft at once, so a bad one is found before any long work.
    """

    def __init__(self, inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
        self._inputs = [_place("/dev/stdin" if path == "-" else os.fspath(path)) for path in inputs]
        self._copies, self._urls = Copies(), dict[PurePath, Url]()
        self._drafts: dict[PurePath, IO[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def claim(self, path: str | os.PathLike[str]) -> IO[bytes]:
        name = located(path)
        target = _place(name)
        if any(_same_file(target, other) for other in self._inputs):
            raise InputError(f"{name!r} is also an input, and would be lost. Write to another file.")
        if any(_same_file(target, other) for other in self._drafts):
            raise InputError(f"{name!r} is named for two outputs. Give each its own file.")
        if isinstance(name, Url):
            if name.is_chained or (name.endswith(".parquet") and any(map(target.is_relative_to, self._inputs))):
                raise InputError(
                    f"{name!r} is a chained URL, or lies among the inputs. Write to a plain URL elsewhere."
                )
            with reaching(name, "write"):
                self._urls[target], self._drafts[target] = name, self._copies.place("draft").open("xb")
            return self._drafts[target]
        assert isinstance(target, Path)
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise InputError(f"Cannot write {name!r}: it is a folder, a device or read-only. Choose another path.")
        with writing(name):
            draft = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.part")
            self._drafts[target] = draft.open("xb")
            if target.exists():
                target.open("ab").close()  # Windows refuses, as it would the move, while Excel has the file open
                shutil.copymode(target, draft)
        return self._drafts[target]

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None:
                self._put_in_place()
        finally:
            for draft in self._drafts.values():
                with suppress(OSError):
                    draft.close()
                Path(draft.name).unlink(missing_ok=True)

    def _put_in_place(self) -> None:
        for target, draft in self._drafts.items():
            with writing(str(target)):
                draft.flush()
                os.fsync(draft.fileno())
                draft.close()
        for target, draft in self._drafts.items():
            if target not in self._urls:
                with writing(str(target)):
                    os.replace(draft.name, target)
        # Last, so that a store which refuses one does not cost the local files too.
        for target, url in self._urls.items():
            upload(self._drafts[target].name, url)


@contextmanager
def writing(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        remedy = "Check the folder and the disk" + ", and that no program has it open" * (error.errno == errno.EACCES)
        raise InputError(f"Cannot write {name!r}: {error.strerror or error}. {remedy}.") from None
