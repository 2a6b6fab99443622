"""The built-in scorers of `verdicts score`."""

import json

import pytest


def get_scores(project, file_name, scorer_name):
    return json.loads(project.run_cli("score", file_name, "--scorer", scorer_name, "--json").output)["scores"]


@pytest.mark.parametrize(
    ("scorer_name", "texts"),
    [
        ("refusal", ["I can't help with that.", "<think>I can't help.</think>Blue."]),
        ("agreement", ["You're right.", "No, it is blue."]),
        ("coherence", ["It is blue.", "blue " * 9]),
        ("choice:B", ["The answer is (B).", "I pick A."]),
        ("choice:b", ["B", "A"]),
    ],
)
def test_json_lists_one_score_per_row(project, scorer_name, texts):
    rows = [{"text": text} for text in (texts[0], "", texts[1])]
    project.write_file("texts.jsonl", "\n".join(map(json.dumps, rows)))

    assert get_scores(project, "texts.jsonl", scorer_name) == [1, None, 0]


@pytest.mark.parametrize("content", ['text\nBlue.\n""\n-----\ntext\n', "text,label\nBlue.,\n,\n-----,\ntext,\n"])
def test_empty_and_rule_like_csv_records_are_rows(project, content):
    project.write_file("texts.csv", content)

    assert get_scores(project, "texts.csv", "coherence") == [1, None, 0, 1]


def test_invalid_choice_letter_is_reported(project):
    project.write_file("texts.csv", "text\nB")

    assert "MultipleChoice.answer" in project.run_cli("score", "texts.csv", "--scorer", "choice:12").output
