"""A teacher that runs on the run's own devices."""

import itertools
import shutil

import pytest

import tdgrok
from tdgrok import UserError, jsonl
from tdgrok.config_dicts import freeze
from tdgrok.decompose.teacher.chat import Ask
from tdgrok.run import setup
from tdgrok.run.embedded import EmbeddedModel
from tests import tiny
from tests.run import babbler

pytestmark = pytest.mark.filterwarnings("ignore:Sharding info not provided")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("babbler")


@pytest.fixture(scope="module")
def config(folder):
    keys = babbler.settings(folder) | {"steps": 8}
    return lambda **values: tiny.config_dict(**keys | {x.replace("__", "."): y for x, y in values.items()})


@pytest.fixture(scope="module")
def unbroken(config, folder):
    tdgrok.train(config(), folder / "run")
    return folder / "run"


def outcome(workdir):
    rows = [tiny.repeatable(row) for row in jsonl.read(workdir / "metrics.jsonl")]
    trained = [{key: x for key, x in row.items() if not key.startswith("teacher/")} for row in rows]
    return trained, rows[-1]["teacher/tokens"], jsonl.read(workdir / "forest_log.jsonl")


@pytest.fixture
def loads(monkeypatch):
    """The folders from which weights are loaded."""
    found, load = [], setup.load_weights
    monkeypatch.setattr(setup, "load_weights", lambda *given: found.append(given[1].name) or load(*given))
    return found


def test_the_policy_writes_subproblems_at_each_lag_and_trains_on_them(unbroken):
    rows, _, log = outcome(unbroken)
    expansions = [x for x in log if x.get("event") == "expansion"]
    assert {x["step"] for x in expansions} == {2, 4, 6, 8}
    admitted = [problem for x in expansions for problem in x["admitted"]]
    assert len(admitted) > 2 and any(x["rejected"] for x in expansions)
    assert any(row.get("depth1/signal") for row in rows)
    assert all(x["answer"] == "7" and x["question"].startswith("Ida has") for x in admitted)
    assert [x["way"] for x in jsonl.read(unbroken / "teacher.jsonl") if "way" in x][-1] == "steps"


@pytest.mark.parametrize(("replies", "loses_cache"), [(5, False), (45, False), (60, True)])
def test_a_run_that_dies_while_requests_wait_ends_like_an_unbroken_one(
    config, unbroken, tmp_path, monkeypatch, replies, loses_cache
):
    reply, count = EmbeddedModel._reply, itertools.count()

    def dying(*given):
        if next(count) == replies:
            raise MemoryError
        return reply(*given)

    monkeypatch.setattr(EmbeddedModel, "_reply", dying)
    with pytest.raises(MemoryError):
        tdgrok.train(config(), tmp_path / "run")
    tdgrok.train(config(**{"teacher.cache": str(tmp_path)} if loses_cache else {}), tmp_path / "run")
    (rows, paid, log), (wanted_rows, wanted_paid, wanted_log) = map(outcome, (tmp_path / "run", unbroken))
    assert (rows, log) == (wanted_rows, wanted_log) and (paid == wanted_paid or loses_cache)


def test_a_policy_in_training_loads_no_second_copy_and_shares_no_reply(config, unbroken, tmp_path, loads):
    last = tdgrok.train(config(steps=2), tmp_path / "run")[-1]
    assert loads == ["model"] and last["teacher/tokens"] == last["teacher/tokens_used"] > 0


def test_the_budget_is_exceeded_by_one_request_at_most_and_training_goes_on(config, tmp_path, caplog):
    keys = {"teacher__way": "steps", "teacher__budget": 400, "steps": 4}
    last = tdgrok.train(config(**keys), tmp_path / "run")[-1]
    paid = [x["tokens"] for x in jsonl.read(tmp_path / "run/teacher.jsonl")]
    assert sum(paid[:-1]) < 400 <= sum(paid) and last["pending"] and "budget of 400" in caplog.text
    keys |= {"teacher__budget": 0, "steps": 6}
    tdgrok.train(config(**keys), tmp_path / "run")
    log = jsonl.read(tmp_path / "run/forest_log.jsonl")
    late, done = (
        {x["parent"] for x in log if x.get("event") == event} for event in ("deferral", "expansion")
    )
    assert late and late <= done


