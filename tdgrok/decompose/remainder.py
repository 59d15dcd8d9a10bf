"""The `remainder` decomposer: a subproblem is the problem with the start of its solution stated as known.

The stated part is the hint. A root's hinted problems form a chain, in which each has a longer hint than the
one above, and all have the root's own gold. A hinted problem's `solution` is the steps after its hint, and
its `notes` hold the positions in that text (the cuts) at which the longer hints end.
"""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

from tdgrok.data.choices import gold_text
from tdgrok.data.overlap import DRAWING
from tdgrok.data.problem import Problem
from tdgrok.decompose.proposal import NotDecomposable, Proposal
from tdgrok.decompose.remainder_spoilers import FORMULA, Spoilers, formulas_in
from tdgrok.decompose.text import stems

HINTS = 4
NOTES_VERSION = 1
KNOWN = "\n\nThe start of the solution is known:\n"
CALCULATOR_NOTE = re.compile(r"<<[^<>=]*=[^<>=]*>>")

_TERMS, _NEW_TERMS = 4, 2  # The fewest in a step that has no equation.
_PICTURE = re.compile(rf"{DRAWING.pattern}|<img[^<>]*>|!\[[^\]]*\]\([^)]*\)", re.DOTALL)
_HEADING = re.compile(
    r"(?i)\A[\W_]*(?:solution|method|approach|explanation) ?#?\d*(?: \(.*\))?[*_ ]*[:.\n][*_]*"
)
# The end of a step, in a text where each formula is a run of \1. One on display ends in \2.
_END = re.compile(
    r"(?<!\b[A-Za-z])(?<!\b(?:Mr|Ms|Dr|St|vs|[Ee]q|No|cf))(?<!\b(?:Mrs|Fig))(?<!^\d)(?<!\.)"
    r"[.?]\)?(?=\s+[^a-z\s]|[A-Z][a-z])|[\u3002\uff1f]"
    r"|[^\s:,](?= *\n\s*[^a-z\s\x01|])|[\x01\x02](?= *\n\s*\x01)|\x02(?=\s*[A-Z])"
    r"|[,;\x01\x02](?=\s*(?:and )?(?:so(?! that)|thus|hence|therefore|which (?:means|gives|implies))\b)",
    re.MULTILINE,
)
_RELATION = re.compile(r"[=<>≤≥≡]|\\(?:[lg]eq?|equiv|sim|cong)(?![a-z])")


def worked(problem: Problem) -> str:
    """A problem's solution without calculator notes, such as GSM8K's `<<3*8=24>>`."""
    return CALCULATOR_NOTE.sub("", problem.solution).strip()


def is_hinted(problem: Problem) -> bool:
    """Whether this decomposer made a problem."""
    notes = problem.notes.get("remainder")
    return isinstance(notes, Mapping) and "cuts" in notes


def unaided(problem: Problem) -> Problem:
    """A hinted problem without its hint, so with its root's question. Any other is returned as it is."""
    if not is_hinted(problem):
        return problem
    return dataclasses.replace(problem, question=problem.question.rsplit(KNOWN, 1)[0])


def decompose(problem: Problem) -> list[Proposal]:
    """The problem with its next longer hint. Raises NotDecomposable if there is none."""
    if is_hinted(problem):
        notes = problem.notes["remainder"]
        if notes.get("version") != NOTES_VERSION:
            raise NotDecomposable("unknown_notes_version")
        if not notes["cuts"]:
            raise NotDecomposable("last_rung")
        return [_hinted(problem, problem.question + "\n", problem.solution, notes["cuts"])]
    if not (text := _prose(problem)):
        raise NotDecomposable("no_solution")
    if not (ends := _step_ends(text)):
        raise NotDecomposable("one_step_solution")
    if not (cuts := list(_safe_cuts(problem, text, ends))):
        raise NotDecomposable("answer_too_early")
    return [_hinted(problem, problem.question + KNOWN, text, _spread(cuts))]


def solution_steps(problem: Problem) -> list[str]:
    """The steps of a problem's solution, without its pictures."""
    text = _prose(problem)
    return [text[start:end].strip() for start, end in itertools.pairwise([0, *_step_ends(text), len(text)])]


def _prose(problem: Problem) -> str:
    return _HEADING.sub("", _PICTURE.sub("", worked(problem))).strip()


def _step_ends(text: str) -> list[int]:
    """Where each step but the last ends: after a sentence, a line, a displayed formula, or before "so"."""

    def hidden(formula: re.Match[str]) -> str:
        stop = re.search(r"([.,;])[ }]*(?:\$|\\\))\Z", formula[0])  # As in "$x = 2.$".
        displayed = formula[0].startswith(("$$", "\\[", "\\begin"))
        return "\1" * (len(formula[0]) - 1) + ("\2" if displayed else stop[1] if stop else "\1")

    return [end.end() for end in _END.finditer(FORMULA.sub(hidden, text)) if end.end() < len(text)]


def _safe_cuts(problem: Problem, text: str, ends: Sequence[int]) -> Iterator[int]:
    """The step ends that come before the answer is revealed, and that add something to the cut before."""
    spoilers, cut = Spoilers(problem), 0
    if problem.options and not spoilers.names(gold_text(problem), text):
        return  # It has the right option in other words, which may be anywhere.
    for start, end in itertools.pairwise([0, *ends]):
        if spoilers.found_in(text[start:end]):
            return
        if _says_something(text[cut:end], problem.question + text[:cut]):
            yield (cut := end)


def _says_something(text: str, before: str) -> bool:
    """Whether `text` adds an equation or some terms to `before`. "We have" adds neither."""
    new = (terms := _terms(text)) - _terms(before)
    plain_equation = "=" in FORMULA.sub("", text) and bool(new)
    return (
        plain_equation or any(map(_RELATION.search, new)) or (len(terms) >= _TERMS and len(new) >= _NEW_TERMS)
    )


def _terms(text: str) -> set[str]:
    """The formulas, numbers and content words of a text. In a non-Latin script, each letter is a term."""
    formulas = (re.sub(r"[\s$]|\\[\[\]()]", "", formula).rstrip(".,") for formula in formulas_in(text))
    prose = FORMULA.sub(" ", text)
    return {*formulas, *stems(prose), *re.findall(r"\d+|[^\W\x00-\u024f]", prose)}


def _spread(cuts: Sequence[int]) -> list[int]:
    """At most HINTS of the cuts: the last, and those nearest to equal shares of the text before it."""
    left, chosen = list(cuts), []
    for share in range(HINTS, 0, -1)[: len(cuts)]:
        chosen.append(min(left, key=lambda cut: abs(cut - cuts[-1] * share / HINTS)))
        left.remove(chosen[-1])
    return sorted(chosen)


def _hinted(parent: Problem, opening: str, text: str, cuts: Sequence[int]) -> Proposal:
    """The problem whose question is `opening` and `text` up to the first cut."""
    given, rest = re.sub(r"[,;](\$?)\Z", r".\1", text[: cuts[0]]), text[cuts[0] :].lstrip()
    deeper = [cut - (len(text) - len(rest)) for cut in cuts[1:]]
    notes = {**parent.notes, "remainder": {"version": NOTES_VERSION, "cuts": deeper}}
    hinted = dataclasses.replace(
        parent, question=opening + given, solution=rest[:1].upper() + rest[1:], notes=notes, source=0
    )
    return Proposal(hinted, added="")  # The checks would take the 2 of x^2 for a gold of 2.
