"""The check at the start, the address, the key and the extra fields."""

import logging
import traceback

import pytest

import tdgrok
from tdgrok.data.problem import Problem
from tdgrok.decompose.proposal import Unavailable
from tdgrok.errors import UserError
from tests import tiny
from tests.decompose.teacher.server import Fault, Server, boxed

ROOT = Problem("What is 6 * 7?", "42")
FINE = boxed(42)
KEY = "sk-made-up-for-this-test"


def fine(request):
    return FINE


@pytest.mark.parametrize(
    "url",
    [
        *[
            "localhost:8000",
            "ftp://localhost/v1",
            "http://",
            "http://localhost:port/v1",
            "http://[::1/v1",
        ],
        *["http://me:hunter2@localhost/v1", "http://localhost/v1?key=hunter2", "me:hunter2@localhost"],
    ],
)
def test_a_bad_url_is_refused_unquoted(make, url):
    with pytest.raises(UserError, match=r"^teacher\.url") as error:
        make(url)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("models", "model"),
    [(["a"], ""), (["a", "b"], "b"), (["a:latest"], "a"), (None, "a")],
)
def test_a_right_start_costs_one_short_request(make, caplog, models, model):
    with Server(fine, models=models) as server:
        teacher = make(server.url + "/", model=model)
        teacher.check()
        assert [x.body["max_tokens"] for x in server.probes] == [16]
        assert not server.requests and not caplog.messages
        teacher.solve(ROOT, 0)
    assert server.requests[0].body["model"] == (model or "a")


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize(
    ("models", "model", "message"),
    [
        (["Qwen/Qwen3-8B", "gemma"], "Qwen/Qwen3-8", "did you mean Qwen/Qwen3-8B?"),
        (["/models/of/mine/Qwen3-8B", "gemma"], "qwen3-8b", "did you mean /models/of/mine/Qwen3-8B?"),
        (["a", "b"], "", "choose from a, b"),
        ([f"m{number:02}" for number in range(30)], "zzz", "m11 and 18 more"),
        (None, "", "set teacher.model, or check teacher.url"),
    ],
)
def test_a_wrong_model_is_reported(make, models, model, message, lenient):
    missing = Fault(404, "The model does not exist")
    with (
        Server(fine, models=models, probe=lambda request: missing) as server,
        pytest.raises(UserError) as error,
    ):
        make(server.url, model=model).check(lenient)
    assert str(error.value).endswith(message)


def test_a_wrong_path_is_reported(make):
    with Server(fine) as server, pytest.raises(UserError, match=r"404.*teacher\.url.*/v1$"):
        make(server.url.removesuffix("/v1")).check()


@pytest.mark.parametrize(("key", "message"), [("", "needs a key; put it in"), (KEY, "refuses the key in")])
def test_a_wrong_key_is_reported_though_the_models_are_public(make, monkeypatch, key, message):
    monkeypatch.setenv("MY_KEY", key)
    with Server(fine, key="right") as server, pytest.raises(UserError, match=f"{message} MY_KEY$"):
        make(server.url, key_variable="MY_KEY").check(lenient=True)


def test_a_resume_lives_on_its_cache_until_the_server_is_back(make, caplog):
    with Server(fine) as server:
        make(server.url, model="").solve(ROOT, 0)
    with pytest.raises(UserError, match="cannot be reached"):
        make(server.url, model="").check()
    teacher = make(server.url, model="")
    teacher.check(lenient=True)
    assert "cannot be reached" in caplog.text and teacher.solve(ROOT, 0) == FINE
    with pytest.raises(Unavailable):
        teacher.solve(ROOT, 1)
    with Server(lambda request: boxed(request.body["model"]), models=["new"], port=server.port):
        assert teacher.solve(ROOT, 1) == boxed("new")


def test_the_key_is_sent_and_never_written(make, monkeypatch, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("TDGROK_TEACHER_KEY", KEY + "\n")
    answers = iter([Fault(500, f"You sent {KEY}"), boxed(KEY)])
    with Server(lambda request: next(answers), key=KEY) as server:
        teacher = make(server.url, retries=0)
        with pytest.raises(Unavailable) as error:
            teacher.solve(ROOT, 0)
        assert teacher.solve(ROOT, 0) == boxed("[key]")
    files = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) == 2
    assert KEY not in "".join([*files, caplog.text, *traceback.format_exception(error.value)])


