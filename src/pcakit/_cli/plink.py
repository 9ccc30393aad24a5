"""`--plink-out`: results in plink2's files."""

from typing import IO

import numpy as np

from pcakit._base import Array, InputError
from pcakit._base.url import Url, located
from pcakit._findings import Finding, note
from pcakit._formats.genotypes.families import ids_in, sample_ids
from pcakit._formats.writers import plink
from pcakit._formats.writers.output import Outputs, writing
from pcakit._model import Result, score_runs
from pcakit._model.gaps import call_rate
from pcakit._prepare import Pipeline
from pcakit._sources import Table


class PlinkOutput:
    """It claims its files at once."""

    def __init__(
        self, outputs: Outputs, prefix: str, table: Table, steps: Pipeline, is_weighted: bool, fam: str | None = None
    ) -> None:
        if not table.origin.field.holds_calls:
            raise InputError("--plink-out needs genotypes as the input. For other data, write the scores as a table.")
        plain = steps.is_centred and not is_weighted and steps.missing in (None, "mean", "error")
        if not plain or steps.recoding or steps.scale_rule not in (None, "binomial"):
            raise InputError(
                "--plink-out follows plink2's scaling and filling. Leave those at their defaults, or write the "
                "scores as a table."
            )
        self._outputs, self._prefix, self._table = outputs, located(prefix), table
        self._eigenvec = self.claim(".eigenvec")
        self._families, self._samples = sample_ids(table)
        if fam and self._families is not None:
            raise InputError("--fam is for data without family ids, and these have theirs. Leave it out.")
        if fam:
            self._families, self._samples = map(list, zip(*ids_in(fam, self._samples), strict=True))

    @property
    def notes(self) -> list[Finding]:
        if self._families is not None:
            return []
        said = "These data have no family ids, so plink2 takes each FID in the .eigenvec as 0."
        return [note("no-families", f"{said} To use it beside a .bed or .pgen that has some, add --fam with its .fam.")]

    def claim(self, ending: str) -> IO[bytes]:
        if isinstance(self._prefix, Url):
            return self._outputs.claim(self._prefix.with_path(lambda path: path + ending))
        return self._outputs.claim(self._prefix + ending)

    def write_scores(self, model: Result, unbiased: bool | Array | None, as_fitted: bool) -> int:
        """Over the training rows each component is a unit vector. Returns the number of rows."""
        (run,) = score_runs(model, self._table, whiten=True, unbiased=unbiased, as_fitted=as_fitted)
        # Filling shrinks the fitted samples by their call rate. Those scored on their own calls are brought in line.
        is_on_own_calls = unbiased if as_fitted else True
        factors = np.where(np.asarray(is_on_own_calls, bool), call_rate(model), 1) / _divisor(model) ** 0.5
        with writing(self._prefix):
            plink.write_eigenvec(self._eigenvec, self._families, self._samples, run.numbers * factors[..., None])
        return len(run.numbers)

    def write_fit(self, model: Result, eigenval: IO[bytes], kept: IO[bytes] | None) -> None:
        with writing(self._prefix):
            # PLINK decomposes Z Zᵀ over the number of variants, monomorphic ones included.
            plink.write_eigenval(eigenval, model.explained_variance * _divisor(model) / len(model.mean))
            if kept:
                kept.write("".join(f"{name}\n" for name in model.feature_names).encode())


def _divisor(model: Result) -> float:
    return model.training.weight - model.training.ddof
