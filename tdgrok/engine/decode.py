"""Grouped sampling as one jitted program: a prefill, then a loop that decodes one token in each slot.

Each data shard has its own prompts, schedule and cache. Once no more rollouts are left than half of the
slots, decoding goes on in a loop of half the size, its next stage.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from tdgrok.engine.kv_cache import Decoding, KVCache, Prefilling, copy_tails, empty_cache
from tdgrok.engine.prompts import Prompts, Rows, lay_out
from tdgrok.engine.sample_token import sample_token
from tdgrok.engine.sampling import Paging, Sampling, paging_for
from tdgrok.engine.schedule import Schedule, first_schedule, next_turn
from tdgrok.model.attention import LAYOUTS
from tdgrok.model.layout import NO_SEGMENT
from tdgrok.model.sharding import by_rows, data_shards, replicated, weight_shardings
from tdgrok.model.stop_strings import START, STOPPED
from tdgrok.model.transformer import Decoder, Params


class Rollouts(NamedTuple):
    """The program's output: the fields of these names in a TokenBatch."""

    tokens: Int[Array, "shard rollout new"]
    log_probs: Float[Array, "shard rollout new"]
    length: Int[Array, "shard rollout"]
    finished: Bool[Array, "shard rollout"]


class Work(NamedTuple):
    """What the program has done."""

    turns: Int[Array, " stage"]
    read: Float[Array, ""]  # Entries that decoding read from the cache, in each layer.


class _State(NamedTuple):
    turn: Int[Array, ""]
    schedule: Schedule  # Of each shard.
    cache: KVCache
    matched: Int[Array, "shard rollout"]  # Its state in the table of stop strings.
    out: Rollouts


def program_input(model: Decoder, sampling: Sampling, prompts: Any = (), keys: Any = ()) -> Prompts:
    """Prompts' tokens and keys, as `sample` takes them."""
    shards = data_shards(model.mesh)
    return lay_out(
        prompts, keys, sampling, paging_for(model, sampling, shards), LAYOUTS[model.kernel], shards
    )


def compile_sampler(model: Decoder, sampling: Sampling) -> jax.stages.Compiled:
    """Compiles `sample(params, prompts)`. It refuses other shapes rather than compile again."""
    params, rows, whole = model.param_shapes(), by_rows(model.mesh), replicated(model.mesh)
    program = jax.jit(
        functools.partial(sample, model, sampling),
        in_shardings=(weight_shardings(params, model.mesh), rows),
        out_shardings=(rows, whole),
    )
    prompts = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), program_input(model, sampling))
    return program.lower(params, prompts).compile()


def sample(model: Decoder, sampling: Sampling, params: Params, prompts: Prompts) -> tuple[Rollouts, Work]:
    """Samples a group for each prompt.

    A token's random key derives from its prompt's key, the member of the group and the position, and so
    does not depend on slots, pages or devices.
    """
    shards, params = data_shards(model.mesh), _gathered(model, params)
    paging, widths = paging_for(model, sampling, shards), sampling.stage_slots(shards)
    schedule = jax.vmap(functools.partial(first_schedule, paging, sampling.group_size))(prompts)
    zeros = jnp.zeros((*schedule.live.shape, sampling.max_new_tokens), jnp.int32)
    out = Rollouts(zeros, zeros.astype(jnp.float32), zeros[..., 0], zeros[..., 0].astype(bool))
    cache = _prefill(model, paging, params, prompts.rows)
    state, turns = _State(jnp.int32(0), schedule, cache, out.length + START, out), [jnp.int32(0)]
    keys = jax.vmap(jax.vmap(lambda key: _folded(jax.random.key(0), *key)))(prompts.key)
    for slots, fewer in zip(widths, [*widths[1:], 0], strict=True):
        turn = functools.partial(_turn, model, sampling, paging, slots, params, prompts, keys)
        state = jax.lax.while_loop(functools.partial(_more_live_than, fewer), turn, state)
        turns.append(state.turn)
    return state.out, Work(jnp.diff(jnp.stack(turns)), state.cache.read.sum() / model.arch.layers)


def _folded(key: Array, *numbers: Array) -> Array:
    return functools.reduce(jax.random.fold_in, numbers, key)


