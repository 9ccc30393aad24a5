"""`pcakit explain`: the method step by step, on a small table, a matrix or a saved model."""

import math
import os
import re
import sys
import zipfile
from typing import Any

from pcakit._base import InputError, counted
from pcakit._cli import display
from pcakit._cli.inputs import input_paths
from pcakit._cli.running import checking_usage
from pcakit._cli.values import parsed_count, with_split_names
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
    **fit_options: Any,
) -> None:
    """Checks the flags, opens what is to be explained, works through it, and prints the steps."""
    is_model = file is not None and _is_model(file)
    with checking_usage():
        if (file is None) == (covariance is None):
            raise InputError('Give either a file or a matrix, such as --covariance "5 2; 2 2".')
        if report in ("-", ""):
            raise InputError("--report needs a file's name. The text goes to standard output.")
        count = parsed_count(k)
        options = Options.of(n_components=count, **fit_options)
        matrix = [] if covariance is None else _parsed_matrix(covariance)
        row = None if point is None else _parsed_numbers("--point", point)
        if matrix or is_model:
            refuse_clashes({**options.given, **reading, FITTED: True})

    subject: Table | Result
    if file is None:
        subject = plain_result_of(from_covariance(matrix, len(matrix)))
    elif is_model:
        subject = load_unturned(file)
    else:
        subject = scan([file], **reading)
        options = Options.of(n_components=count, **with_split_names(fit_options, subject))

    inputs = [] if file is None else input_paths([file], reading)
    document = work(subject, options, row, report, inputs)

    has_unicode = (sys.stdout.encoding or "ascii").lower().startswith("utf")
    display.show(as_lines(document._replace(notes=()), plain=not has_unicode))
    display.tell(document.notes)


def _is_model(path: str) -> bool:
    if not os.path.isfile(path):  # a pipe can be read only once
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return "pcakit.npy" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _parsed_matrix(text: str) -> list[list[float]]:
    """The square matrix in a text, where a row ends at a semicolon, a new line or a closing bracket."""
    lines = re.split(r"[;\n\])}]", text)
    rows = [row for line in lines if (row := _parsed_numbers("--covariance", line))]
    lengths = [len(row) for row in rows]
    if set(lengths) != {len(rows)}:
        shape = counted(len(rows), "row")
        if rows:
            shape += f", of length {', '.join(map(str, lengths))}"
        raise InputError(f'--covariance must be square, and has {shape}. Put semicolons between the rows: "5 2; 2 2".')
    return rows


def _parsed_numbers(flag: str, text: str) -> list[float]:
    """The numbers and fractions in a text, which spaces, commas or brackets separate."""
    text = text.replace("−", "-")
    text = re.sub(r"\s*/\s*", "/", text)
    words = re.findall(r"[^\s,\[\](){}]+", text)
    return [_parsed_number(flag, word) for word in words]


def _parsed_number(flag: str, word: str) -> float:
    numerator, slash, denominator = word.partition("/")
    try:
        number = float(numerator)
        if slash:
            number /= float(denominator)
    except (ValueError, ZeroDivisionError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{flag}: {word!r} is not a finite number. Write numbers as 2, -0.5 or 1/3.")
    return number
