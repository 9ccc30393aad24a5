"""One or more files of the same samples as a cohort, with all their variants."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import polars as pl

from pcakit._base import Array, InputError, Positions
from pcakit._blocks.packed import GAP
from pcakit._formats.genotypes.blocks import Blocks
from pcakit._formats.genotypes.contents import Bim, Stored, on_multiallelic
from pcakit._formats.genotypes.depth import on_no_reads
from pcakit._formats.genotypes.pgen import read_pgen
from pcakit._formats.genotypes.plink import read_bed
from pcakit._formats.genotypes.sniff import holds_vcf
from pcakit._formats.genotypes.variants import variant_names
from pcakit._formats.genotypes.vcf import read_vcf
from pcakit._formats.registry import GENOTYPES
from pcakit._kernels.twins import codes_at
from pcakit._sources import distinct
from pcakit._sources.packed import Calls, PackedSource, Variants

COPIES = np.array([2, np.nan, 1, 0])
_SEXES = {"1": "male", "m": "male", "male": "male", "2": "female", "f": "female", "female": "female"}


def _read(file: str) -> Stored:
    ending = file.lower().rpartition(".")[2]
    return (read_bed if ending == "bed" else read_pgen if ending == "pgen" else read_vcf)(file)


def _phenotype(name: str, values: list[str]) -> pl.Series:
    """Where 1 and 2 are controls and cases, 0 is missing too."""
    missing = {"-9", "NA", "nan", "NONE"}
    missing |= {"0"} if "2" in values and set(values) <= {"0", "1", "2", *missing} else set()
    return pl.Series(name, [None if own in missing else own for own in values], pl.String)


def _blocks_after_variants(parts: Sequence[Stored]) -> tuple[list[Blocks], Positions]:
    """The blocks with their new numbers, and the order of all the files' rows that gives those."""
    blocks, moved, number, first_row = [], [], sum(len(part.bim.ids) for part in parts), 0
    for part in parts:
        for spans in part.blocks:
            blocks.append(spans._replace(rows=number + np.arange(len(spans.rows))))
            moved.append(first_row + spans.rows)
            number += len(spans.rows)
        first_row += len(part.calls)
    rows = np.arange(first_row)
    return blocks, np.concatenate([np.delete(rows, np.concatenate(moved)), *moved]) if moved else rows


class Cohort:
    def __init__(self, files: Sequence[str]) -> None:
        if others := [file for file in files if not (file.lower().endswith(GENOTYPES) or holds_vcf(file))]:
            own = next(file for file in files if file not in others)
            raise InputError(f"{own!r} cannot be read as one table with {others[0]!r}. Give only files of genotypes.")
        parts = [_read(file) for file in files]
        self.fam = parts[0].fam
        for file, part in zip(files, parts, strict=True):
            has_families = part.fam.families is not None and self.fam.families is not None
            if part.fam.ids != self.fam.ids or (has_families and part.fam.families != self.fam.families):
                raise InputError(
                    f"{file!r} and {files[0]!r} have different samples. Several files must be parts of one cohort, "
                    "such as its chromosomes, with the samples in one order. Merge others with PLINK first."
                )
        self.bim = Bim._make(list(chain(*columns)) for columns in zip(*(part.bim for part in parts), strict=True))
        if not self.bim.ids:
            remedy = "Check that it was written whole."
            if any(part.n_multiallelic for part in parts):
                remedy = "Split its sites with bcftools norm -m-."
            elif any(part.blocks for part in parts):
                remedy = "It has only blocks of reference calls. Give the whole gVCF."
            raise InputError(f"{files[0]!r} holds no biallelic variant. {remedy}")
        self.names, self.n_samples = distinct(variant_names(self.bim))[0], len(self.fam.ids)
        self.calls = Calls([part.calls for part in parts], self.n_samples, None, [p.holder for p in parts if p.holder])
        sizes = [len(part.calls) for part in parts]
        files_of, rows = np.repeat(np.arange(len(parts)), sizes), np.concatenate(list(map(np.arange, sizes)))
        #: The calls of a gVCF's blocks are numbered after those of all the variants.
        self.blocks, order = _blocks_after_variants(parts)
        self._files, self._rows = files_of[order], rows[order]
        counts = [part.counts for part in parts if part.counts is not None]
        self._counts = (
            np.concatenate(counts) if len(counts) == len(parts) else self.calls.counts(self._files, self._rows)
        )
        kinds = " and ".join(dict.fromkeys(part.kind for part in parts))
        self.description = kinds if len(files) == 1 else f"{len(files)} {kinds} {'trios' if 'PL' in kinds else 'files'}"
        self.n_multiallelic = sum(part.n_multiallelic for part in parts)
        self.notes = list(dict.fromkeys(note for part in parts for note in part.notes))
        self.notes += [on_multiallelic(self.n_multiallelic)] * bool(self.n_multiallelic)
        if n_without_reads := sum(part.n_without_reads for part in parts):
            self.notes.append(on_no_reads(n_without_reads))
        self.sexes = [_SEXES.get(code.lower()) for code in self.fam.labels.get("sex", [""] * self.n_samples)]

    def labels(self, samples: Positions) -> list[pl.Series]:
        """FID, and the others where they vary."""
        others = [_phenotype(name, own) for name, own in self.fam.labels.items() if name != "sex"]
        varying = [own for own in (pl.Series("sex", self.sexes, pl.String), *others) if own.drop_nulls().n_unique() > 1]
        families = [] if self.fam.families is None else [pl.Series("FID", self.fam.families)]
        return [own.gather(samples) for own in families + varying]

    def counts(self, samples: Positions, variants: Positions) -> Array:
        if len(samples) == self.n_samples:
            return self._counts[variants]
        return self.calls.of_samples(samples).counts(self._files[variants], self._rows[variants])

    def variants(self, variants: Positions, counts: Array) -> Variants:
        return Variants(self._files[variants], self._rows[variants], np.tile(COPIES, (len(variants), 1)), counts)

    def copies(self, samples: Positions, variants: Positions) -> Array:
        """Samples × variants, with NaN for a missing call."""
        return COPIES[codes_at(*self.calls.lines(self._files[variants], self._rows[variants]), samples)].T

    def missing_calls(self, samples: Positions, variants: Positions) -> Array:
        """Of each of these samples."""
        found, own = np.zeros(len(samples)), self.variants(variants, self._counts[variants])
        if own.counts[:, GAP].any():
            source = PackedSource(self.calls.of_samples(samples), own, None)
            source.each_gap_gram(
                np.ones((len(variants), 1)), lambda rows, grams: np.copyto(found[rows], grams[:, 0, 0])
            )
        return found
