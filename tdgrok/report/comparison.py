"""A comparison's tables, from what `compare.json` holds, as Markdown, as LaTeX and for a terminal."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tdgrok.report.summary import aligned, one_line

Summary = Mapping[str, Any]  # The contents of `compare.json`. `schemas.Summary` lists the fields.

_TOKENS = "tokens_to_target"
_LATEX = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    # A bracket that opens a row would be taken for an argument of the line break before it.
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}"},
}


class Table(NamedTuple):
    """A table of plain text. Each format escapes it, so that no cell becomes markup."""

    caption: str
    cells: Sequence[Sequence[str]]  # The first row is the header, and the first column has the rows' names.


def comparison_tables(summary: Summary) -> list[Table]:
    """The scores, in all and by benchmark, the differences, what was spent, and how each depth did."""
    tables = _scores(summary), *_by_benchmark(summary), _differences(summary), *_spending(summary)
    return [table for table in tables if table.cells[1:]]


def brief_tables(summary: Summary) -> list[Table]:
    """What fits a terminal: the scores' means, the differences in pass@1, and what was spent."""
    scores, differences = _scores(summary), _differences(summary)
    means = [[name, *(cell.partition(" [")[0] for cell in cells)] for name, *cells in scores.cells]
    return [
        Table(
            f"Percent, after {summary['budget']:,} tokens, on {measured(summary, 'held_out')} held-out roots",
            means,
        ),
        *_by_benchmark(summary),
        Table("Paired differences, with 95% intervals", [row[:2] for row in differences.cells]),
        Table("What a run spent", _spending(summary)[0].cells),
    ]


def curves_note(summary: Summary) -> str:
    """What the curves show, and why they do not end on the figures of the tables."""
    point = next(iter(summary["methods"].values()))["curves"][0][0]
    drawn = max((int(key[5:]) for key in point if re.fullmatch(r"pass@[0-9]{1,9}", key)), default=1)
    seeds, fresh = len(summary["seeds"]), summary["samples"]
    note = f"A line is the mean of {seeds} seeds, and its band their range. " * (seeds > 1)
    note += (
        f"The curves are the runs' own evaluations in training, of {drawn} responses a problem. The table "
        f"measures the base and each last policy again, on {fresh} fresh ones, so the two differ by chance."
    )
    if drawn != fresh:
        note += f" More tries find more: the curves have pass@{drawn}, and the table pass@{fresh}."
        note += f" Solved is right in half of {drawn} here, and of {fresh} there." * ("solved" in point)
    return f"{note} Signal is of the steps since the last point here, and of the whole run there."


def _scores(summary: Summary) -> Table:
    methods, sizes, seeds = summary["methods"], summary["problems"], len(summary["seeds"])
    keys, constant = list(next(iter(methods.values()))["measures"]), summary["constant"]
    rows = {"base": summary["base"]["measures"], f'always "{constant["answer"]:.30}"': {"pass@1": constant}}
    rows |= {name: method["measures"] for name, method in methods.items()}
    caption = (
        f"Percent after {summary['budget']:,} tokens, from {summary['samples']} fresh samples of "
        f"each of {measured(summary, 'held_out')} held-out roots. The 95% intervals count "
        + (f"problems and {seeds} seeds." if seeds > 1 else "problems alone, as there is one seed.")
    )
    if "zero_reward" in sizes:
        caption += (
            f" Solved: of {sizes['zero_reward']} zero-reward training roots, those now right half the time."
        )
    if "easy" in sizes:
        caption += f" Easy: pass@1 on {measured(summary, 'easy')} easy problems."
    cells = [[name, *(_score(key, row.get(key)) for key in keys)] for name, row in rows.items()]
    return Table(caption, [["", *(_title(summary, key) for key in keys)], *cells])


def _by_benchmark(summary: Summary) -> list[Table]:
    """A table of method by benchmark, if `data.eval` has several."""
    if not (sets := summary.get("benchmarks")):
        return []
    first, *others = summary["methods"]
    cells = [
        ["", *sets],
        ["problems", *(_part(x["problems"], x["total"]) for x in sets.values())],
        *(
            [name, *(_score("", x["pass@1"].get(name)) for x in sets.values())]
            for name in ("base", first, *others)
        ),
        *(
            [f"{name} less {first}", *(_difference("", x["against_first"].get(name)) for x in sets.values())]
            for name in others
        ),
    ]
    return [Table("Pass@1 by benchmark, in percent, with 95% intervals.", cells)]


def _differences(summary: Summary) -> Table:
    first, methods = next(iter(summary["methods"])), summary["methods"]
    keys = list(methods[first]["measures"])
    cells = [
        [f"{name} less {other}", *(_difference(key, method["against"][other].get(key)) for key in keys)]
        for other in (first, "base")
        for name, method in methods.items()
        if other in method["against"]
    ]
    caption = (
        "Paired differences, with 95% intervals. Those of signal count seeds alone, and those of tokens also "
        "the gaps between evaluations. None is corrected for the number of comparisons."
    )
    return Table(caption, [["", *(_title(summary, key) for key in keys)], *cells])


