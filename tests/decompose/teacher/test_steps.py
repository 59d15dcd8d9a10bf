import pytest

from tdgrok.data.problem import Problem
from tdgrok.decompose.proposal import NotDecomposable
from tdgrok.decompose.teacher import steps
from tests.decompose.teacher.server import Server

PENS = Problem(
    "Ida buys 3 boxes of 8 pens. If she gives 5 away, how many dollars are the rest worth at $2 each?",
    "38",
    solution="She buys 3*8=<<3*8=24>>24 pens\nShe keeps 24-5=<<24-5=19>>19\nThey cost 19*2=$<<19*2=38>>38",
)


def golds(solution, domain="math", question="What is it?", **fields):
    problem = Problem(question, "99", solution=solution, **fields)
    return [step.gold.answer for step in steps.steps_to_ask(problem, domain)]


@pytest.mark.parametrize(
    ("solution", "wanted"),
    [
        ("It costs 600 * 2 = $1,200. Half is 1/2 = 0.5 of it.", ["1200", "0.5"]),
        ("We have 3 + 4 = 7. Again, 14 / 2 = 7. So 7 + 92 = 99.", ["7"]),
        ("Then x = 2 * 3 + y. So y = 4 x 5 more.", []),
        (
            r"Here $d = \sqrt{18} = 3\sqrt{2}.$ Then \[p = \frac{1}{6}.\] Also $y = 2x + 1$.",
            [r"3\sqrt{2}", r"\frac{1}{6}"],
        ),
        (r"Thus $\sum_{n=1}^{5} a_n$ is large. The total is $\boxed{99}$.", []),
        (r"So \begin{align*} a &= 2 + 3 = 5 \\ b &= a + c \end{align*} and so on.", ["5"]),
        ("She has 5/2 = 2 1/2 cups. It ends at 2:30 + 1 = 3:30. That is 3 * .5 = 1.5 million. Or n = 5!", []),
        ("Thus $x >= 4$. Also $n != 6$. We solve $x^2 - 5x + 6 = 0$.", []),
        ("This sign is called the halo sign.", []),
        (
            r"Note that $9879 = 100^2-11^2$. So $a = 2 \cdot 3 = (1 + 1)(3)$. Then $b = 1 + \pi$.",
            [r"1 + \pi"],
        ),
    ],
)
def test_a_step_gives_a_gold_only_if_it_ends_on_a_new_result(solution, wanted):
    assert golds(solution) == wanted


def test_a_result_that_the_problem_states_is_not_asked_for():
    assert golds("So 2 * 6 = 12. Then 12 + 3 = 15.", question="Of twelve eggs, how many?") == ["15"]


def test_a_medical_explanation_gives_terms_and_rounded_values():
    text = "The likeliest cause is iron deficiency. It is less common. This sign is called koilonychia."
    text += " It is not caused by insulin. Option B is the wrong answer."
    assert golds(text, "medicine") == ["iron deficiency", "koilonychia"]
    root = Problem("What is the QTc?", "371", "quantity", "The RR interval is 60/76 = 0.789 s.")
    (step,) = steps.steps_to_ask(root, "medicine")
    assert step.gold.kind == "quantity" and float(step.gold.lower) == pytest.approx(0.781, abs=1e-3)


@pytest.mark.parametrize(
    ("question", "story"),
    [
        (PENS.question, "Ida buys 3 boxes of 8 pens. Suppose she gives 5 away."),
        ("Let $x = 3$. Find $x^2$. Express it as a number.", "Let $x = 3$."),
        ("For how many $n$ is $n^2 < 50$?", ""),
        ("If I expand $9!$, how many zeros end it?", "Suppose I expand $9!$."),
        ("If Tom, who has 5, buys 3 then how many has he?", "Suppose Tom, who has 5, buys 3."),
        ("If $x = 3$, find $x^2$.", "Suppose $x = 3$."),
        ("If I draw 9, which is large, which is next?", "Suppose I draw 9, which is large."),
        ("A man has gout. The drug of choice is:", "A man has gout."),
    ],
)
def test_the_story_is_what_the_problem_tells_before_it_asks(question, story):
    assert steps.story_of(Problem(question, "1")) == story


def test_the_model_gives_the_words_and_the_reference_the_gold(make):
    def script(request):
        result = request.prompt.rpartition("answer is ")[2].rstrip(":")
        return {"24": "Question: How many pens does Ida buy? 24", "19": "How many pens does she keep?"}[
            result
        ]

    with Server(script) as server:
        teacher = make(server.url, way="steps")
        bought, kept = (x.problem for x in teacher.decompose(PENS, []))
        (again,) = teacher.decompose(kept, [])
        with pytest.raises(NotDecomposable, match="no_step_with_a_result"):
            teacher.decompose(bought, [])
    assert bought.question == f"{steps.story_of(PENS)} How many pens does Ida buy?"
    assert (bought.answer, kept.answer, kept.solution) == (
        "24",
        "19",
        "She buys 3*8=24 pens\nShe keeps 24-5=19",
    )
    assert again.problem == bought and again.claimed and len(server.requests) == 2


@pytest.mark.parametrize(
    "reply",
    [
        "She buys 24 pens.",
        "Does she buy 24 pens, and keep nineteen?",
        "How many dollars does Raj earn on Sunday?",
    ],
)
def test_a_reply_with_no_question_with_the_result_or_from_the_examples_is_dropped(make, reply):
    with Server(lambda request: reply) as server, pytest.raises(NotDecomposable, match="wrote_no_question"):
        make(server.url, way="steps").decompose(PENS, [])
