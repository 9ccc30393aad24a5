"""A wrapper passes the origin of its table on whole."""

from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

from pcakit._sources import Field, Origin, as_table
from pcakit._wrappers.indicators import IndicatorTable
from pcakit._wrappers.labelled import LabelledTable
from pcakit._wrappers.pivoted import pivoted
from pcakit._wrappers.recoded import RecodedTable
from pcakit._wrappers.stacked import StackedTable
from pcakit._wrappers.subset import SubsetTable
from pcakit._wrappers.transposed import TransposedTable

FRAME = pd.DataFrame({"id": list("abcd"), "row": list("xxyy"), "column": list("pqpq"), "value": [1.0, 2, 3, 5]})
SHEET = pd.DataFrame({"id": list("abcd"), "group": list("uuvv")})
#: Each wrapper, and the entries of the origin that it is there to change.
WRAPPERS = {
    "subset": (lambda table: SubsetTable(table, np.arange(4) > 0, []), ()),
    "recoded": (lambda table: RecodedTable(table, {3: np.array([5.0])}, (), ()), ()),
    "indicators": (lambda table: IndicatorTable(table, {"row": ["x", "y"]}, None), ()),
    "labelled": (lambda table: LabelledTable(table, as_table(SHEET), "sheet", {}), ("joins_sheet",)),
    "stacked": (lambda table: StackedTable([table], ["file"], [np.arange(4)]), ("grids", "cautions")),
    "transposed": (lambda table: TransposedTable(np.eye(2), table), ("holder", "is_transposed")),
    "pivoted": (lambda table: pivoted(table, ["row", "column", "value"]), ("holder",)),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_every_entry_is_passed_on(name):
    wrap, changed = WRAPPERS[name]
    table = as_table(FRAME)
    table.id_column = 0
    marks = {entry.name: [object()] for entry in fields(Origin) if entry.name not in changed}
    marks |= {"field": Field(name="marked"), "na": ("marked",)}
    table.amend_origin(**marks)
    origin = wrap(table).origin
    assert all(getattr(origin, entry) is mark for entry, mark in marks.items())
