"""One decoder for Llama, Qwen2 and Qwen3. It holds no state: weights and caches are arguments.

Modules carry Hugging Face's names, so a weight's path here is its name in a checkpoint there.
"""

import dataclasses
import functools
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from tdgrok.config import LoraConfig
from tdgrok.model.architecture import Architecture
from tdgrok.model.attention import Attend, KeysValues, Packed
from tdgrok.model.layers import INIT, NO_LORA, Linear, RMSNorm, project, rotate, rotation
from tdgrok.model.lora import join, split
from tdgrok.model.sharding import ROW_AXES, held

Params = Any  # Nested dicts of arrays.
Cache = Any  # The engine's KV cache, or None.
Hidden = Float[Array, "row token width"]
Carried = tuple[Hidden, Cache]


class SelfAttention(nn.Module):
    arch: Architecture
    lora: LoraConfig
    mesh: Mesh

    @nn.compact
    def __call__(self, x: Hidden, cache: Cache, index: Array, cos_sin: Array, attend: Attend) -> Carried:
        arch, rows = self.arch, x.shape[:2]
        queries, keys, values = (
            Linear(heads * arch.head_dim, arch.qkv_bias, self.lora, self.mesh, name=name)(x).reshape(
                *rows, heads, arch.head_dim
            )
            for name, heads in [("q_proj", arch.heads), ("k_proj", arch.kv_heads), ("v_proj", arch.kv_heads)]
        )
        if arch.qk_norm:
            queries = RMSNorm(arch.norm_eps, x.dtype, name="q_norm")(queries)
            keys = RMSNorm(arch.norm_eps, x.dtype, name="k_norm")(keys)
        queries = rotate(queries, cos_sin * arch.head_dim**-0.5).reshape(
            *rows, arch.kv_heads, -1, arch.head_dim
        )
        new = KeysValues(rotate(keys, cos_sin).swapaxes(1, 2), values.swapaxes(1, 2))
        mixed, cache = attend(queries, new, index, cache)
        mixed = mixed.reshape(*rows, -1).astype(x.dtype)
        return Linear(arch.width, arch.out_bias, self.lora, self.mesh, name="o_proj")(mixed), cache


class Mlp(nn.Module):
    arch: Architecture
    lora: LoraConfig
    mesh: Mesh

    @nn.compact
    def __call__(self, x: Hidden) -> Hidden:
        gate = Linear(self.arch.hidden, self.arch.mlp_bias, self.lora, self.mesh, name="gate_proj")(x)
        up = Linear(self.arch.hidden, self.arch.mlp_bias, self.lora, self.mesh, name="up_proj")(x)
        return Linear(self.arch.width, self.arch.mlp_bias, self.lora, self.mesh, name="down_proj")(
            nn.silu(gate) * up
        )


class Layer(nn.Module):
    arch: Architecture
    lora: LoraConfig
    mesh: Mesh

    @nn.compact
    def __call__(
        self, carried: Carried, index: Array, cos_sin: Array, attend: Attend
    ) -> tuple[Carried, None]:
        x, cache = carried
        # Between layers a long row is split by tensor too, since this is what the backward pass keeps.
        along = (
            "tensor" if isinstance(attend, Packed) and not x.shape[1] % self.mesh.shape["tensor"] else None
        )
        x = held(x, self.mesh, ROW_AXES, along)
        normed = RMSNorm(self.arch.norm_eps, x.dtype, name="input_layernorm")(x)
        normed = held(normed, self.mesh, ROW_AXES)
        mixed, cache = SelfAttention(self.arch, self.lora, self.mesh, name="self_attn")(
            normed, cache, index, cos_sin, attend
        )
        x = held(x + mixed, self.mesh, ROW_AXES, along)
        normed = RMSNorm(self.arch.norm_eps, x.dtype, name="post_attention_layernorm")(x)
        x += Mlp(self.arch, self.lora, self.mesh, name="mlp")(held(normed, self.mesh, ROW_AXES))
        return (held(x, self.mesh, ROW_AXES, along), cache), None