def _spending(summary: Summary) -> list[Table]:
    methods = summary["methods"]
    spent = [
        [name, *map(_count, [*method["tokens"].values(), method["steps"]]), f"{method['seconds'] / 60:.1f}"]
        for name, method in methods.items()
    ]
    caption = (
        "What a run spent. The budget is of generated tokens, or of trained ones where nothing is sampled. "
        f"Finding the zero-reward roots took {_count(summary['base']['probe_tokens'])}, once for all runs."
    )
    depths = [
        [name, str(x["depth"]), _count(x["groups"]), *(_percent(x[key]) for key in ("success", "signal"))]
        for name, method in methods.items()
        for x in method["depths"]
    ]
    return [
        Table(caption, [["", "Generated", "Prompt", "Trained", "Teacher", "Steps", "Minutes"], *spent]),
        Table(
            "A run's training groups by depth, in percent.",
            [["", "Depth", "Groups", "Success", "Signal"], *depths],
        ),
    ]


def measured(summary: Summary, name: str) -> str:
    """How many problems of a set were measured: "64 of 500", or "64" if no more are known."""
    count = summary["problems"][name]
    return _part(count, summary.get("totals", {}).get(name, count))


def _part(count: int, total: int) -> str:
    return f"{count:,}" + f" of {total:,}" * (total > count)


def _title(summary: Summary, key: str) -> str:
    return f"Tokens to {summary['target']:.0%}" if key == _TOKENS else key if "@" in key else key.title()


def _score(key: str, estimate: Mapping[str, Any] | None) -> str:
    if estimate is None:
        return ""
    if estimate["mean"] is None:
        reached = sum(x is not None for x in estimate["seeds"])
        return f"{reached} of {len(estimate['seeds'])} seeds" if key == _TOKENS else ""
    write = _count if key == _TOKENS else _percent
    ends = [max(x, 0) if key == _TOKENS else min(max(x, 0), 1) for x in estimate["interval"] or ()]
    return write(estimate["mean"]) + (f" [{', '.join(map(write, ends))}]" if ends else "")


def _difference(key: str, estimate: Mapping[str, Any] | None) -> str:
    if estimate is None or estimate["mean"] is None:
        return ""
    write = _count if key == _TOKENS else _percent
    ends = f" [{', '.join(map(write, estimate['interval']))}]" if estimate["interval"] else ""
    return f"{'+' * (estimate['mean'] > 0)}{write(estimate['mean'])}{ends} {estimate['verdict']}"


def _percent(share: float | None) -> str:
    return "" if share is None else f"{round(100 * share, 1) + 0.0:.1f}"


def _count(count: float) -> str:
    return f"{count / 1000:,.0f}k" if abs(count) >= 10_000 else f"{round(count):,}"


def stacked(cell: str) -> list[str]:
    """Splits "+5.0 [1.0, 9.0] better" into three lines. On one line, such cells are too wide for a page."""
    return re.split(r" (?=\[)|(?<=\]) ", cell)


def markdown(tables: Sequence[Table]) -> str:
    """The tables as Markdown."""

    def text(cell: str) -> str:
        return re.sub(r"[\\`*|<>&$~]|\](?=\()|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(cell))

    def one(table: Table) -> str:
        header, *rows = (f"| {' | '.join(map(text, row))} |" for row in table.cells)
        return "\n".join(
            [text(table.caption), "", header, "|---" + "|--:" * (len(table.cells[0]) - 1) + "|", *rows]
        )

    return "\n\n".join(map(one, tables)) + "\n"


def latex(tables: Sequence[Table]) -> str:
    """The tables as LaTeX, which needs the packages booktabs and adjustbox."""

    def text(cell: str) -> str:
        escaped = one_line(cell).translate(str.maketrans(_LATEX))
        return re.sub(r"(?<![\w-])-(?=[0-9])", "$-$", escaped)

    def lines(row: Sequence[str]) -> str:
        stacks = itertools.zip_longest(row[:1], *map(stacked, row[1:]), fillvalue="")
        return "\n".join(" & ".join(map(text, line)) + r" \\" for line in stacks)

    def one(table: Table) -> str:
        header, *rows = map(lines, table.cells)
        columns = "l" + "r" * (len(table.cells[0]) - 1)
        top = [r"\begin{table}", r"\centering", rf"\caption{{{text(table.caption)}}}", r"\smallskip"]
        top += [r"\begin{adjustbox}{max width=\linewidth}", rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
        bottom = [r"\bottomrule", r"\end{tabular}", r"\end{adjustbox}", r"\end{table}"]
        return "\n".join([*top, header, r"\midrule", *rows, *bottom])

    return "\n\n".join([r"% \usepackage{booktabs, adjustbox}", *map(one, tables)]) + "\n"


def plain(tables: Sequence[Table]) -> str:
    """The tables in aligned columns, for a terminal."""
    return "\n\n".join(
        f"{one_line(x.caption)}\n\n{aligned([list(map(one_line, row)) for row in x.cells])}" for x in tables
    )
