"""What a preflight does without libtpu. tests/tpu has the rest."""

import importlib.util
import pickle
import subprocess
import threading
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

import tdgrok
from tdgrok import jsonl
from tdgrok.cli import main
from tdgrok.config import MeshConfig
from tdgrok.data.catalogue import BENCHMARKS
from tdgrok.model.architecture import PUBLISHED, read_architecture
from tdgrok.model.hardware import Peaks
from tdgrok.model.sharding import make_mesh
from tdgrok.run import memory, setup, step_time, tpu
from tdgrok.run.tpu import find_slice
from tests import tiny
from tests.tpu.test_preflight import PODS, slice_of


@pytest.fixture(autouse=True)
def no_libtpu(monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *x: None if name == "libtpu" else find(name, *x)
    )


@pytest.mark.parametrize(
    "name, topology",
    [
        *[("v4-32", "v4:2x2x4"), ("v5p-32", "v5:2x2x4"), ("V5e-16", "v5e:4x4"), ("v6e-8", "v6e:2x4")],
        *[("v4-512", "v4:4x8x8"), ("v4-2048", "v4:8x8x16"), ("v5p-384", "v5:4x4x12")],
        *[("v5p-1024", "v5:8x8x8"), ("v5p-12288", "v5:16x16x24")],
    ],
)
def test_a_slices_name_gives_its_topology(name, topology):
    assert find_slice(name).topology == topology


def test_an_unknown_slice_gets_the_nearest():
    with pytest.raises(tdgrok.UserError, match="did you mean v6e-16"):
        tdgrok.preflight(tdgrok.load_config("qwen3_1b7_math"), "v6-16")


@pytest.mark.parametrize(
    "name, slice_name, state",  # The GiB that libtpu's own devices gave.
    [
        ("qwen3_1b7_math", "v6e-16", 1.6),
        ("qwen3_8b_math_lora", "v6e-8", 3.2),
        ("qwen3_8b_math", "v5p-384", 7.6),
    ],
)
def test_without_libtpu_memory_is_counted_from_shapes_and_no_fit_is_promised(name, slice_name, state):
    config = tdgrok.load_config(name)
    config.model.dtype = "auto"
    result = tdgrok.preflight(config, slice_name, strict=True)
    assert round(result["state"] / 2**30, 1) == state and result["attention"] == "splash"
    assert result["state"] < min(result["programs"].values())
    assert (result["compiled"], result["fits"], result["advice"]) == (False, None, "")
    assert "jax[tpu]" in result["unchecked"][0] and "(deepscaler, aime24" in result["unchecked"][1]


def test_the_cache_takes_the_memory_that_is_free_and_8_bits_hold_twice_the_tokens():
    wide, narrow = (
        tdgrok.preflight(
            tiny.config_dict("qwen3_1b7_math", model__dtype="auto", sampler__cache_dtype=x), "v6e-16"
        )
        for x in ("model", "float8")
    )
    assert 0.85 < wide["programs"]["sample"] / wide["hbm"] < 0.9
    assert narrow["cache_tokens"] == pytest.approx(2 * wide["cache_tokens"], abs=256)
    assert narrow["time"]["cache"] == pytest.approx(wide["time"]["cache"] / 2)


@pytest.mark.parametrize("path", PODS, ids=lambda path: path.stem)
def test_the_docs_give_each_pod_configs_figures(path):
    found = tdgrok.preflight(tdgrok.load_config(path.stem), slice_of(path))
    gib = [f"{x / 2**30:.1f}" for x in (found["state"], found["programs"]["sample"], found["hbm"])]
    seconds = [f"{found['time'][x]:.0f}" for x in ("cache", "weights", "update")]
    cells = [f"`{path.stem}`", slice_of(path), "{fsdp} x {tensor}".format(**found["mesh"]), *gib]
    row = " | ".join([*cells, f"{found['cache_tokens'] / 1000:,.0f}k", *seconds])
    assert f"| {row} |" in (tiny.ROOT / "docs/tpus.md").read_text()


def test_the_policy_as_teacher_takes_no_more_memory_and_another_model_takes_its_weights():
    def checked(teacher):
        config = tiny.config_dict("qwen3_1b7_math", model__dtype="auto", teacher__model=teacher)
        return tdgrok.preflight(config, "v6e-16", strict=True)

    none, policy, other = map(checked, ("", "policy", "Qwen/Qwen3-8B"))
    assert "teach" not in none["programs"] and policy["programs"]["teach"] < 0.9 * policy["hbm"]
    assert (policy["state"], policy["cache_tokens"]) == (none["state"], none["cache_tokens"])
    assert other["state"] - none["state"] == pytest.approx(2 * 8.19e9 / 16, rel=0.01)
    assert other["cache_tokens"] < none["cache_tokens"] and other["fits"] is None


