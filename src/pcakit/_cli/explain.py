"""`pcakit explain`."""

import math
import os
import re
import sys
import zipfile
from typing import Any

from pcakit._base import InputError, counted
from pcakit._cli import display
from pcakit._cli.running import inputs, parsed_count, usage, with_split_names
from pcakit._explain.explanation import work
from pcakit._explain.text import as_lines
from pcakit._fit import from_covariance
from pcakit._formats.scan import scan
from pcakit._job import Options
from pcakit._model import Result, load_unturned, plain_result_of
from pcakit._options.clashes import FITTED, refuse_clashes
from pcakit._sources import Table


def explain(
    reading: dict[str, Any],
    file: str | None,
    covariance: str | None,
    k: str | None,
    point: str | None,
    report: str | None,
    **given: Any,
) -> None:
    is_model = file is not None and _is_model(file)
    with usage():
        if (file is None) == (covariance is None):
            raise InputError('Give either a file or a matrix, such as --covariance "5 2; 2 2".')
        if report in ("-", ""):
            raise InputError("--report needs a file's name. The text goes to standard output.")
        options = Options.of(n_components=parsed_count(k), **given)
        matrix = [] if covariance is None else _matrix(covariance)
        row = None if point is None else _numbers("--point", point)
        if matrix or is_model:
            refuse_clashes({**options.given, **reading, FITTED: True})
    source: Table | Result
    if file is None:
        source = plain_result_of(from_covariance(matrix, len(matrix)))
    elif is_model:
        source = load_unturned(file)
    else:
        source = scan([file], **reading)
        options = Options.of(n_components=parsed_count(k), **with_split_names(given, source))
    document = work(source, options, row, report, [] if file is None else inputs([file], reading))
    plain = not (sys.stdout.encoding or "ascii").lower().startswith("utf")
    display.show(as_lines(document._replace(notes=()), plain))
    display.tell(document.notes)


def _is_model(path: str) -> bool:
    if not os.path.isfile(path):  # a pipe can be read only once
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return "pcakit.npy" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _numbers(flag: str, text: str) -> list[float]:
    numbers = []
    for word in re.findall(r"[^\s,\[\](){}]+", re.sub(r"\s*/\s*", "/", text.replace("−", "-"))):
        above, slash, below = word.partition("/")
        try:
            numbers.append(float(above) / float(below if slash else 1))
        except (ValueError, ZeroDivisionError):
            numbers.append(math.nan)
        if not math.isfinite(numbers[-1]):
            raise InputError(f"{flag}: {word!r} is not a finite number. Write numbers as 2, -0.5 or 1/3.")
    return numbers


def _matrix(text: str) -> list[list[float]]:
    """A row ends at a semicolon, a new line or a closing bracket."""
    rows = [row for line in re.split(r"[;\n\])}]", text) if (row := _numbers("--covariance", line))]
    if {len(row) for row in rows} != {len(rows)}:
        lengths = f", of length {', '.join(str(len(row)) for row in rows)}" * bool(rows)
        raise InputError(
            f"--covariance must be square, and has {counted(len(rows), 'row')}{lengths}. "
            'Put semicolons between the rows: "5 2; 2 2".'
        )
    return rows
