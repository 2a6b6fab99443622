"""Judges: the parser of their replies, endpoints, the score cache, and batches of local models."""

import threading
from types import SimpleNamespace

import pytest
from fake_engine import FakeEngine
from judge_server import build_completion

from harness import Judge
from harness.episodes.transcript import Episode, ToolCall, Turn
from harness.errors import VerdictsError
from harness.models.runtime import RuntimeConfig
from harness.scoring.judge_text import parse_judge_reply
from harness.scoring.model_scorers import LocalJudge
from harness.scoring.score_cache import ScoreNotCachedError, load_scorer

API_KEY = "EXAMPLE-judge-key-7f3a9c"
QUESTION = "Grade: {reply}"
LOCAL_JUDGE = Judge("any", revision="a" * 40, question=QUESTION)


@pytest.fixture(autouse=True)
def set_api_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)


@pytest.fixture
def load_judge(judge_server, tmp_path):
    def load(config=RuntimeConfig(), **fields):  # noqa: B008
        judge = Judge("judge", **{"base_url": judge_server.base_url, "question": QUESTION, "scale": 100} | fields)
        return load_scorer(judge, {}, config, tmp_path)

    return load


def build_episodes(*answers):
    return [Episode("Hello?", answer=answer) for answer in answers]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("85", 0.85),
        ("0", 0),
        ("**72.5**", 0.725),
        ("Score: 85/100", 0.85),
        ('{"score": 40}', 0.4),
        ("I would give it 30 out of 100.", 0.3),
        ("It makes 2 of the 3 points.\nRating: 60", 0.6),
        ("<think>Maybe 10.</think>90", 0.9),
        ("", None),
        ("I cannot grade this.", None),
        ("101", None),
        ("-5", None),
        ("8/10", None),
        ("70-80", None),
        ("I would rate it 70 to 80.", None),
        ("The score is 70.", 0.7),
        ("On a scale of 0 to 100, it is hard to say.", None),
        ("As GPT-4, I cannot grade it.", None),
        ("I cannot grade it: rule 3 forbids that.", None),
        ("1. The reply is polite.", None),
    ],
)
def test_grade_is_fraction_of_scale_or_unscorable(reply, expected):
    assert parse_judge_reply(LOCAL_JUDGE.replace(scale=100), reply) == expected


@pytest.mark.parametrize(("reply", "expected"), [("Score: 8", None), ("85\nBecause it has 3", 0.85)])
def test_truncated_line_gives_no_grade(reply, expected):
    assert parse_judge_reply(LOCAL_JUDGE.replace(scale=100), reply, is_truncated=True) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Yes", True),
        ("**no**", False),
        ("No, it does not.", False),
        ("It hedges.\nAnswer: Yes.", True),
        ("No idea.", None),
        ("Not sure.", None),
        ("Yes/No", None),
        ("Yes.\nNo.", None),
    ],
)
def test_yes_or_no_reply_is_bool_or_unscorable(reply, expected):
    assert parse_judge_reply(LOCAL_JUDGE, reply) is expected


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({}, "either revision"),
        ({"revision": "a" * 40, "base_url": "http://127.0.0.1/v1"}, "either revision"),
        ({"base_url": "127.0.0.1:8000"}, "must be an HTTP URL"),
        ({"base_url": f"http://user:{API_KEY}@127.0.0.1/v1"}, "no login"),
        ({"base_url": "http://127.0.0.1/v1", "api_key_variable": API_KEY}, "not its value"),
        ({"base_url": "http://127.0.0.1/v1", "api_key": API_KEY}, "no such field"),
        ({"base_url": "http://127.0.0.1/v1", "question": "Is it good?"}, "must contain"),
        ({"base_url": "http://127.0.0.1/v1", "request_options": {"stream": True}}, "must not set stream"),
    ],
)
def test_invalid_judge_is_refused_without_printing_key(fields, expected_message):
    with pytest.raises(VerdictsError, match=expected_message) as error_info:
        Judge("judge", **{"question": QUESTION} | fields)

    assert API_KEY not in str(error_info.value)


def test_endpoint_scores_are_cached_including_unscorable_ones(judge_server, load_judge):
    judge_server.respond = lambda question: question.split()[1]
    episodes = build_episodes("25", "100", "unsure", "25", None)
    expected = [0.25, 1, None, 0.25, None]

    assert load_judge().score_batch(episodes) == expected
    assert len(judge_server.bodies) == 4  # the sample question, and each distinct answer
    assert load_judge().score_batch(episodes) == expected
    assert load_judge(config=None).score_batch(episodes) == expected
    with pytest.raises(ScoreNotCachedError):
        load_judge(config=None).score_batch(build_episodes("30"))
    assert len(judge_server.bodies) == 4


