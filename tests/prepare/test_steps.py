"""What holds of every step, and the one that docs/architecture.md shows."""

import re
from dataclasses import replace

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
from pcakit._prepare.catalogue import check_roles
from pcakit._prepare.facts import Facts
from pcakit._prepare.roles import OnRows
from pcakit._sources import as_table
from tests.helpers import ROOT, counts

X = counts(60, 12) + 1.0
#: Between them, the steps that state facts.
OPTIONS = [
    {"normalize": 100, "log1p": True, "top_variable": 8, "regress_out": X[:, 0], "scale": True, "clip": 3},
    {"missing": "low"},
    {"derivative": (1, 5)},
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
    assert {fact for step in steps for fact in step.facts()} <= Facts.__annotations__.keys()


@pytest.fixture(scope="module")
def documented():
    """The names that the page's examples of steps define."""
    page = (ROOT / "docs" / "architecture.md").read_text()
    names = {"__name__": __name__}
    for code in re.findall(r"(?s)```python\n(.*?)```", page):
        if "@dataclass" in code:
            exec(code, names)
    return names


def fit_with(step, data, k, **given):
    options = Options.of(n_components=k, **given)
    options.steps = options.steps.having(step)
    return pcakit.Model(fit_table(as_table(data), options).result)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_the_documented_root_works(documented, container):
    model = fit_with(documented["Root"](), container(X), 12)
    assert_allclose(model.explained_variance, pcakit.fit(np.sqrt(X), 12).explained_variance)
    assert_allclose(model.inverse_transform(model.transform(X)), X)


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize(
    "given", [{}, {"top_variable": 9, "scale": True}, {"solver": "gram"}, {"robust": True}], ids=str
)
def test_the_documented_step_that_learns_works(documented, as_if_large, container, given):
    x = counts(60, 40) + 0.0
    by_hand = x / x.max(axis=0)
    model, expected = fit_with(documented["OverLargest"](), container(x), 3, **given), pcakit.fit(by_hand, 3, **given)
    assert_allclose(model.explained_variance, expected.explained_variance, rtol=1e-6)
    assert_allclose(model.transform(container(x)), expected.transform(by_hand), atol=1e-5)


def test_a_step_that_a_fit_would_pass_over_is_refused(documented):
    class LearnsLate(documented["OverLargest"]):
        previews = False

        def learn(self, moments):
            return replace(self, sizes=moments.deviation), moments

    with pytest.raises(TypeError, match="must learn in `previewed`"):
        fit_with(LearnsLate(np.ones(12)), X, 2)
    with pytest.raises(TypeError, match="A fit cannot apply"):
        check_roles(type("OnlyForward", (OnRows,), {}))
