"""JUnit XML holds no item text and no model output, and the terminal shows the details."""

import pytest
from projects import format_items, format_spec
from scenarios import use_scorer

MARKER = "CONFIDENTIAL"
TOOL_SOURCE = """
def look_up(query):
    if query.isupper():
        {statement}
    return "Nothing."

STUDY = STUDY.replace(agent=ReAct(tool=Tool(function=look_up)))
"""
READING_TEST = """
import logging

def test_replies(rollouts):
    answer = rollouts.read(STUDY)[0]["answer"]
    print(answer)
    logging.warning(answer)
    assert answer == ""
"""


def assert_marker_only_in_terminal(project, expected_summary, *arguments):
    run = project.run_verdicts("--explore", "--junitxml=junit.xml", "-o", "junit_logging=all", *arguments)

    assert MARKER in run.output
    assert MARKER not in project.read_file("junit.xml")
    assert expected_summary in project.read_file("junit.xml")


@pytest.mark.parametrize(
    ("expression", "expected_summary"),
    [("float(text)", "Scorer score raised ValueError"), ("text", "Scorer score returned a value of type str")],
)
def test_scorer_failure_omits_reply(project, expression, expected_summary):
    use_scorer(project, f"def score(text):\n    return {expression}", "score")
    project.set_model_behavior(repr(MARKER))

    assert_marker_only_in_terminal(project, expected_summary)


@pytest.mark.parametrize(
    ("statement", "expected_summary"),
    [("raise KeyError(query)", "Tool lookup raised KeyError"), ("while True: pass", "did not return within")],
)
def test_tool_failure_omits_query(project, statement, expected_summary):
    project.write_spec(TOOL_SOURCE.format(statement=statement), format_spec())
    project.set_model_behavior(f"'Action: lookup\\nAction Input: {MARKER}' if request.is_agent else False")

    assert_marker_only_in_terminal(project, expected_summary, "--verdicts-timeout=0.2")


def test_duplicate_item_error_omits_item(project):
    project.write_file("items.csv", format_items(range(8)) + f"{MARKER}\n" * 2)

    assert_marker_only_in_terminal(project, "terminal output")


def test_unexpected_exception_omits_message(project):
    project.set_model_behavior(f"int({MARKER!r})")

    assert_marker_only_in_terminal(project, "ValueError")


def test_collection_error_omits_inline_items(project):
    project.replace_text('Items("items.csv")', f'Items(["{MARKER}", ""])')

    assert_marker_only_in_terminal(project, "Importing the spec failed")


def test_failed_assertion_and_captured_output_omit_reply(project):
    project.write_spec(READING_TEST)
    project.set_model_behavior(repr(MARKER))

    assert_marker_only_in_terminal(project, "AssertionError")


def test_failed_prediction_and_unrelated_test_keep_their_messages(project):
    project.write_spec(format_spec(live="ATTENUATE", die="AMPLIFY"), "def test_other():\n    assert 0, 'unrelated'\n")

    project.run_verdicts("--explore", "--junitxml=junit.xml")

    assert "the verdict is AMPLIFY" in project.read_file("junit.xml")
    assert "unrelated" in project.read_file("junit.xml")
