from fractions import Fraction

import pytest

from tdgrok.problems.problem import Problem
from tdgrok.verify.arithmetic import calculate
from tdgrok.verify.grade import FAILED, grade, verifiable
from tdgrok.verify.verifiers import VERIFIERS


@pytest.mark.parametrize(
    "response, gold, reason",
    [
        ("3 * 6 = 18. The answer is 18.", "18", "correct"),
        ("The answer is $1,250.50. I hope that helps, 2.", "1250.5", "correct"),
        ("The answer is: **18**", "18", "correct"),
        ("So the answer is 18 eggs.", "18", "correct"),
        ("It is 9.\n#### -3", "-3", "correct"),
        ("He has 4.\nA: 4", "4", "correct"),
        ("The answer is $18 a day.", "18", "correct"),
        ("**Answer**: .5", "0.5", "correct"),
        ("The final answer is:\n$$\n18\n$$", "18", "correct"),
        (r"\boxed{18 \text{ eggs}}. This answer is right.", "18", "correct"),
        ("The answer is 3 or the answer is 4.", "4", "hedged"),
        ("The answer is 3. Or 4.", "3", "hedged"),
        (r"\boxed{3} or 4", "3", "hedged"),
        (r"4, or maybe $\boxed{3}$", "3", "hedged"),
        (r"\boxed{3} is wrong. The answer is 4.", "3", "hedged"),
        ("The answer is 5 trillion", "5", "no_answer"),
        ("The answer is 5 tenths", "5", "no_answer"),
        ("5 is wrong", "5", "no_answer"),
        (r"\boxed{\frac{1}{2}3}", "1/23", "no_answer"),
        ("1000", "1,000", "correct"),
        ("1000.5", "1.0005E+03", "correct"),
        ("1e999999999", "1", "no_answer"),
        (r"\boxed{\frac{3}{4}}", "0.75", "correct"),
        (r"\boxed{56} and so \boxed{56}", "56", "correct"),
        (r"\boxed{(1, x)}", "(1,x)", "correct"),
        (r"\boxed{1}</think>\boxed{2}", "2", "correct"),
        ("The answer is 3. No, the answer is 4.", "3", "wrong"),
        ("The answer is 1.5", "1", "wrong"),
        ("The answer is -3", "3", "wrong"),
        (r"\boxed{\frac{1}{3^{61}}}", r"\frac{1}{3^{60}}", "wrong"),
        ("The answer is 5 mg", "5 g", "wrong"),
        (r"\boxed{3} or \boxed{4}", "3", "hedged"),
        (r"\boxed{3} or \boxed{4}", "4", "hedged"),
        (r"\boxed{7} no, \boxed{", "7", "broken_box"),
        (r"<think>\boxed{7}", "7", "unfinished_thought"),
        ("The answer is 3 or 4", "3", "no_answer"),
        ("The answer is 3 or four", "3", "no_answer"),
        ("The answer is 3 million", "3", "no_answer"),
        ("The answer is 10%", "10", "no_answer"),
        ("The answer is 1,2", "12", "no_answer"),
        (r"\boxed{1\frac{1}{2}}", "5.5", "no_answer"),
        (r"\boxed{9^{9^{9^9}}}", "9", "no_answer"),
        ("The answer is 1/0", "1", "no_answer"),
        ("She buys 7", "7", "no_answer"),
        ("7" * 50_000, "7", "no_answer"),
        ("", "7", "no_answer"),
    ],
    ids=lambda value: value[:30],
)
def test_math(response, gold, reason):
    assert grade(response, Problem("How many eggs a day, in millions?", gold)) == (
        reason == "correct",
        reason,
    )


def test_a_reply_cut_off_just_after_the_right_number_is_wrong():
    assert grade("The answer is 7", Problem("?", "7"), finished=False) == (False, "cut_off")


def test_an_abbreviation_does_not_end_the_answer():
    assert grade("The answer is St. Louis. It lies on a river.", Problem("?", "st. louis", "text")).correct


def test_text_keeps_its_zeros():
    problem = Problem("?", "0120", "text")
    assert [grade(text, problem).correct for text in ("0120", "120", "012")] == [True, False, False]


@pytest.mark.parametrize(
    "response, correct",
    [
        ("Answer depends on age. Answer: B", True),
        ("(B)", True),
        ("the liver", True),
        ("A or B", False),
        ("B. The liver", True),
        ("Answer: B) the liver.", True),
        ("Answer: B. The lung", False),
        ("Answer: B. or A.", False),
        ("A", False),
    ],
)
def test_choice(response, correct):
    assert grade(response, Problem("?", "B", "choice", options=("The lung", "The liver"))).correct == correct


def test_a_gold_that_cannot_be_read_pays_no_one():
    for problem in (
        Problem("?", ""),
        Problem("?", "C", "choice", options=("x", "y")),
        Problem("?", "1", "new"),
    ):
        assert not verifiable(problem)
        assert not grade(r"\boxed{}", problem).correct and not grade(problem.answer, problem).correct


def test_a_verifier_that_raises_gives_no_verdict(monkeypatch):
    monkeypatch.setitem(VERIFIERS, "math", lambda *_: 1 / 0)
    assert grade("7", Problem("?", "7")) == FAILED


def test_arithmetic_is_exact_and_nothing_else_is_run():
    assert calculate(".1+0.2") == Fraction(3, 10) and calculate("-(07-1)/4") == Fraction(-3, 2)
    for text in ("1/0", "1/(1/0)", "9**9**9", "7//2", "abs(1)", "2(3)", "", "...", "(" * 400):
        assert calculate(text) is None
