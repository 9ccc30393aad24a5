"""The design matrix C of covariates, and an orthonormal basis for it, worked out a run of rows at a time."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pcakit._base import Floats, counted, listed
from pcakit._findings import Finding, note
from pcakit._operator.low_rank import OnDemand
from pcakit._prepare.covariates import Covariate, n_design_columns
from pcakit._sources.base import RowValues
from pcakit._sources.row_values import each_run, run_length, runs_of, weights_or_ones

#: A direction this much shorter than the longest counts as collinear, as in R's `lm`.
_COLLINEAR = 1e-7


def _with_columns(covariates: Sequence[Covariate]) -> Iterator[tuple[Covariate, slice]]:
    """Each covariate with the columns of C that it takes."""
    first = 0
    for covariate in covariates:
        last = first + n_design_columns(covariate.levels)
        yield covariate, slice(first, last)
        first = last


def design_rows(covariates: Sequence[Covariate], centre: Floats, rows: slice) -> Floats:
    """Cᵀ for these rows, centred. It has a row of 0 and 1 for every level: collinear, which costs nothing here."""
    n_rows = len(range(rows.start, rows.stop, rows.step or 1))
    design = np.zeros((len(centre), n_rows))
    for covariate, columns in _with_columns(covariates):
        values = covariate.values[rows]
        if covariate.levels is None:
            design[columns.start] = values
        else:
            design[columns.start + values.astype(np.intp), np.arange(n_rows)] = 1
    design -= centre[:, None]
    return design


def times_design(covariates: Sequence[Covariate], centre: Floats, matrix: Floats, rows: slice) -> Floats:
    """matrix Cᵀ for these rows, with C centred. A level only picks a column of the matrix, so C is never formed."""
    numeric = [covariate for covariate in covariates if covariate.levels is None]
    numeric_columns = [columns.start for covariate, columns in _with_columns(covariates) if covariate.levels is None]
    product = matrix[:, numeric_columns] @ design_rows(numeric, centre[numeric_columns], rows)
    for covariate, columns in _with_columns(covariates):
        if covariate.levels is not None:
            of_levels = matrix[:, columns]
            centred = of_levels - (of_levels @ centre[columns])[:, None]
            product += centred.take(covariate.values[rows].astype(np.intp), axis=1)
    return product


class _Summary(NamedTuple):
    """What one covariate's columns of C are like."""

    means: Floats
    #: A bound on |√w (C − mean)|.
    bounds: Floats
    #: How many rows with any weight a level has. It is 0 for numbers.
    counts: Floats


def _weighted_runs(values: RowValues, weights: RowValues | None) -> Iterator[tuple[Floats, Floats]]:
    for rows in runs_of(len(values), run_length(64)):
        yield values[rows], weights_or_ones(weights, rows)


def _summary_of_levels(codes: RowValues, n_levels: int, weights: RowValues | None) -> _Summary:
    sums = np.zeros(n_levels)
    counts = np.zeros(n_levels)
    for run, run_weights in _weighted_runs(codes, weights):
        positions = run.astype(np.intp)
        sums += np.bincount(positions, run_weights, n_levels)
        counts += np.bincount(positions, run_weights > 0, n_levels)
    return _Summary(means=sums / sums.sum(), bounds=np.full(n_levels, np.sqrt(sums.sum())), counts=counts)


def _summary_of_numbers(values: RowValues, weights: RowValues | None) -> _Summary:
    # The mean is taken about the heaviest row's value, so that a constant gives exactly 0.
    _, origin = max((w.max(), x[w.argmax()]) for x, w in _weighted_runs(values, weights))
    moment, total = np.sum([((x - origin) @ w, w.sum()) for x, w in _weighted_runs(values, weights)], axis=0)
    mean = origin + moment / total
    largest = max((np.abs(x - mean) * np.sqrt(w)).max() for x, w in _weighted_runs(values, weights))
    return _Summary(means=np.array([mean]), bounds=np.array([largest]), counts=np.zeros(1))


def _summary(covariate: Covariate, weights: RowValues | None) -> _Summary:
    if covariate.levels is None:
        return _summary_of_numbers(covariate.values, weights)
    return _summary_of_levels(covariate.values, len(covariate.levels), weights)


