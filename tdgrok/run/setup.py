"""Builds what a config describes: the model, the tokenizer, the engine and the data. It loads no weights."""

import dataclasses
import functools
import logging
import time
import uuid
from pathlib import Path
from typing import Any

from etils import epath
from jax.sharding import Mesh

from tdgrok.config import Config, flatten
from tdgrok.config_dicts import with_values
from tdgrok.data.dialects import gold_fails
from tdgrok.data.splits import Data, split_data
from tdgrok.engine.engine import Engine
from tdgrok.engine.sampling import Sampling
from tdgrok.errors import UserError
from tdgrok.model.architecture import Architecture, read_architecture
from tdgrok.model.attention import choose_kernel
from tdgrok.model.hardware import fastest_dtype
from tdgrok.model.locate import WEIGHTS, description_files, locate, read_json
from tdgrok.model.lora import join, split
from tdgrok.model.sharding import data_shards, make_mesh
from tdgrok.model.tokenizer import Tokenizer
from tdgrok.model.transformer import Decoder, Params
from tdgrok.model.weights import Tensors, load_weights, weight_files
from tdgrok.run import memory
from tdgrok.run.hosts.process_group import ProcessGroup, process_group
from tdgrok.run.inputs import read_data, read_tokenizer
from tdgrok.run.process import cache_programs
from tdgrok.run.storage.fingerprint import fingerprint
from tdgrok.run.storage.workdir import BASE_WEIGHTS, Paths, Workdir
from tdgrok.stored_config import as_json, provenance
from tdgrok.verify.grader import Grader

_log = logging.getLogger(__name__)


def make_model(config: Config, arch: Architecture, mesh: Mesh, tokens: int, frozen: bool = False) -> Decoder:
    """The transformer, with `auto` keys resolved for this hardware. `tokens` is the tokenizer's size."""
    options = config.model
    dtype = options.dtype if options.dtype != "auto" else fastest_dtype(mesh.devices.flat[0])
    kernel = choose_kernel(options.attention, mesh, dtype, arch.head_dim)
    return Decoder(arch, mesh, tokens, dtype, options.scan, options.remat, config.lora, kernel, frozen)


def training_sampling(config: Config, mesh: Mesh, tokenizer: Tokenizer | None) -> Sampling:
    """How a training step samples. Without a tokenizer, the result serves only to count memory."""
    options = config.sampler
    return Sampling(
        prompts=_even(config.grpo.prompts_per_step, mesh),
        group_size=config.grpo.group_size,
        max_prompt_tokens=config.posed_tokens,
        max_new_tokens=options.max_new_tokens,
        end_tokens=tokenizer.end_ids if tokenizer else (0,),
        stop_strings=tokenizer.stop_strings if tokenizer else None,
        **{key: getattr(options, key) for key in ("temperature", "top_k", "top_p", "slots", "stages")},
        cache_tokens=options.cache_tokens,
        cache_dtype=options.cache_dtype,
    )


