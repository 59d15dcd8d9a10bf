import json
import shutil
from unittest import mock

import pytest

import tdgrok
from tdgrok import UserError, jsonl
from tdgrok.cli import main
from tdgrok.comparison.base import Probe
from tdgrok.comparison.summary import tokens_to
from tdgrok.model.locate import locate
from tdgrok.tasks.addition import addition_problem
from tests import tiny
from tests.report.workdirs import status_of

pytestmark = pytest.mark.filterwarnings("ignore:Sharding info not provided")

BUDGET = 1024
KEYS = {
    **{"max_tokens": BUDGET, "grpo.prompts_per_step": 4, "eval.problems": 4, "model.dtype": "float32"},
    **{"compare.roots": 6, "compare.watched": 3, "compare.samples": 12, "compare.points": 2},
    "eval.samples": 8,  # So training's program serves. Measuring takes a round of them and half of another.
}
METHODS = "dapo+grpo.updates_per_batch=1+method_defaults=False,sft"


def compare(workdir, methods=METHODS, seeds=2, part=(1, 1), **values):
    config = tiny.config_dict("addition", **KEYS | values)
    return tdgrok.compare(config, workdir, methods=methods, seeds=seeds, part=part)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """Two machines with no folder in common: the second gets base.json, and sends back its results."""
    first, second = tmp_path_factory.mktemp("first"), tmp_path_factory.mktemp("second")
    assert compare(first, part=(1, 2)) == {"missing": [f"{METHODS.split(',')[0]}/1", "sft/1"]}
    shutil.copy(first / "base.json", second)
    assert len(compare(second, part=(2, 2))["missing"]) == 2 and not (second / "compare.json").exists()
    for method in METHODS.split(","):
        (first / method / "1").mkdir()
        shutil.copy(second / method / "1/result.json", first / method / "1")
    return first, compare(first, part=(0, 2))


@pytest.fixture(autouse=True)
def no_png(monkeypatch):
    """Only `done`, which is made before this, needs its compare.png drawn."""
    monkeypatch.setattr("tdgrok.report.plots.plot_bands", lambda summary: b"")


def test_every_run_has_one_budget_and_what_else_it_spent_stands_beside_that(done):
    dapo, sft = done[1]["methods"].values()
    assert (dapo["steps"], sft["steps"]) == (1, 2)  # Its redraws count.
    assert dapo["tokens"] == {"generated": BUDGET, "prompt": 8 * 30, "trained": 0, "teacher": 0}
    assert sft["tokens"] == {"generated": 0, "prompt": 64 * 30, "trained": BUDGET, "teacher": 0}
    assert [point["tokens"] for point in sft["curves"][1]] == [0, 512, BUDGET]


