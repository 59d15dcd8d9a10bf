import json

import numpy as np
import pytest

from tdgrok.data.problem import Problem
from tdgrok.data.splits import Data
from tdgrok.engine.decode import Rollouts, Work
from tdgrok.eval.evaluator import run_metrics
from tdgrok.run.setup import Setup
from tests import tiny


@pytest.fixture(scope="module")
def evaluate(tmp_path_factory):
    """Whatever its policy is asked, it says "A" and ends, and then says "7" and is cut off."""
    folder = tiny.write_tokenizer(tmp_path_factory.mktemp("model"))
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    (folder / "config.json").write_text(
        json.dumps({"model_type": "llama", "vocab_size": 258, "max_position_embeddings": 999, **sizes})
    )
    values = {"eval__samples": 2, "grpo__prompts_per_step": 2, "grpo__group_size": 2}
    setup = Setup.for_sampling(tiny.config(model__name=str(folder), model__untie="no", **values))
    said = tiny.rollouts([[]] * 2, [[[*setup.tokenizer.ids("A"), 257], setup.tokenizer.ids("7")]] * 2)
    out = Rollouts(said.tokens, said.log_probs, said.lengths, np.array([[True, False]] * 2))
    out = Rollouts(*(x.reshape(1, 4, *x.shape[2:]) for x in out))
    setup.engine.compile = lambda shape: (
        lambda *inputs: (out, Work(np.ones(len(shape.stage_slots(1)), int), 0))
    )

    def evaluate(**benchmarks):
        setup.data = Data([], [], [], benchmarks, {})
        return run_metrics(setup, None, 0, lambda done, total: None)

    return evaluate


def test_every_problem_counts_once_when_the_last_batch_is_short(evaluate):
    problems = [Problem("?", gold, "text") for gold in ("7", "x", "A")]
    scores = evaluate(one=problems)
    reasons = {"eval/verdicts/correct": 1, "eval/verdicts/cut_off": 3, "eval/verdicts/wrong": 2}
    assert scores == pytest.approx(
        {"eval/pass@1": 1 / 6, "eval/pass@2": 1 / 3, "eval/cut_off": 1 / 2} | reasons
    )


def test_several_benchmarks_have_their_own_scores_and_weigh_the_same(evaluate):
    right, wrong = Problem("?", "A", "text"), Problem("?", "x", "text")
    scores = evaluate(small=[right], large=[wrong] * 3)
    assert [scores[f"eval/{name}pass@1"] for name in ("small/", "large/", "")] == [0.5, 0, 0.25]


def test_options_are_shuffled_for_each_group_so_that_one_letter_scores_chance(evaluate):
    problem = Problem("?", "A", "choice", options=("w", "x", "y", "z"))
    assert 0.17 < evaluate(one=[problem] * 300)["eval/pass@2"] < 0.33
