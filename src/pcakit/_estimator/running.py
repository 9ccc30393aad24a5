"""An exact summary of the rows seen so far, from which the batch fit can be had at any time."""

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
        return cls(Survey(n_columns), np.full(n_columns, np.nan), ())

    @classmethod
    def of(cls, state: dict[str, Any]) -> "RunningFit":
        vars(found := Survey(0)).update(state["survey"], spread=Spread(*state["survey"]["spread"]))
        return cls(found, state["origin"], state["strips"], state.get("was_stored", False))

    def state(self) -> dict[str, Any]:
        """In plain containers, for a pickle. It follows from the rows' sums and sums of products alone."""
        d, spread = len(self.origin), self.survey.spread
        mean = np.where(np.isnan(self.origin), np.nan, spread.mean)
        about_mean = spread._replace(origin=spread.mean, offset=(spread.origin - spread.mean) + spread.offset)
        factors = []
        if self.strips:
            stacked = np.vstack(_same_width(list(self.strips)))
            observed = stacked[:, :1] - (stacked[:, 1 + d :] if stacked.shape[1] > 1 + d else 0)
            stacked[:, 1 : 1 + d] += observed * np.nan_to_num(self.origin - mean)
            factors.append(_cholesky_factor(stacked))
        survey = vars(self.survey) | {"spread": tuple(about_mean)}
        return {"survey": survey, "origin": mean, "strips": tuple(factors), "was_stored": True}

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
        found, origin, strips = Survey(len(self.origin)), self.origin.copy(), list(self.strips)

        def add(_: None, block: Block) -> None:
            found.add(block, reader, options.steps.missing == "error")
            roots = block.root_weights()
            for lines, rows in block.strips():
                if (counts := roots[lines] > 0).any():
                    strips.append(_augmented(rows[counts], origin) * roots[lines][counts, None])
                if sum(map(len, strips)) > 3 * len(origin) + 32:
                    strips[:] = [_triangle(strips)]

        source = table.source(np.arange(len(origin)), options.weights)
        if source.is_remote:
            raise InputError("partial_fit takes batches in memory. Give a Dask collection to fit, which streams it.")
        with Workers(1, limit_blas=False) as workers:
            reader = Reader(source, Resources(workers, options.memory), table.name).through(options.steps.on_cells())
            reader.fold(ROWS, lambda: None, add, lambda *_: None)
        found.merge(self.survey)
        return RunningFit(found, origin, tuple(strips), self.was_stored)

    def factor(self, centred: bool) -> Floats:
        """R such that RᵀR is the scatter matrix of the filled rows about their mean, or about zero."""
        d, spread = len(self.origin), self.survey.spread
        stacked = np.vstack(_same_width(list(self.strips)))
        ones, rows = stacked[:, 0], stacked[:, 1 : 1 + d]
        if stacked.shape[1] > 1 + d:
            rows = rows + stacked[:, 1 + d :] * ((spread.origin - self.origin) + spread.offset)
        if not centred:
            return np.asarray(rows + ones[:, None] * self.origin)
        return np.asarray(rows - ones[:, None] * (ones @ rows / (ones @ ones)))

    def model(self, like: Table, options: Options) -> Result:
        """The batch fit of all rows so far. `like` lends its column names and its dtype."""
        columns = np.arange(len(self.origin))
        source = ArrayTable(self.factor(options.steps.is_centred)).source(columns)
        steps = options.steps.for_fit(like, columns, source, options.memory)
        job = Job(like, columns, source, replace(options, steps=steps), like.dtype(columns), factor_of=self.survey)
        model = fit_once(job).result
        # A factor can have as many rows as the data, and pass for them.
        return model if self.has_sample else replace(model, spectrum=replace(model.spectrum, rows=None))


def weighting_of_earlier_release(state: dict[str, Any]) -> dict[str, Any]:
    """Options for the solve that such a pickle put off. Any weights then had Kish's n and the divisor Σw − 1."""
    survey = state["survey"]
    if "has_fractions" in survey:
        return {}
    return {"weight_kind": "relative", "ddof": survey["weight"] / survey["weight_squares"]}


def _augmented(rows: Floats, origin: Floats) -> Floats:
    gap = np.isnan(rows)
    np.copyto(origin, rows[gap.argmin(axis=0), np.arange(len(origin))], where=np.isnan(origin))
    return np.hstack([np.ones((len(rows), 1)), np.where(gap, 0, rows - origin), *[gap] * bool(gap.any())])


def _cholesky_factor(matrix: Floats) -> Floats:
    """The pivoted one of its Gram matrix, which is unique. Plain QR passes rows through where columns are constant."""
    lines = triangle_of([matrix]) if len(matrix) > matrix.shape[1] else matrix
    triangle, order = scipy.linalg.qr(lines, mode="r", pivoting=True, check_finite=False)
    signs = np.where(np.diagonal(triangle) < 0, -1, 1)
    return np.asarray((triangle * signs[:, None])[:, np.argsort(order)] + 0.0)


def _same_width(strips: list[Floats]) -> list[Floats]:
    width = max(strip.shape[1] for strip in strips)
    return [
        strip if strip.shape[1] == width else np.pad(strip, ((0, 0), (0, width - strip.shape[1]))) for strip in strips
    ]


def _triangle(strips: list[Floats]) -> Floats:
    return triangle_of(_same_width(strips))
