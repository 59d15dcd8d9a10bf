"""Finds the final answer that a response commits to."""

import re
from typing import NamedTuple

_BOX = re.compile(r"\\boxed\s*\{")
_MARKER = re.compile(r"####|^A:|\banswer\**(?: is\b:?|:)", re.IGNORECASE | re.MULTILINE)
# The stop after an initial or a title ends no sentence.
_SENTENCE_END = re.compile(r"\n|(?<!\b[A-Z])(?<!\b(?:St|Dr|Mr|Ms|Mt|vs))[.!](?=\s|$)")
_OPENING = re.compile(r"(?:[\s*]|\$\$|\\\[)*")
_HEDGE = r"(?:or|maybe|perhaps|possibly|alternatively)\b"
_HEDGE_AFTER = re.compile(rf"\W*{_HEDGE}", re.IGNORECASE)
_HEDGE_BEFORE = re.compile(rf"\b{_HEDGE}\W*(?:the |my )?(?:final )?\Z", re.IGNORECASE)


class Extracted(NamedTuple):
    """The answers that a response gives as final. If there are none, `reason` says why."""

    answers: tuple[str, ...] = ()
    reason: str = ""
    restated: str = ""  # What follows a marker after the last box. It may be an answer, or mere talk.


def extract(response: str) -> Extracted:
    r"""Takes every `\boxed{}`; else what follows the last `####`, `A:` or "answer is"; else a lone line.

    Only text after the last `</think>` counts. An answer with "or" or "maybe" beside it is hedged. So are
    boxes that differ, which is for the caller to tell.
    """
    text = response.rpartition("</think>")[2].strip()
    if "<think>" in text:
        return Extracted(reason="unfinished_thought")
    if _BOX.search(text):
        return _boxed(text)
    if _MARKER.search(text):
        return _marked(text)
    return Extracted(reason="no_answer") if "\n" in text else _single(text)


def _boxed(text: str) -> Extracted:
    answers, start, end = [], 0, 0
    while box := _BOX.search(text, end):
        depth, start, end = 1, box.start(), box.end()
        while depth and end < len(text):
            depth += (text[end] == "{") - (text[end] == "}")
            end += 1
        if depth:
            return Extracted(reason="broken_box")
        answers.append(text[box.end() : end - 1].strip())
    later = _marked(text[end:]) if _MARKER.search(text[end:]) else Extracted()
    if _hedged(text, start, end) or later.reason == "hedged":
        return Extracted(reason="hedged")
    return Extracted(tuple(answers), restated="".join(later.answers))


def _marked(text: str) -> Extracted:
    *_, marker = _MARKER.finditer(text)
    opening = _OPENING.match(text, marker.end())
    start = opening.end() if opening else marker.end()
    stop = _SENTENCE_END.search(text, start)
    end = stop.start() if stop else len(text)
    return Extracted(reason="hedged") if _hedged(text, marker.start(), end) else _single(text[start:end])


def _hedged(text: str, start: int, end: int) -> bool:
    return bool(_HEDGE_BEFORE.search(text, max(start - 40, 0), start) or _HEDGE_AFTER.match(text, end))


def _single(text: str) -> Extracted:
    answer = text.lstrip("*").rstrip("*. \t").removesuffix("\\]").strip()
    return Extracted((answer,)) if answer else Extracted(reason="no_answer")
