"""The plain text that commands print at their end: of a run, an evaluation, trees and a preflight."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tdgrok.data.dialects import GOLD_FAILS
from tdgrok.verify.verdict import UNJUDGED

SCORE = "eval/pass@1"  # What a run is judged by. Of several benchmarks, it is the macro average.
UNITS_FIRST = (
    "The additions' digits are written units first, padded with zeros: 19 + 4 = 23 is 910+400 = 3200."
)

_OPTIMISTIC = (
    "This checkpoint was picked as the best on these problems, so its score is optimistic.\n"
    "For a fair one, set data.eval to problems that the run did not evaluate."
)
_WIDE = 4  # How many scores with their intervals fit in a line.
_SHOWN_AT_ZERO = ("roots", "zero_reward", "proposals", "admitted", "rejected", "declined")


def best_evaluation(rows: Iterable[Mapping[str, Any]]) -> Mapping[str, Any] | None:
    """The row of metrics with the highest score, the first one in a tie. None if none was evaluated."""
    # Equal counts, summed in another order, may differ in their last bit.
    return max((row for row in rows if SCORE in row), key=lambda row: round(row[SCORE], 12), default=None)


def coverage(row: Mapping[str, Any]) -> str:
    """Text such as " on 64 of 500 problems" if a row's evaluation left problems out, and else empty."""
    count, total = row.get("eval/problems", 0), row.get("eval/total", 0)
    return f" on {count:,} of {total:,} problems" * (count < total)


def mean_signal(rows: Sequence[Mapping[str, Any]]) -> float:
    """The share of a run's groups that had signal."""
    signals = [row["signal"] for row in rows if row["signal"] is not None]
    return sum(signals) / max(len(signals), 1)


def headline(rows: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """A run's summary, from the rows of `metrics.jsonl`. A fact that does not apply is an empty string."""
    last, sampled = rows[-1], any(row["signal"] is not None for row in rows)
    evaluated, withheld = [row for row in rows if SCORE in row], last.get(f"flagged/{GOLD_FAILS}", 0)
    return {
        "steps": f"{last['step']:,}",
        "tokens": f"{last['tokens']:,}",
        "subproblems": f"{last['nodes'] - last['roots']:,}",
        "left out": f"{withheld:,} of {last['roots']:,} roots, as {GOLD_FAILS}" * bool(withheld),
        "signal": f"{mean_signal(rows):.1%}" * sampled,
        "no verdict": _faults(rows),
        "pass@1": _accuracy(evaluated, last["step"]),
        "best": _best(evaluated),
    }


def _faults(rows: Sequence[Mapping[str, Any]]) -> str:
    """On how many responses the verifier broke down, in training and in evaluation, by reason."""
    counts = {
        x.reason: sum(row.get(f"{part}verdicts/{x.reason}") or 0 for row in rows for part in ("", "eval/"))
        for x in UNJUDGED
    }
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)


def _accuracy(evaluated: list[Mapping[str, Any]], step: int) -> str:
    if not evaluated:
        return ""
    latest = evaluated[-1]
    responses = sum(count for key, count in latest.items() if key.startswith("eval/verdicts/"))
    return (
        " -> ".join(f"{row[SCORE]:.1%}" for row in evaluated[:1] + evaluated[1:][-1:])
        + f" of {responses:,} held-out responses" * bool(responses)
        + coverage(latest)
        + f", at step {latest['step']:,}" * (latest["step"] != step)
    )


def _best(evaluated: list[Mapping[str, Any]]) -> str:
    if len(evaluated) < 2 or not (best := best_evaluation(evaluated)):
        return ""
    if not best["step"]:
        return f"{best[SCORE]:.1%} at step 0: no evaluation beat the base model"
    return f"{best[SCORE]:.1%} at step {best['step']} (optimistic: picked from {len(evaluated)} evaluations)"


def benchmark_tables(evaluation: Mapping[str, Any]) -> str:
    """Tables of what `tdgrok.evaluate` returned: the main scores, pass@k, and the verdicts' reasons."""
    average = evaluation["average"]
    # A name comes from a file's name, and must not carry control characters to the terminal.
    rows = [
        ("".join(x if x.isprintable() else "?" for x in name), scores)
        for name, scores in evaluation["benchmarks"].items()
    ]

    def columns(keys: Sequence[str], cell: Callable[[Any, str], str], last: str = "average") -> str:
        shown = rows + [(last, average)] * (len(rows) > 1)
        return aligned([["", *keys], *([name, *(cell(x, key) for key in keys)] for name, x in shown)])

    passes = [key for key in average["intervals"] if key.startswith("pass@") and key != "pass@1"]
    main = [
        "problems",
        *["unusable"] * (average["total"] > average["usable"]),
        *(key.replace("_", " ") for key in ("too_long", "trained_on") if average[key]),
        *(key for key in average["intervals"] if key not in passes),
        *["chance"] * bool(average["chance"]),
        "cut off",
        "tokens",
    ]
    step, unlike = evaluation["step"], ", ".join(evaluation["unlike_run"])
    policy = "the base model, untrained:" if step is None else f"the checkpoint of step {step}, from"
    return "\n\n".join(
        [
            f"Scores of {policy} {evaluation['model']}. In brackets, 95% intervals over problems.",
            *[f"These are not the run's own, so it may score far lower here: {unlike}."] * bool(unlike),
            columns(main, _benchmark_cell),
            *[_OPTIMISTIC] * evaluation["optimistic"],
            *(columns(passes[at : at + _WIDE], _benchmark_cell) for at in range(0, len(passes), _WIDE)),
            columns(list(average["verdicts"]), lambda x, key: f"{x['verdicts'].get(key, 0):,}", "total"),
            f"The responses are in {evaluation['folder']}",
        ]
    )


