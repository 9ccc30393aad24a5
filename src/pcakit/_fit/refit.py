"""One table, opened once and fitted any number of times."""

from dataclasses import replace

import numpy as np

from pcakit._base import ROWS, Floats
from pcakit._findings import give
from pcakit._findings.finding import INACCURATE
from pcakit._fit.fit import fit_job, fit_table, open_job, refits_without_regions
from pcakit._job.options import Options
from pcakit._job.weighting import as_relative
from pcakit._model import Result
from pcakit._prepare import adjust
from pcakit._sources import Table


class Refitter:
    """A stream is parsed once. The first fit settles the kind of the weights, and the choice of `top_variable`.

    If it `warns`, it gives the findings of the first fit, and of later ones only a first shortfall of accuracy.
    """

    def __init__(self, table: Table, options: Options, warns: bool = False) -> None:
        self._warns, self._is_first, self._fell_short = warns, True, False
        if refits_without_regions(table, options):
            # They are found once, among the components that ancestry usually takes.
            self._job = fit_table(table, replace(options, n_components=10, up_to_count=True)).job
        else:
            self._job = open_job(table, options)
        self.table, self.source, self.options = self._job.table, self._job.source.stored(), self._job.options

    @property
    def _is_relative(self) -> bool:
        return bool(self.options["weight_kind"] == "relative")

    def repeats(self) -> Floats:
        """After the first fit, how many observations each row is: its count, or one if it has any relative weight."""
        if (weights := self.source.weights) is None:
            return np.ones(self.source.n_rows)
        return (weights > 0).astype(float) if self._is_relative else weights

    def weights_of(self, repeats: Floats) -> Floats:
        """The rows' weights, if each is this many observations."""
        if self._is_relative and (weights := self.source.weights) is not None:
            return repeats * weights
        return repeats

    def fit(self, n_components: int | float | None, repeats: Floats | None = None) -> Result:
        """Up to this many components. After the first fit, `repeats` can take the place of the rows' own."""
        source, options = self.source, replace(self.options, n_components=n_components, up_to_count=True)
        if repeats is not None:
            source = source.with_weights(weights := self.weights_of(repeats))
            if self._is_relative and weights.any():
                # The fit sees m copies of the weight w as one row, with (m w)² in place of their m w² in Σw².
                squares = np.square(weights)
                options.ddof *= float(np.sum(squares / np.maximum(repeats, 1)) / squares.sum())
        model, self._steps, _ = fit_job(replace(self._job, source=source, options=options))
        self.options = replace(
            self.options, steps=adjust.with_choices_of(self.options.steps, self._steps), progress=False
        )
        if model.training.is_relative:
            self.options = as_relative(self.options)
        if self._warns:
            self._give(model)
        return model

    def projected(self, model: Result, directions: Floats) -> Floats:
        """Every row of the source, as prepared by the last fit, which gave this model. Gaps take the mean."""
        steps = adjust.filling_gaps(self._steps)
        with replace(self._job, source=self.source.with_weights(None)).reading() as reader:
            matrix = steps.matrix(reader, model.training.deviation)
            return np.asarray(matrix.carry(ROWS, directions, False, np.float64).T)

    def _give(self, model: Result) -> None:
        shortfalls = [] if self._fell_short else [found for found in model.findings if found.code == INACCURATE]
        give(model.findings if self._is_first else shortfalls)
        self._is_first, self._fell_short = False, self._fell_short or bool(shortfalls)
