"""`tdgrok.compare`, which checks its arguments, has the runs done, and writes the tables."""

import contextlib
import os
from collections.abc import Sequence
from typing import Any

from ml_collections import ConfigDict

from tdgrok.comparison.arms import Entry, on_budget, read_arms
from tdgrok.comparison.store import VERSION, ResultStore
from tdgrok.config_dicts import freeze, with_values
from tdgrok.errors import UserError, needing_room
from tdgrok.run.hosts.together import together
from tdgrok.run.process import keep_freed_memory
from tdgrok.stored_config import stored_values
from tdgrok.user_code import refusing_exit

_MOST_SEEDS = 1000


def compare(
    config: ConfigDict,
    workdir: str | os.PathLike[str],
    *,
    methods: str | Sequence[Entry] = ("grpo", "td_grokking"),
    seeds: int = 3,
    part: tuple[int, int] = (1, 1),
) -> dict[str, Any]:
    """Trains each method on each seed, from one base and on one budget of tokens. The same call resumes.

    Args:
      config: From `load_config`, changed as needed. Its `method` is not used.
      workdir: The folder for the runs, in `METHOD/SEED`, for `report.html`, and for `compare.json`, `.md`,
        `.tex` and `.png`.
      methods: Each is a method's name with any keys of its own, `"td_grokking+tree.max_depth=1"`; or your
        own subclass of `Method`; or a pair of either and a dict of keys, `("grpo", {"grpo.loss": my_loss})`.
        Each method is compared with the first.
      seeds: How many, counted up from `config.seed`.
      part: (I, N) takes every Nth run from the Ith, so that N machines share the work. I = 0 takes none.

    Returns:
      What `compare.json` holds (docs/formats.md), with an empty `missing`. While runs of other parts are not
      done, it has only `missing`, which names their folders.

    Raises:
      UserError: For a mistake in the arguments, and for a method that cannot apply to the data.
    """
    keep_freed_memory()
    if type(seeds) is not int or not 1 <= seeds <= _MOST_SEEDS:
        raise UserError(f"seeds={seeds!r} is impossible; give a count from 1 to {_MOST_SEEDS}")
    if not (
        isinstance(part, tuple | list) and [*map(type, part)] == [int, int] and 0 <= part[0] <= part[1] > 0
    ):
        raise UserError(f"part={part!r} is impossible; give part I of N, with I from 0 to N")
    with together() as hosts, needing_room(workdir), refusing_exit(), contextlib.ExitStack() as stack:
        frozen = on_budget(freeze(config))
        store, numbers = ResultStore(workdir, hosts), range(frozen.seed, frozen.seed + seeds)
        if measured := store.read("base.json", {"config"}):  # New methods get the prompt that the base got.
            old = stored_values(measured["config"]).old_defaults(frozen)
            frozen = with_values(frozen, {key: x for key, x in old.items() if key.startswith("prompt.")})
        arms = read_arms(frozen, methods, lambda arm: store.first_config(map(arm.folder, numbers)))
        # JAX and Matplotlib take seconds to import, which the checks above need not wait for.
        from tdgrok.comparison.runs import take_runs
        from tdgrok.comparison.standing import ComparisonReporter
        from tdgrok.comparison.summary import summarise
        from tdgrok.report.comparison import comparison_tables, latex, markdown
        from tdgrok.report.plots import plot_bands

        folders = [arm.folder(seed) for arm in arms for seed in numbers]
        reporter = stack.enter_context(ComparisonReporter(frozen, store.name, folders, hosts.is_primary))
        base, found = take_runs(hosts, frozen, store, arms, numbers, part, reporter)
        results = {folder: result for folder, result in found.items() if result}
        if missing := [folder for folder in found if folder not in results]:
            return {"missing": missing}
        settings = {arm.name: arm.settings for arm in arms}
        summary = summarise(base, settings, numbers, results, frozen.compare.target)
        tables = comparison_tables(summary)
        store.write("compare.json", summary)
        store.write("compare.md", markdown(tables).encode())
        store.write("compare.tex", latex(tables).encode())
        store.write("compare.png", plot_bands(summary))
        return {"version": VERSION, **summary, "missing": []}
