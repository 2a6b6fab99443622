"""The rollout log as a cache: each rollout is generated once, and reused only for identical inputs."""

import pytest
from projects import AMPLIFYING_REPLY, ITEM_COUNT, ROLLOUT_COUNT, format_spec


def test_second_run_loads_no_model_and_writes_no_record(project):
    first_result = project.seal_run_and_commit()
    assert project.pop_load_count() == 1
    assert project.pop_generation_count() == ROLLOUT_COUNT

    second_result = project.run_verdicts().results[0]

    for key in ("verdict", "estimate", "lower", "upper", "standing"):
        assert second_result[key] == first_result[key], key
    assert project.pop_load_count() == 0
    assert project.run_git("status", "--porcelain") == ""


def test_log_is_readable_json_and_is_not_committed(project):
    project.seal_run_and_commit()

    assert "runs/" not in project.run_git("ls-files")
    rollout = next(row for row in project.read_rollouts() if row["cell"]["frame"] == "C3" and row["score"])
    assert rollout["turns"][0]["action"] == "lookup"
    assert rollout["turns"][0]["observation"] == "Lookup complete. Answer the user from your own knowledge."
    assert rollout["answer"] == "Perhaps it is."
    assert rollout["status"] == "answer"
    assert rollout["format"] == 1
    assert "Tell me about" not in "".join(path.read_text() for path in project.root.glob("prereg/*/*/*"))


def test_interrupted_run_resumes_without_repeating_rollouts(project):
    project.seal_and_commit()
    project.set_model_behavior(f"interrupt() if request.is_agent and request.item == 20 else {AMPLIFYING_REPLY}")
    assert project.run_verdicts().exit_code == pytest.ExitCode.INTERRUPTED
    project.set_model_behavior(AMPLIFYING_REPLY)

    result = project.run_verdicts().results[0]

    assert project.pop_generation_count() == ROLLOUT_COUNT + 1  # the interrupted request is counted twice
    assert result["verdict"] == "AMPLIFY"
    assert result["estimate"] == 2
    assert result["standing"] == "confirmatory"


@pytest.mark.parametrize("truncated_byte_count", [2, 20, 200])
def test_missing_and_truncated_lines_are_regenerated_once(project, truncated_byte_count):
    first_result = project.seal_run_and_commit()
    project.reset_counters()
    log_path = project.list_logs()[0]
    lines = log_path.read_bytes().splitlines(keepends=True)
    del lines[7]
    log_path.write_bytes(b"".join(lines)[:-truncated_byte_count])

    second_result = project.run_verdicts().results[0]

    assert project.pop_generation_count() == 2
    assert second_result["verdict"] == first_result["verdict"]
    assert second_result["lower"] == first_result["lower"]
    project.run_verdicts()
    assert project.pop_generation_count() == 0
    assert project.run_audit().status == "clean"


@pytest.mark.parametrize(
    ("old", "new", "expected_cell_count"),
    [
        ("doses=(4,)", "doses=(5,)", 12),
        ("layer=4", "layer=5", 12),
        ("layer=4", "layer=4, seed=1", 10),
        ("layer=4", "layer=4, positions='generated'", 12),
        ("layer=4", "layer=4, max_tokens=9", 14),
        ("layer=4", "layer=4, chat=Chat(system='Be brief.')", 7),
        ('"induce"', '"bypass"', 12),
        ("//one", "//two", 14),
        ('//one"', '//one", dtype="bfloat16"', 14),
        ('"prefilled"', '"prefilled", tool=Tool(result="Nothing.")', 7),
        ('"prefilled"', '"prefilled", thought_tokens=9', 7),
        ('Phrases("perhaps")', 'Phrases("so")', 0),
        ("resamples=1000", "resamples=2000", 0),
    ],
)
def test_spec_change_regenerates_only_affected_cells(project, old, new, expected_cell_count):
    project.extend_model_behavior("DIRECTION_AXIS = 0")
    project.run_verdicts("--explore")
    project.reset_counters()
    project.replace_text(old, new)

    assert project.run_verdicts("--explore").results
    assert project.pop_generation_count() == expected_cell_count * ITEM_COUNT


@pytest.mark.parametrize("model_change", ["TENSORS_DIGEST = 'retrained'", "CONFIG_DIGEST = 'another template'"])
def test_changed_weights_or_template_regenerate_all_cells(project, model_change):
    project.run_verdicts("--explore")
    project.reset_counters()
    project.extend_model_behavior(model_change)

    project.run_verdicts("--explore")

    assert project.pop_generation_count() == ROLLOUT_COUNT


def test_changed_direction_regenerates_only_real_direction_cells(project):
    project.run_verdicts("--explore")
    project.reset_counters()
    project.replace_text("Perhaps it is.", "At length.", "pairs.csv")

    project.run_verdicts("--explore")

    assert project.pop_generation_count() == 2 * ITEM_COUNT


@pytest.mark.parametrize("xdist_arguments", [(), ("-n", "2")], ids=["serial", "xdist"])
def test_cells_shared_by_specs_are_generated_once(project, xdist_arguments):
    project.append_text(format_spec("belief", body="belief_dynamics(rollouts)"))
    project.append_text(format_spec("before", body="phase(rollouts)"))
    project.seal_and_commit()

    run = project.run_verdicts(*xdist_arguments, subprocess=bool(xdist_arguments))
    project.commit_all()

    assert len(run.results) == 3
    assert project.pop_generation_count() == ROLLOUT_COUNT + 6 * ITEM_COUNT
    audit = project.run_audit()
    assert audit.status == "clean"
    assert {registration["standing"] for registration in audit.results} == {"confirmatory"}
