"""The policy as its own teacher, in real processes."""

import pytest

from tdgrok import jsonl
from tests.pods.hosts import Hosts, outcome
from tests.run import babbler


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return babbler.settings(tmp_path_factory.mktemp("babbler"))


@pytest.fixture(scope="module")
def unbroken(keys, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("unbroken") / "run"
    Hosts(workdir, **keys).finish()
    return outcome(workdir)


def assert_same_work(found, wanted):
    assert wanted["metrics.jsonl"][-1]["admitted"] > 2
    for name in ("forest.jsonl", "forest_log.jsonl", "rollouts.jsonl"):
        assert found[name] == wanted[name]
    paid = [
        sorted((x["request"], x["tokens"]) for x in logs["teacher.jsonl"] if x["tokens"])
        for logs in (found, wanted)
    ]
    assert paid[0] == paid[1]


def test_two_hosts_match_one(keys, unbroken, tmp_path):
    Hosts(tmp_path / "run", 2, **keys).finish()
    assert_same_work(outcome(tmp_path / "run")[0], unbroken[0])


def test_a_run_that_is_killed_while_requests_wait_ends_like_an_unbroken_one(keys, unbroken, tmp_path):
    workdir, rows = tmp_path / "run", unbroken[0]["metrics.jsonl"]

    def paid():
        return sum(x["tokens"] for x in jsonl.read(workdir / "teacher.jsonl"))

    with Hosts(workdir, **keys) as hosts:  # The teacher's turn at step 4 has begun, after the save of step 3.
        assert hosts.until(lambda: paid() > rows[3]["teacher/tokens"])
    assert len(jsonl.read(workdir / "metrics.jsonl")) < len(rows)
    Hosts(workdir, **keys).finish()
    logs, sums, _ = outcome(workdir)
    assert_same_work(logs, unbroken[0])
    assert sums == unbroken[1]
