"""From paths and patterns to the files that they name."""

import os
from collections.abc import Sequence
from pathlib import Path

from pcakit._base import InputError, natural_order
from pcakit._base.url import Url, located
from pcakit._formats.folders import matching
from pcakit._formats.stores import matches
from pcakit._sources import nearest

PathLike = str | os.PathLike[str]


def expand(paths: Sequence[PathLike]) -> list[str]:
    """The files that these paths and patterns name. A pattern's are in natural order: 2 before 10."""
    files: list[str] = []
    for path in [os.path.expanduser(located(given)) for given in paths]:
        if isinstance(path, Url):
            files += matches(path)
            continue
        found = [path] if path == "-" or os.path.exists(path) else matching(path)
        if not found:
            folder = Path(path).parent
            neighbours = sorted(os.listdir(folder)) if folder.is_dir() else []
            hint = nearest(Path(path).name + ".bed" * os.path.exists(f"{path}.bed"), neighbours)
            raise InputError(f"There is no file {path!r}. {hint if hint.startswith('Did') else 'Check the path.'}")
        files += sorted(found, key=natural_order)
    if not files:
        raise InputError("No file was given. Pass a path, or a list of them.")
    if len({file.whole if isinstance(file, Url) else os.path.realpath(file) for file in files}) < len(files):
        raise InputError("A file is named twice, which would count its rows twice. Name each once.")
    return files
