"""The examples behind docs/results.md, with a tiny model in the policy's place."""

import pandas as pd
import pytest

import tdgrok
from examples import anion_gap, chain_sum
from tests import tiny

SMALL = {
    **{"max_tokens": 16, "grpo.prompts_per_step": 2, "grpo.group_size": 2, "lora.rank": 2},
    **{"sampler.max_prompt_tokens": 512, "sampler.max_new_tokens": 4, "sampler.stages": 1},
    **{"compare.roots": 2, "compare.watched": 2, "compare.samples": 2, "compare.probes": 2},
    "eval.problems": 2,
}


@pytest.fixture
def compared(tmp_path):
    """Takes an example's config through a comparison, and gives the nodes of its run."""
    model = tiny.write_model(tmp_path)

    def compare(config):
        config.update_from_flattened_dict(SMALL | {"model.name": str(model)})
        assert not tdgrok.compare(config, tmp_path / "runs", methods="td_static", seeds=1)["missing"]
        return tdgrok.load_run(tmp_path / "runs/td_static/0").nodes

    return compare


def test_every_shorter_chain_has_its_value_as_gold(compared):
    nodes = compared(chain_sum.get_config())
    assert set(nodes.depth) == set(range(chain_sum.TERMS - 1))
    for question, answer in zip(nodes.question, nodes.answer, strict=True):
        assert pd.eval(question.removeprefix(chain_sum.ASK).removesuffix("=")) == int(answer)


def test_no_held_out_chain_is_a_training_chain():
    assert not {x["question"] for x in chain_sum.TRAIN} & {x["question"] for x in chain_sum.HELD_OUT}


def test_the_gyms_scorer_reads_only_the_last_result():
    entry = chain_sum.HELD_OUT[0]
    right, wrong = entry["answer"], f"{entry['answer']}0"
    responses = [f"a = {wrong}\nb = {right}\n", f"a = {right}\nb = {wrong}1", f"a = {right}\nb =", "No idea."]
    assert chain_sum.gym_score(pd.DataFrame({"question": entry["question"], "response": responses})) == 0.25


def test_generated_patients_are_split(compared):
    nodes = compared(anion_gap.get_config())
    # `clinical` states the formula only where its own calculator gives the row's gold.
    assert sum("anion gap = " in question for question in nodes.question) == 2


def test_the_real_notes_are_those_of_the_anion_gap(shared_data):
    notes = anion_gap.real_notes(str(shared_data / "medical/medcalc_bench/test_data.csv"))
    assert len(notes) == 20 and all("patient's anion gap" in x.question for x in notes)
