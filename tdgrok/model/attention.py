"""Attention within packed rows, by the kernel that suits the platform. None builds the full score matrix.

Queries are already divided by sqrt(dim). In shapes, `kv` is the key heads, and `per` the query heads of each.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Float, Int

from tdgrok.errors import UserError
from tdgrok.model.blockwise import blockwise
from tdgrok.model.hardware import capability
from tdgrok.model.layout import NO_SEGMENT, Layout
from tdgrok.model.sharding import ROW_AXES, platform

Queries = Float[Array, "row token kv per dim"]

# How rows must be packed for each kernel.
LAYOUTS = {"blockwise": Layout.SHARED, "splash": Layout.REPEATED, "cudnn": Layout.ALONE}


class KeysValues(NamedTuple):
    """Keys and values of one shape. The sequence is the last axis but one."""

    keys: Float[Array, "... kv length dim"]
    values: Float[Array, "... kv length dim"]


# Attention of one layer, by its number. It takes a cache and gives it back, with any new entries written.
# Training has `Packed`, and no cache. The engine has its own.
Attend = Callable[[Queries, KeysValues, Array, Any], tuple[Queries, Any]]


def choose_kernel(asked: str, mesh: Mesh, dtype: str, head_dim: int) -> str:
    """Resolves `model.attention`. Off a TPU, splash is interpreted, which is of use to tests alone."""
    # JAX does not check the GPU's age: on an older one, cuDNN fails as the program compiles.
    needs = {
        "an NVIDIA GPU of compute capability 8.0 (Ampere) or later": capability(mesh.devices.flat[0]) >= (8,),
        f"model.dtype=bfloat16, not {dtype}": dtype == "bfloat16",
        f"a head size of at most 128 that 8 divides, not {head_dim}": head_dim <= 128 and head_dim % 8 == 0,
    }
    unmet = [need for need, met in needs.items() if not met]
    if asked == "cudnn" and unmet:
        raise UserError(f"model.attention=cudnn needs {unmet[0]}; set it to auto")
    if asked != "auto":
        return asked
    return "splash" if platform(mesh) == "tpu" else "blockwise" if unmet else "cudnn"


@flax.struct.dataclass
class Packed:
    """Attention within rows of segments, as layout.py describes them.

    The rows must be in the kernel's layout. The output at padding is finite, and has no meaning.
    """

    segment: Int[Array, "row token"]
    parent: Int[Array, "row token"]
    kernel: str = flax.struct.field(pytree_node=False)
    mesh: Mesh = flax.struct.field(pytree_node=False)

    def __call__(self, queries: Queries, new: KeysValues, layer: Array, cache: Any) -> tuple[Queries, Any]:
        kernel: Any = {
            "blockwise": blockwise,
            "splash": functools.partial(splash, interpret=platform(self.mesh) != "tpu"),
            "cudnn": causal,
        }[self.kernel]
        rows, by_token, by_head = P(ROW_AXES), P(ROW_AXES, None, "tensor"), P(ROW_AXES, "tensor")
        specs = (by_token, by_head, by_head, rows, rows)
        on_each_device = jax.shard_map(
            kernel, mesh=self.mesh, in_specs=specs, out_specs=by_token, check_vma=False
        )
        return on_each_device(queries, *new, self.segment, self.parent), cache


def splash(
    queries: Queries, keys: Array, values: Array, segment: Array, parent: Array, *, interpret: bool
) -> Queries:
    """Pallas splash attention. It has no parent segments, so each rollout needs a copy of its prompt."""
    from jax.experimental.pallas.ops.tpu import splash_attention as pallas

    rows, length, kv, per, dim = queries.shape
    block = 512 if length > 2048 else 128
    padded = -(-length // block) * block
    names = ("q", "kv", "kv_compute", "q_dkv", "kv_dkv", "kv_dkv_compute", "q_dq", "kv_dq")
    sizes: dict[str, Any] = {f"block_{name}": block for name in names}
    with jax.ensure_compile_time_eval():  # The mask's tables are constants, under any transformation.
        kernel = pallas.make_splash_mha_single_device(
            pallas.MultiHeadMask([pallas.CausalMask((padded, padded))] * (kv * per)),
            block_sizes=pallas.BlockSizes(**sizes),
            interpret=interpret,
        )
    heads = queries.reshape(rows, length, kv * per, dim).swapaxes(1, 2)
    inputs = [jnp.pad(x, [(0, 0), (0, 0), (0, padded - length), (0, 0)]) for x in (heads, keys, values)]
    segment = jnp.pad(segment, [(0, 0), (0, padded - length)], constant_values=NO_SEGMENT)

    def one_row(segment: Array, *inputs: Array) -> Any:
        return _skipping(kernel, segment.reshape(-1, block))(*inputs, pallas.SegmentIds(segment, segment))

    mixed = jax.vmap(one_row)(segment, *inputs)
    return mixed[:, :, :length].swapaxes(1, 2).reshape(queries.shape)


def _skipping(kernel: Any, segment: Int[Array, "block token"]) -> Any:
    """A causal splash kernel that also skips the blocks of other rollouts, and of padding.

    Its tables say, for each block of queries and of keys, whether to visit that pair, and which block to have
    loaded. Splash can make them from a mask that is not constant, but then needs the whole mask in memory.
    """
    query, key = jnp.indices((len(segment),) * 2)
    same = (segment[:, :1] == segment[:, -1]) & (segment[:, :1] != NO_SEGMENT)
    visited = (query == key) | ((query > key) & same)  # A segment's tokens are next to each other.
    keys = jnp.clip(key, query + 1 - visited.sum(axis=1, keepdims=True), query)
    queries = jnp.clip(query, key, key - 1 + visited.sum(axis=0))
    tables = (kernel.fwd_mask_info, keys), (kernel.dq_mask_info, keys), (kernel.dkv_mask_info, queries)
    changed = (
        x._replace(block_mask=x.block_mask * visited, data_next=loaded[None].astype(x.data_next.dtype))
        for x, loaded in tables
    )
    return type(kernel)(*changed, **kernel.kwargs)


def causal(
    queries: Queries,
    keys: Array,
    values: Array,
    segment: Array,
    parent: Array,
    *,
    implementation: Any = "cudnn",
) -> Queries:
    """cuDNN's flash attention. A row holds one sequence, and no real token looks at the padding after it."""
    rows, length, kv, per, dim = queries.shape
    inputs = (queries.reshape(rows, length, kv * per, dim), keys.swapaxes(1, 2), values.swapaxes(1, 2))
    even = [jnp.pad(x, [(0, 0), (0, length % 2), (0, 0), (0, 0)]) for x in inputs]  # For its backward pass.
    mixed = jax.nn.dot_product_attention(*even, scale=1.0, is_causal=True, implementation=implementation)
    return mixed[:, :length].reshape(queries.shape)
