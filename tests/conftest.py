import pytest
from hypothesis import HealthCheck, settings

from pcakit._fit import run
from pcakit._operator import reader
from pcakit._solvers import evidence
from pcakit._sources import frame

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def as_if_large(monkeypatch):
    """Send small data down the routes of large data: many blocks, float32 sums, early stops and probes."""
    monkeypatch.setattr(reader, "VIEWED_CELLS", 700)
    monkeypatch.setattr(reader, "COPIED_CELLS", 500)
    monkeypatch.setattr(run, "_SMALL_CELLS", 0)
    monkeypatch.setattr(evidence, "_CHEAP", 0)
    monkeypatch.setattr(frame, "_CONVERTED_WHOLE", 0)
    monkeypatch.setattr(frame, "_LEAST_BLOCK_CELLS", 0)
