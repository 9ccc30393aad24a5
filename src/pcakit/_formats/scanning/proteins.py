"""MaxQuant's or DIA-NN's table as runs by protein groups: without decoys and contaminants, and with gaps for zeros."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from pcakit._base import Array, Floats, InputError, counted, listed, option
from pcakit._findings import Finding, decision, warning
from pcakit._screening.proteins import ProteinColumns, Runs, file_name, plain_heading, short_names
from pcakit._sources import Table
from pcakit._wrappers.transposed import TransposedTable


class _Unwanted(NamedTuple):
    """A kind of protein group that is left out."""

    noun: str
    headings: tuple[str, ...]  # of MaxQuant's columns that mark it
    id_prefix: re.Pattern[str] | None


_UNWANTED = (
    _Unwanted("reverse hit", ("reverse", "decoy"), re.compile(r"REV_")),
    _Unwanted("contaminant", ("potential contaminant", "contaminant"), re.compile(r"(?i)con__|cont(am)?_|crap[-_]")),
    _Unwanted("site-only identification", ("only identified by site",), None),
)
_MARKS = "+", "true"
#: A table that has less of a model's groups than this is of another kind of sample, or has other ids.
_LEAST_SHARED = 0.1


class Asked(NamedTuple):
    """What the user or a model asks of a table of proteins."""

    #: The columns that `take` names.
    taken: Sequence[int] | None
    #: What a model's training table measured.
    measure: str | None
    #: A model's protein groups.
    groups: Sequence[str] | None


class Proteins(NamedTuple):
    table: Table
    measure: str
    #: The runs' names by their headings and their files' names, which a sample sheet may use.
    aliases: dict[str, str]


class _Groups(NamedTuple):
    """The protein groups as the file lists them."""

    ids: list[str]
    values: Floats  # groups × runs
    #: By the heading of each marking column, whether MaxQuant marked each group.
    marks: dict[str, Array]


def by_run(table: Table, columns: ProteinColumns, asked: Asked, file: str) -> Proteins:
    """The table with a row for each run that has any value, and a column for each sound group or each of a model's."""
    runs = _chosen_runs(table, columns, asked, file)
    groups = _read_groups(table, columns.id_column, list(runs.names))
    is_sound, n_left_out = _sound_groups(groups)
    ids = list(compress(groups.ids, is_sound))
    values = np.where(groups.values == 0, np.nan, groups.values)[is_sound].T
    del groups  # whose values take as much memory again

    has_values = ~np.isnan(values).all(axis=1)
    if not has_values.any():
        raise InputError(
            f"{file!r} has no value above 0 for {runs.measure}. Name other columns with ", option("take"), "."
        )
    run_names = np.array(list(runs.names.values()), object)
    empty_runs = _describe_empty_runs(run_names[~has_values].tolist())
    values = values[has_values]

    absent_groups: list[Finding] = []
    if asked.groups is None:
        is_seen: Array = np.asarray(~np.isnan(values).all(axis=0))
        names = list(compress(_leading_proteins(ids), is_seen))
        values = values[:, is_seen]
    else:
        names = list(asked.groups)
        values, absent_groups = _values_of_model_groups(ids, values, asked.groups, file)

    turned = TransposedTable(np.ascontiguousarray(values), table)
    turned.annotate(names, pl.Series("sample", run_names[has_values].tolist()), [])
    turned.notes = [_describe_reading(runs, n_left_out), *empty_runs, *turned.notes]
    turned.reported = turned.skipped_rows = [*empty_runs, *absent_groups]
    return Proteins(table=turned, measure=runs.measure, aliases=_aliases(table, runs))


def _aliases(table: Table, runs: Runs) -> dict[str, str]:
    by_heading = {table.name(column): name for column, name in runs.names.items()}
    by_file_name = {file_name(heading): name for heading, name in by_heading.items()}
    return by_heading | by_file_name


def _chosen_runs(table: Table, columns: ProteinColumns, asked: Asked, file: str) -> Runs:
    """The columns of intensities: those that `take` names, or else the model's measure, or else the most usable."""
    if asked.taken is not None:
        numeric = np.intersect1d(asked.taken, table.numeric()).tolist()
        taken = [column for column in numeric if column != columns.id_column]
        if not taken:
            raise InputError(option("take"), f" names no column of numbers in {file!r}. Name the runs' intensities.")
        measure = next((runs.measure for runs in columns.measures if runs.names.keys() >= set(taken)), "other columns")
        return Runs(measure, short_names(table.names or (), taken))
    if asked.measure is None:
        return columns.measures[0]
    for runs in columns.measures:
        if runs.measure == asked.measure:
            return runs
    raise InputError(
        f"The model was fitted to {asked.measure}, and {file!r} has {columns.measures[0].measure}. If any of its "
        "columns are on the model's scale, name them with ",
        option("take"),
        ".",
    )


