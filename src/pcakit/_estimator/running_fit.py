"""An exact summary of the rows seen so far, from which the batch fit can be had at any time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.linalg

from pcakit._base import ROWS, Floats, InputError, Workers
from pcakit._blocks import Block, Spread
from pcakit._fit import fit_once
from pcakit._job import Options
from pcakit._job.job import Job
from pcakit._model import Result
from pcakit._operator import Reader, Resources, Survey
from pcakit._operator.matrix import triangle_of
from pcakit._sources import Table
from pcakit._sources.array import ArrayTable


@dataclass(frozen=True)
class RunningFit:
    """The survey so far, and strips with the same Gram matrix as the rows √w [1, x − origin, gap flags].

    A gap stands as 0 in x − origin, so filling it with any value later is a linear map of the columns. Once
    the strips are much taller than wide, QR reduces them to one triangle. Until then they are the rows themselves, so
    a pickle gets only their `state`.
    """

    survey: Survey
    origin: Floats  # near each column's values, and NaN until it has one
    strips: tuple[Floats, ...]
    #: Whether some rows have been through a pickle, and are now only part of a factor.
    was_stored: bool = False

    @classmethod
    def empty(cls, n_columns: int) -> "RunningFit":
        return cls(survey=Survey(n_columns), origin=np.full(n_columns, np.nan), strips=())

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "RunningFit":
        """The summary that a pickle holds, as `state` gave it in this or an earlier release."""
        survey = Survey(0)
        vars(survey).update(state["survey"])
        survey.spread = Spread._make(state["survey"]["spread"])
        return cls(
            survey=survey, origin=state["origin"], strips=state["strips"], was_stored=state.get("was_stored", False)
        )

    def state(self) -> dict[str, Any]:
        """The summary in plain containers, for a pickle.

        It follows from the rows' sums and sums of products alone: the origin is moved to the mean, and the strips are
        replaced by one factor.
        """
        spread = self.survey.spread
        mean = np.where(np.isnan(self.origin), np.nan, spread.mean)
        spread_about_mean = spread._replace(origin=spread.mean, offset=spread.mean_less(spread.mean))
        survey = vars(self.survey) | {"spread": tuple(spread_about_mean)}
        strips = (_cholesky_factor(self._stacked_about(mean)),) if self.strips else ()
        return {"survey": survey, "origin": mean, "strips": strips, "was_stored": True}

    def _stacked_about(self, new_origin: Floats) -> Floats:
        """The strips as one matrix, with the observed cells measured from another origin. Gaps stay 0."""
        d = len(self.origin)
        stacked = np.vstack(_same_width(self.strips))
        observed = stacked[:, :1]
        has_gap_flags = stacked.shape[1] > 1 + d
        if has_gap_flags:
            observed = observed - stacked[:, 1 + d :]
        stacked[:, 1 : 1 + d] += observed * np.nan_to_num(self.origin - new_origin)
        return stacked

    @property
    def has_sample(self) -> bool:
        """Whether a model would take its outlier limits from the rows, as that of a wide table does."""
        return not self.was_stored and self.survey.n_rows < 2 * len(self.origin)

    @property
    def is_weighted(self) -> bool:
        """Whether any row that took part had a weight other than 1."""
        return not self.survey.n_counted == self.survey.weight == self.survey.weight_squares

    def updated(self, table: Table, options: Options) -> "RunningFit":
        """A new summary that includes these rows. This one is left as it was, also on an error."""
        d = len(self.origin)
        survey = Survey(d)
        origin = self.origin.copy()
        strips = list(self.strips)
        max_height = 3 * d + 32  # of the strips together, above which they are reduced to a triangle

        def add(_: None, block: Block) -> None:
            survey.add(block, reader, refuse_gaps=options.steps.missing == "error")
            root_weights = block.root_weights()
            for lines, rows in block.strips():
                roots = root_weights[lines]
                has_weight = roots > 0
                if has_weight.any():
                    counted_rows = rows[has_weight]
                    _fill_in_origin(origin, counted_rows)
                    strips.append(_augmented(counted_rows, origin) * roots[has_weight, None])
                if sum(map(len, strips)) > max_height:
                    strips[:] = [triangle_of(_same_width(strips))]

        source = table.source(np.arange(d), options.weights)
        if source.is_remote:
            raise InputError("partial_fit takes batches in memory. Give a Dask collection to fit, which streams it.")
        with Workers(1, limit_blas=False) as workers:
            reader = Reader(source, Resources(workers, options.memory), table.name).through(options.steps.on_cells())
            # One thread adds the blocks in order, so the fold needs no state and no merge.
            reader.fold(ROWS, lambda: None, add, lambda *_: None)
        survey.merge(self.survey)
        return RunningFit(survey=survey, origin=origin, strips=tuple(strips), was_stored=self.was_stored)

    def factor(self, centred: bool) -> Floats:
        """R such that RᵀR is the scatter matrix of the filled rows about their mean, or about zero."""
        d = len(self.origin)
        stacked = np.vstack(_same_width(self.strips))
        ones = stacked[:, 0]
        rows = stacked[:, 1 : 1 + d]
        gap_flags = stacked[:, 1 + d :]
        if gap_flags.shape[1]:
            spread = self.survey.spread
            mean_from_origin = spread.mean_less(self.origin)
            rows = rows + gap_flags * mean_from_origin
        if not centred:
            return np.asarray(rows + ones[:, None] * self.origin)
        return np.asarray(rows - ones[:, None] * (ones @ rows / (ones @ ones)))

    def solve(self, like: Table, options: Options) -> Result:
        """The batch fit of all rows so far. `like` lends its column names and its dtype."""
        columns = np.arange(len(self.origin))
        source = ArrayTable(self.factor(options.steps.is_centred)).source(columns)
        steps = options.steps.for_fit(like, columns, source, options.memory)
        job = Job(
            table=like,
            columns=columns,
            source=source,
            options=replace(options, steps=steps),
            dtype=like.dtype(columns),
            factor_of=self.survey,
        )
        result = fit_once(job).result
        if self.has_sample:
            return result
        # A factor can have as many rows as the data, and pass for them.
        return replace(result, spectrum=replace(result.spectrum, rows=None))


def weighting_of_earlier_release(state: dict[str, Any]) -> dict[str, Any]:
    """The options for a solve that was put off in an earlier release's pickle, or none for a pickle of this one.

    Any weights then had Kish's n and the divisor Σw − 1.
    """
    survey = state["survey"]
    if "has_fractions" in survey:
        return {}
    return {"weight_kind": "relative", "ddof": survey["weight"] / survey["weight_squares"]}


def _fill_in_origin(origin: Floats, rows: Floats) -> None:
    """Sets each entry of `origin` that is still NaN to the first value of its column among these rows."""
    first_observed = np.isnan(rows).argmin(axis=0)
    first_values = rows[first_observed, np.arange(len(origin))]
    np.copyto(origin, first_values, where=np.isnan(origin))


def _augmented(rows: Floats, origin: Floats) -> Floats:
    """The rows as [1, x − origin, gap flags]. The flags are left off if there is no gap."""
    is_gap = np.isnan(rows)
    pieces = [np.ones((len(rows), 1)), np.where(is_gap, 0, rows - origin)]
    if is_gap.any():
        pieces.append(is_gap)
    return np.hstack(pieces)


def _cholesky_factor(matrix: Floats) -> Floats:
    """The pivoted Cholesky factor of a matrix's Gram matrix, which is unique.

    Plain QR would not do, since it passes rows through where columns are constant.
    """
    if len(matrix) > matrix.shape[1]:
        matrix = triangle_of([matrix])
    triangle, order = scipy.linalg.qr(matrix, mode="r", pivoting=True, check_finite=False)
    signs = np.where(np.diagonal(triangle) < 0, -1, 1)
    factor = (triangle * signs[:, None])[:, np.argsort(order)]
    return np.asarray(factor + 0.0)  # which turns −0.0 into 0.0


def _same_width(strips: Sequence[Floats]) -> list[Floats]:
    """The strips, with gap flags of 0 added to those that have none, if any has some."""
    width = max(strip.shape[1] for strip in strips)
    return [
        strip if strip.shape[1] == width else np.pad(strip, ((0, 0), (0, width - strip.shape[1]))) for strip in strips
    ]
