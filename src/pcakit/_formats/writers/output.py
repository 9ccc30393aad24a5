"""Output files that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from pcakit._base import Array, InputError


class Rows(NamedTuple):
    """A run of a result's rows."""

    numbers: Array
    row_names: Any  # a Polars series, a pandas index, or None
    labels: Sequence[Any]  # Polars series


def _same_file(first: Path, second: Path) -> bool:
    return first == second or (first.exists() and second.exists() and first.samefile(second))


class Outputs:
    """Each is written beside its target, and all are moved into place together if nothing has failed.

    Claiming a path creates its draft at once, so a bad one is found before any long work.
    """

    def __init__(self, inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
        self._inputs = [Path(path).resolve() for path in ("/dev/stdin" if path == "-" else path for path in inputs)]
        self._drafts: dict[Path, IO[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def claim(self, path: str | os.PathLike[str]) -> IO[bytes]:
        name, target = os.fspath(path), Path(path).expanduser().resolve()
        if any(_same_file(target, other) for other in self._inputs):
            raise InputError(f"{name!r} is also an input, and would be lost. Write to another file.")
        if any(_same_file(target, other) for other in self._drafts):
            raise InputError(f"{name!r} is named for two outputs. Give each its own file.")
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise InputError(f"Cannot write {name!r}: it is a folder, a device or read-only. Choose another path.")
        with writing(name):
            draft = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.part")
            self._drafts[target] = draft.open("xb")
            if target.exists():
                shutil.copymode(target, draft)
        return self._drafts[target]

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            for target, draft in self._drafts.items() if failure is None else ():
                with writing(str(target)):
                    draft.flush()
                    os.fsync(draft.fileno())
                    draft.close()
            for target, draft in self._drafts.items() if failure is None else ():
                os.replace(draft.name, target)
        finally:
            for draft in self._drafts.values():
                with suppress(OSError):
                    draft.close()
                Path(draft.name).unlink(missing_ok=True)


@contextmanager
def writing(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {name!r}: {error.strerror or error}. Check the folder and the disk.") from None
