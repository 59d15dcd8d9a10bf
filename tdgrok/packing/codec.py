"""Problems to prompt tokens, and response tokens to text, by a model's tokenizer and chat template."""

import copy
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tdgrok.config import PromptConfig
from tdgrok.errors import UserError, first_line
from tdgrok.problems.choices import posed
from tdgrok.problems.problem import Problem

_PLACE = "@@tdgrok-question@@"


class Codec:
    """A tokenizer with the prompt's frame rendered once. Any thread may call it.

    Args:
      folder: Holds the model's tokenizer files.
      config: What goes around a question.
      end_ids: The end tokens that the model's config names.
      end_tokens: More of them, as text.

    Attributes:
      size: One more than the highest token id.
      end_ids: All tokens that end a response.
    """

    def __init__(
        self, folder: Path, config: PromptConfig, end_ids: Iterable[int] = (), end_tokens: Iterable[str] = ()
    ) -> None:
        tokenizer = _load(folder)
        self._before, _, self._after = _frame(tokenizer, config).partition(_PLACE)
        # A chat template writes its own start token.
        self._start = [] if tokenizer.chat_template else _start_tokens(tokenizer)
        self._opens_thought = self._after.rstrip().endswith("<think>")
        self._controls = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._tokenizer, self._literal = (
            tokenizer.backend_tokenizer,
            copy.deepcopy(tokenizer.backend_tokenizer),
        )
        self._literal.encode_special_tokens = True
        for backend in (self._tokenizer, self._literal):
            backend.no_truncation()
            backend.no_padding()
        self.size = max(tokenizer.get_vocab().values()) + 1
        own = {*end_ids, tokenizer.eos_token_id} - {None}
        self.end_ids = tuple(sorted(own | {self._single(token) for token in end_tokens}))
        if not self.end_ids:
            raise UserError(f"{folder}: the model names no end token; set sampler.end_tokens")

    def encode(self, problem: Problem) -> list[int]:
        """The whole prompt. Text in the problem that looks like a control token stays text."""
        text = posed(problem)
        if any(control in text for control in self._controls):
            return self._start + self.ids(self._before) + self.ids(text, literal=True) + self.ids(self._after)
        return self._start + self.ids(self._before + text + self._after)

    def count(self, problem: Problem) -> int:
        """The length of the whole prompt."""
        return len(self.encode(problem))

    def loses_text(self, problem: Problem) -> bool:
        """Whether the tokenizer drops letters or digits of a problem, as one with a small vocabulary does."""
        text = posed(problem)
        kept = self._tokenizer.decode(self.ids(text, literal=True))
        return sum(map(str.isalnum, kept)) < sum(map(str.isalnum, text))

    def decode(self, tokens: Sequence[int]) -> str:
        """A response, less its end token. If the template opened a thought, the text opens it too."""
        if len(tokens) and tokens[-1] in self.end_ids:
            tokens = tokens[:-1]
        return "<think>" * self._opens_thought + self._tokenizer.decode(tokens, skip_special_tokens=False)

    def ids(self, text: str, *, literal: bool = False) -> list[int]:
        """The tokens of a text, with nothing added."""
        return (self._literal if literal else self._tokenizer).encode(text, add_special_tokens=False).ids

    def _single(self, token: str) -> int:
        ids = self.ids(token)
        if len(ids) != 1:
            raise UserError(
                f"sampler.end_tokens: {token!r} is {len(ids)} tokens for this model, and must be one"
            )
        return ids[0]


def _load(folder: Path) -> Any:
    import transformers  # It takes seconds, so mistakes that need no tokenizer are reported first.

    if not any((folder / name).exists() for name in ("tokenizer.json", "vocab.json", "tokenizer.model")):
        raise UserError(f"{folder}: has no tokenizer.json; save the model's tokenizer beside its weights")
    try:
        return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # The tokenizers library raises bare Exceptions.
        raise UserError(
            f"{folder}: its tokenizer does not load ({first_line(error)}); fetch it again"
        ) from None


def _start_tokens(tokenizer: Any) -> list[int]:
    return [token for token in tokenizer("a")["input_ids"][:1] if token == tokenizer.bos_token_id]


def _frame(tokenizer: Any, config: PromptConfig) -> str:
    """The prompt, with a mark in the question's place."""
    turns = [("system", config.system)] if config.system else []
    for question, response in config.examples:
        turns += [("user", config.template.replace("{question}", question)), ("assistant", response)]
    turns.append(("user", config.template.replace("{question}", _PLACE)))
    if not tokenizer.chat_template:
        return "".join(text + ("" if role == "user" else "\n\n") for role, text in turns)
    try:
        frame = tokenizer.apply_chat_template(
            [{"role": role, "content": text} for role, text in turns],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=config.thinking,
        )
    except Exception as error:  # A template may raise anything.
        raise UserError(
            f"the model's chat template refuses the prompt.* keys ({first_line(error)})"
        ) from None
    if frame.count(_PLACE) != 1:
        raise UserError("the model's chat template does not show the user's message exactly once; mend it")
    return frame
