"""Notes that follow from a model's variances alone. They are worked out when `notes` is read."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from pcakit._base import Floats
from pcakit._findings import Finding, Level, note

#: The most runs of close components that a note names.
_MAX_RUNS_SHOWN = 3
#: The findings that only say what was done.
_HARMLESS = {"count", "preset", "area", "blank-cells", "no-data", "rows", "seasons", "covariates"}


def remarks(
    findings: Sequence[Finding],
    shares: Floats,
    next_share: float,
    n_rows: float,
    n_variables: int,
    count_given: bool,
    is_estimate: bool,
) -> list[Finding]:
    """The note, if any, on null or close components that goes after a fit's `findings`.

    `shares` are the components' shares of the variance. `next_share` is that of the first one left out, or 0.
    `is_estimate` says that the matrix was pieced together around missing values.
    """
    codes = {finding.code for finding in findings if finding.level is not Level.DECISION}
    rank = int(np.count_nonzero(shares))
    if rank < len(shares):
        if "null-components" in codes:
            return []
        return [_on_null_components(rank, len(shares), is_estimate)]

    # Close components are the least of a user's worries, so they are named only where nothing else is.
    if codes - _HARMLESS:
        return []
    # Without a count, the components below the mean variance are noise, of which nobody asks a direction.
    leading = np.append(shares, next_share) if count_given else shares[shares > 1 / n_variables]
    return _on_close_components(leading, n_rows)


def _on_null_components(rank: int, n_components: int, is_estimate: bool) -> Finding:
    subject = f"PC{rank + 1} has" if rank + 1 == n_components else f"PC{rank + 1} to PC{n_components} have"
    cause = "The matrix that was estimated around the gaps has" if is_estimate else "To working precision the data have"
    return note(
        "null-components",
        f"{cause} rank {rank}, so {subject} no variance.",
        " Such null components point in arbitrary directions, and their whitened scores are 0.",
    )


def _on_close_components(shares: Floats, n_rows: float) -> list[Finding]:
    """A note on the runs of components whose variances differ by less than their error, if there are any.

    A variance is uncertain by λ √(2/n) (North, Bell, Cahalan and Moeng, Monthly Weather Review 110, 1982).
    """
    error = math.sqrt(2 / n_rows) if n_rows > 0 else 0
    is_close_to_next = [first - second < first * error and second > 0 for first, second in pairwise(shares.tolist())]
    if not any(is_close_to_next):
        return []

    # The numbers of the components at which a run starts and ends, in turn.
    neighbours = pairwise([False, *is_close_to_next, False])
    edges = [number for number, (to_last, to_next) in enumerate(neighbours, 1) if to_last != to_next]
    runs = [f"PC{first}–PC{last}" for first, last in zip(edges[::2], edges[1::2], strict=True)]
    shown = ", ".join(runs[:_MAX_RUNS_SHOWN])
    if len(runs) > _MAX_RUNS_SHOWN:
        shown += f" and others up to PC{edges[-1]}"
    lead = f"Too close in variance to tell apart with {n_rows:,.0f} rows, so their directions mean little alone"
    return [note("close-components", f"{lead}: {shown}.")]
