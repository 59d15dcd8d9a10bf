import json
import threading

import pytest

import tdgrok
from tdgrok import jsonl
from tdgrok.cli import main
from tdgrok.decompose import custom
from tdgrok.decompose.proposal import OverBudget, Unavailable
from tdgrok.rl.rollouts import Group
from tdgrok.run import prober
from tdgrok.run.build_trees import command
from tdgrok.run.storage.workdir import Workdir, locked
from tdgrok.tasks import addition
from tdgrok.tasks.addition import addition_problem
from tdgrok.verify.verdict import CORRECT, CUT_OFF, FAILED, TIMEOUT, WRONG
from tests import tiny
from tests.decompose.teacher.server import Fault, Reply, Server, boxed, subproblems

OUTPUT = ("forest.jsonl", "forest_log.jsonl", "manifest.json")
SPLIT = addition.decompose
# Six additions of four columns, and no two of them have a column in common.
ROOTS = [addition_problem([n + 1] * 4 + [0] * 10, [1, 2, 3, 4] + [0] * 10) for n in range(6)]


def config(**values):
    return tiny.config_dict("addition", **{"data__train": ROOTS, "eval__problems": 4} | values)


def build(folder, **values):
    return tdgrok.build_trees(config(**values), folder, every_root=True)


def output(folder):
    return [(folder / name).read_bytes() for name in OUTPUT]


@pytest.fixture
def asked(monkeypatch):
    """The problems that the decomposer is given. `before` is called on each first."""

    class Asked(list):
        def before(self, problem):
            pass

    def decompose(problem):
        seen.before(problem)
        seen.append(problem)
        return SPLIT(problem)

    seen = Asked()
    monkeypatch.setattr(addition, "decompose", decompose)
    monkeypatch.setattr(command, "_PAUSES", (0, 0))
    return seen


def test_all_needs_no_model_and_with_no_evaluation_data_takes_every_root(tmp_path, capsys):
    jsonl.write(tmp_path / "roots.jsonl", [root.to_json() for root in ROOTS])
    flags = {"model.name": tmp_path / "model", "data.train": tmp_path / "roots.jsonl", "data.eval": ""}
    command = ["decompose", "--config=addition", "--all", f"--workdir={tmp_path / 'trees'}"]
    assert main(command + [f"--config.{key}={value}" for key, value in flags.items()]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "roots        6, all taken",
        "proposals    36",
        "admitted     36",
        "rejected     0",
        "declined     24: 24 single_column",
        "nodes        6 at depth 0, 12 at depth 1, 24 at depth 2",
        "views        root_only.parquet (6 rows), sub_only.parquet (36 rows), mixed.parquet (42 rows)",
        f"folder       {tmp_path / 'trees'}",
    ]


def test_evaluation_problems_are_left_out(tmp_path):
    result = build(tmp_path, data__eval=[ROOTS[0], SPLIT(ROOTS[1])[0].problem])
    assert ROOTS[0].id not in (tmp_path / "forest.jsonl").read_text()
    assert (result["nodes"], result["rejected"]) == ([5, 9, 18], {"repeats_evaluation": 1})


def test_the_views_build_the_same_trees_through_stored(tmp_path):
    first = build(tmp_path / "a")
    again = build(tmp_path / "b", tree__decomposer="stored", tree__stored=str(tmp_path / "a/mixed.parquet"))
    assert again["views"] == first["views"]


WORKED = [
    tdgrok.Problem(
        f"Find term {n}.", "77", solution=f"Here $a = {n}1$. Then $b = 22$. Then $c = 33$. Add them."
    )
    for n in (4, 5)
]


@pytest.mark.parametrize("file", ["forest.jsonl", "mixed.parquet"])
def test_rungs_come_back_from_stored_trees_as_they_were(file, tmp_path):
    values = {"data__train": WORKED, "data__eval": "", "tree__decomposer": "auto"}
    first = build(tmp_path / "a", **values)
    values |= {"tree__decomposer": "stored", "tree__stored": str(tmp_path / "a" / file)}
    assert (first["nodes"], first["flagged"]) == ([2, 2, 2, 2], {})
    assert build(tmp_path / "b", **values)["views"] == first["views"]


