"""A config's decomposer together with its checks: a problem goes in, and checked proposals come out."""

import collections
import contextlib
import functools
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from tdgrok.config import Config
from tdgrok.data.problem import Problem
from tdgrok.decompose.background import Background, Rounds, side_by_side
from tdgrok.decompose.checks import Checks
from tdgrok.decompose.proposal import (
    DECOMPOSER_FAILED,
    Decomposer,
    Mended,
    NotDecomposable,
    Proposal,
    Unavailable,
)
from tdgrok.decompose.registry import NAMES, make_decomposer, named
from tdgrok.decompose.stored import Stored
from tdgrok.decompose.teacher.chat import BatchModel
from tdgrok.decompose.teacher.senders import BatchClient
from tdgrok.decompose.teacher.teacher import Teacher
from tdgrok.errors import UserError, first_line
from tdgrok.verify.grader import Grader

_log = logging.getLogger(__name__)

_THREADS = 4  # With no teacher the work is Python's own, so more threads would only take turns.


class CheckedProposal(NamedTuple):
    """A proposed subproblem, and what the checks made of it.

    Attributes:
      reason: Why it is rejected. None if it has passed.
      flags: Any that a journal of version 1 gave it.
      where: Its file and row, if a user has edited it.
    """

    problem: Problem
    reason: str | None
    flags: Sequence[str] = ()
    where: str = ""


class Expansion(NamedTuple):
    """What came of decomposing one problem: its checked proposals, or the reason why it was declined.

    Attributes:
      disputed: Whether the teacher holds the problem's own gold to be wrong.
    """

    proposals: Sequence[CheckedProposal] = ()
    declined: str = ""
    disputed: bool = False


