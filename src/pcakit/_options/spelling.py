"""Options as each face spells them: keywords in Python, and flags on the command."""

import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

from pcakit._base.message import Advice, Mention, Part, Spelt, joined, message_of
from pcakit._options.table import OPTIONS, SCAN

#: Flags that are not spelt as their options are named.
_FLAGS = {"as_json": "--json", "k": "-k", "out": "-o"}
#: What stands in Python for a flag that it has no keyword for.
_FUNCTIONS = {"matrix": "pcakit.from_covariance"}


def in_python(options: Mapping[str, Any]) -> str:
    """Options as keywords. Those of `scan` come first, inside a call to it."""
    of_scan: list[str] = []
    others: list[str] = []
    for name, value in options.items():
        keyword = _FUNCTIONS.get(name, f"{name}={value!r}")
        if name in OPTIONS and OPTIONS[name].owner == SCAN:
            of_scan.append(keyword)
        else:
            others.append(keyword)
    if not of_scan:
        return ", ".join(others)
    call = f"scan(..., {', '.join(of_scan)})"
    return ", ".join([call, *others])


def flag_of(name: str) -> str:
    """The flag of an option, such as `--skip-rows` for `skip_rows`."""
    if name in OPTIONS and OPTIONS[name].flag.spellings:
        return OPTIONS[name].flag.spellings[0]
    if not (name.isidentifier() and name.islower()):  # a flag already, or the name of an argument
        return name
    return _FLAGS.get(name, "--" + name.replace("_", "-"))


def as_arguments(options: Mapping[str, Any]) -> list[str]:
    """Options as the words of a command line, without any quotes."""
    arguments = []
    for name, setting in options.items():
        for value in _flag_values(name, setting):
            arguments += _flag_with_value(name, value)
    return arguments


def _flag_values(name: str, setting: Any) -> list[Any]:
    """A value for each time that an option's flag is given. Names are joined by commas, unless that changes them."""
    if isinstance(setting, Mapping):  # the codes for gaps, by column
        entries = []
        for columns, codes in setting.items():
            entries += [f"{columns}={code}" for code in _flag_values("na", codes)]
        return entries
    if not isinstance(setting, list | tuple):
        return [setting]
    texts = [str(value) for value in setting]
    if name == "na" or any("," in text or os.path.exists(text) for text in texts):
        return list(setting)
    return [",".join(texts)]


def _flag_with_value(name: str, value: Any) -> list[str]:
    """The words for one use of a flag. A switch is one word."""
    if name == "column_weights" and value is False:
        return [flag_of(name), "none"]
    if isinstance(value, bool):
        return [flag_of(name if value else f"no_{name}")]
    flag = flag_of("scaling" if name == "scale" else name)  # --scale is only a switch
    is_short_float = type(value) is float and float(f"{value:g}") == value
    return [flag, f"{value:g}" if is_short_float else str(value)]


def for_shell(options: Mapping[str, Any]) -> str:
    """Options as flags that can be pasted into a shell."""
    return " ".join(map(_quoted, as_arguments(options)))


def _quoted(word: str) -> str:
    """A word as a shell takes it. One that ends in a mark is quoted too, or the sentence's own stop would join it."""
    if re.fullmatch(r"[\w.,:+-]*[.,:]", word):
        return f"'{word}'"
    return shlex.quote(word)


def on_command(text_or_error: str | BaseException) -> str:
    """A message as the command shows it, with flags for the options that it names."""
    return joined(message_of(text_or_error).parts, _part_on_command)


def _part_on_command(part: Part) -> str:
    if isinstance(part, Advice):
        ways = " or ".join(map(for_shell, part.ways))
        return f"{on_command(part.lead)} {ways}."
    if isinstance(part, Mention):
        return for_shell({part.name: part.values[0]}) if part.values else flag_of(part.name)
    if isinstance(part, Spelt):
        return part.on_command
    return part
