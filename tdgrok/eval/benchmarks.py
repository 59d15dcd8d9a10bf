"""The work of `tdgrok eval`: it samples the responses that are not saved yet, then grades and scores all."""

import contextlib
import dataclasses
import logging
from typing import Any

from etils import epath

from tdgrok.config import Config
from tdgrok.data.problem import Problem
from tdgrok.data.sources import split_sources
from tdgrok.data.splits import within_context
from tdgrok.errors import UserError
from tdgrok.eval.evaluator import BENCHMARK_STEP, policy_weights, sample_responses
from tdgrok.eval.responses import (
    Responses,
    ResponseStore,
    as_rows,
    graded_rows,
    outcomes,
    write_rows,
    write_scores,
)
from tdgrok.eval.scores import Scores, benchmark_scores
from tdgrok.model.transformer import Params
from tdgrok.run.hosts.process_group import process_group
from tdgrok.run.init_from import trained_on
from tdgrok.run.progress import Progress
from tdgrok.run.setup import Setup, agreed_setup
from tdgrok.run.storage.find import Chosen
from tdgrok.run.storage.fingerprint import files_under, fingerprint
from tdgrok.run.storage.workdir import Paths, locked
from tdgrok.stored_config import provenance
from tdgrok.verify.verdict import UNJUDGED

_log = logging.getLogger(__name__)

_COUNTS = ("problems", "total", "usable", "too_long", "trained_on")


class Benchmarks:
    """One policy on the sources of `data.eval`. Making one loads no weights, and changes nothing on disk.

    All hosts sample. Host 0 alone reads and writes the responses, and grades them.

    Args:
      part: How many problems of each benchmark to take. 0 means all.
      picked: Whether the checkpoint was chosen for its score in the run's own evaluations.
    """

    def __init__(self, policy: Chosen, paths: Paths, part: int, *, picked: bool) -> None:
        self._config, self._checkpoint = config, checkpoint = policy.config, policy.checkpoint
        self._about = {
            "policy": "checkpoint" if checkpoint else "base",
            "model": config.model.name,
            "step": int(checkpoint.name) if checkpoint else None,
            "unlike_run": list(policy.unlike_run),
        }
        self._hosts = hosts = process_group()
        self._setup = setup = agreed_setup(hosts, config, paths, training=False)
        if checkpoint and hosts.is_primary:
            setup.check_base(paths)
        trained = trained_on(paths, setup.data) if checkpoint and hosts.is_primary else set()
        trained = set(hosts.broadcast(sorted(trained)))
        self._optimistic = picked and hosts.is_primary and _evaluated_by_the_run(paths, setup)
        settings = _settings(setup, checkpoint) if hosts.is_primary else {}
        self._store = ResponseStore(paths.evaluations, policy.label, settings)

        self._problems: dict[str, list[Problem]] = {}
        self._counts: dict[str, dict[str, int]] = {}
        context = setup.model.arch.max_positions
        for name, usable in setup.data.benchmarks.items():
            fitting = within_context(usable, f"data.eval ({name})", setup.tokenizer.count, context)
            self._problems[name] = taken = (fitting if setup.sources else _unseen(fitting, trained))[
                : part or None
            ]
            self._counts[name] = {
                "problems": len(taken),
                "total": setup.data.sizes[name],
                "usable": len(usable),
                "too_long": len(usable) - len(fitting),
                "trained_on": sum(problem.id in trained for problem in taken),
            }
        self._files = {name: self._store.file(name, problems) for name, problems in self._problems.items()}

    def run(self) -> dict[str, Any]:
        """Samples, grades and saves. Gives what `tdgrok.evaluate` returns."""
        config, checkpoint, hosts, folder = self._config, self._checkpoint, self._hosts, self._store.path
        ids = {problem.id for problems in self._problems.values() for problem in problems}
        responses = self._store.saved(ids, config.eval.samples) if hosts.is_primary else {}
        missing = ids.difference(hosts.broadcast(list(responses)))
        # The weights come before the folder, so that a bad model leaves no trace, and before any compile, so
        # that a live run has little time to remove its checkpoint.
        params = policy_weights(self._setup, checkpoint) if missing else None
        busy = f"{folder} is in use by a live evaluation"
        lock = locked(folder, busy) if hosts.is_primary else contextlib.nullcontext()
        counts = {key: sum(x[key] for x in self._counts.values()) for key in _COUNTS}
        with lock, Progress(config) as progress:
            policy = f"the checkpoint of step {checkpoint.name}" if checkpoint else "the base model"
            posed = f"{counts['problems']:,} of {counts['total']:,} problems"
            progress.say(f"evaluating {policy} on {posed}, of which {len(responses):,} are saved")
            if config.eval.samples > 1 and config.eval.temperature == 0:
                _log.warning("eval.temperature=0 makes all samples of a problem the same; raise it")
            if hosts.is_primary:
                self._store.describe({"model": config.model.name, **provenance()})
            if params is not None:
                progress.phase("sampling")
                self._sample(params, missing, responses, progress)
            progress.phase("grading")
            scores, average = self._grade(responses) if hosts.is_primary else ({}, {})
        result = {"folder": str(folder), "benchmarks": scores, "average": counts | average}
        return hosts.broadcast(self._about | result | {"optimistic": self._optimistic})

    def _sample(self, params: Params, missing: set[str], responses: Responses, progress: Progress) -> None:
        """Adds to `responses` those of the problems with the `missing` ids, and saves them as they come."""
        setup = self._setup
        sets = {name: [x for x in some if x.id in missing] for name, some in self._problems.items()}
        files = {name: path for name, path in self._files.items() if sets[name] and self._hosts.is_primary}
        for name, path in files.items():  # An interruption may have left half a line at the end.
            write_rows(path, as_rows(self._problems[name], responses))
        sampling = setup.evaluation_sampling(problems=sum(map(len, self._problems.values())))
        seed, shown = self._config.seed, progress.evaluating
        for part in sample_responses(setup, params, sets.values(), sampling, seed, BENCHMARK_STEP, shown):
            responses |= part
            for name, path in files.items():
                write_rows(path, as_rows(sets[name], part), append=True)

    def _grade(self, responses: Responses) -> tuple[dict[str, Scores], Scores]:
        """Grades and saves each benchmark. Gives the scores of each, and their average."""
        grader, found = self._setup.grader, {}
        for name, problems in self._problems.items():
            rows, verdicts = graded_rows(problems, responses, grader)
            write_rows(self._files[name], rows)
            found[name] = list(outcomes(problems, responses, verdicts, grader))
        scores, average = benchmark_scores(found)
        for name, path in self._files.items():
            scores[name] = self._counts[name] | scores[name] | {"responses": path.name}
            write_scores(path, {**self._about, "benchmark": name, **scores[name]})
            _warn(self._config, name, scores[name])
        return scores, average