def test_logits_do_not_crowd_out_the_cache_and_padding_takes_no_time():
    def checked(tpu, prompts):
        values = {"grpo__prompts_per_step": prompts, "sampler__max_new_tokens": 2000, "model__dtype": "auto"}
        return tdgrok.preflight(tiny.config_dict("qwen3_1b7_math", **values), tpu)

    assert checked("v6e-16", 1024)["cache_tokens"] > 1_500_000
    assert checked("v6e-256", 4)["time"]["update"] == pytest.approx(
        checked("v6e-16", 4)["time"]["update"] / 16, rel=0.3
    )


def test_memory_that_does_not_bound_the_sampler_leaves_it_as_it_is_so_that_it_compiles_once():
    sampling = setup.Sampling(4, 8, 64, 512, (0,))
    assert memory.fitted(tiny.model(), sampling, 1e9) == sampling
    assert 0 < memory.fitted(tiny.model(), sampling, 2e6).cache_tokens < 2e6 / 256


def test_a_steps_least_time_worked_by_hand():
    model = tiny.model(tiny.arch(head_dim=128), dtype="bfloat16", kernel="splash")
    sampling, lengths = setup.Sampling(1, 2, 513, 4, (0,)), np.array([[4, 2]])
    found = step_time.least_seconds(tiny.config(), model, sampling, 1, Peaks(1e6, 1e3), 511, lengths)
    weights = 2 * 16 * (12 * 128 + 3 * 24) + 32 * 16
    # Two tokens of each response fit in a block of 512 entries, and the longer one's other two need two.
    assert found["cache"] == pytest.approx((4 + 2 * 2) * 512 * (2 * 2 * 2 * 128 * 2) / 1e3)
    assert (found["weights"], found["turns"], found["again"]) == pytest.approx((4 * 2 * weights / 1e3, 4, 0))
    forward = 2 * weights * 517 + 4 * 2 * 4 * 128 * 517**2 / 2
    assert found["update"] == pytest.approx(3 * forward / 1e6, rel=0.01)


def test_without_libtpu_the_command_passes_a_sound_config_and_refuses_a_hopeless_one(capsys):
    command = ["preflight", "--strict", "--config=qwen3_8b_math", "--tpu=v5p-32"]
    assert main(command) == 0
    said = capsys.readouterr().out
    assert "were not compiled" in said and "Not checked: compiling" in said and "It fits." not in said
    assert "It is bound by reading the KV cache." in said
    for flag, message in [
        ("--config.sampler.cache_tokens=3000000", "sampling needs at least"),
        ("--response-tokens=32001", "from 1 to the sampler's limit, 32000"),
        ("--config.mesh.fsdp=3", "must divide the 16 chips of v5p-32"),
        ("--config.model.attention=cudnn", "cudnn needs an NVIDIA GPU"),
    ]:
        assert main([*command, flag]) == 2 and message in capsys.readouterr().err


@pytest.mark.parametrize(
    "key, value, message",
    [
        ("data.train", "gsm8kk", "did you mean gsm8k"),
        ("data.train", "", "data.train is not set"),
        ("data.train", "gs://bucket/a.jsonl,bad.jsonl", "bad.jsonl"),
        ("data.train", "s3://bucket/a.jsonl", "gs://, hf:// and tfds://"),
        ("data.eval", "gsm8k:tset", "no split tset"),
        ("data.weights", (1, 2), "2 numbers"),
        ("data.columns.answer", "gold", "gold"),
        ("tree.decomposer", "mine.py:splat", "no function splat"),
    ],
)
def test_a_mistake_in_the_data_is_a_warning_or_if_strict_an_error(
    key, value, message, tmp_path, monkeypatch, caplog
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "bad.jsonl").write_text('{"colour": "red"}\n')
    (tmp_path / "mine.py").write_text("def split(problem, failures): pass")
    config = tdgrok.load_config("addition")
    config.data.train, config.data.eval = [{"question": "1 + 1?", "answer": "2"}], ""
    config.update_from_flattened_dict({key: value})
    with pytest.raises(tdgrok.UserError, match=message):
        tdgrok.preflight(config, "v6e-4", strict=True)
    assert tdgrok.preflight(config, "v6e-4")["state"] and message in caplog.text


@pytest.mark.parametrize(
    "key, value, message",
    [
        ("grpo.loss", "gpso", "did you mean gspo"),
        ("grpo.loss", lambda x: x.log_probs.sum(), "a value for each token"),
        ("optimiser.name", "lyon", "did you mean lion"),
        ("optimiser.name", lambda rate: None, "makes no update"),
        ("optimiser.schedule", "cosin", "did you mean cosine"),
        ("reward.extra", [("brief", 1)], "name your function as FILE.py:NAME"),
        ("reward.extra", [("none.py:brief", 1)], "there is no file"),
        ("reward.extra", [(lambda response: 0, 1)], "must take .response, problem"),
    ],
)
def test_a_wrong_loss_optimiser_or_reward_is_refused_even_if_not_strict(key, value, message):
    with pytest.raises(tdgrok.UserError, match=message):
        tdgrok.preflight(tiny.config_dict("addition", **{key: value}), "v6e-4")


