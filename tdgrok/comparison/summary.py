"""From the base's scores and each run's result to `compare.json`."""

import itertools
import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from tdgrok.comparison.store import Document, run_folder
from tdgrok.eval import intervals
from tdgrok.eval.intervals import BySeed, Estimate, Span


def summarise(
    base: Document,
    arms: Mapping[str, Mapping[str, Any]],
    seeds: Sequence[int],
    results: Mapping[str, Document],
    target: float,
) -> Document:
    """What `compare.json` holds (docs/formats.md). Each arm is compared with the first, and with the base.

    Args:
      base: What `base.json` holds.
      arms: Each arm's own keys, under its name.
      results: Each run's `result.json`, under its folder.
      target: The held-out pass@1 that tokens are counted up to.
    """
    runs = {name: [results[run_folder(name, seed)] for seed in seeds] for name in arms}
    first, samples = next(iter(arms)), base["samples"]
    scores = {name: _by_problem(some, samples) for name, some in {"base": [base], **runs}.items()}
    signals = {name: [run["signal"] for run in some] for name, some in runs.items()}
    spans = {name: [tokens_to(target, run["curve"]) for run in some] for name, some in runs.items()}

    def differences(name: str, other: str) -> dict[str, Estimate]:
        found = {
            key: intervals.difference_over_both(x, scores[other][key]) for key, x in scores[name].items()
        }
        if other in runs:
            found["signal"] = intervals.difference_over_seeds(signals[name], signals[other])
            found["tokens_to_target"] = intervals.difference_over_spans(spans[name], spans[other])
        return found

    def measures(name: str) -> dict[str, Estimate]:
        found = {key: intervals.over_both(x) for key, x in scores[name].items()}
        if name in runs:
            found["signal"] = intervals.over_seeds(signals[name])
            found["tokens_to_target"] = intervals.over_spans(spans[name])
        return found

    def benchmark(places: list[int], total: int) -> Document:
        some = {name: x["pass@1"][:, places] for name, x in scores.items()}
        others = [name for name in arms if name != first]
        return {
            "problems": len(places),
            "total": total,
            "pass@1": {name: intervals.over_both(x) for name, x in some.items()},
            "against_first": {x: intervals.difference_over_both(some[x], some[first]) for x in others},
        }

    constant, config = base["constant"], runs[first][0]["config"]
    return {
        "model": config["model"]["name"],
        "budget": config["max_tokens"],
        "seeds": list(seeds),
        "samples": samples,
        "target": target,
        "problems": {"roots": len(base["roots"])} | {name: len(ids) for name, ids in base["sets"].items()},
        "totals": base["totals"],
        "base": {"measures": measures("base"), "probe_tokens": base["probe_tokens"]},
        "constant": {"answer": constant["answer"], **intervals.over_both(np.array([constant["successes"]]))},
        "benchmarks": {name: benchmark(**x) for name, x in base.get("benchmarks", {}).items()},
        "methods": {
            name: {
                "method": runs[name][0]["config"]["method"],
                "settings": settings,
                "folders": [run_folder(name, seed) for seed in seeds],
                "measures": measures(name),
                "against": {x: differences(name, x) for x in (first, "base") if x != name},
                **_totals(runs[name]),
                "curves": [run["curve"] for run in runs[name]],
            }
            for name, settings in arms.items()
        },
    }


def tokens_to(target: float, curve: Sequence[Mapping[str, Any]]) -> Span | None:
    """The tokens at which held-out pass@1 first reaches the target, or None if it never does.

    The span runs from the evaluation before to the one after, and its middle is interpolated. With pass@1 of
    0.4 at 100 tokens and 0.9 at 200, a target of 0.8 gives (100, 180, 200).
    """
    if curve[0]["pass@1"] >= target:
        return 0.0, 0.0, 0.0
    for before, after in itertools.pairwise(curve):
        if after["pass@1"] >= target:
            share = (target - before["pass@1"]) / (after["pass@1"] - before["pass@1"])
            least, most = before["tokens"], after["tokens"]
            return least, least + share * (most - least), most
    return None


def _by_problem(runs: Sequence[Document], samples: int) -> dict[str, BySeed]:
    """Each measure of each run on each problem, from the counts of successes in `samples` tries."""
    counts = {name: np.array([run["successes"][name] for run in runs]) for name in runs[0]["successes"]}
    scores = {"pass@1": counts["held_out"] / samples, f"pass@{samples}": (counts["held_out"] > 0) * 1.0}
    if "zero_reward" in counts:
        scores["solved"] = (2 * counts["zero_reward"] >= samples) * 1.0
    return scores | ({"easy": counts["easy"] / samples} if "easy" in counts else {})


def _totals(runs: Sequence[Document]) -> Document:
    """What an arm's runs spent, as means over seeds. A depth's rates are means over all its groups."""
    depths = []
    for depth in sorted({x["depth"] for run in runs for x in run["depths"]}):
        some = [x for run in runs for x in run["depths"] if x["depth"] == depth and x["success"] is not None]
        groups = [x["groups"] for x in some]
        rates = {
            key: fmean([x[key] for x in some], groups) if some else None for key in ("success", "signal")
        }
        depths.append({"depth": depth, "groups": math.fsum(groups) / len(runs), **rates})
    return {
        "tokens": {kind: fmean(run["tokens"][kind] for run in runs) for kind in runs[0]["tokens"]},
        **{key: fmean(run[key] for run in runs) for key in ("steps", "seconds")},
        "depths": depths,
    }
