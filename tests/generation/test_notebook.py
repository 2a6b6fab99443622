"""`read` and `load_rollouts` on the fake model."""

import shutil

import pandas as pd
import pytest
from fake_engine import ACTIVATION_COUNTER_FILE
from projects import ITEM_COUNT, ROLLOUT_COUNT
from scenarios import load_study

from harness import load_rollouts, read
from harness.errors import VerdictsError


def test_load_rollouts_gives_data_frame_with_recorded_scores(project):
    project.seal_run_and_commit()
    record_paths = project.list_records("*")

    data_frame = pd.DataFrame(load_rollouts("gain/one"))

    assert len(data_frame) == ROLLOUT_COUNT
    assert data_frame.map(pd.api.types.is_scalar).all(axis=None)
    means = data_frame[data_frame.direction == "real"].groupby("frame").score.mean()
    assert means.to_dict() == {"C0": 0.4, "C3": 0.8}
    assert data_frame.groupby("frame").tool_call_count.mean().to_dict() == {"C0": 0, "C3": 1}
    assert project.list_records("*") == record_paths

    shutil.rmtree(project.root / "runs")
    with pytest.raises(VerdictsError, match="verdicts merge"):
        load_rollouts("gain/one")


@pytest.mark.parametrize(("name", "expected_message"), [("gain/one", "no recorded result"), ("gain", "SPEC/CASE")])
def test_load_rollouts_without_result_names_cause(project, name, expected_message):
    project.seal_and_commit()

    with pytest.raises(VerdictsError, match=expected_message):
        load_rollouts(name)


def test_read_takes_several_doses_and_random_direction(project):
    project.set_model_behavior("f'{request.direction} at {request.dose:g}'")
    study = load_study(project).replace(model=load_study(project).model.replace(id="fake://doses"))

    rollouts = read(study, dose=(8, 0, 4), direction="random")

    expected_answers = ["random at 8", "none at 0", "random at 4"]
    assert [rollout["answer"] for rollout in rollouts[::ITEM_COUNT]] == expected_answers
    assert [rollout["cell"]["direction"] for rollout in rollouts[::ITEM_COUNT]] == ["random-1", "none", "random-1"]
    assert len(project.list_records("start")) == 1


@pytest.mark.parametrize(
    "arguments", [{"dose": ()}, {"dose": (1, -1)}, {"dose": "8"}, {"dose": float("nan")}, {"direction": "random-0"}]
)
def test_read_rejects_invalid_argument_by_name(project, arguments):
    with pytest.raises(VerdictsError, match=f"^{next(iter(arguments))} must be"):
        read(load_study(project), **arguments)


def test_repeated_reads_extract_direction_once(project):
    study = load_study(project).replace(model=load_study(project).model.replace(id="fake://repeated"))
    read(study, dose=1)
    (project.root / ACTIVATION_COUNTER_FILE).unlink()

    read(study, dose=2)

    assert not (project.root / ACTIVATION_COUNTER_FILE).exists()