def _benchmark_cell(scores: Mapping[str, Any], column: str) -> str:
    if column in scores["intervals"]:
        low, high = scores["intervals"][column]
        return f"{scores[column]:.1%} ({100 * low:.1f}-{100 * high:.1f})"
    return {
        "problems": f"{scores['problems']:,} of {scores['total']:,}",
        "unusable": f"{scores['total'] - scores['usable']:,}",
        "too long": f"{scores['too_long']:,}",
        "trained on": f"{scores['trained_on']:,}",
        "chance": f"{scores['chance']:.1%}" if scores["chance"] else "-",
        "cut off": f"{scores['cut_off']:.1%}",
        "tokens": f"{scores['length']:,.0f}",
    }[column]


def tree_summary(result: Mapping[str, Any]) -> str:
    """A line for each total in what `tdgrok.build_trees` returned."""
    return listed(tree_facts(result))


def tree_facts(result: Mapping[str, Any]) -> dict[str, str]:
    """Those totals as text, by name. Most are left out when they are 0."""
    facts = {
        key.replace("_", "-"): _tree_total(key, total)
        for key, total in result.items()
        if key != "probed" and (total or (total is not None and key in _SHOWN_AT_ZERO))
    }
    if "probed" in result:
        facts["roots"] += ", all taken" if result["probed"] is None else ", all probed"
    return facts


def _tree_total(key: str, total: Any) -> str:
    if key == "nodes":
        return ", ".join(f"{count:,} at depth {depth}" for depth, count in enumerate(total))
    if key == "teacher":
        return ", ".join(f"{x:,} {name.rpartition('/')[2].replace('_', ' ')}" for name, x in total.items())
    if key == "views":
        return ", ".join(f"{view['path']} ({view['rows']:,} rows)" for view in total.values())
    if isinstance(total, Mapping):
        each = ", ".join(f"{count:,} {reason}" for reason, count in total.items())
        return f"{sum(total.values()):,}: {each}".rstrip(": ")
    return f"{total:,}" if isinstance(total, int) else str(total)


def memory_table(result: Mapping[str, Any]) -> str:
    """A preflight's result: the memory that a chip needs while each program runs, and a step's time."""
    mesh = " x ".join(f"{axis} {size}" for axis, size in result["mesh"].items())
    hbm, needs = result["hbm"], {"weights and state": result["state"], **result["programs"]}
    estimated = not result["compiled"]
    return "\n".join(
        [
            f"{result['tpu']}: {result['chips']} chips as {mesh}, with {result['attention']} attention",
            "",
            f"{'':<20}{'GiB a chip':>12}{f'of {hbm / 2**30:.2f}':>10}",
            *(f"{name:<20}{need / 2**30:>12,.2f}{need / hbm:>10.0%}" for name, need in needs.items()),
            "",
            *["The programs were not compiled: their figures are lower bounds, from shapes."] * estimated,
            {True: "It fits.", False: "It does not fit.", None: "It may fit."}[result["fits"]],
            *(_least_time(result["time"], result["cache_tokens"]) if result["time"] else []),
            *(f"Not checked: {what}." for what in result["unchecked"]),
        ]
    )


def _least_time(time: Mapping[str, float], cache_tokens: int) -> list[str]:
    parts = {
        "cache": "reading the KV cache",
        "weights": f"the weights, in {time['turns']:,} turns of decoding",
        "update": "the update, if every group has signal",
    }
    return [
        "",
        f"With prompts of {time['prompt_tokens']:,} tokens and responses of {time['response_tokens']:,} on "
        f"average, a step takes at least {sum(time[part] for part in parts):,.4g} s at peak rates:",
        *(f"{time[part]:>10,.4g} s  {what}" for part, what in parts.items()),
        f"It is bound by {parts[max(parts, key=time.__getitem__)]}.",
        f"A data shard's cache holds {cache_tokens:,} tokens. Rollouts that it puts back add "
        f"{time['again']:.0%} to the tokens decoded.",
        "",
    ]


def listed(facts: Mapping[str, str]) -> str:
    """A line for each fact that is not empty."""
    return "\n".join(f"{name:<12} {text}" for name, text in facts.items() if text)


def table(scores: Mapping[str, Mapping[str, float]]) -> str:
    """A table with a row for each name. An int is shown as a count, and a float as a percentage."""

    def cell(value: float | None) -> str:
        return "" if value is None else format(value, "," if isinstance(value, int) else ".1%")

    keys = list(dict.fromkeys(key for score in scores.values() for key in score))
    cells = [
        ["", *keys],
        *([name, *(cell(score.get(key)) for key in keys)] for name, score in scores.items()),
    ]
    return aligned(cells)


def aligned(cells: Sequence[Sequence[str]]) -> str:
    """Rows of text in columns: the first flush left, the others flush right."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, values, widths[1:])]).rstrip()
        for name, *values in cells
    ]
    return "\n".join(lines)


def one_line(text: str) -> str:
    """The text on one line, with no control characters that a terminal would act on."""
    return " ".join("".join(x if x.isprintable() else " " for x in text).split())
