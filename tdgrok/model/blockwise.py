"""Flash attention (Dao et al., arXiv 2205.14135) in plain XLA, for rows whose rollouts share a prompt.

Rows are cut into blocks. A loop visits each pair of blocks in which some query may see some key, and no
other, so rollouts pay nothing for their neighbours in a row, nor for padding.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tdgrok.model.layers import product
from tdgrok.model.layout import COMMON, NO_SEGMENT

BLOCK = 128  # At most.

# Finite, so that a query that may see nothing gives no NaN.
HIDDEN = -1e30


class Softmax(NamedTuple):
    """A running softmax over some of the keys. `extend` adds more keys, and `result` normalises.

    top = max(scores), mass = sum(exp(scores - top)), mixed = sum(exp(scores - top) x values)
    """

    top: Float[Array, "... 1"]
    mass: Float[Array, "... 1"]
    mixed: Float[Array, "... dim"]

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> "Softmax":
        return cls(jnp.full((*shape[:-1], 1), HIDDEN), jnp.zeros((*shape[:-1], 1)), jnp.zeros(shape))

    def extend(self, scores: Float[Array, "... query key"], values: Float[Array, "... key dim"]) -> "Softmax":
        top = jnp.maximum(self.top, scores.max(axis=-1, keepdims=True))
        weights, fade = _exp(scores - top), jnp.exp(self.top - top)
        mixed = product("...qs,...sd->...qd", weights.astype(values.dtype), values)
        return Softmax(top, self.mass * fade + weights.sum(axis=-1, keepdims=True), self.mixed * fade + mixed)

    def result(self) -> Array:
        return self.mixed / jnp.maximum(self.mass, 1)  # The top score alone has a mass of 1.


def _exp(x: Array) -> Array:
    """Along a short last axis, XLA's CPU code takes exponentials one at a time. So it is given a vector."""
    if x.shape[-1] > 32:
        return jnp.exp(x)
    return jax.lax.optimization_barrier(jnp.exp(jax.lax.optimization_barrier(x.ravel()))).reshape(x.shape)


class _Marks(NamedTuple):
    """The inputs of the attention mask, for each block of each row."""

    segment: Int[Array, "block token"]
    parent: Int[Array, "block token"]
    place: Int[Array, "block token"]


class _Pairs(NamedTuple):
    total: Int[Array, ""]
    query: Int[Array, " pair"]
    key: Int[Array, " pair"]