def test_the_files_say_what_was_measured(done):
    workdir, summary = done
    assert json.loads((workdir / "compare.json").read_text()) | {"missing": []} == summary
    assert summary["problems"] == {"roots": 6, "held_out": 4, "zero_reward": 3, "easy": 3}
    assert summary["totals"] == {"held_out": 256, "easy": len(tdgrok.load_problems("addition:easy"))}
    assert "4 of 256 held-out roots" in (workdir / "compare.md").read_text()
    assert jsonl.read(workdir / "sft/0/metrics.jsonl")[-1]["eval/total"] == 256
    base, (first, _) = summary["base"]["measures"], summary["methods"]
    assert (base["pass@12"]["mean"], base["solved"]["mean"]) == (0, 0) and base["easy"]["mean"] > 0.9
    assert summary["methods"]["sft"]["against"][first]["pass@1"]["verdict"] == "within noise"
    assert "| sft less base |" in (workdir / "compare.md").read_text()
    assert r"updates\_per\_batch" in (workdir / "compare.tex").read_text()
    assert (workdir / "compare.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_does_no_run_again(done, capsys, monkeypatch):
    monkeypatch.delattr("tdgrok.comparison.runs.run_to_the_end")
    flags = [f"--config.{key}={value}" for key, value in (KEYS | {"log.report_seconds": 0}).items()]
    command = ["compare", "--config=addition", *flags, f"--methods={METHODS}", f"--workdir={done[0]}"]
    assert main([*command, "--seeds=2"]) == 0 and "within noise" in capsys.readouterr().out
    assert main([*command, "--seeds=3", "--part=0/2"]) == 0 and "still to come" in capsys.readouterr().out
    assert main([*command, "--part=3/2"]) == 2 and "not of the form I/N" in capsys.readouterr().err


@pytest.mark.parametrize(
    "values, complaint",
    [
        ({"compare.samples": 5}, r"another comparison \(compare\.samples is 12 there and 5 here"),
        ({"data.eval": "addition:validation"}, r"on other problems than data\.eval"),
        ({"grpo.kl": 0.5}, r"another config's run \(grpo\.kl"),
        ({"max_tokens": 512}, "has had a budget of 1,024 tokens"),
    ],
)
def test_another_comparison_is_never_mixed_in(done, values, complaint):
    with pytest.raises(UserError, match=complaint):
        compare(done[0], **values)


def test_a_damaged_result_and_one_from_other_problems_are_named(done, tmp_path):
    path = shutil.copytree(done[0], tmp_path / "copy") / "sft/1/result.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"base": "0"}))
    with pytest.raises(UserError, match=r"sft/1 was run on other problems than base\.json"):
        compare(tmp_path / "copy")
    path.write_text("{")
    with pytest.raises(UserError, match=r"sft/1/result\.json is damaged"):
        compare(tmp_path / "copy")


def test_a_run_that_was_stopped_past_a_smaller_budget_is_refused(done, tmp_path):
    workdir = shutil.copytree(done[0], tmp_path / "copy")
    (workdir / "sft/0/result.json").unlink()
    with pytest.raises(UserError, match="has had 1,024 tokens, and the budget is now 512"):
        compare(workdir, "sft", 1, max_tokens=512)


def test_the_runs_of_a_method_that_was_edited_since_are_refused(done, tmp_path):
    (file := tmp_path / "mine.py").write_text("import tdgrok\nclass Mine(tdgrok.Method):\n    pass\n")
    (tmp_path / "runs").mkdir()
    shutil.copy(done[0] / "base.json", tmp_path / "runs")
    assert compare(tmp_path / "runs", f"{file}:Mine", 1) == compare(tmp_path / "runs", f"{file}:Mine", 1)
    file.write_text(file.read_text().replace("pass", "only_signal = True"))
    with pytest.raises(UserError, match="the code that method names has changed"):
        compare(tmp_path / "runs", f"{file}:Mine", 1)


def test_a_verifier_or_a_model_that_was_edited_after_the_base_was_scored_is_refused(tmp_path):
    (file := tmp_path / "mine.py").write_text("def f(answer, response, problem):\n    return False\n")
    model = shutil.copytree(locate("builtin:addition"), tmp_path / "model")
    keys = {"verify.custom": f"text={file}:f", "model.name": str(model), "compare.samples": 2}
    for edited, key in [(file, "verify.custom"), (model / "config.json", "model.name")]:
        assert compare(tmp_path / "runs", "grpo", 1, (0, 1), **keys) == {"missing": ["grpo/0"]}
        edited.write_text((before := edited.read_text()).replace("False", "True") + "\n")
        with pytest.raises(UserError, match=f"{key} has been edited since the base was scored"):
            compare(tmp_path / "runs", "grpo", 1, (0, 1), **keys)
        edited.write_text(before)


def test_objects_are_compared_and_an_edited_loss_or_reward_is_refused(done, tmp_path):
    class Mine(tdgrok.Method):
        pass

    def methods(scale=1, digit="1"):
        def loss(x):
            return -scale * x.advantages * x.ratio

        def digits(response, problem):
            return response.count(digit)

        keys = {"grpo.loss": loss, "reward.extra": [(digits, 0.1)], "optimiser.schedule": "linear"}
        return [(Mine, keys | {"optimiser.warmup_updates": 0})]

    shutil.copy(done[0] / "base.json", tmp_path)
    summary = compare(tmp_path, methods(), 1)
    ((name, method),) = summary["methods"].items()
    assert (
        name.startswith("Mine+grpo.loss=loss+reward.extra=digits_0.1+") and method["method"] == "object:Mine"
    )
    rows = jsonl.read(tmp_path / method["folders"][0] / "metrics.jsonl")
    # The rate falls with the share of the budget that the steps before have spent.
    assert [row["learning_rate"] for row in rows[1:]] == pytest.approx([4e-4, 2e-4])
    assert compare(tmp_path, methods(), 1) == summary and tdgrok.load_comparison(tmp_path).state == "finished"
    for key, edit in {"grpo.loss": {"scale": 2}, "reward.extra": {"digit": "2"}}.items():
        with pytest.raises(UserError, match=f"the code that {key} names has changed"):
            compare(tmp_path, methods(**edit), 1)
    with pytest.raises(UserError, match=r"optimiser\.schedule=linear goes by it"):
        compare(tmp_path, methods(), 1, max_tokens=2 * BUDGET)


def test_a_probe_that_was_stopped_goes_on_to_the_same_end(tmp_path, monkeypatch):
    keys = {"compare.roots": 40, "compare.watched": 40, "compare.probes": 8, "compare.samples": 2}
    rates, batches = Probe._rates, []

    def stopping(probe, roots):
        batches.append(len(roots))
        if len(batches) == 2:
            raise KeyboardInterrupt
        return rates(probe, roots)

    compare(tmp_path / "whole", "grpo", 1, (0, 1), **keys)
    monkeypatch.setattr(Probe, "_rates", stopping)
    with pytest.raises(KeyboardInterrupt):
        compare(tmp_path / "stopped", "grpo", 1, (0, 1), **keys)
    compare(tmp_path / "stopped", "grpo", 1, (0, 1), **keys)
    assert batches == [16, 16, 16, 8]
    assert (tmp_path / "stopped/base.json").read_text() == (tmp_path / "whole/base.json").read_text()


def test_a_larger_budget_takes_the_runs_further(done, tmp_path):
    workdir, first = shutil.copytree(done[0], tmp_path / "copy"), METHODS.partition(",")[0]
    assert compare(workdir, first, 1, max_tokens=2 * BUDGET)["methods"][first]["steps"] == 2
    assert [row["tokens"] for row in jsonl.read(workdir / first / "0/metrics.jsonl")] == [
        0,
        BUDGET,
        2 * BUDGET,
    ]


def test_the_base_is_measured_on_other_samples_than_those_that_picked_the_roots(tmp_path):
    """The base gets a sum with two carries right about one time in six, so one probe picks most of them."""
    sums = [
        addition_problem([9, x, *[0] * 12], [y, 9 - x, *[0] * 12]) for x in range(10) for y in range(1, 5)
    ]
    keys = {"compare.zero_reward": True, "compare.probes": 1, "compare.easy": "", "compare.samples": 16}
    data = {"data.train": sums[:20], "data.eval": sums[20:], "eval.problems": 20, "compare.roots": 0}
    wrong = {x.id for x in sums[::4]}  # Roots with a wrong gold are not picked, though they fail.
    with mock.patch("tdgrok.comparison.base.gold_fails", lambda root: root.id in wrong):
        compare(tmp_path, "grpo", 1, (0, 1), **keys | data)
    base = json.loads((tmp_path / "base.json").read_text())
    assert wrong.isdisjoint([*base["roots"], *base["sets"]["held_out"]])
    assert 0 < len(base["roots"]) <= 20 and len(base["roots"]) + len(base["sets"]["held_out"]) < 30
    assert sum(base["successes"]["held_out"]) > 0 and sum(base["successes"]["zero_reward"]) > 0


def test_a_method_that_cannot_apply_stops_the_comparison_before_it_samples(tmp_path):
    bare = [{"question": f"{x}+1", "answer": x + 1} for x in range(5)]
    with pytest.raises(UserError, match="method=sft needs reference solutions"):
        compare(tmp_path, **{"data.train": bare})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arm, complaint",
    [
        ("td_grokking+tree.decomposer=teacher", r"teacher\.url"),
        ("prefix+method_defaults=False", r"sampler\.max_prefix_tokens"),
        ("easy_mix+easy_mix.data=addition:test", "is a root or is held out"),
        ("grpo+grpo.loss=gsp", "did you mean gspo"),
        ("grpo+optimiser.schedule=cosin", "did you mean cosine"),
        ("grpo+reward.extra=[('absent.py:f', 1)]", "there is no file"),
        ("grpo+mesh.tensor=64", r"mesh\.tensor"),
    ],
)
def test_a_later_arms_mistake_is_told_before_any_run(tmp_path, arm, complaint):
    with pytest.raises(UserError, match=complaint):
        compare(tmp_path, ["sft", arm])
    assert not list(tmp_path.iterdir())


