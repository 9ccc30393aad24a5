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
    numbers,
    percent,
    products,
    simplest,
    snapped,
    whole_direction,
    with_dots,
)
from pcakit._model import component_names
from pcakit._solvers.goal import PROMISED_SHARE

SHOWN_COMPONENTS = 6
#: Eigenvalues that differ by no more than this share are tied.
_TIED_SHARE = 1e-9
#: The largest power of ten, either way, that a determinant may have. A float holds up to 308.
_MAX_EXPONENT = 290
#: Up to so many variables, every eigenvector is worked out.
_FULLY_WORKED_ORDER = 3


def tied(values: Floats, position: int) -> Array:
    """A mask of the eigenvalues that equal the one at this position."""
    return np.asarray(np.abs(values - values[position]) <= _TIED_SHARE * values[position])


def eigenvalues(case: Case) -> Iterator[Block]:
    """The step that solves the characteristic equation."""
    d = case.d
    values = case.result.explained_variance
    yield Prose(
        "Along a unit vector u the data have variance uᵀSu. It is greatest along an eigenvector of S: a direction v "
        "that S only stretches, S v = λ v. The stretch λ, its eigenvalue, is the variance along v. Such a v exists "
        "only where det(S − λI) = 0, the characteristic equation."
    )
    s = _workable_covariance(case)
    if s is None:
        yield Formula([f"trace S = the sum of the variances = {number(case.result.total_variance)}"])
        yield Prose(f"The equation has degree {d:,}, and its roots are found numerically.")
    else:
        yield Formula(list(_characteristic(s)))
        if d > 2:
            yield from worked_determinant(case, s)
            yield from polynomial(case, s)
    roots = [f"{indexed('λ', i)} = {number(value)}" for i, value in enumerate(values[:SHOWN_COMPONENTS])]
    yield Formula([",  ".join(with_dots(roots, total=d))])
    if s is not None and d > 1:
        yield _check_trace_and_determinant(case, s)
    if values[-1] == 0:
        rank = int(np.count_nonzero(values))
        where = {1: "on a line", 2: "in a plane"}.get(rank, f"in {rank} dimensions")
        yield Prose(f"An eigenvalue of 0 is a direction with no variance: to within rounding, the points lie {where}.")


def _workable_covariance(case: Case) -> Floats | None:
    """S, if all of it is shown and its determinant can be worked out."""
    if case.covariance is None or len(case.covariance) != case.d:
        return None
    # The determinant is of the order of the trace to the power d, which must be within the range of a float.
    exponent = abs(math.log10(case.result.total_variance)) * case.d
    return case.covariance if exponent < _MAX_EXPONENT else None


def _characteristic(s: Floats) -> Iterator[str]:
    """The lines that give the trace, and for one or two variables the characteristic equation too."""
    d = len(s)
    trace = s.trace()
    if d == 1:
        yield f"{combination([1, -trace], ['λ', ''])} = 0"
        return
    yield f"trace S = {' + '.join(numbers(s.diagonal()))} = {number(trace)}"
    if d > 2:
        return
    (a, b), (_, c) = s
    determinant = minors(s, size=2)
    yield f"det S = {number(a)} × {number(c)} − {factor(b)} × {factor(b)} = {number(determinant)}"
    yield f"det(S − λI) = ({number(a)} − λ)({number(c)} − λ) − {factor(b)} × {factor(b)}"
    yield f"{combination([1, -trace, determinant], ['λ²', 'λ', ''])} = 0"
    # trace² − 4 det, in the form that does not cancel.
    discriminant = float(snapped(a - c, trace)) ** 2 + 4 * b * b
    # With the figures that it takes for the smaller root to survive the subtraction.
    yield f"λ = ({number(trace, spread=determinant / trace)} ± √{number(discriminant, spread=4 * determinant)}) / 2"


def _check_trace_and_determinant(case: Case, s: Floats) -> Check:
    """Tests that the eigenvalues add up to the trace of S, and multiply to its determinant."""
    d = case.d
    tol = case.result.accuracy.tol
    values = np.pad(case.result.explained_variance, (0, d - case.result.n_components))
    trace = s.trace()
    determinant = minors(s, size=d)
    claim = f"the eigenvalues add up to the trace, {number(trace)}"
    holds = abs(values.sum() - trace) <= tol * trace
    # An eigenvalue lost in the rounding of the largest cannot be expected to give the product.
    if determinant == 0 or values[-1] > PROMISED_SHARE * values[0]:
        claim += f", and multiply to the determinant, {number(determinant)}"
        holds &= abs(values.prod() - determinant) <= d * tol * s.diagonal().prod()
    return Check(f"{claim}.", holds)


