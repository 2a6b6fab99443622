"""Inputs over a size limit are rejected, and the message names the limit."""

import numpy as np
import pyarrow
import pytest
from pyarrow import parquet

from harness import Behavior, Contrast, Items, Ladder, Model, Phrases, Pilot, Study
from harness.datasets import table_reader
from harness.datasets.outcome_reader import read_outcomes
from harness.errors import VerdictsError
from harness.spec.limits import check_study_size

STUDY = Study(
    model=Model("fake://one"),
    behavior=Behavior("hedging", direction=Contrast("pairs.csv"), scorer=Phrases("perhaps")),
    arm="induce",
    items=Items("items.csv"),
    layer=4,
    doses=range(1, 8),
    random_directions=10,
)


def create_pilot_changes(**pilot_fields):
    return {"layer": None, "doses": None, "pilot": Pilot(items=Items("pilot.csv"), **pilot_fields)}


@pytest.mark.parametrize("changes", [{}, create_pilot_changes(finer=Ladder())], ids=["fixed_doses", "pilot"])
def test_large_plausible_study_is_within_limits(changes):
    check_study_size(STUDY.replace(**changes), item_count=2_000, tuning_item_count=2_000)


@pytest.mark.parametrize(
    ("changes", "item_count", "expected_message"),
    [
        ({"doses": range(1, 102)}, 8, "101 doses, which is over the limit of 100"),
        ({"random_directions": 10**9}, 8, "random directions, which is over the limit of 1,000"),
        ({"random_directions": 200}, 8, "2,816 cells, which is over the limit of 2,500"),
        ({}, 20_001, "20,001 items, which is over the limit of 20,000"),
        ({}, 7_000, "1,092,000 outcomes, which is over the limit of 1,000,000"),
        (create_pilot_changes(finer=Ladder(steps=10**9)), 8, r"Study\.pilot has .* doses"),
        (create_pilot_changes(layers=range(400)), 8, r"Study\.pilot has .* cells"),
    ],
)
def test_study_over_limit_is_rejected(changes, item_count, expected_message):
    with pytest.raises(VerdictsError, match=expected_message):
        check_study_size(STUDY.replace(**changes), item_count, tuning_item_count=8)


def test_huge_range_is_rejected_before_it_is_expanded():
    with pytest.raises(VerdictsError, match=r"Study\.doses has .* over the limit"):
        STUDY.replace(doses=range(1, 10**12))


def test_study_over_limit_is_not_sealed(project):
    project.replace_text("doses=(4,)", "doses=range(1, 2001)")

    assert "2,000 doses, which is over the limit of 100" in project.run_cli("seal").output


@pytest.mark.parametrize(
    ("row_template", "row_count", "expected_message"),
    [
        ("1,C0,real,{},1", 101, "101 doses"),
        ("1,C0,random-{},1,1", 1_001, "1,001 random directions"),
        ("{},C0,none,0,1", 20_001, "20,001 items"),
        ("{0},C0,random-{0},1,1\n{0},C3,random-{0},1,1", 1_000, "2,000,000 outcomes"),
    ],
)
def test_outcome_table_over_limit_is_rejected(tmp_path, row_template, row_count, expected_message):
    rows = map(row_template.format, range(1, row_count + 1))
    (tmp_path / "outcomes.csv").write_text("\n".join(["item,frame,direction,dose,outcome", *rows]))

    with pytest.raises(VerdictsError, match=expected_message):
        read_outcomes(tmp_path / "outcomes.csv")


def test_table_over_row_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(table_reader, "MAX_ROW_COUNT", 2)
    (tmp_path / "items.txt").write_text("a\nb\nc\n")

    with pytest.raises(VerdictsError, match="over the limit of 2 rows"):
        table_reader.read_table(tmp_path / "items.txt", ["prompt"])


def test_size_limit_applies_to_prefix_encoded_parquet(tmp_path):
    chunk = pyarrow.array(["word " * 200_000]).take(np.zeros(10, np.int32))
    table = pyarrow.table({"text": pyarrow.chunked_array([chunk] * 30)})
    options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY", "data_page_size": 1 << 30}
    parquet.write_table(table, tmp_path / "texts.parquet", **options)

    with pytest.raises(VerdictsError, match="once decompressed, is over the limit of 256 MB"):
        table_reader.read_table(tmp_path / "texts.parquet", ["text"])
