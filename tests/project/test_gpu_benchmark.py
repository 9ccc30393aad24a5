"""`make bench-gpu` runs with either of PyTorch and CuPy alone. Stand-ins take the place of a card."""

import os
import runpy
import subprocess
import sys

import array_api_strict as xp
import pytest

from benchmarks import measure
from pcakit._base import devices
from tests.helpers import ROOT


@pytest.fixture
def benchmark(monkeypatch):
    """Runs it with one library hidden, and returns its exit code."""

    def run(hidden, *arguments):
        monkeypatch.delitem(sys.modules, hidden, raising=False)
        monkeypatch.setattr(sys, "meta_path", [Hiding(hidden), *sys.meta_path])
        monkeypatch.setattr(measure, "interleaved", lambda runs, repeats: dict.fromkeys(runs, 1.0))
        monkeypatch.setattr(sys, "argv", ["gpu", "small", *arguments])
        with pytest.raises(SystemExit) as stop:
            runpy.run_path(str(ROOT / "benchmarks" / "gpu.py"), run_name="__main__")
        return stop.value.code

    return run


class Hiding:
    """None in sys.modules would not do, since SciPy and scikit-learn look there for the libraries in use."""

    def __init__(self, hidden):
        self.hidden = hidden

    def find_spec(self, name, path, target=None):
        if name == self.hidden:
            raise ModuleNotFoundError(name)


@pytest.mark.slow
def test_it_runs_without_pytorch(benchmark, monkeypatch, capsys):
    monkeypatch.setattr(devices, "_card", lambda name, number: devices.Device(xp, xp.Device("device1")))
    assert benchmark("torch") == 0
    assert "| small | cupy.linalg.svd |" in capsys.readouterr().out
    assert "needs PyTorch" in benchmark("torch", "--device", "cpu")


@pytest.mark.slow
def test_it_runs_without_cupy(benchmark, capsys):
    pytest.importorskip("torch")
    assert benchmark("cupy", "--device", "cpu") == 0
    assert "| small | torch.pca_lowrank |" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.starts_python
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_the_tests_on_a_card_are_collected_with_one_library(tmp_path, library):
    """pytest fails if it collects nothing, and make then stops."""
    (tmp_path / f"{library}.py").write_text("class Tensor: ...\nclass ndarray: ...\n")
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-q", "--collect-only", "tests/sources/test_cards.py"]
    command += ["-W", "ignore::DeprecationWarning"]  # old libraries warn of one another
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert f"test_the_promises_hold[{library}-" in done.stdout