class Decoder(nn.Module):
    """The policy.

    Attributes:
      arch: Its shape.
      mesh: The devices that it runs on.
      tokens: How many rows of the vocabulary the tokenizer has. The rest are padding, with no probability.
      dtype: The type of activations and products.
      scan: Whether the layers' weights are stacked under `layers`, or stand apart as `layers_0`, ...
      remat: Whether the backward pass recomputes each layer.
      lora: The adapters, if any. With them, all other weights are frozen, and held in `dtype`.
      kernel: For attention within packed rows.
      frozen: Whether no weight trains, so that all are held in `dtype`.
    """

    arch: Architecture
    mesh: Mesh
    tokens: int
    dtype: str = "float32"
    scan: bool = False
    remat: bool = False
    lora: LoraConfig = NO_LORA
    kernel: str = "blockwise"
    frozen: bool = False

    @nn.compact
    def __call__(
        self,
        tokens: Int[Array, "row token"],
        position: Int[Array, "row token"],
        attend: Attend,
        cache: Cache = None,
    ) -> Carried:
        """Gives the last hidden states, and the cache as `attend` has left it."""
        arch = self.arch
        x = self.param("embed_tokens", INIT, (arch.vocab, arch.width))[tokens].astype(self.dtype)
        if not arch.tied:
            self.param("lm_head", INIT, (arch.vocab, arch.width))
        cos_sin, parts = rotation(position, arch), (arch, self.lora, self.mesh)
        layer: Any = nn.remat(Layer, prevent_cse=not self.scan) if self.remat and cache is None else Layer
        if self.scan:
            stack = nn.scan(
                layer,
                variable_axes={"params": 0},
                split_rngs={"params": True},
                in_axes=(0, nn.broadcast, nn.broadcast),
                length=arch.layers,
            )
            (x, cache), _ = stack(*parts, name="layers")((x, cache), jnp.arange(arch.layers), cos_sin, attend)
        else:
            # One jitted function serves all layers, so Python traces a layer once, and not once for each.
            apply = jax.jit(layer(*parts, parent=None).apply)
            for index in range(arch.layers):
                name, inputs = f"layers_{index}", ((x, cache), jnp.int32(index), cos_sin, attend)
                if self.is_initializing():
                    (x, cache), _ = layer(*parts, name=name)(*inputs)
                else:
                    (x, cache), _ = apply({"params": self.get_variable("params", name)}, *inputs)
        x = held(x, self.mesh, ROW_AXES)
        return RMSNorm(arch.norm_eps, x.dtype, name="norm")(x), cache

    @nn.nowrap
    def forward(self, params: Params, *inputs: Any) -> Carried:
        """`__call__` as a pure function of the weights."""
        return cast(Carried, self.apply({"params": params}, *inputs))

    @nn.nowrap
    def packed(self, segment: Int[Array, "row token"], parent: Int[Array, "row token"]) -> Packed:
        """Attention within rows of these segments."""
        return Packed(segment, parent, self.kernel, self.mesh)

    @nn.nowrap
    def logits(self, params: Params, hidden: Float[Array, "... width"]) -> Float[Array, "... vocab"]:
        """Float32 logits. Not part of `forward`, so that callers can take a few positions at a time."""
        logits = project(hidden, params[self.arch.head], self.mesh)
        if self.tokens < self.arch.vocab:
            return jnp.where(jnp.arange(self.arch.vocab) < self.tokens, logits, -jnp.inf)
        return logits

    @nn.nowrap
    def random_params(self, key: Array) -> Params:
        """Fresh float32 weights."""
        zeros = jnp.zeros((self.mesh.size, 1), jnp.int32)
        return self.init(key, zeros, zeros, Packed(zeros, zeros, "blockwise", self.mesh))["params"]

    @nn.nowrap
    def param_shapes(self) -> Params:
        """The weights' shapes and types, with no memory behind them."""
        trained, frozen = ({}, _shapes(self)) if self.frozen else split(_shapes(self), self.lora)
        trained = jax.tree.map(lambda x: x, trained)  # A copy, so that no caller can change what is cached.
        return join(trained, jax.tree.map(lambda x: x.update(dtype=self.dtype), frozen))


@functools.lru_cache(maxsize=16)
def _shapes(model: Decoder) -> Params:
    """The weights' shapes. Unrolled layers are all alike, so only one is traced."""
    small = model if model.scan else model.clone(arch=dataclasses.replace(model.arch, layers=1))
    shapes = jax.eval_shape(lambda: small.random_params(jax.random.key(0)))
    return shapes | {f"layers_{x}": shapes["layers_0"] for x in range(0 if model.scan else model.arch.layers)}
