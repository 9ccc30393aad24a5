"""A wrapper passes the origin of its table on whole."""

import copy
import pickle
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

import pcakit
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


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda table: pickle.loads(pickle.dumps(table))])
def test_a_copy_of_a_scanned_frame_is_still_a_frame(copied):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=list("abc")).assign(h=np.nan)
    with pytest.warns(pcakit.DataWarning, match="Empty, so not analysed: 'h'"):
        assert pcakit.fit(copied(pcakit.scan(frame)), 2).feature_names == ("a", "b", "c")


def test_several_files_in_the_form_of_gct_are_turned_as_one_is(tmp_path):
    for part in "ab":
        table = pd.DataFrame(np.random.default_rng(ord(part)).normal(size=(30, 8))).add_prefix("s")
        table.insert(0, "Description", "none")
        table.insert(0, "Name", [f"{part}{row}" for row in range(30)])
        (tmp_path / f"{part}.txt").write_text("#1.2\n30\t8\n" + table.to_csv(sep="\t", index=False))
    with pytest.warns(pcakit.DataWarning, match="GCT"):
        model = pcakit.fit([tmp_path / "a.txt", tmp_path / "b.txt"], 2)
    assert (model.n_samples, len(model.mean)) == (8, 60)
