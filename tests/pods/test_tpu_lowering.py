"""What JAX alone can show of the pod configs, on CPU devices. tests/tpu compiles them, which needs libtpu."""

import contextlib
import dataclasses
import functools
import os
import subprocess
import sys
from unittest import mock

import jax
import numpy as np
import pytest
from jax._src.cudnn import fused_attention_stablehlo as cudnn

from tdgrok.engine import decode, kv_cache, sampling
from tdgrok.model import attention, lora, sharding
from tdgrok.model.architecture import PUBLISHED, read_architecture
from tdgrok.rl import learner, update
from tdgrok.rl.losses import Objective
from tdgrok.rl.packing import Microbatch
from tdgrok.run import memory, setup
from tdgrok.run.embedded import teacher_sampling
from tdgrok.run.tpu import find_slice, samplings
from tests import tiny
from tests.tpu.test_preflight import PODS, ROOT, slice_of

# What the lowered sampler and gradient must call.
KERNELS = {
    "tpu": ("paged_flash_attention_kernel", "splash_mha_dkv"),
    "cuda": ("__gpu$xla.gpu.triton", "__cudnn$fmhaSoftmaxBackward"),
}


@contextlib.contextmanager
def as_on(platform, tpu):
    gpu = platform == "cuda"
    answers = [(x, "platform", "gpu" if gpu else "tpu") for x in (attention, kv_cache, sampling)]
    answers += [(x, "capability", (9, 0) if gpu else ()) for x in (attention, sampling)]
    answers += [(kv_cache, "cores", 2 if find_slice(tpu).chip_config == "megacore" else 1)]
    answers += [(cudnn, "check_cudnn_version", 91000), (cudnn, "check_compute_capability", True)]
    with contextlib.ExitStack() as stack:
        for module, name, answer in [*answers, (cudnn, "is_cuda_compute_capability_equal", False)]:
            stack.enter_context(mock.patch.object(module, name, return_value=answer))
        yield


def check(name, tpu):
    for platform in KERNELS:
        with as_on(platform, tpu):
            check_on(platform, name, find_slice(tpu))


def check_on(platform, name, target):
    def lowered(function, *arguments):
        return jax.jit(function).trace(*arguments).lower(lowering_platforms=(platform,)).as_text()

    config = tiny.config(name, model__dtype="bfloat16")
    arch, mesh = read_architecture(PUBLISHED[config.model.name], name), sharding.make_mesh(config.mesh)
    model = setup.make_model(config, arch, mesh, arch.vocab - 1)
    memory.check_shapes(config, model)
    params, (reading, training) = sharding.with_shardings(model.param_shapes(), mesh), KERNELS[platform]

    step, evaluation = samplings(config, model, mesh, target)
    teaching = teacher_sampling(config, model, mesh, config.teacher.max_tokens, target.bytes / 2)
    others = dataclasses.replace(evaluation, cache_dtype="float8"), teaching
    for shape in (step, *(dataclasses.replace(x, stages=1) for x in others)):
        sample = functools.partial(decode.sample, model, shape)
        assert reading in lowered(sample, params, decode.program_input(model, shape))

    trained, frozen = lora.split(params, model.lora)
    for shape in learner.microbatch_rows(model, config).shapes:
        ints, floats = (jax.ShapeDtypeStruct(shape, dtype) for dtype in (np.int32, np.float32))
        batch = Microbatch(*[ints] * 5, *[floats] * 3, None, floats if config.grpo.kl else None)
        accumulate = functools.partial(update.accumulate, model, config, Objective(config.grpo))
        assert training in lowered(accumulate, trained, frozen, trained, batch)


@pytest.mark.parametrize("path", PODS, ids=lambda path: path.stem)
def test_each_pod_config_lowers_for_its_slice_and_for_cuda_with_their_kernels(path):
    tpu = slice_of(path)
    code = f"from tests.pods.test_tpu_lowering import check; check({path.stem!r}, {tpu!r})"
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(find_slice(tpu).chips)}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
