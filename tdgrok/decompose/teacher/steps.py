"""The way of asking that suits a small model: one step of the reference solution at a time.

    story      Mia buys 4 bags of 6 pears and eats 5.     the problem, without what it asks
    step       She buys 4 * 6 = 24 pears.                 its result, 24, is the gold
    question   How many pears does Mia buy?               the only words that the model writes

The subproblem is the story and the question. The vote then tells whether that question leads to the gold.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tdgrok.data.choices import gold_text
from tdgrok.data.golds import Gold, free_gold
from tdgrok.data.problem import Problem
from tdgrok.decompose.numbers import RESULT, numbers_in, parse_number
from tdgrok.decompose.proposal import Proposal
from tdgrok.decompose.remainder import solution_steps
from tdgrok.decompose.remainder_spoilers import formulas_in
from tdgrok.decompose.text import COMMAND, asks, sentences, stated

_CLOSED = re.compile(r"(?:[-+\d.,^{}()/ ]|\\(?:[dt]?frac|sqrt|pi)(?![a-z]))+")
# A condition may hold a command or a "which" of its own: "If I expand 9!, which is large, find ...".
_ASK = rf"(?:(?<=,\$)|,|,? then) (?:{COMMAND})|,?(?: then)? (?:how|what|which(?=[^,]*\Z))"
_CONDITION = re.compile(rf"If (.+?)(?:{_ASK})\b", re.DOTALL | re.IGNORECASE)
_DELIMITER = re.compile(r"\$|\\[\])]|\\end\{[\w*]+\}")
_EQUALS = re.compile(r"(?<![<>!])=")
_GOES_ON = re.compile(r":\d|!| \d+/\d| ?(?:hundred|thousand|[mb]illion|dozen)")  # 3:30, 5!, 2 1/2.
_IRRATIONAL = re.compile(r"\\sqrt|\\pi")
_NO_FACT = re.compile(r"\b(?:not|never|no|option|answer)\b", re.IGNORECASE)
_TERM = re.compile(
    r"\b(?:called|known as|caused by|due to|(?:cause|choice|diagnosis|treatment) is|is(?= an? | the ))"
    r"(?: an?| the)? ([a-z][\w'-]+(?: [a-z][\w'-]+){0,2})\.?\Z",
    re.IGNORECASE,
)


class Step(NamedTuple):
    """A step of a solution that ends on a result.

    Attributes:
      work: The earlier steps whose results it uses, and then itself. It is its subproblem's solution.
    """

    text: str
    gold: Gold
    work: Sequence[str]


def steps_to_ask(problem: Problem, domain: str) -> list[Step]:
    """The steps whose result is new: not the problem's gold, one of its givens, or an earlier result."""
    steps: dict[object, Step] = {}
    for text in solution_steps(problem):
        if (gold := _result(text, problem, domain)) and (value := _value(gold.answer)) not in steps:
            used = (x for key, x in steps.items() if key in numbers_in(text) or x.gold.answer in text.split())
            work = [*dict.fromkeys(line for earlier in used for line in earlier.work), text]
            steps[value] = Step(text, gold, work)
    steps.pop(_value(gold_text(problem)), None)
    return [step for step in steps.values() if not _states(problem.question, step.gold.answer)]


def story_of(problem: Problem) -> str:
    """What a problem tells before it asks. "If he has 5, how many ..." leaves "Suppose he has 5."."""
    parts = sentences(problem.question) or [" "]
    ask = next(filter(asks, parts), parts[-1])
    told = problem.question.rpartition(ask)[0]
    condition = _CONDITION.match(ask)
    return (told + (f"Suppose {condition[1]}." if condition else "")).strip()


def question_in(reply: str, step: Step, prompt: str) -> str:
    """A reply's first question. Empty if it has none, copies an example's or states the step's result."""
    found = re.search(r"(?m)^(?:Question[^:?]*: *)?([\w$].*?\?)", reply)
    return found[1] if found and found[1] not in prompt and not _states(found[1], step.gold.answer) else ""


def proposal_for(story: str, question: str, step: Step, domain: str) -> Proposal:
    """The subproblem of a step. It is claimed, since only the model says that the question has this gold."""
    fields = {**step.gold._asdict(), "solution": "\n".join(step.work), "notes": {"domain": domain}}
    return Proposal(Problem(f"{story} {question}".strip(), **fields), claimed=True)


def _result(text: str, problem: Problem, domain: str) -> Gold | None:
    """A step's last value after an `=` that has no variable. In medicine, else the term that it ends on."""
    if equations := [row for x in formulas_in(text) for row in x.split("\\\\") if "=" in row]:
        values = (_DELIMITER.sub("", _EQUALS.split(row)[-1]).strip(" \n.,;") for row in reversed(equations))
        # "= 0" ends an equation, and "= 10^2 - 1" is a calculation that is not done yet.
        closed = (x for x in values if _CLOSED.fullmatch(x) and x.count("{") == x.count("}"))
        return next((Gold(x, "math") for x in closed if parse_number(x) or _IRRATIONAL.search(x)), None)
    place = max((found.start() for found in _EQUALS.finditer(text)), default=0)
    if (last := RESULT.match(text, place)) and not _GOES_ON.match(text, last.end()):
        value = last[1].replace(",", "")
        rounded = problem.kind == "quantity" and "/" not in value and not float(value).is_integer()
        return free_gold(value, "quantity", {"tolerance": "1%"}) if rounded else Gold(value, "math")
    term = _TERM.search(text) if domain == "medicine" and not _NO_FACT.search(text) else None
    return Gold(term[1], "text") if term else None


def _value(gold: str) -> object:
    number = parse_number(gold)
    return "".join(gold.lower().split()) if number is None else number


def _states(text: str, gold: str) -> bool:
    number = parse_number(gold)
    return gold.lower() in text.lower() if number is None else abs(number) in stated(text)
