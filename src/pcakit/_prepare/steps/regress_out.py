"""`regress_out` and `protect`: X − C B, where B is the weighted least-squares fit of X on the covariates C.

C is centred, so the variables keep their means. Protected covariates are fitted beside C, and their part stays in.
By default, a variable with gaps is fitted over its observed rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import (
    ROWS,
    Array,
    Floats,
    InputError,
    Positions,
    counted,
    in_bytes,
    option,
    option_name,
    some,
    stored,
    warn,
)
from pcakit._operator import LowRank
from pcakit._operator.low_rank import OnDemand, short_runs
from pcakit._prepare.calendar import dated, read_dated
from pcakit._prepare.covariate_findings import on_design, on_share_removed, on_wholly_explained
from pcakit._prepare.covariates import (
    FACTOR,
    Covariate,
    are_names,
    find_columns,
    n_design_columns,
    read_columns,
    spelled,
)
from pcakit._prepare.covariates_beside import read_beside
from pcakit._prepare.covariates_of_new_rows import read_for_new_rows
from pcakit._prepare.design import Basis, design_rows, times_design
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import ReadsLabels, SubtractsTerm
from pcakit._prepare.step import Phase, learned
from pcakit._prepare.steps.regress_out_effects import counted_weights, fit_effects, joint_basis
from pcakit._sources import Source, Table

#: A row's leverage from which the error of its adjustment dwarfs what is left. No training row has more than 1.
_FAR = 10
#: Only so many of the first new rows are checked for such leverage.
_CHECKED_ROWS = 10_000
#: The share of the budget that a basis may take if it is to be held. A larger one is worked out again for each block.
_HELD_SHARE = 1 / 5


@dataclass(frozen=True, eq=False)
class RegressOut(SubtractsTerm, ReadsLabels):
    """Subtracts from each variable the part of it that the covariates explain."""

    name = "regress_out"
    phase = Phase.REGRESS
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

    #: The names of the removed covariates, and the levels of those that are factors.
    names: tuple[str, ...] = ()
    levels: tuple[list[str] | None, ...] = ()
    #: The protected covariates, spelled as they would be asked for.
    protected: tuple[str, ...] = ()
    #: The means of C's columns, of which there is one for each numeric covariate and one for each level.
    centre: Floats = learned()
    #: The matrix B.
    effects: Floats = learned()
    #: The matrix T, where TᵀT is the covariance of a column of B over the residual variance.
    whitening: Floats = learned()
    #: The degrees of freedom that the removed covariates take.
    rank: int = 0

    #: The values of the two options, until the fit.
    requested: tuple[Any, Any] | None = None
    #: The value of `regress_out`, if it holds values for the rows and not names.
    beside: Any = None
    #: The removed and the protected covariates of the rows at hand.
    removed: tuple[Covariate, ...] = ()
    kept: tuple[Covariate, ...] = ()
    #: C B for the training rows, in an orthonormal basis, where no sum cancels.
    training_term: LowRank | None = None

    @classmethod
    def asked(cls, regress_out: Any = None, protect: Any = None) -> Self | None:
        return None if regress_out is None else cls(requested=(regress_out, protect))

    def facts(self) -> dict[str, Any]:
        return {"removes_covariates": True, "rank": self.rank, "protected": self.protected, "beside": self.beside}

    # The fit

    def _option_values(self) -> dict[str, Any]:
        """The options that are in use, by keyword. A saved step spells them out, so that it can be fitted again."""
        values = self.requested
        if values is None:
            values = list(map(spelled, self.names, self.levels)), list(self.protected) or None
        return {keyword: value for keyword, value in zip(self.options, values, strict=True) if value is not None}

    def side_columns(self, table: Table) -> list[int]:
        columns: list[int] = []
        for keyword, value in self._option_values().items():
            if are_names(value, table):
                of_columns = [key for key in _keys(value) if dated(key, table) is None]
                columns.extend(find_columns(keyword, of_columns, table))
        return columns

    def has_values_beside(self, table: Table) -> bool:
        return not all(are_names(value, table) for value in self._option_values().values())

    def for_fit(self, table: Table, columns: Positions, source: Source, memory: float) -> Self:
        values = self._option_values()
        removed = _read("regress_out", values["regress_out"], table)
        kept = _read("protect", values["protect"], table) if "protect" in values else ()
        _check_rows("protect", kept, source.n_rows)
        _check_rows("regress_out", removed, source.n_rows)
        _check_memory(removed + kept, source, memory)
        beside = None if are_names(values["regress_out"], table) else values["regress_out"]
        return replace(self, beside=beside, removed=removed, kept=kept)

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        weights = counted_weights(moments)
        n_rows = moments.reader.source.n_rows
        n_counted = moments.survey.n_counted
        room = _HELD_SHARE * moments.reader.resources.memory
        removed = Basis(self.removed, weights, n_rows, room)
        kept = Basis(self.kept, weights, n_rows, room)
        _check_freedom(removed, kept, n_counted)

        basis = joint_basis(removed, kept, weights, room)
        design_findings = on_design(removed, kept, basis.gram, n_counted / len(moments.spread.mean))
        term, after = fit_effects(moments, removed, basis)
        notes = (
            *moments.notes,
            on_share_removed(self.removed, moments.spread.squares, after.spread.squares),
            *design_findings,
            *on_wholly_explained(moments.spread.squares, after),
        )

        # The fit was made in the basis U = C turnᵀ, and new rows need it in terms of C.
        covariance = np.linalg.inv(basis.gram)[: basis.rank, : basis.rank]
        step = type(self)(
            names=tuple(covariate.name for covariate in self.removed),
            levels=tuple(covariate.levels for covariate in self.removed),
            protected=tuple(spelled(covariate.name, covariate.levels) for covariate in self.kept),
            centre=removed.centre,
            effects=removed.turn.T @ term.columns,
            whitening=np.linalg.cholesky(covariance).T @ removed.turn,
            rank=basis.rank,
            training_term=term,
        )
        return step, after._replace(notes=notes)

    # The step for other rows and columns

    def for_new_rows(self, table: Table, columns: Positions, beside: Any) -> Self:
        step = replace(self, removed=read_for_new_rows(self.names, self.levels, table, columns, beside))
        leverage = step.for_rows(slice(_CHECKED_ROWS)).leverage()
        n_far = int(np.count_nonzero(leverage > _FAR))
        if n_far:
            warn(
                f"The covariates of {counted(n_far, 'row')} lie far outside those of the fit, alone or together, so "
                "the effect removed from them is a guess. Check their units."
            )
        return step

    def for_rows(self, rows: slice) -> Self:
        removed = tuple(covariate._replace(values=covariate.values[rows]) for covariate in self.removed)
        return replace(self, removed=removed)

    def for_columns(self, read: Array, variables: Array) -> Self:
        return replace(self, effects=self.effects[:, variables]) if self.effects.size else self

    # What it does to the rows at hand

    def term(self) -> LowRank | None:
        if not self.removed:
            return self.training_term
        shape = len(self.centre), len(self.removed[0].values)
        return LowRank(OnDemand(shape, partial(design_rows, self.removed, self.centre)), self.effects)

    def leverage(self) -> Floats | float:
        term = self.term()
        if term is None or not self.removed:
            return 0.0
        runs = (times_design(self.removed, self.centre, self.whitening, rows) for rows in short_runs(term.rows))
        return np.concatenate([np.einsum("ij,ij->j", run, run) for run in runs])

    def _dense_term(self) -> Floats | float:
        """C B for the rows at hand, as an array."""
        if self.removed:
            all_rows = slice(0, len(self.removed[0].values))
            return times_design(self.removed, self.centre, self.effects.T, all_rows).T
        if self.training_term is None:
            return 0.0
        return np.asarray(self.training_term.rows).T @ self.training_term.columns

    def forward(self, rows: Floats) -> Floats:
        if self.term() is None:
            return rows
        return rows - self._dense_term()

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        if read is None or self.term() is None:
            return rows
        return rows + self._dense_term()

    def describe(self) -> str:
        description = f"less the effect of {some(self.names, 5)}"
        if self.protected:
            kept = [FACTOR.sub(r"\1", name) for name in self.protected]
            description += f" (keeping that of {some(kept, 5)})"
        return description

    def fault(self, n_read: int, n_variables: int) -> str | None:
        width = sum(n_design_columns(levels) for _, levels in zip(self.names, self.levels, strict=True))
        is_sound = (
            self.centre.shape == (width,)
            and self.effects.shape == (width, n_variables)
            and self.whitening.shape == (self.rank, width)
        )
        return None if is_sound else "effects that do not fit its covariates"


def _read(keyword: str, value: Any, table: Table) -> tuple[Covariate, ...]:
    """The covariates that an option names among the table's columns, or holds itself."""
    if not are_names(value, table):
        return tuple(read_beside(keyword, value, table))
    asked = {key: dated(key, table) for key in _keys(value)}
    of_columns = find_columns(keyword, [key for key, of_dates in asked.items() if of_dates is None], table)
    from_dates = [read_dated(of_dates, table) for of_dates in asked.values() if of_dates is not None]
    return *read_columns(table, of_columns), *from_dates


