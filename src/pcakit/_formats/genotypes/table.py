"""PLINK trios as one table: filtered for a fit, or lined up with a model's variants."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import polars as pl

from pcakit._base import COLUMNS, Floats, InputError, Positions, counted, listed
from pcakit._blocks.packed import GAP
from pcakit._formats.genotypes.plink import Bim, Fam, read_ids, read_trio
from pcakit._formats.genotypes.variants import matched, site, variant_names
from pcakit._sources import Traits, distinct
from pcakit._sources.annotated import AnnotatedTable
from pcakit._sources.packed import PackedSource, Variants
from pcakit._sources.table import Table

#: Of a model's variants, the share that new samples must have.
_LEAST_OVERLAP = 0.2
#: The share of missing calls above which a sample is named.
_POORLY_CALLED = 0.1
_COPIES = np.array([2, np.nan, 1, 0])
_NOT_AUTOSOMES = {"X", "Y", "MT", "M"}


def _labels(fam: Fam) -> list[pl.Series]:
    sex = pl.Series("sex", [{"1": "male", "2": "female"}.get(code) for code in fam.sexes], pl.String)
    phenotype = pl.Series("phenotype", [None if own in ("-9", "NA") else own for own in fam.phenotypes], pl.String)
    return [pl.Series("FID", fam.families), *(own for own in (sex, phenotype) if own.drop_nulls().n_unique() > 1)]


class GenotypeTable(AnnotatedTable):
    kind = "genotypes"

    def __init__(self, beds: Sequence[str], maf: float | None = None, extract: str | None = None) -> None:
        if others := [file for file in beds if not file.lower().endswith(".bed")]:
            bed = next(file for file in beds if file not in others)
            raise InputError(f"{bed!r} cannot be read as one table with {others[0]!r}. Give only .bed files.")
        trios = [read_trio(bed) for bed in beds]
        self._fam, self._calls = trios[0].fam, [trio.calls for trio in trios]
        self._mapped = [trio.holder for trio in trios if not trio.calls.flags.owndata]
        for bed, trio in zip(beds, trios, strict=True):
            if trio.fam[:2] != self._fam[:2]:
                raise InputError(
                    f"{bed!r} and {beds[0]!r} have different samples. Several trios must be parts of one cohort, such "
                    "as its chromosomes, with the samples in one order. Merge others with PLINK first."
                )
        bim = Bim(*(list(chain(*columns)) for columns in zip(*(trio.bim for trio in trios), strict=True)))
        counts, sizes = np.concatenate([trio.counts for trio in trios]), [len(trio.calls) for trio in trios]
        # A variant with no call at all has no mean to fill with, and counts as monomorphic.
        levels = np.where(counts[:, GAP, None] == len(self._fam.samples), 0.0, _COPIES)
        files, rows = np.repeat(np.arange(len(trios)), sizes), np.concatenate([np.arange(size) for size in sizes])
        self._variants = Variants(files, rows, levels, counts)
        kept, notes = self._filtered(bim, maf, extract)
        names = distinct(variant_names(bim))[0]
        if len(kept) < len(rows):
            self._variants = self._variants.take(kept)
            names, *columns = ([column[at] for at in kept.tolist()] for column in (names, *bim))
            bim = Bim(*columns)
        self._bim = bim
        self.annotate(names, pl.Series("IID", self._fam.samples), _labels(self._fam))
        self.description = "PLINK 1" if len(beds) == 1 else f"{len(beds)} PLINK 1 trios"
        self.notes = [*self.notes, *notes, *_on_chromosomes(bim.chromosomes), *self._on_poor_calls(self.numeric())]

    def _filtered(self, bim: Bim, maf: float | None, extract: str | None) -> tuple[Positions, list[str]]:
        counts, notes = self._variants.counts, []
        kept = np.ones(len(counts), bool)
        if extract is not None:
            wanted = read_ids(extract)
            kept = np.array([name in wanted for name in bim.ids])
            if not kept.any():
                raise InputError(
                    f"extract: {extract!r} names none of the variants, such as {listed(bim.ids[:3])}. "
                    f"It holds {listed(sorted(wanted), 3) or 'nothing'}. Give their ids, as in plink2's .prune.in."
                )
            unknown = len(wanted.difference(bim.ids))
            notes.append(
                f"Kept the {kept.sum():,} of {counted(len(kept), 'variant')} that {extract!r} names."
                + f" Its other {unknown:,} are not in the data." * bool(unknown)
            )
        if maf is not None:
            minor = 2 * np.minimum(counts[:, 0], counts[:, 3]) + counts[:, 2]
            frequency = minor / np.maximum(2 * (counts.sum(axis=1) - counts[:, GAP]), 1)
            rare = kept & (frequency < maf * (1 - 1e-12)) & (counts[:, GAP] < len(self._fam.samples))  # as in plink2
            if not (kept & ~rare).any():
                raise InputError(
                    f"maf={maf:g} leaves no variant: the highest is {frequency[kept].max():.3g}. Lower it."
                )
            notes.append(f"Left out {counted(int(rare.sum()), 'variant')} with a minor allele frequency under {maf:g}.")
            kept &= ~rare
        return np.flatnonzero(kept), notes

    def _on_poor_calls(self, columns: Positions) -> list[str]:
        source = self.select(columns, None)
        if not self._variants.counts[columns, GAP].any():
            return []
        blocks = (load() for batch in source.batches(COLUMNS, 1 << 22) for load in batch)
        shares = np.sum([block.gaps_by_row() for block in blocks], axis=0) / len(columns)
        poor = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > _POORLY_CALLED)]
        if not len(poor):
            return []
        return [
            f"Poorly called, with over {_POORLY_CALLED:.0%} of calls missing (at worst {shares.max():.0%}): "
            f"{listed([self._fam.samples[row] for row in poor])}. Filling pulls such a sample toward the centre; "
            f"plink2 --mind {_POORLY_CALLED:g} removes them."
        ]

    def select(self, columns: Positions, weights: Floats | None) -> PackedSource:
        return PackedSource(self._calls, self._variants.take(columns), self.n_rows, weights, self._mapped)

    def traits(self, columns: Positions) -> Traits:
        bim, chosen = self._bim, columns.tolist()
        return {
            "alleles": [[own[at] for at in chosen] for own in (bim.counted, bim.other)],
            "renamed": {self.names[at]: [bim.ids[at], site(bim, at)] for at in chosen if self.names[at] != bim.ids[at]},
            "uncalled": np.flatnonzero(self._variants.counts[columns, GAP] == self.n_rows).tolist(),
        }

    def like(self, traits: Traits, names: Sequence[str] | None) -> Table:
        if "alleles" not in traits or names is None or self.absent is not None:
            return self
        found, directions, doubts = matched(self._bim, self.names, traits, names)
        files, rows, levels, counts = self._variants.take(found)
        usable = (directions != 0) & (counts[:, GAP] < self.n_rows)
        levels = np.where(usable[:, None], np.where((directions < 0)[:, None], 2 - levels, levels), np.nan)
        usable[traits["uncalled"]], levels[traits["uncalled"]] = True, 0  # they had no part in the model
        share = f"{usable.sum():,} of the model's {counted(len(names), 'variant')}"
        if usable.mean() < _LEAST_OVERLAP:
            raise InputError(
                f"Only {share} are called in these data{doubts}. "
                f"At least {_LEAST_OVERLAP:.0%} are needed. The model's ids are like {listed(names[:2])}, and these "
                f"like {listed(self.names[:2])}. Make the files agree, or refit on the shared variants with extract=."
            )
        table = self.copied()
        table._variants, table.absent = Variants(files, rows, levels, counts), np.flatnonzero(~usable)
        table.annotate(names, self.index, self._labels)
        table.cautions = [f"Scored from the {share} that are called in these data{doubts}."] * (not usable.all())
        table.notes = table._on_poor_calls(np.flatnonzero(usable))
        if n_swapped := np.count_nonzero(usable & (directions < 0)):
            table.notes.append(f"The alleles of {counted(int(n_swapped), 'variant')} were swapped to match the model.")
        return table


def _on_chromosomes(chromosomes: list[str]) -> list[str]:
    codes = {code for code in set(chromosomes) if code.upper().removeprefix("CHR") in _NOT_AUTOSOMES}
    if not codes:
        return []
    return [
        f"{counted(sum(map(chromosomes.count, codes)), 'variant')} on {listed(sorted(codes))} took part, and may "
        "split the samples by sex. plink2 --pca leaves them out, and plink2 --autosome removes them."
    ]
