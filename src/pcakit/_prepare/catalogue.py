"""Every step that there is. A new one needs only its file in `steps/`."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from pcakit._prepare import steps
from pcakit._prepare.pipeline import Pipeline, place_of
from pcakit._prepare.roles import OnRows, SubtractsTerm
from pcakit._prepare.step import Step


def _step_classes() -> Iterator[type[Step]]:
    """The public subclasses of `Step` that the files in `steps/` define."""
    for file in pkgutil.iter_modules(steps.__path__):
        module = import_module(f"{steps.__name__}.{file.name}")
        for name, member in vars(module).items():
            is_step = isinstance(member, type) and issubclass(member, Step)
            if is_step and member.__module__ == module.__name__ and not name.startswith("_"):
                yield member


def check_roles(step_class: type[Step]) -> type[Step]:
    """Refuses a step that `transform` would apply, and that a fit would pass over."""
    is_known_to_operator = step_class.is_standard or issubclass(step_class, SubtractsTerm)
    if issubclass(step_class, OnRows) and not is_known_to_operator:
        raise TypeError(f"A fit cannot apply {step_class.__name__}.forward. Subclass Recodes or SubtractsTerm instead.")
    return step_class


#: The classes of the steps, in the order in which they act.
STEPS = tuple(sorted(map(check_roles, _step_classes()), key=place_of))


def asked_steps(**options: Any) -> Pipeline:
    """The unfitted steps that these checked options ask for."""
    asked = []
    for step_class in STEPS:
        step_options = {name: options[name] for name in step_class.options if name in options}
        step = step_class.asked(**step_options)
        if step is not None:
            asked.append(step)
    return Pipeline(asked)
