"""Finds the reply to a request in the cache or the ledger, and keeps new ones there."""

import abc
import json
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from tdgrok.config import TeacherConfig
from tdgrok.decompose.teacher.address import extra_fields
from tdgrok.decompose.teacher.cache import Cache, Ledger, digest
from tdgrok.decompose.teacher.chat import ModelId, Reply, Schema, Stats

T = TypeVar("T")


class Request(NamedTuple):
    """A prompt, and which of its independent replies is wanted.

    Attributes:
      readable: Whether a finished reply has what was asked for. No other is cached.
      schema: The JSON schema that the reply should fit.
      bare: The prompt without the policy's failures. Version 1 of the cache used that in its key.
      takes_old: Whether a reply that another workdir cached under version 1 may be used.
      brief: Whether a few lines are enough.
    """

    prompt: str
    number: int
    readable: Callable[[str], bool]
    schema: Schema | None = None
    bare: str = ""
    takes_old: bool = True
    brief: bool = False


class Client(abc.ABC):
    """Buys replies from a model, unless the cache or the ledger already has them. Thread-safe.

    The cache has the usable replies, under a hash of the request and of the model's server and name. The
    ledger has what came of this workdir's requests, under a hash of the request alone. So a resume pays for
    nothing twice, even if the server has moved, and a failure is never passed on to another workdir.
    """

    def __init__(self, config: TeacherConfig, ledger: Path, stats: Stats) -> None:
        self._config, self._stats, self._extra = config, stats, extra_fields(config)
        self._cache, self.ledger = Cache(config.cache, stats), Ledger(ledger, stats)
        self._turns: dict[str, threading.Lock] = {}  # By a request's hash.

    def ask(self, request: Request) -> Reply:
        """The reply to a request. Raises Unavailable if the model is at fault, and not the request."""
        return self._unless_closed(self._ask, request)

    def replies(self, requests: Sequence[Request]) -> Iterator[Reply]:
        """The replies to these requests, stored ones first. The rest are sent only when reached."""
        unknown = []
        for request in requests:
            if reply := self._unless_closed(self._stored, request):
                yield reply
            else:
                unknown.append(request)
        yield from map(self.ask, unknown)

    def check(self, *, lenient: bool) -> None:
        """Raises UserError if the model cannot be used. If `lenient`, one that is down gets a warning."""

    def close(self) -> None:
        """Gives up the requests in flight."""

    @abc.abstractmethod
    def _identify(self) -> ModelId: ...

    @abc.abstractmethod
    def _buy(self, request: Request) -> Reply:
        """A new reply, which it has passed to `_keep`."""

    def _unless_closed(self, work: Callable[[Request], T], request: Request) -> T:
        """`work(request)`, or Unavailable as soon as the client is closed."""
        return work(request)

    def _is_repeat(self, name: str) -> bool:
        """Whether the request with this hash is only part of some work that is being done again."""
        return False

    def _seed(self, request: Request) -> int:
        return int(self._hash(request)[:7], 16)

    def _hash(self, request: Request) -> str:
        """A hash of all in a request that shapes its reply. Fall-backs for one server are no part of it."""
        extra, temperature = json.dumps(self._extra, sort_keys=True), float(self._config.temperature)
        return digest(request.prompt, request.number, request.schema, temperature, extra)

    def _ask(self, request: Request) -> Reply:
        """The stored reply, or a new one. Equal requests take turns, so that only the first is sent."""
        with self._turns.setdefault(self._hash(request), threading.Lock()):
            return self._stored(request) or self._buy(request)

    def _stored(self, request: Request) -> Reply | None:
        """What came of this request in this workdir, or else a cached reply. None if it must be sent."""
        name = self._hash(request)
        row, limit = self.ledger.last(name), self._config.max_tokens
        if "failed" in row and row.get("max_tokens", limit) == limit:
            reply: Reply | None = Reply(row["failed"])
        else:
            reply = self._cached(str(row.get("reply", "")), request) or self._shared(request, name)
        if reply and not self._is_repeat(name):
            self._stats.count("cached")
        return reply

    def _shared(self, request: Request, name: str) -> Reply | None:
        """A cached reply that the ledger does not point to yet. It is recorded there, at no cost."""
        model = self._identify()
        prompt, temperature = request.bare or request.prompt, float(self._config.temperature)
        old_key = digest(model.name, prompt, request.number, request.schema, temperature)
        old = None if self._extra else self._cached(old_key, request)
        if old and self.ledger.last(old_key):  # This workdir had it under version 1.
            return old
        reply = self._cached(key := digest(model, name), request)
        if old and not reply and request.takes_old and self._cache.owns_version_1(model):
            reply, key = old, old_key
        if reply and self.ledger.last(name).get("reply") != key:
            self.ledger.record(name, 0, cached=reply.tokens, reply=key)
        return reply

    def _cached(self, key: str, request: Request) -> Reply | None:
        reply = self._cache.get(key)
        return reply if reply and request.readable(reply.text) else None

    def _keep(self, request: Request, reply: Reply, settled: bool = True) -> Reply:
        """Records a new reply's cost and outcome, and caches it if it is usable.

        Args:
          settled: Whether a failure is final, so that this workdir does not ask again.
        """
        name, model = self._hash(request), self._identify()
        if reply.outcome == "stop" and not request.readable(reply.text):
            reply = Reply("unreadable", tokens=reply.tokens)
        if reply.outcome == "stop":
            # Another process may have cached its own reply meanwhile. Then all use that one.
            if not (first := self._cached(key := digest(model, name), request)):
                self._cache.put(key, model, reply)
            self.ledger.record(name, reply.tokens, reply=key)
            return first or reply
        self._stats.count("faults")
        if not (request.brief and reply.outcome == "unreadable"):  # A small model is expected to miss often.
            self._stats.warn(reply.outcome, self._warning(reply))
        if reply.tokens:
            failed = {"failed": reply.outcome} if settled else {}
            limit = {"max_tokens": self._config.max_tokens} if reply.outcome == "cut_off" else {}
            self.ledger.record(name, reply.tokens, **failed, **limit)
        return reply

    def _warning(self, reply: Reply) -> str:
        if reply.outcome == "unreadable":
            return "a reply of the teacher cannot be read, as it has no list, review or boxed answer"
        if reply.outcome == "cut_off" and self._config.embedded and reply.detail:
            return f"{reply.detail}; such replies are dropped"
        if reply.outcome == "cut_off":
            return (
                "a reply of the teacher was cut off; if many are, raise teacher.max_tokens "
                f"(now {self._config.max_tokens}), within the model's context"
            )
        passed = reply.outcome in ("filtered", "too_long")
        return f"{reply.detail}; {'such problems are passed over' if passed else 'it is asked again'}"
