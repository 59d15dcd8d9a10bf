"""Qwen3-1.7B, thinking, on DeepScaleR, for a v6e-16.

    tdgrok preflight --config=qwen3_1b7_math --tpu=v6e-16
    tdgrok train --config=qwen3_1b7_math --workdir=gs://BUCKET/RUN

It has never run: docs/tpus.md has its memory and its least time, and it has no score.
The policy is its own teacher, so only the problems that have a worked solution are split.
"""

from ml_collections import ConfigDict

import tdgrok


def get_config() -> ConfigDict:
    config = tdgrok.load_config()
    config.steps = 400
    config.model.name = "Qwen/Qwen3-1.7B"
    config.model.dtype = "bfloat16"
    config.model.scan = config.model.remat = True
    # Data shards decode in step, at the pace of the fullest. Two are more alike than four.
    config.mesh.fsdp = 2
    config.mesh.tensor = 8
    config.data.train = "deepscaler"
    config.data.eval = "aime24,aime25,amc23,math500,minerva,olympiadbench"
    config.prompt.template = "{question}\n\n" + r"Reason step by step, and put the final answer in \boxed{}."

    # A shorter limit would make zero-reward roots of the problems that only take long.
    config.sampler.max_prompt_tokens = 1024
    config.sampler.max_new_tokens = 32_000
    config.grpo.prompts_per_step = 64
    config.grpo.clip_high = 0.28
    config.grpo.row_tokens = 33_280
    config.grpo.row_lengths = 1
    config.grpo.logit_tokens = 2048

    config.teacher.model = "policy"  # With `remainder` behind it. `teacher.url` puts a server in its place.
    config.tree.lag = 4  # The teacher's turn is 4 or more generations in a row, however few its requests.
    config.teacher.max_tokens = 16_384
    config.teacher.concurrency = 64
    config.teacher.budget = 500_000_000

    # As the field evaluates this model.
    config.eval.max_new_tokens = 32_000
    config.eval.temperature = 0.6
    config.eval.top_p = 0.95
    config.eval.top_k = 20
    config.eval.samples = 4
    config.eval.problems = 32  # About a step's work. `tdgrok eval` takes them all.
    config.eval.every = 25
    config.checkpoint.every = 1  # A step takes minutes, and a Spot slice can go without notice.
    config.log.rollouts_every = 25
    return config
