"""Codes for missing values among the numbers of a fit, and the advice that takes out just those."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import ROWS, Floats, Positions, listed
from pcakit._diagnosis.labels import as_it_stands, is_screened
from pcakit._findings import Finding, advise, note, stop, warning
from pcakit._job.job import Job
from pcakit._options.clashes import ARRAY, BATCHES, DASK
from pcakit._screening.far_values import Far, Tally, among_ratings, far_ends, with_wide_gap, written
from pcakit._sources import Table
from pcakit._sources.row_values import run_length, runs_of
from pcakit._wrappers.indicators import uncoded

#: Columns that are looked at closely, and those of them that are read whole for it.
_MOST_CANDIDATES, _MOST_READ = 200, 20


class _Codes(NamedTuple):
    values: list[float]
    columns: list[int]
    is_sure: bool
    among_ratings: bool = False


def on_codes(job: Job, ordered: Floats, columns: Positions, is_whole: bool, suspects: Positions) -> list[Finding]:
    """`ordered` is a sample of these columns, each sorted. The `suspects` may hold what it missed."""
    table = uncoded(job.table)
    is_number, suspects = columns < table.n_columns, suspects[suspects < table.n_columns]
    if not is_number.all():
        ordered, columns = ordered[:, is_number], columns[is_number]
    codes = _far_codes(table, ordered, columns, is_whole, suspects)
    if (codes is None or not codes.is_sure) and len(columns) and (on_scale := among_ratings(ordered))[0]:
        codes = _Codes(on_scale[0], columns[on_scale[1]].tolist(), True, True)
    if codes is None:
        return []
    values = [written(value) for value in codes.values]
    holders = columns[np.isin(ordered, codes.values).any(axis=0) & np.isin(columns, codes.columns)].tolist()
    names = listed(list(map(table.name, holders if codes.among_ratings else codes.columns)), 3)
    shown, verb = " and ".join(map(str, values)), "lies" if len(values) == 1 else "lie"
    where = "off the scale of the ratings" if codes.among_ratings else "far from all the other values"
    said = f"{shown} {verb} {where} in {names}, as a missing-value code would, and may swamp the result."
    if any(job.options.given.get(holder) for holder in (ARRAY, BATCHES, DASK)) or job.options.only_warns:
        remedy: str = " If it is one, replace it with NaN."
    else:
        remedy = advise("If it is one, use", na=_as_na(table, codes, values, ordered, columns))
    is_sure = codes.is_sure and not job.options.robust  # which sets such rows aside, if they are few
    if is_sure and is_screened(table, job.options):
        raise stop("code", said, remedy, as_it_stands("If it is a value, use", table, job.labels))
    return [(warning if is_sure else note)("code", said, remedy)]


def _far_codes(table: Table, ordered: Floats, columns: Positions, is_whole: bool, suspects: Positions) -> _Codes | None:
    found: dict[int, list[Far]] = {}
    n_rivals = 0
    if len(columns):
        may_be_code, is_rival = with_wide_gap(ordered)
        n_rivals, places = int(is_rival.sum()), np.flatnonzero(may_be_code)[:_MOST_CANDIDATES]
        found = {int(columns[place]): far_ends(Tally.of(ordered[:, place])) for place in places}
    if not is_whole:  # the gap may be filled by rows that the sample lacks
        seen = sorted(filter(found.get, found), key=lambda column: -max(far.sureness for far in found[column]))
        if _likeliest({column: found[column] for column in seen}, n_rivals) is None:
            seen = []
        read = list(dict.fromkeys([*seen[: _MOST_READ // 2], *suspects.tolist(), *seen]))[:_MOST_READ]
        whole = {column: far_ends(tally) for column, tally in _tallies(table, read).items()}
        confirmed = {far.values for ends in whole.values() for far in ends}
        found = {column: [far for far in found[column] if far.values in confirmed] for column in seen} | whole
    return _likeliest(found, n_rivals)


def _likeliest(found: dict[int, list[Far]], n_rivals: int) -> _Codes | None:
    """`n_rivals` columns have a far end that is no code. Among many such, 999 may come by chance."""
    by_value: dict[float, list[tuple[int, Far]]] = {}
    for column, ends in found.items():
        for far in ends:
            by_value.setdefault(max(far.values, key=abs), []).append((column, far))
    best: tuple[int, int] = -1, 0
    codes = None
    for value, holders in by_value.items():
        sureness, count = max(far.sureness for _, far in holders), sum(far.n_cells for _, far in holders)
        allowed = np.inf if value < 0 and sureness == 2 else (3, 3, 20)[sureness] * len(holders)
        if n_rivals < (allowed if count > 1 or value < 0 else 1 + 2 * (sureness == 2)) and (sureness, count) > best:
            values = sorted({code for _, far in holders for code in far.values})
            best, codes = (sureness, count), _Codes(values, sorted(column for column, _ in holders), sureness > 0)
    return codes


def _tallies(table: Table, columns: Sequence[int]) -> dict[int, Tally]:
    """Of whole columns, in one pass."""
    tallies = dict.fromkeys(sorted(columns), Tally.of(np.zeros(0)))
    if tallies and (numbers := table.numbers_at_hand(np.array(list(tallies)))) is not None:
        return dict(zip(tallies, map(Tally.of, numbers.T), strict=True))
    for part in table.parts(np.array(list(tallies))) if tallies else ():
        for rows in runs_of(part.source.n_rows, run_length(32 * len(tallies), 1 << 18)):
            cells = part.source.load(ROWS, rows).toarray()
            for place, column in enumerate(tallies):
                tallies[column] = tallies[column].merged(Tally.of(cells[:, place]))
    return tallies


def _as_na(table: Table, codes: _Codes, values: list[Any], ordered: Floats, columns: Positions) -> Any:
    """For the whole table, unless another column may hold that number as a value."""
    others = ordered[:, ~np.isin(columns, codes.columns)]
    others = np.where(np.isin(others, codes.values), np.nan, others)
    low, high = (np.fmin.reduce(others), np.fmax.reduce(others)) if others.size else np.zeros((2, 0))
    reach = (high - low) / 10
    low = np.where(low >= 0, np.maximum(low - reach, 0), low - reach)
    given = values[0] if len(values) == 1 else values
    if not any(((low <= value) & (value <= high + reach)).any() for value in codes.values):
        return given
    runs = np.split(codes.columns, np.flatnonzero(np.diff(codes.columns) > 1) + 1)
    return {":".join(dict.fromkeys([table.name(run[0]), table.name(run[-1])])): given for run in runs}