def _keys(names: Any) -> list[Any]:
    return [names] if isinstance(names, str | int | np.integer) else list(names)


def _check_rows(keyword: str, covariates: Sequence[Covariate], n_rows: int) -> None:
    """Refuses a covariate that has not one value for each row, or that has a level for each."""
    for name, values, levels, _ in covariates:
        if len(values) != n_rows:
            raise InputError(option_name(keyword), f": {name!r} has {len(values):,} values for {n_rows:,} rows.")
        if levels is not None and len(levels) == n_rows:
            raise InputError(
                option_name(keyword),
                f": {name!r} has another level in every row, such as {levels[0]!r}, so it would "
                "explain everything. Leave it out, or if it holds numbers, store them as numbers.",
            )


def _check_memory(covariates: Sequence[Covariate], source: Source, memory: float) -> None:
    width = sum(n_design_columns(covariate.levels) for covariate in covariates)
    # Blocks of columns, and a cluster's workers, need the whole basis. Otherwise only its square factors are held.
    needs_whole_basis = source.is_remote or ROWS not in source.axes
    held_rows = source.n_rows if needs_whole_basis else min(source.n_rows, 2 * width)
    n_bytes = 40 * width * held_rows
    if n_bytes > memory:
        raise InputError(
            f"The covariates have {width:,} levels and numbers, which need about {in_bytes(n_bytes)} for "
            f"{source.n_rows:,} rows. The memory budget is {in_bytes(memory)}. Merge levels, or raise ",
            option("memory"),
            ".",
        )


def _check_freedom(removed: Basis, kept: Basis, n_rows: int) -> None:
    """Refuses covariates that would take every degree of freedom that the rows have."""
    n_taken = len(removed.rows) + len(kept.rows)
    if len(removed.rows) and n_taken >= n_rows - 1:
        raise InputError(
            f"The covariates take {n_taken:,} degrees of freedom, and {counted(n_rows, 'row')} have only "
            f"{n_rows - 1:,}, so no variance would be left to judge by. Use fewer covariates, or merge their levels."
        )
