"""Checks a config as the workers will find it, as far as this machine can, and says what it could not."""

from __future__ import annotations

import glob
import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from launch import settings
from launch.plan import Plan
from launch.shell import Refusal, Shell, last_words, say
from launch.snapshot import CHECKOUT, UNSENT, Snapshot

_SOURCE_KEYS = ("data.train", "data.eval", "easy_mix.data")  # These may be in a bucket.
# These may name the user's code, as `FILE.py:NAME`. They are `CODE_KEYS` of tdgrok/config.py.
CODE_KEYS = (
    *("method", "process.scorer", "verify.custom", "tree.decomposer"),
    *("reward.extra", "grpo.loss", "optimiser.name", "optimiser.schedule"),
)
_MODEL_KEYS = ("model.name", "teacher.model")
# For each key that can name a file: what tells a path from the name of a data set, a model or a built-in.
_PATHS = {
    **dict.fromkeys(_SOURCE_KEYS, r"[/.]"),
    **dict.fromkeys(CODE_KEYS, r"\.py$"),
    **dict.fromkeys(_MODEL_KEYS, r"^[/.~]|/.*/"),
    "teacher.prompts": ".",
    "tree.stored": ".",
    "init_from": ".",
}


def check_config(plan: Plan, snapshot: Snapshot, shell: Shell, *, skip: bool, fresh: bool) -> None:
    """Refuses a config that tdgrok would refuse on the workers.

    Args:
      skip: Leave out `tdgrok preflight`. Keys, values and paths are still checked.
      fresh: The slice is still to be made, so that nobody can have put a file on it.
    """
    tdgrok = shutil.which("tdgrok", path=CHECKOUT / ".venv" / "bin") or shutil.which("tdgrok")
    with snapshot.copy() as copy:
        read = _read(plan, copy, tdgrok)
        values = {**read["values"], **settings.given(plan.overrides)}
        if values.get("teacher.url"):  # The name is then the server's, though it may look like a path.
            values["teacher.model"] = ""
        absent = _check_paths(values, plan, snapshot, copy, fresh=fresh)
        if skip or not tdgrok:
            why = "--skip-preflight is given" if skip else "tdgrok is not installed here (make install)"
        elif needed := [key for key in absent if key in (*CODE_KEYS, *_MODEL_KEYS)]:
            why = f"tdgrok preflight needs {needed[0]}, which is not on this machine"
        else:
            _run_preflight(tdgrok, plan, copy, shell)
            return
    if read["mistake"]:
        raise Refusal(read["mistake"])
    unread = f"{plan.config}, which does not run here ({read['failure']}), " * bool(read["failure"])
    say(f"warning: not checked, as {why}: {unread}how keys go together, the data, the model and the memory")


def _read(plan: Plan, copy: Path, tdgrok: str | None) -> dict[str, Any]:
    """What `launch.settings` prints. It gets the Python that has tdgrok, if there is one."""
    theirs = tdgrok and shutil.which("python", path=Path(tdgrok).resolve().parent)
    python = [theirs] if theirs else [sys.executable, "-S"]
    command = [*python, "-m", "launch.settings", plan.config, *plan.overrides]
    result = Shell(dry=False).run(command, folder=copy)
    if result.returncode:
        return {"values": {}, "failure": last_words(result.stderr), "mistake": ""}
    return json.loads(result.stdout.splitlines()[-1])


def _check_paths(
    values: dict[str, Any], plan: Plan, snapshot: Snapshot, copy: Path, *, fresh: bool
) -> list[str]:
    """Refuses a file that the workers will lack. Gives the keys whose files they alone may have."""
    absent = []
    for key, pattern in _PATHS.items():
        for entry in _entries(key, values.get(key, "")):
            path = entry.removeprefix(f"{copy}/")  # The config made it from its own `__file__`.
            is_path, outside = re.search(pattern, path), path.startswith(("/", "~"))
            if not path or "://" in path or (key in CODE_KEYS and not is_path):
                continue
            found, fetched = _find(path), bool(plan.setup or (outside and plan.shared))
            bucket = ", or a gs:// one" * (key in _SOURCE_KEYS)
            if (found and not fetched) if outside else not all(map(snapshot.locate, found)):
                raise Refusal(f"{key}: {path} {UNSENT}; give a relative path in it{bucket}")
            if is_path and not found:
                if not fetched and (fresh or not outside):
                    raise Refusal(f"{key}: there is no file {path}; give a path in this checkout{bucket}")
                absent.append(key)
    return absent


def _entries(key: str, value: Any) -> list[str]:
    """Each name or path in a key's value, less any `KIND=`, `:FUNCTION`, `:SPLIT`, `@STEP` or weight."""
    if key in (*_SOURCE_KEYS, "reward.extra", "tree.decomposer", "verify.custom") and isinstance(value, str):
        value = settings.literal(value)  # A flag may give a list or a dict.
    if isinstance(value, str):
        value = [value] if _find(value) else value.split(",")
        if key == "verify.custom":
            value = [entry.partition("=")[2] for entry in value]
    if isinstance(value, dict) and key == "verify.custom":
        value = list(value.values())
    items = value if isinstance(value, (list, tuple)) else []
    if key == "reward.extra":
        items = [pair[0] for pair in items if settings.is_reward(pair)]
    entries = [item.strip() for item in items if isinstance(item, str)]
    return [entry if _find(entry) else re.sub(r"(?<=[^:]):\w+$|@(\d+|best)$", "", entry) for entry in entries]


def _find(path: str) -> list[str]:
    """What a path or a glob names on this machine."""
    path = os.path.expanduser(path)
    if os.path.exists(os.path.join(CHECKOUT, path)):
        return [os.path.join(CHECKOUT, path)]
    return glob.glob(os.path.join(glob.escape(str(CHECKOUT)), path), recursive=True)


def _run_preflight(tdgrok: str, plan: Plan, copy: Path, shell: Shell) -> None:
    """It says itself what it has not checked."""
    flags = ["--strict", f"--config={plan.config}", *plan.overrides, f"--tpu={plan.tpu}"]
    shell.say(f"checking {plan.config} for {plan.tpu}, here")
    result = shell.run([os.path.abspath(tdgrok), "preflight", *flags], show=True, folder=copy, seconds=None)
    if result.returncode:
        verdict = "refused this config" if result.returncode == 2 else f"failed with {result.returncode}"
        raise Refusal(f"tdgrok preflight {verdict}, so nothing was made; --skip-preflight goes on without it")
