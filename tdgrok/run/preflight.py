"""`tdgrok.preflight`: finds mistakes in a config, and whether it fits a TPU slice, without a TPU."""

import contextlib
import importlib.util
import inspect
import logging
import numbers
import os
import re
from typing import Any

from ml_collections import ConfigDict

from tdgrok import user_code
from tdgrok.config import Config, as_sources
from tdgrok.config_dicts import freeze, with_values
from tdgrok.data.catalogue import BENCHMARKS
from tdgrok.data.columns import Columns
from tdgrok.data.files import choose_split, find_files
from tdgrok.data.formats.tfds import is_tfds
from tdgrok.data.sources import read_sources, split_sources
from tdgrok.decompose.registry import named
from tdgrok.decompose.teacher.address import Address
from tdgrok.errors import UserError
from tdgrok.methods.registry import completed, method_class
from tdgrok.model.architecture import PUBLISHED, Architecture, read_architecture
from tdgrok.model.locate import locate, read_json
from tdgrok.rl.losses import Objective
from tdgrok.rl.optimiser import Optimiser
from tdgrok.run.embedded import about_the_teacher
from tdgrok.run.inputs import check_weights
from tdgrok.run.storage.find import check_source, following, source_run
from tdgrok.run.storage.workdir import in_bucket
from tdgrok.run.tpu import find_slice, least_time, measure, measure_by_compiling
from tdgrok.verify.grader import Grader

_log = logging.getLogger(__name__)


def preflight(
    config: ConfigDict,
    tpu: str,
    *,
    strict: bool = False,
    prompt_tokens: int | None = None,
    response_tokens: int | None = None,
) -> dict[str, Any]:
    """Checks a config for a slice, and gives a chip's memory for each program, and a step's least time.

    With libtpu it compiles them, and else it counts from shapes. It reads the data that is on this machine,
    and no weights. Of a hub model other than Qwen3, it fetches `config.json`.

    Args:
      config: From `load_config`, changed as needed.
      tpu: The slice, as gcloud names it: `v6e-16`, `v5litepod-64`, `v5p-32` or `v4-32`.
      strict: Refuse, rather than warn of, a missing teacher or a mistake in the data or in your own
        verifiers, decomposers or scorer.
      prompt_tokens: A prompt's length, for the time. By default a quarter of its limit.
      response_tokens: The responses' mean length before any is cut off. By default a quarter of their limit.

    Returns:
      `tpu`, `chips`, `mesh` and `attention`; in bytes a chip, `hbm`, `state` (weights, optimiser, gradient
      and reference) and `programs`, the total while each runs, which is a lower bound unless `compiled`;
      `cache_tokens`, on a data shard; `fits`, which is None if only compiling could tell; if it does not
      fit, `advice`, and else `time`; and `unchecked`, a list of what was not looked at. `time` has the
      seconds of a step's `cache`, `weights` and `update` at peak rates, its `turns`, the tokens that are
      decoded `again` for each that is kept, and the `prompt_tokens` and `response_tokens` that it took.

    Raises:
      UserError: For a mistake in the config or the slice's name.
    """
    frozen, unread = _with_source(freeze(config))
    frozen, target = completed(frozen), find_slice(tpu)
    prompt = _length("prompt_tokens", prompt_tokens, frozen.sampler.max_prompt_tokens)
    response = _length("response_tokens", response_tokens, frozen.sampler.max_new_tokens)
    _check_teacher(frozen, strict)
    _check_update(frozen)
    arch, teacher = _architecture(frozen.model.name), None
    if frozen.teacher.embedded and method_class(frozen.method).decomposes:
        with about_the_teacher():
            teacher = arch if frozen.teacher.is_policy else _architecture(frozen.teacher.model)
    try:
        _check_functions(frozen)
        unchecked = _check_data(frozen)
    except UserError as error:
        if strict:
            raise
        _log.warning("training will refuse this: %s", error)
        unchecked = ["the data, beyond that warning"]
    unchecked += unread
    unchecked += ["the model's weights and tokenizer", *["the teacher's server"] * bool(frozen.teacher.url)]
    if importlib.util.find_spec("libtpu"):
        found = measure_by_compiling(frozen, arch, target, teacher)
    else:
        unchecked.insert(0, "compiling, which needs libtpu (pip install 'jax[tpu]', on Linux on x86-64)")
        found = measure(frozen, arch, target, teacher, compiling=False)
    time = None if found["fits"] is False else least_time(frozen, arch, target, prompt, response, teacher)
    return found | {"time": time, "unchecked": unchecked}


