"""The spellings of numbers and booleans in an outcome table."""

import pytest

from harness.datasets.outcome_reader import read_outcomes
from harness.errors import VerdictsError


def read_column(directory, dose="1", outcome="1"):
    path = directory / "outcomes.csv"
    path.write_text(f"Dose;{dose}\n\nitem;frame;direction;dose;outcome\n1;C0;real;{dose};{outcome}\n")
    return read_outcomes(path).columns[0]


@pytest.mark.parametrize(("text", "expected"), [("4,5", 4.5), ("0,125", 0.125), ("1,250.5", 1250.5), ("4.5E+00", 4.5)])
def test_dose_spelling_gives_its_value(tmp_path, text, expected):
    assert read_column(tmp_path, dose=text).cell.dose == expected


def test_dose_with_ambiguous_comma_is_rejected(tmp_path):
    with pytest.raises(VerdictsError, match="line 4: dose is '1,250'"):
        read_column(tmp_path, dose="1,250")


@pytest.mark.parametrize(
    ("text", "expected"), [("1,0", "1"), ("Yes", "1"), ("0E+00", "0"), ("FALSE", "0"), ("NaN", "-"), ("n/a", "-")]
)
def test_outcome_spelling_gives_its_value(tmp_path, text, expected):
    assert read_column(tmp_path, outcome=text).outcomes == expected


@pytest.mark.parametrize("text", ["2", "-0.5", "maybe"])
def test_outcome_outside_0_to_1_is_rejected(tmp_path, text):
    with pytest.raises(VerdictsError, match="line 4: outcome is"):
        read_column(tmp_path, outcome=text)


@pytest.mark.parametrize(("text", "expected"), [("0.25", 0.25), ("0,75", 0.75), ("1E-03", 0.001)])
def test_fractional_outcome_gives_its_score(tmp_path, text, expected):
    assert read_column(tmp_path, outcome=text).scores == (expected,)


def read_grouped_table(directory, rows):
    """Read a table of one cell, in which each of `rows` is an item, a sample and a cluster."""
    path = directory / "outcomes.csv"
    lines = (f"{item},{sample},{cluster},C0,none,0,1\n" for item, sample, cluster in rows)
    path.write_text("item,sample,cluster,frame,direction,dose,outcome\n" + "".join(lines))
    return read_outcomes(path)


def test_samples_share_their_item_and_cluster(tmp_path):
    table = read_grouped_table(tmp_path, [(f"q#{item}", sample, item // 2) for sample in "ab" for item in range(10)])

    assert len(table.items) == 20
    assert len(set(table.list_item_ids())) == 10
    assert table.clusters[:5] == ("0", "0", "0", "0", "1")


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        ([(1, 0, "a"), (1, 0, "a")], "already has an outcome"),
        ([(1, 0, "a"), (1, 1, "b")], "line 3: cluster is 'b', but item '1' is in 'a'"),
        ([(1, 0, "a"), (2, 0, "")], "the cluster of item '2' is blank"),
        ([(1, 0, "a"), (2, 0, "b")], "cluster has 2 distinct"),
    ],
)
def test_inconsistent_grouping_is_rejected(tmp_path, rows, expected_message):
    with pytest.raises(VerdictsError, match=expected_message):
        read_grouped_table(tmp_path, rows)
