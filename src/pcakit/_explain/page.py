"""The working as HTML, and the numbers behind the turning line."""

import re
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import printable
from pcakit._explain.case import Case, five_points
from pcakit._explain.document import Document
from pcakit._explain.eigen import tied
from pcakit._explain.moments import correlations
from pcakit._explain.notation import coordinates, number, simplest
from pcakit._fit import from_covariance
from pcakit._pages import render

#: A vector, or a product of two numbers. A narrow screen breaks a formula between these, rather than within one.
_TERM = re.compile(r"(\([^()]*,[^()]*\)|\(*−?\d[\d.e−]*\)? × \(?−?\d[\d.e−]*(?![\d.e−]*,)\)*)")
_HELPERS = {"printable": printable, "terms": _TERM.split}


class Figure(NamedTuple):
    scope: str
    caption: str
    data: dict[str, Any]  # for turning.js


def as_fragment(document: Document) -> str:
    return render("pcakit._explain", "notebook.html", document=document, **_HELPERS).decode()


def as_page(document: Document, case: Case) -> bytes:
    context = {"title": printable(document.title), "document": document, "figure": _turning_line(case)}
    return render("pcakit._explain", "explain.html", **_HELPERS, **context)


def _turning_line(case: Case) -> Figure | None:
    if case.covariance is None or case.d == 1:
        return None
    varying = int(case.covariance.diagonal().argmax())
    pair = list(next(iter(correlations(case)), (0, varying or 1)))
    s, names = case.covariance[np.ix_(pair, pair)], [printable(case.names[j]) for j in pair]
    if not s.any():
        return None
    model = case.model if case.d == 2 == case.model.n_components else from_covariance(s)
    values, ends = model.explained_variance, []
    for value, vector in zip(values, model.components, strict=True):
        # The slider runs over half a turn, so each direction is taken in the upper half-plane.
        direction = simplest(vector)
        direction = -direction if tuple(direction[::-1]) < (0, 0) else direction
        angle = float(np.degrees(np.arctan2(abs(direction[1]), direction[0])))
        ends.append({"angle": angle, "variance": number(value), "along": coordinates(direction.round(2))})
    flat = bool(tied(values, 0).all())
    points = case.sample.cloud[:, pair] if case.sample else five_points(s)

    if not case.sample:
        cloud = "The five points are made to have exactly this covariance."
    elif len(points) < case.n:
        cloud = f"The points are {len(points)} evenly spaced rows of the {case.n:,.0f}; the curve is of them all."
    else:
        cloud = f"The points are the centred{' and scaled' * case.is_scaled} rows."
    if flat:
        curve = f"The variance is {ends[0]['variance']} in every direction, so no line is better than another."
    else:
        curve = "The variance peaks at {variance} along {along}, the first component, ".format_map(
            ends[0]
        ) + "and a quarter turn away falls to {variance} along {along}, the second.".format_map(ends[1])
    part = f"The figure and its components are of {names[0]} and {names[1]} alone, 2 of the {case.d:,} variables."
    data = {"names": names, "points": points.tolist(), "covariance": s.tolist(), "ends": [] if flat else ends}
    return Figure(part * (case.d > 2), f"{cloud} {curve}", data | {"greatest": float(values[0])})
