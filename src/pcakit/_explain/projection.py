"""The steps that use the components: scores, and a row rebuilt from them."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from pcakit._base import Floats, InputError, counted, listed, option
from pcakit._explain.case import SHOWN_VARIABLES, Case
from pcakit._explain.document import Block, Formula, Prose, grid
from pcakit._explain.eigen import SHOWN_COMPONENTS
from pcakit._explain.notation import ROUNDING, column, coordinates, indexed, number, percent, products, snapped
from pcakit._model import component_names
from pcakit._sources.given_values import by_name, vector


def scores(case: Case) -> Iterator[Block]:
    model, names = case.model, component_names(min(case.k, SHOWN_COMPONENTS))
    w = snapped(model.components[: len(names)].T, 1)
    yield Prose(
        "The kept components are the columns of W. A row's score on a component is its coordinate along it: the dot "
        f"product of the {'centred and scaled' if case.is_scaled else 'centred'} row z with that column."
    )
    yield grid("W", case.names, names, map(column, w[:SHOWN_VARIABLES].T), (case.d, case.k))
    if case.sample:
        z = case.prepared(case.sample.head)
        t = snapped(z @ w, np.linalg.norm(z, axis=1, keepdims=True))
        nearly = "about " if case.is_estimated else ""
        yield Prose(
            f"The scores of all the rows are T = Z W. Each column of T has {nearly}its eigenvalue as its variance."
        )
        yield grid("T", case.sample.names, names, map(column, t.T), (int(case.n), case.k))


def _given(case: Case, point: Any) -> Floats:
    model, steps = case.model, case.model.steps.recoding
    x = vector("point", by_name("point", point, model.layout.names and model.feature_names))
    if len(x) != case.d or not np.isfinite(x).all():
        raise InputError(
            f"The point must be {counted(case.d, 'finite number')}, one for each of {listed(model.feature_names)}, "
            f"and is {coordinates(x)}."
        )
    if steps.normalises and model.layout.keep is not None:
        raise InputError("This model needs a row's total over columns that it did not keep. Leave out the point.")
    if model.steps.bounds:
        raise InputError(
            "The worked example has no step for clipping. Leave out the point, or refit without ", option("clip"), "."
        )
    if steps and x.min() < 0:
        raise InputError("This model is of counts, so the point cannot have negative entries.")
    return np.asarray(steps.recoded(x[None])[0])


def _chosen(case: Case, point: Any) -> tuple[Floats, str]:
    if point is not None:
        return _given(case, point), "your point"
    if case.sample:
        return case.filled(case.sample.head[0]), own if re.fullmatch(
            r"(row|line) \d+", own := case.sample.names[0]
        ) else f"row {own}"
    deviation, x = case.model.training.deviation, case.mean
    j = int((deviation > 0).argmax())
    x[j] += float(f"{deviation[j]:.1g}")
    return x, f"an example: the centre, moved along {case.model.feature_names[j]}"


def reconstruction(case: Case, point: Any) -> Iterator[Block]:
    model, k, shown = case.model, case.k, slice(SHOWN_VARIABLES)
    (x, which), w = _chosen(case, point), snapped(model.components[:k].T, 1)
    z = case.prepared(x)
    size = float(np.linalg.norm(z))
    t = snapped(z @ w, size)
    lost = snapped(z - w @ t, size) * model.scale
    rebuilt, error = snapped(x - lost, np.abs(x)), float(np.linalg.norm(lost))
    centre = "the centre m" if case.mean.any() else "the centre m (here the origin)"
    yield Prose(f"Let x be {which}. Find its scores t, then go back: from {centre}, walk t along each component.")
    lines = [f"z = {'(x − m) / scale' if case.is_scaled else 'x − m'} = {coordinates(z)}"]
    lines += [f"{indexed('t', i)} = {products(z, w[:, i])} = {number(t[i])}" for i in range(min(k, 3))]
    walk = " + ".join([f"{indexed('t', i)} {indexed('v', i)}" for i in range(min(k, 3))] + ["…"] * (k > 3))
    yield Formula([*lines, f"x̂ = m + {f'scale × ({walk})' if case.is_scaled else walk}"])
    spreads = model.training.deviation[shown]
    columns = [list(map(number, x[shown], spreads)), list(map(number, rebuilt[shown], spreads))]
    header = ["x", "rebuilt x̂", "x − x̂"]
    yield grid("", case.names, header, [*columns, list(map(number, lost[shown]))], (case.d, 3))
    yield Formula([f"error = ‖x − x̂‖ = {number(error)}"])
    if k == case.d:
        yield Prose("With every component kept, nothing is lost: the scores are the same point on turned axes.")
        return
    # Added up, since the total less what is kept would lose a small remainder to rounding.
    left = float(model.explained_variance[k:].sum() + model.spectrum.tail_variance.sum())
    share = percent(max(left / model.total_variance, 2 * ROUNDING if left else 0))
    rival = "direction loses" if k == 1 else f"{k} directions lose"
    units = "In scaled units, what" if case.is_scaled else "What"
    fate = f"{units} is lost is perpendicular to what is kept." if error else "The kept components reach x exactly."
    yield Prose(
        f"{fate} Over the whole cloud, the variance lost is the sum of the eigenvalues left out: {number(left)}, or "
        f"{share}. No other {rival} less."
    )
