"""Lays prompts out for a sampling program, on the host: in pages of the cache, and in rows for the prefill.

The whole pages of a start that all of a data shard's prompts have in common are held once. Where the layout
allows, they are also computed only once a row.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from tdgrok.engine.sampling import Paging, Sampling
from tdgrok.model.layout import COMMON, NO_SEGMENT, Layout, common_start

NOWHERE = 2**30  # The place of an entry that is not to be written.
_ROW = 512  # Long enough for products to run at full speed.


class Rows(NamedTuple):
    """Packed rows of all but each prompt's last token."""

    tokens: Int[Any, "*shard row token"]
    position: Int[Any, "*shard row token"]
    segment: Int[Any, "*shard row token"]
    place: Int[Any, "*shard row token"]  # In the pool: page x its size + offset.


class Prompts(NamedTuple):
    """The program's input. Prompts take the pool's first pages."""

    length: Int[Any, "*shard prompt"]  # 0 marks padding, which gets no rollouts.
    last: Int[Any, "*shard prompt"]
    key: Int[Any, "*shard prompt 4"]  # A `seeds.Key`.
    table: Int[Any, "*shard prompt column"]  # The pages of its entries, in order.
    pages: Int[Any, "*shard"]
    rows: Rows


def lay_out(
    prompts: Sequence[Sequence[int]],
    keys: Sequence[Sequence[int]],
    sampling: Sampling,
    paging: Paging,
    layout: Layout,
    shards: int,
) -> Prompts:
    """Deals prompts to the data shards in turn, to keep all busy: the nth goes to shard n % shards."""
    count, longest = sampling.prompts // shards, sampling.max_prompt_tokens - 1
    row = longest if layout is Layout.ALONE else min(count * longest, max(longest, _ROW))
    zeros = functools.partial(np.zeros, dtype=np.int32)
    laid = Prompts(
        length=zeros((shards, count)),
        last=zeros((shards, count)),
        key=zeros((shards, count, 4)),
        table=zeros((shards, count, paging.columns)),
        pages=zeros(shards),
        rows=Rows(*(zeros((shards, count, row)) + fill for fill in (0, 0, NO_SEGMENT, NOWHERE))),
    )
    for number, (prompt, key) in enumerate(zip(prompts, keys, strict=True)):
        at = number % shards, number // shards
        laid.length[at], laid.last[at], laid.key[at] = len(prompt), prompt[-1], key
    for shard in range(shards):
        starts = [prompt[:-1] for prompt in prompts[shard::shards]]
        rows = Rows(*(x[shard] for x in laid.rows))
        laid.pages[shard] = _fill(laid.table[shard], rows, starts, paging.page, layout)
    return laid


def _fill(table: np.ndarray, rows: Rows, starts: Sequence[Sequence[int]], page: int, layout: Layout) -> int:
    """Fills in one shard's page tables and rows, and gives the number of pages that they take."""
    taken = shared = common_start(starts) // page
    once = shared * page if layout is Layout.SHARED else 0
    row, end = -1, 0
    for number, start in enumerate(starts):
        more = -(-len(start) // page) - shared
        table[number, : shared + more] = [*range(shared), *range(taken, taken + more)]
        taken += more
        fits = number and layout is not Layout.ALONE and end + len(start) - once <= rows.tokens.shape[1]
        row, end, first = (row, end, once) if fits else (row + 1, 0, 0)
        position = np.arange(first, len(start))
        at, end = (row, slice(end, end + len(position))), end + len(position)
        rows.tokens[at], rows.position[at] = start[first:], position
        rows.segment[at] = np.where(position < once, COMMON, number)
        written = (position >= shared * page) | (number == 0)
        rows.place[at] = np.where(written, table[number, position // page] * page + position % page, NOWHERE)
    return taken
