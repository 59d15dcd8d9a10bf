"""`tdgrok.build_trees`: runs the expander to the end, on the nodes that the base model fails."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from ml_collections import ConfigDict

from tdgrok import jsonl
from tdgrok.config import Config
from tdgrok.config_dicts import freeze, without_rows
from tdgrok.data.problem import Problem
from tdgrok.data.splits import Data, Named, fitting_prompts, split_data
from tdgrok.decompose.checked import CheckedDecomposer, Expansion
from tdgrok.decompose.proposal import Failed, OverBudget, Unavailable
from tdgrok.decompose.registry import named
from tdgrok.decompose.teacher.address import extra_fields
from tdgrok.decompose.teacher.chat import BatchModel
from tdgrok.model.locate import locate
from tdgrok.rl.rollouts import Group
from tdgrok.run.build_trees.journal import Journal
from tdgrok.run.build_trees.reported import ReportedProgress, noted_warnings
from tdgrok.run.hosts.environment import refuse_many
from tdgrok.run.inputs import read_data, read_tokenizer
from tdgrok.run.storage.workdir import locked
from tdgrok.seeds import Purpose
from tdgrok.tree import files
from tdgrok.tree.expander import Expander, ShowProgress
from tdgrok.tree.forest import Forest, warn_of_withheld
from tdgrok.tree.views import write_views

if TYPE_CHECKING:
    from tdgrok.run.prober import Prober

_log = logging.getLogger(__name__)

_PAUSES = (5.0, 30.0)  # Seconds before each further pass, while the decomposer is unavailable.
_GIVE_UP = 16  # A pass asks no more once so many splits in a row have failed, plus one for each thread.
_EARLY_GROUPS = 32  # The length limit is first judged after so many groups, and then after each depth.
_REMEDIES: dict[type, str] = {
    OverBudget: "with a higher teacher.budget",
    Failed: "once the function works, or returns None",
}


def build_trees(
    config: ConfigDict, workdir: str | os.PathLike[str], *, every_root: bool = False
) -> dict[str, Any]:
    """Decomposes the zero-reward roots of `data.train`, and writes the trees. The same call resumes.

    `workdir` gets `forest.jsonl`, `report.html`, three parquet views and their `manifest.json`. If the
    teacher stays down, its budget runs out or your own decomposer keeps failing, they hold what there is, and
    a warning says so.

    Args:
      config: From `load_config`, changed as needed.
      workdir: The folder for the trees, and for the work that a resume goes on from.
      every_root: Decompose every node, however long, with no probing. No policy is needed.

    Returns:
      `folder`; the counts `roots`, `probed` and `zero_reward` (both None with `every_root`), `proposals` and
      `admitted`; `rejected`, `declined` and `flagged`, by reason; `nodes`, a count for each depth;
      `unfinished`, the nodes that still wait for the teacher or for your own function; the `teacher`'s
      metrics; and the manifest's `views`.

    Raises:
      UserError: For a mistake in the config, the data, the model, the teacher's address or the workdir,
        if no root can be split, and if a file that it would write over has been edited.
    """
    refuse_many("tdgrok decompose")
    given = freeze(without_rows(config))
    named(given.tree)
    extra_fields(given.teacher)
    journal = Journal(workdir, given, every_root)
    with noted_warnings() as warnings:
        return _build(journal, every_root, warnings)


def _build(journal: Journal, every_root: bool, warnings: list[str]) -> dict[str, Any]:
    frozen = journal.frozen
    train, test = read_data(frozen)
    tokenizer = read_tokenizer(frozen, locate(frozen.model.name)) if journal.limited else None
    count = tokenizer.count if tokenizer else lambda problem: 0
    data = (
        _unsplit(frozen, train, count) if every_root and not test else split_data(frozen, train, test, count)
    )
    journal.check(hashes := data.hashes())
    if tokenizer and any(map(tokenizer.loses_text, data.roots[: 100 * (not every_root)])):
        _log.warning("the tokenizer of %s drops some characters of data.train", frozen.model.name)
    with contextlib.ExitStack() as stack:
        prober, model = _models(frozen, every_root)
        decomposer = CheckedDecomposer(frozen, count, data.barred, journal.ledger, model=model)
        stack.enter_context(decomposer)
        if not (resuming := journal.settings.exists()):
            decomposer.require_splits(data.roots)
        decomposer.start(resuming)
        stack.enter_context(locked(journal.path, f"workdir {journal.path} is in use by a live run"))
        journal.open(hashes)
        progress = stack.enter_context(ReportedProgress(frozen, journal, warnings))
        if data.held_out and not test:
            progress.say(
                f"{len(data.held_out):,} problems of data.train are held out for evaluation, as in training, "
                "and get no trees; set data.eval to keep them"
            )
        if journal.verdicts or journal.expansions:
            progress.say(
                f"resuming: {len(journal.verdicts):,} groups and {len(journal.expansions):,} expansions"
            )
        for pause in [*_PAUSES[: frozen.teacher.retries], None]:
            built = _Pass(journal, decomposer, prober, progress.counter)
            built.run(data.roots)
            if not built.unfinished or isinstance(built.trouble, OverBudget) or pause is None:
                break
            _log.warning("%s; trying %d nodes again in %g s", built.trouble, built.unfinished, pause)
            time.sleep(pause)
        progress.phase("writing")
        views = _write(built, journal)
        _warn(built, frozen)
        result = _summary(built, every_root) | {"teacher": decomposer.metrics(), **views}
        progress.conclude(result)
        return result


def _models(config: Config, every_root: bool) -> tuple["Prober | None", BatchModel | None]:
    """The prober and the embedded teacher, where they are needed. Only they import JAX.

    Raises UserError for a model that cannot sample.
    """
    if every_root and not config.teacher.embedded:
        return None, None
    from tdgrok.model.weights import weight_files
    from tdgrok.run.embedded import EmbeddedModel
    from tdgrok.run.prober import Prober
    from tdgrok.run.setup import Setup

    if every_root:
        return None, EmbeddedModel(config)
    setup = Setup.for_sampling(config)
    weight_files(setup.base_folder)  # It raises if there are none.
    model = EmbeddedModel(config, setup, lambda: prober.weights) if config.teacher.embedded else None
    prober = Prober(setup, config.tree.patience, config.seed, Purpose.TRAIN)
    return prober, model


class _Pass:
    """One run of the expander over a new forest, which takes all the work that it can from the journal.

    The trees thus depend only on the roots and the journal, and not on timing, an outage or a resume.

    Args:
      prober: With None, every node is split.

    Attributes:
      taken: The roots that were chosen to be split.
      unfinished: How many nodes still wait for the teacher, or for a user's function.
      trouble: Why they wait.
    """

    def __init__(
        self, journal: Journal, decomposer: CheckedDecomposer, prober: "Prober | None", show: ShowProgress
    ) -> None:
        self._journal, self._decomposer, self._prober, self._show = journal, decomposer, prober, show
        self._config, self.forest = journal.frozen, Forest(journal.frozen.tree.half_life)
        self.taken: list[int] = []
        self.unfinished = self._sampled = 0
        self.trouble: Unavailable | None = None
        self._failed_in_a_row: list[Unavailable] = []
        self._lock, self._over, self._warned = threading.Lock(), False, False

    def run(self, roots: Sequence[Problem]) -> None:
        self.forest.plant(roots)
        self.taken = self._choose(list(range(len(self.forest))), 0)
        expander = Expander(self._config, self.forest, self._decomposer)
        try:
            expander.grow_to_end(
                self._show,
                choose=lambda nodes, depth: self._choose(nodes, depth) if depth else self.taken,
                split=self._split,
                known=self._journal.expansions,
                on_unavailable=self._leave_unfinished,
            )
        finally:
            expander.close()
            with self._lock:  # After Ctrl-C, no thread may write to a folder that is no longer locked.
                self._over = True

    def _choose(self, nodes: list[int], depth: int) -> list[int]:
        """Probes the nodes of one depth, and gives the zero-reward ones that subproblems could help."""
        if not self._prober:
            return nodes
        forest = self.forest
        self._prober.measure(
            forest,
            nodes,
            self._keep_probes,
            self._journal.verdicts,
            lambda title, total: self._show(f"depth {depth}: {title}", total),
        )
        self._warn_if_cut_off()
        zero_reward = np.compress(forest.zero_reward(nodes, self._config.tree.patience), nodes).tolist()
        for node in zero_reward if depth else ():
            forest.flag(node, "no_easier", step=0)
        return [node for node in zero_reward if not forest.fails_by_length_limit(node)]

    def _keep_probes(self, number: int, groups: dict[str, Group]) -> None:
        self._journal.add_probes(number, groups)
        before, self._sampled = self._sampled, self._sampled + len(groups)
        if before < _EARLY_GROUPS <= self._sampled:
            self._warn_if_cut_off()

    def _warn_if_cut_off(self) -> None:
        counts = self.forest.counts
        if not self._warned and 2 * counts["cut_off"].sum() > counts["attempts"].sum():
            self._warned = True
            _log.warning(
                "most rollouts are cut off at sampler.max_new_tokens=%d, and a node that always is will not "
                "count as zero-reward; raise it, or ask for brief answers",
                self._config.sampler.max_new_tokens,
            )

    def _split(self, problem: Problem) -> Expansion:
        """Decomposes a problem, and records its expansion in the journal. Several threads call it."""
        journal, failed = self._journal, self._failed_in_a_row
        if len(failed) >= _GIVE_UP + self._decomposer.threads:
            raise type(failed[-1])(*failed[-1].args)
        try:
            expansion = self._decomposer(problem, journal.failures.get(problem.id, []))
        except Unavailable as error:
            self._failed_in_a_row.append(error)
            raise
        with self._lock:
            self._failed_in_a_row = []
            if not self._over:
                journal.add_expansion(problem.id, expansion)
        return journal.expansions[problem.id]

    def _leave_unfinished(self, error: Unavailable) -> None:
        self.unfinished += 1
        if not isinstance(self.trouble, OverBudget):
            self.trouble = error


def _unsplit(config: Config, train: Named, count_tokens: Callable[[Problem], int]) -> Data:
    """All problems as roots, with none held out, since those who use the trees bring their own evaluation."""
    roots = {problem.id: problem for problems in reversed(train.values()) for problem in problems}
    return Data(fitting_prompts(config, list(roots.values()), "data.train", count_tokens), [], [], {}, {})


def _write(built: _Pass, journal: Journal) -> dict[str, Any]:
    """Writes the forest's files and the views, and gives their part of the summary."""
    forest = built.forest
    roots, about = {forest.problems[root].id for root in built.taken}, {"complete": not built.unfinished}
    with journal.outputs.writing():
        journal.forest.unlink(missing_ok=True)  # Beside a log that is not its own, it would look edited.
        jsonl.write(journal.forest_log, [])  # The log of an earlier pass may be in another order.
        files.Log(journal.forest_log).write(forest)
        files.write_view(forest, journal.forest)
        manifest = write_views(jsonl.read(journal.forest), roots, journal.path, about)
    return {"views": manifest["views"], "folder": str(journal.path)}


