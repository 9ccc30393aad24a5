"""The files that a command reads, which no output may replace."""

import os
from typing import Any

from pcakit._base.url import Url, located
from pcakit._cli.values import may_name_file
from pcakit._formats.genotypes.plink import companions
from pcakit._formats.parquet_parts import parquet_files
from pcakit._formats.paths import expand


def input_paths(files: list[str], options: dict[str, Any]) -> list[str]:
    """The data files, the parts of any Parquet folder, PLINK's companion files, and the files that options name."""
    paths = expand(files)
    folders = [path for path in paths if os.path.isdir(path)]
    for folder in folders:
        paths += parquet_files(folder)
    paths += [companion for path in paths for companion in companions(path)]
    for name, value in options.items():
        if may_name_file(name):
            paths += _files_in(value)
    return paths


def _files_in(value: str | list[str]) -> list[str]:
    """The files that an option's value names. The entries of a list are either names, or files of them."""
    if isinstance(value, list):
        return [place for place in map(located, value) if os.path.isfile(place) or isinstance(place, Url)]
    return expand([value])