class Basis:
    """U = C turnᵀ, with UᵀW U = I, for the centred covariates. Of collinear ones it takes the least-norm mixture."""

    def __init__(self, covariates: Sequence[Covariate], weights: RowValues | None, n_rows: int, room: float) -> None:
        self.covariates = covariates
        #: The name of the covariate behind each column of C.
        self._owners = np.array(
            [covariate.name for covariate in covariates for _ in range(n_design_columns(covariate.levels))], np.object_
        )
        summaries = [np.array(_summary(covariate, weights)) for covariate in covariates]
        self.centre, bounds, self._counts = np.hstack([np.zeros((3, 0)), *summaries])
        total_weight = n_rows if weights is None else sum(run.sum() for run in each_run(weights))

        units = np.where(bounds > 0, bounds, 1)  # in which no square overflows
        triangle = self._triangle(weights, n_rows, units)
        lengths = np.linalg.norm(triangle, axis=0)
        self._deviation = bounds / np.sqrt(total_weight) * lengths
        varies = self._deviation > 1e-12 * np.abs(self.centre)

        # Dividing by infinity takes a constant column out.
        _, sizes, directions = np.linalg.svd(triangle / np.where(varies, lengths, np.inf), full_matrices=False)
        is_spanned = sizes > _COLLINEAR * sizes.max(initial=0)
        whitening = directions[is_spanned] / sizes[is_spanned, None]
        self.turn = whitening / np.where(varies, self._deviation, np.inf) / np.sqrt(total_weight)
        of_rows = partial(times_design, covariates, self.centre, self.turn)
        #: Uᵀ, which is held only if it takes no more than `room` bytes.
        self.rows = OnDemand((len(self.turn), n_rows), of_rows).held_within(room)

    def _triangle(self, weights: RowValues | None, n_rows: int, units: Floats) -> Floats:
        """The R of √W C / units, from a QR factorisation that takes in a run of rows at a time."""
        width = len(units)
        triangle = np.zeros((0, width))
        if not width:
            return triangle
        # R is factorised again with each run, so a run is several times as long where the budget allows.
        row_bytes = 32 * width
        length = max(width, run_length(row_bytes), min(8 * width, run_length(row_bytes, np.inf)))
        for rows in runs_of(n_rows, length):
            run = design_rows(self.covariates, self.centre, rows)
            run *= np.sqrt(weights_or_ones(weights, rows))
            run /= units[:, None]
            triangle = np.asarray(np.linalg.qr(np.hstack([triangle.T, run]).T, mode="r"))
        return triangle

    def behind(self, direction: Floats) -> str:
        """The names of the covariates that make up most of this mixture of the basis, for a message."""
        contributions = np.abs(direction @ self.turn) * self._deviation
        names = self._owners[contributions >= 0.1 * contributions.max()]
        return listed(list(dict.fromkeys(names)))

    def notes(self) -> list[Finding]:
        """Notes on levels that have one row or none, and on covariates that are collinear."""
        notes = []
        expected_rank = 0
        for covariate in self.covariates:
            if covariate.levels is None:
                expected_rank += 1
                continue
            counts = self._counts[self._owners == covariate.name]
            expected_rank += max(1, int(np.count_nonzero(counts)) - 1)
            notes += _on_thin_levels(covariate.name, covariate.levels, counts)
        rank = len(self.rows)
        if rank < expected_rank:
            message = (
                f"The covariates are collinear or constant: they vary in {counted(rank, 'direction')}, not "
                f"{expected_rank:,}. New rows are adjusted rightly only if their covariates are tied in the same way."
            )
            notes.append(note("collinear-covariates", message))
        return notes


def _on_thin_levels(name: str, levels: list[str], counts: Floats) -> list[Finding]:
    """A note on a factor's levels that no row has, or failing that on those that only one row has."""
    if not counts.all():
        unused = listed([level for level, count in zip(levels, counts, strict=True) if not count])
        message = f"No row that took part has {unused} for {name!r}, so such rows count as average."
        return [note("unused-level", message)]
    is_lone = counts == 1
    if is_lone.any():
        lone = listed(np.array(levels)[is_lone].tolist())
        message = f"Only one row has {lone} for {name!r}, so nothing is left of that row. Check the spelling."
        return [note("lone-level", message)]
    return []
