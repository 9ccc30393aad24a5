"""What the text in a cell means: a number in one of its spellings, a gap, or a word."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pcakit._base import Array, Floats

#: The kinds of cell, as `classify` codes them.
EMPTY, GAP, NUMBER, WORD = range(4)
GAPS = (
    *("NA", "N/A", "n/a", "n.a.", "NaN", "nan", "NAN", "-nan", "<NA>", "#N/A", "NULL", "null", "None"),
    *("?", "-", "--", "–", "—", ".", "..", "...", "…", ":", "***", "****", "*****", "(X)"),
)
#: A column's style is "", one of these signs that all its numbers carry, TRUTH or BARE_PERCENT.
SIGNS = "$€£¥₹%"
TRUTH = "TRUE/FALSE"
#: The style of percentages that lack their sign.
BARE_PERCENT = "per cent"
#: One mark and three digits, which may be decimals or a group of thousands.
AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"

#: Blanks and apostrophes, which may part groups of thousands under either decimal mark.
_SPACERS = " \u00a0\u202f\u2009'’"
_TRUTH_VALUE = "^(?i:true|false)$"
#: The style that each of the `style_codes` stands for. The code −1 counts from the end.
_STYLES = ("", *SIGNS, TRUTH)
_JUDGED_CELLS = 200


def _thousands_mark(decimal: str) -> str:
    return "," if decimal == "." else "."


def _number_pattern(decimal: str) -> str:
    """The regular expression for a cell that is one number, written with this decimal mark."""
    point = f"[{decimal}]"
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:[{_thousands_mark(decimal)}{_SPACERS}][0-9]{{3}})+"
    if decimal == ".":
        whole += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # lakhs and crores
    digits = f"({whole})({point}[0-9]*)?|{point}[0-9]+"
    exponent = "[eE][+-]?[0-9]+|D[+-][0-9]+"
    return f"^[+-]?(({digits})({exponent})?|(?i:inf(inity)?))$"


def bare(cells: pl.Series, signs: str = SIGNS) -> pl.Series:
    """The cells without these currency or percent signs, and with a plain minus for −5, (5) and 5-."""
    if not cells.str.contains(f"[−({SIGNS}]|.-$").any():
        return cells
    cells = cells.str.replace_all("−", "-", literal=True)
    cells = cells.str.replace(r"^\((.+)\)$|^(.+)-$", "-${1}${2}")
    if signs:
        cells = cells.str.replace(rf"^([+-]?)[{signs}]\s?|\s?[{signs}]$", "${1}")
    return cells


def unguarded(text: pl.Series) -> pl.Series:
    """The text without the quote before a formula's first sign, which only keeps a spreadsheet from running it."""
    return text.str.replace(r"^'('*\s*[=+@-])", "${1}")


def _matches(cells: pl.Series, pattern: str) -> Array:
    return cells.str.contains(pattern).to_numpy()


def classify(cells: pl.Series, gaps: Sequence[str]) -> Array:
    """Gives EMPTY, GAP, NUMBER or WORD for each trimmed cell. A number may have either decimal mark."""
    any_number = "|".join([_number_pattern("."), _number_pattern(","), _TRUTH_VALUE])
    kinds = np.full(len(cells), WORD, np.int8)
    kinds[_matches(bare(cells), any_number)] = NUMBER
    kinds[cells.is_in(list(gaps)).to_numpy()] = GAP
    kinds[(cells == "").to_numpy()] = EMPTY
    return kinds


def style_codes(cells: pl.Series) -> Array:
    """Codes each cell: −1 for a truth value, 1 + the index of its sign in SIGNS, and otherwise 0."""
    patterns = [_TRUTH_VALUE, *(f"[{sign}]" for sign in SIGNS)]
    codes = np.array([-1, *range(1, len(SIGNS) + 1)], np.int8)
    return np.select([_matches(cells, pattern) for pattern in patterns], codes)


def style_of(codes: Array) -> str:
    """The style that most of a column's numbers have, given their `style_codes`."""
    styled = codes[codes != 0]
    if 2 * len(styled) <= len(codes):
        return ""
    median_code = int(np.sort(styled)[len(styled) // 2])
    return _STYLES[median_code]


def is_mostly_numbers(cells: pl.Series, gaps: Sequence[str] = GAPS, share: float = 0.5) -> bool:
    """Whether numbers make up `share` of the cells that hold a value, judged on a few hundred of them."""
    sample = cells.gather_every(max(1, len(cells) // _JUDGED_CELLS))
    kinds = classify(sample.fill_null("").str.strip_chars(), gaps)
    n_numbers = (kinds == NUMBER).sum()
    n_words = (kinds == WORD).sum()
    return bool(n_numbers >= max(1, share * (n_numbers + n_words)))


def are_variables(kinds: Array) -> Array:
    """Tells for each column of `kinds` whether at least half of what it holds is numbers."""
    n_numbers = (kinds == NUMBER).sum(axis=0)
    n_words = (kinds == WORD).sum(axis=0)
    return np.asarray((n_numbers >= n_words) & (n_numbers > 0))


def decimal_mark(cells: pl.Series) -> str | None:
    """The decimal mark under which more cells are numbers, or None if no cell settles it."""
    cells = bare(cells)
    fits_point = _matches(cells, _number_pattern("."))
    fits_comma = _matches(cells, _number_pattern(","))
    n_for_point = np.count_nonzero(fits_point & ~fits_comma)
    n_for_comma = np.count_nonzero(fits_comma & ~fits_point)
    if not n_for_point and not n_for_comma:
        return None
    return "." if n_for_point >= n_for_comma else ","


def to_numbers(cells: pl.Series, decimal: str, style: str, gaps: Sequence[str]) -> tuple[Floats, Array]:
    """Gives the cells' values, with NaN for gaps, and which cells are neither a number nor a gap."""
    is_gap = cells.is_in(["", *gaps]).to_numpy()
    if style == TRUTH:
        cells = cells.str.to_lowercase().replace({"true": "1", "false": "0"})
    values = np.full(len(cells), np.nan)
    if decimal == "." and style != "%":  # most such cells need only a cast
        values[:] = cells.cast(pl.Float64, strict=False).to_numpy()
    unparsed = np.flatnonzero(np.isnan(values) & ~is_gap)
    if len(unparsed):
        values[unparsed] = _parse_any_spelling(cells.gather(unparsed), decimal, style)
    if style == BARE_PERCENT:
        values /= 100
    is_stray = np.isnan(values) & ~is_gap
    values[is_gap] = np.nan
    return values, is_stray


def _parse_any_spelling(cells: pl.Series, decimal: str, style: str) -> Floats:
    """The values of cells that may have a sign, groups of thousands or Fortran's exponent. NaN marks the others."""
    sign = style if style in SIGNS else ""
    text = bare(cells, sign)
    is_valid = _matches(text, _number_pattern(decimal))
    text = text.str.replace_all(f"[{_thousands_mark(decimal)}{_SPACERS}]", "")
    text = text.str.replace_many([",", "D"], [".", "e"])
    values = text.cast(pl.Float64, strict=False).to_numpy()
    if style == "%":
        values = values / 100
        is_valid = is_valid & _matches(cells, "%")
    return np.where(is_valid, values, np.nan)
