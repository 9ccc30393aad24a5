"""Which samples a model of genotypes was fitted to. For each, the model keeps only a salted hash of its id.

Ids such as "1" recur between cohorts, so the calls must bear an id out. A *probe* is the sum of all the fitted samples'
residuals r, each with a random sign: a sum over the rows, like one more component of noise. A fitted sample meets
its own term in it, and so has a product of about ±‖r‖². Another sample's is smaller by √(samples / variants).
"""

import hashlib

import numpy as np

from pcakit._base import ROWS, Array, Floats
from pcakit._formats.genotypes.families import sample_ids
from pcakit._model.result import Members, Result
from pcakit._operator import PreparedMatrix
from pcakit._sources import Table


def hashed(salt: str, name: str) -> int:
    return int.from_bytes(hashlib.shake_128((salt + name).encode()).digest(8), "little")


def products_with_probes(members: Members, matrix: PreparedMatrix, squares: Floats, observed: Floats) -> Floats:
    """Their sizes, over what a fitted sample's would be. A row has a residual of this squared length, and this share
    of its calls."""
    products = matrix.carry(ROWS, members.probes * members.unit, False).T
    own_term = np.minimum(squares, members.usual_square * observed)
    # A sample that has a component to itself has no residual, and nothing speaks against it.
    is_told = own_term > 0.05 * members.usual_square * observed
    return np.where(is_told[:, None], np.abs(products) / np.where(is_told, own_term, 1)[:, None], np.inf)


def _spellings(name: str, family: str | None) -> list[str]:
    """PLINK joins FID and IID with an underscore when it writes a VCF."""
    spellings = [name, *(name[at + 1 :] for at, letter in enumerate(name) if letter == "_")]
    return spellings if family is None else [*spellings, f"{family}_{name}"]


def _have_fitted_ids(members: Members, table: Table) -> Array:
    (families, names), known = sample_ids(table), set(members.ids.tolist())
    spellings = (_spellings(name, families[at] if families else None) for at, name in enumerate(names))
    return np.array([any(hashed(members.salt, name) in known for name in each) for each in spellings], bool)


def are_members(members: Members, table: Table, products: Floats) -> Array:
    """From `products_with_probes`. A table of genotypes comes as one part, and any other has no ids to go by."""
    is_borne_out = np.mean(products**2, axis=1) >= members.least_square
    if not table.origin.field.has_families:
        return np.asarray(is_borne_out)
    return np.asarray(is_borne_out & _have_fitted_ids(members, table))


def fault_of_members(model: Result) -> str | None:
    """Of those that a file held."""
    probes = model.members.probes
    fits = not model.members or (len(probes) > 0 and probes.shape[1] == len(model.mean))
    return None if fits else "probes of its samples that do not fit its variants"
