"""Picks a problem's prompt file, the package's own or the user's, and fills it in."""

import functools
import hashlib
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2.sandbox

from tdgrok.data.choices import LETTERS, posed
from tdgrok.data.files import encoding_of
from tdgrok.data.problem import Problem
from tdgrok.decompose.remainder_spoilers import FORMULA
from tdgrok.errors import UserError, first_line, suggest

DOMAINS = ("math", "medicine")
FOLDER = Path(__file__).with_name("prompts")
FAILURE_CHARACTERS, SOLUTION_CHARACTERS = 2400, 12_000

# A server reads these as its chat template's own marks, wherever they stand.
_CONTROL = re.compile(
    r"<(?=[|\uff5c][\w\u2581]{3,}[|\uff5c]>|/?(?:s|think|bos|eos|(?:start|end)_of_turn)>)|\[(?=/?INST\])"
)
_MEDICAL = re.compile(
    r"\b(patient|physician|clinic|diagnos|symptom|syndrome|disease|therap|treatment|surg[ei]|serum|infect"
    r"|cancer|tumou?r|arter|renal|cardi[ao]|pulmonar|hepat|chronic|examination|mm ?hg|mg/|meq|mmol|drug|dose"
    r"|\w{3,}(?:itis|emia|ectomy|oscopy|pathy)\b)",
    re.IGNORECASE,
)
_MATHEMATICAL = re.compile(
    r"\\[a-z]{2,}|\$[^$]+\$|[=^]|\d ?[+*] ?\d|\b(integer|equation|triangle|polynomial|divisible|prime"
    r"|how (many|much)|(sum|product|area|perimeter|value|average) of|fraction|remainder)",
    re.IGNORECASE,
)


class Templates:
    """The Jinja prompts, with any in `folder` in place of the package's. A bad one raises UserError."""

    def __init__(self, folder: str) -> None:
        self._templates: dict[str, jinja2.Template] = {}
        for name, path in _files(folder).items():
            try:
                source = path.read_text(encoding_of(path.read_bytes(), str(path)))
                self._templates[name] = _compiled(source)
                trials = self._trials(name)
            except Exception as error:  # A template can raise anything.
                line = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
                raise UserError(f"teacher.prompts: {path}{line}: {first_line(error)}") from None
            if not all("QUESTION?" in trial for trial in trials):
                raise UserError(f"teacher.prompts: {path} never shows the problem; add {{{{ problem }}}}")

    def solve(self, problem: Problem, briefly: bool = False) -> str:
        """The prompt for a solution. It gets only the question and options, so it cannot show the gold."""
        name = "solve_briefly" if briefly else "solve"
        return self._fill(name, problem=_inert(posed(problem)), choice=bool(problem.options))

    def step(self, domain: str, story: str, step: str, result: str) -> str:
        """The prompt for the question that one step answers."""
        style = domain if domain == "medicine" else "latex" if FORMULA.search(story + step) else "words"
        return self._fill(
            "step", style=style, problem=_inert(story), step=_inert(step), answer=_inert(result)
        )

    def review(self, parent: Problem, subproblems: Sequence[Problem]) -> str:
        """The prompt for a review of a problem's subproblems."""
        listed = [_shown(each, each.solution) for each in subproblems]
        return self._fill("review", **_shown(parent, ""), subproblems=listed)

    def decompose(
        self, domain: str, problem: Problem, solution: str, failures: Sequence[str], count: int
    ) -> str:
        """The prompt that asks for up to `count` subproblems."""
        return self._fill(
            domain,
            **_shown(problem, solution),
            failures=[_inert(shortened(failure, FAILURE_CHARACTERS)) for failure in failures],
            count=count,
        )

    def _fill(self, name: str, **values: Any) -> str:
        # No text holds its own hash, so none can close a tag that bears this mark.
        mark = hashlib.sha256(json.dumps(values).encode()).hexdigest()[:8]
        return self._templates[name].render(mark=mark, **values).strip()

    def _trials(self, name: str) -> list[str]:
        plain, choice = Problem("QUESTION?", "1"), Problem("QUESTION?", "A", "choice", options=("x", "y"))
        if name in DOMAINS:
            return [self.decompose(name, plain, "", [], 1), self.decompose(name, choice, "So.", ["No."], 2)]
        if name == "step":
            return [self.step(domain, "QUESTION?", "So.", "1") for domain in DOMAINS]
        if name == "review":
            return [self.review(plain, [choice])]
        return [self.solve(each, name == "solve_briefly") for each in (plain, choice)]


def domain_of(problem: Problem) -> str:
    """A problem's domain: the one in its notes, or else that which its kind and words suggest."""
    if (noted := problem.notes.get("domain")) in DOMAINS:
        return noted
    text = posed(problem)
    terms = len({term.lower() for term in _MEDICAL.findall(text)})
    if "calculator_id" in problem.notes or terms >= 3:
        return "medicine"
    if problem.kind == "math":
        return "math"
    worded = any(re.search(r"[A-Za-z]{2}", option) for option in problem.options)
    return "medicine" if terms or (worded and not _MATHEMATICAL.search(text)) else "math"


def shortened(text: str, most: int) -> str:
    """A text cut to about `most` characters, by dropping repeated lines and then the middle.

    The start shows where a plan goes wrong, and the end has the answer.
    """
    text = text.strip()
    if len(text) > most:
        text = "\n".join(dict.fromkeys(text.splitlines()))
    if len(text) <= most:
        return text
    head, tail = text[: most * 2 // 3], text[-most // 3 :]
    return f"{head}\n[... {len(text) - most} characters left out ...]\n{tail}"


@functools.cache
def _compiled(source: str) -> jinja2.Template:
    return jinja2.sandbox.SandboxedEnvironment(
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        comment_start_string="{##",  # LaTeX has `{#1}`.
        comment_end_string="##}",
    ).from_string(source)


def _files(folder: str) -> dict[str, Path]:
    files = {path.stem: path for path in FOLDER.glob("*.txt")}
    if not folder:
        return files
    names = sorted(path.name for path in files.values())
    own = [path for path in Path(os.path.expanduser(folder)).glob("*.txt") if not path.name.startswith(".")]
    if not own:
        raise UserError(f"teacher.prompts: {folder} is not a folder with any of {', '.join(names)}")
    for path in own:
        if path.name not in names:
            raise UserError(f"teacher.prompts: {path} replaces no prompt; {suggest(path.name, names)}")
    return files | {path.stem: path for path in own}


def _shown(problem: Problem, solution: str) -> dict[str, str]:
    texts = posed(problem), _gold(problem), shortened(solution, SOLUTION_CHARACTERS)
    return dict(zip(("problem", "answer", "solution"), map(_inert, texts), strict=True))


def _gold(problem: Problem) -> str:
    if option := dict(zip(LETTERS, problem.options, strict=False)).get(problem.answer):
        return f"{problem.answer}. {option}"
    limits = f" (accepted from {problem.lower} to {problem.upper})" * (problem.lower != problem.upper)
    return f"{problem.answer} {problem.unit}".strip() + limits


def _inert(text: str) -> str:
    """The text with a space inside each chat control token, so that a server reads it as plain text."""
    return _CONTROL.sub(r"\g<0> ", text.encode(errors="replace").decode())
