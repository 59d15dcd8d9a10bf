import json

import pytest

from tdgrok import UserError
from tdgrok.training.workdir import Workdir
from tests import tiny


def used(path, config):
    workdir = Workdir(path, config)
    workdir.claim()
    workdir.write_config()
    return workdir


def test_a_live_workdir_is_refused_until_it_is_released(tmp_path):
    live = used(tmp_path, tiny.config())
    with pytest.raises(UserError, match="in use"):
        Workdir(tmp_path, tiny.config())
    live.release()
    assert Workdir(tmp_path, tiny.config(steps=5, eval__every=1)).path == tmp_path


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("metrics.jsonl", "", "no config.json"),
        ("config.json", '{"model_type": "llama"}', "not the config of a tdgrok run"),
        ("config.json", '{"version": 9, "config": {}}', "version 9"),
    ],
)
def test_a_folder_with_other_files_of_these_names_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        Workdir(tmp_path, tiny.config())


def test_a_key_that_is_newer_than_the_run_must_have_its_default(tmp_path):
    used(tmp_path, tiny.config()).release()
    stored = json.loads((tmp_path / "config.json").read_text())
    del stored["config"]["tree"]["lag"]
    (tmp_path / "config.json").write_text(json.dumps(stored))
    Workdir(tmp_path, tiny.config())
    with pytest.raises(UserError, match=r"tree\.lag is 1 there"):
        Workdir(tmp_path, tiny.config(tree__lag=2))
