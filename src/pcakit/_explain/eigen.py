"""The middle steps: from the covariance matrix to its eigenvalues and eigenvectors."""

import math
from collections.abc import Iterator

import numpy as np

from pcakit._base import Array, Floats, counted
from pcakit._explain.case import Case
from pcakit._explain.document import Block, Check, Formula, Prose, grid
from pcakit._explain.elimination import (
    by_cross_product,
    by_elimination,
    by_power_method,
    minors,
    polynomial,
    worked_determinant,
)
from pcakit._explain.notation import (
    column,
    combination,
    coordinates,
    factor,
    indexed,
    number,
    percent,
    products,
    simplest,
    snapped,
    whole_direction,
)
from pcakit._model import component_names
from pcakit._solvers.goal import PROMISED_SHARE

SHOWN_COMPONENTS = 6


def tied(values: Floats, position: int) -> Array:
    """Which eigenvalues equal this one."""
    return np.asarray(np.abs(values - values[position]) <= 1e-9 * values[position])


def eigenvalues(case: Case) -> Iterator[Block]:
    s, d, model = case.covariance, case.d, case.model
    values, total = model.explained_variance, model.total_variance
    yield Prose(
        "Along a unit vector u the data have variance uᵀSu. It is greatest along an eigenvector of S: a direction v "
        "that S only stretches, S v = λ v. The stretch λ, its eigenvalue, is the variance along v. Such a v exists "
        "only where det(S − λI) = 0, the characteristic equation."
    )
    # The determinant is of the order of the trace to the power d, which must be within the range of a float.
    whole = s if s is not None and len(s) == d and abs(math.log10(total)) * d < 290 else None
    if whole is None:
        yield Formula([f"trace S = the sum of the variances = {number(total)}"])
    else:
        yield Formula(list(_characteristic(whole)))
    if whole is not None and d > 2:
        yield from worked_determinant(case, whole)
        yield from polynomial(case, whole)
    if whole is None:
        yield Prose(f"The equation has degree {d:,}, and its roots are found numerically.")
    roots = [f"{indexed('λ', i)} = {number(value)}" for i, value in enumerate(values[:SHOWN_COMPONENTS])]
    yield Formula([",  ".join(roots + ["…"] * (d > len(roots)))])
    if whole is not None and d > 1:
        every, tol = np.pad(values, (0, d - len(values))), model.accuracy.tol
        trace, determinant = whole.trace(), minors(whole, d)
        claim, holds = f"the eigenvalues add up to the trace, {number(trace)}", abs(every.sum() - trace) <= tol * trace
        # An eigenvalue lost in the rounding of the largest cannot be expected to give the product.
        if determinant == 0 or every[-1] > PROMISED_SHARE * every[0]:
            claim += f", and multiply to the determinant, {number(determinant)}"
            holds &= abs(every.prod() - determinant) <= d * tol * whole.diagonal().prod()
        yield Check(f"{claim}.", holds)
    if values[-1] == 0:
        rank = int(np.count_nonzero(values))
        flat = {1: "on a line", 2: "in a plane"}.get(rank, f"in {rank} dimensions")
        yield Prose(f"An eigenvalue of 0 is a direction with no variance: to within rounding, the points lie {flat}.")


def _characteristic(s: Floats) -> Iterator[str]:
    d = len(s)
    trace, determinant = s.trace(), minors(s, d)
    if d > 1:
        yield f"trace S = {' + '.join(map(number, s.diagonal()))} = {number(trace)}"
    if d == 2:
        (a, b), (_, c) = s
        yield f"det S = {number(a)} × {number(c)} − {factor(b)} × {factor(b)} = {number(determinant)}"
        yield f"det(S − λI) = ({number(a)} − λ)({number(c)} − λ) − {factor(b)} × {factor(b)}"
        yield f"{combination([1, -trace, determinant], ['λ²', 'λ', ''])} = 0"
        # trace² − 4 det, in the form that does not cancel.
        discriminant = float(snapped(a - c, trace)) ** 2 + 4 * b * b
        # With the figures that it takes for the smaller root to survive the subtraction.
        yield f"λ = ({number(trace, determinant / trace)} ± √{number(discriminant, 4 * determinant)}) / 2"
    elif d == 1:
        yield f"{combination([1, -trace], ['λ', ''])} = 0"


