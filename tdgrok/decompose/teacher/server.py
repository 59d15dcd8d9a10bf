"""A chat model on an OpenAI-compatible server. Only this file knows the `openai` library."""

import collections
import contextlib
import dataclasses
import json
import re
import ssl
import threading
import time
from collections.abc import Mapping
from typing import Any

import httpx2
import openai

from tdgrok.config import POLICY, TeacherConfig
from tdgrok.decompose.proposal import Unavailable
from tdgrok.decompose.teacher import protocol
from tdgrok.decompose.teacher.address import Address
from tdgrok.decompose.teacher.chat import (
    CLOSED,
    PROBE,
    Messages,
    ModelId,
    Reply,
    Schema,
    Stats,
    user_message,
)
from tdgrok.decompose.teacher.protocol import Fault
from tdgrok.errors import UserError, suggest

_CHECK_SECONDS, _CONNECT_SECONDS = 20.0, 10.0
_PROBE_TOKENS = 16  # The lowest limit that some hosts take.
_NAMES_SHOWN = 12
_HEADERS = {"host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"}


class ChatServer:
    """A chat model over HTTP. Thread-safe.

    The constructor sends nothing, and raises UserError for a bad Address. `identify` and `complete` raise
    Unavailable if they may succeed later.
    """

    def __init__(self, config: TeacherConfig, stats: Stats) -> None:
        self._config, self._address, self._stats = config, Address(config), stats
        self._model, self._server = "" if config.model == POLICY else config.model, self._address.url
        self._unsupported: set[str] = set()
        self._crashes = collections.Counter[int]()  # By seed.
        self._closed = threading.Event()
        self._connection = Connection(self._address, self._closed, config.seconds, config.retries, stats)

    def check(self, *, lenient: bool) -> None:
        """Sends a trial request of a few tokens. Raises UserError for a wrong URL, key or model name.

        The list of models would not do: it may lack a valid name, and is served to an account with no credit.
        """
        connection = Connection(self._address, self._closed, _CHECK_SECONDS)
        reached = False
        try:
            listed, reached = self._listed(connection), True
            self._model = self._model or self._only(listed)
            self._probe(connection, listed)
        except Fault as fault:
            if not (lenient or reached) and fault.kind in ("unreachable", "timeout"):
                raise UserError(f"{fault}; start the server, or correct teacher.url") from None
            self._stats.fault(fault.kind, f"{fault}; cached replies are used, and the rest wait for it")

    def identify(self) -> ModelId:
        try:
            self._model = self._model or self._only(self._listed(self._connection))
        except (Fault, UserError) as error:
            raise Unavailable(str(error)) from None
        return ModelId(self._server, self._model)

    def complete(self, messages: Messages, schema: Schema | None, seed: int) -> Reply:
        """Asks for one reply, held to the JSON schema if the server can do that. It pays for one at most."""
        fresh_seed = seed + self._crashes[seed]
        try:
            return self._complete(self._connection, self._config, messages, schema, fresh_seed)
        except Fault as fault:
            if fault.kind == "too_long":
                return Reply("too_long", detail=str(fault))
            if fault.kind == "filtered":
                return Reply("filtered", detail=str(fault))
            # A firewall answers 403 to one prompt as a host does to a wrong key.
            if fault.kind == "refused" or (fault.kind == "key" and fault.status == 403):
                return Reply("refused", detail=str(fault))
            if fault.status == 500:  # llama.cpp answers so to one particular sample, each time.
                self._crashes[seed] += 1
            if not fault.transient:
                self._stats.fault(fault.kind, f"{fault}; it will be asked again")
            raise Unavailable(str(fault)) from None

    def close(self) -> None:
        self._closed.set()

    def _complete(
        self,
        connection: "Connection",
        config: TeacherConfig,
        messages: Messages,
        schema: Schema | None,
        seed: int,
    ) -> Reply:
        """One completion. While the server refuses, optional fields are dropped, and they stay dropped."""
        without = set(self._unsupported)
        while True:
            body = protocol.request_body(messages, schema, seed, config, without)
            body |= {"model": self._model, **self._address.extra}
            try:
                data = connection.call("/chat/completions", body)
                break
            except Fault as fault:
                if not (feature := protocol.unsupported(body, fault)):
                    raise
                without.add(feature)
        reply = protocol.read_reply(data, messages, self._address)
        if reply.outcome == "empty" and "response_format" in body:
            # Some servers hold the thinking to the format, and so leave nothing for the reply.
            without |= {"json_schema", "json_object"}
            self._stats.warn("format", f"{reply.detail} when held to JSON; it is now asked without that")
        self._unsupported |= without - {"limit"}  # Whether the limit fits depends on the prompt.
        return reply

    def _listed(self, connection: "Connection") -> list[str]:
        """The names of the server's models. Not every host has the list, and not every key may read it."""
        try:
            data = connection.call("/models")
        except Fault as fault:
            busy = fault.kind in ("rate_limit", "server_error")
            if fault.kind in ("unreachable", "timeout") or (busy and not self._model):
                raise
            if fault.kind in ("key", "no_credit") and not self._model:
                raise UserError(self._mistake(fault, [])) from None
            return []
        entries = data.get("data") if isinstance(data, dict) else data
        names = [x.get("id") for x in entries if isinstance(x, dict)] if isinstance(entries, list) else []
        return sorted({name for name in names if isinstance(name, str)})

    def _only(self, listed: list[str]) -> str:
        """The name of the server's one model, for when `teacher.model` is empty."""
        if len(listed) == 1:
            return listed[0]
        if listed:
            raise UserError(self._wrong_model("has several models, and none is named", listed))
        advice = f"set teacher.model, or {self._url_advice()}"
        raise UserError(f"the teacher at {self._address.url} lists no models; {advice}")

    def _probe(self, connection: "Connection", listed: list[str]) -> None:
        """Sends the trial request. Raises UserError for a user's mistake, and Fault for a transient one."""
        try:
            try:
                brief = dataclasses.replace(self._config, max_tokens=_PROBE_TOKENS)
                self._complete(connection, brief, user_message(PROBE), None, 0)
            except Fault as fault:
                if fault.kind != "refused":
                    raise
                # The low limit may be what it refuses, as with a budget for thinking in `teacher.extra`.
                self._complete(connection, self._config, user_message(PROBE), None, 0)
        except Fault as fault:
            if fault.transient and fault.kind != "not_a_reply":
                raise
            raise UserError(self._mistake(fault, listed)) from None
        if len(listed) == 1 and listed[0] not in self._model and self._model not in listed[0]:
            # llama.cpp answers to any name, so the name does not tell its models apart.
            self._server = f"{self._address.url} {listed[0]}"
            self._stats.warn(
                "model",
                f"the teacher at {self._address.url} answers to {self._model}, but lists only "
                f"{self._address.quote(listed[0])}; check that this is the model you mean",
            )

    def _mistake(self, fault: Fault, listed: list[str]) -> str:
        """The message for a failed trial request, with the key that is most likely wrong."""
        about_model = re.search(r"model|deployment", fault.said, re.IGNORECASE)
        if fault.kind == "key":
            return str(fault)
        if fault.kind == "no_credit":
            return f"{fault}; add credit, or set another teacher.url"
        if fault.kind == "refused" and any(name in fault.said for name in self._address.extra):
            return f"{fault}; check teacher.extra"
        if listed and self._model not in listed and (about_model or fault.kind == "not_found"):
            return self._wrong_model(f"has no model {self._model!r}", listed)
        if fault.kind in ("not_found", "not_a_reply") and not (listed or about_model):
            return f"{fault}; {self._url_advice()}"
        also = ", and teacher.extra" * bool(self._address.extra)
        return f"{fault}; check that teacher.model names a chat model{also}"

    def _wrong_model(self, wrong: str, listed: list[str]) -> str:
        # A name often lacks its owner, its folder or its capitals.
        alike = [name for name in listed if self._model and self._model.casefold() in name.casefold()]
        hint = f"did you mean {min(alike, key=len)}?" if alike else suggest(self._model, listed)
        if hint.startswith("choose") and len(listed) > _NAMES_SHOWN:
            hint = f"{suggest(self._model, listed[:_NAMES_SHOWN])} and {len(listed) - _NAMES_SHOWN} more"
        return f"teacher.model: the teacher at {self._address.url} {wrong}; {' '.join(hint.split())}"

    def _url_advice(self) -> str:
        usual = self._address.url.endswith("/v1")
        return "check teacher.url" if usual else "check teacher.url, which most often ends in /v1"


