import functools
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tdgrok import UserError
from tdgrok.model import attention, blockwise
from tdgrok.model.attention import LAYOUTS, choose_kernel
from tdgrok.model.layout import COMMON, NO_SEGMENT, Layout
from tests import tiny

KERNELS = {
    "blockwise": blockwise.blockwise,
    "splash": functools.partial(attention.splash, interpret=True),
    "cudnn": functools.partial(attention.causal, implementation="xla"),  # The same call, on any device.
}


def packed(layout, length=401, common=0):
    """Groups whose prompts and responses start and end inside blocks."""
    rng = np.random.default_rng(0)
    prompts = [rng.integers(32, size=size).tolist() for size in (150, 1, 20)]
    groups = [[rng.integers(32, size=rng.integers(1, 140)).tolist() for _ in range(2)] for _ in prompts]
    prompts = [[x % 7 for x in range(common)] + prompt for prompt in prompts]
    count = {Layout.SHARED: 3, Layout.REPEATED: 4, Layout.ALONE: 6}[layout]
    (batch,) = tiny.packed(tiny.rollouts(prompts, groups), tiny.rows(count, length + common, layout))
    return batch, prompts, groups


def inputs(batch, dtype, dim=64):
    rng, (rows, length) = np.random.default_rng(1), batch.tokens.shape
    shapes = [(rows, length, 2, 2, dim), (rows, 2, length, dim), (rows, 2, length, dim)]
    return [jnp.asarray(rng.normal(size=shape) / 2, dtype) for shape in shapes]


