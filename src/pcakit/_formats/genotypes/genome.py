"""Chromosomes under their several codes, and regions of them."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, InputError, Positions, natural_order, option_name
from pcakit._base.url import Url
from pcakit._findings import Finding, advise, note
from pcakit._formats.name_lists import lines_of

HUMAN_AUTOSOMES = 22
_HUMAN_CODES = {"23": "X", "24": "Y", "25": "XY", "26": "MT"}
_OTHER_NAMES = {"M": "MT", "PAR1": "XY", "PAR2": "XY"}
#: Also their unplaced pieces, such as chrX_random; and the human ones by their accessions in RefSeq.
_NOT_AUTOSOMAL = re.compile(
    r"(.*(CHR|CHROMOSOME|SUPER|LG)[_-]?)?[XYZW](_.*)?|MT(DNA)?|MITO.*|PT|PLTD|CHLORO.*|NC_0(0002[34]|12920)(\.\d+)?"
)
#: The share of the variants that lie on the chromosomes of a finished assembly.
_PLACED = 0.9


@cache
def bare(code: str) -> str:
    """Without "chr" or leading zeros."""
    code = code.upper().removeprefix("CHR")
    return (code.lstrip("0") or "0") if code.isdecimal() else _OTHER_NAMES.get(code, code)


@cache
def human(code: str) -> str:
    """With PLINK's numbers for X, Y, XY and MT spelt out."""
    return _HUMAN_CODES.get(bare(code), bare(code))


def _number(code: str) -> int:
    return int(bare(code)) if re.fullmatch(r"[0-9]{1,9}", bare(code)) else 0


class Genome:
    """The chromosomes of some variants. Codes 23 to 26 are taken as human, unless there are more autosomes.

    `x_number` is the code of X, if the calls have shown it.
    """

    def __init__(
        self, chromosomes: Sequence[str], places: Sequence[int], n_autosomes: int = 0, x_number: int | None = None
    ) -> None:
        codes = {code: at for at, code in enumerate(dict.fromkeys(chromosomes))}
        self._spellings, self._x_number = list(codes), x_number
        self._spelling = np.fromiter(map(codes.__getitem__, chromosomes), np.intp, len(chromosomes))
        self.places = np.array(places, float)
        self.numbers = sorted(set(map(_number, codes)) - {0})
        self._highest = max(self.numbers, default=0)
        self.has_lettered_x = not {"X", "Z"}.isdisjoint(map(bare, codes))
        has_more_autosomes = n_autosomes > HUMAN_AUTOSOMES or self._has_more_autosomes()
        self._name = bare if has_more_autosomes else human
        self.names = sorted(set(map(self._name, codes)), key=lambda own: (not own.isdecimal(), natural_order(own)))
        position = {name: at for at, name in enumerate(self.names)}
        #: Each variant's position among `names`, and along its chromosome.
        self.chromosomes = np.array([position[self._name(code)] for code in codes])[self._spelling]

    def _has_more_autosomes(self) -> bool:
        if self._highest <= HUMAN_AUTOSOMES or self._x_number == HUMAN_AUTOSOMES + 1:
            return False
        if self._highest > 26 or (self.has_lettered_x and 23 in self.numbers):
            return True
        if not set(last := range(HUMAN_AUTOSOMES - 1, self._highest + 1)) <= set(self.numbers):
            return False
        # The human X is three times as long as chromosomes 21 and 22, and MT is tiny. Further autosomes are like them.
        numbers = np.array(list(map(_number, self._spellings)))[self._spelling]
        lengths = np.array([self.places[numbers == number].max() for number in last])
        usual, others = lengths[:2].max(), lengths[2:]
        return bool(((others <= 2 * usual) & (others >= usual / 100)).all())

    def on(self, code: str) -> Array:
        name = self._name(code)
        return np.asarray(self.chromosomes == (self.names.index(name) if name in self.names else -1))

    def within(self, regions: Iterable["Region"]) -> Array:
        inside = np.zeros(len(self.places), bool)
        for code, start, end in regions:
            inside |= self.on(code) & (self.places >= start) & (self.places <= end)
        return inside

    def on_autosomes(self, count: int) -> Array:
        return np.array([1 <= _number(code) <= count for code in self._spellings])[self._spelling]

    def in_order(self, variants: Positions) -> Positions:
        return variants[np.lexsort((self.places[variants], self.chromosomes[variants]))]

    def code(self, variant: int) -> str:
        """As the file spells it."""
        return self._spellings[int(self._spelling[variant])]

    def on_sex_chromosomes(self) -> Array:
        """With the organelles, which one parent hands down too. The pseudo-autosomal XY is not among them."""
        names = set(self.names)

        def is_sexed(code: str) -> bool:
            if self._x_number and _number(code) - self._x_number in (0, 1, 3):  # PLINK's X, Y and MT
                return True
            name = self._name(code)
            is_tenth = name.endswith("X") and not names.isdisjoint([f"{name[:-1]}IX", f"{name}I"])
            return bool(_NOT_AUTOSOMAL.fullmatch(name)) and not is_tenth

        return np.array(list(map(is_sexed, self._spellings)))[self._spelling]

    def codes(self, variants: Positions) -> list[str]:
        """Of their chromosomes, as the file spells them."""
        return [self._spellings[at] for at in np.unique(self._spelling[variants]).tolist()]

    @property
    def could_be_human(self) -> bool:
        on_numbered = self.on_autosomes(HUMAN_AUTOSOMES)
        return self._name is human and bool(np.mean(on_numbered | self.on_sex_chromosomes()) > _PLACED)

    @property
    def is_human(self) -> bool:
        """Or of a species whose chromosomes are numbered alike."""
        return self.could_be_human and set(range(1, HUMAN_AUTOSOMES + 1)) <= set(self.numbers)

    def on_more_autosomes(self, count: int) -> list[Finding]:
        if count != HUMAN_AUTOSOMES or self._highest <= 26:
            return []
        said = f"The chromosomes are numbered up to {self._highest}, but 22 autosomes were assumed, as for humans."
        return [note("more-autosomes", said, advise("Give the species' own number, as in", autosomes=self._highest))]


