"""What a fit shows, in plain sentences."""

from collections.abc import Sequence

import numpy as np

from pcakit._base import Message, Positions, counted
from pcakit._base.message import Spelt
from pcakit._diagnosis.regions import owning_regions
from pcakit._findings import Finding, advise, note
from pcakit._report.study import CLEAR, MOST_LABELS, SLIGHT, Relation, Study
from pcakit.plot._basis import Basis, percent
from pcakit.plot._canvas import short, shortened
from pcakit.plot._cloud import Cloud

_NAMED_VARIABLES, _NAMED_ROWS, _NAMED_GROUPS = 4, 5, 2
_LONGEST_NAME = 100


def quoted(name: str) -> str:
    """So that a name of several words does not run into its sentence."""
    return f"“{name}”" if " " in name or "," in name else name


def _joined(names: Sequence[str]) -> str:
    names = list(map(quoted, shortened(names, _LONGEST_NAME)))
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def row_names(cloud: Cloud, points: Positions) -> list[str]:
    """A bare number would read as a count."""
    return [f"row {name}" if name.isdecimal() else name for name in cloud.names(points)]


def on_data(study: Study) -> list[str]:
    if study.is_training:
        return []
    return [
        "These are not the rows that the model was fitted to, or not only those. The components are of the fit, while "
        "the groups and the outliers are of these rows."
    ]


def on_gaps(study: Study) -> list[Finding]:
    cloud, steps = study.cloud, study.fitted.steps
    if not cloud.n_gaps or (study.is_training and study.fitted.has_finding("gaps")):
        return []
    fate = "The rows with any are left out" if steps.missing == "drop" else "They were filled with the means of the fit"
    if steps.estimates_gaps:
        fate = "They were estimated from the rest of each row"
    elif steps.missing == "low":
        fate = "They were taken as below detection"
    return [note("gaps", f"These rows have {counted(cloud.n_gaps, 'missing value')}. {fate}.")]


def _why_only_one(study: Study) -> str:
    how = study.fitted.training
    if not study.is_training:
        return "these are not the rows that it was fitted to"
    if how.weighted and study.fitted.layout.weights is None:
        return "it does not hold the weights that it was fitted with"
    if study.fitted.steps.missing == "iterative":
        return "a second would change the estimates of the missing values, and so the first"
    return "these rows could not be refitted with two"


def _on_smaller(study: Study) -> list[str]:
    """Why components matter that parallel analysis passes over."""
    said: list[str] = []
    if masked := study.masked:
        names = [f"PC{component + 1}" for component in masked]
        which = f"{names[0]} to {names[-1]}" if len(names) > 2 else _joined(names)
        said.append(
            f"So large a share raises that limit, and smaller components matter too: {which} "
            f"{'stands' if len(names) == 1 else 'each stand'} out from what the earlier ones leave."
        )
    if labelled := study.labelled:
        labels = _joined(list(dict.fromkeys(name for names in labelled.values() for name in names)))
        which, is_one = _joined([f"PC{component + 1}" for component in labelled]), len(labelled) == 1
        link = f"with {labels} more closely than chance would"
        if set(labelled) <= set(masked):
            said.append(f"{which} also {'goes' if is_one else 'go'} {link}.")
        else:
            said.append(f"Yet {which} {'matters, since it goes' if is_one else 'matter, since they go'} {link}.")
    is_counted = study.count > study.n_above_noise or study.fitted.has_finding("count")
    if masked and not is_counted:
        said.append(Message("To count them, use ", Spelt("stats.choose_k(data, 'cv')", "-k cv"), "."))
    return said


