"""The encoding of a text file, from its first bytes."""

import re

from charset_normalizer import CharsetMatch, from_bytes

from pcakit._base import InputError
from pcakit._findings import advise_either
from pcakit._formats.name_lists import ENCODINGS

#: Each that is looked for, and the extension of it that is then read. An extension would fit too many other files.
_EASTERN = {
    "cp932": "cp932",  # Shift-JIS
    "euc_jp": "euc_jp",
    "gb2312": "gb18030",
    "cp950": "cp950",  # Big5
    "euc_kr": "cp949",
    "cp1251": "cp1251",
}
_WESTERN = ["cp1252", "mac_roman", "cp850", "latin-1"]
_WORD = re.compile(rb"(?<![\x40-\xff])[\x40-\x7f]*+[\x80-\xff][\x40-\xff]*")
#: A word in another script is all pairs of bytes, or has a run beyond ASCII. An accent stands among plain letters.
_OTHER_SCRIPT = re.compile(rb"^(?![\xc0-\xff][a-z][\xc0-\xff][a-z])(?:[\x81-\xfe][\x40-\xfe]){2,}$|[\x80-\xff]{3}")
#: The words that are judged, and the different bytes that show another script.
_WORDS, _VARIETY = 300, 5
#: In the library's measure of mess: the most in a sound reading, and the lead that settles it.
_MOST_CHAOS, _MARGIN = 0.15, 0.1
_ASCII = bytes(range(128))


def _words(head: bytes) -> list[bytes]:
    """Those that are not ASCII. Among all the numbers of a table, the library would hardly see them."""
    lines = b"\n".join(line for line in head.splitlines() if not line.isascii())
    words = _WORD.findall(lines[:200_000])
    if len(lines) > 200_000:
        words.pop()  # which may be cut within a character
    return list(dict.fromkeys(words))[:_WORDS]


def _is_other_script(words: list[bytes]) -> bool:
    every = b"".join(words).translate(None, _ASCII)
    telling = b"".join(filter(_OTHER_SCRIPT.search, words)).translate(None, _ASCII)
    return 2 * len(telling) > len(every) and len(set(telling)) >= _VARIETY


def _sample(words: list[bytes]) -> bytes:
    """The library judges the language only of a long enough text."""
    text = b" ".join(words) + b" "
    return text * (1 + 200 // len(text))


def _decodes(sample: bytes, encoding: str) -> bool:
    try:
        sample.decode(encoding)
    except UnicodeError:
        return False
    return True


def _ranked(words: list[bytes]) -> list[CharsetMatch]:
    """The Eastern encodings that fit, the least messy first."""
    matches = from_bytes(_sample(words), cp_isolation=list(_EASTERN), threshold=100)
    return sorted(matches, key=lambda match: match.chaos)


def _clear_winner(words: list[bytes]) -> str | None:
    ranked = _ranked(words)
    if not ranked or ranked[0].chaos > _MOST_CHAOS:
        return None
    best, *others = ranked
    if any(other.chaos < best.chaos + _MARGIN and other.coherence >= best.coherence for other in others):
        return None
    return _EASTERN[best.encoding]


def not_decoded(found: str, text: bytes, tried: str | None = None) -> InputError:
    """Advises the likeliest encodings in which `text` can be read, and shows a word of it in each."""
    words = _words(text) or [b"?"]
    sample = _sample(words)
    likely = [*_WESTERN[:2], "cp932"]
    if _is_other_script(words):
        likely = [_EASTERN[match.encoding] for match in _ranked(words)[:3]]
        likely += [match.encoding for match in from_bytes(sample) if not match.encoding.startswith("utf")][:1]
        likely += ["gb18030", "cp949"]
    readings: dict[str, str] = {}
    for encoding in (*likely, *_WESTERN):
        if encoding != tried and len(readings) < 4 and _decodes(sample, encoding):
            readings.setdefault(b" ".join(words[:2]).decode(encoding, "replace")[:20], encoding)
    shown = ", ".join(f"{reading!r} in {encoding}" for reading, encoding in readings.items())
    ways = ({"encoding": encoding} for encoding in readings.values())
    return InputError(f"{found} It reads {shown}.", advise_either("Name its encoding, as in", *ways))


def encoding_of(head: bytes, name: str) -> str:
    """Unicode if that fits. Windows-1252 fits almost any bytes, so it is taken only if the words look Western."""
    fitting = [match.encoding for match in from_bytes(head, cp_isolation=ENCODINGS, threshold=100)]
    first = min(fitting, key=ENCODINGS.index, default=None)
    if first not in (None, "cp1252") or not (words := _words(head)):
        return first or "utf_8"
    if not _is_other_script(words):
        return first or "utf_8"  # whose first fault the read then names, with its line
    if winner := _clear_winner(words):
        return winner
    raise not_decoded(f"{name!r} is not UTF-8, and its encoding is in doubt.", head)
