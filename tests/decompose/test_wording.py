import pytest

from tdgrok.decompose.equations import find_equations
from tdgrok.decompose.wording import blanked, plain


def statements(sentence):
    text, equations = find_equations(sentence)
    return [blanked(text, equations, index) for index in range(len(equations))]


@pytest.mark.parametrize(
    ("sentence", "statement"),
    [
        ("So, Ida has 3 x 4 = <<3*4=12>>12 pens", "Ida has ___ pens."),
        ("So far Ida has 3*4=12 pens.", "So far Ida has ___ pens."),
        ("Next year Ida has 3*4=12 pens.", "Next year Ida has ___ pens."),
        ("That means the pens cost 3*4=$<<3*4=12>>12.", "The pens cost $___."),
        ("She owns 12 pens because 3 x 4 = <<3*4=12>>12", "She owns ___ pens."),
        ("She owns twelve pens because 3 x 4 = <<3*4=12>>12", "She owns ___ pens."),
        ("The red share is 100% - 35% = 65%.", "The red share is ___%."),
        ("Ida = 3 * 4 = <<3*4=12>>12 pens", "Ida: ___ pens."),
        ("First find the cost of the pens: 3 pens * $4/pen = $<<3*4=12>>12", "The cost of the pens is $___."),
        (
            "Then subtract the two to find how many cups are left: 9 - 2 = 7",
            "The number of cups that are left is ___.",
        ),
        ("If Ida has 3 boxes, Omar has 3*2=6 boxes of pens.", "Omar has ___ boxes of pens."),
        (
            "Ida fills 3 boxes, so she packs 3*4=12 red pens today.",
            "Ida fills 3 boxes, so she packs ___ red pens today.",
        ),
        ("The red share is 3/4 = <<3/4=0.75>>0.75 or 75%.", "The red share is ___."),
    ],
)
def test_the_calculation_and_its_result_are_blanked(sentence, statement):
    assert statements(sentence) == [statement]


@pytest.mark.parametrize(
    "sentence",
    [
        "3*4=<<3*4=12>>12",
        "9 - 2 = 7 kg",
        "That gives 3*4=12 red pens.",
        "Then multiply the boxes by the pens: 3*4=12 pens",
        "First add up all the red pens: 3+9=12",
        "The red pens number x = 24/2 = <<24/2=12>>12.",
        "She owns many pens because 3 x 4 = 12",
    ],
)
def test_an_unclear_sentence_gives_no_statement(sentence):
    assert statements(sentence) == [""]


def test_two_equations_in_a_sentence_get_a_clause_each():
    sentence = "Ida has 3*4=<<3*4=12>>12 pens and Omar has 12+5=<<12+5=17>>17 pens."
    assert statements(sentence) == ["Ida has ___ pens.", "Omar has ___ pens."]


def test_a_remark_is_a_fact_unless_it_is_algebra():
    assert plain("So 1 crate = 40 figs") == "1 crate is 40 figs."
    assert plain("Let x be the 40 figs.") == ""
