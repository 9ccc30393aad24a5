"""`--plink-out`: results in plink2's files."""

from typing import IO

import numpy as np

from pcakit._base import Array, InputError
from pcakit._base.url import Url, located
from pcakit._findings import Finding, note
from pcakit._formats.genotypes.families import ids_from_fam, sample_ids
from pcakit._formats.writers import plink
from pcakit._formats.writers.output import Outputs, writing
from pcakit._model import Result, score_runs
from pcakit._model.gaps.completion import call_rate
from pcakit._prepare import Pipeline
from pcakit._sources import Table


class PlinkOutput:
    """The `.eigenvec` for a table of genotypes. Making one claims the file."""

    def __init__(
        self, outputs: Outputs, prefix: str, table: Table, *, steps: Pipeline, is_weighted: bool, fam: str | None
    ) -> None:
        if not table.origin.field.holds_genotypes:
            raise InputError("--plink-out needs genotypes as the input. For other data, write the scores as a table.")
        if is_weighted or not _prepares_as_plink_does(steps):
            raise InputError(
                "--plink-out follows plink2's scaling and filling. Leave those at their defaults, or write the "
                "scores as a table."
            )
        self._outputs = outputs
        self._prefix = located(prefix)
        self._table = table
        self._eigenvec = self._claim(".eigenvec")
        self._families, self._samples = sample_ids(table)
        if fam:
            if self._families is not None:
                raise InputError("--fam is for data without family ids, and these have theirs. Leave it out.")
            ids = ids_from_fam(fam, self._samples)
            self._families = [family for family, _ in ids]
            self._samples = [sample for _, sample in ids]

    @property
    def notes(self) -> list[Finding]:
        if self._families is not None:
            return []
        message = (
            "These data have no family ids, so plink2 takes each FID in the .eigenvec as 0. "
            "To use it beside a .bed or .pgen that has some, add --fam with its .fam."
        )
        return [note("no-families", message)]

    def write_scores(self, result: Result, unbiased: bool | Array | None, as_fitted: bool) -> int:
        """Writes the scores, and returns the number of rows. Over the training rows each component is a unit vector."""
        (run,) = score_runs(result, self._table, whiten=True, unbiased=unbiased, as_fitted=as_fitted)
        # Filling shrinks the fitted samples by their call rate. Those scored on their calls alone are brought in line.
        is_unfilled = np.asarray(unbiased if as_fitted else True, bool)
        factors = np.where(is_unfilled, call_rate(result), 1) / _divisor(result) ** 0.5
        with writing(self._prefix):
            plink.write_eigenvec(self._eigenvec, self._families, self._samples, run.numbers * factors[..., None])
        return len(run.numbers)

    def _claim(self, ending: str) -> IO[bytes]:
        if isinstance(self._prefix, Url):
            return self._outputs.claim(self._prefix.with_path(lambda path: path + ending))
        return self._outputs.claim(self._prefix + ending)


class PlinkFitOutput(PlinkOutput):
    """The files of a fit: the `.eigenvec`, the `.eigenval`, and a `.prune.in` if the variants were pruned."""

    def __init__(
        self, outputs: Outputs, prefix: str, table: Table, *, steps: Pipeline, is_weighted: bool, fam: str | None
    ) -> None:
        super().__init__(outputs, prefix, table, steps=steps, is_weighted=is_weighted, fam=fam)
        is_pruned = table.origin.request.given.get("prune", 1) < 1
        self._eigenval = self._claim(".eigenval")
        self._kept_variants = self._claim(".prune.in") if is_pruned else None

    def write_fit(self, result: Result, unbiased: bool | Array) -> None:
        """Writes all the files. `unbiased` marks the rows that are to be scored as new ones."""
        self.write_scores(result, unbiased, as_fitted=True)
        with writing(self._prefix):
            # PLINK decomposes Z Zᵀ over the number of variants, monomorphic ones included.
            plink.write_eigenval(self._eigenval, result.explained_variance * _divisor(result) / len(result.mean))
            if self._kept_variants:
                self._kept_variants.write("".join(f"{name}\n" for name in result.feature_names).encode())


def _prepares_as_plink_does(steps: Pipeline) -> bool:
    fills_with_means = steps.missing in (None, "mean", "error")
    scales_binomially = steps.scale_rule in (None, "binomial")
    keeps_calls = not steps.recoding
    return steps.is_centred and fills_with_means and scales_binomially and keeps_calls


def _divisor(result: Result) -> float:
    """What the sums of squares were divided by to give variances, such as n − 1."""
    return result.training.weight - result.training.ddof