class CheckedDecomposer:
    """The decomposers of `tree.decomposer`, the checks, and any teacher. Any thread may call it.

    Making one raises UserError for a wrong name or file. It indexes no problems and touches neither the
    network nor the workdir, so it is also the way to try a config out. Close it, or use it in a `with`.

    Args:
      count_tokens: Gives the length of a problem's whole prompt.
      held_out: The evaluation problems, which no subproblem may repeat.
      ledger: The workdir's record of the teacher's tokens. By default none is kept.
      training, model: Whether it serves a training run, and what runs an embedded teacher. See `Teacher`.

    Attributes:
      propose: The chain of decomposers, without the checks.
      teacher: There is one if `teacher.url` or `.model` is set. Even in no chain, it checks suspects again.
      threads: How many problems to decompose at a time.
      free: Whether only built-in rules are used, which take next to no time and are never unavailable.
    """

    def __init__(
        self,
        config: Config,
        count_tokens: Callable[[Problem], int],
        held_out: Iterable[Problem] = (),
        ledger: Path = Path(os.devnull),
        training: bool = False,
        model: BatchModel | None = None,
    ) -> None:
        self._config, self._count_tokens, self._held_out = config, count_tokens, held_out
        self._names, self._closing = named(config.tree), contextlib.ExitStack()
        self.grader, self.teacher = Grader(config.verify), None
        if config.teacher.url or config.teacher.model or "teacher" in self._names:
            self.teacher = Teacher(config.teacher, self.grader, ledger, training, model)
            self._closing.callback(self.teacher.close)
        self._stored = Stored(config.tree.stored, config.tree.max_depth) if config.tree.stored else None
        by_teacher = self.teacher.decompose if self.teacher else None
        self.propose = make_decomposer(config.tree, by_teacher, self._stored, self._closing)
        self.threads = config.teacher.concurrency if self.teacher else _THREADS
        self._has_user_code = not set(self._names).issubset(NAMES)
        self.free = not (self.teacher or self._has_user_code)

    @functools.cached_property
    def checks(self) -> Checks:
        """What a proposal must pass. Making them indexes the evaluation problems."""
        # A training root may share a subproblem with a held-out one, so their stored trees are held out too.
        held_out = self._stored.whole_trees(self._held_out) if self._stored else self._held_out
        config, solve = self._config, self.teacher.solve if self.teacher else None
        limit = config.sampler.max_prompt_tokens
        return Checks(self._count_tokens, limit, held_out, self.grader, solve, config.teacher.solutions)

    def start(self, resuming: bool) -> None:
        """Gets ready to work. Raises UserError if the teacher's URL, key or model name is wrong.

        Args:
          resuming: Whether to go on, with a warning, if the teacher's server is down.
        """
        _ = self.checks  # Otherwise each thread might make its own.
        if self.teacher:
            self.teacher.check(lenient=resuming)

    def __call__(self, problem: Problem, failures: Sequence[str] = ()) -> Expansion:
        """Decomposes a problem, given some failed responses. Raises Unavailable if it cannot for now."""
        expansion = expand(problem, failures, self.propose, self.checks)
        return expansion._replace(disputed=bool(self.teacher and problem.id in self.teacher.disputed))

    def workers(self) -> Background | Rounds:
        """What must make the calls to it, and to `recheck`. Close it when done."""
        if self._config.teacher.embedded and self.teacher and isinstance(self.teacher.client, BatchClient):
            return Rounds(self.teacher.client.serve, self.teacher.client.room)
        return Background(self.threads)

    def recheck(self, problem: Problem) -> bool | None:
        """Whether the teacher's fresh solutions reach a problem's gold. None if they cannot tell."""
        try:
            return self.checks.confirms(problem)
        except Unavailable:
            raise
        except Exception as error:  # One odd problem must not end a run.
            cause = f"{type(error).__name__}: {first_line(error)}"
            _log.warning("checking %s again failed: %s", problem.id, cause)
            return None

    def uses_teacher_for(self, subproblem: Problem) -> bool:
        """Whether decomposing this subproblem may spend the teacher's tokens."""
        return "teacher" in self._names or bool(subproblem.notes.get("teacher"))

    def why_no_split(self, roots: Iterable[Problem]) -> str | None:
        """None if some root has a subproblem that passes the checks. Otherwise why not, and what to change.

        A teacher and a user's function are taken on trust: they may be slow, cost money or need failures.
        """
        if self._has_user_code:
            return None
        teacher = self.teacher if {"teacher", "auto"}.intersection(self._names) else None
        reasons = collections.Counter[str]()
        for root in roots:
            if teacher and teacher.takes(root):
                return None
            try:
                for proposal in self.propose(root, []):
                    if not (reason := self.checks.rejection(proposal, root)):
                        return None
                    reasons[reason] += 1
            except NotDecomposable as declined:
                reasons[str(declined)] += 1
            except Unavailable:
                return None
            except Exception:  # `expand` warns of it, if the run gets that far.
                reasons[DECOMPOSER_FAILED] += 1
        tree, commonest = self._config.tree, max(reasons, key=reasons.__getitem__, default="no_roots")
        advice = "give worked solutions in a solution column, or a stronger model as teacher.model"
        if commonest == "too_long":
            advice = "raise sampler.max_prompt_tokens"
        elif "auto" not in self._names:
            advice = f"set tree.decomposer=auto, and {advice}"
        stored = f" with tree.stored={tree.stored}" if tree.stored else ""
        return (
            f"tree.decomposer={tree.decomposer}{stored} can split no problem of data.train "
            f"(mostly {commonest}); {advice}"
        )

    def require_splits(self, roots: Iterable[Problem]) -> None:
        """Raises UserError if none of these roots can be split."""
        if why := self.why_no_split(roots):
            raise UserError(f"{why}, or train without trees by method=grpo")

    def metrics(self) -> dict[str, int]:
        """The teacher's counts, if there is one."""
        return self.teacher.metrics() if self.teacher else {}

    def close(self) -> None:
        """Gives up the work that is still under way."""
        self._closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def expand(problem: Problem, failures: Sequence[str], propose: Decomposer, checks: Checks) -> Expansion:
    """Has `propose` decompose a problem, and checks each proposal. Raises Unavailable if either does."""

    def check(proposal: Proposal) -> CheckedProposal:
        reason = checks.rejection(proposal, problem, [x.problem for x in proposals])
        where = proposal.where if isinstance(proposal, Mended) else ""
        return CheckedProposal(proposal.problem, reason, where=where)

    try:
        proposals = propose(problem, failures)
        # The check of a claimed gold waits for the teacher's solutions, so those checks run side by side.
        first = [x for x in proposals if not x.spare]
        checked = side_by_side(check, first) if any(x.claimed for x in first) else list(map(check, first))
        if all(x.reason for x in checked):
            checked += [check(x) for x in proposals if x.spare]
        return Expansion(checked)
    except NotDecomposable as reason:
        return Expansion(declined=str(reason))
    except Unavailable:
        raise
    except Exception as error:  # One odd problem must not end a run.
        cause = f"{type(error).__name__}: {first_line(error)}"
        _log.warning("the decomposer failed on %s: %s", problem.id, cause)
        return Expansion(declined=DECOMPOSER_FAILED)
