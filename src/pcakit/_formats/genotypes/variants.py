"""Telling variants apart, and finding a model's among those of another file."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcakit._base import Positions, counted
from pcakit._findings import Finding, note
from pcakit._formats.genotypes.contents import Bim, as_places
from pcakit._formats.genotypes.genome import bare, human
from pcakit._sources import Traits

Alleles = tuple[str, str]
Site = tuple[str, int]
_UNKNOWN = ("0", ".")
_COMPLEMENT = dict(zip("ACGTacgt", "TGCATGCA", strict=True))
#: Of the shared variants, the share on the other strand from which A/T and C/G ones cannot be trusted.
_FLIPPED = 0.01
#: Ids are set aside when the alleles of this many more of 200 variants fit by site.
_LEAST_MISFITS = 20


def site(bim: Bim, at: int) -> str:
    return f"{bim.chromosomes[at].removeprefix('chr')}:{bim.places[at]}"


def variant_names(bim: Bim) -> list[str]:
    """The ids, with the site and the alleles for one that is "." or repeats."""
    if len(ids := set(bim.ids)) == len(bim.ids) and "." not in ids:
        return bim.ids
    seen = Counter(bim.ids)
    return [
        ":".join([*[name] * (name != "."), site(bim, at), *sorted([bim.counted[at], bim.other[at]])])
        if name == "." or seen[name] > 1
        else name
        for at, name in enumerate(bim.ids)
    ]


def _direction(new: Alleles | None, old: Alleles) -> int:
    """1 if the same allele is counted, −1 if the other one is, and 0 if the alleles differ."""
    if new == old or new is None:
        return int(new == old)
    for direction, pair in ((1, new), (-1, new[::-1])):
        known = [a.upper() == b.upper() for a, b in zip(pair, old, strict=True) if not (a in _UNKNOWN or b in _UNKNOWN)]
        if known and all(known):
            return direction
    return 0


def _other_strand(alleles: Alleles) -> Alleles | None:
    """Of a SNP."""
    first, second = (own if own in _UNKNOWN else _COMPLEMENT.get(own) for own in alleles)
    return (first, second) if first and second else None


def _is_palindromic(alleles: Alleles) -> bool:
    return _other_strand(alleles) == (alleles[1].upper(), alleles[0].upper())


class Match(NamedTuple):
    """Of each of the model's variants."""

    found: Positions  # in the new file
    directions: Positions  # as `_direction`
    doubts: str  # a clause on those that were not used
    notes: list[Finding]


def _sites(traits: Traits, names: Sequence[str]) -> list[Site | None]:
    """A model from before sites were stored knows only those of the variants that it renamed."""
    if "sites" in traits:
        return list(zip(*traits["sites"], strict=True))
    renamed = {name: place.rpartition(":") for name, (_, place) in traits["renamed"].items()}
    return [(renamed[name][0], as_places(renamed[name][2:])[0]) if name in renamed else None for name in names]


class _Finder:
    """The new variants by id and by site."""

    def __init__(self, bim: Bim, names: Sequence[str]) -> None:
        self._bim, self._by_name = bim, dict(zip(names, range(len(names)), strict=True))
        self._by_id: dict[str, list[int]] = defaultdict(list)
        self._by_site: dict[Site, list[int]] = defaultdict(list)
        for at in (at for at, name in enumerate(names) if name != bim.ids[at] != "."):
            self._by_id[bim.ids[at]].append(at)

    def by_id(self, name: str, is_renamed: bool) -> list[int]:
        """The id of a renamed variant says nothing alone."""
        return [self._by_name[name]] if name in self._by_name else [] if is_renamed else self._by_id.get(name, [])

    def by_site(self, site: Site | None, needs_position: bool) -> list[int]:
        bim = self._bim
        if site is None or (needs_position and (site[1] <= 0 or bare(site[0]) == "0")):
            return []
        if not self._by_site:
            for at, own in enumerate(zip(map(human, bim.chromosomes), bim.places, strict=True)):
                self._by_site[own].append(at)
        found = self._by_site.get((human(site[0]), site[1]), [])
        return [at for at in found if bare(bim.chromosomes[at]) == bare(site[0])] or found


def matched(bim: Bim, own_names: Sequence[str], traits: Traits, names: Sequence[str]) -> Match:
    """By id, and failing that by site. Either way the alleles must agree, on one strand or the other."""
    new: list[Alleles] = list(zip(bim.counted, bim.other, strict=True))
    old: list[Alleles] = list(zip(*traits["alleles"], strict=True))
    finder, wanted, tally = _Finder(bim, own_names), set(names), Counter[str]()
    found, directions = [0] * len(names), [0] * len(names)

    def fitting(candidates: list[int], alleles: Alleles) -> list[tuple[int, int, bool]]:
        same = [(at, way, False) for at in candidates if (way := _direction(new[at], alleles))]
        if same or _other_strand(alleles) is None:
            return same
        return [(at, way, True) for at in candidates if (way := _direction(_other_strand(new[at]), alleles))]

    # Serial ids, such as snp1, may be shared and yet mean other variants. Their alleles then fit less often.
    places, some = _sites(traits, names), range(0, len(names), max(1, len(names) // 200))
    shared = [at for at in some if finder.by_id(names[at], True)]
    n_by_id = sum(bool(fitting(finder.by_id(names[at], True), old[at])) for at in shared)
    trusts_ids = len(shared) - n_by_id < _LEAST_MISFITS or n_by_id + _LEAST_MISFITS > sum(
        bool(fitting(finder.by_site(places[at], True), old[at])) for at in shared
    )
    wanted = wanted if trusts_ids else set()
    for variant, (name, alleles, place) in enumerate(zip(names, old, places, strict=True)):
        is_renamed = name in traits["renamed"]
        fits = fitting(candidates := finder.by_id(name, is_renamed) * trusts_ids, alleles)
        if is_by_site := len(fits) != 1:
            at_site = finder.by_site(place, not is_renamed)
            at_site = [at for at in at_site if own_names[at] == name or own_names[at] not in wanted]  # as another's id
            # With REF and ALT exchanged, an insertion is a deletion.
            fits = [fit for fit in fitting(at_site, alleles) if fit[1] > 0 or len(alleles[0]) == len(alleles[1])]
            candidates = candidates or at_site
        if len(fits) == 1:
            found[variant], directions[variant], is_flipped = fits[0]
            tally["site"] += is_by_site
            tally["flipped"] += is_flipped
        tally["other"] += bool(candidates) and not fits
    ways, doubts = np.array(directions), f"; {tally['other']:,} more have other alleles" * bool(tally["other"])
    notes = [f"Matched {counted(tally['site'], 'variant')} by position and alleles."] * bool(tally["site"])
    notes += ["The ids were not used, since the alleles agree more often by position."] * (not trusts_ids)
    notes += [f"Read {counted(tally['flipped'], 'variant')} from the other strand."] * bool(tally["flipped"])
    if tally["flipped"] > _FLIPPED * np.count_nonzero(ways):
        unsure = (ways != 0) & list(map(_is_palindromic, old))
        doubts += f"; {unsure.sum():,} more are A/T or C/G, whose strand cannot be told" * bool(unsure.any())
        ways[unsure] = 0
    return Match(np.array(found), ways, doubts, [note("matched-variants", text) for text in notes])
