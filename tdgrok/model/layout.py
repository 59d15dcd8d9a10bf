"""The layout of a packed row, which the packer (on the host) and attention (on the device) share.

A row is cut into segments. A token attends to its own segment up to itself, and to its parent segment. A row
may open with a start that all its prompts have in common, which every later token attends to as well.

A prompt's last token is not part of its shared keys and values: each rollout is fed that token first. So
every response token is predicted from the rollout's own positions, in the sampler and the trainer alike.
"""

import enum
import itertools
from collections.abc import Sequence

# The segment of padding, and the parent of a segment that has none.
NO_SEGMENT = -1
COMMON = -2  # The segment of that start.


class Layout(enum.Enum):
    """What a row may hold, which depends on the attention kernel."""

    SHARED = "a common start, then prompts, each followed by rollouts that have it for their parent"
    REPEATED = "rollouts, each in one segment with its own copy of the prompt"
    ALONE = "one rollout, in one segment with its prompt"


def common_start(prompts: Sequence[Sequence[int]]) -> int:
    """How many tokens all of these begin with."""
    return len(list(itertools.takewhile(lambda x: len(set(x)) == 1, zip(*prompts, strict=False))))
