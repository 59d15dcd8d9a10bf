"""Counts a device's memory: it sizes the KV cache, and refuses what cannot work before any long work."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import psutil

from tdgrok.config import Config
from tdgrok.engine.sampling import Sampling, entry_bytes, paging_for
from tdgrok.errors import UserError
from tdgrok.model.architecture import Architecture
from tdgrok.model.lora import split
from tdgrok.model.sharding import data_shards, weight_shardings, with_shardings
from tdgrok.model.transformer import Decoder, Params
from tdgrok.rl.optimiser import Optimiser

GIB = 2**30
# How much of the memory sampling may take. The rest is for what is not counted, and on a CPU for the host.
ACCELERATOR_SHARE, _CPU_SHARE = 0.9, 0.75
_LOGIT_COPIES = 6  # Top-p sorts the logits, and keeps their order and their running sum.
_SLOTS_SHARE = 1 / 8  # Of the free memory, for the slots' own arrays. More would crowd out the cache.


def check_shapes(config: Config, model: Decoder) -> None:
    """Refuses lengths, a vocabulary and a mesh that the model cannot have."""
    arch, prompt = model.arch, config.sampler.max_prompt_tokens
    for key, new in (("sampler", config.sampler.max_new_tokens), ("eval", config.eval.max_new_tokens)):
        prefix = config.sampler.max_prefix_tokens * (key == "sampler")
        if prompt + prefix + new > arch.max_positions:
            between = f"sampler.max_prefix_tokens={prefix} + " * bool(prefix)
            raise UserError(
                f"sampler.max_prompt_tokens={prompt} + {between}{key}.max_new_tokens={new} is more than the "
                f"model's {arch.max_positions} positions; lower one of them"
            )
    if model.tokens > arch.vocab:
        raise UserError(
            f"model {config.model.name}: its tokenizer has {model.tokens} tokens, its weights {arch.vocab}"
        )
    check_heads(arch, config.mesh.tensor)


def check_heads(arch: Architecture, tensor: int) -> None:
    """Refuses a `mesh.tensor` that cannot split a model's heads."""
    if arch.kv_heads % tensor:
        raise UserError(f"mesh.tensor={tensor} must divide the model's {arch.kv_heads} key and value heads")


def check_fit(config: Config, needs: Mapping[str, float], beside: int = 0) -> None:
    """Refuses any of these programs whose bytes do not fit in a device's memory, with `beside` more."""
    limit = _stats().get("bytes_limit") or psutil.virtual_memory().total
    for name, need in needs.items():
        if beside + need > limit:
            raise UserError(too_large(config, name, beside + need, limit))


def state_bytes(config: Config, model: Decoder, *, training: bool = True, mesh: Any = None) -> int:
    """The bytes that a device holds throughout.

    That is the weights and, in training, their gradient, the optimiser's moments and any reference for KL.
    """
    trained, frozen = map(_bytes, split(with_shardings(model.param_shapes(), mesh or model.mesh), model.lora))
    if not training:
        return trained + frozen
    reference = trained * np.dtype(model.dtype).itemsize // 4 if config.grpo.kl and not frozen else 0
    return (2 + _moments(config)) * trained + frozen + reference


def _moments(config: Config) -> int:
    """How many float32 copies of the weights the optimiser keeps: 2 for Adam, 1 for Lion, 0 for Adafactor."""
    matrix = jax.ShapeDtypeStruct((256, 256), np.float32)
    kept = jax.tree.leaves(Optimiser(config.optimiser).state_shapes({"weight": matrix}))
    return sum(x.size * x.dtype.itemsize for x in kept) // (4 * matrix.size)


def working_bytes(program: jax.stages.Compiled) -> int:
    """The bytes that a program needs beside the state while it runs, by XLA's count."""
    if not (memory := program.memory_analysis()):
        return 0
    results = memory.output_size_in_bytes - memory.alias_size_in_bytes
    return memory.temp_size_in_bytes + memory.generated_code_size_in_bytes + results


def sampling_limit() -> float:
    """The bytes that a device may hold while it samples."""
    if limit := _stats().get("bytes_limit"):
        return ACCELERATOR_SHARE * limit
    return _CPU_SHARE * psutil.virtual_memory().total / jax.local_device_count()


def held_bytes(config: Config, model: Decoder, *, training: bool) -> int:
    """`state_bytes`, or all that the device holds now if that is more, as in a notebook with other models."""
    alone = not training and jax.process_count() == 1
    in_use = GIB * math.ceil(_stats().get("bytes_in_use", 0) / GIB) if alone else 0
    return max(state_bytes(config, model, training=training), in_use)


