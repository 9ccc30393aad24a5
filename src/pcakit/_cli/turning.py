"""`-k`, `--rotate` and `--no-kaiser`, as they act on a model."""

from typing import Any

from pcakit._base import choice
from pcakit._model import Model, Scorer, Turned, load_scorer, turned_of


def check_rotation(method: str | None) -> None:
    if method is not None:
        choice("--rotate", method, ("varimax", "promax", "oblimin"))


def rotated(scorer: Scorer, method: Any, kaiser: bool | None) -> Turned:
    """A plain or aligned model, rotated by this method. Kaiser's normalisation is used unless it is turned off."""
    from pcakit.stats._rotate import rotate, rotate_aligned

    normalize = kaiser is not False
    if isinstance(scorer, Turned):
        return rotate_aligned(scorer, method, normalize)
    return turned_of(rotate(Model(scorer), method, normalize=normalize))


def load_as_asked(path: str, count: int | float | None, rotate: str | None, kaiser: bool | None) -> Scorer:
    """A saved model, first cut down to any count of components and then given any rotation."""
    scorer = load_scorer(path)
    if count is not None:
        scorer = scorer.truncate(count)
    if rotate is not None:
        scorer = rotated(scorer, rotate, kaiser)
    return scorer
