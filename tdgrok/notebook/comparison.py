"""A comparison's results, as data frames."""

import logging
import os
from collections.abc import Mapping
from typing import Any

import pandas as pd

from tdgrok.comparison.standing import Standing, read_standing
from tdgrok.errors import UserError
from tdgrok.notebook.frames import frame
from tdgrok.report.comparison import brief_tables, plain
from tdgrok.report.page import render, results
from tdgrok.run.storage.workdir import Paths

_log = logging.getLogger(__name__)

_ENDS = ("mean", "low", "high")


def load_comparison(workdir: str | os.PathLike[str]) -> "Comparison":
    """Opens the workdir of `compare`, here or on `gs://`. It may be unfinished.

    Raises:
      UserError: If the folder holds no comparison.
    """
    paths = Paths(workdir, read_only=True)
    if not (standing := read_standing(paths)):
        raise UserError(f"{paths.name} holds no compare.json; give the workdir of a comparison")
    if standing.status.state != "finished":
        _log.warning("the comparison in %s is not finished; %s", paths.name, standing.status)
    return Comparison(standing)


class Comparison:
    """A comparison's results, from `load_comparison`. Jupyter draws its tables. Shares run from 0 to 1.

    Attributes:
      scores: For each `method` and `measure`, the `mean`, and the `low` and `high` ends of its 95% interval.
      differences: The same for each `method` minus the one that it is compared `against`, with a `verdict`.
      benchmarks: If there are several, pass@1 with its ends, for each `method` and `benchmark`.
      curves: For each `method`, `seed` and evaluation, its `tokens` and measures.
      problems: For each `set`, how many `problems` were taken, and the `total` that it has if that is known.
      state: `running`, `stopped` (or killed), `failed` or `finished`.
      progress: How many of its runs are done, in words.
    """

    def __init__(self, standing: Standing) -> None:
        self._status, self._summary = standing.status, standing.summary
        self.state: str = standing.status.state
        self.progress: str = standing.status.progress
        summary = standing.summary or {"methods": {}, "problems": {}, "base": {"measures": {}}}
        methods = summary["methods"]
        scores = [
            {"method": name, "measure": key, **_estimate(x)}
            for name, method in {"base": summary["base"], **methods}.items()
            for key, x in method["measures"].items()
        ]
        differences = [
            {"method": name, "against": other, "measure": key, **_estimate(x), "verdict": x.get("verdict")}
            for name, method in methods.items()
            for other, measures in method["against"].items()
            for key, x in measures.items()
        ]
        curves = [
            {"method": name, "seed": seed, **point}
            for name, method in methods.items()
            for seed, curve in zip(summary["seeds"], method["curves"], strict=True)
            for point in curve
        ]
        self.scores: pd.DataFrame = frame(scores, ("method", "measure", *_ENDS))
        self.differences: pd.DataFrame = frame(
            differences, ("method", "against", "measure", *_ENDS, "verdict")
        )
        by_benchmark = [
            {"method": name, "benchmark": benchmark, **_estimate(x)}
            for benchmark, found in summary.get("benchmarks", {}).items()
            for name, x in found["pass@1"].items()
        ]
        self.benchmarks: pd.DataFrame = frame(by_benchmark, ("method", "benchmark", *_ENDS))
        self.curves: pd.DataFrame = frame(curves, ("method", "seed", "tokens"))
        totals = summary.get("totals", {})
        sets = [
            {"set": name, "problems": x, "total": totals.get(name)} for name, x in summary["problems"].items()
        ]
        self.problems: pd.DataFrame = frame(sets)

    def __repr__(self) -> str:
        return f"{self._status}\n\n{plain(brief_tables(self._summary)) if self._summary else ''}".rstrip()

    def _repr_html_(self) -> str:
        tables = render("tables.html", **results(self._summary)) if self._summary else ""
        return render("status.html", status=self._status) + tables


def _estimate(estimate: Mapping[str, Any]) -> dict[str, float | None]:
    low, high = estimate["interval"] or (None, None)
    return {"mean": estimate["mean"], "low": low, "high": high}
