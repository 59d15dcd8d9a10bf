"""The `solution` decomposer: poses the steps of a worked solution as questions of their own.

A subproblem asks for one step, and states some earlier results as facts. Its own subproblems ask for the
results that its last step needs, and for that last step with those results stated.
"""

import dataclasses
import re
from collections.abc import Callable, Mapping, Set
from typing import Any

from tdgrok.decompose.proposal import NotDecomposable, Proposal
from tdgrok.decompose.prose import stated
from tdgrok.decompose.steps import Step, read_steps
from tdgrok.decompose.story import split_question
from tdgrok.decompose.wording import BLANK
from tdgrok.problems.problem import Problem

NOTES_VERSION = 1


@dataclasses.dataclass(frozen=True)
class _Task:
    """Work out step `target` of a story, with the results of the steps in `given` stated."""

    story: str
    steps: Mapping[int, Step]
    target: int
    given: Set[int] = frozenset()

    def work(self) -> list[int]:
        """The steps that a solver has to take, in order."""
        wanted = {self.target}
        for index in sorted(self.steps, reverse=True):
            if index in wanted:
                wanted.update(need for need in self.steps[index].needs if need not in self.given)
        return sorted(wanted)

    def nearest(self, usable: Callable[[Step], object]) -> list[int]:
        """The steps of the work that the target needs. One that is not usable gives way to its own needs."""
        wanted, found = set(self.steps[self.target].needs), []
        for index in reversed(self.work()[:-1]):
            if index in wanted and usable(self.steps[index]):
                found.append(index)
            elif index in wanted:
                wanted.update(self.steps[index].needs)
        return found[::-1]

    def split(self, asked: list[int], told: list[int]) -> list["_Task"]:
        """A task for each step in `asked`, and this one with the results in `told` stated."""
        parts = [(index, self.steps[index].reveals) for index in asked]
        parts += [(self.target, told)] if told else []
        return [_Task(self.story, self.steps, target, {*self.given, *more}) for target, more in parts]


def decompose(problem: Problem) -> list[Proposal]:
    """The direct subproblems of a root with a worked solution, or of a subproblem made here.

    Each takes fewer steps than `problem`. With none, raises NotDecomposable: "single_step" for a leaf.
    """
    task = _from_notes(problem.notes) if "steps" in problem.notes else _from_root(problem)
    if len(task.work()) == 1:
        leaf = "steps" in problem.notes or len(task.steps) == 1
        raise NotDecomposable("single_step" if leaf else "steps_unconnected")
    asked = _with_revealed(task, task.nearest(lambda step: step.question))
    children = task.split(asked, task.nearest(lambda step: step.statement))
    rung = [index for index in asked[:-1] if task.steps[index].statement]
    if rung and not any(child.nearest(lambda step: step.question) for child in children):
        # Holding one result back leaves a rung between the leaves and the whole.
        children = task.split(rung, rung)
    if not children:
        raise NotDecomposable("no_clear_step")
    return [_proposal(child) for child in children]


def _with_revealed(task: _Task, asked: list[int]) -> list[int]:
    """Adds the steps that these questions give away, which would otherwise be asked nowhere."""
    wanted = set(asked)
    for index in reversed(task.work()):
        if index in wanted:
            wanted.update(task.steps[index].reveals)
    return [index for index in task.work() if index in wanted and task.steps[index].question]


def _from_root(problem: Problem) -> _Task:
    if not problem.solution:
        raise NotDecomposable("no_solution")
    if problem.kind != "math":
        raise NotDecomposable("not_math")
    story = split_question(problem.question)
    steps = read_steps(story, problem.solution, problem.answer)
    return _Task(story.text, dict(enumerate(steps)), len(steps) - 1)


def _from_notes(notes: Mapping[str, Any]) -> _Task:
    if notes.get("version") != NOTES_VERSION:
        raise NotDecomposable("unknown_notes_version")
    steps = {int(index): Step(**fields) for index, fields in notes["steps"].items()}
    return _Task(notes["story"], steps, max(steps), set(notes["given"]))


def _proposal(task: _Task) -> Proposal:
    work, target = task.work(), task.steps[task.target]
    given = sorted({need for index in work for need in task.steps[index].needs} - set(work))
    remarks = [remark for index in work for remark in task.steps[index].remarks]
    # A remark is not worth its length when the question holds its numbers.
    remarks = [remark for remark in remarks if not _covers(target, remark)]
    facts = [step.statement.replace(BLANK, step.result) for step in (task.steps[index] for index in given)]
    lines = list(dict.fromkeys([*remarks, *filter(None, facts)]))
    kept = {index: _fields(task.steps[index]) for index in work}
    for index in given:
        step = task.steps[index]
        kept[index] = _fields(Step(step.calculation, step.result, statement=step.statement))
    problem = Problem(
        question=" ".join([task.story, *lines, target.question]).strip(),
        answer=target.result,
        solution="\n".join(_worked(task.steps[index]) for index in work),
        notes={
            "version": NOTES_VERSION,
            "story": task.story,
            "steps": {str(index): kept[index] for index in sorted(kept)},
            "given": given,
        },
    )
    added = lines if target.closing else [*lines, target.question]
    return Proposal(problem, calculation=target.calculation, added=" ".join(added))


def _covers(target: Step, remark: str) -> bool:
    if numbers := stated(remark):
        return numbers <= stated(target.question)
    return remark.rstrip(".").rpartition(" ")[2] in target.question


def _fields(step: Step) -> dict[str, Any]:
    """The fields that are set, as JSON data."""
    return {name: value for name, value in vars(step).items() if value}


def _worked(step: Step) -> str:
    """A step as a line of a solution, with its calculator note."""
    note = f"<<{step.calculation}={step.result}>>{step.result}"
    return re.sub(rf"(\$?){BLANK}", rf"{step.calculation} = \g<1>{note}", step.statement or BLANK)
