"""The table of options, the pairs that cannot go together, and the advice that they filter."""

import inspect
import itertools
import re
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import typer

import pcakit
from pcakit._base.message import advice_in
from pcakit._cli.app import app
from pcakit._findings import Level, advise, usable
from pcakit._options.clashes import CLASHES, NEEDS, Use
from pcakit._options.spelling import flag_of, on_command
from pcakit._options.table import FIT, OPTIONS, SCAN, owned_by
from tests.helpers import WINE, command, counts

OWNERS = {FIT: pcakit.fit, SCAN: pcakit.scan}


@pytest.mark.parametrize("owner", OWNERS)
def test_a_signature_and_its_docstring_have_the_tables_options(owner):
    _, *parameters = inspect.signature(OWNERS[owner]).parameters.values()
    assert {parameter.name: parameter.default for parameter in parameters} == {
        name: OPTIONS[name].default for name in owned_by(owner)
    }
    documented = re.findall(r"\w+", " ".join(re.findall(r"(?m)^(\S.*) : ", inspect.getdoc(OWNERS[owner]))))
    assert set(owned_by(owner)) <= set(documented)


def test_each_option_has_its_flag_and_every_rule_is_of_known_names():
    commands = typer.main.get_command(app).commands
    for name, option in OPTIONS.items():
        for job in option.commands:
            assert any(flag_of(name) in parameter.opts for parameter in commands[job].params), (name, job)
    known = {parameter.name for job in commands.values() for parameter in job.params}
    conditions = [rule.first for rule in (*CLASHES, *NEEDS)] + [rule.second for rule in CLASHES]
    conditions += [other for rule in NEEDS for other in rule.any_of]
    assert {condition.name for condition in conditions if isinstance(condition, Use)} <= known


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("value", [object(), 1j], ids=["object", "complex"])
def test_every_option_is_checked_before_any_data_are_read(name, value):
    with pytest.raises(pcakit.InputError, match=name):
        OWNERS[OPTIONS[name].owner]("no such file.csv", **{name: value})


@pytest.mark.parametrize("name", [name for name, option in OPTIONS.items() if option.flag.kind is bool])
def test_a_word_is_no_switch(name):
    with pytest.raises(pcakit.InputError, match=f"{name} must be True"):
        OWNERS[OPTIONS[name].owner](WINE, **{name: "no"})


def test_a_clash_is_refused_before_any_data_are_read_and_in_each_faces_spelling():
    with pytest.raises(pcakit.InputError, match="robust=True cannot go with regress_out=, since it would"):
        pcakit.fit("no such file.csv", robust=True, regress_out="batch")
    result = command("fit", "no such file.csv", "--robust", "--regress-out", "batch")
    assert result.exit_code == 2
    assert "--robust cannot go with --regress-out, since it would" in result.stderr


def test_a_users_text_is_never_respelt(tmp_path):
    (path := tmp_path / "t.csv").write_text("scale=True,n_rows\n1,2\n4,1\n7,9\n")
    assert "no column 'max_passes=3'" in command("fit", path, "--exclude", "max_passes=3").stderr


WORDY = pd.DataFrame(counts(60, 3) + 1.0, columns=["a", "b", "c"]).assign(
    **{f"word{j}": np.random.default_rng(j).choice([f"x{j}", f"y{j}", f"z{j}"], 60) for j in range(4)}
)
GAPPY = pd.DataFrame(counts(60, 12) * np.r_[1000.0, np.ones(11)]).add_prefix("c")
GAPPY.iloc[::7, 2] = np.nan
BESIDE = [
    *({"normalize": 100}, {"top_variable": 2}, {"scale": True, "clip": 5}, {"center": False}, {"robust": True}),
    *({"missing": "pairwise"}, {"solver": "svd"}, {"log1p": True}, {"preset": "bulk-rna"}, {"regress_out": [0]}),
]


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize(("data", "options"), list(itertools.product([WORDY, GAPPY], [{}, *BESIDE])))
def test_no_advice_is_refused_beside_the_options_in_use(data, options):
    for note in pcakit.fit(data, 1, **options).notes:
        for way in advice_in(note):
            table = pcakit.scan(data, **{name: value for name, value in way.items() if name in owned_by(SCAN)})
            pcakit.fit(table, 1, **options | {name: value for name, value in way.items() if name in owned_by(FIT)})


def test_advice_is_given_only_where_it_works():
    assert advice_in(pcakit.fit(WORDY, scale=True).notes[0]) == [{"categorical": True}]
    assert "categorical" not in pcakit.fit(WORDY, scale=True, top_variable=2).notes[0]
    said = "Found." + advise("Use", scale=True) + advise("Or", na=9)
    assert usable(said, {"scale": True}) == "Found. Or scan(..., na=9)."
    assert on_command(usable(said, {"na": ("-1",)})) == "Found. Use --scale. Or --na -1 --na 9."


def test_a_saved_model_keeps_its_findings_for_both_faces(tmp_path):
    pcakit.fit(WINE).save(tmp_path / "model")
    (finding,) = pcakit.load(tmp_path / "model").notes
    assert (finding.code, finding.level) == ("units", Level.WARNING)
    assert finding.endswith("use scale=True.")
    assert "use --scale." in command("explain", tmp_path / "model").stderr


@pytest.mark.parametrize(
    "job",
    [
        lambda data: pcakit.fit(data, 2, robust=True),
        lambda data: pcakit.fit(data, 2, missing="iterative"),
        lambda data: pcakit.stats.bootstrap(data, 2, n_resamples=20),
        lambda data: pcakit.stats.choose_k(data, "cv"),
        lambda data: pcakit.explain(data),
    ],
)
def test_each_warning_is_given_once_at_the_callers_line(job):
    data = pd.read_csv(WINE).assign(Id=range(178))
    with warnings.catch_warnings(record=True, action="always") as caught:
        job(data)
    assert sorted(warning.message.args[0].code for warning in caught) == ["label-columns", "units"]
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.starts_python
def test_the_help_does_not_wait_for_numpy():
    code = "import sys, pcakit._cli.app; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
