"""The generation engine: from weights and prompts to rollouts. It hides shapes, slots, pages and padding."""

import dataclasses
import functools
import itertools
import operator
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from tdgrok.engine.batch import TokenBatch
from tdgrok.engine.decode import Rollouts, compile_sampler, program_input
from tdgrok.engine.prompts import Prompts
from tdgrok.engine.sampling import Sampling
from tdgrok.model.sharding import by_rows, data_shards, place, replicated
from tdgrok.model.tokenizer import Tokenizer
from tdgrok.model.transformer import Decoder, Params

Batch = TypeVar("Batch", bound=TokenBatch)

# The runs of a comparison, and a notebook's calls, then trace and compile their programs once.
_compiled = functools.lru_cache(maxsize=4)(compile_sampler)


class Engine:
    """Generates for training, evaluation, probing and notebooks.

    On many hosts, all make the same calls, and all get every rollout.

    Args:
      check: Called with each program before it first runs. It raises if that would not fit in memory.
      synchronise: Called with a checksum of the prompts before each run of a program.
    """

    def __init__(
        self,
        model: Decoder,
        tokenizer: Tokenizer,
        check: Callable[[Sampling, jax.stages.Compiled], None] = lambda sampling, program: None,
        synchronise: Callable[[int], None] = lambda checksum: None,
    ) -> None:
        self._model, self._tokenizer, self._check, self._synchronise = model, tokenizer, check, synchronise
        self._shards = data_shards(model.mesh)
        self._programs: dict[Sampling, Callable[[Params, Prompts], Any]] = {}

    def generate(self, params: Params, batch: Batch, sampling: Sampling) -> Batch:
        """The batch, with a group of rollouts for each of its prompts."""
        places, parts = zip(*self.stream(params, batch, sampling), strict=True)
        return functools.reduce(operator.add, parts)[np.argsort(np.concatenate(places)).tolist()]

    def stream(self, params: Params, batch: Batch, sampling: Sampling) -> Iterator[tuple[list[int], Batch]]:
        """`generate` in parts, each with its groups' places in `batch`.

        While the caller works on one part, the device generates the next.
        """
        done = None
        for places, shape in self._plan(batch.prompts, sampling):
            began, part = time.perf_counter(), batch[places]
            running = self._start(params, part, shape)
            if done:
                yield done
            done = places, self._fetch(running, part, shape, began)
        if done:
            yield done

    def compile(self, sampling: Sampling) -> Callable[[Params, Prompts], Any]:
        """The program for one shape. It is compiled on first use, unless this is called before."""
        if sampling not in self._programs:
            program = _compiled(self._model, sampling)
            self._check(sampling, program)
            self._programs[sampling] = program
            if jax.process_count() > 1:
                gather = jax.jit(lambda x: x, out_shardings=replicated(self._model.mesh))
                to_all_hosts = gather.lower(program.out_info).compile()
                self._programs[sampling] = lambda *inputs: to_all_hosts(program(*inputs))
        return self._programs[sampling]

    def _plan(self, prompts: Sequence[Sequence[int]], sampling: Sampling) -> list[tuple[list[int], Sampling]]:
        """The prompts of each run of a program, and its shape. All shapes are compiled before any is run.

        A prompt beyond `max_prompt_tokens` is padded to a power of two. Fewer of those go at a time, so that
        they need no more memory.
        """
        limit, plan = sampling.max_prompt_tokens, []
        padded = [limit if len(x) <= limit else 1 << (len(x) - 1).bit_length() for x in prompts]
        order = sorted(range(len(prompts)), key=padded.__getitem__, reverse=True)
        for length, alike in itertools.groupby(order, padded.__getitem__):
            rows = max(sampling.prompts * limit // length // self._shards, 1) * self._shards
            places, shape = list(alike), dataclasses.replace(sampling, prompts=rows, max_prompt_tokens=length)
            self.compile(shape)
            plan += [(places[start : start + rows], shape) for start in range(0, len(places), rows)]
        return plan

    def _start(self, params: Params, part: TokenBatch, shape: Sampling) -> Any:
        prompts = program_input(self._model, shape, part.prompts, part.keys)
        self._synchronise(zlib.crc32(prompts.rows.tokens.tobytes() + prompts.last.tobytes()))
        return self.compile(shape)(params, place(prompts, by_rows(self._model.mesh)))

    def _fetch(self, running: Any, part: Batch, shape: Sampling, began: float) -> Batch:
        """Waits for a program's rollouts. One that passes the end of the model's context is cut off there."""
        padded, work = jax.device_get(running)
        number, shard = np.divmod(np.arange(len(part)), self._shards)
        made = Rollouts(
            *(x.reshape(len(x), -1, shape.group_size, *x.shape[2:])[shard, number] for x in padded)
        )
        room = self._model.arch.max_positions - np.array([[len(prompt)] for prompt in part.prompts])
        lengths = np.minimum(made.length, room)
        return part.replace(
            tokens=made.tokens,
            log_probs=made.log_probs,
            lengths=lengths,
            finished=made.finished & (made.length <= room),
            responses=[
                _Texts(self._tokenizer, *x) for x in zip(made.tokens, lengths, part.prefixes, strict=True)
            ],
            cost={
                "seconds/sample": time.perf_counter() - began,
                "decoded": self._shards * int(np.dot(work.turns, shape.stage_slots(self._shards))),
                "read": float(work.read),
            },
        )


class _Texts(Sequence[str]):
    """A group's responses, decoded when first read. On many hosts, each reads only a few groups."""

    def __init__(
        self, tokenizer: Tokenizer, tokens: np.ndarray, lengths: np.ndarray, prefix: Sequence[int]
    ) -> None:
        self._tokenizer, self._tokens, self._lengths, self._prefix = tokenizer, tokens, lengths, prefix
        self._texts: dict[int, str] = {}

    def __len__(self) -> int:
        return len(self._lengths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        if index not in self._texts:
            tokens = self._tokens[index, : self._lengths[index]].tolist()
            self._texts[index] = self._tokenizer.decode(tokens, self._prefix)
        return self._texts[index]
