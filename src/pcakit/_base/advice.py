"""Messages that carry the options they propose, so that each face can spell them its own way."""

from collections.abc import Callable
from typing import Any, Self

Advice = dict[str, Any]

#: The options that `scan` takes, and `fit` does not.
OF_SCAN = (
    *("transpose", "labels", "id_column", "take", "sep", "decimal", "encoding", "header", "skip_rows", "n_rows"),
    *("totals", "na", "sheet", "cell_range", "layer", "maf", "extract", "resize", "keep", "remove", "geno", "mind"),
    *("autosomes", "founders", "exclude_regions", "prune", "prune_window"),
)


def _in_python(advice: Advice) -> str:
    text = ", ".join(f"{name}={value!r}" for name, value in advice.items())
    return f"scan(..., {text})" if set(advice) <= set(OF_SCAN) else text


class Message(str):
    """Text, as Python spells it. Adding text on either side keeps the advice."""

    parts: tuple[str | Advice, ...]

    def __new__(cls, *parts: str | Advice) -> Self:
        flat = tuple(own for part in parts for own in getattr(part, "parts", [part]))
        message = super().__new__(cls, "".join(part if isinstance(part, str) else _in_python(part) for part in flat))
        message.parts = flat
        return message

    def __add__(self, other: str) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)

    def reworded(self, change: Callable[[str], str]) -> "Message":
        """With the same advice."""
        return Message(*(change(part) if isinstance(part, str) else part for part in self.parts))

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)  # so that no stored pickle names this class


def use(**options: Any) -> Message:
    """Options to pass together. A list is several values of one option."""
    return Message(options)


def advise(text: str, /, **options: Any) -> Message:
    """A sentence that ends in the options."""
    return Message(text, " ", options, ".")


def message_of(said: str | BaseException) -> Message:
    text = said.args[0] if isinstance(said, BaseException) and len(said.args) == 1 else said
    return text if isinstance(text, Message) else Message(str(said))


def advice_in(said: str | BaseException) -> list[Advice]:
    """Of a note, an error or a warning. Each is a way forward by itself."""
    return [part for part in message_of(said).parts if isinstance(part, dict)]


def spelled(said: str | BaseException, text: Callable[[str], str], advice: Callable[[Advice], str]) -> str:
    return "".join(text(part) if isinstance(part, str) else advice(part) for part in message_of(said).parts)
