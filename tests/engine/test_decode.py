import dataclasses
import functools

import jax
import numpy as np
import pytest

from tdgrok.engine.decode import compile_sampler, program_input
from tdgrok.engine.sampling import Sampling
from tdgrok.model.stop_strings import stop_table
from tests import tiny

# Token 2 ends a response and stands inside a prompt too. Token 0 both ends a response and pads.
PROMPTS = [[5, 2, 7, 0, 9, 11], [4], [8, 3, 3]]
SAMPLING = Sampling(
    prompts=4, group_size=6, max_prompt_tokens=8, max_new_tokens=12, end_tokens=(0, 2, 6), temperature=0.7
)
MODEL = tiny.model()
PARAMS = tiny.weights(MODEL)

compiled = functools.cache(compile_sampler)


def run(posed=PROMPTS, stream=(0, 0, 1), model=MODEL, params=PARAMS, draws=(), **changes):
    sampling = dataclasses.replace(SAMPLING, **changes)
    return tiny.sampled(compiled(model, sampling), model, sampling, params, posed, stream, draws)


def sample(*arguments, **changes):
    return run(*arguments, **changes)[0]


def responses(out, prompts=PROMPTS):
    for index, member in np.ndindex(len(prompts), out.length.shape[1]):
        size = out.length[index, member]
        yield prompts[index], out.tokens[index, member, :size].tolist(), out.log_probs[index, member, :size]


def test_cached_greedy_decoding_equals_plain_decoding():
    for prompt, response, _ in responses(sample(temperature=0.0, group_size=1, end_tokens=(99,))):
        tokens = np.array(prompt + [0] * (32 - len(prompt)))
        for place in range(len(prompt), len(prompt) + 12):
            tokens[place] = np.argmax(tiny.plain_logits(MODEL, PARAMS, tokens)[place - 1])
        assert response == tokens[len(prompt) : len(prompt) + 12].tolist()


@pytest.mark.parametrize("changes", [{}, {"top_k": 5, "top_p": 0.9}])
def test_log_probs_are_the_plain_models_after_temperature_and_before_truncation(changes):
    for prompt, response, log_probs in responses(sample(**changes)):
        tiny.assert_close(log_probs, tiny.plain_log_probs(MODEL, PARAMS, prompt, response, 0.7), 1e-4)


@pytest.mark.parametrize("dtype, tolerance", [("float32", 1e-4), ("bfloat16", 0.15)])
def test_the_trainer_gets_a_ratio_of_one_at_temperature_0_7(dtype, tolerance):
    model = tiny.model(dtype=dtype)
    out = sample(model=model)
    (batch,) = tiny.packed(tiny.generated(PROMPTS, out), tiny.rows(8, 40))
    trainer = jax.jit(functools.partial(tiny.log_probs, model, temperature=0.7, chunk=16))(PARAMS, batch)
    real = batch.weight > 0
    assert real.sum() == out.length.sum()
    np.testing.assert_allclose(np.exp(trainer - batch.sampler_log_probs)[real], 1, atol=tolerance)


def test_a_response_ends_on_any_end_token_and_keeps_it_even_if_it_is_the_padding():
    out = sample()
    ends = set()
    for (_, response, log_probs), finished in zip(responses(out), out.finished.ravel(), strict=False):
        assert not set(response[:-1]) & {0, 2, 6}
        assert finished == (response[-1] in (0, 2, 6)) and (finished or len(response) == 12)
        assert log_probs[-1] < 0
        ends.add(response[-1] if finished else None)
    assert ends == {0, 2, 6, None}
    assert (out.length[3] == 0).all()  # The row of padding.


@pytest.mark.parametrize(
    "changes",
    [
        {"slots": 5},
        {"cache_tokens": 1},
        {"max_prompt_tokens": 600},
        {"prompts": 3},
        {"slots": 7, "stages": 3},
        {"slots": 3, "stages": 2, "max_prompt_tokens": 200},
    ],
)
def test_rollouts_do_not_depend_on_slots_pages_or_padding(changes):
    tiny.assert_close([x[:3] for x in sample(**changes)], [x[:3] for x in sample()], 1e-4)


def test_scanned_layers_sample_the_same():
    tiny.assert_close(sample(model=tiny.model(scan=True), params=tiny.stacked(PARAMS)), sample(), 1e-4)


def test_randomness_follows_seed_purpose_step_draw_and_member():
    first = sample().tokens
    assert (sample().tokens == first).all()
    for stream in [(1, 0, 1), (0, 1, 1), (0, 0, 2)]:
        assert (sample(stream=stream).tokens[0] != first[0]).any()
    twice = sample([PROMPTS[0]] * 2).tokens
    assert (twice[0] != twice[1]).any() and len(np.unique(twice[0], axis=0)) > 3
    assert (sample(PROMPTS[2:], draws=range(2, len(PROMPTS))).tokens[0] == first[2]).all()


def test_padded_vocabulary_rows_are_never_sampled_and_the_trainer_masks_them_too():
    model = tiny.model(tiny.arch(vocab=320), tokens=300)
    params = tiny.weights(model)
    params["lm_head"] = params["lm_head"].at[300:].multiply(30)  # They would win nearly every draw.
    out = sample(model=model, params=params)
    assert 200 < out.tokens.max() < 300
    (batch,) = tiny.packed(tiny.generated(PROMPTS, out), tiny.rows(8, 40))

    def error(params):
        return (
            (tiny.log_probs(model, params, batch, temperature=0.7, chunk=16) - batch.sampler_log_probs)
            * batch.weight
        ).sum()

    value, gradient = jax.jit(jax.value_and_grad(error))(params)
    assert abs(value) < 1e-3
    assert np.isfinite(gradient["lm_head"]).all() and (gradient["lm_head"][300:] == 0).all()