def fitted(model: Decoder, sampling: Sampling, free: float, mesh: Any = None) -> Sampling:
    """Sets `slots` and `cache_tokens`, where they are 0 and a device's `free` bytes bound them."""
    mesh, arch = mesh or model.mesh, model.arch
    shards = data_shards(mesh)
    free, paging = free - _beside_cache(model, sampling, mesh), paging_for(model, sampling, shards)
    entry = entry_bytes(model, paging) / mesh.shape["tensor"]
    copied = (paging.kernel == "xla") * paging.block * paging.page * entry / arch.layers  # In attention.
    slot = _LOGIT_COPIES * 4 * arch.vocab + copied
    if (
        not sampling.slots
        and (most := max(int(_SLOTS_SHARE * free / slot), 8)) < sampling.stage_slots(shards)[0]
    ):
        sampling = dataclasses.replace(sampling, slots=most)
    prefill = 4 * sampling.max_prompt_tokens * (3 * arch.hidden + 4 * arch.width)
    tokens = int((free - max(slot * sampling.stage_slots(shards)[0], prefill)) / entry)
    if sampling.cache_tokens or tokens >= paging.pages * paging.page:
        return sampling
    return dataclasses.replace(sampling, cache_tokens=max(tokens, 1))


def least_bytes(
    config: Config, model: Decoder, sampling: Sampling, *, training: bool = True, mesh: Any = None
) -> dict[str, float]:
    """Lower bounds on a device's memory, with no compiling, under the names of the programs.

    state       `state_bytes`
    sample      state + the KV cache + the weights as sampling holds them + the sampled tokens
    accumulate  state + the activations that one microbatch keeps for the backward pass

    Args:
      mesh: One to count for in place of the model's own. It may be abstract.
    """
    mesh, arch, tensor = mesh or model.mesh, model.arch, config.mesh.tensor
    state = state_bytes(config, model, training=training, mesh=mesh)
    least = {"state": state, sampling.name: state + sampling_bytes(model, sampling, mesh)}
    if training:
        per_token = arch.layers * (arch.width if model.remat else 2 * arch.hidden) / tensor
        tokens = config.grpo.microbatch_rows * config.row_tokens
        least["accumulate"] = state + per_token * np.dtype(model.dtype).itemsize * tokens
    return least


def sampling_bytes(model: Decoder, sampling: Sampling, mesh: Any) -> float:
    """The least that sampling takes beside the state."""
    paging = paging_for(model, sampling, data_shards(mesh))
    cache = paging.pages * paging.page * entry_bytes(model, paging) / mesh.shape["tensor"]
    return cache + _beside_cache(model, sampling, mesh)


def _beside_cache(model: Decoder, sampling: Sampling, mesh: Any) -> int:
    """A copy of the weights that must be cast or gathered, and the tokens with their log-probabilities."""
    shapes = model.param_shapes()
    gathered = jax.tree.leaves(weight_shardings(shapes, mesh, gathered=True))
    copies = [
        x.update(dtype=model.dtype, sharding=where)
        for x, where in zip(jax.tree.leaves(shapes), gathered, strict=True)
        if x.dtype != model.dtype or mesh.shape["fsdp"] > 1
    ]
    rollouts = sampling.prompts // data_shards(mesh) * sampling.group_size
    return _bytes(copies) + 8 * rollouts * sampling.max_new_tokens


def too_large(config: Config, name: str, need: float, limit: float) -> str:
    """The message for a program that needs more bytes than the limit, with the settings to change."""
    remat, lora = "set model.remat, " * (not config.model.remat), "set lora.rank, " * (not config.lora.rank)
    weights = f"raise mesh.fsdp, {lora}or use more devices or a smaller model"
    cache = "raise mesh.tensor, or lower " + "sampler.cache_tokens, " * bool(config.sampler.cache_tokens)
    rows = f"{remat}raise mesh.tensor, or lower grpo.microbatch_rows, grpo.row_tokens, grpo.logit_tokens or "
    what, advice = {
        "state": ("holding the weights and their state", weights),
        "apply": ("the optimiser's update", weights),
        "sample": ("sampling", cache + "grpo.prompts_per_step, grpo.group_size or the sampler's lengths"),
        "evaluate": ("evaluating", cache + "eval.max_new_tokens, eval.samples or the sampler's lengths"),
        "teach": ("the teacher", "raise mesh.tensor, lower teacher.max_tokens, or give a smaller teacher"),
        "accumulate": ("the update", rows + "the sampler's lengths"),
        "reference": ("scoring with the reference", rows + "the sampler's lengths"),
    }[name.split()[0]]
    return f"{what} needs at least {need / GIB:,.1f} GiB a device, of {limit / GIB:.1f}; {advice}"


def _bytes(shapes: Params) -> int:
    return sum(math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize for x in jax.tree.leaves(shapes))


def _stats() -> dict[str, int]:
    return jax.local_devices()[0].memory_stats() or {}
