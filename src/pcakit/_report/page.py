"""The report: one HTML file with the findings, the figures and how they came about."""

import json
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from plotly.offline import get_plotlyjs

from pcakit import __version__, plot
from pcakit._base import Array, counted, printable, probability, some
from pcakit._fit.misreading import SWAMP
from pcakit._formats import open_table
from pcakit._formats.writers.output import Outputs, writing
from pcakit._model import Model, Rotation, describe
from pcakit._pages import render
from pcakit._report import findings
from pcakit._report.figures import picture
from pcakit._report.study import Study
from pcakit.plot._basis import Basis
from pcakit.plot._canvas import PALETTE, short, shortened
from pcakit.plot._cloud import P_VALUE, T2, Q
from pcakit.plot._coding import MOST_GROUPS, Coding, date_texts
from pcakit.plot._images import Pictures
from pcakit.plot._rows import draw_outliers
from pcakit.plot._variables import is_spectrum
from pcakit.stats._common import unturned

#: What the interactive view holds at most. With Plotly's 5 MB, the page stays under 10.
_MOST_POINTS, _MOST_BYTES = 20_000, 3e6
_LISTED_ROWS, _LISTED_COMPONENTS, _BARS = 8, 10, 13


def report(
    model: Model | Rotation, data: Any, path: str | os.PathLike[str], *, color: str | None = None, alpha: float = 0.05
) -> None:
    """Write one HTML file that works offline: the findings in sentences, an interactive view, and the evidence.

    The file holds the names, labels and scores of up to 20,000 rows.

    Parameters
    ----------
    data : anything that `Model.transform` takes
        Usually the data that the model was fitted to.
    color : a column's name, optional
        The colouring that the view opens with. The default is the label closest to the first two components.
    alpha : float
        The share of clean rows that are flagged as outliers.
    """
    unturned(model)
    table = open_table(data)
    with Outputs(table.files) as outputs:
        file = outputs.claim(path)
        page = as_page(Study.of(model, table, color, probability("alpha", alpha)))
        with writing(os.fspath(path)):
            file.write(page)


def as_page(study: Study, spelled: Callable[[str], str] = str, more_notes: Sequence[str] = ()) -> bytes:
    """`spelled` rewrites the options that notes mention. `more_notes` are listed with the others."""
    fitted, model, cloud, table = study.fitted, study.model, study.cloud, study.table
    on_screen = cloud.screen.notes if cloud.screen else ()
    notes = list(
        dict.fromkeys([*fitted.notes, *table.notes, *table.cautions, *findings.on_gaps(study), *on_screen, *more_notes])
    )
    files = some([os.path.basename(os.path.normpath(file)) for file in table.files if file != "-"], 3)
    unconverged = [f"The fit is not accurate: {describe.accuracy(fitted)}."] * (not fitted.accuracy.converged)
    leading = range(study.n_leading)
    sentences = {
        "Which rows these are": findings.on_data(study),
        "How many components matter": list(map(spelled, findings.on_count(study))),
        "What drives them": [findings.on_component(study.basis, component) for component in leading],
        "Which groups separate": findings.on_labels(study),
        "Which rows stand out": findings.on_rows(study),
        "Notes on the data": [spelled(note) for note in notes if SWAMP not in note],
    }
    if study.of_images:
        sentences["What drives them"] = ["Each component is a pattern of pixels. They are drawn as eigenimages below."]
    view, n_shown = _view(study)
    return render(
        __package__,
        "report.html",
        title=f"PCA of {files}" if files else "Principal component analysis",
        headline=describe.headline(fitted),
        warnings=[spelled(note) for note in notes if SWAMP in note] + unconverged,
        findings={heading: own for heading, own in sentences.items() if own},
        n_shown=n_shown,
        n_rows=cloud.n_rows - cloud.n_unscored,
        scree=picture(lambda ax: plot.scree(model, ax=ax), 3.6),
        variances=describe.variance_rows(model)[:_LISTED_COMPONENTS],
        loadings={} if study.of_images else _loadings(study.basis, leading),
        images=_images(study) if study.of_images else {},
        outliers=cloud.screen and picture(lambda ax: draw_outliers(ax, cloud), 4.2),
        odd_rows=_odd_rows(study),
        facts=_facts(study, files),
        view=view,
        plotly=get_plotlyjs(),
        version=__version__,
    )


def _loadings(basis: Basis, components: range) -> dict[str, str]:
    model = basis.model
    if model._layout.variants() and len(components):
        along = picture(
            lambda ax: plot.genome(basis.given, components=[own + 1 for own in components], ax=ax),
            1.2 + len(components),
            6,
        )
        return {"the leading components, along the genome": along}

    def draw(component: int, ax: Any) -> None:
        plot.loadings(basis.given, components=component + 1, top=_BARS, ax=ax)

    height = 3 if is_spectrum(model) else 1.1 + 0.2 * min(_BARS, len(model.mean))
    return {basis.title(own): picture(partial(draw, own), height) for own in components}


