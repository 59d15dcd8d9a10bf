"""Tests the kernels on a GPU, and then measures tdgrok and transformers there. It needs no network.

python -m benchmarks.gpu [--size 0.6B | --size tiny]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from benchmarks import counting_model
from tdgrok.model.architecture import PUBLISHED, Architecture, read_architecture
from tdgrok.model.hardware import peaks_of

ROOT = Path(__file__).resolve().parents[2]
TINY = {
    **PUBLISHED["Qwen/Qwen3-0.6B"],
    **{"vocab_size": 256, "hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2},
    **{"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16},
}
TESTS = ["tests/engine/test_paged_attention.py", "tests/model/test_attention.py", "-k", "on_a_gpu"]
# By when each part must end, in seconds from the start. What one leaves, the next may take.
DEADLINES, BEGAN = {"tests": 120, "tdgrok": 380, "torch": 590}, time.monotonic()
# The update's state takes half of the card, and JAX by default leaves a quarter unused.
MEMORY = {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.92", "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}

Record = dict[str, Any]


def run(part: str, *command: str) -> str:
    """Runs a part in a process of its own, alone on the GPU. Gives what went wrong, if anything."""
    print(f"{part}: running", file=sys.stderr, flush=True)
    environ = (
        MEMORY | os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    )
    left = DEADLINES[part] - (time.monotonic() - BEGAN)
    try:
        code = subprocess.call([sys.executable, "-m", *command], cwd=ROOT, env=environ, timeout=left)
    except subprocess.TimeoutExpired:
        return f"{part} had not ended after {DEADLINES[part]} s"
    return f"{part} ended with code {code}" if code else ""


def rated(result: Record, arch: Architecture, job: Record) -> Record:
    """Adds the tokens a second, and on a known card the shares of its peaks that useful work took.

    Decoding must read the weights once for each token of the longest response, each prompt as long as its
    group lasts, and each response so far for each token.
    """
    lengths = np.reshape(result["lengths"], (len(job["prompts"]), -1)).astype(float)
    prompts, tokens = np.array([len(x) for x in job["prompts"]]), lengths.sum()
    entries = (lengths**2 / 2).sum() + (prompts * lengths.max(axis=1)).sum()
    read = (
        lengths.max() * arch.forward_flops(1, 0, 1)
        + entries * 4 * arch.layers * arch.kv_heads * arch.head_dim
    )
    attended = (lengths * (prompts[:, None] + lengths / 2)).sum() + (prompts**2 / 2).sum()
    flops, peaks = 3 * arch.forward_flops(tokens + prompts.sum(), attended, tokens), peaks_of(result["card"])
    update = result.get("update")
    return result | {
        "decoded a second": tokens / result["decoding"],
        "trained a second": update and tokens / update,
        "share of bandwidth": peaks and read / result["decoding"] / peaks.bandwidth,
        "share of FLOPs": peaks and update and flops / update / peaks.flops,
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    sizes = ["1.7B", "0.6B", "tiny"]
    parser.add_argument("--size", choices=sizes, default="1.7B", help="1.7B needs 80 GB; tiny runs on a CPU")
    parser.add_argument("--out", type=Path, default=ROOT / "runs" / "bench-gpu.json")
    options = parser.parse_args()
    described = PUBLISHED.get(f"Qwen/Qwen3-{options.size}", TINY)
    prompts, prompt, limit = (2, 32, 64) if described is TINY else (16, 256, 2048)
    rng, arch = np.random.default_rng(0), read_architecture(described, options.size)
    job: Record = {"group_size": 8, "limit": limit, "prompt": prompt, "tiny": described is TINY}
    job["prompts"] = [
        [*rng.integers(limit, size=x).tolist(), 0] for x in rng.integers(prompt // 4, prompt, prompts)
    ]
    failures, results = [run("tests", "pytest", "-q", *TESTS)], {}
    with tempfile.TemporaryDirectory() as name:
        job["end"] = counting_model.write(Path(name), described, limit, limit / 4, ml_dtypes.bfloat16)
        Path(name, "job.json").write_text(json.dumps(job))
        for part in ("tdgrok", "torch"):
            failures.append(run(part, f"benchmarks.gpu.run_{part}", name))
            if Path(name, f"{part}.json").exists():  # It has the decoding, even if the update failed.
                results[part] = rated(json.loads(Path(name, f"{part}.json").read_text()), arch, job)
    failures = [x for x in failures if x]
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text(
        json.dumps({"size": options.size, "results": results, "failures": failures}) + "\n"
    )
    for part, result in results.items():
        print(f"\n{part} on {result['card']}, with a mean length of {np.mean(result['lengths']):.0f}")
        print(*(f"  {key:<20}{x:>12,.6g}" for key, x in result.items() if isinstance(x, float)), sep="\n")
    print(*(f"FAILED: {x}" for x in failures), sep="\n")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
