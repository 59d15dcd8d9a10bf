"""All that surrounds the training loop: starting or resuming a run, and saving and logging each step."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import jax

from tdgrok import user_code
from tdgrok.decompose.checked import CheckedDecomposer
from tdgrok.decompose.stored import tree_digests
from tdgrok.jsonl import Row
from tdgrok.methods.method import Method
from tdgrok.methods.registry import method_class
from tdgrok.model.transformer import Params
from tdgrok.rl.learner import Learner
from tdgrok.rl.rewards import Rewards
from tdgrok.rl.rollouts import RolloutBatch
from tdgrok.run import metrics
from tdgrok.run.callbacks import Callback, Callbacks
from tdgrok.run.embedded import EmbeddedModel
from tdgrok.run.hosts.process_group import process_group
from tdgrok.run.hosts.signals import Interrupt
from tdgrok.run.init_from import first_trees, graft
from tdgrok.run.logs import RunLogs
from tdgrok.run.memory import check_fit, working_bytes
from tdgrok.run.metrics import Meter
from tdgrok.run.process import MemoryWatch, compiles, release_freed_memory
from tdgrok.run.progress import Progress
from tdgrok.run.rescoring import earlier_bests, rescore
from tdgrok.run.setup import Setup, check_shared
from tdgrok.run.storage.checkpoints import Checkpoint, sums
from tdgrok.run.storage.manager import CheckpointManager
from tdgrok.run.storage.workdir import Paths, Workdir
from tdgrok.tree.forest import Forest

# Gives the `eval/` metrics of some weights at a step. It tells the function how many problems are done.
Evaluate = Callable[[Params, int, Callable[[int, int], None]], dict[str, float]]

_UNSAMPLED: Row = {"reward": None, "signal": None}


class _Stopped(Exception):
    """Ends an evaluation between two of its batches, when a signal has come."""


class Trainer:
    """One run, as `training_loop` sees it. Making one starts the run, or resumes its latest checkpoint.

    Every host has one. Host 0 alone holds the workdir, writes the logs, and grows the forest.

    Args:
      paths: The workdir. On host 0 it is a Workdir; the other hosts use only its checkpoints.
      stack: Takes all that must be closed when the run ends.
      callback: The user's, which host 0 calls with each row of metrics.
    """

    forest: Forest
    method: Method
    _step: int  # The last one taken, or the one under way.
    _tokens: int  # How many of `max_tokens` have been spent.
    _saved: int  # The step of the latest checkpoint, or -1 with none.
    _logs: RunLogs | None  # None but on host 0.
    _unrecorded: Row | None  # The row of a step that was saved, but stopped before its row was written.

    def __init__(
        self,
        setup: Setup,
        paths: Paths,
        stack: contextlib.ExitStack,
        evaluate: Evaluate,
        callback: Callback | None,
    ) -> None:
        self.config = config = setup.config
        self._setup, self._paths, self._stack, self._evaluate = setup, paths, stack, evaluate
        self._workdir = workdir = paths if isinstance(paths, Workdir) else None
        self.hosts, self._compiles_before, self._progress = process_group(), compiles(), Progress(config)
        self._method_class = method_class(config.method)
        self._method_class.check(config, setup.data.roots, setup.tokenizer)
        self.rewards = Rewards(config, self.hosts.share)
        if workdir:
            workdir.expect(setup.data.hashes(), self._input_digests(), setup.resolved)
        embeds = config.teacher.embedded and self._method_class.decomposes
        self._embedded = EmbeddedModel(config, setup) if embeds else None
        self._decomposer = (
            self._open_decomposer(workdir) if workdir and self._method_class.decomposes else None
        )

        stack.enter_context(self._progress)
        self.learner = self._compile()
        self.meter, self._memory = Meter(config, setup.model), MemoryWatch()
        saved = self._load()
        self._rewind(saved)
        stack.callback(self.method.close)
        self._callbacks = None
        if workdir and self._logs:
            self._callbacks = stack.enter_context(
                Callbacks(config, workdir, self._logs, self.forest, callback)
            )
        if not saved:
            self._progress.phase(f"preparing {config.method}")
            known = len(self.forest.unwritten)
            with self.teaching():
                self.method.prepare()
            self._share_forest(known)
        self.interrupt = stack.enter_context(Interrupt(self.hosts))

    # What the loop calls.

    def steps(self) -> Iterator[int]:
        """Yields the numbers of the steps that are left, until the budget is spent or a signal comes.

        On a new run it first records step 0, the base model's evaluation. It ends after the last save.
        """
        self._began = time.perf_counter()
        if self._saved < 0:
            self._close_step({"loss": None, **_UNSAMPLED})
        elif self._unrecorded:
            self._record(self._unrecorded)
            self.interrupt.asked()
        while not (self._over() or self.interrupt.stop):
            if self._callbacks:
                self._callbacks.report()
            self._step, self._began = self._step + 1, time.perf_counter()
            if self._workdir and self._step == self.config.log.profile_step:
                with jax.profiler.trace(self._workdir.profile):
                    yield self._step
                self._workdir.publish_profile()
            else:
                yield self._step
        self._checkpoints.wait()
        if self._callbacks:
            self._callbacks.end(self.interrupt.stop)

    @property
    def progress(self) -> float:
        """The share of the run's steps, or of its tokens if that is more, that came before this step."""
        return max((self._step - 1) / self.config.steps, self._tokens / (self.config.max_tokens or math.inf))

    def affords(self, batch: RolloutBatch) -> bool:
        """Whether the budget has tokens left beside those of this step so far."""
        return not 0 < self.config.max_tokens <= self._tokens + batch.lengths.sum()

    def teaching(self) -> contextlib.AbstractContextManager[None]:
        """The time between steps in which an embedded teacher has the devices."""
        return (
            self._embedded.serving(self.learner.policy, self._step)
            if self._embedded
            else contextlib.nullcontext()
        )

    def finish_step(self, batch: RolloutBatch, learned: Row) -> None:
        """Records the step, and saves and evaluates where that is due."""
        self._share_forest()
        self._tokens += int(batch.lengths.sum())
        measured = metrics.spending(batch) | _UNSAMPLED
        if not batch.is_given:
            measured |= metrics.group_metrics(batch, self.forest.counts["depth"][list(batch.nodes)])
            if self._logs:
                whole = (self._step - 1) % self.config.log.rollouts_every == 0
                self._logs.add_rollouts(self.forest, batch.groups, self._step, whole=whole)
        self._memory.after_step()
        self._close_step(learned | measured)

    def rows(self) -> list[Row]:
        """The rows of `metrics.jsonl`, on every host."""
        return self.hosts.broadcast(self._logs.rows if self._logs else [])

    # The end of a step.

    @property
    def _best(self) -> int | None:
        """The step with the best evaluation. Only host 0 knows it."""
        return self._logs.best if self._logs else None

    def _share_forest(self, known: int = 0) -> None:
        """Gives the other hosts what host 0 has added to the forest in this step, less the first `known`."""
        entries = self.hosts.broadcast(self.forest.unwritten[known:])
        if not self.hosts.is_primary:
            for entry in entries:
                self.forest.apply(entry)

    def _evaluates(self, row: Row) -> bool:
        """Whether this row's step is due an evaluation: by `eval.every` or `every_tokens`, or as the last."""
        if not (every := self.config.eval.every_tokens) or not row["step"]:
            return row["step"] % self.config.eval.every == 0 or self._over()
        before = row["tokens"] - row["spent/trained" if self.method.supervised else "spent/generated"]
        return row["tokens"] // every > before // every or self._over()

    def _over(self) -> bool:
        """Whether the budget of steps or of tokens is spent."""
        return self._step >= self.config.steps or 0 < self.config.max_tokens <= self._tokens

    def _close_step(self, measured: Row) -> None:
        """Completes a step's row, and then saves, evaluates and writes the row, each if it is due.

        A regular save comes before the evaluation, which may take longer than a preempted machine has left.
        A new best is saved after its row is written, so that the old best is never removed for a score that
        a crash then loses.
        """
        step = self._step
        row = {"step": step, "tokens": self._tokens, "seconds": time.perf_counter() - self._began, **measured}
        row |= self.method.metrics() | (self._decomposer.metrics() if self._decomposer else {})
        row |= metrics.forest_metrics(self.forest)
        row = metrics.plain(row | {"compiles": compiles() - self._compiles_before})
        if self._logs:
            self._logs.add_entries(self.forest)
        self.forest.unwritten = []
        self._checkpoints.check()
        if self.interrupt.asked() or (step and step % self.config.checkpoint.every == 0) or self._over():
            self._save(row)
        self._record(row)
        is_best = self._evaluates(row) and self.hosts.broadcast(self._best) == step
        if (self.interrupt.asked() or is_best) and self._saved < step:
            self._save(row)

    def _record(self, row: Row) -> None:
        """Evaluates if that is due, and writes the row. If a signal comes first, the resume does both."""

        def evaluating(done: int, total: int) -> None:
            if done < total and self.interrupt.asked():
                raise _Stopped
            self._progress.evaluating(done, total)

        if self._evaluates(row):
            try:
                row = row | self._scores(self.learner.policy, self._step, evaluating)
            except _Stopped:
                return
        if self._logs and self._callbacks:
            self._logs.add_row(row)
            self._progress.step(row)
            self._callbacks.tell(row)
            if self._callbacks.halts:
                self.interrupt.halt(self._callbacks.error)

    def _scores(self, params: Params, step: int, progress: Callable[[int, int], None]) -> Row:
        return metrics.plain(self._evaluate(params, step, progress) | self._setup.data.coverage())

    def _save(self, row: Row) -> None:
        forest = self.forest
        if self._logs:
            self._logs.secure(forest, last=self._over() or bool(self.interrupt.stop))
        place = (self._step, self._tokens, forest.log_length)
        checkpoint = Checkpoint(*place, self.method.state(), row, forest.arrays(), self.learner.state)
        self._checkpoints.save(checkpoint, self._best)
        self._saved = self._step

    # The start of a run, in the order of `__init__`.

    def _input_digests(self) -> user_code.Digests:
        """Hashes of what a resume must find unchanged, beside its config, problems and code."""
        config, data = self.config, self._setup.data
        trees = tree_digests(config.tree.stored) if self._method_class.decomposes else {}
        columns = {problem.id: problem.columns for problem in (*data.roots, *data.held_out)}
        own = self._method_class.input_digests(config)
        return self._setup.model_files() | trees | own | user_code.column_digests(config, columns)

    def _open_decomposer(self, workdir: Workdir) -> CheckedDecomposer:
        """The decomposer and its checks. Refuses a new run that would have no subproblem to train on."""
        config, data, count = self.config, self._setup.data, self._setup.tokenizer.count
        decomposer = CheckedDecomposer(config, count, data.barred, workdir.ledger, True, self._embedded)
        self._stack.enter_context(decomposer)
        resuming = workdir.metrics.exists()
        if not (resuming or any("admitted" in x for x in first_trees(config, workdir).get("entries", ()))):
            self._method_class.check_decomposer(config, data.roots, decomposer)
        decomposer.start(resuming)
        return decomposer

    def _compile(self) -> Learner:
        """Compiles every program that the run will need, and refuses any that would not fit in memory."""
        config, setup = self.config, self._setup
        self._progress.phase(f"{config.method} on {len(setup.data.roots)} roots: compiling")
        samplings = {setup.evaluation_sampling(), *[setup.sampling] * (not self._method_class.supervised)}
        with ThreadPoolExecutor() as threads:  # Most of a compile takes one core.
            compiling = threads.map(setup.engine.compile, samplings)
            learner = Learner(setup.model, config)
            list(compiling)
        check_fit(config, {name: working_bytes(x) for name, x in learner.step_programs.items()}, setup.held)
        return learner

    def _load(self) -> Checkpoint | None:
        """Takes the workdir, and gives the learner its weights. Returns the checkpoint that it resumes."""
        setup, paths, hosts = self._setup, self._paths, self.hosts
        self._progress.phase("loading weights")
        # A new run reads its model before it marks the workdir, so that a bad model leaves no trace there.
        # Under `init_from` the weights are in the workdir, which is first checked to be shared.
        begun = hosts.broadcast(hosts.is_primary and paths.checkpoints.exists())
        base = None if begun or self.config.init_from else setup.base_weights()
        self._claim()
        self._checkpoints = self._stack.enter_context(
            CheckpointManager(paths.checkpoints, self.config.checkpoint.keep, hosts)
        )
        if saved := self._checkpoints.load(self.learner.shapes):
            # Before the gradient is allocated, so that the weights to score can take its memory.
            rescore(setup, paths, hosts, functools.partial(self._scores, progress=self._progress.evaluating))
        if base is None and (self.learner.needs_base or not saved):
            base = setup.base_weights()
        hosts.barrier()
        self.learner.start(base, saved.state if saved else None)
        sums(self.learner.state)  # This compiles the checksums, so that no save has to.
        release_freed_memory()
        return saved

    def _claim(self) -> None:
        """Locks the workdir for as long as the run lasts, and marks a new one as this config's."""
        if workdir := self._workdir:
            self._stack.callback(workdir.release)
            self.hosts.parting.append(workdir.release)
            self._stack.callback(self.hosts.parting.remove, workdir.release)
            workdir.claim()
        check_shared(self.hosts, self._paths.checkpoints.parent)
        if workdir:
            if not workdir.stored():
                workdir.write_config()
            workdir.checkpoints.mkdir(parents=True, exist_ok=True)

    def _rewind(self, saved: Checkpoint | None) -> None:
        """Puts the forest, the method and the logs where they stood at the checkpoint, or at the start."""
        config, hosts, workdir, roots = self.config, self.hosts, self._workdir, self._setup.data.roots
        self._saved, self._tokens = (saved.step, saved.tokens) if saved else (-1, 0)
        self._step = max(self._saved, 0)
        self._logs = logs = (
            RunLogs(workdir, self._saved, saved.log_length if saved else 0) if workdir else None
        )
        self.forest = forest = Forest(config.tree.half_life, hosts.broadcast(logs.entries if logs else []))
        if saved:
            forest.restore(saved.counts)
            forest.give_columns(roots)
            forest.unwritten = []
        else:
            forest.plant(roots)
            graft(forest, hosts.broadcast(first_trees(config, workdir) if workdir else {}))
        replay = logs.replay if logs else []
        self.method = self._method_class(
            config, forest, self._decomposer, replay, self._setup.tokenizer, self._progress.counter
        )
        recorded = hosts.broadcast(logs.rows[-1]["step"] if logs and logs.rows else -1)
        self._unrecorded = saved.row if saved and recorded < saved.step else None
        if saved:
            self.method.restore(saved.method)
            self._progress.say(f"resuming after step {saved.step}")
        elif logs and logs.begun:
            self._progress.say("the run stopped before its first checkpoint, so it starts again")
        if logs:
            logs.rewind(forest)
            self._checkpoints.spared = earlier_bests(logs.rows)
            self._checkpoints.remove_old(logs.best)