def _marking_columns(table: Table) -> dict[int, str]:
    """The plain headings of the columns in which MaxQuant marks unwanted groups, by their positions."""
    known = {heading for unwanted in _UNWANTED for heading in unwanted.headings}
    headings = map(plain_heading, table.names or ())
    return {column: heading for column, heading in enumerate(headings) if heading in known}


def _read_groups(table: Table, id_column: int | None, run_columns: list[int]) -> _Groups:
    marking = _marking_columns(table)
    labels = sorted(marking if id_column is None else {id_column, *marking})
    table.check_numeric(np.array(run_columns))
    ids: list[str] = []
    values = []
    marks: dict[str, list[bool]] = {heading: [] for heading in marking.values()}
    for part in table.parts(np.array(run_columns), np.array(labels, np.intp)):
        values.append(part.to_array().astype(float))
        texts = {
            column: series.cast(pl.String).fill_null("") for column, series in zip(labels, part.labels, strict=True)
        }
        if id_column is None:
            ids += map(str, part.row_names)
        else:
            ids += texts[id_column].to_list()
        for column, heading in marking.items():
            marks[heading] += texts[column].str.strip_chars().str.to_lowercase().is_in(_MARKS).to_list()
    masks = {heading: np.array(is_marked, bool) for heading, is_marked in marks.items()}
    return _Groups(ids=ids, values=np.vstack(values), marks=masks)


def _sound_groups(groups: _Groups) -> tuple[Array, dict[str, int]]:
    """Whether each group is kept, and how many were left out of each unwanted kind that occurs."""
    is_kept = np.ones(len(groups.ids), bool)
    n_left_out = {}
    for noun, headings, id_prefix in _UNWANTED:
        is_unwanted = np.array([bool(id_prefix and id_prefix.match(group)) for group in groups.ids], bool)
        for heading in groups.marks.keys() & headings:
            is_unwanted |= groups.marks[heading]
        count = int(np.count_nonzero(is_unwanted & is_kept))
        if count:
            n_left_out[noun] = count
        is_kept &= ~is_unwanted
    return is_kept, n_left_out


def _leading_proteins(ids: Sequence[str]) -> list[str]:
    """A name for each group: the first protein that its id lists, or its whole id if another begins with that too."""
    firsts = [group.partition(";")[0] for group in ids]
    counts = Counter(firsts)
    return [first if counts[first] == 1 else group for first, group in zip(firsts, ids, strict=True)]


def _describe_reading(runs: Runs, n_left_out: dict[str, int]) -> Finding:
    message = f"Took {runs.measure} for {counted(len(runs.names), 'run')}, with 0 as missing."
    if n_left_out:
        counts = [counted(count, noun) for noun, count in n_left_out.items()]
        message += f" Left out {', '.join(counts)}."
    return decision("proteins", message)


def _describe_empty_runs(names: list[str]) -> list[Finding]:
    if not names:
        return []
    return [decision("empty-runs", f"Left out, as they have no value: {listed(names)}.")]


def _match_groups(ids: Sequence[str], model_groups: Sequence[str]) -> Array:
    """The position among `ids` of each of a model's groups, or -1. Another search groups the proteins otherwise."""
    members = [group.split(";") for group in ids]
    # A whole id counts for most, then a group's leading protein, then any other.
    positions: dict[str, int] = {}
    for position, group in enumerate(ids):
        positions.setdefault(group, position)
    for position, proteins in enumerate(members):
        positions.setdefault(proteins[0], position)
    for position, proteins in enumerate(members):
        for protein in proteins:
            positions.setdefault(protein, position)

    def position_of(group: str) -> int:
        for key in (group, *group.split(";")):
            if key in positions:
                return positions[key]
        return -1

    return np.array([position_of(group) for group in model_groups])


def _values_of_model_groups(
    ids: Sequence[str], values: Floats, groups: Sequence[str], file: str
) -> tuple[Floats, list[Finding]]:
    """A column for each of a model's groups, with gaps and a warning for those that this search did not detect."""
    positions = _match_groups(ids, groups)
    n_absent = int(np.count_nonzero(positions < 0))
    n_shared = len(groups) - n_absent
    if n_shared < _LEAST_SHARED * len(groups):
        raise InputError(
            f"{file!r} has only {n_shared:,} of the model's {counted(len(groups), 'protein group')}, "
            f"which are like {listed(groups[:3])}. Search it against the same database."
        )
    values = np.where(positions >= 0, values[:, positions], np.nan)
    if not n_absent:
        return values, []
    message = f"{n_absent:,} of the model's {len(groups):,} protein groups are not in {file!r}, and count as missing."
    return values, [warning("absent-proteins", message)]
