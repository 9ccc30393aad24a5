"""A result most of whose columns were empty. Their entries in the components are 0, and are not held."""

from dataclasses import fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pcakit._base import Floats, Positions, memory_budget, tuning
from pcakit._base.arithmetic import scattered
from pcakit._base.copying import copy_with
from pcakit._model.result import InUse, Result


class CompactResult(Result):
    """Builds `components` at their full width when they are read. `replace` reads them, and so gives a plain result."""

    @classmethod
    def of(cls, columns: Positions, *, components: Floats, **others: Any) -> Self:
        """The result whose `components` have entries for just these variables. Its other fields have the full width."""
        result = cls(components=components, **others)
        del vars(result)["components"]
        vars(result)["in_use"] = InUse(columns, components)
        return result

    @cached_property
    def components(self) -> Floats:
        assert self.in_use is not None
        components = scattered(self.in_use.components, self.in_use.columns, len(self.mean))
        components.setflags(write=False)
        return components

    def within(self, memory: str | float) -> Self:
        return copy_with(self, training=replace(self.training, memory=memory_budget(memory)), cache={})

    def leading(self, count: int) -> Self:
        if self.in_use is None:
            return super().leading(count)
        others = {entry.name: getattr(self, entry.name) for entry in fields(self) if entry.name != "components"}
        narrow = Result(components=self.in_use.components, **others).leading(count)
        return self.of(self.in_use.columns, **{entry.name: getattr(narrow, entry.name) for entry in fields(narrow)})


def columns_in_use(result: Result) -> InUse | None:
    """The variables that vary or have a part in a component, if most of many do not."""
    if result.in_use is not None:
        return result.in_use
    is_used = result.training.variance > 0
    if len(is_used) < tuning.COMPACT_WIDTH or 2 * np.count_nonzero(is_used) >= len(is_used):
        return None
    (columns,) = (is_used | result.components.any(axis=0)).nonzero()
    return InUse(columns, result.components[:, columns]) if 2 * len(columns) < len(is_used) else None