class Connection(httpx2.Client):
    """The HTTP client under an `openai` client, which does the retries and the pauses between them.

    `openai` retries by status alone, but some hosts send errors as 200, or "no credit" as 429. So `send`
    classifies each response, and hands `openai` the status that leads to the right choice.

    Args:
      closed: Once it is set, a try raises Unavailable.
      seconds: The limit on the whole of each try.
      stats: Counts each try, if given.
    """

    def __init__(
        self,
        address: Address,
        closed: threading.Event,
        seconds: float,
        retries: int = 0,
        stats: Stats | None = None,
    ) -> None:
        super().__init__(
            trust_env=not address.local,
            # With no idle sockets there is nothing to close, which another thread may be reading.
            limits=httpx2.Limits(max_keepalive_connections=0),
            # Certificates are slow to load, and plain HTTP needs none. The empty context trusts nobody.
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if address.url.startswith("http:") else True,
        )
        self._address, self._closed, self._seconds, self._stats = address, closed, seconds, stats
        self._openai = openai.OpenAI(
            base_url=address.url,
            api_key="-",  # Or it would find a key of its own.
            max_retries=retries,
            timeout=httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS)),
            http_client=self,
        )

    def call(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """Posts the body, if there is one. Returns the JSON of a successful response, or raises a Fault."""
        try:
            if body is None:
                return json.loads(self._openai.get(path, cast_to=bytes))
            return json.loads(self._openai.post(path, cast_to=bytes, body=body))
        except openai.APIStatusError as error:
            fault = error.response.extensions["fault"]
        raise fault  # Out here it has no context, whose text could hold the key.

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """One try. A fault becomes 503 if it is worth another and else 400, whatever status it came with."""
        teacher, headers = f"the teacher at {self._address.url}", {}
        try:
            response, body = self._exchange(request)
            headers = {name: x for name, x in response.headers.items() if name.startswith("retry-after")}
            completion = request.method == "POST"
            fault = protocol.read_fault(response.status_code, body, self._address, completion=completion)
        except httpx2.ReadTimeout:
            fault = Fault("timeout", f"{teacher} gave no reply in {self._seconds:g} s")
        except httpx2.RequestError as error:
            why = self._address.quote(str(error) or type(error).__name__)
            fault = Fault("unreachable", f"{teacher} cannot be reached ({why})")
        if not fault:
            return httpx2.Response(200, content=body, request=request)
        if self._stats and fault.transient and not self._closed.is_set():
            self._stats.fault(fault.kind, f"{fault}; it will be asked again")
        status = 503 if fault.transient else 400
        return httpx2.Response(status, headers=headers, request=request, extensions={"fault": fault})

    def _exchange(self, request: httpx2.Request) -> tuple[httpx2.Response, bytes]:
        if self._closed.is_set():
            raise Unavailable(CLOSED)
        if self._stats and request.method == "POST":
            self._stats.count("requests")
        # Headers that come from OPENAI_* variables are meant for another host.
        for name in set(request.headers) - _HEADERS:
            del request.headers[name]
        if self._address.key:
            request.headers["authorization"] = f"Bearer {self._address.key}"
        deadline, chunks = time.monotonic() + self._seconds, []
        # A redirect could take the key elsewhere.
        with contextlib.closing(super().send(request, stream=True, follow_redirects=False)) as response:
            for chunk in response.iter_bytes():
                # The library's own limit is on each read, which a server that trickles never reaches.
                if time.monotonic() > deadline or self._closed.is_set():
                    raise httpx2.ReadTimeout("")
                chunks.append(chunk)
        return response, b"".join(chunks)
