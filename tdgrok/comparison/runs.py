"""Trains a comparison's runs one after another, and measures each into its `result.json`."""

import contextlib
import gc
import re
from collections.abc import Sequence
from statistics import fmean

from tdgrok.comparison.arms import Arm
from tdgrok.comparison.base import Base
from tdgrok.comparison.standing import ComparisonReporter
from tdgrok.comparison.store import RESULT, Document, ResultStore, own_files
from tdgrok.config import Config
from tdgrok.decompose.checked import CheckedDecomposer
from tdgrok.errors import UserError
from tdgrok.eval.evaluator import count_successes, policy_weights
from tdgrok.jsonl import Row
from tdgrok.methods.registry import method_class
from tdgrok.rl.losses import Objective
from tdgrok.rl.optimiser import Optimiser
from tdgrok.rl.rewards import Rewards
from tdgrok.run.callbacks import Callback
from tdgrok.run.embedded import EmbeddedModel
from tdgrok.run.hosts.process_group import ProcessGroup
from tdgrok.run.progress import Pace, Progress
from tdgrok.run.setup import Setup, agreed_setup
from tdgrok.run.storage.workdir import Paths, Workdir
from tdgrok.stored_config import VERSION, as_json, provenance
from tdgrok.train import run_to_the_end
from tdgrok.tree.forest import Forest


def take_runs(
    hosts: ProcessGroup,
    config: Config,
    store: ResultStore,
    arms: Sequence[Arm],
    seeds: Sequence[int],
    part: tuple[int, int],
    reporter: ComparisonReporter,
) -> tuple[Document, dict[str, Document | None]]:
    """Does the runs of this `part` that have no result yet, seed by seed.

    Returns:
      What `base.json` holds; and under each run's folder its result, or None if it is still to be done.
    """
    base = _checked_base(hosts, config, store, arms, seeds, reporter)
    runs = {arm.folder(seed): arm.seeded(seed) for seed in seeds for arm in arms}

    def read(folder: str) -> Document | None:
        return store.result(folder, runs[folder], base.digest)

    # A method's seeds are dealt out in turn, so that no method has a machine to itself.
    dealt = [arm.folder(seed) for arm in arms for seed in seeds]
    mine = set(dealt[part[0] - 1 :: part[1]] if part[0] else ())
    left, pace = [folder for folder in runs if not read(folder) and folder in mine], Pace()
    reporter.facts["sizes"] = base.document["totals"]
    reporter.begin()
    for done, folder in enumerate(left):
        if not read(folder):  # Another machine may have done it by now.
            budget = f"on {config.max_tokens:,} tokens{pace.left(done, len(left))}"
            Progress(config).say(f"run {done + 1} of {len(left)}: {folder}, {budget}")
            result = _run(hosts, runs[folder], f"{store.name}/{folder}", base, lambda _: reporter.update())
            store.write(f"{folder}/{RESULT}", result)
            gc.collect()  # Its weights must go before the next run's come.
            read(folder)  # This refuses to go on if the user's code was edited during the run.
    return base.document, {folder: read(folder) for folder in runs}


def _checked_base(
    hosts: ProcessGroup,
    config: Config,
    store: ResultStore,
    arms: Sequence[Arm],
    seeds: Sequence[int],
    reporter: ComparisonReporter,
) -> Base:
    """The comparison's base. Each method is checked before any sampling, and again on the roots picked."""
    setup = agreed_setup(hosts, config, Paths(store.name))
    for arm in arms:
        begun = store.first_config(map(arm.folder, seeds))
        _try_out(hosts, Setup(arm.config, data=setup.data), new=not begun)
    reporter.begin_if_new()
    base = Base(setup, store)
    for arm in arms if len(base.data.roots) < len(setup.data.roots) else ():
        method_class(arm.config.method).check(arm.config, base.data.roots, setup.tokenizer)
    return base