class Region(NamedTuple):
    """Both ends are inside it."""

    chromosome: str
    start: float
    end: float

    def __str__(self) -> str:
        return f"{self.chromosome}:{self.start:.0f}-{self.end:.0f}"


def _region(text: str, where: str) -> Region:
    """From "6:25000000-34000000" or "6"; or from a line of PLINK's, "6 25000000 34000000 MHC"."""
    number = r"(\d{1,18}(?:\.0+)?|\d(?:\.\d+)?e\+?\d\d?)"
    plain = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text) if re.search(r"[:\t;]", text) else text
    found = re.fullmatch(rf"(\S+?)(?::{number}[-–]{number}|[\s,;]+{number}[\s,;]+{number}(?:[\s,;].*)?)", plain)
    if found and (ends := [float(own) for own in found.groups()[1:] if own])[0] <= ends[1]:
        return Region(found[1], *ends)
    if re.fullmatch(r"(?i)(chr)?(\d+|X|Y|XY|MT?)", text):
        return Region(text, 0, np.inf)
    raise InputError(
        option_name("exclude_regions"),
        f": {where} Write CHROMOSOME:START-END, such as '6:25000000-34000000', or a file with a "
        "chromosome, a start and an end on each line.",
    )


def regions_in(given: Iterable[str]) -> list[Region]:
    regions = []
    for own in given:
        if not (os.path.isfile(own) or isinstance(own, Url)):
            texts = re.split(r",(?!\d{3}\b(?!:))", own)
            regions += [_region(text.strip(), f"{text!r} is neither a region nor a file.") for text in texts]
            continue
        lines = [line for line in lines_of("exclude_regions", own) if not line.startswith("#")]
        has_header = bool(lines) and not re.search(r"\d", lines[0]) and len(lines[0]) > 5
        regions += [_region(line, f"{line[:80]!r} in {own!r} is not a region.") for line in lines[has_header:]]
    return regions