def test_tokens_to_a_target_lie_between_the_evaluations_on_either_side():
    curve = [{"tokens": 100 * x, "pass@1": y} for x, y in enumerate([0.1, 0.4, 0.9, 0.5])]
    assert [tokens_to(target, curve) for target in (0.1, 0.8, 0.95)] == [
        (0, 0, 0),
        (100, pytest.approx(180), 200),
        None,
    ]


def test_a_comparison_opens_as_data_frames_and_has_a_report_of_what_is_done(done, tmp_path):
    loaded, sft = tdgrok.load_comparison(done[0]), done[1]["methods"]["sft"]
    score, wanted = loaded.scores.set_index(["method", "measure"]).loc["sft", "easy"], sft["measures"]["easy"]
    assert score.tolist() == [wanted["mean"], *wanted["interval"]]
    assert loaded.curves.query("method == 'sft' and seed == 1").tokens.tolist() == [0, 512, BUDGET]
    assert set(loaded.differences.against) == {METHODS.split(",")[0], "base"}
    assert "Paired differences" in loaded._repr_html_() and "Paired differences" in repr(loaded)
    assert "4 of 256" in repr(loaded) and loaded.problems.set_index("set").total["held_out"] == 256

    shutil.copytree(done[0], tmp_path, dirs_exist_ok=True)
    (tmp_path / "sft/1/result.json").unlink()
    compare(tmp_path, part=(0, 2), log__report_seconds=60)
    assert status_of(tmp_path).startswith("Stopped: 3 of 4 runs")
    assert "on the seeds 0.<" in (tmp_path / "report.html").read_text()

    def interrupt(*_):
        assert status_of(tmp_path) == "Running when this page was written: 3 of 4 runs"
        raise KeyboardInterrupt

    with mock.patch("tdgrok.comparison.runs._run", interrupt), pytest.raises(KeyboardInterrupt):
        compare(tmp_path, log__report_seconds=60)
    assert status_of(tmp_path) == "Stopped: 3 of 4 runs (by Ctrl-C)"
    assert main(["report", str(tmp_path / "sft/0")]) == main(["report", str(tmp_path)]) == 0
    page = (tmp_path / "report.html").read_text()
    assert page.count("<a href=") == 1 and 'href="./sft/0/report.html"' in page and "3 of 4 runs" in page


