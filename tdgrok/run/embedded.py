"""The embedded teacher's model: the policy or another model, which generates through the engine."""

import contextlib
import dataclasses
import functools
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tdgrok.config import Config, PromptConfig, SamplerConfig
from tdgrok.decompose.teacher.chat import Ask, ModelId, Reply, after_thought
from tdgrok.engine.batch import TokenBatch
from tdgrok.engine.sampling import Sampling
from tdgrok.errors import UserError
from tdgrok.model.locate import end_token_ids
from tdgrok.model.sharding import data_shards
from tdgrok.model.tokenizer import Tokenizer
from tdgrok.model.transformer import Decoder, Params
from tdgrok.model.weights import Tensors
from tdgrok.run import memory
from tdgrok.run.hosts.process_group import process_group
from tdgrok.run.setup import Setup, training_sampling
from tdgrok.seeds import Key, Purpose

# A batch lasts as long as its longest reply, and a small model that misses its end runs on to the limit. Such
# a model also strays less at a lower temperature, so a brief reply is drawn at half of `teacher.temperature`.
BRIEF_TOKENS = 256
_PROMPT_TOKENS = 384  # The least that is compiled for. A longer prompt takes a program of its own.


def teacher_sampling(config: Config, model: Decoder, mesh: Any, new_tokens: int, free: float) -> Sampling:
    """How the teacher samples in `free` bytes beside all weights.

    A batch has a prompt for each rollout of a training step, or as many as leave half the cache to replies.
    """
    positions, shards, step = (
        model.arch.max_positions,
        data_shards(mesh),
        training_sampling(config, mesh, None),
    )
    prompt = min(max(config.sampler.max_prompt_tokens, _PROMPT_TOKENS), positions // 2)
    sampling = Sampling(
        *(step.prompts * step.group_size, 1, prompt, min(new_tokens, positions - prompt), step.end_tokens),
        temperature=config.teacher.temperature,
        slots=step.slots,
        stages=step.stages,
        cache_tokens=step.cache_tokens,
        cache_dtype=step.cache_dtype,
        name="teach",
    )
    while (each := sampling.prompts // shards) > 1:
        room = memory.fitted(model, dataclasses.replace(sampling, cache_tokens=0), free, mesh).cache_tokens
        if not 0 < room < 2 * each * prompt:
            break
        sampling = dataclasses.replace(sampling, prompts=each // 2 * shards)
    return memory.fitted(model, sampling, free, mesh)


@contextlib.contextmanager
def about_the_teacher() -> Iterator[None]:
    """Makes an error in reading a model name the key `teacher.model`."""
    try:
        yield
    except UserError as error:
        named = str(error).replace("model.name", "teacher.model")
        told = named if "teacher.model" in named else f"teacher.model: {named}"
        raise type(error)(f"{told}; for a server's model, set teacher.url") from None


class EmbeddedModel:
    """A BatchModel on the run's own devices. On many hosts, host 0 asks, and all generate, inside `serving`.

    Making one raises UserError for a model that cannot be used or does not fit. It loads no weights.

    Args:
      policy: The Setup of any policy that shares the devices. It must not have sampled yet, since the weights
        of another teacher are taken from its memory.
      base: Gives the policy's weights, if they never change. Otherwise `serving` is given them.
    """

    def __init__(
        self, config: Config, policy: Setup | None = None, base: Callable[[], Params] | None = None
    ) -> None:
        self._config, self._hosts = config, process_group()
        self._lent: Params | None = None
        self.step: int | None = None
        if config.teacher.is_policy:
            self._setup = setup = policy or Setup.for_sampling(config)
            self._fixed = base if policy else setup.base_weights
        else:
            with about_the_teacher():
                self._setup = setup = Setup.for_sampling(_as_a_model(config), frozen=True)
                with Tensors(setup.base_folder) as tensors:
                    tensors.check(setup.model)
            self._fixed = setup.base_weights
            if policy:
                policy.share_with(setup)
        plain = PromptConfig(thinking=config.prompt.thinking)
        self._tokenizer = tokenizer = Tokenizer(setup.described, plain, end_token_ids(setup.described))
        thinks = tokenizer.opens_thought or (plain.thinking and len(tokenizer.ids("<think>")) == 1)
        free = (policy or setup).memory - setup.held

        def sampling(tokens: int, temperature: float) -> Sampling:
            shape = teacher_sampling(config, setup.model, setup.model.mesh, tokens, free)
            return dataclasses.replace(shape, end_tokens=tokenizer.end_ids, temperature=temperature)

        most, temperature = config.teacher.max_tokens, config.teacher.temperature
        usual = sampling(most, temperature)
        brief = usual if thinks else sampling(min(most, BRIEF_TOKENS), temperature / 2)
        self._samplings = {False: usual, True: brief}
        largest = brief if config.teacher.way == "steps" else usual
        least = memory.sampling_bytes(setup.model, largest, setup.model.mesh)
        memory.check_fit(config, {"teach": least}, setup.held)
        if self._hosts.size > 1 and policy is not setup:
            self._hosts.agree({"the teacher's model": self.identify()}, "give all the same teacher.model")

    def identify(self) -> ModelId:
        return self._identity

    def limit(self, brief: bool) -> int:
        return self._samplings[brief].max_new_tokens

    def complete(self, asks: Sequence[Ask]) -> Iterator[tuple[int, Reply]]:
        return self._generate(self._hosts.broadcast(asks))

    @contextlib.contextmanager
    def serving(self, policy: Params, step: int) -> Iterator[None]:
        """Lends it the policy's weights. Other hosts generate with host 0 until that one leaves the block."""
        self._lent, self.step = policy, None if self._fixed else step
        while not self._hosts.is_primary and (asks := self._hosts.broadcast(None)) is not None:
            list(self._generate([Ask(*ask) for ask in asks]))
        yield
        if self._hosts.is_primary:
            self._hosts.broadcast(None)
        self._lent = None

    @functools.cached_property
    def _identity(self) -> ModelId:
        """A policy in training is like no other model, so only its workdir's ledger finds its replies."""
        setup = self._setup
        if not self._fixed:
            return ModelId(uuid.uuid4().hex, "policy")
        thinking = self._config.prompt.thinking
        return ModelId(f"{setup.description_fingerprint} {thinking}", setup.base_fingerprint)

    @functools.cached_property
    def _weights(self) -> Params | None:
        return self._fixed() if self._fixed else None

    def _generate(self, asks: Sequence[Ask]) -> Iterator[tuple[int, Reply]]:
        prompts = [self._tokenizer.prompt(ask.prompt) for ask in asks]
        by_sampling: dict[Sampling, list[int]] = {}
        for place, (ask, prompt) in enumerate(zip(asks, prompts, strict=True)):
            if len(prompt) < self._setup.model.arch.max_positions:
                by_sampling.setdefault(self._samplings[ask.brief], []).append(place)
            else:
                yield place, Reply("too_long", detail="a prompt is longer than the teacher's context")
        for sampling, places in by_sampling.items():
            places.sort(key=prompts.__getitem__)  # Prompts that start alike then share that start.
            keys = [Key(0, Purpose.TEACH, 0, asks[place].seed) for place in places]
            batch = TokenBatch([prompts[place] for place in places], [()] * len(places), keys)
            weights = self._weights or self._lent
            assert weights
            for numbers, part in self._setup.engine.stream(weights, batch, sampling):
                for row, number in enumerate(numbers):
                    yield places[number], self._reply(part, row, sampling)

    def _reply(self, part: TokenBatch, row: int, sampling: Sampling) -> Reply:
        tokens = part.tokens[row, 0, : part.lengths[row, 0]].tolist()
        text, cost = after_thought(self._tokenizer.decode(tokens)), len(part.prompts[row]) + len(tokens)
        if part.finished[row, 0] and text is not None:
            return Reply("stop" if text else "unreadable", text, cost)
        ran_on = sampling.max_new_tokens == BRIEF_TOKENS < self._config.teacher.max_tokens
        return Reply(
            "cut_off", "", cost, f"a brief reply of the teacher passed {BRIEF_TOKENS} tokens" * ran_on
        )


def _as_a_model(config: Config) -> Config:
    """The config of a Setup for `teacher.model`. It takes the mesh and the numerics, and no other key."""
    model = dataclasses.replace(config.model, name=config.teacher.model, untie="auto")
    sampler = SamplerConfig(max_prompt_tokens=2, max_new_tokens=1)
    return Config(model=model, mesh=config.mesh, sampler=sampler)
