"""Computes a step's row of `metrics.jsonl`, and its sample rollouts. docs/formats.md lists every metric."""

import collections
import math
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tdgrok.config import Config
from tdgrok.jsonl import Row
from tdgrok.model.hardware import peak_flops
from tdgrok.model.layout import NO_SEGMENT, common_start
from tdgrok.model.transformer import Decoder
from tdgrok.report.logs import clipped
from tdgrok.rl.packing import Microbatch
from tdgrok.rl.rollouts import Group, RolloutBatch
from tdgrok.tree.forest import Forest
from tdgrok.verify.golds import whole_gold

VERSION = 1


def spending(batch: RolloutBatch) -> Row:
    """The `spent/` metrics: a step's tokens. A prompt counts once for its group, with any prefix."""
    return {
        "spent/generated": 0 if batch.is_given else batch.lengths.sum(),
        "spent/prompt": sum(map(len, batch.prompts)),
        "spent/trained": batch.lengths[batch.weights != 0].sum(),
    }


def group_metrics(batch: RolloutBatch, depths: np.ndarray) -> Row:
    """Reward, success, signal and length, in all and by depth. `depths` has each group's depth."""
    rewards, signal = batch.rewards, batch.signal
    correct = np.array([[verdict.correct for verdict in group] for group in batch.verdicts], float)
    reasons = collections.Counter(verdict.reason for group in batch.verdicts for verdict in group)
    row = {
        "reward": _mean(rewards),
        **{f"reward/{name}": _mean(values) for name, values in batch.extra_rewards.items()},
        "success": _mean(correct),
        "signal": signal.mean(),
        "length": batch.lengths.mean(),
        "cut_off": 1 - batch.finished.mean(),
        "entropy": -batch.log_probs.sum() / batch.lengths.sum(),
        **{f"verdicts/{reason}": count for reason, count in sorted(reasons.items())},
    }
    for depth in np.unique(depths):
        row[f"depth{depth}/groups"] = (depths == depth).sum()
        row[f"depth{depth}/reward"] = _mean(rewards[depths == depth])
        row[f"depth{depth}/success"] = _mean(correct[depths == depth])
        row[f"depth{depth}/signal"] = signal[depths == depth].mean()
    return row


def forest_metrics(forest: Forest) -> Row:
    """The forest's size, and its totals of proposals, of flags and of nodes that could not be decomposed."""
    return {
        "roots": forest.roots,
        "nodes": len(forest),
        "proposals": forest.admitted + forest.rejected.total(),
        "admitted": forest.admitted,
        **{f"flagged/{flag}": count for flag, count in sorted(forest.flagged.items())},
        **{f"rejected/{reason}": count for reason, count in sorted(forest.rejected.items())},
        **{f"declined/{reason}": count for reason, count in sorted(forest.declined.items())},
    }


def plain(row: Mapping[str, Any]) -> Row:
    """A row as it is stored: with Python's own numbers, None for those not finite, and the `version`."""
    values = {key: value.item() if isinstance(value, np.generic) else value for key, value in row.items()}
    finite = {key: None if isinstance(x, float) and not math.isfinite(x) else x for key, x in values.items()}
    return finite | {"version": VERSION}


def sample_row(node: str, group: Group, step: int, rollouts: Iterable[int], most: int = sys.maxsize) -> Row:
    """A row of `rollouts.jsonl`: these `rollouts` of a group, with texts cut to `most` characters."""
    return {
        "step": step,
        "id": node,
        "question": clipped(group.posed.question, most),
        "options": group.posed.options,
        "answer": whole_gold(group.posed),
        "rollouts": [
            {"response": clipped(group.responses[x], most), **group.verdicts[x].to_json()} for x in rollouts
        ],
        "version": VERSION,
    }


def _mean(rewards: np.ndarray) -> float:
    """The mean over the rollouts that are not masked."""
    kept = rewards[np.isfinite(rewards)]
    return kept.mean() if kept.size else math.nan


