"""Measures the checks on the model-labelled set in benchmarks/labelled, and on public problems.

    python -m benchmarks.checks DATA [--show=fresh] [--error=0.2] [--public]

DATA holds MATH-500 and MedQA, where the roots are found by id. Their other problems are the evaluation set.
No tokenizer is loaded, so the length check counts words. No model is asked: a script that knows the labels
stands in for the solver, and so those rows measure the voting rule alone.
"""

import argparse
import collections
import dataclasses
import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tdgrok import jsonl, load_problems
from tdgrok.data.choices import LETTERS, gold_text, posed
from tdgrok.data.problem import Problem
from tdgrok.decompose.checks import Checks, repeats_ancestor
from tdgrok.decompose.proposal import Proposal
from tdgrok.errors import UserError

LABELLED = Path(__file__).parent / "labelled"
ROOTS = ("math/math500/test.jsonl", "medical/medqa/phrases_no_exclude_test.jsonl")
PUBLIC = (
    "math/math_train/train_sample.jsonl",
    "math/gsm8k/test.jsonl",
    "math/deepscaler/train_aime.json",
    "medical/medqa/mediq_dev_sample.jsonl",
    "medical/mmlu/professional_medicine_test.csv",
)
MAX_WORDS = 100
PARTS = ("even", "odd", "more", "fresh")  # The halves, by id, of the first two files, and the later files.

# The flaws that need no solver, and the reason that each must be rejected with.
REASONS = {
    "contradicts_solution": "contradicts_solution",
    "states_answer": "states_answer",
    "repeats_ancestor": "repeats_ancestor",
    "repeats_evaluation": "repeats_evaluation",
    "too_long": "too_long",
}
NEED_REVIEW = ("dangling", "unverifiable")  # Only the plainest of these show without a reader.
NEED_SOLVER = ("wrong_gold", "missing_given")


class Case(NamedTuple):
    """A proposal and its label. `truth` is a careful solver's answer, and is empty if there is none."""

    problem: Problem
    ancestors: list[Problem]
    flaw: str
    truth: str
    part: str


def words(problem: Problem) -> int:
    """The length of a question with its options."""
    return len(posed(problem).split())


def load(data: Path) -> tuple[list[Case], list[Problem]]:
    """The set, and the evaluation problems."""
    public = {problem.id: problem for name in ROOTS for problem in load_problems(data / name)}
    lines = {key: [problem] for key, problem in public.items()}
    fields = {field.name for field in dataclasses.fields(Problem)}
    cases = []
    for name in ("trees", "flawed", *PARTS[2:]):
        for row in jsonl.read(LABELLED / f"{name}.jsonl"):
            problem = Problem.from_json({key: row[key] for key in row.keys() & fields})
            if copied := public.get(row.get("copies", "")):
                question = problem.question.format(copied.question)
                problem = dataclasses.replace(copied, question=question, solution="")
            ancestors, flaw = lines[row["parents"][0]], row.get("flaw", "")
            lines[row["id"]] = [problem, *ancestors]
            truth = gold_text(dataclasses.replace(problem, answer=row.get("truth", problem.answer)))
            part = name if name in PARTS else PARTS[int(row["id"], 16) % 2]
            cases.append(Case(problem, ancestors, flaw, truth * (flaw != "missing_given"), part))
    roots = {case.ancestors[-1].id for case in cases}
    return cases, [problem for key, problem in public.items() if key not in roots]


def outcome(case: Case, checks: Checks) -> str | None:
    """The reason that it is rejected with, when no solver is asked."""
    reason = checks.rejection(Proposal(case.problem), case.ancestors[0])
    return reason or ("repeats_ancestor" if repeats_ancestor(case.problem, case.ancestors) else None)


@dataclasses.dataclass
class StandIn:
    """Answers with a case's truth, or that it cannot tell. At the rate `error` it slips.

    Half of its slips land on a wrong or unsupported gold, as a teacher's would. The rest scatter.
    """

    case: Case
    error: float
    seed: int
    calls: int = 0

    def __call__(self, problem: Problem, number: int) -> str:
        self.calls += 1
        rng, answer = random.Random(f"{self.seed} {self.case.problem.id} {number}"), self.case.truth
        if rng.random() < self.error:
            others = [option for option in problem.options if option != answer]
            scattered = rng.choice(others) if others else str(rng.randrange(9000, 9005))
            answer = gold_text(problem) if self.case.flaw and rng.random() < 0.5 else scattered
        if answer in problem.options:
            answer = LETTERS[problem.options.index(answer)]
        return rf"\boxed{{{answer}}}" if answer else "I cannot tell from what is given."


