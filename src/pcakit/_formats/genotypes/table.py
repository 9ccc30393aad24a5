"""A cohort as a table: filtered for a fit, or lined up with a model's variants."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from pcakit._base import Array, Floats, InputError, Positions, counted, listed, option
from pcakit._blocks.packed import GAP
from pcakit._findings import Finding, advise, note, warning
from pcakit._formats.genotypes.blocks import covering
from pcakit._formats.genotypes.cohort import Cohort
from pcakit._formats.genotypes.preset import are_gaps_common, loose_mind, suited
from pcakit._formats.genotypes.quality import Choice, Filters
from pcakit._formats.genotypes.variants import matched, site
from pcakit._options import clashes
from pcakit._sources import Field, Origin, Traits
from pcakit._sources.annotated import AnnotatedTable
from pcakit._sources.packed import PackedSource
from pcakit._sources.table import Table

#: Of a model's variants, the share that new samples must have.
_LEAST_OVERLAP = 0.2
#: The share of missing calls above which a sample is named.
_POORLY_CALLED = 0.1
#: Up to so few samples are bound to have sites that are 0/0 in all, among this many times their number squared.
_FEW, _TELLING = 4, 100
#: The share of variants whose REF may differ from the model's, as it does between versions of a genome.
_STRAY_SWAPS = 0.02


GENOTYPES = Field(
    name="genotypes",
    fact=clashes.GENOTYPES,
    is_free_form=False,
    row_names="IID",
    takes_id_column=False,
    has_families=True,
    filters_rows=True,
    default_missing="mean",
    default_scale="binomial",
    holds_calls=True,
)


class GenotypeTable(AnnotatedTable):
    origin = Origin(field=GENOTYPES)

    def __init__(self, files: Sequence[str], **given: Any) -> None:
        self._cohort, self._given = Cohort(files), given
        self._suited: dict[str, Any] | None = None
        self.description = self._cohort.description
        self._adopt(Choice(self._cohort, Filters(**given)))

    def _adopt(self, choice: Choice) -> None:
        cohort, self._choice = self._cohort, choice
        self.amend_origin(left_out=choice.left_out)
        self._calls, self._variants = (
            cohort.calls.of_samples(choice.samples),
            cohort.variants(choice.variants, choice.counts),
        )
        # A variant with no call at all has no mean to fill with, and counts as monomorphic.
        self._variants.levels[choice.counts[:, GAP] == len(choice.samples)] = 0
        names = list(map(cohort.names.__getitem__, choice.variants.tolist()))
        self.annotate(names, pl.Series("IID", cohort.fam.ids).gather(choice.samples), cohort.labels(choice.samples))
        self.notes = [*self.notes, *choice.notes]

    def suited(self, standard: Mapping[str, Any]) -> dict[str, Any]:
        """A preset's filters for this cohort, with those that the user gave in their place."""
        if self._suited is None:
            self._suited = suited(standard, self._cohort, self._choice)
        filters = self._suited | self._given
        return {name: filters[name] for name in standard if name in filters}

    def filtered(self, filters: Mapping[str, Any]) -> "GenotypeTable":
        """As if it had been scanned with these too."""
        table = self.copied()
        table._given = self._given | dict(filters)
        table._adopt(Choice(self._cohort, Filters(**table._given)))
        return table

    def for_training(self, defaults: Mapping[str, Any], extra: Mapping[str, Any]) -> Table:
        """The table as a fit takes it: with the filters `defaults` where the user gave none, and `extra` beside any."""
        if self.origin.training_rows is not None or self.origin.absent is not None:
            return self
        given = {**defaults, **self._given, **extra}
        given["exclude_regions"] = (*self._given.get("exclude_regions", ()), *extra.get("exclude_regions", ()))
        table, choice, filters = self.copied(), self._choice, Filters(**given)
        is_pruned = filters.prune is not None or filters.prune_window is not None
        if filters != choice.filters or is_pruned or choice.genome.on_sex_chromosomes()[choice.variants].any():
            choice = Choice(self._cohort, filters, choice.samples)
            choice.leave_out_sex_chromosomes()
            choice.prune()
            table._adopt(choice)
        table._calls, table._variants = table._calls.compacted(table._variants)
        table.amend_origin(training_rows=np.searchsorted(self._choice.samples, choice.samples))
        if filters.mind is None and (poor := table._on_poor_calls(shares := choice.missing_shares())):
            said = f"{poor} Filling pulls such a sample toward the centre."
            limit = _POORLY_CALLED if choice.genome.could_be_human else self._limit_of_gaps(shares)
            which = "them" if limit == _POORLY_CALLED else "the worst"
            advice = advise(f"To leave {which} out, use", mind=limit) if shares.max() > limit else ""
            table.notes = [*table.notes, note("poor-calls", said, advice)]
        return table

    @staticmethod
    def _limit_of_gaps(shares: Array) -> float:
        """In RAD data a distant population has many gaps, and the usual limit would take all of it."""
        return loose_mind(shares) if are_gaps_common(shares, _POORLY_CALLED) else _POORLY_CALLED

    def _on_poor_calls(self, shares: Array) -> str:
        poor = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > _POORLY_CALLED)]
        return (
            f"Poorly called, with over {_POORLY_CALLED:.0%} of calls missing (at worst {shares.max():.0%}): "
            f"{listed(self.index.gather(poor).to_list())}."
        ) * bool(len(poor))

    def select(self, columns: Positions, weights: Floats | None) -> PackedSource:
        return PackedSource(self._calls, self._variants.take(columns), weights)

    def traits(self, columns: Positions) -> Traits:
        if self.origin.absent is not None:
            return {}
        bim = self._cohort.bim.take(self._choice.variants[columns])
        names = list(map(self.names.__getitem__, columns.tolist()))
        renamed = [] if names == bim.ids else [at for at, name in enumerate(names) if name != bim.ids[at]]
        return {
            "alleles": [bim.counted, bim.other],
            "sites": (bim.chromosomes, bim.places),
            "renamed": {names[at]: [bim.ids[at], site(bim, at)] for at in renamed},
            "uncalled": np.flatnonzero(self._variants.counts[columns, GAP] == self.n_rows).tolist(),
        }

    def _fill_from_blocks(
        self, traits: Traits, names: Sequence[str], found: Positions, directions: Positions
    ) -> list[Finding]:
        """Gives each of the model's variants that has no record the calls of the gVCF's block that holds its site."""
        rows = covering(self._cohort.blocks, *traits["sites"])
        is_covered = (rows >= 0) & (directions == 0) & self._choice.allows(*traits["sites"], names)
        if not is_covered.any():
            return []
        # A block does not spell out its bases, so REF must be the allele that the model does not count, or the other.
        n_same, n_swapped = np.count_nonzero(directions > 0), np.count_nonzero(directions < 0)
        if min(n_same, n_swapped) > _STRAY_SWAPS * (n_same + n_swapped):
            raise InputError(
                f"A gVCF's blocks stand for the reference allele, and the model does not know which that is: it counts "
                f"ALT at {n_same:,} of these sites and REF at {n_swapped:,}. Refit it to a VCF, or to files from "
                "plink2 --ref-from-fa, or call this sample's genotypes at the model's sites."
            )
        found[is_covered], directions[is_covered] = rows[is_covered], 1 if n_same >= n_swapped else -1
        return [note("blocks", f"Read {counted(int(is_covered.sum()), 'variant')} from blocks of reference calls.")]

    def like(self, traits: Traits, names: Sequence[str] | None) -> Table:
        if "alleles" not in traits or names is None or self.origin.absent is not None:
            return self
        cohort, samples, sites = self._cohort, self._choice.samples, self._choice.sites
        own_names = list(map(cohort.names.__getitem__, sites.tolist()))
        found, directions, doubts, notes = matched(cohort.bim.take(sites), own_names, traits, names)
        found = sites[found]
        if cohort.blocks and "sites" in traits:
            notes += self._fill_from_blocks(traits, names, found, directions)
        usable, variants = directions != 0, cohort.variants(found, cohort.counts(samples, found))
        carries_alt = np.nansum(variants.levels * variants.counts, axis=1)[usable] > 0
        variants.levels[directions < 0] = 2 - variants.levels[directions < 0]
        variants.levels[~usable], variants.counts[~usable] = np.nan, [self.n_rows, 0, 0, 0]
        is_called = usable.copy()
        is_called[traits["uncalled"]], usable[traits["uncalled"]] = False, True
        variants.levels[traits["uncalled"]] = 0  # they had no part in the model
        share = f"{usable.sum():,} of the model's {counted(len(names), 'variant')}"
        if usable.mean() < _LEAST_OVERLAP:
            raise InputError(
                f"Only {share} are in these data{doubts}. At least {_LEAST_OVERLAP:.0%} are needed. The model's are "
                f"like {listed(names[:2])}, and these like {listed(own_names[:2])}. Give them the same ids or the same "
                "genome build, or refit on the shared variants with ",
                option("extract"),
                ".",
            )
        table = self.copied()
        table._calls = cohort.calls.of_samples(samples)
        table._variants = variants
        table.annotate(names, self.index, self._labels)
        cautions = (
            []
            if usable.all()
            else [warning("absent-variants", f"Scored from the {share} that are in these data{doubts}.")]
        )
        if cautions and len(carries_alt) >= _TELLING * self.n_rows**2 and carries_alt.all() and self.n_rows <= _FEW:
            cautions.append(
                warning(
                    "only-variant-sites",
                    "These data list only the sites where a sample has an ALT allele, which biases the scores outward. "
                    "Call every site of the model, with the 0/0 genotypes.",
                )
            )
        table.amend_origin(absent=np.flatnonzero(~usable), cautions=cautions)
        table.notes = [*self._choice.notes * (self.origin.training_rows is None), *notes]
        missing = cohort.missing_calls(samples, found[is_called]) / max(1, is_called.sum())
        if self.origin.training_rows is None and (poor := self._on_poor_calls(missing)):
            table.notes.append(note("poor-calls", f"{poor} Each is scored on its own calls, and so less precisely."))
        if n_swapped := np.count_nonzero(is_called & (directions < 0)):
            table.notes.append(
                note(
                    "swapped-alleles",
                    f"The alleles of {counted(int(n_swapped), 'variant')} were swapped to match the model.",
                )
            )
        return table
