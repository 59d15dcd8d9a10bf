"""The least time that a step can take on a slice: a roofline, over the turns that the engine would take."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from tdgrok.config import Config
from tdgrok.engine.paged_attention import kernel_reads
from tdgrok.engine.sampling import Paging, Sampling, entry_bytes, paging_for
from tdgrok.engine.schedule import running
from tdgrok.model.hardware import Peaks
from tdgrok.model.transformer import Decoder

# Deviations of the logarithm of a response's length: between prompts, and within a group. They are guesses.
_BETWEEN, _WITHIN = 0.65, 0.35
_TURNS = 4096  # Longer responses advance several tokens at a time, so that this takes seconds.


class StepWork(NamedTuple):
    """What the engine does in a step. All data shards turn together."""

    turns: dict[int, int]  # By the stage's slots.
    read: float  # Entries: in each turn, those of the shard that reads most.
    again: float  # Tokens that are decoded again after a put-back, over all that are kept.


def lognormal_lengths(mean: Any, sampling: Sampling, seed: int = 0) -> Int[np.ndarray, "prompt group"]:
    """Lengths that are alike within a group, and cut off at the limit. `mean` may be one for each prompt."""
    rng = np.random.default_rng(seed)
    log = _BETWEEN * rng.normal(size=(sampling.prompts, 1))
    log = log + _WITHIN * rng.normal(size=(sampling.prompts, sampling.group_size))
    drawn = np.reshape(mean, (-1, 1)) * np.exp(log - (_BETWEEN**2 + _WITHIN**2) / 2)
    return np.clip(drawn, 1, sampling.max_new_tokens).astype(np.int32)


def decoding(paging: Paging, sampling: Sampling, shards: int, prompt: int, lengths: np.ndarray) -> StepWork:
    """Runs the engine's schedule with no model, for prompts of `prompt` tokens and these responses."""
    widths, stride = sampling.stage_slots(shards), max(sampling.max_new_tokens // _TURNS, 1)
    lengths = np.pad(lengths, [(0, sampling.prompts - len(lengths)), (0, 0)])
    by_shard = lengths.reshape(-1, shards, sampling.group_size).swapaxes(0, 1).reshape(shards, -1)
    room = paging.pages - sampling.prompts // shards * -(-(prompt - 1) // paging.page)
    with jax.default_device(jax.devices("cpu")[0]):
        turns, read, decoded = _run(paging, tuple(widths), stride, room, prompt - 1, by_shard)
    again = float(decoded) / -int((by_shard // -stride).sum()) - 1
    return StepWork(dict(zip(widths, (stride * turns).tolist(), strict=True)), stride * float(read), again)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _run(
    paging: Paging, widths: tuple[int, ...], stride: int, room: Any, entries: Any, lengths: Array
) -> tuple[Array, ...]:
    """The turns of each stage, the entries read, and the tokens decoded, each over `stride`."""

    def turn(state: Any) -> Any:
        written, turns, read, decoded = state
        live = written < lengths
        stage = (live.sum(axis=1).max() <= jnp.array(widths[1:])).sum()
        runs = jax.vmap(functools.partial(running, paging, widths[0], room, paging.tail(entries)))(
            live, written
        )
        reads = jax.vmap(functools.partial(kernel_reads, paging))(runs * (entries + written + 1))
        written = jnp.where(live, runs * (written + stride), written)
        return written, turns.at[stage].add(1), read + reads.max(), decoded + runs.sum()

    start = jnp.zeros_like(lengths), jnp.zeros(len(widths), jnp.int32), jnp.float32(0), jnp.int32(0)
    return jax.lax.while_loop(lambda state: (state[0] < lengths).any(), turn, start)[1:]


def least_seconds(
    config: Config,
    model: Decoder,
    sampling: Sampling,
    shards: int,
    peaks: Peaks,
    prompt: int,
    lengths: np.ndarray,
) -> dict[str, Any]:
    """Seconds at a chip's peak rates, with nothing for communication, grading or the gaps between operations.

    cache    the entries that decoding reads, at the memory's bandwidth
    weights  in each turn, the longer of reading the weights and multiplying by them
    update   the FLOPs of training on every rollout, with its prompt counted once for its group
    """
    arch, tensor, paging = model.arch, config.mesh.tensor, paging_for(model, sampling, shards)
    work = decoding(paging, sampling, shards, prompt, lengths)
    weights = arch.forward_flops(1, 0, 1) / 2 / tensor
    reading = weights * np.dtype(model.dtype).itemsize / peaks.bandwidth
    tokens, each = int(lengths.sum()), lengths.astype(float)
    attended = float((each * (prompt + each / 2)).sum()) + len(each) * prompt**2 / 2
    forward = arch.forward_flops(tokens + len(each) * prompt, attended, tokens)
    return {
        "cache": work.read * entry_bytes(model, paging) / tensor / peaks.bandwidth,
        "weights": sum(
            n * max(reading, slots * 2 * weights / peaks.flops) for slots, n in work.turns.items()
        ),
        "update": config.forward_passes * forward / (shards * tensor * peaks.flops),
        "turns": sum(work.turns.values()),
        "again": work.again,
    }
