"""The order in which roots come up, and the bounded pool of those that are being worked on."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tdgrok.config import Config
from tdgrok.seeds import Purpose, generator
from tdgrok.tree.forest import Forest


def quota(rate: float, step: int) -> int:
    """A whole number for each step, such that those of steps 1 to n add up to rate x n, rounded down."""
    return math.floor(rate * step + 1e-9) - math.floor(rate * (step - 1) + 1e-9)


class RootOrder:
    """All roots, shuffled anew for each epoch, without end."""

    def __init__(self, roots: int, seed: int) -> None:
        self._roots, self._seed = roots, seed
        self._epoch, self._order = -1, np.arange(0)

    def __getitem__(self, place: int) -> int:
        epoch, offset = divmod(place, self._roots)
        if epoch != self._epoch:
            self._epoch, self._order = (
                epoch,
                generator(self._seed, Purpose.ORDER, epoch).permutation(self._roots),
            )
        return int(self._order[offset])


class Pool:
    """The roots whose trees the frontier draws from, oldest first.

    The oldest leave at a steady rate, so that a stay lasts `tree.pool_steps`. A root leaves early if it is
    mastered, or if it is zero-reward and has no tree to help it. It keeps its tree for when it comes back.
    """

    def __init__(self, config: Config, forest: Forest) -> None:
        self._config, self._forest = config, forest
        self._order = RootOrder(forest.roots, config.seed)
        self._size = min(config.tree.pool, forest.roots)
        self._taken = 0
        self._entered: dict[int, int] = {}

    @property
    def roots(self) -> list[int]:
        return list(self._entered)

    def rotate(self, step: int) -> None:
        """Lets roots leave, and fills their places."""
        if self._size < self._forest.roots:
            overdue = quota(self._size / self._config.tree.pool_steps, step)
            self._entered = {
                root: self._entered[root] for root in self.roots[overdue:] if self._stays(root, step)
            }
        while len(self._entered) < self._size:
            self._entered.setdefault(self._order[self._taken], step)
            self._taken += 1

    def state(self) -> dict[str, Any]:
        return {"taken": self._taken, "entered": [list(pair) for pair in self._entered.items()]}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._taken, self._entered = state["taken"], dict(state["entered"])

    def _stays(self, root: int, step: int) -> bool:
        tree, counts = self._config.tree, self._forest.counts[root]
        if counts["drawn"] < self._entered[root]:  # What an earlier stay showed may no longer hold.
            return True
        if counts["dry_attempts"] >= tree.patience:
            return bool(self._forest.children[root]) or not (counts["expanded"] or tree.max_depth == 0)
        successes, attempts = self._forest.evidence(np.array(root), step)
        return not (attempts > 0 and successes >= tree.mastery * attempts)
