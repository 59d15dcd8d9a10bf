"""The one training loop."""

import contextlib

import numpy as np

from tdgrok.evaluation.groups import Groups
from tdgrok.grpo.advantages import advantages, token_weights
from tdgrok.packing.pack import pack_batches
from tdgrok.records import Batch
from tdgrok.training.run import Run
from tdgrok.training.setup import Setup
from tdgrok.training.workdir import Workdir


def run_to_the_end(setup: Setup, workdir: Workdir) -> None:
    """Takes the steps that the run in `workdir` has left."""
    with contextlib.ExitStack() as stack:
        run = Run(setup, workdir, stack)
        method, forest, learner = run.method, run.forest, run.learner
        for step in run.steps():
            nodes = method.select(step)
            groups = run.sampler(learner.state.params, [forest.problems[node] for node in nodes], step)
            rewards = method.reward(groups.verdicts)
            forest.record(nodes, groups.verdicts, step)
            method.notice(nodes, step)
            learned = learner.learn(_microbatches(run, groups, rewards))
            method.settle(step)
            run.finish_step(nodes, groups, rewards, learned)


def _microbatches(run: Run, groups: Groups, rewards: np.ndarray) -> list[Batch]:
    config = run.config
    advantage = advantages(rewards, config.grpo.normalisation)
    weight = token_weights(
        rewards, groups.rollouts.length, config.grpo.normalisation, config.sampler.max_new_tokens
    )
    if not config.grpo.kl:
        # With no advantage a rollout adds nothing to the gradient. The denominators have counted it.
        weight = weight * (advantage != 0)
    return pack_batches(
        groups.prompts, groups.rollouts, advantage, weight, rows=run.learner.rows, length=config.row_tokens
    )
