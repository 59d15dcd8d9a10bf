"""The expander, which grows every tree: a little at each step of training, or to the end before it.

It chooses the nodes to split, has them decomposed and checked on background threads, and hands each result
to `admission.decide_admission`. docs/method.md gives its rules, with examples.
"""

import collections
import concurrent.futures
import dataclasses
import itertools
import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np

from tdgrok.config import Config
from tdgrok.data.choices import posed
from tdgrok.data.problem import Problem
from tdgrok.decompose.checked import CheckedDecomposer, Expansion
from tdgrok.decompose.proposal import DECOMPOSER_FAILED, Failed, OverBudget, Unavailable
from tdgrok.errors import Outage, UserError
from tdgrok.rl.rollouts import Group
from tdgrok.seeds import Purpose, generator
from tdgrok.tree.admission import decide_admission
from tdgrok.tree.curriculum import Curriculum
from tdgrok.tree.forest import Entry, Forest
from tdgrok.tree.schedule import Job, Schedule
from tdgrok.user_code import AFTER_MENDING
from tdgrok.verify.grader import Attempt
from tdgrok.verify.verdict import CUT_OFF

_log = logging.getLogger(__name__)

_MAX_JOBS = 4096  # Pending at one time. In a long outage, further nodes are noticed when they are next drawn.
_ROOTS_AHEAD = 4  # Roots that a step splits without waiting for them to fail, for each of its prompts.
_FAILURE_CHARACTERS = 8000  # Of a failed response. A checkpoint holds those of each pending job.

# Starts a progress bar, from a title and a total. Call the result with each further number of nodes done.
ShowProgress = Callable[[str, int], Callable[[int], None]]


def no_progress(title: str, total: int) -> Callable[[int], None]:
    """A ShowProgress that shows nothing."""
    return lambda more: None


def _stop(error: Unavailable) -> None:
    """Ends the work with one line, for a caller whose trees must be whole."""
    if isinstance(error, Failed):
        raise UserError(f"{error}; mend it, or have it return None for what it cannot split") from None
    raise (UserError if isinstance(error, OverBudget) else Outage)(
        f"{str(error).rstrip('.')}. The trees must be whole; trying again goes on from the replies that "
        "are cached"
    ) from None


