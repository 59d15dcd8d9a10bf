"""Cloud TPU slices by name, and the memory and the time that a config needs on one.

Memory comes from shapes, or from compiling. That loads libtpu, which reads its settings only once.
So `measure_by_compiling` runs this module as a process of its own.
"""

import dataclasses
import itertools
import math
import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, cast

import cloudpickle
import jax
from jax.experimental import topologies
from jax.sharding import AbstractMesh

from tdgrok.config import Config, LoraConfig, MeshConfig
from tdgrok.engine.decode import compile_sampler
from tdgrok.engine.sampling import Sampling, paging_for
from tdgrok.errors import UserError, first_line, suggest
from tdgrok.model.architecture import Architecture
from tdgrok.model.hardware import Peaks, peaks_of
from tdgrok.model.sharding import ROW_AXES, data_shards, make_mesh
from tdgrok.model.transformer import Decoder
from tdgrok.rl.learner import lower_programs
from tdgrok.run import embedded, memory, setup, step_time

# Without these, libtpu asks the cloud's metadata server where it runs, and reports its uptime.
OFFLINE = {
    "JAX_PLATFORMS": "cpu",
    "TPU_SKIP_MDS_QUERY": "1",
    "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_WORKER_ID": "0",
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",  # It opens no chip, so it needs no lock on them.
    "TPU_LOG_DIR": "disabled",
}
# The groups of keys that decide the programs. The others may hold rows or objects that cannot be pickled.
_COMPILED_KEYS = ("model", "lora", "mesh", "sampler", "grpo", "optimiser", "eval", "teacher")
_USABLE = 0.97  # The rest is for a step's batches, the other programs' code, and fragmentation.
_UNITS = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


class _Generation(NamedTuple):
    compiler_name: str
    chip_config: str
    gib: float  # The HBM of a chip that XLA lets programs use.
    topologies: dict[int, str]  # By the number in a slice's name.


