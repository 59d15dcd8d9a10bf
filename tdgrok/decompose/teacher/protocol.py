"""The chat-completions protocol as servers speak it: a request's body, and what a response means."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from tdgrok.config import TeacherConfig
from tdgrok.decompose.teacher.address import Address
from tdgrok.decompose.teacher.chat import Messages, Outcome, Reply, Schema, after_thought, estimate_tokens

# By `finish_reason`. Any other, or none, means that the server gave the reply up.
_OUTCOMES: dict[Outcome, str] = {
    "stop": r"^(stop|eos|eos_token|end_turn|stop_sequence)$",
    "cut_off": r"length|max_(output_)?tokens|context_window",
    "filtered": r"filter|safety|recitation|sensitive|refusal|prohibited|blocklist|guardrail",
}

_FORMAT = re.compile(r"response[_ ]format|json[_ ](schema|object|mode)|grammar|guided|structured", re.I)
_TOO_LONG = re.compile(
    r"context[ _-]?(length|size|window|limit)|maximum (model|context) len|max_model_len|too many tokens"
    r"|(prompt|input) is too long|input token count"
    r"|max_(new_|completion_)?tokens.{0,60}(too large|must be (<|less))",
    re.IGNORECASE,
)
_FILTERED = re.compile(
    r"content[ _](filter|policy|management|exists risk)|usage (polic|guideline)|moderation"
    r"|inappropriate content",
    re.IGNORECASE,
)
# "Billing" alone is no sign, as the message of a rate limit often points there too.
_NO_CREDIT = re.compile(
    r"insufficient[ _](\w+[ _])?(quota|balance|credit|funds)|credit balance|(out of|no|enough) credits?\b"
    r"|arrearage|spending limit|billing[ _]hard[ _]limit"
    r"|\A(?!.*(resource_exhausted|retry|rate.limit)).*exceeded your current quota",
    re.IGNORECASE | re.DOTALL,
)
_BAD_KEY = re.compile(r"valid api[ _]key|api[ _]key (is )?(not |in)valid", re.IGNORECASE)


class Fault(Exception):
    """A request that got no completion. Its message is safe to show.

    Attributes:
      kind: A snake_case name.
      status: That of the response, or 0 if there was none.
      said: The response's body, without the key.
    """

    def __init__(self, kind: str, message: str, status: int = 0, said: str = "") -> None:
        super().__init__(message)
        self.kind, self.status, self.said = kind, status, said

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed in a moment."""
        return self.kind in ("unreachable", "timeout", "rate_limit", "server_error", "not_a_reply")


def request_body(
    messages: Messages, schema: Schema | None, seed: int, config: TeacherConfig, without: Collection[str]
) -> dict[str, Any]:
    """The fields of a request that tdgrok chooses, `without` some features that `unsupported` has named."""
    fields: dict[str, Any] = {"messages": messages, "temperature": config.temperature, "seed": seed}
    fields = {name: value for name, value in fields.items() if name not in without}
    if "limit" not in without:
        fields["max_completion_tokens" if "max_tokens" in without else "max_tokens"] = config.max_tokens
    if schema and "json_schema" not in without:
        named = {"name": "subproblems", "strict": True, "schema": schema}
        fields["response_format"] = {"type": "json_schema", "json_schema": named}
    elif schema and "json_object" not in without:
        fields["response_format"] = {"type": "json_object"}
    return fields


def unsupported(sent: Mapping[str, Any], fault: Fault) -> str | None:
    """The optional feature to drop from a request that was refused. None if dropping one would not help."""
    form = sent.get("response_format", {}).get("type")
    if fault.kind == "too_long":
        # vLLM refuses a limit that would not fit. With none it stops at the end of the context.
        return "limit" if sent.keys() & {"max_tokens", "max_completion_tokens"} else None
    # A server may quote the whole request, so the format goes first if it is named at all.
    if form and fault.kind in ("refused", "server_error") and _FORMAT.search(fault.said):
        return form
    named = (name for name in ("max_tokens", "temperature", "seed") if name in sent and name in fault.said)
    return next(named, form) if fault.kind == "refused" else None


