"""From a solution to a model's numbers: null components, signs, and the verdict on accuracy."""

from typing import Any

import numpy as np

from pcakit._base import (
    Floats,
    Message,
    cached_rows,
    counted,
    option_name,
    option_value,
)
from pcakit._findings import warning
from pcakit._findings.finding import INACCURATE
from pcakit._job.outcome import Answer
from pcakit._model import Accuracy, Training
from pcakit._prepare import Pipeline
from pcakit._solvers import Count, Goal, Solution
from pcakit._solvers.evidence import NOISE, UNRESOLVED
from pcakit._solvers.goal import PROMISED_SHARE
from pcakit._solvers.linalg import lead_signs, orthonormal
from pcakit._solvers.tail import NO_TAIL


def answer_of(
    solution: Solution,
    goal: Goal,
    wanted: Count,
    steps: Pipeline,
    training: Training,
    data_roundoff: float,
    n_passes: int,
) -> Answer:
    """The components wanted, padded with null ones where the solution has fewer."""
    count = wanted.most if wanted.share is None else max(1, len(solution.values))
    values, vectors = solution.values.copy(), solution.vectors
    residuals, notes = np.zeros(0), []
    if len(values):
        residuals = solution.residuals / goal.yardstick(values)
        if values[-1] <= (ceiling := min(PROMISED_SHARE, goal.tol * goal.floor / 4) * values[0]):
            null = _null_components(solution, ceiling, steps, training, data_roundoff)
            residuals[null] += values[null] / goal.yardstick(values)[null]
            values[null] = 0
        if not goal.is_met(solution) or solution.cut_short:
            notes.append(warning(INACCURATE, _shortfall(solution, goal, n_passes)))
    constant = training.variance == 0
    if constant.any() and vectors[:, constant].any():
        vectors = orthonormal(np.where(constant & (values > 0)[:, None], 0, vectors))
    if count > len(values):
        vectors = _padded(vectors, count, np.flatnonzero(constant))
        floor = max(residuals.max(), NOISE / goal.floor) if len(values) else 0
        residuals = np.pad(residuals, (0, count - len(values)), constant_values=floor)
        values = np.pad(values, (0, count - len(values)))
    accuracy = Accuracy(residuals, goal.tol, not notes, solution.solver, n_passes)
    # Beyond a null component, or below the rounding of the sums, the tail is only noise.
    has_tail = (
        values[-1] > 0
        and len(solution.tail.values) > 0
        and solution.tail.values[0] > (UNRESOLVED if solution.solver == "svd" else 4 * NOISE) * values[0]
    )
    tail, of_rows = solution.tail if has_tail else NO_TAIL, solution.of_rows if values[-1] > 0 else None
    components, signs = _with_positive_lead(vectors)
    of_rows = of_rows and of_rows._replace(along=of_rows.along * signs)
    return Answer(
        components=components,
        shares=values,
        accuracy=accuracy,
        findings=notes,
        tail=tail,
        of_rows=of_rows,
        row_vectors=solution.row_vectors,
    )


def _null_components(
    solution: Solution, ceiling: float, steps: Pipeline, training: Training, data_roundoff: float
) -> Any:
    """Those whose variance is only the rounding of the stored data, or of the solver."""
    values = solution.values
    size = np.hypot(steps.fill_values, training.deviation) / steps.divisors
    cell_error = np.where(training.variance > 0, 8 * data_roundoff * size, 0) / np.sqrt(training.variance.sum())
    noise = solution.vectors**2 @ cell_error**2
    noise += 100 * UNRESOLVED * values[0] if solution.resolved else solution.value_errors
    is_noise = values <= np.minimum(noise, ceiling)
    return np.logical_and.accumulate(is_noise[::-1])[::-1]  # so that the variances still descend


def _padded(vectors: Floats, count: int, constant_columns: Any) -> Floats:
    """More unit vectors, normal to the others: the axes of constant columns first."""
    extra = np.random.default_rng(0).standard_normal((count - len(vectors), vectors.shape[1]))
    axes = constant_columns[: len(extra)]
    extra[: len(axes)] = 0
    extra[np.arange(len(axes)), axes] = 1
    return np.vstack([vectors, orthonormal(np.vstack([vectors, extra]))[len(vectors) :]])


def _with_positive_lead(vectors: Floats) -> tuple[Floats, Floats]:
    """And the signs that they were multiplied by."""
    signed, signs = np.empty(vectors.shape), np.empty(len(vectors))
    for strip in cached_rows(vectors):
        rows, out = vectors[strip], signed[strip]
        signs[strip] = lead_signs(rows)
        np.multiply(rows, signs[strip, None], out=out)
        out += 0.0  # which turns −0 into 0
    return signed, signs


def _shortfall(solution: Solution, goal: Goal, n_passes: int) -> str:
    errors = goal.errors(solution)
    met = int((errors <= goal.tol).sum())
    passes = counted(n_passes, "pass")
    tol, raise_passes = option_value(tol=goal.tol), "Raise " + option_name("max_passes")
    if met == len(errors):
        return Message(
            f"The fit stopped after {passes}, before it could rule out more copies of a repeated variance or settle "
            "every component to ",
            tol,
            f" (worst residual {errors.max():.1e}). ",
            raise_passes,
            ".",
        )
    remedy = "Loosen " + option_name("tol") + ", or keep fewer components."
    if solution.cut_short or n_passes + 3 > goal.max_passes:
        remedy = raise_passes + " or loosen " + option_name("tol") + "."
    worst = f"worst residual or error of a variance {errors.max():.1e}"
    return Message(f"{met} of {counted(len(errors), 'component')} met ", tol, f" in {passes} ({worst}). ", remedy)
