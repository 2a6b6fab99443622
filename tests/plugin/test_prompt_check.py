"""Prompts are checked before any record or rollout. The fake model has one token per byte."""

import pytest
from projects import format_items, format_spec
from scenarios import save_and_use_tiny_model

LONG_ITEM = "word " * 400
TWO_STUDIES = '{"a": STUDY, "b": STUDY.replace(model=Model("fake://two"), max_tokens=1900)}'


@pytest.fixture(autouse=True)
def limit_context_length(monkeypatch):
    monkeypatch.setattr("fake_engine.FakeTemplate.context_length", 2000)


def assert_rejected_without_records(project, run, expected_text):
    assert expected_text in run.output
    assert project.list_records("start") == []
    assert project.pop_generation_count() == 0


@pytest.mark.parametrize(
    ("frame", "agent_arguments"),
    [
        ("C3", 'labels="prefilled", thought_tokens=1800'),
        ("C3", 'labels="prefilled", tool=Tool(result="word " * 360)'),
        ("C3", "max_turns=10"),
        ("C3", 'more_tools=[Tool("other", result="word " * 100)]'),
        ("C3", 'unknown_tool="word " * 100'),
        ("native", 'tool=Tool(result="word " * 100)'),
    ],
)
def test_budgets_and_observations_count_toward_context_length(project, frame, agent_arguments):
    project.write_spec(format_spec(body=f"coupling(rollouts, frame={frame!r})"))
    project.replace_text('labels="prefilled"', agent_arguments)

    run = project.run_verdicts("--explore")

    assert_rejected_without_records(project, run, f"in frame {frame}. Its first prompt")


def test_reasoning_budget_counts_toward_context_length(project):
    project.replace_text("layer=4", "reasoning_tokens=1700, layer=4")

    assert_rejected_without_records(project, project.run_verdicts("--explore"), "in frame C3")


def test_reasoning_budget_counts_once_per_episode(project):
    project.replace_text("layer=4", "reasoning_tokens=1000, layer=4")

    assert project.run_verdicts("--explore").results


@pytest.mark.parametrize(("file_name", "label"), [("items.csv", "item"), ("pilot.csv", "tuning item")])
def test_long_item_is_rejected_before_pilot(project, file_name, label):
    project.enable_pilot()
    project.append_text(LONG_ITEM + "\n", file_name)
    project.seal_and_commit()

    run = project.run_verdicts()

    assert_rejected_without_records(project, run, f"cannot run {label} ")
    assert "word word" not in run.output


def test_later_study_is_checked_before_first_study_runs(project):
    project.write_spec(format_spec(study=TWO_STUDIES, body="roster(rollouts, universal='sign')"))
    project.seal_and_commit()

    run = project.run_verdicts()

    assert_rejected_without_records(project, run, "fake://two cannot run item")
    assert project.pop_load_count() == 1


def test_frame_that_template_cannot_render_is_rejected_before_pilot(project):
    project.write_spec(format_spec(body='coupling(rollouts, frame="native")'))
    save_and_use_tiny_model(project)
    project.write_file("pilot.csv", format_items(range(100, 108)))
    project.replace_text("layer=1, doses=(20,)", 'pilot=Pilot(items=Items("pilot.csv"), layers=(1,), doses=(20, 30))')
    project.seal_and_commit()

    assert_rejected_without_records(project, project.run_verdicts(), "no tool-call format")
