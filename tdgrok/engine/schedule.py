"""Chooses the rollouts that one data shard decodes in a turn, and gives them pages of the cache.

Rollouts are numbered prompt x group size + member. They run in that order, as many as there are slots and
pages for. A rollout takes a page when it has filled its last, and frees all when it ends. So when the pool
runs out, the latest to start are *put back*: they lose their pages, and later go through their tokens again.
The first always fits, so all come to an end.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from tdgrok.engine.prompts import NOWHERE, Prompts
from tdgrok.engine.sampling import Paging

_FREE, _PROMPT = -1, -2


class Schedule(NamedTuple):
    """What is carried from turn to turn."""

    live: Bool[Array, " rollout"]  # It has not ended.
    written: Int[Array, " rollout"]  # Its own entries in the cache.
    table: Int[Array, "rollout column"]  # Its prompt's pages, then its own. The rest are stale.
    owner: Int[Array, " page"]  # A rollout, or one of the marks above.


class Slots(NamedTuple):
    """One turn's work. The busy slots come first."""

    rollout: Int[Array, "*shard slot"]  # Past the last one in an idle slot.
    prompt: Int[Array, "*shard slot"]
    written: Int[Array, "*shard slot"]
    length: Int[Array, "*shard slot"]  # The entries that it attends to, with this turn's. 0 if it is idle.
    shared: Int[Array, "*shard slot"]  # Those of them that are in its prompt's pages.
    table: Int[Array, "*shard slot column"]
    place: Int[Array, "*shard slot"]  # Where this turn's entry goes.
    source: Int[Array, "*shard slot"]  # The page to copy its prompt's tail from, as it starts. Else NOWHERE.


def first_schedule(paging: Paging, group: int, prompts: Prompts) -> Schedule:
    """All rollouts wait, and all pages but the prompts' are free."""
    live = jnp.repeat(prompts.length > 0, group)
    owner = jnp.where(jnp.arange(paging.pages) < prompts.pages, _PROMPT, _FREE)
    return Schedule(live, jnp.zeros(len(live), jnp.int32), jnp.repeat(prompts.table, group, axis=0), owner)


def running(
    paging: Paging, slots: int, room: Array, tails: Array, live: Array, written: Array
) -> Bool[Array, " rollout"]:
    """Which rollouts run in this turn, with `room` pages for them. `tails` are the entries that each copies.

    One starts only if those before it could still grow by a quarter, or it would soon be put back.
    """
    need = jnp.where(live, (tails + written) // paging.page + 1, 0)
    claim = jnp.minimum(need + need // 4, paging.own)
    total = jnp.where(written > 0, jnp.cumsum(need), jnp.cumsum(claim))
    return live & (total <= room) & (jnp.cumsum(live) <= slots)


def next_turn(paging: Paging, slots: int, prompts: Prompts, schedule: Schedule) -> tuple[Schedule, Slots]:
    """Fills the slots. The schedule that it gives counts this turn's entries as written."""
    live, written, table, owner = schedule
    group = len(live) // len(prompts.length)
    entries = jnp.repeat(prompts.length - 1, group)
    tails = paging.tail(entries)
    runs = running(paging, slots, paging.pages - prompts.pages, tails, live, written)
    owner = jnp.where((owner >= 0) & ~runs[owner], _FREE, owner)

    rollout = _nth(runs, jnp.arange(slots))
    busy, at = rollout < len(live), jnp.minimum(rollout, len(live) - 1)
    shared = entries[at] - tails[at]
    column, offset = jnp.divmod(tails[at] + written[at], paging.page)
    column += -(-shared // paging.page)
    starts = busy & (written[at] == 0)
    grows = starts | (busy & (offset == 0))
    page = jnp.where(grows, _nth(owner == _FREE, jnp.cumsum(grows) - 1), table[at, column])
    table = table.at[rollout, column].set(page, mode="drop")
    owner = owner.at[jnp.where(grows, page, NOWHERE)].set(rollout, mode="drop")
    return Schedule(live, jnp.where(runs, written + 1, 0), table, owner), Slots(
        rollout=rollout,
        prompt=rollout // group,
        written=jnp.where(busy, written[at], 0),
        length=jnp.where(busy, entries[at] + written[at] + 1, 0),
        shared=jnp.where(busy, shared, 0),
        table=table[at],
        place=jnp.where(busy, page * paging.page + offset, NOWHERE),
        source=jnp.where(starts & (offset > 0), prompts.table[at // group, column], NOWHERE),
    )


def _nth(chosen: Bool[Array, " n"], ranks: Int[Array, " k"]) -> Int[Array, " k"]:
    """The places of the true values of these ranks, or n where there are too few. It needs no scatter."""
    return jnp.searchsorted(jnp.cumsum(chosen), ranks + 1, method="scan_unrolled")