def on_count(study: Study) -> list[str]:
    count, shares = study.n_above_noise, study.model.explained_variance_ratio
    smaller = _on_smaller(study) if study.is_bounded else []  # or else the count is said to be a lower bound
    has_more = bool(smaller)
    if not shares.any():
        return ["Every variable is constant, so there is nothing to find."]
    test = "noise would give with as many rows and the same column variances (parallel analysis)"
    if study.n_from_protection:
        real = count - study.n_from_protection
        said = [
            f"Without the protection, {real or 'no'} {'component holds' if real < 2 else 'components hold'} more than "
            f"{test}. With it {count} {'does' if count == 1 else 'do'}, since an uneven spread makes a protected "
            "label stand out."
        ]
    elif study.count > count:
        said = [
            f"The model keeps {counted(study.count, 'component')}, as was asked, with "
            f"{percent(shares[: study.count].sum())} of the variance, and this page rests on that count. Of those, "
            f"{count or 'none'} {'holds' if count < 2 else 'hold'} more than {test}."
        ]
    elif count == 0:
        opening = "" if study.later or has_more else "No component stands out: even "
        said = [f"{opening}PC1, with {percent(shares[0])} of the variance, holds no more than {test}."]
    else:
        subject = "1 component matters" if count == 1 else f"{count} components matter"
        if has_more:
            subject = "1 component leads" if count == 1 else f"{count} components lead"
        holds = "It holds" if count == 1 else "Together they hold"
        said = [
            f"{'' if study.is_bounded else 'At least '}{subject}. {holds} {percent(shares[:count].sum())} of the "
            f"variance, and {'that is' if count == 1 else 'each holds'} more than {test}."
        ]
        if not study.is_bounded:
            unseen = "which the model did not keep: fit more to see it"
            said.append(f"So does the next one, {f'PC{count + 1}' if count < len(shares) else unseen}.")
    if study.later:
        later = _joined([f"PC{own + 1}" for own in study.later])
        said.append(f"Further down, {later} {'stands' if len(study.later) == 1 else 'stand'} out from that noise.")
    said += smaller
    variance = study.model.training.variance
    if (study.later or not count) and (study.model.scale == 1).all() and variance.max() > 2 * variance.min():
        said.append(
            "The variables are not scaled, so a wide one can lead by its units alone." + advise("Try", scale=True)
        )
    if study.count < 2 <= len(study.pair) and study.is_bounded and not has_more:
        said.append(f"The first two are shown all the same, and hold {percent(shares[:2].sum())}.")
    if len(shares) == 1 < len(variance):
        said.append(f"Only one is shown, since the model keeps one and {_why_only_one(study)}.")
    return [Message(said[0], *(part for sentence in said[1:] for part in (" ", sentence)))]


def on_component(basis: Basis, component: int) -> str:
    model, title = basis.model, basis.title(component)
    if owners := [own for own in owning_regions(model) if own.component == component and not basis.rotation]:
        held_by = " and ".join(f"{own.share:.0%} in {short(own.region, _LONGEST_NAME)}" for own in owners)
        return f"{title} lies {held_by}. It shows linkage there, rather than ancestry."
    entries = basis.loadings[:, component] / np.linalg.norm(basis.loadings[:, component])
    order = np.argsort(-np.abs(entries), kind="stable")[: 2 * _NAMED_VARIABLES]
    order = order[np.abs(entries[order]) >= 0.5 * np.abs(entries[order[0]])]
    sides = {verb: order[sign * entries[order] > 0][:_NAMED_VARIABLES] for verb, sign in (("rises", 1), ("falls", -1))}
    name = model.layout.variable_name
    held = sum(float(entries[own] @ entries[own]) for own in sides.values())
    if len(order) == 1 and held > 0.9:
        return f"{title} is little more than {_joined([name(int(order[0]))])} itself."
    ways = ", and ".join(
        f"{verb} with {_joined([name(int(j)) for j in own])}" for verb, own in sides.items() if len(own)
    )
    if held < 0.3:
        return (
            f"{title} is spread over many variables. Above all it {ways}, but these make up only {percent(held)} of it."
        )
    return f"{title} {ways}."


def _on_label(relation: Relation, names: Sequence[str]) -> str:
    coding, strength, detail, _, gap = relation
    name, parts = _joined([coding.name]), []
    for component in relation.closest:
        if coding.groups is None:
            way = "rises" if detail[component] > 0 else "falls"
            trend = f"{names[component]} {way} over time" if coding.is_date else f"{way} with {names[component]}"
            parts.append(f"{trend} (correlation {detail[component]:.2f})")
        else:
            order = [coding.groups[group] for group in np.argsort(detail[:, component])]
            count = 1 if len(order) < 6 else _NAMED_GROUPS
            size = f"{strength[component]:.0%} of its variance between the groups"
            if gap[component] and strength[component] < CLEAR:
                size = f"centres {gap[component]:.1f} within-group standard deviations apart"
            parts.append(
                f"on {names[component]}, from {_joined(order[:count])} (low) to {_joined(order[-count:])} (high), "
                f"with {size}"
            )
    verb = "separate" if relation.clarity.max() >= CLEAR else "differ a little"
    if coding.groups is None:
        return f"{f'By {name},' if coding.is_date else name} {', and '.join(parts)}."
    return f"The groups of {name} {verb} {'; and '.join(parts)}."


