"""The KV cache: one pool of pages on each data shard, split by head over the tensor axis.

Each layer's pages follow the last layer's in one array, so that no layer is ever sliced out, which would copy
it. Page tables count within a layer.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Float, Int, Shaped

from tdgrok.engine import paged_attention
from tdgrok.engine.prompts import NOWHERE
from tdgrok.engine.sampling import FLOAT8, Paging
from tdgrok.engine.schedule import Slots
from tdgrok.model.attention import KeysValues, Packed, Queries
from tdgrok.model.hardware import cores
from tdgrok.model.sharding import ROW_AXES, data_shards, held, platform
from tdgrok.model.transformer import Decoder


class KVCache(NamedTuple):
    """The pool, and a count of the entries that decoding has read from it, over all layers."""

    keys: Shaped[Array, "*shard kv page entry dim"]
    values: Shaped[Array, "*shard kv page entry dim"]
    scales: Float[Array, "*shard kv page entry"] | None  # All 1. The GPU's kernel needs them for 8 bits.
    read: Float[Array, "*shard"]


_ROWS, _BY_HEAD, _BY_TOKEN = P(ROW_AXES), P(ROW_AXES, "tensor"), P(ROW_AXES, None, "tensor")
_CACHE = KVCache._make([_BY_HEAD] * 3 + [_ROWS])


def empty_cache(model: Decoder, paging: Paging) -> KVCache:
    """Zeros, since attention gives stale entries a weight of 0, and needs them to be finite."""
    arch, dtype = model.arch, jnp.dtype(paging.dtype)
    shape = (data_shards(model.mesh), arch.kv_heads, arch.layers * paging.pages, paging.page, arch.head_dim)
    if paging.kernel == "xla" and dtype.itemsize < 4:  # To write a small float, a CPU would widen the pool.
        dtype = jnp.dtype(f"uint{8 * dtype.itemsize}")
    scales = jnp.ones(shape[:-1], model.dtype) if (paging.kernel, paging.dtype) == ("gpu", FLOAT8) else None
    arrays = jnp.zeros(shape, dtype), jnp.zeros(shape, dtype), jax.lax.optimization_barrier(scales)
    keys, values, scales = jax.tree.map(lambda x: held(x, model.mesh, *_BY_HEAD), arrays)
    return KVCache(keys, values, scales, jnp.zeros(shape[0]))


@flax.struct.dataclass
class Prefilling:
    """Attention within a row of prompts on each shard, which also writes their entries."""

    packed: Packed
    place: Int[Array, "shard token"]
    paging: Paging = flax.struct.field(pytree_node=False)

    def __call__(
        self, queries: Queries, new: KeysValues, layer: Array, cache: Any
    ) -> tuple[Queries, KVCache]:
        write = _on_each_device(
            functools.partial(_write, self.paging), self.packed.mesh, (_CACHE, _BY_HEAD, _ROWS, P()), _CACHE
        )
        return self.packed(queries, new, layer, write(cache, new, self.place, layer))


@flax.struct.dataclass
class Decoding:
    """Attention from one token in each slot to its pages, once its own entry is written there.

    The model sees each data shard as one row, with a token for each slot.
    """

    slots: Slots
    paging: Paging = flax.struct.field(pytree_node=False)
    group: int = flax.struct.field(pytree_node=False)
    mesh: Mesh = flax.struct.field(pytree_node=False)

    def __call__(
        self, queries: Queries, new: KeysValues, layer: Array, cache: Any
    ) -> tuple[Queries, KVCache]:
        def attend(cache: KVCache, new: KeysValues, queries: Array, slots: Slots, layer: Array) -> Any:
            cache = _write(self.paging, cache, new, slots.place, layer)
            slots = slots._replace(table=slots.table + layer * self.paging.pages)
            mixed, read = self._kernel(cache)(self.paging, queries, KeysValues(*cache[:2]), slots)
            return mixed.astype(queries.dtype), cache._replace(read=cache.read + read)

        specs = (_CACHE, _BY_HEAD, _BY_TOKEN, _ROWS, P())
        return _on_each_device(attend, self.mesh, specs, (_BY_TOKEN, _CACHE))(
            cache, new, queries, self.slots, layer
        )

    def _kernel(self, cache: KVCache) -> Callable[..., tuple[Array, Array]]:
        on, device = platform(self.mesh), self.mesh.devices.flat[0]
        if self.paging.kernel == "tpu":
            return functools.partial(paged_attention.on_tpu, cores=cores(device), interpret=on == "cpu")
        if self.paging.kernel == "gpu":
            return functools.partial(paged_attention.on_gpu, scales=cache.scales, interpret=on == "cpu")
        return functools.partial(paged_attention.in_xla, group=self.group, cpu=on == "cpu")


def copy_tails(paging: Paging, mesh: Mesh, cache: KVCache, slots: Slots) -> KVCache:
    """Copies its prompt's partly filled page to each rollout that starts, which goes on writing there."""
    if paging.kernel == "xla":
        return cache

    def copy(cache: KVCache, slots: Slots) -> KVCache:
        def one(state: tuple[KeysValues, Array]) -> tuple[KeysValues, Array]:
            pool, sources = state
            slot = sources.argmin()
            pages = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, sources[slot], 1, 1), pool)
            pool = jax.tree.map(
                lambda x, page: jax.lax.dynamic_update_slice_in_dim(
                    x, page, slots.place[slot] // paging.page, 1
                ),
                pool,
                jax.lax.optimization_barrier(pages),  # Fused with its write, the read would copy the pool.
            )
            return pool, sources.at[slot].set(NOWHERE)

        shape = cache.keys.shape
        pool = KeysValues(*(x.reshape(-1, paging.pages, *shape[2:]) for x in (cache.keys, cache.values)))
        pool = jax.lax.while_loop(lambda state: state[1].min() < NOWHERE, one, (pool, slots.source))[0]
        return cache._replace(keys=pool.keys.reshape(shape), values=pool.values.reshape(shape))

    return _on_each_device(copy, mesh, (_CACHE, _ROWS), _CACHE)(cache, slots)


def _write(paging: Paging, cache: KVCache, new: KeysValues, place: Array, layer: Array) -> KVCache:
    """Writes one layer's entries, as rows of a matrix, so that XLA keeps the layout that the kernels read."""
    kv, pages, page, dim = cache.keys.shape
    rows = (jnp.arange(kv)[:, None] * pages + layer * paging.pages) * page + place
    rows = jnp.where(place < NOWHERE, rows, kv * pages * page)

    def write(pool: Array, entries: Array) -> Array:
        most = float(jnp.finfo(paging.dtype).max)  # Past it, 8 bits give NaN.
        entries = entries.clip(-most, most) if paging.dtype == FLOAT8 else entries
        entries = jax.lax.bitcast_convert_type(entries.astype(paging.dtype), pool.dtype)
        return pool.reshape(-1, dim).at[rows].set(entries, mode="drop").reshape(pool.shape)

    return cache._replace(keys=write(cache.keys, new.keys), values=write(cache.values, new.values))


def _on_each_device(
    function: Callable[..., Any], mesh: Mesh, inputs: Any, outputs: Any
) -> Callable[..., Any]:
    """Runs a function on each device's part of its arguments, which it sees without their axis of shards."""

    def local(*arguments: Any) -> Any:
        result = function(*jax.tree.map(lambda x: x[0] if x.ndim else x, arguments))
        return jax.tree.map(lambda x: x[None], result)

    return jax.shard_map(local, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)
