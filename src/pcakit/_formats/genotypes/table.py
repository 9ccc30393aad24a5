"""A cohort as a table: filtered for a fit, or lined up with a model's variants."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from pcakit._base import Array, Floats, Positions, counted, listed
from pcakit._blocks.packed import GAP
from pcakit._findings import Finding, advise, note
from pcakit._formats.genotypes.alignment import Alignment, align
from pcakit._formats.genotypes.cohort import Cohort
from pcakit._formats.genotypes.preset import are_gaps_common, loose_mind, suited_filters
from pcakit._formats.genotypes.quality import Choice, Filters
from pcakit._options import clashes
from pcakit._sources import Field, Origin, Traits
from pcakit._sources.annotated import AnnotatedTable
from pcakit._sources.packed import PackedSource
from pcakit._sources.table import Table

#: The share of missing calls above which a sample is named.
_POORLY_CALLED = 0.1

_GENOTYPES = Field(
    name="genotypes",
    fact=clashes.GENOTYPES,
    is_free_form=False,
    row_names="IID",
    takes_id_column=False,
    has_families=True,
    filters_rows=True,
    default_missing="mean",
    default_scale="binomial",
    holds_genotypes=True,
)


class GenotypeTable(AnnotatedTable):
    """Samples by variants, as copies of the counted allele. It takes the fields of `Filters` as keywords."""

    origin = Origin(field=_GENOTYPES)

    def __init__(self, files: Sequence[str], **filters: Any) -> None:
        self._cohort = Cohort(files)
        self._given_filters = filters
        self._suited_filters: dict[str, Any] | None = None
        self.description = self._cohort.description
        self._adopt(Choice(self._cohort, Filters(**filters)))

    def _adopt(self, choice: Choice) -> None:
        """Makes the chosen samples and variants the table's rows and columns."""
        cohort = self._cohort
        self._choice = choice
        self.amend_origin(left_out=choice.left_out)
        self._calls = cohort.calls.of_samples(choice.samples)
        self._variants = cohort.variants(choice.variants, choice.counts)
        # A variant with no call at all has no mean to fill with, and counts as monomorphic.
        is_uncalled = choice.counts[:, GAP] == len(choice.samples)
        self._variants.levels[is_uncalled] = 0

        names = [cohort.names[variant] for variant in choice.variants.tolist()]
        sample_ids = pl.Series("IID", cohort.fam.ids).gather(choice.samples)
        self.annotate(names, sample_ids, cohort.labels(choice.samples))
        self.notes = [*self.notes, *choice.notes]

    def suited(self, standard: Mapping[str, Any]) -> dict[str, Any]:
        """A preset's filters for this cohort, with those that the user gave in their place."""
        if self._suited_filters is None:
            self._suited_filters = suited_filters(standard, self._cohort, self._choice)
        filters = self._suited_filters | self._given_filters
        return {name: filters[name] for name in standard if name in filters}

    def filtered(self, filters: Mapping[str, Any]) -> "GenotypeTable":
        """The table as if it had been scanned with these filters too."""
        table = self.copied()
        table._given_filters = self._given_filters | dict(filters)
        table._adopt(Choice(self._cohort, Filters(**table._given_filters)))
        return table

    def for_training(self, defaults: Mapping[str, Any], extra: Mapping[str, Any]) -> Table:
        """The table as a fit takes it: with the filters `defaults` where the user gave none, and `extra` beside any."""
        if self.origin.training_rows is not None or self.origin.absent is not None:
            return self
        options = {**defaults, **self._given_filters, **extra}
        given_regions = self._given_filters.get("exclude_regions", ())
        options["exclude_regions"] = (*given_regions, *extra.get("exclude_regions", ()))
        filters = Filters(**options)

        table = self.copied()
        choice = self._choice
        is_pruned = filters.prune is not None or filters.prune_window is not None
        if filters != choice.filters or is_pruned or choice.genome.on_sex_chromosomes()[choice.variants].any():
            choice = Choice(self._cohort, filters, among=choice.samples)
            choice.leave_out_sex_chromosomes()
            choice.prune()
            table._adopt(choice)
        table._calls, table._variants = table._calls.compacted(table._variants)
        table.amend_origin(training_rows=np.searchsorted(self._choice.samples, choice.samples))
        if filters.mind is None:
            table.notes = [*table.notes, *table._notes_on_filling()]
        return table

    def _notes_on_filling(self) -> list[Finding]:
        """A note on the training samples that lack many calls, with a value of `mind` that leaves them out."""
        missing_shares = self._choice.missing_shares()
        on_poor_calls = self._describe_poor_calls(missing_shares)
        if not on_poor_calls:
            return []
        limit = _POORLY_CALLED
        # In RAD data a distant population has many gaps, and the usual limit would take all of it.
        if not self._choice.genome.could_be_human and are_gaps_common(missing_shares, _POORLY_CALLED):
            limit = loose_mind(missing_shares)
        which = "them" if limit == _POORLY_CALLED else "the worst"
        advice = advise(f"To leave {which} out, use", mind=limit) if missing_shares.max() > limit else ""
        return [note("poor-calls", f"{on_poor_calls} Filling pulls such a sample toward the centre.", advice)]

    def _describe_poor_calls(self, missing_shares: Array) -> str | None:
        """A sentence that names the poorly called samples, worst first, if there are any."""
        n_poor = np.count_nonzero(missing_shares > _POORLY_CALLED)
        if not n_poor:
            return None
        worst_first = np.argsort(-missing_shares, kind="stable")[:n_poor]
        return (
            f"Poorly called, with over {_POORLY_CALLED:.0%} of calls missing (at worst {missing_shares.max():.0%}): "
            f"{listed(self.index.gather(worst_first).to_list())}."
        )

    def select(self, columns: Positions, weights: Floats | None) -> PackedSource:
        return PackedSource(self._calls, self._variants.take(columns), weights)

    def traits(self, columns: Positions) -> Traits:
        if self.origin.absent is not None:
            return {}
        bim = self._cohort.bim.take(self._choice.variants[columns])
        names = [self.names[column] for column in columns.tolist()]
        renamed = {}
        if names != bim.ids:
            for variant, (name, variant_id) in enumerate(zip(names, bim.ids, strict=True)):
                if name != variant_id:
                    renamed[name] = [variant_id, bim.site(variant)]
        return {
            "alleles": [bim.counted_alleles, bim.other_alleles],
            "sites": (bim.chromosomes, bim.positions),
            "renamed": renamed,
            "uncalled": np.flatnonzero(self._variants.counts[columns, GAP] == self.n_rows).tolist(),
        }

    def adapted_to(self, traits: Traits, names: Sequence[str] | None) -> Table:
        """The same samples, with a model's variants for columns."""
        if "alleles" not in traits or names is None or self.origin.absent is not None:
            return self
        alignment = align(self._cohort, self._choice, traits, names)
        table = self.copied()
        table._calls = self._cohort.calls.of_samples(self._choice.samples)
        table._variants = alignment.variants
        table.annotate(names, self.index, self.label_series)
        table.amend_origin(absent=alignment.absent, cautions=alignment.cautions)
        table.notes = self._notes_on_scoring(alignment)
        return table

    def _notes_on_scoring(self, alignment: Alignment) -> list[Finding]:
        """The notes of an aligned table. A fit has already told of its own samples' filters and gaps."""
        notes = list(alignment.notes)
        if self.origin.training_rows is None:
            notes = [*self._choice.notes, *notes]
            on_poor_calls = self._describe_poor_calls(alignment.missing_shares)
            if on_poor_calls:
                message = f"{on_poor_calls} Each is scored on its own calls, and so less precisely."
                notes.append(note("poor-calls", message))
        if alignment.n_swapped:
            message = f"The alleles of {counted(alignment.n_swapped, 'variant')} were swapped to match the model."
            notes.append(note("swapped-alleles", message))
        return notes