def _warn(built: _Pass, config: Config) -> None:
    """Says why the trees are fewer or smaller than a user may expect."""
    forest, tree = built.forest, config.tree
    warn_of_withheld(forest)
    if built.unfinished:
        remedy = _REMEDIES.get(type(built.trouble), "once the teacher answers")
        _log.warning(
            "%d nodes are not decomposed yet (%s); the same command finishes them %s",
            *(built.unfinished, built.trouble, remedy),
        )
    elif not built.taken:
        _log.warning("no root counts as zero-reward, so there are no trees; --all takes every root")
    elif forest.subproblems >= tree.max_nodes:
        _log.warning("the trees end at tree.max_nodes=%d", tree.max_nodes)
    elif not forest.subproblems and (reasons := (forest.declined + forest.rejected).most_common(1)):
        _log.warning(
            "tree.decomposer=%s has split no root (mostly %s); see docs/decomposers.md",
            tree.decomposer,
            reasons[0][0],
        )


def _summary(built: _Pass, every_root: bool) -> dict[str, Any]:
    totals = built.forest.totals()
    return {
        "roots": totals["roots"],
        "probed": None if every_root else totals["roots"],
        "zero_reward": None if every_root else len(built.taken),
        **totals,
        "nodes": [len(built.taken), *totals["nodes"][1:]],
        "unfinished": built.unfinished,
    }
