"""Advice: options to pass, which are proposed only where they would be accepted."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pcakit._base import InputError
from pcakit._base.message import Advice, Message, Part, message_of
from pcakit._options.clashes import Situation, first_broken
from pcakit._options.presets import with_preset
from pcakit._options.spelling import in_python
from pcakit._options.table import CUMULATIVE, checked

AnyMessage = TypeVar("AnyMessage", bound=Message)


def advise(lead: str, /, **options: Any) -> Message:
    """A sentence that begins with `lead` and ends in the options. It may be left out, so it states no finding."""
    return advise_either(lead, options)


def advise_either(lead: str, *ways: dict[str, Any]) -> Message:
    """A sentence that begins with `lead` and ends in several sets of options, any one of which would do."""
    return Message(Advice(lead=Message(lead), ways=ways, in_python=tuple(map(in_python, ways))))


def _is_same(in_use: Any, proposed: Any) -> bool:
    """Whether two values of an option are equal. An array, or any other object, is taken to differ."""
    if isinstance(in_use, list | tuple) and isinstance(proposed, list | tuple):
        return list(in_use) == list(proposed)
    return isinstance(in_use, bool | int | float | str) and in_use == proposed


def _works(way: dict[str, Any], situation: Situation) -> bool:
    """Whether the options would change anything, and be accepted."""
    are_in_use = all(_is_same(situation.get(name), value) for name, value in way.items())
    if are_in_use:
        return False
    return first_broken(with_preset({**situation, **way})) is None


def _with_values_in_use(way: dict[str, Any], situation: Situation) -> dict[str, Any]:
    """The proposed options, where those that add up, such as `exclude`, start with the values that are in use.

    Otherwise, following the advice in Python would undo the last piece of advice.
    """
    cumulative = [name for name in CUMULATIVE if name in way and situation.get(name)]
    proposed = checked({name: way[name] for name in cumulative})
    extended = dict(way)
    for name in cumulative:
        values = [*situation[name], *proposed[name]]
        extended[name] = list(dict.fromkeys(values))  # each once, in order
    return extended


def usable(message: AnyMessage, situation: Situation) -> AnyMessage:
    """The message without the advice that does not work beside the options in use."""
    if not any(isinstance(part, Advice) for part in message.parts):
        return message
    parts: list[Part] = []
    for part in message.parts:
        if not isinstance(part, Advice):
            parts.append(part)
            continue
        ways = [_with_values_in_use(way, situation) for way in part.ways]
        working_ways = [way for way in ways if _works(way, situation)]
        if working_ways:
            parts.append(advise_either(part.lead, *working_ways))
    return message.with_parts(*parts)


def keep_usable_advice(error: InputError, situation: Situation) -> None:
    """Takes the advice that would not work out of an error's message."""
    error.args = (usable(message_of(error), situation),)


@contextmanager
def advising_for(situation: Situation) -> Iterator[None]:
    """Leaves only the advice that works in an error from within a `with` block. The situation may grow meanwhile."""
    try:
        yield
    except InputError as error:
        keep_usable_advice(error, situation)
        raise
