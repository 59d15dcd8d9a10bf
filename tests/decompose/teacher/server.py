"""A scripted OpenAI-compatible server on loopback, for tests and benchmarks.

def script(request):
    if request.decomposing:
        return subproblems({"question": "What is 6 * 7?", "answer": "42", "solution": "It is 42."})
    return boxed(42) if "6 * 7" in request.problem else Fault(503)

with Server(script, delay=0.1) as server:
    config = TeacherConfig(url=server.url, cache=str(tmp_path / "cache"))
"""

import contextlib
import dataclasses
import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import sleep

from tdgrok.decompose.teacher.chat import PROBE
from tdgrok.decompose.teacher.review import TRIAL_PARENT, TRIAL_REVIEW


@dataclasses.dataclass
class Request:
    """A request for a chat completion. The names of its headers are in lower case."""

    body: dict
    headers: dict

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]

    @property
    def decomposing(self):
        """Whether it asks for subproblems, and not for a solution."""
        return '"subproblems"' in self.prompt

    @property
    def problem(self):
        """The question and its options, as the stock prompts show them."""
        return self.tagged("problem")[0]

    def tagged(self, tag):
        """The texts under `problem`, `answer`, `solution` or `failed-attempt`."""
        mark = re.search(r"<problem-(\w+)>", self.prompt)[1]
        return re.findall(rf"<{tag}-{mark}>\n(.*?)\n</{tag}-{mark}>", self.prompt, re.DOTALL)


@dataclasses.dataclass
class Reply:
    """A completion. A script may return a plain string for one. With `tokens=None` it has no usage."""

    content: object
    finish_reason: str = "stop"
    tokens: int | None = 100
    fields: dict = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Fault:
    """An HTTP error. With `raw`, the message is the whole body."""

    status: int
    message: str = "scripted fault"
    headers: dict = dataclasses.field(default_factory=dict)
    raw: bool = False


HANG = object()  # No answer until the server stops.
DROP = object()  # The connection is closed with no answer.
TRICKLE = object()  # Blank lines, for as long as the client listens.


def subproblems(*entries):
    """A reply that lists these: question, answer, solution, perhaps kind, distractors, unit, tolerance."""
    return json.dumps({"analysis": "", "subproblems": list(entries)})


def reviewed(*verdicts, disputed=False):
    reviews = [{"check": "", "verdict": verdict} for verdict in verdicts]
    return json.dumps({"reviews": reviews, "problem_answer_is_wrong": disputed})


def in_turn(*answers):
    """A script that gives these, one after another."""
    remaining = iter(answers)
    return lambda request: next(remaining)


def boxed(answer):
    return f"So the answer is \\boxed{{{answer}}}."


class Server:
    """Calls `script(request)` on a thread for each request, after `delay` seconds.

    As llama.cpp does, it lists its models to anyone, and asks for the key (if it has one) before all else.
    With `models=None` it has no list. `port` starts it again where it was. The client's trial request goes
    to `probe`, and not to the script. So do reviews to `review`, and the trial review to `trial`. By default
    all is found sound, and the trial is passed.

    Attributes:
      url: For `teacher.url`. Nothing listens there once the server has stopped.
      requests: Those that reached the script.
      probes: Those that reached `probe`.
      most_at_once: The most requests that were in flight together.
    """

    def __init__(
        self, script, delay=0.0, *, models=("scripted",), key="", port=0, probe=None, review=None, trial=None
    ):
        self.review = review or (lambda request: reviewed(*["sound"] * len(request.tagged("subproblem"))))
        self.trial = trial or (lambda request: reviewed(*TRIAL_REVIEW.verdicts))
        self.probe, self.probes = probe or (lambda request: Reply("OK", tokens=5)), []
        self.script, self.delay, self.models, self.key = script, delay, models, key
        self.requests, self.most_at_once = [], 0
        self._at_once, self._lock, self._stopped = 0, threading.Lock(), threading.Event()
        self._http = _Http(("127.0.0.1", port), _Handler)
        self._http.answer = self._answer
        self.port = self._http.server_port
        self.url = f"http://127.0.0.1:{self.port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._http.shutdown()
        self._http.server_close()

    def _answer(self, path, body, headers):
        if path == "/v1/models" and self.models is not None:
            return Fault(200, json.dumps({"data": [{"id": name} for name in self.models]}), raw=True)
        if path != "/v1/chat/completions":
            return Fault(404, "Not Found")
        if self.key and headers.get("authorization") != f"Bearer {self.key}":
            return Fault(401, f"Incorrect key: {headers.get('authorization')}")
        if not body.get("messages"):
            return Fault(400, "'messages' is required")
        request = Request(body, headers)
        if request.prompt == PROBE:
            self.probes.append(request)
            return self.probe(request)
        if '"reviews"' in request.prompt:
            return (self.trial if request.problem == TRIAL_PARENT.question else self.review)(request)
        with self._lock:
            self.requests.append(request)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            answer = DROP if self._stopped.wait(self.delay) else self.script(request)
            return DROP if answer is HANG and self._stopped.wait() else answer
        finally:
            with self._lock:
                self._at_once -= 1


class _Http(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        with contextlib.suppress(json.JSONDecodeError):  # A client that is closed may stop in mid-request.
            sent = json.loads(sent or "{}")
        answer = self.server.answer(self.path, sent, headers) if isinstance(sent, dict) else DROP
        if answer is DROP:
            return
        if answer is TRICKLE:
            self.send_response(200)
            self.end_headers()
            while self.wfile.write(b"\n"):
                sleep(0.01)
        elif isinstance(answer, Fault):
            text = answer.message if answer.raw else json.dumps({"error": {"message": answer.message}})
            self._send(answer.status, text, answer.headers)
        else:
            self._send(200, _completion(answer if isinstance(answer, Reply) else Reply(answer)), {})

    do_GET = do_POST

    def _send(self, status, text, headers):
        data = text.encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def _completion(reply):
    message = {"role": "assistant", "content": reply.content, **reply.fields}
    usage = {} if reply.tokens is None else {"usage": {"total_tokens": reply.tokens}}
    return json.dumps({"choices": [{"message": message, "finish_reason": reply.finish_reason}], **usage})
