"""The checks that a proposal must pass to enter the forest. `Checks.rejection` lists them in order.

A proposal that a built-in rule made gets the basic checks, which are in this file. A free-form one, which a
model or a user wrote, also gets those of golds.py, shortcuts.py and repeats.py. A teacher's must then pass
its review (teacher/review.py), and win a vote of solutions (voting.py). docs/checks.md has each rule.
"""

import re
from collections.abc import Callable, Iterable, Sequence

from tdgrok.data.dialects import gold_fails
from tdgrok.data.overlap import Overlap
from tdgrok.data.problem import Problem
from tdgrok.decompose.checks.golds import has_unusable_gold
from tdgrok.decompose.checks.repeats import Rewordings, rewords, shares_text, states_result
from tdgrok.decompose.checks.shortcuts import can_be_copied, gives_away, has_stock_gold, is_toss_up
from tdgrok.decompose.checks.voting import contradicts_solution, has_fixed_options, narrowed, vote
from tdgrok.decompose.numbers import calculate, fractions_in, numbers_in, parse_number
from tdgrok.decompose.proposal import Mended, Proposal, Solver
from tdgrok.decompose.remainder import is_hinted, unaided
from tdgrok.verify.grader import Grader

_POINTS_OUTSIDE = re.compile(
    r"\b(previous|preceding|earlier|original|parent|main|above) "
    r"(sub-?)?(problem|question|step|answer|result)\b"
    r"|\b(from|in|see) (step|part|sub-?problem) \(?(\d+|[a-d])\b"
    r"|\b(calculated|computed|found|shown|given|stated) (above|earlier|previously)\b",
    re.IGNORECASE,
)


class Checks:
    """The checks, with what they need to know of a run. Thread-safe.

    Args:
      count_tokens: The length of a problem's whole prompt.
      max_tokens: The longest prompt that the sampler takes.
      held_out: The evaluation problems.
      grader: Grades the solver's responses.
      solver: Gives the responses that vote on a claimed gold.
      solutions: The most responses in one vote.
    """

    def __init__(
        self,
        count_tokens: Callable[[Problem], int],
        max_tokens: int,
        held_out: Iterable[Problem] = (),
        grader: Grader | None = None,
        solver: Solver | None = None,
        solutions: int = 3,
    ) -> None:
        self._grader, self._solver, self._solutions = grader or Grader(), solver, solutions
        self._count_tokens = count_tokens
        self._max_tokens = max_tokens
        held_out = list(held_out)
        self.held_out, self._reworded = Overlap(held_out), Rewordings(held_out)

    def rejection(
        self, proposal: Proposal, parent: Problem | None = None, siblings: Sequence[Problem] = ()
    ) -> str | None:
        """The reason to reject a proposal, which is the first check that it fails. None if it passes all.

        Args:
          parent: The problem that was split. Those above it are left to `repeats_ancestor`.
          siblings: The problems that were proposed with it.

        Raises:
          Unavailable: If the solver is down during the vote.
        """
        problem, free_form = proposal.problem, _is_free_form(proposal)
        if not problem.question.strip() or _POINTS_OUTSIDE.search(_added(proposal)):
            return "not_self_contained"
        if not self._grader.verifiable(problem) or (free_form and has_unusable_gold(problem)):
            return "not_verifiable"
        if not (_calculation_holds(proposal) and _is_sound_hint(proposal, parent)):
            return "incorrect"
        # Whoever mends a gold need not write its solution again.
        if free_form and not isinstance(proposal, Mended) and contradicts_solution(problem, self._grader):
            return "contradicts_solution"
        if _states_answer(proposal):
            return "states_answer"
        if free_form and parent and _repeats_parent(problem, parent, siblings):
            return "repeats_ancestor"
        if self._repeats_evaluation(problem, free_form):
            return "repeats_evaluation"
        if self._count_tokens(problem) > self._max_tokens:
            return "too_long"
        if _is_guessable(proposal):
            return "guessable"
        if proposal.flaw or not proposal.claimed:
            return proposal.flaw or None
        if self._solver is None or has_fixed_options(problem):
            return "unconfirmed"
        return vote(narrowed(problem), range(self._solutions), self._solver, self._grader)

    def confirms(self, problem: Problem) -> bool | None:
        """Whether a second vote, of responses that the first did not use, confirms an admitted node's gold.

        None if it cannot tell: there is no solver, it did not finish, or the options cannot be shuffled.
        """
        if not (solver := self._solver) or has_fixed_options(problem):
            return None
        replies = []

        def solve(shown: Problem, number: int) -> str:
            replies.append(solver(shown, number))
            return replies[-1]

        reason = vote(problem, range(self._solutions, 2 * self._solutions), solve, self._grader)
        return None if reason == "no_agreement" and not all(replies) else reason is None

    def _repeats_evaluation(self, problem: Problem, free_form: bool) -> bool:
        if free_form:
            return bool(self.held_out.find(problem) or self._reworded.find(problem))
        # A hint would hide that its root is held out, or match another problem by chance.
        return bool(self.held_out.find(unaided(problem)))


