"""One table, opened once and fitted any number of times."""

from dataclasses import replace

from pcakit._base import Floats
from pcakit._fit.fit import fit_job, fit_whole, open_job
from pcakit._fit.options import Options
from pcakit._fit.presets import READING
from pcakit._model import Model
from pcakit._prepare import Fill, Select
from pcakit._sources import Table


class Refitter:
    """A stream is parsed once. `top_variable` keeps the choice of the first fit."""

    def __init__(self, table: Table, options: Options) -> None:
        # A preset's regions are found once, among the components that ancestry usually takes.
        leading = replace(options, n_components=10, up_to_count=True)
        self._job = fit_whole(table, leading)[1] if options.preset in READING else open_job(table, options)
        self.table, self.source, self.options = self._job.table, self._job.source.stored(), self._job.options

    def stop_warning_of_gaps(self) -> None:
        """Later fits see the same ones as the first. They show no progress either."""
        steps = self.options.steps
        steps = steps.changed(Fill, missing=steps.fill.missing or "mean")
        self.options = replace(self.options, steps=steps, progress=False)

    def fit(self, n_components: int | float | None, multiples: Floats | None = None) -> Model:
        """Up to this many components, with each row's weight times its entry in `multiples`."""
        source = self.source
        if multiples is not None:
            if (weights := source.weights) is not None:
                # With the same sum, the divisor Σw − ddof stays what it was.
                multiples = multiples * weights * (weights.sum() / (multiples @ weights or 1))
            source = source.with_weights(multiples)
        options = replace(self.options, n_components=n_components, up_to_count=True)
        model, steps = fit_job(replace(self._job, source=source, options=options))
        self.options = replace(self.options, steps=self.options.steps.having(steps.get(Select)))
        return model
