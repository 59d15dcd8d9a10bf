"""Attention from one token in each slot to the pages in its table, on one device.

Each function gives the output, which has no meaning in an idle slot, and the number of entries that it read.
The kernels for TPUs and GPUs are those that ship in JAX. They read a prompt once for each rollout.
"""

import contextlib
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tdgrok.engine.sampling import Paging
from tdgrok.engine.schedule import Slots
from tdgrok.model.attention import KeysValues
from tdgrok.model.blockwise import HIDDEN, Softmax
from tdgrok.model.layers import product

Heads = Float[Array, "slot kv per dim"]

_TABLE_CELLS = 2**16  # A TPU keeps the page tables in its scalar memory, of which these take a quarter.
_BLOCKS = 4096  # Blocks of threads that keep a GPU busy. Each writes a result, so more only cost.
_VISIT = 8  # Own pages that a CPU reads at a time: enough to pay for a turn of the loop.


def on_tpu(
    paging: Paging, queries: Heads, pool: KeysValues, slots: Slots, *, cores: int, interpret: bool
) -> tuple[Heads, Array]:
    """Pallas's kernel for TPUs. Where a chip has two `cores`, they share out the heads."""
    from jax.experimental.pallas import tpu
    from jax.experimental.pallas.ops.tpu.paged_attention import paged_attention

    count, kv, per, dim = queries.shape
    heads = queries.reshape(count, kv * per, dim).astype(jnp.float32)  # It sums in the queries' type.
    options: dict[str, Any] = {"megacore_mode": "kv_head"} if cores == 2 and kv % 2 == 0 else {}
    most = max(_TABLE_CELLS // paging.columns, 1)
    interpreted = tpu.InterpretParams(num_cores_or_threads=cores)
    with tpu.force_tpu_interpret_mode(interpreted) if interpret else contextlib.nullcontext():
        parts = [
            paged_attention(
                heads[x],
                *pool,
                slots.length[x],
                slots.table[x],
                pages_per_compute_block=paging.block,
                **options,
            )
            for x in (slice(first, first + most) for first in range(0, count, most))
        ]
    return jnp.concatenate(parts).reshape(queries.shape), kernel_reads(paging, slots.length)


def on_gpu(
    paging: Paging, queries: Heads, pool: KeysValues, slots: Slots, *, scales: Array | None, interpret: bool
) -> tuple[Heads, Array]:
    """Pallas's kernel for Triton. With few slots, it splits each one's pages over blocks of threads."""
    from jax.experimental.pallas.ops.gpu.paged_attention import paged_attention

    count, kv, per, dim = queries.shape
    splits = min(max(_BLOCKS // (count * kv), 1), 16, paging.columns)
    mixed = paged_attention(
        queries.reshape(count, kv * per, dim),
        *pool,
        jnp.pad(slots.table, [(0, 0), (0, -paging.columns % (splits * paging.block))]),
        slots.length,
        scales,
        scales,
        pages_per_compute_block=paging.block,
        k_splits=splits,
        interpret=interpret,
    )
    return mixed.reshape(queries.shape), kernel_reads(paging, slots.length)


def kernel_reads(paging: Paging, lengths: Int[Array, " slot"]) -> Int[Array, ""]:
    """The entries that those kernels read: whole blocks, as far as each slot's length."""
    size = paging.block * paging.page
    return (size * -(-lengths // size)).sum()


def in_xla(
    paging: Paging, queries: Heads, pool: KeysValues, slots: Slots, *, group: int, cpu: bool
) -> tuple[Heads, Array]:
    """Plain XLA. It reads the prompts' pages, and then the rollouts' own.

    A turn of a loop costs an accelerator much, so there all slots are read together. A CPU reads a prompt
    once for its group, and own pages for a few slots at a time. Slots are in order of age, so those few are
    of like lengths.
    """
    count, queries = len(queries), queries.swapaxes(0, 1)
    read_into = functools.partial(_read, paging, queries, pool)
    window, block = _visit(paging, count) if cpu else (count, paging.block)
    state = Softmax.empty(queries.shape), jnp.int32(0)
    if cpu and group > 1:
        state = read_into(state, slots.table, slots.shared, min(group, count), paging.block, slots.prompt)
    else:
        state = read_into(state, slots.table, slots.shared, window, paging.block)
    columns = -(-slots.shared[:, None] // paging.page) + jnp.arange(paging.own + block - 1)
    table = jnp.take_along_axis(slots.table, columns, axis=1, mode="clip")
    softmax, read = read_into(state, table, slots.length - slots.shared, window, block)
    return softmax.result().swapaxes(0, 1), read


def _visit(paging: Paging, slots: int) -> tuple[int, int]:
    """How many slots a CPU reads at a time, and how many pages of each.

    Each slot wastes half a block of pages, and the last window half of its slots. The sum is least when they
    are equal, which this works out for responses of half the limit.
    """
    window = min(2 ** max(round(math.log2(2 * _VISIT * slots / paging.own) / 2), 0), _VISIT, slots)
    return window, min(_VISIT // window, paging.own)


def _read(
    paging: Paging,
    queries: Float[Array, "kv slot per dim"],
    pool: KeysValues,
    state: tuple[Softmax, Array],
    table: Int[Array, "slot column"],
    length: Int[Array, " slot"],
    window: int,
    block: int,
    prompt: Int[Array, " slot"] | None = None,
) -> tuple[Softmax, Array]:
    """Extends each slot's softmax by the first `length` entries of its table, and adds to the count of reads.

    It takes `window` slots and `block` pages at a time. Given each slot's `prompt`, a window holds the slots
    of one prompt, and reads the first slot's pages for all of them.
    """
    kv, count, per, _ = queries.shape
    tables, size, numbers = window if prompt is None else 1, block * paging.page, jnp.arange(count)
    heads = pool.keys.shape[1] * jnp.arange(kv)[:, None, None]

    def next_window(carried: tuple[Array, Softmax, Array]) -> tuple[Array, Softmax, Array]:
        first, whole, read = carried

        def cut(x: Array) -> Array:
            """At the end, a window reaches back over slots that are done."""
            x = jax.lax.dynamic_slice_in_dim(x, first, window, axis=1 if x.ndim > 1 else 0)
            return x.reshape(kv, tables, -1, x.shape[-1]) if x.ndim > 1 else x

        mine = (cut(numbers) >= first) & (True if prompt is None else cut(prompt) == prompt[first])
        asking, visible = cut(queries), jnp.repeat(cut(length) * mine, per).reshape(tables, -1, 1)

        def visit(number: Array, softmax: Softmax) -> Softmax:
            pages = heads + jax.lax.dynamic_slice(table, (first, number * block), (tables, block))
            keys, values = (_take(x, pages, paging.dtype).astype(queries.dtype) for x in pool)
            scores = product("ktqd,ktsd->ktqs", asking, keys)
            return softmax.extend(
                jnp.where(number * size + jnp.arange(size) < visible, scores, HIDDEN), values
            )

        visits = -(-visible.max() // size)
        part = jax.lax.fori_loop(0, visits, visit, jax.tree.map(cut, whole))
        whole = jax.tree.map(
            lambda x, new: jax.lax.dynamic_update_slice_in_dim(x, new.reshape(kv, window, per, -1), first, 1),
            whole,
            part,
        )
        return first + mine.sum(), whole, read + visits * tables * size

    end = jnp.where(length > 0, numbers + 1, 0).max()
    return jax.lax.while_loop(lambda carried: carried[0] < end, next_window, (jnp.int32(0), *state))[1:]


def _take(pool: Array, pages: Int[Array, "kv table block"], dtype: str) -> Float[Array, "kv table entry dim"]:
    taken = (
        pool.reshape(-1, *pool.shape[2:]).at[pages].get(mode="promise_in_bounds", wrap_negative_indices=False)
    )
    return jax.lax.bitcast_convert_type(taken, dtype).reshape(*pages.shape[:2], -1, pool.shape[-1])
