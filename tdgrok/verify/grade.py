"""Grades a response against a problem's gold."""

from typing import NamedTuple

from tdgrok.problems.problem import Problem
from tdgrok.verify.extract import extract
from tdgrok.verify.verifiers import VERIFIERS


class Verdict(NamedTuple):
    """Whether a response is correct, and why. None means that the verifier failed, which is no evidence."""

    correct: bool | None
    reason: str


CUT_OFF = Verdict(False, "cut_off")
FAILED = Verdict(None, "verifier_failed")


def verifiable(problem: Problem) -> bool:
    """Whether the problem's kind has a verifier, and that verifier can read its gold."""
    return problem.kind in VERIFIERS and VERIFIERS[problem.kind](problem.answer, problem) is not None


def grade(response: str, problem: Problem, *, finished: bool = True) -> Verdict:
    """Grades one response. One that was cut off is wrong whatever it ends on, so that luck does not pay."""
    if not finished:
        return CUT_OFF
    answers, reason, restated = extract(response)
    if not answers:
        return Verdict(False, reason)
    try:
        read = VERIFIERS[problem.kind]
        gold, values = read(problem.answer, problem), {read(answer, problem) for answer in answers}
        values |= {read(restated, problem)} - {None}
    except Exception:  # One bad response must not end a run; the metrics count these.
        return FAILED
    if gold is None:
        return FAILED
    if len(values) > 1:
        return Verdict(False, "hedged")
    if values == {None}:
        return Verdict(False, "no_answer")
    return Verdict(True, "correct") if values == {gold} else Verdict(False, "wrong")
