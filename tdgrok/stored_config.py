"""The config that a workdir stores: its record, its migration, and what a resume may change."""

import dataclasses
import importlib.metadata
import json
import logging
import os
import platform
import re
import subprocess
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from tdgrok.config import AUTO, POLICY, Config, flatten
from tdgrok.errors import UserError, check_version, contrast

_log = logging.getLogger(__name__)

VERSION = 2
FILES = ("config.json", "decompose.json")  # Of a run, and of trees built beforehand.

# How version 1 differed. `StoredConfig` is the only code that acts on these.
# It had these keys. Work that began with it keeps them in its file, and is recognised by them.
RETIRED = tuple(f"tree.{key}" for key in ("pool", "pool_steps", "mastery", "root_share", "probe_share"))
# Its defaults, or its named configs, gave these keys other values.
_MOVED = (
    *("optimiser.warmup_updates", "teacher.model"),
    *("tree.decomposer", "tree.patience", "tree.lag", "tree.half_life"),
)
# It lacked these keys, and behaved as if they had these values, which are not their defaults.
_ADDED = {"prompt.ask_for_form": False, "teacher.way": "list", "teacher.review": False}

TEACHER_MAY_CHANGE = [
    f"teacher.{key}"
    for key in ("url", "key_variable", "budget", "max_tokens", "concurrency", "seconds", "retries", "cache")
]
# These keys leave what a run learns as it is, but for rounding. The data is checked by its contents, and not
# by its path or its `data.columns`.
_MAY_CHANGE = {
    *("steps", "max_tokens", "eval.every", "eval.every_tokens", "checkpoint.every", "checkpoint.keep"),
    *("model.remat", "sampler.slots", "grpo.row_tokens", "grpo.microbatch_rows", "grpo.logit_tokens"),
    *("mesh.fsdp", "mesh.tensor", "model.attention", "grpo.row_lengths", "sampler.stages", "method_defaults"),
    *("tree.wait", "tree.wait_share", "tree.stored", "verify.workers", "data.train", "data.eval"),
    *("allow_edits", "sampler.cache_tokens", *TEACHER_MAY_CHANGE),
}
_GROUPS_MAY_CHANGE = ("data.columns.", "compare.", "log.")
# These change a run's scores, and not what it learns. `tdgrok train` lets them change; a comparison does not.
SCORING = tuple(
    f"eval.{key}" for key in ("problems", "samples", "max_new_tokens", "temperature", "top_k", "top_p")
)
OTHER_DATA = (
    "give another workdir, or restore the data if it changed. If it did not, this release reads it otherwise "
    "(see the changelog), and what is stored can still be evaluated and exported"
)
_PACKAGES = ("tdgrok", "jax", "flax", "optax", "orbax-checkpoint", "transformers", "numpy")


