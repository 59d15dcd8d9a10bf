"""The workdir of `tdgrok decompose`: the config that it belongs to, and the journal of finished work."""

import json
import logging
import os
from collections.abc import Mapping
from typing import Any

from tdgrok import jsonl, user_code
from tdgrok.config import Config, flatten
from tdgrok.config_dicts import with_values
from tdgrok.data.problem import Problem
from tdgrok.decompose.checked import CheckedProposal, Expansion
from tdgrok.decompose.proposal import DECOMPOSER_FAILED
from tdgrok.decompose.stored import edited_views, tree_digests
from tdgrok.errors import UserError, check_version, contrast
from tdgrok.rl.rollouts import Group
from tdgrok.run.storage.workdir import Paths, local_folder
from tdgrok.stored_config import (
    TEACHER_MAY_CHANGE,
    VERSION,
    as_json,
    inherited,
    provenance,
    rerouted,
    stored_values,
)
from tdgrok.tree import files
from tdgrok.tree.expander import failures
from tdgrok.tree.forest import Forest
from tdgrok.tree.views import VIEWS
from tdgrok.verify.verdict import Verdict, evidence

_log = logging.getLogger(__name__)

# A resume is refused if a key has changed that decides the trees: always, when prompts have a length limit,
# or when nodes are probed. An edit to the files of `_DECIDE_FILES` has the trees made again.
_DECIDE = (
    *("seed", "verify.custom", "teacher."),
    *("tree.decomposer", "tree.stored", "tree.max_depth", "tree.max_nodes"),
)
_DECIDE_FILES = ("verify.custom", "tree.decomposer", "teacher.prompts")
_DECIDE_LENGTHS = ("model.name", "prompt.", "sampler.max_prompt_tokens")
_DECIDE_PROBES = ("model.dtype", "sampler.", "grpo.group_size", "tree.patience")
_MAY_CHANGE = {"sampler.slots", "sampler.stages", "sampler.cache_tokens", *TEACHER_MAY_CHANGE}


