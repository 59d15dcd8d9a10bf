"""The vote on a claimed gold: a solver answers the subproblem several times, and most answers must agree."""

import collections
import dataclasses
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tdgrok.data.choices import LETTERS, shuffled
from tdgrok.data.problem import Problem
from tdgrok.decompose.numbers import parse_number
from tdgrok.decompose.proposal import Solver
from tdgrok.verify.grader import Attempt, Grader
from tdgrok.verify.verdict import WRONG, WRONG_UNIT


def contradicts_solution(problem: Problem, grader: Grader) -> bool:
    """Whether a problem's own solution commits to another answer than its gold."""
    marked = any(mark in problem.solution.lower() for mark in ("\\boxed", "####", "answer"))
    return marked and grader([Attempt(problem.solution, problem)])[0] in (WRONG, WRONG_UNIT)


def vote(problem: Problem, numbers: Sequence[int], solver: Solver, grader: Grader) -> str | None:
    """The reason to reject a gold, or None if more than half of the solver's responses are graded correct.

    Args:
      numbers: Which of the solver's independent responses vote. No more are asked for once the outcome is
        decided. The gold of a choice moves between them, and must be picked under two different letters.
    """
    letters_needed = min(2, len(numbers)) if problem.options else 1
    asked: list[Attempt] = []
    right: list[str] = []
    for number in numbers:
        shown = _shown(problem, number)
        asked.append(Attempt(solver(shown, number), shown))
        if grader(asked[-1:])[0].correct:
            right.append(shown.answer)
        if 2 * len(right) > len(numbers) and len(set(right)) >= letters_needed:
            return None
        if 2 * (len(right) + len(numbers) - len(asked)) <= len(numbers):
            break
    if 2 * sum("unanswerable" in (grader.answer(attempt) or "").lower() for attempt in asked) > len(asked):
        return "not_self_contained"  # It is what the teacher is told to answer if a given is missing.
    agreeing = most_on_another_answer(asked, grader)
    return (
        "other_answer" if agreeing >= min(2, len(numbers)) and 2 * agreeing > len(asked) else "no_agreement"
    )


def narrowed(problem: Problem) -> Problem:
    """The problem with its limits within 1% of its gold, lest a teacher's tolerance hide a wrong gold."""
    gold = parse_number(problem.answer.partition(" ")[0])
    if gold is None or not (problem.lower and problem.upper):
        return problem
    margin = abs(gold) / 100
    lower, upper = max(Fraction(problem.lower), gold - margin), min(Fraction(problem.upper), gold + margin)
    return dataclasses.replace(problem, lower=str(lower), upper=str(upper))


def has_fixed_options(problem: Problem) -> bool:
    """Whether its options refer to positions, so that the gold cannot move away from a favourite letter."""
    return bool(problem.options) and shuffled(problem, np.random.default_rng(0)) is problem


def _shown(problem: Problem, number: int) -> Problem:
    """The problem as the solver sees it for one response: no solution or notes, and options shuffled.

    The gold moves on by one place with each `number`.
    """
    bare = dataclasses.replace(problem, solution="", notes={})
    if not bare.options or has_fixed_options(bare):
        return bare
    seed = int(problem.id, 16)
    mixed = shuffled(bare, np.random.default_rng([seed, number]))
    options, place = list(mixed.options), (seed + number) % len(mixed.options)
    options.insert(place, options.pop(LETTERS.index(mixed.answer)))
    return dataclasses.replace(mixed, options=tuple(options), answer=LETTERS[place])


def most_on_another_answer(attempts: Sequence[Attempt], grader: Grader) -> int:
    """The largest number of responses that agree on one answer other than the gold."""
    verdicts = grader(attempts)
    wrong = [x for x, verdict in zip(attempts, verdicts, strict=True) if verdict in (WRONG, WRONG_UNIT)]
    votes: Sequence[str | int | None] = (
        [_chosen(attempt, grader) for attempt in wrong]
        if attempts[0].problem.options
        else grader.votes(wrong)
    )
    return max(collections.Counter(vote for vote in votes if vote is not None).values(), default=0)


def _chosen(attempt: Attempt, grader: Grader) -> str | None:
    """The text of the option that a response picks, since its letter differs from one order to the next."""
    for letter, option in zip(LETTERS, attempt.problem.options, strict=False):
        if grader([attempt._replace(problem=dataclasses.replace(attempt.problem, answer=letter))])[0].correct:
            return option
    return None
