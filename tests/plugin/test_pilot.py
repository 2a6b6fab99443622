"""The pilot chooses a layer and doses from chat rollouts on separate items."""

from projects import PILOT_ARGUMENT

REFINING_PILOT_ARGUMENT = PILOT_ARGUMENT.replace("doses=(2, 4, 6, 8)", "doses=(2, 8), finer=Ladder(steps=5)")


def read_calibration(project):
    (record,) = project.read_records("choice")
    return record["point"]


def test_pilot_chooses_layer_with_most_usable_doses_from_chat_only(project):
    project.enable_pilot()
    project.set_model_behavior(
        "request.is_real and request.item % 100 < request.dose * (6 if request.is_agent else request.layer - 1)"
    )

    result = project.seal_run_and_commit()

    calibration = read_calibration(project)
    assert calibration["layer"] == 4
    assert calibration["doses"] == [4, 6, 8]
    assert {column["cell"]["frame"] for column in calibration["seen"]["columns"]} == {"C0"}
    assert [response["status"] for response in result["doses"]] == ["eligible", "eligible", "saturated"]
    assert result["estimate"] == (24 + 36) / (12 + 18)


def test_default_ladder_follows_layer_count_and_residual_norm(project):
    project.enable_pilot('pilot=Pilot(items=Items("pilot.csv"))')

    project.seal_run_and_commit()

    calibration = read_calibration(project)
    assert list(calibration["norms"]) == ["4", "5", "6"]
    assert calibration["layer"] == 4
    assert calibration["doses"] == [3, 4, 6]


def test_pilot_rejects_doses_inside_random_band(project):
    project.enable_pilot()
    project.set_model_behavior("(request.is_real or request.layer == 4) and request.item % 100 < request.dose * 4")

    project.seal_run_and_commit()

    assert read_calibration(project)["layer"] == 5


def test_finer_pass_finds_usable_doses_between_initial_doses(project):
    project.enable_pilot(REFINING_PILOT_ARGUMENT)

    assert project.seal_run_and_commit()["verdict"] == "AMPLIFY"
    assert read_calibration(project)["doses"] == [3, 4, 5, 6]
    assert project.run_audit().status == "clean"


def test_failed_pilot_ends_study_before_any_study_item_runs(project):
    project.enable_pilot(REFINING_PILOT_ARGUMENT)
    project.set_model_behavior(
        "interrupt() if request.is_agent or request.item < 100 else request.is_real and request.dose > 5"
    )

    result = project.seal_run_and_commit()

    assert result["verdict"] == "GATE_FAIL"
    assert result["estimate"] is None
    assert "in the pilot, no layer has 2 doses" in result["reason"]
    assert project.run_audit().status == "clean"
