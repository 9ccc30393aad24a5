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
    places = [os.path.expanduser(located(path)) for path in paths]
    for place in places:
        if isinstance(place, Url):
            files += matches(place)
        else:
            files += _local_files(place)
    if not files:
        raise InputError("No file was given. Pass a path, or a list of them.")
    distinct_files = {file.whole if isinstance(file, Url) else os.path.realpath(file) for file in files}
    if len(distinct_files) < len(files):
        raise InputError("A file is named twice, which would count its rows twice. Name each once.")
    return files


def _local_files(path: str) -> list[str]:
    if path == "-" or os.path.exists(path):
        return [path]
    files = matching(path)
    if not files:
        raise InputError(f"There is no file {path!r}. {_hint_for_absent(path)}")
    return sorted(files, key=natural_order)


def _hint_for_absent(path: str) -> str:
    """Suggests the file in the same folder whose name is nearest, if any is near."""
    folder = Path(path).parent
    neighbours = sorted(os.listdir(folder)) if folder.is_dir() else []
    name = Path(path).name
    if os.path.exists(f"{path}.bed"):  # PLINK names its files without their endings
        name += ".bed"
    hint = nearest(name, neighbours)
    return hint if hint.startswith("Did") else "Check the path."
