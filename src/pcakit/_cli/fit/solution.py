"""The fit itself, with the number of components that `-k` gives or has a method choose."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from pcakit._base import counted
from pcakit._cli.fit.arguments import FitFlags
from pcakit._findings import note
from pcakit._fit import Refitter, fit_table
from pcakit._job import Options
from pcakit._model import Result
from pcakit._sources import Table
from pcakit._wrappers.indicators import uncoded

if TYPE_CHECKING:
    from pcakit.stats._choose_k import Choice


class Solution(NamedTuple):
    result: Result
    #: The evidence for the number of components, if a method of `choose_k` chose it.
    choice: "Choice | None"
    #: Fits the same data again with all their components, as `--details` may need.
    fit_all: Callable[[], Result]


def solve_table(table: Table, options: Options, flags: FitFlags) -> tuple[Solution, Table]:
    """Fits a table. Returns the solution, and the table as the fit saw it."""

    def fit_all() -> Result:
        from pcakit.stats._adequacy import fit_all

        return fit_all(Refitter(table, options))

    if flags.count_method is None:
        fitted = fit_table(table, options)
        return Solution(fitted.result, choice=None, fit_all=fit_all), uncoded(fitted.job.table)

    refitter = Refitter(table, options)
    if flags.recall:
        from pcakit._recall.count import fit_for_recall

        solution = Solution(fit_for_recall(refitter, flags.recall), choice=None, fit_all=fit_all)
    else:
        from pcakit.stats._choose_k import choose_from_data

        choice = choose_from_data(refitter, flags.count_method)
        solution = Solution(fit_as_chosen(refitter.fit, choice), choice, fit_all)
    return solution, uncoded(refitter.table)


def fit_as_chosen(fit: Callable[[int], Result], choice: "Choice") -> Result:
    """The fit with the chosen number of components, or with one if that is 0, and with a note of the choice."""
    result = fit(max(1, choice.k))
    if choice.k:
        outcome = f"chose {counted(choice.k, 'component')}"
    else:
        outcome = "found no component above noise; the first is shown"
    return result.with_findings(note("count", f"The {choice.method} method {outcome}."))
