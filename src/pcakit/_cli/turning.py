"""`-k`, `--rotate` and `--no-kaiser`, as they act on a saved model."""

from typing import Any

from pcakit._model import Model, Scorer, Turned, scorer_of


def as_asked(model: Scorer, k: int | float | None, method: Any, kaiser: bool | None) -> Scorer:
    if k is not None:
        model = model.truncate(k)
    if method is None:
        return model
    from pcakit.stats._rotate import rotate, rotate_aligned

    if isinstance(model, Turned):
        return rotate_aligned(model, method, kaiser is not False)
    return scorer_of(rotate(Model(model), method, normalize=kaiser is not False))
