"""The `columns` decomposer: splits a long addition in two, by columns."""

from tdgrok.decompose.proposal import NotDecomposable, Proposal
from tdgrok.problems.addition import addition_problem, operands
from tdgrok.problems.problem import Problem


def decompose(problem: Problem) -> list[Proposal]:
    """The sums of the lower and of the upper half of the columns that are in use.

    Each half stays in its place, with zeros around it, so all prompts have one width.
    """
    pair = operands(problem)
    if pair is None:
        raise NotDecomposable("not_an_addition")
    used = [column for column, digits in enumerate(zip(*pair, strict=True)) if any(digits)]
    if len(used) < 2:
        raise NotDecomposable("single_column")
    middle = len(used) // 2
    return [
        Proposal(
            addition_problem(*([d * (column in half) for column, d in enumerate(digits)] for digits in pair))
        )
        for half in (used[:middle], used[middle:])
    ]
