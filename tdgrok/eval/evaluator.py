"""The one evaluation driver. It poses problems alone, with no hint, and samples by the `eval` keys.

sample_verdicts    grades as it goes and keeps no text: for a run's metrics, comparisons and the demo
sample_responses   gives the texts, to be saved or shown: for `tdgrok eval` and `Policy.sample`

On many hosts, all make the same calls and all get the results.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
from etils import epath

from tdgrok.data.problem import Problem
from tdgrok.engine.sampling import Sampling
from tdgrok.eval.responses import Responses, responses_of
from tdgrok.eval.scores import Verdicts, metrics_row
from tdgrok.model.transformer import Params
from tdgrok.rl.rewards import grade
from tdgrok.rl.rollouts import RolloutBatch, pose
from tdgrok.run.hosts.process_group import process_group
from tdgrok.run.progress import Progress
from tdgrok.run.setup import Setup
from tdgrok.run.storage.checkpoints import load_params
from tdgrok.seeds import Key, Purpose, draw_of
from tdgrok.verify.verdict import Verdict

OnProgress = Callable[[int, int], None]  # Takes how many problems are done, and of how many.

# No run reaches these steps, so their random numbers are new. Every policy gets the same ones.
BENCHMARK_STEP, DEMO_STEP = 2**31 - 2, 2**31 - 1

_LEAST_PADDED = 128  # Below so many tokens, a smaller shape saves less than its compile costs.


def policy_weights(setup: Setup, checkpoint: epath.Path | None) -> Params:
    """All the weights of a checkpoint, or of the base model if there is none."""
    return setup.with_base(load_params(checkpoint, setup.model)) if checkpoint else setup.base_weights()


def run_metrics(setup: Setup, params: Params, step: int, progress: OnProgress) -> dict[str, float]:
    """A run's `eval/` and `watched/` metrics, for the weights that it has at `step`."""
    benchmarks, watched = setup.data.benchmarks, setup.data.watched
    key = Key(setup.config.seed, Purpose.EVALUATE, step)
    judged = iter(sample_verdicts(setup, params, [*benchmarks.values(), *watched.values()], key, progress))
    return metrics_row({name: next(judged) for name in benchmarks}, {name: next(judged) for name in watched})


def count_successes(
    setup: Setup,
    params: Params,
    sets: Mapping[str, Sequence[Problem]],
    samples: int,
    seed: int,
    what: str,
) -> dict[str, list[int]]:
    """For each problem of each set, how many of `samples` responses are correct.

    No evaluation or probe has seen these responses. They are sampled in rounds of `eval.samples`, so that the
    program of a run's evaluations serves. `what` names the policy in the progress that is shown.
    """
    size = setup.config.eval.samples
    counts = {name: np.zeros(len(problems), int) for name, problems in sets.items()}
    with Progress(setup.config) as progress:
        progress.phase(f"measuring {what}, with {samples} fresh samples a problem")
        for done in range(0, samples, size):
            shown = progress.of_rounds(done // size, math.ceil(samples / size))
            judged = sample_verdicts(setup, params, [*sets.values()], Key(seed, Purpose.MEASURE, done), shown)
            for count, groups in zip(counts.values(), judged, strict=True):
                count += [sum(bool(x.correct) for x in group[: samples - done]) for group in groups]
    return {name: count.tolist() for name, count in counts.items()}


def sample_verdicts(
    setup: Setup, params: Params, sets: Sequence[Sequence[Problem]], key: Key, progress: OnProgress
) -> list[Verdicts]:
    """For each set of problems, the verdicts on `eval.samples` responses to each.

    Options are shuffled, as in training. A problem's random numbers come from `key` and its place in its set.
    """
    problems = [problem for some in sets for problem in some]
    keys = [key._replace(draw=place) for some in sets for place in range(len(some))]
    sampling = setup.evaluation_sampling()
    batch = pose(problems, keys, setup.tokenizer, shuffle_within=sampling.max_prompt_tokens)
    found: dict[int, Sequence[Verdict]] = {}
    for part in _generate(setup, params, batch, sampling, progress):
        found.update(zip(part.nodes, grade(part, setup.grader, process_group().share).verdicts, strict=True))
    in_order = (found[place] for place in range(len(problems)))
    return [[next(in_order) for _ in some] for some in sets]


def sample_responses(
    setup: Setup,
    params: Params,
    sets: Iterable[Sequence[Problem]],
    sampling: Sampling,
    seed: int,
    step: int,
    progress: OnProgress,
) -> Iterator[Responses]:
    """A group of responses to each problem of the sets, a few problems at a time.

    Options keep their published order. A problem's random numbers come from the seed, the step and its id,
    so the other problems change its responses only by rounding. One that is in two sets is sampled once.
    """
    # A part takes as long as its longest prompt and response, so like problems go together.
    by_length = (sorted(some, key=lambda x: (-setup.tokenizer.count(x), x.id)) for some in sets)
    problems = list({problem.id: problem for some in by_length for problem in some}.values())
    batch = pose(
        problems, [Key(seed, Purpose.EVALUATE, step, draw_of(x.id)) for x in problems], setup.tokenizer
    )
    padded = 1 << (max(_LEAST_PADDED, *map(len, batch.prompts)) - 1).bit_length()
    sampling = dataclasses.replace(sampling, max_prompt_tokens=min(sampling.max_prompt_tokens, padded))
    return map(responses_of, _generate(setup, params, batch, sampling, progress))


def _generate(
    setup: Setup, params: Params, batch: RolloutBatch, sampling: Sampling, progress: OnProgress
) -> Iterator[RolloutBatch]:
    """The batch's rollouts, in parts. A part's `nodes` are the places of its problems in `batch`."""
    progress(done := 0, len(batch))
    for _, part in setup.engine.stream(params, batch, sampling):
        yield part
        progress(done := done + len(part), len(batch))
