"""The encoding of a text file, from its first bytes."""

import re

from charset_normalizer import CharsetMatch, from_bytes

from pcakit._base import InputError
from pcakit._findings import advise_either
from pcakit._formats.name_lists import ENCODINGS

#: Each encoding that is looked for, and the extension of it that is then read. An extension would fit too many files.
_EASTERN = {
    "cp932": "cp932",  # Shift-JIS
    "euc_jp": "euc_jp",
    "gb2312": "gb18030",
    "cp950": "cp950",  # Big5
    "euc_kr": "cp949",
    "cp1251": "cp1251",
}
_WESTERN = ["cp1252", "mac_roman", "cp850", "latin-1"]
_NON_ASCII_WORD = re.compile(rb"(?<![\x40-\xff])[\x40-\x7f]*+[\x80-\xff][\x40-\xff]*")
#: A word in another script is all pairs of bytes, or has a run beyond ASCII. An accent stands among plain letters.
_OTHER_SCRIPT = re.compile(rb"^(?![\xc0-\xff][a-z][\xc0-\xff][a-z])(?:[\x81-\xfe][\x40-\xfe]){2,}$|[\x80-\xff]{3}")
#: Words are sought in so many bytes, and so many of them are judged.
_SEARCHED_BYTES = 200_000
_JUDGED_WORDS = 300
#: It takes so many different bytes to show another script.
_MIN_VARIETY = 5
#: In charset_normalizer's measure of mess: the most in a sound reading, and the lead that settles the choice.
_MAX_CHAOS = 0.15
_CLEAR_LEAD = 0.1
_MAX_SUGGESTIONS = 4
_ASCII = bytes(range(128))


def _non_ascii_words(head: bytes) -> list[bytes]:
    """The first different words that are not ASCII. Among all a table's numbers, the library would hardly see them."""
    lines = b"\n".join(line for line in head.splitlines() if not line.isascii())
    words = _NON_ASCII_WORD.findall(lines[:_SEARCHED_BYTES])
    if len(lines) > _SEARCHED_BYTES:
        words.pop()  # which may be cut within a character
    return list(dict.fromkeys(words))[:_JUDGED_WORDS]


def _non_ascii_bytes(words: list[bytes]) -> bytes:
    return b"".join(words).translate(None, _ASCII)


def _is_other_script(words: list[bytes]) -> bool:
    """Whether these words are mostly in a script other than Latin, as against Latin with accents."""
    in_all_words = _non_ascii_bytes(words)
    in_other_script = _non_ascii_bytes([word for word in words if _OTHER_SCRIPT.search(word)])
    return 2 * len(in_other_script) > len(in_all_words) and len(set(in_other_script)) >= _MIN_VARIETY


def _sample(words: list[bytes]) -> bytes:
    """The words as one text, repeated if need be, since the library judges the language only of a long enough text."""
    text = b" ".join(words) + b" "
    return text * (1 + 200 // len(text))


def _decodes(sample: bytes, encoding: str) -> bool:
    try:
        sample.decode(encoding)
    except UnicodeError:
        return False
    return True


def _eastern_matches(words: list[bytes]) -> list[CharsetMatch]:
    """The Eastern encodings that fit these words, the least messy first."""
    matches = from_bytes(_sample(words), cp_isolation=list(_EASTERN), threshold=100)
    return sorted(matches, key=lambda match: match.chaos)


def _clear_winner(words: list[bytes]) -> str | None:
    """The Eastern encoding that fits these words well and has no close rival, if there is one."""
    matches = _eastern_matches(words)
    if not matches or matches[0].chaos > _MAX_CHAOS:
        return None
    best, *rivals = matches
    if any(rival.chaos < best.chaos + _CLEAR_LEAD and rival.coherence >= best.coherence for rival in rivals):
        return None
    return _EASTERN[best.encoding]


def _likely_encodings(words: list[bytes]) -> list[str]:
    """The encodings to suggest for these words, the likeliest first. Some may be repeated, or not fit."""
    if not _is_other_script(words):
        return [*_WESTERN[:2], "cp932", *_WESTERN]
    eastern = [_EASTERN[match.encoding] for match in _eastern_matches(words)]
    of_any_script = [match.encoding for match in from_bytes(_sample(words)) if not match.encoding.startswith("utf")]
    return [*eastern[:3], *of_any_script[:1], "gb18030", "cp949", *_WESTERN]


def decoding_error(fault: str, text: bytes, tried: str | None = None) -> InputError:
    """An error that advises the likeliest encodings in which `text` can be read, and shows a word of it in each."""
    words = _non_ascii_words(text)
    if not words:
        words = [b"?"]
    sample = _sample(words)
    first_words = b" ".join(words[:2])
    encodings_by_example: dict[str, str] = {}
    for encoding in _likely_encodings(words):
        if len(encodings_by_example) == _MAX_SUGGESTIONS:
            break
        if encoding != tried and _decodes(sample, encoding):
            example = first_words.decode(encoding, "replace")[:20]
            encodings_by_example.setdefault(example, encoding)

    examples = ", ".join(f"{example!r} in {encoding}" for example, encoding in encodings_by_example.items())
    ways = ({"encoding": encoding} for encoding in encodings_by_example.values())
    return InputError(f"{fault} It reads {examples}.", advise_either("Name its encoding, as in", *ways))


def encoding_of(head: bytes, name: str) -> str:
    """Guesses a file's encoding from its first bytes: Unicode if that fits.

    Windows-1252 fits almost any bytes, so it is taken only if the words look Western.
    """
    fitting = [match.encoding for match in from_bytes(head, cp_isolation=ENCODINGS, threshold=100)]
    preferred = min(fitting, key=ENCODINGS.index, default=None)
    if preferred is not None and preferred != "cp1252":
        return preferred
    words = _non_ascii_words(head)
    if not _is_other_script(words):
        return preferred or "utf_8"  # whose first fault the read then names, with its line
    if winner := _clear_winner(words):
        return winner
    raise decoding_error(f"{name!r} is not UTF-8, and its encoding is in doubt.", head)
