"""Chromosomes under their several codes, and the variants' positions on them."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Positions, natural_order
from pcakit._findings import Finding, advise, note

HUMAN_AUTOSOMES = 22
#: PLINK numbers X, Y, XY and MT after the autosomes.
_HUMAN_CODES = {"23": "X", "24": "Y", "25": "XY", "26": "MT"}
_HUMAN_X = 23
_HIGHEST_HUMAN_CODE = 26
#: How far after the number of X those of X, Y and MT lie.
_OFFSETS_OF_NON_AUTOSOMES = 0, 1, 3
_OTHER_NAMES = {"M": "MT", "PAR1": "XY", "PAR2": "XY"}
#: Sex chromosomes and organelles, their unplaced pieces such as chrX_random, and the human ones' accessions in RefSeq.
_NOT_AUTOSOMAL = re.compile(
    r"(.*(CHR|CHROMOSOME|SUPER|LG)[_-]?)?[XYZW](_.*)?|MT(DNA)?|MITO.*|PT|PLTD|CHLORO.*|NC_0(0002[34]|12920)(\.\d+)?"
)
#: The share of the variants that lie on the chromosomes of a finished assembly.
_PLACED_SHARE = 0.9


@cache
def bare_code(code: str) -> str:
    """A chromosome's code in upper case, without "chr" or leading zeros."""
    code = code.upper().removeprefix("CHR")
    if code.isdecimal():
        return code.lstrip("0") or "0"
    return _OTHER_NAMES.get(code, code)


@cache
def human_code(code: str) -> str:
    """A chromosome's bare code, with PLINK's numbers for the human X, Y, XY and MT spelt out."""
    bare = bare_code(code)
    return _HUMAN_CODES.get(bare, bare)


def _number(code: str) -> int:
    """A chromosome's number, or 0 if its code is not one."""
    bare = bare_code(code)
    return int(bare) if re.fullmatch(r"[0-9]{1,9}", bare) else 0


class Region(NamedTuple):
    """A stretch of a chromosome, including both its ends."""

    chromosome: str
    start: float
    end: float

    def __str__(self) -> str:
        return f"{self.chromosome}:{self.start:.0f}-{self.end:.0f}"


