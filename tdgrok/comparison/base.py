"""`base.json`: the problems that all runs of a comparison share, and the base model's scores on them."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tdgrok import user_code
from tdgrok.comparison.store import Document, ResultStore
from tdgrok.config import Config, flatten
from tdgrok.data.columns import Columns
from tdgrok.data.dialects import gold_fails
from tdgrok.data.lineage import subproblems_of
from tdgrok.data.overlap import Overlap
from tdgrok.data.problem import Problem
from tdgrok.data.sources import read_sources
from tdgrok.data.splits import Data, decontaminated, fitting_prompts, whole_size
from tdgrok.errors import UserError, contrast
from tdgrok.eval.evaluator import count_successes
from tdgrok.eval.responses import digest_of
from tdgrok.model.transformer import Params
from tdgrok.rl.rollouts import Group
from tdgrok.run.prober import Prober
from tdgrok.run.progress import Progress
from tdgrok.run.setup import Setup
from tdgrok.seeds import Purpose
from tdgrok.stored_config import OTHER_DATA, as_json, stored_values
from tdgrok.tree.forest import Forest
from tdgrok.verify.grader import Attempt

FILE = "base.json"
_PROBE, _PROBE_VERSION = "probe.json", 2  # Version 1 had no rate of -1.
HELD_OUT, ZERO_REWARD, EASY = "held_out", "zero_reward", "easy"

_KEYS = {"config", "data", "roots", "sets", "samples", "successes", "constant", "probe_tokens"}
# The config keys that decide the file's contents. The data is compared by its hashes, and not by its path.
_DECIDE = (
    *("model.name", "prompt.", "verify.custom", "sampler.temperature", "sampler.top_", "sampler.end_tokens"),
    *("sampler.max_new_tokens", "eval.problems", "eval.max_new_tokens", "eval.temperature", "eval.top_"),
    *(
        f"compare.{key}"
        for key in ("roots", "probes", "zero_reward", "filter_held_out", "watched", "samples")
    ),
)
_CONSTANTS = 32  # So many of the commonest golds are tried as a constant answer.


class Base:
    """The contents of `base.json`. If there is no such file, making one probes and measures the base model.

    A file that was made with other settings, other data, another verifier or other weights is refused.

    Attributes:
      document: The file's contents. Under `totals` it also has each set's size before a part was taken, and
        under `benchmarks` the `places` of each source's problems among the held-out ones, and its `total`.
      digest: A hash of the problems, which each run's result records.
      data: What each run trains and evaluates on.
      sets: The problems that the base was scored on, by name.
    """

    def __init__(self, setup: Setup, store: ResultStore) -> None:
        config, data = setup.config, setup.data
        easy, easy_total, below = _easy_problems(setup)
        settings = {key: x for key, x in flatten(as_json(config)).items() if key.startswith(_DECIDE)}
        hashes = {f"data.{key}": x for key, x in data.hashes().items()}
        hashes["compare.easy"] = digest_of([problem.id for problem in easy])
        known = {problem.id: problem for problem in (*easy, *data.held_out, *data.roots)}
        code = user_code.digests(config, ["verify.custom"])
        code |= user_code.column_digests(config, {id_: x.columns for id_, x in known.items()})
        files = code | {"model.name": [setup.description_fingerprint, setup.base_fingerprint]}
        if not (document := store.read(FILE, _KEYS)):
            survey = _survey(setup, easy, below, store, digest_of([settings, hashes, *code.values()]))
            made = {"config": settings, "data": hashes, "files": files, **survey}
            if not (document := store.read(FILE, _KEYS)):  # Another machine may have been quicker.
                store.write(FILE, document := made)
        stored = stored_values(document["config"])
        for key, value in settings.items():
            if (there := stored[key]) != value:
                raise UserError(
                    f"workdir {store.name} holds another comparison ({key} is {contrast(there, value)}); "
                    "give another workdir"
                )
        if changed := next((key for key in hashes if document["data"].get(key) != hashes[key]), None):
            raise UserError(
                f"workdir {store.name} holds a comparison on other problems than {changed} now gives; "
                + OTHER_DATA
            )
        for key in user_code.edited(document.get("files", {}), files):
            raise UserError(
                f"{key} has been edited since the base was scored in {store.name}/{FILE}; restore it, or "
                "give another workdir"
            )
        try:
            sets = {name: [known[id_] for id_ in ids] for name, ids in document["sets"].items()}
            roots = [known[id_] for id_ in document["roots"]]
        except KeyError:
            raise UserError(f"{store.name}/{FILE} names problems that the data lacks; restore it") from None
        watched = {name: problems for name, problems in sets.items() if name != HELD_OUT}
        held_out = sets[HELD_OUT]
        sizes, below = {HELD_OUT: sum(data.sizes.values())}, [*data.below, *below]
        self.data = Data(
            roots, held_out, [*data.held_out, *easy], {HELD_OUT: held_out}, sizes, watched, below
        )
        self.document: Document = document | {"totals": sizes | ({EASY: easy_total} if easy else {})}
        self.document["benchmarks"] = _benchmarks(data, held_out)
        self.sets = sets
        self.digest = digest_of([document["roots"], document["sets"]])


class Probe:
    """Probes roots with a patience of `compare.probes`, and saves their rates in `probe.json` as it goes.

    Args:
      digest: Of all that decides the rates. Only a file with the same digest is resumed from.

    Attributes:
      tokens: How many it has generated.
    """

    def __init__(self, setup: Setup, params: Params, store: ResultStore, digest: str) -> None:
        self._setup, self._store, self._digest = setup, store, digest
        self._prober = Prober(setup, setup.config.compare.probes, 0, Purpose.PROBE, params)
        saved = store.read(_PROBE, {"digest", "rates", "tokens"}, _PROBE_VERSION)
        saved = saved if saved and saved["digest"] == digest else {"rates": {}, "tokens": 0}
        self._found: dict[str, list[float]] = saved["rates"]
        self.tokens: int = saved["tokens"]

    def __call__(self, roots: Sequence[Problem], what: str, enough: int = 0) -> list[float]:
        """Each root's success rate: 0 if it is zero-reward, and -1 if the verifier judged too little to tell.

        Args:
          what: The name of this set of roots.
          enough: If not 0, it stops once it has found so many zero-reward roots.
        """
        rates, size = self._found.setdefault(what, []), 4 * self._setup.sampling.prompts
        with Progress(self._setup.config) as progress:
            progress.phase(f"probing the base on {what}")
            while len(rates) < len(roots) and not 0 < enough <= rates.count(0):
                progress.evaluating(*((rates.count(0), enough) if enough else (len(rates), len(roots))))
                rates += self._rates(roots[len(rates) : len(rates) + size]).tolist()
                found = {"digest": self._digest, "rates": self._found, "tokens": self.tokens}
                self._store.write(_PROBE, {"version": _PROBE_VERSION, **found})
        return rates

    @property
    def unjudged(self) -> int:
        """How many roots have a rate of -1."""
        return sum(rates.count(-1) for rates in self._found.values())

    def _rates(self, roots: Sequence[Problem]) -> np.ndarray:
        def count_tokens(number: int, groups: dict[str, Group]) -> None:
            self.tokens += sum(sum(group.lengths) for group in groups.values())

        config = self._setup.config
        forest = Forest(config.tree.half_life)
        forest.plant(roots)
        self._prober.measure(forest, list(range(len(forest))), count_tokens)
        nodes = [forest.number[root.id] for root in roots]
        rates = forest.counts["successes"][nodes] / np.maximum(forest.counts["attempts"][nodes], 1)
        rates[forest.zero_reward(nodes, config.compare.probes)] = 0
        rates[forest.undecided(nodes, config.compare.probes)] = -1
        return rates


def _survey(
    setup: Setup, easy: list[Problem], below: list[Problem], store: ResultStore, digest: str
) -> Document:
    """Picks the roots and the sets by probing the base model, and measures it on those sets.

    The measuring takes new samples. On the probe's own, a zero-reward root would score 0 by construction.
    """
    config, options, params = setup.config, setup.config.compare, setup.base_weights()
    probe, held_out = Probe(setup, params, store, digest), setup.data.evaluation
    roots = decontaminated(setup.data.roots, easy, below) if easy else setup.data.roots
    # A root with a wrong gold is not trained on, and would pass for zero-reward however well it is solved.
    roots = [root for root in roots if not gold_fails(root)]
    filtered = options.zero_reward and options.filter_held_out
    held_out = [root for root in held_out if not (filtered and gold_fails(root))]
    if options.zero_reward:
        rates = probe(roots, "training roots", options.roots)
        roots = failed = _failed(roots, rates)[: options.roots or None]
    else:
        roots = roots[: options.roots or None]
        failed = _failed(roots, probe(roots, "training roots", options.watched))
    if filtered or not easy:
        rates = probe(held_out, "held-out roots")
        easy = easy or [problem for problem, rate in zip(held_out, rates, strict=True) if rate >= 0.5]
        held_out = _failed(held_out, rates) if filtered else held_out
    _require_some(config, roots, held_out, unjudged=probe.unjudged)
    sets = {HELD_OUT: held_out, ZERO_REWARD: failed[: options.watched], EASY: easy[: options.watched]}
    sets = {name: problems for name, problems in sets.items() if problems}
    samples = config.compare.samples if config.eval.temperature else 1  # Greedy decoding has one response.
    return {
        "roots": [root.id for root in roots],
        "sets": {name: [problem.id for problem in problems] for name, problems in sets.items()},
        "samples": samples,
        "successes": count_successes(setup, params, sets, samples, 0, "the base"),
        "constant": _best_constant(setup, roots, held_out),
        "probe_tokens": probe.tokens,
    }


def _benchmarks(data: Data, held_out: Sequence[Problem]) -> Document:
    """Which of the held-out problems each source has. Empty if there is only one source."""
    found = {}
    for name, problems in data.benchmarks.items() if len(data.benchmarks) > 1 else ():
        ids = {problem.id for problem in problems}
        if places := {x.id: place for place, x in enumerate(held_out) if x.id in ids}:
            found[name] = {"places": [*places.values()], "total": data.sizes[name]}
    return found


def _failed(roots: Sequence[Problem], rates: Sequence[float]) -> list[Problem]:
    """The zero-reward roots, among those that the probe has reached."""
    return [root for root, rate in zip(roots, rates, strict=False) if not rate]


def _require_some(
    config: Config, roots: Sequence[Problem], held_out: Sequence[Problem], unjudged: int
) -> None:
    if unjudged and not (roots and held_out):
        raise UserError(
            f"the verifier gave no verdict on most responses to {unjudged} roots, so none is known to be "
            "zero-reward; mend it, or raise verify.seconds, and give another workdir"
        )
    if not (roots and held_out):
        raise UserError(
            f"the base gets some reward on every {'held-out' if roots else 'training'} root, so "
            "compare.zero_reward leaves none; lower compare.probes, or give harder problems"
        )
    if len({root.source for root in roots}) < len(config.data.weights):
        raise UserError("the roots that are compared on lack a source of data.train; raise compare.roots")


def _easy_problems(setup: Setup) -> tuple[list[Problem], int, list[Problem]]:
    """Those of `compare.easy` that fit, how many it has in all, and their subproblems in `data.train`."""
    config = setup.config
    if not config.compare.easy:
        return [], 0, []
    named = read_sources(
        config.compare.easy, "compare.easy", Columns(config.data.columns), setup.grader.verifiable
    )
    problems = {problem.id: problem for source in named.values() for problem in source}
    easy = fitting_prompts(config, list(problems.values()), "compare.easy", setup.tokenizer.count)
    return easy, sum(map(whole_size, named.values())), subproblems_of(Overlap(easy), setup.data.roots)


def _best_constant(setup: Setup, roots: Sequence[Problem], held_out: Sequence[Problem]) -> Mapping[str, Any]:
    """The common training gold that is right on most held-out roots, as `answer`, and its `successes`."""
    scores = {}
    for gold, _ in collections.Counter(root.answer for root in roots).most_common(_CONSTANTS):
        verdicts = setup.grader([Attempt(rf"\boxed{{{gold}}}", root) for root in held_out])
        scores[gold] = [int(bool(verdict.correct)) for verdict in verdicts]
    best = max(scores, key=lambda gold: sum(scores[gold]))
    return {"answer": best, "successes": scores[best]}
