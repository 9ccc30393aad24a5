"""What a fit shows, in plain sentences."""

from collections.abc import Sequence

import numpy as np

from pcakit._errors import counted
from pcakit._model import Model
from pcakit._report.study import MOST_LABELS, Relation, Study
from pcakit.plot._canvas import axis_title, percent, short

_NAMED_VARIABLES, _NAMED_ROWS, _NAMED_GROUPS = 4, 5, 2
#: Shares of a component's variance from which a label is said to go with it at all, and clearly.
_SLIGHT, _CLEAR = 0.05, 0.3


def _joined(names: Sequence[str]) -> str:
    names = [short(name, 60) for name in names]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def on_count(study: Study) -> list[str]:
    count, shares = study.n_above_noise, study.model.explained_variance_ratio
    if not shares.any():
        return ["Every variable is constant, so there is nothing to find."]
    test = "noise would give with as many rows and variables (parallel analysis)"
    if count == 0:
        said = [
            f"No component stands out: even PC1, with {percent(shares[0])} of the variance, holds no more than {test}."
        ]
    else:
        subject = "1 component matters" if count == 1 else f"{count} components matter"
        holds = "It holds" if count == 1 else "Together they hold"
        said = [
            f"{'' if study.is_bounded else 'At least '}{subject}. {holds} {percent(shares[:count].sum())} of the "
            f"variance, and {'that is' if count == 1 else 'each holds'} more than {test}."
        ]
        said += ["So does the next one, which the model did not keep: fit more to see it."] * (not study.is_bounded)
    if count < 2 <= len(study.pair):
        said.append(f"The first two are shown all the same, and hold {percent(shares[:2].sum())}.")
    return [" ".join(said)]


def on_component(model: Model, component: int) -> str:
    entries = model.components[component]
    order = np.argsort(-np.abs(entries), kind="stable")[: 2 * _NAMED_VARIABLES]
    order = order[np.abs(entries[order]) >= 0.5 * np.abs(entries[order[0]])]
    sides = {verb: order[sign * entries[order] > 0][:_NAMED_VARIABLES] for verb, sign in (("rises", 1), ("falls", -1))}
    name, title = model._layout.variable_name, axis_title(model, component)
    held = sum(float(entries[own] @ entries[own]) for own in sides.values())
    if len(order) == 1 and held > 0.9:
        return f"{title} is little more than {short(name(int(order[0])), 60)} itself."
    ways = ", and ".join(
        f"{verb} with {_joined([name(int(j)) for j in own])}" for verb, own in sides.items() if len(own)
    )
    if held < 0.3:
        return (
            f"{title} is spread over many variables. Above all it {ways}, but these make up only {percent(held)} of it."
        )
    return f"{title} {ways}."


def _on_label(relation: Relation) -> str:
    coding, strength, detail = relation
    name, parts = short(coding.name, 60), []
    for component in np.sort(np.argsort(-strength)[:2]):
        if strength[component] < _SLIGHT:
            continue
        if coding.groups is None:
            way = "rises" if detail[component] > 0 else "falls"
            parts.append(f"{way} with PC{component + 1} (correlation {detail[component]:.2f})")
        else:
            order = [coding.groups[group] for group in np.argsort(detail[:, component])]
            count = 1 if len(order) < 6 else _NAMED_GROUPS
            parts.append(
                f"on PC{component + 1}, from {_joined(order[:count])} (low) to {_joined(order[-count:])} (high), "
                f"with {strength[component]:.0%} of its variance between the groups"
            )
    verb = "separate" if strength.max() >= _CLEAR else "differ a little"
    if coding.groups is None:
        return f"{name} {', and '.join(parts)}."
    return f"The groups of {name} {verb} {'; and '.join(parts)}."


def on_labels(study: Study) -> list[str]:
    related = [own for own in study.relations if own.strength.max() >= _SLIGHT]
    said = [_on_label(own) for own in related]
    if unrelated := [own.coding.name for own in study.relations if own.strength.max() < _SLIGHT]:
        said.append(
            f"{_joined(unrelated)} {'has' if len(unrelated) == 1 else 'have'} no clear link to these components."
        )
    if len(study.cloud.labels) == MOST_LABELS:
        said.append(f"Only the first {MOST_LABELS} labels were looked at.")
    return said + ["Here each row counts once, whatever its weight."] * bool(
        said and study.fitted._preparation.weighted
    )


def on_rows(study: Study) -> list[str]:
    cloud, screen = study.cloud, study.cloud.screen
    if screen is None:
        return []
    n_rows, (odd, n_sure) = cloud.n_rows - cloud.n_unscored, cloud.oddest()
    said = [
        f"{cloud.n_flagged:,} of {counted(n_rows, 'row')} {'is' if cloud.n_flagged == 1 else 'are'} flagged at the "
        f"{100 * screen.alpha:g}% level, where chance alone would flag about {screen.alpha * n_rows:,.0f}."
    ]
    shown = odd[: min(_NAMED_ROWS, n_sure or 3)]
    names = "; ".join(
        f"{short(name, 60)} (by its {_joined(screen.drivers(cloud.tests[point]) or ['values'])})"
        for name, point in zip(cloud.names(shown), shown, strict=True)
    )
    if n_sure:
        more = f"; and {n_sure - len(shown):,} more" if n_sure > len(shown) else ""
        said.append(f"Too far out to be chance, even among this many rows: {names}{more}.")
    elif len(shown):
        said.append(f"None is further out than chance might give among this many rows. The furthest: {names}.")
    return said + ["Rows have no names, so they are counted from 0."] * bool(len(shown) and not cloud.named)