def repeats_ancestor(
    problem: Problem, ancestors: Iterable[Problem], siblings: Sequence[Problem] = ()
) -> bool:
    """Whether a problem has the same question and givens as one above it, in the same words or in others.

    One that a rule built, or that keeps an ancestor's sentences, is compared by its wording alone.
    """
    return any(
        problem.wording == ancestor.wording
        or (
            not _has_rule_notes(problem)
            and _restates(problem, ancestor, siblings)
            and not shares_text(problem, ancestor)
        )
        for ancestor in ancestors
    )


def _repeats_parent(problem: Problem, parent: Problem, siblings: Sequence[Problem]) -> bool:
    return problem.wording == parent.wording or _restates(problem, parent, siblings)


def _restates(problem: Problem, ancestor: Problem, siblings: Sequence[Problem]) -> bool:
    return rewords(problem, ancestor) and not states_result(problem, ancestor, siblings)


def _is_free_form(proposal: Proposal) -> bool:
    """Whether a proposal is prose that a model or a user wrote, and not the work of a built-in rule."""
    problem = proposal.problem
    marks = proposal.added is not None or proposal.calculation is not None or _has_rule_notes(problem)
    by_rule = marks and not proposal.free_form
    return proposal.claimed or (not by_rule and any(map(str.isalpha, problem.question)))


def _has_rule_notes(problem: Problem) -> bool:
    """Whether a built-in rule left notes on a problem. A teacher leaves only `domain` and `teacher`."""
    return bool(problem.notes.keys() - {"domain", "teacher"})


def _added(proposal: Proposal) -> str:
    return proposal.problem.question if proposal.added is None else proposal.added


def _calculation_holds(proposal: Proposal) -> bool:
    if proposal.calculation is None:
        return True
    value = calculate(proposal.calculation)
    return value is not None and value == parse_number(proposal.problem.answer)


def _is_guessable(proposal: Proposal) -> bool:
    """Whether a guess or a copy would often be right. A gold of 0 or 1 counts only from a teacher.

    Teachers favour such golds. In anyone else's problems they are as rare as 2 or 3.
    """
    problem = proposal.problem
    shown = can_be_copied(problem) or (proposal.claimed and has_stock_gold(problem))
    return is_toss_up(problem) or (shown and not proposal.reading)


def _is_sound_hint(proposal: Proposal, parent: Problem | None) -> bool:
    """False for a hinted problem whose gold is a wrong label, or has since been mended in its root."""
    hinted = proposal.problem
    if not is_hinted(hinted) or isinstance(proposal, Mended):
        return True
    stale = parent and parent.answer != hinted.answer and unaided(parent).wording == unaided(hinted).wording
    return not (stale or gold_fails(hinted))


def _states_answer(proposal: Proposal) -> bool:
    problem = proposal.problem
    if proposal.reading or problem.kind == "choice":
        return False
    if _is_free_form(proposal):
        return gives_away(problem)
    if problem.kind == "math" and (gold := parse_number(problem.answer)) is not None:
        # "6/2" is a calculation for 3, but "2/3" is how a gold of 2/3 is written.
        fractions = fractions_in(_added(proposal)) if "/" in problem.answer else ()
        return abs(gold) in {*numbers_in(_added(proposal)), *fractions}
    return bool(re.search(rf"(?<!\w){re.escape(problem.answer)}(?!\w)", _added(proposal), re.IGNORECASE))
