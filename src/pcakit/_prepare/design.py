"""The design matrix C of covariates, and an orthonormal basis for it, worked out a run of rows at a time."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from pcakit._base import Floats, counted, listed
from pcakit._findings import Finding, note
from pcakit._operator.piece import OnDemand
from pcakit._prepare.covariates import Covariate
from pcakit._sources.base import RowValues
from pcakit._sources.row_values import each_run, run_length, runs_of, weights_or_ones

#: A direction this much shorter than the longest counts as collinear, as in R's `lm`.
_COLLINEAR = 1e-7


def design_rows(covariates: Sequence[Covariate], centre: Floats, rows: slice) -> Floats:
    """Cᵀ for these rows, centred. It has a row of 0 and 1 for every level: collinear, which costs nothing here."""
    n_rows, first = len(range(rows.start, rows.stop, rows.step or 1)), 0
    design = np.zeros((len(centre), n_rows))
    for covariate in covariates:
        if covariate.levels is None:
            design[first] = covariate.values[rows]
        else:
            design[first + covariate.values[rows].astype(np.intp), np.arange(n_rows)] = 1
        first += len(covariate.levels or [0])
    design -= centre[:, None]
    return design


def times_design(covariates: Sequence[Covariate], centre: Floats, matrix: Floats, rows: slice) -> Floats:
    """matrix Cᵀ for these rows, with C centred. A level only picks a column of the matrix, so C is never formed."""
    firsts = np.cumsum([0, *(len(covariate.levels or [0]) for covariate in covariates)]).tolist()
    numeric = {first: one for first, one in zip(firsts, covariates, strict=False) if one.levels is None}
    at = list(numeric)
    product = matrix[:, at] @ design_rows(list(numeric.values()), centre[at], rows)
    for first, last, covariate in zip(firsts, firsts[1:], covariates, strict=False):
        if covariate.levels is not None:
            of_levels = matrix[:, first:last]
            of_levels = of_levels - (of_levels @ centre[first:last])[:, None]
            product += of_levels.take(covariate.values[rows].astype(np.intp), axis=1)
    return product


def _summary(covariate: Covariate, weights: RowValues | None) -> Floats:
    """Three rows, for its columns of C: the mean; a bound on |√w (C − mean)|; and the count of rows in a level."""
    values, runs = covariate.values, list(runs_of(len(covariate.values), run_length(64)))

    def pairs() -> Iterator[tuple[Floats, Floats]]:
        return ((values[rows], weights_or_ones(weights, rows)) for rows in runs)

    if covariate.levels is not None:
        sums, counts = np.zeros((2, len(covariate.levels)))
        for codes, weight in pairs():
            sums += np.bincount(codes.astype(np.intp), weight, len(sums))
            counts += np.bincount(codes.astype(np.intp), weight > 0, len(sums))
        return np.array([sums / sums.sum(), np.full(len(sums), np.sqrt(sums.sum())), counts])
    # About the heaviest row's value, so that a constant gives exactly 0.
    _, origin = max((weight.max(), x[weight.argmax()]) for x, weight in pairs())
    moment, total = np.sum([((x - origin) @ weight, weight.sum()) for x, weight in pairs()], axis=0)
    mean = origin + moment / total
    largest = max((np.abs(x - mean) * np.sqrt(weight)).max() for x, weight in pairs())
    return np.array([[mean], [largest], [0]])


class Basis:
    """U = C turnᵀ, with UᵀW U = I, for the centred covariates. Of collinear ones it takes the least-norm mixture."""

    def __init__(self, covariates: Sequence[Covariate], weights: RowValues | None, n_rows: int, room: float) -> None:
        self.covariates = covariates
        self._owners = np.array([name for name, _, levels, _ in covariates for _ in levels or [""]], np.object_)
        summaries = [_summary(covariate, weights) for covariate in covariates]
        self.centre, largest, self._counts = np.hstack([np.zeros((3, 0)), *summaries])
        total = n_rows if weights is None else sum(run.sum() for run in each_run(weights))
        triangle = self._triangle(weights, n_rows, np.where(largest > 0, largest, 1))  # so that no square overflows
        lengths = np.linalg.norm(triangle, axis=0)
        self._deviation = largest / np.sqrt(total) * lengths
        varies = self._deviation > 1e-12 * np.abs(self.centre)
        _, sizes, directions = np.linalg.svd(triangle / np.where(varies, lengths, np.inf), full_matrices=False)
        spans = sizes > _COLLINEAR * sizes.max(initial=0)
        self.turn = directions[spans] / sizes[spans, None] / np.where(varies, self._deviation, np.inf) / np.sqrt(total)
        of_rows = partial(times_design, covariates, self.centre, self.turn)
        self.rows = OnDemand((len(self.turn), n_rows), of_rows).held_within(room)

    def _triangle(self, weights: RowValues | None, n_rows: int, units: Floats) -> Floats:
        """R of √W C / units, from a QR factorisation that takes in a run of rows at a time."""
        triangle, width = np.zeros((0, len(units))), len(units)
        if not width:
            return triangle
        # R is factorised again with each run, so a run is several times as long where the budget allows.
        length = max(width, run_length(32 * width), min(8 * width, run_length(32 * width, np.inf)))
        for rows in runs_of(n_rows, length):
            run = design_rows(self.covariates, self.centre, rows)
            run *= np.sqrt(weights_or_ones(weights, rows))
            run /= units[:, None]
            triangle = np.asarray(np.linalg.qr(np.hstack([triangle.T, run]).T, mode="r"))
        return triangle

    def behind(self, direction: Floats) -> str:
        """The covariates that make up most of this mixture of the basis."""
        parts = np.abs(direction @ self.turn) * self._deviation
        return listed(list(dict.fromkeys(self._owners[parts >= 0.1 * parts.max()])))

    def notes(self) -> list[Finding]:
        notes, expected = [], 0
        for name, _, levels, _ in self.covariates:
            seen = self._counts[self._owners == name] > 0
            expected += 1 if levels is None else max(1, int(seen.sum()) - 1)
            if levels is not None and not seen.all():
                unused = listed([level for level, is_seen in zip(levels, seen, strict=True) if not is_seen])
                notes.append(
                    note(
                        "unused-level",
                        f"No row that took part has {unused} for {name!r}, so such rows count as average.",
                    )
                )
            elif levels is not None and (alone := self._counts[self._owners == name] == 1).any():
                notes.append(
                    note(
                        "lone-level",
                        f"Only one row has {listed(np.array(levels)[alone].tolist())} for {name!r}, so nothing is left "
                        "of that row. Check the spelling.",
                    )
                )
        if len(self.rows) < expected:
            notes.append(
                note(
                    "collinear-covariates",
                    f"The covariates are collinear or constant: they vary in {counted(len(self.rows), 'direction')}, "
                    f"not {expected:,}. New rows are adjusted rightly only if their covariates are tied in the same "
                    "way.",
                )
            )
        return notes