class Journal(Paths):
    """The folder's files, and the probes and expansions that a resume need not repeat.

    Making one changes nothing on disk. It raises UserError if the folder holds other work than this config's.

    Attributes:
      frozen: The config, with any values that it inherits from the work in the folder.
      verdicts: Those of each probed group, by its problem's id and its number, from 0.
      failures: Some failed responses of each problem's first group, by its id.
      expansions: By a problem's id, as the checks left them. Admission is decided anew on each pass.
      limited: Whether long prompts are set aside. A folder keeps the setting that it began with.
      outputs: `forest.jsonl` and the views.
    """

    def __init__(self, path: str | os.PathLike[str], config: Config, every_root: bool) -> None:
        super().__init__(local_folder(path, "tdgrok decompose needs one, which you can copy afterwards"))
        self.settings = self.path / "decompose.json"
        self.verdicts: dict[tuple[str, int], list[Verdict]] = {}
        self.failures: dict[str, list[str]] = {}
        self.expansions: dict[str, Expansion] = {}
        self._file = self.path / "journal.jsonl"
        self.frozen, self._values, self._every_root = config, as_json(config), every_root
        self._limit_raised, self.limited = False, not every_root
        self._files: dict[str, list[str]] = {}  # The digests that the work here began with.
        self.check({})
        self.outputs = self._unedited_outputs()

    def check(self, data: Mapping[str, str]) -> None:
        """Raises UserError if the folder holds other work, or trees of data whose hashes are not these."""
        if not self.settings.exists():
            if self.config.exists():
                raise self._refusal("holds a training run, or another config.json")
            for file in (self.forest, self.forest_log, self._file, self.path / "manifest.json"):
                if file.exists():
                    raise self._refusal(f"holds {file.name} but no {self.settings.name}")
            return
        try:
            stored = json.loads(self.settings.read_bytes())
            check_version(self.settings, stored["version"], VERSION)
            values = stored_values(stored["config"])
            every_root, hashes = stored["all"], dict(stored["data"])
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise self._refusal(f"holds a {self.settings.name} that tdgrok decompose did not write") from None
        if every_root != self._every_root:
            raise self._refusal(f"holds trees that were built {'with' if every_root else 'without'} --all")
        self.frozen = with_values(self.frozen, inherited(values, self.frozen))
        self._values = as_json(self.frozen, values)
        self.limited, self._files = stored.get("limited", True), stored.get("files", {})
        self._limit_raised = self._values["teacher"]["max_tokens"] > values["teacher.max_tokens"]
        deciding = _DECIDE + _DECIDE_LENGTHS * self.limited + _DECIDE_PROBES * (not every_root)
        for key, value in flatten(self._values).items():
            deeper = key == "tree.max_depth" and value > values[key]
            if key.startswith(deciding) and key not in _MAY_CHANGE and values[key] != value and not deeper:
                change = f"{key} is {contrast(values[key], value)}"
                raise self._refusal(f"holds another config's trees ({change})")
        if route := rerouted(values, self.frozen):
            raise self._refusal(f"holds another config's trees ({route})")
        for key, digest in data.items():
            if hashes.get(key) != digest:
                raise self._refusal(f"holds trees made with other problems than data.{key} now gives")

    def open(self, data: Mapping[str, str]) -> None:
        """Marks the folder as this config's, and reads the work that is done. The caller holds the lock."""
        self.check(data)
        digests = user_code.digests(self.frozen, _DECIDE_FILES) | tree_digests(self.frozen.tree.stored)
        rows, changed = jsonl.read(self._file), user_code.edited(self._files, digests)
        # The teacher's replies that finished are cached, so only those cut off are bought again.
        stale = {"expansion": self._limit_raised or changed, "probe": "verify.custom" in changed}
        rows = [
            row
            for row in rows
            if not stale.get(str(row.get("event"))) and row.get("declined") != DECOMPOSER_FAILED
        ]
        if changed:
            _log.warning("a file that %s names has changed, so the trees are made again", changed[0])
        for number, row in enumerate(rows, 1):
            try:
                self._take(row)
            except (KeyError, TypeError, ValueError):
                raise self._refusal(f"has a damaged {self._file.name}, at line {number}") from None
        # What the verifier could not judge is probed again, as it may have been mended.
        self.verdicts = {key: group for key, group in self.verdicts.items() if evidence(group)}
        if self._file.exists():  # A kill may have left half a line.
            jsonl.write(self._file, rows)
        content: dict[str, Any] = {"version": VERSION, "all": self._every_root, "limited": self.limited}
        content |= {"config": self._values, "data": dict(data), "files": digests}
        jsonl.write_document(self.settings, content | provenance())
        self.forest_log.touch()  # From now on, training sees that the folder is taken.

    def add_probes(self, number: int, groups: Mapping[str, Group]) -> None:
        """Records the probed groups with this number, which are given by problem id."""
        rows = [
            {
                "event": "probe",
                "group": number,
                "id": node,
                "verdicts": [list(verdict.to_json().values()) for verdict in group.verdicts],
                "failures": failures(group, self.frozen.teacher.failures),
            }
            for node, group in groups.items()
        ]
        self._add(rows)

    def add_expansion(self, node: str, expansion: Expansion) -> None:
        """Records the expansion of the problem with this id."""
        proposals = [x._asdict() | {"problem": x.problem.to_json()} for x in expansion.proposals]
        self._add([{"event": "expansion", "id": node, **expansion._asdict(), "proposals": proposals}])

    def _add(self, rows: list[dict[str, Any]]) -> None:
        jsonl.append(self._file, rows)
        for row in json.loads(json.dumps(rows)):  # As a resume will see them.
            self._take(row)

    def _take(self, row: Mapping[str, Any]) -> None:
        if row["event"] == "probe":
            self.verdicts[row["id"], row["group"]] = [Verdict(*verdict) for verdict in row["verdicts"]]
            if row["group"] == 0:
                self.failures[row["id"]] = row["failures"]
        else:
            proposals = [
                CheckedProposal(**x | {"problem": Problem.from_json(x["problem"])}) for x in row["proposals"]
            ]
            self.expansions[row["id"]] = Expansion(proposals, row["declined"], row.get("disputed", False))

    def _unedited_outputs(self) -> files.Outputs:
        """The outputs. Raises UserError if one has been edited. Views need a manifest to be checked."""
        views = [self.path / f"{name}.parquet" for name in VIEWS]
        outputs = files.Outputs([self.forest, *views], unknown=[] if self.holds("manifest.json") else views)
        logged = Forest(1.0, files.Log(self.forest_log).stored)
        if place := files.first_edit(self.forest, logged, logged):
            raise files.refusal(str(self.forest), place)
        for view in edited_views(str(self.path)):
            raise files.refusal(view, "since manifest.json was written")
        return outputs

    def _refusal(self, cause: str) -> UserError:
        return UserError(f"workdir {self.path} {cause}; give another workdir")
