"""TRL trains on exported trees, as examples/trl_grpo.py shows."""

import torch

import tdgrok
from examples import trl_grpo
from tdgrok import Problem

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROOTS = [
    Problem(
        "Ida buys 3 boxes of 8 pens and gives 5 pens away. How many pens does she have left?",
        "19",
        solution="Ida buys 3 x 8 = <<3*8=24>>24 pens in all.\nShe has 24 - 5 = <<24-5=19>>19 pens left.",
    ),
    Problem("Which is a bone?", "B", "choice", options=("Liver", "Femur", "Aorta")),
    Problem("What is the dose?", "5", "quantity", lower="4.9", upper="5.1", unit="g"),
]


def test_a_step_runs_and_the_reward_reads_every_kind(tmp_path):
    config = tdgrok.load_config()
    config.data.train = ROOTS
    tdgrok.build_trees(config, tmp_path / "trees", every_root=True)
    small = {"max_steps": 1, "num_generations": 2, "per_device_train_batch_size": 2, "save_strategy": "no"}
    small |= {"max_completion_length": 4, "model_init_kwargs": {"dtype": torch.float32}}
    trainer = trl_grpo.make_trainer(str(tmp_path / "trees/mixed.parquet"), MODEL, str(tmp_path), **small)
    assert trainer.train().global_step == 1 and trainer.state.log_history[-1]["rewards/correct/mean"] == 0

    rows = {row["reward_model"]["ground_truth"]: row for row in trainer.train_dataset}
    assert set(rows) == {"19", "24", "B", "5"} and rows["B"]["prompt"][0]["content"].endswith("\\boxed{}.")

    def reward(gold, answer, last=trainer.processing_class.eos_token_id):
        columns = {name: [rows[gold][name]] for name in ("extra_info", "reward_model")}
        return trainer.reward_funcs[0]([[{"content": f"\\boxed{{{answer}}}"}]], [[last]], **columns)[0]

    assert [reward("24", 24), reward("B", "Femur"), reward("5", "5050 mg")] == [1, 1, 1]
    assert [reward("24", 19), reward("B", "A"), reward("5", "5 mg"), reward("24", 24, last=7)] == [0] * 4
