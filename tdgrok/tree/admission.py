"""Admission: which of the proposals for a node enter the forest as its subproblems.

A proposal passes two sets of checks. Those that need only the proposal and its parent (decompose/checks/)
have run in the background. Those here depend on the forest, and so run at the moment of admission.
"""

import logging
from collections.abc import Container

from tdgrok.data.problem import Problem
from tdgrok.decompose.checked import Expansion
from tdgrok.decompose.checks import repeats_ancestor
from tdgrok.tree.forest import Entry, Forest

_log = logging.getLogger(__name__)


def decide_admission(forest: Forest, parent: int, expansion: Expansion, step: int, max_nodes: int) -> Entry:
    """The log's entry that admits or rejects each proposal. `Forest.apply` then adds the admitted ones."""
    ancestors = [forest.problems[node] for node in forest.lineage(parent)]
    siblings = [proposal.problem for proposal in expansion.proposals]

    def rejection(problem: Problem, admitted: Container[str], room: int) -> str | None:
        node = forest.number.get(problem.id)  # Another tree may have it already, and it then takes no room.
        if repeats_ancestor(problem, ancestors, siblings):
            return "repeats_ancestor"
        if node is not None and forest.has_flag(node, "retired"):
            return "retired"
        if problem.id in admitted:
            return "repeats_sibling"
        return "over_budget" if node is None and room <= 0 else None

    admitted, rejected, flagged = dict[str, Entry](), list[Entry](), dict[str, list[str]]()
    room = max_nodes - forest.subproblems
    for problem, reason, flags, where in expansion.proposals:
        if reason := reason or rejection(problem, admitted, room):
            rejected.append({"problem": problem.to_json(), "reason": reason})
            if where:
                _log.warning(
                    "%s: your edit is rejected as %s, with all below it; see docs/checks.md", where, reason
                )
            continue
        admitted[problem.id] = problem.to_json()
        room -= problem.id not in forest.number
        if flags:
            flagged[problem.id] = list(flags)
    if expansion.disputed:
        flagged[forest.problems[parent].id] = ["disputed"]
    entry = {
        "event": "expansion",
        "step": step,
        "parent": forest.problems[parent].id,
        "admitted": list(admitted.values()),
        "rejected": rejected,
        "declined": expansion.declined,
    }
    return entry | ({"flags": flagged} if flagged else {})
