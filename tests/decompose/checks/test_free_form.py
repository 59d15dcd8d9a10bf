import pytest

from tdgrok.config import VerifyConfig
from tdgrok.data.problem import Problem
from tdgrok.decompose.checks import Checks, repeats_ancestor
from tdgrok.decompose.proposal import Proposal
from tdgrok.verify.grader import Grader

CASE = "A man of 40 has fever, a stiff neck and a purple rash. His spinal fluid is cloudy."
GERMS = ("Neisseria meningitidis", "Listeria", "Cryptococcus")
MENINGITIS = Problem(f"{CASE} Which organism is the cause?", "A", "choice", options=GERMS)
WHEEL = Problem("A wheel of radius 7 turns 5 times. How far does the wheel roll?", r"70\pi")
# They pass every check but the last.
CAN_BE_COPIED = {
    "Let $a = 4$ and $ab = 16$. Find $b$.",
    "A square has side 4. What is a quarter of its area?",
    "Ida has 8 pens and loses 4 pens. How many pens has Ida?",
    "Take 4 from 8.",
}


def rejection(problem, parent=None, held_out=(), **fields):
    return Checks(lambda problem: 0, 0, held_out).rejection(Proposal(problem, **fields), parent)


def test_a_question_may_not_point_to_earlier_work():
    assert rejection(Problem("Triple the result of the previous step.", "15")) == "not_self_contained"
    assert rejection(Problem("Each term is 3 times the previous term. Which follows 5?", "15")) is None


@pytest.mark.parametrize(
    "problem",
    [
        Problem("How is 91 split?", "try each small prime in turn"),
        Problem("What is half of 1?", r"\frac{1}{2"),
        Problem("Which organ makes bile?", "A", "choice", options=("Liver", "Spleen", "liver.")),
        Problem("Which organ makes bile?", "A", "choice", options=("Liver",)),
        Problem("Which organ makes bile?", "C", "choice", options=("Lung", "Spleen")),
    ],
)
def test_an_answer_must_be_one_that_can_be_judged(problem):
    assert rejection(problem) == "not_verifiable"


@pytest.mark.parametrize(
    "problem",
    [
        Problem("Draw 2 of 5 cards. How many hands are there? Explain your reasoning.", "10"),
        Problem("Which genotype is a carrier's?", "B", "choice", options=("AA", "Aa", "aa")),
    ],
)
def test_what_only_looks_open_or_repeated_passes(problem):
    assert rejection(problem) is None


def test_a_users_own_kind_may_ask_for_an_example(tmp_path):
    (tmp_path / "mine.py").write_text("def prime(answer, response, problem):\n    return answer == '7'\n")
    grader = Grader(VerifyConfig(custom=f"prime={tmp_path}/mine.py:prime"))
    problem = Problem("Give an example of a prime.", "any", "prime")
    assert Checks(lambda problem: 0, 0, grader=grader).rejection(Proposal(problem)) is None
    assert rejection(problem) == "not_verifiable"


@pytest.mark.parametrize(
    ("flawed", "sound"),
    [
        ("Let $a = 4$ and $ab = 16$. Find $a$.", "Let $a = 4$ and $ab = 16$. Find $b$."),
        ("A square has side 4. What is its side?", "A square has side 4. What is a quarter of its area?"),
        (
            "Ida has four pens. How many pens has Ida?",
            "Ida has 8 pens and loses 4 pens. How many pens has Ida?",
        ),
        ("Halve 8. The answer is 4.", "Take 4 from 8."),
    ],
)
def test_an_equal_number_gives_the_gold_away_only_if_it_is_what_is_asked(flawed, sound):
    assert rejection(Problem(flawed, "4")) == "states_answer"
    assert rejection(Problem(flawed, "4"), reading=True) is None
    assert rejection(Problem(sound, "4")) == ("guessable" if sound in CAN_BE_COPIED else None)


@pytest.mark.parametrize(
    ("problem", "other"),
    [
        (Problem("What distance does a wheel roll in five turns, if its radius is 7?", r"70 \pi"), WHEEL),
        (
            Problem(
                "Fever, a purple rash, a stiff neck and cloudy spinal fluid in a man of 40 point to what?",
                "C",
                "choice",
                options=GERMS[::-1],
            ),
            MENINGITIS,
        ),
    ],
)
def test_a_problem_in_other_words_is_a_repeat(problem, other):
    assert rejection(problem, parent=other) == "repeats_ancestor"
    assert repeats_ancestor(problem, [Problem("What is 2 + 2?", "4"), other])
    assert rejection(problem, held_out=[other]) == "repeats_evaluation"


@pytest.mark.parametrize(
    ("problem", "parent"),
    [
        (Problem(r"A wheel rolls $14\pi$ in a turn. How far does it roll in 5 turns?", r"70\pi"), WHEEL),
        (
            Problem(f"{CASE} What is inflamed?", "A", "choice", options=("Meninges", "Pleura", "Myocardium")),
            MENINGITIS,
        ),
        (
            Problem(
                f"{CASE} Staining finds paired cocci. Which organism is the cause?",
                "A",
                "choice",
                options=GERMS,
            ),
            MENINGITIS,
        ),
    ],
)
def test_a_subproblem_may_share_its_parents_story_and_with_a_new_fact_its_gold(problem, parent):
    assert rejection(problem, parent) is None
    assert not repeats_ancestor(problem, [parent])


@pytest.mark.parametrize("fields", [{"added": ""}, {"calculation": "5"}])
def test_what_a_rule_built_is_not_read_as_prose(fields):
    problem = Problem("Find $AB$.", "5", solution="The answer is 6.")
    assert rejection(problem, **fields) is None
    assert rejection(problem, claimed=True, **fields) == "contradicts_solution"


def test_bare_arithmetic_may_not_hold_its_gold():
    assert rejection(Problem("0010+0090", "00010")) == "states_answer"
