"""The last steps: another route to the same answer, and a short cut to a wrong one."""

from collections.abc import Iterator

import numpy as np

from pcakit._base import Floats
from pcakit._explain.case import Case, five_points
from pcakit._explain.document import Block, Check, Formula, Prose, grid
from pcakit._explain.eigen import SHOWN_COMPONENTS, tied
from pcakit._explain.notation import column, coordinates, number, numbers, percent, simplest, to_figures
from pcakit._model import Result, component_names

#: Degrees within which the uncentred direction is said to point at the cloud.
_NEAR_THE_MEAN = 10
#: Degrees within which it is said to be much the same as the first component.
_NEAR_THE_COMPONENT = 5


def svd(case: Case) -> Iterator[Block]:
    """The step that gets the same answer from an SVD: of the rows, or of five points that stand in for them."""
    ddof = case.result.training.ddof if case.result.n_samples else 1
    if case.sample:
        divisor_in_words = number(case.divisor)
    elif ddof:
        divisor_in_words = f"(n − {number(ddof)})"
    else:
        divisor_in_words = "n"
    yield Prose(
        "The singular value decomposition of the centred data Z never forms S. Yet the columns of its V are the "
        "components, and each singular value σ, on the diagonal of Σ, gives an eigenvalue."
    )
    yield Formula(["Z = U Σ Vᵀ, so ZᵀZ = V Σ² Vᵀ", f"λ = σ² / {divisor_in_words}"])
    if case.sample and case.is_estimated:
        yield Prose("An SVD needs every value, and some are missing here, so there is nothing to decompose as a check.")
    elif case.sample and case.root is not None:
        yield from _compared_with_svd(case.result, case.root * np.sqrt(case.divisor), case.divisor)
    elif case.covariance is not None and case.d == 2:
        divisor = 5 - ddof if ddof < 5 else 4
        z = five_points(case.covariance) * np.sqrt(divisor / 4)
        yield Prose("There are no rows here, so take five points made to have exactly this covariance.")
        yield grid(map(column, z.T), symbol="Z", row_names=list("12345"), header=case.names)
        yield from _compared_with_svd(case.result, z, divisor)
    elif case.sample:
        yield Prose("The table is too large to decompose as a check.")
    else:
        yield Prose("There are no rows here to decompose as a check.")


def _compared_with_svd(result: Result, z: Floats, divisor: float) -> Iterator[Block]:
    """The singular values of any Z with ZᵀZ / divisor = S beside the fit's eigenvalues, and a check of the fit."""
    _, singular, right_vectors = np.linalg.svd(z, full_matrices=False)
    svd_values = singular**2 / divisor
    count = min(len(singular), result.n_components)
    values = result.explained_variance[:count]
    tol = result.accuracy.tol
    slack = tol * values[0]

    angles = []
    for value, vector in zip(values, result.components, strict=False):
        if value > 4 * slack:
            # Tied directions agree only as a subspace, so each is compared with all that have its eigenvalue.
            is_tied = np.abs(svd_values - value) <= 2 * slack
            angles.append(_angle(vector, right_vectors[is_tied]))
    variances_agree = np.abs(svd_values[:count] - values).max() <= slack
    all_agree = variances_agree and max(angles) <= np.degrees(np.sqrt(tol))

    is_rounding = (values == 0) & (svd_values[:count] <= slack)
    shown = np.where(is_rounding, 0, singular[:count])[:SHOWN_COMPONENTS]
    yield grid(
        [numbers(shown), numbers(shown**2 / divisor), numbers(values[: len(shown)])],
        row_names=component_names(len(shown)),
        header=["σ", f"σ² / {number(divisor)}", "λ"],
        whole_shape=(count, 3),
    )
    yield Check("an SVD, computed separately, gives the same variances and directions.", holds=all_agree)


def _angle(vector: Floats, basis: Floats) -> float:
    """The angle, in degrees, from a vector to the span of some orthonormal rows."""
    inside = basis @ vector
    outside = vector - inside @ basis
    return float(np.degrees(np.arctan2(np.linalg.norm(outside), np.linalg.norm(inside))))


