"""`pcakit reconstruct`: from scores back to rows, or to images."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from pcakit._cli import display
from pcakit._cli.tables import RowCounts, claim_table, wants_progress, write_rows
from pcakit._formats.paths import expand
from pcakit._formats.scan import scan
from pcakit._formats.writers.output import Outputs, Rows
from pcakit._model import Result, load_unturned
from pcakit._model.in_shape import as_scores, shape_of_rebuilt
from pcakit._model.rebuilding import rebuilt_runs
from pcakit._shapes.results import over_all_cells
from pcakit._sources import Table

if TYPE_CHECKING:
    from pcakit._formats.writers.tables import TableOutput


def reconstruct(reading: dict[str, Any], model: str, scores: str, out: str, whiten: bool) -> None:
    """Rebuilds rows from as many components as the file has scores, writes them, and prints a summary."""
    result = load_unturned(model)
    with Outputs([model, *expand([scores])]) as outputs:
        output = None if _wants_images(result, out) else claim_table(outputs, out)
        table = as_scores(scan(scores), result.layout, result.n_components)
        result = result.truncate(max(1, _count_scores(table)))
        with_labels = output is None or output.takes_labels
        runs = rebuilt_runs(result, table, whiten, with_labels=with_labels, in_short_runs=True)
        if output is None:
            counts = _write_images(out, runs, result)
        else:
            runs = _laid_out(output, runs, result, table)
            progress = wants_progress(flag=None, table=table)
            counts = write_rows(output, runs, list(result.feature_names), expected_rows=table.n_rows, progress=progress)

    lines = [display.heading_with_variables(table, result, counts.n_rows), display.compression(result, counts.n_scored)]
    display.show(lines, stdout_is_taken=out == "-")
    display.tell(table.notes)
    if result.steps.takes_derivative:
        display.tell([f"The rows are rebuilt as prepared, which cannot be undone: {result.steps.recoding.describe()}."])


def _laid_out(output: "TableOutput", runs: Iterator[Rows], result: Result, scores: Table) -> Iterator[Rows]:
    """The runs for this output. A grid or a raster has all its cells, with NaN where the model has none."""
    if not output.needs_shape or (result.layout.shape is None and scores.origin.whole is None):
        output.lay_out(None)
        return runs
    shape, cells = shape_of_rebuilt(result.layout, scores)
    output.lay_out(shape)
    return (run._replace(numbers=over_all_cells(run.numbers, cells, shape.n_cells)) for run in runs)


def _wants_images(result: Result, out: str) -> bool:
    """Whether the model is of images, and the output is named as a folder is."""
    is_folder = out != "-" and not os.path.splitext(out)[1]
    return "image_shape" in result.layout.traits and is_folder


def _count_scores(table: Table) -> int:
    """How many scores a row has: the columns PC1, PC2, …, or else the longest list column, or else all the numbers."""
    named = [name for name in table.names or () if re.fullmatch(r"[PR]C\d+", name)]
    if named:
        return len(named)
    return max(map(len, table.groups.values()), default=len(table.numeric()))


def _write_images(folder: str, runs: Iterable[Rows], result: Result) -> RowCounts:
    from pcakit._formats.writers.images import write_images

    images = (run._replace(numbers=result.layout.as_images(run.numbers)) for run in runs)
    n_images = write_images(folder, images, result.layout.traits["image_bits"])
    return RowCounts(n_rows=n_images, n_scored=n_images)
