"""`missing="pairwise"`: each covariance from the rows that have both variables, as in R's `cov` and `cor`."""

from dataclasses import replace

import numpy as np

from pcakit._base import Array, Floats, InputError, counted, in_bytes, option, option_value
from pcakit._diagnosis.gaps import without_correlation
from pcakit._findings import Finding, advise, note, warning
from pcakit._fit.stages.plan import Planned
from pcakit._fit.stages.prepare import Prepared
from pcakit._fit.stages.solve import Solved
from pcakit._fit.variants.gaps.pairs import PairSums, pair_sums
from pcakit._prepare import Moments, Pipeline, adjust
from pcakit._solvers.explicit import solve_matrix, without_negative_part

#: Bytes for each entry of the matrix, over all its copies.
_ENTRY_BYTES = 100


def solve_pairwise(planned: Planned) -> Solved:
    """Solves the matrix of pairwise covariances, or of correlations, without its negative eigenvalues."""
    prepared = planned.prepared
    steps, moments, training = prepared.steps, prepared.moments, prepared.training
    sums = _sums(steps, moments)
    varies = training.variance > 0
    both_vary = np.outer(varies, varies)
    pair_weight = np.where(both_vary, sums.weight, np.inf)
    notes = [_on_scarcest_pair(prepared, sums.weight, both_vary)]

    if steps.scale_rule == "unit":  # a correlation has the deviations of its own rows too
        sizes = np.sqrt(sums.squares * sums.squares.T)
        matrix = both_vary * sums.products / np.where(sizes > 0, sizes, np.inf)
        matrix *= np.outer(steps.weight_roots, steps.weight_roots)
        unknown = np.argwhere(np.triu(both_vary & (sizes == 0), 1))
        if len(unknown):
            notes.append(warning("no-correlation", without_correlation(unknown, moments), " It was taken as 0."))
    else:
        matrix = sums.products / (pair_weight - training.ddof)
    matrix, negative = without_negative_part(matrix / 2 + matrix.T / 2)
    if len(negative):
        notes.append(_on_negative_part(negative, training.variance.sum()))

    # The mean squared error of the covariances is that of the harmonic mean of their sizes.
    is_pair = both_vary & ~np.eye(len(varies), dtype=bool) if varies.sum() > 1 else both_vary
    thinning = float(np.mean(training.weight / pair_weight[is_pair]))
    training = replace(training, variance=matrix.diagonal() * varies, weight_squares=training.weight_squares * thinning)
    prepared = prepared._replace(
        moments=moments._replace(notes=(*notes, *moments.notes)),
        training=training,
        total_variance=float(training.variance.sum()),
    )
    goal = replace(planned.goal, count=planned.wanted)  # the matrix may have a higher rank than the rows allow
    solution = solve_matrix(matrix, goal, moments.reader.resources.workers)
    return Solved(planned._replace(prepared=prepared), solution, solution.matrix)


def _sums(steps: Pipeline, moments: Moments) -> PairSums:
    """The sums over each pair's rows, in one pass. It is refused if they would not fit in the memory budget."""
    memory = moments.reader.resources.memory
    d = len(moments.columns)
    needed = _ENTRY_BYTES * d * d
    if needed > memory:
        raise InputError(
            option_value(missing="pairwise"),
            f" needs about {in_bytes(needed)} for {d:,} variables, and the memory budget is {in_bytes(memory)}. Raise ",
            option("memory"),
            ".",
            advise("Or use", missing="iterative"),
        )
    return pair_sums(adjust.leaving_gaps(steps).matrix(moments.reader, moments.deviation))


def _on_scarcest_pair(prepared: Prepared, weight: Floats, both_vary: Array) -> Finding:
    """A note that names the variables that share the fewest rows. It refuses too few for a covariance."""
    moments, training = prepared.moments, prepared.training
    scarcest = np.unravel_index(np.where(both_vary, weight, np.inf).argmin(), weight.shape)
    names = [moments.reader.name(int(moments.columns[variable])) for variable in dict.fromkeys(scarcest)]
    pair = " and ".join(map(repr, names))
    n_shared = weight[scarcest] / training.weight * moments.survey.n_counted
    if weight[scarcest] <= training.ddof or (n_shared < 1.5 and not training.weighted):
        raise InputError(
            f"{pair} are observed together in {counted(round(n_shared), 'row')}, too few for a covariance. "
            "Leave one of them out.",
            advise("Or use", missing="iterative"),
        )
    return note(
        "gaps",
        f"Each covariance comes from the rows that have both variables: {n_shared:,.0f} at the fewest, for {pair}. "
        f"For the scores, {counted(training.n_gaps, 'missing value')} will be estimated from the rest of the row.",
    )


def _on_negative_part(negative: Floats, total_variance: float) -> Finding:
    return note(
        "indefinite",
        f"The pairwise matrix was not positive semidefinite. Its {counted(len(negative), 'negative eigenvalue')}, "
        f"down to {negative.min():.2g}, became 0, which adds {-negative.sum() / total_variance:.1%} to the total "
        "variance and changes no other component.",
    )
