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
    name = located(name)
    if isinstance(name, Url):
        return PurePosixPath(posixpath.normpath(name))
    return Path(name).expanduser().resolve()


def _same_file(first: PurePath, second: PurePath) -> bool:
    both_exist = all(isinstance(place, Path) and place.exists() for place in (first, second))
    return first == second or (both_exist and os.path.samefile(first, second))


def draft_beside(target: Path) -> Path:
    """A new hidden path in the target's folder, from which a move to the target is atomic."""
    return target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.part")


class Outputs:
    """A job's output files. Each is drafted beside its target, and all are moved into place if nothing has failed.

    Claiming a path creates its draft at once, so a bad one is found before any long work.
    """

    def __init__(self, inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
        self._inputs = [_place("/dev/stdin" if path == "-" else os.fspath(path)) for path in inputs]
        self._copies = Copies()
        self._urls: dict[PurePath, Url] = {}
        self._drafts: dict[PurePath, IO[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def claim(self, path: str | os.PathLike[str]) -> IO[bytes]:
        """The open draft for an output. A path that is also an input or another output is refused."""
        name = located(path)
        target = _place(name)
        if any(_same_file(target, other) for other in self._inputs):
            raise InputError(f"{name!r} is also an input, and would be lost. Write to another file.")
        if any(_same_file(target, other) for other in self._drafts):
            raise InputError(f"{name!r} is named for two outputs. Give each its own file.")
        if isinstance(name, Url):
            self._start_remote_draft(name, target)
        else:
            assert isinstance(target, Path)
            self._start_local_draft(name, target)
        return self._drafts[target]

    def _start_remote_draft(self, url: Url, target: PurePath) -> None:
        would_join_inputs = url.endswith(".parquet") and any(map(target.is_relative_to, self._inputs))
        if url.is_chained or would_join_inputs:
            raise InputError(f"{url!r} is a chained URL, or lies among the inputs. Write to a plain URL elsewhere.")
        with reaching(url, "write"):
            self._drafts[target] = self._copies.place("draft").open("xb")
            self._urls[target] = url

    def _start_local_draft(self, name: str, target: Path) -> None:
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise InputError(f"Cannot write {name!r}: it is a folder, a device or read-only. Choose another path.")
        with writing(name):
            draft = draft_beside(target)
            self._drafts[target] = draft.open("xb")
            if target.exists():
                target.open("ab").close()  # Windows refuses, as it would the move, while Excel has the file open
                shutil.copymode(target, draft)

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
    """Turns the system's failure to write within into an `InputError` that names the file."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        remedy = "Check the folder and the disk"
        if error.errno == errno.EACCES:
            remedy += ", and that no program has it open"
        raise InputError(f"Cannot write {name!r}: {error.strerror or error}. {remedy}.") from None
