"""The steps that use the components: scores, and a row rebuilt from them."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from pcakit._base import Floats, InputError, counted, listed, option
from pcakit._explain.case import SHOWN_VARIABLES, Case
from pcakit._explain.document import Block, Formula, Grid, Prose, grid
from pcakit._explain.eigen import SHOWN_COMPONENTS
from pcakit._explain.notation import (
    ROUNDING,
    column,
    coordinates,
    indexed,
    number,
    numbers,
    percent,
    products,
    snapped,
    to_figures,
    with_dots,
)
from pcakit._model import component_names
from pcakit._sources.given_values import by_name, vector

#: The most scores of the rebuilt row that are written out.
_WORKED_SCORES = 3


def scores(case: Case) -> Iterator[Block]:
    """The step that gives W, and the scores of the rows shown."""
    names = component_names(min(case.k, SHOWN_COMPONENTS))
    w = snapped(case.result.components[: len(names)].T, 1)
    prepared = "centred and scaled" if case.is_scaled else "centred"
    yield Prose(
        "The kept components are the columns of W. A row's score on a component is its coordinate along it: the dot "
        f"product of the {prepared} row z with that column."
    )
    shown = w[:SHOWN_VARIABLES]
    yield grid(map(column, shown.T), symbol="W", row_names=case.names, header=names, whole_shape=(case.d, case.k))
    if not case.sample:
        return
    z = case.prepared(case.sample.head)
    t = snapped(z @ w, np.linalg.norm(z, axis=1, keepdims=True))
    has = "has about" if case.is_estimated else "has"
    yield Prose(f"The scores of all the rows are T = Z W. Each column of T {has} its eigenvalue as its variance.")
    yield grid(
        map(column, t.T), symbol="T", row_names=case.sample.names, header=names, whole_shape=(int(case.n), case.k)
    )


def _checked_point(case: Case, point: Any) -> Floats:
    """The user's point, changed as the model changes values before it centres them. One that cannot be is refused."""
    result = case.result
    recoding = result.steps.recoding
    names = result.feature_names if result.layout.has_names else None
    x = vector("point", by_name("point", point, names))
    if len(x) != case.d or not np.isfinite(x).all():
        raise InputError(
            f"The point must be {counted(case.d, 'finite number')}, one for each of {listed(result.feature_names)}, "
            f"and is {coordinates(x)}."
        )
    if recoding.reads_whole_rows and result.layout.keep is not None:
        raise InputError("This model prepares a row with columns that it did not keep. Leave out the point.")
    if result.steps.bounds:
        raise InputError(
            "The worked example has no step for clipping. Leave out the point, or refit without ", option("clip"), "."
        )
    if recoding.is_for_counts and x.min() < 0:
        raise InputError("This model is of counts, so the point cannot have negative entries.")
    return np.asarray(recoding.recoded(x[None])[0])


def _row_to_rebuild(case: Case, point: Any) -> tuple[Floats, str]:
    """The row to rebuild, and what the text calls it: the user's point, or the first row, or else an example."""
    if point is not None:
        return _checked_point(case, point), "your point"
    if case.sample:
        name = case.sample.names[0]
        if not re.fullmatch(r"(row|line) \d+", name):
            name = f"row {name}"
        return case.filled(case.sample.head[0]), name
    deviation = case.result.training.deviation
    first_varying = int((deviation > 0).argmax())
    example = case.mean
    example[first_varying] += to_figures(deviation[first_varying], 1)
    return example, f"an example: the centre, moved along {case.result.feature_names[first_varying]}"


def reconstruction(case: Case, point: Any) -> Iterator[Block]:
    """The step that rebuilds a row from its scores, and says what is lost."""
    x, row_name = _row_to_rebuild(case, point)
    w = snapped(case.result.components[: case.k].T, 1)
    z = case.prepared(x)
    length = float(np.linalg.norm(z))
    t = snapped(z @ w, length)
    lost = snapped(z - w @ t, length) * case.result.scale
    error = float(np.linalg.norm(lost))

    centre = "the centre m" if case.mean.any() else "the centre m (here the origin)"
    yield Prose(f"Let x be {row_name}. Find its scores t, then go back: from {centre}, walk t along each component.")
    yield _there_and_back(case, z=z, w=w, t=t)
    yield _comparison(case, x, lost)
    yield Formula([f"error = ‖x − x̂‖ = {number(error)}"])
    yield _on_loss(case, error)


def _there_and_back(case: Case, z: Floats, w: Floats, t: Floats) -> Formula:
    """The working from a prepared row z to its scores t = z W, and back to the rebuilt row."""
    preparation = "(x − m) / scale" if case.is_scaled else "x − m"
    lines = [f"z = {preparation} = {coordinates(z)}"]
    terms = []
    for i in range(min(case.k, _WORKED_SCORES)):
        lines.append(f"{indexed('t', i)} = {products(z, w[:, i])} = {number(t[i])}")
        terms.append(f"{indexed('t', i)} {indexed('v', i)}")
    walk = " + ".join(with_dots(terms, total=case.k))
    if case.is_scaled:
        walk = f"scale × ({walk})"
    return Formula([*lines, f"x̂ = m + {walk}"])


def _comparison(case: Case, x: Floats, lost: Floats) -> Grid:
    """A table of a row, the rebuilt row, and their difference."""
    rebuilt = snapped(x - lost, np.abs(x))
    shown = slice(SHOWN_VARIABLES)
    spreads = case.result.training.deviation[shown]
    columns = [list(map(number, x[shown], spreads)), list(map(number, rebuilt[shown], spreads)), numbers(lost[shown])]
    return grid(columns, row_names=case.names, header=["x", "rebuilt x̂", "x − x̂"], whole_shape=(case.d, 3))


def _on_loss(case: Case, error: float) -> Prose:
    """What the kept components lose, of the row whose error this is and of the whole cloud."""
    result, k = case.result, case.k
    if k == case.d:
        return Prose("With every component kept, nothing is lost: the scores are the same point on turned axes.")
    if not error:
        on_row = "The kept components reach x exactly."
    elif case.is_scaled:
        on_row = "In scaled units, what is lost is perpendicular to what is kept."
    else:
        on_row = "What is lost is perpendicular to what is kept."
    # Added up, since the total less what is kept would lose a small remainder to rounding.
    lost_variance = float(result.explained_variance[k:].sum() + result.spectrum.tail_variance.sum())
    lost_share = lost_variance / result.total_variance
    least_share = 2 * ROUNDING if lost_variance else 0  # so that any loss at all is shown as more than 0.0%
    rivals = "direction loses" if k == 1 else f"{k} directions lose"
    return Prose(
        f"{on_row} Over the whole cloud, the variance lost is the sum of the eigenvalues left out: "
        f"{number(lost_variance)}, or {percent(max(lost_share, least_share))}. No other {rivals} less."
    )
