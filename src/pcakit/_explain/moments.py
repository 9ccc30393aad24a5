"""The first steps: from the rows to the covariance matrix."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from pcakit._base import Floats
from pcakit._explain.case import SHOWN_VARIABLES, Case, Sample
from pcakit._explain.document import Block, Formula, Grid, Prose, grid
from pcakit._explain.notation import column, number, numbers, products, to_figures

#: The positions of two variables.
Pair = tuple[int, int]

#: Of more pairs than this, only the strongest of each sign is described.
_DESCRIBED_PAIRS = 3
#: A correlation below this is called slight.
_SLIGHT_CORRELATION = 0.2


def means(case: Case) -> Iterator[Block]:
    """The step that shows the data and their means. It is empty for a covariance matrix that has no mean."""
    result = case.result
    if result.n_samples is None and not case.mean.any():
        return
    changes = ", ".join(step.describe() for step in result.steps if not step.is_affine)
    if changes:
        yield Prose(f"The model first changes the values: {changes}. All that follows is about the changed values.")
    if not case.is_centred:
        yield Prose(
            "This model was fitted without centring, so nothing is subtracted. Below, read “variance” and "
            "“covariance” as mean square and mean product about the origin."
        )
        return
    yield Prose("The mean of each variable gives m, the centre of the cloud of rows.")
    deviation = result.training.deviation
    shown = range(len(case.names))
    if case.sample:
        columns = [column(case.sample.head[:, j], spread=deviation[j]) for j in shown]
        yield _rows_grid("X", case, case.sample, columns)
        if len(case.sample.head) == case.n:
            yield _worked_mean(case, case.sample)
    yield _one_row_grid("mean", case, [number(case.mean[j], spread=deviation[j]) for j in shown])


def _worked_mean(case: Case, sample: Sample) -> Formula:
    """The mean of the first variable, written out from the values that it has."""
    values = sample.head[:, 0]
    observed = values[~np.isnan(values)]
    spread = case.result.training.deviation[0]
    terms = " + ".join(number(value, spread) for value in observed).replace("+ −", "− ")
    return Formula([f"mean of {case.names[0]} = ({terms}) / {len(observed)} = {number(case.mean[0], spread)}"])


def _rows_grid(symbol: str, case: Case, sample: Sample, columns: list[list[str]]) -> Grid:
    """A matrix of the rows and the variables shown."""
    return grid(columns, symbol=symbol, row_names=sample.names, header=case.names, whole_shape=(int(case.n), case.d))


def _one_row_grid(name: str, case: Case, cells: list[str]) -> Grid:
    """A table with one number for each variable shown."""
    return grid([[cell] for cell in cells], row_names=[name], header=case.names, whole_shape=(1, case.d))


def centring(case: Case) -> Iterator[Block]:
    """The step that centres and scales the rows. For a model it gives only the scales."""
    if case.sample:
        sentences = ["Subtract m from every row."]
        if case.mean.any():
            sentences.append("This moves the cloud to the origin and leaves its shape alone.")
        else:
            sentences.append("Here the means are already 0, so nothing moves.")
        if case.is_estimated:
            sentences.append("A missing value is estimated from the rest of its row.")
        yield Prose(" ".join(sentences))
    if case.is_scaled:
        yield from _scaling(case)
    if case.sample:
        z = case.prepared(case.sample.head)
        yield _rows_grid("Z", case, case.sample, [column(z[:, j]) for j in range(len(case.names))])


def _scaling(case: Case) -> Iterator[Block]:
    scale = case.result.scale
    deviation = case.result.training.deviation
    is_standardised = np.allclose(scale, np.where(deviation > 0, deviation, 1), atol=0)
    divisor = "standard deviation, so that its units no longer matter" if is_standardised else "scale"
    verb = "Then divide" if case.sample else "Divide"
    yield Prose(f"{verb} each variable by its {divisor}.")
    yield _one_row_grid("scale", case, numbers(scale[:SHOWN_VARIABLES]))


def covariance(case: Case) -> Iterator[Block]:
    """The step that forms S and reads its signs, or that gives its diagonal if no more is known."""
    s, d = case.covariance, case.d
    if case.is_estimated:
        yield _on_estimating(case)
    if s is None:
        yield _on_unknown_covariance(case)
        yield _one_row_grid("variance", case, numbers(case.result.training.variance[:SHOWN_VARIABLES]))
        return
    layout = "Its diagonal holds each variable's variance"
    if d > 1:
        layout += ", and the rest the covariance of each pair"
    if case.is_estimated:
        yield Prose(f"{layout}.")
    elif case.sample:
        yield from _worked_covariance(case, case.sample, s)
        yield Prose(f"This is the covariance matrix. {layout}.")
    elif case.result.n_samples is None:
        yield Prose(f"The covariance matrix S is all that is needed to find the components. {layout}.")
    else:
        yield Prose(f"The model holds no rows, but its components give back their covariance matrix S. {layout}.")
    yield grid(map(numbers, s), symbol="S", row_names=case.names, header=case.names, whole_shape=(d, d))
    if case.is_centred:
        yield from _signs(case, s)


def _on_estimating(case: Case) -> Prose:
    """How S is estimated around gaps, which depends on whether the table is wide."""
    start = "Some values are missing, so the covariance matrix S is estimated from those that were observed"
    if case.d > case.n:
        return Prose(f"{start}: each product of two rows is taken over the variables that both have.")
    return Prose(
        f"{start}: each entry from the rows that have both its variables. "
        "The estimates of the missing values take no part in it."
    )


def _on_unknown_covariance(case: Case) -> Prose:
    """Why only the diagonal of S is known."""
    if case.is_estimated:
        return Prose("The model keeps only the diagonal of S, the variances.")
    result = case.result
    if result.n_components == case.d or result.explained_variance[-1] == 0:
        reason = "The smallest variances are lost in the rounding of the largest, so the model cannot rebuild"
        remedy = "scale the variables"
    else:
        reason = f"The model keeps {result.n_components:,} of {case.d:,} components, too few to rebuild"
        remedy = "explain the data themselves"
    return Prose(
        f"{reason} the covariance matrix S. It knows only the diagonal, the variances. For every step, {remedy}."
    )


def _worked_covariance(case: Case, sample: Sample, s: Floats) -> Iterator[Block]:
    """The rule for S, and its first two entries written out."""
    ddof = case.result.training.ddof
    rule = f"n − {number(ddof)}" if ddof else "n"
    divisor = number(case.divisor)
    yield Prose(f"Multiply the columns of Z in pairs, add up, and divide by {rule} = {divisor}.")
    z = case.prepared(sample.head)
    max_terms = 5 if case.n <= 5 else 2
    lines = [f"S = ZᵀZ / {divisor}"]
    for j, symbol in enumerate(["S₁₁", "S₁₂"][: case.d]):
        terms = products(z[:, 0], z[:, j], max_terms)
        lines.append(f"{symbol} = ({terms}) / {divisor} = {number(s[0, j])}")
    yield Formula(lines)


def correlations(s: Floats) -> dict[Pair, float]:
    """The correlation of each pair of variables that both vary, from their covariances. The strongest comes first."""
    deviation = np.sqrt(s.diagonal())
    pairs = combinations(np.flatnonzero(deviation).tolist(), 2)
    by_pair = {(i, j): s[i, j] / deviation[i] / deviation[j] for i, j in pairs}
    # Rounded, so that equal correlations stay in the order of their variables.
    strongest_first = sorted(by_pair, key=lambda pair: -round(abs(by_pair[pair]), 10))
    return {pair: by_pair[pair] for pair in strongest_first}


def _signs(case: Case, s: Floats) -> Iterator[Block]:
    """What the signs of the covariances say about the variables."""
    described = correlations(s)
    if len(described) > _DESCRIBED_PAIRS:
        yield Prose("The sign of a covariance says how two variables move together. Of those shown:")
        described = _strongest_of_each_sign(described)
    for (i, j), correlation in described.items():
        yield _on_sign(f"{case.names[i]} and {case.names[j]}", s[i, j], correlation)
    for name, variance in zip(case.names, s.diagonal(), strict=True):
        if variance == 0:
            yield Prose(f"{name} is constant, so its row and column are 0.")


def _strongest_of_each_sign(by_pair: dict[Pair, float]) -> dict[Pair, float]:
    """Of correlations that run from strongest to weakest, the first that is positive, negative and zero."""
    by_sign = {}
    for pair in reversed(by_pair):  # so that a stronger pair replaces a weaker
        by_sign[np.sign(by_pair[pair])] = pair
    return {pair: by_pair[pair] for pair in reversed(by_sign.values())}


def _on_sign(both_names: str, entry: float, correlation: float) -> Prose:
    """What one entry of S says about its two variables."""
    if correlation == 0:
        return Prose(f"The covariance of {both_names} is 0: no straight-line trend links them.")
    sign = "positive" if correlation > 0 else "negative"
    side = "above" if correlation > 0 else "below"
    tends = "tends, if only slightly," if abs(correlation) < _SLIGHT_CORRELATION else "tends"
    rounded = to_figures(correlation, 3)
    return Prose(
        f"The covariance of {both_names} is {sign} ({number(entry)}; correlation {number(rounded)}): "
        f"where one is above its mean, the other {tends} to be {side} its own."
    )
