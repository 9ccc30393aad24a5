"""MaxQuant's or DIA-NN's table as runs by protein groups: without decoys and contaminants, and with gaps for zeros."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from pcakit._base import Array, Floats, InputError, counted, listed, option
from pcakit._findings import Finding, decision, warning
from pcakit._screening.proteins import ProteinColumns, Runs, file_name, plain_heading, short_names
from pcakit._sources import Table
from pcakit._wrappers.transposed import TurnedTable

#: Each kind of group that is left out: the headings of MaxQuant's columns that mark it, and how its id begins.
_UNWANTED = {
    "reverse hit": (("reverse", "decoy"), re.compile(r"REV_")),
    "contaminant": (("potential contaminant", "contaminant"), re.compile(r"(?i)con__|cont(am)?_|crap[-_]")),
    "site-only identification": (("only identified by site",), None),
}
_MARKS = "+", "true"
#: A table that has less of a model's groups than this is of another kind of sample, or has other ids.
_LEAST_SHARED = 0.1


class Asked(NamedTuple):
    taken: Sequence[int] | None  # the columns that `take` names
    #: Of a model: what its training table measured, and its protein groups.
    measure: str | None
    groups: Sequence[str] | None


class Proteins(NamedTuple):
    table: Table
    measure: str
    #: The runs by their headings and their files' names, which a sample sheet may use.
    aliases: dict[str, str]


def by_run(table: Table, columns: ProteinColumns, asked: Asked, file: str) -> Proteins:
    runs = _chosen_runs(table, columns, asked, file)
    ids, values, marks = _read(table, columns.id_column, list(runs.names))
    is_kept, left_out = _sound_groups(ids, marks)
    ids = [group for group, keeps in zip(ids, is_kept, strict=True) if keeps]
    values = np.where(values == 0, np.nan, values)[is_kept].T
    has_values = ~np.isnan(values).all(axis=1)
    if not has_values.any():
        raise InputError(
            f"{file!r} has no value above 0 for {runs.measure}. Name other columns with ", option("take"), "."
        )
    names = np.array(list(runs.names.values()), object)
    findings = [_on_reading(runs, left_out)]
    cautions = []
    if not has_values.all():
        cautions.append(
            decision("empty-runs", f"Left out, as they have no value: {listed(names[~has_values].tolist())}.")
        )
    values = values[has_values]
    if asked.groups is None:
        is_seen: Array = np.asarray(~np.isnan(values).all(axis=0))
        ids, values = [name for name, seen in zip(_leading(ids), is_seen, strict=True) if seen], values[:, is_seen]
        on_absent: list[Finding] = []
    else:
        values, on_absent = _on_groups_of_model(ids, values, asked.groups, file)
        ids = list(asked.groups)

    turned = TurnedTable(np.ascontiguousarray(values), table)
    turned.annotate(ids, pl.Series("sample", names[has_values].tolist()), [])
    turned.notes = [*findings, *cautions, *turned.notes]
    turned.reported = turned.skipped_rows = [*cautions, *on_absent]
    headings = {table.name(at): name for at, name in runs.names.items()}
    aliases = headings | {file_name(heading): name for heading, name in headings.items()}
    return Proteins(turned, runs.measure, aliases)


def _chosen_runs(table: Table, columns: ProteinColumns, asked: Asked, file: str) -> Runs:
    if asked.taken is not None:
        taken = [at for at in np.intersect1d(asked.taken, table.numeric()).tolist() if at != columns.id_column]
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


def _read(table: Table, id_column: int | None, runs: list[int]) -> tuple[list[str], Floats, dict[str, Array]]:
    """The groups' ids, their values, and by heading whether MaxQuant marked them."""
    headings = {heading for of_kind, _ in _UNWANTED.values() for heading in of_kind}
    marking = {at: plain for at, name in enumerate(table.names or ()) if (plain := plain_heading(name)) in headings}
    labels = sorted(marking if id_column is None else {id_column, *marking})
    table.check_numeric(np.array(runs))
    ids, values, marks = list[str](), [], {heading: list[bool]() for heading in marking.values()}
    for part in table.parts(np.array(runs), np.array(labels, np.intp)):
        values.append(part.to_array().astype(float))
        texts = {at: series.cast(pl.String).fill_null("") for at, series in zip(labels, part.labels, strict=True)}
        ids += list(map(str, part.row_names)) if id_column is None else texts[id_column].to_list()
        for at, heading in marking.items():
            marks[heading] += texts[at].str.strip_chars().str.to_lowercase().is_in(_MARKS).to_list()
    return ids, np.vstack(values), {heading: np.array(marked, bool) for heading, marked in marks.items()}


def _sound_groups(ids: Sequence[str], marks: dict[str, Array]) -> tuple[Array, Counter[str]]:
    """Whether each is kept, and how many of each kind are not."""
    is_kept, left_out = np.ones(len(ids), bool), Counter[str]()
    for kind, (headings, prefix) in _UNWANTED.items():
        is_marked = np.array([bool(prefix and prefix.match(group)) for group in ids], bool)
        for heading in marks.keys() & headings:
            is_marked |= marks[heading]
        left_out[kind] = int(np.count_nonzero(is_marked & is_kept))
        is_kept &= ~is_marked
    return is_kept, +left_out


def _leading(ids: Sequence[str]) -> list[str]:
    """A group's id lists all its proteins. It is named by the first, unless another group begins with that too."""
    firsts = [group.partition(";")[0] for group in ids]
    counts = Counter(firsts)
    return [first if counts[first] == 1 else group for first, group in zip(firsts, ids, strict=True)]


def _on_reading(runs: Runs, left_out: Counter[str]) -> Finding:
    said = f"Took {runs.measure} for {counted(len(runs.names), 'run')}, with 0 as missing."
    if left_out:
        said += f" Left out {', '.join(counted(count, kind) for kind, count in left_out.items())}."
    return decision("proteins", said)


def _on_groups_of_model(
    ids: Sequence[str], values: Floats, groups: Sequence[str], file: str
) -> tuple[Floats, list[Finding]]:
    """Another search groups the proteins otherwise, and does not list those that it did not detect."""
    places: dict[str, int] = {}
    members = [group.split(";") for group in ids]
    # A whole id counts for most, then a group's leading protein, then any other.
    for keys in ([[group] for group in ids], [proteins[:1] for proteins in members], members):
        for place, of_group in enumerate(keys):
            for key in of_group:
                places.setdefault(key, place)
    found = np.array(
        [next((places[key] for key in (group, *group.split(";")) if key in places), -1) for group in groups]
    )
    n_absent = int(np.count_nonzero(found < 0))
    if len(groups) - n_absent < _LEAST_SHARED * len(groups):
        raise InputError(
            f"{file!r} has only {len(groups) - n_absent:,} of the model's {counted(len(groups), 'protein group')}, "
            f"which are like {listed(groups[:3])}. Search it against the same "
            "database."
        )
    values = np.where(found >= 0, values[:, found], np.nan)
    if not n_absent:
        return values, []
    said = f"{n_absent:,} of the model's {len(groups):,} protein groups are not in {file!r}, and count as missing."
    return values, [warning("absent-proteins", said)]
