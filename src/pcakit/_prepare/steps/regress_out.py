"""`regress_out` and `protect`: X − C B, where B is the weighted least-squares fit of X on the covariates C.

C is centred, so the variables keep their means. Protected covariates are fitted beside C, and their part stays in.
By default, a variable with gaps is fitted over its observed rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import iadd
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from pcakit._base import (
    COLUMNS,
    ROWS,
    Array,
    Floats,
    InputError,
    Message,
    Positions,
    counted,
    in_bytes,
    listed,
    option,
    option_name,
    some,
    stored,
    warn,
)
from pcakit._base.message import Spelt
from pcakit._blocks import Block, BlockSize, Spread
from pcakit._findings import Finding, note, warning
from pcakit._operator import LowRank, PreparedMatrix
from pcakit._operator.piece import OnDemand, Piece, short_runs
from pcakit._prepare.covariates import (
    FACTOR,
    MOST_CODES,
    Covariate,
    are_names,
    as_in_training,
    beside_table,
    find_columns,
    given_values,
    matched,
    read_columns,
)
from pcakit._prepare.design import Basis, design_rows, times_design
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import (
    ReadsLabels,
    SubtractsTerm,
)
from pcakit._prepare.step import Stage, learned
from pcakit._prepare.steps.fill import Fill
from pcakit._prepare.steps.regress_out_gaps import observed_effects
from pcakit._prepare.steps.select import Select
from pcakit._sources import ColumnFinder, Source, Table
from pcakit._sources.base import RowValues
from pcakit._sources.levels import on_case
from pcakit._sources.row_values import count_weighted, each_run, weights_or_ones

#: Below this share of a variable's squares, a difference has too few digits, and what is left is measured.
_LEAST_LEFT = 1e-5
#: The variance inflation from which a covariate is said to be nearly confounded.
_INFLATED = 20
#: An inflation within this much of 1 is as good as an even spread.
_LEAST_EXCESS = 0.1
#: A row's leverage from which the error of its adjustment dwarfs what is left. No training row has more than 1.
_FAR = 10
#: Of the budget, what a basis may take if it is to be held. A larger one is worked out again for each block.
_HELD_SHARE = 1 / 5


@dataclass(frozen=True, eq=False)
class RegressOut(SubtractsTerm, ReadsLabels):
    name = "regress_out"
    stage = Stage.REGRESS
    options = ("regress_out", "protect")
    saved: ClassVar = {
        "names": stored.are_texts,
        "levels": stored.each(stored.or_none(stored.are_texts)),
        "protected": stored.are_texts,
        "centre": stored.is_vector,
        "effects": stored.is_matrix,
        "whitening": stored.is_matrix,
        "rank": stored.is_count,
    }
    is_affine = False
    is_reversible = False

    names: tuple[str, ...] = ()
    levels: tuple[list[str] | None, ...] = ()
    protected: tuple[str, ...] = ()  # as they would be asked for
    centre: Floats = learned()  # of C's columns: one for each number, and one for each level
    effects: Floats = learned()  # B
    whitening: Floats = learned()  # T, where TᵀT is the covariance of a column of B over the residual variance
    rank: int = 0
    given: tuple[Any, Any] | None = None  # the two options
    beside: Any = None
    removed: tuple[Covariate, ...] = ()
    kept: tuple[Covariate, ...] = ()
    fitted: LowRank | None = None  # C B for the training rows, in an orthonormal basis, where no sum cancels

    @classmethod
    def asked(cls, regress_out: Any = None, protect: Any = None) -> Self | None:
        return None if regress_out is None else cls(given=(regress_out, protect))

    def facts(self) -> dict[str, Any]:
        return {"removes_covariates": True, "rank": self.rank, "protected": self.protected, "beside": self.beside}

    def _asked_for(self) -> dict[str, Any]:
        """A saved step can be fitted again."""
        saved = list(map(_spelled, self.names, self.levels)), list(self.protected) or None
        return {keyword: own for keyword, own in zip(self.options, self.given or saved, strict=True) if own is not None}

    def side_columns(self, table: Table) -> list[int]:
        asked = self._asked_for().items()
        return [at for keyword, own in asked if are_names(own, table) for at in find_columns(keyword, own, table)]

    def has_values_beside(self, table: Table) -> bool:
        return not all(are_names(own, table) for own in self._asked_for().values())

    def for_fit(self, table: Table, columns: Positions, source: Source, memory: float) -> Self:
        asked = self._asked_for()
        found: dict[str, list[Covariate]] = {"protect": []} | {
            keyword: read_columns(table, find_columns(keyword, own, table))
            if are_names(own, table)
            else given_values(keyword, own, table)
            for keyword, own in asked.items()
        }
        for keyword, covariates in found.items():
            for name, values, levels, _ in covariates:
                if len(values) != source.n_rows:
                    raise InputError(
                        option_name(keyword), f": {name!r} has {len(values):,} values for {source.n_rows:,} rows."
                    )
                if levels is not None and len(levels) == source.n_rows:
                    raise InputError(
                        option_name(keyword),
                        f": {name!r} has another level in every row, such as {levels[0]!r}, so it would "
                        "explain everything. Leave it out, or if it holds numbers, store them as numbers.",
                    )
        removed, kept = tuple(found["regress_out"]), tuple(found["protect"])
        width = sum(len(own.levels or [0]) for own in removed + kept)
        # Blocks of columns, and a cluster's workers, need the whole basis. Otherwise only its square factors are held.
        needs_whole = source.is_remote or ROWS not in source.axes
        if (size := 40 * width * (source.n_rows if needs_whole else min(source.n_rows, 2 * width))) > memory:
            raise InputError(
                f"The covariates have {width:,} levels and numbers, which need about {in_bytes(size)} for "
                f"{source.n_rows:,} rows. The memory budget is {in_bytes(memory)}. Merge levels, or raise ",
                option("memory"),
                ".",
            )
        beside = None if are_names(asked["regress_out"], table) else asked["regress_out"]
        return replace(self, beside=beside, removed=removed, kept=kept)

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        spread, weights = moments.spread, _weights(moments)
        n_rows, room = moments.reader.source.n_rows, _HELD_SHARE * moments.reader.resources.memory
        removed, kept = (Basis(covariates, weights, n_rows, room) for covariates in (self.removed, self.kept))
        rank = len(removed.rows)
        if rank and rank + len(kept.rows) >= moments.found.n_counted - 1:
            raise InputError(
                f"The covariates take {rank + len(kept.rows):,} degrees of freedom, and "
                f"{counted(moments.found.n_counted, 'row')} have only {moments.found.n_counted - 1:,}, so no variance "
                "would be left to judge by. Use fewer covariates, or merge their levels."
            )

        def weighted(rows: slice) -> Floats:
            return np.vstack([removed.rows[:, rows], kept.rows[:, rows]]) * np.sqrt(weights_or_ones(weights, rows))

        both = OnDemand((rank + len(kept.rows), n_rows), weighted).held_within(room)
        gram = np.zeros((len(both), len(both)))
        for rows in short_runs(both):
            run = both[:, rows]
            gram += run @ run.T
        notes = [*removed.notes(), *_on_codes(self.removed + self.kept)]
        notes += _on_confounding(removed, kept, gram, moments.found.n_counted / len(spread.mean))
        for covariate in self.removed + self.kept:
            notes += on_case(covariate.name, covariate.levels or ())

        remainder = (spread.origin - spread.mean) + spread.offset
        moments = moments._replace(reader=moments.reader.for_term(len(both)))
        matrix = PreparedMatrix(
            moments.reader, spread.mean, moments.deviation, np.ones(len(remainder)), None, remainder
        )
        cross = matrix.carry(COLUMNS, both, False) if rank else np.zeros((len(both), len(remainder)))
        if moments.rank_of_observed is None or not rank:
            effects, lowered, changes = _whole_effects(gram, cross, rank)
            moments = moments._replace(scatter_changes=(*moments.scatter_changes, *changes))
            term = LowRank(removed.rows, effects)
        else:
            effects, moved, lowered = observed_effects(moments, both, weights, gram, cross, rank)
            term, spread = LowRank(removed.rows, effects), spread._replace(offset=spread.offset + moved)
            moments = moments._replace(spread=spread, rank_of_observed=rank)
            matrix = _with_gaps_on_term(matrix, spread, term)
        squares, noise = spread.squares - lowered, np.zeros(len(remainder))
        if len(close := np.flatnonzero(squares < _LEAST_LEFT * spread.squares)):
            squares[close] = _squares_left(matrix, term, close)
            own = moments.deviation[close]
            noise[close] = np.maximum(8 * moments.roundoff * np.hypot(spread.mean[close], own), 1e-13 * own)
        after = moments.with_squares(np.where(spread.squares > 0, squares, 0), noise)

        varies = spread.squares > 0
        share = np.mean(1 - after.spread.squares[varies] / spread.squares[varies]) if varies.any() else 0
        shown = [
            repr(own.name) + f" ({counted(len(own.levels), 'level')})" if own.levels else repr(own.name)
            for own in self.removed
        ]
        removal = f"Removed the effect of {some(shown, 8)}: on average {max(0, share):.1%} of a variable's variance."
        notes.insert(0, note("covariates", removal))
        if (gone := varies & (after.spread.squares == 0)).any():
            explained = f"Wholly explained by the covariates, and so constant without them: {moments.names(gone)}."
            notes.append(note("wholly-explained", explained))
        names, _, levels, _ = zip(*self.removed, strict=True)
        protected = tuple(_spelled(own.name, own.levels) for own in self.kept)
        whitening = np.linalg.cholesky(np.linalg.inv(gram)[:rank, :rank]).T @ removed.turn
        arrays = removed.centre, removed.turn.T @ effects, whitening
        step = type(self)(names, levels, protected, *arrays, rank, fitted=term)
        return step, after._replace(notes=(*moments.notes, *notes))

    def for_new_rows(self, table: Table, columns: Positions, beside: Any) -> Self:
        known = ColumnFinder(table).positions
        # In an array of just the variables, V1 is one of them, and not the V1 of the training table.
        taken = set(columns.tolist()) if table.names is None else set()
        holders = {name: (table, known[name]) for name in self.names if name in known and known[name] not in taken}
        if beside is not None:
            given = beside_table("covariates", beside, table)
            holders |= {name: (given, at) for name, at in matched(self.names, given).items()}
        if absent := [name for name in self.names if name not in holders]:
            remedy = "give transform their values as covariates="
            if table.origin.files:
                remedy = "join a sample sheet with " + option("labels")
            named = ", in a frame whose variables are named as in the model" * (table.names is None)
            raise InputError(
                f"The model removes the effect of {listed(absent)}, which the data lack. Add "
                f"{'a column of that name' if len(absent) == 1 else 'columns of those names'}{named}, or ",
                remedy,
                ".",
            )
        found: dict[str, Covariate] = {}
        for holder in {holder for holder, _ in holders.values()}:
            own = {name: at for name, (its, at) in holders.items() if its is holder}
            are_factors = {at: self.levels[self.names.index(name)] is not None for name, at in own.items()}
            found |= zip(own, read_columns(holder, are_factors), strict=True)
        step = replace(
            self, removed=tuple(map(as_in_training, map(found.__getitem__, self.names), self.names, self.levels))
        )
        if n_far := int(np.count_nonzero(np.greater(step.for_rows(slice(10_000)).leverage(), _FAR))):
            warn(
                f"The covariates of {counted(n_far, 'row')} lie far outside those of the fit, alone or together, so "
                "the effect removed from them is a guess. Check their units."
            )
        return step

    def for_rows(self, rows: slice) -> Self:
        return replace(self, removed=tuple(own._replace(values=own.values[rows]) for own in self.removed))

    def for_columns(self, read: Array, variables: Array) -> Self:
        return replace(self, effects=self.effects[:, variables]) if self.effects.size else self

    def term(self) -> LowRank | None:
        if not self.removed:
            return self.fitted
        shape = len(self.centre), len(self.removed[0].values)
        return LowRank(OnDemand(shape, partial(design_rows, self.removed, self.centre)), self.effects)

    def leverage(self) -> Floats | float:
        if not self.removed or (term := self.term()) is None:
            return 0.0
        runs = (times_design(self.removed, self.centre, self.whitening, rows) for rows in short_runs(term.rows))
        return np.concatenate([np.einsum("ij,ij->j", run, run) for run in runs])

    def _effect(self) -> Floats | float:
        """C B for the rows at hand."""
        if self.removed:
            return times_design(self.removed, self.centre, self.effects.T, slice(0, len(self.removed[0].values))).T
        return 0.0 if self.fitted is None else np.asarray(self.fitted.rows).T @ self.fitted.columns

    def forward(self, rows: Floats) -> Floats:
        return rows - self._effect() if self.term() else rows

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        return rows + self._effect() if read is not None and self.term() else rows

    def describe(self) -> str:
        kept = [FACTOR.sub(r"\1", name) for name in self.protected]
        return f"less the effect of {some(self.names, 5)}" + f" (keeping that of {some(kept, 5)})" * bool(kept)

    def fault(self, n_read: int, n_variables: int) -> str | None:
        width = sum(len(levels or [0]) for _, levels in zip(self.names, self.levels, strict=True))
        fits = self.effects.shape == (*self.centre.shape, n_variables) == (width, n_variables)
        return None if fits and self.whitening.shape == (self.rank, width) else "effects that do not fit its covariates"


class _WholeEffects(NamedTuple):
    effects: Floats
    #: By how much they lower each variable's sum of squares.
    lowered: Floats
    #: The outer products that take them out of a scatter matrix.
    scatter_changes: list[tuple[Floats, Floats]]


def _whole_effects(gram: Floats, cross: Floats, rank: int) -> _WholeEffects:
    """The least-squares effects on variables that have no gaps."""
    effects = np.asarray(np.linalg.solve(gram, cross)[:rank], float)
    # (X − U E)ᵀ W (X − U E) = XᵀW X − Eᵀ half − halfᵀ E, with half = UᵀW (X − U E / 2).
    half = cross[:rank] - gram[:rank, :rank] @ effects / 2
    changes = [*zip(-effects, half, strict=True), *zip(-half, effects, strict=True)]
    return _WholeEffects(effects, 2 * (effects * half).sum(axis=0), changes)


def _with_gaps_on_term(matrix: PreparedMatrix, spread: Spread, term: LowRank) -> PreparedMatrix:
    """About the new means, and with each gap filled so that it leaves no residual."""
    steps = (
        replace(step, values=spread.mean, added=term) if isinstance(step, Fill) else step
        for step in matrix.reader.steps
    )
    remainder = (spread.origin - spread.mean) + spread.offset
    return replace(matrix, reader=matrix.reader.through(tuple(steps)), mean=spread.mean, remainder=remainder)


def _spelled(name: str, levels: Sequence[str] | None) -> str:
    return name if levels is None else f"factor({name})"


def _on_codes(covariates: Sequence[Covariate]) -> list[Finding]:
    return [
        note(
            "coded-covariate",
            f"{name!r} has {count} whole values, and was fitted as one slope. If they are groups, ",
            f"name it as {f'factor({name})'!r}." if is_column else "pass them as categories.",
        )
        for name, values, levels, is_column in covariates
        if levels is None and 3 <= (count := _count_codes(values)) <= len(values) / 2
    ]


def _count_codes(values: RowValues) -> int:
    """The different values, if they are few and whole. Otherwise 0."""
    codes = np.zeros(0)
    for run in each_run(values):
        if (run != np.rint(run)).any() or len(codes := np.union1d(codes, run)) > MOST_CODES:
            return 0
    return len(codes)


def _on_confounding(removed: Basis, kept: Basis, gram: Floats, rows_a_variable: float) -> list[Finding]:
    """By the first canonical correlation ρ between the two. An effect's variance is 1 / (1 − ρ²) times as large."""
    if not (overlap := gram[: len(removed.rows), len(removed.rows) :]).size:
        return []
    left, correlations, right = np.linalg.svd(overlap, full_matrices=False)
    apart, pair = 1 - correlations[0] ** 2, f"{removed.behind(left[:, 0])} and the protected {kept.behind(right[0])}"
    if apart < 1e-8:
        raise InputError(
            f"{pair} are confounded: one follows from the other, so their effects cannot be told apart. Leave out "
            "the first, or add rows in which the two vary separately."
        )
    stands_out = Message(
        "The error of the protected effect stays in every row, so it stands out in the scores even where there is "
        "none. Go by the p-values of ",
        Spelt("stats.supplementary", "--supplementary"),
        " or by the report, which allow for that, and not by a plot or by η².",
    )
    if apart < 1 / _INFLATED:
        said = f"are nearly confounded (correlation {correlations[0]:.3f}), so the effect removed is poorly known. "
        return [warning("confounded", f"{pair} {said}", stands_out)]
    # Among independent variables, that error makes a component of its own from an inflation of 1 + √(n/d).
    if 1 / apart > 1 + max(_LEAST_EXCESS, np.sqrt(rows_a_variable)):
        said = f"are spread unevenly over each other (correlation {correlations[0]:.2f}). "
        return [warning("uneven", f"{pair} {said}", stands_out)]
    return []


