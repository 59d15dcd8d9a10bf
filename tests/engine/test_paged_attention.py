"""Where there is a GPU, its kernel runs on it. Else the kernels are interpreted."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tdgrok.engine import paged_attention
from tdgrok.engine import sampling as shapes
from tdgrok.engine.decode import compile_sampler
from tdgrok.engine.sampling import FLOAT8, Paging, Sampling, paging_for
from tdgrok.engine.schedule import Slots
from tdgrok.model import attention
from tdgrok.model.attention import KeysValues
from tdgrok.model.hardware import capability
from tests import tiny

GPU = jax.default_backend() == "gpu"
EIGHT = FLOAT8 if not GPU or capability(jax.devices()[0]) >= (8, 9) else "bfloat16"


def check(kernel, page, block, dtype, tolerance):
    """Two groups that share their prompts' pages, one whose prompt has no whole page, and idle slots."""
    rng, columns = np.random.default_rng(0), 20
    prompt, shared = np.array([0, 0, 1, 1, 1, 2, 9, 9]), np.array([5, 5, 1, 1, 1, 0, 0, 0])
    length = shared * page + [4 * page + 3, page, 2 * page + 1, 1, 7, 9, 0, 0]
    table = rng.permutation(8 * columns).reshape(8, columns).astype(np.int32)
    table[1, :5], table[3:5, :1] = table[0, :5], table[2, :1]
    pool = KeysValues(*jnp.asarray(rng.normal(size=(2, 2, 8 * columns, page, 128)), dtype))
    queries = jnp.asarray(
        rng.normal(size=(8, 2, 2, 128)) / 8, "float32" if dtype == "float32" else "bfloat16"
    )
    slots = Slots(None, prompt, None, length.astype(np.int32), shared * page, table, None, None)
    paging = Paging("", dtype, page, block, 8 * columns, 8, columns)
    mixed, read = jax.jit(functools.partial(kernel, paging))(queries, pool, slots)
    dense = [x[:, table].swapaxes(0, 1).reshape(8, 2, -1, 128) for x in pool]
    visible = (np.arange(columns * page) < length[:, None])[:, None]
    wanted = tiny.PlainAttention(visible)(queries[:, None], dense)[0][:, 0]
    tiny.assert_close(np.float32(mixed[:6]), wanted[:6], tolerance)
    assert np.isfinite(np.float32(mixed)).all()
    return read / page


@pytest.mark.parametrize(
    "cpu, group, pages",
    # The pages of the prompts, and then the rollouts' own, as visits x tables x pages of each.
    [(True, 3, 3 * 1 * 4 + 4 * 4 * 2), (True, 1, 3 * 4 * 4 + 4 * 4 * 2), (False, 3, 2 * 8 * 4 + 2 * 8 * 4)],
)
def test_xla_equals_plain_attention_and_a_cpu_reads_a_prompt_once(cpu, group, pages):
    assert (
        check(functools.partial(paged_attention.in_xla, group=group, cpu=cpu), 16, 4, "float32", 1e-5)
        == pages
    )


@pytest.mark.parametrize("dtype, cores", [("bfloat16", 1), (FLOAT8, 2)])
def test_the_kernel_for_tpus_equals_plain_attention(dtype, cores, monkeypatch):
    monkeypatch.setattr(paged_attention, "_TABLE_CELLS", 80)  # It is called for four slots at a time.
    kernel = functools.partial(paged_attention.on_tpu, cores=cores, interpret=True)
    assert check(kernel, 128, 4, dtype, 0.02) == 12 + 8 + 4 * 4


@pytest.mark.parametrize("dtype", ["bfloat16", EIGHT])
def test_on_a_gpu_the_kernel_equals_plain_attention(dtype):
    scales = jnp.ones((2, 160, 64), "bfloat16") if dtype == FLOAT8 else None
    kernel = functools.partial(paged_attention.on_gpu, scales=scales, interpret=not GPU)
    assert check(kernel, 64, 1, dtype, 0.03) == 10 + 6 + 4 + 2 + 2 + 1


def test_on_a_gpu_the_engine_gives_the_plain_log_probs_though_rollouts_are_put_back(monkeypatch):
    if not GPU:
        monkeypatch.setattr(attention, "causal", functools.partial(attention.causal, implementation="xla"))
    arch = tiny.arch(head_dim=16, heads=2, kv_heads=1)
    model, plain = (tiny.model(arch, scan=True, **x) for x in ({"kernel": "cudnn", "dtype": "bfloat16"}, {}))
    sampling, params = Sampling(2, 2, 129, 30, (99,), cache_tokens=448), tiny.weights(model)
    assert paging_for(model, sampling, 1).kernel == "gpu"
    prompts = [[*range(32)] * 4 + [1], [*range(32)] * 3 + [2] * 24]
    out, work = tiny.sampled(compile_sampler(model, sampling), model, sampling, params, prompts)
    assert work.turns.sum() > 30
    for prompt, tokens, log_probs in zip(prompts, out.tokens[:, 1], out.log_probs[:, 1], strict=True):
        tiny.assert_close(log_probs, tiny.plain_log_probs(plain, params, prompt, tokens, length=160), 0.1)


def test_the_engine_gives_the_plain_log_probs_with_the_kernel_for_tpus():
    arch = tiny.arch(head_dim=128, heads=2, kv_heads=1)
    model = tiny.model(arch, scan=True, remat=True, kernel="splash", dtype="bfloat16")
    sampling, params, prompts = (
        Sampling(2, 1, 140, 2, (99,)),
        tiny.weights(model),
        [[*range(32)] * 4 + [1] * 5, [3]],
    )
    assert paging_for(model, sampling, 1).kernel == "tpu"
    out, _ = tiny.sampled(compile_sampler(model, sampling), model, sampling, params, prompts)
    for prompt, tokens, log_probs in zip(prompts, out.tokens[:, 0], out.log_probs[:, 0], strict=True):
        plain = tiny.plain_log_probs(tiny.model(arch, scan=True), params, prompt, tokens, length=140)
        tiny.assert_close(log_probs, plain, 0.05)


@pytest.mark.parametrize(
    "new, asked, got", [(4096, 128_000, 74_880), (80_000, 128_000, 149_824), (4096, 192_000, 192_000)]
)
def test_an_8_bit_pool_never_has_a_size_that_overflows_the_offsets_of_the_kernel_for_gpus(
    new, asked, got, monkeypatch
):
    monkeypatch.setattr(shapes, "capability", lambda device: (9, 0))
    model = tiny.model(
        tiny.arch(layers=28, heads=8, kv_heads=8, head_dim=128), kernel="cudnn", dtype="bfloat16"
    )
    sampling = Sampling(8, 8, 2, new, (0,), cache_tokens=asked, cache_dtype="float8")
    assert paging_for(model, sampling, 1).pages * 64 == got and not 2**31 < got * 28 * 8 * 128 <= 2**32
