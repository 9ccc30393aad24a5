"""Sentences that hold the options they name as data, so that Python and the command can each spell them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self


class Mention(NamedTuple):
    """An option that a sentence names, perhaps with a value."""

    in_python: str
    name: str
    #: Its one value, or nothing if only the option is named.
    values: tuple[Any, ...] = ()


class Spelt(NamedTuple):
    """Words that differ between Python and the command."""

    in_python: str
    on_command: str


class Advice(NamedTuple):
    """A sentence that ends in options to pass. It is left out whole wherever they would be refused."""

    #: The words before the options.
    lead: "Message"
    #: Each is a way forward by itself. A list is several values of one option.
    ways: tuple[dict[str, Any], ...]
    #: Each way, as Python spells it.
    in_python: tuple[str, ...]


Part = str | Mention | Spelt | Advice


class Message(str):
    """Text, as Python spells it. Adding text on either side keeps its parts, and an f-string does not."""

    parts: tuple[Part, ...]

    def __new__(cls, *parts: Part) -> Self:
        flattened: list[Part] = []
        for part in parts:
            if isinstance(part, Message):
                flattened += part.parts
            else:
                flattened.append(part)
        message = super().__new__(cls, joined(flattened, _in_python))
        message.parts = tuple(flattened)
        return message

    def __add__(self, other: str) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)

    def with_parts(self, *parts: Part) -> Self:
        """A message of the same class with other parts. A finding keeps its code and level."""
        return type(self)(*parts)

    def reworded(self, change: Callable[[str], str]) -> Self:
        """This message with `change` applied to its plain text, and the options that it names left alone."""
        return self.with_parts(*self._reworded_parts(change))

    def _reworded_parts(self, change: Callable[[str], str]) -> Iterator[Part]:
        for part in self.parts:
            if isinstance(part, Advice):
                yield part._replace(lead=part.lead.reworded(change))
            elif isinstance(part, str):
                yield change(part)
            else:
                yield part

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)  # so that no stored pickle names this class


def joined(parts: Iterable[Part], spell: Callable[[Part], str]) -> str:
    """The parts as one text, each as `spell` writes it.

    The space before advice is added here, so that none is left behind when the advice is left out.
    """
    text = ""
    for part in parts:
        if isinstance(part, Advice) and text:
            text += " "
        text += spell(part)
    return text


def _in_python(part: Part) -> str:
    if isinstance(part, Advice):
        return f"{part.lead} {' or '.join(part.in_python)}."
    return part if isinstance(part, str) else part.in_python


def option(name: str) -> Message:
    """Names an option, as `memory=` in Python and `--memory` on the command."""
    return Message(Mention(f"{name}=", name))


def option_name(name: str) -> Message:
    """Names an option as the subject of a sentence: `memory` in Python, and `--memory` on the command."""
    return Message(Mention(name, name))


def option_value(**options: Any) -> Message:
    """Names options that are in use, as `missing='drop'` or `--missing drop`. To propose one, see `advise`."""
    parts: list[Part] = []
    for name, value in options.items():
        text = f"{value:g}" if type(value) is float else repr(value)
        if parts:
            parts.append(", ")
        parts.append(Mention(f"{name}={text}", name, values=(value,)))
    return Message(*parts)


def message_of(text_or_error: str | BaseException) -> Message:
    """The message that a text, an error or a warning holds, with its parts if it has any."""
    content = text_or_error
    if isinstance(content, BaseException) and len(content.args) == 1:
        content = content.args[0]
    if isinstance(content, Message):
        return content
    return Message(str(text_or_error))


def advice_in(text_or_error: str | BaseException) -> list[dict[str, Any]]:
    """The options that a finding, an error or a warning proposes. Each entry is a way forward by itself."""
    ways: list[dict[str, Any]] = []
    for part in message_of(text_or_error).parts:
        if isinstance(part, Advice):
            ways += part.ways
    return ways
