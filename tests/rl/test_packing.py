import numpy as np
import pytest

from tdgrok.model.layout import COMMON
from tests import tiny


def test_a_row_worked_by_hand_where_the_end_token_is_in_the_prompt_and_is_the_padding():
    rollouts = tiny.rollouts([[5, 0, 7]], [[[9, 0], [0]]])
    (batch,) = tiny.packed(rollouts, tiny.rows(1, 6), [[1, -1]])
    assert {name: field[0].tolist() for name, field in batch._asdict().items() if field is not None} == {
        "tokens": [5, 0, 7, 9, 7, 0],
        "targets": [0, 0, 9, 0, 0, 0],
        "position": [0, 1, 2, 3, 2, 0],
        "segment": [-2, -2, 2, 2, 4, -1],
        "parent": [-1] * 6,
        "weight": [0, 0, 1, 1, 1, 0],
        "advantage": [0, 0, 1, 1, -1, 0],
        "sampler_log_probs": [0, 0, -3, -3, -3, 0],
    }


@pytest.mark.parametrize("seed", range(20))
def test_each_weighted_rollout_stands_once_behind_its_own_prompt(seed):
    rng = np.random.default_rng(seed)
    prompts = [[99] * (seed % 3) + rng.integers(99, size=rng.integers(1, 8)).tolist() for _ in range(5)]
    groups = [[rng.integers(99, size=rng.integers(1, 9)).tolist() for _ in range(4)] for _ in prompts]
    weight, label = rng.integers(2, size=(5, 4)), np.arange(20).reshape(5, 4)
    length, found, copies = int(rng.integers(16, 50)) if seed % 4 else 200, [], 0
    for batch in tiny.packed(tiny.rollouts(prompts, groups), tiny.rows(2, length), label, weight):
        assert {field.shape for field in batch[:8]} == {(2, length)}
        for tokens, targets, position, segment, parent, weights, labels, _ in zip(*batch[:8], strict=True):
            copies += len(set(segment[(weights == 0) & (segment >= 0)]))
            for start in set(segment[weights > 0]):
                shared = tokens[segment == parent[start]].tolist() if parent[start] >= 0 else []
                shared = tokens[segment == COMMON].tolist() + shared
                assert position[start] == len(shared) and (segment == COMMON).sum() == seed % 3
                found.append((labels[start], [*shared, tokens[start]], targets[segment == start].tolist()))
    assert sorted(found) == [(label[i, j], prompts[i], groups[i][j]) for i, j in np.argwhere(weight)]
    if length == 200:  # One row holds all.
        assert copies == sum(len(p) > 1 + seed % 3 and w.any() for p, w in zip(prompts, weight, strict=True))


@pytest.mark.parametrize("short, filled", [(3, [20, 8]), (6, [17, 12])])
def test_a_group_is_split_to_fill_a_row_only_if_it_brings_more_response_than_prompt(short, filled):
    rollouts = tiny.rollouts([[1] * 9, [2] * short], [[[7]] * 4, [[7] * 3] * 4])
    (batch,) = tiny.packed(rollouts, tiny.rows(2, 20))
    assert (batch.segment >= 0).sum(axis=1).tolist() == filled
