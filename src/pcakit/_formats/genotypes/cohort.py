"""One or more files of the same samples as a cohort, with all their variants."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import polars as pl

from pcakit._base import Array, InputError, Positions, counted
from pcakit._blocks.packed import GAP
from pcakit._findings import Finding, note
from pcakit._formats.genotypes.contents import Bim, Contents
from pcakit._formats.genotypes.pgen import read_pgen
from pcakit._formats.genotypes.plink import read_bed
from pcakit._formats.genotypes.reference_blocks import ReferenceBlocks
from pcakit._formats.genotypes.sniff import holds_vcf
from pcakit._formats.genotypes.vcf import read_vcf
from pcakit._formats.registry import GENOTYPES
from pcakit._kernels.twins import codes_at
from pcakit._sources import distinct
from pcakit._sources.packed import Calls, PackedSource, Variants

#: The copies of the counted allele that each 2-bit code of a .bed stands for.
_COPIES_BY_CODE = np.array([2, np.nan, 1, 0])
_SEXES = {"1": "male", "m": "male", "male": "male", "2": "female", "f": "female", "female": "female"}


class Cohort:
    """All the samples and variants of some files, before any filter. Its methods take both by their numbers."""

    def __init__(self, files: Sequence[str]) -> None:
        _check_are_genotypes(files)
        contents = [_read(file) for file in files]
        _check_same_samples(files, contents)
        self.fam = contents[0].fam
        self.bim = _joined_variants(contents)
        if not self.bim.ids:
            raise InputError(f"{files[0]!r} holds no biallelic variant. {_remedy_for_no_variants(contents)}")

        self.names = distinct(self.bim.names())[0]
        self.n_samples = len(self.fam.ids)
        self.calls = Calls(
            [content.calls for content in contents],
            self.n_samples,
            mapped=[content.mapped_file for content in contents if content.mapped_file],
        )

        #: The calls of a gVCF's reference blocks are numbered after those of all the variants.
        self.reference_blocks, order = _blocks_after_variants(contents)
        sizes = [len(content.calls) for content in contents]
        #: For each variant or reference block, the file that holds its calls and the row in that file.
        self._files = np.repeat(np.arange(len(contents)), sizes)[order]
        self._rows = np.concatenate([np.arange(size) for size in sizes])[order]
        known_counts = [content.counts for content in contents if content.counts is not None]
        if len(known_counts) == len(contents):
            self._counts = np.concatenate(known_counts)
        else:
            self._counts = self.calls.counts(self._files, self._rows)

        self.description = _describe(contents)
        self.n_multiallelic = sum(content.n_multiallelic for content in contents)
        self.notes = _notes_on_reading(contents, self.n_multiallelic)
        sex_codes = self.fam.labels.get("sex", [""] * self.n_samples)
        self.sexes = [_SEXES.get(code.lower()) for code in sex_codes]

    def labels(self, samples: Positions) -> list[pl.Series]:
        """The labels of these samples: FID, and the sex and the phenotypes where those vary in the cohort."""
        phenotypes = [_phenotype(name, values) for name, values in self.fam.labels.items() if name != "sex"]
        sexes = pl.Series("sex", self.sexes, pl.String)
        labels = [label for label in (sexes, *phenotypes) if label.drop_nulls().n_unique() > 1]
        if self.fam.families is not None:
            labels.insert(0, pl.Series("FID", self.fam.families))
        return [label.gather(samples) for label in labels]

    def counts(self, samples: Positions, variants: Positions) -> Array:
        """Variants × 4: how many of these samples have each 2-bit code."""
        if len(samples) == self.n_samples:
            return self._counts[variants]
        return self.calls.of_samples(samples).counts(self._files[variants], self._rows[variants])

    def variants(self, variants: Positions, counts: Array) -> Variants:
        """Where the calls of these variants lie, with what their codes stand for."""
        return Variants(
            files=self._files[variants],
            rows=self._rows[variants],
            levels=np.tile(_COPIES_BY_CODE, (len(variants), 1)),
            counts=counts,
        )

    def copies(self, samples: Positions, variants: Positions) -> Array:
        """Samples × variants: the copies of the counted allele, with NaN for a missing call."""
        packed, rows = self.calls.lines(self._files[variants], self._rows[variants])
        return _COPIES_BY_CODE[codes_at(packed, rows, samples)].T

    def missing_calls(self, samples: Positions, variants: Positions) -> Array:
        """For each of these samples, how many of these variants it has no call for."""
        n_missing = np.zeros(len(samples))
        stored = self.variants(variants, self._counts[variants])
        if not stored.counts[:, GAP].any():
            return n_missing

        def record(rows: slice, grams: Array) -> None:
            n_missing[rows] = grams[:, 0, 0]

        # The Gram matrix of a vector of ones over a sample's gaps is their number.
        source = PackedSource(self.calls.of_samples(samples), stored, weights=None)
        source.each_gap_gram(np.ones((len(variants), 1)), record)
        return n_missing


def _read(file: str) -> Contents:
    ending = file.lower().rpartition(".")[2]
    if ending == "bed":
        return read_bed(file)
    if ending == "pgen":
        return read_pgen(file)
    return read_vcf(file)


def _check_are_genotypes(files: Sequence[str]) -> None:
    others = [file for file in files if not (file.lower().endswith(GENOTYPES) or holds_vcf(file))]
    if others:
        of_genotypes = next(file for file in files if file not in others)
        raise InputError(
            f"{of_genotypes!r} cannot be read as one table with {others[0]!r}. Give only files of genotypes."
        )


def _check_same_samples(files: Sequence[str], contents: Sequence[Contents]) -> None:
    first = contents[0].fam
    for file, content in zip(files, contents, strict=True):
        fam = content.fam
        both_have_families = fam.families is not None and first.families is not None
        if fam.ids != first.ids or (both_have_families and fam.families != first.families):
            raise InputError(
                f"{file!r} and {files[0]!r} have different samples. Several files must be parts of one cohort, "
                "such as its chromosomes, with the samples in one order. Merge others with PLINK first."
            )


def _joined_variants(contents: Sequence[Contents]) -> Bim:
    bims = [content.bim for content in contents]
    return Bim._make(list(chain(*columns)) for columns in zip(*bims, strict=True))


def _remedy_for_no_variants(contents: Sequence[Contents]) -> str:
    if any(content.n_multiallelic for content in contents):
        return "Split its sites with bcftools norm -m-."
    if any(content.reference_blocks for content in contents):
        return "It has only blocks of reference calls. Give the whole gVCF."
    return "Check that it was written whole."


def _blocks_after_variants(contents: Sequence[Contents]) -> tuple[list[ReferenceBlocks], Positions]:
    """The reference blocks, numbered after all the variants; and the order of the files' rows that numbers them so."""
    renumbered = []
    moved_rows = []
    next_number = sum(len(content.bim.ids) for content in contents)
    n_rows = 0
    for content in contents:
        for blocks in content.reference_blocks:
            renumbered.append(blocks._replace(rows=next_number + np.arange(len(blocks.rows))))
            moved_rows.append(n_rows + blocks.rows)
            next_number += len(blocks.rows)
        n_rows += len(content.calls)

    order = np.arange(n_rows)
    if moved_rows:
        block_rows = np.concatenate(moved_rows)
        order = np.concatenate([np.delete(order, block_rows), block_rows])
    return renumbered, order


