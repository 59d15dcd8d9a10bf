"""Runs of `tdgrok train` with this code and with the released commit, from git's history: W3, and `gsm8k`."""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import counting_model
from benchmarks.speed.job import Record
from benchmarks.speed.processes import ROOT, Runner
from tdgrok import jsonl

RELEASED = "7edc5a3"
CODES, WORKLOADS = ("tdgrok", "released"), ("w3", "gsm8k")

_PROMPTS, _PROMPT, _LIMIT = 32, 64, 1024
_SLOTS = 48  # Of 256 rollouts: the share that the released commit had room for on a v6e-16.
_MODEL = {
    "model_type": "llama",
    "vocab_size": 1152,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 64,
    "max_position_embeddings": 2048,
}
_LEAST = {"eval.problems": 1, "eval.max_new_tokens": 1, "model.dtype": "float32", "log.report_seconds": 0}


def measure(runner: Runner, data: Path, work: str, code: str, steps: int) -> Record:
    """The means of a workload's first steps, with one of `CODES`. A run compiles before its first step."""
    with tempfile.TemporaryDirectory(dir=runner.logs) as name:
        folder, source = Path(name), ROOT
        if code == "released":
            source, archive = folder, f"{folder}/code.tar"
            runner.call(["git", "archive", "-o", archive, RELEASED, "tdgrok", "configs"], f"{work}-archive")
            runner.call(["tar", "-xf", archive, "-C", name], f"{work}-archive")
        if work == "w3":
            (folder / "plain.py").write_text("from tdgrok import load_config as get_config")
            flags, keys = [f"--config={folder}/plain.py"], _w3(folder, code)
        else:
            train = data.resolve() / "math" / "gsm8k" / "train.jsonl"
            flags, keys = ["--config=gsm8k"], {"model.name": runner.model, "data.train": train}
        keys |= _LEAST | {"steps": steps}
        flags += [f"--workdir={folder}/run", *(f"--config.{key}={x}" for key, x in keys.items())]
        environ = runner.environ("tdgrok") | {"PYTHONPATH": str(source), "TDGROK_CACHE": ""}
        runner.call([sys.executable, "-P", "-m", "tdgrok", "train", *flags], f"{work}-{code}", environ)
        rows = [row for row in jsonl.read(folder / "run" / "metrics.jsonl") if row["step"]]
    names = {"step": "seconds", "rollout": "seconds/sample", "update": "seconds/update"}
    names |= {"response_tokens": "spent/generated", "trained_tokens": "spent/trained"}
    names |= {key: key for key in ("padding/cache", "padding/decode") if key in rows[0]}
    return {ours: statistics.mean(row[key] for row in rows) for ours, key in names.items()} | {"steps": rows}


def _w3(folder: Path, code: str) -> Record:
    """Attention takes most of the time, and lengths are lognormal, with a mean of a quarter of the limit."""
    (folder / "model").mkdir()
    counting_model.write(folder / "model", _MODEL, _LIMIT, _LIMIT / 4)
    rng = np.random.default_rng(0)
    questions = [
        " ".join(f"t{x}" for x in rng.integers(_LIMIT, size=rng.integers(32, _PROMPT)))
        for _ in range(_PROMPTS + 1)
    ]
    (folder / "problems.json").write_text(json.dumps([{"question": x, "answer": "1"} for x in questions]))
    keys = {"model.name": folder / "model", "data.train": folder / "problems.json", "sampler.stages": 5}
    keys |= {"sampler.max_prompt_tokens": _PROMPT, "sampler.max_new_tokens": _LIMIT}
    keys |= {"grpo.prompts_per_step": _PROMPTS, "grpo.row_lengths": 1, "method": "grpo"}
    if code == "released":
        return keys | {"sampler.slots": _SLOTS}
    return keys | {"sampler.cache_tokens": _SLOTS * _LIMIT + _PROMPTS * _PROMPT, "prompt.ask_for_form": False}
