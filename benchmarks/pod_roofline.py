"""Estimates, and does not measure, the seconds of decoding in a step of `qwen3_1b7_math` on a v6e-16.

    python -m benchmarks.pod_roofline [KEY=VALUE ...]

The turns and the cache's reads are those of the engine's own schedule. `preflight` takes them at peak
rates. This takes them at the rates below, which are guesses, and adds what each turn costs besides.
"""

import ast
import sys
from typing import Any

import numpy as np

import tdgrok
from tdgrok.config_dicts import freeze, with_values
from tdgrok.engine.sampling import entry_bytes, paging_for
from tdgrok.model.architecture import PUBLISHED, read_architecture
from tdgrok.model.sharding import data_shards
from tdgrok.run import step_time, tpu

MEMORY, DENSE = 0.8, 0.55  # Shares of the peak bandwidth, and of the peak FLOPs.
REDUCE, SMALL = 4e-6, 15e-6  # Seconds of an all-reduce for each doubling of chips; of a layer's small parts.
LINK = 1.5e11  # Bytes a second into a chip, in an all-reduce.
DRAW = 3e-6  # Seconds to draw a token, for each slot.
PROMPT, SEEDS = 150, 8
MEANS = {
    "Mean 9,300": 9300,
    "A fifth roots of 15,000, the rest 3,000": np.where(np.arange(64) % 5 == 0, 15_000, 3000),
    "Mean 19,000": 19_000,
}


def main(values: dict[str, Any]) -> None:
    config, target = (
        with_values(freeze(tdgrok.load_config("qwen3_1b7_math")), values),
        tpu.find_slice("v6e-16"),
    )
    arch, mesh = read_architecture(PUBLISHED[config.model.name], ""), tpu.abstract_mesh(config, target)
    model, shards, tensor = tpu.as_on_a_tpu(config, arch), data_shards(mesh), config.mesh.tensor
    sampling = tpu.samplings(config, model, mesh, target)[0]
    paging, weights = paging_for(model, sampling, shards), arch.forward_flops(1, 0, 1) / tensor  # Also bytes.
    bandwidth, flops = MEMORY * target.peaks.bandwidth, DENSE * target.peaks.flops
    layers = arch.layers * (2 * REDUCE * np.log2(tensor) + SMALL)
    each = DRAW + arch.layers * 2 * 2 * arch.width * 2 * (1 - 1 / tensor) / LINK  # For a slot.
    for name, mean in MEANS.items():
        found = []
        for seed in range(SEEDS):
            lengths = step_time.lognormal_lengths(mean, sampling, seed)
            work = step_time.decoding(paging, sampling, shards, PROMPT, lengths)
            cache = work.read * entry_bytes(model, paging) / tensor / bandwidth
            rest = sum(
                turns * (max(weights / bandwidth, slots * weights / flops) + layers + slots * each)
                for slots, turns in work.turns.items()
            )
            found.append((cache + rest, cache, lengths.mean(), sum(work.turns.values()), work.again))
        print(
            "{}: {:.0f} s, of which the cache {:.0f} s; kept length {:,.0f}, {:,.0f} turns, {:.0%} decoded "
            "again".format(name, *np.mean(found, axis=0))
        )


if __name__ == "__main__":
    pairs = (argument.split("=", 1) for argument in sys.argv[1:])
    main({key: ast.literal_eval(value) if value.isdigit() else value for key, value in pairs})