class Meter:
    """Measures a step's speed: its seconds, its padding, and its model FLOPs utilisation (`mfu`).

    mfu = useful FLOPs / (seconds of sampling, grading and updating x the devices' peak FLOPs a second)

    Pass the step's microbatches through `watch`, and call `row` as soon as the update is done.
    """

    def __init__(self, config: Config, model: Decoder) -> None:
        self._arch, device = model.arch, model.mesh.devices.flat[0]
        peak = peak_flops(device)
        self._peak = peak and peak * (1 if device.platform == "cpu" else model.mesh.size)
        self._passes = config.forward_passes  # What `model.remat` computes again is not useful work.

    def watch(self, microbatches: Iterator[Microbatch]) -> Iterator[Microbatch]:
        """Yields the microbatches, while it times their packing and counts their tokens."""
        self._began = resumed = time.perf_counter()
        self._packing, self._positions, self._real, self._flops = 0.0, 0, 0, 0.0
        seen: set[bytes] = set()
        for batch in microbatches:
            responses = batch.position[batch.weight != 0]
            real = np.concatenate([responses, *_new_prompts(batch, seen)])
            self._positions += batch.position.size
            self._real += len(real)
            self._flops += self._forward(real, predicted=len(responses))
            self._packing += time.perf_counter() - resumed
            yield batch
            resumed = time.perf_counter()

    def row(self, batch: RolloutBatch) -> Row:
        """The metrics of the step whose microbatches were last watched."""
        updating, lengths = time.perf_counter() - self._began, batch.lengths
        sample, grade, decoded, read = (
            batch.cost.get(x, 0.0) for x in ("seconds/sample", "seconds/grade", "decoded", "read")
        )
        starts = [prompt[:-1] for prompt in batch.prompts]
        entries, common = np.array([len(x) for x in starts]), common_start(starts)
        positions = [np.arange(common)]  # Those that sampling needs: each start once, and each response.
        for size, group in zip(entries, lengths, strict=True):
            positions += [np.arange(common, size), *(size + np.arange(n) for n in group)]
        # A token needs its response so far, and a turn each prompt that still has a rollout.
        needed = (lengths * (lengths + 1.0) / 2).sum() + (entries * lengths.max(axis=1)).sum()
        tokens, seconds = int(lengths.sum()), sample + grade + updating
        sampling = self._forward(np.concatenate(positions), predicted=tokens) if decoded else 0
        flops = sampling + self._passes * self._flops
        return {
            "seconds/sample": sample,
            "seconds/grade": grade,
            "seconds/pack": self._packing,
            "seconds/update": updating,
            "tokens_per_second": tokens / seconds,
            "mfu": flops / seconds / self._peak if self._peak else None,
            "padding/decode": 1 - tokens / decoded if decoded else None,
            "padding/cache": 1 - needed / read if read else None,
            "padding/train": 1 - self._real / self._positions if self._positions else None,
        }

    def _forward(self, positions: np.ndarray, predicted: int) -> float:
        """The FLOPs of a forward pass over tokens at these positions, of which `predicted` get logits."""
        attended = int(positions.sum(dtype=np.int64)) + len(positions)
        return self._arch.forward_flops(len(positions), attended, predicted)


def _new_prompts(batch: Microbatch, seen: set[bytes]) -> Iterator[np.ndarray]:
    """The positions of each prompt, or common start, that is not yet in `seen`. A second copy is padding."""
    for tokens, position, segment, weight in zip(
        batch.tokens, batch.position, batch.segment, batch.weight, strict=True
    ):
        for number in np.unique(segment[(segment != NO_SEGMENT) & (weight == 0)]):
            part = (segment == number) & (weight == 0)
            if tokens[part].tobytes() not in seen:
                seen.add(tokens[part].tobytes())
                yield position[part]
