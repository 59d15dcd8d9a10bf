"""Measures a GRPO step in tdgrok, its release, TRL and Tunix. It needs Linux, 24 GiB and a quiet machine.

python -m benchmarks.speed DATA [--scaling]
"""

import argparse
import functools
import json
import os
import platform
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from benchmarks.speed import released, scaling
from benchmarks.speed.floor import floor
from benchmarks.speed.job import Record
from benchmarks.speed.processes import PEERS, ROOT, Failed, Runner, say
from benchmarks.speed.table import table
from benchmarks.speed.targets import ratios, targets
from benchmarks.speed.workloads import Workloads
from tdgrok.errors import UserError
from tdgrok.model.locate import DESCRIPTION, WEIGHTS, locate, read_json

TRAINERS, WORKLOADS = (*released.CODES, *PEERS), ("w1", "w2", *released.WORKLOADS)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="the folder that holds math/gsm8k/train.jsonl")
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Llama with SmolLM2's tokenizer")
    add("--only", nargs="+", choices=TRAINERS, default=TRAINERS, help="measure these, and keep other results")
    add("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS, help="the same, for workloads")
    add("--resume", action="store_true", help="measure only what has no result yet")
    add(
        "--steps",
        type=int,
        default=3,
        help="warm steps of W1, and of ours on W2; gsm8k takes 3 times as many",
    )
    add("--slow-steps", type=int, default=1, help="warm steps of a peer on W2, of W3, and of --scaling")
    add("--scaling", action="store_true", help="measure how tdgrok's time and memory grow instead")
    add("--out", type=Path, help="by default runs/bench.json, or runs/bench-scaling.json")
    options = parser.parse_args()
    if min(options.steps, options.slow_steps) < 1:
        parser.error("--steps and --slow-steps must be at least 1")
    if not (options.data / "math" / "gsm8k" / "train.jsonl").is_file():
        parser.error(f"{options.data} has no math/gsm8k/train.jsonl")
    options.out = options.out or ROOT / "runs" / ("bench-scaling.json" if options.scaling else "bench.json")
    return options


def machine() -> Record:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": name[1] if name else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_bytes": psutil.virtual_memory().total,
        "python": platform.python_version(),
    }


def comparison(
    options: argparse.Namespace, runner: Runner, workloads: Workloads
) -> dict[str, Callable[[], Record]]:
    """The measurements to make, by name."""
    tasks: dict[str, Callable[[], Record]] = {}
    for name in options.workloads:
        if name in released.WORKLOADS:
            steps = options.slow_steps if name == "w3" else 3 * options.steps  # Its steps differ widely.
            for code in (x for x in options.only if x in released.CODES):
                tasks[f"{name}/{code}"] = functools.partial(
                    released.measure, runner, options.data, name, code, steps
                )
            continue
        work = workloads.w1() if name == "w1" else workloads.w2()
        if name == "w1":
            tasks["rates"] = functools.partial(runner.start, "tdgrok", "rates", "rates", work)
        for trainer in (x for x in options.only if x != "released"):
            steps = options.slow_steps if name == "w2" and trainer in PEERS else options.steps
            tasks[f"{name}/{trainer}"] = functools.partial(
                runner.measure, trainer, work, steps, again=name == "w1"
            )
    return tasks


def earlier(options: argparse.Namespace, heading: Record) -> dict[str, Record]:
    """The results that `--out` holds, if they are of this model and this kind of machine."""
    report = read_json(options.out) if options.out.exists() else {}
    if any(report.get(key) != value for key, value in heading.items()):
        return {}
    return {name: result | {"kept": True} for name, result in report["results"].items()}


def main(options: argparse.Namespace) -> int:
    from transformers import AutoTokenizer  # It takes seconds, which --help need not wait for.

    folder, logs = (
        locate(options.model, DESCRIPTION + WEIGHTS).resolve(),
        options.out.resolve().with_suffix(""),
    )
    logs = logs.with_name(f"{logs.name}-logs")
    logs.mkdir(parents=True, exist_ok=True)
    runner, workloads = Runner(folder, logs), Workloads(options.data, AutoTokenizer.from_pretrained(folder))
    if options.scaling:
        tasks = scaling.tasks(runner, workloads, options.slow_steps)
    else:
        tasks = comparison(options, runner, workloads)
    heading = {"model": options.model, "machine": machine(), "scaling": options.scaling}
    results = {
        name: x for name, x in earlier(options, heading).items() if options.resume or name not in tasks
    }
    failures: list[str] = []

    def save() -> Record:
        if options.scaling:
            found = {"targets": scaling.targets(results)}
        else:
            rates = {key: x for key, x in results.get("rates", {}).items() if key.endswith("_per_second")}
            least = floor(read_json(folder / "config.json"), workloads.w1(), **rates) if rates else None
            values = ratios(results, least)
            found = values | {"floor": least, "targets": targets(values)}
        report = heading | found | {"failures": failures, "results": results}
        options.out.write_text(json.dumps(report, indent=1) + "\n")
        return report

    for name in [name for name in tasks if name not in results]:
        try:
            results[name] = tasks[name]() | {"kept": False, "measured": time.strftime("%Y-%m-%d %H:%M %Z")}
        except Failed as error:
            failures.append(f"{name}: {error}")
            say(failures[-1])
        save()
    print(table(save()))
    return int(bool(failures))


if __name__ == "__main__":
    try:
        sys.exit(main(parse()))
    except UserError as error:
        sys.exit(str(error))
