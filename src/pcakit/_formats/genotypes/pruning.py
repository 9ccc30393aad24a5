"""Pruning for linkage disequilibrium: runs of variants on their own threads, and then the seams between them."""

from itertools import pairwise

import numpy as np

from pcakit import _kernels
from pcakit._base import Array, Positions, Workers, default_threads, tuning
from pcakit._formats.genotypes.genome import Genome
from pcakit._sources.packed import Calls, Variants

#: A run is at least this many windows long, so that little of it lies at a seam.
_WINDOWS_PER_RUN = 16


def pruned(
    calls: Calls, stored: Variants, genome: Genome, variants: Positions, max_r2: float, window: int | str
) -> Positions:
    """The variants that stay, so that no two in a window have an r² above `max_r2`.

    `variants` ascend, and `stored` holds them in that order. `window` is a count of variants, or a length as "500kb".
    """
    ordered = genome.in_order(variants)
    stored_indices = np.searchsorted(variants, ordered)
    n_variants = len(ordered)
    chromosome_starts = np.flatnonzero(np.diff(genome.chromosomes[ordered], prepend=-1))
    chromosome_spans = list(pairwise([*chromosome_starts, n_variants]))
    window_starts = _window_starts(chromosome_spans, genome.places[ordered], window)
    sample_mask = calls.mask()
    is_kept = np.zeros(n_variants, bool)

    def prune(_: None, run: Positions) -> None:
        of_run = stored.take(stored_indices[run])
        packed, rows = calls.lines(of_run.files, of_run.rows)
        starts_in_run = np.searchsorted(run, window_starts[run]).astype(np.int64)
        verdicts = np.zeros(len(run), np.uint8)
        _kernels.active.packed_prune(packed, rows, calls.length, sample_mask, starts_in_run, max_r2, verdicts)
        is_kept[run] = verdicts

    # The runs do not depend on the number of threads, so neither does the result.
    mean_window = int(np.mean(np.arange(n_variants) - window_starts))
    run_length = max(tuning.PRUNED_RUN, _WINDOWS_PER_RUN * mean_window)
    cuts = [cut for start, stop in chromosome_spans for cut in range(start, stop, run_length)]
    runs = [np.arange(start, stop) for start, stop in pairwise([*cuts, n_variants])]
    with Workers(default_threads(), limit_blas=False) as workers:
        workers.deal(runs, [None] * workers.threads, prune)

    # A seam is the kept variants whose windows reach across a cut.
    for cut in cuts:
        seam_start = window_starts[cut]
        if seam_start < cut:
            seam_stop = np.searchsorted(window_starts, cut)
            seam = seam_start + np.flatnonzero(is_kept[seam_start:seam_stop])
            if len(seam):
                prune(None, seam)
    return np.sort(ordered[is_kept])


def _window_starts(chromosome_spans: list[tuple[int, int]], positions: Array, window: int | str) -> Positions:
    """For each of the ordered variants, the first that shares a window with it."""
    window_starts = np.empty(len(positions), np.int64)
    reach: float
    for start, stop in chromosome_spans:
        if isinstance(window, int):
            coordinates = np.arange(stop - start)
            reach = window - 1
        else:
            coordinates = positions[start:stop]
            reach = float(str(window).removesuffix("kb")) * 1000
        window_starts[start:stop] = start + np.searchsorted(coordinates, coordinates - reach)
    return window_starts