def test_it_stops_before_the_workdir_is_made_if_nothing_can_be_split(tmp_path):
    roots = [tdgrok.Problem(f"What is {n} * 7?", n * 7) for n in (3, 4)]
    message = r"mostly no_solution\); give worked solutions .* as teacher.model, or .*method=grpo$"
    with pytest.raises(tdgrok.UserError, match=message):
        build(tmp_path / "trees", data__train=roots, tree__decomposer="auto")
    assert not (tmp_path / "trees").exists()


@pytest.mark.parametrize("held_out", ["", ROOTS[:1]])
def test_all_is_bound_by_no_length_of_training(held_out, tmp_path):
    values = {"data__train": ROOTS[1:], "data__eval": held_out, "grpo__row_tokens": 3}
    assert build(tmp_path, sampler__max_prompt_tokens=2, **values)["nodes"] == [5, 10, 20]
    assert build(tmp_path, sampler__max_prompt_tokens=3, **values)["nodes"] == [5, 10, 20]


def test_a_folder_that_was_built_under_the_length_limit_resumes_under_it(tmp_path):
    values = {"data__eval": "", "sampler__max_prompt_tokens": 40}
    build(tmp_path, **values)
    before, settings = output(tmp_path), json.loads((tmp_path / "decompose.json").read_text())
    del settings["limited"]
    (tmp_path / "decompose.json").write_text(json.dumps(settings))
    for _ in range(2):
        build(tmp_path, data__train=[*ROOTS, tdgrok.Problem("1" * 50, "1")], **values)
        assert output(tmp_path) == before


def test_timing_does_not_decide_who_gets_the_last_nodes(tmp_path, asked):
    assert build(tmp_path / "a", tree__max_nodes=5)["rejected"] == {"over_budget": 1}
    first, _, third, *_ = sorted(ROOTS, key=lambda root: root.id)
    overtaken, waits = threading.Event(), []

    def before(problem):
        if problem == third:
            overtaken.set()
        elif problem == first and threading.current_thread() is not threading.main_thread():
            waits.append(overtaken.wait(30))  # The main thread only tries whether any root can be split.

    asked.before = before
    assert build(tmp_path / "b", tree__max_nodes=5)["nodes"] == [6, 5] and waits == [True]
    assert output(tmp_path / "b") == output(tmp_path / "a")


@pytest.mark.parametrize(
    ("trouble", "tries", "advice"),
    [(Unavailable, 3, "once the teacher answers"), (OverBudget, 1, "with a higher teacher.budget")],
)
def test_the_rest_is_built_around_an_outage_and_a_resume_ends_the_same(
    trouble, tries, advice, tmp_path, asked, caplog
):
    build(tmp_path / "a")
    refused = []

    def refuse(problem):
        if problem == ROOTS[2]:
            refused.append(problem)
            raise trouble("it says no")

    asked.before = refuse
    result = build(tmp_path / "b")
    assert (result["unfinished"], result["nodes"], len(refused)) == (1, [6, 10, 20], tries)
    assert f"(it says no); the same command finishes them {advice}" in caplog.text
    assert json.loads((tmp_path / "b/manifest.json").read_text())["complete"] is False
    del asked.before, asked[:]
    assert build(tmp_path / "b", teacher__budget=7)["unfinished"] == 0
    assert len(asked) == 7
    assert output(tmp_path / "b") == output(tmp_path / "a")


def test_a_teacher_that_stays_down_is_not_asked_for_every_node(tmp_path, asked, capsys):
    def refuse(problem):
        asked.append(problem)
        raise Unavailable("it is down")

    asked.before = refuse
    assert main(["decompose", "--config=addition", "--all", f"--workdir={tmp_path}"]) == 1
    assert "unfinished   256" in capsys.readouterr().out
    assert 3 * 20 <= len(asked) < 3 * 24


