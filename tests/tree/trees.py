"""Small forests of named nodes."""

import contextlib
import types

from tdgrok.config import Config
from tdgrok.data.problem import Problem
from tdgrok.decompose.checked import CheckedDecomposer
from tdgrok.decompose.checks import Checks
from tdgrok.tree.expander import Expander
from tdgrok.tree.forest import Forest
from tdgrok.verify.verdict import Verdict

RIGHT, WRONG = Verdict(True, "correct"), Verdict(False, "wrong")


def problem(name, options=()):
    return Problem(name, "A", "choice", options=options) if options else Problem(name, "12345")


def planted(*names, half_life=50.0, options=()):
    forest = Forest(half_life)
    forest.plant(problem(name, options) for name in names)
    return forest


def expand(forest, parent, *names):
    admitted = [problem(name).to_json() for name in names]
    entry = {
        "step": 0,
        "parent": forest.problems[parent].id,
        "admitted": admitted,
        "rejected": [],
        "declined": "",
    }
    forest.apply({"event": "expansion", **entry})
    return forest.children[parent]


def score(forest, node, right, wrong, step=1):
    forest.record([node], [[RIGHT] * right + [WRONG] * wrong], step)


def decomposer(propose=None, solver=None, names="columns"):
    """Prompts may have 20 characters, and "held out" is the evaluation problem."""
    made = CheckedDecomposer(Config(), lambda problem: len(problem.question))
    made.checks = Checks(lambda problem: len(problem.question), 20, [problem("held out")], solver=solver)
    made.propose, made.free = propose, names == "columns" and not solver
    made.teacher = solver and types.SimpleNamespace(disputed=set())
    made.uses_teacher_for = lambda problem: names == "teacher"
    return made


def grown_to_end(roots, config, count_tokens=lambda problem: 0):
    forest = Forest(1.0)
    forest.plant(roots)
    with contextlib.closing(Expander(config, forest, CheckedDecomposer(config, count_tokens))) as expander:
        expander.grow_to_end()
    return forest