def read_reply(data: Mapping[str, Any], messages: Messages, address: Address) -> Reply:
    """The reply in a completion. Thinking is no part of it, in whichever field it comes."""
    choice = _object(data["choices"][0] if isinstance(data["choices"], list) and data["choices"] else None)
    message, reason = _object(choice.get("message")), str(choice.get("finish_reason"))
    text = after_thought(_text(message.get("content")))
    known = [x for x, words in _OUTCOMES.items() if re.search(words, reason.lower())]
    outcome: Outcome = known[0] if known else "aborted"
    if message.get("refusal"):
        outcome = "filtered"
    elif choice.get("error"):
        outcome = "aborted"
    elif outcome == "stop" and text is None:
        outcome = "cut_off"
    elif not choice or (outcome == "stop" and not text):
        outcome = "empty"
    tokens = _usage(data.get("usage")) or estimate_tokens(json.dumps([messages, message]))
    if outcome == "stop" and text:
        return Reply(outcome, address.redact(text).encode(errors="replace").decode(), tokens)
    did = "gave an empty reply" if outcome == "empty" else f"ended a reply with {address.quote(reason)}"
    return Reply(outcome, "", tokens, f"the teacher at {address.url} {did}")


def read_fault(status: int, body: bytes, address: Address, *, completion: bool) -> Fault | None:
    """The Fault in a response. None if it is sound JSON, which must be a completion if `completion`."""
    teacher, text = f"the teacher at {address.url}", body.decode(errors="replace")
    try:
        data = json.loads(body)
    except (ValueError, RecursionError):
        if status < 300:
            return Fault("not_a_reply", f"{teacher} answered with something other than JSON", status)
        data = "" if text.lstrip().startswith("<") else text
    fields = _object(data)
    if status < 300 and (fields.get("choices") or not fields.get("error")):
        if completion and "choices" not in fields:
            return Fault("not_a_reply", f"{teacher} answered with no completion", status)
        return None
    if status < 300:  # A gateway that has sent its status already gives the true one in the body.
        code = str(_object(fields["error"]).get("code"))
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else status
    said = address.redact(text)[:4000]
    kind = _kind(status, said)
    if kind == "key":  # Its words are left out, as some hosts quote a part of the key.
        what = "refuses the key in" if address.key else "needs a key; put it in"
        return Fault(kind, f"{teacher} {what} {address.variable}", status)
    data = data[0] if isinstance(data, list) and data else data
    for name in ("error", "detail", "message"):
        data = _object(data).get(name, data)
    did = "has no credit: it answered" if kind == "no_credit" else "answered"
    words = address.quote(str(data))
    return Fault(kind, f"{teacher} {did} {status}" + f" ({words})" * bool(words), status, said)


def _kind(status: int, said: str) -> str:
    if status == 402 or (status != 401 and _NO_CREDIT.search(said)):
        return "no_credit"
    if status == 429:
        return "rate_limit"
    if status == 413 or (status in (200, 400, 422, 500) and _TOO_LONG.search(said)):
        return "too_long"
    if status in (200, 400, 403, 422, 451) and _FILTERED.search(said):
        return "filtered"
    if status < 300 or status >= 500 or status in (408, 409, 425):
        return "server_error"
    if status in (401, 403) or _BAD_KEY.search(said):
        return "key"
    return "not_found" if status in (404, 405) or status < 400 else "refused"


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(
            _text(part.get("text")) for part in map(_object, content) if part.get("type") == "text"
        )
    return content if isinstance(content, str) else ""


def _usage(usage: Any) -> int:
    def count(name: str) -> int:
        value = _object(usage).get(name)
        return value if isinstance(value, int) and value > 0 else 0

    return max(count("total_tokens"), count("prompt_tokens") + count("completion_tokens"))
