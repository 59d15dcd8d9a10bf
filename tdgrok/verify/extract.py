"""Finds the final answer that a response commits to."""

import re
from typing import NamedTuple

_BOX = re.compile(r"\\boxed\s*\{")
_MARKER = re.compile(r"####|^A:|\banswer(?: is\b:?|:)", re.IGNORECASE | re.MULTILINE)
_SENTENCE_END = re.compile(r"\n|[.!](?:\s|$)")


class Extracted(NamedTuple):
    """The answers that a response gives as final. If there are none, `reason` says why."""

    answers: tuple[str, ...]
    reason: str = ""


def extract(response: str) -> Extracted:
    r"""Takes every `\boxed{}`; else what follows the last `####`, `A:` or "answer is"; else a lone line.

    Only text after the last `</think>` counts. The caller compares the answers: a response that boxes
    different ones is hedging.
    """
    text = response.rpartition("</think>")[2].strip()
    if "<think>" in text:
        return Extracted((), "unfinished_thought")
    if _BOX.search(text):
        return _boxes(text)
    if markers := list(_MARKER.finditer(text)):
        text = _SENTENCE_END.split(text[markers[-1].end() :].lstrip(" *\n"), maxsplit=1)[0]
    answer = text.strip().strip("*").removesuffix(".").strip()
    return Extracted((answer,)) if answer and "\n" not in answer else Extracted((), "no_answer")


def _boxes(text: str) -> Extracted:
    answers, end = [], 0
    while box := _BOX.search(text, end):
        depth, end = 1, box.end()
        while depth and end < len(text):
            depth += (text[end] == "{") - (text[end] == "}")
            end += 1
        if depth:
            return Extracted((), "broken_box")
        answers.append(text[box.end() : end - 1].strip())
    return Extracted(tuple(answers))
