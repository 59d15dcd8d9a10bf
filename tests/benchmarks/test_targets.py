import pytest

from benchmarks.speed.processes import Failed, summary
from benchmarks.speed.targets import ratios, targets

RESULTS = {
    "w1/tdgrok": {"step": 5, "peak_bytes": 6, "first_start": 90, "second_start": 12},
    "w1/trl": {"step": 30, "peak_bytes": 10, "first_start": 50, "second_start": 50},
    "w1/tunix": {"step": 20, "peak_bytes": 14, "first_start": 99, "second_start": 48},
    "w2/tdgrok": {"step": 20, "padding/decode": 0.25, "padding/train": 0},
    "w2/trl": {"step": 100},
    "w2/tunix": {"step": 150},
    "w3/tdgrok": {"rollout": 10, "padding/cache": 0.2},
    "w3/released": {"rollout": 30},
    "gsm8k/tdgrok": {"step": 10},
    "gsm8k/released": {"step": 14},
}


def test_each_ratio_is_to_the_peer_that_is_best_at_it():
    found = targets(ratios(RESULTS, {"step": 4}))
    assert [x["value"] for x in found] == [4, 1.25, 0.6, 0.25, 5, 0.75, 1, 1.25, 3, 1.4]
    assert [x["met"] for x in found] == [True, True, False, True, True, False, True, False, True, False]


def test_a_missing_peer_is_not_beaten():
    values = ratios({name: x for name, x in RESULTS.items() if name != "w1/tunix"}, None)
    assert [x["met"] for x in targets(values)][:5] == [None, None, None, None, True]


def test_only_warm_steps_are_timed():
    steps = [
        {"step": seconds, "warm": place > 1, "peak_bytes": 7 + place, "since_start": 100 + place}
        for place, seconds in enumerate([90, 50, 3, 9, 4])
    ]
    assert summary(steps) == {"step": 4, "warm_steps": 3, "peak_bytes": 11, "first_start": 100}
    with pytest.raises(Failed):
        summary(steps[:2])


def test_a_peer_that_ran_with_slower_settings_is_not_beaten():
    values = ratios(RESULTS | {"w2/tunix": {"step": 150, "note": "ran out of memory"}}, None)
    assert (values["speedup"], values["w2_speedup"]) == (4, None)
