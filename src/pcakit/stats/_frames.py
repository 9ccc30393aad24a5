"""The shapes of the pandas tables that the statistics return."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from pcakit._base import Floats
from pcakit._model import component_names


def by_component(values: Floats, index: Any) -> pd.DataFrame:
    """A table whose columns are PC1, PC2, …"""
    return pd.DataFrame(values, index, component_names(values.shape[1]))


def by_heading_and_component(tables: Mapping[str, Floats], index: Any) -> pd.DataFrame:
    """Tables side by side, with the columns PC1, PC2, … under each one's heading."""
    return pd.concat({heading: by_component(values, index) for heading, values in tables.items()}, axis=1)
