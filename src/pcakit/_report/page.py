"""The report: one HTML file with the findings, the figures and how they came about."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from plotly.offline import get_plotlyjs

from pcakit import __version__
from pcakit._base import counted, printable, probability, some
from pcakit._base.url import located
from pcakit._findings import Finding, Level
from pcakit._findings.finding import INACCURATE
from pcakit._formats import open_table
from pcakit._formats.writers.output import Outputs, writing
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Rotation, describe, scorer_of
from pcakit._pages import import_map, packed, render
from pcakit._prepare import Phase
from pcakit._report import figures, sentences
from pcakit._report.relations import Relation
from pcakit._report.study import Study
from pcakit._report.view import MAX_LISTED, view_of
from pcakit.plot._wording import short
from pcakit.stats._describe import categories

_LISTED_COMPONENTS = 10
_LISTED_CATEGORIES = 60
_LONGEST_NAME = 60
#: What became of the gaps, for each value of `missing`.
_FATES = {
    None: "the fit is of the observed values, and the scores estimate the others",
    "mean": "filled with the mean",
    "low": "filled with a low value",
    "drop": "their rows were left out",
    "iterative": "estimated from the components",
    "pairwise": "each covariance is of the rows that have both variables",
}


@naming_absent_libraries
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
        data_argument = repr(located(data)) if isinstance(data, str | os.PathLike) else "data"
        call = f"pcakit.report(model, {data_argument}, {located(path)!r}, color={color!r}, alpha={alpha!r})"
        study = Study.of(scorer, table, color, probability("alpha", alpha))
        page = as_page(study, command=call)
        with writing(os.fspath(path)):
            file.write(page)


def as_page(
    study: Study, spelled: Callable[[str], str] = str, more_notes: Sequence[Finding] = (), command: str = ""
) -> bytes:
    """The report's HTML. `spelled` rewrites the options that notes mention, and `more_notes` join the other notes."""
    fitted = study.fitted
    cloud = study.cloud
    notes = _notes(study, more_notes)
    urgent = [note for note in notes if note.level is Level.WARNING and note.code not in ("gaps", INACCURATE)]
    warnings = [spelled(note) for note in urgent]
    if not fitted.accuracy.converged:
        warnings.append(f"The fit is not accurate: {describe.accuracy(fitted)}.")
    sections = {
        "Which rows these are": sentences.on_data(study),
        "How many components matter": [spelled(paragraph) for paragraph in sentences.on_count(study)],
        "What drives them": _on_components(study),
        "Which groups separate": sentences.on_labels(study),
        "Which rows stand out": [*sentences.on_rows(study), *sentences.on_alarm(study)],
        "Notes on the data": [spelled(note) for note in notes if note not in urgent],
    }
    files = some([os.path.basename(os.path.normpath(file)) for file in study.table.origin.files if file != "-"], 3)
    n_variables = len(study.result.mean)
    view = view_of(study)
    flagged_in_view, _ = view.cloud.oddest()
    return render(
        __package__,
        "report.html",
        title=f"PCA of {files}" if files else "Principal component analysis",
        headline=describe.headline(fitted),
        warnings=warnings,
        findings={heading: paragraphs for heading, paragraphs in sections.items() if paragraphs},
        n_shown=len(view.cloud),
        n_held=view.n_held,
        n_listed=min(MAX_LISTED, n_variables),
        n_variables=n_variables,
        on_names=sentences.on_names(study),
        n_rows=cloud.n_scored,
        scree=figures.scree_picture(study),
        variances=[(name, cells) for name, *cells in describe.variance_rows(study.result)[:_LISTED_COMPONENTS]],
        loadings=figures.loading_pictures(study),
        images=figures.image_pictures(study),
        wide_pictures=figures.wide_pictures(study),
        outliers=figures.outlier_picture(study),
        n_flagged=cloud.n_flagged,
        n_flagged_shown=len(flagged_in_view),
        components=study.basis.names[: len(cloud.components)],
        heat_map=[_heat_row(study, relation) for relation in study.relations],
        tables=_tables(study),
        steps=_steps(study),
        command=printable(command),
        import_map=import_map(__package__),
        facts=_facts(study, files),
        view=view.packed,
        plotly=_packed_plotly(),
        version=__version__,
    )


@cache
def _packed_plotly() -> str:
    return packed(get_plotlyjs())


def _notes(study: Study, more_notes: Sequence[Finding]) -> list[Finding]:
    """The findings about the fit, the table and the tests for outliers, each once."""
    table = study.table
    screen_notes = study.cloud.screen.notes if study.cloud.screen else ()
    notes = [
        *study.fitted.notes,
        *table.findings(),
        *table.origin.cautions,
        *sentences.on_gaps(study),
        *screen_notes,
        *more_notes,
    ]
    return list(dict.fromkeys(notes))


