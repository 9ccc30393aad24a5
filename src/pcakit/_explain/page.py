"""The working as HTML, and the numbers behind the turning line."""

import re
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import Floats, printable
from pcakit._explain.case import Case, five_points
from pcakit._explain.document import Document
from pcakit._explain.eigen import tied
from pcakit._explain.moments import correlations
from pcakit._explain.notation import coordinates, number, simplest
from pcakit._fit import from_covariance
from pcakit._model import result_of
from pcakit._pages import render

#: A vector, or a product of two numbers. A narrow screen breaks a formula between these, rather than within one.
_TERM = re.compile(r"(\([^()]*,[^()]*\)|\(*−?\d[\d.e−]*\)? × \(?−?\d[\d.e−]*(?![\d.e−]*,)\)*)")
#: The functions that the templates call.
_HELPERS = {"printable": printable, "terms": _TERM.split}


class Figure(NamedTuple):
    """What the page needs to draw the turning line."""

    #: A sentence on which two variables are drawn, if there are more.
    scope: str
    caption: str
    #: The numbers for turning.js.
    data: dict[str, Any]


def as_fragment(document: Document) -> str:
    """The steps as HTML for a notebook, without the turning line."""
    return render("pcakit._explain", "notebook.html", document=document, **_HELPERS).decode()


def as_page(document: Document, case: Case) -> bytes:
    """The steps and the turning line, as an HTML file that stands alone."""
    title = printable(document.title)
    figure = _turning_line(case)
    return render("pcakit._explain", "explain.html", title=title, document=document, figure=figure, **_HELPERS)


def _turning_line(case: Case) -> Figure | None:
    """The figure of two of the variables, or None if no covariance of two is known, or none of them varies."""
    if case.covariance is None or case.d == 1:
        return None
    pair = _drawn_pair(case.covariance)
    s = case.covariance[np.ix_(pair, pair)]
    if not s.any():
        return None
    names = [printable(case.names[j]) for j in pair]
    is_of_pair_alone = case.d == 2 and case.result.n_components == 2
    of_pair = case.result if is_of_pair_alone else result_of(from_covariance(s))
    values = of_pair.explained_variance
    components = [_marked(value, vector) for value, vector in zip(values, of_pair.components, strict=True)]
    points = case.sample.cloud[:, pair] if case.sample else five_points(s)

    is_flat = tied(values, 0).all()
    if is_flat:
        on_curve = f"The variance is {number(values[0])} in every direction, so no line is better than another."
    else:
        first, second = components
        on_curve = (
            f"The variance peaks at {first['variance']} along {first['along']}, the first component, "
            f"and a quarter turn away falls to {second['variance']} along {second['along']}, the second."
        )
    scope = ""
    if case.d > 2:
        scope = f"The figure and its components are of {names[0]} and {names[1]} alone, 2 of the {case.d:,} variables."
    data = {
        "names": names,
        "points": points.tolist(),
        "covariance": s.tolist(),
        "ends": [] if is_flat else components,  # the curve's peak and trough
        "greatest": float(values[0]),
    }
    return Figure(scope=scope, caption=f"{_on_points(case, len(points))} {on_curve}", data=data)


def _drawn_pair(covariance: Floats) -> list[int]:
    """The positions of the two variables to draw: the most correlated, or else a pair with the only one that varies."""
    if pairs := list(correlations(covariance)):
        return list(pairs[0])
    varying = int(covariance.diagonal().argmax())
    return [0, max(varying, 1)]


def _marked(variance: float, vector: Floats) -> dict[str, Any]:
    """A component as the figure marks it: its angle in degrees, with its variance and its direction as text."""
    direction = simplest(vector)
    x, y = direction
    # The slider runs over half a turn, so each direction is taken in the upper half-plane.
    if y < 0 or (y == 0 and x < 0):
        direction = -direction
    angle = float(np.degrees(np.arctan2(abs(direction[1]), direction[0])))
    return {"angle": angle, "variance": number(variance), "along": coordinates(direction.round(2))}


def _on_points(case: Case, n_points: int) -> str:
    """The caption's sentence on what the points are."""
    if not case.sample:
        return "The five points are made to have exactly this covariance."
    if n_points < case.n:
        return f"The points are {n_points} evenly spaced rows of the {case.n:,.0f}; the curve is of them all."
    prepared = "centred and scaled" if case.is_scaled else "centred"
    return f"The points are the {prepared} rows."
