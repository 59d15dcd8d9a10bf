"""The two clients, which get a new reply within the budget: from a server, or from an embedded model."""

import concurrent.futures
import contextlib
import math
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from tdgrok.config import TeacherConfig
from tdgrok.decompose.background import Waiting, background
from tdgrok.decompose.proposal import OverBudget, Unavailable
from tdgrok.decompose.teacher.cache import digest
from tdgrok.decompose.teacher.chat import (
    CLOSED,
    PROBE,
    Ask,
    BatchModel,
    ModelId,
    Reply,
    Schema,
    Stats,
    estimate_tokens,
    user_message,
)
from tdgrok.decompose.teacher.client import Client, Request

T = TypeVar("T")


class BatchClient(Client):
    """A request for a new reply is queued, and raises Waiting. `serve` then generates all that are queued."""

    def __init__(self, config: TeacherConfig, ledger: Path, stats: Stats, model: BatchModel | None) -> None:
        super().__init__(config, ledger, stats)
        self._model, self._queued, self._dearest = model, dict[str, Request](), 0
        self._too_long: dict[str, Reply] = {}  # They cost nothing, so the ledger does not have them.
        self._seen, self._lock = set[str](), threading.Lock()

    def room(self) -> float:
        """How many splits the budget could finish, if each request cost the most that a queued one can."""
        config = self._config
        split = (2 + config.subproblems * config.solutions) * self._dearest
        return (config.budget - self.ledger.paid) // split if config.budget and split else math.inf

    def serve(self) -> None:
        """Generates the replies that the budget allows, in an order that no timing changes."""
        assert self._model
        requests, most = list[Request](), self.ledger.paid
        for _, request in sorted(self._queued.items()):
            if most < (self._config.budget or math.inf):
                requests.append(request)
                most += self._most(request)
        self._queued, self._dearest = {}, 0
        for place, reply in self._model.complete([Ask(x.prompt, self._seed(x), x.brief) for x in requests]):
            self._stats.count("requests")
            if self._keep(requests[place], reply).outcome == "too_long":
                self._too_long[self._hash(requests[place])] = reply

    def _identify(self) -> ModelId:
        assert self._model
        return self._model.identify()

    def _most(self, request: Request) -> int:
        assert self._model
        return estimate_tokens(request.prompt) + self._model.limit(request.brief)

    def _hash(self, request: Request) -> str:
        """A policy's reply serves only its own step, so a resume that has lost the cache makes it again."""
        step = self._model.step if self._model else None
        return super()._hash(request) if step is None else digest(super()._hash(request), step)

    def _is_repeat(self, name: str) -> bool:
        seen = name in self._seen
        self._seen.add(name)
        return seen

    def _buy(self, request: Request) -> Reply:
        if reply := self._too_long.get(name := self._hash(request)):
            return reply
        _check_budget(self._config, self.ledger.paid)
        with self._lock:
            self._queued[name], self._dearest = request, max(self._dearest, self._most(request))
        self._seen.add(name)
        raise Waiting


class ServerClient(Client):
    """Sends each request from its caller's thread. Raises UserError for a bad URL, key or extra field."""

    def __init__(self, config: TeacherConfig, ledger: Path, stats: Stats) -> None:
        from tdgrok.decompose.teacher.server import ChatServer  # `openai` takes a second to import.

        super().__init__(config, ledger, stats)
        self._model = ChatServer(config, stats)
        self._closed: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self._in_flight: list[int] = []  # The most tokens that each request in flight can cost.
        self._room = threading.Condition()  # It guards that list.

    def check(self, *, lenient: bool) -> None:
        self._model.check(lenient=lenient)

    def close(self) -> None:
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            self._closed.set_result(None)
        self._model.close()

    def _identify(self) -> ModelId:
        return self._model.identify()

    def _unless_closed(self, work: Callable[[Request], T], request: Request) -> T:
        """A read from a socket cannot be interrupted, so the work runs on a thread that may be abandoned."""
        if not self._closed.done():
            job = background(work, request)
            concurrent.futures.wait([job, self._closed], return_when="FIRST_COMPLETED")
            if job.done():
                return job.result()
        raise Unavailable(CLOSED)

    def _buy(self, request: Request) -> Reply:
        """A new reply. An aborted or empty one is asked for again, with another seed.

        If a prompt is still unanswered or refused, a trivial prompt tells whether the server is at fault.
        """
        for tried in range(self._config.retries + 1):
            reply = self._send(request, tried)
            if reply.outcome not in ("aborted", "empty"):
                break
        if reply.outcome in ("empty", "refused") and self._answers_probe():
            # If it fails again so soon after, the prompt is the cause.
            reply = self._send(request, tried + 1, last=True)
            if reply.outcome != "aborted":
                return reply
        if reply.outcome in ("aborted", "empty", "refused"):
            raise Unavailable(reply.detail)
        return reply

    def _answers_probe(self) -> bool:
        with self._slot(PROBE):
            reply = self._complete(PROBE, None, 0)
            if reply.tokens:
                self.ledger.record("probe", reply.tokens)
        return reply.outcome in ("stop", "cut_off")

    def _send(self, request: Request, tried: int, last: bool = False) -> Reply:
        """Sends one try of a request, and keeps what comes of it."""
        self._identify()  # If it fails, nothing has been paid.
        with self._slot(request.prompt):
            reply = self._complete(request.prompt, request.schema, self._seed(request) + tried)
            settled = reply.outcome != "aborted" and (last or reply.outcome != "empty")
            return self._keep(request, reply, settled)

    def _complete(self, prompt: str, schema: Schema | None, seed: int) -> Reply:
        reply = self._model.complete(user_message(prompt), schema, seed)
        if self._closed.done():  # The workdir may be another run's by now.
            raise Unavailable(CLOSED)
        return reply

    @contextlib.contextmanager
    def _slot(self, prompt: str) -> Iterator[None]:
        """Waits until a request may be sent, and holds its place. Raises OverBudget if the budget is spent.

        It waits while `teacher.concurrency` requests are in flight, or while those in flight could spend the
        rest of the budget. So the budget is exceeded by one request at most.
        """
        config, ledger = self._config, self.ledger
        budget, tokens = config.budget or math.inf, estimate_tokens(prompt) + config.max_tokens

        def has_room() -> bool:
            _check_budget(config, ledger.paid)
            return len(self._in_flight) < config.concurrency and ledger.paid + sum(self._in_flight) < budget

        with self._room:
            self._room.wait_for(has_room)
            self._in_flight.append(tokens)
        try:
            yield
        finally:
            with self._room:
                self._in_flight.remove(tokens)
                self._room.notify_all()


def _check_budget(config: TeacherConfig, paid: int) -> None:
    if 0 < config.budget <= paid:
        raise OverBudget(f"the teacher's budget of {config.budget:,} tokens is spent; raise teacher.budget")
