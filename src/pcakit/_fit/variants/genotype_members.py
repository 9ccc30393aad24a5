"""What a model of genotypes keeps to know its own samples again. `_model/members.py` has the method."""

import hashlib
from dataclasses import replace

import numpy as np

from pcakit._base import COLUMNS, ROWS
from pcakit._formats.genotypes.families import sample_ids
from pcakit._job.outcome import Outcome
from pcakit._model import Result
from pcakit._model.members import hashed, products_with_probes
from pcakit._model.result import Members

#: Far fewer probes than samples cannot be solved for a sample's calls.
_MOST_PROBES, _SAMPLES_TO_A_PROBE = 16, 8
#: The mean squared product that bears an id out. A fitted sample's is about 1, and a stranger's far less.
_LEAST_SQUARE = 0.25


def members_of(outcome: Outcome, model: Result) -> Members:
    """Rows of weight zero took no part."""
    source, components = outcome.job.source.stored(), model.components
    weights = np.ones(source.n_rows) if source.weights is None else source.weights
    took_part = weights > 0
    # The salt differs between models, and yet a fit repeats bit for bit. The signs' seed is not kept.
    salt = hashlib.sha256(np.round(model.steps.fill_values, 6).tobytes()).hexdigest()[:32]
    first_calls = np.nan_to_num(source.load(ROWS, slice(0, min(4, source.n_rows))).toarray(), nan=3).astype(np.uint8)
    rng = np.random.default_rng(int.from_bytes(hashlib.sha256(first_calls.tobytes()).digest(), "little"))
    n_probes = int(np.clip(np.count_nonzero(took_part) // _SAMPLES_TO_A_PROBE, 1, _MOST_PROBES))
    signs = rng.choice([-1.0, 1.0], (n_probes, source.n_rows)) / np.sqrt(np.where(took_part, weights, np.inf))
    probes = outcome.matrix.carry(COLUMNS, signs, outcome.single) * np.sqrt(
        outcome.total_variance * outcome.moments.divisor
    )
    probes -= probes @ components.T @ components
    unit = float(np.abs(probes).max()) / 127
    ids = np.array([hashed(salt, name) for name in sample_ids(outcome.job.table)[1]], np.uint64)
    members = Members(
        salt=salt,
        ids=np.sort(ids[took_part]),
        probes=np.rint(probes / (unit or 1)).astype(np.int8),
        unit=unit,
        usual_square=float(model.spectrum.tail_variance.sum()),
        least_square=_LEAST_SQUARE,
    )
    if n_probes == _MOST_PROBES:
        return members
    # A few probes could all be small for some sample by chance, so the samples themselves set the bound.
    with replace(outcome.job, source=source.with_weights(None)).reading() as reader:
        matrix = outcome.steps.matrix(reader, outcome.training.deviation)
        squares = matrix.row_squares() - np.square(matrix.carry(ROWS, components, False)).sum(axis=0)
        products = products_with_probes(members, matrix, squares, np.ones(len(squares)))[took_part]
    return replace(members, least_square=min(_LEAST_SQUARE, float(np.mean(products**2, axis=1).min()) / 4))
