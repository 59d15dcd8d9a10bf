"""The paper's experiment on Qwen3-1.7B, for a v6e-16: zero-reward roots of DeepScaleR, and six benchmarks.

    tdgrok preflight --config=qwen3_1b7_paper --tpu=v6e-16
    tdgrok compare --config=qwen3_1b7_paper --methods=grpo,sub_only,td_static,td_grokking \\
        --workdir=gs://BUCKET/paper

It has never run: docs/paper.md has its cost, and it has no score.
"""

from ml_collections import ConfigDict

import tdgrok


def get_config() -> ConfigDict:
    config = tdgrok.load_config("qwen3_1b7_math")
    config.max_tokens = 400_000_000  # About 100 steps, at 8,000 tokens a response.
    config.eval.problems = 0
    config.compare.zero_reward = True
    config.compare.filter_held_out = False
    config.compare.roots = 1024
    config.compare.samples = 8
    config.compare.points = 2
    return config
