"""The paper's experiment on SmolLM2-135M-Instruct, small enough for 2 CPU cores.

    tdgrok compare --config=paper --methods=grpo,sub_only,td_static,td_grokking --workdir=runs/paper

It trains on zero-reward roots of GSM8K, and scores two benchmarks. docs/paper.md says how to read it.
"""

from ml_collections import ConfigDict

import tdgrok


def get_config() -> ConfigDict:
    config = tdgrok.load_config("gsm8k")
    config.max_tokens = 10_000
    config.data.eval = "gsm8k:test,math500"
    config.eval.problems = 32
    config.compare.roots = 32
    config.compare.filter_held_out = False
    return config