def test_objects_in_a_config_pass_and_only_those_that_compile_go_to_the_compilers_process(monkeypatch):
    lock = threading.Lock()  # It cannot be pickled.

    class Mine(tdgrok.TdGrokking):
        guard = lock

    config = tiny.config_dict("addition", method=Mine, data__train=[{"question": "1+1", "answer": "2"}])
    config.tree.decomposer, config.reward.extra = lambda *_: lock and [], [(lambda *_: lock and 0, 0.5)]
    config.grpo.loss, config.optimiser.name = lambda x: -x.ratio * x.advantages, optax.lion(1e-6)
    counted = tdgrok.preflight(config, "v6e-4", strict=True)
    assert counted["state"] == tdgrok.preflight(tiny.config_dict("addition"), "v6e-4")["state"] * 3 // 4

    def without_libtpu(command, input, env):
        assert env.items() >= tpu.OFFLINE.items()
        Path(command[-1]).write_bytes(pickle.dumps(tpu.measure(*pickle.loads(input), compiling=False)))
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(subprocess, "run", without_libtpu)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name, *_: name == "libtpu" or None)
    assert tdgrok.preflight(config, "v6e-4", strict=True)["programs"] == counted["programs"]
    config.grpo.loss = lambda x: lock and -x.ratio * x.advantages
    with pytest.raises(tdgrok.UserError, match="cannot be sent to the compiler's process"):
        tdgrok.preflight(config, "v6e-4")


def test_data_that_only_the_workers_can_reach_is_named_and_not_fetched():
    config = tdgrok.load_config("addition")
    config.data.train = "addition,gs://bucket/a.jsonl,hf://a/b,tfds://c,/no/such/*.csv,gsm8k"
    unchecked = tdgrok.preflight(config, "v6e-4", strict=True)["unchecked"]
    assert "(gs://bucket/a.jsonl, hf://a/b, tfds://c, /no/such/*.csv, gsm8k)" in unchecked[1]


@pytest.mark.parametrize(
    "size, billions",
    [("0.6B", 0.6), ("1.7B", 1.72), ("4B", 4.02), ("8B", 8.19), ("14B", 14.77), ("32B", 32.76)],
)
def test_the_published_shapes_have_the_published_number_of_weights(size, billions):
    model = tiny.model(read_architecture(PUBLISHED[f"Qwen/Qwen3-{size}"], size), scan=True)
    assert round(sum(x.size for x in jax.tree.leaves(model.param_shapes())) / 1e9, 2) == billions


@pytest.mark.parametrize("name", ["qwen3_1b7_math", "qwen3_8b_math", "qwen3_1b7_medical", "qwen3_8b_medical"])
def test_pod_configs_evaluate_as_the_field_does(name):
    config = tiny.config(name)
    sampling = setup.evaluation_sampling(config, make_mesh(MeshConfig()), None, 30)
    assert sampling == setup.Sampling(
        **vars(sampling) | {"temperature": 0.6, "top_p": 0.95, "top_k": 20, "max_new_tokens": 32_000}
    )
    for source, _, split in (x.partition(":") for x in config.data.eval.split(",")):
        assert [*BENCHMARKS[source].splits] == ["test"] or split in {*BENCHMARKS[source].splits} - {"train"}


def test_a_missing_teacher_is_a_warning_or_if_strict_an_error_and_a_bad_url_always_is(caplog):
    config = tdgrok.load_config("qwen3_1b7_math")
    config.model.name = "/no/such/folder"  # So that nothing is compiled.
    config.tree.decomposer, config.teacher.model = "teacher", ""
    with pytest.raises(tdgrok.UserError, match="not a folder"):
        tdgrok.preflight(config, "v6e-16")
    assert "teacher.url and teacher.model are empty" in caplog.text
    with pytest.raises(tdgrok.UserError, match="the teacher is not set"):
        tdgrok.preflight(config, "v6e-16", strict=True)
    config.teacher.url = "localhost"
    with pytest.raises(tdgrok.UserError, match="not a URL"):
        tdgrok.preflight(config, "v6e-16")


def test_memory_is_counted_for_the_model_of_init_from_or_else_that_is_said(tmp_path):
    def checked(**values):
        return tdgrok.preflight(tiny.config_dict(data__train="addition", **values), "v6e-8", strict=True)

    def source_of(model):
        document = {"version": 2, "config": {"model": {"name": model}}}
        jsonl.write_document(tmp_path / "config.json", document)

    source_of("Qwen/Qwen3-8B")
    assert checked(init_from=f"{tmp_path}@3") == checked(model__name="Qwen/Qwen3-8B") != checked()
    with pytest.raises(tdgrok.UserError, match="is a run of Qwen/Qwen3-8B"):
        checked(init_from=tmp_path, model__name="builtin:addition")
    source_of(f"{tmp_path}/absent")
    for name in (tmp_path, tmp_path.with_name("absent")):
        assert f"the model of init_from={name}, which is not on" in str(checked(init_from=name)["unchecked"])
