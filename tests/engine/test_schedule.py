import functools

import jax
import numpy as np
import pytest

from tdgrok.engine.prompts import NOWHERE, lay_out
from tdgrok.engine.sampling import Paging, Sampling
from tdgrok.engine.schedule import first_schedule, next_turn
from tdgrok.model.layout import Layout
from tdgrok.run import step_time

PAGE, GROUP, SLOTS = 4, 3, 7
SAMPLING = Sampling(4, GROUP, max_prompt_tokens=12, max_new_tokens=30, end_tokens=(), slots=SLOTS)
turn = jax.jit(next_turn, static_argnums=(0, 1))


def played(prompts, lengths, pages, kernel="tpu"):
    """Follows a schedule with a pool of labels, checks what each slot sees, and gives each turn's lengths."""
    paging = Paging(kernel, "", PAGE, 1, pages, own=9, columns=12)
    laid = lay_out(prompts, [[0] * 4] * len(prompts), SAMPLING, paging, Layout.SHARED, 1)
    laid, pool, turns = jax.tree.map(lambda x: x[0], laid), np.full((pages, PAGE), -1), []
    written = laid.rows.place < NOWHERE
    pool.flat[laid.rows.place[written]] = laid.rows.tokens[written]
    schedule = jax.device_get(jax.jit(functools.partial(first_schedule, paging, GROUP))(laid))
    while schedule.live.any():
        schedule, slots = jax.device_get(turn(paging, SLOTS, laid, schedule))
        busy = np.flatnonzero(slots.length)
        assert busy.tolist() == [*range(len(busy))] and len(busy) and len(turns) < 999
        for slot in busy:
            if slots.source[slot] < NOWHERE:
                pool[slots.place[slot] // PAGE] = pool[slots.source[slot]]
            pool.flat[slots.place[slot]] = 1000 * (1 + slots.rollout[slot]) + slots.written[slot]
        for slot in busy:
            own = 1000 * (1 + slots.rollout[slot]) + np.arange(slots.written[slot] + 1)
            seen, shared = pool[slots.table[slot]].ravel(), slots.shared[slot]
            if kernel == "xla":  # It skips the rest of a prompt's last page.
                seen = np.delete(seen, range(shared, shared + -shared % PAGE))
            seen = seen[: slots.length[slot]]
            assert seen.tolist() == [*prompts[slots.prompt[slot]][:-1], *own]
        schedule = schedule._replace(live=schedule.live & (schedule.written < lengths))
        turns.append(slots.length[busy])
    return paging, turns


@pytest.mark.parametrize("pages, kernel", [(21, "tpu"), (21, "xla"), (40, "tpu")])
@pytest.mark.parametrize("seed", range(5))
def test_each_slot_sees_its_prompt_and_its_own_entries_however_small_the_pool(seed, pages, kernel):
    rng = np.random.default_rng(seed)
    start = rng.integers(99, size=2 * seed).tolist()
    prompts = [start + rng.integers(99, size=rng.integers(1, 13 - 2 * seed)).tolist() for _ in range(4)]
    lengths = rng.integers(1, 31, 4 * GROUP)
    decoded = sum(map(len, played(prompts, lengths, pages, kernel)[1]))
    assert decoded > lengths.sum() if pages == 21 else decoded >= lengths.sum()


def test_a_pool_with_room_for_all_slots_keeps_none_waiting():
    turns = played([[x] * 12 for x in range(4)], np.full(12, 30), 4 * 3 + SLOTS * 9)[1]
    assert [len(x) for x in turns] == [7] * 30 + [5] * 30


@pytest.mark.parametrize("pages", [25, 80])
def test_the_preflights_count_is_what_the_schedule_does(pages):
    lengths = np.random.default_rng(0).integers(1, 31, (4, GROUP))
    paging, turns = played([[x] * 11 for x in range(4)], lengths.ravel(), pages)
    read, decoded = PAGE * np.ceil(np.concatenate(turns) / PAGE).sum(), sum(map(len, turns))
    wanted = ({SLOTS: len(turns)}, read, pytest.approx(decoded / lengths.sum() - 1))
    assert step_time.decoding(paging, SAMPLING, 1, 11, lengths) == wanted
