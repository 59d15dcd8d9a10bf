import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np

from tdgrok.grpo.learner import Learner
from tdgrok.packing.pack import pack_batches, pack_prompts
from tdgrok.policy.sampler import Sampling, compile_sampler
from tdgrok.policy.sharding import make_mesh, weight_shardings
from tests import tiny

PROMPTS = [[5, 2, 7, 9], [4], [8, 3, 3], [1, 1], [9, 8, 7]]


def one_step(mesh, scan):
    config = tiny.config(sampler__max_prompt_tokens=4, sampler__max_new_tokens=6, grpo__row_tokens=16)
    model = tiny.model(mesh=mesh, scan=scan)
    params = jax.device_put(tiny.weights(model), weight_shardings(model.param_shapes(), mesh))
    sample = compile_sampler(model, Sampling(8, 3, 4, 6, end_tokens=(0, 1, 2), slots=4))
    out = jax.device_get(sample(params, pack_prompts(PROMPTS, 8, 4), np.zeros(3, np.int32)))
    learner = Learner(model, config)
    learner.start(params)
    advantage = np.linspace(-1, 2, 15).reshape(5, 3)
    metrics = learner.learn(
        pack_batches(PROMPTS, out, advantage, np.full((5, 3), 0.01), rows=learner.rows, length=16)
    )
    first_moment = learner.state.optimiser[1][0].mu
    return out, metrics, first_moment


def compare_meshes():
    mesh = make_mesh(tiny.config(mesh__fsdp=2, mesh__tensor=2).mesh)
    assert dict(mesh.shape) == {"data": 2, "fsdp": 2, "tensor": 2}
    single = jax.sharding.Mesh(np.array(jax.devices()[:1]).reshape(1, 1, 1), mesh.axis_names)
    for scan in (False, True):
        sharded = one_step(mesh, scan)
        assert sharded[2]["embed_tokens"].addressable_shards[0].data.shape == (16, 8)
        tiny.assert_close(sharded, one_step(single, scan))


def test_eight_devices_give_the_rollouts_loss_and_gradient_of_one():
    command = [
        sys.executable,
        "-c",
        "from tests.policy.test_sharding import compare_meshes; compare_meshes()",
    ]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"}
    done = subprocess.run(
        command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
