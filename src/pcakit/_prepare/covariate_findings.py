"""What a fit tells the user about its covariates, and about what their removal did."""

from collections.abc import Sequence

import numpy as np

from pcakit._base import Floats, InputError, Message, counted, some
from pcakit._base.message import Spelt
from pcakit._findings import Finding, note, warning
from pcakit._prepare.covariates import MAX_CODES, Covariate
from pcakit._prepare.design import Basis
from pcakit._prepare.moments import Moments
from pcakit._sources.base import RowValues
from pcakit._sources.levels import on_case
from pcakit._sources.row_values import each_run

#: The variance inflation from which a covariate is said to be nearly confounded.
_INFLATED = 20
#: An inflation within this much of 1 is as good as an even spread.
_MIN_EXCESS = 0.1


def on_design(removed: Basis, kept: Basis, gram: Floats, rows_per_variable: float) -> list[Finding]:
    """The findings about the covariates themselves. `gram` is UᵀW U for the two bases, one after the other."""
    covariates = [*removed.covariates, *kept.covariates]
    findings = removed.notes()
    findings += _on_codes(covariates)
    findings += _on_confounding(removed, kept, gram, rows_per_variable)
    for covariate in covariates:
        findings += on_case(covariate.name, covariate.levels or ())
    return findings


def on_share_removed(covariates: Sequence[Covariate], squares_before: Floats, squares_after: Floats) -> Finding:
    """The note that says how much of the variables' variance went with these covariates."""
    varies = squares_before > 0
    share = np.mean(1 - squares_after[varies] / squares_before[varies]) if varies.any() else 0
    names = some([_with_levels(covariate) for covariate in covariates], 8)
    return note(
        "covariates", f"Removed the effect of {names}: on average {max(0, share):.1%} of a variable's variance."
    )


def on_wholly_explained(squares_before: Floats, after: Moments) -> list[Finding]:
    """A note on any variables that varied only with the covariates."""
    is_explained = (squares_before > 0) & (after.spread.squares == 0)
    if not is_explained.any():
        return []
    names = after.names(is_explained)
    return [note("wholly-explained", f"Wholly explained by the covariates, and so constant without them: {names}.")]


def _with_levels(covariate: Covariate) -> str:
    if covariate.levels:
        return f"{covariate.name!r} ({counted(len(covariate.levels), 'level')})"
    return repr(covariate.name)


def _on_codes(covariates: Sequence[Covariate]) -> list[Finding]:
    """A note on each numeric covariate whose numbers may be codes for groups."""
    notes = []
    for covariate in covariates:
        if covariate.levels is not None:
            continue
        n_codes = _count_codes(covariate.values)
        if 3 <= n_codes <= len(covariate.values) / 2:
            as_factor = f"factor({covariate.name})"
            remedy = f"name it as {as_factor!r}." if covariate.is_column else "pass them as categories."
            message = (
                f"{covariate.name!r} has {n_codes} whole values, and was fitted as one slope. If they are groups, "
            )
            notes.append(note("coded-covariate", message, remedy))
    return notes


def _count_codes(values: RowValues) -> int:
    """How many different values there are, if they are few and whole, and otherwise 0."""
    codes = np.zeros(0)
    for run in each_run(values):
        if (run != np.rint(run)).any():
            return 0
        codes = np.union1d(codes, run)
        if len(codes) > MAX_CODES:
            return 0
    return len(codes)


def _on_confounding(removed: Basis, kept: Basis, gram: Floats, rows_per_variable: float) -> list[Finding]:
    """A warning if the removed and the protected covariates are hard to tell apart. It raises if that is impossible.

    It goes by the first canonical correlation ρ between the two. An effect's variance is 1 / (1 − ρ²) times as large.
    """
    rank = len(removed.rows)
    overlap = gram[:rank, rank:]
    if not overlap.size:
        return []
    left, correlations, right = np.linalg.svd(overlap, full_matrices=False)
    correlation = correlations[0]
    unshared = 1 - correlation**2
    pair = f"{removed.behind(left[:, 0])} and the protected {kept.behind(right[0])}"
    if unshared < 1e-8:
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
    if unshared < 1 / _INFLATED:
        message = (
            f"{pair} are nearly confounded (correlation {correlation:.3f}), so the effect removed is poorly known. "
        )
        return [warning("confounded", message, stands_out)]
    # Among independent variables, that error makes a component of its own from an inflation of 1 + √(n/d).
    if 1 / unshared > 1 + max(_MIN_EXCESS, np.sqrt(rows_per_variable)):
        message = f"{pair} are spread unevenly over each other (correlation {correlation:.2f}). "
        return [warning("uneven", message, stands_out)]
    return []