def _more_live_than(count: int, state: _State) -> Array:
    return state.schedule.live.sum(axis=1).max() > count


def _gathered(model: Decoder, params: Params) -> Params:
    """Casts the weights and all-gathers their fsdp shards: once before the loop, not for every token."""
    params = jax.tree.map(lambda weight: weight.astype(model.dtype), params)
    if model.mesh.shape["fsdp"] == 1:
        return params
    # The barriers have XLA gather the small type, and keep it from moving the gather into the loop.
    params = jax.lax.optimization_barrier(params)
    params = jax.lax.with_sharding_constraint(params, weight_shardings(params, model.mesh, gathered=True))
    return jax.lax.optimization_barrier(params)


def _prefill(model: Decoder, paging: Paging, params: Params, rows: Rows) -> KVCache:
    """A cache with the prompts' entries. Activations exist for one row of each shard at a time."""

    def add_row(number: Array, cache: KVCache) -> KVCache:
        row = Rows(*(x[:, number] for x in rows))
        attend = Prefilling(
            model.packed(row.segment, jnp.full_like(row.segment, NO_SEGMENT)), row.place, paging
        )
        return model.forward(params, row.tokens, row.position, attend, cache)[1]

    filled = (rows.segment != NO_SEGMENT).any(axis=(0, 2))
    return jax.lax.fori_loop(
        0, (filled * (1 + jnp.arange(len(filled)))).max(), add_row, empty_cache(model, paging)
    )


def _turn(
    model: Decoder,
    sampling: Sampling,
    paging: Paging,
    width: int,
    params: Params,
    prompts: Prompts,
    keys: Array,
    state: _State,
) -> _State:
    """Decodes one token in each of `width` slots."""
    out = state.out
    schedule, slots = jax.vmap(functools.partial(next_turn, paging, width))(prompts, state.schedule)
    cache = copy_tails(paging, model.mesh, state.cache, slots)
    previous = _get(out.tokens, slots.rollout, slots.written - 1)
    fed = jnp.where(slots.written == 0, _get(prompts.last, slots.prompt), previous)
    attend = Decoding(slots, paging, sampling.group_size, model.mesh)
    hidden, cache = model.forward(params, fed, slots.length - 1, attend, cache)

    def next_token(logits: Array, key: Array, *place: Array) -> tuple[Array, Array]:
        return sample_token(
            _folded(key, *place),
            logits,
            temperature=sampling.temperature,
            top_k=sampling.top_k,
            top_p=sampling.top_p,
        )

    token, log_prob = jax.vmap(jax.vmap(next_token))(
        model.logits(params, hidden),
        _get(keys, slots.prompt),
        slots.rollout % sampling.group_size,
        slots.written,
    )
    finished = jnp.isin(token, jnp.array(sampling.end_tokens, jnp.int32))
    matched = _get(state.matched, slots.rollout)
    if sampling.stop_strings:
        matched = jnp.asarray(sampling.stop_strings.array)[matched, token].astype(jnp.int32)
        finished |= matched == STOPPED
    # A rollout that was put back keeps the tokens that it had. Were they drawn again, rounding could change
    # some, and only long rollouts would get that second chance.
    row = jnp.where(slots.written == _get(out.length, slots.rollout), slots.rollout, out.length.shape[1])
    goes_on = ~finished & (slots.written + 1 < sampling.max_new_tokens)
    return _State(
        turn=state.turn + 1,
        schedule=schedule._replace(live=_put(schedule.live, goes_on, row)),
        cache=cache,
        matched=_put(state.matched, matched, row),
        out=Rollouts(
            tokens=_put(out.tokens, token, row, slots.written),
            log_probs=_put(out.log_probs, log_prob, row, slots.written),
            length=_put(out.length, slots.written + 1, row),
            finished=_put(out.finished, finished, row),
        ),
    )


@jax.vmap
def _get(array: Array, *index: Any) -> Array:
    """Reads entries within each shard. An idle slot gets the last one."""
    return array.at[index].get(mode="clip")


@jax.vmap
def _put(array: Array, values: Array, *index: Any) -> Array:
    """Sets entries within each shard. Indices past the end, which idle slots have, are dropped."""
    return array.at[index].set(values, mode="drop")
