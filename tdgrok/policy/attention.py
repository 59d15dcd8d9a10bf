"""The two ways in which tokens attend: within packed rows, and from decode slots to a cache.

Both are pytrees that the decoder calls in each layer. Queries come grouped by the key head that they
share (`kv`), `per` of them to each.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from tdgrok.policy.layers import product
from tdgrok.records import NO_SEGMENT

Queries = Float[Array, "row token kv per dim"]

# Finite, so that a query that may see nothing gives zeros rather than NaN.
_HIDDEN = -1e30


class KeysValues(NamedTuple):
    """Keys and values of one shape. The sequence is the last axis but one."""

    keys: Float[Array, "... length dim"]
    values: Float[Array, "... length dim"]


class Cache(NamedTuple):
    """One layer's memory in decoding. A prompt's part is held once, however many slots point at it."""

    prompt: KeysValues  # shard prompt kv length dim
    response: KeysValues  # shard slot kv length dim


class Packed(NamedTuple):
    """Attention within rows of segments."""

    visible: Bool[Array, "row query key"]

    @classmethod
    def of(cls, segment: Int[Array, "row token"], parent: Int[Array, "row token"]) -> "Packed":
        """A token sees its own segment up to itself, and its parent segment, which comes before it."""
        key = segment[:, None, :]
        related = (key == segment[..., None]) | ((key == parent[..., None]) & (key != NO_SEGMENT))
        return cls(related & jnp.tri(segment.shape[1], dtype=bool))

    def __call__(self, queries: Queries, new: KeysValues, cache: None) -> Queries:
        scores = product("bqkgd,bksd->bkgqs", queries, new.keys)
        weights = jax.nn.softmax(jnp.where(self.visible[:, None, None], scores, _HIDDEN))
        # Asking the einsum for this order gives a bfloat16 product that XLA cannot run on a CPU.
        return jnp.moveaxis(product("bkgqs,bksd->bkgqd", weights.astype(queries.dtype), new.values), 3, 1)


class Slots(NamedTuple):
    """Attention of one token in each decode slot to its prompt, to its response so far, and to itself.

    A row is a data shard, and its tokens are that shard's slots. No slot reads a copy of its prompt:
    the queries are laid out by rollout, which puts each group side by side, and meet their prompt there.
    """

    rollout: Int[Array, "shard slot"]  # prompt x group size + member. Past the last one for an idle slot.
    written: Int[Array, "shard slot"]  # Entries in the slot's response cache.
    shared: Int[Array, "shard prompt group"]  # Entries in each rollout's prompt cache.

    def __call__(self, queries: Queries, new: KeysValues, cache: Cache) -> Queries:
        return jax.vmap(Slots._within_shard)(self, queries, new, cache)

    def _within_shard(self, queries: Array, new: KeysValues, cache: Cache) -> Array:
        prompts, group = self.shared.shape
        by_rollout = jnp.zeros((prompts * group, *queries.shape[1:]), queries.dtype)
        by_rollout = (
            by_rollout.at[self.rollout].set(queries, mode="drop").reshape(prompts, group, *queries.shape[1:])
        )
        prompt = [
            part.reshape(prompts * group, *part.shape[2:]).at[self.rollout].get(mode="clip")
            for part in _partial(by_rollout, cache.prompt, self.shared)
        ]
        response = [part[:, 0] for part in _partial(queries[:, None], cache.response, self.written[:, None])]

        keys, values = (x.swapaxes(0, 1)[:, :, None].astype(jnp.float32) for x in new)
        score = jnp.sum(queries * keys, axis=-1, keepdims=True)
        own = [score, jnp.ones_like(score), jnp.broadcast_to(values, queries.shape)]
        top, mass, mixed = (jnp.stack(parts) for parts in zip(prompt, response, own, strict=True))
        scale = jnp.exp(top - top.max(axis=0))
        return (scale * mixed).sum(axis=0) / (scale * mass).sum(axis=0)


def _partial(
    queries: Float[Array, "batch query kv per dim"], memory: KeysValues, length: Int[Array, "batch query"]
) -> tuple[Array, Array, Array]:
    """An unnormalised softmax over the first `length` keys: the top score, the mass, the mixed values."""
    scores = product("bqkgd,bksd->bkqgs", queries, memory.keys)
    scores = jnp.where(jnp.arange(scores.shape[-1]) < length[:, None, :, None, None], scores, _HIDDEN)
    top = scores.max(axis=-1, keepdims=True)
    weights = jnp.exp(scores - top)
    mixed = product("bkqgs,bksd->bkqgd", weights.astype(queries.dtype), memory.values)
    return top.swapaxes(1, 2), weights.sum(axis=-1, keepdims=True).swapaxes(1, 2), mixed.swapaxes(1, 2)
