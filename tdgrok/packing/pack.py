"""Token lists to the fixed shapes that the device takes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from tdgrok.records import NO_SEGMENT, Batch, Prompts, Rollouts


def pack_prompts(prompts: Sequence[Sequence[int]], rows: int, length: int, first_draw: int = 0) -> Prompts:
    """Pads to `rows` x `length`. Prompts that are too long were set aside before, so one here is a fault."""
    tokens, lengths = np.zeros((rows, length), np.int32), np.zeros(rows, np.int32)
    for row, prompt in enumerate(prompts):
        if not 0 < len(prompt) <= length:
            raise ValueError(f"a prompt of {len(prompt)} tokens does not fit in 1 to {length}")
        tokens[row, : len(prompt)], lengths[row] = prompt, len(prompt)
    return Prompts(tokens, lengths, np.arange(first_draw, first_draw + rows, dtype=np.int32))


class _Piece(NamedTuple):
    """One copy of a prompt, and the members of its group that follow it in a row."""

    size: int
    prompt: int
    members: list[int]


def pack_batches(
    prompts: Sequence[Sequence[int]],
    rollouts: Rollouts,
    advantage: Float[np.ndarray, "prompt group"],
    weight: Float[np.ndarray, "prompt group"],
    *,
    rows: int,
    length: int,
) -> list[Batch]:
    """Packs the rollouts whose weight is not 0 into microbatches of `rows` x `length`.

    A prompt stands once before its group. Only a group too long for a row repeats it, once a row.
    """
    filled: list[list[_Piece]] = []
    free: list[int] = []
    for piece in sorted(
        _pieces(prompts, rollouts, weight, length), reverse=True
    ):  # First fit, longest first.
        row = next((row for row, room in enumerate(free) if room >= piece.size), len(free))
        if row == len(free):
            filled.append([])
            free.append(length)
        filled[row].append(piece)
        free[row] -= piece.size

    shape = (-(-len(filled) // rows) * rows, length)
    batch = Batch(
        *(np.full(shape, fill, np.int32) for fill in (0, 0, 0, NO_SEGMENT, NO_SEGMENT)),
        *(np.zeros(shape, np.float32) for _ in range(3)),
    )
    for row, pieces in enumerate(filled):
        end = 0
        for _, index, members in pieces:
            *shared, last = prompts[index]
            parent = end if shared else NO_SEGMENT
            end = _write(batch, row, end, tokens=np.array(shared), position=np.arange(len(shared)))
            for member in members:
                size = rollouts.length[index, member]
                targets = rollouts.tokens[index, member, :size]
                end = _write(
                    batch,
                    row,
                    end,
                    tokens=np.append(last, targets[:-1]),
                    targets=targets,
                    position=len(shared) + np.arange(size),
                    parent=parent,
                    weight=weight[index, member],
                    advantage=advantage[index, member],
                    log_probs=rollouts.log_probs[index, member, :size],
                )
    return [Batch(*(field[start : start + rows] for field in batch)) for start in range(0, shape[0], rows)]


def _pieces(
    prompts: Sequence[Sequence[int]], rollouts: Rollouts, weight: np.ndarray, length: int
) -> Iterator[_Piece]:
    for index, prompt in enumerate(prompts):
        size, members = len(prompt) - 1, list[int]()
        for member in np.flatnonzero(weight[index]).tolist():
            if members and size + rollouts.length[index, member] > length:
                yield _Piece(size, index, members)
                size, members = len(prompt) - 1, []
            size += int(rollouts.length[index, member])
            members.append(member)
        if members:
            yield _Piece(size, index, members)


def _write(batch: Batch, row: int, start: int, **fields: np.ndarray | int) -> int:
    """Writes a segment, which takes its start for its number, and gives its end."""
    end = start + np.size(fields["tokens"])
    for name, values in {"segment": start, **fields}.items():
        getattr(batch, name)[row, start:end] = values
    return end
