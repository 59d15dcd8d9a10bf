"""The prober, which measures whether the base model gets any reward on a problem.

`tdgrok decompose` and `tdgrok compare` both use it. It poses problems as training does, and counts the
verdicts in a forest, so `Forest.zero_reward` is the one rule for all three.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence

from tdgrok.data.problem import Problem
from tdgrok.model.transformer import Params
from tdgrok.rl.rewards import grade
from tdgrok.rl.rollouts import Group, pose
from tdgrok.run.hosts.process_group import process_group
from tdgrok.run.setup import Setup
from tdgrok.seeds import Key, Purpose, draw_of
from tdgrok.tree.expander import ShowProgress, no_progress
from tdgrok.tree.forest import Forest
from tdgrok.verify.verdict import Verdict


class Prober:
    """Samples groups on each node until it has a success, or has had `patience` rollouts with none.

    A rollout on which the verifier failed does not count. To make up for those, a node gets up to twice the
    groups that `patience` needs. If they still leave it short, it stays `Forest.undecided`.

    Args:
      seed, purpose: With a group's number and its problem's id, they fix the group's random numbers.
      params: The weights. By default the base model's, which are loaded when they are first needed.
    """

    def __init__(
        self, setup: Setup, patience: int, seed: int, purpose: Purpose, params: Params | None = None
    ) -> None:
        self._setup, self._patience, self._stream, self._params = setup, patience, (seed, purpose), params
        size = min(setup.sampling.group_size, patience)
        self._sampling = dataclasses.replace(setup.sampling, group_size=size)

    def measure(
        self,
        forest: Forest,
        nodes: Sequence[int],
        on_sampled: Callable[[int, dict[str, Group]], None],
        known: Mapping[tuple[str, int], Sequence[Verdict]] | None = None,
        show_progress: ShowProgress = no_progress,
    ) -> None:
        """Probes these nodes, and records the verdicts in the forest.

        Args:
          on_sampled: Is called after each batch, with the groups' number (from 0) and the groups by id.
          known: The verdicts of groups that need not be sampled again, by problem id and group number.
        """
        known, ids, rows = known or {}, {x: forest.problems[x].id for x in nodes}, self._sampling.prompts
        for number in range(2 * math.ceil(self._patience / self._sampling.group_size)):
            nodes = list(itertools.compress(nodes, forest.undecided(nodes, self._patience)))
            kept = [node for node in nodes if (ids[node], number) in known]
            missing = [node for node in nodes if (ids[node], number) not in known]
            forest.record(kept, [known[ids[node], number] for node in kept], step=0)
            count = show_progress(f"probing, group {number + 1}", len(missing))
            for start in range(0, len(missing), rows):
                batch = missing[start : start + rows]
                groups = self.sample([forest.problems[node] for node in batch], number)
                forest.record(batch, [group.verdicts for group in groups], step=0)
                on_sampled(number, {ids[node]: group for node, group in zip(batch, groups, strict=True)})
                count(len(batch))

    def sample(self, problems: Sequence[Problem], number: int) -> list[Group]:
        """Each problem's group with this number, graded."""
        setup, keys = self._setup, [Key(*self._stream, number, draw_of(x.id)) for x in problems]
        batch = pose(problems, keys, setup.tokenizer, shuffle_within=setup.config.sampler.max_prompt_tokens)
        batch = setup.engine.generate(self.weights, batch, self._sampling)
        return grade(batch, setup.grader, process_group().share).groups

    @functools.cached_property
    def weights(self) -> Params:
        """Those that it samples with."""
        return self._params or self._setup.base_weights()
