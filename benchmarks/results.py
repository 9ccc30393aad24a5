"""Prints the benchmarks' tables, and keeps them in the file that `BENCH_RESULTS` names. `make` names results.md.

The file has a `##` section for each table. Its opening text is written by hand, and is never touched here. Under it is
a `###` block for each kernel class and number of cores: a line on the set-up, the table, and perhaps a conclusion.
"""

import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from threadpoolctl import threadpool_info

from pcakit import _kernels
from pcakit._base import default_threads

#: A row's cells, by the names of their columns.
Row = dict[str, str]
MISSING = "–"
_COMMIT = "commit"
_MEASURED_AT = " Measured at "
_UNITS = {"s": 1.0, "ms": 1e-3, "µs": 1e-6}


def duration(seconds: float | None) -> str:
    """A time to three digits, in a unit that suits it."""
    if seconds is None:
        return MISSING
    rounded = float(f"{seconds:.3g}")
    unit = next((unit for unit, size in _UNITS.items() if rounded >= size), "µs")
    return f"{rounded / _UNITS[unit]:.3g} {unit}"


def seconds_in(cell: str) -> float | None:
    """The inverse of `duration`."""
    if cell == MISSING:
        return None
    number, unit = cell.split()
    return float(number) * _UNITS[unit]


def table_line(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def table_head(labels: Sequence[str], figures: Sequence[str]) -> str:
    """The labels' columns are set to the left, and the figures' to the right."""
    return f"{table_line([*labels, *figures])}\n|{'---|' * len(labels)}{'--:|' * len(figures)}"


def _processor() -> str:
    """Its name, with the family and model, since a virtual machine may give only the brand."""
    with suppress(OSError, KeyError):
        fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
        return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"
    return platform.processor() or platform.machine()


def _setup(peers: Sequence[str]) -> str:
    versions = [f"Python {platform.python_version()}"]
    for library in ("numpy", "scipy", "scikit-learn", *peers):
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{library} {metadata.version(library)}")
    # OPENBLAS_CORETYPE can hold BLAS to narrower vectors than ours, which would flatter every ratio.
    for pool in threadpool_info():
        if "numpy" in Path(pool["filepath"]).parent.name and "architecture" in pool:
            versions.append(f"{pool['internal_api']} for {pool['architecture']}")
    return f"{_processor()}, {platform.system()}; {', '.join(versions)}."


def _commit() -> str:
    """The checkout's commit, with a plus if the library has been changed since."""

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=Path(__file__).parents[1], text=True).strip()

    try:
        commit = git("rev-parse", "--short", "HEAD")
        is_changed = bool(git("status", "--porcelain", "src", "cpp"))
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
    return f"{commit}+" if is_changed else commit


def _parted(text: str, marks: str) -> tuple[str, dict[str, str]]:
    """The text before the first heading of one level, and the text under each such heading."""
    opening, *parts = re.split(rf"^{marks} (.*)$", text, flags=re.MULTILINE)
    return opening.strip(), {title: body.strip() for title, body in zip(parts[::2], parts[1::2], strict=True)}


def _joined(opening: str, bodies: dict[str, str], marks: str) -> str:
    parts = [opening, *(f"{marks} {title}\n\n{body}" for title, body in bodies.items())]
    return "\n\n".join(parts).strip()


class Table:
    """A table that is printed, and saved, a row at a time.

    Parameters
    ----------
    title : the heading of its section.
    labels, figures : the names of the columns that say what was measured, and of those with the results.
    merge : keep the saved rows whose labels this run does not repeat. Otherwise the run replaces them all.
    order : the values of the first column, in the order in which their rows are kept.
    peers : the packages whose versions matter, besides NumPy, SciPy and scikit-learn.
    device : what ran the fits, if not the processor.
    """

    def __init__(
        self,
        title: str,
        labels: Sequence[str],
        figures: Sequence[str],
        *,
        merge: bool = False,
        order: Sequence[str] = (),
        peers: Sequence[str] = (),
        device: str | None = None,
    ) -> None:
        self._title = title
        self._labels = list(labels)
        self._figures = list(figures)
        self._columns = [*labels, *figures]
        self._places = {name: place for place, name in enumerate(order)}
        self._path = Path(os.environ["BENCH_RESULTS"]) if os.environ.get("BENCH_RESULTS") else None
        cores = default_threads()
        self._heading = f"{_kernels.name}, {cores} {'core' if cores == 1 else 'cores'}"
        if device:
            self._heading += f", {device}"
        self._setup = _setup(peers)
        self._commit = _commit()
        self._has_printed = False
        self.rows: list[Row] = self._saved_rows() if merge else []

    def add(self, *cells: object, quiet: bool = False) -> None:
        """Adds a row, in place of any with the same labels."""
        row = dict(zip(self._columns, map(str, cells), strict=True))
        row[_COMMIT] = self._commit
        by_labels = {tuple(kept[label] for label in self._labels): kept for kept in [*self.rows, row]}
        first = self._columns[0]
        self.rows = sorted(by_labels.values(), key=lambda kept: self._places.get(kept[first], len(self._places)))
        if not quiet:
            if not self._has_printed:
                print(f"\n{self._title}: {self._heading}\n\n{table_head(self._labels, self._figures)}")
                self._has_printed = True
            print(table_line(cells), flush=True)
        self._save()

    def drop(self, name: str) -> None:
        """Forgets the rows that have this in their first column."""
        self.rows = [row for row in self.rows if row[self._columns[0]] != name]

    def conclude(self, text: str) -> None:
        """Puts text under the table, where it stays until a row changes."""
        print(f"\n{text}", flush=True)
        self._save(text)

    def _read(self) -> tuple[str, dict[str, str]]:
        if self._path is None or not self._path.exists():
            return "", {}
        return _parted(self._path.read_text(encoding="utf-8"), "##")

    def _saved_rows(self) -> list[Row]:
        """The rows in the file, unless they are of another set-up and so cannot stand beside new ones."""
        _, sections = self._read()
        _, blocks = _parted(sections.get(self._title, ""), "###")
        if self._heading not in blocks:
            return []
        first_line, *lines = blocks[self._heading].splitlines()
        setup, _, commit = first_line.removesuffix(".").partition(_MEASURED_AT)
        names, _, *saved = [line[2:-2].split(" | ") for line in lines if line.startswith("|")]
        if setup != self._setup or [name for name in names if name != _COMMIT] != self._columns:
            print(
                f"{self._title}: the saved rows are of another set-up, so new ones replace them all.", file=sys.stderr
            )
            return []
        return [{_COMMIT: commit} | dict(zip(names, cells, strict=True)) for cells in saved]

    def _block(self, conclusion: str) -> str:
        """If the rows are of several commits, each says which."""
        commits = list(dict.fromkeys(row[_COMMIT] for row in self.rows))
        figures = [*self._figures, _COMMIT] if len(commits) > 1 else self._figures
        lines = [f"{self._setup}{_MEASURED_AT}{', '.join(commits)}.", "", table_head(self._labels, figures)]
        for row in self.rows:
            lines.append(table_line(row[name] for name in [*self._labels, *figures]))
        return "\n".join([*lines, "", conclusion]).strip()

    def _save(self, conclusion: str = "") -> None:
        if self._path is None or not self.rows:
            return
        preface, sections = self._read()
        opening, blocks = _parted(sections.get(self._title, ""), "###")
        blocks[self._heading] = self._block(conclusion)
        sections[self._title] = _joined(opening, blocks, "###")
        self._path.write_text(_joined(preface, sections, "##") + "\n", encoding="utf-8")
