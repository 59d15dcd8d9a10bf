"""Notices zero-reward nodes, has them decomposed and checked in the background, and admits what passes."""

import concurrent.futures
import logging
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tdgrok.config import TreeConfig
from tdgrok.decompose.checks import Checks, repeats_ancestor
from tdgrok.decompose.proposal import Decomposer, NotDecomposable
from tdgrok.errors import first_line
from tdgrok.problems.problem import Problem
from tdgrok.tree.forest import Entry, Forest

_log = logging.getLogger(__name__)

_THREADS = 4


class _Checked(NamedTuple):
    proposals: Sequence[tuple[Problem, str | None]] = ()  # Each with the reason to reject it, if any.
    declined: str = ""


class Expander:
    """Grows a forest. An expansion asked for at step s is admitted at s + `lag`, whenever it was ready.

    Args:
      replay: Log entries of steps that a resumed run is about to take again. They stand in for the clock
        and for the decomposer, so that the run repeats itself.
    """

    def __init__(
        self,
        config: TreeConfig,
        forest: Forest,
        decomposer: Decomposer,
        checks: Checks,
        replay: Iterable[Entry] = (),
    ) -> None:
        self._config, self._forest, self._decomposer, self._checks = config, forest, decomposer, checks
        self._replay = {(entry["step"], entry["parent"]): entry for entry in replay if "step" in entry}
        self._threads = concurrent.futures.ThreadPoolExecutor(_THREADS, "tdgrok-expander")
        self._pending: dict[int, tuple[int, concurrent.futures.Future[_Checked]]] = {}

    def notice(self, nodes: Iterable[int], step: int) -> None:
        """Asks for the expansion of those of these nodes that are zero-reward, and may be expanded."""
        for node in nodes:
            if node not in self._pending and self._wanted(node):
                self._ask(node, due=step + self._config.lag)

    def admit(self, step: int) -> None:
        """Admits the expansions that are due. Late ones get `wait` seconds in all, and are then deferred."""
        due = {node: future for node, (when, future) in self._pending.items() if when <= step}
        logged = {node: self._replay.pop((step, self._forest.problems[node].id), None) for node in due}
        concurrent.futures.wait([due[node] for node in due if not logged[node]], self._config.wait)
        for node, future in due.items():
            head = {"step": step, "parent": self._forest.problems[node].id}
            entry = logged[node] or (
                {"event": "expansion", **head, **self._sort(node, future.result())}
                if future.done()
                else {"event": "deferral", **head}
            )
            self._forest.apply(entry)
            if entry["event"] == "expansion":
                del self._pending[node]

    def state(self) -> list[list[int]]:
        """[node, due step] for each pending expansion."""
        return [[node, due] for node, (due, _) in self._pending.items()]

    def restore(self, state: Iterable[Sequence[int]]) -> None:
        """Asks again for the expansions that were pending."""
        for node, due in state:
            self._ask(node, due)

    def close(self) -> None:
        """Drops the work that has not begun."""
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _room(self) -> int:
        return self._config.max_nodes - (len(self._forest) - self._forest.roots)

    def _wanted(self, node: int) -> bool:
        counts = self._forest.counts[node]
        if counts["expanded"] or counts["depth"] >= self._config.max_depth or self._room() <= 0:
            return False
        if counts["dry_attempts"] < self._config.patience:
            return False
        return counts["dry_cut_off"] < counts["dry_attempts"] or self._most_others_finish(node)

    def _most_others_finish(self, node: int) -> bool:
        """If they do not, the length limit is at fault, and easier problems would not help."""
        counts = self._forest.counts
        others = counts["attempts"] > 0
        others[node] = False
        finish = 2 * counts["cut_off"][others] < counts["attempts"][others]
        return bool(2 * finish.sum() > others.sum())

    def _ask(self, node: int, due: int) -> None:
        self._pending[node] = (due, self._threads.submit(self._decompose, self._forest.problems[node]))

    def _decompose(self, problem: Problem) -> _Checked:
        """Runs in the background, and so must not touch the forest."""
        try:
            return _Checked([(x.problem, self._checks.rejection(x)) for x in self._decomposer(problem)])
        except NotDecomposable as reason:
            return _Checked(declined=str(reason))
        except Exception as error:  # One odd problem must not end a run.
            _log.warning(
                "the decomposer failed on %s: %s: %s", problem.id, type(error).__name__, first_line(error)
            )
            return _Checked(declined="decomposer_failed")

    def _sort(self, parent: int, checked: _Checked) -> Entry:
        """Applies the checks that depend on the forest as it now stands."""
        forest, room = self._forest, self._room()
        ancestors = [forest.problems[node] for node in forest.lineage(parent)]
        admitted: dict[str, Entry] = {}
        rejected = []
        for problem, reason in checked.proposals:
            new = problem.id not in forest.number
            if not reason and repeats_ancestor(problem, ancestors):
                reason = "repeats_ancestor"
            elif not reason and problem.id in admitted:
                reason = "repeats_sibling"
            elif not reason and new and room <= 0:
                reason = "over_budget"
            if reason:
                rejected.append({"problem": problem.to_json(), "reason": reason})
            else:
                admitted[problem.id] = problem.to_json()
                room -= new
        return {"admitted": list(admitted.values()), "rejected": rejected, "declined": checked.declined}
