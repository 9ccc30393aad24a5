"""All that a solver knows of the data."""

from typing import Protocol

from pcakit._base import Axis, Floats
from pcakit._operator import Gram, Resources


class Operator(Protocol):
    """A matrix A with ‖A‖² = 1 over all its cells. With `single`, sums run in float32 and are gathered in float64.

    Vectors are the rows of an array. A *side* names the space they live in: on the COLUMNS side they have
    an entry for each column and meet AᵀA; on the ROWS side an entry for each row, and meet AAᵀ.
    """

    @property
    def resources(self) -> Resources: ...

    def size(self, side: Axis) -> int: ...

    def passes(self, side: Axis) -> int:
        """The passes over the data that `apply` takes."""

    def work(self, width: int) -> float:
        """The multiplications that `carry` takes for this many vectors."""

    def apply(self, side: Axis, vectors: Floats, single: bool) -> Floats:
        """Each vector times AᵀA or AAᵀ."""

    def carry(self, to: Axis, vectors: Floats, single: bool) -> Floats:
        """Vectors of the other side, times Aᵀ to reach the ROWS side or times A to reach the COLUMNS side."""

    def gram(self, side: Axis, single: bool, rounded: bool = False) -> Gram:
        """AᵀA or AAᵀ, in float64 after all if float32 cannot hold it. With `rounded`, of cells at half the bits."""

    def as_float32(self) -> "Operator":
        """This operator on a centred float32 copy of the cells, which takes a pass to make. Bytes need none."""

    def triangle(self, side: Axis) -> Floats:
        """R with RᵀR = AᵀA or AAᵀ, found without squaring A."""
