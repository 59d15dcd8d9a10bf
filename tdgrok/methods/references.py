"""Reference solutions for the baselines: as responses to imitate, and as the measure of a response's parts.

With no model to judge parts, rules do. The parts of a reference that works out numbers are those results. A
reference with no sentence in it is a sequence, whose parts are its items. Other prose has no parts, since a
right response may put it in other words.
"""

import re
from collections.abc import Sequence
from fractions import Fraction

from tdgrok.config import Config
from tdgrok.data.problem import Problem
from tdgrok.data.prompts import ProblemTokenizer
from tdgrok.decompose.numbers import RESULT, numbers_in, parse_number
from tdgrok.decompose.remainder import worked
from tdgrok.errors import UserError
from tdgrok.rl.advantages import Step
from tdgrok.verify.golds import whole_gold
from tdgrok.verify.grader import Attempt, Grader

_WORD, _DIGIT = re.compile(r"[^\s,;]+"), re.compile(r"\S")
_SENTENCE_END = re.compile(r"[.!?](?:\s|$)|[\u3002\uff01\uff1f]")


def require_solutions(config: Config, roots: Sequence[Problem]) -> None:
    """Raises UserError if no root has a worked solution."""
    if not any(map(worked, roots)):
        raise UserError(
            f"method={config.method} needs reference solutions, and no problem of data.train has one; "
            "give them in a solution column, or choose another method"
        )


class References:
    """Turns a problem's solution into a response that the policy could have written, and caches it."""

    def __init__(self, config: Config, tokenizer: ProblemTokenizer | None) -> None:
        self._grader, self._thinks = Grader(config.verify), bool(tokenizer and tokenizer.opens_thought)
        self._made: dict[str, str] = {}

    def __call__(self, problem: Problem) -> str:
        """The solution, and then the gold if the verifier needs it to accept it. Empty with no solution."""
        if problem.id not in self._made:
            self._made[problem.id] = self._make(problem)
        return self._made[problem.id]

    def _make(self, problem: Problem) -> str:
        if not (text := worked(problem)):
            return ""
        if self._thinks and "</think>" not in text:
            text += "\n</think>\n"
        gold = f"{whole_gold(problem)} {problem.unit}".strip()
        for ending in ("", f"\nThe answer is {gold}."):
            if self._grader([Attempt("<think>" * self._thinks + text + ending, problem, True)])[0].correct:
                return text + ending
        return f"{text}\n\\boxed{{{gold}}}"


def items(text: str, like: str) -> list[re.Match[str]]:
    """A text's words or, if `like` is one run of digits, its characters."""
    return list((_DIGIT if like.isdecimal() else _WORD).finditer(text))


def sequence_steps(reference: str, response: str) -> list[Step]:
    """A step for each item, with reward 1 if the reference has it in that place.

    Stopping short is one more, wrong step. Against "0712", the response "07" gets 1, 1, 0.
    """
    wanted = [item[0].casefold() for item in items(reference, reference)]
    steps = [
        (item.end(), float(wanted[place : place + 1] == [item[0].casefold()]))
        for place, item in enumerate(items(response, reference))
    ]
    return steps + [(len(response) + 1, 0.0)] * (len(steps) < len(wanted))


def results(problem: Problem) -> set[Fraction]:
    """The numbers after `=` in a solution, less those that the question states, which need only copying."""
    found = {parse_number(match[1]) for match in RESULT.finditer(worked(problem))}
    return {value for value in found if value is not None} - set(numbers_in(problem.question))


def result_steps(wanted: set[Fraction], response: str) -> list[Step]:
    """A step for each number after `=`, with reward 1 if it is wanted and has not been given before."""
    left, steps = set(wanted), []
    for match in RESULT.finditer(response):
        value = parse_number(match[1])
        steps.append((match.end(), float(value in left)))
        left -= {value}
    return steps


def score_steps(problem: Problem, response: str) -> Sequence[Step]:
    """The built-in step scorer. A problem with no solution, or one in prose alone, gives no steps."""
    if wanted := results(problem):
        return result_steps(wanted, response)
    reference = worked(problem)
    return sequence_steps(reference, response) if reference and not _SENTENCE_END.search(reference) else []


def answer_items(problem: Problem) -> int:
    """How many items a gold lists. Only text is taken apart: a digit of a number means nothing alone."""
    return len(items(problem.answer, problem.answer)) if problem.kind == "text" else 1


def has_parts(problem: Problem) -> bool:
    """Whether more than the final answer can be checked."""
    return answer_items(problem) > 1 or bool(results(problem) - {parse_number(problem.answer)})


def share_right(problem: Problem, response: str, answer: str) -> float:
    """The partial reward of a wrong response: right parts / max(parts wanted, parts given, right parts + 1).

    The parts are the gold's items if it has several, and else the solution's results and the final answer.
    The denominator keeps a list of guesses from earning much, and a wrong response from earning 1.
    """
    if (wanted := answer_items(problem)) > 1:
        steps = sequence_steps(problem.answer, answer)
    else:  # The final answer is one more part.
        values = results(problem) - {parse_number(problem.answer)}
        wanted, steps = len(values) + 1, result_steps(values, response)
    right = sum(x for _, x in steps)
    return right / max(wanted, len(steps), right + 1)
