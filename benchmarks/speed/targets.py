"""The ratios between results, and the targets that they are held to."""

import operator

from benchmarks.speed.job import Record
from benchmarks.speed.processes import PEERS

_BOUNDS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}
_TARGETS = (
    ("speedup", "W1: the faster peer's step over ours", "at least", 3),
    ("floor_ratio", "W1: our step over the floor", "at most", 1.6),
    ("memory_ratio", "W1: our peak memory over the smaller peer's", "at most", 0.5),
    ("start_ratio", "W1: our second start over the peers' quickest start", "under", 1 / 3),
    ("w2_speedup", "W2: the faster peer's step over ours", "at least", 5),
    ("w2_real_decoded", "W2: decoded positions that are real tokens", "at least", 0.85),
    ("w2_real_trained", "W2: trained positions that are real tokens", "at least", 0.85),
    ("cache_read_ratio", "W3: cache bytes read over those needed", "at most", 1.15),
    ("w3_speedup", "W3: the release's decoding time over ours", "at least", 2.5),
    ("gsm8k_speedup", "gsm8k: the release's step over ours", "at least", 1.5),
)


def ratios(results: dict[str, Record], floor: Record | None) -> dict[str, float | None]:
    """From results named `WORKLOAD/TRAINER`. One against the peers is None unless all ran at their best."""

    def ours(work: str, key: str) -> float | None:
        return results.get(f"{work}/tdgrok", {}).get(key)

    def best(work: str, *keys: str) -> float | None:
        peers = [results.get(f"{work}/{peer}", {}) for peer in PEERS]
        values = [peer.get(key) for peer in peers for key in keys]
        return None if None in values or any("note" in peer for peer in peers) else min(values)

    def real(key: str, work: str = "w2") -> float | None:
        return None if (padding := ours(work, key)) is None else 1 - padding

    def since_release(work: str, key: str) -> float | None:
        return _over(results.get(f"{work}/released", {}).get(key), ours(work, key))

    return {
        "speedup": _over(best("w1", "step"), ours("w1", "step")),
        "floor_ratio": _over(ours("w1", "step"), floor["step"] if floor else None),
        "memory_ratio": _over(ours("w1", "peak_bytes"), best("w1", "peak_bytes")),
        "start_ratio": _over(ours("w1", "second_start"), best("w1", "first_start", "second_start")),
        "w2_speedup": _over(best("w2", "step"), ours("w2", "step")),
        "w2_real_decoded": real("padding/decode"),
        "w2_real_trained": real("padding/train"),
        "cache_read_ratio": _over(1, real("padding/cache", "w3")),
        "w3_speedup": since_release("w3", "rollout"),
        "gsm8k_speedup": since_release("gsm8k", "step"),
    }


def targets(values: dict[str, float | None]) -> list[Record]:
    """Each target, against these ratios."""
    return [judged(what, values[key], bound, limit) for key, what, bound, limit in _TARGETS]


def judged(what: str, value: float | None, bound: str, limit: float) -> Record:
    """A target. `met` is None if its value was not measured."""
    met = None if value is None else _BOUNDS[bound](value, limit)
    return {"what": what, "value": value, "bound": bound, "limit": limit, "met": met}


def _over(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top and bottom else None