def evaluation_sampling(config: Config, mesh: Mesh, tokenizer: Tokenizer | None, problems: int) -> Sampling:
    """How an evaluation samples, for sets of at most `problems` problems.

    A batch has about as many rollouts as a training step.
    """
    options, sampler = config.eval, config.sampler
    rollouts = config.grpo.prompts_per_step * config.grpo.group_size
    return dataclasses.replace(
        training_sampling(config, mesh, tokenizer),
        name="evaluate",
        prompts=_even(min(rollouts // options.samples, problems), mesh),
        group_size=options.samples,
        max_prompt_tokens=sampler.max_prompt_tokens,
        max_new_tokens=config.eval_new_tokens,
        **{key: getattr(options, key) for key in ("temperature", "top_k", "top_p")},
    )


def _even(prompts: int, mesh: Mesh) -> int:
    """Rounds a number of prompts up, so that each data shard gets as many, and at least one."""
    return -(-max(prompts, 1) // data_shards(mesh)) * data_shards(mesh)


class Setup:
    """The parts that training and evaluation share, built from a config.

    Making one raises UserError for the mistakes that are quick to find, before any weights are downloaded.

    Args:
      training: False if it will only sample. It then needs no training problems, and less memory.
      data: The problems, if they have been read already.
      run: The workdir, if it is open already. Under `init_from` it holds the base weights.
      frozen: Whether the weights are held in the type of compute, as a teacher's are.

    Attributes:
      described: The folder of the model's config and tokenizer.
      sources: All usable problems of each source in `data.eval`.
      memory: The bytes that a device may hold while it samples.
      held: The bytes that it holds throughout: the model's state, and that of any that it shares with.
      resolved: What the keys that may be `auto` came to. A run records them, and keeps them on a resume.
    """

    def __init__(
        self,
        config: Config,
        *,
        training: bool = True,
        data: Data | None = None,
        run: Paths | None = None,
        frozen: bool = False,
    ) -> None:
        if config.init_from and not config.base_run:
            raise UserError(
                f"init_from={config.init_from} works only in tdgrok train; to evaluate that run, give it as "
                "the workdir, and to compare or decompose from it, export it and set model.name to the export"
            )
        self.config, self.grader, self._run = config, Grader(config.verify), run
        self._training, self._beside = training, 0
        roots, self.sources = ({}, {}) if data else read_data(config, training=training)
        cache_programs()
        mesh, options = make_mesh(config.mesh), config.model
        self.memory = memory.sampling_limit()
        self.described = locate(options.name)
        arch = read_architecture(read_json(self.described / "config.json"), options.name)
        self.tokenizer = read_tokenizer(config, self.described)
        self.model = make_model(config, arch, mesh, self.tokenizer.size, frozen)
        self._check_sizes()
        self.data = data or split_data(config, roots, self.sources, self.tokenizer.count)
        self._warn_of_data(training=training, fresh=not data)

        if training and not config.init_from:
            weight_files(self.base_folder)  # It raises if there are none.
        untied = arch.tied and options.untie != "no" and (options.untie == "yes" or self._has_own_head())
        if untied:
            self.model = make_model(
                config, dataclasses.replace(arch, tied=False), mesh, self.tokenizer.size, frozen
            )
            self._check_sizes()
        self.resolved = {"model.dtype": self.model.dtype, "model.untie": "yes" if untied else "no"}
        self._state = memory.state_bytes(config, self.model, training=training)

        def check(sampling: Sampling, program: Any) -> None:
            memory.check_fit(
                config, {sampling.name: memory.working_bytes(program)}, self._state + self._beside
            )

        self.engine = Engine(self.model, self.tokenizer, check, _synchronise)

    @classmethod
    def for_sampling(cls, config: Config, frozen: bool = False) -> "Setup":
        """A Setup with no data, for a caller that brings its own problems."""
        return cls(config, training=False, data=Data([], [], [], {}, {}), frozen=frozen)

    @functools.cached_property
    def base_folder(self) -> Path:
        """The folder of the base weights, downloaded if need be. Under `init_from` they are the source's."""
        if not self.config.init_from:
            return locate(self.config.model.name, WEIGHTS)
        self._run = self._run or Paths(self.config.base_run, read_only=True)  # It owns any downloaded copy.
        return self._run.from_source("model").parent

    @functools.cached_property
    def description_fingerprint(self) -> str:
        """A hash of the model's config and tokenizer."""
        return fingerprint(description_files(self.described))

    @functools.cached_property
    def base_fingerprint(self) -> str:
        """A hash of the base weights."""
        return fingerprint(weight_files(self.base_folder))

    def check_base(self, run: Paths) -> None:
        """Refuses base weights other than those that a run's adapters were trained on."""
        if self.config.lora.rank:
            run.check_base(self.base_fingerprint)

    def model_files(self) -> dict[str, list[str]]:
        """Hashes of the model's config and tokenizer, and of the base weights if a resume uses them."""
        files = {"model.name": [self.description_fingerprint]}
        if self.config.lora.rank or self.config.grpo.kl:
            files[BASE_WEIGHTS] = [self.base_fingerprint]
        return files

    def base_weights(self) -> Params:
        """Reads the base weights onto the devices, into new buffers at each call."""
        return load_weights(self.model, self.base_folder, self.config.seed)

    def with_base(self, trained: Params) -> Params:
        """A policy's weights, from those that a checkpoint holds. Under LoRA those are the adapters alone."""
        lora = self.model.lora
        return join(trained, split(self.base_weights(), lora)[1]) if lora.rank else trained

    @functools.cached_property
    def sampling(self) -> Sampling:
        """How a training step samples."""
        return self._fitted(training_sampling(self.config, self.model.mesh, self.tokenizer))

    def evaluation_sampling(self, config: Config | None = None, problems: int = 0) -> Sampling:
        """How evaluation samples: by default under this config's `eval` keys, and for its largest set."""
        problems = problems or max(map(len, self.data.benchmarks.values()))
        return self._fitted(
            evaluation_sampling(config or self.config, self.model.mesh, self.tokenizer, problems)
        )

    @property
    def held(self) -> int:
        return self._beside + memory.held_bytes(self.config, self.model, training=self._training)

    def share_with(self, other: "Setup") -> None:
        """Has each of two models leave room for the other's state. Refuses if this one then does not fit."""
        self._beside, other._beside = other._state, self._state
        self._check_sizes()

    def _fitted(self, sampling: Sampling) -> Sampling:
        return memory.fitted(self.model, sampling, self.memory - self.held)

    def _check_sizes(self) -> None:
        memory.check_shapes(self.config, self.model)
        shared = self.config, self.model.mesh, None
        least = training_sampling(*shared) if self._training else evaluation_sampling(*shared, 1)
        needs = memory.least_bytes(self.config, self.model, self._fitted(least), training=self._training)
        memory.check_fit(self.config, needs, self._beside)

    def _has_own_head(self) -> bool:
        with Tensors(self.base_folder) as tensors:
            return tensors.has_own_head()

    def _warn_of_data(self, *, training: bool, fresh: bool) -> None:
        key, posed = ("train", self.data.roots) if training else ("eval", self.data.evaluation)
        if any(map(self.tokenizer.loses_text, posed[:100])):
            message = "the tokenizer of %s cannot write all characters of data.%s, and drops some"
            _log.warning(message, self.config.model.name, key)
        if fresh and (wrong := sum(map(gold_fails, self.data.evaluation))):
            _log.warning(
                "%d of the %d evaluation problems have a gold that their own entities do not give; they "
                "count as they are labelled (docs/clinical.md)",
                *(wrong, len(self.data.evaluation)),
            )


def _synchronise(prompts: int) -> None:
    """Checks that all hosts are about to sample the same prompts, which `prompts` is a hash of.

    Hosts thereby wait for each other here, with no time limit, and not in a collective, which has one.
    """
    process_group().agree({"their prompts": prompts}, "use machines of one kind")


# Keys that hosts need not share: paths, whose contents are compared instead, and settings of one host alone.
_MAY_DIFFER = ("model.name", "data.train", "data.eval", "tree.stored", "verify.workers", "teacher.")
_APPEAR_SECONDS = 5  # A network file system may show a new file late.


def agreed_setup(
    hosts: ProcessGroup, config: Config, paths: Paths, *, training: bool = True, data: Data | None = None
) -> Setup:
    """A Setup that is the same on all hosts, or else UserError on all of them.

    If `paths` is the Workdir of a run that has begun, `auto` keys mean what they meant then, and the same
    roots are held out, whatever `eval.problems` is now.
    """
    began: dict[str, Any] = {}
    if isinstance(paths, Workdir) and (stored := paths.stored()):
        began |= stored.resolved if paths.saved_run() else {}
        began |= {} if data or config.data.eval else {"eval.problems": stored.held_out}
    evaluated, config = config.eval.problems, with_values(config, hosts.broadcast(began))
    if hosts.size > 1:
        _agree_on_config(hosts, config, paths)
    setup = Setup(config, training=training, data=data, run=paths)
    if evaluated != config.eval.problems:
        posed = setup.data.evaluation[: evaluated or None]
        setup.config = with_values(config, {"eval.problems": evaluated})
        setup.data = setup.data._replace(
            evaluation=posed, benchmarks=dict.fromkeys(setup.data.benchmarks, posed)
        )
        _log.warning(
            "the run keeps its %d held-out roots, and evaluates %d", len(setup.data.held_out), len(posed)
        )
    if hosts.size > 1:
        _agree_on_files(hosts, setup)
        setup.memory = min(hosts.gather(setup.memory))  # It sizes the cache, and all must run one program.
    return setup


def _agree_on_config(hosts: ProcessGroup, config: Config, paths: Paths) -> None:
    values = {key: x for key, x in flatten(as_json(config)).items() if not key.startswith(_MAY_DIFFER)}
    teacher = config.teacher
    shared = [teacher.is_policy, teacher.max_tokens, teacher.temperature]
    values["an embedded teacher's model, max_tokens or temperature"] = shared if teacher.embedded else None
    hosts.agree(
        {"the workdir": paths.name, **values}, "give all the same command, and a workdir that they share"
    )
    versions = {
        f"the version of {name}": x for name, x in provenance()["versions"].items() if name != "python"
    }
    hosts.agree(versions, "install the same on all")


def _agree_on_files(hosts: ProcessGroup, setup: Setup) -> None:
    hosts.agree({"the type of compute": setup.model.dtype}, "set model.dtype, as their hardware differs")
    contents = {f"the problems of data.{key}": x[:16] for key, x in setup.data.hashes().items()}
    contents["the model's config and tokenizer"] = setup.description_fingerprint
    if not setup.config.init_from:  # Those weights are in the workdir, which they share.
        contents["the model's weights"] = setup.base_fingerprint
    hosts.agree(contents, "give all the same files")


def check_shared(hosts: ProcessGroup, folder: epath.Path) -> None:
    """Refuses a workdir that some host does not see, since each writes its part of a checkpoint there."""
    if hosts.size == 1:
        return
    probe = folder / hosts.broadcast(f".shared-{uuid.uuid4().hex}")
    if hosts.is_primary:
        probe.write_text("")
    hosts.barrier()
    end = time.monotonic() + _APPEAR_SECONDS
    while not (found := probe.exists()) and time.monotonic() < end:
        time.sleep(0.5)
        if folder.exists():
            list(folder.iterdir())  # That makes NFS look again.
    seen = hosts.gather(found)
    if hosts.is_primary:
        probe.unlink()
    hosts.barrier()
    if not all(seen):
        raise UserError(
            f"workdir {folder} is not shared: host {seen.index(False)} does not see what host 0 writes "
            "there; give a gs:// workdir, or a folder that all hosts mount"
        )
