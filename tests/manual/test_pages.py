"""Runs the commands and the Python that the README and the docs show, page by page, on shrunk configs.

A model from the hub is replaced by a tiny random one, and a named data set by the first rows of a file.
"""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import jax
import pytest

import tdgrok
from tdgrok import cli
from tdgrok.cli import override
from tdgrok.config_dicts import freeze, load_config
from tdgrok.data.catalogue import GENERATED
from tests import tiny

pytestmark = pytest.mark.filterwarnings("ignore:Sharding info not provided")

PAGES = [tiny.ROOT / "README.md", *sorted(tiny.ROOT.glob("docs/*.md"))]
RECIPES = (tiny.ROOT / "docs/recipes.md").read_text().split("\n## ")[1:]

# These lines are only checked to be well formed. Each pattern says what runs the like.
NOT_RUN = {
    "tests/pods and tests/launch": r"gs://|^python3 -m launch|launch/worker.sh|TDGROK_HOST",
    "tests/llama": r"teacher\.url|TDGROK_TEACHER_KEY",
    "tests/run/test_embedded.py": r"teacher\.model",
    "tests/tpu": r"^tdgrok preflight",
    "tests/install": r"^pip install|^tdgrok demo",
    "no test, as they measure for minutes": r"^python |^make ",
    "no test, as it serves until it is stopped": r"^tensorboard ",
}
SMALL = {
    **{"steps": 1, "grpo.prompts_per_step": 2, "grpo.group_size": 2, "eval.problems": 2, "eval.samples": 2},
    **{"sampler.stages": 1, "grpo.row_lengths": 1, "tree.max_nodes": 20, "eval.temperature": 1.0},
    **{"compare.roots": 4, "compare.watched": 2, "compare.samples": 2, "compare.probes": 2},
}
STAND_INS = {
    "gsm8k": "math/gsm8k/train.jsonl",
    "gsm8k:test": "math/gsm8k/test.jsonl",
    "math500": "math/math500/test.jsonl",
    "medcalc": "medical/medcalc_bench/test_data.csv",
}


def blocks(text):
    return re.findall(r"^```(sh|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.write_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def reader(request, tmp_path, monkeypatch, model, shared_data):
    """A reader's folder, with the files that the pages speak of."""
    request.addfinalizer(lambda: jax.config.update("jax_disable_most_optimizations", False))
    jax.config.update("jax_disable_most_optimizations", True)  # Compiling is most of the time here.

    def shrunk(name=""):
        config = load_config(name)
        config.update_from_flattened_dict(SMALL)
        if not config.model.name.startswith("builtin:"):
            config.model.name, config.sampler.max_new_tokens = str(model), 4
            config.sampler.max_prompt_tokens, config.grpo.row_tokens = 1536, 0  # A token is a byte here.
        return config

    monkeypatch.setattr(tdgrok, "load_config", shrunk)
    for name, path in STAND_INS.items():
        monkeypatch.setitem(GENERATED, name, lambda path=path: first_rows(shared_data / path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    for link in ("math", "medical", "math/gsm8k", "medical/medcalc_bench/test_data.csv"):
        Path(Path(link).name).symlink_to(shared_data / link)
    rows = [{"question": f"How many days are in {x} weeks?", "answer": 7 * x} for x in range(2, 14)]
    Path("mine.csv").write_text(
        "question,answer\n" + "".join("{question},{answer}\n".format(**x) for x in rows)
    )
    lines = {
        "mine.jsonl": rows,
        "tasks.jsonl": [{"Task": x["question"], "result": {"value": x["answer"]}} for x in rows],
        "responses.jsonl": [x | {"response": "The answer is 14."} for x in rows],
    }
    for name, content in lines.items():
        Path(name).write_text("".join(json.dumps(x) + "\n" for x in content))


def first_rows(path):
    return [x for x in tdgrok.load_problems(path) if len(x.question) < 900][:40]


def check_form(line):
    words = shlex.split(re.sub(r"^(\w+=\S+ +)+| &$", "", line), comments=True)
    if words[:1] == ["tdgrok"]:
        overrides, others = cli._split(words[1:])
        arguments = cli._parser().parse_args(others)
        freeze(override(load_config(getattr(arguments, "config", "")), overrides))
    elif words[:1] == ["make"]:
        subprocess.run([*words, "--dry-run"], cwd=tiny.ROOT, check=True, capture_output=True)
    elif words[:1] == ["python"]:
        path = tiny.ROOT / (words[2].replace(".", "/") if words[1] == "-m" else words[1])
        assert path.exists() or path.with_suffix(".py").exists(), line


def run(line):
    if re.search("|".join(NOT_RUN.values()), line):
        check_form(line)
    elif {"|", ">"} & set(words := shlex.split(line, comments=True)):
        subprocess.run(["bash", "-o", "pipefail", "-c", line], check=True)
    else:
        assert words[0] == "tdgrok", line
        brief = [re.sub(r"^(--config\.steps)=\d+", r"\1=2", word) for word in words[1:]]
        assert cli.main([*brief, *["--seeds=1"] * (words[1] == "compare")]) == 0, line


@pytest.mark.parametrize(
    "page", [x for x in PAGES if blocks(x.read_text()) and x.stem != "recipes"], ids=lambda x: x.name
)
def test_what_a_page_shows_runs(page, reader):
    follow(page.read_text(), {"tdgrok": tdgrok})


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.partition("\n")[0])
def test_a_recipe_runs_by_itself_and_has_at_most_15_lines(recipe, reader):
    assert 0 < sum(text.count("\n") for _, text in blocks(recipe)) <= 15
    follow(recipe, {})


def follow(manual, names):
    for language, text in blocks(manual):
        if file := re.match(r"# (\w+\.py)\n", text):
            Path(file[1]).write_text(text)
        if language == "python":
            exec(text, names)
        else:
            for line in filter(str.strip, text.replace("\\\n", "").splitlines()):
                run(line)


@pytest.mark.parametrize("page", [*PAGES, tiny.ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere_and_no_command_stands_in_a_block_that_is_not_run(page):
    text = page.read_text()
    for target, _, anchor in (x.partition("#") for x in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text)):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings], anchor
    unmarked = [x for x in re.split(r"^```", text, flags=re.MULTILINE)[1::2] if x.startswith("\n")]
    assert not any(re.search(r"^(tdgrok|python|make) ", x, re.MULTILINE) for x in unmarked)
