"""The determinant and the eigenvectors of a matrix of order 3 or more, worked as by hand."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from pcakit._base import Floats
from pcakit._explain.case import Case
from pcakit._explain.document import Block, Check, Formula, Grid, Prose, grid
from pcakit._explain.notation import combination, coordinates, factor, number, numbers, simplest, snapped

#: The unknown entries of an eigenvector.
_LETTERS = "abcdef"
_POWERS = ["", "λ", "λ²", "λ³", "λ⁴", "λ⁵", "λ⁶"]
#: The steps of the power method that are written down.
_STEPS_SHOWN = (1, 2, 3, 5, 10, 20, 50, 100)
#: Two directions are the same if the cosine of their angle is above this.
_PARALLEL = 1 - 1e-6


def minors(s: Floats, size: int) -> float:
    """The sum of the principal minors of this size: up to sign, a coefficient of the characteristic polynomial."""
    blocks = (s[np.ix_(chosen, chosen)] for chosen in combinations(range(len(s)), size))
    return sum(float(snapped(np.linalg.det(block), block.diagonal().prod())) for block in blocks)


def _two_by_two(block: Floats) -> tuple[str, float]:
    """The determinant of a 2 × 2 block, written out as in "5 × 2 − 2 × 2 = 6", and its value."""
    (a, b), (c, d) = block
    value = float(snapped(a * d - b * c, abs(a * d)))
    return f"{factor(a)} × {factor(d)} − {factor(b)} × {factor(c)} = {number(value)}", value


def _square_grid(symbol: str, case: Case, matrix: Floats) -> Grid:
    """A matrix with a row and a column for each variable."""
    return grid(map(numbers, matrix.T), symbol=symbol, row_names=case.names, header=case.names)


def _triangle(matrix: Floats, sizes: Floats) -> Floats:
    """The upper triangle that elimination leaves, with no exchange of rows.

    A pivot that is only rounding, beside the `sizes` of its row and column, clears nothing.
    """
    upper = matrix.copy()
    scale = np.sqrt(np.outer(sizes, sizes))
    for i in range(len(upper) - 1):
        pivot = upper[i, i]
        if pivot != 0:
            upper[i + 1 :] -= np.outer(upper[i + 1 :, i] / pivot, upper[i])
            upper = snapped(upper, 100 * scale)
    return np.triu(upper)


def worked_determinant(case: Case, s: Floats) -> Iterator[Block]:
    """The determinant of S: by cofactors for three variables, and by elimination for more."""
    determinant = minors(s, size=len(s))
    if len(s) == 3:
        yield from _determinant_by_cofactors(s, determinant)
    else:
        yield from _determinant_by_elimination(case, s, determinant)


def _determinant_by_cofactors(s: Floats, determinant: float) -> Iterator[Block]:
    yield Prose(
        "Expand the determinant along the first row: each entry times the 2 × 2 determinant that is left without "
        "its row and column, with alternating signs."
    )
    lines = []
    terms = []
    for j in range(3):
        working, minor = _two_by_two(np.delete(s[1:], j, axis=1))
        lines.append(f"without column {j + 1}: {working}")
        terms.append(f"{factor(s[0, j])} × {factor(minor)}")
    lines.append(f"det S = {terms[0]} − {terms[1]} + {terms[2]} = {number(determinant)}")
    yield Formula(lines)


def _determinant_by_elimination(case: Case, s: Floats, determinant: float) -> Iterator[Block]:
    yield Prose(
        "Taking a multiple of one row from another leaves the determinant as it is. Clear each column below the "
        "diagonal in that way, which gives a triangle U. The determinant is then the product of its diagonal."
    )
    upper = _triangle(s, sizes=s.diagonal())
    if s[0, 0] != 0:
        multiple = f"{factor(s[1, 0])} / {factor(s[0, 0])} = {number(s[1, 0] / s[0, 0])}"
        yield Formula([f"row 2 less row 1 times {multiple}: {coordinates(upper[1])}"])
    yield _square_grid("U", case, upper)
    yield Formula([f"det S = {' × '.join(map(factor, upper.diagonal()))} = {number(determinant)}"])


def polynomial(case: Case, s: Floats) -> Iterator[Block]:
    """The characteristic polynomial of S from its principal minors, and its factors."""
    d = len(s)
    sums = [minors(s, size) for size in range(1, d + 1)]
    coefficients = np.r_[1, sums] * (-1.0) ** np.arange(d + 1)  # from that of the highest power down
    yield Prose(
        "Multiplied out, det(S − λI) = 0 is a polynomial. With alternating signs, its coefficients are the sums of the "
        "determinants of each size that lie on the diagonal (the principal minors): first the trace, and last det S."
    )
    lines = []
    for i, j in list(combinations(range(d), 2))[:3]:
        working, _ = _two_by_two(s[np.ix_([i, j], [i, j])])
        lines.append(f"rows and columns {i + 1} and {j + 1}: {working}")
    for size in range(2, d):
        lines.append(f"all those of size {size} add up to {number(sums[size - 1])}")
    lines.append(f"{combination(coefficients.tolist(), _POWERS[d::-1])} = 0")
    yield Formula(lines)

    yield Prose("Its roots are found numerically. Putting the largest back in gives 0, to within the figures shown:")
    roots = np.pad(case.result.explained_variance, (0, d - case.result.n_components))
    terms = coefficients * roots[0] ** np.arange(d, -1, -1)
    total = float(snapped(terms.sum(), 1e6 * np.abs(terms).sum()))
    factors = "".join(f"(λ − {number(root)})" if root else "(λ)" for root in roots)
    yield Formula(
        [
            f"at λ = {number(roots[0])}: {' + '.join(map(factor, terms))} = {number(total)}",
            f"so the polynomial is {factors}",
        ]
    )


def by_cross_product(s: Floats, value: float, vector: Floats) -> Iterator[str]:
    """The lines that find an eigenvector of three variables, or none if its eigenvalue is tied.

    The vector is perpendicular to the rows of S − λI, as the cross product of two of them is.
    """
    rows = snapped(s - value * np.eye(3), s.trace())

    def area(pair: tuple[int, int]) -> float:
        return float(np.linalg.norm(np.cross(rows[pair[0]], rows[pair[1]])).round(9))

    chosen = list(max(combinations(range(3), 2), key=area))
    entry_lines = []
    cross_product = []
    for letter, other_columns in (("a", [1, 2]), ("b", [2, 0]), ("c", [0, 1])):
        working, entry = _two_by_two(rows[np.ix_(chosen, other_columns)])
        entry_lines.append(f"{letter} = {working}")
        cross_product.append(entry)
    length = np.linalg.norm(cross_product)
    is_along_vector = length > 0 and abs(np.dot(cross_product, vector)) > _PARALLEL * length
    if not is_along_vector:  # a tie leaves a whole plane
        return
    for i in chosen:
        yield f"row {i + 1} of S − λI: {combination(rows[i], _LETTERS[:3])} = 0"
    yield "v = (a, b, c) is perpendicular to both rows, as their cross product is:"
    yield from entry_lines
    direction = simplest(vector)
    multiple = np.dot(cross_product, direction) / (direction @ direction)
    yield f"which is {factor(multiple)} × {coordinates(direction)}"


def by_elimination(case: Case, s: Floats) -> Iterator[Block]:
    """The first component of four to six variables, by elimination. Nothing is given if its eigenvalue is tied."""
    d = len(s)
    value = case.result.explained_variance[0]
    vector = case.result.components[0]
    # The free entry is the largest, which cannot be 0. It goes last.
    is_largest = np.abs(vector) == np.abs(vector).max()
    order = np.argsort(is_largest, kind="stable")
    letters = [_LETTERS[j] for j in order]
    rows = snapped(s - value * np.eye(d), s.trace())
    upper = _triangle(rows[np.ix_(order, order)], sizes=np.full(d, value))
    if not upper.diagonal()[:-1].all():  # a tie
        return
    yield Prose(f"For PC1, take λ₁ = {number(value)} from the diagonal, and write v = ({', '.join(_LETTERS[:d])}).")
    yield _square_grid("S − λI", case, rows)
    yield Prose("Eliminate one unknown at a time, as for the determinant. The last equation is 0 = 0, so one is free.")
    yield Formula([f"{combination(row, letters)} = 0" for row in upper[:-1]])

    unknowns, lines = _solved_upwards(upper, letters)
    length = float(np.linalg.norm(unknowns))
    solution = unknowns[np.argsort(order)]  # in the order of the variables again
    yield Prose("Set that one to 1, work upwards, and divide by the length. The other components come the same way.")
    yield Formula([*lines, f"v₁ = {coordinates(solution)} / {number(length)} = {coordinates(solution / length)}"])
    yield Check("that is the first component.", holds=abs(solution @ vector) / length > _PARALLEL)


def _solved_upwards(upper: Floats, letters: list[str]) -> tuple[Floats, list[str]]:
    """The x with `upper` x = 0 whose last entry is 1, by back-substitution, and a line of working for each entry."""
    unknowns = np.zeros(len(upper))
    unknowns[-1] = 1
    lines = [f"{letters[-1]} = 1"]
    for i in reversed(range(len(upper) - 1)):
        known_terms = float(snapped(upper[i] @ unknowns, np.abs(upper[i]) @ np.abs(unknowns)))
        unknowns[i] = -known_terms / upper[i, i]
        lines.append(f"{letters[i]} = {factor(known_terms)} / {factor(-upper[i, i])} = {number(unknowns[i])}")
    return unknowns, lines


def by_power_method(case: Case, root: Floats) -> Iterator[Block]:
    """The first component of many variables, by repeated products with S = `root`ᵀ`root`."""
    value = case.result.explained_variance[0]
    vector = case.result.components[0]
    start = int(np.abs(vector).argmax())
    u = np.zeros(case.d)
    u[start] = 1
    lines = []
    for step in range(1, _STEPS_SHOWN[-1] + 1):
        u = root.T @ (root @ u) / value
        u /= np.linalg.norm(u)
        if step in _STEPS_SHOWN:
            variance = float(np.square(root @ u).sum())
            lines.append(f"step {step}: u = {coordinates(u.round(4), max_shown=3)}, uᵀSu = {number(variance)}")
            if np.abs(u - vector).max() < 5e-5:  # it has settled to the four decimals shown
                break
    yield Prose(
        "With so many variables, multiply instead. Each product with S stretches a vector most along the first "
        f"component. Start from the axis of {case.result.feature_names[start]}, replace u by S u at length 1, "
        "and repeat:"
    )
    yield Formula([*lines, f"the limit: v₁ = {coordinates(vector.round(4), max_shown=3)}, λ₁ = {number(value)}"])
    yield Prose("The next component comes the same way, once the first has been taken out of every row.")
