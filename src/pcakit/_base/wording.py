"""The wording that messages share."""

import locale
import re
import sys
import unicodedata
from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 row", "1,200 rows" or "2 passes"."""
    if count == 1:
        ending = ""
    elif noun.endswith("ss"):
        ending = "es"
    else:
        ending = "s"
    return f"{count:,} {noun}{ending}"


def listed(names: Sequence[str], max_shown: int = 5) -> str:
    """The first few names, quoted, and how many more there are."""
    shown = ", ".join(repr(name) for name in names[:max_shown])
    return shown + _and_more(len(names) - max_shown)


def some(names: Sequence[str], max_shown: int) -> str:
    """The first few names, without quotes, and how many more there are."""
    return ", ".join(names[:max_shown]) + _and_more(len(names) - max_shown)


def _and_more(n_hidden: int) -> str:
    return f" and {n_hidden:,} more" if n_hidden > 0 else ""


def natural_order(name: str) -> list[int | str]:
    """A sort key that puts s2 before s10."""
    pieces = re.split(r"([0-9]{1,30})", name)  # text and digits in turn
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def in_bytes(size: float) -> str:
    """A number of bytes in the unit that suits it, as in "1.5 GB"."""
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


#: Unicode's categories of controls, format characters, surrogates, and separators of lines and of paragraphs.
_UNPRINTABLE = ("Cc", "Cf", "Cs", "Zl", "Zp")


def printable(text: str) -> str:
    """The text with control and direction-changing characters escaped, so that a name cannot drive the terminal."""
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in _UNPRINTABLE else char for char in text)


_IN_ASCII = str.maketrans("█▏▎▍▌▋▊▉×–", "#   ####x-") | str.maketrans({"χ": "chi", "²": "2", "…": "..."})


def limited_encoding() -> str | None:
    """The encoding of standard output or of a new text file, if it is not Unicode. On Windows it is often cp1252."""
    of_output = getattr(sys.stdout, "encoding", None) or "utf-8"
    of_files = locale.getpreferredencoding(do_setlocale=False)
    for encoding in (of_output, of_files):
        if not _is_unicode(encoding):
            return encoding
    return None


def encodable(text: str, encoding: str | None = None) -> str:
    """The text with whatever an encoding lacks replaced or escaped. The default is `limited_encoding`."""
    if not encoding:
        encoding = limited_encoding()
    if encoding is None:
        return text
    if not _is_unicode(encoding):
        text = text.translate(_IN_ASCII)
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _is_unicode(encoding: str) -> bool:
    return encoding.lower().startswith("utf")
