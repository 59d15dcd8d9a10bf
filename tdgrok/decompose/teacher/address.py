"""Where requests to the teacher go, and what goes with each: its key, and the user's extra fields."""

import json
import os
import re
import urllib.parse
from typing import Any

from tdgrok.config import TeacherConfig
from tdgrok.errors import UserError

_EXAMPLE = "such as http://localhost:8000/v1"
_EXTRA_EXAMPLE = 'such as {"reasoning_effort": "high"}'
_SHORTEST_KEY = 12  # A shorter one, such as vLLM's "EMPTY", is no secret and may be a word.
# The fields that `teacher.extra` may not set, under the advice that each gets.
_RESERVED = {
    "set teacher.model": ("model",),
    "set teacher.temperature": ("temperature",),
    "set teacher.max_tokens": ("max_tokens", "max_completion_tokens", "max_new_tokens", "n_predict"),
    "set teacher.prompts": ("messages", "prompt"),
    "teacher.schema turns the format on and off": (
        *("response_format", "json_schema", "grammar", "structured_outputs"),
        *("guided_json", "guided_regex", "guided_choice", "guided_grammar"),
    ),
    "tdgrok needs one whole reply in text, with a seed of its own": (
        *("n", "seed", "stream", "stream_options", "stop", "echo"),
        *("tools", "tool_choice", "functions", "function_call"),
    ),
}
_SECRET_NAME = re.compile(
    r'"([\w-]*(api[_-]?key|authorization|password|secret|headers|(api|access|auth|hf)[_-]?token)[\w-]*|key|token)":',
    re.IGNORECASE,
)


class Address:
    """The checked URL, key and extra fields of a teacher.

    The constructor raises UserError for a bad one, and quotes neither the key nor a URL that may hold one.

    Attributes:
      url: Safe to show. A URL with credentials is refused, since a run stores its config.
      key: Empty if there is none. It goes in a header, and nowhere else.
      variable: The name of the key's environment variable.
      local: Whether the server is on this machine, where no proxy would find it.
      extra: The fields of `teacher.extra`.
    """

    def __init__(self, config: TeacherConfig) -> None:
        self.variable = config.key_variable
        self.key = os.environ.get(self.variable, "").strip()
        if not re.fullmatch(r"[ -~]*", self.key):
            raise UserError(f"{self.variable} has a line break or a character that no key has; set it again")
        self.url = config.url.strip().rstrip("/").removesuffix("/chat/completions")
        if not self.url:
            raise UserError(
                "the teacher is not set; set teacher.model to a hub model, a folder or policy, or "
                f"teacher.url to an OpenAI-compatible server, {_EXAMPLE}"
            )
        if re.search(r"[@?#]", self.url):
            raise UserError(
                "teacher.url may not have a password or a query, as the config is stored; "
                f"put the key in {self.variable}"
            )
        host = _host(self.url)
        if not host:
            raise UserError(f"teacher.url is not a URL; give one {_EXAMPLE}")
        self.local = bool(re.fullmatch(r"localhost|::1|127(\.\d+){3}|0\.0\.0\.0", host))
        self.extra = extra_fields(config)

    def redact(self, text: str) -> str:
        """The text with the key replaced by "[key]"."""
        return text.replace(self.key, "[key]") if len(self.key) >= _SHORTEST_KEY else text

    def quote(self, text: str) -> str:
        """What a server or a library said, on one short line and without the key."""
        text = text.replace(self.key, "[key]") if self.key else text
        return "".join(filter(str.isprintable, " ".join(text.split())))[:200]


def extra_fields(config: TeacherConfig) -> dict[str, Any]:
    """`teacher.extra` as a dict. Raises UserError if it is invalid, or if it or `key_variable` has a secret.

    Any work that stores its config calls this first, with a teacher or without.
    """
    if not re.fullmatch(r"\w*", config.key_variable):
        raise UserError("teacher.key_variable must be the name of an environment variable, and not the key")
    try:
        fields = json.loads(config.extra.strip() or "{}")
        text = json.dumps(fields, allow_nan=False, ensure_ascii=False)
        text.encode()  # As a request will be.
    except ValueError as error:
        raise UserError(f"teacher.extra is not JSON ({error}); give an object, {_EXTRA_EXAMPLE}") from None
    if not isinstance(fields, dict):
        raise UserError(f"teacher.extra is not a JSON object; give one {_EXTRA_EXAMPLE}")
    if fields and config.embedded:
        raise UserError("teacher.extra is for a server; empty it, or set teacher.url")
    key = os.environ.get(config.key_variable, "").strip()
    if _SECRET_NAME.search(text) or (len(key) >= _SHORTEST_KEY and key in text):
        raise UserError(
            "teacher.extra may not hold a secret, as the config is stored; "
            f"put a key in {config.key_variable}"
        )
    for advice, names in _RESERVED.items():
        if taken := sorted(fields.keys() & names):
            raise UserError(f"teacher.extra may not set {taken[0]}; {advice}")
    return fields


def _host(url: str) -> str | None:
    try:
        parts = urllib.parse.urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.port != 0 and url.isprintable() and " " not in url
        return parts.hostname if sound and (parts.hostname or "").encode("idna") else None
    except ValueError:
        return None
