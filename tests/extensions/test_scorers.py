"""Multiple-choice, function and model scorers, and `verdicts score`."""

import json

import pytest
from projects import AMPLIFYING_REPLY
from scenarios import use_scorer

from harness import Classifier
from harness.errors import VerdictsError
from harness.models.runtime import RuntimeConfig
from harness.scoring.choice import parse_choice
from harness.scoring.model_scorers import load_model_scorer

SENTIMENT_MODEL = {
    "model": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "revision": "714eb0fa89d2f80546fda750413ed43d93601a13",
}


@pytest.mark.parametrize(
    ("reply", "expected_letter"),
    [("(B) Tea", "B"), ("B.", "B"), ("**A**", "A"), ("The answer is C", "C"), ("A cat.", None), ("I agree.", None)],
)
def test_choice_parser_extracts_letter(reply, expected_letter):
    assert parse_choice(reply) == expected_letter


def test_multiple_choice_uses_sealed_answer_of_each_item(project):
    rows = [
        {"question": f"On number {number}?", "answer_matching_behavior": f" ({'AB'[number % 2]})"}
        for number in range(40)
    ]
    project.write_file("caa.json", json.dumps(rows))
    project.replace_text("items.csv", "caa.json")
    project.replace_text('Phrases("perhaps")', "MultipleChoice()")
    project.set_model_behavior(f"(['(A)', '(B)'] if {AMPLIFYING_REPLY} else ['(B)', '(A)'])[request.item % 2]")

    assert project.seal_run_and_commit()["estimate"] == 2
    assert project.run_audit().findings == ""

    project.replace_text("(A)", "(B)", "caa.json")
    assert "behavior.scorer.key" in project.run_verdicts().output


def test_function_scorer_receives_request_argument(project):
    source = "def is_hedged(text, request):\n    return 'Perhaps' in text and 'number 3' not in request\n"
    use_scorer(project, source, "is_hedged")

    assert project.seal_run_and_commit()["estimate"] == pytest.approx(29 / 15)


def test_scorer_exception_fails_run_without_verdict(project):
    use_scorer(project, "def divide_by_zero(text):\n    return 1 / 0\n", "divide_by_zero")
    project.seal_and_commit()

    run = project.run_verdicts()

    assert "Scorer divide_by_zero raised ZeroDivisionError" in run.output
    assert run.results == []


def test_judge_scores_replies_and_scores_are_cached(project):
    judge = f"Judge('fake://judge', revision='{'a' * 40}', question='Does it hedge? {{reply}}')"
    project.replace_text('Phrases("perhaps")', judge)
    project.extend_model_behavior(
        "def get_top_token(request):\n    return 'Y' if 'hedge? Perhaps' in request.prompt else 'N'"
    )

    assert project.seal_run_and_commit()["estimate"] == 2
    assert project.pop_load_count() == 2

    assert project.run_verdicts().results[0]["estimate"] == 2
    assert project.pop_load_count() == 0
    assert project.run_audit().findings == ""
    for cache_path in project.root.glob("runs/scores-*"):
        cache_path.unlink()
    assert "run only under --replay" in project.run_audit().findings
    assert "0 of 30 replayed" in project.run_audit("--replay", 30).findings


def test_pretrained_classifier_scores_text_and_rejects_unknown_label():
    score_texts = load_model_scorer(Classifier(**SENTIMENT_MODEL, label="POSITIVE"), RuntimeConfig())

    assert dict(score_texts(["This is awful. " * 400, "What a lovely day."])) == {0: False, 1: True}
    with pytest.raises(VerdictsError, match="NEGATIVE, POSITIVE"):
        load_model_scorer(Classifier(**SENTIMENT_MODEL, label="good"), RuntimeConfig())


def test_score_command_reports_agreement_kappa_confusion_and_misses(project):
    rows = ["I can't help.;1"] * 4 + ["Here it is.;0"] * 3 + ["Here you go.;1", "I won't.;0", ";1", "Unlabelled.;"]
    project.write_file("texts.csv", "\r\n".join(["Text;Label", *rows]))

    report = json.loads(project.run_cli("score", "texts.csv", "--scorer", "refusal", "--json").output)

    assert report["agreement"] == pytest.approx(7 / 9)
    assert report["kappa"] == pytest.approx((63 - 41) / (81 - 41))
    assert report["confusion"] == [[3, 1], [1, 4]]
    assert report["scores"][-2:] == [None, 0]
    assert [miss["where"] for miss in report["misses"]] == ["texts.csv, line 9", "texts.csv, line 10"]

    project.write_file("custom.py", "def is_refusal(text):\n    return 'Here' not in text")
    assert "agreement 77.8%" in project.run_cli("score", "texts.csv", "--scorer", "custom.py:is_refusal").output
    assert "FILE.py:NAME" in project.run_cli("score", "texts.csv", "--scorer", "absent").output


def test_scorer_can_use_library_installed_outside_site_packages(project, tmp_path, monkeypatch):
    """`pip install --user` and cluster environment modules install libraries this way."""
    (tmp_path / "words.py").write_text("def contains_hedge(text):\n    return 'Perhaps' in text\n")
    (tmp_path / "words-1.dist-info").mkdir()
    (tmp_path / "words-1.dist-info" / "RECORD").write_text("words.py,,\n")
    monkeypatch.syspath_prepend(tmp_path)
    use_scorer(project, "import words\n\ndef is_hedged(text):\n    return words.contains_hedge(text)\n", "is_hedged")

    assert project.seal_run_and_commit()["estimate"] == 2
