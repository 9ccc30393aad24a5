"""What a fit shows, in plain sentences."""

from collections.abc import Sequence

import numpy as np

from pcakit._base import Message, Positions, counted
from pcakit._base.message import Spelt
from pcakit._findings import Finding, advise, note
from pcakit._report.relations import CLEAR, SLIGHT, Relation
from pcakit._report.study import MAX_LABELS, Study
from pcakit.plot._basis import Basis
from pcakit.plot._cloud import Cloud
from pcakit.plot._genome import owners_of
from pcakit.plot._wording import percent, short, shortened
from pcakit.stats._outliers import Screen

#: The most variables that are named for each sign of a component.
_NAMED_VARIABLES = 4
#: The most groups that are named at each end of a component.
_NAMED_GROUPS = 2
_NAMED_ROWS = 5
_LONGEST_NAME = 100
_NOISE = "noise would give with as many rows and the same column variances (parallel analysis)"


def quoted(name: str) -> str:
    """A name in quotes if it has several words, so that it does not run into its sentence."""
    return f"“{name}”" if " " in name or "," in name else name


def _joined(names: Sequence[str]) -> str:
    """Names as in "a, b and c"."""
    *earlier, last = map(quoted, shortened(names, _LONGEST_NAME))
    return f"{', '.join(earlier)} and {last}" if earlier else last


def _pc(component: int) -> str:
    return f"PC{component + 1}"


def on_data(study: Study) -> list[str]:
    """Says so if the rows are not those of the fit."""
    if study.is_training:
        return []
    return [
        "These are not the rows that the model was fitted to, or not only those. The components are of the fit, while "
        "the groups and the outliers are of these rows."
    ]


def on_gaps(study: Study) -> list[Finding]:
    """Says what became of the rows' gaps, unless the fit has done so."""
    n_gaps = study.cloud.n_gaps
    if not n_gaps or (study.is_training and study.fitted.has_finding("gaps")):
        return []
    steps = study.fitted.steps
    if steps.estimates_gaps:
        fate = "They were estimated from the rest of each row"
    elif steps.missing == "low":
        fate = "They were taken as below detection"
    elif steps.missing == "drop":
        fate = "The rows with any are left out"
    else:
        fate = "They were filled with the means of the fit"
    return [note("gaps", f"These rows have {counted(n_gaps, 'missing value')}. {fate}.")]


def on_names(study: Study) -> str:
    """Says what the rows are called, if they have no names."""
    if study.cloud.has_names:
        return ""
    if study.table.row_locations(np.zeros(1, int)):
        return "The rows have no names, so each is called by its place in the file."
    return "The rows have no names, so they are counted from 1."


def on_count(study: Study) -> list[str]:
    """Says how many components matter, in one paragraph."""
    result = study.result
    count, is_bounded, later = study.above_noise
    shares = result.explained_variance_ratio
    on_smaller = _on_smaller(study) if is_bounded else []  # or else the count is said to be a lower bound
    if not shares.any():
        return ["Every variable is constant, so there is nothing to find."]
    sentences = _on_leading(study, smaller_matter=bool(on_smaller))
    if later:
        names = _joined([_pc(component) for component in later])
        sentences.append(f"Further down, {names} {'stands' if len(later) == 1 else 'stand'} out from that noise.")
    sentences += on_smaller
    variances = result.training.variance
    has_uneven_units = (result.scale == 1).all() and variances.max() > 2 * variances.min()
    if (later or not count) and has_uneven_units:
        sentences.append(
            "The variables are not scaled, so a wide one can lead by its units alone." + advise("Try", scale=True)
        )
    shows_more_than_count = study.count < 2 <= len(study.pair)
    if shows_more_than_count and is_bounded and not on_smaller:
        sentences.append(f"The first two are shown all the same, and hold {percent(shares[:2].sum())}.")
    if len(shares) == 1 and len(variances) > 1:
        sentences.append(f"Only one is shown, since the model keeps one and {_why_only_one(study)}.")
    paragraph = Message(sentences[0])  # unlike `join`, a Message keeps the options that its parts mention
    for sentence in sentences[1:]:
        paragraph = Message(paragraph, " ", sentence)
    return [paragraph]


def _on_leading(study: Study, smaller_matter: bool) -> list[str]:
    """Says how many of the leading components hold more than noise."""
    count, is_bounded, later = study.above_noise
    shares = study.result.explained_variance_ratio
    if study.n_from_protection:
        n_real = count - study.n_from_protection
        return [
            f"Without the protection, {n_real or 'no'} {'component holds' if n_real < 2 else 'components hold'} more "
            f"than {_NOISE}. With it {count} {'does' if count == 1 else 'do'}, since an uneven spread makes a "
            "protected label stand out."
        ]
    if study.count > count:
        return [
            f"The model keeps {counted(study.count, 'component')}, as was asked, with "
            f"{percent(shares[: study.count].sum())} of the variance, and this page rests on that count. Of those, "
            f"{count or 'none'} {'holds' if count < 2 else 'hold'} more than {_NOISE}."
        ]
    if count == 0:
        opening = "" if later or smaller_matter else "No component stands out: even "
        return [f"{opening}PC1, with {percent(shares[0])} of the variance, holds no more than {_NOISE}."]
    verb = "lead" if smaller_matter else "matter"
    share = percent(shares[:count].sum())
    if count == 1:
        sentence = f"1 component {verb}s. It holds {share} of the variance, and that is more than {_NOISE}."
    else:
        sentence = (
            f"{count} components {verb}. Together they hold {share} of the variance, and each holds more than {_NOISE}."
        )
    if is_bounded:
        return [sentence]
    following = _pc(count) if count < len(shares) else "which the model did not keep: fit more to see it"
    return [f"At least {sentence}", f"So does the next one, {following}."]


