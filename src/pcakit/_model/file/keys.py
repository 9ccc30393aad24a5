"""The keys of a model file. Most are the names of dataclass fields, so renaming such a field changes the format."""

from dataclasses import fields
from typing import Any

from pcakit._model.columns import Layout
from pcakit._model.result import Accuracy, Members, Spectrum, Training

FORMAT_VERSION = 4

#: The fields of a `Result` that are stored under their bare names.
BARE_FIELDS = "components", "explained_variance", "total_variance", "n_samples"
#: The fields of a `Result` that hold a record, with its class. Every model has these.
RECORDS: dict[str, Any] = {"accuracy": Accuracy, "training": Training, "layout": Layout, "spectrum": Spectrum}


def _keys_of(record: str, record_class: Any) -> dict[str, str]:
    return {field.name: f"{record}.{field.name}" for field in fields(record_class)}


#: For each record, the key of each of its fields.
RECORD_KEYS = {record: _keys_of(record, record_class) for record, record_class in RECORDS.items()}
RECORD_KEYS["training"]["is_float32"] = "training.narrow"
del RECORD_KEYS["layout"]["shape"]  # which has keys of its own
MEMBER_KEYS = _keys_of("members", Members)

BULK_PREFIX = "bulk."
#: A model of the bulk has its own values of the keys that start so, and shares the others with the fit.
KEYS_OF_BULK = (
    *BARE_FIELDS,
    "accuracy.residuals",
    "spectrum.",
    "rows.",
    "dependence.",
    "steps.fill.values",
    "steps.center.mean",
    "steps.scale.divisors",
    "training.deviation",
    "training.variance",
    "training.ddof",
    "training.weight",
    "training.fault_share",
)


def step_key(step: str, field: str) -> str:
    return f"steps.{step}.{field}"
