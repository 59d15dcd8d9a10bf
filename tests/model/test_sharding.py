"""Eight CPU devices need a process of their own. It measures once, and the tests read what it found."""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

from tdgrok.config import LoraConfig, MeshConfig
from tdgrok.engine.decode import compile_sampler
from tdgrok.engine.sampling import Sampling
from tdgrok.model.sharding import make_mesh
from tdgrok.model.weights import load_weights
from tdgrok.rl.learner import Learner
from tests import tiny

PROMPTS = [[5, 2, 7, 9], [4], [8, 3, 3], [1, 1], [9, 8, 7]]
ARCH = tiny.arch(heads=8, kv_heads=8)
# Data takes what fsdp and tensor leave of the eight.
MESHES = {"data": (1, 1), "fsdp": (8, 1), "tensor": (1, 8), "mixed": (2, 2)}


def one_step(mesh, folder, cache_tokens=1, **options):
    sizes = {"sampler__max_prompt_tokens": 4, "sampler__max_new_tokens": 40, "grpo__row_tokens": 64}
    config, model = tiny.config(**sizes, grpo__kl=0.1, grpo__row_lengths=1), tiny.model(ARCH, mesh, **options)
    learner = Learner(model, config)
    learner.start(load_weights(model, folder))
    sampling = Sampling(8, 3, 4, 40, end_tokens=(6,), slots=6, stages=2, cache_tokens=cache_tokens)
    sample = compile_sampler(model, sampling)
    out, work = tiny.sampled(sample, model, sampling, learner.policy, PROMPTS)
    advantage = np.linspace(-1, 2, 15).reshape(5, 3)
    metrics = learner.update(tiny.packed(tiny.generated(PROMPTS, out), learner.rows, advantage, 0.01))
    gradient = optax.tree.get(learner.state.optimiser, "mu")  # A tenth of it.
    tables = [
        x["embed_tokens"] for x in (learner.policy, gradient, learner._reference) if "embed_tokens" in x
    ]
    return {
        "values": (out, metrics, jax.device_get(gradient)),
        "turns": work.turns.sum(),
        "shards": {x.addressable_shards[0].data.shape for x in tables},
        "gathered": tiny.gathered(sample),
        "branches": sum(x.as_text().count(" conditional(") for x in (sample, *learner.programs.values())),
    }


def measure(path):
    with tempfile.TemporaryDirectory() as name:
        folder, one = tiny.write_weights(Path(name), ARCH), make_mesh(MeshConfig(), jax.devices()[:1])
        found = {"one": one_step(one, folder, cache_tokens=0, scan=True, remat=True)}
        for kind, sizes in MESHES.items():
            found[kind] = one_step(make_mesh(MeshConfig(*sizes)), folder, scan=True, remat=True)
        for kind, mesh in [("lora one", one), ("lora mixed", make_mesh(MeshConfig(2, 2)))]:
            found[kind] = one_step(mesh, folder, lora=LoraConfig(rank=2))
    Path(path).write_bytes(pickle.dumps(found))


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    path = tmp_path_factory.mktemp("meshes") / "found"
    code = "import sys; from tests.model.test_sharding import measure; measure(sys.argv[1])"
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"}
    done = subprocess.run(
        [sys.executable, "-c", code, path],
        env=environment,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return pickle.loads(path.read_bytes())


@pytest.mark.parametrize("kind, alone", [*((kind, "one") for kind in MESHES), ("lora mixed", "lora one")])
def test_eight_devices_give_the_rollouts_loss_and_gradient_of_one(found, kind, alone):
    assert found[alone]["values"][1]["grad_norm"] > 0.1
    tiny.assert_close(found[kind]["values"], found[alone]["values"])


def test_each_mesh_had_a_pool_so_small_that_rollouts_were_put_back(found):
    # With room for all, one device takes turns in its slots, and a shard of eight decodes its group at once.
    assert found["tensor"]["turns"] > found["one"]["turns"] and found["data"]["turns"] > 40


def test_weights_optimiser_state_and_reference_are_split_alike(found):
    shards = {kind: found[kind]["shards"] for kind in MESHES}
    assert shards == {"data": {(32, 16)}, "fsdp": {(32, 2)}, "tensor": {(4, 16)}, "mixed": {(16, 8)}}


def test_sampling_gathers_the_weights_before_its_loop_and_nothing_within_it(found):
    gathered = found["fsdp"]["gathered"]
    assert gathered["before"] >= ARCH.matrix_weights and gathered["within"] == 0


def test_no_program_has_conditionals_whose_collectives_cpu_hosts_could_mix_up(found):
    assert {kind: found[kind]["branches"] for kind in MESHES} == dict.fromkeys(MESHES, 0)
