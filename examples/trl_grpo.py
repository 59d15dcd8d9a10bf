"""Trains with TRL's GRPO on the trees that `tdgrok decompose` has written, graded by tdgrok's verifiers.

pip install trl
python examples/trl_grpo.py runs/trees/mixed.parquet HuggingFaceTB/SmolLM2-135M-Instruct runs/trl --steps=1
"""

import argparse
from typing import Any

import datasets
import torch
import transformers
import trl

import tdgrok

# A view's prompt is the bare question. The verifiers read a box for every kind of problem.
INSTRUCTION = "\n\nPut your final answer in \\boxed{}."


def instructed(row: dict[str, Any]) -> dict[str, Any]:
    return {"prompt": [{"role": "user", "content": row["prompt"][0]["content"] + INSTRUCTION}]}


def make_trainer(view: str, model: str, workdir: str, **settings: Any) -> trl.GRPOTrainer:
    """`settings` are those of `trl.GRPOConfig`."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)

    def correct(
        completions: list[Any], completion_ids: list[list[int]], **columns: Any
    ) -> list[float | None]:
        """1 or 0 for each response, or None where the verifier failed. One that was cut off gets 0."""
        fields = ("question", "kind", "options", "lower", "upper", "unit")
        rows = [
            {name: problem[name] for name in fields if problem[name]}
            | {"answer": gold["ground_truth"], "response": completion[0]["content"]}
            | {"finished": tokens[-1] == tokenizer.eos_token_id}
            for completion, tokens, problem, gold in zip(
                completions, completion_ids, columns["extra_info"], columns["reward_model"], strict=True
            )
        ]
        return [None if row["correct"] is None else float(row["correct"]) for row in tdgrok.grade(rows)]

    on_gpu = torch.cuda.is_available()
    return trl.GRPOTrainer(
        model=model,
        processing_class=tokenizer,
        reward_funcs=correct,
        train_dataset=datasets.Dataset.from_parquet(view).map(instructed),
        args=trl.GRPOConfig(workdir, use_cpu=not on_gpu, bf16=on_gpu, report_to="none", **settings),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("view", "model", "workdir"):
        parser.add_argument(name)
    parser.add_argument("--steps", type=int, default=100)
    given = parser.parse_args()
    make_trainer(given.view, given.model, given.workdir, max_steps=given.steps).train()
