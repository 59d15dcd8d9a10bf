"""Turns the rows of a file into problems."""

import collections
import logging
import math
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tdgrok.errors import UserError
from tdgrok.problems.choices import LETTERS
from tdgrok.problems.problem import Problem
from tdgrok.problems.rows import read_rows

_log = logging.getLogger(__name__)


class _Unusable(Exception):
    """A row is no problem. The message completes "rows that ..."."""


def read_problems(path: Path) -> list[Problem]:
    """Reads a problem file. Rows that are unusable or repeated are set aside, and named in a warning."""
    problems: dict[str, Problem] = {}
    set_aside = collections.defaultdict(list)
    for number, row in read_rows(path):
        try:
            problem = _problem(row)
            if problem.id in problems:
                raise _Unusable("repeat an earlier row")
            problems[problem.id] = problem
        except _Unusable as reason:
            set_aside[str(reason)].append(number)
    summary = "; ".join(f"{len(rows)} that {why} ({_listed(rows)})" for why, rows in set_aside.items())
    if not problems:
        found = f"of its rows, {summary}" if summary else "it is empty"
        raise UserError(f"{path}: no problems, as {found}; each row needs `question` and `answer`")
    if summary:
        _log.warning("%s: rows set aside: %s", path, summary)
    return list(problems.values())


def _listed(rows: Sequence[int]) -> str:
    return "row " + ", ".join(map(str, rows[:10])) + (", ..." if len(rows) > 10 else "")


def _problem(row: Any) -> Problem:
    if not isinstance(row, Mapping):
        raise _Unusable("are not objects")
    fields = {key.strip().lower(): value for key, value in row.items()}
    question = _text(fields.get("question")) or _text(fields.get("problem"))
    answer, solution = _text(fields.get("answer")), _text(fields.get("solution"))
    if "####" in answer:  # GSM8K: the worked solution, then the gold.
        solution, _, answer = (part.strip() for part in answer.rpartition("####"))
    if not question:
        raise _Unusable("have no question")
    if answer.lower() in ("", "n/a", "#n/a", "nan"):
        raise _Unusable("have no answer")
    options = fields.get("options") or []
    if not isinstance(options, list) or len(options) > len(LETTERS):
        raise _Unusable("have options that are not a list of 26 or fewer")
    if options and answer not in list(LETTERS[: len(options)]):
        raise _Unusable("have options, and an answer that is not one of their letters")
    kind = "choice" if options else _text(fields.get("kind")).lower() or "math"
    return Problem(question, answer, kind, solution, tuple(map(_text, options)))


def _text(value: Any) -> str:
    if isinstance(value, list | Mapping):
        raise _Unusable("have a list or an object in place of text")
    gap = value is None or (isinstance(value, float) and not math.isfinite(value))
    text = "" if gap else unicodedata.normalize("NFC", str(value))
    try:
        text.encode()
    except UnicodeEncodeError:
        raise _Unusable("hold half of a surrogate pair") from None
    return text.replace("\r\n", "\n").strip()
