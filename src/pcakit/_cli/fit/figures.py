"""`--plot` and `--report`. This module imports Matplotlib, so it is imported only when one is asked for."""

import shlex

from pcakit._cli import display
from pcakit._cli.fit.arguments import FitFlags
from pcakit._cli.parsing import command_line
from pcakit._findings import Finding, note
from pcakit._formats.writers.output import Outputs, writing
from pcakit._model import Scorer
from pcakit._report import figures, page
from pcakit._report.study import Study
from pcakit._sources import Table
from pcakit.plot._saving import figure_format


class FigureFiles:
    """The overview figure and the report, as far as each is asked for. Making this claims their files."""

    def __init__(self, flags: FitFlags, outputs: Outputs) -> None:
        self._flags = flags
        self._plot_format = figure_format(flags.plot) if flags.plot else ""
        self._plot = outputs.claim(flags.plot) if flags.plot else None
        self._report = outputs.claim(flags.report) if flags.report else None

    def write(self, scorer: Scorer, training: Table, notes: list[Finding]) -> list[Finding]:
        """Writes the report, which lists these notes too, and the figure. Returns any notes on the figure."""
        flags = self._flags
        alpha = flags.alpha if self._report else None  # only the report looks for outliers
        study = Study.of(scorer, training, flags.color, alpha)
        if self._report:
            with writing(str(flags.report)):
                command = shlex.join(command_line.get())
                self._report.write(page.as_page(study, display.for_terminal, notes, command))
        if not self._plot:
            return []
        with writing(str(flags.plot)):
            sentences = figures.write_overview(study, self._plot, self._plot_format)
        return [note("figure", sentence) for sentence in sentences]
