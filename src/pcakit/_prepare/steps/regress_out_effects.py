"""The least-squares effects of the covariates, and the moments of what is left without them. It serves `RegressOut`."""

from dataclasses import replace
from operator import iadd
from typing import NamedTuple

import numpy as np

from pcakit._base import COLUMNS, ROWS, Floats, Positions
from pcakit._blocks import Block, BlockSize, Spread
from pcakit._operator import LowRank, PreparedMatrix
from pcakit._operator.low_rank import OnDemand, short_runs
from pcakit._operator.piece import Piece
from pcakit._prepare.design import Basis
from pcakit._prepare.moments import Moments
from pcakit._prepare.steps.fill import Fill
from pcakit._prepare.steps.regress_out_gaps import JointBasis, observed_effects
from pcakit._prepare.steps.select import Select
from pcakit._sources.base import RowValues
from pcakit._sources.row_values import count_weighted, weights_or_ones

#: Below this share of a variable's squares, a difference has too few digits, and what is left is measured.
_MIN_SHARE_LEFT = 1e-5


def counted_weights(moments: Moments) -> RowValues | None:
    """The weight of each row, with 0 for those that an earlier step dropped. None stands for all ones."""
    reader = moments.reader
    source = reader.source.stored()
    if count_weighted(source) == moments.survey.n_counted:
        return source.stored_weights
    if source.axes[0] == ROWS:
        return reader.by_row(lambda block: block.row_weights(), ())

    def of_first_block(block: Block) -> Floats:  # every block of columns has the same rows
        return block.row_weights() if block.start == 0 else np.zeros(0)

    return np.concatenate(reader.gather(COLUMNS, of_first_block))


def joint_basis(removed: Basis, kept: Basis, weights: RowValues | None, room: float) -> JointBasis:
    """The two bases as one, which is held only if it takes no more than `room` bytes."""

    def weighted(rows: slice) -> Floats:
        return np.vstack([removed.rows[:, rows], kept.rows[:, rows]]) * np.sqrt(weights_or_ones(weights, rows))

    rank, n_rows = removed.rows.shape
    size = rank + len(kept.rows)
    basis = OnDemand((size, n_rows), weighted).held_within(room)
    gram = np.zeros((size, size))
    for rows in short_runs(basis):
        run = basis[:, rows]
        gram += run @ run.T
    return JointBasis(weighted=basis, weights=weights, gram=gram, rank=rank)


def fit_effects(moments: Moments, removed: Basis, basis: JointBasis) -> tuple[LowRank, Moments]:
    """The removed covariates' part U E of the variables, and the moments of what is left without it."""
    size = len(basis.weighted)
    n_variables = len(moments.spread.mean)
    moments = moments._replace(reader=moments.reader.for_term(size))
    centred = PreparedMatrix(
        moments.reader,
        mean=moments.spread.mean,
        deviation=moments.deviation,
        factor=np.ones(n_variables),
        remainder=moments.spread.mean_less(moments.spread.mean),
    )
    # UᵀW (X − mean), which takes a pass.
    cross = centred.carry(COLUMNS, basis.weighted, single=False) if basis.rank else np.zeros((size, n_variables))

    if moments.rank_of_observed is None or not basis.rank:
        whole = _whole_effects(basis, cross)
        term = LowRank(removed.rows, whole.effects)
        explained = whole.explained
        moments = moments._replace(scatter_changes=(*moments.scatter_changes, *whole.scatter_changes))
    else:
        observed = observed_effects(moments, basis, cross)
        term = LowRank(removed.rows, observed.effects)
        explained = observed.explained
        spread = moments.spread._replace(offset=moments.spread.offset + observed.moved)
        moments = moments._replace(spread=spread, rank_of_observed=basis.rank)
        centred = _with_gaps_on_term(centred, spread, term)
    return term, _moments_left(moments, explained, centred, term)


class _WholeEffects(NamedTuple):
    effects: Floats
    #: By how much they lower each variable's sum of squares.
    explained: Floats
    #: The outer products that take them out of a scatter matrix.
    scatter_changes: list[tuple[Floats, Floats]]


def _whole_effects(basis: JointBasis, cross: Floats) -> _WholeEffects:
    """The least-squares effects on variables that have no gaps."""
    rank = basis.rank
    effects = basis.removed_effects(cross)
    # (X − U E)ᵀ W (X − U E) = XᵀW X − Eᵀ half − halfᵀ E, with half = UᵀW (X − U E / 2).
    half = cross[:rank] - basis.gram[:rank, :rank] @ effects / 2
    changes = [*zip(-effects, half, strict=True), *zip(-half, effects, strict=True)]
    return _WholeEffects(effects, explained=2 * (effects * half).sum(axis=0), scatter_changes=changes)


def _with_gaps_on_term(matrix: PreparedMatrix, spread: Spread, term: LowRank) -> PreparedMatrix:
    """The matrix about these new means, with each gap filled so that it leaves no residual."""
    steps = tuple(
        replace(step, values=spread.mean, added=term) if isinstance(step, Fill) else step
        for step in matrix.reader.steps
    )
    remainder = spread.mean_less(spread.mean)
    return replace(matrix, reader=matrix.reader.through(steps), mean=spread.mean, remainder=remainder)


def _moments_left(moments: Moments, explained: Floats, centred: PreparedMatrix, term: LowRank) -> Moments:
    """The moments with each variable's squares lowered by what the term explains."""
    spread = moments.spread
    squares = spread.squares - explained
    noise = np.zeros(len(squares))
    nearly_explained = np.flatnonzero(squares < _MIN_SHARE_LEFT * spread.squares)
    if len(nearly_explained):
        squares[nearly_explained] = _residual_squares(centred, term, nearly_explained)
        deviation = moments.deviation[nearly_explained]
        cell_size = np.hypot(spread.mean[nearly_explained], deviation)
        noise[nearly_explained] = np.maximum(8 * moments.roundoff * cell_size, 1e-13 * deviation)
    return moments.with_squares(np.where(spread.squares > 0, squares, 0), noise)


def _residual_squares(centred: PreparedMatrix, term: LowRank, variables: Positions) -> Floats:
    """The sums of squares of these variables' residuals themselves, from one more pass."""
    reader = centred.reader.through((*centred.reader.steps, Select(len(variables), variables)))
    residuals = PreparedMatrix(
        reader,
        mean=centred.mean[variables],
        deviation=centred.deviation[variables],
        factor=centred.factor[variables],
        term=LowRank(term.rows, term.columns[:, variables]),
        remainder=np.asarray(centred.remainder)[variables],
    )

    def add(sums: Floats, piece: Piece) -> None:
        axis = piece.block.axis
        by_strip = [np.square(strip).sum(axis=axis) for strip in piece.dense_strips()]
        sums[piece.block.span(COLUMNS)] += sum(by_strip) if axis == ROWS else np.concatenate(by_strip)

    return residuals.fold(
        reader.source.axes[0],
        single=False,
        start=lambda: np.zeros(len(variables)),
        step=add,
        merge=iadd,
        state_bytes=0,
        size=BlockSize(),
    )
