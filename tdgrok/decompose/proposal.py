"""The interface of a decomposer: the proposals that it returns, and the exceptions by which it gives none."""

import dataclasses
from collections.abc import Callable, Sequence

from tdgrok.data.problem import Problem

# The one reason for declining a problem after which it may be tried again.
DECOMPOSER_FAILED = "decomposer_failed"


@dataclasses.dataclass(frozen=True)
class Proposal:
    """A subproblem that has yet to pass the checks.

    Attributes:
      problem: The subproblem.
      calculation: Arithmetic that must come to the gold. None if the gold is correct by construction.
      added: The parts of the question that the decomposer wrote, where the gold must not stand. The rest is
        the root's own text, in which an equal number is another quantity. None means the whole question.
      reading: Whether it asks to read a value from the text, and so may state its gold.
      claimed: Whether the gold is only a model's claim, which a vote of solutions must confirm.
      free_form: Whether it comes from outside tdgrok, and so is read as prose whatever notes it has.
      spare: Whether it is a fall-back, used only if the checks reject all the others.
      flaw: The reason to reject it that the teacher's review has found, if any.
    """

    problem: Problem
    calculation: str | None = None
    added: str | None = None
    reading: bool = False
    claimed: bool = False
    free_form: bool = False
    spare: bool = False
    flaw: str = ""


@dataclasses.dataclass(frozen=True)
class Mended(Proposal):
    """A proposal that a user edited in, or added to, trees that tdgrok wrote. `where` names its row."""

    where: str = ""


class NotDecomposable(Exception):
    """A decomposer cannot split this problem. The message is a short snake_case reason, which is counted."""


class Unavailable(Exception):
    """A decomposer cannot answer for now, and may be asked again. The message is for the user."""


class OverBudget(Unavailable):
    """The teacher's budget is spent. The work waits for a run that has more."""


class Failed(Unavailable):
    """A user's own function has raised, exited or hung."""


# Takes a problem and some of the policy's failed responses to it. Returns the problem's direct subproblems,
# the same each time, or raises NotDecomposable or Unavailable.
Decomposer = Callable[[Problem, Sequence[str]], Sequence[Proposal]]

# `solver(problem, n)` is the nth independent response to the question and its options, the same each time.
# It is empty if the solver failed to finish. May raise Unavailable.
Solver = Callable[[Problem, int], str]
