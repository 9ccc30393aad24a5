"""One table, opened once and fitted any number of times."""

from dataclasses import replace

import numpy as np

from pcakit._base import ROWS, Floats
from pcakit._findings import give
from pcakit._findings.finding import INACCURATE
from pcakit._fit.fit import fit_job, fit_table, open_job, searches_for_regions
from pcakit._job.options import Options
from pcakit._job.weighting import as_relative
from pcakit._model import Result
from pcakit._prepare import adjust
from pcakit._sources import Table

#: The components that ancestry usually takes, among which regions of the genome are sought.
_ANCESTRY_COMPONENTS = 10


class Refitter:
    """Fits one table again and again, with other counts of components or other weights.

    A stream is parsed once. The first fit settles the kind of the weights, and the choice of `top_variable`.
    If it `warns`, it gives the findings of the first fit, and of later ones only a first shortfall of accuracy.
    """

    def __init__(self, table: Table, options: Options, warns: bool = False) -> None:
        self._warns = warns
        self._is_first = True
        self._fell_short = False
        if searches_for_regions(table, options):  # the regions are found once, for all the fits
            search_options = replace(options, n_components=_ANCESTRY_COMPONENTS, up_to_count=True)
            self._job = fit_table(table, search_options).job
        else:
            self._job = open_job(table, options)
        self.table = self._job.table
        self.source = self._job.source.stored()
        self.options = self._job.options

    @property
    def _is_relative(self) -> bool:
        return bool(self.options["weight_kind"] == "relative")

    def repeats(self) -> Floats:
        """After the first fit, how many observations each row is: its count, or one if it has any relative weight."""
        weights = self.source.weights
        if weights is None:
            return np.ones(self.source.n_rows)
        return (weights > 0).astype(float) if self._is_relative else weights

    def weights_of(self, repeats: Floats) -> Floats:
        """The rows' weights, if each row is as many observations as `repeats` says."""
        if not self._is_relative:
            return repeats
        weights = self.source.weights
        return repeats if weights is None else repeats * weights

    def fit(self, n_components: int | float | None, repeats: Floats | None = None) -> Result:
        """Fits up to `n_components`. After the first fit, `repeats` can say how many observations each row is."""
        source = self.source
        options = replace(self.options, n_components=n_components, up_to_count=True)
        if repeats is not None:
            weights = self.weights_of(repeats)
            source = source.with_weights(weights)
            if self._is_relative and weights.any():
                # The fit sees m copies of the weight w as one row, with (m w)² in place of their m w² in Σw².
                squares = np.square(weights)
                options.ddof *= float(np.sum(squares / np.maximum(repeats, 1)) / squares.sum())
        fitted = fit_job(replace(self._job, source=source, options=options))

        self._last_steps = fitted.steps
        next_steps = adjust.with_choices_of(self.options.steps, fitted.steps)
        self.options = replace(self.options, steps=next_steps, progress=False)
        if fitted.result.training.is_relative:
            self.options = as_relative(self.options)
        if self._warns:
            self._give_findings(fitted.result)
        return fitted.result

    def projected(self, result: Result, directions: Floats) -> Floats:
        """The scores of every row along these directions. `result` is that of the last fit, and gaps take the mean."""
        steps = adjust.filling_gaps(self._last_steps)
        unweighted = replace(self._job, source=self.source.with_weights(None))
        with unweighted.open_reader() as reader:
            matrix = steps.matrix(reader, result.training.deviation)
            return np.asarray(matrix.carry(ROWS, directions, single=False, dtype=np.float64).T)

    def _give_findings(self, result: Result) -> None:
        shortfalls = [finding for finding in result.findings if finding.code == INACCURATE]
        if self._is_first:
            give(result.findings)
        elif not self._fell_short:
            give(shortfalls)
        self._is_first = False
        if shortfalls:
            self._fell_short = True