def _weights(moments: Moments) -> RowValues | None:
    """With 0 for the rows that an earlier step dropped."""
    reader = moments.reader
    source = reader.source.stored()
    if count_weighted(source) == moments.found.n_counted:
        return source.stored_weights

    def of_block(block: Block) -> Floats:
        return block.row_weights() if block.axis == ROWS or block.start == 0 else np.zeros(0)

    if source.axes[0] == ROWS:
        return reader.by_row(of_block, ())
    return np.concatenate(reader.gather(COLUMNS, of_block))


def _squares_left(matrix: PreparedMatrix, term: LowRank, columns: Positions) -> Floats:
    """Of these variables' residuals themselves, in one more pass."""

    def add(sums: Floats, piece: Piece) -> None:
        squares = [np.square(strip).sum(axis=piece.block.axis) for strip in piece.dense_strips()]
        sums[piece.block.span(COLUMNS)] += sum(squares) if piece.block.axis == ROWS else np.concatenate(squares)

    reader = matrix.reader.through((*matrix.reader.steps, Select(len(columns), columns)))
    vectors = np.array([matrix.mean, matrix.deviation, matrix.factor, matrix.remainder])
    mean, deviation, ones, remainder = vectors[:, columns]
    own = PreparedMatrix(reader, mean, deviation, ones, LowRank(term.rows, term.columns[:, columns]), remainder)
    return own.fold(reader.source.axes[0], False, lambda: np.zeros(len(columns)), add, iadd, 0, BlockSize())
