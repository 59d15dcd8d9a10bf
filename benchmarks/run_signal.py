"""Prints the signal and reward of runs: in all, by depth, and on nodes that are drawn for the first time.

    python benchmarks/run_signal.py WORKDIR...

A node that is drawn again may have been learnt by heart, so first draws are shown apart. It reads
`rollouts.jsonl`, and needs every group there: `log.rollouts_every=1`, and at most 4 prompts a step.
"""

import argparse
import collections
import sys
from pathlib import Path

from tdgrok import jsonl
from tdgrok.report.summary import table


def measure(workdir: Path) -> dict[str, dict[str, float]]:
    nodes = {node["id"]: node for node in jsonl.read(workdir / "forest.jsonl")}
    groups = jsonl.read(workdir / "rollouts.jsonl")
    recorded = sum(rollout["correct"] is not None for group in groups for rollout in group["rollouts"])
    if not groups or recorded != sum(node["attempts"] for node in nodes.values()):
        sys.exit(f"{workdir}: rollouts.jsonl does not hold every group of a finished run")
    parts, seen = collections.defaultdict(list), set()
    for group in groups:
        depth = nodes[group["id"]]["depth"]
        first = [] if group["id"] in seen else [f"first draws of {'subproblems' if depth else 'roots'}"]
        seen.add(group["id"])
        for name in ["all", f"depth {depth}", *first]:
            parts[name].append([bool(rollout["correct"]) for rollout in group["rollouts"]])
    return {
        name: {
            "groups": len(part),
            "signal": sum(any(group) and not all(group) for group in part) / len(part),
            "reward": sum(map(sum, part)) / sum(map(len, part)),
        }
        for name, part in sorted(parts.items())
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workdirs", nargs="+", type=Path)
    for workdir in parser.parse_args().workdirs:
        print(f"{workdir}\n{table(measure(workdir))}\n")