def eigenvectors(case: Case) -> Iterator[Block]:
    """The step that finds the components, and checks them."""
    values = case.result.explained_variance
    vectors = case.result.components
    is_fully_worked = case.d <= _FULLY_WORKED_ORDER
    yield Prose(
        "For each λ, solve (S − λI) v = 0 and give v length 1. These are the principal components. Since −v would do "
        "as well, the sign is chosen to make the largest entry positive."
    )
    if is_fully_worked:
        for position in range(len(values)):
            yield Formula(list(_worked_eigenvector(case, position)))
    else:
        yield from _first_worked_and_rest_listed(case)
    yield from _ties(values)
    if case.root is not None and (case.sample or is_fully_worked):
        error = np.abs(vectors @ case.root.T @ case.root - values[:, None] * vectors).max()
        yield Check("S v = λ v for every component.", holds=error <= case.result.accuracy.tol * values[0])
    if len(values) > 1:
        yield Prose("S is symmetric, so its eigenvectors can be taken at right angles: their dot products are 0.")
        if is_fully_worked:
            yield _worked_dot_product(simplest(vectors[0]), simplest(vectors[1]))
        error = np.abs(vectors @ vectors.T - np.eye(len(values))).max()
        yield Check("the components are perpendicular, and of length 1.", holds=error <= 1e-9)


def _worked_eigenvector(case: Case, position: int) -> Iterator[str]:
    """The lines that find one component of up to three variables."""
    s = case.covariance
    value = case.result.explained_variance[position]
    vector = case.result.components[position]
    direction = simplest(vector)
    along = coordinates(direction)
    yield f"PC{position + 1}: {indexed('λ', position)} = {number(value)}, along {along}"
    if s is not None:
        if case.d == 2:
            yield from _by_one_row(s, value)
        elif case.d == 3:
            yield from by_cross_product(s, value, vector)
        image = snapped(s @ direction, np.abs(s) @ np.abs(direction))
        yield f"S {along} = {coordinates(image)} = {number(value)} × {along}"
    yield f"{indexed('v', position)} = {_at_unit_length(vector)}"


def _by_one_row(s: Floats, value: float) -> Iterator[str]:
    """The one equation that gives an eigenvector of two variables. There is none if both eigenvalues are equal."""
    rows = snapped(s - value * np.eye(2), s.trace())
    if not rows.any():
        return
    # The two rows of S − λI say the same, but one may be zero, or mostly rounding.
    is_first_sound = np.abs(rows[0]).max() > 1e-3 * np.abs(rows).max()
    row = rows[0] if is_first_sound else rows[1]
    yield f"for v = (a, b), a row of S − λI gives {combination(row, ['a', 'b'])} = 0"


def _at_unit_length(vector: Floats) -> str:
    """A unit vector in decimals, after its exact form if it has one: (2, 1) / √5 = (0.8944, 0.4472)."""
    in_decimals = coordinates(snapped(vector, 1))
    whole = whole_direction(vector)
    if whole is None:
        return in_decimals
    squared_length = int(whole @ whole)
    if squared_length <= 1:
        return in_decimals
    root = math.isqrt(squared_length)
    length = str(root) if root**2 == squared_length else f"√{squared_length}"
    return f"{coordinates(whole)} / {length} = {in_decimals}"


def _first_worked_and_rest_listed(case: Case) -> Iterator[Block]:
    """For four or more variables: the first component worked out, if S is known, and then the matrix V."""
    if case.covariance is not None and len(case.covariance) == case.d:
        yield from by_elimination(case, case.covariance)
    elif case.root is not None:
        yield from by_power_method(case, case.root)
    shown = case.result.components[:SHOWN_COMPONENTS, : len(case.names)]
    columns = [column(vector.round(4)) for vector in shown]
    header = component_names(len(shown))
    yield grid(columns, symbol="V", row_names=case.names, header=header, whole_shape=(case.d, case.d))


def _ties(values: Floats) -> Iterator[Block]:
    """A paragraph for each run of equal eigenvalues above 0 that starts among those shown."""
    for position in range(min(len(values), SHOWN_COMPONENTS)):
        equal = np.flatnonzero(tied(values, position))
        starts_a_tie = len(equal) > 1 and equal[0] == position
        if starts_a_tie and values[position] > 0:
            link = "and" if len(equal) == 2 else "to"
            yield Prose(
                f"PC{position + 1} {link} PC{equal[-1] + 1} are tied: every direction that they span has variance "
                f"{number(values[position])}, so any perpendicular ones among those would do as well."
            )


def _worked_dot_product(first: Floats, second: Floats) -> Formula:
    dot = float(snapped(first @ second, 1e3))
    return Formula([f"{coordinates(first)} · {coordinates(second)} = {products(first, second)} = {number(dot)}"])


def shares(case: Case) -> Iterator[Block]:
    """The step that gives each component's share of the variance."""
    values = case.result.explained_variance[:SHOWN_COMPONENTS]
    ratios = case.result.explained_variance_ratio
    shown_ratios = ratios[:SHOWN_COMPONENTS]
    yield Prose("The trace is the total variance, and each component explains the share λ / trace of it.")
    yield Formula([f"PC1: {number(values[0])} / {number(case.result.total_variance)} = {percent(ratios[0])}"])
    yield grid(
        [numbers(values), list(map(percent, shown_ratios)), list(map(percent, shown_ratios.cumsum()))],
        row_names=component_names(len(values)),
        header=["variance", "share", "cumulative"],
        whole_shape=(case.d, 3),
    )
    kept_share = percent(ratios[: case.k].sum())
    yield Prose(f"From here on we keep {counted(case.k, 'component')}, with {kept_share} of the variance.")
