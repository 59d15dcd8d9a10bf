"""The training loop, which every method and every host runs, and `tdgrok.train`, the way into it."""

import contextlib
import dataclasses
import functools
import logging
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ml_collections import ConfigDict

from tdgrok.config import AUTO, Config
from tdgrok.config_dicts import freeze, with_values
from tdgrok.decompose.checked import CheckedDecomposer
from tdgrok.errors import UserError, needing_room
from tdgrok.jsonl import Row
from tdgrok.methods.method import pose_nodes
from tdgrok.methods.registry import completed
from tdgrok.rl.advantages import compute_advantages
from tdgrok.rl.packing import pack
from tdgrok.rl.rewards import grade
from tdgrok.rl.rollouts import RolloutBatch
from tdgrok.run.hosts.process_group import ProcessGroup, process_group
from tdgrok.run.hosts.signals import Halted
from tdgrok.run.hosts.together import together
from tdgrok.run.process import keep_freed_memory
from tdgrok.run.storage.find import Source, find_source, following, stored_on_host_0
from tdgrok.run.storage.workdir import Paths, Workdir
from tdgrok.stored_config import SCORING
from tdgrok.user_code import refusing_exit

if TYPE_CHECKING:  # JAX and Orbax take seconds to import, which a mistake in the config need not wait for.
    from tdgrok.run.setup import Setup
    from tdgrok.run.trainer import Trainer

_log = logging.getLogger(__name__)

Callback = Callable[[dict[str, Any]], object]


def training_loop(run: "Trainer", setup: "Setup") -> None:
    """Takes the steps that the run has left. Sampling and the update run on the devices.

    `method` is a `Method` (methods/method.py), such as `TdGrokking`, and the comments on its calls are for
    that one. `run` (run/trainer.py) holds the run's state, and saves, evaluates and logs between steps.
    """
    config, method, learner, engine = run.config, run.method, run.learner, setup.engine
    for step in run.steps():
        batch = RolloutBatch()
        # One pass, unless the method asks for more groups, as DAPO does.
        while not batch or (method.again(batch.groups) and run.affords(batch)):
            nodes = method.select(step)  # Chooses the prompts: tree/curriculum.py.
            drawn = pose_nodes(method, nodes, step, first_draw=len(batch))
            if not method.supervised:
                drawn = engine.generate(learner.policy, drawn, setup.sampling)  # engine/engine.py
                drawn = grade(drawn, setup.grader, run.hosts.share)
            batch += drawn

        batch = run.rewards(batch, method.reward)  # Adds `reward.extra` to the method's: rl/rewards.py.
        batch = compute_advantages(batch, config, setup.tokenizer, method.steps, method.only_signal)
        run.forest.record(*batch.unaided(), step)  # Counts each node's successes: tree/forest.py.
        method.notice(batch.groups, step)  # Starts to split the nodes that keep failing: tree/expander.py.

        microbatches = run.meter.watch(pack(batch, learner.rows))  # The meter only times and counts them.
        metrics = learner.update(microbatches, run.progress)  # The gradient of rl/losses.py, then optax.
        metrics |= run.meter.row(batch)
        with run.teaching():  # An embedded teacher generates here: run/embedded.py.
            method.settle(step)  # Admits the subproblems that are ready: tree/admission.py.
        run.finish_step(batch, metrics)


def run_to_the_end(setup: "Setup", workdir: Paths, callback: Callback | None = None) -> list[Row]:
    """Starts or resumes a run, and gives its rows of metrics. After a signal it saves the run, and raises."""
    from tdgrok.eval.evaluator import run_metrics
    from tdgrok.run.trainer import Trainer

    with contextlib.ExitStack() as stack:
        run = Trainer(setup, workdir, stack, functools.partial(run_metrics, setup), callback)
        training_loop(run, setup)
        rows = run.rows()
    process_group().barrier()  # No host may end the others before host 0 has given up the workdir.
    if run.interrupt.stop and not isinstance(run.interrupt.stop, Halted):
        raise run.interrupt.stop
    return rows


def train(
    config: ConfigDict,
    workdir: str | os.PathLike[str],
    *,
    callback: Callback | None = None,
) -> list[dict[str, Any]]:
    """Trains a policy, or resumes the run that `workdir` holds.

    On many hosts (docs/hosts.md) each makes this call, and an error ends the processes of all.

    Args:
      config: From `load_config`, changed as needed. With `init_from`, the run starts from another's weights.
      workdir: The folder for the run's config, metrics, forest, checkpoints and report.
      callback: Called on host 0 with each new row of metrics. Step 0's is the base model's evaluation, and
        its `reward` is None. If it returns True or raises, the run is saved and stops there, and the same
        call goes on with it.

    Returns:
      The rows of `metrics.jsonl`.

    Raises:
      UserError: For a mistake in the config, the data, the model or the workdir, for a full disk, and if
        your own code calls `sys.exit(0)`.
      SystemExit: With code 143, once the run is saved, after SIGTERM.
    """
    keep_freed_memory()
    if not (callback is None or callable(callback)):
        raise UserError(f"the callback is a {type(callback).__name__}; give a function of a row of metrics")
    with together() as hosts, needing_room(workdir), refusing_exit(), contextlib.ExitStack() as stack:
        frozen, folder, source = _opened(hosts, freeze(config), workdir)
        from tdgrok.run.init_from import take_over
        from tdgrok.run.setup import agreed_setup

        setup = agreed_setup(hosts, frozen, folder)
        is_auto = frozen.method == AUTO and hosts.is_primary
        method = hosts.broadcast({"method": _method_for(setup)} if is_auto else {})
        setup.config = with_values(setup.config, method)
        if isinstance(folder, Workdir):
            folder.run_config = with_values(frozen, method)
            stack.callback(folder.release)
        if frozen.init_from:
            take_over(setup, folder, source, hosts)
        return run_to_the_end(setup, folder, callback)


def _opened(
    hosts: ProcessGroup, config: Config, workdir: str | os.PathLike[str]
) -> tuple[Config, Paths, Source | None]:
    """The config as the run will have it, the workdir, and on host 0 the source that a new run starts from.

    Keys that the user left open are filled in by the source, by the method, and by the run being resumed.
    """
    paths, source = Paths(workdir), None
    stored = stored_on_host_0(paths, hosts)
    if config.init_from:
        source = find_source(config) if hosts.is_primary and not stored else None
        ran = source.stored if source else stored
        config = with_values(config, hosts.broadcast(following(ran, config) if ran else {}))
        config = dataclasses.replace(config, base_run=paths.name)
    config, kept = completed(config, stored), {}
    if hosts.is_primary:
        paths = Workdir(workdir, config, may_change=SCORING)
        kept = paths.kept
    return with_values(config, hosts.broadcast(kept)), paths, source


def _method_for(setup: "Setup") -> str:
    """What `method=auto` comes to: `td_grokking` if some root can be split, and else `grpo`."""
    with CheckedDecomposer(setup.config, setup.tokenizer.count, setup.data.barred) as decomposer:
        if why := decomposer.why_no_split(setup.data.roots):
            _log.warning("this run is plain GRPO, which learns nothing where it always fails: %s", why)
            return "grpo"
    return "td_grokking"
