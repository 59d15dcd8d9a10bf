"""Packs a step's rollouts into microbatches of the fixed shapes that the update is compiled for."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from tdgrok.model.layout import COMMON, NO_SEGMENT, Layout, common_start
from tdgrok.rl.rollouts import RolloutBatch


class Microbatch(NamedTuple):
    """Packed rows to train on. model/layout.py says what a token sees. JAX takes it as a pytree."""

    tokens: Int[Any, "row token"]
    targets: Int[Any, "row token"]
    position: Int[Any, "row token"]
    segment: Int[Any, "row token"]
    parent: Int[Any, "row token"]
    weight: Float[Any, "row token"]  # The loss is the sum of weight x token loss. 0 on prompts and padding.
    advantage: Float[Any, "row token"]
    sampler_log_probs: Float[Any, "row token"]
    # The learner adds these where the config needs them. NaN stands for "as they are now".
    old_log_probs: Float[Any, "row token"] | None = None
    reference_log_probs: Float[Any, "row token"] | None = None


class Rows(NamedTuple):
    """The microbatches that an update is compiled for."""

    layout: Layout
    shapes: tuple[tuple[int, int], ...]  # Rows and tokens a row, the longest rows first.


class _Piece(NamedTuple):
    """One copy of a prompt, and the members of its group that follow it in a row."""

    size: int
    prompt: int
    members: list[int]


def pack(batch: RolloutBatch, rows: Rows) -> Iterator[Microbatch]:
    """Packs the rollouts whose weight is not 0 into microbatches, each of the shortest shape that holds it.

    Where the layout allows, a prompt stands once before its group, or once in each row that the group is in.
    The start that all prompts have in common then stands once in each row.
    """
    starts = [x[:-1] for x, weights in zip(batch.prompts, batch.weights, strict=True) if weights.any()]
    common = common_start(starts) if rows.layout is Layout.SHARED else 0
    length, rests = rows.shapes[0][1] - common, [prompt[common:] for prompt in batch.prompts]
    pieces = sorted(_pieces(rests, batch.lengths, batch.weights, rows.layout), reverse=True)
    if rows.layout is Layout.SHARED:
        filled = _poured(pieces, batch.lengths, length)
    else:
        filled = [[x] for x in pieces] if rows.layout is Layout.ALONE else _first_fit(pieces, length)
    filled.sort(key=_size, reverse=True)
    while filled:
        shape = next(shape for shape in reversed(rows.shapes) if shape[1] >= common + _size(filled[0]))
        packed = Microbatch(
            *(np.full(shape, fill, np.int32) for fill in (0, 0, 0, NO_SEGMENT, NO_SEGMENT)),
            *(np.zeros(shape, np.float32) for _ in range(3)),
        )
        for row, pieces in enumerate(filled[: shape[0]]):
            end = _write(
                packed,
                row,
                0,
                tokens=np.array(starts[0][:common]),
                position=np.arange(common),
                segment=COMMON,
            )
            for piece in pieces:
                end = _write_piece(packed, row, end, batch, piece, rows.layout, common)
        yield packed
        del filled[: shape[0]]


def _write_piece(
    packed: Microbatch, row: int, start: int, batch: RolloutBatch, piece: _Piece, layout: Layout, common: int
) -> int:
    """Writes a prompt from token `common` on, and some of its rollouts, and gives their end."""
    *shared, last = batch.prompts[piece.prompt][common:]
    end = _write(packed, row, start, tokens=np.array(shared), position=common + np.arange(len(shared)))
    tie = {"parent" if layout is Layout.SHARED else "segment": start} if shared else {}
    for member in piece.members:
        rollout = piece.prompt, member
        size = batch.lengths[rollout]
        targets = batch.tokens[rollout][:size]
        end = _write(
            packed,
            row,
            end,
            tokens=np.append(last, targets[:-1]),
            targets=targets,
            position=common + len(shared) + np.arange(size),
            weight=batch.weights[rollout],
            advantage=batch.advantages[rollout][:size],
            sampler_log_probs=batch.log_probs[rollout][:size],
            **tie,
        )
    return end


def _size(row: Sequence[_Piece]) -> int:
    return sum(piece.size for piece in row)


def _first_fit(pieces: Sequence[_Piece], length: int) -> list[list[_Piece]]:
    filled: list[list[_Piece]] = []
    free: list[int] = []
    for piece in pieces:
        row = next((row for row, room in enumerate(free) if room >= piece.size), len(free))
        if row == len(free):
            filled.append([])
            free.append(length)
        filled[row].append(piece)
        free[row] -= piece.size
    return filled


def _poured(groups: Sequence[_Piece], lengths: np.ndarray, length: int) -> list[list[_Piece]]:
    """Fills rows with groups that share their prompts. Short prompts come last, as their copies cost least.

    A group goes whole into a row that has the room. Failing that, it is split, and tops a row up if it
    brings more response than prompt.
    """
    filled: list[list[_Piece]] = []
    free: list[int] = []

    def prompt_size(piece: _Piece) -> int:
        return piece.size - int(lengths[piece.prompt, piece.members].sum())

    for rest in sorted(groups, key=prompt_size, reverse=True):
        shared = prompt_size(rest)
        while rest.members:
            row = next((x for x, room in enumerate(free) if room >= rest.size), None)
            row = max(range(len(free)), key=free.__getitem__, default=0) if row is None else row
            part = _part(rest, shared, lengths, free[row] if free else 0)
            if part.size < min(rest.size, 2 * shared + 1):
                row, part = len(free), _part(rest, shared, lengths, length)
                filled.append([])
                free.append(length)
            if not part.members:
                raise ValueError(f"a rollout does not fit in a row of {length} tokens")
            filled[row].append(part)
            free[row] -= part.size
            left = [x for x in rest.members if x not in part.members]
            rest = _Piece(rest.size - part.size + shared, rest.prompt, left)
    return filled


def _part(group: _Piece, shared: int, lengths: np.ndarray, room: int) -> _Piece:
    """The members that fit in `room` beside `shared` tokens of prompt, taking the longest first."""
    size, members, sizes = shared, [], lengths[group.prompt].tolist()
    for member in sorted(group.members, key=sizes.__getitem__, reverse=True):
        if size + sizes[member] <= room:
            size += sizes[member]
            members.append(member)
    return _Piece(size, group.prompt, sorted(members))


def _pieces(
    prompts: Sequence[Sequence[int]], lengths: np.ndarray, weight: np.ndarray, layout: Layout
) -> Iterator[_Piece]:
    """Whole groups where they share their prompts, and else single rollouts."""
    for index, prompt in enumerate(prompts):
        trained = np.flatnonzero(weight[index]).tolist()
        for members in [trained] if trained and layout is Layout.SHARED else [[x] for x in trained]:
            yield _Piece(len(prompt) - 1 + int(lengths[index, members].sum()), index, members)


def _write(packed: Microbatch, row: int, start: int, **fields: np.ndarray | int) -> int:
    """Writes a segment, which takes its start for its number, and gives its end."""
    end = start + np.size(fields["tokens"])
    for name, values in {"segment": start, **fields}.items():
        getattr(packed, name)[row, start:end] = values
    return end
