"""`verdicts sample` writes a blind table that `verdicts score` reads."""

import csv
import json
from collections import Counter

import pytest

from harness.datasets.table_reader import read_table
from harness.report.blind_sample import draw_blind_sample, render_label_table


def create_rollout(direction="real", answer="It is so.", readout=None, item=0):
    values = {"direction": direction, "answer": answer, "readout": readout, "item": item}
    return {"study": "main", "frame": "C0", "prompt": "Is it?", **values}


def test_labelled_sample_is_scored_and_never_overwritten(project):
    project.seal_run_and_commit()
    project.write_file("scorers.py", 'from harness import Phrases\nHEDGING = Phrases("perhaps")\n')
    path = project.root / "runs" / "samples" / "gain--one.csv"

    assert project.run_cli("sample", "gain/one", "-n", 60).exit_code == 0

    header, *rows = csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
    assert header == ["prompt", "text", "label"]
    assert [label for _, _, label in rows] == [""] * 60
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *([prompt, text, int("erhaps" in text)] for prompt, text, _ in rows)])
    labelled_content = path.read_bytes()
    assert json.loads(project.run_cli("score", path, "--scorer", "scorers.py:HEDGING", "--json").output)["kappa"] == 1
    assert "may hold labels" in project.run_cli("sample", "gain/one").output
    assert path.read_bytes() == labelled_content


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [(["-n", 0], "-n must be at least 1"), (["--output", "a.json"], "must end in .csv"), ([], "no registration")],
)
def test_bad_arguments_are_rejected(project, arguments, expected_message):
    assert expected_message in project.run_cli("sample", "absent/one", *arguments).output


def test_sample_balances_directions_and_depends_on_seed():
    directions = ["none", "real", *(f"random{index}" for index in range(5))]
    rollouts = [create_rollout(direction, item=item) for direction in directions for item in range(40)]

    sample = draw_blind_sample(rollouts, 30, seed=0)

    assert Counter(row["direction"].rstrip("01234") for row in sample) == {"none": 10, "real": 10, "random": 10}
    assert sample == draw_blind_sample(rollouts, 30, seed=0)
    assert sample != draw_blind_sample(rollouts, 30, seed=1)


def test_sample_omits_empty_answers_and_readouts():
    rollouts = [create_rollout(), create_rollout(answer=None), create_rollout(readout="alignment")]

    assert draw_blind_sample(rollouts, 10, seed=0) == rollouts[:1]


def test_answers_are_not_formulas_and_are_read_back_unchanged(tmp_path):
    answers = ["=1+1", "- a list\n- of two", 'Say "no"; or, don\'t', "```python\nx = 1\n```\nDone.", "---", "text", "é"]
    content = render_label_table([create_rollout(answer=answer) for answer in answers])
    (tmp_path / "sample.csv").write_bytes(content)

    rows = read_table(tmp_path / "sample.csv", ("text", "label", "prompt"), keep_all_rows=True)

    assert b'" =1+1"' in content
    assert [row.values["text"] for row in rows] == answers
