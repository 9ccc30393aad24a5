"""`--outliers`: each row's T², Q and verdict, and a sentence on them all."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from pcakit._base import counted
from pcakit._cli import display
from pcakit._cli.tables import write_rows
from pcakit._formats.writers.output import Rows
from pcakit._model import Result
from pcakit._sources import Table

if TYPE_CHECKING:
    from pcakit._formats.writers.tables import TableOutput


class OutlierSummary(NamedTuple):
    n_rows: int
    n_outliers: int
    sentence: str


def write_outliers(
    output: "TableOutput",
    result: Result,
    table: Table,
    alpha: float,
    *,
    is_training: bool,
    reference: Table | None = None,
) -> OutlierSummary:
    """Tests each row of the table, and writes the verdicts. `is_training` says that these rows were fitted."""
    from pcakit.stats._outliers import NUMBERS, Screen

    screen = Screen.of(result, alpha, is_training, reference)
    display.tell(screen.notes)
    outlier_p_values: list[float] = []

    def recorded_runs() -> Iterator[Rows]:
        for run in screen.runs(table):
            is_outlier = run.labels[0].to_numpy()
            outlier_p_values.extend(run.numbers[is_outlier, -1])
            yield run

    n_rows = write_rows(output, recorded_runs(), list(NUMBERS), expected_rows=table.n_rows, progress=False).n_rows
    sentence = _in_words(outlier_p_values, n_rows, alpha, n_components=screen.model.n_components)
    return OutlierSummary(n_rows=n_rows, n_outliers=len(outlier_p_values), sentence=sentence)


def _in_words(outlier_p_values: list[float], n_rows: int, alpha: float, n_components: int) -> str:
    sentence = (
        f"Outliers: {len(outlier_p_values):,} of {counted(n_rows, 'row')} at alpha {alpha:g} "
        f"(about {alpha * n_rows:,.0f} by chance), judged on {counted(n_components, 'component')}"
    )
    n_sure = sum(p_value < alpha / n_rows for p_value in outlier_p_values)  # Bonferroni
    if n_sure:
        verb = "is" if n_sure == 1 else "are"
        sentence += f". Of those, {n_sure:,} {verb} too far out to be chance."
    return sentence