def _images(study: Study) -> dict[str, str]:
    pictures = Pictures(study.basis)
    groups = {
        "The mean image and the leading components": pictures.components(7),
        "The first image, rebuilt from more and more components": pictures.rebuilt(study.table, 0, 7),
    }
    return {
        title: picture(
            partial(pictures.draw, groups=[tiles], n_columns=4), pictures.height(-(-len(tiles) // 4), 4, 4.8)
        )
        for title, tiles in groups.items()
    }


def _p_value(p: float) -> str:
    return f"{p:.1g}" if p >= 1e-15 else "<1e-15"


def _odd_rows(study: Study) -> list[tuple[str, ...]]:
    cloud, odd = study.cloud, study.cloud.oddest()[0][:_LISTED_ROWS]
    return [
        (short(name, 40), f"{own[T2]:.3g}", f"{own[Q]:.3g}", _p_value(own[P_VALUE]), ", ".join(drivers))
        for name, own in zip(findings.row_names(cloud, odd), cloud.tests[odd], strict=True)
        for drivers in [map(findings.quoted, shortened(cloud.screen.drivers(own) if cloud.screen else ()))]
    ]


def _gaps(count: int) -> str:
    return counted(count, "gap") if count else "no gaps"


def _facts(study: Study, files: str) -> dict[str, str]:
    model, table, cloud = study.fitted, study.table, study.cloud
    how, layout = model._training, model._layout
    rows = f"{cloud.n_rows:,} read, {_gaps(cloud.n_gaps)}"
    origin = f"{counted(how.n_rows, 'row')}, {_gaps(how.n_gaps)}" if model.n_samples else "a covariance matrix"
    names = [findings.quoted(printable(name)) for name in model.feature_names]
    facts = {
        "Source": files and f"{files} ({table.description})",
        "Rows": rows + f"; {cloud.n_unscored:,} dropped, and not shown" * bool(cloud.n_unscored),
        "Fitted to": origin + " (other data)" * (not study.is_training),
        "Row names": table.id_column is not None and table.name(table.id_column),
        "Variables": f"{len(model.mean):,}: {some(names, 30)}",
        "Labels": some(layout.labels, 30),
        "Weights": how.weighted and (layout.weights or "given for each row"),
        "Prepared": model._steps.describe(),
        "Accuracy": describe.accuracy(model),
    }
    return {name: fact for name, fact in facts.items() if fact}


def _digits(values: Array) -> list[float | None]:
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in values.tolist()]


def _coloring(coding: Coding, points: Array) -> dict[str, Any]:
    if coding.is_date:
        days, ends = coding.values[points], (np.nanmin(coding.values), np.nanmax(coding.values))
        ticks = np.linspace(*ends, 4)
        ticks = ticks.round() if ends[1] - ends[0] > 4 else (ticks * 86_400).round() / 86_400
        return {
            "name": short(coding.name, 40),
            "values": _digits(days - ends[0]),
            "dates": [None if text == "NaT" else text for text in date_texts(days)],
            "ticks": {"tickvals": _digits(ticks - ends[0]), "ticktext": date_texts(ticks)},
        }
    if coding.groups is None:
        return {"name": short(coding.name, 40), "values": _digits(coding.values[points])}
    coding = coding.reduced(MOST_GROUPS)
    groups = shortened(coding.groups or (), 40)
    return {"name": short(coding.name, 40), "values": coding.values[points].tolist(), "groups": groups} | {
        "colors": coding.colors()
    }


def _view(study: Study) -> tuple[dict[str, Any], int]:
    """The interactive view's data, and the number of rows in it."""
    whole, most = study.cloud, _MOST_POINTS
    codings = [relation.coding for relation in study.relations]
    opening = next((at for at, coding in enumerate(codings) if coding is study.coloring), None)
    if whole.screen is not None:
        flagged = (whole.tests[:, P_VALUE] < whole.screen.alpha).astype(int)
        codings.append(Coding("outliers", flagged, ["not flagged", "flagged"]))
    while True:
        cloud = whole.thinned(most)
        points = np.searchsorted(whole.positions, cloud.positions)
        view = {
            "axes": [study.basis.title(component) for component in cloud.components],
            "scores": [_digits(own) for own in cloud.scores.T],
            "names": [short(name, 60) for name in findings.row_names(cloud, np.arange(len(cloud)))],
            "positions": cloud.positions.tolist() if len(cloud.components) == 1 else None,
            "colorings": [_coloring(coding, points) for coding in codings],
            "opening": opening,
            "palette": PALETTE,
        }
        text = json.dumps(view)
        size = len(text) + 5 * sum(map(text.count, "<>&'"))  # the page writes those as \u003c and so on
        if size <= _MOST_BYTES:
            return view, len(cloud)
        most = int(0.95 * len(cloud) * _MOST_BYTES / size)
