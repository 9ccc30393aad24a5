"""The wording that messages share."""

import locale
import re
import sys
import unicodedata
from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ss') else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    """The first few names, quoted, and how many more there are."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def some(names: Sequence[str], most: int) -> str:
    """As `listed`, without the quotes."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def natural_order(name: str) -> list[int | str]:
    """A sort key that puts s2 before s10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]{1,30})", name))]


def in_bytes(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def printable(text: str) -> str:
    """Control and direction-changing characters as escapes, so that a name cannot drive the terminal."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") else c for c in text)


_PLAIN = str.maketrans("█▏▎▍▌▋▊▉×–", "#   ####x-") | str.maketrans({"χ": "chi", "²": "2", "…": "..."})


def limited_encoding() -> str | None:
    """That of standard output or of a new text file, if it is not Unicode. On Windows it is often cp1252."""
    encodings = getattr(sys.stdout, "encoding", None) or "utf-8", locale.getpreferredencoding(False)
    return next((own for own in encodings if not own.lower().startswith("utf")), None)


def encodable(text: str, encoding: str | None = None) -> str:
    if (encoding := encoding or limited_encoding()) is None:
        return text
    plain = text if encoding.lower().startswith("utf") else text.translate(_PLAIN)
    return plain.encode(encoding, "backslashreplace").decode(encoding)