class Genome:
    """The chromosomes of some variants. Codes 23 to 26 are taken as human, unless there are more autosomes.

    `x_number` is the code of X, if the calls have shown it.
    """

    def __init__(
        self, chromosomes: Sequence[str], places: Sequence[int], n_autosomes: int = 0, x_number: int | None = None
    ) -> None:
        self._x_number = x_number
        #: The distinct codes as the file spells them, and which of them each variant has.
        self._codes = list(dict.fromkeys(chromosomes))
        index_of_code = {code: index for index, code in enumerate(self._codes)}
        self._code_indices = np.fromiter(map(index_of_code.__getitem__, chromosomes), np.intp, len(chromosomes))
        #: Each variant's position along its chromosome.
        self.places = np.array(places, float)

        #: The numbers of the chromosomes that have one, ascending.
        self.numbers = sorted(set(map(_number, self._codes)) - {0})
        self._highest = max(self.numbers, default=0)
        self.has_lettered_x = not {"X", "Z"}.isdisjoint(map(bare_code, self._codes))
        self._has_human_codes = n_autosomes <= HUMAN_AUTOSOMES and not self._has_more_autosomes()

        #: One name for each chromosome, with the numbered ones first.
        self.names = sorted(
            set(map(self._name, self._codes)), key=lambda name: (not name.isdecimal(), natural_order(name))
        )
        index_of_name = {name: index for index, name in enumerate(self.names)}
        #: Each variant's chromosome, as its index in `names`.
        self.chromosomes = self._by_variant([index_of_name[self._name(code)] for code in self._codes])

    def _name(self, code: str) -> str:
        return human_code(code) if self._has_human_codes else bare_code(code)

    def _by_variant(self, by_code: Sequence[int]) -> Array:
        """Gives each variant the value of its chromosome's code."""
        return np.array(by_code)[self._code_indices]

    def _has_more_autosomes(self) -> bool:
        """Whether the numbers past 22 are autosomes, and not PLINK's codes for the human X, Y, XY and MT."""
        if self._highest <= HUMAN_AUTOSOMES or self._x_number == _HUMAN_X:
            return False
        if self._highest > _HIGHEST_HUMAN_CODE or (self.has_lettered_x and _HUMAN_X in self.numbers):
            return True
        from_21_on = range(HUMAN_AUTOSOMES - 1, self._highest + 1)
        if not set(from_21_on) <= set(self.numbers):
            return False
        # The human X is three times as long as chromosomes 21 and 22, and MT is tiny. Further autosomes are like them.
        numbers = self._by_variant([_number(code) for code in self._codes])
        lengths = np.array([self.places[numbers == number].max() for number in from_21_on])
        usual = lengths[:2].max()
        others = lengths[2:]
        return bool(((others <= 2 * usual) & (others >= usual / 100)).all())

    def on(self, code: str) -> Array:
        """For each variant, whether it is on this chromosome."""
        name = self._name(code)
        index = self.names.index(name) if name in self.names else -1
        return np.asarray(self.chromosomes == index)

    def within(self, regions: Iterable[Region]) -> Array:
        """For each variant, whether it is in any of these regions."""
        is_inside = np.zeros(len(self.places), bool)
        for code, start, end in regions:
            is_inside |= self.on(code) & (self.places >= start) & (self.places <= end)
        return is_inside

    def on_autosomes(self, n_autosomes: int) -> Array:
        """For each variant, whether it is on one of the chromosomes 1 to `n_autosomes`."""
        return self._by_variant([1 <= _number(code) <= n_autosomes for code in self._codes])

    def on_sex_chromosomes(self) -> Array:
        """For each variant, whether it is on a sex chromosome or in an organelle, which one parent hands down too.

        The pseudo-autosomal XY is not among them.
        """
        names = set(self.names)

        def is_sexed(code: str) -> bool:
            if self._x_number and _number(code) - self._x_number in _OFFSETS_OF_NON_AUTOSOMES:
                return True
            name = self._name(code)
            is_roman_ten = name.endswith("X") and not names.isdisjoint([f"{name[:-1]}IX", f"{name}I"])
            return bool(_NOT_AUTOSOMAL.fullmatch(name)) and not is_roman_ten

        return self._by_variant([is_sexed(code) for code in self._codes])

    def in_order(self, variants: Positions) -> Positions:
        """These variants, sorted by chromosome and then by position."""
        return variants[np.lexsort((self.places[variants], self.chromosomes[variants]))]

    def code(self, variant: int) -> str:
        """A variant's chromosome, as the file spells it."""
        return self._codes[int(self._code_indices[variant])]

    def codes(self, variants: Positions) -> list[str]:
        """The distinct chromosomes of these variants, as the file spells them."""
        return [self._codes[index] for index in np.unique(self._code_indices[variants]).tolist()]

    @property
    def could_be_human(self) -> bool:
        """Whether nearly all the variants are on chromosomes that humans have."""
        if not self._has_human_codes:
            return False
        is_placed = self.on_autosomes(HUMAN_AUTOSOMES) | self.on_sex_chromosomes()
        return bool(np.mean(is_placed) > _PLACED_SHARE)

    @property
    def is_human(self) -> bool:
        """Whether this is a whole human genome, or that of a species whose chromosomes are numbered alike."""
        return self.could_be_human and set(range(1, HUMAN_AUTOSOMES + 1)) <= set(self.numbers)

    def notes_on_more_autosomes(self, n_assumed: int) -> list[Finding]:
        """A note if the human number of autosomes was assumed, and the chromosomes' numbers go beyond the human."""
        if n_assumed != HUMAN_AUTOSOMES or self._highest <= _HIGHEST_HUMAN_CODE:
            return []
        message = f"The chromosomes are numbered up to {self._highest}, but 22 autosomes were assumed, as for humans."
        advice = advise("Give the species' own number, as in", autosomes=self._highest)
        return [note("more-autosomes", message, advice)]
