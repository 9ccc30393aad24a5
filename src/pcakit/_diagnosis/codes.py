"""Codes for missing values among the numbers of a fit, and the advice that takes out just those."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import ROWS, Floats, Positions, listed
from pcakit._base.arithmetic import has_any
from pcakit._diagnosis.stops import as_it_stands, is_screened
from pcakit._findings import Finding, advise, note, stop, warning
from pcakit._job.job import Job
from pcakit._options.clashes import ARRAY, BATCHES, DASK
from pcakit._screening.far_values import Far, Tally, among_ratings, far_ends, suspect_ends, written
from pcakit._sources import Table
from pcakit._sources.row_values import run_length, runs_of
from pcakit._wrappers.indicators import uncoded

#: The most columns that are looked at closely, and the most of those that are read whole for it.
_MAX_CANDIDATES = 200
_MAX_READ = 20
#: By a code's sureness: for each column that holds it, so many columns with other far ends could explain it by chance.
_RIVALS_TO_A_HOLDER = (3, 3, 20)
_SUREST = 2

#: The far ends that may be codes, by column.
_Ends = dict[int, list[Far]]


class _Codes(NamedTuple):
    """Numbers that seem to stand for missing values, and the columns in which they do."""

    values: list[float]
    columns: list[int]
    is_sure: bool
    among_ratings: bool = False


def on_codes(job: Job, ordered: Floats, columns: Positions, is_whole: bool, suspects: Positions) -> list[Finding]:
    """Reports the likeliest code, and stops a screened fit if it is sure.

    `ordered` is a sample of these columns, each sorted, and `is_whole` if it has every row. The `suspects` are
    columns that may hold what it missed.
    """
    table = uncoded(job.table)
    suspects = suspects[suspects < table.n_columns]
    is_number = columns < table.n_columns  # and no indicator of a category
    if has_any(~is_number):
        ordered = ordered[:, is_number]
        columns = columns[is_number]
    codes = _far_codes(table, ordered, columns, is_whole=is_whole, suspects=suspects)
    if (codes is None or not codes.is_sure) and len(columns):
        off_scale, rated = among_ratings(ordered)
        if off_scale:
            codes = _Codes(values=off_scale, columns=columns[rated].tolist(), is_sure=True, among_ratings=True)
    if codes is None:
        return []

    message = _description(table, codes, ordered, columns)
    is_bare = any(job.options.given.get(holder) for holder in (ARRAY, BATCHES, DASK))
    if is_bare or job.options.only_warns:
        remedy: str = " If it is one, replace it with NaN."
    else:
        remedy = advise("If it is one, use", na=_as_na(table, codes, ordered, columns))
    if not codes.is_sure or job.options.robust:  # which sets such rows aside, if they are few
        return [note("code", message, remedy)]
    if is_screened(table, job.options):
        raise stop("code", message, remedy, as_it_stands("If it is a value, use", table, job.labels))
    return [warning("code", message, remedy)]


def _description(table: Table, codes: _Codes, ordered: Floats, columns: Positions) -> str:
    if codes.among_ratings:
        holds_code = np.isin(ordered, codes.values).any(axis=0) & np.isin(columns, codes.columns)
        holders = columns[holds_code].tolist()
        where = "off the scale of the ratings"
    else:
        holders = codes.columns
        where = "far from all the other values"
    names = listed(list(map(table.name, holders)), 3)
    values = " and ".join(str(written(value)) for value in codes.values)
    verb = "lies" if len(codes.values) == 1 else "lie"
    return f"{values} {verb} {where} in {names}, as a missing-value code would, and may swamp the result."


def _far_codes(table: Table, ordered: Floats, columns: Positions, is_whole: bool, suspects: Positions) -> _Codes | None:
    """The likeliest code among the values that a wide gap parts from the rest of their column."""
    ends: _Ends = {}
    n_rivals = 0
    if len(columns):
        may_be_code, is_rival = suspect_ends(ordered)
        n_rivals = int(np.count_nonzero(is_rival))
        places = may_be_code.nonzero()[0][:_MAX_CANDIDATES]
        ends = {int(columns[place]): far_ends(Tally.of(ordered[:, place])) for place in places}
    if not is_whole and (ends or len(suspects)):
        ends = _confirmed(table, ends, n_rivals, suspects)
    return _likeliest(ends, n_rivals)


def _confirmed(table: Table, sampled: _Ends, n_rivals: int, suspects: Positions) -> _Ends:
    """The far ends that whole columns bear out, since rows that the sample lacks may fill a gap.

    The surest columns and the suspects are read. The others keep the ends that those share.
    """
    candidates = [column for column, ends in sampled.items() if ends]
    candidates.sort(key=lambda column: -max(far.sureness for far in sampled[column]))
    if _likeliest({column: sampled[column] for column in candidates}, n_rivals) is None:
        candidates = []
    by_priority = dict.fromkeys([*candidates[: _MAX_READ // 2], *suspects.tolist(), *candidates])
    tallies = _tallies(table, list(by_priority)[:_MAX_READ])
    of_whole_columns = {column: far_ends(tally) for column, tally in tallies.items()}
    confirmed_values = {far.values for ends in of_whole_columns.values() for far in ends}
    shared = {column: [far for far in sampled[column] if far.values in confirmed_values] for column in candidates}
    return shared | of_whole_columns


def _likeliest(ends: _Ends, n_rivals: int) -> _Codes | None:
    """The code that is surest, and then most frequent. `n_rivals` columns have a far end that is no code."""
    holders_by_value: dict[float, list[tuple[int, Far]]] = {}
    for column, column_ends in ends.items():
        for far in column_ends:
            holders_by_value.setdefault(max(far.values, key=abs), []).append((column, far))

    best_evidence = (-1, 0)
    best = None
    for value, holders in holders_by_value.items():
        sureness = max(far.sureness for _, far in holders)
        n_cells = sum(far.n_cells for _, far in holders)
        is_beyond_chance = n_rivals < _rivals_for_chance(value, sureness, n_cells, n_holders=len(holders))
        if is_beyond_chance and (sureness, n_cells) > best_evidence:
            best_evidence = (sureness, n_cells)
            best = _Codes(
                values=sorted({code for _, far in holders for code in far.values}),
                columns=sorted(column for column, _ in holders),
                is_sure=sureness > 0,
            )
    return best


def _rivals_for_chance(value: float, sureness: int, n_cells: int, n_holders: int) -> float:
    """From how many columns with other far ends a value such as 999 may have come by chance."""
    if value < 0 and sureness == _SUREST:
        return np.inf
    if n_cells > 1 or value < 0:
        return _RIVALS_TO_A_HOLDER[sureness] * n_holders
    return 3 if sureness == _SUREST else 1


def _tallies(table: Table, columns: Sequence[int]) -> dict[int, Tally]:
    """The tally of each of these columns over all the rows, in one pass."""
    if not columns:
        return {}
    tallies = dict.fromkeys(sorted(columns), Tally.of(np.zeros(0)))
    positions = np.array(list(tallies))
    numbers = table.numbers_at_hand(positions)
    if numbers is not None:
        return dict(zip(tallies, map(Tally.of, numbers.T), strict=True))
    for part in table.parts(positions):
        for rows in runs_of(part.source.n_rows, run_length(32 * len(tallies), 1 << 18)):
            cells = part.source.load(ROWS, rows).toarray()
            for place, column in enumerate(tallies):
                tallies[column] = tallies[column].merged(Tally.of(cells[:, place]))
    return tallies


def _as_na(table: Table, codes: _Codes, ordered: Floats, columns: Positions) -> Any:
    """The value of `na` that takes the codes out: everywhere, unless another column may hold such a number."""
    values = [written(value) for value in codes.values]
    na = values[0] if len(values) == 1 else values
    if not _may_be_values(codes.values, ordered[:, ~np.isin(columns, codes.columns)]):
        return na
    na_by_range = {}
    for run in np.split(codes.columns, np.flatnonzero(np.diff(codes.columns) > 1) + 1):
        first = table.name(run[0])
        last = table.name(run[-1])
        na_by_range[first if first == last else f"{first}:{last}"] = na
    return na_by_range


def _may_be_values(codes: list[float], cells: Floats) -> bool:
    """Whether any of the codes lies in the range of a column's other cells, or within a tenth of it."""
    if not cells.size:
        return False
    others = np.where(np.isin(cells, codes), np.nan, cells)
    low = np.fmin.reduce(others)
    high = np.fmax.reduce(others)
    margin = (high - low) / 10
    floor = np.where(low >= 0, np.maximum(low - margin, 0), low - margin)  # a column without negatives has none
    return any(((floor <= code) & (code <= high + margin)).any() for code in codes)
