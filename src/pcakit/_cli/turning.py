"""`-k`, `--rotate` and `--no-kaiser`, as they act on a saved model."""

from typing import Any

from pcakit._model import Model, Rotation


def as_asked(model: Model | Rotation, k: int | float | None, method: Any, kaiser: bool | None) -> Model | Rotation:
    if k is not None:
        model = model._truncated(k) if isinstance(model, Rotation) else model.truncate(k)
    if method is None:
        return model
    from pcakit.stats._rotate import rotate, rotate_aligned

    if isinstance(model, Rotation):
        return rotate_aligned(model, method, kaiser is not False)
    return rotate(model, method, normalize=kaiser is not False)
