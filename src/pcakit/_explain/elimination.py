"""The determinant and the eigenvectors of a matrix of order 3 or more, worked as by hand."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from pcakit._base import Floats
from pcakit._explain.case import Case
from pcakit._explain.document import Block, Check, Formula, Prose, grid
from pcakit._explain.notation import combination, coordinates, factor, number, simplest, snapped

_LETTERS, _POWERS = "abcdef", ["", "λ", "λ²", "λ³", "λ⁴", "λ⁵", "λ⁶"]
_STEPS_SHOWN = (1, 2, 3, 5, 10, 20, 50, 100)


def minors(s: Floats, size: int) -> float:
    """The sum of the principal minors of this size: up to sign, a coefficient of the characteristic polynomial."""
    blocks = (s[np.ix_(chosen, chosen)] for chosen in combinations(range(len(s)), size))
    return sum(float(snapped(np.linalg.det(block), block.diagonal().prod())) for block in blocks)


def _crossed(block: Floats) -> tuple[str, float]:
    """The determinant of a 2 × 2 block, written out and worked out."""
    (a, b), (c, d) = block
    return f"{factor(a)} × {factor(d)} − {factor(b)} × {factor(c)}", float(snapped(a * d - b * c, abs(a * d)))


def _matrix(symbol: str, case: Case, cells: Floats) -> Block:
    return grid(symbol, case.names, case.names, (list(map(number, own)) for own in cells.T))


def _triangle(matrix: Floats, sizes: Floats) -> Floats:
    """By elimination, with no exchange of rows. A pivot that is rounding, beside `sizes`, clears nothing."""
    upper, scale = matrix.copy(), np.sqrt(np.outer(sizes, sizes))
    for at in range(len(upper) - 1):
        if upper[at, at]:
            upper[at + 1 :] -= np.outer(upper[at + 1 :, at] / upper[at, at], upper[at])
            upper = snapped(upper, 100 * scale)
    return np.triu(upper)


def worked_determinant(case: Case, s: Floats) -> Iterator[Block]:
    d, value = len(s), number(minors(s, len(s)))
    if d == 3:
        yield Prose(
            "Expand the determinant along the first row: each entry times the 2 × 2 determinant that is left without "
            "its row and column, with alternating signs."
        )
        texts, left = zip(*(_crossed(np.delete(s[1:], at, axis=1)) for at in range(3)), strict=True)
        lines = [f"without column {at + 1}: {texts[at]} = {number(left[at])}" for at in range(3)]
        terms = [f"{factor(entry)} × {factor(own)}" for entry, own in zip(s[0], left, strict=True)]
        yield Formula([*lines, f"det S = {terms[0]} − {terms[1]} + {terms[2]} = {value}"])
        return
    yield Prose(
        "Taking a multiple of one row from another leaves the determinant as it is. Clear each column below the "
        "diagonal in that way, which gives a triangle U. The determinant is then the product of its diagonal."
    )
    if s[0, 0]:
        times, upper = s[1, 0] / s[0, 0], _triangle(s, s.diagonal())
        ratio = f"{factor(s[1, 0])} / {factor(s[0, 0])} = {number(times)}"
        yield Formula([f"row 2 less row 1 times {ratio}: {coordinates(upper[1])}"])
    yield _matrix("U", case, upper := _triangle(s, s.diagonal()))
    yield Formula([f"det S = {' × '.join(map(factor, upper.diagonal()))} = {value}"])


def polynomial(case: Case, s: Floats) -> Iterator[Block]:
    d, values = len(s), np.pad(case.model.explained_variance, (0, len(s) - case.model.n_components))
    sums = [minors(s, size) for size in range(1, d + 1)]
    yield Prose(
        "Multiplied out, det(S − λI) = 0 is a polynomial. With alternating signs, its coefficients are the sums of the "
        "determinants of each size that lie on the diagonal (the principal minors): first the trace, and last det S."
    )
    lines = []
    for i, j in list(combinations(range(d), 2))[:3]:
        text, own = _crossed(s[np.ix_([i, j], [i, j])])
        lines.append(f"rows and columns {i + 1} and {j + 1}: {text} = {number(own)}")
    lines += [f"all those of size {size} add up to {number(sums[size - 1])}" for size in range(2, d)]
    coefficients = np.r_[1, sums] * (-1.0) ** np.arange(d + 1)
    yield Formula([*lines, f"{combination(coefficients.tolist(), _POWERS[d::-1])} = 0"])
    yield Prose("Its roots are found numerically. Putting the largest back in gives 0, to within the figures shown:")
    terms = coefficients * values[0] ** np.arange(d, -1, -1)
    total = float(snapped(terms.sum(), 1e6 * np.abs(terms).sum()))
    factors = "".join(f"(λ − {number(own)})" if own else "(λ)" for own in values)
    yield Formula(
        [
            f"at λ = {number(values[0])}: {' + '.join(map(factor, terms))} = {number(total)}",
            f"so the polynomial is {factors}",
        ]
    )


def by_cross_product(s: Floats, value: float, vector: Floats) -> Iterator[str]:
    """For three variables: v is perpendicular to the rows of S − λI, as the cross product of two of them is."""
    rows = snapped(s - value * np.eye(3), s.trace())
    pair = max(combinations(range(3), 2), key=lambda own: np.linalg.norm(np.cross(*rows[list(own)])).round(9))
    two = rows[list(pair)]
    texts, crossed = zip(*(_crossed(two[:, own]) for own in ([1, 2], [2, 0], [0, 1])), strict=True)
    if not abs(np.dot(crossed, vector)) > (1 - 1e-6) * np.linalg.norm(crossed) > 0:  # a tie leaves a whole plane
        return
    yield from (f"row {at + 1} of S − λI: {combination(rows[at], _LETTERS[:3])} = 0" for at in pair)
    yield "v = (a, b, c) is perpendicular to both rows, as their cross product is:"
    yield from (f"{letter} = {text} = {number(own)}" for letter, text, own in zip("abc", texts, crossed, strict=True))
    direction = simplest(vector)
    yield f"which is {factor(np.dot(crossed, direction) / (direction @ direction))} × {coordinates(direction)}"


def by_elimination(case: Case, s: Floats) -> Iterator[Block]:
    """The first component of four to six variables."""
    d, value, vector = len(s), case.model.explained_variance[0], case.model.components[0]
    # The free entry is the largest, which cannot be 0. It goes last.
    order = np.argsort(np.abs(vector) == np.abs(vector).max(), kind="stable")
    rows = snapped(s - value * np.eye(d), s.trace())
    upper, letters = _triangle(rows[np.ix_(order, order)], np.full(d, value)), [_LETTERS[own] for own in order]
    if not upper.diagonal()[:-1].all():  # a tie
        return
    yield Prose(f"For PC1, take λ₁ = {number(value)} from the diagonal, and write v = ({', '.join(_LETTERS[:d])}).")
    yield _matrix("S − λI", case, rows)
    yield Prose("Eliminate one unknown at a time, as for the determinant. The last equation is 0 = 0, so one is free.")
    yield Formula([f"{combination(row, letters)} = 0" for row in upper[:-1]])
    found, lines = np.eye(d)[-1], [f"{letters[-1]} = 1"]
    for at in range(d - 2, -1, -1):
        known = float(snapped(upper[at] @ found, np.abs(upper[at]) @ np.abs(found)))
        found[at] = -known / upper[at, at]
        lines.append(f"{letters[at]} = {factor(known)} / {factor(-upper[at, at])} = {number(found[at])}")
    found, length = found[np.argsort(order)], float(np.linalg.norm(found))
    yield Prose("Set that one to 1, work upwards, and divide by the length. The other components come the same way.")
    yield Formula([*lines, f"v₁ = {coordinates(found)} / {number(length)} = {coordinates(found / length)}"])
    yield Check("that is the first component.", abs(found @ vector) / length > 1 - 1e-6)


def by_power_method(case: Case, root: Floats) -> Iterator[Block]:
    """The first component of many variables, where `root`ᵀ`root` is S."""
    vector, value = case.model.components[0], case.model.explained_variance[0]
    start = int(np.abs(vector).argmax())
    u, lines = np.eye(1, case.d, start)[0], []
    for step in range(1, _STEPS_SHOWN[-1] + 1):
        u = root.T @ (root @ u) / value
        u /= np.linalg.norm(u)
        if step in _STEPS_SHOWN:
            variance = float(np.square(root @ u).sum())
            lines.append(f"step {step}: u = {coordinates(u.round(4), 3)}, uᵀSu = {number(variance)}")
            if np.abs(u - vector).max() < 5e-5:
                break
    yield Prose(
        "With so many variables, multiply instead. Each product with S stretches a vector most along the first "
        f"component. Start from the axis of {case.model.feature_names[start]}, replace u by S u at length 1, "
        "and repeat:"
    )
    yield Formula([*lines, f"the limit: v₁ = {coordinates(vector.round(4), 3)}, λ₁ = {number(value)}"])
    yield Prose("The next component comes the same way, once the first has been taken out of every row.")
