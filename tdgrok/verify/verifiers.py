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

# Words that may follow a number without changing it, beside those of the question.
_PLAIN_WORDS = {"a", "an", "each", "in", "of", "per", "the", "total", "more", "left", "old", "dollar", "cent"}
# These change it or take it back, even where the question has them.
_NOT_A_UNIT = re.compile(
    r"\b(or|not|no|hundred|thousand|[a-z]+illion|dozen|percent|half|halve|third|quarter|squared|cubed|pi|"
    r"(four|fif|six|eigh|ten)th|plus|minus|two|three|four|five|six|seven|eight|nine|ten|[b-z])s?\b",
    re.IGNORECASE,
)


def _math(answer: str, problem: Problem) -> Hashable | None:
    """A number by its exact value, else text less spaces. "18 eggs" is 18 in a question about eggs."""
    number = parse_number(answer)
    if number is None and parse_number(problem.answer) is not None:
        counted = re.fullmatch(r"(\S+) +([A-Za-z][A-Za-z ]*)", re.sub(r"\\text\{([^{}]*)\}", r" \1", answer))
        return parse_number(counted[1]) if counted and _is_unit(counted[2], problem) else None
    return number if number is not None else "".join(answer.strip("$ ").split()) or None


def _is_unit(words: str, problem: Problem) -> bool:
    given, asked = (
        {word.removesuffix("s") for word in re.findall("[a-z]+", x.lower())}
        for x in (words, problem.question)
    )
    return given <= asked | _PLAIN_WORDS and not _NOT_A_UNIT.search(words)


def _choice(answer: str, problem: Problem) -> Hashable | None:
    """The letter of an option, given as the letter, as the option's text, or as both."""
    options = {x: _text(option, problem) for x, option in zip(LETTERS, problem.options, strict=False)}
    lettered = re.fullmatch(r"\(?([A-Z])(?:[.):]\s*(.*))?", answer)
    if (
        lettered
        and lettered[1] in options
        and _text(lettered[2] or "", problem) in (None, options[lettered[1]])
    ):
        return lettered[1]
    named = [letter for letter, text in options.items() if text == _text(answer, problem)]
    return named[0] if len(named) == 1 else None


def _text(answer: str, problem: Problem) -> Hashable | None:
    """The words, less letter case, spacing and a closing full stop."""
    return " ".join(answer.casefold().split()).removesuffix(".") or None


VERIFIERS: dict[str, Verifier] = {"math": _math, "choice": _choice, "text": _text}
