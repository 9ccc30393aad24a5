"""The first steps: from the rows to the covariance matrix."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from pcakit._explain.case import SHOWN_VARIABLES, Case
from pcakit._explain.document import Block, Formula, Prose, grid
from pcakit._explain.notation import column, number, products


def means(case: Case) -> Iterator[Block]:
    how, shown = case.model.training, range(len(case.names))
    if case.model.n_samples is None and not case.mean.any():
        return
    if changes := ", ".join(step.describe() for step in case.model.steps if not step.is_affine):
        yield Prose(f"The model first changes the values: {changes}. All that follows is about the changed values.")
    if not case.is_centred:
        yield Prose(
            "This model was fitted without centring, so nothing is subtracted. Below, read “variance” and "
            "“covariance” as mean square and mean product about the origin."
        )
        return
    yield Prose("The mean of each variable gives m, the centre of the cloud of rows.")
    if sample := case.sample:
        data = (column(sample.head[:, j], how.deviation[j]) for j in shown)
        yield grid("X", sample.names, case.names, data, (int(case.n), case.d))
        first = sample.head[:, 0][~np.isnan(sample.head[:, 0])]
        if len(sample.head) == case.n:
            terms = " + ".join(number(x, how.deviation[0]) for x in first).replace("+ −", "− ")
            mean = number(case.mean[0], how.deviation[0])
            yield Formula([f"mean of {case.names[0]} = ({terms}) / {len(first)} = {mean}"])
    yield grid("", ["mean"], case.names, ([number(case.mean[j], how.deviation[j])] for j in shown), (1, case.d))


def centring(case: Case) -> Iterator[Block]:
    model, shown = case.model, range(len(case.names))
    if case.sample:
        moved = "This moves the cloud to the origin and leaves its shape alone."
        gaps = " A missing value is estimated from the rest of its row." if case.is_estimated else ""
        already = "Here the means are already 0, so nothing moves."
        yield Prose(f"Subtract m from every row. {moved if case.mean.any() else already}{gaps}")
    if case.is_scaled:
        deviation = model.training.deviation
        unit = np.allclose(model.scale, np.where(deviation > 0, deviation, 1), atol=0)
        why = "standard deviation, so that its units no longer matter" if unit else "scale"
        yield Prose(f"{'Then divide' if case.sample else 'Divide'} each variable by its {why}.")
        yield grid("", ["scale"], case.names, ([number(model.scale[j])] for j in shown), (1, case.d))
    if case.sample:
        z = case.prepared(case.sample.head)
        yield grid("Z", case.sample.names, case.names, (column(z[:, j]) for j in shown), (int(case.n), case.d))


def covariance(case: Case) -> Iterator[Block]:
    s, d = case.covariance, case.d
    if case.is_estimated:
        yield Prose(
            "Some values are missing, so the covariance matrix S is estimated from those that were observed: each "
            "entry from the rows that have both its variables. The estimates of the missing values take no part in it."
            if d <= case.n
            else "Some values are missing, so the covariance matrix S is estimated from those that were observed: "
            "each product of two rows is taken over the variables that both have."
        )
    if s is None:
        why = f"The model keeps {case.model.n_components:,} of {d:,} components, too few to rebuild"
        remedy = "explain the data themselves"
        if case.model.n_components == d or case.model.explained_variance[-1] == 0:
            why = "The smallest variances are lost in the rounding of the largest, so the model cannot rebuild"
            remedy = "scale the variables"
        if case.is_estimated:
            yield Prose("The model keeps only the diagonal of S, the variances.")
        else:
            yield Prose(
                f"{why} the covariance matrix S. It knows only the diagonal, the variances. For every step, {remedy}."
            )
        variances = case.model.training.variance[:SHOWN_VARIABLES]
        yield grid("", ["variance"], case.names, ([number(v)] for v in variances), (1, d))
        return
    layout = "Its diagonal holds each variable's variance" + ", and the rest the covariance of each pair" * (d > 1)
    if case.is_estimated:
        yield Prose(f"{layout}.")
    elif case.sample:
        ddof = case.model.training.ddof
        rule = f"n − {number(ddof)}" if ddof else "n"
        yield Prose(f"Multiply the columns of Z in pairs, add up, and divide by {rule} = {number(case.divisor)}.")
        z, lines = case.prepared(case.sample.head), [f"S = ZᵀZ / {number(case.divisor)}"]
        for j, symbol in enumerate(["S₁₁", "S₁₂"][:d]):
            terms = products(z[:, 0], z[:, j], 5 if case.n <= 5 else 2)
            lines.append(f"{symbol} = ({terms}) / {number(case.divisor)} = {number(s[0, j])}")
        yield Formula(lines)
        yield Prose(f"This is the covariance matrix. {layout}.")
    elif case.model.n_samples is None:
        yield Prose(f"The covariance matrix S is all that is needed to find the components. {layout}.")
    else:
        yield Prose(f"The model holds no rows, but its components give back their covariance matrix S. {layout}.")
    yield grid("S", case.names, case.names, ([number(entry) for entry in line] for line in s), (d, d))
    if case.is_centred:
        yield from _signs(case)


def correlations(case: Case) -> dict[tuple[int, int], float]:
    """Of the pairs of variables shown that both vary, the strongest first."""
    assert case.covariance is not None
    s, deviation = case.covariance, np.sqrt(case.covariance.diagonal())
    pairs = combinations(np.flatnonzero(deviation).tolist(), 2)
    found = {(i, j): s[i, j] / deviation[i] / deviation[j] for i, j in pairs}
    return dict(sorted(found.items(), key=lambda item: -round(abs(item[1]), 10)))


def _signs(case: Case) -> Iterator[Block]:
    assert case.covariance is not None
    pairs = list(correlations(case).items())
    if len(pairs) > 3:
        yield Prose("The sign of a covariance says how two variables move together. Of those shown:")
        # The strongest pair of each sign.
        pairs = list({np.sign(r): (pair, r) for pair, r in reversed(pairs)}.values())[::-1]
    for (i, j), r in pairs:
        a, b, entry = case.names[i], case.names[j], number(case.covariance[i, j])
        if r == 0:
            yield Prose(f"The covariance of {a} and {b} is 0: no straight-line trend links them.")
        else:
            sign, trend = ("positive", "above") if r > 0 else ("negative", "below")
            weakly = ", if only slightly," if abs(r) < 0.2 else ""
            yield Prose(
                f"The covariance of {a} and {b} is {sign} ({entry}; correlation {number(float(f'{r:.3g}'))}): "
                f"where one is above its mean, the other tends{weakly} to be {trend} its own."
            )
    for name, variance in zip(case.names, case.covariance.diagonal(), strict=True):
        if variance == 0:
            yield Prose(f"{name} is constant, so its row and column are 0.")
