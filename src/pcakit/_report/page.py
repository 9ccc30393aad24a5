"""The report: one HTML file with the findings, the figures and how they came about."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from plotly.offline import get_plotlyjs

from pcakit import __version__, plot
from pcakit._base import counted, printable, probability, some
from pcakit._base.url import located
from pcakit._findings import Finding, Level
from pcakit._findings.finding import INACCURATE
from pcakit._formats import open_table
from pcakit._formats.writers.output import Outputs, writing
from pcakit._model import Model, Rotation, describe, scorer_of
from pcakit._pages import modules, packed, render
from pcakit._prepare import Stage
from pcakit._report import findings
from pcakit._report.figures import picture
from pcakit._report.study import Study
from pcakit._report.view import MOST_LISTED, view_of
from pcakit.plot._basis import Basis
from pcakit.plot._canvas import short
from pcakit.plot._cloud import Cloud
from pcakit.plot._images import Pictures
from pcakit.plot._rows import draw_outliers
from pcakit.plot._variables import is_spectrum
from pcakit.stats._describe import categories

_LISTED_COMPONENTS, _LISTED_CATEGORIES, _BARS = 10, 60, 13
_FATES = {
    None: "the fit is of the observed values, and the scores estimate the others",
    "mean": "filled with the mean",
    "low": "filled with a low value",
    "drop": "their rows were left out",
    "iterative": "estimated from the components",
    "pairwise": "each covariance is of the rows that have both variables",
}


def report(
    model: Model | Rotation, data: Any, path: str | os.PathLike[str], *, color: str | None = None, alpha: float = 0.05
) -> None:
    """Write one HTML file that works offline: the findings in sentences, an interactive view, and the evidence.

    The file holds the names, labels and scores of up to 50,000 rows, and their values of up to 60 variables.

    Parameters
    ----------
    data : anything that `Model.transform` takes
        Usually the data that the model was fitted to.
    color : a column's name, optional
        The colouring that the view opens with. The default is the label closest to the first two components.
    alpha : float
        The share of clean rows that are flagged as outliers.
    """
    scorer = scorer_of(model)
    table = open_table(data)
    with Outputs(table.origin.files) as outputs:
        file = outputs.claim(path)
        given = repr(located(data)) if isinstance(data, str | os.PathLike) else "data"
        call = f"pcakit.report(model, {given}, {located(path)!r}, color={color!r}, alpha={alpha!r})"
        page = as_page(Study.of(scorer, table, color, probability("alpha", alpha)), command=call)
        with writing(os.fspath(path)):
            file.write(page)


def as_page(
    study: Study, spelled: Callable[[str], str] = str, more_notes: Sequence[Finding] = (), command: str = ""
) -> bytes:
    """`spelled` rewrites the options that notes mention. `more_notes` are listed with the others."""
    fitted, model, cloud, table = study.fitted, study.model, study.cloud, study.table
    on_screen = cloud.screen.notes if cloud.screen else ()
    notes = list(
        dict.fromkeys(
            [
                *fitted.notes,
                *table.findings(),
                *table.origin.cautions,
                *findings.on_gaps(study),
                *on_screen,
                *more_notes,
            ]
        )
    )
    files = some([os.path.basename(os.path.normpath(file)) for file in table.origin.files if file != "-"], 3)
    unconverged = [f"The fit is not accurate: {describe.accuracy(fitted)}."] * (not fitted.accuracy.converged)
    leading = range(study.n_leading)
    urgent = [note for note in notes if note.level is Level.WARNING and note.code not in ("gaps", INACCURATE)]
    sentences = {
        "Which rows these are": findings.on_data(study),
        "How many components matter": list(map(spelled, findings.on_count(study))),
        "What drives them": [findings.on_component(study.basis, component) for component in leading],
        "Which groups separate": findings.on_labels(study),
        "Which rows stand out": findings.on_rows(study),
        "Notes on the data": [spelled(note) for note in notes if note not in urgent],
    }
    if study.of_images:
        sentences["What drives them"] = ["Each component is a pattern of pixels. They are drawn as eigenimages below."]
    view, shown, n_held = view_of(study)
    return render(
        __package__,
        "report.html",
        title=f"PCA of {files}" if files else "Principal component analysis",
        headline=describe.headline(fitted),
        warnings=[*map(spelled, urgent), *unconverged],
        findings={heading: own for heading, own in sentences.items() if own},
        n_shown=len(shown),
        n_held=n_held,
        n_listed=min(MOST_LISTED, len(model.mean)),
        n_variables=len(model.mean),
        on_names=findings.on_names(study),
        n_rows=cloud.n_rows - cloud.n_unscored,
        scree=picture(lambda ax: plot.scree(study.basis.public, ax=ax), 3.6),
        variances=[(name, cells) for name, *cells in describe.variance_rows(model)[:_LISTED_COMPONENTS]],
        loadings={} if study.of_images else _loadings(study.basis, leading),
        images=_images(study) if study.of_images else {},
        outliers=cloud.screen and picture(lambda ax: draw_outliers(ax, _with_names(study)), 4.2),
        n_flagged=cloud.n_flagged,
        n_flagged_shown=len(shown.oddest()[0]),
        components=study.basis.names[: len(cloud.components)],
        heat_map=_heat_map(study),
        tables=_tables(study),
        steps=_steps(study),
        command=printable(command),
        modules=modules(__package__),
        facts=_facts(study, files),
        view=view,
        plotly=_plotly(),
        version=__version__,
    )


@cache
def _plotly() -> str:
    return packed(get_plotlyjs())


def _with_names(study: Study) -> Cloud:
    """All the rows, of which a figure names only the oddest."""
    cloud, shown = study.cloud, study.shown
    if cloud.named:
        return cloud
    names = dict(zip(shown.positions.tolist(), shown.rows["name"].to_list(), strict=True))
    return cloud.with_names(list(map(names.get, cloud.positions.tolist())))


def _loadings(basis: Basis, components: range) -> dict[str, str]:
    model = basis.model
    if model.layout.variants() and len(components):
        along = picture(
            lambda ax: plot.genome(basis.public, components=[own + 1 for own in components], ax=ax),
            1.2 + len(components),
            6,
        )
        return {"the leading components, along the genome": along}

    def draw(component: int, ax: Any) -> None:
        plot.loadings(basis.public, components=component + 1, top=_BARS, ax=ax)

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


def _heat_map(study: Study) -> list[tuple[str, list[tuple[str, float]]]]:
    """For each label and component: a text, and how strongly to shade it. What chance could give has no shade."""
    rows = []
    for own in study.relations:
        signs = np.sign(own.detail) if own.coding.groups is None else 0 * own.share
        texts = [
            f"{share:.0%}{' ↓↑'[(sign != 0) + (sign > 0)] if share >= 0.005 else ''}"
            for share, sign in zip(np.nan_to_num(own.share), np.nan_to_num(signs).tolist(), strict=True)
        ]
        name = short(own.coding.name, 60) + " (analysed)" * study.took_part(own)
        rows.append((name, list(zip(texts, np.nan_to_num(own.strength).tolist(), strict=True))))
    return rows


def _as_table(frame: Any, names: Iterable[str]) -> dict[str, Any]:
    rows = [
        (short(name, 60), [f"{own:z.2f}" for own in row]) for name, row in zip(names, frame.to_numpy(), strict=True)
    ]
    return {"columns": list(frame.columns), "rows": rows}


def _tables(study: Study) -> dict[str, dict[str, Any]]:
    basis, tables = study.basis, {}
    if basis.rotation and basis.is_oblique:
        tables["Correlations of the rotated components"] = _as_table(basis.rotation.correlations, basis.names)
    if study.model.steps.codes_categories:
        frame = categories(basis.public).iloc[:, : max(2, study.n_leading)]
        frame = frame.iloc[np.sort(np.argsort(-np.square(frame).sum(axis=1).to_numpy())[:_LISTED_CATEGORIES])]
        which = "The outermost categories" if len(frame) == _LISTED_CATEGORIES else "The categories"
        tables[f"{which}, at the mean score of their rows"] = _as_table(frame, map("=".join, frame.index))
    return tables


def _steps(study: Study) -> list[str]:
    model, how = study.fitted, study.fitted.training
    steps = [f"left out {count} ({name})" for name, count in study.table.origin.left_out.items()]
    steps += [f"set aside {counted(len(how.set_aside), 'row')} far from the rest"] * how.robust
    for step in model.steps:
        is_filling = step.stage is Stage.FILL and how.n_gaps
        steps.append(
            f"{describe.missing(model, how.n_gaps)}: {_FATES[model.steps.missing]}" if is_filling else step.describe()
        )
    if rotation := study.basis.rotation:
        turned = "rotated, and free to correlate" if study.basis.is_oblique else "rotated"
        steps.append(f"components {turned if rotation.turn.prefix == 'RC' else 'aligned with another model'}")
    return list(filter(None, steps))


def _facts(study: Study, files: str) -> dict[str, str]:
    model, table, cloud = study.fitted, study.table, study.cloud
    how, layout = model.training, model.layout
    rows = f"{cloud.n_rows:,} read, {describe.missing(model, cloud.n_gaps)}"
    origin = (
        f"{counted(how.n_rows, 'row')}, {describe.missing(model, how.n_gaps)}"
        if model.accuracy.n_passes
        else "a covariance matrix"
    )
    names = [findings.quoted(printable(name)) for name in model.feature_names]
    facts = {
        "Source": files and f"{files} ({table.description})",
        "Rows": rows + f"; {cloud.n_unscored:,} dropped, and not shown" * bool(cloud.n_unscored),
        "Fitted to": origin + " (other data)" * (not study.is_training),
        "Row names": table.id_column is not None and table.name(table.id_column),
        "Variables": f"{len(model.mean):,}: {some(names, 30)}",
        "Labels": some(layout.labels, 30),
        "Weights": how.weighted and (layout.weights or "given for each row"),
        "Accuracy": describe.accuracy(model),
    }
    return {name: fact for name, fact in facts.items() if fact}
