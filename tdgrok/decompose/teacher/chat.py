"""A teacher's replies, the counts that are kept of them, and the interface of an embedded model."""

import logging
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

_log = logging.getLogger(__name__)

Messages = Sequence[Mapping[str, str]]
Schema = Mapping[str, Any]
# `stop` is a finished reply with some text. `aborted` is the server's fault. `empty` and `refused` may be the
# server's or the prompt's. Only the caller, who knows what it asked for, finds a reply `unreadable`.
Outcome = Literal["stop", "cut_off", "unreadable", "filtered", "too_long", "aborted", "empty", "refused"]

_THOUGHT = re.compile(r"\A.*(</think(ing)?>|\[/THINK\])", re.DOTALL)
_OPEN_THOUGHT = re.compile(r"\s*(<think(ing)?>|\[THINK\])")

CLOSED = "the teacher was closed"

# A request that a working model answers, whatever it makes of the problems.
PROBE = 'Reply with the one word "OK".'


class Reply(NamedTuple):
    """What came of a request.

    Attributes:
      text: What the model said after its thinking, if the outcome is `stop`.
      tokens: Its cost, prompt included.
      detail: What went wrong, in words for the user.
    """

    outcome: Outcome
    text: str = ""
    tokens: int = 0
    detail: str = ""


class ModelId(NamedTuple):
    """Which model replies. Two servers may give one name to different models."""

    server: str
    name: str


class Ask(NamedTuple):
    """A prompt for a BatchModel. `brief` says that a few lines are enough."""

    prompt: str
    seed: int
    brief: bool


class BatchModel(Protocol):
    """A model in this process, which generates many replies at once. run/embedded.py has it.

    Attributes:
      step: That of its weights, if it is a policy in training.
    """

    step: int | None

    def identify(self) -> ModelId: ...

    def limit(self, brief: bool) -> int:
        """The most tokens of a reply."""

    def complete(self, asks: Sequence[Ask]) -> Iterator[tuple[int, Reply]]:
        """Each reply with its place in `asks`, as it is done."""


class Stats:
    """The counts of requests, cached replies and faults. Each kind of fault warns once. Thread-safe."""

    def __init__(self) -> None:
        self.counts = {"requests": 0, "cached": 0, "faults": 0}
        self._warned: set[str] = set()
        self._lock = threading.Lock()

    def count(self, name: str) -> None:
        with self._lock:
            self.counts[name] += 1

    def fault(self, kind: str, message: str) -> None:
        self.count("faults")
        self.warn(kind, message)

    def warn(self, kind: str, message: str) -> None:
        with self._lock:
            first = kind not in self._warned
            self._warned.add(kind)
        if first:
            _log.warning("%s", message)


def after_thought(text: str) -> str | None:
    """What a model said after its thinking. None if it ended while it thought."""
    said = _THOUGHT.sub("", text).strip()
    return None if _OPEN_THOUGHT.match(said) else said


def user_message(prompt: str) -> Messages:
    return [{"role": "user", "content": prompt}]


def estimate_tokens(text: str) -> int:
    """An estimate of a text's tokens, which is on the high side for English."""
    return len(text.encode(errors="replace")) // 3 + 16
