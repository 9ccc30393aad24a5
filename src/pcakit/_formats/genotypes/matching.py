"""Finding a model's variants among those of another file, by id or by site, and on either strand."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcakit._base import Positions, counted
from pcakit._findings import Finding, note
from pcakit._formats.genotypes.contents import Bim, as_positions
from pcakit._formats.genotypes.genome import bare_code, human_code
from pcakit._sources import Traits

#: The counted allele and the other one.
Alleles = tuple[str, str]
#: A chromosome and a position on it.
Site = tuple[str, int]
#: A new variant whose alleles agree with the model's, its direction, and whether it is on the other strand. There is
#: one for nearly every variant, and a plain tuple is the quickest to make.
_Fit = tuple[int, int, bool]

_UNKNOWN_ALLELES = ("0", ".")
_COMPLEMENT = dict(zip("ACGTacgt", "TGCATGCA", strict=True))
#: If a larger share of the matched variants is on the other strand, A/T and C/G ones cannot be trusted.
_MAX_FLIPPED_SHARE = 0.01
#: Ids are tried on about so many variants, and set aside when the alleles of so many more of them fit by site.
_N_TRIED = 200
_MIN_MISFITS = 20


class Match(NamedTuple):
    """Where each of a model's variants is in a new file."""

    variants: Positions  # in the new file, or 0 for one that is absent
    #: 1 if the same allele is counted, −1 if the other one is, and 0 for a variant that cannot be used.
    directions: Positions
    doubts: str  # clauses on the variants that were found but not used
    notes: list[Finding]


def match_variants(bim: Bim, new_names: Sequence[str], traits: Traits, model_names: Sequence[str]) -> Match:
    """Matches by id, and failing that by site. Either way the alleles must agree, on one strand or the other."""
    model_alleles: list[Alleles] = list(zip(*traits["alleles"], strict=True))
    model_sites = _model_sites(traits, model_names)
    finder = _Finder(bim, new_names)
    trusts_ids = _are_ids_sound(finder, model_names, model_sites, model_alleles)
    model_ids = set(model_names) if trusts_ids else set()

    variants = [0] * len(model_names)
    directions = [0] * len(model_names)
    n_by_site = n_flipped = n_other_alleles = 0
    for index, (name, alleles, site) in enumerate(zip(model_names, model_alleles, model_sites, strict=True)):
        is_renamed = name in traits["renamed"]
        candidates = finder.by_id(name, is_renamed) if trusts_ids else []
        fits = finder.fitting(candidates, alleles)
        is_by_site = len(fits) != 1
        if is_by_site:
            at_site = finder.by_site(site, needs_position=not is_renamed)
            # A variant that has the id of another of the model's belongs to that one.
            at_site = [new for new in at_site if new_names[new] == name or new_names[new] not in model_ids]
            fits = finder.fitting(at_site, alleles)
            if len(alleles[0]) != len(alleles[1]):  # with REF and ALT exchanged, an insertion is a deletion
                fits = [(new, direction, is_flipped) for new, direction, is_flipped in fits if direction > 0]
            if not candidates:
                candidates = at_site
        if len(fits) == 1:
            variants[index], directions[index], is_flipped = fits[0]
            n_by_site += is_by_site
            n_flipped += is_flipped
        elif candidates and not fits:
            n_other_alleles += 1

    sure_directions, n_unsure = _without_unsure_strands(np.array(directions), model_alleles, n_flipped)
    return Match(
        variants=np.array(variants),
        directions=sure_directions,
        doubts=_doubts(n_other_alleles, n_unsure),
        notes=_notes(n_by_site, n_flipped, trusts_ids),
    )


class _Finder:
    """Looks up the new file's variants by id and by site."""

    def __init__(self, bim: Bim, names: Sequence[str]) -> None:
        self._bim = bim
        self._alleles: list[Alleles] = list(zip(bim.counted_alleles, bim.other_alleles, strict=True))
        self._by_name = dict(zip(names, range(len(names)), strict=True))
        self._by_repeated_id: dict[str, list[int]] = defaultdict(list)
        for variant, (name, variant_id) in enumerate(zip(names, bim.ids, strict=True)):
            if name != variant_id and variant_id != ".":
                self._by_repeated_id[variant_id].append(variant)
        #: Filled on first use, since ids usually suffice.
        self._by_site: dict[Site, list[int]] = defaultdict(list)

    def by_id(self, name: str, is_renamed: bool) -> list[int]:
        """The variants with this name, or else those that share it as their id."""
        if name in self._by_name:
            return [self._by_name[name]]
        if is_renamed:  # the id of a renamed variant says nothing alone
            return []
        return self._by_repeated_id.get(name, [])

    def by_site(self, site: Site | None, needs_position: bool) -> list[int]:
        """The variants at a site. With `needs_position`, a site that PLINK marks as unknown has none."""
        if site is None:
            return []
        chromosome, position = site
        if needs_position and (position <= 0 or bare_code(chromosome) == "0"):
            return []
        bim = self._bim
        if not self._by_site:
            for variant, new_site in enumerate(zip(map(human_code, bim.chromosomes), bim.positions, strict=True)):
                self._by_site[new_site].append(variant)
        # 23 stands for X, unless the file has a variant under the very same code.
        variants = self._by_site.get((human_code(chromosome), position), [])
        same_code = [variant for variant in variants if bare_code(bim.chromosomes[variant]) == bare_code(chromosome)]
        return same_code if same_code else variants

    def fitting(self, candidates: list[int], alleles: Alleles) -> list[_Fit]:
        """The candidates that have these alleles on the same strand, or else those that have them on the other."""
        fits: list[_Fit] = []
        for variant in candidates:
            direction = _direction(self._alleles[variant], alleles)
            if direction:
                fits.append((variant, direction, False))
        if fits or _other_strand(alleles) is None:
            return fits
        for variant in candidates:
            direction = _direction(_other_strand(self._alleles[variant]), alleles)
            if direction:
                fits.append((variant, direction, True))
        return fits


