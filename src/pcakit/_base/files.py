"""Files that are damaged, or that change while they are read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from pcakit._base.errors import InputError


@contextmanager
def damage(name: str, kind: str) -> Iterator[None]:
    """Around a library's reading of a file. What it raises for damaged bytes can be of any type."""
    try:
        yield
    except (InputError, PermissionError, ImportError, Warning):
        raise
    except MemoryError:
        raise InputError(
            f"{name!r} needs more memory than is free, or is a damaged {kind} file. Save less, or copy it again."
        ) from None
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":  # a Rust library's
            raise
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
        raise InputError(
            f"{name!r} is not a whole {kind} file: it is cut short or damaged ({cause}). Copy or save it again."
        ) from None


class Stamp:
    """What a path, or an open file, was like when it was first read."""

    def __init__(self, file: int | os.PathLike[str] | str, name: str) -> None:
        self._file, self._name = file if isinstance(file, int) else os.path.abspath(file), name
        self._first = self._now()

    def _now(self) -> tuple[int, ...] | None:
        try:
            status = os.stat(self._file)
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def check(self) -> None:
        if self._now() != self._first:
            raise InputError(
                f"{self._name!r} changed while it was being read. Wait until it is written, and open it again."
            ) from None

    @contextmanager
    def held(self) -> Iterator[None]:
        """A change explains whatever else went wrong inside."""
        self.check()
        try:
            yield
        except Exception:
            self.check()
            raise
        self.check()
