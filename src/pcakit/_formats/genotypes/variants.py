"""Telling variants apart, and finding a model's among those of another file."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from pcakit._base import Positions
from pcakit._formats.genotypes.plink import Bim
from pcakit._sources import Traits

Alleles = tuple[str, str]
_UNKNOWN = ("0", ".")
_COMPLEMENT = str.maketrans("ACGTacgt", "TGCAtgca")
#: Of the shared variants, the share on the other strand from which A/T and C/G ones cannot be trusted.
_FLIPPED = 0.01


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


def _direction(new: Alleles, old: Alleles) -> int:
    """1 if the same allele is counted, −1 if the other one is, and 0 if the alleles differ."""
    if new == old:
        return 1
    for direction, pair in ((1, new), (-1, new[::-1])):
        known = [a.upper() == b.upper() for a, b in zip(pair, old, strict=True) if not (a in _UNKNOWN or b in _UNKNOWN)]
        if known and all(known):
            return direction
    return 0


def _other_strand(alleles: Alleles) -> Alleles:
    return alleles[0].translate(_COMPLEMENT), alleles[1].translate(_COMPLEMENT)


def matched(
    bim: Bim, own_names: Sequence[str], traits: Traits, names: Sequence[str]
) -> tuple[Positions, Positions, str]:
    """For each of the model's variants its position in `bim` and its `_direction`; and a clause on those in doubt."""
    new: list[Alleles] = list(zip(bim.counted, bim.other, strict=True))
    old: list[Alleles] = list(zip(*traits["alleles"], strict=True))
    by_name, by_id = dict(zip(own_names, range(len(new)), strict=False)), defaultdict(list)
    for at, name in enumerate(bim.ids):
        by_id[site(bim, at) if name == "." else name].append(at)
    found, directions, n_other, n_flipped = np.zeros(len(names), np.intp), np.zeros(len(names), np.intp), 0, 0
    for variant, (name, alleles) in enumerate(zip(names, old, strict=True)):
        raw, place = traits["renamed"].get(name, (name, ""))
        named = [by_name[name]] if name in by_name else by_id.get(place if raw == "." else raw, [])
        named = [at for at in named if not place or site(bim, at) == place]
        fitting = [(at, direction) for at in named if (direction := _direction(new[at], alleles))]
        if len(fitting) == 1:
            found[variant], directions[variant] = fitting[0]
        elif named and not fitting:
            n_other += 1
            n_flipped += bool(_direction(_other_strand(new[named[0]]), alleles))
    doubts = f"; {n_other:,} more have other alleles" * bool(n_other)
    if n_flipped > _FLIPPED * np.count_nonzero(directions):
        directions[[_other_strand(alleles) == alleles[::-1] for alleles in old]] = 0
        doubts += f", {n_flipped:,} of them from the other strand, so A/T and C/G variants were not trusted either"
    return found, directions, doubts