def plain(queries, keys, values, segment, parent):
    key = segment[:, None]
    related = (key == segment[..., None]) | ((key == parent[..., None]) & (key >= 0)) | (key == COMMON)
    visible = related & np.tri(key.size // len(key), dtype=bool)
    return tiny.PlainAttention(visible)(queries, (keys, values))[0]


def output_and_gradients(kernel, batch, dtype):
    def total(*arrays):
        mixed = kernel(*arrays, batch.segment, batch.parent).astype(jnp.float32)
        real = jnp.where((batch.segment != NO_SEGMENT)[..., None, None, None], mixed, 0)
        return jnp.sin(real).sum(), real

    found = jax.jit(jax.grad(total, (0, 1, 2), has_aux=True))(*inputs(batch, dtype))
    return jax.tree.map(lambda x: np.asarray(x, np.float32), found)


@pytest.mark.parametrize(
    "name, dtype, tolerance",
    [*((name, "float32", 1e-4) for name in KERNELS), ("blockwise", "bfloat16", 0.06)],
)
def test_each_kernel_gives_the_output_and_gradients_of_plain_attention(name, dtype, tolerance):
    batch = packed(LAYOUTS[name])[0]
    got, wanted = (output_and_gradients(kernel, batch, dtype) for kernel in (KERNELS[name], plain))
    tiny.assert_close(got, wanted, tolerance)


@pytest.mark.parametrize("common", [40, 300])
def test_a_common_start_gets_the_output_and_gradients_of_plain_attention(common):
    batch = packed(Layout.SHARED, common=common)[0]
    assert (batch.segment == COMMON).sum(axis=1).tolist() == [common, common, 0]
    tiny.assert_close(
        *(output_and_gradients(x, batch, "float32") for x in (blockwise.blockwise, plain)), 1e-4
    )


def test_on_a_gpu_cudnn_gives_the_output_and_gradients_of_plain_attention():
    kernel = attention.causal if jax.default_backend() == "gpu" else KERNELS["cudnn"]
    batch = packed(Layout.ALONE)[0]
    tiny.assert_close(*(output_and_gradients(x, batch, "bfloat16") for x in (kernel, plain)), 0.06)


def test_splash_visits_no_block_of_other_rollouts_or_of_padding():
    """What it must not read is NaN, which a visit would spread even under a weight of 0."""
    segment = np.repeat([0, 1, 2, NO_SEGMENT], [128, 300, 84, 256])[None]
    batch = types.SimpleNamespace(tokens=segment, segment=segment, parent=np.full_like(segment, NO_SEGMENT))
    spoilt = np.where((segment == 0) | (segment == NO_SEGMENT), np.nan, 0)

    def kernel(queries, keys, values, *marks):
        return KERNELS["splash"](
            queries + spoilt[..., None, None, None], keys, values + spoilt[:, None, :, None], *marks
        )

    ((queries, keys, _), out), ((*wanted, _), whole) = (
        output_and_gradients(x, batch, "float32") for x in (kernel, plain)
    )
    kept = slice(128, 512)
    tiny.assert_close(
        (out[:, kept], queries[:, kept], keys[:, :, kept]),
        (whole[:, kept], wanted[0][:, kept], wanted[1][:, :, kept]),
        1e-4,
    )


@pytest.mark.parametrize("name", KERNELS)
def test_each_layout_gives_the_plain_models_log_probs(name, monkeypatch):
    monkeypatch.setattr(attention, "causal", KERNELS["cudnn"])
    model, (batch, prompts, groups) = (
        tiny.model(kernel=name, scan=True, remat=True),
        packed(LAYOUTS[name], common=9),
    )
    params = tiny.weights(model)
    got = jax.jit(functools.partial(tiny.log_probs, model, temperature=1.0, chunk=64))(params, batch)
    wanted = [
        tiny.plain_log_probs(model, params, prompt, response, length=310)
        for prompt, group in zip(prompts, groups, strict=True)
        for response in group
    ]
    tiny.assert_close(np.sort(np.asarray(got)[batch.weight > 0]), np.sort(np.concatenate(wanted)), 1e-4)


@pytest.mark.parametrize(
    "length, blocks", [(45, (1, 45)), (129, (2, 80)), (157, (2, 80)), (401, (4, 112)), (639, (5, 128))]
)
def test_a_row_just_over_a_block_is_not_padded_to_twice_its_length(length, blocks):
    assert blockwise.blocks_of(length) == blocks


def test_blocks_of_other_rollouts_and_of_padding_are_not_visited():
    segment = np.array([[0], [128], [256], [-1]]).repeat(128, axis=1)
    parent = np.array([[-1], [0], [0], [-1]]).repeat(128, axis=1)
    count, query, key = blockwise._pairs(blockwise._Marks(segment, parent, None), rows=1)
    assert np.stack([query, key], axis=1)[:count].tolist() == [[0, 0], [1, 0], [1, 1], [2, 0], [2, 2]]


def test_the_memory_of_the_backward_pass_grows_linearly_with_the_row():
    def memory(length):
        queries, keys = (
            jax.ShapeDtypeStruct(x, "float32") for x in [(1, length, 2, 2, 64), (1, 2, length, 64)]
        )
        marks = jax.ShapeDtypeStruct((1, length), "int32")
        gradient = jax.jit(jax.grad(lambda *x: blockwise.blockwise(*x).sum(), (0, 1, 2)))
        return (
            gradient.lower(queries, keys, keys, marks, marks).compile().memory_analysis().temp_size_in_bytes
        )

    assert memory(32_768) < 8.5 * memory(4096)


@pytest.mark.parametrize(
    "platform, capability, dtype, head_dim, kernel, lack",
    [
        ("tpu", None, "bfloat16", 128, "splash", "an NVIDIA GPU"),
        ("cpu", None, "bfloat16", 128, "blockwise", "an NVIDIA GPU"),
        *(("gpu", x, "bfloat16", 128, "cudnn", "") for x in ("8.0", "8.9", "9.0", "10.0", "12.1")),
        *(("gpu", x, "bfloat16", 128, "blockwise", "Ampere") for x in ("6.0", "7.0", "7.5", "gfx942", None)),
        ("gpu", "8.0", "float32", 128, "blockwise", "bfloat16, not float32"),
        ("gpu", "8.0", "bfloat16", 256, "blockwise", "head size .* not 256"),
        ("gpu", "9.0", "bfloat16", 100, "blockwise", "head size .* not 100"),
    ],
)
def test_the_device_chooses_the_kernel(platform, capability, dtype, head_dim, kernel, lack):
    device = types.SimpleNamespace(platform=platform, compute_capability=capability)
    mesh = types.SimpleNamespace(devices=np.array([device]))
    assert choose_kernel("auto", mesh, dtype, head_dim) == kernel
    if lack:
        with pytest.raises(UserError, match=f"cudnn needs .*{lack}"):
            choose_kernel("cudnn", mesh, dtype, head_dim)
    else:
        assert choose_kernel("cudnn", mesh, dtype, head_dim) == "cudnn"


def test_the_cudnn_gradient_lowers_for_a_gpu(monkeypatch):
    from jax._src.cudnn import fused_attention_stablehlo as cudnn

    monkeypatch.setattr(cudnn, "check_cudnn_version", lambda: 91000)
    monkeypatch.setattr(cudnn, "is_cuda_compute_capability_equal", lambda capability: False)
    monkeypatch.setattr(cudnn, "check_compute_capability", lambda capability: True)
    model = tiny.model(tiny.arch(head_dim=64), kernel="cudnn", dtype="bfloat16", scan=True, remat=True)
    batch = packed(Layout.ALONE)[0]
    gradient = jax.jit(jax.grad(lambda x: tiny.log_probs(model, x, batch, temperature=1.0, chunk=64).sum()))
    text = gradient.trace(model.param_shapes()).lower(lowering_platforms=("cuda",)).as_text()
    assert "__cudnn$fmhaSoftmaxBackward" in text and "CAUSAL" in text
