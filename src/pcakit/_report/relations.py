"""How closely a label goes with each component, and whether chance could account for that."""

from typing import NamedTuple

import numpy as np

from pcakit._base import Floats
from pcakit._base.arithmetic import ratio
from pcakit.plot._coding import Coding
from pcakit.stats._f_test import f_test_p_value
from pcakit.stats._protected import Protection
from pcakit.stats._supplementary import by_category, correlations_with

#: The chance, over all the components looked at, that a label unrelated to them is said to go with one.
_FALSE_ALARM = 0.01
#: Shares of a component's variance from which a label is said to go with it at all, and clearly.
SLIGHT, CLEAR = 0.05, 0.3
#: Centres this many within-group standard deviations apart separate, even if a group has only `_MIN_GROUP` rows.
_FAR = 3
_MIN_GROUP = 3


class Relation(NamedTuple):
    """How a label goes with the components. Each array has a value, or a column, for each component."""

    coding: Coding
    #: The share of the component's variance that the label accounts for.
    share: Floats
    #: That share, or 0 where chance could give as much.
    strength: Floats
    #: The centre of each group or, for a scale of numbers, its correlation.
    detail: Floats
    #: The distance between the outermost centres, in within-group standard deviations; 0 unless they are far apart.
    separation: Floats

    @property
    def clarity(self) -> Floats:
        """The strength, raised to `CLEAR` where groups lie far apart.

        A rare group accounts for little variance, however far off it lies.
        """
        return np.asarray(np.maximum(self.strength, np.where(self.separation > 0, CLEAR, 0)))

    @property
    def closest(self) -> list[int]:
        """The one or two components that the label is said to go with, if any."""
        clearest = np.sort(np.argsort(-self.clarity)[:2])
        return [int(component) for component in clearest if self.clarity[component] >= SLIGHT]


def is_informative(coding: Coding) -> bool:
    """Whether a label tells rows apart without naming each."""
    return coding.is_scale or 2 <= coding.n_groups <= max(2, np.count_nonzero(coding.is_known) / 2)


def relation_of(coding: Coding, scores: Floats, protection: Protection | None) -> Relation:
    weights = np.ones(len(scores))
    zeros = np.zeros(scores.shape[1])
    n_known = np.count_nonzero(coding.is_known)
    if coding.is_scale:
        detail = correlations_with(coding.values, scores, weights)
        share = detail**2
        separation = zeros
    elif coding.n_groups < 2:
        return Relation(coding=coding, share=zeros, strength=zeros, detail=np.zeros(0), separation=zeros)
    else:
        detail, _, share = by_category(coding.values, scores, weights)
        separation = _separation(coding, scores, centres=detail)

    if protection is None:
        dof = 1 if coding.is_scale else coding.n_groups - 1
        chances = f_test_p_value(share, n_known, dof)
    elif coding.is_scale:
        chances = protection.of_numbers(coding.values, scores, weights, float(n_known))
    else:
        chances = protection.of_categories(coding.values, scores, weights, float(n_known)).of_label
    is_real = chances < _FALSE_ALARM / len(share)
    return Relation(
        coding=coding,
        share=share,
        strength=np.where(is_real, share, 0),
        detail=detail,
        separation=np.where(is_real & (separation >= _FAR), separation, 0),
    )


def _separation(coding: Coding, scores: Floats, centres: Floats) -> Floats:
    """The distance between the outermost centres of groups that are not tiny, in within-group standard deviations."""
    codes = coding.values[coding.is_known]
    counted_centres = centres[np.bincount(codes) >= _MIN_GROUP]
    if not len(counted_centres):
        return np.zeros(scores.shape[1])
    squares = ((scores[coding.is_known] - centres[codes]) ** 2).sum(axis=0)
    within_variance = squares / (len(codes) - coding.n_groups)
    return ratio(np.ptp(counted_centres, axis=0), np.sqrt(within_variance))
