"""The last steps: another route to the same answer, and a short cut to a wrong one."""

from collections.abc import Iterator

import numpy as np

from pcakit._base import Floats
from pcakit._explain.case import Case, five_points
from pcakit._explain.document import Block, Check, Formula, Prose, grid
from pcakit._explain.eigen import SHOWN_COMPONENTS, tied
from pcakit._explain.notation import column, coordinates, number, percent, simplest
from pcakit._model import component_names


def svd(case: Case) -> Iterator[Block]:
    model = case.model
    ddof = model.training.ddof if model.n_samples else 1
    divisor = number(case.divisor) if case.sample else f"(n − {number(ddof)})" if ddof else "n"
    yield Prose(
        "The singular value decomposition of the centred data Z never forms S. Yet the columns of its V are the "
        "components, and each singular value σ, on the diagonal of Σ, gives an eigenvalue."
    )
    yield Formula(["Z = U Σ Vᵀ, so ZᵀZ = V Σ² Vᵀ", f"λ = σ² / {divisor}"])
    if case.sample and case.is_estimated:
        yield Prose("An SVD needs every value, and some are missing here, so there is nothing to decompose as a check.")
        return
    if case.sample and case.root is not None:
        z, by = case.root * np.sqrt(case.divisor), case.divisor
    elif case.covariance is not None and case.d == 2:
        by = 5 - ddof if ddof < 5 else 4
        z = five_points(case.covariance) * np.sqrt(by / 4)
        yield Prose("There are no rows here, so take five points made to have exactly this covariance.")
        yield grid("Z", list("12345"), case.names, map(column, z.T))
    else:
        why = "The table is too large" if case.sample else "There are no rows here"
        yield Prose(f"{why} to decompose as a check.")
        return
    _, singular, right = np.linalg.svd(z, full_matrices=False)
    count, tol = min(len(singular), model.n_components), model.accuracy.tol
    values, found = model.explained_variance[:count], singular**2 / by
    slack = tol * values[0]
    # Tied directions agree only as a subspace, so each is compared with all that have its eigenvalue.
    apart = [
        _angle(vector, right[np.abs(found - value) <= 2 * slack])
        for value, vector in zip(values, model.components, strict=False)
        if value > 4 * slack
    ]
    agree = np.abs(found[:count] - values).max() <= slack and max(apart) <= np.degrees(np.sqrt(tol))
    shown = np.where((values == 0) & (found[:count] <= slack), 0, singular[:count])[:SHOWN_COMPONENTS]
    columns = [list(map(number, part)) for part in (shown, shown**2 / by, values[: len(shown)])]
    yield grid("", component_names(len(shown)), ["σ", f"σ² / {number(by)}", "λ"], columns, (count, 3))
    yield Check("an SVD, computed separately, gives the same variances and directions.", agree)


def _angle(vector: Floats, basis: Floats) -> float:
    """In degrees, from a vector to the span of some orthonormal rows."""
    inside = basis @ vector
    return float(np.degrees(np.arctan2(np.linalg.norm(vector - inside @ basis), np.linalg.norm(inside))))


def without_centring(case: Case) -> Iterator[Block]:
    model = case.model
    if not case.is_centred:
        yield Prose("This model is itself uncentred. Fit it with centring to see the difference.")
        return
    mean, first = case.mean / model.scale, model.explained_variance[0]
    yield Prose(
        "If the mean is not subtracted, spread is measured from the origin and not from the centre, so the distance "
        "to the cloud counts as if it were variance."
    )
    if not mean.any():
        known = "The mean is 0" if model.n_samples else "A covariance matrix has no mean, and it is taken as 0"
        yield Prose(f"{known}, so here centring makes no difference.")
        if case.root is None or case.d == 1:
            return
        mean[np.abs(model.components[0]).argmin()] = float(f"{10 * np.sqrt(first):.1g}")
        yield Prose(f"But suppose that the same cloud had its centre at m = {coordinates(mean)}.")
    # The raw rows are z + m, and the z add up to 0, so their products are ZᵀZ + n m mᵀ.
    weight = case.n / case.divisor if case.n else 1.0
    added = weight * float(mean @ mean)
    times = f"({number(case.n)}/{number(case.divisor)}) " * (weight != 1)
    yield Prose(
        f"In place of S we would decompose S + {times}m mᵀ{', with m in scaled units' * case.is_scaled}. Of its "
        f"trace, {percent(added / (added + model.total_variance))} comes from the mean alone."
    )
    if case.root is None or case.d == 1:
        return
    _, singular, right = np.linalg.svd(np.vstack([case.root, np.sqrt(weight) * mean]), full_matrices=False)
    towards = mean / np.linalg.norm(mean)
    wrong = right[0] if right[0] @ (towards + 1e-9 * model.components[0]) > 0 else -right[0]
    to_mean = _angle(wrong, towards[None])
    to_first = _angle(wrong, model.components[:1])
    yield Formula(
        [
            f"first direction, not centred: {_direction(wrong)}",
            f"from the origin to the mean: {_direction(towards)}",
            f"PC1: {_direction(model.components[0])}",
        ]
    )
    angles = f"The first direction is {to_mean:.1f}° from the line to the mean, and {to_first:.1f}° from PC1"
    if tied(model.explained_variance, 0).sum() > 1:
        verdict = "PC1 is only one of several tied directions, and the mean alone breaks the tie"
    elif to_first < 5 and to_mean < 10:
        verdict = "it points at the cloud, which here happens to be much the same as along it"
    elif to_mean < to_first:
        verdict = f"it {'points' if to_mean < 10 else 'leans towards pointing'} at the cloud, not along it"
    else:
        verdict = "here the mean is too near the origin to take it over"
    yield Prose(f"{angles}: {verdict}. Its “variance” is {number(singular[0] ** 2)}, where PC1's is {number(first)}.")


def _direction(unit: Floats) -> str:
    return coordinates(simplest(unit).round(4))
