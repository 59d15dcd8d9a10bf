import pytest

from tdgrok.config import TeacherConfig
from tdgrok.decompose.teacher.teacher import Teacher
from tdgrok.verify.grader import Grader


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Makes teachers that share a test's own cache, and hardly pause between tries."""
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0.001)
    monkeypatch.delenv("TDGROK_TEACHER_KEY", raising=False)
    made = []

    def make(url, ledger="ledger.jsonl", training=False, **keys):
        keys = {
            "cache": str(tmp_path / "cache"),
            "model": "scripted",
            "retries": 2,
            "way": "list",
            "review": False,
            **keys,
        }
        made.append(Teacher(TeacherConfig(url=url, **keys), Grader(), tmp_path / ledger, training))
        return made[-1]

    yield make
    for teacher in made:
        teacher.close()
