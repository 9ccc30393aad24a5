"""Plain NumPy twins of the kernels in `cpp/`: their specification, and the fallback without a compiler.

A block is a matrix M of *lines* (its rows here, whichever axis of the data they are), each with `length`
*places*. `single` asks for float32 arithmetic. Results are added into float64 arrays of the caller's.
"""

from pcakit._kernels.twins.dense import (
    byte_multiply,
    column_ends,
    dense_fill,
    dense_gram,
    dense_moments,
    dense_multiply,
    dense_observed_moments,
    dense_squared_lengths,
    rough_means,
)
from pcakit._kernels.twins.eigen import (
    mirror,
    reflect,
    small_eigenpairs,
    tridiagonal_residuals,
    tridiagonal_values,
    tridiagonal_vectors,
    tridiagonalise,
    with_positive_lead,
)
from pcakit._kernels.twins.packed import (
    codes_at,
    packed_counts,
    packed_gap_grams,
    packed_multiply,
    packed_place_sums,
    packed_prune,
    packed_quartets,
    packed_unpack,
    quartet_gram,
)
from pcakit._kernels.twins.sparse import (
    sparse_beyond,
    sparse_gram,
    sparse_inspect,
    sparse_moments,
    sparse_multiply,
    sparse_take,
)