def _cubic(cubes: int) -> dict[int, str]:
    """The topologies of v4 or v5p, up to so many cubes of 4x4x4 chips, by the number in a slice's name.

    That number counts cores, two a chip. From 64 chips on, a slice is the block of cubes whose sides are
    most alike: v4-512 has 256 chips, which are 4 cubes, as 4x8x8.
    """
    shapes = {8: "2x2x1", 16: "2x2x2", 32: "2x2x4", 64: "2x4x4"}
    for x, y in itertools.combinations_with_replacement(range(1, math.isqrt(cubes) + 1), 2):
        shapes |= {128 * x * y * z: f"{4 * x}x{4 * y}x{4 * z}" for z in range(y, cubes // (x * y) + 1)}
    return shapes


_SQUARES = {1: "1x1", 4: "2x2", 8: "2x4", 16: "4x4", 32: "4x8", 64: "8x8", 128: "8x16", 256: "16x16"}

_GENERATIONS = {
    "v4": _Generation("v4", "megacore", 30.75, _cubic(64)),
    "v5litepod": _Generation("v5e", "default", 15.75, _SQUARES),
    "v5p": _Generation("v5", "megacore", 95.74, _cubic(96)),
    "v6e": _Generation("v6e", "default", 31.25, _SQUARES),
}


class Slice(NamedTuple):
    """A slice, as XLA must be told of it to compile for it. `bytes` is the HBM of each chip."""

    name: str
    topology: str
    chip_config: str
    chips_per_host: tuple[int, int, int]
    bytes: int

    @property
    def chips(self) -> int:
        return math.prod(map(int, self.topology.partition(":")[2].split("x")))

    @property
    def peaks(self) -> Peaks:
        return cast(Peaks, peaks_of(f"TPU {self.topology}"))


def find_slice(name: str) -> Slice:
    """The slice of a gcloud accelerator type. `v5e` may stand for `v5litepod`."""
    known = {f"{kind}-{size}": (x, size) for kind, x in _GENERATIONS.items() for size in x.topologies}
    proper = name.strip().lower().replace("v5e-", "v5litepod-")
    if proper not in known:
        raise UserError(f"--tpu={name} is not a known slice; {suggest(proper, known)}")
    generation, size = known[proper]
    shape = generation.topologies[size]
    host = {"1x1": (1, 1, 1), "2x4": (2, 4, 1)}.get(shape, (2, 2, 1))
    return Slice(
        proper,
        f"{generation.compiler_name}:{shape}",
        generation.chip_config,
        host,
        int(generation.gib * 2**30),
    )


def devices_of(target: Slice) -> Sequence[Any]:
    """Devices that can be compiled for, though nothing can run on them."""
    return topologies.get_topology_desc(
        target.topology,
        "tpu",
        chips_per_host_bounds=target.chips_per_host,
        chip_config_name=target.chip_config,
        num_slices=1,
    ).devices


def measure(
    config: Config, arch: Architecture, target: Slice, teacher: Architecture | None = None, *, compiling: bool
) -> dict[str, Any]:
    """The figures that `preflight` returns. Without `compiling`, each program's is a lower bound.

    Args:
      teacher: The shape of an embedded teacher, if the run has one.
    """
    mesh = abstract_mesh(config, target)
    if compiling:  # Most vocabularies have padding to mask.
        model = setup.make_model(config, arch, make_mesh(config.mesh, devices_of(target)), arch.vocab - 1)
    else:
        model = as_on_a_tpu(config, arch)
    memory.check_shapes(config, model)
    other, beside = _other_teacher(config, model, mesh, teacher)
    training, evaluation = samplings(config, model, mesh, target, beside)
    needs = memory.least_bytes(config, model, evaluation, mesh=mesh)
    needs = {"state": 0, "sample": 0} | needs | memory.least_bytes(config, model, training, mesh=mesh)
    needs = {name: need + beside for name, need in needs.items()}
    state, limit, teaching = int(needs["state"]), _USABLE * target.bytes, None
    if teacher:
        free = memory.ACCELERATOR_SHARE * target.bytes - state
        teaching = embedded.teacher_sampling(config, other, mesh, config.teacher.max_tokens, free)
        needs["teach"] = state + memory.sampling_bytes(other, teaching, mesh)
    # If even the lower bounds do not fit, the minutes of compiling are spared.
    if compiled := compiling and max(needs.values()) <= limit:
        print(f"compiling for {target.name}, which can take minutes", file=sys.stderr)
        programs = _programs(config, model, training, evaluation)
        programs |= {"teach": lambda: compile_sampler(other, teaching)} if teaching else {}
        with ThreadPoolExecutor() as threads:
            needs = dict(
                zip(programs, threads.map(lambda x: _need(x, state, target), programs.values()), strict=True)
            )
    over = [name for name, need in needs.items() if need > limit]
    paging = paging_for(model, training, data_shards(mesh))
    return {
        "tpu": target.name,
        "chips": mesh.size,
        "mesh": dict(mesh.shape),
        "attention": model.kernel,
        "hbm": target.bytes,
        "state": state,
        "programs": {name: int(need) for name, need in needs.items() if name != "state"},
        "cache_tokens": paging.pages * paging.page,
        "compiled": compiled,
        "fits": False if over else compiled or None,
        "advice": memory.too_large(config, over[0], needs[over[0]], limit) if over else "",
    }


def _other_teacher(
    config: Config, model: Decoder, mesh: Any, teacher: Architecture | None
) -> tuple[Decoder, int]:
    """The teacher's model, and the bytes of its weights on a chip. The policy as teacher adds none."""
    if not teacher or config.teacher.is_policy:
        return model, 0
    with embedded.about_the_teacher():
        memory.check_heads(teacher, config.mesh.tensor)
    other = model.clone(arch=teacher, tokens=teacher.vocab - 1, lora=LoraConfig(), frozen=True)
    return other, memory.state_bytes(config, other, training=False, mesh=mesh)


def measure_by_compiling(
    config: Config, arch: Architecture, target: Slice, teacher: Architecture | None = None
) -> dict[str, Any]:
    """`measure` with libtpu, in a process of its own that contacts nothing."""
    needed = Config(**{key: getattr(config, key) for key in _COMPILED_KEYS})
    try:
        inputs = cloudpickle.dumps((needed, arch, target, teacher))
    except (pickle.PicklingError, TypeError) as error:
        raise UserError(
            f"grpo.loss or optimiser.* holds an object that cannot be sent to the compiler's process "
            f"({first_line(error)}); give it as FILE.py:NAME"
        ) from None
    variables = OFFLINE | {"TPU_ACCELERATOR_TYPE": target.name, "PYTHONPATH": os.pathsep.join(sys.path)}
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result")
        command = [sys.executable, "-m", __name__, str(result)]
        if code := subprocess.run(command, input=inputs, env=os.environ | variables).returncode:
            raise RuntimeError(f"compiling for {target.name} ended with status {code}; its output is above")
        outcome = pickle.loads(result.read_bytes())
    if isinstance(outcome, UserError):
        raise outcome
    return outcome


def samplings(config: Config, model: Decoder, mesh: Any, target: Slice, beside: int = 0) -> list[Sampling]:
    """How training and evaluation sample on the slice, if another model takes `beside` bytes of a chip."""
    both = (
        setup.training_sampling(config, mesh, None),
        setup.evaluation_sampling(config, mesh, None, sys.maxsize),
    )
    free = memory.ACCELERATOR_SHARE * target.bytes - memory.state_bytes(config, model, mesh=mesh) - beside
    return [memory.fitted(model, x, free, mesh) for x in both]


def least_time(
    config: Config,
    arch: Architecture,
    target: Slice,
    prompt: int,
    response: int,
    teacher: Architecture | None = None,
) -> dict[str, Any]:
    """`step_time.least_seconds` for prompts of one length, and responses of a mean length."""
    model, mesh = as_on_a_tpu(config, arch), abstract_mesh(config, target)
    sampling = samplings(config, model, mesh, target, _other_teacher(config, model, mesh, teacher)[1])[0]
    lengths = step_time.lognormal_lengths(response, sampling)
    lengths = lengths[: config.grpo.prompts_per_step]  # Any more are padding, to fill the shards evenly.
    least = step_time.least_seconds(config, model, sampling, data_shards(mesh), target.peaks, prompt, lengths)
    return least | {"prompt_tokens": prompt, "response_tokens": round(lengths.mean())}


def abstract_mesh(config: Config, target: Slice) -> Any:
    """The slice's mesh, without devices."""
    fsdp, tensor = config.mesh.fsdp, config.mesh.tensor
    data, rest = divmod(target.chips, fsdp * tensor)
    if rest:
        raise UserError(
            f"mesh.fsdp={fsdp} x mesh.tensor={tensor} must divide the {target.chips} chips of {target.name}"
        )
    return AbstractMesh((data, fsdp, tensor), (*ROW_AXES, "tensor"))


def as_on_a_tpu(config: Config, arch: Architecture) -> Decoder:
    """A model on one CPU, for its shapes, with what `auto` comes to on a TPU."""
    chosen = {"dtype": "bfloat16", "attention": "splash"}
    changes: dict[str, Any] = {key: x for key, x in chosen.items() if getattr(config.model, key) == "auto"}
    config = dataclasses.replace(config, model=dataclasses.replace(config.model, **changes))
    return setup.make_model(config, arch, make_mesh(MeshConfig(), jax.devices("cpu")[:1]), arch.vocab)


def _programs(
    config: Config, model: Decoder, training: Sampling, evaluation: Sampling
) -> dict[str, Callable[[], jax.stages.Compiled]]:
    """For each program of a run, a function that compiles it."""
    lowered = lower_programs(model, config)[1]
    return {
        "sample": lambda: compile_sampler(model, training),
        "evaluate": lambda: compile_sampler(model, evaluation),
        **{name: program.compile for name, program in lowered.items() if not name.startswith("start")},
    }


def _need(build: Callable[[], jax.stages.Compiled], state: int, target: Slice) -> int:
    """A chip's bytes while a program runs. If XLA refuses it as too large, the size is in its message."""
    try:
        return state + memory.working_bytes(build())
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error) or "hbm" not in str(error).lower():
            raise
        used = re.search(r"(?:Used |temporaries \()([\d.]+)([KMGT])", str(error))
        return max(int(float(used[1]) * _UNITS[used[2]]) if used else 0, target.bytes + 1)


if __name__ == "__main__":
    try:
        outcome: Any = measure(*pickle.load(sys.stdin.buffer), compiling=True)
    except UserError as error:
        outcome = error
    Path(sys.argv[1]).write_bytes(pickle.dumps(outcome))
