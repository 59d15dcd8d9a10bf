"""A verifier for each kind of problem.

A verifier reads an answer into a value that can be compared, or None if it cannot. The gold and the
response's answer go through the same one.
"""

import re
from collections.abc import Callable, Hashable

from tdgrok.problems.choices import LETTERS
from tdgrok.problems.problem import Problem
from tdgrok.verify.numbers import parse_number

Verifier = Callable[[str, Problem], Hashable | None]

# Words after a number that change its value, or take it back.
_NOT_A_UNIT = re.compile(
    r"\b(or|not|no|maybe|hundreds?|thousands?|[mb]illions?|dozens?|percent|half|halves|thirds?|quarters?|"
    r"squared|cubed|pi|times|plus|minus|point|two|three|four|five|six|seven|eight|nine|ten|[a-z])\b",
    re.IGNORECASE,
)


def _math(answer: str, problem: Problem) -> Hashable | None:
    """A number by its exact value ("18 eggs" is 18 when the gold is a bare number), else text less spaces."""
    number = parse_number(answer)
    if number is None and parse_number(problem.answer) is not None:
        counted = re.fullmatch(r"(\S+) ([A-Za-z' ]+)", answer)
        return parse_number(counted[1]) if counted and not _NOT_A_UNIT.search(counted[2]) else None
    return number if number is not None else "".join(answer.strip("$ ").split()) or None


def _choice(answer: str, problem: Problem) -> Hashable | None:
    """The letter of an option, given as the letter or as the option's text."""
    letters = LETTERS[: len(problem.options)]
    if (letter := re.fullmatch(r"\(?([A-Z])\)?", answer)) and letter[1] in letters:
        return letter[1]
    given = _text(answer, problem)
    named = [
        x for x, option in zip(letters, problem.options, strict=False) if _text(option, problem) == given
    ]
    return named[0] if len(named) == 1 else None


def _text(answer: str, problem: Problem) -> Hashable | None:
    """The words, less letter case, spacing and a closing full stop."""
    return " ".join(answer.casefold().split()).removesuffix(".") or None


VERIFIERS: dict[str, Verifier] = {"math": _math, "choice": _choice, "text": _text}
