"""What is checked of a config before a slice is made, with tdgrok installed and without."""

import json
import subprocess
import sys

import pytest

import tdgrok
from launch import preflight, snapshot
from launch.plan import Location, Plan
from launch.shell import Refusal, Shell
from tdgrok.config import flatten
from tests.launch.laptop import ROOT

FILE = """import os
from pathlib import Path

import ml_collections
import tdgrok


def get_config():
    config = tdgrok.load_config("addition")
    print("a config may print", end="")
    {}
    return config
"""
UPDATE_FLAGS = [
    *('reward.extra=[("mine.py:brief", 0.5), ("a.module:f", -1)]', "grpo.loss=gspo", "optimiser.name=lion"),
    *("optimiser.schedule=mine.py:rate", "sampler.end_tokens=\n\nQuestion: "),
]


@pytest.fixture
def check(laptop, monkeypatch, capsys):
    """Checks a config file that has this line, and gives the warning. tdgrok is not installed."""
    for module in (preflight, snapshot):
        monkeypatch.setattr(module, "CHECKOUT", laptop.checkout)
    monkeypatch.setenv("PATH", laptop.env["PATH"])
    monkeypatch.setenv("HOME", laptop.env["HOME"])
    for name in ("runs/a.jsonl", "runs/mine.py", "sent.jsonl", "a,b.csv", "../home/a.jsonl"):
        (laptop.checkout / name).parent.mkdir(exist_ok=True)
        (laptop.checkout / name).touch()

    def run(line, *overrides, setup="", shared=False, fresh=True):
        (laptop.checkout / "mine.py").write_text(FILE.format(line.replace("CLONE", str(laptop.checkout))))
        flags = [f"--config.{override}" for override in overrides]
        slice_ = (Location("pod", "", "", False), "v6e-8", "", False, False, [])
        plan = Plan(*slice_, "mine.py", flags, "", shared, setup, [], "")
        preflight.check_config(plan, snapshot.Snapshot(), Shell(dry=False), skip=False, fresh=fresh)
        return capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    "line, message",
    [
        ('config.data.train = "gsm8k, runs/a.jsonl"', "data.train: runs/a.jsonl will not be on the workers"),
        ('config.data.eval = ["sent.jsonl", Path("runs") / "a.jsonl"]', "data.eval: runs/a.jsonl will not"),
        ('config.data.train = "CLONE/sent.jsonl"', "sent.jsonl will not be"),
        ('config.data.train = os.path.expanduser("~/a.jsonl")', "home/a.jsonl will not be"),
        ('config["data"]["train"] = "../home/*.jsonl"', "will not be"),
        ('config.data.train = str(Path(__file__).parent / "runs/a.jsonl")', "runs/a.jsonl will not be"),
        ('config.data.train = "/mnt/no/a.jsonl"', "there is no file /mnt/no/a.jsonl"),
        ('config.verify.custom = "my-kind=runs/mine.py:check"', "verify.custom: runs/mine.py will not be"),
        ('config.tree.decomposer = "auto,runs/mine.py:split"', "tree.decomposer: runs/mine.py will not be"),
        ('config.verify.custom = {"a": len, "b": "runs/mine.py:check"}', "verify.custom: runs/mine.py will"),
        ('config.reward.extra = [(len, 1), ("runs/mine.py:f", 2)]', "reward.extra: runs/mine.py will not"),
        ('config.model.name = "runs"', "model.name: runs will not be"),
        ('config.teacher.model = "runs"', "teacher.model: runs will not be"),
        ('config.tree.stored = "trees"', "tree.stored: there is no file trees"),
        ("config.grop.kl = 0.1", "no config key grop.kl; did you mean grpo.kl"),
        ("config.steps = 1e3", "steps=1000.0 must be of type int"),
        ("config.grpo.group_size = 1", "group_size=1 is impossible"),
        ('config = ml_collections.ConfigDict({"model": {"dtype": "bf16"}})', "model.dtype=bf16 is not known"),
    ],
)
def test_a_mistake_in_a_config_file_is_refused_without_tdgrok(check, line, message):
    with pytest.raises(Refusal, match=message):
        check(line)


@pytest.mark.parametrize(
    "override",
    [
        "steps=ten",
        "steps",
        "sampler.top_p=nan",
        "model.scan=yes",
        "data.eval=['runs/a.jsonl']",
        "reward.extra=mine.py:brief",
    ],
)
def test_a_wrong_override_is_refused_without_tdgrok(check, override):
    with pytest.raises(Refusal, match=f"^{override.partition('=')[0]}"):
        check("pass", override)


@pytest.mark.parametrize(
    "line, overrides, options",
    [
        ('config.data.train = str(Path(__file__).parent / "sent.jsonl")', [], {}),
        ('config.data.train = "gs://b/a.csv,hf://a/b:test,gsm8k:test"', ["data.eval=a,b.csv"], {}),
        ('config.data.train = [{"question": "a/b.c", "answer": 1}]', ["data.eval=['sent.jsonl']"], {}),
        ('config.data.train = "runs/a.jsonl"', ["data.train=s*.jsonl", "model.scan", "grpo.kl=1"], {}),
        ('config.teacher.url = "http://localhost:1/v1"; config.teacher.model = "/models/big"', [], {}),
        ('config.model.name = "Qwen/Qwen3-0.6B"; config.method = "my.module:Mine"', [], {}),
        ("config.verify.custom = {'a': len}; config.grpo.loss = len", UPDATE_FLAGS, {}),
        ('config.data.train = "fetched/a.jsonl"', [], {"setup": "fetch.sh"}),
        ('config.data.train = "/mnt/no/a.jsonl"', [], {"shared": True}),
        ('config.data.train = "/mnt/no/a.jsonl"', [], {"fresh": False}),
    ],
)
def test_a_sound_config_passes_and_what_was_not_checked_is_said(check, line, overrides, options):
    assert "not checked, as tdgrok is not installed here (make install): how keys" in check(
        line, *overrides, **options
    )


def test_a_file_that_cannot_run_here_is_not_called_wrong(check):
    assert "mine.py, which does not run here (ModuleNotFoundError" in check("import numpy")


def test_a_model_that_only_the_workers_mount_does_not_fail_preflight(check, laptop):
    laptop.tool("tdgrok", "#!/bin/sh\nexit 2\n")
    assert "needs model.name, which is not on" in check('config.model.name = "/mnt/no/model"', shared=True)


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("configs/*.py")))
def test_a_named_config_reads_the_same_without_tdgrok(name):
    command = [sys.executable, "-S", "-m", "launch.settings", name]
    read = json.loads(subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout)
    values = json.loads(json.dumps(flatten(tdgrok.load_config(name).to_dict())))
    assert read == {"values": values, "failure": "", "mistake": ""}