def test_a_greater_depth_goes_on_from_the_trees_that_are_there(tmp_path, asked):
    assert build(tmp_path, tree__max_depth=1)["nodes"] == [6, 12]
    assert build(tmp_path, tree__max_depth=2)["nodes"] == [6, 12, 24]
    assert len(asked) == 1 + 18  # The first shows that a root can be split.


def test_a_rerun_writes_over_no_edit_and_the_edits_make_new_views_each_time(tmp_path):
    build(trees := tmp_path / "trees", tree__max_depth=1)
    rows, view = jsonl.read(trees / "forest.jsonl"), (trees / "mixed.parquet").read_bytes()
    for name, edit in [("mixed.parquet", b"edited"), ("forest.jsonl", json.dumps(rows[0]).encode())]:
        (trees / name).write_bytes(edit)
        with pytest.raises(tdgrok.UserError, match=f"{name} has been edited .*tree.stored"):
            build(trees, tree__max_depth=1)
        assert (trees / name).read_bytes() == edit
        (trees / name).unlink()
    build(trees, tree__max_depth=1)
    assert (trees / "mixed.parquet").read_bytes() == view
    for gold in ("123", "456"):
        jsonl.write(tmp_path / "mended.jsonl", [*rows[:-2], rows[-1] | {"answer": gold}])
        assert build(tmp_path / "new", tree__decomposer="auto", tree__stored=str(tmp_path / "mended.jsonl"))[
            "nodes"
        ] == [6, 11]
        assert gold in [x.answer for x in tdgrok.load_problems(tmp_path / "new/sub_only.parquet")]


def test_a_function_that_exits_leaves_its_node_unfinished_until_it_works(
    tmp_path, asked, monkeypatch, caplog
):
    monkeypatch.setattr(custom, "_PAUSES", (0,))
    (tmp_path / "own.py").write_text(
        "import os, sys\n"
        "def split(problem, failures):\n"
        f"    if problem.id == {ROOTS[0].id!r} and not os.path.exists(__file__ + '.ok'):\n"
        "        sys.exit(0)\n"
        "    return [{'question': f'Count {problem.question}', 'answer': '1000'}]\n"
    )
    values = {"tree__decomposer": f"{tmp_path}/own.py:split", "tree__max_depth": 1}
    result = build(tmp_path / "trees", **values)
    assert (result["unfinished"], result["nodes"], result["declined"]) == (1, [6, 5], {})
    assert f"own.py:split failed 1 times on {ROOTS[0].id} (SystemExit: 0, at own.py:4)" in caplog.text
    with pytest.raises(tdgrok.UserError, match=r"SystemExit: 0.*mend it"):
        tdgrok.grow_tree(ROOTS[0], config(**values))
    (tmp_path / "own.py.ok").touch()
    assert build(tmp_path / "trees", **values)["nodes"] == [6, 6]
    (tmp_path / "own.py").write_text("split = lambda *_: None")
    assert build(tmp_path / "trees", **values)["nodes"] == [6]


def test_a_workdir_of_other_work_is_refused(tmp_path):
    build(tmp_path / "trees")
    before = output(tmp_path / "trees")
    for values, message in [
        ({"tree__max_depth": 1}, r"another config's trees \(tree.max_depth is 4 there and 1 here"),
        ({"data__train": ROOTS[1:]}, "other problems than data.train"),
    ]:
        with pytest.raises(tdgrok.UserError, match=message):
            build(tmp_path / "trees", **values)
    with pytest.raises(tdgrok.UserError, match="built with --all"):
        tdgrok.build_trees(config(), tmp_path / "trees")
    with pytest.raises(tdgrok.UserError, match="give another"):
        tdgrok.train(config(), tmp_path / "trees")
    with locked(tmp_path / "trees", ""), pytest.raises(tdgrok.UserError, match="in use"):
        build(tmp_path / "trees")
    assert output(tmp_path / "trees") == before
    (tmp_path / "run").mkdir()
    Workdir(tmp_path / "run", tiny.config("addition")).write_config()
    with pytest.raises(tdgrok.UserError, match="holds a training run"):
        build(tmp_path / "run")