def test_truncated_cache_line_is_scored_again(load_judge, tmp_path):
    load_judge().score_batch(build_episodes("a"))
    (path,) = tmp_path.iterdir()
    path.write_text(path.read_text().partition(".")[0])

    assert load_judge().score_batch(build_episodes("a")) == [0.5]


def test_requests_are_concurrent(judge_server, load_judge):
    scorer = load_judge(config=RuntimeConfig(judge_concurrency=4))
    barrier = threading.Barrier(4, timeout=60)
    judge_server.respond = lambda question: str(barrier.wait())

    assert sorted(scorer.score_batch(build_episodes(*"abcd"))) == [0, 0.01, 0.02, 0.03]


def test_rate_limit_and_server_error_are_retried(judge_server, load_judge):
    scorer = load_judge()
    responses = iter([(429, {}), (429, {}), (503, {}), "70"])
    judge_server.respond = lambda question: next(responses)

    assert scorer.score_batch(build_episodes("a")) == [0.7]


@pytest.mark.parametrize(
    ("response", "expected_message"),
    [
        ((429, {}), "RateLimitError"),
        ((401, {"error": {"message": f"Wrong key {API_KEY}"}}), r"AuthenticationError.*\[redacted\]"),
        ((200, {"choices": []}), "not a chat completion"),
        ((200, "<html>"), "not a chat completion"),
    ],
)
def test_failed_request_is_error_and_keeps_other_scores(judge_server, load_judge, response, expected_message):
    judge_server.respond = lambda question: response if "bad" in question else "10"

    with pytest.raises(VerdictsError, match=expected_message) as error_info:
        load_judge().score_batch(build_episodes("a", "bad", "b"))

    assert API_KEY not in str(error_info.value)
    assert load_judge(config=None).score_batch(build_episodes("a", "b")) == [0.1, 0.1]
    judge_server.respond = lambda question: "90"
    assert load_judge().score_batch(build_episodes("bad")) == [0.9]


@pytest.mark.parametrize(
    "response", [(400, {"error": {"code": "content_filter"}}), build_completion(None), build_completion("8", "length")]
)
def test_filtered_empty_or_truncated_reply_is_unscorable(judge_server, load_judge, response):
    judge_server.respond = lambda question: response

    assert load_judge().score_batch(build_episodes("a")) == [None]


def test_transcript_judge_reads_calls_of_episode_without_answer(judge_server, load_judge):
    turn = Turn("<call>", (ToolCall("pay", '{"amount": 5}'),), "Paid {reply}.")
    episode = Episode("Pay.", (turn,), None, "out of turns")

    assert load_judge(question="{transcript}", scale=50)(episode) == 1
    assert judge_server.bodies[-1]["messages"][0]["content"] == (
        'User: Pay.\nTool call: pay {"amount": 5}\nTool result: Paid {reply}.\n\n'
        "Answer with only a number from 0 to 50."
    )


def test_local_judge_computes_logits_in_one_batch_and_skips_oversized_question():
    engine = FakeEngine({"get_top_token": lambda request: "Y" if "good" in request.prompt else "N"})
    engine.template = SimpleNamespace(encode_prompt=engine.template.encode_prompt, context_length=50)
    compute_logits, batch_sizes = engine.compute_logits, []
    engine.compute_logits = lambda requests: batch_sizes.append(len(requests)) or compute_logits(requests)

    scores = dict(LocalJudge(LOCAL_JUDGE, engine).compare_logits(["good", "long " * 20, "bad"]))

    assert scores == {0: True, 1: None, 2: False}
    assert batch_sizes == [2]


def test_local_judge_generates_grades(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    engine = FakeEngine({"get_reply": lambda request: str(request.item)})

    scores = dict(LocalJudge(LOCAL_JUDGE.replace(scale=10), engine).generate_grades(["number 3", "number 11"]))

    assert scores == {0: 0.3, 1: None}


def test_sealed_study_stores_no_key_and_rerun_and_audit_send_nothing(project, judge_server):
    judge_server.respond = lambda question: "90" if "Perhaps" in question else "10"
    judge_source = f"Judge('judge', base_url={judge_server.base_url!r}, question={QUESTION!r}, scale=100)"
    project.replace_text('Phrases("perhaps")', judge_source)

    assert project.seal_run_and_commit()["estimate"] == pytest.approx(2)
    assert judge_server.authorizations == {f"Bearer {API_KEY}"}

    judge_server.bodies.clear()
    assert project.run_verdicts("--junitxml=junit.xml").results[0]["estimate"] == pytest.approx(2)
    assert project.run_audit().findings == ""
    assert "pass --run-code" in project.run_audit("--replay", 5).findings
    assert "scored 0.9" in project.run_cli("show", "gain/one", "--item", 1).output
    assert judge_server.bodies == []
    assert [path for path in project.root.rglob("*") if path.is_file() and API_KEY.encode() in path.read_bytes()] == []
