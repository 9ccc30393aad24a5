"""How sampled rows are measured along and off the components, with or without gaps."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pcakit._base import Floats
from pcakit._blocks import Block
from pcakit._job.outcome import Outcome
from pcakit._model import Result
from pcakit._model.gaps.completion import FEW_COMPONENTS, Completion, expected_gaps, noise_of
from pcakit._model.sampling.sample import Sample
from pcakit._model.spectrum import gavish_donoho
from pcakit._operator import PreparedMatrix

#: Takes a cleaned block of rows, and the raw one if it is at hand. Gives each row's weight, Q, scores and perhaps
#: its variables, side by side.
Measure = Callable[[Block, Block | None], Floats]
#: Takes raw rows, and their scores as they were filled. Gives what to add to the filled rows.
Mending = Callable[[Block, Floats], Floats]


def as_sample(measured: Floats, k: int, total_weight: float) -> Sample:
    """The rows that a `Measure` gave for k components as a sample, without those that have no weight."""
    has_weight = measured[:, 0] > 0
    weights, q, scores, variables = np.split(measured[has_weight], [1, 2, 2 + k], axis=1)
    return Sample(
        scores=scores,
        q=q[:, 0],
        shares=weights[:, 0] / total_weight,
        variables=variables if variables.shape[1] else None,
    )


def mending_of(outcome: Outcome) -> Mending:
    """A mending that moves each filled gap from the mean to its expected value."""
    answer, training, steps = outcome.answer, outcome.training, outcome.steps
    components = answer.components
    variances = answer.shares * outcome.total_variance
    discarded = float(answer.tail.variance.sum() * outcome.total_variance)
    filled_share = 0.0
    if not steps.estimates_gaps:
        filled_share = training.n_gaps / (training.n_rows * outcome.job.source.n_columns)
    noise = noise_of(variances, discarded, components.shape[1], 1 - filled_share)
    variables = steps.keep_or_all

    def mending(raw: Block, scores: Floats) -> Floats:
        gaps = np.isnan(raw.toarray())[:, variables]
        return expected_gaps(components, variances, noise, scores, gaps)

    return mending


def as_filled(
    matrix: PreparedMatrix, components: Floats, single: bool, mending: Mending | None, keeps_variables: bool
) -> Measure:
    """A measure of the rows as the steps leave them, and as any `mending` then corrects their gaps."""
    shift = matrix.shift(single)

    def measure(block: Block, raw: Block | None) -> Floats:
        piece = matrix.piece(replace(block, weights=None), shift, single)
        if keeps_variables:
            z = np.concatenate(list(piece.dense_strips()))
            scores = z @ components.T
            squares = np.vecdot(z, z)
        else:
            scores = piece.forward(components)
            squares = piece.squared_lengths()
        if mending and raw:
            added = mending(raw, scores)
            scores = scores + added @ components.T
            squares = squares + np.vecdot(added, added)
            if keeps_variables:
                z[added != 0] = np.nan
        q = np.maximum(squares - np.vecdot(scores, scores), 0)
        columns = [block.row_weights(), q, scores]
        if keeps_variables:
            columns.append(z)
        return np.column_stack(columns)

    return measure


def as_if_whole(matrix: PreparedMatrix, result: Result, keeps_variables: bool) -> Measure:
    """A measure of rows that keep their gaps.

    They are completed as they are for outliers, and what is left off the leading components is raised to full size.
    """
    shift = matrix.shift(single=False)
    leading = _leading(result)
    complete = Completion(leading)

    def of_strip(z: Floats) -> Floats:
        variables = [z.copy()] if keeps_variables else []
        sizes = complete(z)  # which fills the gaps of z
        scores = z @ result.components.T
        q = np.maximum(np.vecdot(z, z) - np.vecdot(scores, scores), 0) / sizes
        scores[:, leading.n_components :] /= np.sqrt(sizes)[:, None]
        return np.column_stack([q, scores, *variables])

    def measure(block: Block, raw: Block | None) -> Floats:
        piece = matrix.piece(replace(block, weights=None), shift, single=False)
        measured = np.concatenate(list(map(of_strip, piece.dense_strips())))
        return np.column_stack([block.row_weights(), measured])

    return measure


def _leading(result: Result) -> Result:
    """The result with only the components that estimate gaps: as many as the user chose, or else the clear ones."""
    count = result.n_components
    if not (result.spectrum.count_given and len(result.spectrum.tail_values)):
        rank = int(np.count_nonzero(result.explained_variance))
        count = max(1, min(gavish_donoho(result)[0], rank - 1, FEW_COMPONENTS))
    return replace(
        result,
        components=result.components[:count],
        explained_variance=result.explained_variance[:count],
        spectrum=result.spectrum.after(result.explained_variance, count),
    )
