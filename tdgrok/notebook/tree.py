"""`tdgrok.grow_tree`, and the Tree that a notebook shows: one problem with all its subproblems."""

import contextlib
import itertools
import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from tdgrok.config_dicts import freeze
from tdgrok.data.problem import Problem
from tdgrok.decompose.checked import CheckedDecomposer
from tdgrok.errors import UserError
from tdgrok.jsonl import Row
from tdgrok.model.locate import locate
from tdgrok.notebook.frames import NODE_COLUMNS, REJECTED_COLUMNS, frame
from tdgrok.report.logs import Refusals, clipped
from tdgrok.report.page import question_of, render
from tdgrok.report.plots import SCALE
from tdgrok.report.summary import one_line
from tdgrok.report.typeset import shown_gold, typeset
from tdgrok.run.inputs import read_tokenizer
from tdgrok.run.progress import Progress
from tdgrok.tree import files
from tdgrok.tree.expander import Expander, no_progress
from tdgrok.tree.forest import Forest

_MOST_LINES = 300


def grow_tree(problem: Problem, config: ConfigDict) -> "Tree":
    """Decomposes a problem down to `tree.max_depth`, with the config's decomposers and checks.

    Of the policy only the tokenizer is needed, unless it is the teacher. An embedded teacher is loaded for
    each call that its cache cannot answer, and `teacher.budget` holds for each call.

    Raises:
      UserError: For a mistake in the config, and for a teacher that does not answer.
    """
    if not isinstance(problem, Problem):
        raise UserError(f"grow_tree takes a Problem, not a {type(problem).__name__}; see load_problems")
    frozen = freeze(config)
    tokenizer, forest = read_tokenizer(frozen, locate(frozen.model.name)), Forest(frozen.tree.half_life)
    forest.plant([problem])
    model = None
    if frozen.teacher.embedded:
        from tdgrok.run.embedded import EmbeddedModel  # It imports JAX.

        model = EmbeddedModel(frozen)
    with (
        tempfile.TemporaryDirectory() as scratch,
        Progress(frozen) as progress,
        CheckedDecomposer(
            frozen, tokenizer.count, ledger=Path(scratch, "teacher.jsonl"), model=model
        ) as decomposer,
        contextlib.closing(Expander(frozen, forest, decomposer)) as expander,
    ):
        decomposer.start(resuming=False)
        expander.grow_to_end(progress.counter if decomposer.teacher else no_progress)  # The rest are quick.
    return Tree(problem.id, list(files.view_rows(forest)), Refusals.of(forest.unwritten))


class Tree:
    """A node and all below it, made by `grow_tree` or `Run.tree` alone. Jupyter draws it.

    Attributes:
      nodes: A row for each node, as in `forest.jsonl`. A parent comes before its subproblems.
      rejected: A row for each proposal that the checks rejected, with its `parent` and `reason`.
      problems: The nodes as Problems, in the same order.
    """

    def __init__(self, top: str, forest: Sequence[Row], refusals: Refusals) -> None:
        self._lines, self._declined = list(_walk(top, forest)), refusals.declined
        rows = {node["id"]: node for _, node in self._lines}
        self.nodes = frame(list(rows.values()), NODE_COLUMNS)
        self.rejected = frame([x for x in refusals.rejected if x["parent"] in rows], REJECTED_COLUMNS)
        fields = Problem.__dataclass_fields__
        self.problems = [Problem.from_json({k: x[k] for k in fields if k in x}) for x in rows.values()]

    def __repr__(self) -> str:
        def line(level: int, node: Row) -> str:
            parts = [clipped(question_of(node), 200), f"[{shown_gold(node)}]", self._note(node)]
            return "  " * level + one_line(" ".join(parts))

        return "\n".join([*itertools.starmap(line, self._lines[:_MOST_LINES]), *self._rest()])

    def _repr_html_(self) -> str:
        nodes = [
            {
                "level": level,
                "question": typeset(clipped(question_of(node), 2000)),
                "gold": typeset(shown_gold(node)),
                "note": self._note(node),
                "colour": node["attempts"] and SCALE[math.ceil(10 * node["successes"] / node["attempts"])],
            }
            for level, node in self._lines[:_MOST_LINES]
        ]
        return render("tree.html", nodes=nodes, rest=self._rest())

    def _note(self, node: Row) -> str:
        reasons = self.rejected.reason[self.rejected.parent == node["id"]].value_counts()
        notes = [f"{node['successes']}/{node['attempts']} correct"] * bool(node["attempts"])
        notes += [*node.get("flags", ()), *(f"{count} rejected as {x}" for x, count in reasons.items())]
        notes += [f"not decomposed: {self._declined[node['id']]}"] if node["id"] in self._declined else []
        return ", ".join(notes)

    def _rest(self) -> list[str]:
        more = len(self._lines) - _MOST_LINES
        return [f"and {more:,} more, which are in .nodes"] if more > 0 else []


def _walk(top: str, forest: Sequence[Row]) -> Iterator[tuple[int, Row]]:
    """Each node from `top` down, depth first, with its level. A shared node's subproblems come only once."""
    children: dict[str, list[Row]] = {}
    for node in forest:
        for parent in node["parents"]:
            children.setdefault(parent, []).append(node)
    waiting = [(0, node) for node in forest if node["id"] == top]
    while waiting:
        level, node = waiting.pop()
        yield level, node
        waiting += [(level + 1, child) for child in reversed(children.pop(node["id"], []))]