def on_labels(study: Study) -> list[str]:
    said, unrelated, gaps = [], [], []
    for relation in study.relations:
        coding = relation.coding
        n_known = np.count_nonzero(np.isfinite(coding.values) if coding.groups is None else coding.values >= 0)
        if coding.groups is not None and (len(coding.groups) == n_known or study.took_part(relation)):
            continue
        if relation.clarity.max() >= SLIGHT:
            said.append(_on_label(relation, study.basis.names))
        else:
            unrelated.append(coding.name)
        if n_lacking := len(coding.values) - int(n_known):
            gaps.append(f"{_joined([coding.name])} is missing for {counted(n_lacking, 'row')}, left out of its test.")
    if unrelated:
        said.append(
            f"{_joined(unrelated)} {'has' if len(unrelated) == 1 else 'have'} no clear link to these components."
        )
    said += gaps
    if said and study.protection:
        said.append("Labels are tested within the removed covariates, and must also show without the protection.")
    if said and len(study.cloud.labels) == MOST_LABELS:
        said.append(f"Only the first {MOST_LABELS} labels were looked at.")
    return said + ["Here each row counts once, whatever its weight."] * bool(said and study.fitted.training.weighted)


def on_rows(study: Study) -> list[str]:
    cloud, screen = study.shown, study.cloud.screen
    if screen is None:
        return []
    n_rows, odd, n_sure = cloud.n_rows - cloud.n_unscored, cloud.oddest()[0], study.cloud.oddest()[1]
    said = [
        f"{cloud.n_flagged:,} of {counted(n_rows, 'row')} {'is' if cloud.n_flagged == 1 else 'are'} flagged at the "
        f"{100 * screen.alpha:g}% level, where chance alone would flag about {screen.alpha * n_rows:,.0f}. "
        + _on_judged(study.count, screen.model.n_components)
    ]
    if share := screen.model.training.fault_share:
        said.append(
            f"About {share:.0%} of the training rows lie far beyond the others, and pull the components towards "
            "themselves. So all rows are judged by the others alone."
        )
    if cloud.n_flagged > max(3 * screen.alpha * n_rows, 5) and not (share and study.is_training):
        said.append(
            "That is far more than chance. Either many of these rows are unlike the training rows, or those were too "
            "few to set the limits, which then assume roughly normal rows."
        )
    shown = odd[: min(_NAMED_ROWS, n_sure or 3)]
    names = "; ".join(
        f"{short(name, _LONGEST_NAME)} (by its {_joined(screen.drivers(cloud.tests[point]) or ['values'])})"
        for name, point in zip(row_names(cloud, shown), shown, strict=True)
    )
    if n_sure:
        more = f"; and {n_sure - len(shown):,} more" if n_sure > len(shown) else ""
        said.append(f"Too far out to be chance, even among this many rows: {names}{more}.")
    elif len(shown):
        said.append(f"None is further out than chance might give among this many rows. The furthest: {names}.")
    if study.is_training and (n_aside := len(study.model.training.set_aside)):
        said.append(f"The {counted(n_aside, 'row')} that the robust fit set aside took no part in the components.")
    return said


def _on_judged(count: int, used: int) -> str:
    why = {-1: ", since the test needs some variance left over", 0: "", 1: ", the fewest that the test can use"}
    return f"They are judged on {counted(used, 'component')}{why[int(np.sign(used - count))]}."


def on_names(study: Study) -> str:
    if study.cloud.named:
        return ""
    if study.table.places(np.zeros(1, int)):
        return "The rows have no names, so each is called by its place in the file."
    return "The rows have no names, so they are counted from 1."