def test_the_papers_table_has_each_benchmark_whole_with_intervals(tmp_path):
    sets = {
        "hard": tdgrok.load_problems("addition:test")[:4],
        "easy": tdgrok.load_problems("addition:easy")[:3],
    }
    for name, problems in sets.items():
        jsonl.write(tmp_path / f"{name}.jsonl", [x.to_json() for x in problems])
    keys = {
        "data.eval": f"{tmp_path}/hard.jsonl,{tmp_path}/easy.jsonl",
        "compare.easy": "",
        "compare.samples": 8,
    }
    keys |= {"compare.zero_reward": True, "compare.filter_held_out": False}
    found = compare(tmp_path / "run", "grpo,sub_only", seeds=1, **keys)
    hard, easy = found["benchmarks"].values()
    assert (hard["problems"], easy["problems"], found["problems"]["held_out"]) == (4, 3, 7)
    assert hard["pass@1"]["base"]["mean"] == 0 and easy["pass@1"]["grpo"]["mean"] > 0.8
    pooled = found["methods"]["sub_only"]["measures"]["pass@1"]["mean"]
    assert pooled == pytest.approx(
        (4 * hard["pass@1"]["sub_only"]["mean"] + 3 * easy["pass@1"]["sub_only"]["mean"]) / 7
    )
    assert "| base | 0.0 [0.0, " in (tmp_path / "run/compare.md").read_text().split("by benchmark")[1]
    table = tdgrok.load_comparison(tmp_path / "run").benchmarks
    assert len(table) == 6 and (table.low <= table["mean"]).all() and (table.low < table.high).all()