class Expander:
    """Grows a forest with a decomposer.

    During training, each step calls `notice` and then `admit`. A split that is requested at step s enters the
    forest at step s + `tree.lag`, however early it was ready. Before training, `grow_to_end` does it all.

    Args:
      replay: On a resume, the log's entries after the checkpoint.

    Attributes:
      schedule: The requests that are pending during training.
    """

    def __init__(
        self, config: Config, forest: Forest, decomposer: CheckedDecomposer, replay: Sequence[Entry] = ()
    ) -> None:
        self._config, self._tree, self._forest, self._decomposer = config, config.tree, forest, decomposer
        self._workers = decomposer.workers()
        # The built-in rules take next to no time, so they are always waited for, and no clock shapes the run.
        patient = dataclasses.replace(config.tree, wait=threading.TIMEOUT_MAX, wait_share=1)
        self.schedule = Schedule(
            patient if decomposer.free else config.tree,
            lambda job: self._workers.submit(self._work, job),
            replay,
        )
        self._warned: set[int] = set()
        self._roots_ahead: dict[int, Iterator[int]] = {}  # By source, in the order in which they are split.

    def notice(self, groups: Sequence[Group], step: int, curriculum: Curriculum) -> None:
        """Flags the zero-reward nodes among a step's groups, and requests their splits or their rechecks."""
        forest, due = self._forest, self._due(step)
        zero_reward = forest.zero_reward([group.node for group in groups], self._tree.patience)
        for group in itertools.compress(groups, zero_reward):
            node, is_subproblem = group.node, group.node >= forest.roots
            if is_subproblem and forest.never_solved(node):
                forest.flag(node, "no_easier", step)
            if node in self.schedule.jobs or len(self.schedule.jobs) >= _MAX_JOBS:
                continue
            if not forest.has_flag(node, "suspect") and (answer := self._agreed_answer(group)):
                forest.flag(node, "suspect", step, answer=answer)
                # A root is not checked again: its gold is the user's, and a hard root defeats a teacher too.
                if self._decomposer.teacher and is_subproblem:
                    self._request("recheck", node, due)
                    continue
            if self._may_expand(node) and not forest.fails_by_length_limit(node):
                self._request("expand", node, due, failures(group, self._config.teacher.failures))
        if self._decomposer.free:
            self._split_roots_ahead(step, curriculum)

    def admit(self, step: int, curriculum: Curriculum) -> None:
        """Adds the work that is due to the forest, and requests the splits of the new subproblems."""
        forest, embedded, taught = self._forest, self._config.teacher.embedded, []
        if embedded and self._due(step) == step:
            began = time.monotonic()
            self._workers.work()
            self.schedule.waited += time.monotonic() - began
        deeper = False
        for entry in self.schedule.ready(step, lambda job, result: self._entry(job, result, step)):
            forest.apply(entry)
            for problem in map(Problem.from_json, entry.get("admitted", ())):
                if not (
                    self._may_expand(node := forest.number[problem.id])
                    and self._splits_ahead(node, curriculum)
                ):
                    continue
                if embedded and self._decomposer.uses_teacher_for(problem):
                    taught.append(node)
                else:
                    deeper = embedded or self._decomposer.free
                    self._request("expand", node, step if deeper else self._due(step))
        if deeper:
            self.admit(step, curriculum)  # The next depth, so that a tree that costs nothing enters whole.
        for node in filter(self._may_expand, taught):
            self._request("expand", node, self._due(step + 1))

    def grow_to_end(
        self,
        show_progress: ShowProgress = no_progress,
        choose: Callable[[list[int], int], list[int]] = lambda nodes, depth: nodes,
        split: Callable[[Problem], Expansion] | None = None,
        known: Mapping[str, Expansion] | None = None,
        on_unavailable: Callable[[Unavailable], None] = _stop,
    ) -> None:
        """Splits every node that is not split yet, down to `tree.max_depth`.

        It goes a depth at a time, so that `tree.max_nodes` cuts all trees at much the same depth. Results are
        admitted in the order of the nodes, so timing does not change the trees.

        Args:
          choose: Given the nodes of one depth and that depth, picks those to split.
          split: Is called in the decomposer's place, on the background threads.
          known: Expansions from earlier work, by problem id. They are admitted without being made again.
          on_unavailable: Is called for each node that cannot be split for now. By default that is an error.
        """
        forest, retired, known = self._forest, self._forest.retired(), known or {}
        for depth in range(self._tree.max_depth):
            if not (at_depth := np.flatnonzero(forest.counts["depth"] == depth).tolist()):
                break
            if not (nodes := [node for node in at_depth if self._may_expand(node) and node not in retired]):
                continue
            nodes = choose(nodes, depth)
            count = show_progress(
                f"depth {depth}: decomposing", sum(forest.problems[x].id not in known for x in nodes)
            )
            for node, done in self._split_in_order(nodes, split or self._decomposer, known, count):
                try:
                    forest.apply(decide_admission(forest, node, done.result(), 0, self._tree.max_nodes))
                except Unavailable as error:
                    on_unavailable(error)

    def close(self) -> None:
        """Drops the work that has not begun."""
        self._workers.close()

    # Which nodes are split.

    @property
    def _room(self) -> int:
        return self._tree.max_nodes - self._forest.subproblems

    def _may_expand(self, node: int) -> bool:
        counts = self._forest.counts[node]
        begun = counts["expanded"] or node in self.schedule.jobs
        return not begun and counts["depth"] < self._tree.max_depth and self._room > 0

    def _splits_ahead(self, node: int, curriculum: Curriculum) -> bool:
        """Whether to split a new subproblem before the policy has tried it. Without a teacher, always.

        A teacher is paid only if the subproblem's depth has a success rate under 1 / `grpo.group_size`.
        While that rate is not known, it is paid only at depth 1.
        """
        level, depth = curriculum.level_of(node), self._forest.counts["depth"][node]
        if not (depth and self._decomposer.uses_teacher_for(self._forest.problems[node])):
            return bool(depth)
        return level.solves_under_one_in(self._config.grpo.group_size) if level.is_measured else depth == 1

    def _split_roots_ahead(self, step: int, curriculum: Curriculum) -> None:
        """Splits some unsolved roots at once, while the roots' success rate is under 1 / `tree.patience`."""
        forest, mix = self._forest, curriculum.mix
        for place, (source, draws) in enumerate(zip(mix.sources, mix.draws(step), strict=True)):
            level = curriculum.levels[place][0]
            hard = level.is_measured and level.solves_under_one_in(self._tree.patience)
            if not (hard and forest.most_others_finish() and len(self.schedule.jobs) < _MAX_JOBS):
                continue
            if place not in self._roots_ahead:
                # A root that is passed over would be so again, so a resume may begin again at the first.
                rng = generator(self._config.seed, Purpose.AHEAD, *source.stream)
                self._roots_ahead[place] = iter(rng.permutation(source.roots).tolist())
            roots = (x for x in self._roots_ahead[place] if forest.never_solved(x) and x not in forest.failed)
            for root in itertools.islice(filter(self._may_expand, roots), _ROOTS_AHEAD * len(draws)):
                self._request("expand", root, step + self._tree.lag)

    def _agreed_answer(self, group: Group) -> str | None:
        """The wrong answer that `tree.agreement` of a group gives. None if even a guess was right of late."""
        if self._forest.counts["lucky_guesses"][group.node]:
            return None
        grader, pairs = self._decomposer.grader, zip(group.responses, group.verdicts, strict=True)
        attempts = [Attempt(response, group.posed, verdict != CUT_OFF) for response, verdict in pairs]
        answers = list(map(grader.answer, attempts))
        if len(set(answers)) == len(answers):  # This saves comparing them as mathematics, which is slower.
            return None
        votes = collections.Counter(vote for vote in grader.votes(attempts) if vote is not None)
        needed = self._tree.agreement * len(answers)
        return next((answers[vote] for vote, count in votes.items() if count >= needed), None)

    # The work in the background.

    def _due(self, step: int) -> int:
        """The step at which to admit the work that is requested in this one.

        An embedded teacher takes its turn at each multiple of `tree.lag`, and then does all that is pending.
        So no work is half done at a checkpoint, and each reply comes from the weights of a known step.
        """
        lag = self._tree.lag
        return step + (-step % max(lag, 1) if self._config.teacher.embedded else lag)

    def _request(self, kind: str, node: int, due: int, shown: Sequence[str] = ()) -> None:
        self.schedule.add(Job(node, self._forest.problems[node].id, kind, due, list(shown)))

    def _work(self, job: Job) -> Any:
        """Does a job. It runs on another thread, so of the forest it reads only a problem, which is fixed."""
        problem = self._forest.problems[job.node]
        if job.kind == "recheck":
            return self._decomposer.recheck(problem)
        try:
            return self._decomposer(problem, job.failures)
        except Failed as error:  # It is not retried after a pause, since a resume could not repeat that.
            if job.node not in self._warned:
                self._warned.add(job.node)
                again = "it is asked again when the policy next fails that node"
                _log.warning("%s; %s. If it has a bug: %s", error, again, AFTER_MENDING)
            return Expansion(declined=DECOMPOSER_FAILED)

    def _entry(self, job: Job, result: Any, step: int) -> Entry:
        """The log's entry for what `_work` gave."""
        if job.kind == "recheck":
            return {"event": "recheck", "step": step, "parent": job.id, "confirmed": result}
        return decide_admission(self._forest, job.node, result, step, self._tree.max_nodes)

    def _split_in_order(
        self,
        nodes: Sequence[int],
        split: Callable[[Problem], Expansion],
        known: Mapping[str, Expansion],
        count: Callable[[int], None],
    ) -> Iterator[tuple[int, Future[Expansion]]]:
        """Each node with its finished split, in order, while the forest has room. The threads work ahead."""
        left, started = collections.deque(nodes), collections.deque[tuple[int, Future[Expansion]]]()
        finished = queue.SimpleQueue[object]()
        while (left or started) and self._room > 0:
            while left and len(started) < self._room:  # Buy few splits that the forest has no room for.
                problem = self._forest.problems[node := left.popleft()]
                if problem.id in known:
                    (future := Future[Expansion]()).set_result(known[problem.id])
                else:
                    (future := self._workers.submit(split, problem)).add_done_callback(finished.put)
                started.append((node, future))
            while not (started[0][1].done() and finished.empty()):
                self._workers.work(lambda: not finished.empty())
                finished.get()
                count(1)
            yield started.popleft()
        # What has begun is paid for, and `split` may keep it for another pass.
        concurrent.futures.wait([future for _, future in reversed(started) if not future.cancel()])


def failures(group: Group, count: int) -> list[str]:
    """Up to `count` distinct failed responses of a group, to show to a decomposer.

    Finished ones come before those that were cut off. A long one keeps only its start and its end.
    """
    pairs = sorted(zip(group.responses, group.verdicts, strict=True), key=lambda pair: pair[1] == CUT_OFF)
    texts = list(dict.fromkeys(text for text, verdict in pairs if verdict.correct is False))[:count]
    half = _FAILURE_CHARACTERS // 2
    texts = [text if len(text) <= 2 * half else f"{text[:half]} [...] {text[-half:]}" for text in texts]
    # The letters in a response refer to the order in which the options were shown.
    options = posed(dataclasses.replace(group.posed, question="The options were shown as:"))
    return [f"{options}\n\n{text}" if group.posed.options else text for text in texts]