def _on_components(study: Study) -> list[str]:
    if study.is_of_images:
        return ["Each component is a pattern of pixels. They are drawn as eigenimages below."]
    if study.is_of_grid:
        return ["Each component is a pattern on the grid. They are drawn as maps below."]
    return [sentences.on_component(study.basis, component) for component in range(study.n_leading)]


class _HeatRow(NamedTuple):
    """A label's row in the heat map."""

    name: str
    #: For each component: a text, and how strongly to shade it. What chance could give has no shade.
    cells: list[tuple[str, float]]


def _heat_row(study: Study, relation: Relation) -> _HeatRow:
    name = short(relation.coding.name, _LONGEST_NAME)
    if study.took_part(relation):
        name += " (analysed)"
    shares = np.nan_to_num(relation.share)
    correlations = np.nan_to_num(relation.detail) if relation.coding.is_scale else np.zeros(len(shares))
    texts = [_heat_text(share, correlation) for share, correlation in zip(shares, correlations, strict=True)]
    return _HeatRow(name, list(zip(texts, np.nan_to_num(relation.strength).tolist(), strict=True)))


def _heat_text(share: float, correlation: float) -> str:
    """A share as a percentage. Unless that is 0%, the correlation's sign follows as an arrow, or else a space."""
    text = f"{share:.0%}"
    if share < 0.005:
        return text
    if correlation == 0:
        return text + " "
    return text + ("↑" if correlation > 0 else "↓")


def _as_table(frame: pd.DataFrame, row_names: Iterable[str]) -> dict[str, Any]:
    rows = []
    for name, values in zip(row_names, frame.to_numpy(), strict=True):
        rows.append((short(name, _LONGEST_NAME), [f"{value:z.2f}" for value in values]))
    return {"columns": list(frame.columns), "rows": rows}


def _tables(study: Study) -> dict[str, dict[str, Any]]:
    """The tables that only some fits have, by their headings."""
    basis = study.basis
    tables = {}
    if basis.rotation and basis.is_oblique:
        tables["Correlations of the rotated components"] = _as_table(basis.rotation.correlations, basis.names)
    if study.result.steps.codes_categories:
        centres = categories(basis.public).iloc[:, : max(2, study.n_leading)]
        squared_distances = (centres**2).sum(axis=1).to_numpy()
        listed = centres.iloc[np.sort(np.argsort(-squared_distances)[:_LISTED_CATEGORIES])]
        subject = "The outermost categories" if len(listed) == _LISTED_CATEGORIES else "The categories"
        tables[f"{subject}, at the mean score of their rows"] = _as_table(listed, map("=".join, listed.index))
    return tables


def _steps(study: Study) -> list[str]:
    """A phrase for each thing that was done to the data, in order."""
    fitted = study.fitted
    training = fitted.training
    phrases = [f"left out {count} ({name})" for name, count in study.table.origin.left_out.items()]
    if training.robust:
        phrases.append(f"set aside {counted(len(training.set_aside), 'row')} far from the rest")
    for step in fitted.steps:
        if step.phase is Phase.FILL and training.n_gaps:
            phrases.append(f"{describe.missing(fitted, training.n_gaps)}: {_FATES[fitted.steps.missing]}")
        else:
            phrases.append(step.describe())
    if rotation := study.basis.rotation:
        if rotation.turn.prefix != "RC":
            phrases.append("components aligned with another model")
        elif study.basis.is_oblique:
            phrases.append("components rotated, and free to correlate")
        else:
            phrases.append("components rotated")
    return [phrase for phrase in phrases if phrase]


def _facts(study: Study, files: str) -> dict[str, str]:
    """What is known of the data and the fit, by its heading."""
    fitted = study.fitted
    table = study.table
    cloud = study.cloud
    training = fitted.training
    rows = f"{cloud.n_rows:,} read, {describe.missing(fitted, cloud.n_gaps)}"
    if cloud.n_unscored:
        rows += f"; {cloud.n_unscored:,} dropped, and not shown"
    if fitted.accuracy.n_passes:
        fitted_to = f"{counted(training.n_rows, 'row')}, {describe.missing(fitted, training.n_gaps)}"
    else:
        fitted_to = "a covariance matrix"
    if not study.is_training:
        fitted_to += " (other data)"
    weights = fitted.layout.weights or "given for each row"
    names = [sentences.quoted(printable(name)) for name in fitted.feature_names]
    facts = {
        "Source": f"{files} ({table.description})" if files else "",
        "Rows": rows,
        "Fitted to": fitted_to,
        "Row names": "" if table.id_column is None else table.name(table.id_column),
        "Variables": f"{len(fitted.mean):,}: {some(names, 30)}",
        "Labels": some(fitted.layout.labels, 30),
        "Weights": weights if training.weighted else "",
        "Accuracy": describe.accuracy(fitted),
    }
    return {heading: fact for heading, fact in facts.items() if fact}
