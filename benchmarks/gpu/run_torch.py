"""Times transformers' own generation in bfloat16, and a plain update of float32 weights under autocast."""

import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Rollout = tuple[list[int], list[int]]


def now() -> float:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def padded(rows: Sequence[list[int]], fill: int, side: str) -> torch.Tensor:
    tensors = [torch.tensor(row, device=DEVICE) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=fill, padding_side=side)


def generate(model: Any, prompts: list[list[int]], end: int, limit: int) -> list[Rollout]:
    """All rollouts at once."""
    tokens = padded(prompts, end, "left")
    options = {"do_sample": True, "top_k": 0, "max_new_tokens": limit}
    made = model.generate(tokens, attention_mask=tokens != end, **options)[:, tokens.shape[1] :].tolist()
    return [(x, y[: y.index(end) + 1] if end in y else y) for x, y in zip(prompts, made, strict=True)]


def update(model: Any, optimiser: torch.optim.Optimizer, rollouts: list[Rollout], budget: int) -> None:
    """Rollouts of like length share a microbatch of `budget` tokens. The loss is their cross-entropy."""
    left = sorted(rollouts, key=lambda x: len(x[0]) + len(x[1]), reverse=True)
    while left:
        count = budget // sum(map(len, left[0]))
        some, left = left[:count], left[count:]
        labels = padded([[-100] * len(x) + y for x, y in some], -100, "right")
        with torch.autocast(DEVICE, torch.bfloat16):
            loss = model(padded([x + y for x, y in some], 0, "right"), labels=labels, use_cache=False).loss
        loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimiser.step()
    optimiser.zero_grad()


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    if DEVICE != "cuda" and not job["tiny"]:
        sys.exit("torch finds no GPU: install its CUDA build, or give --size tiny")
    torch.manual_seed(0)
    model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
    prompts = [x for x in job["prompts"] for _ in range(job["group_size"])]
    generate(model.to(DEVICE), prompts, job["end"], 4)
    began = now()
    rollouts = generate(model, prompts, job["end"], job["limit"])
    card = torch.cuda.get_device_name() if DEVICE == "cuda" else "cpu"
    result = {"decoding": now() - began, "card": card, "lengths": [len(y) for _, y in rollouts]}
    (folder / "torch.json").write_text(json.dumps(result))
    optimiser = torch.optim.AdamW(model.float().train().parameters(), 1e-6, fused=True)
    for _ in range(2):
        began = now()
        update(model, optimiser, rollouts, 2 * (job["prompt"] + job["limit"]))
    (folder / "torch.json").write_text(json.dumps(result | {"update": now() - began}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