def _on_smaller(study: Study) -> list[str]:
    """Says why components matter that parallel analysis passes over."""
    sentences = []
    if study.masked:
        names = [_pc(component) for component in study.masked]
        subject = f"{names[0]} to {names[-1]}" if len(names) > 2 else _joined(names)
        sentences.append(
            f"So large a share raises that limit, and smaller components matter too: {subject} "
            f"{'stands' if len(names) == 1 else 'each stand'} out from what the earlier ones leave."
        )
    if study.labelled:
        sentences.append(_on_labelled(study.labelled, study.masked))
    is_counted = study.count > study.above_noise.n_leading or study.fitted.has_finding("count")
    if study.masked and not is_counted:
        sentences.append(Message("To count them, use ", Spelt("stats.choose_k(data, 'cv')", "-k cv"), "."))
    return sentences


def _on_labelled(labelled: dict[int, list[str]], masked: range) -> str:
    """Says that small components matter because labels go with them."""
    labels = list(dict.fromkeys(name for names in labelled.values() for name in names))
    subject = _joined([_pc(component) for component in labelled])
    is_one = len(labelled) == 1
    link = f"with {_joined(labels)} more closely than chance would"
    if set(labelled) <= set(masked):
        return f"{subject} also {'goes' if is_one else 'go'} {link}."
    return f"Yet {subject} {'matters, since it goes' if is_one else 'matter, since they go'} {link}."


def _why_only_one(study: Study) -> str:
    """The reason that a model of one component could not be given a second."""
    fitted = study.fitted
    if not study.is_training:
        return "these are not the rows that it was fitted to"
    if fitted.training.weighted and fitted.layout.weights is None:
        return "it does not hold the weights that it was fitted with"
    if fitted.steps.missing == "iterative":
        return "a second would change the estimates of the missing values, and so the first"
    return "these rows could not be refitted with two"


def on_component(basis: Basis, component: int) -> str:
    """Says which variables drive a component."""
    title = basis.title(component)
    owners = [owner for owner in owners_of(basis) if owner.component == component]
    if owners:
        regions = " and ".join(f"{owner.share:.0%} in {short(owner.region, _LONGEST_NAME)}" for owner in owners)
        return f"{title} lies {regions}. It shows linkage there, rather than ancestry."

    def named(variables: Positions) -> str:
        return _joined([basis.result.layout.variable_name(int(variable)) for variable in variables])

    direction = basis.loadings[:, component] / np.linalg.norm(basis.loadings[:, component])
    sizes = np.abs(direction)
    largest = np.argsort(-sizes, kind="stable")[: 2 * _NAMED_VARIABLES]
    leading = largest[sizes[largest] >= 0.5 * sizes[largest[0]]]
    rising = leading[direction[leading] > 0][:_NAMED_VARIABLES]
    falling = leading[direction[leading] < 0][:_NAMED_VARIABLES]
    share_named = float(direction[rising] @ direction[rising]) + float(direction[falling] @ direction[falling])
    if len(leading) == 1 and share_named > 0.9:
        return f"{title} is little more than {named(leading)} itself."
    clauses = []
    if len(rising):
        clauses.append(f"rises with {named(rising)}")
    if len(falling):
        clauses.append(f"falls with {named(falling)}")
    trends = ", and ".join(clauses)
    if share_named < 0.3:
        return (
            f"{title} is spread over many variables. Above all it {trends}, but these make up only "
            f"{percent(share_named)} of it."
        )
    return f"{title} {trends}."


def on_labels(study: Study) -> list[str]:
    """Says which labels go with which components, and then what limits those tests."""
    sentences = []
    unrelated = []
    on_missing = []
    for relation in study.relations:
        coding = relation.coding
        n_known = int(np.count_nonzero(coding.is_known))
        names_each_row = coding.n_groups == n_known
        if not coding.is_scale and (names_each_row or study.took_part(relation)):
            continue
        if relation.clarity.max() >= SLIGHT:
            describe = _on_scale if coding.is_scale else _on_groups
            sentences.append(describe(relation, study.basis.names))
        else:
            unrelated.append(coding.name)
        n_missing = len(coding.values) - n_known
        if n_missing:
            name = _joined([coding.name])
            on_missing.append(f"{name} is missing for {counted(n_missing, 'row')}, left out of its test.")
    if unrelated:
        verb = "has" if len(unrelated) == 1 else "have"
        sentences.append(f"{_joined(unrelated)} {verb} no clear link to these components.")
    sentences += on_missing
    if not sentences:
        return []
    if study.protection:
        sentences.append("Labels are tested within the removed covariates, and must also show without the protection.")
    if len(study.cloud.labels) == MAX_LABELS:
        sentences.append(f"Only the first {MAX_LABELS} labels were looked at.")
    if study.fitted.training.weighted:
        sentences.append("Here each row counts once, whatever its weight.")
    return sentences


