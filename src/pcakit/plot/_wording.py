"""Shares and names, as figures and reports write them."""

import os
from collections.abc import Iterable

from pcakit._base import printable


def percent(share: float) -> str:
    """A share as a percentage with one decimal, or with two digits where that would show nothing."""
    if share >= 0.001 or share == 0:
        return f"{share:.1%}"
    return f"{100 * share:.2g}%"


def short(name: object, max_length: int = 28) -> str:
    """A name cut to this length. Long names often differ only at the end, so the middle goes."""
    text = printable(str(name))
    if len(text) <= max_length:
        return text
    return f"{text[: max_length - 10]}…{text[-9:]}"


def shortened(names: Iterable[object], max_length: int = 28) -> list[str]:
    """Names cut to about this length. Those that would come out the same show where they differ."""
    texts = [printable(str(name)) for name in names]
    cut = [short(text, max_length) for text in texts]
    clashes = {text for text in cut if "…" in text and cut.count(text) > 1}
    for clash in clashes:
        alike = [i for i, text in enumerate(cut) if text == clash]
        prefix = os.path.commonprefix([texts[i] for i in alike])  # noqa: RUF071
        # Resume at the word in which they differ, or a few letters before they do.
        resume = max(prefix.rfind(" ") + 1, len(prefix) - 5)
        for i in alike:
            cut[i] = f"{texts[i][: max_length // 3]}…{short(texts[i][resume:], max_length)}"
    if len(set(cut)) != len(set(texts)):
        return shortened(texts, 2 * max_length)
    return cut
