"""Qwen3-8B with LoRA, thinking, on DeepScaleR, for a v6e-8.

    tdgrok preflight --config=qwen3_8b_math_lora --tpu=v6e-8
    tdgrok train --config=qwen3_8b_math_lora --workdir=gs://BUCKET/RUN

It has never run: docs/tpus.md has its memory and its least time, and it has no score.
"""

from ml_collections import ConfigDict

import tdgrok


def get_config() -> ConfigDict:
    config = tdgrok.load_config("qwen3_8b_math")
    config.lora.rank = 32
    config.optimiser.learning_rate = 1e-5
    config.mesh.fsdp = 1
    config.mesh.tensor = 8
    config.grpo.prompts_per_step = 16
    return config
