"""What holds of every step, and the one that docs/architecture.md shows."""

import re

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import pcakit
from pcakit._fit import fit_table
from pcakit._job import Options
from pcakit._model import result_of
from pcakit._options.table import FIT, owned_by
from pcakit._prepare import STEPS
from pcakit._prepare.facts import Facts
from pcakit._sources import as_table
from tests.helpers import ROOT, counts

X = counts(60, 12) + 1.0
#: Between them, every step.
OPTIONS = [
    {"normalize": 100, "log1p": True, "top_variable": 8, "regress_out": X[:, 0], "scale": True, "clip": 3},
    {"missing": "low"},
    {"categorical": [0]},
    *({"normalize": name} for name in ("ratios", "vst", "clr", "l2", "snv")),
]


def test_a_step_has_its_own_name_and_known_options():
    assert len({step.name for step in STEPS}) == len(STEPS)
    assert {option for step in STEPS for option in step.options} <= set(owned_by(FIT))


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
def test_every_fact_that_a_step_states_is_a_known_one():
    x = np.c_[np.arange(60) % 3, X]
    steps = [step for options in OPTIONS for step in result_of(pcakit.fit(x, 2, **options)).steps]
    assert set(map(type, steps)) == set(STEPS)
    assert {fact for step in steps for fact in step.facts()} <= Facts.__annotations__.keys()


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_the_documented_step_works(container):
    page = (ROOT / "docs" / "architecture.md").read_text()
    (code,) = [block for block in re.findall(r"(?s)```python\n(.*?)```", page) if "class Root" in block]
    exec(code, namespace := {"__name__": __name__})
    options = Options.of(n_components=12)
    options.steps = options.steps.having(namespace["Root"].asked(root=True))
    model = pcakit.Model(fit_table(as_table(container(X)), options).result)
    assert_allclose(model.explained_variance, pcakit.fit(np.sqrt(X), 12).explained_variance)
    assert_allclose(model.inverse_transform(model.transform(X)), X)