def _length(name: str, given: int | None, limit: int) -> int:
    if given is not None and not (isinstance(given, numbers.Real) and 1 <= given <= limit):
        raise UserError(f"{name}={given!r} must be a number from 1 to the sampler's limit, {limit}")
    return int(given or -(-limit // 4))


def _architecture(name: str) -> Architecture:
    described = PUBLISHED.get(name) or read_json(locate(name, ["config.json"]) / "config.json")
    return read_architecture(described, name)


def _with_source(config: Config) -> tuple[Config, list[str]]:
    """The config with the keys that it takes from `init_from`, or else a note that they were not read.

    The source's checkpoint is not looked for, since a resume no longer needs it.
    """
    if not config.init_from:
        return config, []
    if not in_bucket(config.init_from) and (stored := source_run(config.init_from)[0].stored()):
        check_source(config, stored)
        followed = with_values(config, following(stored, config))
        with contextlib.suppress(UserError):  # Only the workers may have the source's base model.
            _architecture(followed.model.name)
            return followed, []
    return config, [
        f"the model of init_from={config.init_from}, which is not on this machine (memory is counted for "
        f"model.name={config.model.name})"
    ]


def _check_update(config: Config) -> None:
    """Refuses a wrong `grpo.loss`, `optimiser.*` or `reward.extra`."""
    Objective(config.grpo)
    Optimiser(config.optimiser)  # Counting its memory also tries an update.
    for target, _ in config.reward.extra:
        function = user_code.load("reward.extra", target)
        try:
            inspect.signature(function).bind("response", "problem")
        except TypeError as error:
            raise UserError(f"reward.extra: {target} must take (response, problem) ({error})") from None
        except ValueError:  # A function that is written in C may have no signature.
            pass


def _check_teacher(config: Config, strict: bool) -> None:
    """Checks the form of `teacher.url`, and that there is a teacher if one is needed. Nothing is sent."""
    needed = method_class(config.method).decomposes and "teacher" in named(config.tree)
    needed = needed and not config.teacher.embedded
    if config.teacher.url or (needed and strict):
        Address(config.teacher)
    elif needed:
        _log.warning("teacher.url and teacher.model are empty, and training will need one")


def _check_functions(config: Config) -> None:
    """Loads the user's step scorer and decomposers."""
    if config.process.scorer:
        user_code.load("process.scorer", config.process.scorer)
    for name in named(config.tree):
        if ":" in name:
            user_code.load("tree.decomposer", name)


def _check_data(config: Config) -> list[str]:
    """Reads each source that is on this machine as training does, and gives a note that names the others."""
    data, columns, usable = config.data, Columns(config.data.columns), Grader(config.verify).verifiable
    train, elsewhere = split_sources(data.train) or [""], []
    check_weights(config)
    for key, sources in (("data.train", train), ("data.eval", split_sources(data.eval))):
        for source in sources:
            if not isinstance(source, str):
                read_sources(as_sources(key, [source]), key, columns, usable)
            elif _is_elsewhere(source, key):
                elsewhere.append(source)
            else:
                read_sources(source, key, columns, usable)
    columns.check(partly_read=bool(elsewhere))
    return [f"data that is not on this machine ({', '.join(elsewhere)})"] if elsewhere else []


def _is_elsewhere(source: str, key: str) -> bool:
    """Whether it is a benchmark, an address, or a path that only the workers may have."""
    name, _, split = source.lower().partition(":")
    if name in BENCHMARKS:
        choose_split(name, BENCHMARKS[name].splits, split, evaluating=key == "data.eval")
        return True
    if "://" in source:
        return name in ("gs", "hf", "tfds")
    return bool(re.search("[/.]", source)) and not (find_files(os.path.expanduser(source)) or is_tfds(source))