def without_centring(case: Case) -> Iterator[Block]:
    """The step that shows what the first direction would be if the mean were not subtracted."""
    result = case.result
    if not case.is_centred:
        yield Prose("This model is itself uncentred. Fit it with centring to see the difference.")
        return
    yield Prose(
        "If the mean is not subtracted, spread is measured from the origin and not from the centre, so the distance "
        "to the cloud counts as if it were variance."
    )
    root = case.root if case.d > 1 else None  # one variable has no other direction to compare
    mean = case.mean / result.scale
    if not mean.any():
        premise = "The mean is 0" if result.n_samples else "A covariance matrix has no mean, and it is taken as 0"
        yield Prose(f"{premise}, so here centring makes no difference.")
        if root is None:
            return
        mean = _supposed_mean(result)
        yield Prose(f"But suppose that the same cloud had its centre at m = {coordinates(mean)}.")
    # The raw rows are z + m, and the z add up to 0, so their products are ZᵀZ + n m mᵀ.
    weight = case.n / case.divisor if case.n else 1.0
    yield _on_uncentred_matrix(case, mean, weight)
    if root is not None:
        uncentred_root = np.vstack([root, np.sqrt(weight) * mean])
        yield from _uncentred_direction(result, uncentred_root, mean)


def _supposed_mean(result: Result) -> Floats:
    """A centre that is far from the origin, on the axis that the first component has least to do with."""
    mean = np.zeros(len(result.mean))
    axis = np.abs(result.components[0]).argmin()
    mean[axis] = to_figures(10 * np.sqrt(result.explained_variance[0]), 1)
    return mean


def _on_uncentred_matrix(case: Case, mean: Floats, weight: float) -> Prose:
    """The matrix S + weight m mᵀ, and the share of its trace that the mean gives."""
    term = "m mᵀ"
    if weight != 1:
        term = f"({number(case.n)}/{number(case.divisor)}) {term}"
    if case.is_scaled:
        term += ", with m in scaled units"
    added_trace = weight * float(mean @ mean)
    share = added_trace / (added_trace + case.result.total_variance)
    return Prose(
        f"In place of S we would decompose S + {term}. Of its trace, {percent(share)} comes from the mean alone."
    )


def _uncentred_direction(result: Result, uncentred_root: Floats, mean: Floats) -> Iterator[Block]:
    """The first direction of the uncentred matrix, beside the line to the mean and the first component."""
    _, singular, right_vectors = np.linalg.svd(uncentred_root, full_matrices=False)
    component = result.components[0]
    towards_mean = mean / np.linalg.norm(mean)
    direction = right_vectors[0]
    # It is given the sign that faces the mean or, at right angles to that, the component.
    if direction @ (towards_mean + 1e-9 * component) <= 0:
        direction = -direction
    yield Formula(
        [
            f"first direction, not centred: {_written(direction)}",
            f"from the origin to the mean: {_written(towards_mean)}",
            f"PC1: {_written(component)}",
        ]
    )
    to_mean = _angle(direction, towards_mean[None])
    to_component = _angle(direction, component[None])
    yield Prose(
        f"The first direction is {to_mean:.1f}° from the line to the mean, and {to_component:.1f}° from PC1: "
        f"{_verdict(result, to_mean, to_component)}. "
        f"Its “variance” is {number(singular[0] ** 2)}, where PC1's is {number(result.explained_variance[0])}."
    )


def _verdict(result: Result, to_mean: float, to_component: float) -> str:
    """What the uncentred direction has found, given its angles to the mean and to the first component."""
    if tied(result.explained_variance, 0).sum() > 1:
        return "PC1 is only one of several tied directions, and the mean alone breaks the tie"
    points_at_mean = to_mean < _NEAR_THE_MEAN
    if points_at_mean and to_component < _NEAR_THE_COMPONENT:
        return "it points at the cloud, which here happens to be much the same as along it"
    if to_mean < to_component:
        verb = "points" if points_at_mean else "leans towards pointing"
        return f"it {verb} at the cloud, not along it"
    return "here the mean is too near the origin to take it over"


def _written(unit: Floats) -> str:
    """A direction in small whole numbers, or else to four decimals."""
    return coordinates(simplest(unit).round(4))