def blocks_of(length: int) -> tuple[int, int]:
    """The number and size of a row's blocks. The size is the least multiple of 16 that covers the row."""
    blocks = -(-length // BLOCK)
    return blocks, 16 * -(-length // (16 * blocks)) if blocks > 1 else length


def blockwise(
    queries: Float[Array, "row token kv per dim"],
    keys: Float[Array, "row kv token dim"],
    values: Float[Array, "row kv token dim"],
    segment: Int[Array, "row token"],
    parent: Int[Array, "row token"],
) -> Float[Array, "row token kv per dim"]:
    """A token sees its own segment up to itself, its parent segment, and the common start."""
    rows, length, kv, per, dim = queries.shape
    blocks, size = blocks_of(length)

    def cut(x: Array, fill: int = 0) -> Array:
        """From row token ... to block token ..."""
        x = jnp.pad(x, [(0, 0), (0, blocks * size - length)] + [(0, 0)] * (x.ndim - 2), constant_values=fill)
        return x.reshape(rows * blocks, size, *x.shape[2:])

    index = jnp.tile(jnp.arange(blocks * size).reshape(blocks, size), (rows, 1))
    marks = _Marks(cut(segment, NO_SEGMENT), cut(parent, NO_SEGMENT), index)
    queries = jnp.moveaxis(cut(queries), 1, 3).reshape(-1, kv, per * size, dim)
    keys, values = (cut(x.swapaxes(1, 2)).swapaxes(1, 2) for x in (keys, values))
    if blocks > 1:
        mixed = _attend(queries, keys, values, marks, _pairs(marks, rows))
    else:  # Short rows are taken all at once.
        weights = jax.nn.softmax(jax.vmap(_scores)(queries, keys, marks, marks))
        mixed = product("bkqs,bksd->bkqd", weights.astype(values.dtype), values).astype(values.dtype)
    by_token = jnp.moveaxis(mixed.reshape(-1, kv, per, size, dim), 3, 1)
    return by_token.reshape(rows, -1, kv, per, dim)[:, :length]


def _pairs(marks: _Marks, rows: int) -> _Pairs:
    """The pairs of blocks to visit: the keys' range of segments meets the queries' own or their parents'.

    Keys of the common start are visited from all blocks but those of padding alone.
    """

    def span(numbers: Array) -> tuple[Array, Array]:
        low = jnp.where(numbers < 0, jnp.iinfo(jnp.int32).max, numbers).min(axis=1)
        return low.reshape(rows, -1), numbers.max(axis=1).reshape(rows, -1)

    low, high = own = span(marks.segment)
    blocks = low.shape[1]
    inside, above = (
        (least[:, :, None] <= high[:, None]) & (low[:, None] <= most[:, :, None])
        for least, most in (own, span(marks.parent))
    )
    real, common = (
        x.any(axis=1).reshape(rows, -1) for x in (marks.segment != NO_SEGMENT, marks.segment == COMMON)
    )
    visited = (inside | above | (real[:, :, None] & common[:, None])) & jnp.tri(blocks, dtype=bool)
    row, query, key = jnp.nonzero(visited, size=rows * blocks * (blocks + 1) // 2)
    return _Pairs(visited.sum(), row * blocks + query, row * blocks + key)


def _scores(
    queries: Float[Array, "kv query dim"], keys: Float[Array, "kv key dim"], asking: _Marks, asked: _Marks
) -> Float[Array, "kv query key"]:
    """Masked scores. The query axis holds all of one head's queries, then the next head's."""
    key = asked.segment
    related = (key == asking.segment[:, None]) | ((key == asking.parent[:, None]) & (key != NO_SEGMENT))
    visible = (related | (key == COMMON)) & (asked.place <= asking.place[:, None])
    scores = product("kqd,ksd->kqs", queries, keys)
    return jnp.where(visible, scores.reshape(len(keys), -1, *visible.shape), HIDDEN).reshape(scores.shape)


def _block(tree: Any, index: Array) -> Any:
    return jax.tree.map(lambda x: jax.lax.dynamic_index_in_dim(x, index, keepdims=False), tree)


def _with_block(tree: Any, index: Array, block: Any) -> Any:
    return jax.tree.map(lambda x, new: jax.lax.dynamic_update_index_in_dim(x, new, index, 0), tree, block)


@jax.custom_vjp
def _attend(queries: Array, keys: Array, values: Array, marks: _Marks, pairs: _Pairs) -> Array:
    return _forward(queries, keys, values, marks, pairs)[0]


def _forward(queries: Array, keys: Array, values: Array, marks: _Marks, pairs: _Pairs) -> tuple[Array, Any]:
    def visit(pair: Array, softmax: Softmax) -> Softmax:
        i, j = pairs.query[pair], pairs.key[pair]
        scores = _scores(_block(queries, i), _block(keys, j), _block(marks, i), _block(marks, j))
        return _with_block(softmax, i, _block(softmax, i).extend(scores, _block(values, j)))

    softmax = jax.lax.fori_loop(0, pairs.total, visit, Softmax.empty(queries.shape))
    mixed = softmax.result().astype(queries.dtype)
    log_mass = softmax.top + jnp.log(jnp.maximum(softmax.mass, 1))
    return mixed, (queries, keys, values, marks, pairs, mixed, log_mass)


def _backward(saved: Any, d_mixed: Array) -> tuple[Array, Array, Array, None, None]:
    """With weights P and output O: dV = P'dO, dS = P (dO V' - sum(dO O)), dQ = dS K, dK = dS'Q."""
    queries, keys, values, marks, pairs, mixed, log_mass = saved
    baseline = jnp.sum(d_mixed.astype(jnp.float32) * mixed, axis=-1, keepdims=True)

    def visit(pair: Array, totals: tuple[Array, ...]) -> tuple[Array, ...]:
        i, j = pairs.query[pair], pairs.key[pair]
        q, d_out, k, v = _block(queries, i), _block(d_mixed, i), _block(keys, j), _block(values, j)
        weights = jnp.exp(_scores(q, k, _block(marks, i), _block(marks, j)) - _block(log_mass, i))
        d_scores = (weights * (product("kqd,ksd->kqs", d_out, v) - _block(baseline, i))).astype(q.dtype)
        parts = (
            product("kqs,ksd->kqd", d_scores, k),
            product("kqs,kqd->ksd", d_scores, q),
            product("kqs,kqd->ksd", weights.astype(q.dtype), d_out),
        )
        return tuple(
            _with_block(total, at, _block(total, at) + part)
            for total, at, part in zip(totals, (i, j, j), parts, strict=True)
        )

    zeros = tuple(jnp.zeros(x.shape) for x in (queries, keys, values))
    d_queries, d_keys, d_values = (
        x.astype(queries.dtype) for x in jax.lax.fori_loop(0, pairs.total, visit, zeros)
    )
    return d_queries, d_keys, d_values, None, None


_attend.defvjp(_forward, _backward)
