import dataclasses

import pytest

import tdgrok
from tdgrok import jsonl
from tdgrok.data.problem import Problem
from tdgrok.decompose.proposal import NotDecomposable
from tdgrok.decompose.teacher.review import Review, read_review
from tests.decompose.teacher.server import Server, boxed, in_turn, reviewed, subproblems

ROOT = Problem("What is 6 * 7 + 5 * 9?", "87", solution="6 * 7 = 42. Also 5 * 9 = 45. So 42 + 45 = 87.")
LISTED = subproblems(
    {"question": "What is 6 * 7?", "answer": "42"}, {"question": "What is 5 * 9?", "answer": "45"}
)


def script(request):
    return LISTED if request.decomposing else boxed(42)


def test_a_review_needs_a_known_verdict_for_each_subproblem():
    assert read_review(f"So:\n```json\n{reviewed('Sound', 'impossible')}```", 2) == Review(
        ("sound", "impossible"), False
    )
    for reply in (
        reviewed("sound"),
        reviewed("sound", "fine"),
        '{"reviews": ["sound", "sound"]}',
        "All sound.",
    ):
        assert read_review(reply, 2) is None


def test_one_review_rejects_before_any_vote_and_flags_a_wrong_root(tmp_path):
    config = tdgrok.load_config()
    config.data.train = [ROOT]
    config.tree.update(decomposer="teacher", max_depth=1)
    with Server(script, review=in_turn(reviewed("sound", "not_easier", disputed=True))) as server:
        config.teacher.update(url=server.url, cache=str(tmp_path / "cache"))
        for _ in range(2):  # The journal keeps the flag.
            built = tdgrok.build_trees(config, tmp_path / "trees", every_root=True)
            assert (built["admitted"], built["rejected"], built["flagged"]) == (
                1,
                {"review_not_easier": 1},
                {"disputed": 1},
            )
    assert [x.problem for x in server.requests] == [ROOT.question, "What is 6 * 7?", "What is 6 * 7?"]
    assert jsonl.read(tmp_path / "trees/forest.jsonl")[0]["flags"] == ["disputed"]


def test_what_no_review_has_passed_is_not_admitted(make):
    with Server(script, review=lambda request: "They look fine.") as server:
        assert [x.flaw for x in make(server.url, review=True).decompose(ROOT, [])] == [
            "review_unreadable"
        ] * 2


@pytest.mark.parametrize(("answers", "disputed"), [((88, 88, 88), True), ((88, 88, 89), False)])
def test_a_gold_is_disputed_if_all_its_own_solutions_agree_on_another(make, answers, disputed):
    with Server(in_turn(*map(boxed, answers))) as server:
        teacher = make(server.url)
        with pytest.raises(NotDecomposable, match="teacher_cannot_solve"):
            teacher.decompose(dataclasses.replace(ROOT, solution=""), [])
    assert (ROOT.id in teacher.disputed) == disputed


@pytest.mark.parametrize(
    ("verdicts", "lists"), [(("wrong_answer", "sound", "not_self_contained"), True), (("sound",) * 3, False)]
)
def test_a_trial_review_chooses_the_way_once_for_a_workdir(make, tmp_path, verdicts, lists):
    def asks_for_a_list(trial, cache):
        with Server(lambda x: LISTED if x.decomposing else "What is the product?", trial=trial) as server:
            make(server.url, way="auto", cache=str(tmp_path / cache)).decompose(ROOT, [])
        return server.requests[0].decomposing

    assert asks_for_a_list(lambda request: reviewed(*verdicts), "first") == lists
    assert asks_for_a_list(lambda request: pytest.fail("a second trial"), "lost") == lists
