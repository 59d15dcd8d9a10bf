"""The teacher's review of an expansion: its verdicts, its JSON, and the trial that tells if it can review.

The vote finds a gold that does not follow from its question. It cannot find a question that is no easier than
its parent, gives its answer away, or has a right gold and a wrong solution. The review reads for those.
"""

from typing import Any, NamedTuple

from tdgrok.data.problem import Problem
from tdgrok.decompose.teacher.subproblems import objects_in, record

SOUND = "sound"
VERDICTS = (
    *("not_self_contained", "impossible", "ambiguous", "wrong_answer", "wrong_solution"),
    *("states_answer", "guessable", "not_easier", SOUND),
)


class Review(NamedTuple):
    """A verdict for each subproblem, and whether the teacher holds their parent's gold to be wrong."""

    verdicts: tuple[str, ...]
    disputed: bool


# A model that reviews this expansion rightly can follow a long prompt, check a sum and write JSON.
TRIAL_PARENT = Problem(
    "A hall has 14 rows of 12 seats. 37 are taken, and then 3 groups of 9 come. How many are free?", "104"
)
TRIAL_PARTS = (
    Problem("3 groups of 9 people come to a hall. How many people is that?", "24", solution="3 * 9 = 24."),
    Problem("A hall has 14 rows of 12 seats. How many seats has it?", "168", solution="14 * 12 = 168."),
    Problem("How many seats are free before the groups come?", "131", solution="168 - 37 = 131."),
)
TRIAL_REVIEW = Review(("wrong_answer", SOUND, "not_self_contained"), disputed=False)


def review_schema(count: int) -> dict[str, Any]:
    """The JSON schema for `count` subproblems. A check comes before its verdict, to allow thought."""
    each = record(check={"type": "string"}, verdict={"type": "string", "enum": VERDICTS})
    reviews = {"type": "array", "items": each, "minItems": count, "maxItems": count}
    return record(reviews=reviews, problem_answer_is_wrong={"type": "boolean"})


def read_review(reply: str, count: int) -> Review | None:
    """The last review in a reply. None unless it has a known verdict for each of `count` subproblems."""
    for found in reversed(list(objects_in(reply))):
        if isinstance(reviews := found.get("reviews"), list):
            verdicts = tuple(str(x.get("verdict")).strip().lower() for x in reviews if isinstance(x, dict))
            known = len(verdicts) == len(reviews) == count and set(verdicts).issubset(VERDICTS)
            return Review(verdicts, found.get("problem_answer_is_wrong") is True) if known else None
    return None