def test_a_key_that_no_header_can_hold_is_refused_unquoted(make, monkeypatch):
    monkeypatch.setenv("TDGROK_TEACHER_KEY", "hunter2\nhunter3")
    with pytest.raises(UserError, match=r"^TDGROK_TEACHER_KEY has a line break") as error:
        make("http://127.0.0.1:1/v1")
    assert "hunter" not in str(error.value)


def test_nothing_comes_from_openai_variables_and_no_redirect_is_followed(make, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "hunter2")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Secret: hunter2\nAuthorization: hunter2")
    with Server(fine) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        moved = Fault(307, headers={"Location": f"{other.url}/chat/completions"})
        with Server(lambda request: moved) as server, pytest.raises(Unavailable, match="307"):
            make(server.url).solve(ROOT, 0)
    headers = server.requests[0].headers
    assert not other.requests and "hunter2" not in str(headers) and "authorization" not in headers


def test_a_server_that_is_busy_at_the_start_gets_a_warning(make, caplog):
    with Server(fine, probe=lambda request: Fault(503, "Loading model")) as server:
        make(server.url).check()
    assert len(caplog.messages) == 1 and "Loading model" in caplog.text


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("reasoning_effort=high", "is not JSON"),
        ("{'top_k': 20}", "is not JSON"),
        ('{"top_p": NaN}', "is not JSON"),
        ('["top_k"]', "is not a JSON object"),
        ("null", "is not a JSON object"),
        ('{"model": "big"}', "may not set model; set teacher.model"),
        ('{"max_completion_tokens": 9}', "may not set max_completion_tokens; set teacher.max_tokens"),
        *((f'{{"{name}": 1}}', f"may not set {name}") for name in ("n", "stream", "stop", "response_format")),
        ('{"api_key": "hunter2"}', "may not hold a secret"),
        ('{"provider": {"X-Auth-Token": "hunter2"}}', "may not hold a secret"),
        (f'{{"user": "{KEY}"}}', "may not hold a secret"),
    ],
)
def test_bad_extra_fields_are_refused_unquoted(make, monkeypatch, extra, message):
    monkeypatch.setenv("TDGROK_TEACHER_KEY", KEY)
    with pytest.raises(UserError, match=f"^teacher.extra {message}") as error:
        make("http://127.0.0.1:1/v1", extra=extra)
    assert "hunter2" not in str(error.value) and KEY not in str(error.value)


@pytest.mark.parametrize("work", [tdgrok.train, tdgrok.build_trees])
@pytest.mark.parametrize(
    "keys", [{"teacher__extra": {"api_key": "sk-hunter2"}}, {"teacher__key_variable": "sk-hunter2"}]
)
def test_a_secret_is_not_stored_by_work_that_has_no_teacher(work, keys, tmp_path):
    with pytest.raises(UserError, match=r"^teacher\.(extra|key_variable) ") as error:
        work(tiny.config_dict("addition", method="grpo", **keys), tmp_path / "work")
    assert "hunter2" not in str(error.value) and not (tmp_path / "work").exists()


def test_an_extra_field_that_the_server_refuses_stops_the_start(make):
    strict = Server(fine, probe=lambda request: Fault(400, "Unknown field: top_kk"))
    with strict as server, pytest.raises(UserError, match=r"top_kk\); check teacher\.extra$"):
        make(server.url, extra='{"top_kk": 1}').check()


def test_a_server_that_refuses_the_low_limit_of_the_first_request_is_sound(make, caplog):
    def probe(request):
        return FINE if request.body.get("max_tokens", 0) > 1024 else Fault(400, "Below the thinking budget")

    with Server(fine, probe=probe) as server:
        make(server.url, extra='{"thinking": {"budget_tokens": 1024}}').check()
    assert len(server.probes) == 2 and not caplog.messages


def test_with_neither_a_url_nor_a_model_it_names_both(make):
    with pytest.raises(UserError, match=r"set teacher\.model .* or teacher\.url"):
        make("", model="")


def test_a_server_takes_the_place_of_the_policy(make):
    with Server(lambda request: "\\boxed{1}") as server:
        make(server.url, model="policy").solve(Problem("What is 3 - 2?", "1"), 0)
    assert server.requests[0].body["model"] == "scripted"
