"""Files that are damaged, or that change while they are read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from pcakit._base.errors import InputError

#: The most characters of a library's message that are quoted.
_QUOTED_LENGTH = 200


@contextmanager
def reporting_damage(name: str, file_format: str) -> Iterator[None]:
    """Reports a library's failure to read a file as damage. What it raises for damaged bytes can be of any type."""
    try:
        yield
    except (InputError, PermissionError, ImportError, Warning):  # a warning is raised if the user has asked for that
        raise
    except MemoryError:
        raise InputError(
            f"{name!r} needs more memory than is free, or is a damaged {file_format} file. Save less, or copy it again."
        ) from None
    except BaseException as error:
        is_rust_panic = type(error).__name__ == "PanicException"
        if not isinstance(error, Exception) and not is_rust_panic:
            raise
        lines = str(error).strip().splitlines()
        cause = lines[0] if lines else type(error).__name__
        raise InputError(
            f"{name!r} is not a whole {file_format} file: it is cut short or damaged ({cause[:_QUOTED_LENGTH]}). "
            "Copy or save it again."
        ) from None


class Stamp:
    """What a path, or an open file, was like when it was first read."""

    def __init__(self, file: int | os.PathLike[str] | str, name: str) -> None:
        self._file = file if isinstance(file, int) else os.path.abspath(file)
        self._name = name
        self._first_state = self._state()

    def _state(self) -> tuple[int, ...] | None:
        """The file's inode, size and time of last change, or None if it is gone."""
        try:
            status = os.stat(self._file)
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def check(self) -> None:
        """Raises if the file has changed since it was first read."""
        if self._state() != self._first_state:
            raise InputError(
                f"{self._name!r} changed while it was being read. Wait until it is written, and open it again."
            ) from None

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Checks the file before and after a `with` block. A change explains whatever else went wrong inside."""
        self.check()
        try:
            yield
        except Exception:
            self.check()
            raise
        self.check()
