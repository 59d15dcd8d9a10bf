"""Runs the decomposers' calls: on daemon threads, or in rounds for a teacher that is embedded.

A ThreadPoolExecutor joins its threads at exit, and so would keep the program open until a teacher replies.
"""

import collections
import concurrent.futures
import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

Result = TypeVar("Result")

_ROUND = 1024  # The calls that wait together. Their requests fill a pod's batch.


class Waiting(BaseException):
    """A call has queued a request, and must be made again once that is served. It is no error."""


class Rounds:
    """Makes calls on the thread that owns the devices, in rounds, so that their requests are served together.

    In a round each call runs until it returns or raises Waiting. `serve` then generates all the replies that
    are wanted, and the next round makes the waiting calls again, from their start. They find their earlier
    replies stored, and so get further. No clock decides what is in a batch.

    Args:
      room: How many calls a round may advance. The oldest go first, so that a budget buys whole splits.
    """

    def __init__(self, serve: Callable[[], None], room: Callable[[], float] = lambda: _ROUND) -> None:
        self._serve, self._room, self._calls = serve, room, collections.deque[Any]()

    def submit(self, function: Callable[..., Result], *args: Any) -> Future[Result]:
        self._calls.append((future := Future[Result](), function, args))
        return future

    def work(self, enough: Callable[[], bool] = lambda: False) -> None:
        """Takes rounds until `enough()`, or until all calls are done."""
        while self._calls and not enough():
            waiting: list[Any] = []
            while self._calls and len(waiting) < min(max(self._room(), 1), _ROUND):
                future, function, args = call = self._calls.popleft()
                try:
                    if not future.cancelled():
                        future.set_result(function(*args))
                except Waiting:
                    waiting.append(call)
                except Exception as error:
                    future.set_exception(error)
            self._calls.extendleft(reversed(waiting))
            if waiting:
                self._serve()

    def close(self) -> None:
        self._calls.clear()


class Background:
    """A pool that runs at most `threads` calls at a time, in the order in which they were submitted."""

    def __init__(self, threads: int) -> None:
        self._threads, self._started, self._closed = threads, 0, False
        self._calls: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def submit(self, function: Callable[..., Result], *args: Any) -> Future[Result]:
        future: Future[Result] = Future()
        self._calls.put((future, function, args))
        if self._started < self._threads:
            self._started += 1
            threading.Thread(target=self._work, name="tdgrok-background", daemon=True).start()
        return future

    def work(self, enough: Callable[[], bool] = lambda: False) -> None:
        """Does nothing, since the threads work by themselves."""

    def close(self) -> None:
        """Drops the calls that have not begun."""
        self._closed = True
        for _ in range(self._started):
            self._calls.put(None)

    def _work(self) -> None:
        while (call := self._calls.get()) and not self._closed:
            _run(*call)


def background(function: Callable[..., Result], *args: Any) -> Future[Result]:
    """Starts one call on a thread of its own."""
    future: Future[Result] = Future()
    threading.Thread(
        target=_run, args=(future, function, args), name="tdgrok-background", daemon=True
    ).start()
    return future


def side_by_side(function: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
    """`function` of each item, with a thread for each. If any raises, it does so once all have ended."""
    futures = [background(function, item) for item in items]
    concurrent.futures.wait(futures)
    return [future.result() for future in futures]


def _run(future: Future[Result], function: Callable[..., Result], args: tuple[Any, ...]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)
