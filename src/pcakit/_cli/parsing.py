"""Where Typer's reading of the command line needs help: secrets in URLs, and flags whose value may be left out."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from typer.core import TyperCommand, TyperGroup

#: The command line without its secrets, for the report.
command_line = ContextVar[Sequence[str]]("command_line", default=())

#: Typer has no flag whose value may be left out, so these are given one when they stand alone.
_WITH_IMPLIED_VALUE = {
    "--autosomes": "--autosomes=22",
    "--no-autosomes": "--autosomes=0",
    "--categorical": "--categorical=",
}


class SecretHidingGroup(TyperGroup):
    """The group of commands. Its usage errors quote the arguments, so it takes the secrets out of any URL in them."""

    def make_context(self, info_name: str | None, args: list[str], *positional: Any, **keywords: Any) -> Any:
        self._arguments = list(args)
        with self._hiding_secrets():
            return super().make_context(info_name, args, *positional, **keywords)

    def invoke(self, ctx: Any) -> Any:
        with self._hiding_secrets():
            return super().invoke(ctx)

    @contextmanager
    def _hiding_secrets(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if hasattr(error, "format_message"):
                message = self._censored(error.format_message())
                error.format_message = lambda: message
            raise

    def _censored(self, message: str) -> str:
        for argument in self._arguments:
            for url in _urls_in(argument):
                shown = _without_secrets(url)
                escaped = repr(url)[1:-1]
                message = message.replace(url, shown).replace(escaped, shown)
        return message


def _urls_in(argument: str) -> list[str]:
    """The URLs that an error may quote from an argument: the whole of it, its flag, or the flag's value."""
    after_short_flag = argument[2:]
    pieces = [argument, *argument.split("=", 1), after_short_flag]
    return [piece for piece in pieces if "://" in piece]


def _without_secrets(argument: str) -> str:
    if "://" not in argument:
        return argument
    from pcakit._base.url import Url

    return str(Url(argument))


class FitCommand(TyperCommand):
    """The command `fit`, which remembers its command line, and has flags whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        command_line.set(["pcakit", self.name or "", *map(_without_secrets, args)])
        completed = []
        for argument, following in zip(args, [*args[1:], ""], strict=False):
            if argument in _WITH_IMPLIED_VALUE and not _is_value_of(argument, following):
                completed.append(_WITH_IMPLIED_VALUE[argument])
            else:
                completed.append(argument)
        return super().parse_args(ctx, completed)


def _is_value_of(flag: str, following: str) -> bool:
    """Whether the word after a flag is its value, and not the next flag or a file to read."""
    if flag == "--autosomes":
        return following.isdecimal()
    if flag != "--categorical" or not following or following.startswith("-"):
        return False
    is_file = os.path.isfile(following) and "." in following
    return not is_file
