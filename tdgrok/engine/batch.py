"""The record that the engine reads prompts from and writes rollouts to."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from tdgrok.seeds import Key

UNFILLED: Any = ()  # An array that a later stage fills in.


@dataclasses.dataclass(frozen=True)
class TokenBatch:
    """Prompts, and once `Engine.generate` has run, a group of rollouts for each. It is host data.

    Every field that is not a mapping has an entry for each group. `batch[places]` takes some of the groups,
    and `a + b` joins two batches. Entries past a rollout's length are 0.

    Attributes:
      prompts: The tokens of each. They end with its prefix.
      prefixes: The tokens that every response of the group is given to begin with. Usually none.
      keys: What fixes each group's random numbers.
      tokens: Those that were generated, the end token included.
      log_probs: The sampler's, after temperature and before top-k and top-p.
      finished: False for a rollout that was cut off at the length limit.
      responses: The text of each rollout, with its prefix and without what ended it.
      cost: The `seconds/STAGE` that the batch has taken, the positions `decoded`, idle ones included, and
        the entries `read` from the KV cache.
    """

    prompts: Sequence[Sequence[int]] = ()
    prefixes: Sequence[Sequence[int]] = ()
    keys: Sequence[Key] = ()
    tokens: Int[np.ndarray, "group rollout new"] = UNFILLED
    log_probs: Float[np.ndarray, "group rollout new"] = UNFILLED
    lengths: Int[np.ndarray, "group rollout"] = UNFILLED
    finished: Bool[np.ndarray, "group rollout"] = UNFILLED
    responses: Sequence[Sequence[str]] = ()
    cost: Mapping[str, float] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.prompts)

    def __getitem__(self, places: Sequence[int]) -> Self:
        return self.replace(
            **{
                name: x[list(places)] if isinstance(x, np.ndarray) else [x[place] for place in places]
                for name, x in self._by_group().items()
            }
        )

    def __add__(self, other: Self) -> Self:
        if not self:
            return other
        theirs = other._by_group()
        joined = {
            name: np.concatenate([x, theirs[name]]) if isinstance(x, np.ndarray) else [*x, *theirs[name]]
            for name, x in self._by_group().items()
        }
        return self.replace(**joined).costing(other.cost)

    def replace(self, **fields: Any) -> Self:
        """A copy with these fields filled in."""
        return dataclasses.replace(self, **fields)

    def costing(self, more: Mapping[str, float]) -> Self:
        """A copy with `more` added to its cost."""
        return self.replace(cost=collections.Counter(self.cost) + collections.Counter(more))

    def _by_group(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {name: x for name, x in values.items() if len(x) and not isinstance(x, Mapping)}
