"""What a model of genotypes keeps to know its own samples again. `_model/members.py` has the method."""

import hashlib
from dataclasses import replace

import numpy as np

from pcakit._base import COLUMNS, ROWS, Floats
from pcakit._base.sharing import product
from pcakit._formats.genotypes.families import sample_ids
from pcakit._job.outcome import Outcome
from pcakit._model import Result
from pcakit._model.members import hashed, products_with_probes
from pcakit._model.result import Members

#: Far fewer probes than samples cannot be solved for a sample's calls.
_MAX_PROBES = 16
_SAMPLES_TO_A_PROBE = 8
#: The mean squared product that bears an id out. A fitted sample's is about 1, and a stranger's far less.
_MIN_SQUARE = 0.25
#: The samples whose calls seed the probes' signs.
_SEEDING_SAMPLES = 4


def members_of(outcome: Outcome, result: Result) -> Members:
    """The hashed ids of the fitted samples, and probes that bear them out. Rows of weight zero took no part."""
    source = outcome.job.source.stored()
    weights = np.ones(source.n_rows) if source.weights is None else source.weights
    took_part = weights > 0
    # The salt differs between models, and yet a fit repeats bit for bit.
    salt = hashlib.sha256(np.round(result.steps.fill_values, 6).tobytes()).hexdigest()[:32]
    probes = _probes(outcome, result.components, weights)
    unit = float(max(probes.max(), -probes.min())) / np.iinfo(np.int8).max
    probes /= unit or 1
    _, names = sample_ids(outcome.job.table)
    ids = np.array([hashed(salt, name) for name in names], np.uint64)
    members = Members(
        salt=salt,
        ids=np.sort(ids[took_part]),
        probes=np.rint(probes, out=probes).astype(np.int8),
        unit=unit,
        usual_square=float(result.spectrum.tail_variance.sum()),
        least_square=_MIN_SQUARE,
    )
    if len(probes) == _MAX_PROBES:
        return members
    # A few probes could all be small for some sample by chance, so the samples themselves set the bound.
    products = _products_of_samples(outcome, result.components, members)[took_part]
    smallest_square = float(np.mean(products**2, axis=1).min())
    return replace(members, least_square=min(_MIN_SQUARE, smallest_square / 4))


def _probes(outcome: Outcome, components: Floats, weights: Floats) -> Floats:
    """Sums of the fitted samples' residuals, with random signs. The seed comes from the calls, and is not kept."""
    source = outcome.job.source.stored()
    first_rows = source.load(ROWS, slice(0, min(_SEEDING_SAMPLES, source.n_rows))).toarray()
    first_calls = np.nan_to_num(first_rows, nan=3).astype(np.uint8)
    seed = int.from_bytes(hashlib.sha256(first_calls.tobytes()).digest(), "little")

    took_part = weights > 0
    n_probes = int(np.clip(np.count_nonzero(took_part) // _SAMPLES_TO_A_PROBE, 1, _MAX_PROBES))
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], (n_probes, source.n_rows))
    coefficients = signs / np.sqrt(np.where(took_part, weights, np.inf))  # since the matrix's rows carry √w
    matrix_norm = np.sqrt(outcome.total_variance * outcome.moments.divisor)
    probes: Floats = outcome.matrix.carry(COLUMNS, coefficients * matrix_norm, outcome.single)
    workers = outcome.matrix.resources.workers
    probes -= product(components.T, product(components, probes.T, workers), workers).T
    return probes


def _products_of_samples(outcome: Outcome, components: Floats, members: Members) -> Floats:
    """The products of every sample of the source with the probes, a row each."""
    unweighted = replace(outcome.job, source=outcome.job.source.stored().with_weights(None))
    with unweighted.open_reader() as reader:
        matrix = outcome.steps.matrix(reader, outcome.training.deviation)
        row_squares = matrix.row_squares()
        scores = matrix.carry(ROWS, components, single=False)
        q = row_squares - np.square(scores).sum(axis=0)
        return products_with_probes(members, matrix, q, np.ones(len(q)))
