"""The files in local folders. `os.walk` and `glob` pass over what they cannot read, which would lose its rows."""

import glob
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from pcakit._base import InputError


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError as error:
        raise InputError(
            f"Cannot read the folder {folder!r}: {error.strerror}. Get access to it, or name the other files."
        ) from None


def _check_link(path: str) -> None:
    if not os.path.exists(path):
        raise InputError(f"{path!r} is a link to nothing that can be read. Mend the link, or remove it.")


def walked(folder: str, is_hidden: Callable[[os.DirEntry[str]], bool], above: tuple[str, ...] = ()) -> Iterator[str]:
    """Every file under a folder that is not hidden. Links are followed, unless they lead back to a folder `above`."""
    real_folder = os.path.realpath(folder)
    if real_folder in above:
        return
    for entry in _entries(folder):
        if is_hidden(entry) or entry.name == "lost+found":  # at the top of a disk, and only root's to read
            continue
        if entry.is_symlink():
            _check_link(entry.path)
        if entry.is_dir():
            yield from walked(entry.path, is_hidden, (*above, real_folder))
        else:
            yield entry.path


def matching(pattern: str) -> list[str]:
    """The paths that a glob pattern names. A folder on the way that cannot be read is refused."""
    folder_patterns = [str(parent) for parent in Path(pattern).parents if glob.has_magic(str(parent))]
    for folder_pattern in folder_patterns:
        for folder in glob.glob(folder_pattern, recursive=True):
            _check_link(folder)
            if os.path.isdir(folder):
                _entries(folder)  # which raises if it cannot be listed
    return glob.glob(pattern, recursive=True)
