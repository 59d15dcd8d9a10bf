"""Qwen3-8B, thinking, on DeepScaleR, for a v5p-32.

    tdgrok preflight --config=qwen3_8b_math --tpu=v5p-32
    tdgrok train --config=qwen3_8b_math --workdir=gs://BUCKET/RUN

It has never run: docs/tpus.md has its memory and its least time, and it has no score.
"""

from ml_collections import ConfigDict

import tdgrok


def get_config() -> ConfigDict:
    config = tdgrok.load_config("qwen3_1b7_math")
    config.model.name = "Qwen/Qwen3-8B"
    config.mesh.fsdp = config.mesh.tensor = 4  # Each of a chip's two cores then has a head of the cache.
    return config
