"""What a decomposer is, and what it returns."""

import dataclasses
from collections.abc import Callable, Sequence

from tdgrok.problems.problem import Problem


@dataclasses.dataclass(frozen=True)
class Proposal:
    """A subproblem that has yet to pass the checks.

    Attributes:
      problem: The subproblem.
      calculation: Arithmetic that must come to the gold. None if the gold is correct by construction.
      added: The parts of the question that the decomposer wrote, where the gold must not stand. The rest is
        the root's own text, in which an equal number is another quantity. None means the whole question.
      reading: Whether it asks to read a value from the text, and so may state its gold.
    """

    problem: Problem
    calculation: str | None = None
    added: str | None = None
    reading: bool = False


class NotDecomposable(Exception):
    """A decomposer cannot split this problem. The message is a short snake_case reason, which is counted."""


# Returns a problem's direct subproblems, the same each time, or raises NotDecomposable.
Decomposer = Callable[[Problem], Sequence[Proposal]]
