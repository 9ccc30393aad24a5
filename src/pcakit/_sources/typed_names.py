"""A pandas frame's column names that are not text, as a model keeps them and gives them back."""

import datetime
import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def as_stored(name: Any) -> Any:
    """A column's name in a form that JSON can hold. A name of an unknown type becomes its text."""
    if isinstance(name, tuple):
        return list(map(as_stored, name))
    if isinstance(name, bool | str):
        return name
    if isinstance(name, Real) and math.isfinite(name):
        return int(name) if isinstance(name, Integral) else float(name)
    if isinstance(name, datetime.datetime) and name == name:  # pandas' NaT differs from itself
        return {"time": name.isoformat()}
    if type(name).__name__ == "Period":
        return {"period": [str(name), name.freqstr]}
    if type(name) is datetime.date:
        return {"date": name.isoformat()}
    return str(name)


def is_stored(name: Any) -> bool:
    """Whether a value from a model file is a name that `as_stored` could have written."""
    if isinstance(name, dict):
        try:
            return len(name) == 1 and _restored(name) is not None
        except (ValueError, TypeError, KeyError):
            return False
    if isinstance(name, list):
        return all(map(is_stored, name))
    return isinstance(name, int | float | str)


def _restored(name: Any) -> Any:
    """A stored name in the type that the user's frame had it in."""
    if isinstance(name, list):
        return tuple(map(_restored, name))
    if not isinstance(name, dict):
        return name
    if "period" in name:
        import pandas as pd

        return pd.Period(*name["period"])
    if "time" in name:
        return datetime.datetime.fromisoformat(name["time"])
    return datetime.date.fromisoformat(name["date"])


def as_index(names: Sequence[Any], title: str | None = None) -> "pd.Index[Any]":
    """A pandas index of stored names. Tuples make an index of several levels, which has no title."""
    import pandas as pd

    index: pd.Index[Any] = pd.Index(list(map(_restored, names)))
    return index if index.nlevels > 1 else index.rename(title)
