"""The forest's two files: the log that it is rebuilt from, and the view that people read."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tdgrok import jsonl
from tdgrok.errors import UserError
from tdgrok.tree.forest import Entry, Forest

VERSION = 1


def append_log(forest: Forest, path: Path) -> None:
    """Moves the forest's unwritten entries to the end of its log."""
    if forest.unwritten:
        jsonl.append(path, forest.unwritten)
        forest.unwritten = []


def rewrite_log(forest: Forest, path: Path) -> None:
    """Replaces the log with that of a forest which has written none of its entries yet."""
    jsonl.write(path, [{"version": VERSION}, *forest.unwritten])
    forest.unwritten = []


def read_log(path: Path) -> list[Entry]:
    """The log's entries."""
    header, *entries = jsonl.read(path) or [{"version": VERSION}]
    if header.get("version") != VERSION:
        raise UserError(f"{path}: has format version {header.get('version')}, not {VERSION}; upgrade tdgrok")
    return entries


def write_view(forest: Forest, path: Path) -> None:
    """Writes `forest.jsonl`: a row for each node."""
    jsonl.write(path, _rows(forest))


def _rows(forest: Forest) -> Iterator[dict[str, Any]]:
    totals = forest.counts[["depth", "successes", "attempts"]].tolist()
    for problem, parents, (depth, successes, attempts) in zip(
        forest.problems, forest.parents, totals, strict=True
    ):
        yield {
            "id": problem.id,
            "parents": [forest.problems[parent].id for parent in parents],
            "depth": depth,
            "question": problem.question,
            **({"options": problem.options} if problem.options else {}),
            "answer": problem.answer,
            "kind": problem.kind,
            "successes": successes,
            "attempts": attempts,
            "version": VERSION,
        }
