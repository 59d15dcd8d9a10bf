import http.server
import io
import json
import os
import shutil
import subprocess
import sys
import threading

import pyarrow
import pyarrow.parquet
import pytest

import tdgrok
from tdgrok import Problem, jsonl, load_config
from tdgrok.cli import main, override
from tdgrok.config_dicts import freeze
from tdgrok.model.locate import locate

ROWS = [
    {"response": r"\boxed{4}", "answer": "4", "mine": "é"},
    {"response": r"\boxed{5}", "answer": "4"},
    {"response": r"\boxed{4}", "answer": "4", "finished": False},
    {"response": "The answer is B.", "answer": "B", "kind": "choice", "options": ["x", "y"]},
]


@pytest.mark.parametrize(
    "flag, message",
    [
        ("--config.grpo.group_sise=4", "did you mean grpo.group_size?"),
        ("--config.learning_rate=1", "did you mean optimiser.learning_rate?"),
        ("--config.grpo=4", "no config key grpo"),
        ("--config.steps=many", "config.steps=many"),
        ("--config.steps", "config.steps"),
        ("--steps=4", "--config.KEY=VALUE"),
        ("stray", "stray is not a flag"),
        ("--config=adition", "did you mean addition?"),
        ("--config.method=grop", "did you mean grpo?"),
        ("--config.tree.decomposer=column", "did you mean columns?"),
        ("--config.model.dtype=float16", "did you mean bfloat16?"),
        ("--config.reward.extra=mine.py:brief", "list of (function, weight) pairs"),
        ("--config.prompt.template=Solve", "{question}"),
        ("--config.prompt.examples=(1, 2)", "prompt.examples"),
        ("--config.data.train=missing.jsonl", "missing.jsonl, which is no file"),
        ("--config.data.eval=.", "data.eval is ., a folder"),
        ("--config.data.train=~nobody-here/x", "no file"),
        ("--config.data.train=" + "x" * 300, "no file"),
        ("--config.model.name=~nobody-here/x", "not a folder"),
        ("--config.model.name=", "not a folder"),
        ("--config.data.train=", "data.train is not set"),
        ("--config.model.name=./missing", "./missing is not a folder"),
        ("--config.model.name=.", "config.json: cannot be read"),
        ("--config.grpo.group_size=1", "at least 2"),
        ("--config.seed=-1", "at least 0"),
        ("--config.sampler.top_p=1.5", "at most 1"),
        ("--config.optimiser.learning_rate=nan", "impossible"),
        ("--config.grpo.row_tokens=20", "cannot hold a rollout"),
        ("--config.sampler.max_new_tokens=99", "the model's 64 positions"),
        ("--config.sampler.max_prompt_tokens=8", "all 256 problems have prompts longer"),
        ("--config.grpo.group_size=1000000000", "sampling needs at least"),
        ("--config.grpo.row_tokens=10000000", "the update needs at least"),
        ("--config.mesh.fsdp=7", "must divide the number of devices"),
        ("--workdir=s3://bucket/run", "not a local folder"),
        ("--workdir=/dev/null/run", "not a folder that can be written"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_2_and_leaves_nothing(flag, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "--config=addition", "--workdir=run", flag]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1) and message in err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "text, message",
    [
        ("def get_config(:", "SyntaxError"),
        ("x = 1", "get_config"),
        (
            "from ml_collections import ConfigDict\ndef get_config(): return ConfigDict({'stps': 1})",
            "mean steps?",
        ),
        ("import tdgrok\ndef get_config():\n c = tdgrok.load_config()\n c.stps = 1", 'Did you mean "steps"'),
    ],
)
def test_a_broken_config_file_gets_one_line(text, message, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(text)
    assert main(["train", f"--config={tmp_path}/mine.py", f"--workdir={tmp_path}/run"]) == 2
    err = capsys.readouterr().err
    assert err.count("\n") == 1 and message in err


def test_overrides_take_each_type():
    flags = ["--config.steps", "7", "--config.model.scan", "--noconfig.prompt.thinking", "--config.grpo.kl=1"]
    flags += ["--config.prompt.system=a=b $c", "--config.sampler.end_tokens=('x', 'y')"]
    config = override(load_config("gsm8k"), flags)
    assert (config.steps, config.model.scan, config.prompt.thinking, config.grpo.kl) == (7, True, False, 1.0)
    assert (config.prompt.system, config.sampler.end_tokens) == ("a=b $c", ("x", "y"))


def test_overrides_set_rewards_the_loss_and_the_optimiser():
    flags = ['--config.reward.extra=[("f.py:name", 0.5)]', "--config.grpo.loss=gspo"]
    config = freeze(override(load_config(), [*flags, "--config.optimiser.name=lion"]))
    assert config.reward.extra == (("f.py:name", 0.5),)
    assert (config.grpo.loss, config.optimiser.name) == ("gspo", "lion")


@pytest.mark.parametrize(
    "text, wanted",
    [
        ("\n\nQuestion: ", ("\n\nQuestion: ",)),
        ("\n1", ("\n1",)),
        ("[/INST]", ("[/INST]",)),
        (r'"\n\nQuestion:"', ("\n\nQuestion:",)),
        (r'["\nQ: ", "<|end|>"]', ("\nQ: ", "<|end|>")),
    ],
)
def test_a_stop_string_is_bare_text_or_a_python_literal(text, wanted):
    config = freeze(override(load_config(), [f"--config.sampler.end_tokens={text}"]))
    assert config.sampler.end_tokens == wanted


def test_a_model_without_weights_leaves_the_workdir_free(tmp_path, capsys):
    model = shutil.copytree(
        locate("builtin:addition"), tmp_path / "m", ignore=shutil.ignore_patterns("*.safetensors")
    )
    assert (
        main(["train", "--config=addition", f"--config.model.name={model}", f"--workdir={tmp_path}/run"]) == 2
    )
    assert capsys.readouterr().err.count("\n") == 1 and not (tmp_path / "run").exists()


def test_help_imports_nothing_heavy():
    code = "import atexit, sys, tdgrok.cli; "
    code += "atexit.register(lambda: print({'jax', 'numpy', 'transformers'} & {*sys.modules})); "
    code += "tdgrok.cli.main()"
    done = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True, check=True)
    assert done.stdout.startswith("usage: tdgrok") and done.stdout.endswith("\nset()\n")


class Hub(http.server.BaseHTTPRequestHandler):
    """A hub that has one file: a training split of five rows."""

    def do_GET(self):
        body = io.BytesIO()
        rows = [{"question": f"{n}+1", "answer": f"<<{n}+1={n + 1}>>\n#### {n + 1}"} for n in range(5)]
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), body)
        found = self.path == "/datasets/openai/gsm8k/resolve/main/main/train-00000-of-00001.parquet"
        self.send_response(200 if found else 404)
        self.send_header("Content-Length", str(body.tell() * found))
        self.send_header("ETag", '"1"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()
        self.wfile.write(body.getvalue() * (found and self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def command(tmp_path):
    """Runs `tdgrok train` in a process whose hub is on loopback."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        kept = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "cache")}
        start = [sys.executable, "-m", "tdgrok", "train", f"--workdir={tmp_path}/run"]
        environment = kept | hub | {"HF_HUB_DISABLE_TELEMETRY": "1", "NO_PROXY": "127.0.0.1"}
        yield lambda *flags: subprocess.run([*start, *flags], env=environment, capture_output=True, text=True)
        server.shutdown()


def test_gsm8k_comes_from_the_hub_and_the_summary_alone_goes_to_stdout(command, tmp_path):
    sizes = ["--config.sampler.max_prompt_tokens=8", "--config.sampler.max_new_tokens=4", "--config.steps=2"]
    sizes += ["--config.sampler.stages=1", "--config.grpo.row_lengths=1", "--config.log.report_seconds=0"]
    done = command("--config=gsm8k", "--config.model.name=builtin:addition", "--config.method=grpo", *sizes)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split()[:2] == ["steps", "2"] and "step 2/2" in done.stderr
    nodes = [json.loads(line) for line in (tmp_path / "run/forest.jsonl").read_text().splitlines()]
    assert len(nodes) == 4 and all(int(x["answer"]) == int(x["question"][0]) + 1 for x in nodes)


@pytest.mark.parametrize(
    "flag, named", [("model.name=nobody/nothing", "nobody/nothing"), ("data.eval=gsm8k:test", "openai/gsm8k")]
)
def test_what_the_hub_does_not_have_gets_one_line(command, flag, named):
    done = command("--config=addition", f"--config.{flag}")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and named in done.stderr


def printed(capsys):
    out, err = capsys.readouterr()
    return [json.loads(line) for line in out.splitlines()], err


def test_problems_prints_each_source_with_ids(tmp_path, capsys):
    jsonl.write(tmp_path / "a.jsonl", [{"My Task": "1+1?", "answer": "2"}])
    jsonl.write(tmp_path / "b.jsonl", [{"My Task": "2+2?", "answer": "4"}])
    assert (
        main(["problems", "--config.data.columns.question=My Task", *map(str, sorted(tmp_path.iterdir()))])
        == 0
    )
    wanted = [{"question": q, "answer": a, "kind": "math"} for q, a in [("1+1?", "2"), ("2+2?", "4")]]
    assert printed(capsys) == ([{"id": Problem(**row).id, **row} for row in wanted], "")


def test_problems_leaves_out_what_stands_in_data_eval(tmp_path, capsys):
    jsonl.write(
        tmp_path / "a.jsonl", [{"question": "1+1?", "answer": "2"}, {"question": "2+2?", "answer": "4"}]
    )
    jsonl.write(tmp_path / "b.jsonl", [{"question": "1 + 1?", "answer": "2"}])
    assert main(["problems", f"{tmp_path}/a.jsonl", "--config.data.eval", f"{tmp_path}/b.jsonl"]) == 0
    rows, err = printed(capsys)
    assert [row["answer"] for row in rows] == ["4"] and "1 of 2 problems" in err


@pytest.mark.parametrize("piped", [False, True])
def test_grade_prints_the_rows_with_verdicts_and_counts_them(piped, tmp_path, capsys, monkeypatch):
    jsonl.write(path := tmp_path / "rows.jsonl", ROWS)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert main(["grade", "-", "--config.verify.workers=1"] if piped else ["grade", str(path)]) == 0
    rows, err = printed(capsys)
    assert [row["reason"] for row in rows] == ["correct", "wrong", "cut_off", "correct"]
    assert all(given.items() <= row.items() for given, row in zip(ROWS, rows, strict=True))
    assert err == "4 graded: 2 correct, 1 wrong, 1 cut_off\n"


@pytest.mark.parametrize("command", ["problems", "grade"])
def test_a_closed_pipe_ends_quietly_and_nothing_heavy_is_imported(command, tmp_path):
    rows = [{"question": f"{n}?", "response": rf"\boxed{{{n}}}", "answer": str(n)} for n in range(3000)]
    jsonl.write(tmp_path / "rows.jsonl", rows)
    code = "import sys, tdgrok.cli as m; "
    code += "sys.exit(m.main() or {'jax', 'transformers'} & {*sys.modules} or 0)"
    start = [sys.executable, "-c", code, command, tmp_path / "rows.jsonl"]
    with subprocess.Popen(start, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["answer"] == "0"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_eval_prints_a_table_and_takes_a_list_of_rows_from_a_config(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(
        "import tdgrok\ndef get_config():\n c = tdgrok.load_config('addition')\n"
        " c.sampler.stages = 1\n"
        " c.data.eval = [{'question': '1+1', 'answer': 'B', 'options': ['1', '2']}]\n return c"
    )
    assert main(["eval", f"--config={tmp_path}/mine.py", f"--workdir={tmp_path}/run"]) == 0
    out, err = capsys.readouterr()
    header, row = (line.split() for line in out.splitlines()[2:4])
    assert "the base model" in out and "the base model" in err and "chance" in header
    assert row[:6] == ["list", "1", "of", "1", "0.0%", "(0.0-97.5)"] and "50.0%" in row


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["problems"], "SOURCE"),
        (["problems", "missing.jsonl"], "missing.jsonl"),
        (["problems", "addition", "--config.data.column.question=x"], "data.columns.question"),
        (["grade", "missing.jsonl"], "missing.jsonl"),
        (["grade", "a", "b"], "b is not a flag"),
        (["supervise", "missing.py", "--config.seed=1"], "no file missing.py"),
        (["demo", "--config.seed=1"], "demo does not take --config.seed=1"),
        (["eval", "--config=addition"], "--workdir"),
        (["eval", "--config=addition", "--workdir=run", "--config.data.eval=missing.jsonl"], "missing.jsonl"),
        (
            ["eval", "--config=addition", "--workdir=run", "--config.eval.samples=999999999"],
            "evaluating needs",
        ),
    ],
)
def test_a_mistake_in_another_command_gets_one_line_and_exit_2(
    arguments, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1) and message in err and not list(tmp_path.iterdir())


def test_keys_lists_each_key_with_its_default_and_meaning(capsys):
    assert main(["keys"]) == 0
    assert capsys.readouterr().out.count(" = ") >= len(tdgrok.config_keys()) > 100
    assert main(["keys", "GRPO.group"]) == 0
    assert capsys.readouterr().out == "grpo.group_size = 8\n    Rollouts in a group.\n"
    for words in (["learning rate"], ["learning", "rate"]):
        assert main(["keys", *words]) == 0 and "optimiser.learning_rate = " in capsys.readouterr().out
    assert main(["keys", "nothing like zebras"]) == 2