def test_a_real_policy_is_probed_once_and_a_kill_changes_nothing(tmp_path, monkeypatch, capsys):
    hard = tdgrok.load_problems("addition")[:5]
    easy = [addition_problem([n] + [0] * 13, [1] + [0] * 13) for n in range(5)]
    settings = config(data__train=hard + easy, data__eval="", eval__problems=1, grpo__prompts_per_step=4)
    calls, probe = [], prober.Prober.sample
    # The first prober does all the work, which saves a compile.
    monkeypatch.setattr(prober.Prober, "sample", lambda *x: calls.append(x) or probe(calls[0][0], *x[1:]))
    result = tdgrok.build_trees(settings, tmp_path)
    assert "1 problems of data.train are held out" in capsys.readouterr().err
    nodes, whole = jsonl.read(tmp_path / "forest.jsonl"), output(tmp_path)
    parents = {parent for node in nodes for parent in node["parents"]}
    failing = {node["id"] for node in nodes if (node["successes"], node["attempts"]) == (0, 16)}
    harder = {node["id"] for node in nodes if "no_easier" in node.get("flags", ())}
    assert harder == failing - {x.id for x in hard + easy} != set()
    first = next(x for x in jsonl.read(tmp_path / "journal.jsonl") if x["id"] in failing)
    assert 1 <= len(set(first["failures"])) == len(first["failures"]) <= 3
    assert parents == failing > {x.id for x in hard} & {node["id"] for node in nodes}
    assert (result["probed"], result["zero_reward"]) == (9, len(failing & {x.id for x in hard}))
    assert result["views"]["root_only"]["rows"] == result["zero_reward"] < 9

    lines = (tmp_path / "journal.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "journal.jsonl").write_text("".join(lines[:6]) + lines[6][:20])
    before = len(calls)
    settings.sampler.stages, settings.sampler.cache_tokens = 2, 9999  # They change no rollout.
    assert tdgrok.build_trees(settings, tmp_path) == result
    assert output(tmp_path) == whole
    probed = sum(len(problems) for _, problems, _ in calls[before:])
    assert probed == sum('"event": "probe"' in line for line in lines) - 6


def script(monkeypatch, verdicts):
    """Stands in for the policy. `verdicts` gives a group's from a problem and the group's number."""

    def call(self, problems, group):
        bare = tdgrok.Problem("With no options to show.", "")
        return [Group(0, bare, [f"not {x.answer}"] * 8, verdicts(x, group)) for x in problems]

    monkeypatch.setattr(prober.Prober, "sample", call)


def taken(folder, roots, **values):
    """Names the roots that were decomposed, each with what the decomposer was shown."""
    folder.mkdir()
    (folder / "own.py").write_text(
        "def split(problem, failures):\n"
        "    return [{'question': f'Count {problem.question} {failures}', 'answer': '1000'}]\n"
    )
    values |= {"tree__decomposer": f"{folder / 'own.py'}:split", "tree__max_depth": 1}
    tdgrok.build_trees(config(data__train=roots, **values), folder)
    return sorted(node["question"] for node in jsonl.read(folder / "forest.jsonl") if node["depth"])


def test_guessing_is_no_success_and_a_verifiers_failure_no_evidence(tmp_path, monkeypatch):
    roots = [tdgrok.Problem(name, "A", "choice", options=("1", "2", "3", "4")) for name in ("guess", "know")]
    roots += [tdgrok.Problem(name, "7") for name in ("once", "late", "broken", "flaky")]
    groups = {
        "guess": [[CORRECT] * 2 + [WRONG] * 6] * 2,
        "know": [[CORRECT] * 7 + [WRONG]],
        "once": [[CORRECT] + [WRONG] * 7],
        "late": [[WRONG] * 8, [CORRECT] + [WRONG] * 7],
        "broken": [[FAILED] * 8] * 4,
        "flaky": [[FAILED] + [WRONG] * 7] * 3,
    }
    script(monkeypatch, lambda problem, group: groups[problem.question][group])
    assert taken(tmp_path / "a", roots) == ["Count flaky ['not 7']", "Count guess ['not A']"]


def test_a_verifier_that_times_out_grows_no_tree_until_it_is_mended(tmp_path, monkeypatch):
    settings = config(tree__max_depth=1)
    for verdict, grows in ((TIMEOUT, False), (WRONG, True)):
        script(monkeypatch, lambda problem, group, verdict=verdict: [verdict] * 8)
        assert bool(tdgrok.build_trees(settings, tmp_path)["admitted"]) == grows


def test_a_node_that_is_always_cut_off_counts_only_if_most_others_finish(tmp_path, monkeypatch, caplog):
    roots = [tdgrok.Problem(name, "7") for name in "abcd"]
    script(monkeypatch, lambda problem, group: [CUT_OFF if problem.question == "a" else CORRECT] * 8)
    assert taken(tmp_path / "few", roots) == ["Count a ['not 7']"]
    assert "cut off" not in caplog.text
    script(monkeypatch, lambda problem, group: [CORRECT if problem.question == "a" else CUT_OFF] * 8)
    assert taken(tmp_path / "most", roots) == []
    assert caplog.text.count("most rollouts are cut off at sampler.max_new_tokens=16") == 1


def test_a_teachers_outage_and_the_resume_pay_for_nothing_twice(tmp_path, asked):
    roots = [tdgrok.Problem(f"What is {n} * 7 + 1?", str(n * 7 + 1), solution="Multiply.") for n in (3, 5, 6)]
    down, paid = {"What is 5 * 7?"}, []

    def teach(request):
        if request.problem in down:
            return Fault(503)
        paid.append((request.prompt, request.body.get("seed")))
        n = int(request.problem.split()[2])
        if not request.decomposing:
            return boxed(n * 7)
        return subproblems({"question": f"What is {n} * 7?", "answer": str(n * 7), "solution": boxed(n * 7)})

    with Server(teach) as server:
        values = {"data__train": roots, "tree__decomposer": "teacher", "tree__max_depth": 1}
        values |= {"teacher__url": server.url, "teacher__retries": 0, "teacher__cache": str(tmp_path / "c")}
        result = build(tmp_path / "trees", **values)
        assert result["unfinished"] >= 1
        assert result["nodes"][0] == 3
        down.clear()
        result = build(tmp_path / "trees", **values)
    assert (result["unfinished"], result["nodes"]) == (0, [3, 3])
    assert len(paid) == len(set(paid))
    assert result["teacher"]["teacher/tokens"] == 100 * (len(paid) + 2 + 3)  # With the trial and the reviews.


def test_a_higher_limit_makes_up_for_replies_that_were_cut_off(tmp_path):
    def teach(request):
        if request.body["max_tokens"] < 500:
            return Reply("", "length")
        return (
            subproblems({"question": "What is 3 * 7?", "answer": "21"}) if request.decomposing else boxed(21)
        )

    with Server(teach) as server:
        values = {"data__train": [tdgrok.Problem("What is 3 * 7 + 1?", "22", solution="Multiply.")]}
        values |= {"tree__decomposer": "teacher", "tree__max_depth": 1, "teacher__url": server.url}
        values |= {"teacher__cache": str(tmp_path / "cache")}
        assert build(tmp_path / "trees", teacher__max_tokens=100, **values)["nodes"] == [1]
        assert build(tmp_path / "trees", teacher__max_tokens=500, **values)["nodes"] == [1, 1]
