"""Qwen3-1.7B, thinking, on MedQA and MedCalc-Bench, for a v5litepod-16.

    tdgrok preflight --config=qwen3_1b7_medical --tpu=v5litepod-16
    tdgrok train --config=qwen3_1b7_medical --workdir=gs://BUCKET/RUN

It has never run: docs/tpus.md has its memory and its least time, and it has no score.
MedQA has no explanations, so without a stronger teacher only MedCalc-Bench's problems are split.
"""

from ml_collections import ConfigDict

import tdgrok


def get_config() -> ConfigDict:
    config = tdgrok.load_config("qwen3_1b7_math")
    config.data.train = "medqa,medcalc"
    config.data.eval = "medqa:test,medmcqa:validation,pubmedqa:labeled,mmlu_medical"

    # Notes are long and responses shorter than in math. Evaluation still allows 32,000 tokens.
    config.sampler.max_prompt_tokens = 2048
    config.sampler.max_new_tokens = 8192
    config.grpo.row_tokens = 10_240
    return config
