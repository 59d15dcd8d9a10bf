import pytest

from tdgrok.decompose.proposal import NotDecomposable
from tdgrok.decompose.story import split_question

TOLD = "A bag holds 6 figs."


@pytest.mark.parametrize(
    ("closing", "condition", "ask", "aside"),
    [
        ("How many figs are there?", "", "How many figs are there?", ""),
        ("If he has 5 bags, how many are there?", "He has 5 bags.", "How many are there?", ""),
        ("If he eats 50% then how many are left?", "He eats 50%.", "How many are left?", ""),
        ("Given that he has 5, calculate the total.", "He has 5.", "Calculate the total.", ""),
        ("How many does Omar eat if he has 5 bags?", "Omar has 5 bags.", "How many does Omar eat?", ""),
        ("If he were to buy 5, what is left?", "Suppose he were to buy 5.", "What is left?", ""),
        ("How many will be given 2 figs?", "", "How many will be given 2 figs?", "Consider 2 figs."),
        ("How many are in 4 bags and 2 jars?", "", None, "Consider 4 bags and 2 jars."),
        ("After he eats 2, how many are left?", "", None, "Consider what happens after he eats 2."),
        ("How many do the three boys eat?", "", None, ""),
        ("How many are left? Round down.", "", None, ""),
        ("How many are left? Assume that 2 rot.", "Assume that 2 rot.", "How many are left?", ""),
    ],
)
def test_the_closing_question_gives_up_its_facts(closing, condition, ask, aside):
    assert split_question(f"{TOLD} {closing}") == (f"{TOLD} {condition}".strip(), ask or closing, aside)


@pytest.mark.parametrize("closing", ["", "How many are ripe? How many are not?"])
def test_a_problem_must_ask_one_thing(closing):
    with pytest.raises(NotDecomposable, match="unclear_question"):
        split_question(f"{TOLD} {closing}")
