"""All randomness derives from the seed, a purpose and a step, so a checkpoint need hold none of it."""

import enum
from typing import NamedTuple

import numpy as np


class Purpose(enum.IntEnum):
    """Keeps the streams apart. The numbers are part of what makes a stored run repeat."""

    TRAIN = 0
    EVALUATE = 1
    ORDER = 2
    FRONTIER = 3
    ADAPTERS = 4
    METHOD = 5
    PROBE = 6
    MEASURE = 7
    AHEAD = 8
    TEACH = 9


class Key(NamedTuple):
    """What fixes the random numbers of one group. No slot, device or neighbour in its batch does."""

    seed: int
    purpose: Purpose
    step: int
    draw: int = 0  # The group's number within its step, or `draw_of` its problem.


def generator(seed: int, purpose: Purpose, *place: int) -> np.random.Generator:
    """The host's random numbers for one purpose at one place, such as a step."""
    return np.random.default_rng([seed, purpose, *place])


def draw_of(problem_id: str) -> int:
    """Keys a problem's randomness by its id, so that its neighbours and its place do not."""
    return int(problem_id, 16) % 2**31