def _settings(setup: Setup, checkpoint: epath.Path | None) -> dict[str, Any]:
    """All that decides the responses to a problem, but for rounding. Their folder is named by its hash.

    A setting that version 1 lacked is here only if it has an effect, so that version's folders are found.
    """
    config, tokenizer = setup.config, setup.tokenizer
    prompt = dataclasses.asdict(config.prompt)
    if not tokenizer.asks_for_form:
        del prompt["ask_for_form"]
    return {
        "weights": fingerprint(files_under(checkpoint / "params")) if checkpoint else setup.base_fingerprint,
        "description": setup.description_fingerprint,
        "dtype": setup.model.dtype,
        **({"untied": True} if setup.resolved["model.untie"] == "yes" else {}),
        **({"stop": sorted(set(config.sampler.end_tokens))} if tokenizer.stop_strings else {}),
        **({"cache": "float8"} if config.sampler.cache_dtype == "float8" else {}),
        "seed": config.seed,
        "prompt": prompt,
        "max_new_tokens": config.eval_new_tokens,
        "end_tokens": tokenizer.end_ids,
        **{key: getattr(config.eval, key) for key in ("samples", "temperature", "top_k", "top_p")},
    }


def _warn(config: Config, name: str, scores: Scores) -> None:
    """Warns of what makes a benchmark's scores misleading."""
    if count := scores["trained_on"]:
        _log.warning(
            "%s: %d of its problems stand in the run's training data, or have subproblems that do",
            name,
            count,
        )
    if scores["cut_off"] > 0.5:
        limit = (
            f"{'eval' if config.eval.max_new_tokens else 'sampler'}.max_new_tokens={config.eval_new_tokens}"
        )
        _log.warning("%s: most responses are cut off at %s; raise it", name, limit)
    if failed := sum(scores["verdicts"].get(verdict.reason, 0) for verdict in UNJUDGED):
        _log.warning("%s: the verifier failed on %d responses, which count as not correct", name, failed)


def _unseen(held_out: list[Problem], trained: set[str]) -> list[Problem]:
    """The problems that the run did not train on. If `data.train` has changed since, it holds out others."""
    kept = [problem for problem in held_out if problem.id not in trained]
    if not kept:
        raise UserError("the run trained on all that would be held out of data.train; set data.eval")
    if len(kept) < len(held_out):
        _log.warning(
            "%d held-out problems are left out, as the run trained on them", len(held_out) - len(kept)
        )
    return kept


def _evaluated_by_the_run(paths: Paths, setup: Setup) -> bool:
    """Whether these are the problems that the run held out, or share a source with them."""
    if not (values := paths.stored()):
        return False
    theirs, data = split_sources(values["data.eval"] or values["data.train"]), setup.config.data
    shared = any(source in theirs for source in split_sources(data.eval or data.train))
    return shared or values.data.get("eval") == setup.data.hashes()["eval"]
