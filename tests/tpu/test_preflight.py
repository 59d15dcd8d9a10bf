"""Compiles for TPUs with libtpu, which `make test-tpu` installs. It runs where there is no network at all."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tdgrok.run.tpu import OFFLINE

ROOT = Path(__file__).parents[2]
PODS = sorted((ROOT / "configs").glob("qwen3_*.py"))


def slice_of(path):
    return re.search(r"--tpu=(\S+)", path.read_text())[1]


def offline(*arguments, **environment):
    if subprocess.run(["unshare", "-rn", "true"]).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this machine cannot make a network namespace")
    command = ["unshare", "-rn", sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)


def preflight(name, tpu, *overrides):
    return offline("-m", "tdgrok", "preflight", f"--config={name}", f"--tpu={tpu}", *overrides)


def test_the_pod_configs_cover_every_generation():
    assert {slice_of(path).split("-")[0] for path in PODS} == {"v4", "v5litepod", "v5p", "v6e"}


@pytest.mark.parametrize("path", PODS, ids=lambda path: path.stem)
def test_each_pod_config_fits_its_slice(path):
    done = preflight(path.stem, slice_of(path))
    assert done.returncode == 0, done.stderr
    assert "with splash attention" in done.stdout and "It fits." in done.stdout


@pytest.mark.parametrize(
    "name, override, compiles, advice",
    [
        (
            "qwen3_8b_math",
            "sampler.cache_tokens=2000000",
            False,
            "sampling needs .* lower sampler.cache_tokens",
        ),
        ("qwen3_8b_math", "mesh.fsdp=1", False, "holding the weights .* raise mesh.fsdp, set lora.rank"),
        ("addition", "grpo.microbatch_rows=32768", True, "the update needs .*grpo.microbatch_rows"),
    ],
)
def test_an_oversized_config_is_refused_with_the_settings_to_change(name, override, compiles, advice):
    done = preflight(name, "v6e-16", f"--config.{override}")
    assert done.returncode == 2 and "It does not fit." in done.stdout, done.stderr
    assert re.search(f"^tdgrok: error: {advice}", done.stderr.splitlines()[-1])
    assert ("compiling" in done.stderr) == compiles


def test_a_small_float32_model_with_unrolled_layers_compiles_for_one_chip():
    done = preflight("addition", "v5e-1")
    assert done.returncode == 0 and "v5litepod-1: 1 chips" in done.stdout, done.stderr


def check_sampler():
    import tdgrok
    from tdgrok.config_dicts import freeze
    from tdgrok.engine.decode import compile_sampler
    from tdgrok.model.architecture import PUBLISHED, read_architecture
    from tdgrok.model.sharding import make_mesh
    from tdgrok.run import memory, setup
    from tdgrok.run.tpu import devices_of, find_slice, samplings
    from tests import tiny

    config = freeze(tdgrok.load_config("qwen3_1b7_math"))
    arch, mesh = (
        read_architecture(PUBLISHED[config.model.name], ""),
        make_mesh(config.mesh, devices_of(find_slice("v6e-16"))),
    )
    model = setup.make_model(config, arch, mesh, arch.vocab)
    sampling = samplings(config, model, mesh, find_slice("v6e-16"))[0]
    program = compile_sampler(model, sampling)
    gathered, least = tiny.gathered(program), memory.least_bytes(config, model, sampling)
    assert gathered["before"] >= arch.matrix_weights / config.mesh.tensor, gathered
    slots = sum(sampling.stage_slots(config.mesh.fsdp))
    assert gathered["within"] < 2 * slots * arch.vocab, gathered  # At most the logits.
    assert memory.working_bytes(program) < 1.2 * (least["sample"] - least["state"])  # One cache, split.


def test_the_tpu_sampler_neither_gathers_weights_for_each_token_nor_copies_its_cache():
    code = "from tests.tpu.test_preflight import check_sampler; check_sampler()"
    done = offline("-c", code, **OFFLINE, TPU_ACCELERATOR_TYPE="v6e-16")
    assert done.returncode == 0, done.stderr
