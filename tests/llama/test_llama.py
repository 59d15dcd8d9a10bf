"""The teacher on a real llama.cpp server. `make test` leaves these out, and `make test-llama` runs them."""

import contextlib
import json
import subprocess
import sys

import pytest

from tdgrok import jsonl
from tdgrok.config import TeacherConfig
from tdgrok.data.problem import Problem
from tdgrok.decompose.checks import Checks
from tdgrok.decompose.proposal import NotDecomposable, Proposal
from tdgrok.decompose.teacher.teacher import Teacher
from tdgrok.errors import UserError
from tdgrok.verify.grader import Grader
from tests.llama.serving import NAME, llama_server

KEY = "sk-made-up-for-this-test"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama"), KEY) as url:
        yield url


@pytest.fixture
def make(url, tmp_path, monkeypatch):
    monkeypatch.setenv("TDGROK_TEACHER_KEY", KEY)
    with contextlib.ExitStack() as stack:

        def make(**keys):
            config = TeacherConfig(
                **{"url": url, "cache": str(tmp_path / "cache"), "temperature": 0, "way": "list", **keys}
            )
            return stack.enter_context(contextlib.closing(Teacher(config, Grader(), tmp_path / "paid.jsonl")))

        yield make


def test_mistakes_are_reported_at_the_start(make, url, monkeypatch, caplog):
    make().check()
    make(model="Qwen3-32B").check()  # llama.cpp answers to any name.
    assert f"lists only {NAME}" in caplog.text
    with pytest.raises(UserError, match=r"check teacher\.url"):
        make(url=url.replace("/v1", "/v2")).check()
    monkeypatch.setenv("TDGROK_TEACHER_KEY", "wrong")
    with pytest.raises(UserError, match="refuses the key in TDGROK_TEACHER_KEY"):
        make().check()


def test_a_reply_that_is_cut_off_and_a_prompt_that_is_too_long(make):
    teacher = make(max_tokens=2)
    assert teacher.solve(Problem("What is 6 * 7?", "42"), 0) == ""
    with pytest.raises(NotDecomposable, match="teacher_prompt_too_long"):
        teacher.decompose(Problem("Add " + "1, " * 2000, "2000", solution="Count them."), [])


def test_the_solver_bears_out_a_right_gold_and_not_a_wrong_one(make, tmp_path):
    """The model is too small for the stock prompt, so it gets one of a user's."""
    (tmp_path / "solve.txt").write_text("{{ problem }}")
    teacher = make(prompts=str(tmp_path), max_tokens=64)
    # Each token of the reply leads the next best by 0.8 in log-probability, so no CPU's rounding changes it.
    question = "What is 3 + 4? Give only the number."
    assert teacher.solve(Problem(question, "7"), 0) == "3 + 4 = 7"  # So the conversion is sound.
    checks = Checks(lambda problem: 1, 1, solver=teacher.solve)
    proposals = [Proposal(Problem(question, gold), claimed=True) for gold in ("7", "8")]
    assert [checks.rejection(proposal) for proposal in proposals] == [None, "other_answer"]


def decompose(url, folder, name):
    roots = [
        {"question": "What is 13 + 4 + 60?", "answer": "77", "solution": "13 + 4 = 17. 17 + 60 = 77."},
        {"question": "What is 9 * 5 - 12?", "answer": "33", "solution": "9 * 5 = 45. 45 - 12 = 33."},
    ]
    jsonl.write(folder / "roots.jsonl", roots)
    keys = {
        "data.train": folder / "roots.jsonl",
        **{"tree.decomposer": "teacher", "tree.max_depth": 1},
        **{"teacher.url": url, "teacher.cache": folder / "cache", "teacher.concurrency": 2},
        **{"teacher.max_tokens": 200, "teacher.subproblems": 1, "teacher.way": "list"},
    }
    flags = [f"--config.{key}={value}" for key, value in keys.items()]
    command = [sys.executable, "-m", "tdgrok", "decompose", "--config=gsm8k", "--all", *flags]
    return subprocess.run([*command, f"--workdir={folder / name}"], capture_output=True, text=True)


def test_the_command_builds_trees_and_no_usable_reply_is_bought_twice(url, tmp_path, monkeypatch):
    monkeypatch.setenv("TDGROK_TEACHER_KEY", KEY)
    runs = [decompose(url, tmp_path, name) for name in ("first", "second")]
    assert [run.returncode for run in runs] == [0, 0], runs
    first, second = tmp_path / "first", tmp_path / "second"
    expansions = [row for row in jsonl.read(first / "forest_log.jsonl") if row.get("event") == "expansion"]
    assert len(expansions) == 2 and any(row["admitted"] or row["rejected"] for row in expansions)
    paid, again = (jsonl.read(folder / "teacher.jsonl") for folder in (first, second))
    assert sum(row["tokens"] for row in paid) > 1000
    # A reply that was cut off is not cached, so the second run asks for it again.
    usable = {row["request"] for row in paid if "reply" in row}
    assert any("cached" in row for row in again)
    assert not any(row["tokens"] for row in again if row["request"] in usable)
    assert json.loads((first / "manifest.json").read_text())["complete"]
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_the_command_refuses_a_wrong_key_in_one_line(url, tmp_path, monkeypatch):
    monkeypatch.setenv("TDGROK_TEACHER_KEY", "hunter2")
    run = decompose(url, tmp_path, "run")
    assert run.returncode == 2 and not (tmp_path / "run").exists()
    assert "refuses the key in TDGROK_TEACHER_KEY" in run.stderr.splitlines()[-1]
    assert "hunter2" not in run.stderr and "Traceback" not in run.stderr
