import functools

import numpy as np
import pytest

from tdgrok.engine.decode import compile_sampler, program_input
from tdgrok.engine.prompts import NOWHERE
from tdgrok.engine.sampling import Sampling
from tdgrok.model import attention
from tdgrok.model.layout import NO_SEGMENT
from tests import tiny

SAMPLING = Sampling(prompts=9, group_size=1, max_prompt_tokens=300, max_new_tokens=1, end_tokens=(0,))


@pytest.mark.parametrize(
    "kernel, common, sizes, rows",
    [
        ("blockwise", 0, (300, 1, 214, 2, 290, 280, 30), 3),
        ("blockwise", 140, (300, 141, 214, 142, 290, 280, 170), 2),
        ("splash", 140, (300, 141, 214, 142, 290, 280, 170), 4),
        ("cudnn", 40, (300, 41, 214), 3),
    ],
)
def test_prompts_that_share_rows_and_pages_get_what_they_get_alone(kernel, common, sizes, rows, monkeypatch):
    monkeypatch.setattr(attention, "causal", functools.partial(attention.causal, implementation="xla"))
    model, rng = tiny.model(kernel=kernel, scan=True), np.random.default_rng(0)
    params, start = tiny.weights(model), rng.integers(32, size=common).tolist()
    prompts = [start + rng.integers(32, size=size - common).tolist() for size in sizes]
    laid = program_input(model, SAMPLING, prompts, [[0] * 4] * len(prompts))
    assert (laid.rows.segment != NO_SEGMENT).any(axis=2).sum() == rows
    places, shared = laid.rows.place[laid.rows.place < NOWHERE], common // 16 * 16
    assert len(places) == len(set(places)) == shared + sum(size - 1 - shared for size in sizes)
    out, _ = tiny.sampled(compile_sampler(model, SAMPLING), model, SAMPLING, params, prompts)
    for prompt, token, log_prob in zip(prompts, out.tokens[:, 0], out.log_probs[:, 0], strict=False):
        tiny.assert_close(
            log_prob, tiny.plain_log_probs(tiny.model(scan=True), params, prompt, token, length=301), 1e-4
        )
