"""The check that a free-form subproblem has a gold, and options, that a verifier can judge by."""

import re

from tdgrok.data.choices import LETTERS
from tdgrok.data.problem import Problem
from tdgrok.verify.judge import VERIFIERS
from tdgrok.verify.kinds.math import matches_by_text

_MOST_WORDS = {"math": 3, "text": 5}  # A longer gold is prose, which has too many right wordings.


def has_unusable_gold(problem: Problem) -> bool:
    """Whether a gold is broken or is prose, or its options are missing, empty or repeated, or lack it.

    A user's own kind passes: its verifier may well judge prose.
    """
    if problem.kind not in VERIFIERS:
        return False
    if problem.options:
        return _bad_options(problem)
    return (
        problem.answer.lower() not in ("yes", "no", "maybe")
        if problem.kind == "choice"
        else _bad_gold(problem)
    )


def _bad_options(problem: Problem) -> bool:
    # Case tells genotypes apart, and so counts but for the first letter of a word.
    texts = [" ".join(option.split()).rstrip(".") for option in problem.options]
    distinct = {text.lower() if len(text) > 4 and text[1:].islower() else text for text in texts}
    named = problem.kind != "choice" or problem.answer in tuple(LETTERS[: len(texts)])
    return not (2 <= len(distinct) == len(texts) <= len(LETTERS) and "" not in distinct and named)


def _bad_gold(problem: Problem) -> bool:
    gold = problem.answer
    if gold.count("{") != gold.count("}"):
        return True
    if problem.kind != "text" and not matches_by_text(problem):
        return False
    words = re.sub(r"\\text\w*", "", gold)
    broken = problem.kind == "math" and not re.fullmatch(r"[\w\s{}.,:'-]+", words)
    return broken or len(words.split()) > _MOST_WORDS[problem.kind]
