"""From a solution to a model's numbers: null components, signs, and the verdict on accuracy."""

import numpy as np

from pcakit._base import Array, Floats, Message, Positions, Workers, counted, option_name, option_value
from pcakit._base.arithmetic import has_any
from pcakit._base.sharing import ALONE
from pcakit._findings import warning
from pcakit._findings.finding import INACCURATE
from pcakit._job.outcome import Answer
from pcakit._model import Accuracy, Training
from pcakit._prepare import Pipeline
from pcakit._solvers import Count, Goal, Solution
from pcakit._solvers.evidence import NOISE, UNRESOLVED
from pcakit._solvers.goal import PROMISED_SHARE
from pcakit._solvers.linalg import orthonormal, with_positive_lead
from pcakit._solvers.tail import NO_TAIL, Tail


def answer_of(
    solution: Solution,
    goal: Goal,
    wanted: Count,
    steps: Pipeline,
    training: Training,
    data_roundoff: float,
    n_passes: int,
    workers: Workers = ALONE,
) -> Answer:
    """The components wanted, padded with null ones where the solution has fewer."""
    count = wanted.max_count if wanted.share is None else max(1, len(solution.values))
    values = solution.values.copy()
    residuals = np.zeros(0)
    findings = []
    if len(values):
        residuals = solution.residuals / goal.yardstick(values)
        null_ceiling = min(PROMISED_SHARE, goal.tol * goal.floor / 4) * values[0]
        if values[-1] <= null_ceiling:
            is_null = _null_components(solution, null_ceiling, steps, training, data_roundoff)
            residuals[is_null] += values[is_null] / goal.yardstick(values)[is_null]
            values[is_null] = 0
        if not goal.is_met(solution) or solution.cut_short:
            findings.append(warning(INACCURATE, _shortfall(solution, goal, n_passes)))

    # A constant variable has no part in a component that has any variance.
    vectors = solution.vectors
    is_constant = training.variance == 0
    if has_any(is_constant):
        vectors = _without_constants(vectors, is_constant & (values > 0)[:, None])

    n_lacking = count - len(values)
    if n_lacking > 0:
        vectors = _padded(vectors, count, np.flatnonzero(is_constant))
        null_residual = max(residuals.max(), NOISE / goal.floor) if len(values) else 0
        residuals = np.pad(residuals, (0, n_lacking), constant_values=null_residual)
        values = np.pad(values, (0, n_lacking))

    components, signs = with_positive_lead(vectors, workers)
    row_sizes = None
    if values[-1] > 0 and solution.of_rows is not None:
        row_sizes = solution.of_rows._replace(along=solution.of_rows.along * signs)
    accuracy = Accuracy(
        residuals=residuals, tol=goal.tol, converged=not findings, solver=solution.solver, n_passes=n_passes
    )
    return Answer(
        components=components,
        shares=values,
        accuracy=accuracy,
        findings=findings,
        tail=_tail(solution, values),
        of_rows=row_sizes,
        row_vectors=solution.row_vectors,
    )


def _without_constants(vectors: Floats, is_stray: Array) -> Floats:
    """The orthonormal vectors with 0 for the marked entries."""
    cleared = np.where(is_stray, 0, vectors)
    strays = vectors[is_stray]
    # If every vector is cleared, their products change by no more than the sum of these squares.
    is_negligible = is_stray[-1:].any() and strays.dot(strays) < NOISE / 100
    return cleared if is_negligible or not strays.any() else orthonormal(cleared)


def _tail(solution: Solution, values: Floats) -> Tail:
    """The discarded variances. Beyond a null component, or below the rounding of the sums, they are only noise."""
    tail = solution.tail
    noise = (UNRESOLVED if solution.solver == "svd" else 4 * NOISE) * values[0]
    is_real = values[-1] > 0 and len(tail.values) > 0 and tail.values[0] > noise
    return tail if is_real else NO_TAIL


def _null_components(
    solution: Solution, ceiling: float, steps: Pipeline, training: Training, data_roundoff: float
) -> Array:
    """A mask of the components whose variance is only the rounding of the stored data, or of the solver."""
    values = solution.values
    cell_size = np.hypot(steps.fill_values, training.deviation) / steps.divisors
    cell_error = np.where(training.variance > 0, 8 * data_roundoff * cell_size, 0) / np.sqrt(training.variance.sum())
    noise = solution.vectors**2 @ cell_error**2
    noise += 100 * UNRESOLVED * values[0] if solution.resolved else solution.value_errors
    is_noise = values <= np.minimum(noise, ceiling)
    return np.logical_and.accumulate(is_noise[::-1])[::-1]  # so that the variances still descend


def _padded(vectors: Floats, count: int, constant_columns: Positions) -> Floats:
    """The vectors, made up to `count` with unit vectors normal to them. The axes of constant columns come first."""
    n_vectors, d = vectors.shape
    extra = np.random.default_rng(0).standard_normal((count - n_vectors, d))
    is_free = ~vectors[:, constant_columns].any(axis=0)
    axes = constant_columns[is_free][: len(extra)]
    extra[: len(axes)] = 0
    extra[np.arange(len(axes)), axes] = 1
    for _ in range(2):  # the second round takes out what rounding left
        extra = orthonormal(extra - (extra @ vectors.T) @ vectors)
    return np.vstack([vectors, extra])


def _shortfall(solution: Solution, goal: Goal, n_passes: int) -> str:
    """Says how far the solution is from its goal, and what to try."""
    errors = goal.errors(solution)
    n_met = int((errors <= goal.tol).sum())
    passes = counted(n_passes, "pass")
    tol = option_value(tol=goal.tol)
    raise_passes = "Raise " + option_name("max_passes")
    if n_met == len(errors):
        return Message(
            f"The fit stopped after {passes}, before it could rule out more copies of a repeated variance or settle "
            "every component to ",
            tol,
            f" (worst residual {errors.max():.1e}). ",
            raise_passes,
            ".",
        )
    if solution.cut_short or n_passes + 3 > goal.max_passes:
        remedy = raise_passes + " or loosen " + option_name("tol") + "."
    else:
        remedy = "Loosen " + option_name("tol") + ", or keep fewer components."
    worst = f"worst residual or error of a variance {errors.max():.1e}"
    return Message(f"{n_met} of {counted(len(errors), 'component')} met ", tol, f" in {passes} ({worst}). ", remedy)
