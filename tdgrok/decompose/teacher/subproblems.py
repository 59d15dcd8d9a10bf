"""The JSON in which the teacher lists subproblems, and a lenient reader that turns it into proposals."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from tdgrok.data.cells import Unusable
from tdgrok.data.choices import LETTERS, in_fixed_order
from tdgrok.data.golds import NUMBER, free_gold, last_box
from tdgrok.data.problem import Problem
from tdgrok.decompose.proposal import Proposal

# The schema is part of a request's key, so to change these or their order is to buy each list again.
KINDS = ("math", "choice", "quantity", "date", "text")
WIDEST_TOLERANCE = 5.0  # Per cent. Wider limits would reward a guess.

_ESCAPE = re.compile(r'\\(\\|"|/|u[0-9a-fA-F]{4}|[a-zA-Z]+|.)', re.DOTALL)
_N_COMMANDS = {
    *["nabla", "ncong", "nearrow", "neg", "neq", "newline", "nexists", "ngeq", "ngtr", "nleq", "nless"],
    *["nmid", "nolimits", "nonumber", "notin", "nparallel", "nsim", "nsubseteq", "nsupseteq"],
}
_N_SHORT = {"ne", "ni", "not", "nu"}  # Or a new line that starts with "e = 2" or "u = x + 1".
_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*")|,(?=\s*[}\]])', re.DOTALL)
# Numbers stay as they are written, since 2.50 has more figures than 2.5.
_DECODER = json.JSONDecoder(strict=False, parse_float=str, parse_int=str, parse_constant=str)


def record(**fields: Any) -> dict[str, Any]:
    """The JSON schema of an object with exactly these fields."""
    return {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}


def schema(count: int) -> dict[str, Any]:
    """The JSON schema of up to `count` subproblems. A solution comes before its answer, to allow thought."""
    text = {"type": "string"}
    subproblem = record(
        question=text,
        solution=text,
        kind=text | {"enum": KINDS},
        answer=text,
        distractors={"type": "array", "items": text, "maxItems": 5},
        unit=text,
        tolerance={"type": "number"},
    )
    return record(analysis=text, subproblems={"type": "array", "items": subproblem, "maxItems": count})


def read_proposals(reply: str, domain: str) -> list[Proposal] | None:
    """The proposals in a reply: an empty list if the teacher lists none, and None if none can be read.

    A subproblem with a question but no usable answer is given an empty gold, for the checks to reject.
    """
    objects = list(objects_in(reply))
    lists = [found["subproblems"] for found in objects if isinstance(found.get("subproblems"), list)]
    if lists and not lists[-1]:
        return []
    entries = [entry for entry in (lists[-1] if lists else objects) if isinstance(entry, dict)]
    problems = [
        _problem(entry, domain) for entry in entries if re.search(r"\w", _text(entry.get("question")))
    ]
    return [Proposal(each, claimed=True) for each in problems] if any(p.answer for p in problems) else None


def _problem(entry: Mapping[str, Any], domain: str) -> Problem:
    question, solution, kind, answer = (
        _text(entry.get(name)) for name in ("question", "solution", "kind", "answer")
    )
    answer, kind = last_box(answer) or answer, kind.lower() if kind.lower() in KINDS else ""
    fields: dict[str, Any] = {"answer": "", "kind": kind or "math"}
    if kind == "choice" or (not kind and (entry.get("distractors") or entry.get("options"))):
        fields = {"kind": "choice", **_choice(entry, question, answer)}
    else:
        with contextlib.suppress(Unusable, ArithmeticError):
            fields = free_gold(answer, kind, _measure(entry, kind, answer))._asdict()
    return Problem(question, solution=solution, notes={"domain": domain}, **fields)


def _measure(entry: Mapping[str, Any], kind: str, answer: str) -> dict[str, str]:
    if kind != "quantity":
        return {}
    unit, tolerance = _text(entry.get("unit")), _text(entry.get("tolerance")).removesuffix("%")
    measure = {"unit": unit} if unit and NUMBER.fullmatch(answer) else {}
    if NUMBER.fullmatch(tolerance) and float(tolerance) > 0 and NUMBER.fullmatch(answer.partition(" ")[0]):
        measure["tolerance"] = f"{min(float(tolerance), WIDEST_TOLERANCE):g}%"
    return measure


def _choice(entry: Mapping[str, Any], question: str, answer: str) -> dict[str, Any]:
    """A choice's options and gold letter. They are shuffled here, as a teacher would put most golds at A."""
    options = _texts(entry.get("options"))
    if options and answer not in options:
        answer = dict(zip(LETTERS, options, strict=False)).get(answer.strip("()."), "")
    if not options:
        wrong = {text.casefold(): text for text in _texts(entry.get("distractors"))}
        options = [answer, *(text for folded, text in wrong.items() if folded != answer.casefold())]
        options = in_fixed_order(question, options)
    if not answer or not 2 <= len(options) <= len(LETTERS):
        return {"answer": ""}
    return {"answer": LETTERS[options.index(answer)], "options": tuple(options)}


def _texts(value: Any) -> list[str]:
    return [text for text in map(_text, value) if text] if isinstance(value, list) else []


def _text(value: Any) -> str:
    if isinstance(value, list):  # The steps of a solution, or the parts of an answer.
        return ", ".join(item for item in (_text(item) for item in value if isinstance(item, str)) if item)
    return value.encode(errors="replace").decode().strip() if isinstance(value, str) else ""


def objects_in(text: str) -> Iterator[dict[str, Any]]:
    """The outermost JSON objects, as models write them: among prose, with bare LaTeX, and broken in places.

    Where one cannot be read, those inside it may be.
    """
    text, end = _TRAILING_COMMA.sub(r"\1", _escaped(text)), 0
    for start in re.finditer(r'\{(?=\s*")', text):
        if start.start() >= end:
            try:
                found, end = _DECODER.raw_decode(text, start.start())
            except (ValueError, RecursionError):
                continue
            yield found


def _escaped(text: str) -> str:
    r"""Doubles the backslashes of LaTeX. JSON would refuse `\sqrt`, and take `\frac` for a form feed."""
    # A careful model doubles them itself, at least at times.
    careful = re.search(r"(?<!\\)\\\\([a-zA-Z]{2}|[)\]}])", text)
    bare = not careful and any(match[1].isalpha() and _is_latex(match) for match in _ESCAPE.finditer(text))

    def mended(match: re.Match[str]) -> str:
        if match[1] == "\\":  # Among bare commands, it is the break between the rows of a matrix.
            return match[0] * (1 + bare)
        return "\\" * _is_latex(match) + match[0]

    return _ESCAPE.sub(mended, text)


def _is_latex(escape: re.Match[str]) -> bool:
    word = escape[1]
    if word in _N_SHORT:
        before = escape.string[: escape.start()].rpartition('"')[2]
        return before.count("$") % 2 == 1 or before.count("\\(") > before.count("\\)")
    if word[0] == "n":
        return word in _N_COMMANDS
    if word[0] in "bfrt":
        return word[1:2].islower()
    return not (word in ("\\", '"', "/") or re.fullmatch(r"u[0-9a-fA-F]{4}", word))