def _on_scale(relation: Relation, component_names: Sequence[str]) -> str:
    """Says which components a label of numbers or dates rises or falls with."""
    coding = relation.coding
    clauses = []
    for component in relation.closest:
        name = component_names[component]
        correlation = relation.detail[component]
        verb = "rises" if correlation > 0 else "falls"
        trend = f"{name} {verb} over time" if coding.is_date else f"{verb} with {name}"
        clauses.append(f"{trend} (correlation {correlation:.2f})")
    label = _joined([coding.name])
    opening = f"By {label}," if coding.is_date else label
    return f"{opening} {', and '.join(clauses)}."


def _on_groups(relation: Relation, component_names: Sequence[str]) -> str:
    """Says on which components a label's groups differ, and which groups lie at the ends."""
    groups = relation.coding.groups
    assert groups is not None
    clauses = []
    for component in relation.closest:
        ordered = [groups[group] for group in np.argsort(relation.detail[:, component])]
        n_named = 1 if len(ordered) < 6 else _NAMED_GROUPS
        strength = relation.strength[component]
        separation = relation.separation[component]
        if separation and strength < CLEAR:
            evidence = f"centres {separation:.1f} within-group standard deviations apart"
        else:
            evidence = f"{strength:.0%} of its variance between the groups"
        clauses.append(
            f"on {component_names[component]}, from {_joined(ordered[:n_named])} (low) to "
            f"{_joined(ordered[-n_named:])} (high), with {evidence}"
        )
    verb = "separate" if relation.clarity.max() >= CLEAR else "differ a little"
    return f"The groups of {_joined([relation.coding.name])} {verb} {'; and '.join(clauses)}."


def on_rows(study: Study) -> list[str]:
    """Says how many rows are outliers, and names the strongest."""
    cloud = study.shown
    screen = cloud.screen
    if screen is None:
        return []
    n_rows = cloud.n_scored
    sentences = [
        f"{cloud.n_flagged:,} of {counted(n_rows, 'row')} {'is' if cloud.n_flagged == 1 else 'are'} flagged at the "
        f"{100 * screen.alpha:g}% level, where chance alone would flag about {screen.alpha * n_rows:,.0f}. "
        + _on_judged(study.count, screen.model.n_components)
    ]
    fault_share = screen.model.training.fault_share
    if fault_share:
        sentences.append(
            f"About {fault_share:.0%} of the training rows lie far beyond the others, and pull the components towards "
            "themselves. So all rows are judged by the others alone."
        )
    far_exceeds_chance = cloud.n_flagged > max(3 * screen.alpha * n_rows, 5)
    if far_exceeds_chance and not (fault_share and study.is_training):
        sentences.append(
            "That is far more than chance. Either many of these rows are unlike the training rows, or those were too "
            "few to set the limits, which then assume roughly normal rows."
        )
    oddest, _ = cloud.oddest()
    _, n_sure = study.cloud.oddest()  # among all the points, and not only those that the page holds
    named = oddest[: min(_NAMED_ROWS, n_sure) if n_sure else 3]
    names = _with_drivers(cloud, screen, named)
    if n_sure:
        others = f"; and {n_sure - len(named):,} more" if n_sure > len(named) else ""
        sentences.append(f"Too far out to be chance, even among this many rows: {names}{others}.")
    elif len(named):
        sentences.append(f"None is further out than chance might give among this many rows. The furthest: {names}.")
    n_aside = len(study.result.training.set_aside)
    if study.is_training and n_aside:
        sentences.append(f"The {counted(n_aside, 'row')} that the robust fit set aside took no part in the components.")
    return sentences


def on_alarm(study: Study) -> list[str]:
    """Says when a series of rows first left its limits."""
    if study.chart is None:
        return []
    return [f"{study.chart.alarm_in_words}. {study.chart.rule_in_words}"]


def _with_drivers(cloud: Cloud, screen: Screen, points: Positions) -> str:
    """The names of these outliers, each with the variables that make it one."""
    phrases = []
    for name, point in zip(cloud.names(points), points, strict=True):
        if name.isdecimal():  # a bare number would read as a count
            name = f"row {name}"
        drivers = screen.drivers(cloud.tests[point]) or ["values"]
        phrases.append(f"{short(name, _LONGEST_NAME)} (by its {_joined(drivers)})")
    return "; ".join(phrases)


def _on_judged(count: int, n_used: int) -> str:
    """Says how many components the tests used, and why if that is not the page's count."""
    if n_used < count:
        reason = ", since the test needs some variance left over"
    elif n_used > count:
        reason = ", the fewest that the test can use"
    else:
        reason = ""
    return f"They are judged on {counted(n_used, 'component')}{reason}."