class StoredConfig(dict[str, Any]):
    """The values of a stored config under dotted keys, with the other fields of its file as attributes.

    Making one migrates any earlier version: a key or a field that the file lacks gets the value by which the
    stored work behaved.

    Attributes:
      document: The file's JSON, as it was read.
      given: The keys that the user set. Version 1 does not say, so there it is those not at their defaults.
      data: The hashes of the training and the evaluation problems.
      files: Digests of the user's code and the model's files, under the keys that name them.
      resolved: What `model.dtype` and `model.untie` came to. Version 1 never untied.
      held_out: `eval.problems` as the run began. With no `data.eval`, it decided which roots are held out.
      source: Under `init_from`, the `workdir` and the `step` that the run started from.
      rescoring: Whether the run stopped as it replaced its scores, so that they may be of other `eval` keys.
    """

    def __init__(self, document: Mapping[str, Any]) -> None:
        written, defaults = flatten(document["config"]), flatten(as_json(Config()))
        lacking = {key: x for key, x in _ADDED.items() if written and key not in written}
        super().__init__(defaults | lacking | written)
        self._version_1 = RETIRED[0] in written
        self._old_defaults = [*_MOVED, *_ADDED] if self._version_1 else list(lacking)
        self.document = document
        self.given = frozenset(
            document.get("given") or (key for key in defaults if self[key] != defaults[key])
        )
        self.data: dict[str, str] = {**document.get("data", {})}
        self.files: dict[str, list[str]] = {**document.get("files", {})}
        self.resolved: dict[str, str] = {"model.untie": "no", **document.get("resolved", {})}
        self.held_out: int = document.get("held_out", self["eval.problems"])
        self.source: dict[str, Any] = {**document.get("source", {})}
        self.rescoring = bool(document.get("rescoring"))

    def old_defaults(self, config: Config) -> dict[str, Any]:
        """The stored values of the keys that had other defaults then, and that `config` does not set."""
        return {key: self[key] for key in self._old_defaults if key not in config.given}

    def set_by_method(self, config: Config, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """The stored values of those keys among a method's `defaults` that the method sets on a resume.

        It sets the keys that the user did not. In version 1 it also set one that was given its usual default.
        """
        values, usual = flatten(as_json(config)), flatten(as_json(Config()))
        return {
            key: self.get(key, x)
            for key, x in defaults.items()
            if key not in config.given
            or (self._version_1 and self.get(key) == x and values[key] == usual[key])
        }


def config_file(folder: Path) -> Path | None:
    """The file in which a workdir keeps its config. None if it has none."""
    return next((folder / name for name in FILES if os.path.isfile(folder / name)), None)


def read_config(path: Path, name: str) -> StoredConfig:
    """Reads a file that holds a config. Error messages call the file `name`."""
    try:
        document = json.loads(path.read_bytes())
        version, stored = document["version"], StoredConfig(document)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{name} is not the config of a tdgrok run; give another workdir") from None
    check_version(name, version, VERSION)
    return stored


def stored_values(values: Mapping[str, Any]) -> StoredConfig:
    """The record of a config that `as_json` gave, and that was stored inside some other document."""
    return StoredConfig({"config": values})


def as_json(config: Config, stored: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The config as it is stored, with any retired keys of the `stored` one that it replaces.

    Of a list of problems only the length is stored, and of `teacher.url` no secret.
    """
    values = json.loads(json.dumps(dataclasses.asdict(config)))
    values["tree"] |= {key.removeprefix("tree."): x for key, x in (stored or {}).items() if key in RETIRED}
    values["teacher"]["url"] = re.sub(r"(?<=//)[^/]*@|\?.*", "", config.teacher.url)  # Either may hold a key.
    return values


def inherited(stored: StoredConfig, config: Config) -> dict[str, Any]:
    """The stored values that replace the config's, so that the command that began some work resumes it.

    They are the defaults of the version that it began with, and the method that `auto` came to.
    """
    kept, values = stored.old_defaults(config), flatten(as_json(config))
    if config.method == AUTO and stored["method"] in ("td_grokking", "grpo"):
        kept["method"] = stored["method"]
    if kept := {key: x for key, x in kept.items() if x != values[key]}:
        _log.warning("the stored work keeps %s", ", ".join(f"{key}={x}" for key, x in kept.items()))
    return kept


def rerouted(stored: Mapping[str, Any], config: Config) -> str | None:
    """Says how `tree.decomposer=auto` has gained or lost a teacher or stored trees. None if it has not.

    That must not happen on a resume, because the nodes that are split already would not be split again.
    """
    if "auto" in re.split(r"[\s,]+", config.tree.decomposer):
        values = {"tree.stored": config.tree.stored}
        if config.teacher.model in ("", POLICY):  # Any other is the same teacher, here or on a server.
            values["teacher.url"] = config.teacher.url
        for key, value in values.items():
            if bool(stored[key]) != bool(value):
                return f"{key} is {'set there and empty' if stored[key] else 'empty there and set'} here"
    return None


def conflict(stored: Mapping[str, Any], config: Config, may_change: Container[str] = ()) -> str | None:
    """Says why a stored run cannot resume under `config`: "seed is 0 there and 1 here". None if it can.

    Args:
      may_change: Keys that may differ, beside those that always may.
    """
    for key, value in flatten(as_json(config)).items():
        free = key in _MAY_CHANGE or key in may_change or key.startswith(_GROUPS_MAY_CHANGE)
        if not free and stored[key] != value:
            return f"{key} is {contrast(stored[key], value)}"
    schedule = config.optimiser.schedule
    for key in ("steps", "max_tokens"):
        if schedule in ("linear", "cosine") and stored[key] != getattr(config, key):
            return f"{key} is {stored[key]} there, and optimiser.schedule={schedule} goes by it"
    return rerouted(stored, config)


def provenance() -> dict[str, Any]:
    """The `versions` of the main packages, and the `commit`."""
    versions = {name: _version(name) for name in _PACKAGES} | {"python": platform.python_version()}
    return {"versions": versions, "commit": _commit()}


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _commit() -> str | None:
    """The commit of the checkout that this code runs from, if it runs from one."""
    checkout = Path(__file__).parents[1]
    if not (checkout / ".git").exists():
        return None
    command = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
