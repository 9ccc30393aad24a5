"""`missing="pairwise"`: each covariance from the rows that have both variables, as in R's `cov` and `cor`."""

from dataclasses import replace

import numpy as np

from pcakit._base import InputError, counted, in_bytes, option, option_value
from pcakit._diagnosis.gaps import without_correlation
from pcakit._findings import advise, note, warning
from pcakit._fit.stages.plan import Planned
from pcakit._fit.stages.solve import Solved
from pcakit._fit.variants.gaps.pairs import PairSums, pair_sums
from pcakit._prepare import Moments, Pipeline, adjust
from pcakit._solvers.explicit import solve_matrix, without_negative_part


def _sums(steps: Pipeline, moments: Moments) -> PairSums:
    memory, d = moments.reader.resources.memory, len(moments.columns)
    if (needed := 100 * d * d) > memory:
        raise InputError(
            option_value(missing="pairwise"),
            f" needs about {in_bytes(needed)} for {d:,} variables, and the memory budget is {in_bytes(memory)}. Raise ",
            option("memory"),
            ".",
            advise("Or use", missing="iterative"),
        )
    return pair_sums(adjust.leaving_gaps(steps).matrix(moments.reader, moments.deviation))


def solve_pairwise(planned: Planned) -> Solved:
    prepared = planned.prepared
    steps, moments, training = prepared.steps, prepared.moments, prepared.training
    weight, squares, products = _sums(steps, moments)
    varies = training.variance > 0
    counts = np.outer(varies, varies)
    scarcest = np.unravel_index(np.where(counts, weight, np.inf).argmin(), weight.shape)
    pair = " and ".join(repr(moments.reader.name(int(moments.columns[own]))) for own in dict.fromkeys(scarcest))
    fewest = weight[scarcest] / training.weight * moments.found.n_counted
    if weight[scarcest] <= training.ddof or (fewest < 1.5 and not training.weighted):
        found = f"{pair} are observed together in {counted(round(fewest), 'row')}, too few for a covariance."
        raise InputError(f"{found} Leave one of them out.", advise("Or use", missing="iterative"))
    weight = np.where(counts, weight, np.inf)
    if steps.scale_rule == "unit":  # a correlation has the deviations of its own rows too
        sizes = np.sqrt(squares * squares.T)
        matrix = counts * products / np.where(sizes > 0, sizes, np.inf)
        unknown = np.argwhere(np.triu(counts & (sizes == 0), 1))
    else:
        unknown = np.zeros((0, 2), np.intp)
        matrix = products / (weight - training.ddof)
    notes = [
        note(
            "gaps",
            f"Each covariance comes from the rows that have both variables: {fewest:,.0f} at the fewest, for {pair}. "
            f"For the scores, {counted(training.n_gaps, 'missing value')} will be estimated from the rest of the row.",
        )
    ]
    if len(unknown):
        notes.append(warning("no-correlation", without_correlation(unknown, moments), " It was taken as 0."))
    matrix, negative = without_negative_part(matrix / 2 + matrix.T / 2)
    if len(negative):
        notes.append(
            note(
                "indefinite",
                "The pairwise matrix was not positive semidefinite. Its "
                f"{counted(len(negative), 'negative eigenvalue')}, down to {negative.min():.2g}, became 0, which adds "
                f"{-negative.sum() / training.variance.sum():.1%} to the total variance and changes no other "
                "component.",
            )
        )
    # The mean squared error of the covariances is that of the harmonic mean of their sizes.
    pairs = counts & ~np.eye(len(counts), dtype=bool) if varies.sum() > 1 else counts
    thinning = float(np.mean(training.weight / weight[pairs]))
    training = replace(training, variance=matrix.diagonal() * varies, weight_squares=training.weight_squares * thinning)
    prepared = prepared._replace(
        moments=moments._replace(notes=(*notes, *moments.notes)),
        training=training,
        total_variance=float(training.variance.sum()),
    )
    # The pairwise matrix may have a higher rank than the rows allow.
    solution = solve_matrix(matrix, replace(planned.goal, count=planned.wanted), moments.reader.resources.workers)
    return Solved(planned._replace(prepared=prepared), solution, solution.matrix)