def test_half_the_budget_buys_whole_splits(config, tmp_path):
    def built(name, budget):
        keys = {"teacher__way": "steps", "teacher__budget": budget, "teacher__cache": str(tmp_path / name)}
        return tdgrok.build_trees(config(**keys), tmp_path / f"{name}_trees", every_root=True)

    half = built("half", built("whole", 0)["teacher"]["teacher/tokens"] // 2)
    assert 12 <= half["unfinished"] <= 28


def test_a_tree_that_needs_no_teacher_enters_whole_at_its_turn(tmp_path):
    keys = {"steps": 4, "grpo__prompts_per_step": 4, "eval__problems": 4, "tree__patience": 8, "tree__lag": 3}
    tdgrok.train(
        tiny.config_dict("addition", **keys, teacher__model="policy", teacher__cache=str(tmp_path)),
        tmp_path / "run",
    )
    log = jsonl.read(tmp_path / "run/forest_log.jsonl")
    assert {x["step"] for x in log if x.get("event") in ("expansion", "deferral")} == {3}
    assert max(x["depth"] for x in jsonl.read(tmp_path / "run/forest.jsonl")) == 4


def test_a_comparison_refuses_a_wrong_teacher_before_it_samples(config, tmp_path):
    with pytest.raises(UserError, match=r"teacher\.model=\./absent"):
        tdgrok.compare(config(teacher__model="./absent"), tmp_path / "run")
    assert not (tmp_path / "run/probe.json").exists()


def test_another_model_serves_decompose_and_a_notebook_through_one_cache(config, folder, tmp_path, loads):
    shutil.copytree(folder / "model", tmp_path / "other")
    other = config(teacher__model=str(tmp_path / "other"), teacher__way="steps")
    built = tdgrok.build_trees(other, tmp_path / "trees", every_root=True)
    assert loads == ["other"] and built["admitted"] > 2 and not built["unfinished"]
    assert built["teacher"]["teacher/cached"] == 0  # The rounds find their own replies again.
    child = next(x for x in jsonl.read(tmp_path / "trees/forest.jsonl") if x["depth"])
    root = next(x for x in tdgrok.load_problems(other.data.train) if x.id == child["parents"][0])
    assert [x.id for x in tdgrok.grow_tree(root, other).problems] == [root.id, child["id"]]


def test_decompose_probes_and_teaches_with_one_copy_of_the_policy(config, tmp_path, loads):
    assert tdgrok.build_trees(config(), tmp_path / "trees")["admitted"] and loads == ["model"]


def test_another_teachers_weights_are_taken_from_the_policys_memory(config, folder):
    frozen = freeze(config(teacher__model=str(folder / "model"), model__dtype="bfloat16"))
    policy = setup.Setup(frozen)
    before, teacher = policy.held, EmbeddedModel(frozen, policy)
    assert policy.held - before == before / 8  # Half as wide, and with no gradient or moments.
    (_, reply), *_ = teacher.complete([Ask("so " * 2048, 0, brief=True)])
    assert (reply.outcome, reply.tokens) == ("too_long", 0)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"teacher__model": "./absent"}, r"teacher\.model=\./absent is not a folder.*set teacher\.url"),
        ({"teacher__extra": '{"top_k": 1}'}, r"teacher\.extra is for a server"),
        ({"data__train": "addition"}, r"can split no problem.*no_solution"),
    ],
)
def test_a_mistake_is_told_before_the_workdir_is_touched(config, tmp_path, keys, message):
    if keys.get("data__train"):
        keys = {"data__train": [{"question": f"What is {n} + 1?", "answer": n + 1} for n in range(9)]}
    with pytest.raises(UserError, match=message):
        tdgrok.train(config(**keys), tmp_path / "run")
    assert not (tmp_path / "run").exists()