def _try_out(hosts: ProcessGroup, setup: Setup, *, new: bool) -> None:
    """Makes a run's parts, so that a mistake in its keys shows now. It asks no teacher and writes nothing."""
    config, kind, decomposer = setup.config, method_class(setup.config.method), None
    kind.check(config, setup.data.roots, setup.tokenizer)
    Rewards(config)
    Objective(config.grpo)
    Optimiser(config.optimiser)
    if config.teacher.embedded and kind.decomposes:
        EmbeddedModel(config, setup)
    with contextlib.ExitStack() as stack:
        if hosts.is_primary and kind.decomposes:
            decomposer = stack.enter_context(
                CheckedDecomposer(config, setup.tokenizer.count, setup.data.barred)
            )
            if new:
                kind.check_decomposer(config, setup.data.roots, decomposer)
        forest = Forest(config.tree.half_life)
        forest.plant(setup.data.roots)
        kind(config, forest, decomposer, (), setup.tokenizer).close()


def _run(hosts: ProcessGroup, config: Config, workdir: str, base: Base, callback: Callback) -> Document:
    """Trains or resumes one run, and measures its last policy. Gives its `result.json`."""
    paths = Workdir(workdir, config) if hosts.is_primary else Paths(workdir)
    setup = agreed_setup(hosts, config, paths, data=base.data)
    files, rows = own_files(config), run_to_the_end(setup, paths, callback)
    if rows[-2]["tokens"] >= config.max_tokens:
        raise UserError(
            f"{workdir} has had {rows[-1]['tokens']:,} tokens, and the budget is now {config.max_tokens:,}; "
            "raise max_tokens or steps, or remove that run"
        )
    gc.collect()
    params = policy_weights(setup, paths.checkpoints / str(rows[-1]["step"]))
    samples = base.document["samples"]
    return {
        "version": VERSION,  # That of the config in it.
        "config": as_json(config),
        "base": base.digest,
        "files": files,
        "successes": count_successes(setup, params, base.sets, samples, config.seed, "its policy"),
        "curve": _curve(rows, config.eval.samples),
        **_totals(rows[1:]),
        **provenance(),
    }


def _curve(rows: Sequence[Row], samples: int) -> list[Row]:
    """A point for each evaluation in a run's metrics. Its signal is the mean since the evaluation before."""
    names = {"pass@1": "eval/pass@1", f"pass@{samples}": f"eval/pass@{samples}"}
    names |= {"solved": "watched/zero_reward/solved", "easy": "watched/easy/pass@1"}
    points, signals = [], list[float]()
    for row in rows:
        signals += [] if row["signal"] is None else [row["signal"]]
        if "eval/pass@1" in row:
            point = {name: row[key] for name, key in names.items() if key in row}
            points.append({"tokens": row["tokens"], **point, "signal": fmean(signals) if signals else None})
            signals = []
    return points


def _totals(steps: Sequence[Row]) -> Document:
    """What the steps of a run spent, and how their groups did, in all and at each depth of the trees."""

    def mean_of_groups(key: str, depths: Sequence[int]) -> float | None:
        pairs = [(row.get(f"depth{x}/{key}"), row.get(f"depth{x}/groups")) for row in steps for x in depths]
        known = [(value, groups) for value, groups in pairs if value is not None]
        return fmean(*zip(*known, strict=True)) if known else None

    depths = sorted(
        {int(x[1]) for row in steps for key in row if (x := re.match(r"depth(\d+)/groups$", key))}
    )
    tokens = {kind: sum(row[f"spent/{kind}"] for row in steps) for kind in ("generated", "prompt", "trained")}
    return {
        "tokens": tokens | {"teacher": steps[-1].get("teacher/tokens_used", 0)},
        "signal": mean_of_groups("signal", depths),
        "depths": [
            {"depth": depth, "groups": sum(row.get(f"depth{depth}/groups", 0) for row in steps)}
            | {key: mean_of_groups(key, [depth]) for key in ("success", "signal")}
            for depth in depths
        ],
        "steps": steps[-1]["step"],
        "seconds": sum(row["seconds"] for row in steps),
    }
