"""Starts each trainer in a process and an environment of its own, and sums up its steps."""

import dataclasses
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.speed.job import Job, Record, Workload

ROOT = Path(__file__).resolve().parents[2]
PEERS = {
    "trl": ("trl==1.20.0", "torch==2.13.0"),
    "tunix": ("google-tunix==0.1.7", "jax==0.10.2", "flax==0.12.8"),
}
_OFFLINE = {
    "JAX_PLATFORMS": "cpu",
    "CUDA_VISIBLE_DEVICES": "",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "WANDB_MODE": "disabled",
    "NO_GCE_CHECK": "true",
    "TPU_SKIP_MDS_QUERY": "1",
}
# Unless glibc keeps its memory, the peers' updates take up to twice as long.
_KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40), "MALLOC_ARENA_MAX": "1"}
_NOT_INHERITED = ("MALLOC_", "GLIBC_TUNABLES", "JAX_", "XLA_FLAGS", "PYTHONDONTWRITEBYTECODE")


class Failed(Exception):
    """A process gave no result."""


class Killed(Failed):
    """The system ended a process, as it does when memory runs out."""


def say(text: str) -> None:
    """Tells of progress."""
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)


@dataclasses.dataclass(frozen=True)
class Runner:
    """Runs jobs on the model in a folder, and keeps their output in `logs`."""

    model: Path
    logs: Path
    keep_memory: bool = True  # For the peers.

    def measure(
        self,
        trainer: str,
        work: Workload,
        warm_steps: int,
        *,
        again: bool = False,
        keys: Record | None = None,
    ) -> Record:
        """A first start's steps and their medians. With `again`, also the time of a second start."""
        try:
            return self._measure(trainer, work, warm_steps, again, keys)
        except Killed as error:
            if trainer not in PEERS:
                raise
            say(f"{error}; trying again with glibc's default settings, which take less memory")
        frugal = dataclasses.replace(self, keep_memory=False)
        note = "ran out of memory with glibc told to keep it, so it ran with glibc's slower defaults"
        return frugal._measure(trainer, work, warm_steps, again, keys) | {"note": note}

    def _measure(
        self, trainer: str, work: Workload, warm_steps: int, again: bool, keys: Record | None
    ) -> Record:
        name, python = f"{work.name}-{trainer}", self._python(trainer)
        # So that no start pays for bytecode, or for files that are not yet in memory.
        self.call(
            [python, "-c", f"import benchmarks.speed.run_{trainer}"], f"{name}-import", self.environ(trainer)
        )
        for path in self.model.glob("*.safetensors"):
            path.read_bytes()
        with tempfile.TemporaryDirectory(dir=self.logs) as cache:
            result = self.start(trainer, f"run_{trainer}", name, work, warm_steps, cache, keys)
            result |= summary(result["steps"])
            if again and trainer == "trl":  # It compiles nothing, so its starts are all alike.
                result["second_start"] = result["first_start"]
            elif again:
                second = self.start(trainer, f"run_{trainer}", f"{name}-again", work, 0, cache, keys)
                result["second_start"] = second["steps"][0]["since_start"]
        say(f"{name}: {result['step']:.1f} s a step")
        return result

    def start(
        self,
        trainer: str,
        module: str,
        name: str,
        work: Workload,
        warm_steps: int = 0,
        cache: str = "",
        keys: Record | None = None,
    ) -> Record:
        """What a module of this package reports of a job, in a trainer's environment."""
        python = self._python(trainer)
        with tempfile.TemporaryDirectory(dir=self.logs) as folder:
            path, cache = Path(folder) / "job.json", cache or f"{folder}/cache"
            job = Job(work, str(self.model), warm_steps, folder, cache, time.time(), keys or {})
            path.write_text(json.dumps(dataclasses.asdict(job)))
            environ = self.environ(trainer) | {"TDGROK_CACHE": cache}
            self.call([python, "-m", f"benchmarks.speed.{module}", str(path)], name, environ)
            return json.loads((Path(folder) / "result.json").read_text())

    def call(self, command: Sequence[str], name: str, environ: dict[str, str] | None = None) -> None:
        """Runs a command to its end, with its output in a log of this name."""
        log = self.logs / f"{name}.log"
        say(f"{name}: running, with its log in {log}")
        with log.open("w") as out:
            code = subprocess.call(command, stdout=out, stderr=out, cwd=ROOT, env=environ)
        if code == -signal.SIGKILL:
            raise Killed(f"{name} was killed, perhaps for want of memory; see {log}")
        if code:
            raise Failed(f"{name} ended with code {code}; see {log}")

    def environ(self, trainer: str) -> dict[str, str]:
        """The variables of a trainer's process."""
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(_NOT_INHERITED)}
        return inherited | _OFFLINE | (_KEEP_MEMORY if trainer in PEERS and self.keep_memory else {})

    def _python(self, trainer: str) -> str:
        """A trainer's interpreter. A peer's environment is made if need be."""
        if trainer not in PEERS:
            return sys.executable
        folder, pins = ROOT / ".venv" / "peers" / trainer, " ".join(PEERS[trainer])
        python, installed = folder / "bin" / "python", folder / "installed"
        if not installed.exists() or installed.read_text() != pins:
            if not (folder / "bin" / "pip").exists():
                self.call([sys.executable, "-m", "venv", str(folder)], f"{trainer}-venv")
            self.call([str(python), "-m", "pip", "install", *PEERS[trainer]], f"{trainer}-install")
            installed.write_text(pins)
        return str(python)


def summary(steps: Sequence[Record]) -> Record:
    """The medians of the warm steps, the peak memory by the end of the last, and the time to the first."""
    warm = [step for step in steps if step["warm"]]
    if not warm:
        raise Failed(f"all {len(steps)} steps compiled, so none was measured")
    medians = {
        # A median would hide one step that is mostly padding.
        key: (statistics.mean if key.startswith("padding/") else statistics.median)(x[key] for x in warm)
        for key, value in warm[0].items()
        if isinstance(value, int | float) and key not in ("warm", "since_start")
    }
    peak = max(step["peak_bytes"] for step in steps)
    return medians | {"warm_steps": len(warm), "peak_bytes": peak, "first_start": steps[0]["since_start"]}