def _share(hits: Iterable[bool]) -> str:
    counts = collections.Counter(hits)
    return f"{counts[True]}/{counts.total()}"


def report_free(cases: Sequence[Case], checks: Checks, show: Sequence[str]) -> None:
    """Prints what each check that needs no solver catches, and the good proposals that it rejects."""
    results = [(case, outcome(case, checks)) for case in cases]
    print(f"{'no solver':<22}" + "".join(f"{part + ': caught, false':>22}" for part in PARTS))
    for name, flaws in [*((reason, {flaw}) for flaw, reason in REASONS.items()), ("all", set(REASONS))]:
        cells = []
        for part in PARTS:
            here = [(case.flaw, reason) for case, reason in results if case.part == part]
            caught = _share(reason == REASONS[flaw] for flaw, reason in here if flaw in flaws)
            false = _share(reason in map(REASONS.get, flaws) for flaw, reason in here if not flaw)
            cells.append(f"{caught:>14}{false:>8}")
        print(f"{name:<22}" + "".join(cells))
    for flaw in NEED_REVIEW:
        rejected = _share(bool(reason) for case, reason in results if case.flaw == flaw)
        print(f"rejected, of the {flaw}: {rejected}")
    for flaw in ("guessable", ""):
        rejected = _share(reason == "guessable" for case, reason in results if case.flaw == flaw)
        claimed = (Proposal(case.problem, claimed=True) for case in cases if case.flaw == flaw)
        taught = _share(checks.rejection(proposal) == "guessable" for proposal in claimed)
        print(f"rejected as guessable, of the {flaw or 'good'}: {rejected}, and from a teacher {taught}")
    for case, reason in results:
        if case.part in show and reason != REASONS.get(case.flaw):
            print(f"{case.flaw or 'good'}, but {reason or 'admitted'}: {case.problem.question:.200}")


def report_votes(cases: Sequence[Case], error: float, seeds: int) -> None:
    """Prints the share that the vote rejects, of the claimed proposals that reach it."""
    free = Checks(words, MAX_WORDS)
    print(f"a scripted stand-in for the solver, slipping at the rate {error}, 3 solutions, {seeds} seeds")
    for flaw in (*NEED_SOLVER, ""):
        passed = [case for case in cases if case.flaw == flaw and not outcome(case, free)]
        reaching = [x for x in passed if free.rejection(Proposal(x.problem, claimed=True)) == "unconfirmed"]
        solvers = [StandIn(case, error, seed) for case in reaching for seed in range(seeds)]
        reasons = [
            Checks(words, MAX_WORDS, solver=solver).rejection(Proposal(solver.case.problem, claimed=True))
            for solver in solvers
        ]
        rejected, calls = sum(map(bool, reasons)) / len(solvers), sum(x.calls for x in solvers) / len(solvers)
        print(f"  {flaw or 'good':<16}{len(reaching):>4} posed, {rejected:.1%} rejected, {calls:.2f} calls")


def report_public(data: Path, show: bool) -> None:
    """Prints what is rejected of published problems, most of which are sound, when posed as proposals."""
    checks = Checks(lambda problem: 0, 0)
    for name in PUBLIC:
        problems = [dataclasses.replace(x, solution="") for x in load_problems(data / name)]
        found = [(reason, x) for x in problems if (reason := checks.rejection(Proposal(x)))]
        counts = dict(collections.Counter(reason for reason, _ in found))
        print(f"{name}: {len(found)}/{len(problems)} rejected {counts}")
        for reason, problem in found * show:
            print(f"  {reason}: {problem.question!r} {problem.answer}")


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs the command."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--show", action="append", default=[], choices=[*PARTS, "public"], help="list errors")
    parser.add_argument("--error", type=float, default=0.2, help="how often the stand-in slips")
    parser.add_argument("--public", action="store_true", help="also pose published problems as proposals")
    flags = parser.parse_args(arguments)
    try:
        cases, held_out = load(flags.data)
        report_free(cases, Checks(words, MAX_WORDS, held_out), flags.show)
        report_votes(cases, flags.error, seeds=20)
        if flags.public:
            report_public(flags.data, "public" in flags.show)
    except UserError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