def eigenvectors(case: Case) -> Iterator[Block]:
    model, d = case.model, case.d
    values, vectors = model.explained_variance, model.components
    names = component_names(min(len(values), SHOWN_COMPONENTS))
    yield Prose(
        "For each λ, solve (S − λI) v = 0 and give v length 1. These are the principal components. Since −v would do "
        "as well, the sign is chosen to make the largest entry positive."
    )
    if d <= 3:
        yield from (Formula(list(_solved(case, i))) for i in range(len(values)))
    else:
        if case.covariance is not None and len(case.covariance) == d:
            yield from by_elimination(case, case.covariance)
        elif case.root is not None:
            yield from by_power_method(case, case.root)
        entries = (column(vector[: len(case.names)].round(4)) for vector in vectors[: len(names)])
        yield grid("V", case.names, names, entries, (d, d))
    for i in range(len(names)):
        same = np.flatnonzero(tied(values, i))
        if len(same) > 1 and same[0] == i and values[i] > 0:
            yield Prose(
                f"PC{i + 1} {'and' if len(same) == 2 else 'to'} PC{same[-1] + 1} are tied: every direction that they "
                f"span has variance {number(values[i])}, so any perpendicular ones among those would do as well."
            )
    if case.root is not None and (case.sample or d <= 3):
        error = np.abs(vectors @ case.root.T @ case.root - values[:, None] * vectors).max()
        yield Check("S v = λ v for every component.", error <= model.accuracy.tol * values[0])
    if len(values) > 1:
        yield Prose("S is symmetric, so its eigenvectors can be taken at right angles: their dot products are 0.")
        if d <= 3:
            first, second = simplest(vectors[0]), simplest(vectors[1])
            dot = number(float(snapped(first @ second, 1e3)))
            yield Formula([f"{coordinates(first)} · {coordinates(second)} = {products(first, second)} = {dot}"])
        error = np.abs(vectors @ vectors.T - np.eye(len(values))).max()
        yield Check("the components are perpendicular, and of length 1.", error <= 1e-9)


def _solved(case: Case, i: int) -> Iterator[str]:
    s, value, vector = case.covariance, case.model.explained_variance[i], case.model.components[i]
    direction, unit, whole = simplest(vector), coordinates(snapped(vector, 1)), whole_direction(vector)
    yield f"PC{i + 1}: {indexed('λ', i)} = {number(value)}, along {coordinates(direction)}"
    if s is not None and case.d == 2:
        # The two rows of S − λI say the same, but one may be zero, or mostly rounding.
        rows = snapped(s - value * np.eye(2), s.trace())
        if rows.any():
            row = rows[0] if np.abs(rows[0]).max() > 1e-3 * np.abs(rows).max() else rows[1]
            yield f"for v = (a, b), a row of S − λI gives {combination(row, ['a', 'b'])} = 0"
    if s is not None and case.d == 3:
        yield from by_cross_product(s, value, vector)
    if s is not None:
        image = coordinates(snapped(s @ direction, np.abs(s) @ np.abs(direction)))
        yield f"S {coordinates(direction)} = {image} = {number(value)} × {coordinates(direction)}"
    if whole is not None and (square := int(whole @ whole)) > 1:
        length = math.isqrt(square) if math.isqrt(square) ** 2 == square else f"√{square}"
        yield f"{indexed('v', i)} = {coordinates(whole)} / {length} = {unit}"
    else:
        yield f"{indexed('v', i)} = {unit}"


def shares(case: Case) -> Iterator[Block]:
    model = case.model
    values, ratios = model.explained_variance[:SHOWN_COMPONENTS], model.explained_variance_ratio
    yield Prose("The trace is the total variance, and each component explains the share λ / trace of it.")
    yield Formula([f"PC1: {number(values[0])} / {number(model.total_variance)} = {percent(ratios[0])}"])
    shown = ratios[: len(values)]
    columns = [list(map(number, values)), list(map(percent, shown)), list(map(percent, shown.cumsum()))]
    yield grid("", component_names(len(values)), ["variance", "share", "cumulative"], columns, (case.d, 3))
    kept = percent(ratios[: case.k].sum())
    yield Prose(f"From here on we keep {counted(case.k, 'component')}, with {kept} of the variance.")