def test_decoding_stops_when_all_are_done():
    out, work = run(max_new_tokens=200, end_tokens=tuple(range(16)))
    assert work.turns.sum() == out.length.max() < 50


def test_a_prompts_keys_and_values_are_held_once_for_its_group():
    def memory(group_size):
        model = tiny.model(tiny.arch(layers=8, head_dim=64), scan=True)
        sampling = Sampling(1, group_size, max_prompt_tokens=1025, max_new_tokens=2, end_tokens=(0,))
        return compile_sampler(model, sampling).memory_analysis().temp_size_in_bytes

    one_layer_of_one_prompt = 2 * 2 * 1024 * 64 * 4
    assert memory(65) - memory(1) < 64 * one_layer_of_one_prompt / 2


def test_another_shape_is_refused_rather_than_compiled():
    with pytest.raises(TypeError, match="compiled"):
        compiled(MODEL, SAMPLING)(
            PARAMS, program_input(MODEL, dataclasses.replace(SAMPLING, max_prompt_tokens=9))
        )


def test_a_turn_costs_no_more_for_the_prompts_that_wait():
    def flops(prompts):  # XLA counts each loop's body once.
        return compiled(MODEL, Sampling(prompts, 8, 64, 4, end_tokens=(0,), slots=8)).cost_analysis()["flops"]

    assert flops(160) - flops(16) < 144 * 8 * 2 * 4 * 4 * 8 * 64 / 2  # Half of their rollouts' attention.


LONG = {"max_prompt_tokens": 145, "max_new_tokens": 150, "end_tokens": (6,), "temperature": 1.0, "stages": 2}


def long_prompts(common):
    """Their entries end at the end of a page, just after one, and inside one."""
    rng = np.random.default_rng(0)
    start = rng.integers(32, size=common).tolist()
    return [start + rng.integers(32, size=size - common).tolist() for size in (145, 50, 41)]


@pytest.mark.parametrize("common", [0, 37])
def test_rollouts_that_are_put_back_have_the_plain_log_probs_and_the_same_tokens(common):
    prompts = long_prompts(common)
    (roomy, _), (tight, _) = both = [run(prompts, prompts=3, **LONG, cache_tokens=x) for x in (0, 1)]
    assert roomy.length.min() < 32 and roomy.length.max() == 150
    assert both[1][1].turns.sum() > both[0][1].turns.sum()
    tiny.assert_close(tight, roomy, 1e-4)
    for prompt, response, log_probs in responses(tight, prompts):
        tiny.assert_close(log_probs, tiny.plain_log_probs(MODEL, PARAMS, prompt, response, length=300), 1e-4)


def test_stages_decode_fewer_idle_slots():
    out, work = run(stages=4)
    assert out.length.sum() <= np.dot(work.turns, [24, 12, 6, 3]) < 0.75 * 24 * out.length.max()
    tiny.assert_close(out, sample(), 1e-4)


@pytest.mark.parametrize(
    "scan, dtype, cache_dtype, size", [(False, "float32", "model", 4), (True, "bfloat16", "float8", 1)]
)
def test_the_pool_is_never_copied(scan, dtype, cache_dtype, size):
    model, pool = tiny.model(tiny.arch(head_dim=64), scan=scan, dtype=dtype), 2 * 2 * 2 * 64 * 30_000 * size
    sampling = Sampling(2, 8, 40, 4096, (0,), stages=2, cache_tokens=30_000, cache_dtype=cache_dtype)
    assert pool <= compile_sampler(model, sampling).memory_analysis().temp_size_in_bytes < 1.2 * pool


def test_an_8_bit_cache_gives_log_probs_near_the_plain_ones_even_past_its_range():
    for prompt, response, log_probs in responses(sample(cache_dtype="float8")):
        assert 0 < abs(log_probs - tiny.plain_log_probs(MODEL, PARAMS, prompt, response, 0.7)).mean() < 0.2
    large = jax.tree.map_with_path(lambda path, x: x * 1e4 if "v_proj" in str(path) else x, PARAMS)
    assert np.isfinite(sample(params=large, cache_dtype="float8").log_probs).all()


@pytest.mark.parametrize("changes", [{}, {"slots": 3, "stages": 2}])
def test_a_response_ends_with_the_token_that_completes_a_stop_string(changes):
    texts, stops = ["a", "b", "ab", "ca", "bc", "", "x", "cab"] * 4, ["abc", "bb"]
    free = sample(end_tokens=(99,))
    out, found = sample(end_tokens=(99,), stop_strings=stop_table(stops, texts), **changes), set()
    for (_, whole, _), (_, got, _), finished in zip(
        responses(free), responses(out), out.finished.flat, strict=False
    ):
        said = ["".join(texts[x] for x in whole[:size]) for size in range(1, 13)]
        ends = [size for size, text in enumerate(said, 1) if any(stop in text for stop in stops)]
        assert (got, finished) == (whole[: min(ends, default=12)], bool(ends))
        found.add(len(got))
    assert len(found) > 4
