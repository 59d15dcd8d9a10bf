import dataclasses

import pytest

from tdgrok.config import PromptConfig
from tdgrok.engine.batch import TokenBatch
from tdgrok.engine.engine import Engine
from tdgrok.engine.sampling import Sampling
from tdgrok.model.tokenizer import Tokenizer
from tdgrok.seeds import Key, Purpose
from tests import tiny

MODEL = tiny.model(tiny.arch(layers=1, max_positions=20))
SAMPLING = Sampling(prompts=4, group_size=2, max_prompt_tokens=8, max_new_tokens=6, end_tokens=(99,))


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return Tokenizer(tiny.write_tokenizer(tmp_path_factory.mktemp("tokenizer")), PromptConfig())


def batch_of(*sizes):
    keys = [Key(0, Purpose.TRAIN, 1, draw) for draw in range(len(sizes))]
    return TokenBatch([[*range(size)] for size in sizes], [()] * len(sizes), keys)


def test_any_number_of_prompts_of_any_length_get_the_rollouts_that_each_gets_alone(tokenizer):
    shapes, batch, params = [], batch_of(3, 9, 8, 1, 2, 16, 5, 12), tiny.weights(MODEL)
    engine = Engine(MODEL, tokenizer, lambda sampling, program: shapes.append(sampling))
    whole = engine.generate(params, batch, SAMPLING)
    assert whole.prompts == batch.prompts
    for place in range(len(batch)):
        alone = engine.generate(params, batch[[place]], SAMPLING)
        assert (alone.tokens == whole.tokens[place]).all() and list(alone.responses[0]) == list(
            whole.responses[place]
        )
    # Longer prompts go first, and fewer at a time.
    assert shapes == [dataclasses.replace(SAMPLING, prompts=2, max_prompt_tokens=16), SAMPLING]
    assert [places for places, _ in engine.stream(params, batch, SAMPLING)] == [
        [1, 5],
        [7],
        [0, 2, 3, 4],
        [6],
    ]
    assert whole.cost["decoded"] == 6 * (4 + 4 + 8 + 8)


def test_a_rollout_is_cut_off_where_the_models_context_ends(tokenizer):
    made = Engine(MODEL, tokenizer).generate(tiny.weights(MODEL), batch_of(16, 14), SAMPLING)
    assert made.lengths.tolist() == [[4, 4], [6, 6]] and not made.finished.any()
    assert made.responses[0][1] == tokenizer.text(made.tokens[0, 1, :4].tolist())