def _model_sites(traits: Traits, names: Sequence[str]) -> list[Site | None]:
    """The site of each of a model's variants. A model from before sites were stored knows only the renamed ones'."""
    if "sites" in traits:
        return list(zip(*traits["sites"], strict=True))
    sites: dict[str, Site] = {}
    for name, (_, written_site) in traits["renamed"].items():
        chromosome, _, position = written_site.rpartition(":")
        sites[name] = chromosome, as_positions([position])[0]
    return [sites.get(name) for name in names]


def _are_ids_sound(
    finder: _Finder, names: Sequence[str], sites: Sequence[Site | None], alleles: Sequence[Alleles]
) -> bool:
    """Whether the ids that a model shares with the new file mean the same variants.

    Serial ids, such as snp1, may be shared and yet mean other variants. Their alleles then fit less often.
    """
    n_fit_by_id = 0
    shared = []
    for index in range(0, len(names), max(1, len(names) // _N_TRIED)):
        candidates = finder.by_id(names[index], is_renamed=True)
        if candidates:
            shared.append(index)
            n_fit_by_id += bool(finder.fitting(candidates, alleles[index]))
    if len(shared) - n_fit_by_id < _MIN_MISFITS:
        return True

    n_fit_by_site = 0
    for index in shared:
        candidates = finder.by_site(sites[index], needs_position=True)
        n_fit_by_site += bool(finder.fitting(candidates, alleles[index]))
    return n_fit_by_site - n_fit_by_id < _MIN_MISFITS


def _direction(new: Alleles | None, old: Alleles) -> int:
    """1 if the same allele is counted, −1 if the other one is, and 0 if the alleles differ."""
    if new == old:
        return 1
    if new is None:
        return 0
    for direction, pair in ((1, new), (-1, new[::-1])):
        agreements = [
            new_allele.upper() == old_allele.upper()
            for new_allele, old_allele in zip(pair, old, strict=True)
            if new_allele not in _UNKNOWN_ALLELES and old_allele not in _UNKNOWN_ALLELES
        ]
        if agreements and all(agreements):
            return direction
    return 0


def _other_strand(alleles: Alleles) -> Alleles | None:
    """A SNP's alleles as the other strand has them, or None for any other variant."""
    first, second = (allele if allele in _UNKNOWN_ALLELES else _COMPLEMENT.get(allele) for allele in alleles)
    return (first, second) if first and second else None


def _is_palindromic(alleles: Alleles) -> bool:
    return _other_strand(alleles) == (alleles[1].upper(), alleles[0].upper())


def _without_unsure_strands(directions: Positions, alleles: Sequence[Alleles], n_flipped: int) -> tuple[Positions, int]:
    """The directions, with 0 for A/T and C/G variants if many others were flipped; and how many got that 0."""
    if n_flipped <= _MAX_FLIPPED_SHARE * np.count_nonzero(directions):
        return directions, 0
    is_unsure = (directions != 0) & list(map(_is_palindromic, alleles))
    return np.where(is_unsure, 0, directions), int(is_unsure.sum())


def _doubts(n_other_alleles: int, n_unsure: int) -> str:
    doubts = ""
    if n_other_alleles:
        doubts += f"; {n_other_alleles:,} more have other alleles"
    if n_unsure:
        doubts += f"; {n_unsure:,} more are A/T or C/G, whose strand cannot be told"
    return doubts


def _notes(n_by_site: int, n_flipped: int, trusts_ids: bool) -> list[Finding]:
    messages = []
    if n_by_site:
        messages.append(f"Matched {counted(n_by_site, 'variant')} by position and alleles.")
    if not trusts_ids:
        messages.append("The ids were not used, since the alleles agree more often by position.")
    if n_flipped:
        messages.append(f"Read {counted(n_flipped, 'variant')} from the other strand.")
    return [note("matched-variants", message) for message in messages]
