"""`explain`: the public function, and the order of the steps."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import ArrayLike

from pcakit._base import counted
from pcakit._base.message import advice_in
from pcakit._base.wording import encodable, limited_encoding
from pcakit._explain import contrasts, eigen, moments, projection
from pcakit._explain.case import Case, of_model, of_table
from pcakit._explain.document import Document, Step
from pcakit._explain.page import as_fragment, as_page
from pcakit._explain.text import as_lines
from pcakit._findings import Finding, give
from pcakit._formats import open_table
from pcakit._formats.writers.output import Outputs, writing
from pcakit._job import Options
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Result, plain_result_of
from pcakit._options.clashes import FITTED, refuse_clashes
from pcakit._options.table import OPTIONS
from pcakit._sources import Columns, Table


@dataclass(frozen=True, repr=False)
class Explanation:
    """The worked steps: text in a terminal, and typeset in a notebook."""

    _document: Document

    def __repr__(self) -> str:
        lines = as_lines(self._document, plain=limited_encoding() is not None)
        return encodable("\n".join(lines))

    def _repr_html_(self) -> str:
        return as_fragment(self._document)


@naming_absent_libraries
def explain(
    data_or_model: Any,
    n_components: int | float | None = None,
    *,
    point: ArrayLike | None = None,
    report: str | os.PathLike[str] | None = None,
    scale: bool | Literal["pareto", "binomial"] | ArrayLike | None = None,
    columns: Columns | None = None,
    exclude: Columns | None = None,
    as_is: bool = False,
    ddof: float = 1,
) -> Explanation:
    """Work through PCA step by step, as a textbook does, on your own numbers.

    Parameters
    ----------
    data_or_model : array, sparse matrix, frame, path, result of `scan`, or Model
        A 2-D array is data, with observations in rows. For a covariance matrix S, pass `from_covariance(S)`.
        Large tables are shown abridged.
    n_components : int or float, optional
        How many components to score and rebuild with, or a share of the variance in (0, 1) to keep at least.
        The default is 2, or 1 if there are at most two variables.
    point : vector, optional
        The row to rebuild, one number a variable. The default is the first row, or for a model an example.
    report : path, optional
        Also write the steps as one HTML file that works offline, with a line to turn through the cloud.
    scale, columns, exclude, as_is, ddof
        As for `fit`. A model has settled them already.

    Returns
    -------
    An object that prints as the worked text, and that a notebook shows typeset.

    Raises
    ------
    InputError
        If the data or an option cannot be used, or the report cannot be written.

    Examples
    --------
    >>> import pcakit
    >>> steps = pcakit.explain(pcakit.from_covariance([[5, 2], [2, 2]]))
    >>> "λ² − 7λ + 6 = 0" in str(steps)
    True
    """
    options = Options.of(
        n_components=n_components, scale=scale, columns=columns, exclude=exclude, as_is=as_is, ddof=ddof
    )
    if isinstance(data_or_model, Model):
        refuse_clashes({**options.given, FITTED: True})
        return Explanation(work(plain_result_of(data_or_model), options, point, report, inputs=()))
    table = open_table(data_or_model)
    document = work(table, options, point, report, inputs=table.origin.files)
    give(document.notes)
    return Explanation(document)


def work(
    subject: Table | Result, options: Options, point: Any, report: str | os.PathLike[str] | None, inputs: Iterable[str]
) -> Document:
    """The steps for a table or a model, with the page written if one is asked for. It may replace none of `inputs`."""
    with Outputs(inputs) as outputs:
        page = None if report is None else outputs.claim(report)
        if isinstance(subject, Result):
            case = of_model(subject, options.n_components)
            document = as_document(case, point, files=())
        else:
            case = of_table(subject, options)
            document = as_document(case, point, files=subject.origin.files)
        if page and report:
            with writing(os.fspath(report)):
                page.write(as_page(document, case))
    return document


def as_document(case: Case, point: Any, files: Iterable[str]) -> Document:
    """The steps in their order. One that has nothing to say about this case is left out."""
    centring_title = "The centred data" if case.sample else "The scales"
    blocks_by_title = {
        "The means": list(moments.means(case)),
        centring_title: list(moments.centring(case)),
        "The covariance matrix": list(moments.covariance(case)),
        "The eigenvalues": list(eigen.eigenvalues(case)),
        "The eigenvectors": list(eigen.eigenvectors(case)),
        "The variance explained": list(eigen.shares(case)),
        "The matrix W and the scores": list(projection.scores(case)),
        "Rebuilding a row": list(projection.reconstruction(case, point)),
        "The same from the SVD": list(contrasts.svd(case)),
        "Why the mean is subtracted": list(contrasts.without_centring(case)),
    }
    return Document(
        title="PCA, step by step",
        summary=_summary(case, files),
        notes=[_for_explain(finding) for finding in case.result.notes],
        steps=[Step(title, blocks) for title, blocks in blocks_by_title.items() if blocks],
    )


def _summary(case: Case, files: Iterable[str]) -> str:
    """The opening paragraph: what is explained, and how much of it the tables show."""
    sentences = [f"{_subject(case, files)}."]
    abridged = []
    if case.sample and len(case.sample.head) < case.n:
        abridged.append(counted(len(case.sample.head), "row"))
    if len(case.names) < case.d:
        abridged.append(counted(len(case.names), "variable"))
    if abridged:
        sentences.append(f"Tables show the first {' and '.join(abridged)}, but nothing is left out of the results.")
    sentences.append("Long numbers are rounded for display only.")
    return " ".join(sentences)


def _subject(case: Case, files: Iterable[str]) -> str:
    """What is explained, such as "5 rows of 2 variables, from rows.csv"."""
    variables = counted(case.d, "variable")
    if case.result.n_samples is None:
        return f"A covariance matrix of {variables}"
    subject = f"{counted(case.result.n_samples, 'row')} of {variables}"
    if not case.sample:
        subject = f"A model of {subject}"
    origin = ", ".join("standard input" if file == "-" else os.path.basename(file) for file in files)
    if origin:
        subject += f", from {origin}"
    return subject


def _for_explain(finding: Finding) -> Finding:
    """A finding of the fit, with a sentence added if it advises an option that `explain` does not take."""
    for way in advice_in(finding):
        if any(name in OPTIONS and "explain" not in OPTIONS[name].commands for name in way):
            return finding.with_parts(finding, " That is an option of fit, whose model can be explained too.")
    return finding
