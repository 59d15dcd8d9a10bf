"""Reasoning Gym's `chain_sum`, with shorter chains as subproblems. It uses the public API alone.

    pip install reasoning-gym
    python examples/chain_sum.py runs/chain_sum SEEDS

The same command resumes. docs/results.md has what it scores, and how long it takes.
"""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import reasoning_gym
from ml_collections import ConfigDict

import tdgrok

ASK = "State the final answer to the following arithmetic problem: "
EXAMPLE = (f"{ASK}4 + 3 - 9 + 5 =", "4 + 3 = 7\n7 - 9 = -2\n-2 + 5 = 3")
TERMS = 7
METHODS = ("grpo", "td_static", "td_grokking")

# Sums of one-digit terms. A data set's nth problem is made from `seed + n`, so the seeds lie far apart.
TRAIN, HELD_OUT = (
    reasoning_gym.create_dataset(
        "chain_sum", size=size, seed=seed, min_terms=TERMS, max_terms=TERMS, max_digits=1
    )
    for size, seed in ((48, 0), (72, 20_000))
)


def problems(entries: Iterable[Mapping[str, Any]]) -> list[tdgrok.Problem]:
    return [tdgrok.Problem(entry["question"], entry["answer"]) for entry in entries]


def total(words: list[str]) -> int:
    """The value of a chain such as ["7", "-", "2"]."""
    return int(words[0]) + sum(int(sign + term) for sign, term in zip(words[1::2], words[2::2], strict=True))


def shorter_chains(problem: tdgrok.Problem, failures: list[str]) -> list[tdgrok.Problem]:
    """The chain without its last term, and the chain with its first step done."""
    words = problem.question.removeprefix(ASK).split()[:-1]
    chains = [words[:-2], [str(total(words[:3])), *words[3:]]] if len(words) > 3 else []
    return [tdgrok.Problem(f"{ASK}{' '.join(chain)} =", str(total(chain))) for chain in chains]


def get_config() -> ConfigDict:
    config = tdgrok.load_config()
    config.max_tokens = 64_000
    config.model.name = "HuggingFaceTB/SmolLM2-360M-Instruct"
    config.lora.rank = 16
    config.data.train, config.data.eval = problems(TRAIN), problems(HELD_OUT)
    config.tree.update(decomposer=shorter_chains, max_depth=TERMS - 2)
    config.prompt.update(system="Work step by step.", examples=(EXAMPLE,))
    config.sampler.update(max_prompt_tokens=128, max_new_tokens=60, stages=2)
    config.grpo.update(logit_tokens=64, row_lengths=1)
    config.optimiser.update(learning_rate=3e-4, warmup_updates=5)
    config.eval.update(samples=2, temperature=1.0)
    config.compare.update(zero_reward=True, samples=4, watched=12, points=1, target=0.5)
    config.checkpoint.update(every=8, keep=1)
    return config


def gym_score(rows: pd.DataFrame) -> float:
    """The share of responses to held-out chains whose last result is right by Reasoning Gym's own scorer."""
    entries = {entry["question"]: entry for entry in HELD_OUT}
    answers = (response.rpartition("=")[2].strip() for response in rows.response)
    scores = map(HELD_OUT.score_answer, answers, map(entries.get, rows.question))
    return sum(score == 1 for score in scores) / len(rows)


if __name__ == "__main__":
    workdir, seeds = sys.argv[1], int(sys.argv[2])
    tdgrok.compare(get_config(), workdir, methods=METHODS, seeds=seeds)
    print(tdgrok.load_comparison(workdir))
    for seed in range(seeds):
        policy = tdgrok.load_policy(get_config(), f"{workdir}/td_grokking/{seed}")
        rows = policy.sample(problems(HELD_OUT), 1)
        print(f"seed {seed}: {gym_score(rows):.1%} by Reasoning Gym, {rows.correct.mean():.1%} by tdgrok")