def _describe(contents: Sequence[Contents]) -> str:
    formats = " and ".join(dict.fromkeys(content.format_name for content in contents))
    if len(contents) == 1:
        return formats
    noun = "trios" if "PLINK" in formats else "files"
    return f"{len(contents)} {formats} {noun}"


def _notes_on_reading(contents: Sequence[Contents], n_multiallelic: int) -> list[Finding]:
    notes = list(dict.fromkeys(finding for content in contents for finding in content.notes))
    if n_multiallelic:
        left_out = f"Left out {counted(n_multiallelic, 'multiallelic variant')}."
        notes.append(note("multiallelic", f"{left_out} To use them, split them with bcftools norm -m-."))
    n_without_reads = sum(content.n_without_reads for content in contents)
    if n_without_reads:
        notes.append(note("no-reads", f"Took {counted(n_without_reads, 'call')} of 0/0 with no reads as missing."))
    return notes


def _phenotype(name: str, values: list[str]) -> pl.Series:
    """A phenotype as a label, with PLINK's missing values as nulls."""
    missing = {"-9", "NA", "nan", "NONE"}
    is_case_control = "2" in values and set(values) <= {"0", "1", "2", *missing}
    if is_case_control:
        missing.add("0")
    return pl.Series(name, [None if value in missing else value for value in values], pl.String)
