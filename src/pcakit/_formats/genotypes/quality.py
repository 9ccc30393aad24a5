"""Quality control, with plink2's rules and in its order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pcakit._base import Array, InputError, Positions, counted, listed, option, option_name, option_value
from pcakit._blocks.packed import GAP
from pcakit._findings import advise, note
from pcakit._formats.genotypes.cohort import Cohort
from pcakit._formats.genotypes.genome import Genome
from pcakit._formats.genotypes.hemizygous import numbered_x
from pcakit._formats.genotypes.pruning import pruned
from pcakit._formats.genotypes.regions import regions_in
from pcakit._formats.name_lists import lines_of, row_list

#: How many variants a window of pruning holds, unless the user says.
_DEFAULT_WINDOW = 200
#: A share that equals its threshold but for rounding is not beyond it.
_ROUNDING = 1e-12
#: The columns of a variant's counts, beside `GAP`, by the copies of the counted allele.
_TWO_COPIES = 0
_ONE_COPY = 2
_NO_COPY = 3

_LOOSEN = "Loosen it."
_NO_PARENTS = note("no-parents", "The file lists no parents, so every sample counted as a founder.")


@dataclass(frozen=True)
class Filters:
    """The options that choose samples and variants. `fit` documents `hold_out`, and `scan` all the others."""

    autosomes: int | None = None
    extract: str | None = None
    exclude_regions: Sequence[str] = ()
    keep: Sequence[str] | None = None
    remove: Sequence[str] | None = None
    mind: float | None = None
    geno: float | None = None
    founders: bool = False
    maf: float | None = None
    prune: float | None = None
    prune_window: int | str | None = None
    hold_out: Sequence[str] | None = None


class Choice:
    """The samples and variants that pass the filters, of a cohort or of its samples `among`.

    A fit goes on to call `leave_out_sex_chromosomes` and `prune`.
    """

    def __init__(self, cohort: Cohort, filters: Filters, among: Positions | None = None) -> None:
        self._cohort = cohort
        self._is_male = np.array([sex == "male" for sex in cohort.sexes])
        self.filters = filters
        self.genome = _genome_of(cohort, filters.autosomes)
        self.notes = list(cohort.notes)
        #: What each filter left out, for the summary.
        self.left_out: dict[str, str] = {}
        if cohort.n_multiallelic:
            self.left_out["multiallelic"] = counted(cohort.n_multiallelic, "variant")
        self.samples = np.arange(cohort.n_samples)
        self.variants = np.arange(len(cohort.names))

        self._filter_sites()
        #: The variants that new samples are scored on, which must not depend on the other samples.
        self.sites = self.variants
        self._filter_samples(among)
        #: How many of the samples have each 2-bit code, for each of the variants.
        self.counts = cohort.counts(self.samples, self.variants)
        if filters.geno is not None:
            self._filter_variants_by_gaps(filters.geno)
        if filters.maf is not None:
            self._filter_by_frequency(filters.maf)

    def allows(self, chromosomes: Sequence[str], positions: Sequence[int], names: Sequence[str]) -> Array:
        """Which of these sites, that have no record of their own, the filters on sites would keep."""
        filters = self.filters
        genome = Genome(chromosomes, positions, filters.autosomes or 0)
        is_allowed = ~genome.within(regions_in(filters.exclude_regions))
        if filters.autosomes:
            is_allowed &= genome.on_autosomes(filters.autosomes)
        if filters.extract is not None:
            wanted = _ids_to_extract(filters.extract)
            is_allowed &= np.array([name in wanted for name in names])
        return is_allowed

    def missing_shares(self) -> Array:
        """The share of each sample's calls that are missing. Only males are expected to have those on Y."""
        on_y = self._on("Y")
        is_male = self._is_male[self.samples]
        n_missing = self._cohort.missing_calls(self.samples, self.variants[~on_y])
        n_missing += np.where(is_male, self._cohort.missing_calls(self.samples, self.variants[on_y]), 0)
        n_expected = np.where(is_male, len(on_y), len(on_y) - on_y.sum())
        return np.asarray(n_missing / np.maximum(1, n_expected))

    def leave_out_sex_chromosomes(self) -> None:
        """Drops sex chromosomes and organelles, as plink2's --pca does after its filters, unless they are all."""
        is_sexed = self.genome.on_sex_chromosomes()[self.variants]
        if self.filters.autosomes is not None or not is_sexed.any():
            return
        codes = listed(self.genome.codes(self.variants[is_sexed]))
        if is_sexed.all():
            message = f"All the variants are on {codes}, so the components may split the samples by sex."
            self.notes.append(note("sex-chromosomes", message))
            return
        self.variants = self.variants[~is_sexed]
        self.counts = self.counts[~is_sexed]
        amount = counted(int(is_sexed.sum()), "variant")
        self.left_out["sex chromosomes"] = amount
        message = f"Left out {amount} on {codes}, as sex chromosomes or organelles."
        self.notes.append(note("sex-chromosomes", message, advise("To keep them, use", autosomes=False)))

    def prune(self) -> None:
        """Drops variants that are linked to their neighbours, if the filters ask for that."""
        max_r2 = self.filters.prune
        window = self.filters.prune_window or _DEFAULT_WINDOW
        if max_r2 is None and self.filters.prune_window is not None:
            raise InputError(
                option("prune_window"), " needs the largest r² to leave.", advise("Give it, as in", prune=0.2)
            )
        if max_r2 is None or max_r2 >= 1:
            return
        needs_positions = isinstance(window, str) and len(self.variants) > 1
        if needs_positions and not self.genome.places[self.variants].any():
            advice = advise("Give the window in variants:", prune_window=_DEFAULT_WINDOW)
            raise InputError("The variants have no positions.", advice)

        calls = self._cohort.calls.of_samples(self._reference_samples())
        calls, stored = calls.compacted(self._cohort.variants(self.variants, self.counts))
        kept = pruned(calls, stored, self.genome, self.variants, max_r2, window)
        reach = counted(window, "variant") if isinstance(window, int) else window
        reason = f"that are constant, or linked within {reach} by an r² over {max_r2:g}"
        self._drop_counted_variants("prune", ~np.isin(self.variants, kept), reason)

    def _on(self, chromosome: str) -> Array:
        """For each of the chosen variants, whether it is on this chromosome."""
        return self.genome.on(chromosome)[self.variants]

    def _report(self, filter_name: str, fails: Array, noun: str, reason: str, remedy: str = _LOOSEN) -> None:
        """Records the samples or the variants that fail a filter, and stops if all of them do."""
        if fails.all():
            raise InputError(
                option(filter_name), f" leaves no {noun}: all {len(fails):,} are {noun}s {reason}. ", remedy
            )
        amount = counted(int(fails.sum()), noun)
        self.left_out[filter_name] = amount
        if fails.any():
            self.notes.append(note(filter_name, f"Left out {amount} {reason}."))

    def _drop_variants(self, filter_name: str, fails: Array, reason: str, remedy: str = _LOOSEN) -> None:
        self._report(filter_name, fails, "variant", reason, remedy)
        self.variants = self.variants[~fails]

    def _drop_counted_variants(self, filter_name: str, fails: Array, reason: str) -> None:
        """Drops variants, and their rows of `counts` with them."""
        self._drop_variants(filter_name, fails, reason)
        self.counts = self.counts[~fails]

    def _filter_sites(self) -> None:
        """Applies the filters that need no calls."""
        filters = self.filters
        is_negative = self.genome.places < 0
        if is_negative.any():
            reason = "with a negative position, PLINK's mark for one to skip"
            self._drop_variants("position", is_negative, reason, remedy="Mend them.")
        if filters.autosomes:
            self._keep_autosomes(filters.autosomes)
        if filters.extract is not None:
            self._extract(filters.extract)
        if filters.exclude_regions:
            self._exclude_regions(filters.exclude_regions)

    def _keep_autosomes(self, n_autosomes: int) -> None:
        is_outside = ~self.genome.on_autosomes(n_autosomes)[self.variants]
        remedy = f"The chromosomes are named {listed(self.genome.names, 3)}." + advise("Use", autosomes=False)
        self._drop_variants("autosomes", is_outside, f"outside chromosomes 1 to {n_autosomes}", remedy)
        self.notes += self.genome.notes_on_more_autosomes(n_autosomes)

    def _extract(self, path: str) -> None:
        """Keeps the variants that a file names."""
        wanted = _ids_to_extract(path)
        ids = self._cohort.bim.ids
        names = self._cohort.names
        is_kept = np.array([ids[variant] in wanted or names[variant] in wanted for variant in self.variants.tolist()])
        if not is_kept.any():
            raise InputError(
                option_name("extract"),
                f": {path!r} names none of the variants, such as {listed(ids[:3])}. "
                f"It holds {listed(sorted(wanted), 3) or 'nothing'}. Give their ids, as in plink2's .prune.in.",
            )
        self.variants = self.variants[is_kept]
        self.left_out["extract"] = counted(int((~is_kept).sum()), "variant")

        n_unknown = len(wanted.difference(ids, names))
        on_kept = f"Kept the {is_kept.sum():,} of {counted(len(is_kept), 'variant')} that {path!r} names."
        on_unknown = f" Its other {n_unknown:,} are not in the data." if n_unknown else ""
        self.notes.append(note("extract", on_kept, on_unknown))

    def _exclude_regions(self, entries: Sequence[str]) -> None:
        regions = regions_in(entries)
        unknown = {region.chromosome for region in regions if not self.genome.on(region.chromosome).any()}
        if unknown:
            message = f" names chromosomes that are not in the data: {listed(sorted(unknown))}."
            self.notes.append(note("unknown-chromosomes", option("exclude_regions"), message))
        is_inside = self.genome.within(regions)[self.variants]
        self._drop_variants("exclude_regions", is_inside, f"in {counted(len(regions), 'region')} to exclude")

    def _filter_samples(self, among: Positions | None) -> None:
        filters = self.filters
        self._filter_samples_by_list("keep", filters.keep)
        self._filter_samples_by_list("remove", filters.remove)
        if filters.mind is not None:
            self._filter_samples_by_gaps(filters.mind)
        if among is not None:
            self.samples = np.intersect1d(self.samples, among)
        self._filter_samples_by_list("hold_out", filters.hold_out)

    def _filter_samples_by_list(self, filter_name: str, entries: Sequence[str] | None) -> None:
        if entries is None:
            return
        fam = self._cohort.fam
        was_kept = np.isin(np.arange(self._cohort.n_samples), self.samples)
        listed_rows = row_list(filter_name, entries, fam.ids, fam.families, is_plink=True)
        is_kept, finding = listed_rows.applied(was_kept, "sample")
        self.samples = np.flatnonzero(is_kept)
        self.left_out[filter_name] = counted(int((was_kept ^ is_kept).sum()), "sample")
        self.notes.append(finding)

    def _filter_samples_by_gaps(self, max_missing: float) -> None:
        is_poor = self.missing_shares() > max_missing + _ROUNDING
        reason = f"with over {100 * max_missing:g}% of calls missing"
        if is_poor.any():
            ids = [self._cohort.fam.ids[sample] for sample in self.samples[is_poor]]
            reason += f": {listed(ids, 3)}"
        self._report("mind", is_poor, "sample", reason)
        self.samples = self.samples[~is_poor]

    def _filter_variants_by_gaps(self, max_missing: float) -> None:
        counts = self.counts.copy()
        on_y = self._on("Y")
        counts[on_y] = self._counts_of_males(self.samples, on_y)
        missing_shares = counts[:, GAP] / np.maximum(1, counts.sum(axis=1))
        is_poor = missing_shares > max_missing + _ROUNDING
        self._drop_counted_variants("geno", is_poor, f"with over {100 * max_missing:g}% of calls missing")

    def _filter_by_frequency(self, maf: float) -> None:
        counts = self._counts_for_frequencies()
        n_minor_alleles = 2 * np.minimum(counts[:, _TWO_COPIES], counts[:, _NO_COPY]) + counts[:, _ONE_COPY]
        n_called = counts.sum(axis=1) - counts[:, GAP]
        frequencies = n_minor_alleles / np.maximum(2 * n_called, 1)
        is_rare = (frequencies < maf * (1 - _ROUNDING)) & (n_called > 0)
        if is_rare.all():
            raise InputError(
                option_value(maf=maf), f" leaves no variant: the highest is {frequencies.max():.3g}. Lower it."
            )
        self._drop_counted_variants("maf", is_rare, f"with a minor allele frequency under {maf:g}")

    def _counts_for_frequencies(self) -> Array:
        """The counts of each variant's codes among the reference samples, as floats."""
        samples = self._reference_samples()
        if len(samples) == len(self.samples):
            counts = self.counts.astype(float)
        else:
            counts = self._cohort.counts(samples, self.variants).astype(float)
        if self.filters.founders:  # and, as in plink2, males have one X, and only they have a Y
            on_x = self._on("X")
            on_y = self._on("Y")
            counts[on_x] -= self._counts_of_males(samples, on_x) / 2
            counts[on_y] = self._counts_of_males(samples, on_y)
        return counts

    def _counts_of_males(self, samples: Positions, is_wanted: Array) -> Array:
        """The counts of the wanted variants' codes among the males of these samples."""
        males = samples[self._is_male[samples]]
        if not len(males):
            return np.zeros((is_wanted.sum(), 4), int)
        return self._cohort.counts(males, self.variants[is_wanted])

    def _reference_samples(self) -> Positions:
        """The samples whose calls decide frequencies and linkage. The first call notes which they are."""
        if not self.filters.founders:
            return self.samples
        are_founders = self._cohort.fam.are_founders
        if are_founders is None:
            if _NO_PARENTS not in self.notes:
                self.notes.append(_NO_PARENTS)
            return self.samples

        founders = self.samples[np.array(are_founders)[self.samples]]
        if not len(founders):
            raise InputError("No sample is a founder, which has 0 for both parents.", advise("Use", founders=False))
        if "founders" not in self.left_out:
            n_others = len(self.samples) - len(founders)
            self.left_out["founders"] = f"{counted(n_others, 'sample')}, of maf and prune only"
            message = f"Frequencies and linkage were judged on the {counted(len(founders), 'founder')}."
            self.notes.append(note("founders", message))
        return np.asarray(founders)


def _genome_of(cohort: Cohort, n_autosomes: int | None) -> Genome:
    """A cohort's chromosomes. Unless the number of autosomes is given, the calls may show which number is X."""
    bim = cohort.bim
    if n_autosomes:
        return Genome(bim.chromosomes, bim.positions, n_autosomes)
    genome = Genome(bim.chromosomes, bim.positions)
    x_number = numbered_x(cohort, genome)
    if x_number:
        return Genome(bim.chromosomes, bim.positions, x_number=x_number)
    return genome


def _ids_to_extract(path: str) -> set[str]:
    return {word for line in lines_of("extract", path) for word in line.split()}
