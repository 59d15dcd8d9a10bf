import numpy as np
import pytest

from tdgrok.grpo.advantages import advantages, has_signal, token_weights

NAN = np.nan


def test_advantages_worked_by_hand():
    rewards = np.array([[1.0, 0, 0, 0], [1, 1, 0, 1]])  # Each has a sample deviation of 1/2.
    np.testing.assert_allclose(
        advantages(rewards, "token"), [[1.5, -0.5, -0.5, -0.5], [0.5, 0.5, -1.5, 0.5]], 1e-5
    )
    np.testing.assert_allclose(advantages(rewards, "dr_grpo")[0], [0.75, -0.25, -0.25, -0.25])


@pytest.mark.parametrize("normalisation", ["token", "sequence", "dr_grpo"])
def test_a_group_without_variance_has_advantages_of_exactly_zero(normalisation):
    rewards = np.array([[0.0, 0, 0], [1, 1, 1], [0.1, 0.1, 0.1], [NAN, NAN, NAN], [1, NAN, NAN]])
    assert (advantages(rewards, normalisation) == 0).all()
    assert not has_signal(rewards).any()


@pytest.mark.parametrize("missing", [NAN, np.inf, -np.inf])
def test_a_missing_or_infinite_reward_masks_its_rollout_alone(missing):
    rewards = np.array([[1, 0, missing]])
    np.testing.assert_allclose(advantages(rewards, "token"), [[0.5**0.5, -(0.5**0.5), 0]], 1e-5)
    assert token_weights(rewards, np.array([[1, 3, 9]]), "token", 10).tolist() == [[0.25, 0.25, 0]]


@pytest.mark.parametrize(
    "normalisation, wanted",
    [("sequence", [1 / 4, 1 / 60]), ("token", [1 / 32, 1 / 32]), ("dr_grpo", [1 / 80, 1 / 80])],
)
def test_weights_worked_by_hand_leave_a_masked_rollout_out_of_the_denominator(normalisation, wanted):
    np.testing.assert_allclose(
        token_weights(np.array([[1.0, 0]]), np.array([[2, 30]]), normalisation, 40), [wanted]
    )
    with_masked = token_weights(np.array([[1, 0, NAN]]), np.array([[2, 30, 7]]), normalisation, 40)
    np.testing.assert_allclose(with_masked, [[*wanted, 0]])
