"""Which problems are trained on, and which are held out."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tdgrok.config import Config
from tdgrok.errors import UserError
from tdgrok.problems.problem import Problem
from tdgrok.problems.sources import load_problems
from tdgrok.verify.grade import verifiable
from tdgrok.verify.verifiers import VERIFIERS

_log = logging.getLogger(__name__)


class Data(NamedTuple):
    roots: list[Problem]
    evaluation: list[Problem]  # Those that are evaluated.
    held_out: list[Problem]  # All that training must not see.

    def hashes(self) -> dict[str, str]:
        """Equal for the same problems, wherever they were read from and in whatever order."""
        parts = {"train": self.roots, "eval": self.held_out}
        texts = {key: json.dumps(sorted((x.id, x.solution) for x in part)) for key, part in parts.items()}
        return {key: hashlib.sha256(text.encode()).hexdigest() for key, text in texts.items()}


def read_data(config: Config) -> tuple[list[Problem], list[Problem]]:
    """The problems of `data.train` and of `data.eval`. No model is needed, so mistakes are told at once."""

    def usable(source: str, key: str) -> list[Problem]:
        why = f"have a gold that cannot be read, or a kind other than {', '.join(VERIFIERS)}"
        return _keep(load_problems(source, key), verifiable, key, why)

    data = config.data
    return usable(data.train, "data.train"), usable(data.eval, "data.eval") if data.eval else []


def split_data(
    config: Config, roots: list[Problem], held_out: list[Problem], count_tokens: Callable[[Problem], int]
) -> Data:
    """Sets aside what is too long. With no `data.eval`, holds out `eval.problems`, but at most a fifth."""
    limit = config.sampler.max_prompt_tokens

    def fitting(problems: list[Problem], key: str) -> list[Problem]:
        why = f"have prompts longer than sampler.max_prompt_tokens={limit}"
        return _keep(problems, lambda problem: count_tokens(problem) <= limit, key, why)

    def by_id(problems: Sequence[Problem]) -> list[Problem]:
        """Ids are hashes, so this is a fair sample, whatever the seed and the file's order."""
        return sorted(problems, key=lambda problem: problem.id)

    roots = fitting(roots, "data.train")
    if held_out:
        evaluation = by_id(fitting(held_out, "data.eval"))[: config.eval.problems]
    elif len(roots) < 2:
        raise UserError(
            "data.train has one usable problem, so none can be held out; add more, or set data.eval"
        )
    else:
        evaluation = held_out = by_id(roots)[: min(config.eval.problems, max(len(roots) // 5, 1))]
        roots = [root for root in roots if root.id > held_out[-1].id]
    unseen = {problem.wording for problem in held_out}
    roots = _keep(roots, lambda root: root.wording not in unseen, "data.train", "are evaluation problems too")
    return Data(by_id(roots), evaluation, held_out)


def _keep(problems: list[Problem], wanted: Callable[[Problem], bool], key: str, why: str) -> list[Problem]:
    kept = list(filter(wanted, problems))
    if not kept:
        raise UserError(f"{key}: all {len(problems)} problems {why}; change that, or give other data")
    if len(kept) < len(problems):
        _log.warning(
            "%s: %d of %d problems are set aside, as they %s",
            key,
            len(problems) - len(kept),
            len(problems),
            why,
        )
    return kept
