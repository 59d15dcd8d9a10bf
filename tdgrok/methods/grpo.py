"""Vanilla GRPO (Shao et al., arXiv 2402.03300): the roots alone, in shuffled epochs."""

import dataclasses

from tdgrok.methods.method import Method
from tdgrok.tree.pool import RootOrder


@dataclasses.dataclass
class Grpo(Method):
    def __post_init__(self) -> None:
        self._order = RootOrder(self.forest.roots, self.config.seed)

    def select(self, step: int) -> list[int]:
        count = self.config.grpo.prompts_per_step
        return [self._order[place] for place in range((step - 1) * count, step * count)]
