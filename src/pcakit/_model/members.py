"""Which samples a model of genotypes was fitted to. For each, the model keeps only a salted hash of its id.

Ids such as "1" recur between cohorts, so the calls must bear an id out. A *probe* is the sum of all the fitted samples'
residuals r, each with a random sign: a sum over the rows, like one more component of noise. A fitted sample meets
its own term in it, and so has a product of about ±‖r‖². Another sample's is smaller by √(samples / variants).
"""

import hashlib

import numpy as np

from pcakit._base import ROWS, Array, Floats
from pcakit._model.result import Members
from pcakit._operator import PreparedMatrix
from pcakit._sources import Table

#: A residual below this share of the usual one is too small to tell anything.
_MIN_RESIDUAL_SHARE = 0.05


def hashed(salt: str, name: str) -> int:
    """A 64-bit hash of a sample's id."""
    digest = hashlib.shake_128((salt + name).encode()).digest(8)
    return int.from_bytes(digest, "little")


def products_with_probes(members: Members, matrix: PreparedMatrix, squares: Floats, observed: Floats) -> Floats:
    """The size of each row's product with each probe, over what it would be if the row had been fitted.

    `squares` holds the squared length of each row's residual, and `observed` the share of its calls that it has.
    """
    products = matrix.carry(ROWS, members.probes * members.unit, single=False).T
    if_fitted = np.minimum(squares, members.usual_square * observed)
    # A sample that has a component to itself has no residual, and nothing speaks against it.
    has_residual = if_fitted > _MIN_RESIDUAL_SHARE * members.usual_square * observed
    ratios = np.abs(products) / np.where(has_residual, if_fitted, 1)[:, None]
    return np.where(has_residual[:, None], ratios, np.inf)


def _spellings(name: str, family: str | None) -> list[str]:
    """The ids that a sample may have had in the fit. In a VCF, PLINK joins FID and IID with an underscore."""
    spellings = [name]
    spellings += [name[position + 1 :] for position, letter in enumerate(name) if letter == "_"]
    if family is not None:
        spellings.append(f"{family}_{name}")
    return spellings


def _have_fitted_ids(members: Members, table: Table) -> Array:
    """Marks the table's samples whose id, in any spelling, is that of a fitted one."""
    from pcakit._formats.genotypes.families import sample_ids  # late, since few models have members

    families, names = sample_ids(table)
    fitted_hashes = set(members.ids.tolist())
    is_fitted = np.zeros(len(names), bool)
    for row, name in enumerate(names):
        spellings = _spellings(name, families[row] if families else None)
        is_fitted[row] = any(hashed(members.salt, spelling) in fitted_hashes for spelling in spellings)
    return is_fitted


def are_members(members: Members, table: Table, products: Floats) -> Array:
    """Marks the rows that the model was fitted to, given what `products_with_probes` found for them.

    A table of genotypes comes as one part, and any other has no ids to go by.
    """
    is_borne_out = np.mean(products**2, axis=1) >= members.least_square
    if not table.origin.field.has_families:
        return np.asarray(is_borne_out)
    return np.asarray(is_borne_out & _have_fitted_ids(members, table))
