"""Quality control, with plink2's rules and in its order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pcakit._base import Array, InputError, Positions, counted, listed, option, option_name, option_value
from pcakit._blocks.packed import GAP
from pcakit._findings import advise, note
from pcakit._formats.genotypes.cohort import Cohort
from pcakit._formats.genotypes.genome import Genome, regions_in
from pcakit._formats.genotypes.hemizygous import numbered_x
from pcakit._formats.genotypes.pruning import pruned
from pcakit._formats.name_lists import lines_of, row_list

DEFAULT_WINDOW = 200
#: A share that equals its threshold but for rounding is not beyond it.
_ROUNDING = 1e-12

_NO_PARENTS = note("no-parents", "The file lists no parents, so every sample counted as a founder.")


@dataclass(frozen=True)
class Filters:
    """As `scan` documents them, and `fit` the last."""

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


def _ids_in(path: str) -> set[str]:
    return {word for line in lines_of("extract", path) for word in line.split()}


class Choice:
    """The samples and variants that pass, of a cohort or of its samples `among`. A fit asks for the last two steps."""

    def __init__(self, cohort: Cohort, filters: Filters, among: Positions | None = None) -> None:
        self._cohort, self.filters, self.notes = cohort, filters, list(cohort.notes)
        self.genome = Genome(cohort.bim.chromosomes, cohort.bim.places, filters.autosomes or 0)
        if not filters.autosomes and (x_number := numbered_x(cohort, self.genome)):
            self.genome = Genome(cohort.bim.chromosomes, cohort.bim.places, x_number=x_number)
        #: What each filter left out, for the summary.
        self.left_out = {"multiallelic": counted(cohort.n_multiallelic, "variant")} if cohort.n_multiallelic else {}
        self.samples, self.variants = np.arange(cohort.n_samples), np.arange(len(cohort.names))
        self._is_male = np.array([sex == "male" for sex in cohort.sexes])
        self._by_site()
        #: Those that new samples are scored on, which must not depend on the other samples.
        self.sites = self.variants
        self._by_list("keep", filters.keep)
        self._by_list("remove", filters.remove)
        if filters.mind is not None:
            poor = self.missing_shares() > filters.mind + _ROUNDING
            names = listed([cohort.fam.ids[at] for at in self.samples[poor]], 3)
            self._drop(
                "mind",
                poor,
                f"with over {100 * filters.mind:g}% of calls missing" + f": {names}" * bool(names),
                "sample",
            )
        self.samples = self.samples if among is None else np.intersect1d(self.samples, among)
        self._by_list("hold_out", filters.hold_out)
        self.counts = cohort.counts(self.samples, self.variants)
        if filters.geno is not None:
            poor = self._missing_shares_of_variants() > filters.geno + _ROUNDING
            self._drop("geno", poor, f"with over {100 * filters.geno:g}% of calls missing")
        if filters.maf is not None:
            self._by_frequency(filters.maf)

    def _drop(self, name: str, fails: Array, why: str, noun: str = "variant", remedy: str = "Loosen it.") -> None:
        if fails.all():
            raise InputError(option(name), f" leaves no {noun}: all {len(fails):,} are {noun}s {why}. ", remedy)
        self.left_out[name] = counted(int(fails.sum()), noun)
        if fails.any():
            self.notes.append(note(name, f"Left out {self.left_out[name]} {why}."))
        if noun == "sample":
            self.samples = self.samples[~fails]
            return
        self.variants = self.variants[~fails]
        if hasattr(self, "counts"):
            self.counts = self.counts[~fails]

    def _by_site(self) -> None:
        filters, genome = self.filters, self.genome
        if (negative := genome.places < 0).any():
            self._drop(
                "position", negative, "with a negative position, PLINK's mark for one to skip", remedy="Mend them."
            )
        if count := filters.autosomes:
            outside, codes = ~genome.on_autosomes(count)[self.variants], listed(genome.names, 3)
            remedy = f"The chromosomes are named {codes}." + advise("Use", autosomes=False)
            self._drop("autosomes", outside, f"outside chromosomes 1 to {count}", remedy=remedy)
            self.notes += genome.on_more_autosomes(count)
        if filters.extract is not None:
            self._by_ids(filters.extract)
        if filters.exclude_regions:
            regions = regions_in(filters.exclude_regions)
            inside = genome.within(regions)
            if elsewhere := sorted({code for code, *_ in regions if not genome.on(code).any()}):
                self.notes.append(
                    note(
                        "unknown-chromosomes",
                        option("exclude_regions"),
                        f" names chromosomes that are not in the data: {listed(elsewhere)}.",
                    )
                )
            self._drop("exclude_regions", inside[self.variants], f"in {counted(len(regions), 'region')} to exclude")

    def allows(self, chromosomes: Sequence[str], places: Sequence[int], names: Sequence[str]) -> Array:
        """Which of these sites, that have no record of their own, the filters on sites would keep."""
        filters, genome = self.filters, Genome(chromosomes, places, self.filters.autosomes or 0)
        allowed = ~genome.within(regions_in(filters.exclude_regions))
        if filters.autosomes:
            allowed &= genome.on_autosomes(filters.autosomes)
        if filters.extract is not None:
            wanted = _ids_in(filters.extract)
            allowed &= np.array([name in wanted for name in names])
        return allowed

    def _by_ids(self, path: str) -> None:
        wanted = _ids_in(path)
        ids, names = self._cohort.bim.ids, self._cohort.names
        kept = np.array([ids[at] in wanted or names[at] in wanted for at in self.variants.tolist()])
        if not kept.any():
            raise InputError(
                option_name("extract"),
                f": {path!r} names none of the variants, such as {listed(ids[:3])}. "
                f"It holds {listed(sorted(wanted), 3) or 'nothing'}. Give their ids, as in plink2's .prune.in.",
            )
        unknown = len(wanted.difference(ids, names))
        self.variants, self.left_out["extract"] = self.variants[kept], counted(int((~kept).sum()), "variant")
        self.notes.append(
            note(
                "extract",
                f"Kept the {kept.sum():,} of {counted(len(kept), 'variant')} that {path!r} names.",
                f" Its other {unknown:,} are not in the data." if unknown else "",
            )
        )

    def _by_list(self, name: str, given: Sequence[str] | None) -> None:
        if given is not None:
            fam, before = self._cohort.fam, np.isin(np.arange(self._cohort.n_samples), self.samples)
            kept, finding = row_list(name, given, fam.ids, fam.families, is_plink=True).applied(before, "sample")
            self.samples, self.left_out[name] = np.flatnonzero(kept), counted(int((before ^ kept).sum()), "sample")
            self.notes.append(finding)

    def missing_shares(self) -> Array:
        """Of each sample's calls. Only males are expected to have those on Y."""
        on_y, is_male = self.genome.on("Y")[self.variants], self._is_male[self.samples]
        missing = self._cohort.missing_calls(self.samples, self.variants[~on_y])
        missing += self._cohort.missing_calls(self.samples, self.variants[on_y]) * is_male
        return np.asarray(missing / np.maximum(1, len(on_y) - on_y.sum() * ~is_male))

    def _counts_of_males(self, samples: Positions, on: Array) -> Array:
        males = samples[self._is_male[samples]]
        return self._cohort.counts(males, self.variants[on]) if len(males) else np.zeros((on.sum(), 4), int)

    def _missing_shares_of_variants(self) -> Array:
        counts, on_y = self.counts.copy(), self.genome.on("Y")[self.variants]
        counts[on_y] = self._counts_of_males(self.samples, on_y)
        return np.asarray(counts[:, GAP] / np.maximum(1, counts.sum(axis=1)))

    def _judges(self) -> Positions:
        """The samples whose calls decide frequencies and linkage."""
        are_founders = self._cohort.fam.are_founders
        if self.filters.founders and are_founders is None and _NO_PARENTS not in self.notes:
            self.notes.append(_NO_PARENTS)
        if not self.filters.founders or are_founders is None:
            return self.samples
        if not len(founders := self.samples[np.array(are_founders)[self.samples]]):
            raise InputError("No sample is a founder, which has 0 for both parents.", advise("Use", founders=False))
        if "founders" not in self.left_out:
            self.left_out["founders"] = f"{counted(len(self.samples) - len(founders), 'sample')}, of maf and prune only"
            self.notes.append(
                note("founders", f"Frequencies and linkage were judged on the {counted(len(founders), 'founder')}.")
            )
        return np.asarray(founders)

    def _by_frequency(self, least: float) -> None:
        judges = self._judges()
        counts = (self.counts if len(judges) == len(self.samples) else self._cohort.counts(judges, self.variants)) * 1.0
        if self.filters.founders:  # and, as in plink2, males have one X, and only they have a Y
            on_x, on_y = (self.genome.on(code)[self.variants] for code in "XY")
            counts[on_x] -= self._counts_of_males(judges, on_x) / 2
            counts[on_y] = self._counts_of_males(judges, on_y)
        minor, called = 2 * np.minimum(counts[:, 0], counts[:, 3]) + counts[:, 2], counts.sum(axis=1) - counts[:, GAP]
        frequency = minor / np.maximum(2 * called, 1)
        if (rare := (frequency < least * (1 - _ROUNDING)) & (called > 0)).all():
            raise InputError(
                option_value(maf=least), f" leaves no variant: the highest is {frequency.max():.3g}. Lower it."
            )
        self._drop("maf", rare, f"with a minor allele frequency under {least:g}")

    def leave_out_sex_chromosomes(self) -> None:
        """As plink2's --pca does, after its filters. They stay if they are all that there is."""
        is_sexed = self.genome.on_sex_chromosomes()[self.variants]
        if self.filters.autosomes is not None or not is_sexed.any():
            return
        codes = listed(self.genome.codes(self.variants[is_sexed]))
        if is_sexed.all():
            said = f"All the variants are on {codes}, so the components may split the samples by sex."
            self.notes.append(note("sex-chromosomes", said))
            return
        self.variants, self.counts = self.variants[~is_sexed], self.counts[~is_sexed]
        self.left_out["sex chromosomes"] = count = counted(int(is_sexed.sum()), "variant")
        said = f"Left out {count} on {codes}, as sex chromosomes or organelles."
        self.notes.append(note("sex-chromosomes", said, advise("To keep them, use", autosomes=False)))

    def prune(self) -> None:
        limit, window = self.filters.prune, self.filters.prune_window or DEFAULT_WINDOW
        if limit is None and self.filters.prune_window is not None:
            raise InputError(
                option("prune_window"), " needs the largest r² to leave.", advise("Give it, as in", prune=0.2)
            )
        if limit is None or limit >= 1:
            return
        if isinstance(window, str) and len(self.variants) > 1 and not self.genome.places[self.variants].any():
            raise InputError(
                "The variants have no positions.", advise("Give the window in variants:", prune_window=200)
            )
        calls, stored = self._cohort.calls.of_samples(self._judges()), self._cohort.variants(self.variants, self.counts)
        kept = pruned(*calls.compacted(stored), self.genome, self.variants, limit, window)
        reach = counted(window, "variant") if isinstance(window, int) else window
        self._drop(
            "prune",
            ~np.isin(self.variants, kept),
            f"that are constant, or linked within {reach} by an r² over {limit:g}",
        )
