"""A questionnaire whose answers are words."""

import re
from collections import Counter
from typing import NamedTuple

from pcakit._screening.glimpse import Glimpse
from pcakit._sources.levels import MISSING_LABELS, folded

#: The most answers that a question offers, and the most spellings of them.
_MAX_LEVELS = 12
_MAX_SPELLINGS = 4 * _MAX_LEVELS
#: How many questions must share a scale for the table to be a questionnaire.
_MIN_ITEMS = 3
_NO_ANSWER = re.compile(
    r"don.?t know|do not know|not sure|unsure|no (answer|opinion|response)|refus|prefer not|"
    r"not applicable|n/a\b|unfamiliar"
)
#: Words by their score on a scale, before a word of degree moves it. Those at ±3 are the scale's very ends.
_WORDS_BY_SCORE = {
    0: "neither neutral undecided uncertain sometimes occasionally moderate moderately average medium fair maybe ok",
    -1: "disagree dissatisfied unsatisfied unlikely unimportant unfavorably unfavourably unhappy untrue false "
    "oppose no poor bad low worse difficult inaccurate rarely seldom mild little slightly small",
    1: "agree satisfied likely important favorably favourably happy true support yes good high better easy accurate "
    "often frequently usually severe lot very quite large",
    -3: "never none terrible",
    3: "always excellent extremely",
}
_EXTREME = 3
#: The factor by which a word of degree moves a score.
_DEGREES = {
    **dict.fromkeys(["strongly", "very", "completely", "totally", "definitely", "much", "highly", "almost"], 2.0),
    **dict.fromkeys(["somewhat", "moderately", "rather", "tend", "fairly", "mostly", "partly"], 0.7),
    **dict.fromkeys(["slightly", "mildly", "little"], 0.4),
    "extremely": 2.5,
}
_SCORES = {word: score for score, words in _WORDS_BY_SCORE.items() for word in words.split()}
#: The score of "not very" anything, and the factor by which "almost never" falls short of "never".
_NOT_VERY = -0.7
_ALMOST = 0.9

#: A column's distinct answers in the form in which they are compared, each with its first spelling.
_Levels = dict[str, str]


class Answers(NamedTuple):
    """The columns of a table that hold answers in words, and the scale that they share."""

    columns: list[int]
    #: The commonest set of answers, from lowest to highest if `is_ordered`.
    scale: list[str]
    is_ordered: bool
    #: The answers beside the scale that are no answer, such as "Don't know".
    no_answers: list[str]
    #: The columns that have the scale's answers and those alone.
    items: list[int]


def answers_in(glimpse: Glimpse, columns: list[int]) -> Answers | None:
    """The answers in those of these columns that hold a few words, each many times."""
    all_levels = {column: _levels(glimpse.text(column)) for column in columns if glimpse.is_text(column)}
    max_levels = min(_MAX_LEVELS, max(2, glimpse.n_rows // 2))
    levels_by_column = {column: levels for column, levels in all_levels.items() if 2 <= len(levels) <= max_levels}
    if not levels_by_column:
        return None

    shared = _shared_levels(list(levels_by_column.values()))
    items = [column for column, levels in levels_by_column.items() if levels.keys() <= shared]
    spellings: _Levels = {}
    for column in reversed(items):  # so that the first column's spelling wins
        spellings |= levels_by_column[column]
    no_answers = [text for level, text in spellings.items() if _NO_ANSWER.search(level)]
    scale = [text for text in spellings.values() if text not in no_answers]

    scores = {text: score for text in scale if (score := _score(folded(text))) is not None}
    is_ordered = len(scale) > 1 and len(set(scores.values())) == len(scale)
    if is_ordered:
        scale.sort(key=scores.__getitem__)
    return Answers(
        columns=list(levels_by_column), scale=scale, is_ordered=is_ordered, no_answers=no_answers, items=items
    )


def is_mostly_answers(answers: Answers, n_variables: int) -> bool:
    """Whether the answers so outnumber the numeric variables that they are what the table is about."""
    # Yes and no are as often traits beside the measurements as they are the questions, so it takes more of those.
    min_items = n_variables + 1 if len(answers.scale) > 2 else 2 * n_variables
    has_scale = len(answers.items) >= max(_MIN_ITEMS, min_items)
    return has_scale or len(answers.columns) >= max(5, 3 * n_variables)


def _levels(texts: list[str]) -> _Levels:
    """The distinct answers of a column, or none if it has too many."""
    spellings = list(dict.fromkeys(texts))
    if len(spellings) > _MAX_SPELLINGS:
        return {}
    return {folded(text): text for text in reversed(spellings) if text and text not in MISSING_LABELS}


def _shared_levels(columns: list[_Levels]) -> set[str]:
    """The commonest set of answers, with those of overlapping sets that recur or that have a score."""
    n_columns_with = Counter(level for levels in columns for level in levels)

    def commonness(levels: _Levels) -> tuple[int, int]:
        return min(n_columns_with[level] for level in levels), len(levels)

    commonest = max(columns, key=commonness)
    overlapping: set[str] = set()
    for levels in columns:
        if len(levels.keys() & commonest.keys()) >= 2:
            overlapping.update(levels)
    return {
        level for level in overlapping if n_columns_with[level] > 1 or level in commonest or _score(level) is not None
    }


def _score(answer: str) -> float | None:
    """Where an answer lies on its scale, by a number in it or else by its English words."""
    if number := re.search(r"^\(?(-?\d+)\b|\((-?\d+)\)$", answer):
        return float(number[1] or number[2])
    words = re.findall(r"[a-z]+", answer)
    if "neither" in words or "neutral" in words:
        return 0
    scored_words = [word for word in words if word in _SCORES]
    if not scored_words:
        return -_EXTREME if words[:3] == ["not", "at", "all"] else None

    main_word = next((word for word in reversed(scored_words) if word not in _DEGREES), scored_words[-1])
    score = _SCORES[main_word]
    degree = next((_DEGREES[word] for word in words if word in _DEGREES and word != main_word), 1.0)
    if "not" in words:
        if "all" in words:
            return -_EXTREME
        return _NOT_VERY if degree > 1 else -score
    if abs(score) == _EXTREME and degree > 1:
        return score * _ALMOST
    return score * degree
